// SPDX-License-Identifier: GPL-2.0
/* What a stream sends about its sessions. trace.h explains the words that are expected. */
#include "trace.h"

static const struct session_setup plain = { .setup = SCHEME(each) };
static const struct session_setup timed = { .setup = SCHEME(each), .hors_seconds = 2 };

static void start(const struct session_setup *setup, const char *hidden)
{
	trace_start_with(setup);
	trace.sent.hidden = hidden;
}

static void write_each_ms(unsigned int count)
{
	for (; count; count--) {
		write_packets(1);
		stage_wait(MS(1));
	}
}

static void announcements_go_ahead_of_packets_at_gaps_that_double(void **state)
{
	start(&plain, "");
	stage.tx_policy.announce_interval = MS(100);
	write_packets(2);
	assert_sent("A0 p0-1");
	trace.sent.hidden = "p";
	write_each_ms(400);
	assert_sent("@10 A0 @30 A0 @70 A0 @150 A0 @250 A0 @350 A0");
}

static void an_idle_stream_announces_a_quarter_late_for_a_second(void **state)
{
	start(&plain, "");
	write_packets(8);
	stage_wait(MS(90));
	assert_int_equal(stage.streams[0].tx.deadline, STAGE_START + MS(187.5));
	stage_wait(MS(910));
	assert_sent("A0 p0-7 @12.5 A0 @37.5 A0 @87.5 A0 @187.5 A0 @387.5 A0 @787.5 A0");
	assert_int_equal(stage.streams[0].tx.deadline, U64_MAX);
	assert_int_equal(stage.streams[0].tx.bytes, 0);
	stage_tick(0);
	assert_sent("");
	write_packets(1);
	assert_sent("@1000 A0 p8");
}

static void a_stream_has_no_more_announcements_than_packets(void **state)
{
	trace_start();
	trace.sent.hidden = "";
	stage.tx_policy.announce_interval = MS(250);
	for (int i = 0; i < 3; i++) {
		write_packets(1);
		stage_wait(MS(900));
	}
	/* A repeat leaves with its packet, not a period ahead of it. */
	assert_sent("A0 @5 p0 @905 A0 p1 @1805 A0 p2");
	/* Whoever joined between two packets gets one after the second. */
	write_packets(1);
	stage_wait(MS(6));
	write_packets(1);
	stage_wait(SECONDS(2));
	assert_sent("@2705 A0 p3 @2711 p4 @2805 A0");
}

static void a_timed_stream_is_announced_in_a_silence(void **state)
{
	start(&timed, "B");
	write_packets(1);
	stage_wait(MS(100));
	assert_sent("A0 p0 @12.5 A0 @37.5 A0 @87.5 A0");
}

static void a_timer_leaves_a_due_announcement_to_the_next_packet_for_a_while(void **state)
{
	start(&plain, "");
	write_packets(2);
	stage_wait(MS(11));
	stage_tick(0);
	stage_wait(MS(1));
	write_packets(1);
	assert_sent("A0 p0-1 @12 A0 p2");
}

static void without_idle_announcements_only_a_packet_brings_one(void **state)
{
	start(&plain, "");
	stage.tx_policy.idle_announcements = false;
	write_packets(1);
	assert_int_equal(stage.streams[0].tx.deadline, U64_MAX);
	stage_wait(MS(500));
	stage_tick(0);
	assert_sent("A0 p0");
	write_packets(2);
	assert_sent("@500 A0 p1-2");
}

static void a_long_announcement_goes_in_parts(void **state)
{
	static const struct {
		size_t len;
		const char *sent;
	} rows[] = { { 1232, "A0 p0" }, { 1233, "P0 P0 p0" }, { 3000, "P0 P0 P0 p0" } };

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct parcel *parcel;
		size_t bytes = 0;

		start(&(struct session_setup){ SCHEME(each), .announcement_len = rows[i].len }, "");
		stage.room = 9000;
		write_packets(1);
		assert_sent(rows[i].sent);
		list_for_each_entry(parcel, &trace.parcels, link)
			bytes += parcel->control ? 28 + parcel->len : 0;
		assert_int_equal(bytes, flowsig_announcement_wire_len(rows[i].len, 28));
	}
}

