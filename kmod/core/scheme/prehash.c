// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "prehash.h"

struct flowsig_prehash *flowsig_prehash_add_untouched(struct flowsig_prehashes *all,
						      const struct flowsig_datagram *datagram,
						      unsigned int form)
{
	struct flowsig_prehash *packet = &all->at[all->count++];

	packet->datagram = *datagram;
	packet->proof = NULL;
	packet->form = form;
	packet->count = 0;
	return packet;
}

struct flowsig_prehash *flowsig_prehash_add(struct flowsig_prehashes *all,
					    const struct flowsig_datagram *datagram,
					    const struct flowsig_session *session, const u8 *proof,
					    size_t proof_len)
{
	struct flowsig_prehash *packet = flowsig_prehash_add_untouched(all, datagram,
								       flowsig_form_of(session));

	packet->proof = proof;
	packet->proof_len = proof_len;
	packet->session = session;
	memcpy(packet->session_hash, session->hash, sizeof(session->hash));
	return packet;
}

struct flowsig_sha_prefix *flowsig_prehash_context(struct flowsig_prehashes *all,
						   enum flowsig_domain domain, const u8 *header,
						   const u8 salt[FLOWSIG_SALT_LEN])
{
	unsigned int count = all->context_count;
	u8 *block = all->contexts[count].block;

	/* Salts differ first, and their bytes need not wait for a store. */
	while (count--) {
		const u8 *known = all->contexts[count].block;

		if (flowsig_key_equal(known + 1 + FLOWSIG_BLOCK_NAME_LEN, salt, FLOWSIG_SALT_LEN) &&
		    known[0] == domain &&
		    !memcmp(known + 1, header + FLOWSIG_BLOCK_NAME_AT, FLOWSIG_BLOCK_NAME_LEN))
			return &all->contexts[count].prefix;
	}
	flowsig_context_write(block, domain, header, salt);
	return flowsig_sha_prefix_init(&all->contexts[all->context_count++].prefix, block);
}

static void hash_payloads(struct flowsig_prehashes *all, struct flowsig_blake3_batch *hashes)
{
	flowsig_blake3_start(hashes, flowsig_payload_key);
	for (struct flowsig_prehash *packet = all->at; packet < all->at + all->count; packet++)
		if (packet->form & FLOWSIG_FORM_BLAKE3)
			flowsig_blake3_add(hashes, packet->payload, packet->datagram.payload,
					   packet->datagram.len);
	flowsig_blake3_flush(hashes);
}

static bool add_next(struct flowsig_prehashes *all, struct flowsig_prehash *packet,
		     struct flowsig_sha_batch *hashes)
{
	if (packet->proof && packet->session->scheme->prehash)
		return packet->session->scheme->prehash(all, packet, hashes);
	if (packet->count)
		return false;
	hashes->prefix = NULL;
	flowsig_datagram_digest_add(hashes, packet->hashes[0], &packet->datagram, packet->form,
				    packet->payload);
	return true;
}

/* A round makes the next hash of each packet, for as long as two have any. */
void flowsig_prehash_run(struct flowsig_prehashes *all, struct flowsig_scratch *scratch)
{
	unsigned int count = all->count, kept;
	u8 live[FLOWSIG_RX_BATCH];

	if (count < 2)
		return;
	all->context_count = 0;
	hash_payloads(all, &scratch->payload_hashes);
	for (unsigned int i = 0; i < count; i++)
		live[i] = i;
	for (; count >= 2; count = kept) {
		flowsig_sha_start(&scratch->hashes, NULL, FLOWSIG_HASH_LEN);
		kept = 0;
		for (unsigned int i = 0; i < count; i++) {
			if (add_next(all, &all->at[live[i]], &scratch->hashes)) {
				all->at[live[i]].count++;
				live[kept++] = live[i];
			}
		}
		flowsig_sha_flush(&scratch->hashes);
	}
}
