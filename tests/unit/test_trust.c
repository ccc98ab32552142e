// SPDX-License-Identifier: GPL-2.0
/* Whose sessions a flow takes, and what time it is for a session. */
#include "trace.h"

#define NOW	STAGE_WALL
#define HORIZON	(NOW + SECONDS(3600))
#define EFFS	BIT(FLOWSIG_SIGNATURE_EFFS)
#define HORS	BIT(FLOWSIG_SIGNATURE_HORS)

static const struct flowsig_prefix home = { .addr = { 0xfd }, .len = 8 };
static const struct flowsig_prefix abroad = { .addr = { 0xfc }, .len = 8 };

static enum flowsig_refusal admit(u64 wall)
{
	return flowsig_trust_admit(&stage.rx_policy, &trace.session->verifier,
				   &stage.streams[0].ends, wall);
}

/* Each row changes a flow and a session that suit each other. */
static void a_flow_refuses_each_session_that_it_should(void **state)
{
	static const struct {
		enum flowsig_refusal refusal;
		u64 until, later;
		bool stranger, offline, unbound, timed, synced;
		bool capture, takes_unbound, clock_untrusted;
		struct flowsig_minimum minimum;
		enum flowsig_clock clock;
	} rows[] = {
		{ .refusal = FLOWSIG_NOT_REFUSED },
		{ FLOWSIG_REFUSED_UNTRUSTED, .stranger = true },
		{ FLOWSIG_REFUSED_RETIRED, .until = HORIZON - 1 },
		{ FLOWSIG_NOT_REFUSED, .until = HORIZON, .later = HORIZON - NOW },
		{ FLOWSIG_REFUSED_RETIRED, .until = HORIZON, .later = HORIZON - NOW + 1 },
		{ FLOWSIG_REFUSED_RETIRED, .until = HORIZON, .later = HORIZON,
		  .clock_untrusted = true },
		{ FLOWSIG_NOT_REFUSED, .until = HORIZON, .later = HORIZON, .capture = true },
		{ FLOWSIG_REFUSED_RETIRED, .until = HORIZON - 1, .capture = true },
		{ FLOWSIG_REFUSED_OFFLINE, .offline = true },
		{ FLOWSIG_NOT_REFUSED, .offline = true, .capture = true },
		{ FLOWSIG_NOT_REFUSED, .minimum = { EFFS, 2048 } },
		{ FLOWSIG_REFUSED_WEAK, .minimum = { EFFS, 3072 } },
		{ FLOWSIG_REFUSED_WEAK, .minimum = { HORS, 0 } },
		{ FLOWSIG_REFUSED_WEAK, .timed = true, .minimum = { EFFS, 0 } },
		{ FLOWSIG_NOT_REFUSED, .timed = true, .synced = true, .minimum = { 0, 4096 } },
		{ FLOWSIG_NOT_REFUSED, .later = HORIZON - NOW + FLOWSIG_HORIZON_GRACE },
		{ FLOWSIG_REFUSED_LONG_PAST, .later = HORIZON - NOW + FLOWSIG_HORIZON_GRACE + 1 },
		{ FLOWSIG_NOT_REFUSED, .later = HORIZON, .clock_untrusted = true },
		{ FLOWSIG_NOT_REFUSED, .later = -NOW },
		{ FLOWSIG_REFUSED_UNBOUND, .unbound = true },
		{ FLOWSIG_NOT_REFUSED, .unbound = true, .takes_unbound = true },
		{ FLOWSIG_REFUSED_NO_EVIDENCE, .timed = true, .capture = true },
		{ FLOWSIG_REFUSED_UNSYNCED, .timed = true },
		{ FLOWSIG_NOT_REFUSED, .timed = true, .clock = FLOWSIG_CLOCK_SYSTEM },
		{ FLOWSIG_REFUSED_UNSYNCED, .clock = FLOWSIG_CLOCK_SYNC },
		{ FLOWSIG_NOT_REFUSED, .clock = FLOWSIG_CLOCK_SYNC, .synced = true },
		{ FLOWSIG_NOT_REFUSED, .clock = FLOWSIG_CLOCK_SYNC, .capture = true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		const typeof(*rows) *row = &rows[i];
		struct flowsig_session_entry *session;
		enum flowsig_refusal refusal;

		trace_start(.unbound = row->unbound);
		session = &trace.session->verifier;
		session->params.identity[FLOWSIG_HASH_LEN - 1] = row->stranger;
		session->params.offline = row->offline;
		session->params.modulus = row->timed ? 0 : 2048;
		session->params.signature = row->timed ? FLOWSIG_SIGNATURE_HORS :
							 FLOWSIG_SIGNATURE_EFFS;
		session->timed = row->timed ? flowsig_hors.timed : NULL;
		session->synced = row->synced;
		stage.trust.until = row->until ?: U64_MAX;
		stage.rx_policy.capture = row->capture;
		stage.rx_policy.unbound = row->takes_unbound;
		stage.rx_policy.clock_untrusted = row->clock_untrusted;
		stage.rx_policy.minimum = row->minimum;
		stage.rx_policy.clock = row->clock;

		refusal = admit(NOW + row->later);
		if (refusal != row->refusal)
			fail_msg("row %zu is refused as %d", i, refusal);
		/* A session is loaded before it has a bound. */
		assert_int_equal(flowsig_trust_session(&stage.rx_policy, &session->params, NULL,
						       NOW + row->later),
				 refusal == FLOWSIG_REFUSED_UNSYNCED ? FLOWSIG_NOT_REFUSED :
								       refusal);
	}
}

static void the_entry_that_comes_nearest_speaks(void **state)
{
	const struct flowsig_trust retired = { .identity = { 1 }, .until = NOW - 1 };
	const struct flowsig_trust away = { { 1 }, abroad, FLOWSIG_TRUST_FROM, U64_MAX };
	const struct flowsig_trust here = { { 1 }, home, FLOWSIG_TRUST_FROM, U64_MAX };
	const struct flowsig_trust other = { .identity = { 2 }, .until = U64_MAX };
	const struct {
		struct flowsig_trust entries[2];
		enum flowsig_refusal refusal;
	} rows[] = {
		{ { other, retired }, FLOWSIG_REFUSED_RETIRED },
		{ { away, retired }, FLOWSIG_REFUSED_SOURCE },
		{ { retired, away }, FLOWSIG_REFUSED_SOURCE },
		{ { away, here }, FLOWSIG_NOT_REFUSED },
		{ { here, retired }, FLOWSIG_NOT_REFUSED },
	};

	trace_start();
	stage.rx_policy.trust_count = 2;
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		stage.rx_policy.trust = rows[i].entries;
		assert_int_equal(admit(NOW), rows[i].refusal);
	}
	stage.rx_policy.trust = rows[1].entries;
	assert_int_equal(flowsig_trust_session(&stage.rx_policy, &trace.session->verifier.params,
					       NULL, NOW),
			 FLOWSIG_NOT_REFUSED);
}

