// SPDX-License-Identifier: GPL-2.0
/* Genuine packets: their format, and their delivery under loss, reordering and duplication. */
#include <openssl/sha.h>

#include "link.h"
#include "proto/session/effs_keygen.h"

static size_t write_binding(u8 *to, const struct link *link, const struct packet *packet)
{
	const struct flowsig_datagram *datagram = &packet->out.datagram;

	memset(to, 0, 36);
	if (!link->session.unbound)
		memcpy(to, &datagram->ends, 36);
	put_unaligned_be16(datagram->len, to + 36);
	memcpy(to + 38, datagram->payload, datagram->len);
	return 38 + datagram->len;
}

/* Nodes in @level, and the node itself, from the top down as docs/protocol.md defines them. */
static unsigned int width_of(const struct link *link, unsigned int level)
{
	return level ? DIV_ROUND_UP(width_of(link, level - 1), link->session.degree) : link->sent;
}

static void reference_node(u8 *out, const struct link *link, unsigned int level, unsigned int i)
{
	unsigned int degree = link->session.degree;
	size_t len = 68, size = link->session.wide ? 32 : 16;
	u8 input[68 + 32 * 1024], hash[32];

	memset(input, 0, len);
	input[0] = 1;
	memcpy(input + 1, link->packets->proof + 2, 20);
	memcpy(input + 21, link->packets->proof + SALT_AT, 16);
	input[64] = level > 0;
	input[65] = level;
	input[66] = i >> 8;
	input[67] = i;
	if (level) {
		unsigned int end = min_t(unsigned int, (i + 1) * degree, width_of(link, level - 1));

		for (unsigned int child = i * degree; child < end; child++, len += size)
			reference_node(input + len, link, level - 1, child);
	} else {
		len += write_binding(input + len, link, &link->packets[i]);
	}
	memcpy(out, SHA256(input, len, hash), size);
}

static void expect_header(const struct link *link, const u8 *proof, u64 block)
{
	assert_int_equal(proof[0], 1);
	assert_int_equal(proof[KIND_AT], link->session.scheme->kind);
	assert_memory_equal(proof + 2, link->session.hash, 8);
	assert_int_equal(get_unaligned_be32(proof + 10), link->sender.stream);
	assert_int_equal(get_unaligned_be64(proof + BLOCK_AT), block);
	assert_int_equal(get_unaligned_be64(proof + TIME_AT), link->now);
}

static void expect_signed(const struct link *link, size_t fields, const u8 *root, size_t root_len)
{
	u8 input[128] = { 2 }, hash[32];

	memcpy(input + 1, link->session.hash, 32);
	memcpy(input + 33, link->packets->proof, fields);
	memcpy(input + 33 + fields, root, root_len);
	assert_memory_equal(SHA256(input, 33 + fields + root_len, hash), link->signed_digest, 32);
}

static void expect_tree(const struct link *link, unsigned int index)
{
	const struct packet *packet = &link->packets[index];
	unsigned int degree = link->session.degree, level;
	const u8 *path = packet->proof + PATH_AT;
	size_t size = link->session.wide ? 32 : 16;
	u8 node[32];

	expect_header(link, packet->proof, link->sender.sequence - link->sent);
	assert_int_equal(get_unaligned_be16(packet->proof + COUNT_AT), link->sent);
	assert_int_equal(get_unaligned_be16(packet->proof + INDEX_AT), index);
	for (level = 0; width_of(link, level) > 1; level++, index /= degree) {
		for (unsigned int i = 0; i < width_of(link, level); i++) {
			if (i == index || i / degree != index / degree)
				continue;
			reference_node(node, link, level, i);
			assert_memory_equal(path, node, size);
			path += size;
		}
	}
	assert_ptr_equal(path, packet->proof + packet->proof_len);
	reference_node(node, link, level, 0);
	expect_signed(link, 48, node, size);
}

static void trees_follow_the_specification(void **state)
{
	static const unsigned int counts[] = { 1, 2, 3, 5, 8, 9, 27, 64, 100, 1023, 1024 };
	static const unsigned int degrees[] = { 2, 3, 4, 7, 32, 1024 };

	for (size_t c = 0; c < ARRAY_SIZE(counts); c++) {
		for (size_t d = 0; d < ARRAY_SIZE(degrees); d++) {
			struct link *link = link_new(degrees[d] == 1024 ? &flowsig_star :
						     &flowsig_tree, degrees[d], counts[c]);

			link->session.unbound = (c + d) % 2;
			link->session.wide = (c + d) % 3 == 0;
			link_send(link, counts[c]);
			expect_tree(link, random_below(counts[c]));
			expect_tree(link, counts[c] - 1);
			link_free(link);
		}
	}
}

static void each_follows_the_specification(void **state)
{
	for (int unbound = 0; unbound < 2; unbound++) {
		struct link *link = link_new(&flowsig_each, 0, 1);
		u8 input[39 + MAX_PAYLOAD] = { 3 }, hash[32];
		const struct packet *packet;

		link->session.unbound = unbound;
		packet = link_send(link, 1);
		assert_int_equal(packet->proof_len, 30 + 2 * MOCK_LEVEL_LEN);
		expect_header(link, packet->proof, link->sender.sequence - 1);
		SHA256(input, 1 + write_binding(input + 1, link, packet), hash);
		expect_signed(link, 30, hash, 32);
		link_free(link);
	}
}

