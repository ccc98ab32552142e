/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* An upper bound on a sender's clock, from one answered nonce. */
#ifndef FLOWSIG_CORE_BASE_BOUND_H
#define FLOWSIG_CORE_BASE_BOUND_H

#include "platform.h"

/* A clock that is 100 ppm fast gains one part in 4999.5 on one that is 100 ppm slow. */
#define FLOWSIG_DRIFT_PARTS 4999

/* The last two are on the receiver's raw clock, which is never stepped or slewed. */
struct flowsig_bound {
	u64 sender_time;	/* read after the nonce reached the sender */
	u64 sent;		/* no later than the nonce left */
	u64 round_trip;
};

static inline u64 flowsig_bound_drift(const struct flowsig_bound *bound, u64 raw)
{
	return div_u64(raw > bound->sent ? raw - bound->sent : bound->sent - raw,
		       FLOWSIG_DRIFT_PARTS) + 1;
}

/*
 * When the nonce left, the sender's clock was at most its answer. That holds
 * however late the answer came, and reaches backwards as well as forwards.
 */
static inline u64 flowsig_bound_at(const struct flowsig_bound *bound, u64 raw)
{
	return bound->sender_time + (raw - bound->sent) + flowsig_bound_drift(bound, raw);
}

/* The most by which the bound can exceed the truth. */
static inline u64 flowsig_bound_width(const struct flowsig_bound *bound, u64 raw)
{
	return bound->round_trip + 2 * flowsig_bound_drift(bound, raw);
}

/* Whether its sums cannot overflow. A sender can sign any time that it likes. */
static inline bool flowsig_bound_is_valid(const struct flowsig_bound *bound, u64 raw)
{
	return bound->sender_time <= U64_MAX / 4 && bound->sent <= raw &&
	       bound->round_trip <= U64_MAX / 2;
}

/* The tighter one stays. @old may be NULL. */
static inline bool flowsig_bound_replaces(const struct flowsig_bound *bound,
					  const struct flowsig_bound *old, u64 raw)
{
	return !old || flowsig_bound_width(bound, raw) <= flowsig_bound_width(old, raw);
}

#endif
