// SPDX-License-Identifier: GPL-2.0
/* Forgers and bad networks against SAIDA and the graphs. The host checks each delivery. */
#include "core/scheme/graph.h"
#include "core/scheme/shares.h"
#include "host.h"

static const struct setup saida = SAIDA(4, 8), emss = EMSS(2, 4, 1);
static const struct setup setups[] = {
	SAIDA(8, 16), EMSS(2, 5, 1), EMSS(2, 5, 3), AUGCHAIN(2, 4, 2), PIGGYBACK(4, 4, 1, 1),
};

/* A copy to tamper with, cut short or padded with zeros. It lasts until the next. */
static struct frame *resized(const struct frame *frame, size_t len)
{
	static struct frame copy;

	free(copy.proof);
	copy = *frame;
	copy.proof = calloc(1, len);
	copy.len = len;
	memcpy(copy.proof, frame->proof, min_t(size_t, len, frame->len));
	return &copy;
}

static struct frame *copy_of(const struct frame *frame)
{
	return resized(frame, frame->len);
}

static struct frame *changed(const struct frame *frame, size_t at, u8 to)
{
	struct frame *copy = copy_of(frame);

	copy->proof[at] = to;
	return copy;
}

static struct host *host_with(const struct setup *setup, unsigned int count)
{
	struct host *host = host_new(setup, 16);

	host_send(host, count);
	host_idle(host);
	return host;
}

/* Sends @message in @count leaves of a forger's tree, half of them riders on its own payloads. */
static enum flowsig_counter inject_tree(struct host *host, const u8 *message, size_t len,
					unsigned int needed, unsigned int count)
{
	static struct flowsig_scratch scratch;
	struct flowsig_spread spread = {
		.riders = host->link->session.scheme->graph ? 0 : count / 2,
		.per_carrier = 1,
		.needed = needed,
		.share_len = DIV_ROUND_UP(flowsig_coded_len(len), needed),
	};
	enum flowsig_counter verdict = FLOWSIG_PENDING;
	struct frame frame = *host->packets[0];
	struct flowsig_datagram datagram = { frame.ends, frame.payload, HOST_PAYLOAD_LEN };

	spread.carriers = count - spread.riders;
	frame.proof = scratch.proof;
	flowsig_random(frame.payload, sizeof(frame.payload));
	for (unsigned int i = 0; i < spread.riders; i++)
		flowsig_datagram_digest(scratch.deferred.digests[i], &datagram,
					host->link->session.unbound);
	flowsig_spread_encode(&spread, &scratch, message, len);
	for (unsigned int i = 0; i < needed; i++) {
		frame.control = i >= spread.riders;
		frame.len = flowsig_spread_write(scratch.proof, &spread, i);
		frame.len -= frame.control ? FLOWSIG_MAGIC_LEN : 0;
		frame.proof = scratch.proof + (frame.control ? FLOWSIG_MAGIC_LEN : 0);
		verdict = host_receive(host, &frame);
	}
	return verdict;
}

static void inject(struct host *host, const struct frame *near)
{
	struct frame *forged = copy_of(near);
	u8 message[FLOWSIG_HEADER_LEN + 200];

	switch (random_below(8)) {
	case 0:
		flowsig_random(forged->proof + FLOWSIG_HEADER_LEN,
			       forged->len - FLOWSIG_HEADER_LEN);
		flowsig_random(forged->payload, sizeof(forged->payload));
		break;
	case 1:
		forged->proof[random_below(forged->len)] ^= 1 << random_below(8);
		break;
	case 2:
		forged->payload[random_below(HOST_PAYLOAD_LEN)] ^= 1;
		forged->control = false;
		break;
	case 3:
		memcpy(forged->payload, host->packets[random_below(host->sent)]->payload,
		       HOST_PAYLOAD_LEN);
		break;
	case 4:
		((u8 *)&forged->ends)[random_below(sizeof(forged->ends))]++;
		break;
	case 5:
		forged->elsewhere = true;
		break;
	case 6:
		forged = resized(near, 1 + random_below(near->len + 40));
		break;
	default:
		flowsig_random(message, sizeof(message));
		memcpy(message, near->proof, FLOWSIG_HEADER_LEN);
		inject_tree(host, message, sizeof(message), 1 + random_below(4), 4);
		return;
	}
	host_receive(host, forged);
}