/* Sends one block, and receives up to @sample of its packets in random order. */
static void round_trip(unsigned int degree, unsigned int count, unsigned int sample)
{
	struct link *link = link_new(&flowsig_tree, degree, count);
	const struct packet *packets = link_send(link, count);
	unsigned int order[FLOWSIG_MAX_BLOCK_SIZE];
	size_t longest = 0;

	for (unsigned int i = 0; i < count; i++) {
		longest = max_t(size_t, longest, packets[i].proof_len);
		order[i] = i;
	}
	assert_int_equal(longest, flowsig_tree.proof_len(&link->session, count));
	assert_true(longest <= FLOWSIG_MAX_PROOF);
	shuffle(order, count);
	for (unsigned int i = 0; i < count && i < sample; i++)
		assert_verdict(link, &packets[order[i]], VERIFIED);
	assert_int_equal(link->checks, 1);
	link_free(link);
}

static void every_small_tree_verifies(void **state)
{
	for (unsigned int count = 1; count <= 40; count++)
		for (unsigned int degree = 2; degree <= count + 1; degree++)
			round_trip(degree, count, count);
}

static void every_count_verifies(void **state)
{
	for (unsigned int count = 1; count <= FLOWSIG_MAX_BLOCK_SIZE; count++)
		round_trip(2, count, 16);
}

/* A block just wider than its degree has both a full group and a short one. */
static void every_degree_verifies(void **state)
{
	for (unsigned int degree = 2; degree <= FLOWSIG_MAX_BLOCK_SIZE; degree++)
		round_trip(degree, min_t(unsigned int, degree + 1 + degree % 3, 1024), 4);
}

#define STREAM_LEN 600

/* Loses up to half of a stream, repeats some of the rest, and shuffles it all. */
static void cross_a_bad_network(struct link *link)
{
	unsigned int largest = min_t(unsigned int, link->session.scheme->max_block, 70);
	unsigned int order[3 * STREAM_LEN], block_of[STREAM_LEN] = {}, loss = random_below(51);
	unsigned int arrivals = 0, blocks = 0, delivered = 0, lowest = STREAM_LEN, highest = 0;
	bool seen[STREAM_LEN] = {}, block_seen[STREAM_LEN] = {};

	link->session.wide = !random_below(4);
	while (link->sent < STREAM_LEN) {
		unsigned int first = link->sent, count = 1 + random_below(largest);

		link_send(link, min_t(unsigned int, count, STREAM_LEN - first));
		for (unsigned int i = first; i < link->sent; i++)
			block_of[i] = first;
	}
	for (unsigned int i = 0; i < STREAM_LEN; i++)
		for (u32 copies = random_below(100) < loss ? 0 : 1 + random_below(3); copies--;)
			order[arrivals++] = i;
	shuffle(order, arrivals);

	for (unsigned int at = 0; at < arrivals; at++) {
		unsigned int i = order[at];

		assert_int_equal(link_receive(link, &link->packets[i]),
				 seen[i] ? FLOWSIG_REPLAYED : FLOWSIG_VERIFIED);
		delivered += !seen[i];
		blocks += !block_seen[block_of[i]];
		seen[i] = true;
		block_seen[block_of[i]] = true;
		lowest = min_t(unsigned int, lowest, i);
		highest = max_t(unsigned int, highest, i);
		assert_int_equal(link->checks, blocks);
		assert_int_equal(link->lost, highest - lowest + 1 - delivered);
	}
	link_free(link);
}

static void what_arrives_is_delivered_once_for_one_check_a_block(void **state)
{
	for (int round = 0; round < 20; round++) {
		cross_a_bad_network(link_new(&flowsig_tree, 2, STREAM_LEN));
		cross_a_bad_network(link_new(&flowsig_tree, 3 + random_below(14), STREAM_LEN));
		cross_a_bad_network(link_new(&flowsig_star, 1024, STREAM_LEN));
		cross_a_bad_network(link_new(&flowsig_each, 0, STREAM_LEN));
	}
}

static void the_same_holds_under_effs(void **state)
{
	struct flowsig_key_source source;
	struct flowsig_key *key;
	const char *error;

	assert_int_equal(flowsig_effs_keygen(&source, 2048, 2), 0);
	assert_int_equal(flowsig_effs.import(&key, &source, &error), 0);
	for (unsigned int round = 0; round < 4; round++) {
		struct link *link = round < 2 ? link_new(&flowsig_tree, 2, STREAM_LEN) :
						link_new(&flowsig_each, 0, STREAM_LEN);

		link->session.key = key;
		link->terms.level = round % 2;
		cross_a_bad_network(link);
	}
	flowsig_effs.free(key);
	flowsig_key_source_free(&source);
}

