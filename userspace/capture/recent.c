// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "capture/recent.h"

static void put(struct flowsig_recent *recent, u64 serial,
		const struct flowsig_recent_packet *packet)
{
	struct flowsig_recent_packet *place = &recent->ring[serial & (recent->size - 1)];
	u64 *bucket = &recent->buckets[packet->mark & (recent->size - 1)];

	*place = *packet;
	place->older = *bucket;
	*bucket = serial;
}

static int grow(struct flowsig_recent *recent)
{
	struct flowsig_recent larger = { .size = 2 * recent->size ?: FLOWSIG_MIN_RECENT };

	larger.ring = calloc(larger.size, sizeof(*larger.ring));
	larger.buckets = calloc(larger.size, sizeof(*larger.buckets));
	if (!larger.ring || !larger.buckets) {
		flowsig_recent_uninit(&larger);
		return -ENOMEM;
	}
	for (u64 serial = recent->newest - recent->size + 1; serial <= recent->newest; serial++)
		put(&larger, ++larger.newest, &recent->ring[serial & (recent->size - 1)]);
	flowsig_recent_uninit(recent);
	*recent = larger;
	return 0;
}

int flowsig_recent_add(struct flowsig_recent *recent, const struct flowsig_recent_packet *packet)
{
	u64 next = recent->newest + 1;

	/* Packets that have waited are added late, so there is a margin. */
	if (!recent->size ||
	    (next > recent->size && recent->size < FLOWSIG_MAX_RECENT &&
	     flowsig_time_apart(recent->ring[next & (recent->size - 1)].time, packet->time) <=
	     FLOWSIG_TWICE_WITHIN * 3 / 2)) {
		if (grow(recent))
			return -ENOMEM;
	}
	put(recent, ++recent->newest, packet);
	return 0;
}

const struct flowsig_recent_packet *flowsig_recent_find(const struct flowsig_recent *recent,
							u64 mark,
							const struct flowsig_recent_packet *after)
{
	u64 serial = after	  ? after->older :
		     recent->size ? recent->buckets[mark & (recent->size - 1)] :
				    0;

	while (serial && recent->newest - serial < recent->size) {
		const struct flowsig_recent_packet *packet =
			&recent->ring[serial & (recent->size - 1)];

		if (packet->mark == mark)
			return packet;
		serial = packet->older;
	}
	return NULL;
}

void flowsig_recent_uninit(struct flowsig_recent *recent)
{
	free(recent->ring);
	free(recent->buckets);
	*recent = (struct flowsig_recent){};
}
