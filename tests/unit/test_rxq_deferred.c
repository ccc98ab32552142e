// SPDX-License-Identifier: GPL-2.0
/* Packets that wait for later ones. trace.h explains the words that are expected. */
#include "trace.h"

static void shares_release_their_packets_in_order(void **state)
{
	trace_start_loaded(.setup = SAIDA(3, 4));
	write_packets(4);
	stage_hear(data(2));
	stage_wait(MS(1));
	stage_hear(data(2));
	assert_int_equal(trace.last.result.twin_arrived, STAGE_START);
	stage_hear(forged(data(3)));
	stage_hear(data(0));
	assert_decided("@1 r2");
	stage_hear(data(1));
	stage_wait(MS(1));
	assert_decided("f3 v0-2");
	assert_false(trace.last.result.bad_shares);
}

static void a_seal_waits_for_none_of_the_packets_that_it_releases(void **state)
{
	trace_start_loaded(.setup = EMSS(2, 3, 1));
	write_packets(4);
	hear_data(0, 3);
	stage_hear(message('S', 0));
	stage_wait(MS(1));
	assert_decided("V v0-3");
}

static void shares_of_nothing_genuine_are_refused_together(void **state)
{
	trace_start_loaded(.setup = SAIDA(2, 4));
	write_packets(4);
	data(0)->ends.source[0]++;
	trace.session->verifier.core.hash[FLOWSIG_HASH_LEN - 1]++;
	hear_data(0, 2);
	assert_decided("f1-2");
	assert_true(trace.last.result.bad_shares);
	assert_int_equal(stage.rx_counters[FLOWSIG_SIGNATURE_CHECKS], 1);
}

static void carriers_of_a_block_that_is_done_cost_no_check_and_do_not_go_round(void **state)
{
	trace_start_loaded(.setup = EMSS(2, 3, 2));
	stage.limits.ordered = false;
	write_packets(4);
	hear_all();
	assert_int_equal(stage.rx_counters[FLOWSIG_VERIFIED], 4);
	transcript_take(&trace.decided);
	stage_load(trace.session);
	stage_hear(message('C', 0));
	stage_hear(message('C', 1));
	assert_decided("X X");
	assert_false(trace.last.result.bad_shares || trace.last.result.signature_checks);
}

static void a_packet_that_is_tried_again_too_soon_goes_on_waiting(void **state)
{
	struct stage_session *next;

	trace_start_loaded(.setup = SAIDA(2, 4));
	stage.limits.ordered = false;
	write_packets(4);
	next = stage_successor_new(&(struct session_setup){}, 0);
	write_packets(4);
	stage_hear(data(0));
	stage_hear(data(4));
	stage_load(next);
	stage_hear(data(1));
	assert_decided("v4 v0-1");
}

/* Returns whether packet @late released both earlier and later ones, which must leave in order. */
static bool releases_both_ways(u32 late)
{
	u32 first = late, last = late, count = 0;

	transcript_take(&trace.decided);
	stage_hear(data(late));
	for (const char *at = transcript_take(&trace.decided); (at = strpbrk(at, "v-")); count++) {
		u32 number = strtoul(++at, NULL, 10);

		assert_true(!count || number > last);
		first = min_t(u32, first, number);
		last = number;
	}
	return first < late && late < last;
}

static void a_late_packet_takes_its_place_among_those_that_it_releases(void **state)
{
	unsigned int order[20], both_ways = 0;

	for (unsigned int i = 0; i < ARRAY_SIZE(order); i++)
		order[i] = i;
	for (int round = 0; round < 30; round++) {
		trace_start_loaded(.setup = AUGCHAIN(2, 5, 1));
		stage.tx.env.block_size = 2 * ARRAY_SIZE(order);
		stage.limits.ordered = false;
		write_packets(ARRAY_SIZE(order));
		stage_flush(0);
		stage_hear(message('S', 0));
		shuffle(order, ARRAY_SIZE(order));
		for (unsigned int i = 0; i < ARRAY_SIZE(order); i++)
			both_ways += releases_both_ways(order[i]);
		assert_int_equal(stage.rx_counters[FLOWSIG_VERIFIED], ARRAY_SIZE(order));
	}
	assert_true(both_ways);
}

static void a_second_look_finds_an_altered_packet_of_a_graph(void **state)
{
	static const struct setup setups[] = { EMSS(2, 3, 1), EMSS(2, 3, 2) };

	for (int i = 0; i < 4; i++) {
		trace_start_loaded(.setup = setups[i / 2]);
		trace.decided.hidden = "VR";
		stage.limits.second_look = i % 2;
		stage.limits.ordered = false;
		write_packets(4);
		stage_hear(forged(data(3)));
		hear_data(0, 2);
		for (int copy = 0; copy <= i / 2; copy++)
			stage_hear(message(i / 2 ? 'C' : 'S', copy));
		stage_wait(SECONDS(3));
		assert_decided(i % 2 ? "v0-2 f3" : "v0-2 @2200 x3");
	}
}

/* Returns how many looks a packet has had once three later blocks of its stream are signed. */
static unsigned int looks_at(unsigned int stream, u32 number, bool needs_bound, bool successor)
{
	static const struct session_setup graph = { .setup = EMSS(2, 3, 1) };

	trace_start_loaded(.setup = graph.setup);
	stage.limits.second_look = true;
	stage.limits.ordered = false;
	write_on(stream, 4, TRACE_LEN);
	if (successor)
		stage_load(stage_successor_new(&graph, 0));
	write_packets(16);
	trace.session->verifier.synced = needs_bound;
	stage_hear(data(number));
	trace.session->verifier.synced = false;
	for (unsigned int i = 1; i < 4; i++)
		stage_hear(message('S', i));
	assert_int_equal(stage.held, 1);
	flowsig_rx_host_give_up(&stage.rx, NULL);
	return trace.last.wait.looks;
}

static void only_the_earlier_packets_of_a_stream_get_two_second_looks(void **state)
{
	assert_int_equal(looks_at(0, 0, false, false), 2);
	assert_int_equal(looks_at(0, 16, false, false), 0);
	assert_int_equal(looks_at(1, 0, false, false), 0);
	assert_int_equal(looks_at(0, 0, true, false), 0);
	assert_int_equal(looks_at(0, 0, false, true), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		traced_test(shares_release_their_packets_in_order),
		traced_test(a_seal_waits_for_none_of_the_packets_that_it_releases),
		traced_test(shares_of_nothing_genuine_are_refused_together),
		traced_test(carriers_of_a_block_that_is_done_cost_no_check_and_do_not_go_round),
		traced_test(a_packet_that_is_tried_again_too_soon_goes_on_waiting),
		traced_test(a_late_packet_takes_its_place_among_those_that_it_releases),
		traced_test(a_second_look_finds_an_altered_packet_of_a_graph),
		traced_test(only_the_earlier_packets_of_a_stream_get_two_second_looks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
