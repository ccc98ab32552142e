// SPDX-License-Identifier: GPL-2.0
/* An identity's file, on a disk that fails, and the rules for clocks. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "proto/identity.h"
#include "proto/identity/record.h"
#include "support.h"

#define HOUR	(3600 * NSEC_PER_SEC)
#define DAY	(24 * HOUR)
#define START	(500000 * HOUR)
#define PATH	"id.key"

enum { BLOCK = 4096, SECTOR = 512, FILE_LEN = 3 * BLOCK, PERIODS = 4096, SECRET_AT = 36 };
enum fault { KILL, POWER_CUT, DISK_FULL, FAULTS };

/* Shared with child processes. */
static struct disk {
	unsigned int fail_in;	/* if not 0, at which write or fsync from now */
	enum fault fault;
	bool read_only;
	unsigned int writes;
	u8 platter[FILE_LEN];	/* the file as of its last fsync */
} *disk;

static char folder[32];
static struct flowsig_identity *identity;
static struct flowsig_error error;

static bool strikes(int fd)
{
	if (!disk || !disk->fail_in || --disk->fail_in)
		return false;
	/* Any sector that was not flushed may or may not have been written. */
	for (size_t at = 0; disk->fault == POWER_CUT && at < FILE_LEN; at += SECTOR)
		if (random_below(2))
			syscall(SYS_pwrite64, fd, disk->platter + at, SECTOR, at);
	if (disk->fault == POWER_CUT && pread(fd, disk->platter, FILE_LEN, 0) != FILE_LEN)
		abort();
	if (disk->fault != DISK_FULL)
		raise(SIGKILL);
	errno = ENOSPC;
	return true;
}

/* These three stand in for the C library's. Writes are short, so a fault can tear a slot. */
ssize_t pwrite(int fd, const void *bytes, size_t len, off_t at)
{
	disk->writes++;
	return strikes(fd) ? -1 : syscall(SYS_pwrite64, fd, bytes, min_t(size_t, len, 1500), at);
}

int fsync(int fd)
{
	u8 image[FILE_LEN];

	if (strikes(fd))
		return -1;
	if (pread(fd, image, FILE_LEN, 0) == FILE_LEN)
		memcpy(disk->platter, image, FILE_LEN);
	return 0;
}

int open(const char *path, int flags, ...)
{
	if (!disk || !disk->read_only || (flags & O_ACCMODE) == O_RDONLY)
		return syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
	errno = EROFS;
	return -1;
}

static void image_get(u8 image[FILE_LEN])
{
	int fd = open(PATH, O_RDONLY);

	assert_int_equal(read(fd, image, FILE_LEN), FILE_LEN);
	close(fd);
}

static void image_put(const u8 image[FILE_LEN])
{
	int fd = open(PATH, O_WRONLY);

	assert_int_equal(write(fd, image, FILE_LEN), FILE_LEN);
	memcpy(disk->platter, image, FILE_LEN);
	close(fd);
}

static const struct flowsig_identity_options options = {
	.lifetime_s = (PERIODS - 1) * 3600, .now = START + HOUR / 2,
};

static int setup(void **state)
{
	*disk = (struct disk){};
	snprintf(folder, sizeof(folder), "/tmp/flowsig-unit-XXXXXX");
	return platform_reset(state) || !mkdtemp(folder) || chdir(folder) ||
	       flowsig_identity_create(&identity, PATH, &options, &error);
}

static int teardown(void **state)
{
	flowsig_identity_close(identity);
	unlink(PATH);
	return rmdir(folder);
}

static void reopen(void)
{
	flowsig_identity_close(identity);
	identity = NULL;
	if (flowsig_identity_open(&identity, PATH, &error))
		fail_msg("%s", error.text);
}

static int advance(u32 period)
{
	return flowsig_identity_advance(identity, START + period * HOUR, &error);
}

static int try_to_sign(void)
{
	u8 digest[FLOWSIG_HASH_LEN] = {}, signature[FLOWSIG_FSS_MAX_SIGNATURE];

	return flowsig_identity_sign(identity, digest, signature, sizeof(signature));
}

static void expect_signs_in(u32 period)
{
	const struct flowsig_pubkey *key = flowsig_identity_pubkey(identity);
	u8 digest[FLOWSIG_HASH_LEN] = { 1 }, signature[FLOWSIG_FSS_MAX_SIGNATURE];
	int len = flowsig_identity_sign(identity, digest, signature, sizeof(signature));

	assert_int_equal(flowsig_identity_period(identity), period);
	assert_true(len > 0);
	assert_true(flowsig_pubkey_verify(key, period, digest, signature, len));
	assert_false(flowsig_pubkey_verify(key, period - 1, digest, signature, len));
	assert_int_equal(flowsig_identity_sign(identity, digest, signature, len - 1), -EMSGSIZE);
}

