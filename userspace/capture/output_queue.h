/* SPDX-License-Identifier: GPL-2.0 */
/* The signer's output in the making: frames in their final order, some still to be signed. */
#ifndef FLOWSIG_CAPTURE_OUTPUT_QUEUE_H
#define FLOWSIG_CAPTURE_OUTPUT_QUEUE_H

#include <sys/queue.h>

#include "host/udp.h"
#include "core/engine/tx.h"

/* Past this, blocks close early and fragments stop waiting for each other. */
#define FLOWSIG_OUTPUT_QUEUE_BYTES (32 << 20)

enum flowsig_slot_state {
	FLOWSIG_SLOT_PASS,	/* leaves as it is */
	FLOWSIG_SLOT_BUILT,	/* leaves, in fragments if it must */
	FLOWSIG_SLOT_GONE,	/* a fragment whose whole has a slot of its own */
	FLOWSIG_SLOT_FRAGMENT,	/* waits for its siblings */
	FLOWSIG_SLOT_UNSIGNED,	/* waits for its block */
};

struct flowsig_slot {
	TAILQ_ENTRY(flowsig_slot) link;
	enum flowsig_slot_state state;
	struct flowsig_udp udp;		/* it owns the frame's bytes */
	void *awaits;			/* a fragment's partial datagram */
	struct flowsig_slot *sibling;	/* the fragment before it */
	struct flowsig_tx_packet tx;
};

struct flowsig_output_queue {
	TAILQ_HEAD(flowsig_slots, flowsig_slot) slots;
	size_t bytes;
	size_t mtu;
	u32 fragment_id;
	u64 fragmented;
	struct flowsig_writer *writer;
	u8 fragment[FLOWSIG_BUILD_ROOM];
};

void flowsig_output_queue_init(struct flowsig_output_queue *queue, size_t mtu,
			       struct flowsig_writer *writer);
void flowsig_output_queue_uninit(struct flowsig_output_queue *queue);

/* A slot that is in no queue yet, with a copy of @udp. NULL if there is no memory. */
struct flowsig_slot *flowsig_slot_new(const struct flowsig_udp *udp, enum flowsig_slot_state state);
void flowsig_slot_free(struct flowsig_slot *slot);
/* A NULL @next is the end. */
void flowsig_output_queue_insert(struct flowsig_output_queue *queue, struct flowsig_slot *next,
				 struct flowsig_slot *slot);
/* Makes a slot at the end, or returns NULL. */
struct flowsig_slot *flowsig_output_queue_add(struct flowsig_output_queue *queue,
					      const struct flowsig_udp *udp,
					      enum flowsig_slot_state state);
/* Gives @slot the frame of @udp instead. Returns 0 or -ENOMEM. */
int flowsig_output_queue_replace(struct flowsig_output_queue *queue, struct flowsig_slot *slot,
				 const struct flowsig_udp *udp);

/* Writes what is ready. Returns the slot that holds up the rest, or NULL. */
struct flowsig_slot *flowsig_output_queue_write(struct flowsig_output_queue *queue);

static inline bool flowsig_output_queue_is_full(const struct flowsig_output_queue *queue)
{
	return queue->bytes > FLOWSIG_OUTPUT_QUEUE_BYTES;
}

#endif
