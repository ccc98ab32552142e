/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * When signing sessions follow one another. A successor is announced two thirds of the
 * way through a session and takes over at most a sixth later, which leaves a sixth for
 * a key that is slow to make. Its lead is the time between the two.
 */
#ifndef FLOWSIG_PROTO_SESSION_SCHEDULE_H
#define FLOWSIG_PROTO_SESSION_SCHEDULE_H

#include "base/text.h"

static inline u32 flowsig_successor_lead_us(u64 lifetime_us)
{
	return min_t(u64, lifetime_us / 6, 10 * USEC_PER_SEC);
}

/* For one that must take over soon. Receivers of a timed key need a checkpoint and the time too. */
static inline u32 flowsig_early_lead_us(u64 lifetime_us, bool timed)
{
	return min_t(u64, lifetime_us / 6, (timed ? 3 : 1) * USEC_PER_SEC);
}

/*
 * Nanoseconds from a session's start until work on the next key starts, if the last one @took
 * so long and may @wait for others. The search for primes varies severalfold. The cap keeps
 * the successor from replacing this session while it still waits out its lead.
 */
static inline u64 flowsig_successor_delay(u64 lifetime_us, u64 took, u64 wait)
{
	u64 third = lifetime_us * NSEC_PER_USEC / 3;

	return 2 * third - min_t(u64, 3 * took + wait, third);
}

#endif