static void an_entry_with_no_source_takes_ipv4_too(void **state)
{
	static const u8 ipv4[16] = { [10] = 0xff, 0xff, 192, 0, 2, 1 };

	trace_start();
	memcpy(stage.streams[0].ends.source, ipv4, sizeof(ipv4));
	assert_int_equal(admit(NOW), FLOWSIG_NOT_REFUSED);
}

static void a_long_list_finds_each_identity_and_no_other(void **state)
{
	static struct flowsig_trust entries[256];
	u8 *identity;

	trace_start();
	identity = trace.session->verifier.params.identity;
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
		flowsig_random(entries[i].identity, FLOWSIG_HASH_LEN);
		if (i % 4)
			memcpy(entries[i].identity, entries[i - 1].identity, sizeof(u64));
		entries[i].until = U64_MAX;
	}
	stage.rx_policy.trust = entries;
	stage.rx_policy.trust_count = ARRAY_SIZE(entries);
	for (int sorted = 0; sorted < 2; sorted++) {
		for (size_t i = 0; i < ARRAY_SIZE(entries); i++) {
			memcpy(identity, entries[i].identity, FLOWSIG_HASH_LEN);
			assert_int_equal(admit(NOW), FLOWSIG_NOT_REFUSED);
			identity[i % FLOWSIG_HASH_LEN] ^= 1;
			assert_int_equal(admit(NOW), FLOWSIG_REFUSED_UNTRUSTED);
		}
		qsort(entries, ARRAY_SIZE(entries), sizeof(*entries), flowsig_trust_compare);
		stage.rx_policy.sorted = true;
	}
}

