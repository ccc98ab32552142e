// SPDX-License-Identifier: GPL-2.0
/* Certified senders and one verifier that knows only their authority, on a simulated clock. */
#include <malloc.h>
#include <stdio.h>
#include <unistd.h>

#include "library/pair.h"
#include "library/verifier.h"
#include "proto/session/effs_keygen.h"
#include "unit/authority.h"

#define SECOND		NSEC_PER_SEC
#define MAX_SENDERS	500
#define BLOCK		16

struct sender {
	struct flowsig_signer *signer;
	struct flowsig_pubkey key;
	unsigned int number;
};

static struct fleet {
	struct flowsig_clocks now;
	struct flowsig_verifier *verifier;
	struct sender senders[MAX_SENDERS];
	size_t count;
	unsigned int enrolled;
	size_t sent, delivered;
	u64 busy;	/* nanoseconds in the verifier */
} fleet;

static struct authority plant, successor;
static u8 bytes[FLOWSIG_MAX_LIST_LEN];
static char error[FLOWSIG_ERROR_SIZE];

static void save(const char *name, const char *label, size_t len)
{
	char *text = label ? flowsig_pem_text(label, bytes, len) : strdup((char *)bytes);
	FILE *file = fopen(pair_path(name), "w");

	fputs(text, file);
	fclose(file);
	free(text);
}

static struct flowsig_options *options_of(const char *format, const char *more)
{
	struct flowsig_options *options;
	char text[512];

	assert_int_equal(chdir(pair_path(".")), 0);
	snprintf(text, sizeof(text), "%s\ngroup = 239.1.0.0/16:5004\nrelease = burst\n%s", format,
		 more);
	if (flowsig_options_parse(&options, text, NULL, error))
		fail_msg("%s", error);
	return options;
}

static void receiver_start(const struct authority *first, const struct authority *second,
			   bool afresh)
{
	struct flowsig_options *options;

	snprintf((char *)bytes, sizeof(bytes), "%s\n%s\n", first->line, second ? second->line : "");
	save("plant.pub", NULL, 0);
	options = options_of("[verify all]", "authority = plant.pub");
	if (afresh)
		flowsig_verifier_free(fleet.verifier);
	assert_int_equal(afresh ?
				 flowsig_verifier_new(&fleet.verifier, options, &fleet.now, NULL) :
				 flowsig_verifier_reload(fleet.verifier, options, &fleet.now, NULL),
			 0);
	flowsig_options_free(options);
}

static struct flowsig_message datagram_of(const struct sender *sender, const void *payload,
					  size_t len)
{
	const u8 high = sender->number >> 8, low = sender->number;

	return (struct flowsig_message){
		.payload = payload, .payload_len = len, .flags = FLOWSIG_WRAP,
		.source = { { [10] = 0xff, 0xff, 10, 0, high, low }, 4000 },
		.destination = { { [10] = 0xff, 0xff, 239, 1, high, low }, 5004 },
	};
}

/* For its own group alone. */
static void certify(const struct sender *sender, const struct authority *authority,
		    const char *name, u64 life)
{
	struct flowsig_grant grant = {
		.not_before = fleet.now.wall, .not_after = fleet.now.wall + life,
		.group_count = 1, .groups = { { { .len = 128 }, 5004, 5004 } },
	};

	snprintf(grant.name, sizeof(grant.name), "cam-%u", sender->number);
	memcpy(grant.groups[0].prefix.addr, datagram_of(sender, NULL, 0).destination.ip, 16);
	save(name, FLOWSIG_CERTIFICATE_LABEL,
	     authority_certify(authority, bytes, sender->key.fingerprint, &grant));
}

static struct flowsig_options *sign_options(const struct sender *sender, const char *files)
{
	char head[64];

	snprintf(head, sizeof(head), "[sign cam]\nidentity = %u.key\nblock_size = %d",
		 sender->number, BLOCK);
	return options_of(head, files);
}

static void enrol(struct sender *sender, u64 life)
{
	static const struct flowsig_identity_options plain = { .construction = "plain" };
	struct flowsig_identity *identity;
	struct flowsig_options *options;
	struct flowsig_error cause;
	struct flowsig_job *job;
	char name[32];

	flowsig_signer_free(sender->signer);
	sender->number = ++fleet.enrolled;
	snprintf(name, sizeof(name), "%u.key", sender->number);
	unlink(pair_path(name));
	assert_int_equal(flowsig_identity_create(&identity, pair_path(name), &plain, &cause), 0);
	sender->key = *flowsig_identity_pubkey(identity);
	flowsig_identity_close(identity);
	certify(sender, &plant, "cert", life);
	options = sign_options(sender, "certificate = cert");
	assert_int_equal(flowsig_signer_new(&sender->signer, options, NULL, &fleet.now, NULL), 0);
	flowsig_options_free(options);
	while ((job = flowsig_signer_take_job(sender->signer))) {
		flowsig_job_run(job);
		assert_int_equal(flowsig_signer_finish_job(sender->signer, job, &fleet.now, NULL),
				 0);
	}
}

