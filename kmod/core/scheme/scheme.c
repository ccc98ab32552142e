// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The hashes and signatures that all schemes make alike. */
#include "scheme.h"

bool flowsig_scheme_takes_pattern(const struct flowsig_scheme *scheme,
				  const struct flowsig_pattern *pattern)
{
	static const struct flowsig_pattern none;

	return scheme->takes ? scheme->takes(pattern) : !memcmp(pattern, &none, sizeof(none));
}

struct flowsig_header flowsig_batch_header_of(enum flowsig_kind kind,
					      const struct flowsig_sender *sender,
					      const struct flowsig_batch *batch)
{
	struct flowsig_header header = {
		.kind = kind,
		.stream = sender->stream,
		.block = sender->sequence,
		.time = batch->now,
	};

	memcpy(header.session, batch->session->hash, sizeof(header.session));
	return header;
}

void flowsig_batch_header(u8 *to, enum flowsig_kind kind, const struct flowsig_sender *sender,
			  const struct flowsig_batch *batch)
{
	struct flowsig_header header = flowsig_batch_header_of(kind, sender, batch);

	flowsig_header_write(to, &header);
}

void flowsig_block_digest(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_session *session,
			  const u8 *fields, size_t fields_len, const u8 *root, size_t root_len)
{
	u8 head[1 + FLOWSIG_HASH_LEN + FLOWSIG_MAX_FIELDS_LEN];

	head[0] = FLOWSIG_DOMAIN_BLOCK;
	memcpy(head + 1, session->hash, FLOWSIG_HASH_LEN);
	memcpy(head + 1 + FLOWSIG_HASH_LEN, fields, fields_len);
	flowsig_hash(out, NULL, head, 1 + FLOWSIG_HASH_LEN + fields_len, root, root_len);
}

int flowsig_batch_sign_digest(u8 *signature, struct flowsig_sender *sender,
			      const struct flowsig_batch *batch, const u8 digest[FLOWSIG_HASH_LEN])
{
	struct flowsig_key *key = batch->session->key;
	int err = key->ops->sign(key, digest, signature, batch->now, &batch->scratch->signature);

	sender->blocks += !err;
	return err;
}

int flowsig_batch_sign(u8 *signature, struct flowsig_sender *sender,
		       const struct flowsig_batch *batch, const u8 *fields, size_t fields_len,
		       const u8 *root, size_t root_len)
{
	u8 digest[FLOWSIG_HASH_LEN];
	int err;

	flowsig_block_digest(digest, batch->session, fields, fields_len, root, root_len);
	err = flowsig_batch_sign_digest(signature, sender, batch, digest);
	if (!err)
		sender->sequence += batch->count;
	return err;
}

void flowsig_binding_write(u8 *to, const struct flowsig_datagram *datagram, bool unbound)
{
	if (unbound)
		memset(to, 0, sizeof(datagram->ends));
	else
		memcpy(to, &datagram->ends, sizeof(datagram->ends));
	put_unaligned_be16(datagram->len, to + sizeof(datagram->ends));
}

const u32 flowsig_payload_key[8] = { FLOWSIG_DOMAIN_PAYLOAD };

void flowsig_payload_hash(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_hash_prefix *prefix,
			  const u8 *head, size_t head_len, const struct flowsig_datagram *datagram,
			  bool blake3)
{
	u8 payload[FLOWSIG_HASH_LEN];

	if (blake3)
		flowsig_blake3(payload, flowsig_payload_key, datagram->payload, datagram->len);
	flowsig_hash(out, prefix, head, head_len, blake3 ? payload : datagram->payload,
		     blake3 ? sizeof(payload) : datagram->len);
}

void flowsig_batch_hash_payloads(const struct flowsig_batch *batch)
{
	struct flowsig_blake3_batch *hashes = &batch->scratch->payload_hashes;
	const struct flowsig_outgoing *packet = batch->first;

	if (!batch->session->blake3)
		return;
	flowsig_blake3_start(hashes, flowsig_payload_key);
	for (unsigned int i = 0; i < batch->count; i++, packet = packet->next)
		flowsig_blake3_add(hashes, batch->scratch->payloads[i], packet->datagram.payload,
				   packet->datagram.len);
	flowsig_blake3_flush(hashes);
}

#define DATAGRAM_HEAD_LEN (1 + FLOWSIG_BINDING_LEN)

static void datagram_head_write(u8 *to, const struct flowsig_datagram *datagram, unsigned int form)
{
	to[0] = FLOWSIG_DOMAIN_DATAGRAM;
	flowsig_binding_write(to + 1, datagram, form & FLOWSIG_FORM_UNBOUND);
}

void flowsig_datagram_digest(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_datagram *datagram,
			     unsigned int form)
{
	u8 head[DATAGRAM_HEAD_LEN];

	datagram_head_write(head, datagram, form);
	flowsig_payload_hash(out, NULL, head, sizeof(head), datagram, form & FLOWSIG_FORM_BLAKE3);
}

void flowsig_datagram_digest_add(struct flowsig_sha_batch *hashes, u8 out[FLOWSIG_HASH_LEN],
				 const struct flowsig_datagram *datagram, unsigned int form,
				 const u8 *payload)
{
	datagram_head_write(flowsig_payload_add(hashes, out, DATAGRAM_HEAD_LEN, datagram,
						form & FLOWSIG_FORM_BLAKE3, payload),
			    datagram, form);
}

void flowsig_batch_digests(u8 digests[][FLOWSIG_HASH_LEN], const struct flowsig_batch *batch)
{
	struct flowsig_scratch *scratch = batch->scratch;
	const struct flowsig_outgoing *packet = batch->first;

	flowsig_batch_hash_payloads(batch);
	flowsig_sha_start(&scratch->hashes, NULL, FLOWSIG_HASH_LEN);
	for (unsigned int i = 0; i < batch->count; i++, packet = packet->next)
		flowsig_datagram_digest_add(&scratch->hashes, digests[i], &packet->datagram,
					    flowsig_form_of(batch->session), scratch->payloads[i]);
	flowsig_sha_flush(&scratch->hashes);
}

void flowsig_context_write(u8 to[FLOWSIG_HASH_BLOCK], enum flowsig_domain domain, const u8 *header,
			   const u8 salt[FLOWSIG_SALT_LEN])
{
	memset(to, 0, FLOWSIG_HASH_BLOCK);
	to[0] = domain;
	memcpy(to + 1, header + FLOWSIG_BLOCK_NAME_AT, FLOWSIG_BLOCK_NAME_LEN);
	memcpy(to + 1 + FLOWSIG_BLOCK_NAME_LEN, salt, FLOWSIG_SALT_LEN);
}

void flowsig_context_init(struct flowsig_hash_prefix *context, enum flowsig_domain domain,
			  const u8 *header, const u8 salt[FLOWSIG_SALT_LEN])
{
	u8 block[FLOWSIG_HASH_BLOCK];

	flowsig_context_write(block, domain, header, salt);
	flowsig_hash_prefix_init(context, block);
}
