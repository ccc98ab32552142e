// SPDX-License-Identifier: GPL-2.0
/*
 * When a receiver lets packets go that had to wait. trace.h explains the words that are expected.
 */
#include "trace.h"

#define MANIFEST .setup = SCHEME(manifest)

static void pace(void)
{
	stage.rx_policy.paced = true;
	trace.decided.hidden = "V";
}

static void hear_apart(u32 first, u32 last, u64 gap)
{
	for (u32 i = first; i <= last; i++) {
		stage_hear(data(i));
		stage_wait(gap);
	}
}

static void packets_that_waited_for_their_manifest_keep_their_spacing(void **state)
{
	for (int paced = 0; paced < 2; paced++) {
		trace_start_loaded(MANIFEST);
		pace();
		stage.rx_policy.paced = paced;
		write_packets(8);
		for (u32 block = 0; block < 2; block++) {
			hear_apart(4 * block, 4 * block + 3, MS(1));
			stage_hear(message('M', block));
		}
		stage_wait(MS(10));
		assert_decided(paced ? "@4 v0 @5 v1 @6 v2 @7 v3 @8 v4 @9 v5 @10 v6 @11 v7" :
				       "@4 v0-3 @8 v4-7");
	}
}

static void a_packet_with_nothing_ahead_of_it_is_not_held(void **state)
{
	trace_start_loaded(MANIFEST);
	pace();
	write_packets(8);
	write_on(1, 4, TRACE_LEN);
	hear_apart(0, 3, MS(1));
	stage_hear(message('M', 0));
	/* It has the same group, and so the same queue. */
	stage_hear(message('M', 2));
	stage_hear(data(8));
	stage_wait(MS(10));
	stage_hear(message('M', 1));
	stage_hear(data(4));
	assert_decided("@4 v0 v8 @5 v1 @6 v2 @7 v3 @14 v4");
}

/* A late joiner's, of @count packets a millisecond apart. Returns when it has caught up. */
static u64 catch_up(unsigned int count)
{
	u64 most = 0;

	write_packets(12 * count);
	trace.decided.hidden = "Vv";
	hear_apart(0, count - 1, MS(1));
	stage_load(trace.session);
	for (u32 i = count; stage.held; i += 4) {
		u64 before = stage.rx_counters[FLOWSIG_VERIFIED];

		hear_apart(i, i + 3, MS(1));
		most = max_t(u64, most, stage.rx_counters[FLOWSIG_VERIFIED] - before);
	}
	assert_in_range(most, 5, 6);
	assert_int_equal(stage.rx_counters[FLOWSIG_VERIFIED], stage.arrived);
	return stage.clock - STAGE_START;
}

static void a_backlog_leaves_a_quarter_faster_than_it_came(void **state)
{
	trace_start();
	pace();
	assert_in_range(catch_up(100), MS(480), MS(520));
}

static void a_late_timer_causes_no_burst(void **state)
{
	trace_start_loaded(MANIFEST);
	pace();
	write_packets(4);
	hear_apart(0, 3, MS(1));
	stage_hear(message('M', 0));
	stage.rx.env.now.monotonic = stage.clock += MS(10);
	stage_wait(0);
	assert_decided("@4 v0 @14 v1");
}

static void a_full_queue_shortens_the_delay_and_loses_nothing(void **state)
{
	trace_start(.setup = SCHEME(each));
	pace();
	write_packets(8);
	hear_apart(0, 3, MS(10));
	stage_load(trace.session);
	stage.limits.max_bytes = stage.held_bytes;
	hear_data(4, 5);
	assert_decided("@40 v0-2");
	stage_wait(MS(100));
	assert_int_equal(stage.rx_counters[FLOWSIG_VERIFIED], 6);
}

static void junk_gives_way_before_the_spacing_does(void **state)
{
	trace_start_loaded(MANIFEST);
	pace();
	trace.decided.hidden = "Vu";
	stage.limits.max_bytes = 16 * BARE_SIZE;
	write_packets(5);
	hear_apart(0, 3, MS(1));
	stage_hear(message('M', 0));
	for (int i = 0; i < 100; i++)
		stage_hear(forged(data(0)));
	stage_wait(MS(10));
	assert_decided("@4 v0 @5 v1 @6 v2 @7 v3");
}