static void reload(struct sender *sender, const char *files)
{
	struct flowsig_options *options = sign_options(sender, files);

	assert_int_equal(flowsig_signer_reload(sender->signer, options, NULL), 0);
	flowsig_options_free(options);
}

static void hear(const struct flowsig_message *in, size_t count)
{
	u64 start = flowsig_clock_ns(CLOCK_MONOTONIC);
	const struct flowsig_message *out;
	int left = flowsig_verifier_run(fleet.verifier, in, count, &fleet.now, &out);

	fleet.busy += flowsig_clock_ns(CLOCK_MONOTONIC) - start;
	while (left-- > 0)
		fleet.delivered += !!(out++->flags & FLOWSIG_DELIVER);
}

static void pass_time(u64 time)
{
	fleet.now.monotonic += time;
	fleet.now.wall += time;
	fleet.now.raw += time;
	hear(NULL, 0);
}

static void send_block(struct sender *sender)
{
	static const u8 payload[1000];
	struct flowsig_message in[BLOCK], wire[4 * BLOCK];
	const struct flowsig_message *out;
	int count;

	for (size_t i = 0; i < BLOCK; i++)
		in[i] = datagram_of(sender, payload, sizeof(payload));
	count = flowsig_signer_run(sender->signer, in, BLOCK, &fleet.now, &out);
	for (int i = 0; i < count; i++)
		wire[i] = (struct flowsig_message){ .packet = out[i].packet,
						    .packet_len = out[i].packet_len };
	fleet.sent += BLOCK;
	hear(wire, count);
}

/* Each round is a block of every sender's, in a tenth of a second. Returns how many were lost. */
static size_t run(unsigned int rounds)
{
	fleet.sent = 0;
	fleet.delivered = 0;
	while (rounds--) {
		for (size_t i = 0; i < fleet.count; i++) {
			pass_time(SECOND / 10 / fleet.count);
			send_block(&fleet.senders[i]);
		}
	}
	return fleet.sent - fleet.delivered;
}

static int finish(void **state)
{
	for (size_t i = 0; i < fleet.count; i++)
		flowsig_signer_free(fleet.senders[i].signer);
	flowsig_verifier_free(fleet.verifier);
	fleet = (struct fleet){};
	return 0;
}

static void start(size_t count, u64 life)
{
	finish(NULL);
	plant = authority_new(1);
	successor = authority_new(2);
	fleet.now = (struct flowsig_clocks){ 1000 * SECOND, 1800000000 * SECOND, 999 * SECOND, 0 };
	receiver_start(&plant, NULL, true);
	for (fleet.count = 0; fleet.count < count; fleet.count++)
		enrol(&fleet.senders[fleet.count], life);
}

static u64 counter(const char *name)
{
	return pair_counter(&(struct pair){ .verifier = fleet.verifier }, name);
}

/* A tenth of the senders give way to new ones, twice. */
static void churn(void)
{
	for (size_t turn = 0; turn < 2; turn++) {
		assert_int_equal(run(1), 0);
		for (size_t i = turn; i < fleet.count; i += 10)
			enrol(&fleet.senders[i], 3600 * SECOND);
	}
	assert_int_equal(run(1), 0);
}

static void five_hundred_senders_come_and_go_under_one_config(void **state)
{
	start(MAX_SENDERS, 3600 * SECOND);
	churn();
	assert_int_equal(counter("signature_checks"), 3 * MAX_SENDERS);
	assert_int_equal(counter("announcements_missed"), 0);
	/* A certificate and the parts of one announcement for each, however often they repeat. */
	assert_in_range(counter("announcements"), 2 * fleet.enrolled, 3 * fleet.enrolled);
}

static void a_sender_that_floods_sessions_costs_the_others_nothing(void **state)
{
	struct flowsig_session_params params = { .scheme = FLOWSIG_KIND_EACH,
						 .signature = FLOWSIG_SIGNATURE_EFFS };
	struct flowsig_identity *identity;
	struct flowsig_key_source pair;
	struct flowsig_error cause;

	start(3, 3600 * SECOND);
	assert_int_equal(run(1), 0);
	assert_int_equal(flowsig_identity_open(&identity, pair_path("1.key"), &cause), 0);
	assert_int_equal(flowsig_effs_keygen(&pair, 2048, 1), 0);
	params.not_before = fleet.now.wall;
	params.not_after = fleet.now.wall + 3600 * SECOND;
	for (u32 i = 0; i < FLOWSIG_QUOTA_SESSIONS + 400; i++) {
		struct flowsig_message message = datagram_of(&fleet.senders[0], bytes, 0);
		struct flowsig_contact contact = {};

		put_unaligned_be32(i, contact.key);
		message.payload_len = flowsig_announcement_build(bytes, &params, &contact, pair.public_key,
								 pair.public_len, identity);
		message.destination.port = FLOWSIG_CONTROL_PORT;
		message.flags = 0;
		hear(&message, 1);
		if (i % 100 == 99)
			pass_time(NSEC_PER_MSEC);
	}
	flowsig_key_source_free(&pair);
	flowsig_identity_close(identity);
	assert_int_equal(fleet.verifier->sessions.count, FLOWSIG_QUOTA_SESSIONS + 2);
	assert_true(counter("announcements_missed") > 0);

	/* One joins while the rate is still used up. */
	enrol(&fleet.senders[1], 3600 * SECOND);
	fleet.delivered = 0;
	send_block(&fleet.senders[1]);
	assert_int_equal(fleet.delivered, BLOCK);
	assert_int_equal(run(2), 0);
}

