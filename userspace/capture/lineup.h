/* SPDX-License-Identifier: GPL-2.0 */
/* The signer's output in the making: frames in their final order, some still to be signed. */
#ifndef FLOWSIG_CAPTURE_LINEUP_H
#define FLOWSIG_CAPTURE_LINEUP_H

#include <sys/queue.h>

#include "capture/udp.h"
#include "core/scheme/scheme.h"

/* Past this, blocks close early and fragments stop waiting for each other. */
#define FLOWSIG_LINEUP_BYTES (32 << 20)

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
	void *awaits;			/* its stream, or its partial datagram */
	struct flowsig_slot *sibling;	/* the fragment before it */
	struct flowsig_outgoing outgoing;
};

struct flowsig_lineup {
	TAILQ_HEAD(flowsig_slots, flowsig_slot) slots;
	struct flowsig_slots later;	/* control messages, by the time that they leave at */
	size_t later_count;
	size_t bytes;
	size_t mtu;
	u32 fragment_id;
	u64 fragmented;
	struct flowsig_outlet *outlet;
	u8 fragment[FLOWSIG_BUILD_ROOM];
};

void flowsig_lineup_init(struct flowsig_lineup *lineup, size_t mtu, struct flowsig_outlet *outlet);
void flowsig_lineup_uninit(struct flowsig_lineup *lineup);

/* Each copies @udp, and returns NULL if there is no memory. A NULL @next is the end. */
struct flowsig_slot *flowsig_lineup_insert(struct flowsig_lineup *lineup, struct flowsig_slot *next,
					   const struct flowsig_udp *udp,
					   enum flowsig_slot_state state);
struct flowsig_slot *flowsig_lineup_defer(struct flowsig_lineup *lineup,
					  const struct flowsig_udp *udp);
/* Gives @slot the frame of @udp instead. Returns 0 or -ENOMEM. */
int flowsig_lineup_replace(struct flowsig_lineup *lineup, struct flowsig_slot *slot,
			   const struct flowsig_udp *udp);

/* Writes what is ready. Returns the slot that holds up the rest, or NULL. */
struct flowsig_slot *flowsig_lineup_write(struct flowsig_lineup *lineup);
/* Once no slot is left, writes the control messages that are. */
void flowsig_lineup_finish(struct flowsig_lineup *lineup);

static inline bool flowsig_lineup_is_full(const struct flowsig_lineup *lineup)
{
	return lineup->bytes > FLOWSIG_LINEUP_BYTES;
}

#endif