static void ten_forgeries_to_one_stop_nothing(void **state)
{
	for (unsigned int round = 0; round < 12 * ARRAY_SIZE(setups); round++) {
		struct host *host = host_new(&setups[round % ARRAY_SIZE(setups)], 16);
		unsigned int order[100], count = 0, loss = round % 4;
		bool quiet[HOST_MAX_PACKETS];

		host->link->session.unbound = round % 3 == 1;
		host->link->session.wide = round % 3 == 2;
		host_send(host, 17 + random_below(8));
		host_idle(host);
		for (unsigned int i = 0; i < 2 * host->frame_count; i++)
			if (i & 1 ? !random_below(5) : random_below(8) >= loss)
				order[count++] = i / 2;
		if (random_below(2))
			shuffle(order, count);
		for (unsigned int i = 0; i < count; i++)
			host_receive(host, &host->frames[order[i]]);
		assert_true(loss || host->deliveries == host->sent);
		memcpy(quiet, host->delivered[0], sizeof(quiet));

		host_forget(host);
		for (unsigned int i = 0; i < count; i++) {
			for (unsigned int j = 0; j < 10; j++)
				inject(host, &host->frames[order[j & 1 ? i : random_below(count)]]);
			host_receive(host, &host->frames[order[i]]);
		}
		for (unsigned int i = 0; i < host->sent; i++)
			assert_true(host->delivered[0][i] || !quiet[i]);
		host_free(host);
	}
}

/* In a plain erasure code, one such share would spoil the block. */
static void a_changed_packet_neither_counts_nor_spoils(void **state)
{
	struct host *host = host_with(&saida, 8);
	const struct frame *last = host->packets[3];

	for (unsigned int i = 4; i < 7; i++)
		assert_heard(host, host->packets[i], PENDING);
	assert_heard(host, host->packets[4], REPLAYED);
	for (size_t at = 0; at < last->len + HOST_PAYLOAD_LEN; at++) {
		struct frame *forged = copy_of(last);

		*(at < last->len ? forged->proof + at : forged->payload + at - last->len) ^= 1;
		host_receive(host, forged);
		assert_int_equal(host->link->checks, 0);
	}
	assert_heard(host, last, VERIFIED);
	assert_int_equal(host->deliveries, 4);
	host_free(host);
}

/* The sender's scratch still holds the shares of its last block. */
static size_t last_manifest(struct host *host, u8 *manifest)
{
	size_t len = get_unaligned_be16(host_work.scratch.deferred.shares);

	memcpy(manifest, host->packets[0]->proof, FLOWSIG_HEADER_LEN);
	manifest[KIND_AT] = FLOWSIG_KIND_MANIFEST;
	memcpy(manifest + FLOWSIG_HEADER_LEN, host_work.scratch.deferred.shares + 2, len);
	return FLOWSIG_HEADER_LEN + len;
}

static void a_manifest_from_a_forger_helps_only_genuine_packets(void **state)
{
	struct host *host = host_with(&saida, 8);
	u8 manifest[400];
	struct frame whole = { .ends = host->packets[0]->ends, .control = true, .proof = manifest };

	whole.len = last_manifest(host, manifest);
	for (unsigned int round = 0; round < 2; round++) {
		host_forget(host);
		for (unsigned int i = 3; i--;)
			assert_heard(host, host->packets[i], PENDING);
		assert_heard(host, changed(host->packets[0], BLOCK_AT, 1), PENDING);
		assert_int_equal(round ? host_receive(host, &whole) :
					 inject_tree(host, manifest, whole.len, 4, 8),
				 FLOWSIG_VERIFIED);
		assert_int_equal(host->deliveries, 3);
		assert_int_equal(host->waiting, 1);
		assert_false(host->disordered);
	}
	host_free(host);
}

