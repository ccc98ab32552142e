// SPDX-License-Identifier: GPL-2.0
/* Packets that wait for a manifest. trace.h explains the words that are expected. */
#include "trace.h"

#define MANIFEST .setup = SCHEME(manifest)

static void hear_manifest(unsigned int index)
{
	stage_hear(message('M', index));
}

static void packets_that_overtake_their_manifest_follow_it(void **state)
{
	trace_start_loaded(MANIFEST);
	write_packets(8);
	hear_data(0, 7);
	stage_hear(forged(message('M', 1)));
	hear_manifest(1);
	stage_wait(MS(1));
	hear_manifest(0);
	stage_wait(MS(1));
	assert_decided("F V @1 V v0-7");
}

static void only_so_many_manifests_of_its_path_may_pass_a_packet(void **state)
{
	for (unsigned int tries = 2; tries < 4; tries++) {
		trace_start_loaded(MANIFEST);
		trace.decided.hidden = "V";
		stage.limits.manifest_tries = tries;
		write_packets(12);
		write_on(1, 4, TRACE_LEN);
		stage_hear(data(8));
		hear_manifest(3);
		for (unsigned int i = 0; i < 3; i++)
			hear_manifest(i);
		stage_wait(SECONDS(1));
		assert_decided(tries == 3 ? "v8" : "@200 u8");
	}
}

static void a_late_manifest_finds_its_packet_among_many_blocks(void **state)
{
	trace_start_loaded(MANIFEST);
	stage.tx.env.block_size = 1;
	trace.decided.hidden = "V";
	write_packets(100);
	for (unsigned int i = 0; i < 100; i++)
		if (i != 10)
			hear_manifest(i);
	stage_hear(data(10));
	hear_manifest(10);
	stage_wait(MS(1));
	assert_decided("v10");
}

/* Block 0 is delivered, and block 1 waits for a manifest whose first copy was lost. */
static void start_with_a_gap(void)
{
	trace_start_loaded(MANIFEST);
	write_packets(16);
	hear_manifest(0);
	hear_data(0, 7);
	assert_decided("V v0-3");
}

static void order_is_kept_when_a_first_copy_is_lost(void **state)
{
	start_with_a_gap();
	hear_manifest(2);
	hear_data(8, 11);
	stage_wait(MS(4));
	assert_decided("V");
	hear_manifest(1);
	stage_wait(MS(1));
	assert_decided("@4 V v4-11");
}

static void a_manifest_lost_for_good_costs_its_block_and_one_pause(void **state)
{
	start_with_a_gap();
	hear_manifest(2);
	hear_data(8, 11);
	stage_wait(SECONDS(1));
	assert_decided("V @24 v8-11 @200 u4-7");
}

static void a_pause_is_not_made_longer(void **state)
{
	start_with_a_gap();
	write_packets(4);
	hear_manifest(2);
	stage_hear(data(8));
	stage_wait(MS(10));
	hear_manifest(4);
	stage_wait(MS(100));
	assert_decided("V @10 V @24 v8");
}

static void there_is_no_pause_without_a_recent_packet_to_wait_for(void **state)
{
	start_with_a_gap();
	stage_wait(MS(25));
	hear_manifest(2);
	hear_data(8, 8);
	assert_decided("@25 V v8");

	start_with_a_gap();
	stage.limits.ordered = false;
	hear_manifest(2);
	hear_data(8, 8);
	assert_decided("V v8");

	start_with_a_gap();
	flowsig_rx_host_give_up(&stage.rx, NULL);
	hear_manifest(2);
	hear_data(8, 8);
	assert_decided("u4-7 V v8");
}

static void a_block_with_trailers_waits_for_an_earlier_manifest_too(void **state)
{
	for (int memory = 0; memory < 2; memory++) {
		trace_start_loaded();
		write_on(0, 8, STAGE_ROOM);
		write_packets(4);
		hear_manifest(0);
		hear_data(0, 7);
		stage.failures.hold = !memory;
		hear_data(8, 11);
		hear_manifest(1);
		stage_wait(MS(1));
		assert_decided(memory ? "V v0-3 V v4-11" : "V v0-3 v8 V v4-7 v9-11");
	}
}

