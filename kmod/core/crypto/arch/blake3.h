/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * BLAKE3's keyed hash, of one message or of several at once. Nothing here is secret, or is wiped.
 */
#ifndef FLOWSIG_CORE_CRYPTO_ARCH_BLAKE3_H
#define FLOWSIG_CORE_CRYPTO_ARCH_BLAKE3_H

#include "tuned.h"

#define FLOWSIG_BLAKE3_LANES	16
#define FLOWSIG_BLAKE3_DEPTH	8
/* Twice the longest datagram. */
#define FLOWSIG_BLAKE3_MAX_LEN	(1024 << (FLOWSIG_BLAKE3_DEPTH - 1))

/* Some blocks for each lane. blake3_layout.inc has the offsets. */
struct flowsig_blake3_lanes {
	u32 chain[8][FLOWSIG_BLAKE3_LANES];
	u32 counter[FLOWSIG_BLAKE3_LANES];
	u32 first_flags[FLOWSIG_BLAKE3_LANES];
	u32 later_flags[FLOWSIG_BLAKE3_LANES];
	u32 last_flags[FLOWSIG_BLAKE3_LANES];	/* beside one of those two */
	u32 last_len[FLOWSIG_BLAKE3_LANES];
	const u8 *data[FLOWSIG_BLAKE3_LANES];	/* all blocks but the last */
	const u8 *last[FLOWSIG_BLAKE3_LANES];
};

struct flowsig_blake3_message {
	u8 *out;
	const u8 *rest;
	size_t rest_len;
	u32 chunks;		/* that have been begun */
	unsigned int depth;

	/* The chunk or parent under way. */
	const u8 *data;
	const u8 *last;
	unsigned int blocks;
	u32 counter;
	u8 first_flags;
	u8 later_flags;
	u8 last_flags;
	u8 last_len;

	u8 padded[FLOWSIG_HASH_BLOCK];
	u8 stack[FLOWSIG_BLAKE3_DEPTH][FLOWSIG_HASH_LEN];	/* subtrees that lack a parent */
};

/* Too large for the kernel's stack. */
struct flowsig_blake3_batch {
	struct flowsig_blake3_lanes lanes;
	struct flowsig_blake3_message messages[FLOWSIG_BLAKE3_LANES];
	unsigned int count;
	const u32 *key;
};

/* A key is eight words, each the little-endian value of four of its bytes. */
void flowsig_blake3(u8 out[FLOWSIG_HASH_LEN], const u32 key[8], const u8 *data, size_t len);

/* The key must last as long as the batch. */
void flowsig_blake3_start(struct flowsig_blake3_batch *batch, const u32 key[8]);
/* @data is read and @out written at any time until flowsig_blake3_flush() returns. */
void flowsig_blake3_add(struct flowsig_blake3_batch *batch, u8 out[FLOWSIG_HASH_LEN],
			const u8 *data, size_t len);
void flowsig_blake3_flush(struct flowsig_blake3_batch *batch);

/*
 * For blake3.c alone. Each takes as many lanes from @first as its name says, and at least one
 * block.
 */
void flowsig_blake3_avx2_x8(struct flowsig_blake3_lanes *lanes, size_t first, size_t blocks);
void flowsig_blake3_avx512_x16(struct flowsig_blake3_lanes *lanes, size_t first, size_t blocks);
void flowsig_blake3_neon_x4(struct flowsig_blake3_lanes *lanes, size_t first, size_t blocks);

#endif
