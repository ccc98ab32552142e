// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A verified seal makes a cached block with a table of trusted digests. A digest
 * covers its packet's links, so trust spreads through every packet that matches
 * one, waiting or newly arrived.
 */
#include "graph.h"

/* A cached block's data is a flag for each packet, then the digests. */
static u8 *digest_at(struct flowsig_block *block, const struct flowsig_session *session,
		     unsigned int index)
{
	return block->data + block->count + index * flowsig_node_len(session);
}

static bool are_links(const struct flowsig_claim *claim, size_t start)
{
	size_t link_len = flowsig_link_len(claim->session);

	return claim->proof_len >= start && (claim->proof_len - start) % link_len == 0 &&
	       claim->proof_len - start <= FLOWSIG_MAX_LINKS * link_len;
}

/* Returns how many packets the links added to @fresh. */
static unsigned int trust_links(struct flowsig_block *block, const struct flowsig_session *session,
				const u8 *links, size_t len, u8 *fresh)
{
	unsigned int count = 0;

	for (size_t at = 0; at + flowsig_link_len(session) <= len;
	     at += flowsig_link_len(session)) {
		unsigned int index = links[at];

		if (index >= block->count || block->data[index])
			continue;
		block->data[index] = true;
		flowsig_node_copy(digest_at(block, session, index), links + at + 1,
				  flowsig_node_len(session));
		fresh[count++] = index;
	}
	return count;
}

/* Trusts the links from @start on, then those of each waiting packet that they reach. */
static void spread_trust(struct flowsig_claim *claim, struct flowsig_block *block, size_t start)
{
	struct flowsig_waiter **reached = claim->scratch->deferred.waiters;
	const struct flowsig_session *session = claim->session;
	struct flowsig_wait_key wanted = { .scope = flowsig_claim_scope(claim) };
	u8 fresh[FLOWSIG_MAX_DEFERRED_BLOCK];
	unsigned int count;

	count = trust_links(block, session, claim->proof + start, claim->proof_len - start, fresh);
	if (!count || !claim->pending)
		return;
	memset(reached, 0, block->count * sizeof(*reached));
	for (unsigned int i = 0; i < count; i++) {
		struct flowsig_waiter *waiter;

		flowsig_node_copy(wanted.name, digest_at(block, session, fresh[i]),
				  flowsig_node_len(session));
		waiter = flowsig_pending_find(claim->pending, &wanted, NULL);
		/* A careless sender could link one packet under two indices. */
		if (!waiter || waiter->wait_key.index != fresh[i])
			continue;
		reached[fresh[i]] = waiter;
		count += trust_links(block, session, waiter->bytes, waiter->wait_key.len,
				     fresh + count);
	}
	flowsig_pending_release(claim->pending, reached, block->count);
}

bool flowsig_graph_parse(struct flowsig_claim *claim)
{
	if (!are_links(claim, FLOWSIG_GRAPH_LINKS_AT))
		return false;
	claim->index = claim->proof[FLOWSIG_GRAPH_INDEX_AT];
	return flowsig_claim_number(claim);
}

enum flowsig_counter flowsig_graph_check(struct flowsig_claim *claim,
					 struct flowsig_receiver *receiver)
{
	size_t len = flowsig_node_len(claim->session);
	struct flowsig_block *block = claim->block;
	u8 digest[FLOWSIG_HASH_LEN];

	if (block && (block->kind != FLOWSIG_KIND_SEAL || claim->index >= block->count))
		return FLOWSIG_FORGED;
	flowsig_claim_digest(claim);
	flowsig_graph_digest(digest, claim->digest, claim->proof, claim->proof_len);
	if (!block || !block->data[claim->index]) {
		claim->wait_key.needed = 0;
		claim->wait_key.len = claim->proof_len - FLOWSIG_GRAPH_LINKS_AT;
		return flowsig_claim_wait(claim, digest, len);
	}
	claim->count = block->count;
	if (!flowsig_node_equal(digest, digest_at(block, claim->session, claim->index), len))
		return FLOWSIG_FORGED;
	return FLOWSIG_VERIFIED;
}

void flowsig_graph_remember(struct flowsig_claim *claim, struct flowsig_receiver *receiver)
{
	claim->first_of_block = claim->block->unseen-- == claim->block->count;
	spread_trust(claim, claim->block, FLOWSIG_GRAPH_LINKS_AT);
}

static size_t seal_links_at(const struct flowsig_session *session)
{
	return FLOWSIG_SEAL_SIGNATURE_AT + session->key->signature_len;
}

enum flowsig_counter flowsig_seal_check(struct flowsig_claim *claim,
					struct flowsig_receiver *receiver)
{
	if (!claim->session->scheme->graph || !are_links(claim, seal_links_at(claim->session)))
		return FLOWSIG_MALFORMED;
	claim->count = get_unaligned_be16(claim->proof + FLOWSIG_SEAL_COUNT_AT);
	claim->port = get_unaligned_be16(claim->proof + FLOWSIG_SEAL_PORT_AT);
	if (claim->count > FLOWSIG_MAX_DEFERRED_BLOCK)
		return FLOWSIG_MALFORMED;
	return flowsig_message_verify(claim, receiver, FLOWSIG_SEAL_SIGNATURE_AT);
}

enum flowsig_counter flowsig_seal_accept(struct flowsig_claim *claim,
					 struct flowsig_receiver *receiver)
{
	enum flowsig_counter verdict;

	verdict = flowsig_message_cache(claim, receiver,
					claim->count * flowsig_link_len(claim->session));
	if (verdict != FLOWSIG_VERIFIED)
		return verdict;
	memset(claim->block->data, false, claim->count);
	spread_trust(claim, claim->block, seal_links_at(claim->session));
	return FLOWSIG_VERIFIED;
}