static void in_a_pause_order_gives_way_at_twice_the_cap(void **state)
{
	start_with_a_gap();
	hear_manifest(2);
	hear_manifest(3);
	stage.limits.max_bytes = 2 * BARE_SIZE;
	hear_data(8, 13);
	assert_decided("V V u4-7 v13");
	stage_wait(MS(100));
	assert_decided("@24 v8-12");
}

static void a_flush_gives_back_everything_and_ends_a_pause(void **state)
{
	struct flowsig_rxq *q;

	start_with_a_gap();
	hear_manifest(2);
	hear_data(8, 9);
	q = busy_queue();
	flowsig_rx_host_give_up(&stage.rx, NULL);
	assert_decided("V u4-7 x8-9");
	assert_true(flowsig_rxq_is_idle(q));
}

static void packets_wait_as_long_as_their_manifest_waits_for_its_session(void **state)
{
	for (int unbound = 0; unbound < 2; unbound++) {
		trace_start(MANIFEST, .unbound = unbound);
		write_packets(4);
		hear_all();
		stage_wait(MS(910));
		stage_load(trace.session);
		assert_decided("@910 V v0-3");

		/* One on another path can be its packet only if addresses are not bound. */
		trace_start(MANIFEST, .unbound = unbound);
		write_packets(4);
		data(1)->ends.source[0]++;
		hear_manifest(0);
		hear_data(0, 1);
		stage_wait(SECONDS(2));
		assert_decided(unbound ? "@950 K k0-1" : "@200 u1 @950 K k0");
	}
}

static void a_refused_manifest_explains_its_packets_for_a_second(void **state)
{
	trace_start_loaded(MANIFEST);
	write_packets(4);
	stage_hear(data(0));
	stage.trust.until = 0;
	hear_manifest(0);
	stage_wait(SECONDS(1) - 1);
	assert_decided("K @200 k0");
	assert_int_equal(trace.last.result.refusal, FLOWSIG_REFUSED_RETIRED);
	assert_true(trace.last.result.has_proof);
	assert_judged(data(1), UNKNOWN_SESSION);
	stage_wait(1);
	assert_judged(data(2), UNSIGNED);
}

static void which_manifests_explain(void **state)
{
	trace_start_loaded(MANIFEST);
	write_packets(8);
	assert_judged(forged(message('M', 0)), FORGED);
	assert_judged(data(0), UNSIGNED);
	assert_judged(resized(message('M', 0), message('M', 0)->len - 1, 0), MALFORMED);
	assert_judged(data(0), UNSIGNED);
	assert_judged(flipped(message('M', 0), FLOWSIG_MAGIC_LEN + TIME_AT), STALE);
	assert_judged(data(0), STALE);
	/* A genuine one ends that, and its copy does not begin it again. */
	assert_judged(message('M', 1), VERIFIED);
	assert_judged(message('M', 1), REPLAYED);
	assert_judged(data(0), UNSIGNED);

	trace.session->verifier.params.group_count = 1;
	assert_judged(message('M', 0), FORGED);
	trace.session->verifier.params.group_count = 0;
	assert_judged(data(0), FORGED);
	assert_judged(data(4), VERIFIED);
	assert_judged(data(4), REPLAYED);
}

static void a_queue_remembers_the_last_eight_refused_paths(void **state)
{
	struct parcel *manifest, *packet;

	trace_start(MANIFEST);
	write_packets(4);
	manifest = message('M', 0);
	packet = data(0);
	for (u8 source = 0; source < 11; source++) {
		manifest->ends.source[1] = source;
		stage_wait(MS(1));
		assert_judged(manifest, UNKNOWN_SESSION);
		assert_judged(manifest, UNKNOWN_SESSION);
	}
	for (u8 source = 0; source < 11; source++) {
		packet->ends.source[1] = source;
		assert_int_equal(verdict_of(packet),
				 source < 3 ? FLOWSIG_UNSIGNED : FLOWSIG_UNKNOWN_SESSION);
	}
}

