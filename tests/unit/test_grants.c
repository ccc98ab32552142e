// SPDX-License-Identifier: GPL-2.0
/* Certified senders in the engine: what a grant allows, quotas, and credentials on their way. */
#include "authority.h"
#include "trace.h"

#define NOW	STAGE_WALL
#define HORIZON	(NOW + SECONDS(3600))

static const struct flowsig_authority plant = { { 1 } }, rival = { { 2 } };
static struct flowsig_revocation revocation;
static struct flowsig_subject subject;
static struct flowsig_grants grants;
static struct flowsig_grant grant;

/* The flow knows only the authority, which allows the first stream for a minute either way. */
static void start_certified(void)
{
	trace_start_loaded(.setup = SCHEME(tree));
	grant = (struct flowsig_grant){
		.authority = plant, .name = "cam",
		.not_before = NOW - SECONDS(60), .not_after = NOW + SECONDS(60),
		.group_count = 1, .groups = { { { .len = 128 }, STAGE_PORT, STAGE_PORT } },
		.source_count = 1, .sources = { { .len = 128 } },
	};
	memcpy(grant.groups[0].prefix.addr, stage.streams[0].ends.group, 16);
	memcpy(grant.sources[0].addr, stage.streams[0].ends.source, 16);
	grants = (struct flowsig_grants){ &grant, 1, &revocation, 0 };
	subject = (struct flowsig_subject){ .grants = &grants };
	trace.session->verifier.subject = &subject;
	stage.rx_policy.trust_count = 0;
	stage.rx_policy.authorities = &plant;
	stage.rx_policy.authority_count = 1;
}

