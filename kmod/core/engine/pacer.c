// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "pacer.h"

/* While a delay is too long, packets leave a quarter faster than they came. */
#define CATCH_UP_SHIFT	2
/* A peak's time constant, about two seconds. */
#define FADE_SHIFT	31

void flowsig_pacer_init(struct flowsig_pacer *pacer)
{
	memset(pacer, 0, sizeof(*pacer));
	INIT_LIST_HEAD(&pacer->entries);
}

void flowsig_pacer_add(struct flowsig_pacer *pacer, struct flowsig_paced *entry)
{
	list_add_tail(&entry->link, &pacer->entries);
	pacer->count++;
	pacer->bytes += entry->size;
}

static void update(struct flowsig_pacer *pacer, u64 now)
{
	u64 passed = now - min_t(u64, now, pacer->updated), target;

	pacer->updated += passed;
	pacer->peak -= pacer->peak * min_t(u64, passed, 1ULL << FADE_SHIFT) >> FADE_SHIFT;
	target = max_t(u64, pacer->peak, pacer->latest);
	pacer->delay -= min_t(u64, pacer->delay, passed >> CATCH_UP_SHIFT);
	pacer->delay = max_t(u64, pacer->delay, target);
}

void flowsig_pacer_note(struct flowsig_pacer *pacer, u64 waited, u64 recurring, u64 now)
{
	pacer->latest = waited;
	update(pacer, now);
	pacer->peak = min_t(u64, max_t(u64, pacer->peak, waited), min_t(u64, recurring, U32_MAX));
}

void flowsig_pacer_cut(struct flowsig_pacer *pacer, u64 delay)
{
	pacer->delay = min_t(u64, pacer->delay, delay);
	pacer->latest = min_t(u64, pacer->latest, delay);
	pacer->peak = min_t(u64, pacer->peak, delay);
}

void flowsig_pacer_stretch(struct flowsig_pacer *pacer, u64 now)
{
	u64 since = list_first_entry(&pacer->entries, struct flowsig_paced, link)->arrived +
		    2 * FLOWSIG_PACER_STEP;

	update(pacer, now);
	if (pacer->delay && now > since + pacer->delay)
		pacer->delay = now - since;
}

struct flowsig_paced *flowsig_pacer_pop(struct flowsig_pacer *pacer, u64 now, bool forced)
{
	struct flowsig_paced *entry;

	entry = list_first_entry_or_null(&pacer->entries, struct flowsig_paced, link);
	if (!entry)
		return NULL;
	update(pacer, now);
	if (entry->arrived + pacer->delay > now) {
		if (!forced)
			return NULL;
		flowsig_pacer_cut(pacer, now - min_t(u64, now, entry->arrived));
	}
	list_del(&entry->link);
	pacer->count--;
	pacer->bytes -= entry->size;
	pacer->released = now;
	return entry;
}

u64 flowsig_pacer_deadline(const struct flowsig_pacer *pacer)
{
	const struct flowsig_paced *first;

	if (!pacer->count)
		return U64_MAX;
	first = list_first_entry(&pacer->entries, struct flowsig_paced, link);
	return max_t(u64, first->arrived + pacer->delay, pacer->released + FLOWSIG_PACER_STEP);
}
