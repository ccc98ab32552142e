// SPDX-License-Identifier: GPL-2.0
/* The verdict on one packet. */
#include "trace.h"

#define TOLERANCE	SECONDS(5)
#define PROOF_AT	(TRACE_LEN + 6)
#define LAST_BYTE(parcel) ((parcel)->len + (parcel)->surplus - 1)

#define assert_refused(parcel, verdict, why) ({				\
	assert_judged(parcel, verdict);					\
	assert_int_equal(trace.last.result.refusal, FLOWSIG_##why);	\
})

/* Without a queue, as the module first tries. What is pending gets the verdict that it has. */
static enum flowsig_counter verify_alone(struct flowsig_rx_packet *packet)
{
	enum flowsig_counter verdict = flowsig_verify(&stage.rx.env, packet, NULL);

	stage_decide(packet, false);
	stage_assert_no_loans();
	return verdict;
}

static struct parcel *from_elsewhere(const struct parcel *parcel)
{
	struct parcel *copy = copied(parcel);

	copy->ends.source[0] ^= 1;
	return copy;
}

static void a_trailer_is_judged_by_the_first_check_that_fails(void **state)
{
	struct flowsig_rx_packet *packet;

	trace_start_loaded();
	write_packets(4);
	packet = stage_inbound(data(0));
	packet->bad_length = true;
	assert_int_equal(verify_alone(packet), FLOWSIG_MALFORMED);
	packet = stage_inbound(data(0));
	packet->datagram.payload = NULL;
	assert_int_equal(verify_alone(packet), FLOWSIG_UNVERIFIABLE);

	assert_judged(resized(data(0), TRACE_LEN, 0), UNSIGNED);
	assert_false(trace.last.result.has_proof);
	assert_judged(flipped(data(0), TRACE_LEN), MALFORMED);
	assert_true(trace.last.result.has_proof);
	assert_judged(flipped(data(0), PROOF_AT), MALFORMED);
	assert_judged(flipped(data(0), PROOF_AT + 2), UNKNOWN_SESSION);
	assert_judged(flipped(data(0), PROOF_AT + KIND_AT), MALFORMED);
	assert_judged(flipped(data(0), PROOF_AT + TIME_AT), STALE);
	assert_judged(flipped(data(0), TRACE_LEN - 1), FORGED);
	assert_judged(from_elsewhere(data(0)), FORGED);
	assert_int_equal(stage.rx.streams.count, 0);
	/* A packet comes with its flow, and needs none to be looked up. */
	loans.no_flow = true;
	assert_int_equal(verify_alone(stage_inbound(data(0))), FLOWSIG_VERIFIED);
	assert_judged(data(0), REPLAYED);
}

static void the_counters_beside_the_verdict_add_up(void **state)
{
	static const struct setup setups[] = { SCHEME(tree), SCHEME(manifest), SAIDA(2, 4) };

	for (size_t i = 0; i < ARRAY_SIZE(setups); i++) {
		trace_start_loaded(.setup = setups[i]);
		write_packets(8);
		data(5)->bytes[TRACE_LEN - 1] ^= 1;
		hear_all();
		stage_wait(SECONDS(3));
		assert_int_equal(stage.rx_counters[FLOWSIG_VERIFIED], 7);
		assert_int_equal(stage.rx_counters[FLOWSIG_LOST], 1);
		assert_int_equal(stage.rx_counters[FLOWSIG_BLOCKS], 2);
		assert_int_equal(stage.rx_counters[FLOWSIG_MANIFESTS], i == 1 ? 2 : 0);
		assert_int_equal(stage.rx_counters[FLOWSIG_SIGNATURE_CHECKS], 2);
		assert_int_equal(stage.rx.signatures, 2);
	}

	trace_start_loaded();
	write_packets(4);
	assert_judged(flipped(data(0), 4), FORGED);
	assert_int_equal(stage.rx_counters[FLOWSIG_SIGNATURE_CHECKS], 1);
	assert_int_equal(stage.rx_counters[FLOWSIG_BLOCKS], 0);
}

static void a_flow_chooses_its_level_but_not_a_manifests(void **state)
{
	trace_start_loaded(.setup = SCHEME(each));
	write_packets(1);
	write_on(0, 1, STAGE_ROOM);
	assert_judged(flipped(data(0), LAST_BYTE(data(0))), FORGED);
	stage.rx_policy.level = 1;
	assert_judged(flipped(data(0), LAST_BYTE(data(0))), VERIFIED);
	assert_judged(flipped(message('M', 0), LAST_BYTE(message('M', 0)) - FLOWSIG_NODE_LEN),
		      FORGED);
}

