/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Packets that only later ones can decide, and decided ones that must not pass
 * them, in capture order. A lane links the undecided packets of a few groups,
 * so that news for one group costs the others little.
 */
#ifndef FLOWSIG_CAPTURE_HOLD_H
#define FLOWSIG_CAPTURE_HOLD_H

#include <sys/queue.h>

#include "capture/judge.h"

#define FLOWSIG_HOLD_BYTES	(32 << 20)
/* In capture time. The first outlasts the longest announce_interval. */
#define FLOWSIG_HOLD_SESSION	(FLOWSIG_MAX_ANNOUNCE_US * NSEC_PER_USEC + NSEC_PER_SEC)
#define FLOWSIG_HOLD_MANIFEST	NSEC_PER_SEC
#define FLOWSIG_HOLD_LANES	256

struct flowsig_waiting {
	STAILQ_ENTRY(flowsig_waiting) link;
	TAILQ_ENTRY(flowsig_waiting) lane;
	bool decided;
	bool is_copy;			/* of one in the pool, whose verdict decides this one */
	struct flowsig_waiting *copy;	/* the next of those */
	struct flowsig_result result;
	struct flowsig_udp udp;
	u8 bytes[];
};

struct flowsig_hold {
	STAILQ_HEAD(flowsig_queue, flowsig_waiting) queue;
	TAILQ_HEAD(flowsig_lane, flowsig_waiting) lanes[FLOWSIG_HOLD_LANES];
	size_t bytes;
};

void flowsig_hold_init(struct flowsig_hold *hold);
struct flowsig_lane *flowsig_hold_lane(struct flowsig_hold *hold, const struct flowsig_udp *udp);
/* Copies the packet, which is decided unless its finding waits. NULL if there is no memory. */
struct flowsig_waiting *flowsig_hold_add(struct flowsig_hold *hold, const struct flowsig_udp *udp,
					 const struct flowsig_result *result);
/*
 * For a packet whose @claim has just been given a ticket. Returns 0, -ENOMEM, or
 * -EEXIST if it is a copy of one that waits.
 */
int flowsig_hold_enter(struct flowsig_hold *hold, struct flowsig_waiting *waiting,
		       const struct flowsig_claim *claim);
/* The next in its lane, even if a walk along the lane has decided it and others meanwhile. */
struct flowsig_waiting *flowsig_hold_next(struct flowsig_waiting *waiting);
/* Takes it out of its lane and the pool. It stays in memory until it is dropped. */
void flowsig_hold_decide(struct flowsig_hold *hold, struct flowsig_waiting *waiting);
/* The oldest packet, if it is decided or may wait no longer at capture time @now. */
struct flowsig_waiting *flowsig_hold_due(struct flowsig_hold *hold, u64 now, bool ended);
/* Frees the oldest packet, which is decided. */
void flowsig_hold_drop(struct flowsig_hold *hold);

static inline bool flowsig_hold_is_empty(const struct flowsig_hold *hold)
{
	return STAILQ_EMPTY(&hold->queue);
}

#endif
