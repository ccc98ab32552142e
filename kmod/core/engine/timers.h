/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Things that are due at times of their own, and limits on a rate. */
#ifndef FLOWSIG_CORE_ENGINE_TIMERS_H
#define FLOWSIG_CORE_ENGINE_TIMERS_H

#include "../base/platform.h"

struct flowsig_timer {
	struct list_head link;
	u64 due;
};

/* In order of due time, and of adding. Adding is quick if times mostly rise. */
struct flowsig_timers {
	struct list_head entries;
};

static inline void flowsig_timers_init(struct flowsig_timers *timers)
{
	INIT_LIST_HEAD(&timers->entries);
}

/* U64_MAX if there are none. */
static inline u64 flowsig_timers_deadline(const struct flowsig_timers *timers)
{
	if (list_empty(&timers->entries))
		return U64_MAX;
	return list_first_entry(&timers->entries, struct flowsig_timer, link)->due;
}

void flowsig_timers_add(struct flowsig_timers *timers, struct flowsig_timer *entry, u64 due);
/* Takes out the first that is due by @now, or returns NULL. */
struct flowsig_timer *flowsig_timers_pop(struct flowsig_timers *timers, u64 now);

/* A token bucket that holds @burst nanoseconds. @clock starts at 0. */
static inline bool flowsig_rate_take(u64 *clock, u64 now, u64 cost, u64 burst)
{
	*clock = max_t(u64, *clock, now);
	if (*clock - now >= burst)
		return false;
	*clock += cost;
	return true;
}

#endif
