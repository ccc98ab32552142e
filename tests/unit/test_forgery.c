// SPDX-License-Identifier: GPL-2.0
/* Packets that must be refused, and must leave the genuine ones unharmed. */
#include "link.h"
#include "proto/session/effs_keygen.h"

static struct flowsig_key *effs_key;

static int make_key(void **state)
{
	struct flowsig_key_source source;
	const char *error;
	int err;

	if (platform_reset(state) || flowsig_effs_keygen(&source, 2048, 1))
		return -1;
	err = flowsig_effs.import(&effs_key, &source, &error);
	flowsig_key_source_free(&source);
	return err;
}

static int free_key(void **state)
{
	flowsig_effs.free(effs_key);
	return 0;
}

static void expect_flips_refused(struct link *link, struct packet *packet, void *bytes, size_t len)
{
	for (u8 *byte = bytes; len--; byte++) {
		u8 bit = 1 << random_below(8);
		bool may_misparse = bytes == packet->proof && byte < packet->proof + SIGNATURE_AT;
		enum flowsig_counter verdict;

		*byte ^= bit;
		verdict = link_receive(link, packet);
		*byte ^= bit;
		assert_int_not_equal(verdict, FLOWSIG_VERIFIED);
		if (!may_misparse)
			assert_int_equal(verdict, FLOWSIG_FORGED);
	}
}

static void expect_only_the_genuine(struct link *link, struct packet *packet)
{
	struct flowsig_datagram *datagram = &packet->out.datagram;
	struct packet other = *packet;

	expect_flips_refused(link, packet, packet->proof, packet->proof_len);
	expect_flips_refused(link, packet, packet->payload, datagram->len);
	expect_flips_refused(link, packet, &datagram->ends, sizeof(datagram->ends));
	for (size_t len = 0; len <= MAX_PAYLOAD; len++) {
		other.out.datagram.len = len;
		if (len != datagram->len)
			assert_verdict(link, &other, FORGED);
	}
	assert_verdict(link, packet, VERIFIED);
}

/* Each packet in turn meets a cold cache, and the rest meet every stage of a warm one. */
static void alter_a_block(const struct flowsig_scheme *scheme, unsigned int degree,
			  unsigned int count, struct flowsig_key *key)
{
	struct link *link = link_new(scheme, degree, count);
	struct packet *packets;
	unsigned int order[16];

	if (key)
		link->session.key = key;
	packets = link_send(link, count);
	for (unsigned int first = 0; first < count; first++) {
		for (unsigned int i = 0; i < count; i++)
			order[i] = (first + i) % count;
		shuffle(order + 1, count - 1);
		for (unsigned int i = 0; i < count; i++)
			expect_only_the_genuine(link, &packets[order[i]]);
		link_forget(link);
	}
	link_free(link);
}

static void no_byte_can_be_altered(void **state)
{
	alter_a_block(&flowsig_tree, 2, 1, NULL);
	alter_a_block(&flowsig_tree, 2, 8, NULL);
	alter_a_block(&flowsig_tree, 2, 13, NULL);
	alter_a_block(&flowsig_tree, 3, 11, NULL);
	alter_a_block(&flowsig_star, 1024, 6, NULL);
	alter_a_block(&flowsig_each, 0, 1, NULL);
	alter_a_block(&flowsig_tree, 2, 5, effs_key);
	alter_a_block(&flowsig_each, 0, 1, effs_key);
}

static void for_every_scheme(void (*check)(struct link *link, unsigned int count))
{
	for (unsigned int kind = FLOWSIG_KIND_TREE; kind <= FLOWSIG_KIND_EACH; kind++) {
		const struct flowsig_scheme *scheme = flowsig_scheme_by_kind(kind);
		struct link *link = link_new(scheme, scheme->min_degree, 100);

		check(link, min_t(unsigned int, scheme->max_block, 6));
		link_free(link);
	}
}

static void check_sizes(struct link *link, unsigned int count)
{
	const struct packet *packet = link_send(link, count);
	struct packet other = *packet;
	u8 padded[512] = {};

	memcpy(padded, packet->proof, packet->proof_len);
	for (other.proof_len = 0; other.proof_len <= sizeof(padded); other.proof_len++) {
		other.proof = exact_copy(padded, other.proof_len);
		if (other.proof_len != packet->proof_len)
			assert_verdict(link, &other, MALFORMED);
		free(other.proof);
	}
	for (unsigned int kind = 0; kind < 256; kind++) {
		packet->proof[KIND_AT] = kind;
		assert_int_equal(link_receive(link, packet), kind == link->session.scheme->kind ?
				 FLOWSIG_VERIFIED : FLOWSIG_MALFORMED);
	}
}

