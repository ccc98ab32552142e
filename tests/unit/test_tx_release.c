// SPDX-License-Identifier: GPL-2.0
/* When a sender lets its packets go. trace.h explains the words that are expected. */
#include "trace.h"

#define MOST 4096

static u64 written_at[MOST], left_at[MOST];
static unsigned int left_count;

static void start(enum flowsig_release release, const struct flowsig_scheme *scheme)
{
	trace_start_loaded(.setup.scheme = scheme);
	stage.tx_policy.release = release;
}

static void write_apart(unsigned int count, u64 gap)
{
	for (; count; count--) {
		written_at[stage.written] = stage.clock;
		write_packets(1);
		stage_wait(gap);
	}
}

static void write_urgent(void)
{
	struct flowsig_tx_packet *packet = stage_packet(0, TRACE_LEN);

	packet->urgent = true;
	stage_push(0, packet);
}

static void note_time(struct parcel *parcel, const struct flowsig_tx_packet *packet)
{
	if (!parcel->control) {
		assert_int_equal(parcel->number, left_count);
		left_at[left_count++] = stage.clock;
	}
	free(parcel);
}

/* For runs that are too long to spell out. */
static void start_timing(void)
{
	static const struct stage_ops ops = { .sent = note_time };

	start(FLOWSIG_RELEASE_PACED, &flowsig_tree);
	stage.ops = &ops;
	stage.tx.env.block_period = MS(20);
	stage.tx.env.block_size = 64;
	left_count = 0;
}

static void assert_delays(unsigned int first, unsigned int last, u64 least, u64 most)
{
	assert_true(last < left_count);
	for (unsigned int i = first; i <= last; i++)
		assert_in_range(left_at[i] - written_at[i], least, most);
}

static void paced_packets_leave_a_period_or_a_span_later(void **state)
{
	start(FLOWSIG_RELEASE_PACED, &flowsig_tree);
	write_apart(5, MS(2));
	stage_wait(MS(10));
	assert_sent("@5 p0 @7 p1 @9 p2 @11 p3 @13 p4");

	start(FLOWSIG_RELEASE_PACED, &flowsig_manifest);
	write_apart(8, MS(1));
	stage_wait(MS(10));
	assert_sent("@3 M0 l0 @4 l1 @5 l2 @6 l3 @7 M0 l4 @8 l5 @9 l6 @10 l7");
}

static void a_seals_copies_keep_their_places_among_paced_packets(void **state)
{
	char order[2][64] = {};

	for (int paced = 0; paced < 2; paced++) {
		struct parcel *parcel;

		trace_start(.setup = PIGGYBACK(2, 2, 1, 1));
		stage.tx_policy.release = paced ? FLOWSIG_RELEASE_PACED : FLOWSIG_RELEASE_BURST;
		stage.tx_policy.copies = 3;
		stage.tx_policy.idle_announcements = false;
		stage.tx.env.block_size = 40;
		stage.tx.env.block_period = MS(100);
		write_apart(40, MS(1));
		stage_wait(MS(200));
		list_for_each_entry(parcel, &trace.parcels, link)
			order[paced][strlen(order[paced])] = parcel->control ? 'C' : '.';
	}
	assert_non_null(strstr(order[0], ".C................C"));
	assert_string_equal(order[0], order[1]);
}

static void the_time_that_signing_takes_is_part_of_the_delay(void **state)
{
	start(FLOWSIG_RELEASE_PACED, &flowsig_tree);
	write_apart(3, MS(1));
	write_packets(1);
	stage.clock += MS(1.5);
	stage_wait(MS(10));
	assert_sent("@4.5 p0 @5.5 p1 @6.5 p2 @7.5 p3");
}

static void blocks_of_one_and_unsigned_packets_wait_for_no_timer(void **state)
{
	start(FLOWSIG_RELEASE_PACED, &flowsig_each);
	write_packets(1);
	assert_sent("p0");

	start(FLOWSIG_RELEASE_PACED, &flowsig_tree);
	write_apart(4, MS(1));
	stage.tx.env.current_session = NULL;
	write_packets(1);
	assert_sent("@3 p0 @4 p1-3 u4");
}

static void a_fast_stream_needs_a_timer_only_every_200_us(void **state)
{
	unsigned int ticks = 0;

	start_timing();
	write_apart(64, 10 * NSEC_PER_USEC);
	for (; left_count < 64; ticks++)
		stage_step(U64_MAX);
	assert_in_range(ticks, 3, 4);
	assert_delays(0, 63, MS(0.63), MS(0.83));
}