static void a_grant_allows_its_groups_sources_and_dates_and_no_more(void **state)
{
	static const struct {
		enum flowsig_refusal refusal;
		s64 later;
		u64 until, since;
		bool foreign, group, port, source, any_source, unbound, may_unbind, offline;
		bool capture, clock_untrusted, pinned, revoked, revoked_elsewhere;
	} rows[] = {
		{ .refusal = FLOWSIG_NOT_REFUSED },
		{ FLOWSIG_REFUSED_UNTRUSTED, .foreign = true },
		{ FLOWSIG_REFUSED_CERT_GROUP, .group = true },
		{ FLOWSIG_REFUSED_CERT_GROUP, .port = true },
		{ FLOWSIG_REFUSED_SOURCE, .source = true },
		{ FLOWSIG_NOT_REFUSED, .source = true, .any_source = true },
		{ FLOWSIG_NOT_REFUSED, .later = SECONDS(60) },
		{ FLOWSIG_REFUSED_CERT_DATES, .later = SECONDS(60) + 1 },
		{ FLOWSIG_REFUSED_CERT_DATES, .later = SECONDS(61), .clock_untrusted = true },
		{ FLOWSIG_REFUSED_CERT_DATES, .later = SECONDS(61), .capture = true },
		{ FLOWSIG_NOT_REFUSED, .later = SECONDS(61), .capture = true, .offline = true },
		{ FLOWSIG_REFUSED_CERT_DATES, .later = SECONDS(61), .offline = true },
		{ FLOWSIG_NOT_REFUSED, .later = -NOW, .capture = true },
		{ FLOWSIG_NOT_REFUSED, .later = -SECONDS(60) },
		{ FLOWSIG_REFUSED_CERT_DATES, .later = -SECONDS(60) - 1 },
		{ FLOWSIG_REFUSED_CERT_DATES, .later = -NOW },
		{ FLOWSIG_NOT_REFUSED, .later = -NOW, .clock_untrusted = true },
		{ FLOWSIG_REFUSED_CERT_UNBOUND, .unbound = true },
		{ FLOWSIG_NOT_REFUSED, .unbound = true, .may_unbind = true },
		{ FLOWSIG_REFUSED_CERT_GROUP, .unbound = true, .may_unbind = true, .group = true },
		{ FLOWSIG_REFUSED_SOURCE, .unbound = true, .may_unbind = true, .source = true },
		{ FLOWSIG_NOT_REFUSED, .pinned = true, .group = true },
		{ FLOWSIG_REFUSED_RETIRED, .pinned = true, .until = NOW },
		{ FLOWSIG_REFUSED_REVOKED, .revoked = true },
		{ FLOWSIG_REFUSED_REVOKED, .revoked = true, .pinned = true },
		{ FLOWSIG_REFUSED_REVOKED, .revoked = true, .since = HORIZON },
		{ FLOWSIG_NOT_REFUSED, .revoked = true, .since = HORIZON, .capture = true },
		{ FLOWSIG_REFUSED_REVOKED, .revoked = true, .since = HORIZON - 1, .capture = true },
		{ FLOWSIG_NOT_REFUSED, .revoked_elsewhere = true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct flowsig_session_entry *session;
		struct flowsig_endpoints ends;

		start_certified();
		session = &trace.session->verifier;
		ends = stage.streams[0].ends;
		ends.group[15] ^= rows[i].group;
		ends.port[1] ^= rows[i].port;
		ends.source[15] ^= rows[i].source;
		grant.authority = rows[i].foreign ? rival : plant;
		grant.source_count = !rows[i].any_source;
		grant.flags = rows[i].may_unbind ? FLOWSIG_GRANT_UNBOUND : 0;
		revocation = (struct flowsig_revocation){ rows[i].revoked ? plant : rival,
							  rows[i].since };
		grants.revocation_count = rows[i].revoked || rows[i].revoked_elsewhere;
		session->params.not_before = NOW;
		session->params.horizon = HORIZON;
		session->params.group_count = 0;
		session->params.unbound = rows[i].unbound;
		session->params.offline = rows[i].offline;
		stage.trust.until = rows[i].until ?: U64_MAX;
		stage.rx_policy.trust_count = rows[i].pinned;
		stage.rx_policy.unbound = true;
		stage.rx_policy.capture = rows[i].capture;
		stage.rx_policy.clock_untrusted = rows[i].clock_untrusted;
		if (flowsig_trust_admit(&stage.rx_policy, session, &ends, NOW + rows[i].later) !=
		    rows[i].refusal)
			fail_msg("row %zu has another result", i);
	}
}

static void a_session_for_other_groups_is_not_loaded(void **state)
{
	struct flowsig_session_params params;

	start_certified();
	params = trace.session->verifier.params;
	params.group_count = 1;
	params.groups[0] = grant.groups[0];
	assert_int_equal(flowsig_trust_session(&stage.rx_policy, &params, &grants, NOW), 0);
	params.groups[0].prefix.addr[15] ^= 1;
	assert_int_equal(flowsig_trust_session(&stage.rx_policy, &params, &grants, NOW),
			 FLOWSIG_REFUSED_CERT_GROUP);

	/* Behind a relay, or with no groups of its own, only its packets can tell. */
	params.unbound = true;
	stage.rx_policy.unbound = true;
	grant.flags = FLOWSIG_GRANT_UNBOUND;
	assert_int_equal(flowsig_trust_session(&stage.rx_policy, &params, &grants, NOW), 0);
	params.unbound = false;
	params.group_count = 0;
	assert_int_equal(flowsig_trust_session(&stage.rx_policy, &params, &grants, NOW), 0);
}

static void grants_are_checked_for_form(void **state)
{
	struct flowsig_grant bad[11];

	start_certified();
	assert_true(flowsig_grant_is_valid(&grant));
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = grant;
	bad[0].name[0] = '\0';
	bad[1].name[FLOWSIG_MAX_NAME] = 'x';
	bad[2].flags = 2;
	bad[3].not_before = grant.not_after;
	bad[4].group_count = 0;
	bad[5].group_count = FLOWSIG_MAX_GRANT_GROUPS + 1;
	bad[6].source_count = FLOWSIG_MAX_GRANT_SOURCES + 1;
	bad[7].groups[0].prefix = grant.sources[0];
	bad[8].sources[0].len = 129;
	bad[9].not_after = 1ULL << 63;
	bad[10].groups[0].prefix.len = 129;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(flowsig_grant_is_valid(&bad[i]));
}

static void a_certified_sender_has_only_its_quota_of_windows_and_memory(void **state)
{
	start_certified();
	write_packets(8);
	stage_wait(MS(50));
	subject.quota.streams.counter = FLOWSIG_QUOTA_STREAMS;
	assert_judged(data(0), UNVERIFIABLE);

	subject.quota.streams.counter = 0;
	subject.quota.cached.counter = stage.rx.budget.limit / FLOWSIG_QUOTA_PARTS;
	assert_judged(data(0), VERIFIED);
	assert_int_equal(stage.rx.budget.used.counter, 0);
	assert_int_equal(subject.quota.streams.counter, 1);

	subject.quota.cached.counter = 0;
	assert_judged(data(1), VERIFIED);
	assert_true(subject.quota.cached.counter > 0);
	assert_int_equal(subject.quota.cached.counter, stage.rx.budget.used.counter);
	trace_end(NULL);
	assert_false(flowsig_subject_is_used(&subject) || subject.quota.cached.counter);
}

static struct parcel *control(enum flowsig_kind kind, u32 number)
{
	struct parcel *parcel = resized(&(struct parcel){ .control = true }, 64, 0);

	put_unaligned_be32(number,
			   flowsig_control_write(parcel->bytes, kind, (const u8 *)"nobody's"));
	return parcel;
}

static void a_credential_is_passed_on_once_a_second_and_only_if_wanted(void **state)
{
	trace_start();
	assert_int_equal(stage_hear(control(FLOWSIG_KIND_CERTIFICATE, 0)), FLOWSIG_INTAKE_DONE);
	stage.rx.flows.has_authorities = true;
	for (int kind = FLOWSIG_KIND_CERTIFICATE; kind <= FLOWSIG_KIND_LIST_PART; kind++) {
		assert_int_equal(stage_hear(control(kind, 0)), FLOWSIG_INTAKE_PASS);
		stage_wait(MS(800));
		assert_int_equal(stage_hear(control(kind, 0)), FLOWSIG_INTAKE_DONE);
		stage_wait(MS(200));
		assert_int_equal(stage_hear(control(kind, 0)), FLOWSIG_INTAKE_PASS);
	}
}

static void a_source_that_floods_shuts_out_no_other(void **state)
{
	static const enum flowsig_kind kinds[] = { FLOWSIG_KIND_CERTIFICATE,
						   FLOWSIG_KIND_ANNOUNCEMENT };

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		struct parcel *other;
		u32 passed = 0;

		trace_start();
		stage.rx.flows.has_authorities = true;
		while (stage_hear(control(kinds[i], passed)) == FLOWSIG_INTAKE_PASS)
			assert_true(++passed <= FLOWSIG_MAX_FLOWS + 16);
		other = control(kinds[i], passed);
		other->ends.source[15] = 9;
		assert_int_equal(stage_hear(other), FLOWSIG_INTAKE_PASS);
	}
}