static void a_packet_is_dated_within_the_tolerance_of_its_arrival(void **state)
{
	static const struct {
		s64 skew;
		enum flowsig_counter verdict;
	} rows[] = {
		{ TOLERANCE, FLOWSIG_VERIFIED }, { TOLERANCE + 1, FLOWSIG_STALE },
		{ -TOLERANCE, FLOWSIG_VERIFIED }, { -TOLERANCE - 1, FLOWSIG_STALE },
		{ SECONDS(3605), FLOWSIG_STALE }, { SECONDS(3605) + 1, FLOWSIG_UNKNOWN_SESSION },
		{ -SECONDS(105) - 1, FLOWSIG_UNKNOWN_SESSION },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		trace_start_loaded(.setup = SCHEME(each));
		write_packets(1);
		stage.rx_skew = rows[i].skew;
		assert_int_equal(verdict_of(data(0)), rows[i].verdict);
	}
	assert_int_equal(trace.last.result.refusal, FLOWSIG_REFUSED_UNTIMELY);
}

static void live_no_packet_is_older_than_its_flow(void **state)
{
	trace_start_loaded();
	write_packets(4);
	stage_wait(MS(10));
	stage.rx_policy.since = stage.clock + 1;
	assert_judged(data(0), STALE);
	stage.rx_policy.since = STAGE_START + 1;
	assert_judged(data(0), STALE);
	stage.rx_policy.capture = true;
	assert_judged(data(0), VERIFIED);
	stage.rx_policy.capture = false;
	stage.rx_policy.since = STAGE_START;
	assert_judged(data(1), VERIFIED);
}

static void an_offline_session_has_no_date(void **state)
{
	trace_start_loaded();
	write_packets(4);
	trace.session->verifier.params.offline = true;
	stage.rx_skew = SECONDS(1000000);
	assert_refused(data(0), UNKNOWN_SESSION, REFUSED_OFFLINE);
	stage.rx_policy.capture = true;
	assert_judged(data(0), VERIFIED);
}

static void a_bound_stands_in_for_the_clock_but_not_for_until(void **state)
{
	trace_start_loaded();
	write_packets(4);
	trace.session->verifier.synced = true;
	stage.rx_skew = SECONDS(7200);
	assert_judged(data(0), UNVERIFIABLE);
	assert_true(trace.last.wait.for_session);
	stage_bound(trace.session);
	assert_judged(data(0), VERIFIED);
	stage.trust.until = STAGE_WALL + SECONDS(3600);
	assert_refused(data(1), UNKNOWN_SESSION, REFUSED_RETIRED);
}

static void a_session_that_was_refused_explains_its_packets(void **state)
{
	trace_start_loaded();
	write_packets(4);
	trace.session->verifier.refusal = FLOWSIG_REFUSED_BAD_KEY;
	assert_refused(data(0), UNVERIFIABLE, REFUSED_BAD_KEY);
	assert_int_equal(stage.signature_checks, 0);
}

static void a_timed_signature_needs_a_bound_and_a_checkpoint_and_must_be_prompt(void **state)
{
	struct flowsig_session_entry *session;

	trace_start(.setup = SCHEME(each), .hors_seconds = 2);
	session = &trace.session->verifier;
	session->synced = false;
	stage.rx_policy.clock = FLOWSIG_CLOCK_SYSTEM;
	stage_load(trace.session);
	write_packets(3);
	stage_wait(MS(50));
	assert_judged(data(0), UNVERIFIABLE);
	assert_false(session->wanted);
	session->clock_error_us = 1000;
	assert_judged(data(0), UNVERIFIABLE);
	assert_true(session->wanted && trace.last.wait.for_session);

	stage_checkpoint(trace.session);
	session->wanted = false;
	assert_judged(data(0), VERIFIED);
	assert_false(session->wanted);
	session->clock_error_us = 300000;
	assert_judged(data(1), STALE);
	session->clock_error_us = 1000;
	stage_wait(MS(300));
	assert_judged(data(2), STALE);
}

static void each_interface_and_group_has_its_own_window(void **state)
{
	struct parcel *copy;

	trace_start_loaded(.unbound = true);
	write_packets(4);
	assert_judged(from_elsewhere(data(0)), VERIFIED);
	assert_judged(data(0), REPLAYED);
	copy = copied(data(0));
	copy->ifindex = 1;
	assert_judged(copy, VERIFIED);
	copy->ends.group[15] = 1;
	assert_judged(copy, VERIFIED);
	assert_judged(copy, REPLAYED);
}

