// SPDX-License-Identifier: GPL-2.0
/* The erasure code, and checkpoints sent as pieces. */
#include "rig.h"
#include "uapi/flowsig.h"

enum { EPOCH_AT = FLOWSIG_BODY_AT, INDEX_AT = EPOCH_AT + 4, SMALL = 5140, USUAL = 28180 };

struct sent {
	u8 checkpoint[USUAL];
	struct flowsig_erasure code;
	size_t piece_len;
	u8 *pieces;
};

static struct service service;
static struct flowsig_collector collector;

static void assert_decodes(const struct flowsig_erasure *whole, const bool *present)
{
	struct flowsig_erasure code = *whole;
	unsigned int count = 0;

	code.shares = exact_copy(whole->shares, code.total * code.share_len);
	for (unsigned int i = 0; i < code.total; i++) {
		count += present[i];
		if (!present[i])
			memset(code.shares + i * code.share_len, 0xa5, code.share_len);
	}
	assert_int_equal(flowsig_erasure_decode(&code, present), count >= code.needed);
	if (count >= code.needed)
		assert_memory_equal(code.shares, whole->shares, code.needed * code.share_len);
	free(code.shares);
}

static struct flowsig_erasure encode(unsigned int needed, unsigned int total)
{
	static u8 shares[FLOWSIG_MAX_SHARES * 7];
	struct flowsig_erasure code = { needed, total, 7, shares };

	flowsig_random(shares, sizeof(shares));
	flowsig_erasure_encode(&code);
	return code;
}

static void every_large_enough_subset_of_a_small_code_decodes(void **state)
{
	for (unsigned int total = 1; total <= 10; total++) {
		for (unsigned int needed = 1; needed <= total; needed++) {
			struct flowsig_erasure code = encode(needed, total);
			bool present[10];

			for (unsigned int set = 0; set < BIT(total); set++) {
				for (unsigned int i = 0; i < total; i++)
					present[i] = set >> i & 1;
				assert_decodes(&code, present);
			}
		}
	}
}

static void any_k_shares_of_a_large_code_decode_and_one_fewer_do_not(void **state)
{
	for (unsigned int needed = 1; needed <= FLOWSIG_MAX_SHARES; needed += 1 + needed % 2 * 13) {
		struct flowsig_erasure code = encode(needed, FLOWSIG_MAX_SHARES);
		unsigned int order[FLOWSIG_MAX_SHARES] = {};
		bool present[FLOWSIG_MAX_SHARES];

		for (unsigned int i = 0; i < code.total; i++)
			order[i] = code.total - 1 - i;
		/* The first round has as few of the data shares as it can. */
		for (int round = 0; round < 3; round++) {
			for (unsigned int i = 0; i < code.total; i++)
				present[order[i]] = i < needed;
			assert_decodes(&code, present);
			present[order[0]] = false;
			assert_decodes(&code, present);
			shuffle(order, code.total);
		}
	}
}

static void the_most_shares_that_can_be_missing_are_rebuilt(void **state)
{
	struct flowsig_erasure code = encode(FLOWSIG_MAX_SHARES / 2, FLOWSIG_MAX_SHARES);
	bool present[FLOWSIG_MAX_SHARES];

	for (unsigned int i = 0; i < code.total; i++)
		present[i] = i >= code.needed;
	assert_decodes(&code, present);
}

static void start(size_t len)
{
	service_init(&service);
	collector = (struct flowsig_collector){ .len = len };
}

static void send(struct sent *sent, const struct service *from, u32 epoch)
{
	flowsig_random(sent->checkpoint, collector.len);
	put_unaligned_be32(epoch, sent->checkpoint);
	sent->code = flowsig_pieces_code(collector.len);
	sent->piece_len = flowsig_piece_len(&sent->code);
	assert_true(sent->piece_len <= FLOWSIG_MAX_PIECE);
	sent->pieces = flowsig_pieces_make(&from->service_key, from->secret, sent->checkpoint,
					   collector.len);
	assert_non_null(sent->pieces);
}

static u8 *piece(const struct sent *sent, unsigned int index)
{
	return sent->pieces + index * sent->piece_len;
}

static int add(const u8 *message, size_t len)
{
	u8 *copy = exact_copy(message, len);
	struct flowsig_collector before;
	int result;

	memcpy(&before, &collector, sizeof(before));
	result = flowsig_collector_add(&collector, &service.service_key, copy, len);
	if (result < 0)
		assert_memory_equal(&before, &collector, sizeof(before));
	free(copy);
	return result;
}

static int add_piece(const struct sent *sent, unsigned int index)
{
	return add(piece(sent, index), sent->piece_len);
}

