// SPDX-License-Identifier: GPL-2.0
/* Waits, caps and sessions. trace.h explains the words that are expected. */
#include "trace.h"

static void each_wait_ends_within_50_ms_of_its_time(void **state)
{
	for (int early = 0; early < 2; early++) {
		trace_start_loaded(.setup = SAIDA(2, 4));
		stage.limits.waits_end_early = early;
		write_packets(4);
		stage_hear(data(0));
		stage_hear(flipped(data(1), TRACE_LEN + 8));
		stage_hear(bare(2));
		stage_wait(SECONDS(3));
		assert_decided(early ? "@200 u2 @950 k1 @2200 x0" : "@300 u2 @1050 k1 @2300 x0");
		assert_int_equal(stage.rx.deadline, U64_MAX);
	}
}

static void a_backlog_is_verified_in_short_runs(void **state)
{
	for (int ordered = 0; ordered < 2; ordered++) {
		trace_start();
		stage.limits.ordered = ordered;
		write_packets(44);
		hear_data(0, 39);
		stage_load(trace.session);
		stage_hear(data(40));
		stage_wait(MS(10));
		assert_decided(ordered ? "v0-17 @0.2 v18-33 @0.4 v34-40" : "v0-40");
	}
}

static void a_packet_is_judged_as_of_its_arrival(void **state)
{
	trace_start();
	stage.rx_policy.tolerance = MS(100);
	write_packets(4);
	stage_hear(data(0));
	stage_wait(MS(510));
	stage_hear(data(1));
	stage_load(trace.session);
	assert_decided("@510 v0 s1");
}

static void packets_that_wait_block_nothing_and_only_their_session_wakes_them(void **state)
{
	struct stage_session *next;

	trace_start();
	write_packets(4);
	next = stage_successor_new(&(struct session_setup){}, 0);
	write_packets(4);
	hear_data(0, 1);
	stage_load(next);
	hear_data(4, 5);
	stage_wait(MS(1));
	stage_load(trace.session);
	assert_decided("v4-5 @1 v0-1");
}

/* With its flow gone, a packet that was tried again would be given up. */
static void a_packet_is_not_tried_again_for_news_that_cannot_help_it(void **state)
{
	trace_start_loaded(.setup = SAIDA(2, 4));
	write_packets(4);
	stage_hear(data(0));
	trace.session->verifier.synced = true;
	stage_hear(data(1));
	loans.flow_gone = true;
	stage_load(stage_session_new(&(struct session_setup){}));
	stage_wait(MS(1));
	assert_decided("");
	stage_wait(SECONDS(1));
	assert_decided("@950 x1");
	stage_bound(trace.session);
	stage_wait(MS(1));
	assert_decided("");
}

static void a_new_session_stays_out_of_sight_until_the_queue_has_noticed(void **state)
{
	trace_start();
	write_packets(4);
	stage_hear(data(0));
	trace.session->loaded = true;
	trace.session->verifier.generation = stage.rx.env.generation + 1;
	stage_hear(data(1));
	assert_decided("");
	stage.rx.env.generation++;
	stage_hear(data(2));
	stage_wait(MS(1));
	assert_decided("v0-2");
}

static void a_held_packet_whose_flow_is_gone_is_not_delivered(void **state)
{
	trace_start();
	write_packets(4);
	hear_data(0, 1);
	loans.flow_gone = true;
	stage_load(trace.session);
	assert_decided("x0-1");
}

static void a_failed_allocation_costs_a_packet_or_its_turn(void **state)
{
	trace_start();
	write_packets(24);
	stage.failures.hold = 1;
	hear_data(0, 20);
	stage_load(trace.session);
	stage.failures.hold = 1;
	stage_hear(data(21));
	stage_wait(MS(1));
	assert_decided("x0 v1-16 v21 v17-18 @0.2 v19-20");

	trace_start_loaded(.setup = SAIDA(2, 4));
	write_packets(4);
	platform.fail_in = 1;
	stage_hear(data(0));
	assert_decided("x0");
}

