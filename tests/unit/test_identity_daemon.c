// SPDX-License-Identifier: GPL-2.0
/*
 * The daemon's evolver and sender on their event loop, with a model of the clocks and the kernel.
 */
#include <fcntl.h>
#include <ftw.h>
#include <sys/syscall.h>
#include <sys/timex.h>

#include "daemon/evolver.c"
#include "daemon/keygen.c"
#include "daemon/runtime.c"
#include "daemon/sender.c"
#include "daemon/worker.c"
#include "proto/identity/record.h"
#include "support.h"

#define MINUTE	(60 * NSEC_PER_SEC)
#define HOUR	(60 * MINUTE)
#define DAY	(24 * HOUR)
/* So far ahead that no real timer fires. */
#define START	(1100000 * HOUR)

enum { PERIODS = 4096, FILE_LEN = 3 * 4096 };

static struct flowsig_daemon flowsigd;
static char folder[32], said[8192];
static u64 wall, boot;
static bool read_only;
static u64 ahead_until;	/* as published */

static struct kernel {
	u64 lag;		/* once, between the daemon's reading of the clock and the kernel's */
	unsigned int sessions;
	u32 period;		/* of the newest */
} kernel;

int clock_gettime(clockid_t clock, struct timespec *now)
{
	u64 ns = clock == CLOCK_REALTIME ? wall : boot;

	if (!wall || (clock != CLOCK_REALTIME && clock != CLOCK_BOOTTIME))
		return syscall(SYS_clock_gettime, clock, now);
	*now = (struct timespec){ ns / NSEC_PER_SEC, ns % NSEC_PER_SEC };
	return 0;
}

int adjtimex(struct timex *status)
{
	return TIME_ERROR;
}

int open(const char *path, int flags, ...)
{
	if (!read_only || (flags & O_ACCMODE) == O_RDONLY)
		return syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
	errno = EROFS;
	return -1;
}

int flowsig_effs_keygen(struct flowsig_key_source *key, unsigned int bits, unsigned int levels)
{
	*key = (struct flowsig_key_source){ .public_key = (const u8 *)"key", .public_len = 3 };
	return 0;
}

void flowsig_key_source_free(struct flowsig_key_source *key)
{
}

int flowsig_module_get_info(struct flowsig_module *module, struct flowsig_info *info)
{
	*info = (struct flowsig_info){};
	return 0;
}

int flowsig_service_new(struct flowsig_service **service, struct flowsig_contact *contact,
			struct flowsig_daemon *daemon, const struct flowsig_signer *signer,
			struct flowsig_moment *start)
{
	wall += kernel.lag;
	kernel.lag = 0;
	*contact = (struct flowsig_contact){};
	*service = calloc(1, sizeof(**service));
	if (!start->boot)
		*start = flowsig_moment_at(wall);
	(*service)->not_before = start->wall;
	(*service)->not_after = start->wall + lifetime(signer);
	return 0;
}

void flowsig_services_wake(struct flowsig_services *services)
{
}

void flowsig_service_free(struct flowsig_service *service)
{
	free(service);
}

void flowsig_service_start(struct flowsig_daemon *daemon, struct flowsig_service *service)
{
	free(service);
}

int flowsig_module_add_signing(struct flowsig_module *module,
			       const struct flowsig_module_session *session,
			       const struct flowsig_key_source *key, const u8 *message, size_t len)
{
	struct flowsig_announcement announcement;

	assert_true(flowsig_announcement_parse(&announcement, message, len));
	assert_true(flowsig_announcement_verify(&announcement));
	assert_int_equal(announcement.period, (session->params.not_before - START) / HOUR);
	kernel.period = announcement.period;
	kernel.sessions++;
	return 0;
}

int flowsig_aheads_publish(const struct flowsig_aheads *aheads)
{
	ahead_until = aheads->count ? aheads->at->until : 0;
	return 0;
}

void flowsig_time_server_offer(struct flowsig_daemon *daemon, const struct flowsig_signer *signer,
			       struct flowsig_contact *contact)
{
}

void flowsig_handover_cover(const struct flowsig_daemon *daemon, const struct flowsig_flow *flow,
			    struct flowsig_session_params *params)
{
	flowsig_params_cover(params, flow->groups, flow->group_count);
}