static void a_successor_is_announced_at_once_and_takes_over_on_time(void **state)
{
	struct stage_session *next;

	start(&plain, "p");
	write_each_ms(100);
	transcript_take(&trace.sent);
	next = stage_successor_new(&plain, MS(25));
	write_each_ms(50);
	assert_sent("@100 A0 A1 @110 A0 A1 @130 A1");
	stage_load(next);
	assert_judged(data(124), UNKNOWN_SESSION);
	assert_judged(data(125), VERIFIED);
}

static void a_stream_goes_quiet_when_its_route_or_session_is_gone(void **state)
{
	start(&plain, "");
	write_packets(2);
	stage.unroutable_below = 1;
	stage_wait(MS(13));
	assert_int_equal(stage.streams[0].tx.bytes, 0);
	write_packets(1);
	stage.tx.env.current_session = NULL;
	stage_wait(SECONDS(1));
	assert_sent("A0 p0-1 @13 A0 p2");
	assert_int_equal(stage.streams[0].tx.bytes, 0);
}

static void a_packet_does_not_ask_after_the_templates_route(void **state)
{
	start(&plain, "");
	write_packets(1);
	stage.unroutable_below = 1;
	write_packets(1);
	assert_sent("A0 p0-1");
}

static void an_announcement_that_found_no_memory_is_tried_again(void **state)
{
	start(&plain, "");
	stage.failures.control = 2;
	write_packets(3);
	assert_sent("p0 A0 p1-2");
}

static void the_template_stays_for_a_seal(void **state)
{
	trace_start(.setup = EMSS(2, 3, 1));
	stage.tx.env.block_period = SECONDS(1);
	stage.tx_policy.copies = 2;
	write_packets(1);
	stage_wait(SECONDS(2));
	assert_sent("p0 @1000 S0 @1500 S0");
	assert_int_equal(stage.streams[0].tx.bytes, 0);
}

static void a_seal_with_no_template_is_lost(void **state)
{
	trace_start(.setup = EMSS(2, 3, 1));
	stage.failures.control = 2;
	write_packets(1);
	stage_wait(MS(100));
	assert_sent("p0");
}

static void each_batch_of_pieces_is_sent_once_and_paced(void **state)
{
	start(&plain, "A");
	stage_post_pieces(trace.session, 3);
	write_packets(2);
	stage_wait(MS(50));
	assert_sent("K0 p0-1 @2 K0 @4 K0");
	for (int i = 0; i < 3; i++)
		assert_memory_equal(message('K', i)->bytes, trace.session->pieces[i],
				    STAGE_PIECE_LEN);
	stage_post_pieces(trace.session, 3);
	stage_tick(0);
	stage_wait(MS(50));
	assert_sent("@50 K0 @52 K0 @54 K0");
}

static void a_successor_that_takes_over_carries_on_with_its_pieces(void **state)
{
	start(&plain, "A");
	stage_post_pieces(trace.session, 1);
	stage_post_pieces(stage_successor_new(&plain, MS(3)), 4);
	write_packets(1);
	stage_wait(MS(50));
	assert_sent("K0 K1 p0 @2 K1 @4 K1 @6 K1");
	assert_memory_equal(message('K', 4)->bytes, stage.sessions[1]->pieces[3], STAGE_PIECE_LEN);
}

static void an_idle_timed_stream_sends_beacons_for_ten_minutes(void **state)
{
	start(&timed, "A");
	trace.session->signer.params.not_after += SECONDS(3600);
	write_packets(1);
	stage_wait(MS(250));
	write_packets(1);
	stage_wait(MS(250));
	assert_sent("p0 @100 B0 @200 B0 @250 p1 @350 B0 @450 B0");
	trace.sent.hidden = "AB";
	stage_wait(SECONDS(600) - MS(251));
	assert_int_not_equal(stage.streams[0].tx.deadline, U64_MAX);
	stage_wait(MS(1));
	assert_int_equal(stage.streams[0].tx.deadline, U64_MAX);
}

