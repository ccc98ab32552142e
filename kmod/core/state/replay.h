/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A sliding window over sequence numbers. All zeros is an empty window. */
#ifndef FLOWSIG_CORE_STATE_REPLAY_H
#define FLOWSIG_CORE_STATE_REPLAY_H

#include "../base/platform.h"

#define FLOWSIG_REPLAY_WINDOW 4096

struct flowsig_replay {
	u64 next;	/* one more than the highest accepted */
	u64 lowest;
	u64 seen[FLOWSIG_REPLAY_WINDOW / 64];
};

static inline bool flowsig_replay_is_behind(const struct flowsig_replay *window, u64 sequence)
{
	return sequence < window->next && window->next - sequence > FLOWSIG_REPLAY_WINDOW;
}

bool flowsig_replay_is_new(const struct flowsig_replay *window, u64 sequence);
/*
 * Marks a new @sequence, which is below U64_MAX, as seen. Returns the change in
 * how many numbers are missing between the lowest and the highest.
 */
s64 flowsig_replay_accept(struct flowsig_replay *window, u64 sequence);

#endif
