// SPDX-License-Identifier: GPL-2.0
/* Manifests, from the sender's block to each packet's verdict. */
#include "core/scheme/manifest.h"
#include "link.h"

/* Offsets after the magic, from docs/protocol.md. */
enum { FIELDS_LEN = 50, ENTRIES_AT = FIELDS_LEN + 2 * MOCK_LEVEL_LEN };

struct manifest {
	struct flowsig_endpoints ends;
	u8 bytes[ENTRIES_AT + (FLOWSIG_MAX_BLOCK_SIZE + 1) * FLOWSIG_NODE_LEN];
	size_t len;
	struct packet *packets;
};

static struct flowsig_scratch scratch;
static struct flowsig_search search;
/* The manifest being sealed, and its copies so far. */
static struct manifest *sealing;
static unsigned int copies;

static void take_copy(struct flowsig_sink *sink, const u8 *message, size_t len, u64 delay)
{
	struct link *link = container_of(sink, struct link, sink);

	assert_ptr_equal(link->packets + link->sent, sealing->packets);
	assert_int_equal(delay, copies * 4 * NSEC_PER_MSEC);
	assert_memory_equal(message, "FSIG", 4);
	if (copies++)
		assert_memory_equal(sealing->bytes, message + 4, len - 4);
	sealing->len = len - 4;
	memcpy(sealing->bytes, message + 4, len - 4);
}

/* Each payload is one of @kinds, or with 0 is unlike any other. */
static int try_send(struct link *link, struct manifest *manifest, unsigned int count,
		    unsigned int kinds)
{
	struct packet *packets = link->packets + link->sent;
	struct flowsig_batch batch = {
		.session = &link->session,
		.first = &packets->out,
		.count = count,
		.copies = 3,
		.now = link->now,
		.sink = &link->sink,
		.scratch = &scratch,
	};

	assert_true(link->sent + count <= link->room);
	for (size_t i = 0; i < sizeof(manifest->ends); i++)
		((u8 *)&manifest->ends)[i] = i;
	for (unsigned int i = 0; i < count; i++) {
		struct packet *packet = &packets[i];

		put_unaligned_be32(kinds ? random_below(kinds) : link->sent + i, packet->payload);
		packet->out.next = i + 1 < count ? &packet[1].out : NULL;
		packet->out.datagram = (struct flowsig_datagram){
			manifest->ends, packet->payload, 4 + packet->payload[3] % 40
		};
	}
	manifest->packets = packets;
	link->sink.control = take_copy;
	sealing = manifest;
	copies = 0;
	return flowsig_manifest.sign(&link->sender, &batch);
}

static struct packet *send(struct link *link, struct manifest *manifest, unsigned int count,
			   unsigned int kinds)
{
	assert_int_equal(try_send(link, manifest, count, kinds), 0);
	assert_int_equal(copies, 3);
	assert_ptr_equal(link->packets + link->sent, manifest->packets + count);
	return manifest->packets;
}

/* Signs the manifest as it now stands, as docs/protocol.md says. */
static void sign(struct link *link, struct manifest *manifest)
{
	u8 head[1 + 32 + FIELDS_LEN + 32] = { 2 }, digest[FLOWSIG_HASH_LEN];

	memcpy(head + 1, link->session.hash, 32);
	memcpy(head + 33, manifest->bytes, FIELDS_LEN);
	if (!link->session.unbound)
		memcpy(head + 33 + FIELDS_LEN, &manifest->ends, 32);
	flowsig_hash(digest, NULL, head, sizeof(head), manifest->bytes + ENTRIES_AT,
		     manifest->len - ENTRIES_AT);
	link->mock.ops->sign(&link->mock, digest, manifest->bytes + FIELDS_LEN, link->now, NULL);
}

/* Also asserts that the first step changed and allocated nothing. */
static enum flowsig_counter receive_manifest(struct link *link, const struct manifest *manifest)
{
	struct packet carrier = {
		.out.datagram.ends = manifest->ends,
		.proof = exact_copy(manifest->bytes, manifest->len),
		.proof_len = manifest->len,
	};
	enum flowsig_counter verdict = FLOWSIG_MALFORMED;
	size_t allocations = platform.allocations;
	struct flowsig_receiver before;
	struct flowsig_claim claim;

