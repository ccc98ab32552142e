// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A message is cut into chunks of 1024 bytes, which are the leaves of a binary tree. Each
 * lane takes one message through its chunks and parents in turn, so any lengths can mix.
 */
#include "blake3.h"

#define BLOCK	FLOWSIG_HASH_BLOCK
#define CHUNK	1024
#define LANES	FLOWSIG_BLAKE3_LANES

enum { CHUNK_START = 1, CHUNK_END = 2, PARENT = 4, ROOT = 8, KEYED = 16 };

static inline u32 rotate(u32 word, unsigned int bits)
{
	return word >> bits | word << (32 - bits);
}

static inline void mix(u32 v[16], int a, int b, int c, int d, u32 x, u32 y)
{
	v[a] += v[b] + x;
	v[d] = rotate(v[d] ^ v[a], 16);
	v[c] += v[d];
	v[b] = rotate(v[b] ^ v[c], 12);
	v[a] += v[b] + y;
	v[d] = rotate(v[d] ^ v[a], 8);
	v[c] += v[d];
	v[b] = rotate(v[b] ^ v[c], 7);
}

static void compress(u32 chain[8], const u8 *block, u32 counter, u32 len, u32 flags)
{
	static const u8 orders[7][16] = {
		{ 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 },
		{ 2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8 },
		{ 3, 4, 10, 12, 13, 2, 7, 14, 6, 5, 9, 0, 11, 15, 8, 1 },
		{ 10, 7, 12, 9, 14, 3, 13, 15, 4, 0, 11, 2, 5, 8, 1, 6 },
		{ 12, 13, 9, 11, 15, 10, 14, 8, 7, 2, 5, 3, 0, 1, 6, 4 },
		{ 9, 14, 11, 5, 8, 12, 15, 1, 13, 3, 0, 10, 2, 6, 4, 7 },
		{ 11, 15, 5, 0, 1, 9, 8, 6, 14, 10, 2, 12, 3, 4, 7, 13 },
	};
	u32 m[16], v[16] = {
		chain[0], chain[1], chain[2], chain[3], chain[4], chain[5], chain[6], chain[7],
		0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, counter, 0, len, flags,
	};

	for (int i = 0; i < 16; i++)
		m[i] = get_unaligned_le32(block + 4 * i);
#pragma GCC unroll 7
	for (int round = 0; round < 7; round++) {
		const u8 *order = orders[round];

		mix(v, 0, 4, 8, 12, m[order[0]], m[order[1]]);
		mix(v, 1, 5, 9, 13, m[order[2]], m[order[3]]);
		mix(v, 2, 6, 10, 14, m[order[4]], m[order[5]]);
		mix(v, 3, 7, 11, 15, m[order[6]], m[order[7]]);
		mix(v, 0, 5, 10, 15, m[order[8]], m[order[9]]);
		mix(v, 1, 6, 11, 12, m[order[10]], m[order[11]]);
		mix(v, 2, 7, 8, 13, m[order[12]], m[order[13]]);
		mix(v, 3, 4, 9, 14, m[order[14]], m[order[15]]);
	}
	for (int i = 0; i < 8; i++)
		chain[i] = v[i] ^ v[i + 8];
}

static void chunk_begin(struct flowsig_blake3_message *message)
{
	size_t len = min_t(size_t, message->rest_len, CHUNK),
	       before_last = len ? (len - 1) / BLOCK : 0;

	message->data = message->rest;
	message->last = message->rest + before_last * BLOCK;
	message->blocks = before_last + 1;
	message->last_len = len - before_last * BLOCK;
	if (message->last_len < BLOCK) {
		memset(message->padded, 0, BLOCK);
		if (len)
			memcpy(message->padded, message->last, message->last_len);
		message->last = message->padded;
	}
	message->rest += len;
	message->rest_len -= len;
	message->counter = message->chunks++;
	message->first_flags = KEYED | CHUNK_START;
	message->later_flags = KEYED;
	message->last_flags = CHUNK_END | (message->counter || message->rest_len ? 0 : ROOT);
}

static void parent_begin(struct flowsig_blake3_message *message)
{
	message->depth -= 2;
	message->last = message->stack[message->depth];
	message->blocks = 1;
	message->last_len = BLOCK;
	message->counter = 0;
	message->first_flags = KEYED | PARENT;
	message->last_flags = message->depth || message->rest_len ? 0 : ROOT;
}

static void message_begin(struct flowsig_blake3_message *message, u8 *out, const u8 *data,
			  size_t len)
{
	message->out = out;
	message->rest = data;
	message->rest_len = len;
	message->chunks = 0;
	message->depth = 0;
	chunk_begin(message);
}

/* Takes the result of a chunk or parent, whose words lie @stride apart. False after the root. */
static inline bool message_goes_on(struct flowsig_blake3_message *message, const u32 *chain,
				   size_t stride)
{
	bool root = message->last_flags & ROOT;
	u8 *to = root ? message->out : message->stack[message->depth++];
	unsigned int whole_trees = 0;

	for (size_t i = 0; i < 8; i++)
		put_unaligned_le32(chain[i * stride], to + 4 * i);
	if (root)
		return false;
	for (u32 chunks = message->chunks; chunks; chunks &= chunks - 1)
		whole_trees++;
	if (message->depth > whole_trees || !message->rest_len)
		parent_begin(message);
	else
		chunk_begin(message);
	return true;
}

