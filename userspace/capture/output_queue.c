// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "capture/output_queue.h"

#define MAX_LATER 256

void flowsig_output_queue_init(struct flowsig_output_queue *queue, size_t mtu,
			       struct flowsig_writer *writer)
{
	TAILQ_INIT(&queue->slots);
	TAILQ_INIT(&queue->later);
	queue->bytes = 0;
	queue->later_count = 0;
	queue->fragmented = 0;
	queue->mtu = mtu;
	queue->writer = writer;
	flowsig_random(&queue->fragment_id, sizeof(queue->fragment_id));
}

static void slot_free(struct flowsig_output_queue *queue, struct flowsig_slots *list,
		      struct flowsig_slot *slot)
{
	TAILQ_REMOVE(list, slot, link);
	queue->bytes -= sizeof(*slot) + slot->udp.frame.len;
	free((void *)slot->udp.frame.data);
	free(slot);
}

void flowsig_output_queue_uninit(struct flowsig_output_queue *queue)
{
	TAILQ_CONCAT(&queue->slots, &queue->later, link);
	while (!TAILQ_EMPTY(&queue->slots))
		slot_free(queue, &queue->slots, TAILQ_FIRST(&queue->slots));
}

int flowsig_output_queue_replace(struct flowsig_output_queue *queue, struct flowsig_slot *slot,
				 const struct flowsig_udp *udp)
{
	u8 *bytes = malloc(udp->frame.len ?: 1);

	if (!bytes)
		return -ENOMEM;
	queue->bytes += udp->frame.len - slot->udp.frame.len;
	free((void *)slot->udp.frame.data);
	flowsig_udp_copy(&slot->udp, bytes, udp);
	return 0;
}

static struct flowsig_slot *slot_new(struct flowsig_output_queue *queue,
				     const struct flowsig_udp *udp, enum flowsig_slot_state state)
{
	struct flowsig_slot *slot = calloc(1, sizeof(*slot));

	if (!slot || flowsig_output_queue_replace(queue, slot, udp)) {
		free(slot);
		return NULL;
	}
	slot->state = state;
	queue->bytes += sizeof(*slot);
	return slot;
}

struct flowsig_slot *flowsig_output_queue_insert(struct flowsig_output_queue *queue,
						 struct flowsig_slot *next,
						 const struct flowsig_udp *udp,
						 enum flowsig_slot_state state)
{
	struct flowsig_slot *slot = slot_new(queue, udp, state);

	if (slot && next)
		TAILQ_INSERT_BEFORE(next, slot, link);
	else if (slot)
		TAILQ_INSERT_TAIL(&queue->slots, slot, link);
	return slot;
}

struct flowsig_slot *flowsig_output_queue_defer(struct flowsig_output_queue *queue,
						const struct flowsig_udp *udp)
{
	struct flowsig_slot *slot = slot_new(queue, udp, FLOWSIG_SLOT_BUILT), *before;

	if (!slot)
		return NULL;
	queue->later_count++;
	before = TAILQ_LAST(&queue->later, flowsig_slots);
	while (before && before->udp.frame.time > udp->frame.time)
		before = TAILQ_PREV(before, flowsig_slots, link);
	if (before)
		TAILQ_INSERT_AFTER(&queue->later, before, slot, link);
	else
		TAILQ_INSERT_HEAD(&queue->later, slot, link);
	return slot;
}

static void slot_write(struct flowsig_output_queue *queue, struct flowsig_slots *list,
		       struct flowsig_slot *slot)
{
	const struct flowsig_udp *udp = &slot->udp;

	if (slot->state == FLOWSIG_SLOT_BUILT && udp->ip_end - udp->ip_at > queue->mtu) {
		flowsig_udp_fragment(udp, queue->mtu,
				     udp->reassembled ? udp->id : queue->fragment_id++,
				     queue->fragment, queue->writer);
		queue->fragmented += slot->awaits != NULL;
	} else if (slot->state != FLOWSIG_SLOT_GONE) {
		queue->writer->put(queue->writer, &udp->frame);
	}
	slot_free(queue, list, slot);
}

/* Where capture time stands still they would pile up, so they have a limit of their own. */
static void write_later(struct flowsig_output_queue *queue, u64 before)
{
	struct flowsig_slot *slot;

	while ((slot = TAILQ_FIRST(&queue->later)) &&
	       (slot->udp.frame.time < before || queue->later_count > MAX_LATER)) {
		slot_write(queue, &queue->later, slot);
		queue->later_count--;
	}
}

struct flowsig_slot *flowsig_output_queue_write(struct flowsig_output_queue *queue)
{
	struct flowsig_slot *slot;

	while ((slot = TAILQ_FIRST(&queue->slots)) && slot->state < FLOWSIG_SLOT_FRAGMENT) {
		write_later(queue, slot->udp.frame.time);
		slot_write(queue, &queue->slots, slot);
	}
	return slot;
}

void flowsig_output_queue_finish(struct flowsig_output_queue *queue)
{
	write_later(queue, U64_MAX);
}