void flowsig_handover_finish(struct flowsig_daemon *daemon)
{
}

void flowsig_daemon_settled(struct flowsig_daemon *daemon)
{
	daemon->started = true;
}

/* Runs the loop until it has nothing to do, and keeps what it logs. */
static void settle(void (*first)(struct flowsig_daemon *daemon))
{
	FILE *real = stderr;

	*said = '\0';
	stderr = fmemopen(said, sizeof(said), "w");
	if (first)
		first(&flowsigd);
	while (sd_event_run(flowsigd.loop, 1000) > 0 || flowsigd.evolver.busy ||
	       flowsigd.keygen.busy)
		;
	fclose(stderr);
	stderr = real;
	assert_true(flowsigd.started);
}

static void pass(u64 time)
{
	wall += time;
	boot += time;
	settle(NULL);
}

/* The daemon looks at the clocks at least this often while a trial matters. */
static void pass_minutes(unsigned int minutes)
{
	while (minutes--)
		pass(MINUTE);
}

static void clock_was_set(struct flowsig_daemon *daemon)
{
	flowsig_signers_renew(daemon, NULL);
}

static void step(s64 time)
{
	wall += time;
	settle(clock_was_set);
}

static void load(struct flowsig_daemon *daemon)
{
	struct flowsig_runtime old = daemon->runtime;
	struct flowsig_error error;

	assert_int_equal(flowsig_runtime_init(&daemon->runtime, "conf", &error), 0);
	assert_int_equal(flowsig_runtime_gather(&daemon->runtime, &error), 0);
	flowsig_signers_update(daemon, &old, &old.config.flows);
	flowsig_runtime_uninit(&old);
}

static void start(const char *state)
{
	flowsigd = (struct flowsig_daemon){ .evolver.state = state };
	assert_true(sd_event_new(&flowsigd.loop) >= 0);
	assert_int_equal(flowsig_evolver_init(&flowsigd, flowsig_signers_run) ?:
			 flowsig_signers_init(&flowsigd), 0);
	settle(load);
}

static void stop(void)
{
	flowsig_signers_uninit(&flowsigd);
	flowsig_evolver_uninit(&flowsigd.evolver);
	sd_event_unref(flowsigd.loop);
	flowsig_runtime_uninit(&flowsigd.runtime);
}

/* Evolves the file to @period as the operator would, and returns where it stands. */
static u32 file_period(u32 period)
{
	struct flowsig_identity *identity;
	struct flowsig_error error;

	assert_int_equal(flowsig_identity_open(&identity, "id.key", &error), 0);
	assert_int_equal(flowsig_identity_evolve(identity, period, &error), 0);
	period = flowsig_identity_period(identity);
	flowsig_identity_close(identity);
	return period;
}

#define expect_said(text)	assert_non_null(strstr(said, text))
#define expect(count, newest, in_file) do {				\
	assert_int_equal(kernel.sessions, count);			\
	assert_int_equal(kernel.period, newest);			\
	assert_int_equal(file_period(0), in_file);			\
} while (0)

static int setup(void **state)
{
	const struct flowsig_identity_options options = { .lifetime_s = (PERIODS - 1) * 3600 };
	struct flowsig_identity *identity;
	struct flowsig_error error;
	FILE *config;

	wall = START + MINUTE;
	boot = MINUTE;
	kernel = (struct kernel){};
	read_only = false;
	snprintf(folder, sizeof(folder), "/tmp/flowsig-unit-XXXXXX");
	if (platform_reset(state) || !mkdtemp(folder) || chdir(folder) ||
	    flowsig_identity_create(&identity, "id.key", &options, &error))
		return -1;
	flowsig_identity_close(identity);
	config = fopen("conf", "w");
	fputs("[sign tv]\nmark = 1\nidentity = id.key\nsession_lifetime = 6h\n", config);
	return fclose(config);
}

static int remove_entry(const char *path, const struct stat *st, int kind, struct FTW *walk)
{
	return remove(path);
}

static int teardown(void **state)
{
	stop();
	return nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
}

static void test_evolves_at_each_boundary_with_no_session_due(void **state)
{
	start("state");
	expect(1, 0, 0);
	pass(59 * MINUTE - 1);
	expect(1, 0, 0);
	pass(NSEC_PER_MSEC);
	expect(1, 0, 1);
	pass(HOUR);
	expect(1, 0, 2);
	pass(2 * HOUR + MINUTE);
	expect(2, 4, 4);
	assert_string_equal(said, "");
}

