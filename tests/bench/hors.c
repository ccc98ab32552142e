// SPDX-License-Identifier: GPL-2.0
#include "base/text.h"
#include "contenders.h"
#include "core/scheme/digests.h"
#include "plan/setup.h"
#include "proto/control/pieces.h"
#include "core/scheme/receiver.h"
#include "proto/session/hors_keygen.h"

#define SLACK_US	100000
#define LIFETIME_US	(600 * USEC_PER_SEC)
/* Walks are short until every chain has been used a few times. */
#define WARM_ROUNDS	20

struct hors {
	struct contender contender;
	struct flowsig_session sending, receiving;
	struct flowsig_sender sender;
	struct flowsig_budget budget;
	struct flowsig_receiver receiver;
	u32 seconds, checkpoints;
	u64 times[HORS_RATE];
	double preparing;
};

#define HEADERS 28

static struct flowsig_chains chains;
static double generating;

static struct hors *hors_of(struct contender *contender)
{
	return container_of(contender, struct hors, contender);
}

static void make_chains(void)
{
	struct flowsig_hors_params params;
	struct flowsig_error error;

	if (flowsig_hors_derive(&params, HORS_RATE, SLACK_US, LIFETIME_US, &error))
		errx(2, "%s", error.text);
	lap(1);
	need(!flowsig_chains_init(&chains, &params));
	generating = lap(1);
}

static struct flowsig_session open_session(const u8 *secret)
{
	struct flowsig_session session = { .scheme = &flowsig_each, .not_after = U64_MAX };
	u8 public[FLOWSIG_HORS_PUBLIC_LEN];
	struct flowsig_key_source source = {
		public, sizeof(public), secret, flowsig_hors_layout(&chains.params).secret_len
	};
	const char *error = "out of memory";

	flowsig_hors_params_write(public, &chains.params);
	if (flowsig_hors.import(&session.key, &source, &error))
		errx(2, "cannot load a TV-HORS key: %s", error);
	return session;
}

static void hors_prepare(struct contender *contender)
{
	struct hors *hors = hors_of(contender);
	u64 now = hors->seconds++ * NSEC_PER_SEC;

	for (int i = 0; i < HORS_RATE; i++)
		hors->times[i] = now + i * NSEC_PER_SEC / HORS_RATE;
	if (flowsig_hors_checkpoint_time(&chains.params, hors->checkpoints) <= now) {
		const u8 *checkpoint = flowsig_chains_checkpoint(&chains, hors->checkpoints++);

		need(!flowsig_hors.timed->checkpoint(hors->receiving.key, checkpoint,
						     flowsig_hors_checkpoint_len(&chains.params)));
	}
	lap(1);
	while (flowsig_hors.timed->schedule(hors->sending.key, now))
		flowsig_hors.timed->prepare(hors->sending.key);
	if (hors->seconds > WARM_ROUNDS)
		hors->preparing += lap(HORS_RATE);
	packets_fill(HORS_RATE, HORS_PAYLOAD_LEN);
}

static void put_packet(struct flowsig_sink *sink, struct flowsig_outgoing *out, const u8 *proof,
		       size_t len)
{
	packet_append_trailer(container_of(out, struct packet, out), proof, len);
}

/* For each packet: announcements, and each checkpoint's pieces with the lists that name them. */
static double control_bytes(void)
{
	struct flowsig_erasure code = flowsig_pieces_code(
		flowsig_hors_checkpoint_len(&chains.params));
	double interval = (double)flowsig_hors_checkpoint_interval(&chains.params) *
			  chains.params.epoch_ns / NSEC_PER_SEC;
	size_t lists = DIV_ROUND_UP(code.total, FLOWSIG_MAX_DIGESTS);
	size_t bytes = code.total * (HEADERS + flowsig_piece_len(&code) + sizeof(u64)) +
		       lists * (HEADERS + FLOWSIG_BODY_AT + FLOWSIG_HORS_SIGNATURE_LEN);

	return bytes / interval / HORS_RATE +
	       flowsig_announcement_share(FLOWSIG_HORS_PUBLIC_LEN, ANNOUNCE_INTERVAL_US, HORS_RATE,
					  false);
}

static void hors_sign(struct contender *contender)
{
	struct hors *hors = hors_of(contender);
	struct flowsig_sink sink = { .packet = put_packet };
	struct flowsig_batch batch = {
		.session = &hors->sending, .count = 1, .sink = &sink, .scratch = &scratch,
	};

	for (int i = 0; i < HORS_RATE; i++) {
		packets[i].out.next = NULL;
		batch.first = &packets[i].out;
		batch.now = hors->times[i];
		need(!flowsig_each.sign(&hors->sender, &batch));
	}
	contender->added_bytes = packets->surplus_len;
	contender->session_bytes = control_bytes();
}

static void hors_verify(struct contender *contender)
{
	struct hors *hors = hors_of(contender);
	struct flowsig_claim claim = {
		.session = &hors->receiving, .terms.latest = U64_MAX, .scratch = &scratch,
	};

	for (int i = 0; i < HORS_RATE; i++) {
		int len = flowsig_surplus_read(&claim.proof, packets[i].bytes + HORS_PAYLOAD_LEN,
					       packets[i].surplus_len, HORS_PAYLOAD_LEN);

		claim.datagram = &packets[i].out.datagram;
		claim.proof_len = len;
		claim.terms.now = hors->times[i];
		need(len > 0 && flowsig_header_read(&claim.header, claim.proof, len));
		need(flowsig_claim_check(&claim, &hors->receiver) == FLOWSIG_VERIFIED);
		need(flowsig_claim_accept(&claim, &hors->receiver) == FLOWSIG_VERIFIED);
	}
}

static void hors_uninit(struct contender *contender)
{
	struct hors *hors = hors_of(contender);

	flowsig_receiver_uninit(&hors->receiver);
	flowsig_hors.free(hors->sending.key);
	flowsig_hors.free(hors->receiving.key);
}

struct contender *hors_new(void)
{
	struct hors *hors = contender_new(sizeof(*hors), &(struct contender){
		.prepare = hors_prepare,
		.run = { hors_sign, hors_verify },
		.uninit = hors_uninit,
		.count = HORS_RATE,
		.warm_rounds = WARM_ROUNDS,
	});

	if (!chains.anchors)
		make_chains();
	hors->sending = open_session(chains.anchors);
	hors->receiving = open_session(NULL);
	hors->budget.limit = FLOWSIG_CACHE_MAX_BYTES;
	flowsig_receiver_init(&hors->receiver, &hors->budget);
	return &hors->contender;
}

double hors_prepare_ns(const struct contender *contender)
{
	const struct hors *hors = hors_of((struct contender *)contender);

	return hors->preparing / (hors->seconds - WARM_ROUNDS);
}

double hors_generation_seconds(void)
{
	return generating / NSEC_PER_SEC;
}