/* Returns the one slot that is not blank. */
static const u8 *only_slot(const u8 image[FILE_LEN])
{
	const u8 *first = image + BLOCK, *second = first + BLOCK;

	assert_true(all_zero(first, BLOCK) != all_zero(second, BLOCK));
	return all_zero(first, BLOCK) ? second : first;
}

static u32 durable_period(void)
{
	return get_unaligned_be32(only_slot(disk->platter) + FLOWSIG_HASH_LEN);
}

/* The child opens the file, advances, and exits with the errno. */
static pid_t advance_in_child(u32 period, u64 seed)
{
	pid_t child = fork();

	if (child)
		return child;
	platform.random_state = seed;
	_exit(-(flowsig_identity_open(&identity, PATH, &error) ?: advance(period)));
}

static int wait_for(pid_t child)
{
	int status;

	assert_int_equal(waitpid(child, &status, 0), child);
	return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
}

/* A change has up to 16 calls: four slots' worth of three writes and an fsync. */
static void test_faults_at_every_call_and_again_in_recovery(void **state)
{
	u8 image[FILE_LEN];
	unsigned int struck = 0;

	assert_int_equal(advance(1), 0);
	image_get(image);
	for (unsigned int run = 0; run < FAULTS * 8 * 5; run++) {
		image_put(image);
		for (unsigned int round = 0; round < 2; round++) {
			int status;

			disk->fault = round ? random_below(FAULTS) : run % FAULTS;
			disk->fail_in = round ? 1 + random_below(16) : 1 + run / FAULTS % 8;
			status = wait_for(advance_in_child(2 + round, 1 + run));
			assert_int_equal(status, disk->fail_in ? 0 :
						 disk->fault == DISK_FULL ? ENOSPC : -SIGKILL);
			struck += !round && status;
			disk->fail_in = 0;

			/* Whatever signs now must outlast a power cut. */
			reopen();
			assert_in_range(flowsig_identity_period(identity), 1, 2 + round);
			if (try_to_sign() > 0)
				assert_true(flowsig_identity_period(identity) <=
					    max_t(u32, get_unaligned_be32(disk->platter + BLOCK + 32),
						  get_unaligned_be32(disk->platter + 2 * BLOCK + 32)));
		}
		assert_int_equal(advance(4), 0);
		expect_signs_in(4);
		assert_int_equal(durable_period(), 4);
	}
	assert_int_equal(struck, FAULTS * 8 * 5);
}

static void test_nothing_signs_before_the_change_is_finished(void **state)
{
	u8 before[FILE_LEN], after[FILE_LEN];

	disk->fault = DISK_FULL;
	disk->fail_in = 4;	/* the first fsync */
	assert_int_equal(advance(1), -ENOSPC);
	assert_non_null(strstr(error.text, "No space left"));
	expect_signs_in(0);

	image_get(before);
	reopen();
	image_get(after);
	assert_memory_equal(before, after, FILE_LEN);
	assert_int_equal(flowsig_identity_period(identity), 1);
	assert_int_equal(try_to_sign(), -EAGAIN);
	disk->read_only = true;
	assert_int_equal(advance(1), -EROFS);
	assert_int_equal(try_to_sign(), -EAGAIN);

	disk->read_only = false;
	disk->writes = 0;
	assert_int_equal(advance(1), 0);
	assert_int_equal(disk->writes, 6);	/* the new slot again, and then the blank */
	assert_int_equal(durable_period(), 1);
	expect_signs_in(1);
}

static void test_read_only_disk(void **state)
{
	disk->read_only = true;
	reopen();
	assert_int_equal(advance(0), 0);
	assert_int_equal(advance(1), -EROFS);
	assert_non_null(strstr(error.text, "cannot write id.key to evolve it: Read-only"));
	expect_signs_in(0);
	disk->read_only = false;
	assert_int_equal(advance(1), 0);
	expect_signs_in(1);
}

static void test_lack_of_memory_loses_nothing(void **state)
{
	unsigned int failures = 0;

	for (int err = -ENOMEM; err; failures += !!err) {
		platform.fail_in = failures + 1;
		err = advance(64);
		platform.fail_in = 0;
		assert_int_equal(err, err ? -ENOMEM : 0);
		expect_signs_in(err ? 0 : 64);
	}
	assert_true(failures >= 3);
}

