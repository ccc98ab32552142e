// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "receiver.h"

void flowsig_receiver_init(struct flowsig_receiver *receiver, struct flowsig_budget *budget)
{
	memset(receiver, 0, sizeof(*receiver));
	receiver->cache.budget = budget;
}

void flowsig_receiver_uninit(struct flowsig_receiver *receiver)
{
	flowsig_cache_clear(&receiver->cache);
	if (receiver->cache.quota)
		atomic64_sub(1, &receiver->cache.quota->streams);
	receiver->cache.quota = NULL;
}

void flowsig_claim_reset(struct flowsig_claim *claim)
{
	claim->signature_checked = false;
	claim->has_wait_key = false;
	claim->first_of_block = false;
	claim->overtakes = false;
	claim->lost = 0;
}

void flowsig_receiver_note_block(struct flowsig_receiver *receiver, struct flowsig_claim *claim)
{
	claim->overtakes = receiver->has_manifests && claim->header.block > receiver->covered;
	receiver->covered = max_t(u64, receiver->covered, claim->header.block + claim->count);
	receiver->newest = max_t(u64, receiver->newest, claim->header.time);
}

bool flowsig_terms_allow(const struct flowsig_terms *terms, const struct flowsig_session *session,
			 u64 time)
{
	return time >= session->not_before && time <= session->not_after &&
	       time >= terms->earliest && time <= terms->latest;
}

enum flowsig_counter flowsig_claim_verify_digest(struct flowsig_claim *claim, const u8 *signature,
						 const u8 digest[FLOWSIG_HASH_LEN])
{
	struct flowsig_key *key = claim->session->key;

	claim->signature_checked = true;
	return key->ops->verify(key, digest, signature, claim->terms.level, claim->terms.now,
				&claim->scratch->signature);
}

enum flowsig_counter flowsig_claim_verify(struct flowsig_claim *claim, const u8 *signature,
					  const u8 *fields, size_t fields_len, const u8 *root,
					  size_t root_len)
{
	u8 digest[FLOWSIG_HASH_LEN];

	flowsig_block_digest(digest, claim->session, fields, fields_len, root, root_len);
	return flowsig_claim_verify_digest(claim, signature, digest);
}

bool flowsig_claim_number(struct flowsig_claim *claim)
{
	claim->sequence = claim->header.block + claim->index;
	return claim->header.block < U64_MAX - claim->index;
}

void flowsig_claim_digest(struct flowsig_claim *claim)
{
	unsigned int form = flowsig_form_of(claim->session);

	if (!claim->session->scheme->prompt && claim->waiter && claim->waiter->form == form)
		memcpy(claim->digest, claim->waiter->digest, sizeof(claim->digest));
	else if (flowsig_claim_prehashed(claim))
		memcpy(claim->digest, claim->prehash->hashes[0], sizeof(claim->digest));
	else
		flowsig_datagram_digest(claim->digest, claim->datagram, form);
}

struct flowsig_scope flowsig_claim_scope(const struct flowsig_claim *claim)
{
	const struct flowsig_endpoints *ends = &claim->datagram->ends;
	struct flowsig_scope scope = { .ifindex = claim->ifindex };

	if (!claim->session->unbound)
		memcpy(scope.source, ends->source, sizeof(scope.source));
	memcpy(scope.group, ends->group, sizeof(scope.group));
	memcpy(scope.block, claim->proof + FLOWSIG_BLOCK_NAME_AT, sizeof(scope.block));
	return scope;
}

enum flowsig_counter flowsig_claim_wait(struct flowsig_claim *claim, const u8 *name, size_t len)
{
	memset(claim->wait_key.name, 0, sizeof(claim->wait_key.name));
	flowsig_node_copy(claim->wait_key.name, name, len);
	claim->wait_key.scope = flowsig_claim_scope(claim);
	claim->wait_key.index = claim->index;
	claim->has_wait_key = true;
	return FLOWSIG_PENDING;
}

int flowsig_claim_enter(const struct flowsig_claim *claim, void *owner, struct flowsig_waiter **out)
{
	int err = flowsig_pending_add(claim->pending, &claim->wait_key, out);
	size_t len = claim->wait_key.len;

	if (err)
		return err;
	(*out)->owner = owner;
	(*out)->form = flowsig_form_of(claim->session);
	memcpy((*out)->digest, claim->digest, sizeof(claim->digest));
	memcpy((*out)->bytes, claim->proof + claim->proof_len - len, len);
	return 0;
}

enum flowsig_counter flowsig_claim_check(struct flowsig_claim *claim,
					 struct flowsig_receiver *receiver)
{
	const struct flowsig_scheme *scheme = claim->session->scheme;

	flowsig_claim_reset(claim);
	if (claim->header.kind != scheme->kind || !scheme->parse(claim))
		return FLOWSIG_MALFORMED;
	if (!flowsig_terms_allow(&claim->terms, claim->session, claim->header.time))
		return FLOWSIG_STALE;

	claim->block = receiver ? flowsig_cache_find(&receiver->cache, claim->header.block) : NULL;
	/* Without its block, a repeat would cost a signature check that can change nothing. */
	if (receiver && !claim->block && !flowsig_replay_is_new(&receiver->window, claim->sequence))
		return FLOWSIG_REPLAYED;
	return scheme->check(claim, receiver);
}

enum flowsig_counter flowsig_claim_accept(struct flowsig_claim *claim,
					  struct flowsig_receiver *receiver)
{
	const struct flowsig_scheme *scheme = claim->session->scheme;

	if (!flowsig_replay_is_new(&receiver->window, claim->sequence))
		return FLOWSIG_REPLAYED;
	claim->lost = flowsig_replay_accept(&receiver->window, claim->sequence);
	flowsig_receiver_note_block(receiver, claim);
	if (scheme->remember)
		scheme->remember(claim, receiver);
	return FLOWSIG_VERIFIED;
}
