// SPDX-License-Identifier: GPL-2.0
/* The sender's blocks. trace.h explains the words that are expected. */
#include "core/scheme/manifest.h"
#include "trace.h"

#define MIB (1 << 20)

static void write_sized(unsigned int count, unsigned int size)
{
	while (count--) {
		struct flowsig_tx_packet *packet = stage_packet(0, TRACE_LEN);

		packet->size = size;
		stage_push(0, packet);
	}
}

static void a_block_closes_when_full_or_at_its_deadline(void **state)
{
	trace_start();
	write_packets(5);
	stage_wait(MS(3));
	write_packets(1);
	stage_tick(0);
	assert_sent("p0-3");
	stage_wait(MS(100));
	assert_sent("@5 p4-5");
	assert_int_equal(stage.tx_counters[FLOWSIG_BLOCKS], 2);
	assert_int_equal(stage.tx_counters[FLOWSIG_MANIFESTS], 0);
}

static void no_packet_joins_a_block_because_the_timer_is_late(void **state)
{
	trace_start();
	write_packets(1);
	stage.clock += MS(5);
	write_packets(1);
	stage_wait(MS(100));
	assert_sent("@5 p0 @10 p1");
}

static void a_block_keeps_the_size_and_period_that_it_opened_with(void **state)
{
	trace_start();
	write_packets(1);
	stage.tx.env.block_size = 2;
	stage.tx.env.block_period = MS(1);
	write_packets(2);
	assert_sent("");
	write_packets(4);
	stage_wait(MS(100));
	assert_sent("p0-5 @1 p6");
}

static void a_block_closes_early_when_memory_is_short(void **state)
{
	trace_start();
	stage.tx.env.block_size = 100;
	write_sized(3, MIB);
	assert_sent("");
	write_sized(1, MIB);
	assert_sent("p0-3");

	stage.tx.env.host_bytes = FLOWSIG_TX_HOST_SOFT_BYTES;
	write_packets(2);
	assert_sent("");
	stage.tx.env.host_bytes++;
	write_packets(1);
	assert_sent("p4-6");
}

static void a_full_host_drops_packets_and_makes_no_control_packets(void **state)
{
	trace_start();
	trace.sent.hidden = "";
	stage.tx.env.host_bytes = FLOWSIG_TX_HOST_MAX_BYTES;
	write_packets(1);
	stage.tx.env.host_bytes++;
	write_packets(2);
	stage_wait(MS(100));
	assert_sent("A0 p0 x1-2");
	assert_int_equal(stage.tx_overflows, 2);
}

static void a_full_stream_drops_packets(void **state)
{
	trace_start(.setup = SCHEME(each), .hors_seconds = 2);
	write_sized(20, MIB);
	assert_sent("p0 x17-19");
	assert_int_equal(stage.tx_overflows, 3);
}

