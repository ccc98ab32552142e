// SPDX-License-Identifier: GPL-2.0
/* What a program gets from the library, with both ends on a simulated clock. */
#include <stdio.h>

#include "library/pair.h"

#define SECOND	NSEC_PER_SEC
#define HORS	"signature = hors\nrate = 100\nsession_lifetime = 30s\n"
#define SYSTEM	"clock = system\nclock_error = 10ms"
#define EACH	"scheme = each\n"

static struct pair pair;

#define start(...) do {						\
	pair_uninit(&pair);					\
	pair = (struct pair){ .sign_keys = __VA_ARGS__ };			\
	assert_int_equal(pair_init(&pair) ?: pair.job_err, 0);	\
} while (0)

static void assert_all_arrive(size_t count, u64 gap)
{
	size_t before = pair.delivered;

	pair_stream(&pair, count, gap);
	pair_wait(&pair, SECOND);
	if (pair.delivered - before != count)
		fail_msg("%zu of %zu arrived with:\n%s\n%s", pair.delivered - before, count,
			 pair.sign_keys, flowsig_verifier_explain(pair.verifier));
	assert_int_equal(pair.reordered, 0);
	assert_int_equal(pair.left, pair.sent);
}

static void assert_explains(const char *text)
{
	const char *explanation = flowsig_verifier_explain(pair.verifier);

	if (!strstr(explanation, text))
		fail_msg("'%s' is not in: %s", text, explanation);
}

static void reload(const char *keys, const char *trusted)
{
	struct flowsig_options *options;

	assert_int_equal(pair_verify_options(&pair, &options, keys, trusted), 0);
	assert_int_equal(flowsig_verifier_reload(pair.verifier, options, &pair.now, NULL), 0);
	flowsig_options_free(options);
}

/* The last data packet on the wire, and the parts of the last announcement. */
static struct kept {
	struct flowsig_message message;
	u8 bytes[2048];
} data, parts[2];

static bool keep(struct pair *unused, const struct flowsig_message *message)
{
	static unsigned int turn;
	struct kept *kept = message->verdict == FLOWSIG_IS_SIGNED ? &data : &parts[turn++ % 2];

	kept->message = (struct flowsig_message){
		.packet = memcpy(kept->bytes, message->packet, message->packet_len),
		.packet_len = message->packet_len,
	};
	return true;
}

static bool steal_data(struct pair *unused, const struct flowsig_message *message)
{
	return message->verdict != FLOWSIG_IS_SIGNED || !keep(&pair, message);
}

static u16 verdict_of(const struct flowsig_message *message)
{
	const struct flowsig_message *out;

	assert_int_equal(flowsig_verifier_run(pair.verifier, message, 1, &pair.now, &out), 1);
	assert_int_equal(out->flags, out->verdict == FLOWSIG_IS_VERIFIED ? FLOWSIG_DELIVER : 0);
	return out->verdict;
}

static void every_scheme_in_every_form(void **state)
{
	static const char *const schemes[] = {
		"tree", "star", "each", "manifest", "saida", "emss", "augchain", "piggyback",
	};

	for (size_t i = 0; i < 8 * ARRAY_SIZE(schemes); i++) {
		bool datagrams = i & 2, footer = i & 4;
		char keys[96];

		snprintf(keys, sizeof(keys), "scheme = %s\ntrailer = %s", schemes[i / 8],
			 footer ? "payload" : "option");
		start(keys, .ipv6 = i & 1, .datagrams = datagrams);
		assert_all_arrive(150, PAIR_MS);
		/* A socket would lose an option trailer. */
		assert_int_equal(!!pair_counter(&pair, "manifests"),
				 (datagrams && !footer) || !strcmp(schemes[i / 8], "manifest"));
		assert_string_equal(flowsig_verifier_explain(pair.verifier), "");
	}
}

static void every_size_arrives(void **state)
{
	static const size_t sizes[] = { 4, 5, 1043, 1044, 1045, 1472, 1473, 9000, 65507 };

	for (int fragment = 0; fragment < 2; fragment++) {
		start(fragment ? "oversize = fragment" : "");
		for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
			pair_send(&pair, sizes[i]);
			pair_wait(&pair, 100 * PAIR_MS);
		}
		assert_int_equal(pair.delivered, ARRAY_SIZE(sizes));
		pair_send(&pair, 65508);
		pair_wait(&pair, SECOND);
		assert_int_equal(pair.left, pair.sent);
		assert_int_equal(pair.delivered, ARRAY_SIZE(sizes));
	}
}