static u8 bytes[FLOWSIG_MAX_CREDENTIALS + FLOWSIG_MAX_LIST_LEN];

static void credentials_are_certificates_and_then_lists(void **state)
{
	const struct authority authority = authority_new(1);
	struct flowsig_credentials credentials;
	size_t one, len;

	start_certified();
	one = authority_certify(&authority, bytes, subject.key, &grant);
	len = one + authority_revoke(&authority, bytes + one, 1, NULL, 40);
	assert_true(flowsig_credentials_init(&credentials, bytes, len));
	assert_int_equal(credentials.lists_at, one);
	for (size_t cut = 0; cut < one; cut++) {
		u8 *copy = exact_copy(bytes, cut);

		assert_false(flowsig_credentials_init(&credentials, copy, cut));
		free(copy);
	}
	assert_false(flowsig_credentials_init(&credentials, bytes, one + 1));
	memcpy(bytes + len, bytes, one);
	assert_false(flowsig_credentials_init(&credentials, bytes, len + one));
	for (size_t count = 1; count <= FLOWSIG_MAX_CERTIFICATES; count++) {
		assert_true(flowsig_credentials_init(&credentials, bytes, count * one));
		memcpy(bytes + count * one, bytes, one);
	}
	assert_false(flowsig_credentials_init(&credentials, bytes,
					      (FLOWSIG_MAX_CERTIFICATES + 1) * one));
	bytes[FLOWSIG_LENGTH_LEN + FLOWSIG_MAGIC_LEN + FLOWSIG_KIND_AT] = FLOWSIG_KIND_PIECE;
	assert_false(flowsig_credentials_init(&credentials, bytes, one));
}

static struct {
	size_t count[U8_MAX + 1];
	size_t list_bytes;
	u8 last;
} sent;