/* The constructions' own tests show that a secret holds nothing of earlier ones. */
static void test_the_file_holds_only_the_present_secret(void **state)
{
	u8 image[FILE_LEN], expected[BLOCK - SECRET_AT];
	struct flowsig_fss fss;

	assert_true(flowsig_pubkey_scheme(flowsig_identity_pubkey(identity), &fss));
	memcpy(expected, only_slot(disk->platter) + SECRET_AT, sizeof(expected));
	for (u32 period = 1; period < 70; period++) {
		assert_int_equal(flowsig_fss_update(&fss, expected, period - 1, period), 0);
		assert_int_equal(advance(period), 0);
		image_get(image);
		assert_memory_equal(image, disk->platter, FILE_LEN);
		assert_memory_equal(only_slot(image) + SECRET_AT, expected, sizeof(expected));
		assert_true(all_zero(image + 128, BLOCK - 128));
	}
}

static void test_racing_processes(void **state)
{
	for (u32 base = 0; base < 60; base += 6) {
		pid_t children[6];

		for (u32 i = 0; i < ARRAY_SIZE(children); i++)
			children[i] = advance_in_child(base + 1 + i * 5 % 6, 1);
		for (u32 i = 0; i < ARRAY_SIZE(children); i++) {
			int status = wait_for(children[i]);

			assert_true(!status || (status == ETIME && i != 1));
		}
		assert_int_equal(durable_period(), base + 6);
		/* This handle is stale, and must find that out. */
		assert_int_equal(advance(base), -ETIME);
		expect_signs_in(base + 6);
	}
}

static void test_a_lock_is_honoured(void **state)
{
	int fd = open(PATH, O_RDONLY);

	assert_int_equal(flock(fd, LOCK_SH), 0);
	assert_int_equal(flowsig_identity_refresh(identity, &error), -EWOULDBLOCK);
	close(fd);
	assert_int_equal(flowsig_identity_refresh(identity, &error), 0);
}

static void test_the_file_changes_under_a_handle(void **state)
{
	struct flowsig_identity *other;
	u8 backup[FILE_LEN], image[FILE_LEN];

	image_get(backup);
	assert_int_equal(advance(5), 0);
	image_put(backup);
	assert_int_equal(advance(4), -ETIME);
	assert_int_equal(durable_period(), 5);

	unlink(PATH);
	assert_int_equal(advance(5), 0);
	assert_int_equal(advance(6), -ENOENT);
	assert_int_equal(flowsig_identity_create(&other, PATH, &options, &error), 0);
	flowsig_identity_close(other);
	image_get(backup);
	assert_int_equal(advance(6), -ENOENT);
	assert_non_null(strstr(error.text, "another identity"));
	image_get(image);
	assert_memory_equal(image, backup, FILE_LEN);
	expect_signs_in(5);
}

static void test_a_month_off_and_jumps(void **state)
{
	assert_int_equal(advance(31 * 24), 0);
	expect_signs_in(31 * 24);
	assert_int_equal(flowsig_identity_advance(identity, START + 31 * DAY - 1, &error), -ETIME);
	assert_non_null(strstr(error.text, "cannot sign until 2027-02-15T08:00:00Z"));
	assert_int_equal(advance(100 * 24), -ERANGE);
	assert_non_null(strstr(error.text, "flowsig evolve id.key"));
	assert_int_equal(advance(PERIODS), -EKEYEXPIRED);
	assert_non_null(strstr(error.text, "flowsig evolve id.key"));
	assert_int_equal(durable_period(), 31 * 24);

	assert_int_equal(flowsig_identity_evolve(identity, PERIODS - 1, &error), 0);
	assert_int_equal(flowsig_identity_advance(identity, START + PERIODS * HOUR - 1, &error), 0);
	expect_signs_in(PERIODS - 1);
	assert_int_equal(flowsig_identity_evolve(identity, U32_MAX, &error), 0);
	assert_true(all_zero(only_slot(disk->platter) + SECRET_AT, BLOCK - SECRET_AT));
	reopen();
	assert_int_equal(advance(PERIODS - 1), -EKEYEXPIRED);
	assert_int_equal(try_to_sign(), -EKEYEXPIRED);
}

static void test_how_far_a_clock_is_believed(void **state)
{
	static const struct {
		u64 past_end, elapsed;
		bool at_start, synchronised;
		int verdict;
	} cases[] = {
		{ DAY, .verdict = 0 },
		{ DAY + 1, .verdict = -ERANGE },
		{ 62 * DAY, .at_start = true },
		{ 62 * DAY, .synchronised = true },
		{ 62 * DAY, 62 * DAY, .verdict = 0 },
		{ 62 * DAY, 60 * DAY, .verdict = -ERANGE },
		{ 62 * DAY + 1, .at_start = true, .verdict = -ERANGE },
		{ 62 * DAY + 1, 63 * DAY, .synchronised = true, .verdict = -ERANGE },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct flowsig_moment believed = { START, !cases[i].at_start, false };
		const struct flowsig_moment now = {
			START + HOUR + cases[i].past_end, 1 + cases[i].elapsed,
			cases[i].synchronised,
		};

		/* Asking again must not wear a refusal down. */
		for (int again = 0; again < 2; again++)
			assert_int_equal(flowsig_moment_judge(&believed, &now,
							      flowsig_identity_pubkey(identity), 0,
							      PATH, &error), cases[i].verdict);
	}
}