static void sessions_follow_one_another_without_loss(void **state)
{
	static const char *const keys[] = {
		"session_lifetime = 2s", "session_lifetime = 2s\nscheme = emss",
		"session_lifetime = 2s\nscheme = manifest\nrelease = immediate",
	};

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		start(keys[i]);
		assert_all_arrive(700, 10 * PAIR_MS);
		assert_in_range(pair_counter(&pair, "announcements"), 5, 20);
	}
}

static void start_in_step(struct pair settings)
{
	pair_uninit(&pair);
	pair = settings;
	assert_int_equal(pair_init(&pair) ?: pair.job_err, 0);
	pair_send(&pair, 200);
	pair_wait(&pair, 3 * SECOND);
}

static void hors_goes_on_through_checkpoints_and_sessions(void **state)
{
	start_in_step((struct pair){ .sign_keys = HORS EACH });
	assert_all_arrive(1000, 50 * PAIR_MS);
	assert_true(pair.verdicts[FLOWSIG_IS_TIME] > 2);

	start_in_step((struct pair){ .sign_keys = HORS, .verify_keys = SYSTEM, .no_return = true });
	assert_all_arrive(100, PAIR_MS);
	assert_int_equal(pair.verdicts[FLOWSIG_IS_TIME], 0);
}

static void a_late_hors_packet_is_stale(void **state)
{
	start_in_step((struct pair){ .sign_keys = HORS EACH, .wire = steal_data });
	pair_send(&pair, 200);
	pair_wait(&pair, 20 * PAIR_MS);
	assert_int_equal(verdict_of(&data.message), FLOWSIG_IS_VERIFIED);
	pair_send(&pair, 200);
	pair_wait(&pair, 200 * PAIR_MS);
	assert_int_equal(verdict_of(&data.message), FLOWSIG_IS_STALE);
}

static void without_the_time_nothing_of_hors_verifies(void **state)
{
	start_in_step((struct pair){ .sign_keys = HORS EACH, .no_return = true });
	pair_stream(&pair, 100, 50 * PAIR_MS);
	assert_int_equal(pair.delivered, 0);
	assert_explains("the sender does not answer");
}

/* The raw clock stood still, so by the old bound the packet would still be in time. */
static void a_suspend_ends_the_verifiers_bounds(void **state)
{
	start_in_step((struct pair){ .sign_keys = HORS EACH, .wire = steal_data });
	pair_send(&pair, 200);
	pair.now.suspended += SECOND;
	pair.now.wall += SECOND;
	pair.no_return = true;
	pair_verify(&pair, &data.message, 1);
	pair_wait(&pair, 5 * SECOND);
	assert_int_equal(pair.delivered, 0);
}

static void a_suspend_ends_the_signers_chains(void **state)
{
	const struct flowsig_message *out;
	struct flowsig_message message;

	start_in_step((struct pair){ .sign_keys = HORS EACH });
	pair.now.suspended += SECOND;
	message = pair_datagram(&pair, "data", 4);
	assert_int_equal(flowsig_signer_run(pair.signer, &message, 1, &pair.now, &out), 1);
	assert_int_equal(out->verdict, FLOWSIG_IS_UNSIGNED);
	pair_stream(&pair, 60, 50 * PAIR_MS);
	pair_wait(&pair, 2 * SECOND);
	assert_all_arrive(10, 50 * PAIR_MS);
}

static void chains_that_were_made_across_a_suspend_are_not_used(void **state)
{
	const struct flowsig_message *out;
	struct flowsig_message message;

	start(HORS EACH, .no_jobs = true);
	for (int i = 0; i < 2; i++) {
		struct flowsig_job *job = flowsig_signer_take_job(pair.signer);

		assert_null(flowsig_signer_take_job(pair.signer));
		flowsig_job_run(job);
		pair.now.suspended += i ? 0 : SECOND;
		assert_int_equal(flowsig_signer_finish_job(pair.signer, job, &pair.now, NULL), 0);
		assert_int_equal(flowsig_signer_finish_job(pair.signer, job, &pair.now, NULL),
				 -EINVAL);
	}
	message = pair_datagram(&pair, "data", 4);
	assert_int_equal(flowsig_signer_run(pair.signer, &message, 1, &pair.now, &out), 1);
	assert_int_equal(out->verdict, FLOWSIG_IS_UNSIGNED);
}

