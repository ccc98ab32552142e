// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/base/wire.h"
#include "proto/identity/trial.h"

#define NAME	"clock.trial"
#define MAGIC	"FSCT"
#define VERSION	1
/* The two clocks are not read at the same instant. */
#define JITTER	((s64)NSEC_PER_SEC)

struct image {
	u8 magic[4];
	u8 version;
	u8 offset[8];
	u8 since[8];
	u8 check[8];
};

static bool is_ahead(s64 offset, s64 of)
{
	return offset - JITTER > of;
}

static bool is_same(s64 a, s64 b)
{
	return !is_ahead(a, b) && !is_ahead(b, a);
}

static struct image image_make(const struct flowsig_trial *trial)
{
	u8 domain = FLOWSIG_DOMAIN_IDENTITY_RECORD, hash[FLOWSIG_HASH_LEN];
	struct image image = { .version = VERSION };

	memcpy(image.magic, MAGIC, sizeof(image.magic));
	put_unaligned_be64(trial->offset, image.offset);
	put_unaligned_be64(trial->since, image.since);
	flowsig_hash(hash, NULL, &domain, 1, &image, offsetof(struct image, check));
	memcpy(image.check, hash, sizeof(image.check));
	return image;
}

static int file_open(const char *directory, int flags)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/" NAME, directory) >= (int)sizeof(path))
		return -1;
	return open(path, flags | O_CLOEXEC | O_NOCTTY | O_NOFOLLOW | O_NONBLOCK, 0600);
}

static bool file_read(struct flowsig_trial *trial, const char *directory)
{
	int fd = file_open(directory, O_RDONLY);
	struct image found = {}, expected;
	ssize_t len;

	if (fd < 0)
		return false;
	len = read(fd, &found, sizeof(found));
	close(fd);
	*trial = (struct flowsig_trial){
		.offset = get_unaligned_be64(found.offset),
		.since = get_unaligned_be64(found.since),
	};
	expected = image_make(trial);
	return len == sizeof(found) && !memcmp(&found, &expected, sizeof(found));
}

void flowsig_trial_init(struct flowsig_trial *trial, const char *directory,
			const struct flowsig_moment *now)
{
	s64 offset = flowsig_moment_offset(now), began;
	struct flowsig_trial saved;

	*trial = (struct flowsig_trial){ .held = INT64_MIN, .offset = offset, .since = now->boot };
	if (!file_read(&saved, directory))
		return;
	if (is_same(offset, saved.offset) && saved.since <= now->boot) {
		trial->since = saved.since;
		if (!saved.since)
			trial->held = offset;
		return;
	}
	/*
	 * A host may never stay up for a whole trial. The time at which the last one
	 * began has held if the clock is now a trial's length past it.
	 */
	began = saved.offset + saved.since;
	if (saved.since && (s64)now->wall - began >= (s64)FLOWSIG_TRIAL_NS)
		trial->held = began - now->boot;
}

/*
 * A further step does not start the trial again, but waits for the next. So
 * however often the clock is stepped, each step has held within two trials.
 */
void flowsig_trial_observe(struct flowsig_trial *trial, const struct flowsig_moment *now)
{
	s64 offset = flowsig_moment_offset(now);

	trial->held = min_t(s64, trial->held, offset);
	trial->offset = min_t(s64, trial->offset, offset);
	if (trial->since && now->boot - trial->since >= FLOWSIG_TRIAL_NS)
		trial->held = trial->offset;
	if (is_ahead(trial->offset, trial->held))
		return;
	trial->offset = offset;
	trial->since = is_ahead(offset, trial->held) ? now->boot : 0;
}

u64 flowsig_trial_held_time(const struct flowsig_trial *trial, s64 known,
			    const struct flowsig_moment *now)
{
	s64 held = max_t(s64, trial->held, known);

	if (!is_ahead(flowsig_moment_offset(now), held))
		return now->wall;
	return max_t(s64, held + (s64)now->boot, 0);
}

/* Losing it only delays an erasure, so nobody waits for it to reach the disk. */
void flowsig_trial_save(struct flowsig_trial *saved, const struct flowsig_trial *trial,
			const char *directory)
{
	struct image image;
	int fd;

	if (saved->since == trial->since && is_same(saved->offset, trial->offset))
		return;
	if (mkdir(directory, 0700) && errno != EEXIST)
		return;
	fd = file_open(directory, O_WRONLY | O_CREAT);
	if (fd < 0)
		return;
	image = image_make(trial);
	if (write(fd, &image, sizeof(image)) == sizeof(image))
		*saved = *trial;
	close(fd);
}

/*
 * The offset need not match: a later step, which waits its turn, has held even
 * less. A trial that begins after @now is of an earlier boot.
 */
bool flowsig_trial_is_running(const char *directory, const struct flowsig_moment *now)
{
	struct flowsig_trial saved;

	return file_read(&saved, directory) && saved.since && saved.since <= now->boot &&
	       now->boot - saved.since < FLOWSIG_TRIAL_NS;
}
