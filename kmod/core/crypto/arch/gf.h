/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Sums of multiples in GF(256), which are all the work of the erasure code. */
#ifndef FLOWSIG_CORE_CRYPTO_ARCH_GF_H
#define FLOWSIG_CORE_CRYPTO_ARCH_GF_H

#include "tuned.h"

/* The products of a factor with every low half of a byte, and with every high half. */
struct flowsig_gf_multiples {
	u8 low[16];
	u8 high[16];
};

/* Row @row of an array of rows, times @factor. */
struct flowsig_gf_term {
	u8 row;
	u8 factor;
};

extern struct flowsig_gf_multiples flowsig_gf_multiples[256];

/* Fills in that table, before any other call. */
void flowsig_gf_init(void);

static inline u8 flowsig_gf_multiply(u8 a, u8 b)
{
	return flowsig_gf_multiples[a].low[b & 15] ^ flowsig_gf_multiples[a].high[b >> 4];
}

u8 flowsig_gf_inverse(u8 a);

/* Sets @out, which is none of their rows, to the sum of 1 to 256 @terms. A row has @len bytes. */
void flowsig_gf_sum(u8 *out, const u8 *rows, size_t len, const struct flowsig_gf_term *terms,
		    unsigned int count);

/* The same in assembler, for rows of at least 32 bytes. */
void flowsig_gf_sum_avx2(u8 *out, const u8 *rows, size_t len, const struct flowsig_gf_term *terms,
			 unsigned int count, const struct flowsig_gf_multiples *multiples);

#endif
