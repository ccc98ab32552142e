/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* SHA-256 of several messages at once, by the best path that is on or else by the platform. */
#ifndef FLOWSIG_CORE_CRYPTO_ARCH_SHA_H
#define FLOWSIG_CORE_CRYPTO_ARCH_SHA_H

#include "tuned.h"

#define FLOWSIG_SHA_LANES	16
#define FLOWSIG_SHA_MAX_HEAD	FLOWSIG_HASH_BLOCK

/* A state is kept big-endian, so that after the last block it is the digest. */
struct flowsig_sha_lanes {
	u8 states[FLOWSIG_SHA_LANES][FLOWSIG_HASH_LEN];
	const u8 *data[FLOWSIG_SHA_LANES];
};

/*
 * A first block that messages share. The state after it, in either form, is made when it is
 * needed.
 */
struct flowsig_sha_prefix {
	const u8 *block;
	bool has_start;
	bool has_platform_start;
	u8 start[FLOWSIG_HASH_LEN];
	struct flowsig_hash_prefix platform_start;
};

struct flowsig_sha_message {
	/* The head, and later those blocks that do not lie whole in the tail. */
	u8 edges[3 * FLOWSIG_HASH_BLOCK];
	struct flowsig_sha_prefix *prefix;
	u8 *out;
	const u8 *tail;
	size_t head_len;
	size_t tail_len;
	/* Up to three runs of blocks, the last first. */
	struct {
		const u8 *data;
		size_t blocks;
	} runs[3];
	unsigned int run;
};

/* Too large for the kernel's stack. For public messages: nothing in it is wiped. */
struct flowsig_sha_batch {
	struct flowsig_sha_lanes lanes;
	struct flowsig_sha_message messages[FLOWSIG_SHA_LANES];
	unsigned int count;
	size_t out_len;
	struct flowsig_sha_prefix *prefix;	/* of the next message, or NULL. The caller may change it */
	struct flowsig_sha_prefix own;
};

/* @block must last as long as the prefix. */
static inline struct flowsig_sha_prefix *flowsig_sha_prefix_init(struct flowsig_sha_prefix *prefix,
								 const u8 *block)
{
	prefix->block = block;
	prefix->has_start = false;
	prefix->has_platform_start = false;
	return prefix;
}

/*
 * Every message will start with the block @prefix, unless that is NULL, and have its
 * digest cut to @out_len, which is 16 or 32. The block must last as long as the batch.
 */
void flowsig_sha_start(struct flowsig_sha_batch *batch, const u8 *prefix, size_t out_len);
/*
 * Adds a message, and returns where the caller must write its head before the next call.
 * @tail is read and @out written at any time until flowsig_sha_flush() returns.
 */
u8 *flowsig_sha_add(struct flowsig_sha_batch *batch, u8 *out, size_t head_len, const u8 *tail,
		    size_t tail_len);
/* More messages may be added afterwards. */
void flowsig_sha_flush(struct flowsig_sha_batch *batch);

/* Messages of one length that fit one block each. If they are secret, the caller wipes this. */
struct flowsig_sha_shorts {
	struct flowsig_sha_lanes lanes;
	u8 blocks[FLOWSIG_SHA_LANES][FLOWSIG_HASH_BLOCK];
	size_t len;
};

/* After this the caller writes the first @len bytes, at most 55, of each block that it uses. */
void flowsig_sha_shorts_init(struct flowsig_sha_shorts *shorts, size_t len);
/* Hashes the first @count blocks, and leaves them as they are. Spoils every other digest. */
void flowsig_sha_shorts_hash(struct flowsig_sha_shorts *shorts, unsigned int count);

static inline const u8 *flowsig_sha_shorts_digest(const struct flowsig_sha_shorts *shorts,
						  unsigned int index)
{
	return shorts->lanes.states[index];
}

/*
 * For sha.c alone. Each takes as many states and pointers as its name says, and at least one
 * block.
 */
void flowsig_sha_ni_x1(u8 states[][FLOWSIG_HASH_LEN], const u8 *const *data, size_t blocks);
void flowsig_sha_ni_x2(u8 states[][FLOWSIG_HASH_LEN], const u8 *const *data, size_t blocks);
void flowsig_sha_avx2_x8(u8 states[][FLOWSIG_HASH_LEN], const u8 *const *data, size_t blocks);
void flowsig_sha_avx512_x16(u8 states[][FLOWSIG_HASH_LEN], const u8 *const *data, size_t blocks);

#endif
