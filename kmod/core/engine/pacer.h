/* SPDX-License-Identifier: GPL-2.0 */
/* When packets may go on: each at a time of its own, or a backlog at a bounded rate. */
#ifndef FLOWSIG_CORE_ENGINE_PACER_H
#define FLOWSIG_CORE_ENGINE_PACER_H

#include "../base/platform.h"

struct flowsig_paced {
	struct list_head link;
	u64 due;
};

/* In order of due time, and of adding. Adding is quick if times mostly rise. */
struct flowsig_pacer {
	struct list_head entries;
};

static inline void flowsig_pacer_init(struct flowsig_pacer *pacer)
{
	INIT_LIST_HEAD(&pacer->entries);
}

/* U64_MAX if it is empty. */
static inline u64 flowsig_pacer_deadline(const struct flowsig_pacer *pacer)
{
	if (list_empty(&pacer->entries))
		return U64_MAX;
	return list_first_entry(&pacer->entries, struct flowsig_paced, link)->due;
}

void flowsig_pacer_add(struct flowsig_pacer *pacer, struct flowsig_paced *entry, u64 due);
/* Takes out the first entry that is due by @now, or returns NULL. */
struct flowsig_paced *flowsig_pacer_pop(struct flowsig_pacer *pacer, u64 now);

/* The deliveries that a backlog may make. All zero has none. */
struct flowsig_credit {
	unsigned int deliveries;
	unsigned int attempts;	/* left in this run; refused packets use only these */
	unsigned int arrivals;	/* since the last tick */
	bool ticked;
	u64 next_tick;
};

/* A packet has joined the backlog. Only one that finds it @moving counts towards the rate. */
void flowsig_credit_arrive(struct flowsig_credit *credit, bool moving);
void flowsig_credit_tick(struct flowsig_credit *credit, u64 now);
/* A run of deliveries: begin, then take before each attempt until that fails, then end. */
void flowsig_credit_begin(struct flowsig_credit *credit);
bool flowsig_credit_take(struct flowsig_credit *credit);
void flowsig_credit_end(struct flowsig_credit *credit, bool emptied, u64 now);

#endif
