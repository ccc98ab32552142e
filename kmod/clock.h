/* SPDX-License-Identifier: GPL-2.0 */
/* What time it is for a session, at its sender and at a receiver. */
#ifndef FLOWSIG_CLOCK_H
#define FLOWSIG_CLOCK_H

#include <linux/timekeeping.h>

#include "core/base/bound.h"

struct flowsig_net_session;

struct flowsig_moment {
	u64 wall;
	u64 raw;
};

static inline struct flowsig_moment flowsig_moment_now(void)
{
	return (struct flowsig_moment){ ktime_get_real_ns(), ktime_get_raw_ns() };
}

/* Now, without the cost of reading a clock that @session does not use. */
struct flowsig_moment flowsig_moment_for(const struct flowsig_net_session *session);

int flowsig_clock_init(void);
void flowsig_clock_uninit(void);
u32 flowsig_clock_generation(void);
bool flowsig_clock_generation_is_current(u32 generation);
/* Whether the raw clock that @session rests on has stood still, or been cloned. */
bool flowsig_clock_is_void(const struct flowsig_net_session *session);

/* The time that a signing session goes by. */
u64 flowsig_clock_signing(const struct flowsig_net_session *session, u64 wall);

/* For a verifying session, under RCU. Each returns false if the time is not known. */

/* The sender's time, for judging ages. */
bool flowsig_clock_sender(const struct flowsig_net_session *session,
			  const struct flowsig_moment *moment, u64 *time);
/* An upper bound on it, for judging timed signatures. */
bool flowsig_clock_bound(const struct flowsig_net_session *session,
			 const struct flowsig_moment *moment, u64 *time);

#endif
