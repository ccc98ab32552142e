// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * What manifests and seals have in common. Each is fields, a signature and a list,
 * and the signature also covers the addresses that it shares with its stream.
 */
#include "receiver.h"

#define ADDRESSES_LEN 32

static void message_digest(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_session *session,
			   const u8 *message, size_t len, size_t signature_at,
			   const struct flowsig_endpoints *ends)
{
	size_t list_at = signature_at + session->key->signature_len;
	u8 fields[FLOWSIG_MAX_FIELDS_LEN] = { };

	memcpy(fields, message, signature_at);
	if (!session->unbound) {
		memcpy(fields + signature_at, ends->source, sizeof(ends->source));
		memcpy(fields + signature_at + sizeof(ends->source), ends->group,
		       sizeof(ends->group));
	}
	flowsig_block_digest(out, session, fields, signature_at + ADDRESSES_LEN, message + list_at,
			     len - list_at);
}

int flowsig_message_sign(u8 *message, size_t len, size_t signature_at,
			 const struct flowsig_endpoints *ends, struct flowsig_sender *sender,
			 const struct flowsig_batch *batch)
{
	u8 digest[FLOWSIG_HASH_LEN];

	message_digest(digest, batch->session, message, len, signature_at, ends);
	return flowsig_batch_sign_digest(message + signature_at, sender, batch, digest);
}

static unsigned int count_unused(const struct flowsig_claim *claim,
				 const struct flowsig_receiver *receiver)
{
	unsigned int unused = 0;

	for (unsigned int i = 0; i < claim->count; i++)
		unused += flowsig_replay_is_new(&receiver->window, claim->header.block + i);
	return unused;
}

static bool adds_nothing(const struct flowsig_claim *claim, const struct flowsig_receiver *receiver)
{
	return flowsig_cache_find(&receiver->cache, claim->header.block) ||
	       !count_unused(claim, receiver);
}

enum flowsig_counter flowsig_message_verify(struct flowsig_claim *claim,
					    struct flowsig_receiver *receiver, size_t signature_at)
{
	u8 digest[FLOWSIG_HASH_LEN];

	if (!claim->count || claim->header.block > U64_MAX - claim->count)
		return FLOWSIG_MALFORMED;
	if (!flowsig_terms_allow(&claim->terms, claim->session, claim->header.time))
		return FLOWSIG_STALE;
	if (receiver && adds_nothing(claim, receiver))
		return FLOWSIG_REPLAYED;

	/* One message may serve flows that want different levels. */
	claim->terms.level = FLOWSIG_ALL_LEVELS;
	message_digest(digest, claim->session, claim->proof, claim->proof_len, signature_at,
		       &claim->datagram->ends);
	return flowsig_claim_verify_digest(claim, claim->proof + signature_at, digest);
}

enum flowsig_counter flowsig_message_cache(struct flowsig_claim *claim,
					   struct flowsig_receiver *receiver, size_t data_len)
{
	if (adds_nothing(claim, receiver))
		return FLOWSIG_REPLAYED;
	claim->block = flowsig_cache_add(&receiver->cache, &claim->header, claim->count, data_len,
					 &receiver->window, claim->terms.earliest);
	if (!claim->block)
		return FLOWSIG_UNVERIFIABLE;
	claim->block->unseen = count_unused(claim, receiver);
	flowsig_receiver_note_block(receiver, claim);
	/*
	 * Anyone can send a message whole or code it afresh. The shares that wait then get no
	 * more.
	 */
	if (!claim->session->scheme->prompt && claim->pending) {
		struct flowsig_scope scope = flowsig_claim_scope(claim);

		flowsig_pending_release_shares(claim->pending, &scope,
					       claim->scratch->deferred.waiters);
	}
	return FLOWSIG_VERIFIED;
}