static void test_a_period_ends_while_a_session_is_dated(void **state)
{
	kernel.lag = 59 * MINUTE;
	start("state");
	expect(1, 1, 0);
}

static void test_a_month_switched_off(void **state)
{
	wall += 31 * DAY;
	start("state");
	expect(1, 31 * 24, 0);
	pass_minutes(15);
	expect(1, 31 * 24, 31 * 24);
	pass(31 * DAY);
	expect(2, 62 * 24, 62 * 24);
}

static void test_read_only_disk(void **state)
{
	read_only = true;
	wall += HOUR;
	start("state");
	expect_said("Read-only file system");
	pass(MINUTE);
	assert_string_equal(said, "");
	expect(0, 0, 0);
	read_only = false;
	pass(MINUTE);
	expect_said("can sign again");
	expect(1, 1, 0);
	pass_minutes(13);
	expect(1, 1, 1);
}

static void test_steps_of_the_clock(void **state)
{
	start("state");
	step(30 * DAY);
	expect_said("flowsig evolve id.key");
	settle(load);
	expect_said("flowsig evolve id.key");
	expect(1, 0, 0);
	step(-(s64)(30 * DAY - 2 * HOUR));
	expect(2, 2, 0);
	pass_minutes(30);
	expect(2, 2, 2);
	assert_int_equal(ahead_until, 0);

	step(-(s64)HOUR);
	expect_said("cannot sign until");
	expect(2, 2, 2);
	assert_int_equal(ahead_until, START + 2 * HOUR);
	pass(HOUR);
	expect(3, 2, 2);
	assert_int_equal(ahead_until, 0);

	step(100 * DAY);
	expect(3, 2, 2);
	file_period(2402);
	pass(MINUTE);
	expect(4, 2402, 2402);
}

static u32 recorded_period(void)
{
	const struct flowsig_pubkey *key =
		flowsig_identity_pubkey(flowsigd.runtime.identity_states->identity);
	struct flowsig_error error;
	u32 period;

	assert_int_equal(flowsig_record_read(&period, "state", key, &error), 0);
	return period;
}

static void test_a_step_that_is_undone_erases_nothing(void **state)
{
	start("state");
	pass_minutes(20);
	step(2 * HOUR);
	expect(2, 2, 0);
	pass_minutes(7);
	settle(load);
	pass_minutes(7);
	expect(2, 2, 0);
	step(-(s64)(2 * HOUR));
	expect(3, 0, 0);
	assert_null(flowsigd.runtime.identity_states->copy);
	assert_int_equal(recorded_period(), 0);

	/* The time that the first step was on trial does not count for a second. */
	step(2 * HOUR);
	pass_minutes(14);
	expect(4, 2, 0);
	pass(MINUTE);
	expect(4, 2, 2);
	assert_null(flowsigd.runtime.identity_states->copy);
	assert_int_equal(recorded_period(), 2);
}

static void test_a_period_that_really_ends_during_a_trial_is_erased(void **state)
{
	start("state");
	pass_minutes(54);
	step(2 * HOUR);
	pass_minutes(4);
	expect(2, 2, 0);
	pass(MINUTE);
	expect(2, 2, 1);
	step(-(s64)(2 * HOUR));
	expect(3, 1, 1);
}

static void test_a_clock_that_is_fast_at_the_start(void **state)
{
	wall += 2 * HOUR;
	start("state");
	pass_minutes(14);
	expect(1, 2, 0);
	step(-(s64)(2 * HOUR));
	pass_minutes(30);
	expect(2, 0, 0);
}

static void test_a_step_late_in_a_trial_gets_its_own(void **state)
{
	start("state");
	pass_minutes(14);
	step(2 * HOUR);
	pass_minutes(15);
	expect(2, 2, 0);
	pass(MINUTE);
	expect(2, 2, 2);
}

static void test_repeated_steps_do_not_postpone_erasure(void **state)
{
	start("state");
	pass_minutes(15);
	for (u32 i = 1; i <= 8; i++) {
		step(HOUR);
		pass_minutes(5);
		assert_int_equal(file_period(0), i < 3 ? 0 : i < 6 ? 1 : 3);
	}
}