	memcpy(&before, &link->receiver, sizeof(before));
	if (link_claim(link, &claim, &carrier)) {
		verdict = flowsig_message_check(&claim, &link->receiver);
		link->checks += claim.signature_checked;
	}
	assert_false(memcmp(&before, &link->receiver, sizeof(before)));
	assert_int_equal(platform.allocations, allocations);
	if (verdict == FLOWSIG_VERIFIED)
		verdict = flowsig_message_accept(&claim, &link->receiver);
	free(carrier.proof);
	return verdict;
}

static enum flowsig_counter look_for(struct link *link, const struct packet *packet,
				     const u64 *block, unsigned int tries)
{
	static u8 digest[FLOWSIG_HASH_LEN];
	enum flowsig_counter verdict;

	flowsig_datagram_digest(digest, &packet->out.datagram, link->session.unbound);
	search = (struct flowsig_search){
		.session = &link->session,
		.terms = link->terms,
		.digest = digest,
		.block = block,
		.tries = tries,
	};
	verdict = flowsig_manifest_guess(&search, &link->receiver) ?
		  FLOWSIG_VERIFIED : flowsig_manifest_search(&search, &link->receiver);
	link->lost += search.lost;
	return verdict;
}

#define assert_manifest(link, manifest, verdict) \
	assert_int_equal(receive_manifest(link, manifest), FLOWSIG_##verdict)
#define assert_packet(link, packet, verdict) \
	assert_int_equal(look_for(link, packet, NULL, FLOWSIG_MANIFEST_TRIES), FLOWSIG_##verdict)

static void packets_verify_once_in_any_order_for_one_signature(void **state)
{
	static unsigned int order[FLOWSIG_MAX_BLOCK_SIZE];

	for (unsigned int count = 1; count <= FLOWSIG_MAX_BLOCK_SIZE; count += count / 2 + 1) {
		struct link *link = link_new(&flowsig_manifest, 0, count);
		struct manifest manifest;
		struct packet *packets = send(link, &manifest, count, 0);

		assert_int_equal(manifest.len, ENTRIES_AT + 16 * count);
		assert_packet(link, packets, UNSIGNED);
		assert_manifest(link, &manifest, VERIFIED);
		for (unsigned int i = 0; i < count; i++)
			order[i] = i;
		shuffle(order, count);
		for (unsigned int i = 0; i < count; i++) {
			assert_int_equal(packets[order[i]].proof_len, 0);
			assert_packet(link, packets + order[i], VERIFIED);
			assert_int_equal(search.first_of_block, !i);
			assert_manifest(link, &manifest, REPLAYED);
			assert_packet(link, packets + order[i], REPLAYED);
		}
		assert_int_equal(link->checks, 1);
		assert_int_equal(link->lost, 0);
		link_free(link);
	}
}

static void a_payload_verifies_as_often_as_it_was_sent(void **state)
{
	enum { BLOCKS = 12, COUNT = 9, KINDS = 5 };
	struct link *link = link_new(&flowsig_manifest, 0, BLOCKS * COUNT);
	unsigned int unused[KINDS] = { 0 };
	struct manifest manifest;

	for (unsigned int block = 0; block < BLOCKS; block++) {
		struct packet *packets = send(link, &manifest, COUNT, KINDS);

		assert_manifest(link, &manifest, VERIFIED);
		for (unsigned int i = 0; i < COUNT; i++)
			unused[packets[i].payload[3]]++;
		for (unsigned int i = random_below(3 * COUNT); i; i--) {
			const struct packet *packet = link->packets + random_below(link->sent);
			unsigned int *left = &unused[packet->payload[3]];

			assert_int_equal(look_for(link, packet, NULL, BLOCKS) == FLOWSIG_VERIFIED,
					 *left > 0);
			*left -= *left > 0;
			assert_manifest(link, &manifest, REPLAYED);
		}
	}
	link_free(link);
}

static void a_manifest_that_left_the_cache_refills_nothing(void **state)
{
	struct link *link = link_new(&flowsig_manifest, 0, 2);
	struct manifest manifest;
	struct packet *packets = send(link, &manifest, 2, 0);

	assert_manifest(link, &manifest, VERIFIED);
	assert_packet(link, packets, VERIFIED);
	flowsig_cache_clear(&link->receiver.cache);
	assert_manifest(link, &manifest, VERIFIED);
	assert_int_equal(link->receiver.cache.newest->unseen, 1);
	assert_packet(link, packets, REPLAYED);
	assert_packet(link, packets + 1, VERIFIED);
	flowsig_cache_clear(&link->receiver.cache);
	assert_manifest(link, &manifest, REPLAYED);
	assert_int_equal(link->checks, 2);
	link_free(link);
}

/* Two CPUs can each check a copy before the stream exists. */
static void of_two_copies_checked_together_one_is_kept(void **state)
{
	struct link *link = link_new(&flowsig_manifest, 0, 2);
	struct flowsig_claim claims[2];
	struct manifest manifest;
	struct packet carrier = *send(link, &manifest, 2, 0);
	u8 digest[FLOWSIG_HASH_LEN];

	carrier.proof = manifest.bytes;
	carrier.proof_len = manifest.len;
	for (int i = 0; i < 2; i++) {
		assert_true(link_claim(link, &claims[i], &carrier));
		assert_int_equal(flowsig_message_check(&claims[i], NULL), FLOWSIG_VERIFIED);
		link->checks++;
	}
	assert_int_equal(flowsig_message_accept(&claims[0], &link->receiver), FLOWSIG_VERIFIED);
	assert_int_equal(flowsig_message_accept(&claims[1], &link->receiver), FLOWSIG_REPLAYED);

	assert_int_equal(claims->port, get_unaligned_be16(manifest.ends.port));
	flowsig_datagram_digest(digest, &manifest.packets[1].out.datagram, false);
	assert_true(flowsig_manifest_lists(claims, digest, &(struct flowsig_matches){}));
	digest[31] ^= 1;
	assert_false(flowsig_manifest_lists(claims, digest, &(struct flowsig_matches){}));
	link_free(link);
}

static void no_flipped_bit_or_other_size_verifies_or_spoils(void **state)
{
	struct link *link = link_new(&flowsig_manifest, 0, 3);
	struct manifest manifest = { 0 }, altered;
	struct packet *packets = send(link, &manifest, 3, 0);

	/* A manifest's second level is checked even for a flow that stops at the first. */
	link->terms.level = 1;
	for (size_t bit = 0; bit < 8 * manifest.len; bit++) {
		altered = manifest;
		altered.bytes[bit / 8] ^= 1 << bit % 8;
		assert_int_not_equal(receive_manifest(link, &altered), FLOWSIG_VERIFIED);
	}
	altered = manifest;
	for (altered.len = 0; altered.len <= manifest.len + FLOWSIG_NODE_LEN; altered.len++)
		if (altered.len != manifest.len)
			assert_manifest(link, &altered, MALFORMED);
	assert_packet(link, packets, UNSIGNED);
	assert_manifest(link, &manifest, VERIFIED);
	assert_packet(link, packets, VERIFIED);
	link_free(link);
}

static void a_signature_does_not_excuse_bad_fields(void **state)
{
	static const struct {
		u8 kind;
		u16 count, entries;
		u64 block;
		enum flowsig_counter verdict;
	} cases[] = {
		{ 4, 1024, 1024, U64_MAX - 1024, FLOWSIG_VERIFIED },
		{ 4, 1024, 1024, U64_MAX - 1023, FLOWSIG_MALFORMED },
		{ 4, 1025, 1025, 0, FLOWSIG_MALFORMED },
		{ 4, 0, 0, 0, FLOWSIG_MALFORMED },
		{ 4, 2, 1, 0, FLOWSIG_MALFORMED },
		{ 4, 1, 2, 0, FLOWSIG_MALFORMED },
		{ 1, 1, 1, 0, FLOWSIG_MALFORMED },
	};
	struct link *link = link_new(&flowsig_tree, 2, 1);
	struct manifest manifest = { 0 };

	send(link, &manifest, 1, 0);
	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		manifest.bytes[KIND_AT] = cases[i].kind;
		put_unaligned_be16(cases[i].count, manifest.bytes + COUNT_AT);
		put_unaligned_be64(cases[i].block, manifest.bytes + BLOCK_AT);
		manifest.len = ENTRIES_AT + cases[i].entries * FLOWSIG_NODE_LEN;
		sign(link, &manifest);
		assert_int_equal(receive_manifest(link, &manifest), cases[i].verdict);
		link_forget(link);
	}
	link_free(link);
}

static void every_byte_of_an_entry_must_match(void **state)
{
	for (int wide = 0; wide < 2; wide++) {
		struct link *link = link_new(&flowsig_manifest, 0, 2);
		struct manifest manifest, altered;
		struct packet *packets;

		link->session.wide = wide;
		packets = send(link, &manifest, 2, 0);
		assert_int_equal(manifest.len, ENTRIES_AT + (wide ? 64 : 32));
		for (size_t at = 0; at < flowsig_node_len(&link->session); at++) {
			altered = manifest;
			altered.bytes[ENTRIES_AT + at] ^= 1;
			sign(link, &altered);
			assert_manifest(link, &altered, VERIFIED);
			assert_packet(link, &packets[0], UNSIGNED);
			assert_packet(link, &packets[1], VERIFIED);
			link_forget(link);
		}
		link_free(link);
	}
}

static void endpoints_are_bound_unless_the_session_says_not(void **state)
{
	for (int unbound = 0; unbound < 2; unbound++) {
		struct link *link = link_new(&flowsig_manifest, 0, 1);
		struct manifest manifest;

		link->session.unbound = unbound;
		send(link, &manifest, 1, 0);
		for (size_t at = 0; at < sizeof(manifest.ends); at++) {
			struct packet packet = *manifest.packets;
			struct manifest moved = manifest;

			((u8 *)&moved.ends)[at] ^= 1;
			packet.out.datagram.ends = moved.ends;
			/* The control packet's own ports are not those of the data. */
			assert_int_equal(receive_manifest(link, &moved),
					 unbound || at >= 32 ? FLOWSIG_VERIFIED : FLOWSIG_FORGED);
			link_forget(link);
			assert_manifest(link, &manifest, VERIFIED);
			assert_int_equal(look_for(link, &packet, NULL, 1),
					 unbound ? FLOWSIG_VERIFIED : FLOWSIG_UNSIGNED);
			link_forget(link);
		}
		link_free(link);
	}
}

static void time_is_checked_for_the_manifest_and_again_per_packet(void **state)
{
	struct link *link = link_new(&flowsig_manifest, 0, 1);
	struct manifest manifest;
	struct packet *packet = send(link, &manifest, 1, 0);

	link->terms.latest = link->now - 1;
	assert_manifest(link, &manifest, STALE);
	assert_int_equal(link->checks, 0);
	link->terms.latest = link->now;
	assert_manifest(link, &manifest, VERIFIED);
	link->terms.earliest = link->now + 1;
	assert_packet(link, packet, STALE);
	link->terms.earliest = link->now;
	assert_packet(link, packet, VERIFIED);
	link_free(link);
}

static void a_search_is_bounded_and_starts_where_it_is_told(void **state)
{
	struct link *link = link_new(&flowsig_manifest, 0, 2 * (FLOWSIG_MANIFEST_TRIES + 3));
	const u64 second = link->sender.sequence + 2;
	struct manifest manifest;

	while (link->sent < link->room) {
		send(link, &manifest, 2, 0);
		assert_manifest(link, &manifest, VERIFIED);
	}
	assert_packet(link, link->packets + 4, UNSIGNED);
	assert_int_equal(search.tries, 0);
	assert_packet(link, link->packets + 6, VERIFIED);
	assert_int_equal(look_for(link, link->packets + 2, NULL, 0), FLOWSIG_UNSIGNED);
	assert_int_equal(look_for(link, link->packets + 2, &second, 0), FLOWSIG_VERIFIED);
	assert_int_equal(look_for(link, link->packets + link->sent - 1, NULL, 0), FLOWSIG_VERIFIED);
	link_free(link);
}

/* As after a pause, or when other streams on the path have used up the tries. */
static void packets_in_order_need_no_tries_however_far_behind(void **state)
{
	struct link *link = link_new(&flowsig_manifest, 0, 2 * 3 * FLOWSIG_MANIFEST_TRIES);
	struct manifest manifest;

	while (link->sent < link->room) {
		send(link, &manifest, 2, 0);
		assert_manifest(link, &manifest, VERIFIED);
	}
	for (size_t i = 0; i < link->sent; i++)
		if (i % 3 != 2)
			assert_int_equal(look_for(link, link->packets + i, NULL, 0),
					 FLOWSIG_VERIFIED);
	link_free(link);
}

static void a_new_stream_has_memory_when_old_ones_have_grown(void **state)
{
	struct link *link = link_new(&flowsig_manifest, 0, 2 * 32);
	struct flowsig_budget *budget = link->receiver.cache.budget;
	struct manifest manifest;

	budget->limit = 16 * 1024;
	budget->reserve = 8 * 1024;
	while (link->sent < link->room) {
		send(link, &manifest, 2, 0);
		assert_manifest(link, &manifest, VERIFIED);
	}
	assert_int_equal(atomic64_read(&budget->used), 8 * 1024);

	flowsig_cache_clear(&link->receiver.cache);
	atomic64_add_return(8 * 1024, &budget->used);
	assert_manifest(link, &manifest, VERIFIED);
	atomic64_sub(8 * 1024, &budget->used);
	link_free(link);
}

static void trees_and_manifests_are_not_interchangeable(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, 6);
	struct manifest manifest;
	struct packet *listed = send(link, &manifest, 2, 0), *tree = link_send(link, 4), posing;
	struct flowsig_block *block;

	assert_verdict(link, tree, VERIFIED);
	assert_manifest(link, &manifest, VERIFIED);
	posing = tree[1];
	posing.proof = exact_copy(posing.proof, posing.proof_len);
	memcpy(posing.proof + BLOCK_AT, manifest.bytes + BLOCK_AT, 8);
	assert_verdict(link, &posing, FORGED);
	free(posing.proof);

	/* What a tree's block holds is never read as entries, even if it could pass for them. */
	block = link->receiver.cache.oldest;
	block->kind = FLOWSIG_KIND_TREE;
	assert_packet(link, listed, UNSIGNED);
	block->kind = FLOWSIG_KIND_MANIFEST;
	assert_packet(link, listed, VERIFIED);

	link->session.scheme = &flowsig_manifest;
	posing.proof = manifest.bytes;
	posing.proof_len = manifest.len;
	assert_verdict(link, &posing, MALFORMED);
	link_free(link);
}

