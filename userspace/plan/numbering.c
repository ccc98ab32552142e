// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "plan/numbering.h"

/* A longer step is a restart, as in RFC 3550. */
#define MAX_STEP 3000

static int compare(const void *first, const void *second)
{
	const struct flowsig_numbered *a = first, *b = second;

	if (a->source != b->source)
		return a->source < b->source ? -1 : 1;
	return (a->number > b->number) - (a->number < b->number);
}

static int by_source(const void *first, const void *second)
{
	const struct flowsig_numbered *a = first, *b = second;

	if (a->source != b->source)
		return a->source < b->source ? -1 : 1;
	return a->place < b->place ? -1 : 1;
}

/* A long step back is a late packet, unless those after it go on from there. */
static bool is_followed(const struct flowsig_numbered *packets, size_t count, u64 mask)
{
	for (size_t i = 1; i < min_t(size_t, count, 64); i++)
		if (((packets[i].number - packets->number + MAX_STEP) & mask) > 2 * MAX_STEP)
			return false;
	return count > 1;
}

/*
 * Gives each packet its run for a source, and a number that does not wrap. Counts the advances.
 * One from before its run began counts as a repeat of the first.
 */
static u64 unwrap(struct flowsig_numbered *packets, size_t count, u64 mask)
{
	u64 run = 0, source = 0, newest = 0, place = 0, advances = 0;

	for (size_t i = 0; i < count; i++) {
		struct flowsig_numbered *packet = &packets[i];
		u64 ahead = (packet->number - newest) & mask,
		    behind = (newest - packet->number) & mask;
		bool same = run && packet->source == source;

		source = packet->source;
		if (same && behind < ahead && behind <= U16_MAX &&
		    (behind <= MAX_STEP || !is_followed(packet, count - i, mask))) {
			packet->source = run;
			packet->number = max_t(u64, place - behind, U32_MAX);
			continue;
		}
		newest = packet->number;
		if (same && ahead <= MAX_STEP) {
			place += ahead;
			advances += ahead > 0;
		} else {
			place = U32_MAX;
			run++;
		}
		*packet = (struct flowsig_numbered){ run, place, 0 };
	}
	return advances;
}

struct flowsig_numbering flowsig_numbering_of(struct flowsig_numbered *packets, size_t count,
					      u64 mask)
{
	struct flowsig_numbering numbering = {};

	for (size_t i = 0; i < count; i++)
		packets[i].place = i;
	qsort(packets, count, sizeof(*packets), by_source);
	numbering.advances = unwrap(packets, count, mask);
	qsort(packets, count, sizeof(*packets), compare);
	for (size_t i = 0; i < count; i++) {
		bool starts = !i || packets[i].source != packets[i - 1].source;
		u64 step = starts ? 1 : packets[i].number - packets[i - 1].number;

		numbering.came += step > 0;
		numbering.repeats += !step;
		if (step > 1 && step <= MAX_STEP) {
			numbering.lost += step - 1;
			numbering.bursts++;
		}
	}
	return numbering;
}