static void test_spans_of_hostile_keys(void **state)
{
	static const u32 values[] = { 0, 1, 3600, 1U << 31, U32_MAX };
	struct flowsig_pubkey key, good = *flowsig_identity_pubkey(identity);
	u64 start, end;

	for (size_t i = 0; i < ARRAY_SIZE(values) * ARRAY_SIZE(values); i++) {
		u32 first = values[i / ARRAY_SIZE(values)];
		u32 length = values[i % ARRAY_SIZE(values)];
		const u32 fields[] = { htobe32(first), htobe32(length) };

		memcpy(good.bytes + 2, fields, sizeof(fields));
		assert_int_equal(flowsig_pubkey_import(&key, good.bytes, good.len), !!length);
		if (!length)
			continue;
		assert_true(flowsig_pubkey_period(&key, key.periods - 1, &start, &end));
		assert_true(end <= INT64_MAX && end - start == length * NSEC_PER_SEC);
		assert_int_equal(end / NSEC_PER_SEC, first + (u64)key.periods * length);
		assert_int_equal(flowsig_pubkey_period_at(&key, end - 1), key.periods - 1);
		assert_int_equal(flowsig_pubkey_period_at(&key, U64_MAX), key.periods);
		assert_false(flowsig_pubkey_period(&key, key.periods, &start, &end));
		assert_false(flowsig_pubkey_period(&key, U32_MAX, &start, &end));
	}
	for (size_t len = 0; len <= sizeof(good.bytes); len++) {
		u8 *bytes = exact_copy(good.bytes, len);

		assert_int_equal(flowsig_pubkey_import(&key, bytes, len), len == good.len);
		free(bytes);
	}
	flowsig_pubkey_make_plain(&key, good.fingerprint);
	assert_true(flowsig_pubkey_period(&key, 0, &start, &end) && !start && end == U64_MAX);
	assert_false(flowsig_pubkey_period(&key, 1, &start, &end));
}

static void test_records(void **state)
{
	const struct flowsig_pubkey *key = flowsig_identity_pubkey(identity);
	char path[160];
	u32 period;
	int fd;

	assert_int_equal(flowsig_record_read(&period, "state", key, &error), 0);
	assert_int_equal(flowsig_record_raise(7, "state", key, &error), 0);
	assert_int_equal(flowsig_record_raise(6, "state", key, &error), 0);
	disk->fault = DISK_FULL;
	disk->fail_in = 1;
	assert_int_equal(flowsig_record_raise(8, "state", key, &error), -ENOSPC);
	assert_int_equal(flowsig_record_read(&period, "state", key, &error), 0);
	assert_int_equal(period, 7);

	snprintf(path, sizeof(path), "state/%s.period", flowsig_hex_text(key->fingerprint, 32).s);
	fd = open(path, O_RDWR);
	assert_int_equal(pwrite(fd, "\x01", 1, 6), 1);
	close(fd);
	assert_int_equal(flowsig_record_read(&period, "state", key, &error), -EINVAL);
	assert_int_equal(period, 0);
	assert_int_equal(flowsig_record_raise(3, "state", key, &error), 0);
	fd = open(path, O_RDWR);
	assert_int_equal(pwrite(fd, "\x02", 1, 4), 1);
	close(fd);
	assert_int_equal(flowsig_record_raise(9, "state", key, &error), -EPROTO);
	assert_int_equal(unlink(path) || rmdir("state"), 0);
}

#define identity_case(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		identity_case(test_faults_at_every_call_and_again_in_recovery),
		identity_case(test_nothing_signs_before_the_change_is_finished),
		identity_case(test_read_only_disk),
		identity_case(test_lack_of_memory_loses_nothing),
		identity_case(test_the_file_holds_only_the_present_secret),
		identity_case(test_racing_processes),
		identity_case(test_a_lock_is_honoured),
		identity_case(test_the_file_changes_under_a_handle),
		identity_case(test_a_month_off_and_jumps),
		identity_case(test_how_far_a_clock_is_believed),
		identity_case(test_spans_of_hostile_keys),
		identity_case(test_records),
	};

	/* cppcheck-suppress invalidFunctionArg */
	disk = mmap(NULL, sizeof(*disk), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	return disk == MAP_FAILED ? 1 : cmocka_run_group_tests(tests, NULL, NULL);
}