/* From wherever the message is, with the @chain that it has there. */
static void finish_alone(struct flowsig_blake3_message *message, u32 chain[8], const u32 key[8])
{
	for (;; memcpy(chain, key, 8 * sizeof(*key))) {
		u32 flags = message->first_flags;

		for (unsigned int i = 1; i < message->blocks; i++, flags = message->later_flags)
			compress(chain, message->data + (i - 1) * BLOCK, message->counter, BLOCK,
				 flags);
		compress(chain, message->last, message->counter, message->last_len,
			 flags | message->last_flags);
		if (!message_goes_on(message, chain, 1))
			return;
	}
}

void flowsig_blake3(u8 out[FLOWSIG_HASH_LEN], const u32 key[8], const u8 *data, size_t len)
{
	struct flowsig_blake3_message message;
	u32 chain[8];

	memcpy(chain, key, sizeof(chain));
	message_begin(&message, out, data, len);
	finish_alone(&message, chain, key);
}

/* Advances the first @count lanes and spoils the others, or returns false. */
static bool lanes_compress(struct flowsig_blake3_lanes *lanes, unsigned int count, size_t blocks)
{
#if defined(__x86_64__) || defined(__AARCH64EL__)
	const unsigned int paths = BIT(FLOWSIG_BLAKE3_AVX2) | BIT(FLOWSIG_BLAKE3_AVX512) |
				   BIT(FLOWSIG_BLAKE3_NEON);

	if (count < 2 || !(flowsig_tuned & paths) || !flowsig_vector_begin())
		return false;
	for (unsigned int i = count; i < LANES; i++) {
		lanes->data[i] = lanes->data[0];
		lanes->last[i] = lanes->last[0];
	}
#ifdef __x86_64__
	if (flowsig_tuned_is_on(FLOWSIG_BLAKE3_AVX512))
		flowsig_blake3_avx512_x16(lanes, 0, blocks);
	else
		for (unsigned int i = 0; i < count; i += 8)
			flowsig_blake3_avx2_x8(lanes, i, blocks);
#else
	for (unsigned int i = 0; i < count; i += 4)
		flowsig_blake3_neon_x4(lanes, i, blocks);
#endif
	flowsig_vector_end();
	return true;
#else
	return false;
#endif
}

static void lane_set(struct flowsig_blake3_lanes *lanes, unsigned int lane,
		     const struct flowsig_blake3_message *message, unsigned int blocks)
{
	bool ends = message->blocks == blocks;

	lanes->counter[lane] = message->counter;
	lanes->first_flags[lane] = message->first_flags;
	lanes->later_flags[lane] = message->later_flags;
	lanes->last_flags[lane] = ends ? message->last_flags : 0;
	lanes->last_len[lane] = ends ? message->last_len : BLOCK;
	lanes->data[lane] = message->data;
	lanes->last[lane] = ends ? message->last : message->data + (blocks - 1) * BLOCK;
}

static inline void chain_copy(u32 *to, size_t to_stride, const u32 *from, size_t from_stride)
{
	for (size_t i = 0; i < 8; i++)
		to[i * to_stride] = from[i * from_stride];
}

/*
 * As far as the nearest end of a chunk or parent. The last lane takes the place of one that is
 * done.
 */
static bool batch_step(struct flowsig_blake3_batch *batch, struct flowsig_blake3_message **live)
{
	struct flowsig_blake3_lanes *lanes = &batch->lanes;
	unsigned int blocks = CHUNK / BLOCK;

	for (unsigned int i = 0; i < batch->count; i++)
		blocks = min_t(unsigned int, blocks, live[i]->blocks);
	for (unsigned int i = 0; i < batch->count; i++)
		lane_set(lanes, i, live[i], blocks);
	if (!lanes_compress(lanes, batch->count, blocks))
		return false;
	for (unsigned int i = batch->count; i--;) {
		u32 *chain = &lanes->chain[0][0];

		live[i]->blocks -= blocks;
		if (live[i]->blocks) {
			live[i]->data += blocks * BLOCK;
			live[i]->first_flags = live[i]->later_flags;
		} else if (message_goes_on(live[i], chain + i, LANES)) {
			chain_copy(chain + i, LANES, batch->key, 1);
		} else if (i != --batch->count) {
			live[i] = live[batch->count];
			chain_copy(chain + i, LANES, chain + batch->count, LANES);
		}
	}
	return true;
}

void flowsig_blake3_start(struct flowsig_blake3_batch *batch, const u32 key[8])
{
	batch->count = 0;
	batch->key = key;
}

void flowsig_blake3_add(struct flowsig_blake3_batch *batch, u8 out[FLOWSIG_HASH_LEN],
			const u8 *data, size_t len)
{
	message_begin(&batch->messages[batch->count++], out, data, len);
	if (batch->count == LANES)
		flowsig_blake3_flush(batch);
}

void flowsig_blake3_flush(struct flowsig_blake3_batch *batch)
{
	struct flowsig_blake3_message *live[LANES];
	u32 chain[8], *chains = &batch->lanes.chain[0][0];

	for (unsigned int i = 0; i < LANES; i++)
		live[i] = &batch->messages[i];
	for (unsigned int word = 0; batch->count && word < 8; word++)
		for (unsigned int i = 0; i < LANES; i++)
			batch->lanes.chain[word][i] = batch->key[word];
	while (batch->count && batch_step(batch, live))
		;
	while (batch->count) {
		chain_copy(chain, 1, chains + --batch->count, LANES);
		finish_alone(live[batch->count], chain, batch->key);
	}
}
