// SPDX-License-Identifier: GPL-2.0
#include "sample.h"

#define NOW (1000 * NSEC_PER_SEC)

const struct flowsig_terms sample_terms = {
	.now = NOW,
	.earliest = NOW - 5 * NSEC_PER_SEC,
	.latest = NOW + 5 * NSEC_PER_SEC,
};

struct flowsig_scratch sample_scratch;
static struct flowsig_budget budget = { .limit = FLOWSIG_CACHE_MAX_BYTES };

static void take_packet(struct flowsig_sink *sink, struct flowsig_outgoing *out, const u8 *proof,
			size_t len)
{
	struct sample_packet *packet = container_of(out, struct sample_packet, out);

	packet->proof = len ? exact_copy(proof, len) : NULL;
	packet->proof_len = len;
}

static void take_manifest(struct flowsig_sink *sink, const u8 *message, size_t len, u64 delay)
{
	struct sample *sample = container_of(sink, struct sample, sink);

	sample->manifest_len = len - FLOWSIG_MAGIC_LEN;
	sample->manifest = exact_copy(message + FLOWSIG_MAGIC_LEN, sample->manifest_len);
}

void sample_seal(struct sample *sample)
{
	struct flowsig_sender sender = { .stream = 7, .sequence = 5000 };
	struct flowsig_batch batch = {
		.session = &sample->session,
		.first = &sample->packets->out,
		.count = sample->count,
		.copies = 1,
		.now = NOW,
		.sink = &sample->sink,
		.scratch = &sample_scratch,
	};
	struct flowsig_endpoints ends;
	static struct flowsig_key *key;
	const char *error;

	if (!key)
		require(!flowsig_effs.import(&key, target_key_pair(), &error));
	sample->session = (struct flowsig_session){
		.scheme = sample->scheme,
		.key = key,
		.not_after = 2 * NOW,
		.degree = sample->degree,
		.unbound = sample->unbound,
	};
	sample->sink = (struct flowsig_sink){ .packet = take_packet, .control = take_manifest };
	flowsig_random(sample->session.hash, sizeof(sample->session.hash));
	flowsig_random(&ends, sizeof(ends));

	for (unsigned int i = 0; i < sample->count; i++) {
		struct sample_packet *packet = &sample->packets[i];

		flowsig_random(packet->payload, sizeof(packet->payload));
		packet->out.next = i + 1 < sample->count ? &packet[1].out : NULL;
		packet->out.datagram = (struct flowsig_datagram){ ends, packet->payload, 3 * i };
	}
	require(!sample->scheme->sign(&sender, &batch));
}

bool sample_claim(const struct sample *sample, struct flowsig_claim *claim,
		  const struct flowsig_datagram *datagram, const u8 *proof, size_t len)
{
	*claim = (struct flowsig_claim){
		.session = &sample->session,
		.datagram = datagram,
		.proof = proof,
		.proof_len = len,
		.terms = sample_terms,
		.scratch = &sample_scratch,
	};
	return flowsig_header_read(&claim->header, proof, len) &&
	       !memcmp(claim->header.session, sample->session.hash, FLOWSIG_SESSION_ID_LEN);
}

void sample_receiver_init(struct flowsig_receiver *receiver)
{
	flowsig_receiver_init(receiver, &budget);
}

void sample_receiver_uninit(struct flowsig_receiver *receiver)
{
	flowsig_receiver_uninit(receiver);
	require(!atomic64_read(&budget.used));
}