static void on_sent(struct parcel *parcel, const struct flowsig_tx_packet *packet)
{
	u8 kind = parcel->control ? flowsig_control_kind(parcel->bytes, parcel->len) : 0;

	if (kind == FLOWSIG_KIND_ANNOUNCEMENT)
		assert_int_equal(sent.last, FLOWSIG_KIND_CERTIFICATE);
	sent.list_bytes += kind > FLOWSIG_KIND_CERTIFICATE ? parcel->len : 0;
	sent.count[kind]++;
	sent.last = kind;
	free(parcel);
}

static void send_for(unsigned int ms, unsigned int packets_each_ms, size_t len)
{
	for (memset(&sent, 0, sizeof(sent)); ms--; stage_wait(MS(1)))
		for (unsigned int i = 0; i < packets_each_ms; i++)
			stage_push(0, stage_packet(0, len));
}

/* A certificate, and a list of that many keys if it is not 0. */
static void give_credentials(u64 serial, unsigned int revoked)
{
	const struct authority authority = authority_new(1);
	static struct flowsig_credentials credentials;
	size_t len = authority_certify(&authority, bytes, subject.key, &grant);

	if (revoked)
		len += authority_revoke(&authority, bytes + len, serial, NULL, revoked);
	assert_true(flowsig_credentials_init(&credentials, bytes, len));
	stage.tx.env.credentials = &credentials;
}

static void start_sending(unsigned int revoked)
{
	static const struct stage_ops ops = { .sent = on_sent };

	start_certified();
	trace_end(NULL);
	stage_init(&ops, &(struct session_setup){ .setup = SCHEME(tree) });
	give_credentials(1, revoked);
}

static void lists_take_a_twentieth_of_a_stream_and_a_round_a_second(void **state)
{
	start_sending(1000);
	send_for(2000, 1, 100);
	assert_true(sent.count[FLOWSIG_KIND_ANNOUNCEMENT] > 5);
	assert_in_range(sent.list_bytes, 2000 * 100 / 20, 2000 * 100 / 20 + 2 * FLOWSIG_MAX_PIECE);

	/* Its place in them outlasts a silence, unless streams are short of room. */
	assert_false(flowsig_tx_is_idle(&stage.streams[0].tx,
					stage.tx.env.now.monotonic + MS(60000), 1));
	assert_true(flowsig_tx_is_idle(&stage.streams[0].tx, stage.tx.env.now.monotonic + MS(60000),
				       FLOWSIG_MAX_STREAMS / 2));

	/* A new one starts at once, and a short one goes whole. */
	give_credentials(2, 20);
	send_for(20, 1, 4);
	assert_int_equal(sent.count[FLOWSIG_KIND_LIST_HEAD], 1);
	assert_int_equal(sent.count[FLOWSIG_KIND_LIST_PART], 1);
	send_for(2500, 2, 1000);
	assert_int_equal(sent.count[FLOWSIG_KIND_LIST_HEAD], 2);
	stage_uninit();
}

static void the_grant_that_comes_nearest_speaks(void **state)
{
	struct flowsig_grant both[2];

	start_certified();
	grants = (struct flowsig_grants){ .at = both, .count = 2 };
	for (int near = 0; near < 2; near++) {
		both[0] = grant;
		both[1] = grant;
		both[near].sources[0].addr[15] ^= 1;
		both[!near].authority = rival;
		assert_int_equal(flowsig_trust_admit(&stage.rx_policy, &trace.session->verifier,
						     &stage.streams[0].ends, NOW),
				 FLOWSIG_REFUSED_SOURCE);
	}
}

static void only_a_certified_sender_has_a_quota_of_sessions(void **state)
{
	start_certified();
	assert_false(flowsig_subject_is_used(&subject));
	subject.sessions = FLOWSIG_QUOTA_SESSIONS - 1;
	subject.timed_bytes = FLOWSIG_QUOTA_TIMED_BYTES - 10;
	assert_true(flowsig_subject_is_used(&subject));
	assert_true(flowsig_subject_has_room(&subject, 10));
	assert_false(flowsig_subject_has_room(&subject, 11));
	subject.sessions++;
	assert_false(flowsig_subject_has_room(&subject, 0));
	grants.count = 0;
	assert_true(flowsig_subject_has_room(&subject, 11));
}

static void a_window_keeps_its_subject_and_a_refused_one_does_not(void **state)
{
	start_certified();
	write_packets(4);
	loans.streams_full = true;
	assert_judged(data(0), UNVERIFIABLE);
	loans.streams_full = false;
	assert_false(flowsig_subject_is_used(&subject));
	assert_judged(data(0), VERIFIED);
	assert_true(flowsig_subject_is_used(&subject));
}