static void a_bound_session_signs_only_for_its_destinations(void **state)
{
	struct flowsig_session_params *params;

	trace_start();
	params = &trace.session->verifier.params;
	params->groups[0] = (struct flowsig_range){
		{ .addr = { 0xff, 0x3e }, .len = 16 }, STAGE_PORT, STAGE_PORT
	};
	params->group_count = 1;
	assert_int_equal(admit(NOW), FLOWSIG_NOT_REFUSED);
	params->groups[0].prefix.addr[1]++;
	assert_int_equal(admit(NOW), FLOWSIG_REFUSED_DESTINATION);
	params->unbound = true;
	stage.rx_policy.unbound = true;
	assert_int_equal(admit(NOW), FLOWSIG_NOT_REFUSED);
}

static void each_refusal_has_its_counter(void **state)
{
	static const enum flowsig_counter unusual[FLOWSIG_REFUSAL_COUNT] = {
		[FLOWSIG_REFUSED_DESTINATION] = FLOWSIG_FORGED,
		[FLOWSIG_REFUSED_UNSYNCED] = FLOWSIG_UNVERIFIABLE,
		[FLOWSIG_REFUSED_NO_EVIDENCE] = FLOWSIG_UNVERIFIABLE,
		[FLOWSIG_REFUSED_BAD_KEY] = FLOWSIG_UNVERIFIABLE,
	};

	for (int refusal = 1; refusal < FLOWSIG_REFUSAL_COUNT; refusal++)
		assert_int_equal(flowsig_refusal_verdict(refusal),
				 unusual[refusal] ?: FLOWSIG_UNKNOWN_SESSION);
}

static void only_a_whole_effs_key_has_a_modulus(void **state)
{
	static const u8 key[] = { 0x0c, 0x00 };

	assert_int_equal(flowsig_key_modulus(FLOWSIG_SIGNATURE_EFFS, key, 2), 3072);
	assert_int_equal(flowsig_key_modulus(FLOWSIG_SIGNATURE_EFFS, key, 1), 0);
	assert_int_equal(flowsig_key_modulus(FLOWSIG_SIGNATURE_HORS, key, 2), 0);
}

static void parameters_that_disagree_are_named(void **state)
{
	struct flowsig_session_params bad[4];
	static const char *const words[] = { "degree", "pattern", "signature", "ends" };

	trace_start(.setup = SAIDA(4, 8));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = trace.session->signer.params;
	bad[0].degree = 2;
	bad[1].pattern.pieces = 1;
	bad[2].signature = FLOWSIG_SIGNATURE_HORS;
	bad[3].not_after = bad[3].not_before;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_non_null(strstr(flowsig_params_fault(&bad[i]) ?: "", words[i]));
}

static void validity_includes_its_ends_and_the_tolerance(void **state)
{
	const struct flowsig_session_params params = { .not_before = 100, .not_after = 200 };

	for (u64 now = 0; now < 400; now++) {
		assert_int_equal(flowsig_params_are_timely(&params, now, 0),
				 now >= 100 && now <= 200);
		assert_int_equal(flowsig_params_are_timely(&params, now, 150), now <= 350);
	}
}

static void a_timed_key_goes_by_the_earlier_of_two_clocks(void **state)
{
	struct flowsig_session_entry session = { .params.not_before = 1000, .raw_origin = 50 };
	const struct flowsig_time ahead = { 1, 1030, 70 }, behind = { 1, 1010, 70 };

	assert_int_equal(flowsig_session_signing_time(&session, &ahead), 1030);
	session.timed = flowsig_hors.timed;
	assert_int_equal(flowsig_session_signing_time(&session, &ahead), 1020);
	assert_int_equal(flowsig_session_signing_time(&session, &behind), 1010);
}

