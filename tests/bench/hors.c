// SPDX-License-Identifier: GPL-2.0
/* TV-HORS on every packet, against Ed25519. A round is one second of a simulated clock. */
#include <err.h>
#include <sodium.h>
#include <stdio.h>

#include "core/receiver.h"
#include "lib/hors_keygen.h"
#include "lib/text.h"
#include "measure.h"

#define PAYLOAD_LEN	48
#define RATE		60
#define SLACK_US	100000
#define LIFETIME_US	(600 * USEC_PER_SEC)
/* Walks are short until every chain has been used a few times. */
#define WARM_ROUNDS	20
#define MAX_SURPLUS	256

#define SIGN_TARGET	30
#define VERIFY_TARGET	2
#define BYTES_TARGET	220

static struct packet {
	struct flowsig_outgoing out;
	u64 time;
	size_t surplus_len;
	u8 bytes[PAYLOAD_LEN + MAX_SURPLUS];
	u8 ed25519[crypto_sign_BYTES];
} packets[RATE];

static struct flowsig_session sending = { .scheme = &flowsig_each, .not_after = U64_MAX };
static struct flowsig_session receiving = { .scheme = &flowsig_each, .not_after = U64_MAX };
static struct flowsig_scratch scratch;
static struct flowsig_chains chains;
static struct flowsig_sender sender;
static struct flowsig_receiver receiver;
static u8 ed25519_public[crypto_sign_PUBLICKEYBYTES], ed25519_secret[crypto_sign_SECRETKEYBYTES];
static struct series hors, ed25519;
static double preparing;

#define for_each_packet(packet) \
	for (struct packet *packet = packets; packet < packets + RATE; packet++)

static struct flowsig_hors_params derive(u32 rate, u64 slack_us)
{
	struct flowsig_hors_params params;
	struct flowsig_why why;

	if (flowsig_hors_derive(&params, rate, slack_us, LIFETIME_US, &why))
		errx(2, "%s", why.text);
	return params;
}

static struct flowsig_key *import(const u8 *secret)
{
	u8 public[FLOWSIG_HORS_PUBLIC_LEN];
	struct flowsig_key_source source = {
		public, sizeof(public), secret, flowsig_hors_layout(&chains.params).secret_len
	};
	const char *why = "out of memory";
	struct flowsig_key *key;

	flowsig_hors_params_write(public, &chains.params);
	if (flowsig_hors.import(&key, &source, &why))
		errx(2, "cannot load a TV-HORS key: %s", why);
	return key;
}

static void append_trailer(struct flowsig_sink *sink, struct flowsig_outgoing *out,
			   const u8 *proof, size_t len)
{
	struct packet *packet = container_of(out, struct packet, out);

	packet->surplus_len = flowsig_surplus_len(PAYLOAD_LEN, len);
	if (packet->surplus_len > MAX_SURPLUS)
		errx(2, "a trailer has %zu bytes", packet->surplus_len);
	flowsig_surplus_write(packet->bytes + PAYLOAD_LEN, PAYLOAD_LEN, proof, len);
}

static void hors_sign(void)
{
	struct flowsig_sink sink = { .packet = append_trailer };
	struct flowsig_batch batch = {
		.session = &sending, .count = 1, .sink = &sink, .scratch = &scratch,
	};

	for_each_packet(packet) {
		batch.first = &packet->out;
		batch.now = packet->time;
		if (flowsig_each.seal(&sender, &batch))
			errx(2, "signing failed");
	}
}

static void hors_verify(void)
{
	struct flowsig_claim claim = {
		.session = &receiving, .terms.latest = U64_MAX, .scratch = &scratch,
	};

	for_each_packet(packet) {
		int len = flowsig_surplus_read(&claim.proof, packet->bytes + PAYLOAD_LEN,
					       packet->surplus_len, PAYLOAD_LEN);

		claim.datagram = &packet->out.datagram;
		claim.proof_len = len;
		claim.terms.now = packet->time;
		if (len <= 0 || !flowsig_header_read(&claim.header, claim.proof, len) ||
		    flowsig_claim_check(&claim, &receiver) != FLOWSIG_VERIFIED ||
		    flowsig_claim_accept(&claim, &receiver) != FLOWSIG_VERIFIED)
			errx(2, "a genuine packet was refused");
	}
}

