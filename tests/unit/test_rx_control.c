// SPDX-License-Identifier: GPL-2.0
/* Inbound control messages, and how many of them reach the daemon. */
#include "trace.h"

#define BURST	2048
#define TIMED	.setup = SCHEME(each), .hors_seconds = 2

#define assert_intake(parcel, action) assert_int_equal(stage_hear(parcel), FLOWSIG_INTAKE_##action)

static void messages_are_classed_by_version_kind_and_size(void **state)
{
	static const struct {
		u8 version, kind;
		size_t len;
		enum flowsig_control_class class;
	} rows[] = {
		{ 1, FLOWSIG_KIND_MANIFEST, 9000, FLOWSIG_CONTROL_OF_BLOCK },
		{ 1, FLOWSIG_KIND_SEAL, 14, FLOWSIG_CONTROL_OF_BLOCK },
		{ 1, FLOWSIG_KIND_SHARES, 100, FLOWSIG_CONTROL_OF_BLOCK },
		{ 1, FLOWSIG_KIND_ANNOUNCEMENT, 1452, FLOWSIG_CONTROL_ANNOUNCEMENT },
		{ 1, FLOWSIG_KIND_ANNOUNCEMENT, 1453, FLOWSIG_CONTROL_MALFORMED },
		{ 1, FLOWSIG_KIND_PART, 100, FLOWSIG_CONTROL_ANNOUNCEMENT },
		{ 1, FLOWSIG_KIND_PIECE, 1452, FLOWSIG_CONTROL_OF_TIMED_KEY },
		{ 1, FLOWSIG_KIND_BEACON, 34, FLOWSIG_CONTROL_OF_TIMED_KEY },
		{ 1, FLOWSIG_KIND_DIGESTS, 300, FLOWSIG_CONTROL_OF_TIMED_KEY },
		{ 1, FLOWSIG_KIND_DIGESTS, 1453, FLOWSIG_CONTROL_MALFORMED },
		{ 1, FLOWSIG_KIND_CERTIFICATE, 1452, FLOWSIG_CONTROL_CREDENTIAL },
		{ 1, FLOWSIG_KIND_LIST_PART, 1453, FLOWSIG_CONTROL_MALFORMED },
		{ 1, FLOWSIG_KIND_TREE, 100, FLOWSIG_CONTROL_UNKNOWN },
		{ 1, FLOWSIG_KIND_TIME_REQUEST, 320, FLOWSIG_CONTROL_UNKNOWN },
		{ 1, 200, 14, FLOWSIG_CONTROL_UNKNOWN },
		{ 1, 200, 13, FLOWSIG_CONTROL_MALFORMED },
		{ 1, 0, 100, FLOWSIG_CONTROL_MALFORMED },
		{ 0, FLOWSIG_KIND_MANIFEST, 100, FLOWSIG_CONTROL_MALFORMED },
		{ 2, 0, 5, FLOWSIG_CONTROL_UNKNOWN },
		{ 2, 0, 4, FLOWSIG_CONTROL_MALFORMED },
	};
	static u8 bytes[9000] = FLOWSIG_MAGIC;

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		const struct flowsig_datagram datagram = { .payload = bytes, .len = rows[i].len };

		bytes[FLOWSIG_MAGIC_LEN] = rows[i].version;
		bytes[FLOWSIG_MAGIC_LEN + 1] = rows[i].kind;
		if (flowsig_control_classify(&datagram) != rows[i].class)
			fail_msg("row %zu is of another class", i);
	}
}

static struct parcel *junk(enum flowsig_kind kind, size_t len)
{
	struct parcel *parcel = resized(&(struct parcel){ .control = true }, len, 0);

	flowsig_control_write(parcel->bytes, kind, (const u8 *)"nobody's");
	return parcel;
}

/* Returns how many get through before the first miss. */
static unsigned int flood(enum flowsig_kind kind)
{
	const struct parcel *parcel = junk(kind, STAGE_PIECE_LEN);
	unsigned int count = 0;

	while (count <= BURST && stage_hear(parcel) == FLOWSIG_INTAKE_PASS)
		count++;
	assert_intake(parcel, MISS);
	return count;
}

static void announcements_and_pieces_each_have_2000_a_second(void **state)
{
	trace_start();
	assert_intake(junk(FLOWSIG_KIND_PIECE, 1023), REFUSE);
	assert_int_equal(flood(FLOWSIG_KIND_ANNOUNCEMENT), BURST);
	assert_int_equal(flood(FLOWSIG_KIND_PART), 0);
	assert_int_equal(flood(FLOWSIG_KIND_PIECE), BURST);
	stage_wait(MS(100));
	assert_int_equal(flood(FLOWSIG_KIND_PART), 200);
	stage_wait(SECONDS(100));
	assert_int_equal(flood(FLOWSIG_KIND_PIECE), BURST);
}

static bool names_loaded(const struct parcel *parcel)
{
	const struct flowsig_datagram datagram = { .payload = parcel->bytes, .len = parcel->len };
	bool loaded = true;

	flowsig_intake_take(&stage.rx.env, &datagram, &loaded);
	return loaded;
}

