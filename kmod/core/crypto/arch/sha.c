// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Branches and addresses here depend on lengths and counts, never on what is hashed. */
#include "sha.h"

#define BLOCK		FLOWSIG_HASH_BLOCK
#define LANES		FLOWSIG_SHA_LANES
#define MIN_PADDING	9
/* Blocks of each lane in one use of the vector registers: 10 to 30 microseconds. */
#define STRETCH		32

/* The fewest messages for which lanes beat the platform, and AVX-512 beats SHA-NI. */
#define LANES_MIN		2
#define AVX512_MIN_OVER_NI	14

static const u8 initial_state[FLOWSIG_HASH_LEN] = {
	0x6a, 0x09, 0xe6, 0x67, 0xbb, 0x67, 0xae, 0x85, 0x3c, 0x6e, 0xf3,
	0x72, 0xa5, 0x4f, 0xf5, 0x3a, 0x51, 0x0e, 0x52, 0x7f, 0x9b, 0x05,
	0x68, 0x8c, 0x1f, 0x83, 0xd9, 0xab, 0x5b, 0xe0, 0xcd, 0x19,
};

#ifdef __x86_64__
/* If this is true, the caller has the vector registers. */
static bool lanes_begin(unsigned int count)
{
	bool any = flowsig_tuned_is_on(FLOWSIG_SHA_NI) || flowsig_tuned_is_on(FLOWSIG_SHA_AVX2) ||
		   flowsig_tuned_is_on(FLOWSIG_SHA_AVX512);

	return any && count >= LANES_MIN && flowsig_vector_begin();
}

/* Advances the first @count states, and spoils the other lanes. */
static void lanes_compress(struct flowsig_sha_lanes *lanes, unsigned int count, size_t blocks)
{
	bool ni = flowsig_tuned_is_on(FLOWSIG_SHA_NI);
	bool avx512 = flowsig_tuned_is_on(FLOWSIG_SHA_AVX512);
	unsigned int i;

	if (ni && !(avx512 && count >= AVX512_MIN_OVER_NI)) {
		for (i = 0; i + 2 <= count; i += 2)
			flowsig_sha_ni_x2(lanes->states + i, lanes->data + i, blocks);
		if (i < count)
			flowsig_sha_ni_x1(lanes->states + i, lanes->data + i, blocks);
		return;
	}
	for (i = count; i < LANES; i++)
		lanes->data[i] = lanes->data[0];
	if (avx512)
		flowsig_sha_avx512_x16(lanes->states, lanes->data, blocks);
	else
		for (i = 0; i < count; i += 8)
			flowsig_sha_avx2_x8(lanes->states + i, lanes->data + i, blocks);
}

static void lanes_end(void)
{
	flowsig_vector_end();
}
#else
static bool lanes_begin(unsigned int count)
{
	return false;
}

static void lanes_compress(struct flowsig_sha_lanes *lanes, unsigned int count, size_t blocks)
{
}

static void lanes_end(void)
{
}
#endif

/* Pads a message of @total bytes whose last @len are at @to. Returns the blocks there. */
static size_t pad(u8 *to, size_t len, size_t total)
{
	size_t blocks = DIV_ROUND_UP(len + MIN_PADDING, BLOCK);

	to[len] = 0x80;
	memset(to + len + 1, 0, blocks * BLOCK - MIN_PADDING - len);
	put_unaligned_be64(8 * (u64)total, to + blocks * BLOCK - 8);
	return blocks;
}

static void message_split(struct flowsig_sha_message *message, size_t prefix_len)
{
	size_t len = message->head_len + message->tail_len, taken = BLOCK - message->head_len;
	u8 *edges = message->edges;

	if (len < 2 * BLOCK) {
		if (message->tail_len)
			memcpy(edges + message->head_len, message->tail, message->tail_len);
		message->runs[0].data = edges;
		message->runs[0].blocks = pad(edges, len, prefix_len + len);
		message->run = 0;
		return;
	}
	memcpy(edges + message->head_len, message->tail, taken);
	memcpy(edges + BLOCK, message->tail + message->tail_len - len % BLOCK, len % BLOCK);
	message->runs[2].data = edges;
	message->runs[2].blocks = 1;
	message->runs[1].data = message->tail + taken;
	message->runs[1].blocks = len / BLOCK - 1;
	message->runs[0].data = edges + BLOCK;
	message->runs[0].blocks = pad(edges + BLOCK, len % BLOCK, prefix_len + len);
	message->run = 2;
}

/* Returns whether that was the end of it. */
static bool message_advance(struct flowsig_sha_message *message, size_t blocks)
{
	message->runs[message->run].data += blocks * BLOCK;
	message->runs[message->run].blocks -= blocks;
	return !message->runs[message->run].blocks && !message->run--;
}

static void digest_copy(u8 *to, const u8 *from, size_t len)
{
	memcpy(to, from, FLOWSIG_HASH_LEN / 2);
	if (len == FLOWSIG_HASH_LEN)
		memcpy(to + FLOWSIG_HASH_LEN / 2, from + FLOWSIG_HASH_LEN / 2,
		       FLOWSIG_HASH_LEN / 2);
}

