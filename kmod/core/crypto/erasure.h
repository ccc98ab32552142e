/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A systematic erasure code: any @needed of the @total shares give back the
 * first @needed, which are the data. docs/protocol.md defines it.
 */
#ifndef FLOWSIG_CORE_CRYPTO_ERASURE_H
#define FLOWSIG_CORE_CRYPTO_ERASURE_H

#include "../base/platform.h"

#define FLOWSIG_MAX_SHARES 256

struct flowsig_erasure {
	unsigned int needed;
	unsigned int total;
	size_t share_len;
	u8 *shares;	/* all of them, end to end */
};

/* Fills in the shares after the data. */
void flowsig_erasure_encode(const struct flowsig_erasure *code);
/* Fills in the missing data, spoiling the other shares. False if too few are @present. */
bool flowsig_erasure_decode(const struct flowsig_erasure *code, const bool *present);

#endif