static void a_job_outlasts_its_signer(void **state)
{
	struct flowsig_job *job;

	start("", .no_jobs = true);
	job = flowsig_signer_take_job(pair.signer);
	assert_int_equal(flowsig_signer_finish_job(pair.signer, job, &pair.now, pair.error),
			 -EAGAIN);
	assert_string_equal(pair.error, "the job was not run");
	assert_null(flowsig_signer_take_job(pair.signer));
	pair_wait(&pair, SECOND);
	job = flowsig_signer_take_job(pair.signer);
	pair_uninit(&pair);
	flowsig_job_run(job);
	flowsig_job_free(job);
}

static void an_ended_session_signs_nothing_when_the_clock_is_set_back(void **state)
{
	start(EACH "session_lifetime = 10s");
	pair.no_jobs = true;
	pair_wait(&pair, 8 * SECOND);
	pair.now.wall -= 5 * SECOND;
	pair_wait(&pair, 3 * SECOND);
	pair_send(&pair, 200);
	pair_wait(&pair, SECOND);
	assert_int_equal(pair.verdicts[FLOWSIG_IS_UNSIGNED], 1);
}

static u32 period_of(const char *name)
{
	struct flowsig_identity *identity;
	struct flowsig_error error;
	u32 period;

	assert_int_equal(flowsig_identity_open(&identity, pair_path(name), &error), 0);
	period = flowsig_identity_period(identity);
	flowsig_identity_close(identity);
	return period;
}

static void the_identity_evolves_with_a_time_that_has_held(void **state)
{
	const struct flowsig_identity_options options = {
		.period_s = 600, .lifetime_s = 86400, .now = 1800000000 * SECOND,
	};
	struct flowsig_identity *identity;
	struct flowsig_error error;

	assert_int_equal(flowsig_identity_create(&identity, pair_path("evolving"), &options, &error), 0);
	flowsig_identity_close(identity);
	start("session_lifetime = 12h", .identity = "evolving");
	pair_wait(&pair, 602 * SECOND);
	assert_int_equal(period_of("evolving"), 0);
	pair_wait(&pair, 300 * SECOND);
	assert_int_equal(period_of("evolving"), 1);
	pair_wait(&pair, 300 * SECOND);
	assert_int_equal(period_of("evolving"), 2);

	pair.now.wall += 6000 * SECOND;
	pair_wait(&pair, 5 * SECOND);
	assert_all_arrive(10, PAIR_MS);
	assert_int_equal(period_of("evolving"), 2);
	pair_wait(&pair, 900 * SECOND);
	assert_int_equal(period_of("evolving"), 13);

	/* A host that boots with its clock ahead loses nothing. */
	start("", .identity = "evolving", .now.wall = pair.now.wall + 50000 * SECOND);
	assert_all_arrive(10, PAIR_MS);
	assert_int_equal(period_of("evolving"), 13);
}

static void a_replay_fails_before_and_after_its_window_and_session_are_gone(void **state)
{
	u64 wall;

	start(EACH "session_lifetime = 10s", .wire = keep);
	pair_send(&pair, 200);
	wall = pair.now.wall;
	pair.wire = NULL;
	assert_int_equal(verdict_of(&data.message), FLOWSIG_IS_REPLAYED);
	reload("max_age = 6s", NULL);
	assert_int_equal(verdict_of(&data.message), FLOWSIG_IS_REPLAYED);
	pair_wait(&pair, 100 * SECOND);
	assert_int_equal(flowsig_verifier_deadline(pair.verifier), UINT64_MAX);

	pair.now.wall = wall;
	pair_verify(&pair, &parts[0].message, 1);
	pair_verify(&pair, &parts[1].message, 1);
	assert_int_equal(verdict_of(&data.message), FLOWSIG_IS_STALE);
}

static void what_was_signed_before_the_verifier_began_is_stale(void **state)
{
	struct flowsig_options *options;

	start(EACH, .wire = keep);
	pair_send(&pair, 200);
	pair.wire = NULL;
	pair_wait(&pair, SECOND);
	flowsig_verifier_free(pair.verifier);
	assert_int_equal(pair_verify_options(&pair, &options, "", NULL), 0);
	assert_int_equal(flowsig_verifier_new(&pair.verifier, options, &pair.now, NULL), 0);
	flowsig_options_free(options);
	pair_stream(&pair, 2, SECOND);
	assert_int_equal(verdict_of(&data.message), FLOWSIG_IS_STALE);
}