static void a_packet_brings_no_beacon(void **state)
{
	start(&(struct session_setup){ .hors_seconds = 2 }, "A");
	stage.tx.env.block_period = MS(500);
	for (int i = 0; i < 4; i++) {
		stage.clock += MS(100);
		write_packets(1);
	}
	assert_sent("@400 p0-3");

	start(&timed, "A");
	write_packets(1);
	stage.clock += MS(100);
	write_packets(1);
	assert_sent("p0 @100 p1");
}

static void a_waiting_successor_sends_beacons_once_it_has_a_salt_to_give(void **state)
{
	start(&plain, "A");
	stage_successor_new(&timed, SECONDS(1));
	write_packets(1);
	stage_wait(MS(250));
	assert_sent("p0 @100 B1 @200 B1");
}

/* A stream that has run for 200 ms, and whose key has all its burst in hand. */
static void start_running(void)
{
	start(&timed, "AB");
	stage_wait(MS(100));
	stage_post_pieces(trace.session, 2);
	write_packets(1);
	stage_wait(MS(90));
	assert_sent("@100 K0 p0 @102 K0");
}

static unsigned int digests_in(const struct parcel *list)
{
	return (list->len - FLOWSIG_BODY_AT - FLOWSIG_HORS_SIGNATURE_LEN) / sizeof(u64);
}

static void assert_lists(const struct parcel *list, unsigned int index, const struct parcel *listed)
{
	assert_int_equal(get_unaligned_be64(list->bytes + FLOWSIG_BODY_AT + index * sizeof(u64)),
			 flowsig_control_digest(listed->bytes, listed->len));
}

static void later_pieces_are_listed_just_ahead(void **state)
{
	start_running();
	stage_post_pieces(trace.session, 3);
	stage_tick(0);
	stage_wait(MS(50));
	assert_sent("@190 D0 K0 @192 K0 @194 K0");
	assert_int_equal(digests_in(message('D', 0)), 3);
	for (int i = 0; i < 3; i++)
		assert_lists(message('D', 0), i, message('K', 2 + i));
}

static void a_long_batch_has_several_lists(void **state)
{
	start_running();
	trace.sent.hidden = "ABK";
	stage_post_pieces(trace.session, 130);
	stage_tick(0);
	stage_wait(MS(400));
	assert_sent("@190 D0 @446 D0");
	assert_int_equal(digests_in(message('D', 0)), 128);
	assert_int_equal(digests_in(message('D', 1)), 2);
	assert_lists(message('D', 1), 0, message('K', 2 + 128));
}

static void data_comes_before_a_list(void **state)
{
	start_running();
	write_packets(1);
	stage_post_pieces(trace.session, 20);
	stage_tick(0);
	assert_sent("@190 p1 K0");
	stage_wait(MS(50));
	assert_in_range(digests_in(message('D', 0)), 1, 19);
	assert_lists(message('D', 0), digests_in(message('D', 0)) - 1, message('K', 2 + 19));
}

static void a_successors_list_has_all_that_it_needs_to_take_over(void **state)
{
	for (int old = 0; old < 2; old++) {
		struct stage_session *next;

		start(&timed, "");
		next = old ? stage_session_new(&timed) : NULL;
		stage_wait(MS(100));
		next = next ?: stage_session_new(&timed);
		next->signer.starts = U64_MAX;
		stage.tx.env.successor = &next->signer;
		stage_post_pieces(next, 1);
		write_packets(1);
		assert_sent(old ? "@100 A0 A1 D0 A1 B1 K1 p0" : "@100 A0 A1 D0 A1 K1 p0");
		assert_int_equal(digests_in(message('D', 0)), 2 + old);
		assert_lists(message('D', 0), 0, message('A', 2));
		assert_lists(message('D', 0), 1, message(old ? 'B' : 'K', 0));
	}
}

