// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "timers.h"

void flowsig_timers_add(struct flowsig_timers *timers, struct flowsig_timer *entry, u64 due)
{
	struct list_head *before = timers->entries.prev;

	while (before != &timers->entries &&
	       list_entry(before, struct flowsig_timer, link)->due > due)
		before = before->prev;
	entry->due = due;
	list_add(&entry->link, before);
}

struct flowsig_timer *flowsig_timers_pop(struct flowsig_timers *timers, u64 now)
{
	struct flowsig_timer *entry;

	entry = list_first_entry_or_null(&timers->entries, struct flowsig_timer, link);
	if (!entry || entry->due > now)
		return NULL;
	list_del(&entry->link);
	return entry;
}
