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

int flowsig_hold_add(struct flowsig_hold *hold, const struct flowsig_udp *udp,
		     const struct flowsig_finding *finding)
{
	struct flowsig_waiting *waiting = malloc(size_of(udp));
	struct flowsig_lane *lane = flowsig_hold_lane(hold, udp);

	if (!waiting)
		return -ENOMEM;
	flowsig_udp_copy(&waiting->udp, waiting->bytes, udp);
	waiting->finding = *finding;
	waiting->decided = !flowsig_finding_waits(finding);
	STAILQ_INSERT_TAIL(&hold->queue, waiting, link);
	if (!waiting->decided)
		TAILQ_INSERT_TAIL(lane, waiting, lane);
	hold->bytes += size_of(udp);
	return 0;
}

void flowsig_hold_decide(struct flowsig_hold *hold, struct flowsig_waiting *waiting)
{
	struct flowsig_lane *lane = flowsig_hold_lane(hold, &waiting->udp);

	TAILQ_REMOVE(lane, waiting, lane);
	waiting->decided = true;
}

struct flowsig_waiting *flowsig_hold_due(struct flowsig_hold *hold, u64 now, bool ended)
{
	struct flowsig_waiting *oldest = STAILQ_FIRST(&hold->queue);
	u64 patience;

	if (!oldest || oldest->decided || ended || hold->bytes > FLOWSIG_HOLD_BYTES)
		return oldest;
	patience = oldest->finding.awaits_session ? FLOWSIG_HOLD_SESSION : FLOWSIG_HOLD_MANIFEST;
	return flowsig_time_apart(now, oldest->udp.frame.time) > patience ? oldest : NULL;
}

void flowsig_hold_drop(struct flowsig_hold *hold)
{
	struct flowsig_waiting *oldest = STAILQ_FIRST(&hold->queue);

	STAILQ_REMOVE_HEAD(&hold->queue, link);
	hold->bytes -= size_of(&oldest->udp);
	free(oldest);
}