static void carriers_from_elsewhere_are_kept_apart(void **state)
{
	struct host *host = host_with(&(struct setup)EMSS(2, 4, 2), 4);

	for (unsigned int way = 0; way < 3; way++) {
		struct frame stray = *host->controls[0];

		stray.ends.source[15] += way == 0;
		stray.ends.group[15] += way == 1;
		stray.elsewhere = way == 2;
		host_forget(host);
		assert_heard(host, &stray, PENDING);
		assert_heard(host, host->controls[1], PENDING);
		assert_heard(host, host->controls[0], VERIFIED);
		assert_heard(host, host->controls[2], REPLAYED);
		stray.proof = host->controls[2]->proof;
		assert_int_equal(host_receive(host, &stray), way == 0 ? FLOWSIG_REPLAYED :
				 way == 1 ? FLOWSIG_FORGED : FLOWSIG_VERIFIED);
	}
	host_free(host);
}

static void a_known_manifest_fixes_each_packet(void **state)
{
	struct host *host = host_with(&saida, 8);
	const struct frame *next = host->packets[4];
	struct frame *forged;

	for (unsigned int i = 0; i < 4; i++)
		host_receive(host, host->packets[i]);
	assert_heard(host, host->packets[0], REPLAYED);
	assert_heard(host, changed(next, LEAF_AT, 5), FORGED);
	assert_heard(host, changed(next, TIME_AT + 7, 1), FORGED);
	forged = resized(next, 200);
	memset(forged->proof + LEAF_AT, 255, 2);
	assert_heard(host, forged, FORGED);
	forged = copy_of(next);
	forged->ends.port[1]++;
	assert_heard(host, forged, FORGED);
	assert_heard(host, next, VERIFIED);
	host_free(host);
}

/* The only leaf of its tree, with shares of zeros. */
static struct frame *carrier(struct host *host, u8 needed, u8 first, u8 carried, size_t len)
{
	struct frame *frame = resized(host->packets[0], CARRIED_AT + 1 + len);

	memset(frame->proof + LEAF_AT, 0, frame->len - LEAF_AT);
	frame->control = true;
	frame->proof[KIND_AT] = FLOWSIG_KIND_SHARES;
	frame->proof[NEEDED_AT] = needed;
	frame->proof[FIRST_AT] = first;
	frame->proof[CARRIED_AT] = carried;
	return frame;
}

static void shares_outside_the_limits_are_malformed(void **state)
{
	static const struct {
		u8 needed, first, carried;
		size_t len;
		bool parses;
	} cases[] = {
		{ 2, 0, 1, 1, true },
		{ 2, 0, 1, 0, false },
		{ 2, 0, 0, 4, false },
		{ 0, 0, 1, 4, false },
		{ 20, 0, 16, 16, true },
		{ 20, 0, 17, 17, false },
		{ 20, 0, 2, 5, false },
		{ 20, 254, 2, 4, true },
		{ 20, 255, 2, 4, false },
		{ 12, 0, 1, 1024, true },
		{ 12, 0, 1, 1025, false },
		{ 2, 47, 1, 1024, true },
		{ 2, 48, 1, 1024, false },
	};
	struct host *host = host_with(&saida, 1);
	struct frame *frame;

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct flowsig_claim claim = { .header.kind = FLOWSIG_KIND_SHARES };

		frame = carrier(host, cases[i].needed, cases[i].first, cases[i].carried,
				cases[i].len);
		claim.proof = frame->proof;
		claim.proof_len = frame->len;
		assert_int_equal(flowsig_shares_parse(&claim), cases[i].parses);
	}
	frame = copy_of(host->controls[0]);
	frame->proof[LEAF_AT] = frame->proof[LAST_AT] + 1;
	assert_heard(host, frame, MALFORMED);
	for (size_t len = 1; len <= NEEDED_AT + 1; len++) {
		assert_heard(host, resized(host->packets[0], len), MALFORMED);
		assert_heard(host, resized(host->controls[0], len + 2), MALFORMED);
	}
	assert_heard(host, changed(host->controls[0], TIME_AT, 1), STALE);
	assert_heard(host, changed(host->controls[0], KIND_AT, FLOWSIG_KIND_SAIDA), MALFORMED);
	assert_heard(host, changed(host->packets[0], KIND_AT, FLOWSIG_KIND_SHARES), MALFORMED);
	frame = carrier(host, 2, 0, 1, SEAL_LINKS_AT - CARRIED_AT - 1);
	frame->proof[KIND_AT] = FLOWSIG_KIND_SEAL;
	frame->proof[COUNT_AT + 1] = 1;
	assert_heard(host, frame, MALFORMED);

	host->link->session.scheme = &flowsig_tree;
	assert_heard(host, host->controls[0], MALFORMED);
	assert_int_equal(host->link->checks, 0);
	host_free(host);
}

