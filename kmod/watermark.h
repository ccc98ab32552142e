/* SPDX-License-Identifier: GPL-2.0 */
/*
 * For each session, the latest time in any replay window that has been forgotten.
 * It outlives the session, so that a clock set back makes no recording fresh again.
 */
#ifndef FLOWSIG_WATERMARK_H
#define FLOWSIG_WATERMARK_H

#include <linux/hashtable.h>

#include "core/base/wire.h"

/* fn->lock covers it. */
struct flowsig_watermarks {
	struct list_head list;	/* least recently raised first */
	unsigned int count;
	DECLARE_HASHTABLE(by_id, 12);
};

void flowsig_watermarks_init(struct flowsig_watermarks *marks);
void flowsig_watermarks_uninit(struct flowsig_watermarks *marks);
/* Does not sleep. Returns false if there is no memory. */
bool flowsig_watermark_raise(struct flowsig_watermarks *marks, const u8 *id, u64 time);
/* 0 if there is none. */
u64 flowsig_watermark_of(struct flowsig_watermarks *marks, const u8 *id);

#endif
