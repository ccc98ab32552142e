/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Gives a stream's packets back the spacing that they came with, after some have
 * had to wait. Each leaves one delay after it came. That delay is the least that
 * covers the waits of recent blocks, and shrinks gradually so as to cause no burst.
 *
 * Times are monotonic.
 */
#ifndef FLOWSIG_CORE_ENGINE_PACER_H
#define FLOWSIG_CORE_ENGINE_PACER_H

#include "../base/platform.h"

/* A pacer asks for no two timers closer than this. What falls due in between leaves together. */
#define FLOWSIG_PACER_STEP (200 * NSEC_PER_USEC)

struct flowsig_paced {
	struct list_head link;
	u64 arrived;
	unsigned int size;
};

struct flowsig_pacer {
	struct list_head entries;
	unsigned int count;
	size_t bytes;
	u64 delay;
	u64 latest;	/* the wait of the last block */
	u64 peak;	/* of the waits that may come again; it fades in a few seconds */
	u64 updated;
	u64 released;
};

void flowsig_pacer_init(struct flowsig_pacer *pacer);
/* For an entry that is filled in. */
void flowsig_pacer_add(struct flowsig_pacer *pacer, struct flowsig_paced *entry);
/* A block's first packet has @waited until @now. Later ones may wait as long, up to @recurring. */
void flowsig_pacer_note(struct flowsig_pacer *pacer, u64 waited, u64 recurring, u64 now);
/* Shortens the delay at once, if it is longer than @delay. */
void flowsig_pacer_cut(struct flowsig_pacer *pacer, u64 delay);
/* For one with entries. If the host is late, lengthens the delay rather than cause a burst. */
void flowsig_pacer_stretch(struct flowsig_pacer *pacer, u64 now);
/* Takes out the first entry if it is due, or if it is @forced to be. Otherwise returns NULL. */
struct flowsig_paced *flowsig_pacer_pop(struct flowsig_pacer *pacer, u64 now, bool forced);
/* U64_MAX if it is empty. */
u64 flowsig_pacer_deadline(const struct flowsig_pacer *pacer);

#endif
