// SPDX-License-Identifier: GPL-2.0
#include "pacer.h"

/*
 * A socket with the default buffer keeps about 90 full-size packets. Beside one
 * for each arrival, a backlog leaves at this many a tick, and faster in step
 * with a fast stream.
 */
#define TICK			NSEC_PER_MSEC
#define TICK_PACKETS		8
#define TICK_SHARE_OF_ARRIVALS	4
/* This bounds the work that refused packets cause in one run. */
#define ATTEMPTS_PER_DELIVERY	16

void flowsig_pacer_add(struct flowsig_pacer *pacer, struct flowsig_paced *entry, u64 due)
{
	struct list_head *before = pacer->entries.prev;

	while (before != &pacer->entries &&
	       list_entry(before, struct flowsig_paced, link)->due > due)
		before = before->prev;
	entry->due = due;
	list_add(&entry->link, before);
}

struct flowsig_paced *flowsig_pacer_pop(struct flowsig_pacer *pacer, u64 now)
{
	struct flowsig_paced *entry;

	entry = list_first_entry_or_null(&pacer->entries, struct flowsig_paced, link);
	if (!entry || entry->due > now)
		return NULL;
	list_del(&entry->link);
	return entry;
}

void flowsig_credit_arrive(struct flowsig_credit *credit, bool moving)
{
	credit->arrivals += moving;
	credit->deliveries++;
}

void flowsig_credit_tick(struct flowsig_credit *credit, u64 now)
{
	if (now < credit->next_tick)
		return;
	credit->deliveries += TICK_PACKETS + credit->arrivals / TICK_SHARE_OF_ARRIVALS;
	credit->arrivals = 0;
	credit->ticked = true;
	credit->next_tick = now + TICK;
}

void flowsig_credit_begin(struct flowsig_credit *credit)
{
	credit->attempts = credit->deliveries * ATTEMPTS_PER_DELIVERY;
}

bool flowsig_credit_take(struct flowsig_credit *credit)
{
	if (!credit->deliveries || !credit->attempts)
		return false;
	credit->attempts--;
	return true;
}

void flowsig_credit_end(struct flowsig_credit *credit, bool emptied, u64 now)
{
	credit->deliveries = emptied ? 0 : min_t(unsigned int, credit->deliveries, TICK_PACKETS);
	/* Counted from here, so that a slow machine still leaves the application time. */
	if (credit->ticked)
		credit->next_tick = now + TICK;
	credit->ticked = false;
}