static void loading_a_session_again_keeps_the_window_but_not_the_cache(void **state)
{
	trace_start_loaded();
	write_packets(4);
	hear_data(0, 1);
	assert_int_equal(stage.signature_checks, 1);
	stage_load(trace.session);
	hear_data(1, 2);
	assert_decided("v0-1 r1 v2");
	assert_int_equal(stage.signature_checks, 2);
}

static void a_full_table_of_streams_delivers_nothing(void **state)
{
	trace_start_loaded();
	write_packets(4);
	loans.streams_full = true;
	assert_judged(data(0), UNVERIFIABLE);
}

static void a_stream_knows_its_first_block(void **state)
{
	trace_start_loaded();
	write_packets(12);
	hear_data(5, 11);
	assert_int_equal(((struct flowsig_rx_stream *)stage.rx.streams.items[0])->first_block, 4);
}

static void an_evicted_window_lets_nothing_be_replayed(void **state)
{
	trace_start_loaded();
	stage.tx.env.block_size = 1;
	write_on(1, 1, TRACE_LEN);
	stage_wait(MS(1));
	write_packets(1);
	stage_wait(MS(1));
	write_packets(1);
	assert_judged(data(1), VERIFIED);
	assert_judged(data(0), VERIFIED);
	stage_wait(SECONDS(1));
	assert_judged(data(1), REPLAYED);
	stage_wait(2 * TOLERANCE - 1);
	assert_int_equal(stage_evict(), 0);
	stage_wait(1);
	assert_int_equal(stage_evict(), 2);

	stage.rx_skew = -SECONDS(11);
	stage.signature_checks = 0;
	assert_judged(data(0), STALE);
	assert_judged(data(1), STALE);
	assert_int_equal(stage.signature_checks, 0);
	assert_judged(data(2), VERIFIED);
}

static enum flowsig_counter verify_during_eviction(struct flowsig_key *key, const u8 *digest,
						   const u8 *signature, unsigned int level, u64 now,
						   struct flowsig_signature_scratch *scratch)
{
	trace.session->verifier.forgotten = STAGE_WALL;
	return FLOWSIG_VERIFIED;
}

static void nor_does_one_that_is_evicted_during_the_check(void **state)
{
	static struct flowsig_signature ops;

	trace_start_loaded();
	write_packets(4);
	ops = *trace.session->mock.ops;
	ops.verify = verify_during_eviction;
	trace.session->mock.ops = &ops;
	assert_judged(data(0), STALE);
	assert_int_equal(stage.rx.signatures, 0);
}

static void a_second_look_tells_an_altered_packet_from_a_repeat(void **state)
{
	trace_start_loaded(.setup = SCHEME(each));
	write_packets(2);
	assert_judged(data(1), VERIFIED);
	assert_judged(flipped(data(1), 4), REPLAYED);
	assert_int_equal(stage.signature_checks, 1);
	stage.limits.second_look = true;
	assert_judged(flipped(data(1), 4), FORGED);
	assert_judged(data(1), REPLAYED);
	assert_int_equal(trace.last.result.sequence, 1);
	assert_false(trace.last.result.unproven);
	assert_judged(data(0), VERIFIED);

	trace_start_loaded(.setup = SAIDA(2, 4));
	stage.limits.second_look = true;
	write_packets(4);
	hear_all();
	stage_load(trace.session);
	assert_judged(data(0), REPLAYED);
	assert_true(trace.last.result.unproven);

	trace_start_loaded(.setup = SCHEME(manifest));
	stage.limits.second_look = true;
	write_packets(4);
	hear_all();
	assert_judged(forged(message('M', 0)), FORGED);
	loans.no_flow = true;
	assert_judged(message('M', 0), REPLAYED);
}

static void a_deferred_packet_is_left_to_a_queue(void **state)
{
	for (int footer = 0; footer < 2; footer++) {
		trace_start_loaded(.setup = SAIDA(2, 4));
		stage.tx_policy.trailer = footer ? FLOWSIG_TRAILER_PAYLOAD : FLOWSIG_TRAILER_OPTION;
		write_packets(4);
		hear_data(0, 1);
		stage_wait(MS(1));
		assert_int_equal(verify_alone(stage_inbound(data(2))), FLOWSIG_PENDING);
		assert_true(trace.last.wait.for_queue && !trace.last.wait.for_manifest);
		assert_judged(data(2), VERIFIED);
		assert_false(trace.session->verifier.wanted);
	}
}