static void a_loaded_session_is_reported_again_only_if_it_needs_the_daemon(void **state)
{
	for (int timed = 0; timed < 2; timed++) {
		struct flowsig_session_entry *session;
		const struct parcel *announcement;

		trace_start(.hors_seconds = 2 * timed);
		session = &trace.session->verifier;
		write_packets(1);
		announcement = message('A', 0);
		assert_intake(announcement, PASS);
		assert_false(names_loaded(announcement));
		stage_load(trace.session);
		session->synced = false;
		if (!timed) {
			assert_intake(announcement, DONE);
			session->synced = true;
		}

		/* Once a second, whatever the rate limit, and a forged one takes no turn. */
		flood(FLOWSIG_KIND_ANNOUNCEMENT);
		assert_intake(flipped(announcement, announcement->len - 1), DONE);
		assert_intake(announcement, PASS);
		stage_wait(SECONDS(1) - 1);
		assert_intake(announcement, DONE);
		stage_wait(1);
		assert_intake(announcement, PASS);
		assert_true(names_loaded(announcement));
	}
}

static void a_part_counts_against_the_rate_unless_nobody_needs_it(void **state)
{
	trace_start_loaded(.announcement_len = 2000);
	write_packets(1);
	assert_intake(message('P', 0), DONE);
	trace.session->verifier.synced = true;
	assert_intake(message('P', 0), PASS);
	flood(FLOWSIG_KIND_ANNOUNCEMENT);
	assert_intake(message('P', 0), MISS);
}

static void a_beacon_needs_a_timed_session_with_a_bound_and_a_checkpoint(void **state)
{
	struct parcel *beacon;

	trace_start(TIMED);
	write_packets(1);
	stage_wait(MS(100));
	beacon = message('B', 0);
	assert_intake(beacon, REFUSE);
	stage_load(trace.session);
	stage_checkpoint(trace.session);
	trace.session->verifier.synced = false;
	assert_intake(beacon, REFUSE);
	trace.session->verifier.synced = true;
	stage_bound(trace.session);
	assert_intake(flipped(beacon, beacon->len - 1), REFUSE);
	assert_intake(beacon, DONE);
	assert_false(names_loaded(beacon));

	stage_load(stage_session_new(&(struct session_setup){}));
	stage.sessions[1]->verifier.clock_error_us = 1;
	flowsig_control_write(beacon->bytes, FLOWSIG_KIND_BEACON,
			      stage.sessions[1]->signer.core.hash);
	assert_intake(beacon, REFUSE);
}

/* The first list is of a successor's announcement and two pieces. */
static void start_with_a_list(void)
{
	trace_start_loaded(TIMED);
	stage_wait(MS(100));
	stage_post_pieces(stage_successor_new(&(struct session_setup){ TIMED }, SECONDS(1)), 2);
	write_packets(1);
	stage_wait(MS(2));
	flood(FLOWSIG_KIND_ANNOUNCEMENT);
	flood(FLOWSIG_KIND_PIECE);
}

static void a_list_lets_each_of_its_messages_past_a_flood_once(void **state)
{
	start_with_a_list();
	assert_intake(flipped(message('D', 0), FLOWSIG_BODY_AT), REFUSE);
	assert_intake(message('K', 0), MISS);
	assert_intake(message('D', 0), DONE);
	assert_intake(flipped(message('K', 0), FLOWSIG_BODY_AT), MISS);
	assert_intake(message('A', 1), PASS_LISTED);
	assert_intake(message('K', 0), PASS_LISTED);
	assert_intake(message('K', 1), PASS_LISTED);
	assert_intake(message('D', 0), DONE);
	assert_intake(message('K', 0), MISS);
}

static void listed_messages_have_a_rate_of_their_own(void **state)
{
	start_with_a_list();
	assert_intake(message('D', 0), DONE);
	stage.intake.listed_clock = stage.intake.piece_clock;
	assert_intake(message('K', 0), MISS);
}

static void a_session_knows_the_longest_gap_between_its_announcements(void **state)
{
	static const u64 gaps[] = { MS(100), MS(300), MS(200) };

	trace_start_loaded();
	write_packets(1);
	stage_hear(message('A', 0));
	for (size_t i = 0; i < ARRAY_SIZE(gaps); i++) {
		stage_wait(gaps[i]);
		stage_hear(message('A', 0));
	}
	assert_int_equal(trace.session->verifier.heard, stage.clock);
	assert_int_equal(trace.session->verifier.longest_gap, MS(300));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		traced_test(messages_are_classed_by_version_kind_and_size),
		traced_test(announcements_and_pieces_each_have_2000_a_second),
		traced_test(a_loaded_session_is_reported_again_only_if_it_needs_the_daemon),
		traced_test(a_part_counts_against_the_rate_unless_nobody_needs_it),
		traced_test(a_beacon_needs_a_timed_session_with_a_bound_and_a_checkpoint),
		traced_test(a_list_lets_each_of_its_messages_past_a_flood_once),
		traced_test(listed_messages_have_a_rate_of_their_own),
		traced_test(a_session_knows_the_longest_gap_between_its_announcements),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
