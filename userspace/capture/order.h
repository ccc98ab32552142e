/* SPDX-License-Identifier: GPL-2.0 */
/* Gaps and reordering among the packets that have verified, by their signed numbers. */
#ifndef FLOWSIG_CAPTURE_ORDER_H
#define FLOWSIG_CAPTURE_ORDER_H

#include "base/map.h"
#include "core/engine/verify.h"

struct flowsig_order {
	struct flowsig_map runs;
	struct flowsig_run *last;
	size_t gap_count;	/* in all of them */
};

/* What one stream's packets show. */
struct flowsig_sequence_faults {
	s64 missing;	/* on every interface, between two that came */
	u64 reordered;	/* on their own interface */
	u64 restarts;	/* of the numbers, where nothing shows what came just before */
};

void flowsig_order_init(struct flowsig_order *order);
/*
 * For a verified packet, which is frame @number; or 0 if its place says nothing.
 * Returns false if there is no room to follow it.
 */
bool flowsig_order_note(struct flowsig_order *order, const struct flowsig_rx_packet *packet,
			u64 number, struct flowsig_sequence_faults *faults);
/* Adds what lies between one session of a stream and the next. Nothing may be noted afterwards. */
void flowsig_order_close(struct flowsig_order *order);
void flowsig_order_uninit(struct flowsig_order *order);

#endif
