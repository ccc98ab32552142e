// SPDX-License-Identifier: GPL-2.0
/*
 * Times the core against Ed25519 on every packet. The contenders take turns on
 * one CPU, so that a change in the machine's speed falls on all alike.
 */
#include <err.h>
#include <jansson.h>
#include <sched.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/effs_key.h"
#include "core/receiver.h"
#include "lib/effs_keygen.h"
#include "measure.h"

#define PAYLOAD_LEN	1024
#define BLOCK_SIZE	64
#define BLOCKS		8	/* per round */
#define PACKETS		(BLOCKS * BLOCK_SIZE)
#define WARM_ROUNDS	4
#define EFFS_CALLS	8	/* per round */
#define MAX_SURPLUS	1024

#define SIGN_TARGET	10
#define VERIFY_TARGET	40
#define BYTES_TARGET	428

struct packet {
	struct flowsig_outgoing out;
	size_t surplus_len;
	u8 bytes[PAYLOAD_LEN + MAX_SURPLUS];
	u8 ed25519[crypto_sign_BYTES];
};

static struct packet packets[PACKETS];
static struct flowsig_scratch scratch;
static struct flowsig_session session = {
	.scheme = &flowsig_tree,
	.not_after = U64_MAX,
	.degree = 2,
};

static struct flowsig_sender sender;
static struct flowsig_receiver receiver;
static u8 ed25519_public[crypto_sign_PUBLICKEYBYTES], ed25519_secret[crypto_sign_SECRETKEYBYTES];
static size_t allocations, signature_checks, added_bytes;

typeof(flowsig_alloc) __wrap_flowsig_alloc, __real_flowsig_alloc;

void *__wrap_flowsig_alloc(size_t size)
{
	allocations++;
	return __real_flowsig_alloc(size);
}

static struct flowsig_key *make_key(unsigned int bits, unsigned int levels)
{
	struct flowsig_key_source source;
	const char *why = "out of memory";
	struct flowsig_key *key;

	if (flowsig_effs_keygen(&source, bits, levels) || flowsig_effs.import(&key, &source, &why))
		errx(2, "cannot make an eFFS key: %s", why);
	flowsig_key_source_free(&source);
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
	added_bytes = max_t(size_t, added_bytes, packet->surplus_len);
}

static void tree_sign(void)
{
	struct flowsig_sink sink = { .packet = append_trailer };
	struct flowsig_batch batch = {
		.session = &session,
		.count = BLOCK_SIZE,
		.sink = &sink,
		.scratch = &scratch,
	};

	for (int i = 0; i < PACKETS; i += BLOCK_SIZE) {
		batch.first = &packets[i].out;
		if (session.scheme->seal(&sender, &batch))
			errx(2, "signing failed");
	}
}

static void tree_verify(void)
{
	struct flowsig_claim claim = {
		.session = &session,
		.terms.latest = U64_MAX,
		.scratch = &scratch,
	};

	for (const struct packet *packet = packets; packet < packets + PACKETS; packet++) {
		int len = flowsig_surplus_read(&claim.proof, packet->bytes + PAYLOAD_LEN,
					       packet->surplus_len, PAYLOAD_LEN);

		claim.datagram = &packet->out.datagram;
		claim.proof_len = len;
		if (len <= 0 || !flowsig_header_read(&claim.header, claim.proof, len) ||
		    flowsig_claim_check(&claim, &receiver) != FLOWSIG_VERIFIED ||
		    flowsig_claim_accept(&claim, &receiver) != FLOWSIG_VERIFIED)
			errx(2, "a genuine packet was refused");
		signature_checks += claim.signature_checked;
	}
}

static void ed25519_sign(void)
{
	for (struct packet *packet = packets; packet < packets + BLOCK_SIZE; packet++)
		crypto_sign_detached(packet->ed25519, NULL, packet->bytes, PAYLOAD_LEN,
				     ed25519_secret);
}

static void ed25519_verify(void)
{
	for (const struct packet *packet = packets; packet < packets + BLOCK_SIZE; packet++)
		if (crypto_sign_verify_detached(packet->ed25519, packet->bytes, PAYLOAD_LEN,
						ed25519_public))
			errx(2, "an Ed25519 signature was refused");
}

static void time_round(struct series *tree, struct series *ed25519, int round)
{
	lap(1);
	tree_sign();
	tree->sign[round] = lap(PACKETS);
	ed25519_sign();
	ed25519->sign[round] = lap(BLOCK_SIZE);
	tree_verify();
	tree->verify[round] = lap(PACKETS);
	ed25519_verify();
	ed25519->verify[round] = lap(BLOCK_SIZE);
}

static void time_packets(struct series *tree, struct series *ed25519)
{
	struct flowsig_budget budget = { .limit = FLOWSIG_CACHE_MAX_BYTES };

	for (int i = 0; i < PACKETS; i++) {
		flowsig_random(packets[i].bytes, PAYLOAD_LEN);
		packets[i].out.next = &packets[(i + 1) % PACKETS].out;
		packets[i].out.datagram.payload = packets[i].bytes;
		packets[i].out.datagram.len = PAYLOAD_LEN;
	}
	crypto_sign_keypair(ed25519_public, ed25519_secret);
	session.key = make_key(2048, 1);
	flowsig_receiver_init(&receiver, &budget);

	for (int round = 0; round < WARM_ROUNDS; round++)
		time_round(tree, ed25519, round);
	allocations = 0;
	signature_checks = 0;
	for (int round = 0; round < ROUNDS; round++)
		time_round(tree, ed25519, round);
	flowsig_receiver_uninit(&receiver);
	flowsig_effs.free(session.key);
}