static void failures_lose_no_number_and_a_later_copy_serves(void **state)
{
	struct link *link = link_new(&flowsig_manifest, 0, 2);
	const u64 sequence = link->sender.sequence;
	struct manifest manifest;

	link->sign_error = -EAGAIN;
	assert_int_equal(try_send(link, &manifest, 2, 0), -EAGAIN);
	assert_int_equal(copies + link->sent, 0);
	assert_int_equal(link->sender.sequence, sequence);
	link->sign_error = 0;
	send(link, &manifest, 2, 0);

	platform.fail_in = 1;
	assert_manifest(link, &manifest, UNVERIFIABLE);
	assert_manifest(link, &manifest, VERIFIED);
	assert_packet(link, manifest.packets, VERIFIED);
	link_free(link);
}

static void each_manifest_has_a_new_salt(void **state)
{
	struct link *link = link_new(&flowsig_manifest, 0, 2);
	struct manifest first, second;

	send(link, &first, 1, 1);
	link->sender.sequence--;
	send(link, &second, 1, 1);
	assert_memory_not_equal(first.bytes + SALT_AT, second.bytes + SALT_AT, 8);
	assert_memory_not_equal(first.bytes + SALT_AT + 8, second.bytes + SALT_AT + 8, 8);
	assert_memory_not_equal(first.bytes + ENTRIES_AT, second.bytes + ENTRIES_AT, 16);
	link_free(link);
}

