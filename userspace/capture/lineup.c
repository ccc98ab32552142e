// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "capture/lineup.h"

#define MAX_LATER 256

void flowsig_lineup_init(struct flowsig_lineup *lineup, size_t mtu, struct flowsig_outlet *outlet)
{
	TAILQ_INIT(&lineup->slots);
	TAILQ_INIT(&lineup->later);
	lineup->bytes = 0;
	lineup->later_count = 0;
	lineup->fragmented = 0;
	lineup->mtu = mtu;
	lineup->outlet = outlet;
	flowsig_random(&lineup->fragment_id, sizeof(lineup->fragment_id));
}

static void slot_free(struct flowsig_lineup *lineup, struct flowsig_slots *list,
		      struct flowsig_slot *slot)
{
	TAILQ_REMOVE(list, slot, link);
	lineup->bytes -= sizeof(*slot) + slot->udp.frame.len;
	free((void *)slot->udp.frame.data);
	free(slot);
}

void flowsig_lineup_uninit(struct flowsig_lineup *lineup)
{
	TAILQ_CONCAT(&lineup->slots, &lineup->later, link);
	while (!TAILQ_EMPTY(&lineup->slots))
		slot_free(lineup, &lineup->slots, TAILQ_FIRST(&lineup->slots));
}

int flowsig_lineup_replace(struct flowsig_lineup *lineup, struct flowsig_slot *slot,
			   const struct flowsig_udp *udp)
{
	u8 *bytes = malloc(udp->frame.len ?: 1);

	if (!bytes)
		return -ENOMEM;
	lineup->bytes += udp->frame.len - slot->udp.frame.len;
	free((void *)slot->udp.frame.data);
	flowsig_udp_copy(&slot->udp, bytes, udp);
	return 0;
}

static struct flowsig_slot *slot_new(struct flowsig_lineup *lineup, const struct flowsig_udp *udp,
				     enum flowsig_slot_state state)
{
	struct flowsig_slot *slot = calloc(1, sizeof(*slot));

	if (!slot || flowsig_lineup_replace(lineup, slot, udp)) {
		free(slot);
		return NULL;
	}
	slot->state = state;
	lineup->bytes += sizeof(*slot);
	return slot;
}

struct flowsig_slot *flowsig_lineup_insert(struct flowsig_lineup *lineup, struct flowsig_slot *next,
					   const struct flowsig_udp *udp,
					   enum flowsig_slot_state state)
{
	struct flowsig_slot *slot = slot_new(lineup, udp, state);

	if (slot && next)
		TAILQ_INSERT_BEFORE(next, slot, link);
	else if (slot)
		TAILQ_INSERT_TAIL(&lineup->slots, slot, link);
	return slot;
}

struct flowsig_slot *flowsig_lineup_defer(struct flowsig_lineup *lineup,
					  const struct flowsig_udp *udp)
{
	struct flowsig_slot *slot = slot_new(lineup, udp, FLOWSIG_SLOT_BUILT), *before;

	if (!slot)
		return NULL;
	lineup->later_count++;
	before = TAILQ_LAST(&lineup->later, flowsig_slots);
	while (before && before->udp.frame.time > udp->frame.time)
		before = TAILQ_PREV(before, flowsig_slots, link);
	if (before)
		TAILQ_INSERT_AFTER(&lineup->later, before, slot, link);
	else
		TAILQ_INSERT_HEAD(&lineup->later, slot, link);
	return slot;
}

static void slot_write(struct flowsig_lineup *lineup, struct flowsig_slots *list,
		       struct flowsig_slot *slot)
{
	const struct flowsig_udp *udp = &slot->udp;

	if (slot->state == FLOWSIG_SLOT_BUILT && udp->ip_end - udp->ip_at > lineup->mtu) {
		flowsig_udp_fragment(udp, lineup->mtu,
				     udp->reassembled ? udp->id : lineup->fragment_id++,
				     lineup->fragment, lineup->outlet);
		lineup->fragmented += slot->awaits != NULL;
	} else if (slot->state != FLOWSIG_SLOT_GONE) {
		lineup->outlet->put(lineup->outlet, &udp->frame);
	}
	slot_free(lineup, list, slot);
}

/* Where capture time stands still they would pile up, so they have a limit of their own. */
static void write_later(struct flowsig_lineup *lineup, u64 before)
{
	struct flowsig_slot *slot;

	while ((slot = TAILQ_FIRST(&lineup->later)) &&
	       (slot->udp.frame.time < before || lineup->later_count > MAX_LATER)) {
		slot_write(lineup, &lineup->later, slot);
		lineup->later_count--;
	}
}

struct flowsig_slot *flowsig_lineup_write(struct flowsig_lineup *lineup)
{
	struct flowsig_slot *slot;

	while ((slot = TAILQ_FIRST(&lineup->slots)) && slot->state < FLOWSIG_SLOT_FRAGMENT) {
		write_later(lineup, slot->udp.frame.time);
		slot_write(lineup, &lineup->slots, slot);
	}
	return slot;
}

void flowsig_lineup_finish(struct flowsig_lineup *lineup)
{
	write_later(lineup, U64_MAX);
}