static void effs_steps_up_from_one_level_to_two(void **state)
{
	struct link *link = link_new(&flowsig_tree, 2, 4);
	struct flowsig_key_source source;
	struct packet *packets;
	const char *error;

	assert_int_equal(flowsig_effs_keygen(&source, 2048, 2), 0);
	assert_int_equal(flowsig_effs.import(&link->session.key, &source, &error), 0);
	packets = link_send(link, 4);
	link->terms.level = 1;
	assert_verdict(link, &packets[0], VERIFIED);
	link->terms.level = FLOWSIG_ALL_LEVELS;
	for (size_t at = 0; at < link->session.key->signature_len; at++) {
		packets[1].proof[SIGNATURE_AT + at] ^= 1;
		assert_verdict(link, &packets[1], FORGED);
		packets[1].proof[SIGNATURE_AT + at] ^= 1;
	}
	link->checks = 0;
	for (unsigned int i = 1; i < 4; i++)
		assert_verdict(link, &packets[i], VERIFIED);
	assert_int_equal(link->checks, 1);
	flowsig_effs.free(link->session.key);
	flowsig_key_source_free(&source);
	link_free(link);
}

static void a_key_that_cannot_sign_costs_no_packet_or_number(void **state)
{
	for (unsigned int kind = FLOWSIG_KIND_TREE; kind <= FLOWSIG_KIND_EACH; kind++) {
		const struct flowsig_scheme *scheme = flowsig_scheme_by_kind(kind);
		unsigned int count = min_t(unsigned int, scheme->max_block, 5);
		struct link *link = link_new(scheme, scheme->min_degree, count);
		u64 sequence = link->sender.sequence;

		link->sign_error = -EAGAIN;
		assert_int_equal(link_try_send(link, count), -EAGAIN);
		link->sign_error = -EIO;
		assert_int_equal(link_try_send(link, count), -EIO);
		assert_int_equal(link->sent, 0);
		assert_int_equal(link->sender.sequence, sequence);
		assert_int_equal(link->sender.blocks, 0);

		link->sign_error = 0;
		assert_verdict(link, link_send(link, count), VERIFIED);
		assert_int_equal(link->sender.sequence, sequence + count);
		assert_int_equal(link->sender.blocks, 1);
		link_free(link);
	}
}

/* Two CPUs may each check a packet of a stream that has no receiver yet. */
static void checks_made_without_a_receiver_are_accepted_once(void **state)
{
	static const unsigned int picks[] = { 0, 5, 0 };
	struct link *link = link_new(&flowsig_tree, 2, 8);
	const struct packet *packets = link_send(link, 8);
	struct flowsig_claim claims[ARRAY_SIZE(picks)];

	for (size_t i = 0; i < ARRAY_SIZE(picks); i++) {
		assert_true(link_claim(link, &claims[i], &packets[picks[i]]));
		assert_int_equal(flowsig_claim_check(&claims[i], NULL), FLOWSIG_VERIFIED);
		link->checks += claims[i].signature_checked;
	}
	for (size_t i = 0; i < ARRAY_SIZE(picks); i++)
		assert_int_equal(flowsig_claim_accept(&claims[i], &link->receiver),
				 i < 2 ? FLOWSIG_VERIFIED : FLOWSIG_REPLAYED);
	assert_int_equal(link->receiver.cache.count, 1);
	for (unsigned int i = 0; i < 8; i++)
		assert_int_equal(link_receive(link, &packets[i]),
				 i % 5 ? FLOWSIG_VERIFIED : FLOWSIG_REPLAYED);
	assert_int_equal(link->checks, ARRAY_SIZE(picks));
	link_free(link);
}

static void schemes_are_listed_with_their_degrees(void **state)
{
	static const char *const names[] = { "tree", "star", "each" };

	for (unsigned int i = 0; i < ARRAY_SIZE(names); i++)
		assert_int_equal(flowsig_scheme_by_name(names[i])->kind, i + 1);
	assert_null(flowsig_scheme_by_name("tre"));
	assert_null(flowsig_scheme_by_kind(0));
	assert_null(flowsig_scheme_by_kind(FLOWSIG_KIND_ANNOUNCEMENT));
	for (unsigned int degree = 0; degree <= 1025; degree++) {
		assert_int_equal(flowsig_scheme_takes_degree(&flowsig_tree, degree),
				 degree >= 2 && degree <= 1024);
		assert_int_equal(flowsig_scheme_takes_degree(&flowsig_star, degree),
				 degree == 1024);
		assert_int_equal(flowsig_scheme_takes_degree(&flowsig_each, degree), degree == 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(trees_follow_the_specification),
		unit_test_case(each_follows_the_specification),
		unit_test_case(every_small_tree_verifies),
		unit_test_case(every_count_verifies),
		unit_test_case(every_degree_verifies),
		unit_test_case(what_arrives_is_delivered_once_for_one_check_a_block),
		unit_test_case(the_same_holds_under_effs),
		unit_test_case(effs_steps_up_from_one_level_to_two),
		unit_test_case(a_key_that_cannot_sign_costs_no_packet_or_number),
		unit_test_case(checks_made_without_a_receiver_are_accepted_once),
		unit_test_case(schemes_are_listed_with_their_degrees),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