static void test_restarts_neither_end_a_trial_nor_prolong_it(void **state)
{
	start("state");
	pass_minutes(15);
	step(2 * HOUR);
	for (unsigned int i = 1; i <= 3; i++) {
		stop();
		start("state");
		expect(2 + i, 2, 0);
		pass_minutes(5);
	}
	expect(5, 2, 2);

	/* Time that passes while it is stopped is no step, but a change of offset is. */
	stop();
	wall += HOUR;
	boot += HOUR;
	start("state");
	expect(6, 3, 3);
	stop();
	wall += HOUR;
	start("state");
	expect(7, 4, 3);
}

static void test_short_boots_erase_up_to_the_one_before(void **state)
{
	for (u32 day = 0; day < 70; day++) {
		wall = START + MINUTE + day * DAY;
		boot = MINUTE;
		start("state");
		pass_minutes(2);
		expect(1 + day, 24 * day, day ? 24 * (day - 1) : 0);
		stop();
	}
	start("state");
}

static void test_a_quick_reboot_does_not_end_a_trial(void **state)
{
	wall += 2 * HOUR;
	start("state");
	pass_minutes(5);
	stop();
	boot = MINUTE;
	start("state");
	expect(2, 2, 0);
}

static void test_the_operator_ends_a_trial(void **state)
{
	start("state");
	step(2 * HOUR);
	file_period(2);
	pass(2 * NSEC_PER_SEC);
	assert_null(flowsigd.runtime.identity_states->copy);
	assert_int_equal(flowsig_identity_period(flowsigd.runtime.identity_states->identity), 2);
	assert_int_equal(recorded_period(), 2);
}

static void test_a_backup_under_a_clock_set_back(void **state)
{
	u8 backup[FILE_LEN];
	int fd = open("id.key", O_RDWR);

	assert_int_equal(read(fd, backup, FILE_LEN), FILE_LEN);
	wall += 5 * HOUR;
	start("state");
	pass_minutes(15);
	stop();
	assert_int_equal(pwrite(fd, backup, FILE_LEN, 0), FILE_LEN);
	close(fd);
	wall -= 3 * HOUR;
	start("state");
	expect_said("older than its record");
	expect_said("cannot sign until");
	expect(1, 5, 5);
}

static void test_a_record_that_cannot_be_kept_is_one_warning(void **state)
{
	start("conf/state");
	expect_said("could reuse a period");
	pass(HOUR);
	assert_string_equal(said, "");
	expect(1, 0, 1);
}

static void test_warns_daily_and_then_runs_out(void **state)
{
	const u32 first = PERIODS - PERIODS / 10;

	file_period(first - 1);
	wall += (first - 1) * HOUR;
	start("state");
	assert_string_equal(said, "");
	pass(HOUR);
	expect_said("runs out at");
	pass(DAY - HOUR);
	assert_string_equal(said, "");
	pass(HOUR);
	expect_said("runs out at");
	pass(20 * DAY);
	expect_said("ran out at");
	assert_int_equal(file_period(0), first + 24);
}

#define daemon_case(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		daemon_case(test_evolves_at_each_boundary_with_no_session_due),
		daemon_case(test_a_period_ends_while_a_session_is_dated),
		daemon_case(test_a_month_switched_off),
		daemon_case(test_read_only_disk),
		daemon_case(test_steps_of_the_clock),
		daemon_case(test_a_step_that_is_undone_erases_nothing),
		daemon_case(test_a_period_that_really_ends_during_a_trial_is_erased),
		daemon_case(test_a_clock_that_is_fast_at_the_start),
		daemon_case(test_a_step_late_in_a_trial_gets_its_own),
		daemon_case(test_repeated_steps_do_not_postpone_erasure),
		daemon_case(test_restarts_neither_end_a_trial_nor_prolong_it),
		daemon_case(test_short_boots_erase_up_to_the_one_before),
		daemon_case(test_a_quick_reboot_does_not_end_a_trial),
		daemon_case(test_the_operator_ends_a_trial),
		daemon_case(test_a_backup_under_a_clock_set_back),
		daemon_case(test_a_record_that_cannot_be_kept_is_one_warning),
		daemon_case(test_warns_daily_and_then_runs_out),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