static void blocks_of_different_spans_share_one_delay(void **state)
{
	start_timing();
	for (int i = 0; i < 10; i++) {
		write_apart(20, MS(1));
		write_apart(64, MS(0.25));
	}
	stage_wait(MS(100));
	assert_delays(0, 839, MS(19.5), MS(20.2));
}

static void a_late_timer_is_made_up_for_gradually(void **state)
{
	start_timing();
	write_apart(20, MS(1));
	write_apart(19, MS(1));
	stage.clock += MS(40);
	write_apart(400, MS(1));
	stage_wait(MS(100));
	assert_delays(300, 438, MS(20), MS(20));
	for (unsigned int i = 22; i < 438; i++)
		assert_true(left_at[i + 1] - left_at[i - 1] >= MS(0.7));
}

static void a_burst_after_a_lone_packet_is_held_for_two_blocks_at_most(void **state)
{
	start_timing();
	write_apart(1, MS(30));
	write_apart(1000, 10 * NSEC_PER_USEC);
	assert_in_range(left_count, 1001 - 128, 1001);
	assert_delays(1, 800, 0, MS(1.3));
}

static void the_pacer_gives_way_when_memory_is_short(void **state)
{
	start(FLOWSIG_RELEASE_PACED, &flowsig_tree);
	write_apart(3, MS(1));
	write_packets(1);
	stage.tx.env.host_bytes = FLOWSIG_TX_HOST_SOFT_BYTES + 1;
	stage_tick(0);
	assert_sent("@3 p0-3");

	start(FLOWSIG_RELEASE_PACED, &flowsig_tree);
	for (int i = 0; i < 4; i++, stage_wait(MS(i < 4))) {
		struct flowsig_tx_packet *packet = stage_packet(0, TRACE_LEN);

		packet->size = i < 3 ? 1 << 20 : 3 << 20;
		stage_push(0, packet);
	}
	assert_sent("@3 p0-1");
}

static void a_timed_signature_leaves_as_soon_as_it_is_made(void **state)
{
	trace_start(.hors_seconds = 2);
	trace.sent.hidden = "AB";
	stage.tx_policy.release = FLOWSIG_RELEASE_PACED;
	write_apart(1, MS(50));
	write_apart(4, MS(1));
	stage_wait(MS(10));
	assert_sent("@5 p0 @53 p1 @54 p2 @55 p3 @56 p4");
}

static void an_urgent_packet_takes_all_before_it_along(void **state)
{
	start(FLOWSIG_RELEASE_PACED, &flowsig_tree);
	write_apart(5, MS(1));
	transcript_take(&trace.sent);
	write_urgent();
	assert_sent("p3-5");
	hear_all();
	assert_int_equal(stage.rx_counters[FLOWSIG_VERIFIED], 6);
}

static void urgent_packets_have_a_rate(void **state)
{
	start(FLOWSIG_RELEASE_BURST, &flowsig_tree);
	for (int i = 0; i < FLOWSIG_TX_URGENT_BURST + 2; i++)
		write_urgent();
	assert_sent("p0-31");
	stage_wait(MS(1));
	write_urgent();
	assert_sent("@1 p32-34");
}

static void immediate_packets_go_ahead_of_their_manifest(void **state)
{
	start(FLOWSIG_RELEASE_IMMEDIATE, &flowsig_manifest);
	stage.tx_policy.copies = 2;
	write_apart(3, MS(1));
	write_packets(1);
	assert_sent("l0 @1 l1 @2 l2 @3 l3");
	assert_int_equal(stage.streams[0].tx.deadline, stage.clock);
	write_packets(1);
	stage_wait(MS(20));
	assert_sent("M0 l4 @7 M0 @8 M0 @12 M0");
	assert_int_equal(stage.tx_counters[FLOWSIG_MANIFESTS], 2);
	hear_all();
	assert_int_equal(stage.rx_counters[FLOWSIG_VERIFIED], 5);
}

