/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* For rxq.c: a pacer for each path whose verified packets have had to wait. */
#ifndef FLOWSIG_CORE_ENGINE_RX_PACERS_H
#define FLOWSIG_CORE_ENGINE_RX_PACERS_H

#include "verify.h"

/* In one queue. The packets of further paths go on as soon as they are verified. */
#define FLOWSIG_MAX_PACED_PATHS 256

struct flowsig_rx_pacers {
	struct list_head paths;
	unsigned int count;
	size_t bytes;	/* of their packets */
	u64 last_due;	/* when the packet added last is to leave */
};

/* Whether a verified packet has others of its path ahead of it. */
bool flowsig_rx_pacers_are_ahead(struct flowsig_rx_pacers *pacers,
				 const struct flowsig_rx_packet *packet);
/* For a held packet that has verified. Returns false if it is to go on at once instead. */
bool flowsig_rx_pacers_add(struct flowsig_rx_pacers *pacers, struct flowsig_rx_packet *packet,
			   u64 now);
/* Takes out one that is due or else, if @forced, one of the path that holds most. Or NULL. */
struct flowsig_rx_packet *flowsig_rx_pacers_pop(struct flowsig_rx_pacers *pacers, u64 now,
						bool forced);
/* U64_MAX for none. */
u64 flowsig_rx_pacers_deadline(const struct flowsig_rx_pacers *pacers);

#endif