static void a_proof_of_another_size_or_kind_is_malformed(void **state)
{
	for_every_scheme(check_sizes);
}

/* Whatever the proof's length, so that the rule about size is not what refuses it. */
static void impossible_counts_and_indices_are_malformed(void **state)
{
	static const u16 fields[][2] = { { 0, 0 }, { 1, 1 }, { 4, 4 }, { 5, 5 }, { 4, 65535 },
					 { 1025, 0 }, { 1025, 1024 }, { 65535, 0 } };
	struct link *link = link_new(&flowsig_tree, 2, 4);
	struct packet other = *link_send(link, 4);
	u8 proof[PATH_AT + 20 * FLOWSIG_NODE_LEN] = {};

	other.proof = memcpy(proof, other.proof, other.proof_len);
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		put_unaligned_be16(fields[i][0], proof + COUNT_AT);
		put_unaligned_be16(fields[i][1], proof + INDEX_AT);
		for (other.proof_len = PATH_AT; other.proof_len <= sizeof(proof); other.proof_len++)
			assert_verdict(link, &other, MALFORMED);
	}
	link_free(link);
}

static void check_last_numbers(struct link *link, unsigned int count)
{
	const struct packet *packets;

	link->sender.sequence = U64_MAX - count + 1;
	assert_verdict(link, link_send(link, count), MALFORMED);
	link->sender.sequence = U64_MAX - count;
	packets = link_send(link, count);
	assert_verdict(link, &packets[count - 1], VERIFIED);
	assert_verdict(link, &packets[count - 1], REPLAYED);
}

static void sequence_numbers_do_not_wrap(void **state)
{
	for_every_scheme(check_last_numbers);
}

static void check_unbound(struct link *link, unsigned int count)
{
	struct packet *packet;

	link->session.unbound = true;
	packet = link_send(link, count);
	flowsig_random(&packet->out.datagram.ends, sizeof(struct flowsig_endpoints));
	expect_flips_refused(link, packet, packet->payload, packet->out.datagram.len);
	assert_verdict(link, packet, VERIFIED);
}

static void an_unbound_session_frees_the_endpoints_alone(void **state)
{
	for_every_scheme(check_unbound);
}

static void check_announcement(struct link *link, unsigned int count)
{
	const struct packet *packet = link_send(link, count);

	link->session.hash[FLOWSIG_HASH_LEN - 1] ^= 1;
	assert_verdict(link, packet, FORGED);
}

static void a_proof_fails_under_another_announcement_with_its_id_and_key(void **state)
{
	for_every_scheme(check_announcement);
}

static void expect_dated(struct link *link, unsigned int count, u64 time, bool fresh)
{
	unsigned int checks = link->checks;

	link->now = time;
	assert_int_equal(link_receive(link, link_send(link, count)),
			 fresh ? FLOWSIG_VERIFIED : FLOWSIG_STALE);
	assert_int_equal(link->checks, checks + fresh);
}

static void expect_span(struct link *link, unsigned int count, u64 first, u64 last)
{
	expect_dated(link, count, first - 1, false);
	expect_dated(link, count, last + 1, false);
	expect_dated(link, count, last, true);
	expect_dated(link, count, first, true);
	assert_int_equal(link->receiver.newest, last);
}

static void check_times(struct link *link, unsigned int count)
{
	expect_span(link, count, link->terms.earliest, link->terms.latest);
	link->terms.earliest = 0;
	link->terms.latest = U64_MAX;
	expect_span(link, count, link->session.not_before, link->session.not_after);
}

static void freshness_includes_its_ends_and_nothing_beyond(void **state)
{
	for_every_scheme(check_times);
}

static void a_cached_block_goes_stale_too(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, 2);
	const struct packet *packets = link_send(link, 2);

	assert_verdict(link, &packets[0], VERIFIED);
	link->terms.earliest = link->now + 1;
	assert_verdict(link, &packets[1], STALE);
	link_free(link);
}

/* With a salt known in advance, a 16-byte node would fall to 2^64 work. */
static void the_salt_is_drawn_whole_when_the_block_closes(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, 2);
	const struct packet *first = link_send(link, 1), *second;
	u8 drawn[FLOWSIG_SALT_LEN];

	link->sender.sequence--;
	second = link_send(link, 1);
	platform.random_state--;
	flowsig_random(drawn, sizeof(drawn));
	assert_memory_equal(second->proof + SALT_AT, drawn, sizeof(drawn));
	assert_memory_not_equal(first->proof + SALT_AT, drawn, sizeof(drawn));
	link_free(link);
}