static void a_reload_ends_a_keys_trust_at_once(void **state)
{
	const struct flowsig_identity_options plain = { .construction = "plain" };
	struct flowsig_identity *other;
	struct flowsig_error error;

	platform.random_state++;
	assert_int_equal(flowsig_identity_create(&other, pair_path("other"), &plain, &error), 0);
	start(EACH);
	assert_all_arrive(5, PAIR_MS);
	reload("", flowsig_pubkey_text(flowsig_identity_pubkey(other)).s);
	flowsig_identity_close(other);
	flowsig_verifier_explain(pair.verifier);
	pair_stream(&pair, 30, 100 * PAIR_MS);
	assert_int_equal(pair.delivered, 5);
	assert_explains("identity not trusted: fsig1");
}

static bool as_a_socket_sees_it(struct pair *unused, const struct flowsig_message *message)
{
	struct flowsig_message datagram = *message;

	datagram.packet = NULL;
	pair_verify(&pair, &datagram, 1);
	return false;
}

static void a_socket_is_told_that_it_cannot_see_the_trailer(void **state)
{
	start("", .wire = as_a_socket_sees_it);
	assert_explains("nothing has arrived");
	pair_stream(&pair, 10, 100 * PAIR_MS);
	assert_int_equal(pair.delivered, 0);
	assert_explains("CAP_NET_RAW");
}

static void only_whole_datagrams_of_the_flow_are_verified(void **state)
{
	static const struct {
		size_t at;
		u8 flip;
		u16 verdict;
	} changes[] = {
		{ 6, 0x20, FLOWSIG_IS_UNVERIFIABLE },	/* more fragments */
		{ 7, 0x01, FLOWSIG_IS_UNVERIFIABLE },	/* an offset */
		{ 2, 0x40, FLOWSIG_IS_MALFORMED },	/* IP's length */
		{ 24, 0x40, FLOWSIG_IS_MALFORMED },	/* UDP's */
		{ 9, 0x01, FLOWSIG_IS_OTHER },		/* the protocol */
		{ 19, 0x02, FLOWSIG_IS_OTHER },		/* the group */
		{ 23, 0x01, FLOWSIG_IS_OTHER },		/* the port */
		{ 15, 0x02, FLOWSIG_IS_FORGED },	/* the source */
		{ 40, 0x01, FLOWSIG_IS_FORGED },
		{ 0, 0, FLOWSIG_IS_VERIFIED },
	};

	start(EACH, .wire = steal_data);
	pair_send(&pair, 200);
	for (size_t i = 0; i < ARRAY_SIZE(changes); i++) {
		data.bytes[changes[i].at] ^= changes[i].flip;
		assert_int_equal(verdict_of(&data.message), changes[i].verdict);
		data.bytes[changes[i].at] ^= changes[i].flip;
	}
	assert_explains("fragments arrive");
}

static void an_ipv6_packet_cannot_pass_for_ipv4(void **state)
{
	u8 packet[sizeof(data.bytes)] = { 0x60, [6] = 17, [18] = 0xff, 0xff, [34] = 0xff, 0xff };
	size_t len;

	start(EACH, .wire = steal_data);
	pair_send(&pair, 200);
	len = data.message.packet_len - 20;
	put_unaligned_be16(len, packet + 4);
	memcpy(packet + 20, data.bytes + 12, 4);
	memcpy(packet + 36, data.bytes + 16, 4 + len);
	assert_int_equal(verdict_of(&(struct flowsig_message){ .packet = packet, .packet_len = 40 + len }),
			 FLOWSIG_IS_OTHER);
}

static void only_the_named_sources_are_signed(void **state)
{
	start(EACH "forward_from = eth1\nsource = 10.0.0.2");
	pair_send(&pair, 200);
	assert_int_equal(pair.left, 1);
	assert_int_equal(pair.delivered, 0);
	start(EACH "forward_from = eth1\nsource = 10.0.0.1");
	assert_all_arrive(1, PAIR_MS);
}

static void monitor_mode_holds_nothing_back(void **state)
{
	start("scheme = manifest\nrelease = immediate", .verify_keys = "mode = monitor");
	pair_send(&pair, 200);
	assert_int_equal(pair.delivered, 1);
	assert_int_equal(pair.verdicts[FLOWSIG_IS_PENDING], 1);
	pair_wait(&pair, SECOND);
	assert_int_equal(pair.delivered, 1);
	assert_int_equal(pair.verdicts[FLOWSIG_IS_VERIFIED], 1);
}