static void capacity_is_the_most_that_fits_from_8_to_1024(void **state)
{
	struct link *link = link_new(&flowsig_manifest, 0, 1);

	for (size_t room = 0; room <= U16_MAX; room++) {
		size_t count = flowsig_manifest_capacity(&link->session, room);

		assert_true(count >= 8 && count <= 1024);
		assert_true(count == 8 || 4 + ENTRIES_AT + 16 * count <= room);
		assert_true(count == 1024 || 4 + ENTRIES_AT + 16 * (count + 1) > room);
	}
	link_free(link);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(packets_verify_once_in_any_order_for_one_signature),
		unit_test_case(a_payload_verifies_as_often_as_it_was_sent),
		unit_test_case(a_manifest_that_left_the_cache_refills_nothing),
		unit_test_case(of_two_copies_checked_together_one_is_kept),
		unit_test_case(no_flipped_bit_or_other_size_verifies_or_spoils),
		unit_test_case(a_signature_does_not_excuse_bad_fields),
		unit_test_case(every_byte_of_an_entry_must_match),
		unit_test_case(endpoints_are_bound_unless_the_session_says_not),
		unit_test_case(time_is_checked_for_the_manifest_and_again_per_packet),
		unit_test_case(a_search_is_bounded_and_starts_where_it_is_told),
		unit_test_case(packets_in_order_need_no_tries_however_far_behind),
		unit_test_case(a_new_stream_has_memory_when_old_ones_have_grown),
		unit_test_case(trees_and_manifests_are_not_interchangeable),
		unit_test_case(failures_lose_no_number_and_a_later_copy_serves),
		unit_test_case(each_manifest_has_a_new_salt),
		unit_test_case(capacity_is_the_most_that_fits_from_8_to_1024),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