/* Junk that comes between a packet and its manifest wins only by filling the whole queue. */
static void junk_pushes_out_a_packet_only_by_filling_the_queue(void **state)
{
	for (unsigned int junk = 99; junk <= 100; junk++) {
		trace_start_loaded(MANIFEST);
		stage.limits.max_bytes = 100 * BARE_SIZE;
		write_packets(4);
		for (unsigned int i = 0; i < 100 + junk; i++) {
			if (i == 100)
				stage_hear(data(0));
			stage_hear(forged(data(1)));
		}
		stage_hear(message('M', 0));
		assert_int_equal(stage.rx_counters[FLOWSIG_VERIFIED], junk == 99);
	}
}

static void junk_is_tried_against_one_manifest_if_nothing_is_lost(void **state)
{
	for (unsigned int lost = 0; lost < 2; lost++) {
		trace_start_loaded(MANIFEST);
		write_packets(12);
		stage_hear(forged(data(0)));
		for (u32 block = 0; block < 3; block++) {
			hear_data(4 * block + lost, 4 * block + 3);
			/* A copy does not stand in for a packet that is missing. */
			if (lost)
				stage_hear(data(4 * block + 3));
			stage_hear(message('M', block));
		}
		flowsig_rx_host_give_up(&stage.rx, container_of(busy_queue()->waiting.next,
								struct flowsig_rx_packet, link));
		assert_int_equal(trace.last.wait.tries, lost ? 3 : 1);
	}
}

static void a_paced_packet_goes_at_once_or_never_if_its_flow_changes(void **state)
{
	for (int gone = 0; gone < 2; gone++) {
		trace_start(.setup = SCHEME(each));
		pace();
		write_packets(3);
		hear_apart(0, 1, MS(10));
		stage_load(trace.session);
		loans.flow_gone = gone;
		stage.rx_policy.paced = false;
		if (gone)
			stage_wait(MS(20));
		else
			stage_hear(data(2));
		assert_decided(gone ? "@20 v0 @30 x1" : "@20 v0-2");
	}
}

static void pacers_are_limited_and_freed(void **state)
{
	const unsigned int paths = FLOWSIG_MAX_PACED_PATHS + 1;

	trace_start(.setup = SCHEME(each), .unbound = true);
	pace();
	trace.decided.hidden = "v";
	write_packets(2 * paths + 1);
	for (u32 i = 0; i < 2 * paths; i++) {
		put_unaligned_be16(i % paths, data(i)->ends.port);
		stage_wait(i == paths ? MS(400) : 0);
		stage_hear(data(i));
	}
	stage_load(trace.session);
	stage_wait(MS(200));
	assert_int_equal(stage.held, FLOWSIG_MAX_PACED_PATHS);
	stage_wait(SECONDS(5));
	stage_hear(data(2 * paths));
	assert_int_equal(platform.allocations, platform.frees);
}

static void equal_payloads_all_verify_behind_late_manifests(void **state)
{
	trace_start_loaded(MANIFEST);
	trace.decided.hidden = "Vv";
	for (int i = 0; i < 32; i++) {
		struct flowsig_tx_packet *packet = stage_packet(0, TRACE_LEN);

		memset((u8 *)packet->outgoing.datagram.payload, 0, TRACE_LEN);
		stage_push(0, packet);
	}
	for (u32 i = 0; i < 32 + 3; i++) {
		if (i < 32)
			stage_hear(data(i));
		if (i % 4 == 2 && i > 4)
			stage_hear(message('M', i / 4 - 1));
	}
	stage_wait(MS(500));
	assert_int_equal(stage.rx_counters[FLOWSIG_VERIFIED], 32);
}

