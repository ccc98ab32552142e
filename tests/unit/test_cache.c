// SPDX-License-Identifier: GPL-2.0
/* The cache's limits: short of memory it may check signatures again, but loses no packet. */
#include "link.h"

static void expect_consistent(const struct link *link)
{
	const struct flowsig_cache *cache = &link->receiver.cache;
	const struct flowsig_block *older = NULL;
	size_t bytes = 0, count = 0;

	for (const struct flowsig_block *block = cache->oldest; block; block = block->newer) {
		assert_ptr_equal(block->older, older);
		assert_true(!older || older->number < block->number);
		bytes += block->size;
		count++;
		older = block;
	}
	assert_ptr_equal(cache->newest, older);
	assert_int_equal(cache->count, count);
	assert_int_equal(count, platform.allocations - platform.frees);
	assert_int_equal(cache->bytes, bytes);
	assert_int_equal(atomic64_read(&link->budget.used), bytes);
	assert_true(bytes <= FLOWSIG_CACHE_MAX_BYTES);
	assert_true((s64)bytes <= link->budget.limit);
}

static void receive_all(struct link *link, const struct packet *packets, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		assert_verdict(link, &packets[i], VERIFIED);
}

static void a_steady_stream_allocates_nothing(void **state)
{
	for (unsigned int lost = 0; lost < 2; lost++) {
		struct link *link = link_new(&flowsig_tree, 2, 200 * 64);
		size_t allocations = 0;

		for (unsigned int block = 0; block < 200; block++) {
			if (block == 100)
				allocations = platform.allocations;
			receive_all(link, link_send(link, 64), 64 - lost);
		}
		assert_int_equal(platform.allocations, allocations);
		/* An unfinished block stays until it is behind the replay window. */
		assert_int_equal(link->receiver.cache.count,
				 lost ? FLOWSIG_REPLAY_WINDOW / 64 + 1 : FLOWSIG_CACHE_MIN_BLOCKS);
		link_free(link);
	}
}

static void an_altered_copy_is_forged_while_its_block_is_cached(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, 2 * (FLOWSIG_CACHE_MIN_BLOCKS + 1));
	const struct packet *first = link_send(link, 2);

	receive_all(link, first, 2);
	first->proof[PATH_AT] ^= 1;
	for (unsigned int i = 0; i < FLOWSIG_CACHE_MIN_BLOCKS; i++) {
		assert_verdict(link, first, FORGED);
		receive_all(link, link_send(link, 2), 2);
	}
	assert_verdict(link, first, REPLAYED);
	assert_verdict(link, first + 1, REPLAYED);
	assert_int_equal(link->checks, FLOWSIG_CACHE_MIN_BLOCKS + 1);
	link_free(link);
}

static void a_block_is_kept_while_its_packets_could_be_accepted(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, 8);
	const struct packet *old = link_send(link, 3);

	assert_verdict(link, &old[0], VERIFIED);
	link->terms.earliest = link->now;
	link->sender.sequence += FLOWSIG_REPLAY_WINDOW - 2;
	assert_verdict(link, link_send(link, 1), VERIFIED);
	assert_verdict(link, &old[1], REPLAYED);
	assert_verdict(link, &old[2], VERIFIED);
	assert_int_equal(link->checks, 2);

	assert_verdict(link, link_send(link, 2), VERIFIED);
	assert_int_equal(link->receiver.cache.count, 2);
	link->terms.earliest = ++link->now;
	assert_verdict(link, link_send(link, 2), VERIFIED);
	assert_int_equal(link->receiver.cache.count, 1);
	link_free(link);
}

static void unfinished_blocks_fill_a_stream_only_to_its_limit(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, FLOWSIG_REPLAY_WINDOW);

	while (link->sent < link->room)
		assert_verdict(link, link_send(link, 2), VERIFIED);
	expect_consistent(link);
	assert_int_equal(link->receiver.cache.bytes, FLOWSIG_CACHE_MAX_BYTES);
	for (unsigned int i = 0; i < link->sent; i++)
		assert_int_equal(link_receive(link, &link->packets[i]),
				 i % 2 ? FLOWSIG_VERIFIED : FLOWSIG_REPLAYED);
	expect_consistent(link);
	link_free(link);
}

static void a_full_budget_is_met_from_the_streams_own_blocks(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, 40);

	receive_all(link, link_send(link, 4), 3);
	link->budget.limit = atomic64_read(&link->budget.used);
	link_forget(link);
	for (unsigned int block = 1; block < 10; block++) {
		receive_all(link, link_send(link, 4), 3);
		assert_int_equal(link->checks, block);
		expect_consistent(link);
	}
	link_free(link);
}

static void with_no_memory_every_packet_is_checked_and_delivered(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, 8);
	const struct packet *packets = link_send(link, 8);

	for (unsigned int i = 0; i < 8; i++) {
		platform.fail_in = 1;
		assert_verdict(link, &packets[i], VERIFIED);
		assert_verdict(link, &packets[i], REPLAYED);
		expect_consistent(link);
	}
	assert_int_equal(link->checks, 8);
	link_free(link);
}

/* Blocks of many sizes take over each other's memory, with what was left in it. */
static void scarce_memory_loses_nothing_and_admits_nothing(void **state)
{
	for (int round = 0; round < 30; round++) {
		struct link *link = link_new(&flowsig_tree, 2 + random_below(3), 600);
		unsigned int order[600];

		link->budget.limit = random_below(20000);
		while (link->sent < 500)
			link_send(link, 1 + random_below(100));
		for (unsigned int i = 0; i < link->sent; i++)
			order[i] = i;
		shuffle(order, link->sent);
		for (unsigned int i = 0; i < link->sent; i++) {
			struct packet *packet = &link->packets[order[i]];

			platform.fail_in = random_below(4);
			packet->out.datagram.len++;
			assert_verdict(link, packet, FORGED);
			packet->out.datagram.len--;
			assert_verdict(link, packet, VERIFIED);
			assert_verdict(link, packet, REPLAYED);
			expect_consistent(link);
		}
		link_free(link);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(a_steady_stream_allocates_nothing),
		unit_test_case(an_altered_copy_is_forged_while_its_block_is_cached),
		unit_test_case(a_block_is_kept_while_its_packets_could_be_accepted),
		unit_test_case(unfinished_blocks_fill_a_stream_only_to_its_limit),
		unit_test_case(a_full_budget_is_met_from_the_streams_own_blocks),
		unit_test_case(with_no_memory_every_packet_is_checked_and_delivered),
		unit_test_case(scarce_memory_loses_nothing_and_admits_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