static void a_flush_gives_back_all_that_is_held(void **state)
{
	static struct flowsig_message batch[FLOWSIG_MAX_BATCH + 1];
	const struct flowsig_message *out;
	int count, seen = 0;

	start("block_size = 1024\nblock_period = 1s");
	for (size_t i = 0; i < ARRAY_SIZE(batch); i++) {
		batch[i] = pair_datagram(&pair, &batch[i].tag, sizeof(batch[i].tag));
		batch[i].tag = i + 1;
	}
	assert_int_equal(flowsig_signer_run(pair.signer, batch, ARRAY_SIZE(batch), &pair.now, &out),
			 -E2BIG);
	assert_int_equal(flowsig_verifier_run(pair.verifier, batch, ARRAY_SIZE(batch), &pair.now,
					      &out),
			 -E2BIG);
	assert_true(flowsig_signer_run(pair.signer, batch, 1000, &pair.now, &out) < 10);
	for (count = flowsig_signer_flush(pair.signer, &pair.now, &out); count--; out++)
		if (out->verdict == FLOWSIG_IS_SIGNED)
			assert_int_equal(out->tag, ++seen);
	assert_int_equal(seen, 1000);

	for (int i = 0; i < 5; i++)
		seen -= flowsig_verifier_run(pair.verifier, batch, 1000, &pair.now, &out);
	assert_int_equal(flowsig_verifier_flush(pair.verifier, &pair.now, &out), seen + 4000);
}

static void a_flush_delivers_what_has_verified(void **state)
{
	const struct flowsig_message *out;
	int count;

	start("scheme = manifest\nrelease = immediate");
	pair_stream(&pair, 21, PAIR_MS);
	assert_in_range(pair.delivered, 1, 10);
	for (count = flowsig_verifier_flush(pair.verifier, &pair.now, &out); count--; out++)
		pair.delivered += out->flags == FLOWSIG_DELIVER;
	assert_int_equal(pair.delivered, 20);
}

static void a_surplus_that_is_no_proof_is_not_passed_on(void **state)
{
	const struct flowsig_message *out;

	start(EACH "trailer = payload", .wire = steal_data);
	for (size_t surplus = 0; surplus < 16; surplus += 8) {
		size_t len;

		pair_send(&pair, 200);
		len = data.message.packet_len + surplus;
		put_unaligned_be16(len, data.bytes + 2);
		data.message.packet_len = len + 4;
		assert_int_equal(flowsig_verifier_run(pair.verifier, &data.message, 1, &pair.now, &out), 1);
		assert_int_equal(out->verdict, FLOWSIG_IS_VERIFIED);
		assert_int_equal(out->packet_len, surplus ? 0 : len);
	}
}

static size_t replies, signatures;

static bool count_replies(struct pair *unused, const struct flowsig_message *message)
{
	static u8 last[64];

	if (message->verdict != FLOWSIG_IS_TIME)
		return keep(&pair, message);
	replies++;
	signatures += !!memcmp(last, message->payload + 54, sizeof(last));
	memcpy(last, message->payload + 54, sizeof(last));
	return false;
}

static void time_requests_that_come_singly_share_signatures(void **state)
{
	u8 request[320] = "FSIG\1\203";
	struct flowsig_message message = pair_datagram(&pair, request, sizeof(request));

	memset(parts, 0, sizeof(parts));
	start(EACH, .wire = count_replies);
	pair_send(&pair, 200);
	memcpy(request + 6, (parts[0].bytes[28] ? parts[0] : parts[1]).bytes + 28 + 6, 8);
	message.destination = message.source;
	for (int i = 0; i < 2000; i++) {
		put_unaligned_be32(i, request + 14);
		pair_sign(&pair, &message, 1);
		pair_wait(&pair, 25 * NSEC_PER_USEC);
	}
	pair_wait(&pair, 3 * PAIR_MS);
	assert_int_equal(replies, 2000);
	assert_in_range(signatures, 25, 110);

	message.source = pair_datagram(&pair, NULL, 0).destination;
	pair_sign(&pair, &message, 1);
	pair_wait(&pair, 3 * PAIR_MS);
	assert_int_equal(replies, 2000);
}

