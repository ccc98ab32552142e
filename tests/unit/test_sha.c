// SPDX-License-Identifier: GPL-2.0
/* SHA-256 of many messages agrees with libsodium's, under every mix of this CPU's paths. */
#include <sodium.h>

#include "core/crypto/arch/sha.h"
#include "support.h"

/* A program is never refused the vector registers, so this builds a copy that can be. */
static struct {
	unsigned int refuse_in;	/* if not 0, which request from now is refused */
	unsigned int granted;
	bool held;
} vectors;

static inline bool vectors_begin(void)
{
	assert_false(vectors.held);
	vectors.held = !vectors.refuse_in || --vectors.refuse_in;
	vectors.granted += vectors.held;
	return vectors.held;
}

static inline void vectors_end(void)
{
	assert_true(vectors.held);
	vectors.held = false;
}

#define flowsig_vector_begin	vectors_begin
#define flowsig_vector_end	vectors_end
#include "core/crypto/arch/sha.c"

#define SHA_PATHS (BIT(FLOWSIG_SHA_NI) | BIT(FLOWSIG_SHA_AVX2) | BIT(FLOWSIG_SHA_AVX512))
#define MAX_COUNT (2 * FLOWSIG_SHA_LANES + 3)

/* The last is no path at all. */
#define for_each_mix(all)								\
	for (unsigned int all = flowsig_tuned_usable(0) & SHA_PATHS, mix_ = all, done_ = 0; \
	     flowsig_tuned = mix_, !done_; done_ = !mix_, mix_ = (mix_ - 1) & all)

struct message {
	u8 head[FLOWSIG_SHA_MAX_HEAD];
	size_t head_len;
	u8 *memory;	/* ends where the tail does */
	u8 *tail;
	size_t tail_len;
	u8 digest[FLOWSIG_HASH_LEN];
};

static struct flowsig_sha_batch hashes;
static u8 prefix[FLOWSIG_HASH_BLOCK];

static void message_init(struct message *message, bool prefixed, size_t head_len, size_t tail_len)
{
	size_t offset = 1 + random_below(64);
	crypto_hash_sha256_state sha;

	message->head_len = head_len;
	message->tail_len = tail_len;
	message->memory = malloc(offset + tail_len);
	assert_non_null(message->memory);
	message->tail = message->memory + offset;
	flowsig_random(message->head, head_len);
	flowsig_random(message->tail, tail_len);

	crypto_hash_sha256_init(&sha);
	crypto_hash_sha256_update(&sha, prefix, prefixed ? sizeof(prefix) : 0);
	crypto_hash_sha256_update(&sha, message->head, head_len);
	crypto_hash_sha256_update(&sha, message->tail, tail_len);
	crypto_hash_sha256_final(&sha, message->digest);
}

/* Frees the messages. */
static void assert_digests(struct message *messages, unsigned int count, bool prefixed,
			   unsigned int refuse_in)
{
	size_t out_len = FLOWSIG_HASH_LEN >> random_below(2);
	u8 out[MAX_COUNT][FLOWSIG_HASH_LEN + 1];

	for_each_mix(all) {
		memset(out, 0, sizeof(out));
		vectors.refuse_in = refuse_in;
		flowsig_sha_start(&hashes, prefixed ? prefix : NULL, out_len);
		for (unsigned int i = 0; i < count; i++) {
			const struct message *one = &messages[i];

			memcpy(flowsig_sha_add(&hashes, out[i], one->head_len, one->tail,
					       one->tail_len),
			       one->head, one->head_len);
		}
		flowsig_sha_flush(&hashes);
		assert_false(vectors.held);
		for (unsigned int i = 0; i < count; i++) {
			assert_memory_equal(out[i], messages[i].digest, out_len);
			assert_true(all_zero(out[i] + out_len, sizeof(*out) - out_len));
		}
	}
	for (unsigned int i = 0; i < count; i++)
		free(messages[i].memory);
}

