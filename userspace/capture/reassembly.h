/* SPDX-License-Identifier: GPL-2.0 */
/* Puts IP fragments together. */
#ifndef FLOWSIG_CAPTURE_REASSEMBLY_H
#define FLOWSIG_CAPTURE_REASSEMBLY_H

#include <sys/queue.h>

#include "host/udp.h"

#define FLOWSIG_MAX_REASSEMBLIES	256
#define FLOWSIG_REASSEMBLY_TIME		(30 * NSEC_PER_SEC)
/* Other IPv4 fragments from one source. After more, an id may have come round again. */
#define FLOWSIG_REASSEMBLY_DISTANCE	256

/* A datagram of which some fragments have come. */
struct flowsig_partial {
	TAILQ_ENTRY(flowsig_partial) link;
	void *owner;			/* the user's; NULL at first */
	struct flowsig_udp first;	/* with no frame until offset 0 has come */
	bool conflicts;			/* some fragment with its id contradicted another */

	u8 addresses[32];
	u32 id;
	u64 since;
	unsigned int distance;
	size_t total;			/* 0 until the last fragment has come */
	size_t reach;
	size_t units;			/* of 8 bytes, that have come */
	u8 has[(U16_MAX + 1) / 8 / 8];
	u8 data[U16_MAX + 1];
};

struct flowsig_reassembly {
	TAILQ_HEAD(flowsig_partials, flowsig_partial) partials;
	unsigned int count;
	/* Each is called just before @partial is freed. @whole lasts until the next fragment. */
	void (*completed)(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial,
			  const struct flowsig_udp *whole);
	void (*given_up)(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial);
	u8 whole[FLOWSIG_BUILD_ROOM];
};

/* The caller sets the two functions. */
void flowsig_reassembly_init(struct flowsig_reassembly *reassembly);
/* Gives up whatever is left. */
void flowsig_reassembly_flush(struct flowsig_reassembly *reassembly);

/* Finds or starts the datagram that @fragment fits. NULL if there is no memory. */
struct flowsig_partial *flowsig_reassembly_find(struct flowsig_reassembly *reassembly,
						const struct flowsig_udp *fragment);
/* Adds @fragment to what was just found for it. Returns 0 or -ENOMEM. */
int flowsig_reassembly_add(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial,
			   const struct flowsig_udp *fragment);
void flowsig_reassembly_give_up(struct flowsig_reassembly *reassembly,
				struct flowsig_partial *partial);

#endif