static void a_successor_signs_once_it_may_or_must(void **state)
{
	static const struct {
		u64 monotonic, wall;
		bool prepared;
		int signer;
	} rows[] = {
		{ 50, 99, true, -1 }, { 50, 100, true, 0 }, { 49, 150, true, 0 },
		{ 50, 150, true, 1 }, { 50, 150, false, 0 }, { 49, 201, false, 1 },
		{ 50, 301, true, -1 },
	};
	struct flowsig_session_entry sessions[] = {
		{ .params = { .not_before = 100, .not_after = 200 } },
		{ .params = { .not_before = 150, .not_after = 300 }, .starts = 50 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		const struct flowsig_time now = { rows[i].monotonic, rows[i].wall, 0 };

		sessions[1].prepared = rows[i].prepared;
		assert_ptr_equal(flowsig_session_pick(&sessions[0], &sessions[1], &now),
				 rows[i].signer < 0 ? NULL : &sessions[rows[i].signer]);
		assert_null(flowsig_session_pick(NULL, NULL, &now));
	}
}

static void a_senders_time_comes_from_its_bound_or_the_wall_clock(void **state)
{
	const struct flowsig_bound bound = { .sender_time = 70000, .sent = 1 };
	const struct flowsig_time at = { 1, 500, 1 + 2 * 4999 };
	struct flowsig_session_entry session = {};
	u64 time;

	assert_true(flowsig_session_sender_time(&session, &at, &time));
	assert_int_equal(time, 500);
	assert_false(flowsig_session_upper_bound(&session, &at, &time));
	session.clock_error_us = 3;
	assert_true(flowsig_session_upper_bound(&session, &at, &time));
	assert_int_equal(time, 3500);

	session.synced = true;
	assert_false(flowsig_session_sender_time(&session, &at, &time));
	assert_false(flowsig_session_upper_bound(&session, &at, &time));
	session.bound = &bound;
	assert_true(flowsig_session_sender_time(&session, &at, &time));
	assert_int_equal(time, 70000 + 2 * 4999 + 3);
	time = 0;
	assert_true(flowsig_session_upper_bound(&session, &at, &time));
	assert_int_equal(time, 70000 + 2 * 4999 + 3);
}

static void a_session_is_over_past_its_end_or_if_it_idles_with_no_bound(void **state)
{
	struct flowsig_session_entry *session;
	struct flowsig_time now;

	trace_start_loaded();
	session = &trace.session->verifier;
	now = stage_time(0);
	session->params.not_after = now.wall - 10;
	assert_false(flowsig_session_is_over(session, &now, true, 10));
	assert_true(flowsig_session_is_over(session, &now, false, 9));
	session->synced = true;
	assert_false(flowsig_session_is_over(session, &now, false, 9));
	assert_true(flowsig_session_is_over(session, &now, true, 10));
}

static void only_a_session_that_never_verified_gives_way(void **state)
{
	struct flowsig_session_entry *session;

	trace_start_loaded();
	session = &trace.session->verifier;
	assert_false(flowsig_session_may_give_way(session, false, false));
	assert_true(flowsig_session_may_give_way(session, false, true));
	session->synced = true;
	assert_true(flowsig_session_may_give_way(session, false, false));
	assert_false(flowsig_session_may_give_way(session, true, true));
	stage_bound(trace.session);
	assert_false(flowsig_session_may_give_way(session, false, false));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		traced_test(a_flow_refuses_each_session_that_it_should),
		traced_test(the_entry_that_comes_nearest_speaks),
		traced_test(an_entry_with_no_source_takes_ipv4_too),
		traced_test(a_long_list_finds_each_identity_and_no_other),
		traced_test(a_bound_session_signs_only_for_its_destinations),
		traced_test(each_refusal_has_its_counter),
		traced_test(only_a_whole_effs_key_has_a_modulus),
		traced_test(parameters_that_disagree_are_named),
		traced_test(validity_includes_its_ends_and_the_tolerance),
		traced_test(a_timed_key_goes_by_the_earlier_of_two_clocks),
		traced_test(a_successor_signs_once_it_may_or_must),
		traced_test(a_senders_time_comes_from_its_bound_or_the_wall_clock),
		traced_test(a_session_is_over_past_its_end_or_if_it_idles_with_no_bound),
		traced_test(only_a_session_that_never_verified_gives_way),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