static void only_a_manifest_explains(void **state)
{
	struct parcel *manifest, *copy;

	trace_start();
	write_on(0, 4, STAGE_ROOM);
	write_on(0, 4, 100);
	manifest = message('M', 0);
	copy = copied(manifest);
	copy->bytes[FLOWSIG_MAGIC_LEN + KIND_AT] = FLOWSIG_KIND_SEAL;
	assert_judged(copy, UNKNOWN_SESSION);
	assert_judged(data(0), UNSIGNED);

	/* Data that starts like one, and whose trailer claims to be one. */
	copy = copied(data(4));
	memcpy(copy->bytes, manifest->bytes, copy->len);
	parcel_alter(copy, copy->len + 6 + KIND_AT, FLOWSIG_KIND_TREE ^ FLOWSIG_KIND_MANIFEST);
	assert_judged(copy, UNKNOWN_SESSION);
	assert_int_equal(trace.last.result.header.kind, FLOWSIG_KIND_MANIFEST);
	assert_judged(data(0), UNSIGNED);
}

static void a_manifest_that_waits_changes_no_footers_verdict(void **state)
{
	trace_start_loaded(.setup = SCHEME(each), .unbound = true);
	stage.tx_policy.trailer = FLOWSIG_TRAILER_PAYLOAD;
	write_packets(2);
	write_on(0, 1, STAGE_ROOM);
	data(0)->ends.source[0]++;
	stage_hear(bare(0));
	stage_hear(flipped(message('M', 0), FLOWSIG_BODY_AT - 1));
	stage_hear(forged(data(1)));
	stage_wait(SECONDS(2));
	assert_decided("@950 k0 K f1");
}

static unsigned int tries_of_the_last_to_wait(void)
{
	flowsig_rx_host_give_up(&stage.rx, NULL);
	return trace.last.wait.tries;
}

static void only_a_genuine_manifest_that_could_list_a_packet_uses_a_try(void **state)
{
	trace_start(MANIFEST);
	write_packets(8);
	stage_hear(data(4));
	stage_hear(forged(message('M', 0)));
	stage_load(trace.session);
	hear_manifest(0);
	hear_data(0, 3);
	assert_int_equal(tries_of_the_last_to_wait(), 1);

	trace_start_loaded(.setup = EMSS(2, 3, 1));
	write_packets(4);
	stage_hear(bare(0));
	hear_all();
	stage_wait(MS(1));
	assert_int_equal(tries_of_the_last_to_wait(), 0);

	/* It is for another flow, which takes unbound sessions. */
	trace_start_loaded(MANIFEST, .unbound = true);
	stage.rx_policy.unbound = false;
	write_packets(4);
	stage_hear(data(0));
	hear_manifest(0);
	assert_int_equal(tries_of_the_last_to_wait(), 0);
}

static void a_backlog_can_pause_too(void **state)
{
	trace_start();
	write_on(0, 8, STAGE_ROOM);
	write_packets(4);
	hear_manifest(0);
	hear_data(0, 11);
	stage_load(trace.session);
	stage_wait(MS(4));
	hear_manifest(1);
	stage_wait(MS(1));
	assert_decided("V v0-3 @4 V v4-11");
}

static void a_tick_in_a_pause_does_not_end_it(void **state)
{
	trace_start_loaded(MANIFEST);
	stage.tx.env.block_size = 12;
	write_packets(36);
	hear_manifest(0);
	stage_wait(MS(40));
	hear_data(12, 23);
	hear_manifest(2);
	stage_hear(data(24));
	stage_wait(MS(15));
	hear_manifest(1);
	stage_wait(MS(5));
	assert_decided("V @40 V @55 V v12-24");
}

static void a_queue_that_is_paused_is_not_idle_even_if_empty(void **state)
{
	struct flowsig_rxq *q;

	start_with_a_gap();
	q = busy_queue();
	hear_manifest(2);
	while (flowsig_rxq_has_waiting(q))
		flowsig_rx_host_give_up(&stage.rx, list_first_entry(&q->waiting,
								    typeof(trace.last), link));
	assert_false(flowsig_rxq_is_idle(q));
	stage_wait(MS(24));
	assert_true(flowsig_rxq_is_idle(q));
}