static void a_checkpoint_survives_loss_and_forged_pieces(void **state)
{
	static struct sent sent, forged;
	struct service forger;

	start(USUAL);
	service_init(&forger);
	memcpy(forger.service_key.hash, service.service_key.hash, FLOWSIG_HASH_LEN);
	for (u32 epoch = 10; epoch < 30; epoch++) {
		unsigned int order[FLOWSIG_MAX_SHARES], arrived = 0;

		send(&sent, &service, epoch);
		send(&forged, &forger, epoch % 2 ? epoch : U32_MAX);
		for (unsigned int i = 0; i < sent.code.total; i++)
			order[i] = i;
		shuffle(order, sent.code.total);
		for (unsigned int i = 0; i < sent.code.total; i++) {
			assert_true(add_piece(&forged, order[i]) <= 0);
			if (random_below(100) < 20)
				continue;
			assert_int_equal(add_piece(&sent, order[i]), ++arrived == sent.code.needed);
			assert_int_equal(add_piece(&sent, order[i]), 0);
			assert_int_equal(collector.count, min_t(u32, arrived, sent.code.needed));
		}
		assert_true(collector.finished);
		assert_memory_equal(collector.shares, sent.checkpoint, USUAL);
		free(sent.pieces);
		free(forged.pieces);
	}
	flowsig_collector_uninit(&collector);
}

static void no_altered_or_resized_piece_is_taken(void **state)
{
	static struct sent sent;
	u8 *first;

	start(SMALL);
	send(&sent, &service, 10);
	first = sent.pieces;
	for (size_t at = 0; at < sent.piece_len; at++) {
		u8 bit = 1 << random_below(8);

		first[at] ^= bit;
		assert_int_equal(add_piece(&sent, 0), -EBADMSG);
		first[at] ^= bit;
		assert_int_equal(add(first, at), -EBADMSG);
	}
	assert_int_equal(add(first, sent.piece_len + 1), -EBADMSG);

	/* Another session with the same id and service key. */
	service.service_key.hash[FLOWSIG_HASH_LEN - 1] ^= 1;
	assert_int_equal(add_piece(&sent, 0), -EBADMSG);
	service.service_key.hash[FLOWSIG_HASH_LEN - 1] ^= 1;

	/* A signature does not excuse an index beyond the code. */
	first[INDEX_AT] = sent.code.total;
	flowsig_service_key_sign(first + sent.piece_len - FLOWSIG_VOUCHER_LEN, &service.service_key,
				 service.secret, FLOWSIG_DOMAIN_PIECE, first + EPOCH_AT,
				 sent.piece_len - EPOCH_AT - FLOWSIG_VOUCHER_LEN);
	assert_int_equal(add_piece(&sent, 0), -EBADMSG);
	assert_int_equal(add_piece(&sent, 1), 0);
	assert_int_equal(collector.count, 1);

	/* An unfinished checkpoint whose shares were freed starts again. */
	flowsig_collector_uninit(&collector);
	assert_int_equal(add_piece(&sent, 1), 0);
	assert_int_equal(collector.count, 1);
	flowsig_collector_uninit(&collector);
	free(sent.pieces);
}

static void a_newer_checkpoint_displaces_an_older_and_never_mixes_with_it(void **state)
{
	static struct sent older, newer;
	unsigned int needed;

	start(SMALL);
	send(&older, &service, 10);
	send(&newer, &service, 11);
	needed = older.code.needed;
	for (unsigned int i = 1; i < needed; i++)
		assert_int_equal(add_piece(&older, i), 0);
	for (unsigned int i = 1; i <= needed; i++) {
		assert_int_equal(add_piece(&newer, needed + i - 1), i == needed);
		assert_int_equal(add_piece(&older, i - 1), 0);
	}
	assert_memory_equal(collector.shares, newer.checkpoint, SMALL);

	/* With its shares freed, a finished checkpoint is not gathered again. */
	flowsig_collector_uninit(&collector);
	for (unsigned int i = 0; i < newer.code.total; i++)
		assert_int_equal(add_piece(&newer, i), 0);
	assert_null(collector.shares);
	free(older.pieces);
	free(newer.pieces);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(every_large_enough_subset_of_a_small_code_decodes),
		unit_test_case(any_k_shares_of_a_large_code_decode_and_one_fewer_do_not),
		unit_test_case(the_most_shares_that_can_be_missing_are_rebuilt),
		unit_test_case(a_checkpoint_survives_loss_and_forged_pieces),
		unit_test_case(no_altered_or_resized_piece_is_taken),
		unit_test_case(a_newer_checkpoint_displaces_an_older_and_never_mixes_with_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