static void a_carrier_is_one_that_its_session_could_send(void **state)
{
	struct host *host = host_with(&saida, 1);
	const struct flowsig_pattern *pattern = &host->link->session.pattern;
	unsigned int m = pattern->saida.m_less_one + 1;
	size_t len =
		DIV_ROUND_UP(2 + 20 + 2 * MOCK_LEVEL_LEN + 16 * (pattern->saida.n_less_one + 1), m);
	struct frame *frame;

	assert_heard(host, carrier(host, m, 0, 1, len), PENDING);
	assert_heard(host, carrier(host, m + 1, 0, 1, len), MALFORMED);
	assert_heard(host, carrier(host, m, 0, 1, len - 1), MALFORMED);
	host_free(host);

	host = host_with(&emss, 1);
	assert_heard(host, carrier(host, 16, 0, 1, 10), PENDING);
	assert_heard(host, carrier(host, 17, 0, 1, 10), MALFORMED);
	assert_heard(host, carrier(host, 16, 0, 2, 10), MALFORMED);

	/* Shares that decode to too little for a length, or to less than the length. */
	assert_heard(host, carrier(host, 1, 0, 1, 1), MALFORMED);
	frame = carrier(host, 1, 0, 1, 40);
	memset(frame->proof + CARRIED_AT + 1, 0xff, 2);
	assert_heard(host, frame, MALFORMED);
	host_free(host);
}

/* A leaf of a tree of two, as docs/protocol.md defines it. */
static void hash_carrier(u8 *node, const struct frame *frame)
{
	u8 head[2 + CARRIED_AT + 1] = { 6, 0 }, hash[FLOWSIG_HASH_LEN];

	memcpy(head + 2, frame->proof, CARRIED_AT + 1);
	flowsig_hash(hash, NULL, head, sizeof(head), frame->proof + CARRIED_AT + 11,
		     frame->len - CARRIED_AT - 11);
	memcpy(node, hash, 10);
}

static void leaves_that_disagree_are_not_decoded_together(void **state)
{
	/* The first pair agrees, and the last holds one share twice. */
	static const enum flowsig_counter verdicts[] = {
		FLOWSIG_FORGED,	 FLOWSIG_PENDING,   FLOWSIG_PENDING,
		FLOWSIG_PENDING, FLOWSIG_MALFORMED,
	};
	struct host *host = host_with(&emss, 1);

	for (unsigned int way = 0; way < ARRAY_SIZE(verdicts); way++) {
		struct frame pair[2];

		for (unsigned int i = 0; i < 2; i++) {
			pair[i] = *carrier(host, 2 + (!i && way == 1), way == 4 ? 0 : i, 1,
					   70 + (!i && way == 2));
			pair[i].proof = exact_copy(pair[i].proof, pair[i].len);
			pair[i].proof[LEAF_AT] = i;
			pair[i].proof[LAST_AT] = 1;
			/* The length and count of a seal with one link. */
			memcpy(pair[i].proof + CARRIED_AT + 11, (u8[]){ 0, 85, 0, 1 }, 4);
			pair[i].proof[TIME_AT + 7] += !i && way == 3;
		}
		for (unsigned int i = 0; i < 2; i++)
			hash_carrier(pair[i].proof + CARRIED_AT + 1, &pair[!i]);
		assert_heard(host, &pair[0], PENDING);
		assert_int_equal(host_receive(host, &pair[1]), verdicts[way]);
		free(pair[0].proof);
		free(pair[1].proof);
	}
	host_free(host);
}

