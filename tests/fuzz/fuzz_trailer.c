// SPDX-License-Identifier: GPL-2.0
/*
 * A datagram and its surplus, through to the verdict. It must verify if and only
 * if it is genuine, whatever the cache holds, and cost no other packet its place.
 */
#include "sample.h"

struct input {
	u8 sample;
	u8 warm;	/* the packet of the block that arrived before */
	u8 framed;	/* if odd, the surplus is a bare proof that is given a right OCS */
	struct flowsig_endpoints ends;
	u8 payload_len[2];
	u8 bytes[];
};

static struct sample samples[] = {
	{ .scheme = &flowsig_tree, .degree = 2, .count = 5 },
	{ .scheme = &flowsig_tree, .degree = 2, .count = 1 },
	{ .scheme = &flowsig_tree, .degree = 3, .count = 11, .unbound = true },
	{ .scheme = &flowsig_star, .degree = FLOWSIG_MAX_BLOCK_SIZE, .count = 4 },
	{ .scheme = &flowsig_each, .count = 1 },
	{ .scheme = &flowsig_manifest, .count = 1 },
};

static enum flowsig_counter judge(const struct sample *sample, struct flowsig_receiver *receiver,
				  const struct flowsig_datagram *datagram, const u8 *proof,
				  size_t len)
{
	enum flowsig_counter verdict;
	struct flowsig_claim claim;

	if (!sample_claim(sample, &claim, datagram, proof, len))
		return FLOWSIG_MALFORMED;
	verdict = flowsig_claim_check(&claim, receiver);
	return receiver && verdict == FLOWSIG_VERIFIED ? flowsig_claim_accept(&claim, receiver) :
							 verdict;
}

static bool delivers(const struct sample *sample, struct flowsig_receiver *receiver,
		     const struct sample_packet *packet)
{
	return judge(sample, receiver, &packet->out.datagram, packet->proof, packet->proof_len) ==
	       FLOWSIG_VERIFIED;
}

static const struct sample_packet *original_of(const struct sample *sample,
					       const struct flowsig_datagram *datagram,
					       const u8 *proof, size_t len)
{
	for (unsigned int i = 0; i < sample->count; i++) {
		const struct sample_packet *packet = &sample->packets[i];
		const struct flowsig_datagram *sent = &packet->out.datagram;

		if (packet->proof_len == len && !memcmp(packet->proof, proof, len) &&
		    sent->len == datagram->len &&
		    !memcmp(sent->payload, datagram->payload, sent->len) &&
		    (sample->unbound || !memcmp(&sent->ends, &datagram->ends, sizeof(sent->ends))))
			return packet;
	}
	return NULL;
}

static void try_proof(const struct input *input, const struct flowsig_datagram *datagram,
		      const u8 *proof, size_t len)
{
	const struct sample *sample = &samples[input->sample % ARRAY_SIZE(samples)];
	const struct sample_packet *original = original_of(sample, datagram, proof, len);
	const struct sample_packet *warm = &sample->packets[input->warm % sample->count];
	struct flowsig_receiver receiver;

	require((judge(sample, NULL, datagram, proof, len) == FLOWSIG_VERIFIED) == !!original);
	if (sample->manifest)
		return;

	sample_receiver_init(&receiver);
	require(delivers(sample, &receiver, warm));
	require((judge(sample, &receiver, datagram, proof, len) == FLOWSIG_VERIFIED) ==
		(original && original != warm));
	for (unsigned int i = 0; i < sample->count; i++) {
		const struct sample_packet *packet = &sample->packets[i];

		require(delivers(sample, &receiver, packet) ==
			(packet != warm && packet != original));
	}
	sample_receiver_uninit(&receiver);
}

/* Each form has one encoding, so whatever is read must be written back the same. */
static void try_surplus(const struct input *input, struct flowsig_datagram datagram,
			const u8 *surplus, size_t surplus_len)
{
	u8 *again = calloc(1, surplus_len + datagram.len + 1);
	const u8 *proof;
	int len = flowsig_surplus_read(&proof, surplus, surplus_len, datagram.len);

	require(again);
	if (len > 0) {
		require(flowsig_surplus_len(datagram.len, len) == surplus_len);
		flowsig_surplus_write(again, datagram.len, proof, len);
		require(!memcmp(again, surplus, surplus_len));
	} else if (!len) {
		len = flowsig_footer_read(&proof, datagram.payload, datagram.len);
		if (len) {
			require((size_t)len + FLOWSIG_FOOTER_LEN <= datagram.len);
			datagram.len -= len + FLOWSIG_FOOTER_LEN;
			flowsig_footer_write(again, proof, len);
			require(!memcmp(again, datagram.payload + datagram.len,
					len + FLOWSIG_FOOTER_LEN));
		}
	}
	if (len > 0)
		try_proof(input, &datagram, proof, len);
	free(again);
}

void target_run(const u8 *bytes, size_t len)
{
	const struct input *input = (const void *)bytes;
	struct flowsig_datagram datagram;
	u8 *payload, *surplus;
	const u8 *rest;

	if (len < sizeof(*input) || len > U16_MAX)
		return;
	len -= sizeof(*input);
	datagram.ends = input->ends;
	datagram.len = min_t(size_t, get_unaligned_be16(input->payload_len), len);
	payload = exact_copy(input->bytes, datagram.len);
	datagram.payload = payload;
	rest = input->bytes + datagram.len;
	len -= datagram.len;

	if (input->framed & 1) {
		surplus = calloc(1, flowsig_surplus_len(datagram.len, len));
		require(surplus);
		flowsig_surplus_write(surplus, datagram.len, rest, len);
		len = flowsig_surplus_len(datagram.len, len);
	} else {
		surplus = exact_copy(rest, len);
	}
	try_surplus(input, datagram, surplus, len);
	free(surplus);
	free(payload);
}

static void seed_packet(unsigned int number, const struct sample_packet *packet)
{
	static u8 bytes[sizeof(struct input) + SAMPLE_MAX_PAYLOAD + FLOWSIG_MAX_PROOF];
	const struct flowsig_datagram *datagram = &packet->out.datagram;
	struct input *input = (void *)bytes;
	u8 *end = mempcpy(input->bytes, datagram->payload, datagram->len);
	size_t start = end - bytes, len = packet->proof_len;

	input->sample = number;
	input->ends = datagram->ends;
	put_unaligned_be16(datagram->len, input->payload_len);
	input->framed = true;
	memcpy(end, packet->proof, len);
	target_seed(bytes, start + len);

	input->framed = false;
	flowsig_surplus_write(end, datagram->len, packet->proof, len);
	target_seed(bytes, start + flowsig_surplus_len(datagram->len, len));

	put_unaligned_be16(U16_MAX, input->payload_len);
	flowsig_footer_write(end, packet->proof, len);
	target_seed(bytes, start + len + FLOWSIG_FOOTER_LEN);
}

void target_init(void)
{
	for (unsigned int i = 0; i < ARRAY_SIZE(samples); i++) {
		sample_seal(&samples[i]);
		/* A manifest offered as a trailer, which is never one. */
		if (samples[i].manifest) {
			struct sample_packet packet = samples[i].packets[0];

			packet.proof = samples[i].manifest;
			packet.proof_len = samples[i].manifest_len;
			seed_packet(i, &packet);
			continue;
		}
		for (unsigned int j = 0; j < samples[i].count; j++)
			seed_packet(i, &samples[i].packets[j]);
	}
}