static void a_footer_is_cut_off_unless_it_is_no_proof(void **state)
{
	trace_start_loaded(.setup = SCHEME(each));
	stage.tx_policy.trailer = FLOWSIG_TRAILER_PAYLOAD;
	write_packets(1);
	assert_judged(flipped(data(0), TRACE_LEN), MALFORMED);
	assert_int_equal(trace.last.result.footer_len, 0);
	assert_judged(flipped(data(0), TRACE_LEN + 2), UNKNOWN_SESSION);
	assert_judged(flipped(data(0), 4), FORGED);
	assert_true(trace.last.wait.for_manifest);
	assert_int_equal(trace.last.result.footer_len, data(0)->len - TRACE_LEN);
	assert_judged(data(0), VERIFIED);
	assert_int_equal(trace.last.result.footer_len, data(0)->len - TRACE_LEN);
	assert_judged(data(0), REPLAYED);
	assert_false(trace.last.wait.for_manifest);
}

/* Packet 1 is the whole of packet 0, footer and all, sent again under a manifest. */
static void start_with_listed_footer(void)
{
	struct flowsig_tx_packet *packet;

	trace_start_loaded(.setup = SCHEME(each));
	stage.tx_policy.trailer = FLOWSIG_TRAILER_PAYLOAD;
	write_packets(1);
	packet = stage_packet(0, data(0)->len);
	memcpy((u8 *)packet->outgoing.datagram.payload, data(0)->bytes, data(0)->len);
	packet->spare = 0;
	stage_push(0, packet);
	assert_judged(message('M', 0), VERIFIED);
}

static void an_untouched_payload_may_end_like_a_footer(void **state)
{
	start_with_listed_footer();
	assert_judged(data(0), VERIFIED);
	assert_judged(data(1), VERIFIED);
	assert_true(trace.last.result.listed && !trace.last.result.footer_len);
	assert_judged(data(1), REPLAYED);
	assert_true(!trace.last.result.listed && trace.last.wait.for_manifest);
	assert_judged(flipped(data(1), 4), REPLAYED);

	/* The footer's verdict and reason stand, whatever the manifests on its path say. */
	stage.trust.identity[0]++;
	assert_refused(flipped(data(1), TRACE_LEN + 2), UNKNOWN_SESSION, NOT_REFUSED);
}

static void each_entry_admits_one_packet_on_its_own_path(void **state)
{
	struct parcel *copy;

	trace_start_loaded(.setup = SCHEME(manifest));
	write_packets(4);
	assert_judged(message('M', 0), VERIFIED);
	assert_int_equal(loans.port, STAGE_PORT);
	assert_judged(from_elsewhere(data(0)), UNSIGNED);
	assert_false(trace.last.result.has_proof);
	assert_judged(flipped(data(0), 4), UNSIGNED);
	assert_true(trace.last.result.has_proof && !trace.last.result.listed);
	copy = copied(data(0));
	copy->ifindex = 1;
	assert_judged(copy, UNSIGNED);
	assert_judged(data(0), VERIFIED);
	assert_true(trace.last.result.listed);
	assert_judged(message('M', 0), REPLAYED);
	assert_judged(data(0), REPLAYED);
	assert_true(trace.last.result.listed);
}

static void a_bad_manifest_takes_no_memory(void **state)
{
	trace_start(.setup = SCHEME(manifest));
	write_packets(4);
	assert_judged(resized(message('M', 0), 50, 0), MALFORMED);
	/* A carrier may be as short as that. */
	message('M', 0)->bytes[FLOWSIG_MAGIC_LEN + KIND_AT] = FLOWSIG_KIND_SHARES;
	assert_judged(resized(message('C', 0), 50, 0), UNKNOWN_SESSION);
	message('C', 0)->bytes[FLOWSIG_MAGIC_LEN + KIND_AT] = FLOWSIG_KIND_MANIFEST;
	stage_load(trace.session);
	loans.no_flow = true;
	assert_judged(forged(message('M', 0)), FORGED);
	assert_judged(from_elsewhere(message('M', 0)), FORGED);
	assert_int_equal(stage.rx.streams.count, 0);
}