/*
 * A leaf hashes endpoints, length and payload. In a star of four, the leaves
 * can be read as those if bytes 36 and 37 happen to be the length of the rest.
 */
static bool pose_as_leaf(struct packet *fake, const struct packet *packets)
{
	u8 leaves[4 * FLOWSIG_NODE_LEN];

	memcpy(leaves, packets[1].proof + PATH_AT, FLOWSIG_NODE_LEN);
	memcpy(leaves + FLOWSIG_NODE_LEN, packets[0].proof + PATH_AT, 3 * FLOWSIG_NODE_LEN);
	*fake = packets[0];
	memcpy(&fake->out.datagram.ends, leaves, 36);
	fake->out.datagram.len = sizeof(leaves) - 38;
	fake->out.datagram.payload = memcpy(fake->payload, leaves + 38, sizeof(leaves) - 38);
	return get_unaligned_be16(leaves + 36) == fake->out.datagram.len;
}

static void an_inner_node_cannot_pose_as_a_leaf(void **state)
{
	struct link *link = link_new(&flowsig_star, 1024, 4);
	u8 proof[PATH_AT];
	struct packet fake;

	/* Whoever chooses payloads needs about 2^16 blocks to get there. */
	while (!pose_as_leaf(&fake, link_send(link, 4)))
		while (link->sent)
			free(link->packets[--link->sent].proof);
	fake.proof = memcpy(proof, fake.proof, sizeof(proof));
	fake.proof_len = sizeof(proof);
	put_unaligned_be16(1, proof + COUNT_AT);
	assert_verdict(link, &fake, FORGED);
	assert_verdict(link, &link->packets[1], VERIFIED);
	assert_verdict(link, &fake, FORGED);
	link_free(link);
}

/* Were three leaves padded to four by repetition, the last packet would arrive twice. */
static void the_last_leaf_has_no_twin(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, 3);
	const struct packet *last = link_send(link, 3) + 2;
	u8 proof[PATH_AT + 2 * FLOWSIG_NODE_LEN];
	struct packet twin = *last;
	struct flowsig_claim claim;

	assert_true(link_claim(link, &claim, last));
	assert_int_equal(flowsig_claim_check(&claim, NULL), FLOWSIG_VERIFIED);
	link->checks++;
	twin.proof = memcpy(proof, last->proof, PATH_AT);
	twin.proof_len = sizeof(proof);
	memcpy(proof + PATH_AT, claim.nodes[0], FLOWSIG_NODE_LEN);
	memcpy(proof + PATH_AT + FLOWSIG_NODE_LEN, last->proof + PATH_AT, FLOWSIG_NODE_LEN);
	put_unaligned_be16(4, proof + COUNT_AT);
	put_unaligned_be16(3, proof + INDEX_AT);
	assert_verdict(link, &twin, FORGED);
	assert_verdict(link, last, VERIFIED);
	assert_verdict(link, &twin, FORGED);
	link_free(link);
}

/*
 * The walk from packet 1 ends at its cached leaf, so the rest of its path is
 * never hashed. The attacker puts there the node above a forged packet 2.
 */
static void an_unhashed_node_cannot_poison_the_cache(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, 4);
	struct packet *packets = link_send(link, 4), forged = packets[2], carrier = packets[1];
	struct flowsig_claim claim;

	forged.out.datagram.payload = (const u8 *)"forged";
	forged.out.datagram.len = 6;
	assert_true(link_claim(link, &claim, &forged));
	assert_int_equal(flowsig_claim_check(&claim, NULL), FLOWSIG_FORGED);
	link->checks++;
	carrier.proof = exact_copy(carrier.proof, carrier.proof_len);
	memcpy(carrier.proof + PATH_AT + FLOWSIG_NODE_LEN, claim.nodes[1], FLOWSIG_NODE_LEN);

	assert_verdict(link, &carrier, FORGED);
	assert_verdict(link, &forged, FORGED);
	assert_verdict(link, &packets[0], VERIFIED);
	assert_verdict(link, &carrier, FORGED);
	assert_verdict(link, &forged, FORGED);
	for (unsigned int i = 1; i < 4; i++)
		assert_verdict(link, &packets[i], VERIFIED);
	free(carrier.proof);
	link_free(link);
}