static json_t *report_rates(const char *name, const struct series *series)
{
	double sign = NSEC_PER_SEC / median(series->sign);
	double verify = NSEC_PER_SEC / median(series->verify);

	printf("%-22s %10.0f %10.0f\n", name, sign, verify);
	return json_pack("{s:f, s:f}", "signed_per_second", sign, "verified_per_second", verify);
}

static json_t *report_packets(void)
{
	static struct series tree, ed25519;
	double sign, verify, per_packet, per_block;
	json_t *tree_rates, *ed25519_rates;
	bool met = true;

	time_packets(&tree, &ed25519);
	sign = median_ratio(ed25519.sign, tree.sign);
	verify = median_ratio(ed25519.verify, tree.verify);
	per_packet = (double)allocations / (ROUNDS * PACKETS);
	per_block = (double)signature_checks / (ROUNDS * BLOCKS);

	printf("%d-byte packets, blocks of %d, one CPU, medians of %d rounds\n\n", PAYLOAD_LEN,
	       BLOCK_SIZE, ROUNDS);
	printf("%-22s %10s %10s\n", "", "signed/s", "verified/s");
	tree_rates = report_rates("tree, eFFS-2048", &tree);
	ed25519_rates = report_rates("Ed25519 per packet", &ed25519);
	putchar('\n');
	met &= report_target("signing rate over Ed25519's", sign, "at least", SIGN_TARGET,
			     sign >= SIGN_TARGET);
	met &= report_target("verifying rate over Ed25519's", verify, "at least", VERIFY_TARGET,
			     verify >= VERIFY_TARGET);
	met &= report_target("added bytes", added_bytes, "at most", BYTES_TARGET,
			     added_bytes <= BYTES_TARGET);
	met &= report_target("allocations per verified packet", per_packet, "at most", 0,
			     !allocations);
	met &= report_target("signature checks per block", per_block, "at most", 1, per_block <= 1);

	return json_pack("{s:i, s:i, s:o, s:o, s:{s:f, s:f}, s:i, s:f, s:f, s:b}",
			 "payload_bytes", PAYLOAD_LEN, "block_size", BLOCK_SIZE,
			 "tree", tree_rates, "ed25519", ed25519_rates,
			 "ratios", "sign_vs_ed25519", sign, "verify_vs_ed25519", verify,
			 "added_bytes", (int)added_bytes,
			 "allocations_per_verified_packet", per_packet,
			 "signature_checks_per_block", per_block, "targets_met", met);
}

static void time_effs(struct flowsig_key *key, bool tuned, struct series *series, int round)
{
	static u8 signatures[EFFS_CALLS][FLOWSIG_MAX_SIGNATURE];
	struct flowsig_effs_key *effs = flowsig_effs_key_of(key);
	const u8 *digest = packets->bytes;

	effs->n.tuned = tuned;
	effs->secret->factors[0].mont.tuned = tuned;
	effs->secret->factors[1].mont.tuned = tuned;
	lap(1);
	for (int i = 0; i < EFFS_CALLS; i++)
		if (flowsig_effs.sign(key, digest, signatures[i], 0, &scratch.signature))
			errx(2, "signing failed");
	series->sign[round] = lap(EFFS_CALLS);
	for (int i = 0; i < EFFS_CALLS; i++)
		if (flowsig_effs.verify(key, digest, signatures[i], FLOWSIG_ALL_LEVELS, 0,
					&scratch.signature) != FLOWSIG_VERIFIED)
			errx(2, "a genuine signature was refused");
	series->verify[round] = lap(EFFS_CALLS);
}

static void report_effs(json_t *rows, unsigned int bits, unsigned int levels)
{
	static const char *const names[] = { "portable", "adx" };
	struct flowsig_key *key = make_key(bits, levels);
	int paths = flowsig_effs_key_of(key)->n.tuned ? 2 : 1;
	static struct series series[2];

	for (int round = 0; round < ROUNDS; round++)
		for (int path = 0; path < paths; path++)
			time_effs(key, path, &series[path], round);
	for (int path = 0; path < paths; path++) {
		double sign = median(series[path].sign) / NSEC_PER_USEC;
		double verify = median(series[path].verify) / NSEC_PER_USEC;

		printf("%9u %6u  %-8s %8.1f %10.1f\n", bits, levels, names[path], sign, verify);
		json_array_append_new(rows, json_pack("{s:i, s:i, s:s, s:f, s:f}", "bits", bits,
						      "levels", levels, "path", names[path],
						      "sign_us", sign, "verify_us", verify));
	}
	flowsig_effs.free(key);
}

static void pin_to_this_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		err(2, "cannot pin to one CPU");
}

int main(int argc, char **argv)
{
	json_t *report, *rows = json_array();

	if (argc != 2)
		errx(2, "usage: bench OUTPUT.json");
	if (sodium_init() < 0)
		errx(2, "libsodium did not start");
	pin_to_this_cpu();

	report = report_packets();
	printf("\neFFS bits levels  path      sign us  verify us\n");
	for (unsigned int bits = 2048; bits <= FLOWSIG_EFFS_MAX_BITS; bits += 1024)
		for (unsigned int levels = 1; levels <= FLOWSIG_EFFS_MAX_LEVELS; levels++)
			report_effs(rows, bits, levels);
	if (json_object_set_new(report, "effs", rows) ||
	    json_object_set_new(report, "hors", report_hors()) ||
	    json_object_set_new(report, "captures", report_captures()) ||
	    json_object_set_new(report, "identities", report_identities()) ||
	    json_dump_file(report, argv[1], JSON_INDENT(2) | JSON_REAL_PRECISION(7)))
		err(2, "cannot write %s", argv[1]);
	json_decref(report);
	return 0;
}
