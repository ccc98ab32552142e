// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "capture/output_queue.h"

void flowsig_output_queue_init(struct flowsig_output_queue *queue, size_t mtu,
			       struct flowsig_writer *writer)
{
	TAILQ_INIT(&queue->slots);
	queue->bytes = 0;
	queue->fragmented = 0;
	queue->mtu = mtu;
	queue->writer = writer;
	flowsig_random(&queue->fragment_id, sizeof(queue->fragment_id));
}

static int slot_fill(struct flowsig_slot *slot, const struct flowsig_udp *udp)
{
	u8 *bytes = malloc(udp->frame.len ?: 1);

	if (!bytes)
		return -ENOMEM;
	free((void *)slot->udp.frame.data);
	flowsig_udp_copy(&slot->udp, bytes, udp);
	return 0;
}

struct flowsig_slot *flowsig_slot_new(const struct flowsig_udp *udp, enum flowsig_slot_state state)
{
	struct flowsig_slot *slot = calloc(1, sizeof(*slot));

	if (!slot || slot_fill(slot, udp)) {
		free(slot);
		return NULL;
	}
	slot->state = state;
	slot->tx.size = sizeof(*slot) + udp->frame.len;
	return slot;
}

void flowsig_slot_free(struct flowsig_slot *slot)
{
	free((void *)slot->udp.frame.data);
	free(slot);
}

void flowsig_output_queue_insert(struct flowsig_output_queue *queue, struct flowsig_slot *next,
				 struct flowsig_slot *slot)
{
	if (next)
		TAILQ_INSERT_BEFORE(next, slot, link);
	else
		TAILQ_INSERT_TAIL(&queue->slots, slot, link);
	queue->bytes += sizeof(*slot) + slot->udp.frame.len;
}

struct flowsig_slot *flowsig_output_queue_add(struct flowsig_output_queue *queue,
					      const struct flowsig_udp *udp,
					      enum flowsig_slot_state state)
{
	struct flowsig_slot *slot = flowsig_slot_new(udp, state);

	if (slot)
		flowsig_output_queue_insert(queue, NULL, slot);
	return slot;
}

int flowsig_output_queue_replace(struct flowsig_output_queue *queue, struct flowsig_slot *slot,
				 const struct flowsig_udp *udp)
{
	size_t before = slot->udp.frame.len;
	int err = slot_fill(slot, udp);

	queue->bytes += slot->udp.frame.len - before;
	return err;
}

static void slot_remove(struct flowsig_output_queue *queue, struct flowsig_slot *slot)
{
	TAILQ_REMOVE(&queue->slots, slot, link);
	queue->bytes -= sizeof(*slot) + slot->udp.frame.len;
	flowsig_slot_free(slot);
}

void flowsig_output_queue_uninit(struct flowsig_output_queue *queue)
{
	while (!TAILQ_EMPTY(&queue->slots))
		slot_remove(queue, TAILQ_FIRST(&queue->slots));
}

struct flowsig_slot *flowsig_output_queue_write(struct flowsig_output_queue *queue)
{
	struct flowsig_slot *slot;

	while ((slot = TAILQ_FIRST(&queue->slots)) && slot->state < FLOWSIG_SLOT_FRAGMENT) {
		const struct flowsig_udp *udp = &slot->udp;

		if (slot->state == FLOWSIG_SLOT_BUILT && udp->ip_end - udp->ip_at > queue->mtu) {
			flowsig_udp_fragment(udp, queue->mtu,
					     udp->reassembled ? udp->id : queue->fragment_id++,
					     queue->fragment, queue->writer);
			queue->fragmented += !slot->tx.control;
		} else if (slot->state != FLOWSIG_SLOT_GONE) {
			queue->writer->put(queue->writer, &udp->frame);
		}
		slot_remove(queue, slot);
	}
	return slot;
}
