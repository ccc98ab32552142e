// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "base/text.h"
#include "library/clocks.h"

/* A thread that was preempted in between reads them again. */
void flowsig_clocks_read(struct flowsig_clocks *now)
{
	u64 first, boot;

	do {
		first = flowsig_clock_ns(CLOCK_MONOTONIC);
		now->wall = flowsig_clock_ns(CLOCK_REALTIME);
		now->raw = flowsig_clock_ns(CLOCK_MONOTONIC_RAW);
		now->monotonic = flowsig_clock_ns(CLOCK_MONOTONIC);
		boot = flowsig_clock_ns(CLOCK_BOOTTIME);
	} while (flowsig_clock_ns(CLOCK_MONOTONIC) - first > FLOWSIG_CLOCKS_JITTER / 4);
	now->suspended = boot - now->monotonic;
}
