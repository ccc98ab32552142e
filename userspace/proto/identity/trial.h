/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A step forward of the wall clock is on trial until it has held for 15 minutes,
 * and erases no period meanwhile. Times are in nanoseconds. An offset is the wall
 * clock less CLOCK_BOOTTIME, which only a step changes.
 */
#ifndef FLOWSIG_PROTO_IDENTITY_TRIAL_H
#define FLOWSIG_PROTO_IDENTITY_TRIAL_H

#include "proto/identity/clock.h"

#define FLOWSIG_TRIAL_NS (900 * NSEC_PER_SEC)

struct flowsig_trial {
	s64 held;	/* the offset that has held; INT64_MIN while none has */
	s64 offset;	/* the lowest since @since */
	u64 since;	/* when the trial began, on CLOCK_BOOTTIME; 0 if there is none */
};

static inline s64 flowsig_moment_offset(const struct flowsig_moment *moment)
{
	return moment->wall - moment->boot;
}

/* A start counts as a step, unless @directory has a trial of the same offset to go on with. */
void flowsig_trial_init(struct flowsig_trial *trial, const char *directory,
			const struct flowsig_moment *now);
/* Call at each step of the clock, and when a trial is due to end. */
void flowsig_trial_observe(struct flowsig_trial *trial, const struct flowsig_moment *now);
/* The time up to which periods may be erased. @known is an offset that needs no trial. */
u64 flowsig_trial_held_time(const struct flowsig_trial *trial, s64 known,
			    const struct flowsig_moment *now);

/* Writes @trial unless it is like @saved, which starts as zero. After a failure, call it again. */
void flowsig_trial_save(struct flowsig_trial *saved, const struct flowsig_trial *trial,
			const char *directory);
/* Whether a daemon has left a trial in @directory that is not over. */
bool flowsig_trial_is_running(const char *directory, const struct flowsig_moment *now);

#endif