static void every_byte_of_a_graph_is_covered(void **state)
{
	struct host *host = host_with(&emss, 8);
	const struct frame *seal = host->controls[0], *last = host->packets[7];
	struct frame stray = *seal;
	unsigned int checks;

	for (size_t at = 0; at < seal->len; at++)
		assert_int_not_equal(host_receive(host, changed(seal, at, seal->proof[at] ^ 1)),
				     FLOWSIG_VERIFIED);
	stray.ends.source[15]++;
	assert_heard(host, &stray, FORGED);
	/* First as they wait, and then against a trusted digest. */
	for (unsigned int round = 0; round < 2; round++) {
		for (size_t at = 0; at < last->len; at++)
			host_receive(host, changed(last, at, last->proof[at] ^ 1));
		stray = *last;
		stray.payload[5]++;
		assert_int_equal(host_receive(host, &stray),
				 round ? FLOWSIG_FORGED : FLOWSIG_PENDING);
		host_receive(host, seal);
		assert_int_equal(host->deliveries, 0);
	}
	assert_heard(host, changed(last, LEAF_AT, 8), FORGED);
	assert_heard(host, last, VERIFIED);
	assert_heard(host, last, REPLAYED);
	checks = host->link->checks;
	assert_heard(host, seal, REPLAYED);
	assert_int_equal(host->link->checks, checks);
	host_free(host);
}

/* Were it the same, whoever chose payloads could search for a collision of short digests. */
static void each_packet_has_its_own_randomizer(void **state)
{
	for (size_t s = 1; s < ARRAY_SIZE(setups); s++) {
		struct host *host = host_with(&setups[s], 32);

		for (unsigned int i = 0; i < 32; i++)
			for (unsigned int j = 0; j < i; j++)
				assert_memory_not_equal(host->packets[i]->proof + RANDOMIZER_AT,
							host->packets[j]->proof + RANDOMIZER_AT,
							16);
		host_free(host);
	}
}

static void links_outside_the_limits_are_malformed(void **state)
{
	struct host *host = host_with(&emss, 8);

	for (size_t len = 1; len <= SEAL_LINKS_AT + 128 * 17; len++) {
		bool packet = len >= LINKS_AT && (len - LINKS_AT) % 17 == 0 && len <= 2206;
		bool seal = len >= SEAL_LINKS_AT && (len - SEAL_LINKS_AT) % 17 == 0 && len <= 2257;

		host_forget(host);
		assert_int_equal(host_receive(host, resized(host->packets[0], len)) !=
				 FLOWSIG_MALFORMED, packet);
		assert_int_equal(host_receive(host, resized(host->controls[0], len)) !=
				 FLOWSIG_MALFORMED, seal);
	}
	host_free(host);
}

static enum flowsig_counter signed_afresh(struct host *host, struct frame *seal)
{
	host_sign_seal(host, seal);
	return host_receive(host, seal);
}

