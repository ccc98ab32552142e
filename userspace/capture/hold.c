// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "capture/hold.h"

void flowsig_hold_init(struct flowsig_hold *hold)
{
	STAILQ_INIT(&hold->queue);
	for (size_t i = 0; i < ARRAY_SIZE(hold->lanes); i++)
		TAILQ_INIT(&hold->lanes[i]);
	hold->bytes = 0;
}

struct flowsig_lane *flowsig_hold_lane(struct flowsig_hold *hold, const struct flowsig_udp *udp)
{
	u32 hash = get_unaligned_be32(udp->datagram.ends.group + 12) * 0x9e3779b1;

	return &hold->lanes[(hash >> 16) % FLOWSIG_HOLD_LANES];
}

static size_t size_of(const struct flowsig_udp *udp)
{
	return sizeof(struct flowsig_waiting) + udp->frame.len;
}

struct flowsig_waiting *flowsig_hold_add(struct flowsig_hold *hold, const struct flowsig_udp *udp,
					 const struct flowsig_result *result)
{
	struct flowsig_waiting *waiting = malloc(size_of(udp));
	struct flowsig_lane *lane = flowsig_hold_lane(hold, udp);

	if (!waiting)
		return NULL;
	flowsig_udp_copy(&waiting->udp, waiting->bytes, udp);
	waiting->result = *result;
	waiting->is_copy = false;
	waiting->copy = NULL;
	waiting->decided = !flowsig_result_waits(result);
	STAILQ_INSERT_TAIL(&hold->queue, waiting, link);
	if (!waiting->decided)
		TAILQ_INSERT_TAIL(lane, waiting, lane);
	hold->bytes += size_of(udp);
	return waiting;
}

int flowsig_hold_enter(struct flowsig_hold *hold, struct flowsig_waiting *waiting,
		       const struct flowsig_claim *claim)
{
	int err = flowsig_claim_enter(claim, waiting, &waiting->result.waiter);
	struct flowsig_waiter *same = NULL;
	struct flowsig_waiting *original;

	if (!err)
		hold->bytes += flowsig_waiter_size(waiting->result.waiter);
	if (err != -EEXIST)
		return err;
	do {
		same = flowsig_pending_find(claim->pending, &claim->wait_key, same);
	} while (same->wait_key.index != claim->wait_key.index);
	original = same->owner;
	waiting->is_copy = true;
	/* The original must be dropped first, or it would point at nothing. */
	if (original->udp.frame.number < waiting->udp.frame.number) {
		waiting->copy = original->copy;
		original->copy = waiting;
	}
	return err;
}

struct flowsig_waiting *flowsig_hold_next(struct flowsig_waiting *waiting)
{
	/* One that has left its lane still points onwards. */
	do {
		waiting = TAILQ_NEXT(waiting, lane);
	} while (waiting && waiting->decided);
	return waiting;
}

void flowsig_hold_decide(struct flowsig_hold *hold, struct flowsig_waiting *waiting)
{
	struct flowsig_lane *lane = flowsig_hold_lane(hold, &waiting->udp);

	TAILQ_REMOVE(lane, waiting, lane);
	waiting->decided = true;
	if (waiting->result.waiter)
		hold->bytes -= flowsig_waiter_size(waiting->result.waiter);
	flowsig_waiter_free(waiting->result.waiter);
	waiting->result.waiter = NULL;
}

struct flowsig_waiting *flowsig_hold_due(struct flowsig_hold *hold, u64 now, bool ended)
{
	struct flowsig_waiting *oldest = STAILQ_FIRST(&hold->queue);
	u64 patience;

	if (!oldest || oldest->decided || ended || hold->bytes > FLOWSIG_HOLD_BYTES)
		return oldest;
	if (oldest->result.awaits_session)
		patience = FLOWSIG_HOLD_SESSION;
	else
		patience = oldest->result.awaits_proof ? FLOWSIG_PROOF_WAIT : FLOWSIG_HOLD_MANIFEST;
	return flowsig_time_apart(now, oldest->udp.frame.time) > patience ? oldest : NULL;
}

void flowsig_hold_drop(struct flowsig_hold *hold)
{
	struct flowsig_waiting *oldest = STAILQ_FIRST(&hold->queue);

	STAILQ_REMOVE_HEAD(&hold->queue, link);
	hold->bytes -= size_of(&oldest->udp);
	free(oldest);
}