static void an_immediate_block_ends_in_time_for_a_receiver_and_fits_a_packet(void **state)
{
	start(FLOWSIG_RELEASE_IMMEDIATE, &flowsig_manifest);
	stage.tx.env.block_period = SECONDS(1);
	stage.tx.env.block_size = 1024;
	stage.tx_policy.copies = 2;
	stage.room = FLOWSIG_MAGIC_LEN + flowsig_manifest_len(&trace.session->signer.core, 10);
	write_packets(11);
	stage_wait(SECONDS(1));
	assert_sent("l0-9 M0 l10 @4 M0 @192 M0 @196 M0");
}

static void an_immediate_packet_is_never_held_or_dropped(void **state)
{
	struct flowsig_tx_packet *packet;

	start(FLOWSIG_RELEASE_IMMEDIATE, &flowsig_manifest);
	platform.fail_in = 1;
	write_packets(2);
	packet = stage_packet(0, TRACE_LEN);
	packet->unsignable = true;
	stage_push(0, packet);
	stage_flush(0);
	assert_sent("u0 l1 u2 M0");

	/* A timed key falls behind. The digests wait for it, as far as there is room. */
	trace_start_loaded(.setup = SCHEME(manifest), .hors_seconds = 2);
	stage.tx_policy.release = FLOWSIG_RELEASE_IMMEDIATE;
	write_packets(24);
	stage_wait(MS(100));
	assert_int_equal(stage.tx_counters[FLOWSIG_SIGNED], 20);
	assert_int_equal(stage.tx_counters[FLOWSIG_UNSIGNED], 4);
	assert_int_equal(stage.tx_counters[FLOWSIG_MANIFESTS], 2);
}

static void a_change_of_release_or_session_loses_nothing(void **state)
{
	start(FLOWSIG_RELEASE_PACED, &flowsig_manifest);
	stage.rx_policy.unbound = true;
	stage.rx.flows.has_unbound = true;
	write_apart(6, MS(0.5));
	stage.tx_policy.release = FLOWSIG_RELEASE_IMMEDIATE;
	write_packets(2);
	stage.tx_policy.release = FLOWSIG_RELEASE_BURST;
	write_packets(4);
	stage.tx_policy.release = FLOWSIG_RELEASE_IMMEDIATE;
	write_packets(1);
	stage_load(stage_successor_new(&(struct session_setup){ SCHEME(manifest), .unbound = true },
				       0));
	write_packets(1);
	stage_wait(MS(10));
	write_packets(1);
	stage_wait(MS(10));
	hear_all();
	stage_wait(MS(100));
	assert_int_equal(stage.rx_counters[FLOWSIG_VERIFIED], 15);
}

static void a_hand_over_keeps_the_spacing(void **state)
{
	start_timing();
	write_apart(50, MS(1));
	stage_hand_over(0);
	assert_int_equal(stage.streams[0].tx.open_count, 0);
	write_apart(50, MS(1));
	stage_wait(MS(50));
	assert_delays(0, 99, MS(19), MS(21));
}

static void a_hand_over_drops_nothing_that_waits_for_a_timed_key(void **state)
{
	trace_start_loaded(.hors_seconds = 2);
	write_packets(12);
	stage_hand_over(0);
	stage_wait(MS(200));
	assert_int_equal(stage.tx_counters[FLOWSIG_SIGNED], 12);
}

static void a_stream_holds_data_until_its_last_packet_has_left(void **state)
{
	const struct flowsig_tx *tx = &stage.streams[0].tx;

	start(FLOWSIG_RELEASE_PACED, &flowsig_tree);
	write_apart(3, MS(1));
	assert_true(flowsig_tx_holds_data(tx));
	write_apart(1, MS(1));
	assert_true(flowsig_tx_holds_data(tx));
	stage_wait(MS(10));
	assert_false(flowsig_tx_holds_data(tx));
}

static void a_dropped_packet_is_not_paced(void **state)
{
	start(FLOWSIG_RELEASE_PACED, &flowsig_tree);
	stage.failures.append = 2;
	write_apart(4, MS(1));
	assert_sent("@3 x0-1 p2 @4 p3");
}

static void an_open_block_is_signed_before_any_packet_goes_at_once(void **state)
{
	start(FLOWSIG_RELEASE_BURST, &flowsig_manifest);
	write_packets(2);
	stage.tx_policy.release = FLOWSIG_RELEASE_IMMEDIATE;
	write_packets(2);
	assert_sent("M0 l0-3");
	stage.tx_policy.release = FLOWSIG_RELEASE_BURST;
	write_packets(1);
	assert_sent("M0");
}