static void a_proof_that_does_not_fit_becomes_a_manifest(void **state)
{
	const size_t left = STAGE_ROOM - FLOWSIG_HEADER_LEN - 2 * MOCK_LEVEL_LEN;
	const struct {
		enum flowsig_trailer trailer;
		enum flowsig_oversize oversize;
		size_t len;
		const char *sent;
	} rows[] = {
		{ FLOWSIG_TRAILER_OPTION, FLOWSIG_OVERSIZE_MANIFEST, left - 6, "p0" },
		{ FLOWSIG_TRAILER_OPTION, FLOWSIG_OVERSIZE_MANIFEST, left - 5, "M0 l0" },
		{ FLOWSIG_TRAILER_PAYLOAD, FLOWSIG_OVERSIZE_MANIFEST, left - 7, "p0" },
		{ FLOWSIG_TRAILER_PAYLOAD, FLOWSIG_OVERSIZE_MANIFEST, left - 5, "M0 l0" },
		{ FLOWSIG_TRAILER_OPTION, FLOWSIG_OVERSIZE_MANIFEST, 9000, "M0 l0" },
		{ FLOWSIG_TRAILER_OPTION, FLOWSIG_OVERSIZE_FRAGMENT, 9000, "p0" },
		{ FLOWSIG_TRAILER_OPTION, FLOWSIG_OVERSIZE_FRAGMENT, 65450, "M0 l0" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		trace_start_loaded(.setup = SCHEME(each));
		stage.tx_policy.trailer = rows[i].trailer;
		stage.tx_policy.oversize = rows[i].oversize;
		write_on(0, 1, rows[i].len);
		assert_sent(rows[i].sent);
		assert_int_equal(stage.tx_counters[FLOWSIG_MANIFESTS], rows[i].sent[0] == 'M');
		hear_all();
		assert_int_equal(stage.rx_counters[FLOWSIG_VERIFIED], 1);
	}
}

static void one_long_packet_takes_its_whole_block_under_a_manifest(void **state)
{
	trace_start();
	write_packets(3);
	write_on(0, 1, STAGE_ROOM);
	write_packets(4);
	assert_sent("M0 l0-3 p4-7");
}

static void a_small_mtu_splits_a_block_over_manifests(void **state)
{
	trace_start(.setup = SCHEME(manifest));
	stage.room = FLOWSIG_MAGIC_LEN + flowsig_manifest_len(&trace.session->signer.core, 10);
	stage.tx.env.block_size = 25;
	write_packets(25);
	assert_sent("M0 l0-9 M0 l10-19 M0 l20-24");
}

static void copies_of_a_manifest_are_4_ms_apart(void **state)
{
	trace_start(.setup = SCHEME(manifest));
	stage.tx_policy.copies = 3;
	write_packets(4);
	stage_wait(MS(1));
	write_packets(4);
	stage_wait(MS(100));
	assert_sent("M0 l0-3 @1 M0 l4-7 @4 M0 @5 M0 @8 M0 @9 M0");
}

static void an_open_block_delays_no_copy(void **state)
{
	trace_start(.setup = SCHEME(manifest));
	stage.tx_policy.copies = 2;
	write_packets(5);
	stage_wait(MS(100));
	assert_sent("M0 l0-3 @4 M0 @5 M0 l4 @9 M0");
}

static void what_cannot_be_signed_leaves_unsigned_in_its_turn(void **state)
{
	struct flowsig_tx_packet *packet;

	trace_start();
	write_packets(1);
	packet = stage_packet(0, TRACE_LEN);
	packet->unsignable = true;
	stage_push(0, packet);
	write_packets(2);
	assert_sent("p0 u1 p2-3");

	trace.session->sign_error = -EIO;
	write_packets(4);
	assert_sent("u4-7");
	assert_int_equal(stage.tx_counters[FLOWSIG_BLOCKS], 2);

	write_packets(1);
	stage.tx.env.current_session = NULL;
	write_packets(1);
	assert_sent("u8-9");
}

static void a_session_signs_only_while_it_is_valid(void **state)
{
	trace_start(.setup = SCHEME(each));
	stage.tx_skew = SECONDS(3600);
	write_packets(1);
	stage.tx_skew++;
	write_packets(1);
	assert_sent("p0 u1");
}

static void a_failed_allocation_costs_one_packet(void **state)
{
	trace_start();
	stage.failures.append = 1;
	write_packets(4);
	assert_sent("x0 p1-3");
	assert_int_equal(stage.tx_overflows, 0);
}

static void a_packet_whose_route_is_gone_is_in_no_block(void **state)
{
	trace_start(.setup = SCHEME(manifest));
	write_packets(2);
	stage.unroutable_below = 2;
	write_packets(2);
	assert_sent("x0-1 M0 l2-3");
	assert_int_equal(message('M', 0)->number, 2);
}

static void a_flush_sends_all_at_once_and_announces_only_for_data(void **state)
{
	for (unsigned int open = 0; open < 2; open++) {
		trace_start(.setup = SCHEME(manifest));
		trace.sent.hidden = "";
		stage.tx_policy.copies = 2;
		stage.tx.env.block_period = MS(50);
		write_packets(4 + open);
		assert_sent("A0 M0 l0-3");
		stage.clock += MS(20);
		stage_flush(0);
		assert_sent(open ? "@20 A0 M0 l4 M0 M0" : "@20 M0");
	}
}

static void a_graphs_seal_follows_at_the_deadline_or_in_a_flush(void **state)
{
	for (int flush = 0; flush < 2; flush++) {
		trace_start(.setup = EMSS(2, 3, 1));
		stage.tx_policy.copies = 2;
		write_packets(2);
		stage_tick(0);
		if (flush)
			stage_flush(0);
		stage_wait(MS(100));
		assert_sent(flush ? "p0-1 S0 S0" : "p0-1 @5 S0 @7.5 S0");
	}
}

static void a_graphs_block_is_sealed_by_the_session_that_it_named(void **state)
{
	static const struct session_setup next = { .setup = EMSS(2, 3, 1) };

	for (unsigned int more = 0; more < 2; more++) {
		trace_start(.setup = EMSS(2, 3, 1));
		stage_successor_new(&next, MS(1));
		write_packets(2);
		stage_wait(MS(2));
		stage_tick(0);
		write_packets(more);
		stage_wait(MS(100));
		assert_sent(more ? "p0-1 @2 S0 p2 @7 S1" : "p0-1 @5 S0");
	}

	/* Or by none, if that is gone. */
	trace_start(.setup = EMSS(2, 3, 1));
	write_packets(2);
	stage.tx.env.current_session = NULL;
	stage_wait(MS(100));
	assert_sent("p0-1");
}

/* The stage's timed keys have epochs of this length, in ms. */
static double epoch_ms(void)
{
	return (double)trace.session->rig.params.epoch_ns / NSEC_PER_MSEC;
}

static void packets_wait_for_a_timed_key_in_order(void **state)
{
	trace_start(.setup = SCHEME(each), .hors_seconds = 2);
	trace.sent.hidden = "AB";
	write_packets(3);
	assert_sent("p0");
	for (u64 epoch = 1; epoch < 3; epoch++) {
		stage_wait(MS(epoch_ms()) - 1);
		assert_int_equal(stage.tx_counters[FLOWSIG_SIGNED], epoch);
		stage_wait(1);
		assert_int_equal(stage.tx_counters[FLOWSIG_SIGNED], epoch + 1);
	}
}

static void no_packet_waits_over_a_second_for_a_timed_key(void **state)
{
	unsigned int in_a_second;

	trace_start(.setup = SCHEME(each), .hors_seconds = 2);
	in_a_second = 1 + 1000 / epoch_ms();
	write_packets(100);
	stage_wait(SECONDS(1));
	assert_int_equal(stage.tx_counters[FLOWSIG_SIGNED], in_a_second);
	assert_int_equal(stage.tx_counters[FLOWSIG_DROPPED], 100 - in_a_second);
	assert_int_equal(stage.tx_overflows, 100 - in_a_second);
}

static void a_flush_drops_what_a_timed_key_cannot_sign_yet(void **state)
{
	trace_start(.setup = SCHEME(each), .hors_seconds = 2);
	trace.sent.hidden = "AB";
	write_packets(3);
	stage_flush(0);
	assert_sent("p0 x1-2");
}

static void the_streams_of_a_flow_share_no_epoch(void **state)
{
	trace_start(.setup = SCHEME(each), .hors_seconds = 2);
	write_on(0, 1, TRACE_LEN);
	write_on(1, 1, TRACE_LEN);
	assert_sent("p0");
	stage_wait(MS(epoch_ms()));
	assert_int_equal(stage.tx_counters[FLOWSIG_SIGNED], 2);
}

static void a_backlog_is_signed_in_blocks_of_the_usual_size(void **state)
{
	trace_start(.setup = SCHEME(manifest), .hors_seconds = 2);
	write_packets(12);
	stage_wait(MS(epoch_ms()));
	assert_int_equal(stage.tx_counters[FLOWSIG_SIGNED], 8);
}

static void a_wall_clock_that_jumps_ahead_releases_no_epoch_early(void **state)
{
	trace_start_loaded(.setup = SCHEME(each), .hors_seconds = 2);
	stage.tx_skew = SECONDS(1);
	write_packets(1);
	assert_judged(data(0), VERIFIED);
	assert_int_equal(trace.last.result.header.time, STAGE_WALL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		traced_test(a_block_closes_when_full_or_at_its_deadline),
		traced_test(no_packet_joins_a_block_because_the_timer_is_late),
		traced_test(a_block_keeps_the_size_and_period_that_it_opened_with),
		traced_test(a_block_closes_early_when_memory_is_short),
		traced_test(a_full_host_drops_packets_and_makes_no_control_packets),
		traced_test(a_full_stream_drops_packets),
		traced_test(a_proof_that_does_not_fit_becomes_a_manifest),
		traced_test(one_long_packet_takes_its_whole_block_under_a_manifest),
		traced_test(a_small_mtu_splits_a_block_over_manifests),
		traced_test(copies_of_a_manifest_are_4_ms_apart),
		traced_test(an_open_block_delays_no_copy),
		traced_test(what_cannot_be_signed_leaves_unsigned_in_its_turn),
		traced_test(a_session_signs_only_while_it_is_valid),
		traced_test(a_failed_allocation_costs_one_packet),
		traced_test(a_packet_whose_route_is_gone_is_in_no_block),
		traced_test(a_flush_sends_all_at_once_and_announces_only_for_data),
		traced_test(a_graphs_seal_follows_at_the_deadline_or_in_a_flush),
		traced_test(a_graphs_block_is_sealed_by_the_session_that_it_named),
		traced_test(packets_wait_for_a_timed_key_in_order),
		traced_test(no_packet_waits_over_a_second_for_a_timed_key),
		traced_test(a_flush_drops_what_a_timed_key_cannot_sign_yet),
		traced_test(the_streams_of_a_flow_share_no_epoch),
		traced_test(a_backlog_is_signed_in_blocks_of_the_usual_size),
		traced_test(a_wall_clock_that_jumps_ahead_releases_no_epoch_early),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