static void what_is_reserved_is_refused(void **state)
{
	const struct flowsig_message flagged = { .flags = 0x10 }, marked = { .reserved[16] = 1 };
	const struct flowsig_message *out;

	start("");
	assert_int_equal(flowsig_signer_run(pair.signer, &flagged, 1, &pair.now, &out), -EINVAL);
	assert_int_equal(flowsig_verifier_run(pair.verifier, &marked, 1, &pair.now, &out), -EINVAL);
}

static void assert_refused(const char *text, const char *section, const char *cause)
{
	struct flowsig_options *options;

	assert_true(flowsig_options_parse(&options, text, section, pair.error) < 0);
	assert_null(options);
	assert_string_equal(pair.error, cause);
}

static void options_are_a_configs(void **state)
{
	const char *text = "\xef\xbb\xbf[sign a]\r\ngroup = 239.1.1.1:1\r\ngroup = 239.1.1.2:1\r\n"
			   "identity = /none\r\n[verify a]\r\ngroup = 239.1.1.1:1\r\nmode = monitor";
	const char *const pairs[] = { "group", "239.1.1.1:4780", "identity", "#1\n", NULL };
	struct flowsig_verifier *verifier;
	struct flowsig_options *options;
	struct flowsig_signer *signer;

	assert_refused("", NULL, "the config has 0 sections; it needs [sign NAME] or [verify NAME]");
	assert_refused(text, NULL, "the config has 2 sections; name one");
	assert_refused(text, "sign \33b", "the config has no section [sign ?b]");
	assert_refused("[sign a]\ngruop = 1", NULL,
		       "config:2: unknown key 'gruop'; did you mean 'group'?");
	assert_int_equal(flowsig_options_build(&options, "sign", pairs, NULL), -EINVAL);
	assert_int_equal(flowsig_options_build(&options, "signs", pairs + 4, NULL), -EINVAL);

	assert_int_equal(flowsig_options_parse(&options, text, "sign a", NULL), 0);
	assert_string_equal(flowsig_options_get(options, "group", 1), "239.1.1.2:1");
	assert_string_equal(flowsig_options_get(options, "control_port", 0), "4780");
	assert_null(flowsig_options_get(options, "group", 2));
	assert_null(flowsig_options_get(options, "control", 0));
	assert_int_equal(flowsig_verifier_new(&verifier, options, &pair.now, pair.error), -EINVAL);
	assert_string_equal(pair.error, "[sign a] is not a verify section");
	assert_int_equal(flowsig_signer_new(&signer, options, NULL, &pair.now, pair.error),
			 -ENOENT);
	assert_non_null(strstr(pair.error, "/none"));
	flowsig_options_free(options);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(every_scheme_in_every_form),
		unit_test_case(every_size_arrives),
		unit_test_case(sessions_follow_one_another_without_loss),
		unit_test_case(hors_goes_on_through_checkpoints_and_sessions),
		unit_test_case(a_late_hors_packet_is_stale),
		unit_test_case(without_the_time_nothing_of_hors_verifies),
		unit_test_case(a_suspend_ends_the_verifiers_bounds),
		unit_test_case(a_suspend_ends_the_signers_chains),
		unit_test_case(chains_that_were_made_across_a_suspend_are_not_used),
		unit_test_case(a_job_outlasts_its_signer),
		unit_test_case(an_ended_session_signs_nothing_when_the_clock_is_set_back),
		unit_test_case(the_identity_evolves_with_a_time_that_has_held),
		unit_test_case(a_replay_fails_before_and_after_its_window_and_session_are_gone),
		unit_test_case(what_was_signed_before_the_verifier_began_is_stale),
		unit_test_case(a_reload_ends_a_keys_trust_at_once),
		unit_test_case(a_socket_is_told_that_it_cannot_see_the_trailer),
		unit_test_case(only_whole_datagrams_of_the_flow_are_verified),
		unit_test_case(an_ipv6_packet_cannot_pass_for_ipv4),
		unit_test_case(only_the_named_sources_are_signed),
		unit_test_case(monitor_mode_holds_nothing_back),
		unit_test_case(a_flush_gives_back_all_that_is_held),
		unit_test_case(a_flush_delivers_what_has_verified),
		unit_test_case(a_surplus_that_is_no_proof_is_not_passed_on),
		unit_test_case(time_requests_that_come_singly_share_signatures),
		unit_test_case(what_is_reserved_is_refused),
		unit_test_case(options_are_a_configs),
	};
	int failed = cmocka_run_group_tests(tests, NULL, NULL);

	pair_uninit(&pair);
	return failed;
}
