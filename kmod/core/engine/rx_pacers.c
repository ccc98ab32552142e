// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "rx_pacers.h"

/* After this long with no packet, what a pacer has learnt has faded. */
#define IDLE_TIME (4ULL * NSEC_PER_SEC)

struct paced_path {
	struct list_head link;
	struct flowsig_path path;
	struct flowsig_pacer pacer;
};

static struct flowsig_path path_of(const struct flowsig_rx_packet *packet)
{
	return flowsig_path_of(packet, get_unaligned_be16(packet->datagram.ends.port), false);
}

static struct flowsig_pacer *find(struct flowsig_rx_pacers *pacers,
				  const struct flowsig_rx_packet *packet)
{
	struct flowsig_path path = path_of(packet);
	struct paced_path *paced;

	list_for_each_entry(paced, &pacers->paths, link)
		if (!memcmp(&paced->path, &path, sizeof(path)))
			return &paced->pacer;
	return NULL;
}

static struct flowsig_pacer *create(struct flowsig_rx_pacers *pacers,
				    const struct flowsig_rx_packet *packet)
{
	struct paced_path *paced = NULL;

	if (pacers->count < FLOWSIG_MAX_PACED_PATHS)
		paced = flowsig_alloc(sizeof(*paced));
	if (!paced)
		return NULL;
	paced->path = path_of(packet);
	flowsig_pacer_init(&paced->pacer);
	list_add_tail(&paced->link, &pacers->paths);
	pacers->count++;
	return &paced->pacer;
}

bool flowsig_rx_pacers_are_ahead(struct flowsig_rx_pacers *pacers,
				 const struct flowsig_rx_packet *packet)
{
	const struct flowsig_pacer *pacer = pacers->bytes ? find(pacers, packet) : NULL;

	return pacer && pacer->count;
}

bool flowsig_rx_pacers_add(struct flowsig_rx_pacers *pacers, struct flowsig_rx_packet *packet,
			   u64 now)
{
	u64 waited = now - min_t(u64, now, packet->arrival.monotonic);
	bool recurs = packet->wait.due && !packet->wait.once;
	struct flowsig_pacer *pacer = find(pacers, packet);

	if (!pacer || !pacer->count) {
		if (!packet->policy->paced || (!recurs && waited < FLOWSIG_PACER_STEP))
			return false;
		pacer = pacer ?: create(pacers, packet);
		if (!pacer)
			return false;
	}
	if (packet->result.first_of_block ||
	    (!pacer->count && packet->arrival.monotonic >= pacer->released))
		flowsig_pacer_note(pacer, waited, recurs ? U64_MAX : 0, now);
	if (!packet->policy->paced)
		flowsig_pacer_cut(pacer, 0);
	packet->paced.arrived = packet->arrival.monotonic;
	packet->paced.size = packet->size;
	flowsig_pacer_add(pacer, &packet->paced);
	pacers->bytes += packet->size;
	pacers->last_due = packet->paced.arrived + pacer->delay;
	return true;
}

struct flowsig_rx_packet *flowsig_rx_pacers_pop(struct flowsig_rx_pacers *pacers, u64 now,
						bool forced)
{
	struct flowsig_pacer *fullest = NULL;
	struct flowsig_paced *entry = NULL;
	struct paced_path *paced, *next;

	list_for_each_entry_safe(paced, next, &pacers->paths, link) {
		struct flowsig_pacer *pacer = &paced->pacer;

		if (pacer->count) {
			flowsig_pacer_stretch(pacer, now);
			entry = flowsig_pacer_pop(pacer, now, false);
			if (entry)
				break;
			if (!fullest || pacer->bytes > fullest->bytes)
				fullest = pacer;
		} else if (forced || now > pacer->updated + IDLE_TIME) {
			list_del(&paced->link);
			flowsig_free(paced);
			pacers->count--;
		}
	}
	if (!entry && forced && fullest)
		entry = flowsig_pacer_pop(fullest, now, true);
	if (!entry)
		return NULL;
	pacers->bytes -= entry->size;
	return container_of(entry, struct flowsig_rx_packet, paced);
}

u64 flowsig_rx_pacers_deadline(const struct flowsig_rx_pacers *pacers)
{
	const struct paced_path *paced;
	u64 next = U64_MAX;

	list_for_each_entry(paced, &pacers->paths, link)
		next = min_t(u64, next, flowsig_pacer_deadline(&paced->pacer));
	return next;
}