static void time_round(int round)
{
	static u32 second, checkpoint;
	u64 now = second++ * NSEC_PER_SEC;

	for_each_packet(packet)
		packet->time = now + (packet - packets) * NSEC_PER_SEC / RATE;
	if (flowsig_hors_checkpoint_time(&chains.params, checkpoint) <= now &&
	    flowsig_hors.timed->checkpoint(receiving.key,
					   flowsig_chains_checkpoint(&chains, checkpoint++),
					   flowsig_hors_checkpoint_len(&chains.params)))
		errx(2, "a checkpoint was refused");

	lap(1);
	while (flowsig_hors.timed->plan(sending.key, now))
		flowsig_hors.timed->prepare(sending.key);
	preparing += lap(RATE * ROUNDS);
	hors_sign();
	hors.sign[round] = lap(RATE);
	for_each_packet(packet)
		crypto_sign_detached(packet->ed25519, NULL, packet->bytes, PAYLOAD_LEN,
				     ed25519_secret);
	ed25519.sign[round] = lap(RATE);
	hors_verify();
	hors.verify[round] = lap(RATE);
	for_each_packet(packet)
		if (crypto_sign_verify_detached(packet->ed25519, packet->bytes, PAYLOAD_LEN,
						ed25519_public))
			errx(2, "an Ed25519 signature was refused");
	ed25519.verify[round] = lap(RATE);
}

/* Returns the seconds that the session's chains took to make. */
static double time_session(void)
{
	struct flowsig_budget budget = { .limit = FLOWSIG_CACHE_MAX_BYTES };
	struct flowsig_hors_params params = derive(RATE, SLACK_US);
	double generating;

	lap(1);
	if (flowsig_chains_init(&chains, &params))
		errx(2, "no memory for the chains");
	generating = lap(1) / NSEC_PER_SEC;
	sending.key = import(chains.anchors);
	receiving.key = import(NULL);
	flowsig_receiver_init(&receiver, &budget);
	crypto_sign_keypair(ed25519_public, ed25519_secret);
	for_each_packet(packet) {
		flowsig_random(packet->bytes, PAYLOAD_LEN);
		packet->out.datagram.payload = packet->bytes;
		packet->out.datagram.len = PAYLOAD_LEN;
	}

	for (int round = 0; round < WARM_ROUNDS; round++)
		time_round(round);
	preparing = 0;
	for (int round = 0; round < ROUNDS; round++)
		time_round(round);
	flowsig_receiver_uninit(&receiver);
	flowsig_hors.free(sending.key);
	flowsig_hors.free(receiving.key);
	flowsig_chains_uninit(&chains);
	return generating;
}

static json_t *report_times(const char *name, const struct series *series)
{
	double sign = median(series->sign) / NSEC_PER_USEC;
	double verify = median(series->verify) / NSEC_PER_USEC;

	printf("%-22s %10.2f %10.1f\n", name, sign, verify);
	return json_pack("{s:f, s:f}", "sign_us", sign, "verify_us", verify);
}

json_t *report_hors(void)
{
	double generating = time_session(), prepare_us = preparing / NSEC_PER_USEC;
	double sign = median_ratio(ed25519.sign, hors.sign);
	double verify = median_ratio(ed25519.verify, hors.verify);
	json_t *hors_times, *ed25519_times;
	int added = packets->surplus_len;
	bool met = true;

	printf("\n%d-byte packets, %d a second, each signed\n\n", PAYLOAD_LEN, RATE);
	printf("%-22s %10s %10s\n", "", "sign us", "verify us");
	hors_times = report_times("TV-HORS", &hors);
	ed25519_times = report_times("Ed25519", &ed25519);
	putchar('\n');
	met &= report_target("signing rate over Ed25519's", sign, "above", SIGN_TARGET,
			     sign > SIGN_TARGET);
	met &= report_target("verifying rate over Ed25519's", verify, "above", VERIFY_TARGET,
			     verify > VERIFY_TARGET);
	met &= report_target("added bytes", added, "at most", BYTES_TARGET, added <= BYTES_TARGET);
	printf("%-34s %8.1f\n", "preparing, us per packet", prepare_us);
	printf("%-34s %8.2f\n", "chains for ten minutes, seconds", generating);

	return json_pack("{s:i, s:i, s:o, s:o, s:{s:f, s:f}, s:i, s:f, s:f, s:b}",
			 "payload_bytes", PAYLOAD_LEN, "rate", RATE,
			 "each", hors_times, "ed25519", ed25519_times,
			 "ratios", "sign_vs_ed25519", sign, "verify_vs_ed25519", verify,
			 "added_bytes", added, "prepare_us_per_packet", prepare_us,
			 "chain_generation_seconds", generating, "targets_met", met);
}