static void a_successor_with_no_timed_key_has_no_beacon(void **state)
{
	start(&timed, "A");
	stage_wait(MS(100));
	stage_post_pieces(stage_successor_new(&plain, SECONDS(1)), 1);
	write_packets(1);
	stage_wait(MS(100));
	assert_sent("@100 D0 K1 p0 @200 B0");
}

static void a_key_that_has_run_out_signs_no_list(void **state)
{
	start_running();
	trace.session->signer.params.not_after += SECONDS(3600);
	stage_wait(MS(3810));
	stage_post_pieces(trace.session, 1);
	write_packets(1);
	assert_sent("@4000 K0 u1");
}

static void a_full_host_makes_no_control_packet(void **state)
{
	trace_start(.setup = SCHEME(manifest));
	write_packets(2);
	stage.tx.env.host_bytes = FLOWSIG_TX_HOST_MAX_BYTES + 1;
	stage_wait(MS(5));
	assert_sent("@5 l0-1");
}

static void a_busy_past_buys_a_silence_only_so_many_announcements(void **state)
{
	unsigned int count = 0;
	struct parcel *parcel;

	start(&plain, "Ap");
	stage.tx_policy.announce_interval = MS(1);
	write_packets(1000);
	stage_wait(SECONDS(2));
	list_for_each_entry(parcel, &trace.parcels, link)
		count += parcel->control;
	assert_in_range(count, 100, 1 + 128);
}

static void a_timed_session_leaves_its_successor_no_debt_of_announcements(void **state)
{
	start(&timed, "ABp");
	stage.tx_policy.announce_interval = MS(10);
	write_packets(1);
	stage_wait(MS(500));
	stage.tx.env.current_session = &stage_session_new(&plain)->signer;
	write_packets(3);
	trace.sent.hidden = "p";
	stage_wait(MS(10));
	write_packets(1);
	assert_sent("@510 A1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		traced_test(announcements_go_ahead_of_packets_at_gaps_that_double),
		traced_test(an_idle_stream_announces_a_quarter_late_for_a_second),
		traced_test(a_stream_has_no_more_announcements_than_packets),
		traced_test(a_timed_stream_is_announced_in_a_silence),
		traced_test(a_timer_leaves_a_due_announcement_to_the_next_packet_for_a_while),
		traced_test(without_idle_announcements_only_a_packet_brings_one),
		traced_test(a_long_announcement_goes_in_parts),
		traced_test(a_successor_is_announced_at_once_and_takes_over_on_time),
		traced_test(a_stream_goes_quiet_when_its_route_or_session_is_gone),
		traced_test(a_packet_does_not_ask_after_the_templates_route),
		traced_test(an_announcement_that_found_no_memory_is_tried_again),
		traced_test(the_template_stays_for_a_seal),
		traced_test(a_seal_with_no_template_is_lost),
		traced_test(each_batch_of_pieces_is_sent_once_and_paced),
		traced_test(a_successor_that_takes_over_carries_on_with_its_pieces),
		traced_test(an_idle_timed_stream_sends_beacons_for_ten_minutes),
		traced_test(a_packet_brings_no_beacon),
		traced_test(a_waiting_successor_sends_beacons_once_it_has_a_salt_to_give),
		traced_test(later_pieces_are_listed_just_ahead),
		traced_test(a_long_batch_has_several_lists),
		traced_test(data_comes_before_a_list),
		traced_test(a_successors_list_has_all_that_it_needs_to_take_over),
		traced_test(a_successor_with_no_timed_key_has_no_beacon),
		traced_test(a_key_that_has_run_out_signs_no_list),
		traced_test(a_full_host_makes_no_control_packet),
		traced_test(a_busy_past_buys_a_silence_only_so_many_announcements),
		traced_test(a_timed_session_leaves_its_successor_no_debt_of_announcements),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