/* It spoils the lanes. */
static void prefix_find_start(struct flowsig_sha_prefix *prefix, struct flowsig_sha_lanes *lanes)
{
	memcpy(lanes->states[0], initial_state, sizeof(initial_state));
	lanes->data[0] = prefix->block;
	lanes_compress(lanes, 1, 1);
	memcpy(prefix->start, lanes->states[0], sizeof(prefix->start));
	prefix->has_start = true;
}

/*
 * All lanes go on together as far as the shortest run. The last lane takes the place of
 * one that ends, so that fewer messages can go by a narrower path. Returns how many
 * messages are left in @live, for want of the vector registers.
 */
static unsigned int batch_hash_in_lanes(struct flowsig_sha_batch *batch,
					struct flowsig_sha_message **live)
{
	struct flowsig_sha_lanes *lanes = &batch->lanes;
	unsigned int count = batch->count;
	size_t allowed = STRETCH;

	if (!lanes_begin(count))
		return count;
	for (unsigned int i = 0; i < count; i++)
		if (live[i]->prefix && !live[i]->prefix->has_start)
			prefix_find_start(live[i]->prefix, lanes);
	for (unsigned int i = 0; i < count; i++) {
		const struct flowsig_sha_prefix *prefix = live[i]->prefix;

		message_split(live[i], prefix ? BLOCK : 0);
		memcpy(lanes->states[i], prefix ? prefix->start : initial_state, FLOWSIG_HASH_LEN);
	}
	while (count) {
		size_t blocks;

		if (!allowed) {
			lanes_end();
			if (!lanes_begin(batch->count))
				return count;
			allowed = STRETCH;
		}
		blocks = allowed;
		for (unsigned int i = 0; i < count; i++) {
			lanes->data[i] = live[i]->runs[live[i]->run].data;
			blocks = min_t(size_t, blocks, live[i]->runs[live[i]->run].blocks);
		}
		lanes_compress(lanes, count, blocks);
		allowed -= blocks;
		for (unsigned int i = count; i--;) {
			if (!message_advance(live[i], blocks))
				continue;
			digest_copy(live[i]->out, lanes->states[i], batch->out_len);
			if (i == --count)
				continue;
			live[i] = live[count];
			memcpy(lanes->states[i], lanes->states[count], FLOWSIG_HASH_LEN);
		}
	}
	lanes_end();
	return 0;
}

static void batch_hash_alone(struct flowsig_sha_batch *batch,
			     const struct flowsig_sha_message *message)
{
	struct flowsig_sha_prefix *prefix = message->prefix;
	u8 digest[FLOWSIG_HASH_LEN];

	if (prefix && !prefix->has_platform_start) {
		flowsig_hash_prefix_init(&prefix->platform_start, prefix->block);
		prefix->has_platform_start = true;
	}
	flowsig_hash(digest, prefix ? &prefix->platform_start : NULL, message->edges,
		     message->head_len, message->tail, message->tail_len);
	digest_copy(message->out, digest, batch->out_len);
}

void flowsig_sha_start(struct flowsig_sha_batch *batch, const u8 *prefix, size_t out_len)
{
	batch->count = 0;
	batch->out_len = out_len;
	batch->prefix = prefix ? flowsig_sha_prefix_init(&batch->own, prefix) : NULL;
}

u8 *flowsig_sha_add(struct flowsig_sha_batch *batch, u8 *out, size_t head_len, const u8 *tail,
		    size_t tail_len)
{
	struct flowsig_sha_message *message;

	if (batch->count == LANES)
		flowsig_sha_flush(batch);
	message = &batch->messages[batch->count++];
	message->prefix = batch->prefix;
	message->out = out;
	message->head_len = head_len;
	message->tail = tail;
	message->tail_len = tail_len;
	return message->edges;
}

void flowsig_sha_flush(struct flowsig_sha_batch *batch)
{
	struct flowsig_sha_message *live[LANES];

	if (!batch->count)
		return;
	for (unsigned int i = 0; i < batch->count; i++)
		live[i] = &batch->messages[i];
	for (unsigned int left = batch_hash_in_lanes(batch, live); left--;)
		batch_hash_alone(batch, live[left]);
	batch->count = 0;
}

void flowsig_sha_shorts_init(struct flowsig_sha_shorts *shorts, size_t len)
{
	shorts->len = len;
	memset(shorts->blocks[0], 0, BLOCK);
	pad(shorts->blocks[0], len, len);
	for (unsigned int i = 1; i < LANES; i++)
		memcpy(shorts->blocks[i], shorts->blocks[0], BLOCK);
}

void flowsig_sha_shorts_hash(struct flowsig_sha_shorts *shorts, unsigned int count)
{
	struct flowsig_sha_lanes *lanes = &shorts->lanes;
	u8 block[BLOCK];

	if (lanes_begin(count)) {
		for (unsigned int i = 0; i < count; i++) {
			memcpy(lanes->states[i], initial_state, sizeof(initial_state));
			lanes->data[i] = shorts->blocks[i];
		}
		lanes_compress(lanes, count, 1);
		lanes_end();
		return;
	}
	for (unsigned int i = 0; i < count; i++) {
		memcpy(block, shorts->blocks[i], BLOCK);
		flowsig_hash_short(block, shorts->len);
		memcpy(lanes->states[i], block, FLOWSIG_HASH_LEN);
	}
	memzero_explicit(block, sizeof(block));
}