static void a_manifest_that_waits_explains_nothing_once_it_has_verified(void **state)
{
	trace_start(MANIFEST);
	write_packets(4);
	hear_manifest(0);
	stage_hear(forged(data(0)));
	stage_wait(MS(10));
	stage_load(trace.session);
	stage_wait(SECONDS(1));
	assert_decided("@10 V @200 u0");
}

static void manifests_that_wait_hold_a_packet_for_a_second_at_most(void **state)
{
	trace_start(MANIFEST);
	trace.decided.hidden = "K";
	write_packets(4);
	stage_hear(data(0));
	for (int i = 0; i < 20; i++, stage_wait(MS(100)))
		hear_manifest(0);
	assert_decided("@950 k0");
}

static void a_refusal_ends_only_with_a_genuine_manifest_on_its_path(void **state)
{
	trace_start_loaded(MANIFEST);
	write_packets(4);
	write_on(1, 4, TRACE_LEN);
	assert_judged(flipped(message('M', 0), FLOWSIG_MAGIC_LEN + TIME_AT), STALE);
	assert_judged(forged(message('M', 0)), FORGED);
	assert_judged(message('M', 1), VERIFIED);
	assert_judged(data(0), STALE);
}

static void a_manifest_that_found_no_room_explains_its_packets(void **state)
{
	trace_start_loaded(MANIFEST);
	write_packets(4);
	platform.fail_in = 1;
	assert_judged(message('M', 0), UNVERIFIABLE);
	assert_judged(data(0), UNVERIFIABLE);
}

static void behind_a_relay_only_a_waiting_manifest_of_its_group_explains(void **state)
{
	trace_start(MANIFEST, .unbound = true);
	write_packets(4);
	hear_manifest(0);
	/* As if it were of another group that shares the queue. */
	memset(busy_queue()->refused[0].path.group, 1, 16);
	stage_hear(data(0));
	stage_wait(SECONDS(2));
	assert_decided("@200 u0 @950 K");

	trace_start_loaded(MANIFEST, .unbound = true);
	write_packets(4);
	assert_judged(flipped(message('M', 0), FLOWSIG_MAGIC_LEN + TIME_AT), STALE);
	data(0)->ends.source[0]++;
	assert_judged(data(0), UNSIGNED);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		traced_test(packets_that_overtake_their_manifest_follow_it),
		traced_test(only_so_many_manifests_of_its_path_may_pass_a_packet),
		traced_test(a_late_manifest_finds_its_packet_among_many_blocks),
		traced_test(order_is_kept_when_a_first_copy_is_lost),
		traced_test(a_manifest_lost_for_good_costs_its_block_and_one_pause),
		traced_test(a_pause_is_not_made_longer),
		traced_test(there_is_no_pause_without_a_recent_packet_to_wait_for),
		traced_test(a_block_with_trailers_waits_for_an_earlier_manifest_too),
		traced_test(in_a_pause_order_gives_way_at_twice_the_cap),
		traced_test(a_flush_gives_back_everything_and_ends_a_pause),
		traced_test(packets_wait_as_long_as_their_manifest_waits_for_its_session),
		traced_test(a_refused_manifest_explains_its_packets_for_a_second),
		traced_test(which_manifests_explain),
		traced_test(a_queue_remembers_the_last_eight_refused_paths),
		traced_test(only_a_manifest_explains),
		traced_test(a_manifest_that_waits_changes_no_footers_verdict),
		traced_test(only_a_genuine_manifest_that_could_list_a_packet_uses_a_try),
		traced_test(a_backlog_can_pause_too),
		traced_test(a_tick_in_a_pause_does_not_end_it),
		traced_test(a_queue_that_is_paused_is_not_idle_even_if_empty),
		traced_test(a_manifest_that_waits_explains_nothing_once_it_has_verified),
		traced_test(manifests_that_wait_hold_a_packet_for_a_second_at_most),
		traced_test(a_refusal_ends_only_with_a_genuine_manifest_on_its_path),
		traced_test(a_manifest_that_found_no_room_explains_its_packets),
		traced_test(behind_a_relay_only_a_waiting_manifest_of_its_group_explains),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