static void digests_are_given_up_if_no_session_can_sign_them(void **state)
{
	for (int replaced = 0; replaced < 2; replaced++) {
		const struct session_setup other = { SCHEME(manifest), .blake3 = true };

		start(FLOWSIG_RELEASE_IMMEDIATE, &flowsig_manifest);
		write_packets(2);
		stage.tx.env.current_session = replaced ? &stage_session_new(&other)->signer : NULL;
		stage_wait(MS(10));
		assert_sent("l0-1");
		assert_null(stage.streams[0].tx.list);
	}
}

static void a_flush_frees_digests_that_wait_for_a_timed_key(void **state)
{
	trace_start_loaded(.setup = SCHEME(manifest), .hors_seconds = 2);
	stage.tx_policy.release = FLOWSIG_RELEASE_IMMEDIATE;
	write_packets(16);
	stage_flush(0);
	assert_int_equal(stage.tx_counters[FLOWSIG_MANIFESTS], 1);
	assert_null(stage.streams[0].tx.list);
}

static void digests_that_waited_for_a_timed_key_still_fit_a_packet(void **state)
{
	struct parcel *parcel;

	trace_start_loaded(.setup = SCHEME(manifest), .hors_seconds = 2);
	stage.tx_policy.release = FLOWSIG_RELEASE_IMMEDIATE;
	stage.room = FLOWSIG_MAGIC_LEN + flowsig_manifest_len(&trace.session->signer.core, 8);
	stage.tx.env.block_size = 8;
	write_packets(24);
	stage_wait(MS(200));
	assert_int_equal(stage.tx_counters[FLOWSIG_MANIFESTS], 3);
	list_for_each_entry(parcel, &trace.parcels, link)
		assert_true(parcel->len <= stage.room);
}

static void a_manifest_passes_the_packets_that_are_being_paced(void **state)
{
	start(FLOWSIG_RELEASE_PACED, &flowsig_manifest);
	write_apart(4, MS(1));
	write_packets(4);
	assert_sent("@3 M0 l0 @4 l1 M0");
}

static void an_urgent_packet_that_must_wait_for_a_timed_key_uses_none_of_the_rate(void **state)
{
	trace_start_loaded(.hors_seconds = 2);
	write_packets(8);
	assert_true(stage.streams[0].tx.rate_limited);
	write_urgent();
	assert_int_equal(stage.streams[0].tx.urgent_clock, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		traced_test(a_hand_over_keeps_the_spacing),
		traced_test(a_hand_over_drops_nothing_that_waits_for_a_timed_key),
		traced_test(paced_packets_leave_a_period_or_a_span_later),
		traced_test(a_seals_copies_keep_their_places_among_paced_packets),
		traced_test(the_time_that_signing_takes_is_part_of_the_delay),
		traced_test(blocks_of_one_and_unsigned_packets_wait_for_no_timer),
		traced_test(a_fast_stream_needs_a_timer_only_every_200_us),
		traced_test(blocks_of_different_spans_share_one_delay),
		traced_test(a_late_timer_is_made_up_for_gradually),
		traced_test(a_burst_after_a_lone_packet_is_held_for_two_blocks_at_most),
		traced_test(the_pacer_gives_way_when_memory_is_short),
		traced_test(a_timed_signature_leaves_as_soon_as_it_is_made),
		traced_test(an_urgent_packet_takes_all_before_it_along),
		traced_test(urgent_packets_have_a_rate),
		traced_test(immediate_packets_go_ahead_of_their_manifest),
		traced_test(an_immediate_block_ends_in_time_for_a_receiver_and_fits_a_packet),
		traced_test(an_immediate_packet_is_never_held_or_dropped),
		traced_test(a_change_of_release_or_session_loses_nothing),
		traced_test(a_stream_holds_data_until_its_last_packet_has_left),
		traced_test(a_dropped_packet_is_not_paced),
		traced_test(an_open_block_is_signed_before_any_packet_goes_at_once),
		traced_test(digests_are_given_up_if_no_session_can_sign_them),
		traced_test(a_flush_frees_digests_that_wait_for_a_timed_key),
		traced_test(digests_that_waited_for_a_timed_key_still_fit_a_packet),
		traced_test(a_manifest_passes_the_packets_that_are_being_paced),
		traced_test(an_urgent_packet_that_must_wait_for_a_timed_key_uses_none_of_the_rate),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
