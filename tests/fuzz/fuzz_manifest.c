// SPDX-License-Identifier: GPL-2.0
/*
 * A manifest, and then the packets that look for their entries. As it stands,
 * it must verify if and only if it is genuine. Signed afresh, it must verify if
 * and only if docs/protocol.md allows its fields.
 */
#include "sample.h"

enum { COUNT_AT = 30, FIELDS_LEN = 50, ADDRESSES_LEN = 32 };

struct input {
	u8 sample;
	u8 signed_afresh;	/* if odd */
	struct flowsig_endpoints ends;
	u8 manifest[];
};

static struct sample samples[] = {
	{ .scheme = &flowsig_manifest, .count = 1 },
	{ .scheme = &flowsig_manifest, .count = 6 },
	{ .scheme = &flowsig_manifest, .count = 3, .unbound = true },
};

static bool takes(const struct sample *sample, struct flowsig_receiver *receiver,
		  const struct flowsig_endpoints *ends, const u8 *manifest, size_t len)
{
	struct flowsig_datagram carrier = { .ends = *ends };
	struct flowsig_claim claim;

	return sample_claim(sample, &claim, &carrier, manifest, len) &&
	       flowsig_message_check(&claim, receiver) == FLOWSIG_VERIFIED &&
	       (!receiver || flowsig_message_accept(&claim, receiver) == FLOWSIG_VERIFIED);
}

static bool delivers(const struct sample *sample, struct flowsig_receiver *receiver,
		     const struct flowsig_datagram *datagram)
{
	u8 digest[FLOWSIG_HASH_LEN];
	struct flowsig_search search = {
		.session = &sample->session,
		.terms = sample_terms,
		.digest = digest,
		.tries = FLOWSIG_MANIFEST_TRIES,
	};

	flowsig_datagram_digest(digest, datagram, sample->unbound);
	return flowsig_manifest_search(&search, receiver) == FLOWSIG_VERIFIED;
}

static void try_as_it_stands(const struct sample *sample, const struct flowsig_endpoints *ends,
			     const u8 *manifest, size_t len)
{
	const struct flowsig_endpoints *sent = &sample->packets->out.datagram.ends;
	bool genuine = len == sample->manifest_len && !memcmp(manifest, sample->manifest, len) &&
		       (sample->unbound || !memcmp(ends, sent, ADDRESSES_LEN));
	struct flowsig_receiver receiver;

	sample_receiver_init(&receiver);
	require(takes(sample, NULL, ends, manifest, len) == genuine);
	require(takes(sample, &receiver, ends, manifest, len) == genuine);
	require(takes(sample, &receiver, sent, sample->manifest, sample->manifest_len) == !genuine);
	for (unsigned int i = 0; i < sample->count; i++) {
		require(delivers(sample, &receiver, &sample->packets[i].out.datagram));
		require(!takes(sample, &receiver, ends, manifest, len));
		require(!delivers(sample, &receiver, &sample->packets[i].out.datagram));
	}
	sample_receiver_uninit(&receiver);
}

static bool fields_are_allowed(const struct sample *sample, const u8 *manifest, size_t entries_len)
{
	u64 block = get_unaligned_be64(manifest + 14), time = get_unaligned_be64(manifest + 22);
	size_t count = get_unaligned_be16(manifest + COUNT_AT);

	return manifest[0] == 1 && manifest[1] == 4 &&
	       !memcmp(manifest + 2, sample->session.hash, 8) &&
	       count >= 1 && count <= 1024 && entries_len == 16 * count && ~block >= count &&
	       time >= sample_terms.earliest && time <= sample_terms.latest;
}

static void try_signed_afresh(const struct sample *sample, const struct flowsig_endpoints *ends,
			      u8 *manifest, size_t len)
{
	u8 fields[FIELDS_LEN + ADDRESSES_LEN] = { 0 }, digest[FLOWSIG_HASH_LEN];
	struct flowsig_datagram stranger = sample->packets->out.datagram;
	struct flowsig_key *key = sample->session.key;
	size_t start = FIELDS_LEN + key->signature_len, delivered = 0;
	struct flowsig_receiver receiver;
	bool allowed;

	if (len < start)
		return;
	memcpy(fields, manifest, FIELDS_LEN);
	if (!sample->unbound)
		memcpy(fields + FIELDS_LEN, ends, ADDRESSES_LEN);
	flowsig_block_digest(digest, &sample->session, fields, sizeof(fields), manifest + start,
			     len - start);
	require(!key->ops->sign(key, digest, manifest + FIELDS_LEN, sample_terms.now,
				&sample_scratch.signature));

	sample_receiver_init(&receiver);
	allowed = fields_are_allowed(sample, manifest, len - start);
	require(takes(sample, &receiver, ends, manifest, len) == allowed);
	for (unsigned int i = 0; i < sample->count; i++)
		while (delivers(sample, &receiver, &sample->packets[i].out.datagram))
			require(allowed && ++delivered <= (len - start) / FLOWSIG_NODE_LEN);
	stranger.len++;
	require(!delivers(sample, &receiver, &stranger));
	sample_receiver_uninit(&receiver);
}

void target_run(const u8 *bytes, size_t len)
{
	const struct input *input = (const void *)bytes;
	const struct sample *sample;
	u8 *manifest;

	if (len < sizeof(*input))
		return;
	len -= sizeof(*input);
	sample = &samples[input->sample % ARRAY_SIZE(samples)];
	manifest = exact_copy(input->manifest, len);
	if (input->signed_afresh & 1)
		try_signed_afresh(sample, &input->ends, manifest, len);
	else
		try_as_it_stands(sample, &input->ends, manifest, len);
	free(manifest);
}

void target_init(void)
{
	static u8 bytes[sizeof(struct input) + FLOWSIG_MAX_PROOF];
	struct input *input = (void *)bytes;

	for (unsigned int i = 0; i < ARRAY_SIZE(samples); i++) {
		struct sample *sample = &samples[i];
		size_t len;

		sample_seal(sample);
		len = sizeof(*input) + sample->manifest_len;
		input->sample = i;
		input->ends = sample->packets->out.datagram.ends;
		memcpy(input->manifest, sample->manifest, sample->manifest_len);
		for (input->signed_afresh = 0; input->signed_afresh < 2; input->signed_afresh++)
			target_seed(bytes, len);

		/* The largest, which mutation would hardly reach. */
		input->signed_afresh = true;
		put_unaligned_be16(FLOWSIG_MAX_BLOCK_SIZE, input->manifest + COUNT_AT);
		len += (size_t)(FLOWSIG_MAX_BLOCK_SIZE - sample->count) * FLOWSIG_NODE_LEN;
		target_seed(bytes, len);
	}
}