static void a_manifest_that_no_flow_would_use_takes_no_memory(void **state)
{
	trace_start_loaded(.setup = SCHEME(manifest));
	write_packets(4);
	stage.trust.identity[0]++;
	assert_refused(message('M', 0), UNKNOWN_SESSION, REFUSED_UNTRUSTED);
	stage.trust.identity[0]--;
	loans.no_flow = true;
	assert_refused(message('M', 0), UNKNOWN_SESSION, REFUSED_UNTRUSTED);
	assert_int_equal(stage.rx.streams.count, 0);
	stage.rx.flows.has_marks = true;
	assert_judged(message('M', 0), VERIFIED);

	trace_start_loaded(.setup = SCHEME(manifest), .unbound = true);
	write_packets(4);
	stage.rx.flows.has_unbound = false;
	assert_refused(message('M', 0), UNKNOWN_SESSION, REFUSED_UNBOUND);
	stage.rx.flows.has_unbound = true;
	stage_wait(SECONDS(1));
	loans.no_flow = true;
	assert_judged(from_elsewhere(message('M', 0)), VERIFIED);
	assert_judged(data(0), VERIFIED);
	stage.rx_policy.unbound = false;
	assert_judged(data(1), UNSIGNED);
}

static void a_flow_applies_its_own_trust_and_times_to_a_manifest(void **state)
{
	trace_start_loaded(.setup = SCHEME(manifest));
	write_packets(4);
	stage.rx_policy.tolerance = MS(100);
	stage_wait(MS(101));
	assert_judged(message('M', 0), VERIFIED);
	assert_judged(data(0), STALE);
	stage.rx_policy.tolerance = MS(200);
	stage.trust.until = 0;
	assert_refused(data(0), UNKNOWN_SESSION, REFUSED_RETIRED);
	stage.trust.until = U64_MAX;
	trace.session->verifier.synced = true;
	assert_judged(data(0), UNVERIFIABLE);
	trace.session->loaded = false;
	assert_judged(data(0), UNSIGNED);
}

static void an_ended_sessions_stream_explains_nothing(void **state)
{
	trace_start_loaded(.setup = SCHEME(manifest));
	write_packets(4);
	stage_load(stage_successor_new(&(struct session_setup){ .setup = SCHEME(manifest) }, 0));
	write_packets(4);
	assert_judged(message('M', 0), VERIFIED);
	assert_judged(message('M', 1), VERIFIED);
	assert_judged(data(0), VERIFIED);
	assert_judged(data(4), VERIFIED);
	assert_judged(data(4), REPLAYED);
	assert_judged(data(0), REPLAYED);
	trace.session->loaded = false;
	assert_refused(data(4), REPLAYED, NOT_REFUSED);
	assert_refused(data(1), UNSIGNED, NOT_REFUSED);
}

/* As many streams on one path as there are blocks, or one. Returns the verdict on the oldest. */
static enum flowsig_counter verdict_behind(unsigned int blocks, bool streams)
{
	trace_start_loaded(.setup = SCHEME(manifest));
	stage.tx.env.block_size = 1;
	for (unsigned int i = 0; i < blocks; i++) {
		stage.streams[0].tx.sender.stream += streams;
		write_packets(1);
		assert_judged(message('M', i), VERIFIED);
	}
	return verdict_of(data(!streams));
}

static void a_search_tries_only_so_many_streams_and_blocks(void **state)
{
	assert_int_equal(verdict_behind(128, true), FLOWSIG_VERIFIED);
	assert_int_equal(verdict_behind(129, true), FLOWSIG_UNSIGNED);
	assert_int_equal(verdict_behind(65, false), FLOWSIG_VERIFIED);
	assert_int_equal(verdict_behind(66, false), FLOWSIG_UNSIGNED);
}

static void unsigned_from_excuses_only_a_missing_proof_from_there(void **state)
{
	struct flowsig_prefix legacy = { .len = 128 };

	for (int footer = 0; footer < 2; footer++) {
		trace_start_loaded();
		stage.tx_policy.trailer = footer ? FLOWSIG_TRAILER_PAYLOAD : FLOWSIG_TRAILER_OPTION;
		write_packets(4);
		memcpy(legacy.addr, data(0)->ends.source, sizeof(legacy.addr));
		stage.rx_policy.unsigned_from = &legacy;
		stage.rx_policy.unsigned_from_count = 1;
		assert_int_equal(verify_alone(stage_inbound(bare(0))), FLOWSIG_UNSIGNED_FROM);
		assert_judged(from_elsewhere(bare(0)), UNSIGNED);
		assert_judged(flipped(data(0), TRACE_LEN - 1), FORGED);
		assert_judged(data(0), VERIFIED);
		assert_judged(data(0), REPLAYED);
	}
}