static void one_call_lets_go_of_a_bounded_number(void **state)
{
	trace_start();
	trace.decided.hidden = "Vv";
	trace.sent.hidden = "Ap";
	write_packets(600);
	hear_data(0, 599);
	stage_wait(MS(100));
	stage_load(trace.session);
	/* As if other CPUs had added a packet for each that it popped. */
	for (struct flowsig_rxq *q = busy_queue(); q->bytes;) {
		struct flowsig_rx_packet *packet;
		unsigned int pops = 0;

		q->attempts = 2;
		for (; (packet = flowsig_rxq_pop(q, &stage.rx.env)); pops++) {
			stage_decide(packet, true);
			q->attempts += 2;
		}
		assert_in_range(pops, 1, 256);
	}
}

static void a_moment_of_waiting_for_a_session_starts_no_pacing(void **state)
{
	trace_start(.setup = SCHEME(each));
	pace();
	write_packets(2);
	hear_apart(0, 1, FLOWSIG_PACER_STEP / 4);
	stage_load(trace.session);
	assert_int_equal(stage.held, 0);
}

static void the_fullest_pacer_gives_way(void **state)
{
	for (u32 full = 0; full < 2; full++) {
		trace_start(.setup = SCHEME(each));
		pace();
		write_on(0, 6, TRACE_LEN);
		write_on(1, 6, TRACE_LEN);
		for (u32 i = 0; i < 5; i++, stage_wait(MS(10)))
			for (u32 stream = 0; stream < 2; stream++)
				if (i < 3 || stream == full)
					stage_hear(data(6 * stream + i));
		stage_load(trace.session);
		stage.limits.max_bytes = stage.held_bytes;
		stage_hear(data(6 * full + 5));
		assert_decided(full ? "@50 v0 v6-7" : "@50 v0 v6 v1");
	}
}

static void a_refused_packet_is_not_paced(void **state)
{
	trace_start(.setup = SCHEME(each));
	pace();
	write_packets(3);
	hear_apart(0, 1, MS(10));
	stage_hear(forged(data(2)));
	stage_load(trace.session);
	stage_wait(MS(100));
	assert_decided("@20 v0 f2 @30 v1");
}

static void at_twice_the_cap_a_packet_passes_the_pacer_by(void **state)
{
	struct flowsig_rx_packet *packet;

	trace_start(.setup = SCHEME(each));
	pace();
	write_packets(4);
	hear_apart(0, 2, MS(10));
	stage_load(trace.session);
	stage.limits.max_bytes = stage.held_bytes / 2 - 1;
	packet = stage_inbound(data(3));
	assert_false(flowsig_rxq_push(busy_queue(), &stage.rx.env, packet));
	assert_int_equal(packet->result.verdict, FLOWSIG_VERIFIED);
	stage_decide(packet, false);
}

static void a_burst_flow_allocates_no_pacer(void **state)
{
	trace_start(.setup = SCHEME(each));
	write_packets(2);
	hear_apart(0, 1, MS(10));
	stage_load(trace.session);
	assert_decided("@20 v0-1");
	for (unsigned int i = 0; i < FLOWSIG_RX_SHARDS; i++)
		assert_int_equal(stage.rx.shards[i].pacers.count, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		traced_test(equal_payloads_all_verify_behind_late_manifests),
		traced_test(one_call_lets_go_of_a_bounded_number),
		traced_test(packets_that_waited_for_their_manifest_keep_their_spacing),
		traced_test(a_packet_with_nothing_ahead_of_it_is_not_held),
		traced_test(a_backlog_leaves_a_quarter_faster_than_it_came),
		traced_test(a_late_timer_causes_no_burst),
		traced_test(a_full_queue_shortens_the_delay_and_loses_nothing),
		traced_test(junk_gives_way_before_the_spacing_does),
		traced_test(junk_pushes_out_a_packet_only_by_filling_the_queue),
		traced_test(junk_is_tried_against_one_manifest_if_nothing_is_lost),
		traced_test(a_paced_packet_goes_at_once_or_never_if_its_flow_changes),
		traced_test(pacers_are_limited_and_freed),
		traced_test(a_moment_of_waiting_for_a_session_starts_no_pacing),
		traced_test(the_fullest_pacer_gives_way),
		traced_test(a_refused_packet_is_not_paced),
		traced_test(at_twice_the_cap_a_packet_passes_the_pacer_by),
		traced_test(a_burst_flow_allocates_no_pacer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