static void renewal_and_a_new_authority_lose_no_packet(void **state)
{
	struct sender *sender = &fleet.senders[0];
	u64 warning, end, own_warning;

	start(1, 3 * SECOND);
	assert_int_equal(run(20), 0);
	assert_non_null(strstr(flowsig_verifier_expiry(fleet.verifier, 0, &warning, &end), "cam-1 ends"));
	assert_non_null(flowsig_signer_expiry(sender->signer, 0, &own_warning, &end));
	assert_true(warning == fleet.now.wall && own_warning == warning && end == warning + SECOND);

	certify(sender, &plant, "cert", 4 * SECOND);
	reload(sender, "certificate = cert");
	assert_int_equal(run(20), 0);
	certify(sender, &successor, "next", 4 * SECOND);
	reload(sender, "certificate = cert\ncertificate = next");
	receiver_start(&plant, &successor, false);
	assert_int_equal(run(12), 0);
	receiver_start(&successor, NULL, false);
	assert_int_equal(run(28), 0);
	assert_int_equal(run(20), 20 * BLOCK);
	assert_non_null(strstr(flowsig_verifier_explain(fleet.verifier), "certificate has ended"));
}

static void a_list_in_band_ends_a_key_for_good(void **state)
{
	struct sender *carrier = &fleet.senders[0], *thief = &fleet.senders[1];
	const char *text;
	char *stored;
	u64 serial;

	start(2, 3600 * SECOND);
	assert_int_equal(run(2), 0);
	save("old", FLOWSIG_LIST_LABEL, authority_revoke(&plant, bytes, 6, NULL, 3));
	save("list", FLOWSIG_LIST_LABEL,
	     authority_revoke(&plant, bytes, 7, thief->key.fingerprint, 1000));
	certify(carrier, &plant, "cert", 3600 * SECOND);
	reload(carrier, "certificate = cert\nrevocations = list");
	do {
		assert_true(run(1) <= BLOCK);
		flowsig_verifier_revocations(fleet.verifier, 0, &serial, &text);
	} while (!serial && fleet.now.monotonic < 1010 * SECOND);
	assert_int_equal(serial, 7);
	stored = strdup(text);

	certify(thief, &plant, "cert", 3600 * SECOND);
	reload(thief, "certificate = cert\nrevocations = old");
	assert_int_equal(run(15), 15 * BLOCK);
	assert_non_null(strstr(flowsig_verifier_explain(fleet.verifier),
			       "revoked by its authority: cam-2"));

	/* After a restart, with only the thief's older list on the air. */
	fleet.senders[2] = *carrier;
	*carrier = *thief;
	fleet.count = 1;
	receiver_start(&plant, NULL, true);
	assert_int_equal(flowsig_verifier_revoke(fleet.verifier, stored, NULL), 0);
	assert_int_equal(run(15), 15 * BLOCK);
	receiver_start(&plant, NULL, true);
	assert_true(run(15) < 15 * BLOCK);
	flowsig_signer_free(fleet.senders[2].signer);
	free(stored);
}

static size_t heap_bytes(void)
{
	return mallinfo2().uordblks + mallinfo2().hblkhd;
}

static int measure(void)
{
	for (size_t count = 50; count <= MAX_SENDERS; count *= 10) {
		size_t before;

		start(count, 3600 * SECOND);
		churn();
		fleet.busy = 0;
		assert_int_equal(run(20), 0);
		printf("%zu senders: %.0f ns a packet, ", count, (double)fleet.busy / fleet.sent);
		before = heap_bytes();
		receiver_start(&plant, NULL, true);
		printf("%zu bytes a sender\n", (before - heap_bytes()) / fleet.enrolled);
	}
	return finish(NULL);
}

#define fleet_test(test) cmocka_unit_test_setup_teardown(test, platform_reset, finish)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		fleet_test(five_hundred_senders_come_and_go_under_one_config),
		fleet_test(a_sender_that_floods_sessions_costs_the_others_nothing),
		fleet_test(renewal_and_a_new_authority_lose_no_packet),
		fleet_test(a_list_in_band_ends_a_key_for_good),
	};

	if (argc > 1 && !strcmp(argv[1], "--measure"))
		return platform_reset(NULL) ?: measure();
	return cmocka_run_group_tests(tests, NULL, NULL);
}
