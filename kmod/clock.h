/* SPDX-License-Identifier: GPL-2.0 */
/* The kernel's clocks, and whether the raw one has run without a break. */
#ifndef FLOWSIG_CLOCK_H
#define FLOWSIG_CLOCK_H

#include <linux/timekeeping.h>

#include "core/engine/session.h"

static inline struct flowsig_time flowsig_time_now(bool with_raw)
{
	ktime_t now = ktime_get();

	return (struct flowsig_time){
		.monotonic = ktime_to_ns(now),
		.wall = ktime_to_ns(ktime_mono_to_real(now)),
		.raw = with_raw ? ktime_get_raw_ns() : 0,
	};
}

int flowsig_clock_init(void);
void flowsig_clock_uninit(void);
/* Changes when the raw clock stands still or is cloned. */
u32 flowsig_clock_generation(void);
bool flowsig_clock_generation_is_current(u32 generation);

#endif