static void a_live_packet_that_waited_does_not_outlast_its_key(void **state)
{
	trace_start();
	write_packets(4);
	stage.trust.until = STAGE_WALL + MS(10);
	trace.session->verifier.params.horizon = stage.trust.until;
	stage_hear(data(0));
	stage_wait(MS(20));
	stage_load(trace.session);
	stage_wait(SECONDS(1));
	assert_int_equal(trace.last.result.verdict, FLOWSIG_UNKNOWN_SESSION);
	assert_int_equal(trace.last.result.refusal, FLOWSIG_REFUSED_RETIRED);
}

static void an_ended_session_is_refused_for_its_trust_but_not_its_destinations(void **state)
{
	trace_start_loaded();
	write_packets(4);
	trace.session->verifier.params.group_count = 1;
	assert_judged(data(0), FORGED);
	trace.session->verifier.params.not_after = STAGE_WALL - 2 * TOLERANCE;
	assert_judged(data(0), UNKNOWN_SESSION);
	assert_int_equal(trace.last.result.refusal, FLOWSIG_REFUSED_UNTIMELY);
	stage.trust.until = 0;
	assert_judged(data(0), UNKNOWN_SESSION);
	assert_int_equal(trace.last.result.refusal, FLOWSIG_REFUSED_RETIRED);
}

static void a_window_in_use_is_not_evicted(void **state)
{
	trace_start_loaded(.setup = SCHEME(each));
	for (u32 i = 0; i < 4; i++) {
		write_packets(1);
		assert_judged(data(i), VERIFIED);
		stage_wait(TOLERANCE);
		assert_int_equal(stage_evict(), 0);
	}
}

static void a_listed_packet_has_the_stream_and_date_of_its_manifest(void **state)
{
	trace_start_loaded(.setup = SCHEME(manifest));
	write_packets(4);
	assert_judged(message('M', 0), VERIFIED);
	assert_judged(data(0), VERIFIED);
	assert_int_equal(trace.last.result.header.stream, stage.streams[0].tx.sender.stream);
	assert_int_equal(trace.last.result.header.time, STAGE_WALL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		traced_test(a_trailer_is_judged_by_the_first_check_that_fails),
		traced_test(the_counters_beside_the_verdict_add_up),
		traced_test(a_flow_chooses_its_level_but_not_a_manifests),
		traced_test(a_packet_is_dated_within_the_tolerance_of_its_arrival),
		traced_test(live_no_packet_is_older_than_its_flow),
		traced_test(an_offline_session_has_no_date),
		traced_test(a_bound_stands_in_for_the_clock_but_not_for_until),
		traced_test(a_session_that_was_refused_explains_its_packets),
		traced_test(a_timed_signature_needs_a_bound_and_a_checkpoint_and_must_be_prompt),
		traced_test(each_interface_and_group_has_its_own_window),
		traced_test(loading_a_session_again_keeps_the_window_but_not_the_cache),
		traced_test(a_full_table_of_streams_delivers_nothing),
		traced_test(a_stream_knows_its_first_block),
		traced_test(an_evicted_window_lets_nothing_be_replayed),
		traced_test(nor_does_one_that_is_evicted_during_the_check),
		traced_test(a_second_look_tells_an_altered_packet_from_a_repeat),
		traced_test(a_deferred_packet_is_left_to_a_queue),
		traced_test(unsigned_from_excuses_only_a_missing_proof_from_there),
		traced_test(a_footer_is_cut_off_unless_it_is_no_proof),
		traced_test(an_untouched_payload_may_end_like_a_footer),
		traced_test(each_entry_admits_one_packet_on_its_own_path),
		traced_test(a_bad_manifest_takes_no_memory),
		traced_test(a_manifest_that_no_flow_would_use_takes_no_memory),
		traced_test(a_flow_applies_its_own_trust_and_times_to_a_manifest),
		traced_test(an_ended_sessions_stream_explains_nothing),
		traced_test(a_search_tries_only_so_many_streams_and_blocks),
		traced_test(a_live_packet_that_waited_does_not_outlast_its_key),
		traced_test(an_ended_session_is_refused_for_its_trust_but_not_its_destinations),
		traced_test(a_window_in_use_is_not_evicted),
		traced_test(a_listed_packet_has_the_stream_and_date_of_its_manifest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