static void a_queue_holds_its_own_share_and_more_while_the_host_has_room(void **state)
{
	static const struct {
		size_t own, max;
		s64 shared;
		const char *decided;
	} rows[] = {
		{ 2, 6, 100, "u0-1" }, { 2, 6, 4, "u0-3" }, { 2, 6, 0, "u0-5" }, { 8, 8, 0, "" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		trace_start_loaded(.setup = SCHEME(manifest));
		stage.limits.own_bytes = rows[i].own * BARE_SIZE;
		stage.limits.max_bytes = rows[i].max * BARE_SIZE;
		stage.limits.shared_bytes = rows[i].shared * BARE_SIZE;
		write_packets(8);
		hear_data(0, 7);
		assert_decided(rows[i].decided);
		assert_int_equal(stage.rx.env.overflows, 8 - stage.held);
	}
}

static void the_live_caps_hold_in_a_flood(void **state)
{
	trace_start_loaded(.setup = SCHEME(manifest));
	write_on(0, 4, 4000);
	for (int i = 0; i < 3000; i++)
		stage_hear(data(0));
	assert_in_range(stage.most_held_bytes, (8 << 20) - 4256, 8 << 20);
}

static void packets_of_unknown_sessions_give_way_first(void **state)
{
	trace_start();
	write_packets(8);
	stage_hear(bare(0));
	hear_data(1, 2);
	stage.limits.max_bytes = stage.held_bytes;
	stage_hear(bare(3));
	assert_decided("k2");

	/* The oldest, if that is one of them. */
	trace_start();
	write_packets(8);
	hear_data(0, 1);
	stage.limits.max_bytes = stage.held_bytes;
	stage_hear(data(2));
	assert_decided("k0");

	/* The search for one is bounded. */
	for (unsigned int behind = 255; behind <= 256; behind++) {
		trace_start();
		write_packets(4);
		stage_hear(bare(0));
		stage_hear(data(1));
		for (unsigned int i = 1; i < behind; i++)
			stage_hear(bare(2));
		stage.limits.max_bytes = stage.held_bytes;
		stage_hear(bare(2));
		assert_decided(behind == 255 ? "k1" : "u0");
	}
}

static bool is_even(struct flowsig_rx_env *env, struct flowsig_rx_packet *packet)
{
	assert_true(packet->wait.for_manifest);
	return get_unaligned_be32(packet->datagram.payload) % 2 == 0;
}

static void a_host_can_settle_only_a_wait_for_a_manifest(void **state)
{
	trace_start_loaded(.setup = SAIDA(2, 4));
	stage.rx.env.is_settled = is_even;
	write_packets(4);
	stage_hear(data(0));
	stage_hear(flipped(data(0), TRACE_LEN + 8));
	stage_hear(flipped(data(0), TRACE_LEN));
	stage_hear(bare(2));
	stage_hear(bare(3));
	assert_decided("m0 u2");
}

/* As when the module drops its lock to deliver, and another CPU takes it. */
static void a_call_between_two_pops_leaves_the_popping_to_the_first(void **state)
{
	struct flowsig_rx_packet *packet;
	struct flowsig_rx_env first;
	struct flowsig_rxq *q;

	trace_start();
	write_packets(4);
	stage_hear(data(0));
	q = busy_queue();
	trace.session->loaded = true;
	trace.session->verifier.generation = ++stage.rx.env.generation;
	flowsig_rxq_tick(q, &stage.rx.env);
	packet = flowsig_rxq_pop(q, &stage.rx.env);
	assert_false(flowsig_rxq_is_idle(q));
	stage_decide(packet, true);

	/* The host has one env, so the first call is given another's address meanwhile. */
	q->popper = &first;
	stage_hear(data(1));
	assert_decided("v0");
	q->popper = &stage.rx.env;
	stage_decide(flowsig_rxq_pop(q, &stage.rx.env), true);
	assert_null(flowsig_rxq_pop(q, &stage.rx.env));
	assert_decided("v1");
	assert_true(flowsig_rxq_is_idle(q));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		traced_test(each_wait_ends_within_50_ms_of_its_time),
		traced_test(a_backlog_is_verified_in_short_runs),
		traced_test(a_packet_is_judged_as_of_its_arrival),
		traced_test(packets_that_wait_block_nothing_and_only_their_session_wakes_them),
		traced_test(a_packet_is_not_tried_again_for_news_that_cannot_help_it),
		traced_test(a_new_session_stays_out_of_sight_until_the_queue_has_noticed),
		traced_test(a_held_packet_whose_flow_is_gone_is_not_delivered),
		traced_test(a_failed_allocation_costs_a_packet_or_its_turn),
		traced_test(a_queue_holds_its_own_share_and_more_while_the_host_has_room),
		traced_test(the_live_caps_hold_in_a_flood),
		traced_test(packets_of_unknown_sessions_give_way_first),
		traced_test(a_host_can_settle_only_a_wait_for_a_manifest),
		traced_test(a_call_between_two_pops_leaves_the_popping_to_the_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
