/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The caller's clocks, as the engine takes them. */
#ifndef FLOWSIG_LIBRARY_CLOCKS_H
#define FLOWSIG_LIBRARY_CLOCKS_H

#include <flowsig.h>

#include "core/engine/session.h"

/* The clocks are not read at one instant, so a smaller jump between two of them is none. */
#define FLOWSIG_CLOCKS_JITTER (10 * NSEC_PER_MSEC)

/* @before is the last monotonic time, which the result is never behind. */
static inline struct flowsig_time flowsig_clocks_time(const struct flowsig_clocks *now, u64 before)
{
	u64 monotonic = max_t(u64, now->monotonic, before ?: 1);

	return (struct flowsig_time){ monotonic, now->wall, now->raw };
}

/* Whether @value has jumped from @last, which it then replaces. */
static inline bool flowsig_clocks_jumped(u64 *last, u64 value)
{
	if (value - *last + FLOWSIG_CLOCKS_JITTER <= 2 * FLOWSIG_CLOCKS_JITTER)
		return false;
	*last = value;
	return true;
}

#endif