static void a_cached_signature_vouches_for_no_other_block(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, 8);
	struct packet *first = link_send(link, 4), *second = link_send(link, 4);

	assert_verdict(link, &first[0], VERIFIED);
	memcpy(second[0].proof + SIGNATURE_AT, first->proof + SIGNATURE_AT, 2 * MOCK_LEVEL_LEN);
	assert_verdict(link, &second[0], FORGED);
	memcpy(first[1].proof + BLOCK_AT, second->proof + BLOCK_AT, sizeof(u64));
	assert_verdict(link, &first[1], FORGED);
	assert_verdict(link, &second[1], VERIFIED);
	assert_verdict(link, &first[1], FORGED);
	link_free(link);
}

static void an_unchecked_level_is_neither_compared_nor_trusted(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, 8);
	struct packet *packets = link_send(link, 8);

	packets[0].proof[PATH_AT - 1] ^= 1;
	packets[2].proof[PATH_AT - 1] ^= 1;
	packets[3].proof[PATH_AT - 1] ^= 1;
	link->terms.level = 1;
	assert_verdict(link, &packets[0], VERIFIED);
	expect_flips_refused(link, &packets[1], packets[1].proof + SIGNATURE_AT, MOCK_LEVEL_LEN);
	assert_verdict(link, &packets[1], VERIFIED);
	assert_int_equal(link->checks, 1);

	link->terms.level = FLOWSIG_ALL_LEVELS;
	assert_verdict(link, &packets[2], FORGED);
	expect_only_the_genuine(link, &packets[4]);
	link_forget(link);

	link->terms.level = 1;
	assert_verdict(link, &packets[0], VERIFIED);
	link->terms.level = FLOWSIG_ALL_LEVELS;
	assert_verdict(link, &packets[1], VERIFIED);
	assert_verdict(link, &packets[2], FORGED);
	assert_verdict(link, &packets[5], VERIFIED);
	link->terms.level = 1;
	assert_verdict(link, &packets[3], VERIFIED);
	link->terms.level = FLOWSIG_ALL_LEVELS;
	assert_verdict(link, &packets[6], VERIFIED);
	assert_int_equal(link->checks, 2);
	assert_int_equal(link->mock_steps, 1);
	link_free(link);
}

/* The step checks only the new level, so the old one must be the one that was checked. */
static void a_step_up_rests_on_the_cached_level(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, 8);
	struct packet *packets = link_send(link, 4), *other = link_send(link, 4);

	link->terms.level = 1;
	assert_verdict(link, &packets[0], VERIFIED);
	link->terms.level = FLOWSIG_ALL_LEVELS;
	memcpy(packets[1].proof + SIGNATURE_AT, other->proof + SIGNATURE_AT, 2 * MOCK_LEVEL_LEN);
	assert_verdict(link, &packets[1], FORGED);
	link_free(link);
}

static void every_byte_of_a_wide_node_counts(void **state)
{
	for (unsigned int degree = 2; degree <= 3; degree++) {
		struct link *link = link_new(&flowsig_tree, degree, 7);
		struct packet *packets;

		link->session.wide = true;
		packets = link_send(link, 7);
		for (unsigned int i = 0; i < 7; i++)
			expect_only_the_genuine(link, &packets[i]);
		link_free(link);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(no_byte_can_be_altered),
		unit_test_case(a_proof_of_another_size_or_kind_is_malformed),
		unit_test_case(impossible_counts_and_indices_are_malformed),
		unit_test_case(sequence_numbers_do_not_wrap),
		unit_test_case(an_unbound_session_frees_the_endpoints_alone),
		unit_test_case(a_proof_fails_under_another_announcement_with_its_id_and_key),
		unit_test_case(freshness_includes_its_ends_and_nothing_beyond),
		unit_test_case(a_cached_block_goes_stale_too),
		unit_test_case(the_salt_is_drawn_whole_when_the_block_closes),
		unit_test_case(an_inner_node_cannot_pose_as_a_leaf),
		unit_test_case(a_step_up_rests_on_the_cached_level),
		unit_test_case(every_byte_of_a_wide_node_counts),
		unit_test_case(the_last_leaf_has_no_twin),
		unit_test_case(an_unhashed_node_cannot_poison_the_cache),
		unit_test_case(a_cached_signature_vouches_for_no_other_block),
		unit_test_case(an_unchecked_level_is_neither_compared_nor_trusted),
	};

	return cmocka_run_group_tests(tests, make_key, free_key);
}