static void credentials_have_a_rate_however_many_sources_send_them(void **state)
{
	u32 passed = 0;

	trace_start();
	stage.rx.flows.has_authorities = true;
	while (stage_hear(control(FLOWSIG_KIND_CERTIFICATE, passed)) == FLOWSIG_INTAKE_PASS)
		passed++;
	assert_int_equal(passed, FLOWSIG_MAX_FLOWS + 16);
	for (u32 i = 1; i < 4 * FLOWSIG_MAX_FLOWS; i++) {
		struct parcel *parcel = control(FLOWSIG_KIND_CERTIFICATE, i << 16);

		put_unaligned_be32(i, parcel->ends.source + 12);
		passed += stage_hear(parcel) == FLOWSIG_INTAKE_PASS;
	}
	assert_int_equal(passed, 2 * FLOWSIG_MAX_FLOWS);
}

static void with_no_list_a_stream_sends_none_and_is_soon_forgotten(void **state)
{
	start_sending(0);
	send_for(100, 1, 1000);
	assert_true(sent.count[FLOWSIG_KIND_CERTIFICATE]);
	assert_int_equal(sent.list_bytes, 0);
	assert_true(flowsig_tx_is_idle(&stage.streams[0].tx, stage.clock + SECONDS(10), 1));
	stage_uninit();
}

static void a_burst_of_data_buys_only_two_parts_of_a_list(void **state)
{
	start_sending(1000);
	send_for(1, 1000, 1000);
	send_for(500, 1, 4);
	assert_in_range(sent.list_bytes, 1, 2 * FLOWSIG_MAX_PIECE + 500 * 4 / 20);
	stage_uninit();
}

static void a_captured_packet_is_judged_by_its_own_time(void **state)
{
	struct flowsig_rx_packet *packet;

	start_certified();
	stage.rx_policy.capture = true;
	write_packets(4);
	packet = stage_inbound(data(0));
	stage.rx.env.now.wall = grant.not_after + 1;
	assert_int_equal(flowsig_verify(&stage.rx.env, packet, NULL), FLOWSIG_VERIFIED);
	stage_decide(packet, false);
}

/* What follows each of its arrays would pass for one more entry. */
static void a_grant_counts_no_more_than_it_holds(void **state)
{
	struct {
		struct flowsig_grant grant;
		struct flowsig_prefix beyond;
	} padded = {};
	struct flowsig_grant *full = &padded.grant;

	start_certified();
	*full = grant;
	for (unsigned int i = 0; i < FLOWSIG_MAX_GRANT_GROUPS; i++)
		full->groups[i] = grant.groups[0];
	full->group_count = FLOWSIG_MAX_GRANT_GROUPS;
	full->source_count = FLOWSIG_MAX_GRANT_SOURCES;
	assert_true(flowsig_grant_is_valid(full));
	full->source_count++;
	assert_false(flowsig_grant_is_valid(full));

	memcpy(full->sources, grant.groups, sizeof(*grant.groups));
	full->source_count = 0;
	full->group_count++;
	assert_false(flowsig_grant_is_valid(full));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		traced_test(a_grant_allows_its_groups_sources_and_dates_and_no_more),
		traced_test(a_session_for_other_groups_is_not_loaded),
		traced_test(grants_are_checked_for_form),
		traced_test(a_certified_sender_has_only_its_quota_of_windows_and_memory),
		traced_test(a_credential_is_passed_on_once_a_second_and_only_if_wanted),
		traced_test(a_source_that_floods_shuts_out_no_other),
		traced_test(credentials_are_certificates_and_then_lists),
		traced_test(lists_take_a_twentieth_of_a_stream_and_a_round_a_second),
		traced_test(the_grant_that_comes_nearest_speaks),
		traced_test(only_a_certified_sender_has_a_quota_of_sessions),
		traced_test(a_window_keeps_its_subject_and_a_refused_one_does_not),
		traced_test(credentials_have_a_rate_however_many_sources_send_them),
		traced_test(with_no_list_a_stream_sends_none_and_is_soon_forgotten),
		traced_test(a_burst_of_data_buys_only_two_parts_of_a_list),
		traced_test(a_captured_packet_is_judged_by_its_own_time),
		traced_test(a_grant_counts_no_more_than_it_holds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