static void a_signature_does_not_excuse_a_bad_seal(void **state)
{
	struct host *host = host_with(&emss, 8);
	const struct frame *seal = host->controls[0];
	struct frame *frame;

	assert_int_equal(signed_afresh(host, changed(seal, COUNT_AT + 1, 0)), FLOWSIG_MALFORMED);
	assert_int_equal(signed_afresh(host, changed(seal, COUNT_AT, 1)), FLOWSIG_MALFORMED);
	assert_int_equal(signed_afresh(host, changed(seal, TIME_AT, 1)), FLOWSIG_STALE);
	frame = copy_of(seal);
	put_unaligned_be64(U64_MAX - 7, frame->proof + BLOCK_AT);
	assert_int_equal(signed_afresh(host, frame), FLOWSIG_MALFORMED);

	/*
	 * It links to 4, 5, 6 and 7. A link past the count, or a second to one index, is ignored.
	 */
	frame = changed(seal, SEAL_LINKS_AT + 17, 8 + 4 * 16);
	memset(frame->proof + SEAL_LINKS_AT + 1, 0, 16);	/* where that index's flag would lie */
	assert_int_equal(signed_afresh(host, frame), FLOWSIG_VERIFIED);
	assert_heard(host, host->packets[5], PENDING);
	host_forget(host);
	assert_int_equal(signed_afresh(host, changed(seal, SEAL_LINKS_AT + 17, 4)),
			 FLOWSIG_VERIFIED);
	assert_heard(host, host->packets[4], VERIFIED);

	/* A digest under the wrong index releases nothing. */
	host_forget(host);
	assert_heard(host, host->packets[4], PENDING);
	assert_int_equal(signed_afresh(host, changed(seal, SEAL_LINKS_AT, 0)), FLOWSIG_VERIFIED);
	assert_int_equal(host->waiting, 1);
	host_free(host);
}

static void numbers_neither_wrap_nor_mix_kinds_of_block(void **state)
{
	for (size_t s = 0; s < 2; s++) {
		struct host *host = host_with(&setups[s], 8);
		struct frame *frame = copy_of(host->packets[1]);
		u64 manifest = host->link->sender.sequence;

		put_unaligned_be64(U64_MAX - 1, frame->proof + BLOCK_AT);
		assert_heard(host, frame, MALFORMED);
		assert_int_equal(host_try_batch(host, &flowsig_manifest, 32), 0);
		assert_heard(host, host->controls[host->control_count - 1], VERIFIED);
		put_unaligned_be64(manifest, frame->proof + BLOCK_AT);
		for (unsigned int i = 0; i < (s ? 32 : 8); i++) {
			frame->proof[LEAF_AT] = i;
			assert_heard(host, frame, FORGED);
		}
		host_free(host);
	}
}

/* Its session may have been loaded again, with the other binding, while it waited. */
static void a_waiting_digest_serves_only_its_own_binding(void **state)
{
	struct flowsig_datagram datagram = { .payload = (const u8 *)"x", .len = 1 };
	struct flowsig_waiter waiter = { .form = FLOWSIG_FORM_UNBOUND };
	struct flowsig_session session = { .scheme = &flowsig_saida };
	struct flowsig_claim claim = { .session = &session,
				       .datagram = &datagram,
				       .waiter = &waiter };
	u8 bound[FLOWSIG_HASH_LEN];

	datagram.ends.source[0] = 0xfd;
	flowsig_datagram_digest(waiter.digest, &datagram, true);
	flowsig_datagram_digest(bound, &datagram, false);
	flowsig_claim_digest(&claim);
	assert_memory_equal(claim.digest, bound, sizeof(bound));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(a_changed_packet_neither_counts_nor_spoils),
		unit_test_case(a_manifest_from_a_forger_helps_only_genuine_packets),
		unit_test_case(carriers_from_elsewhere_are_kept_apart),
		unit_test_case(a_known_manifest_fixes_each_packet),
		unit_test_case(shares_outside_the_limits_are_malformed),
		unit_test_case(a_carrier_is_one_that_its_session_could_send),
		unit_test_case(leaves_that_disagree_are_not_decoded_together),
		unit_test_case(every_byte_of_a_graph_is_covered),
		unit_test_case(each_packet_has_its_own_randomizer),
		unit_test_case(links_outside_the_limits_are_malformed),
		unit_test_case(a_signature_does_not_excuse_a_bad_seal),
		unit_test_case(numbers_neither_wrap_nor_mix_kinds_of_block),
		unit_test_case(a_waiting_digest_serves_only_its_own_binding),
		unit_test_case(ten_forgeries_to_one_stop_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