static void every_head_and_every_short_tail(void **state)
{
	struct message messages[FLOWSIG_SHA_LANES];

	flowsig_random(prefix, sizeof(prefix));
	for (size_t head_len = 0; head_len <= FLOWSIG_SHA_MAX_HEAD; head_len++) {
		for (size_t len = 0; len < 5 * FLOWSIG_HASH_BLOCK; len += ARRAY_SIZE(messages)) {
			for (size_t i = 0; i < ARRAY_SIZE(messages); i++)
				message_init(&messages[i], head_len & 1, head_len, len + i);
			assert_digests(messages, ARRAY_SIZE(messages), head_len & 1, 0);
		}
	}
}

static void every_count_of_like_and_of_ragged_lengths(void **state)
{
	struct message messages[MAX_COUNT];

	for (unsigned int count = 0; count <= MAX_COUNT; count++) {
		for (unsigned int round = 0; round < 6; round++) {
			size_t like = random_below(5000);

			flowsig_random(prefix, sizeof(prefix));
			for (unsigned int i = 0; i < count; i++)
				message_init(&messages[i], round & 1, 42,
					     round < 2 ? like : random_below(like + 1));
			assert_digests(messages, count, round & 1, 0);
		}
	}
}

static void the_largest_datagram_among_others(void **state)
{
	struct message messages[FLOWSIG_SHA_LANES + 1];

	for (unsigned int every = 1; every <= ARRAY_SIZE(messages); every += 4) {
		for (unsigned int i = 0; i < ARRAY_SIZE(messages); i++)
			message_init(&messages[i], true, 42, i % every ? random_below(200) : 65507);
		assert_digests(messages, ARRAY_SIZE(messages), true, 0);
	}
}

static void a_refusal_at_any_point_changes_no_digest(void **state)
{
	struct message messages[MAX_COUNT];

	for (unsigned int refuse_in = 1; refuse_in < 10; refuse_in++) {
		for (unsigned int i = 0; i < MAX_COUNT; i++)
			message_init(&messages[i], true, 42, random_below(6000));
		assert_digests(messages, MAX_COUNT, true, refuse_in);
	}
}

static void long_messages_give_the_registers_back_on_the_way(void **state)
{
	static const u8 tail[65507];
	u8 out[2][FLOWSIG_HASH_LEN];

	for_each_mix(all) {
		vectors.refuse_in = 0;
		vectors.granted = 0;
		flowsig_sha_start(&hashes, NULL, FLOWSIG_HASH_LEN);
		flowsig_sha_add(&hashes, out[0], 0, tail, sizeof(tail));
		flowsig_sha_add(&hashes, out[1], 0, tail, sizeof(tail));
		flowsig_sha_flush(&hashes);
		assert_int_equal(vectors.granted,
				 flowsig_tuned ? DIV_ROUND_UP(sizeof(tail), 2048) : 0);
	}
}

static void one_block_messages_of_every_length_and_count(void **state)
{
	u8 digest[FLOWSIG_HASH_LEN], plain[FLOWSIG_SHA_LANES][FLOWSIG_HASH_BLOCK];
	struct flowsig_sha_shorts shorts;

	for (size_t len = 0; len <= 55; len++) {
		flowsig_sha_shorts_init(&shorts, len);
		flowsig_random(plain, sizeof(plain));
		for (unsigned int count = 1; count <= FLOWSIG_SHA_LANES; count++) {
			memcpy(shorts.blocks[count - 1], plain[count - 1], len);
			for_each_mix(all) {
				memset(&shorts.lanes, 0, sizeof(shorts.lanes));
				vectors.refuse_in = !random_below(8);
				flowsig_sha_shorts_hash(&shorts, count);
				for (unsigned int i = 0; i < count; i++) {
					crypto_hash_sha256(digest, plain[i], len);
					assert_memory_equal(flowsig_sha_shorts_digest(&shorts, i),
							    digest, sizeof(digest));
				}
			}
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(every_head_and_every_short_tail),
		unit_test_case(every_count_of_like_and_of_ragged_lengths),
		unit_test_case(the_largest_datagram_among_others),
		unit_test_case(a_refusal_at_any_point_changes_no_digest),
		unit_test_case(long_messages_give_the_registers_back_on_the_way),
		unit_test_case(one_block_messages_of_every_length_and_count),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
