// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "shares.h"

#define INDEX_AT	FLOWSIG_HEADER_LEN
#define LAST_AT		(INDEX_AT + 1)
#define NEEDED_AT	(LAST_AT + 1)
#define RIDER_FIELDS	(NEEDED_AT + 1)
#define FIRST_AT	RIDER_FIELDS
#define CARRIED_AT	(FIRST_AT + 1)
#define CARRIER_FIELDS	(CARRIED_AT + 1)

#define NODE_LEN	FLOWSIG_SHARE_NODE_LEN
/* In place of a level. */
#define TAG_LEAF	0
#define TAG_NAME	0xff

static size_t fields_len(bool carrier)
{
	return carrier ? CARRIER_FIELDS : RIDER_FIELDS;
}

/* A node with no sibling moves up as it is. */
static size_t path_len(unsigned int index, unsigned int last)
{
	size_t len = 0;

	for (; last; index /= 2, last /= 2)
		len += (index ^ 1) <= last ? NODE_LEN : 0;
	return len;
}

/* A carrier has no datagram, and its @digest is NULL. */
static void hash_leaf(u8 *out, const u8 *fields, const u8 *digest, const u8 *shares, size_t len)
{
	u8 head[2 + RIDER_FIELDS + FLOWSIG_HASH_LEN] = { FLOWSIG_DOMAIN_SHARE, TAG_LEAF };
	size_t head_len = 2 + fields_len(!digest);
	u8 whole[FLOWSIG_HASH_LEN];

	memcpy(head + 2, fields, head_len - 2);
	if (digest) {
		memcpy(head + head_len, digest, FLOWSIG_HASH_LEN);
		head_len += FLOWSIG_HASH_LEN;
	}
	flowsig_hash(whole, NULL, head, head_len, shares, len);
	memcpy(out, whole, NODE_LEN);
}

static void hash_pair(u8 *out, const u8 *header, unsigned int level, unsigned int index,
		      const u8 *left, const u8 *right)
{
	u8 block[FLOWSIG_HASH_BLOCK] = { FLOWSIG_DOMAIN_SHARE, level, index };
	u8 *children = block + 3 + FLOWSIG_BLOCK_NAME_LEN;

	memcpy(block + 3, header + FLOWSIG_BLOCK_NAME_AT, FLOWSIG_BLOCK_NAME_LEN);
	memcpy(children, left, NODE_LEN);
	memcpy(children + NODE_LEN, right, NODE_LEN);
	flowsig_hash_short(block, children + 2 * NODE_LEN - block);
	memcpy(out, block, NODE_LEN);
}

static unsigned int last_leaf(const struct flowsig_spread *spread)
{
	return spread->riders + spread->carriers - 1;
}

static size_t carried_len(const struct flowsig_spread *spread, bool carrier)
{
	return spread->share_len * (carrier ? spread->per_carrier : 1);
}

size_t flowsig_spread_len(const struct flowsig_spread *spread, bool carrier)
{
	return (carrier ? FLOWSIG_MAGIC_LEN : 0) + fields_len(carrier) +
	       path_len(0, last_leaf(spread)) + carried_len(spread, carrier);
}

/* Returns the leaf's shares. */
static const u8 *write_fields(u8 *to, const struct flowsig_spread *spread, unsigned int leaf)
{
	unsigned int first = leaf;

	memcpy(to, spread->header, FLOWSIG_HEADER_LEN);
	to[FLOWSIG_KIND_AT] = leaf < spread->riders ? FLOWSIG_KIND_SAIDA : FLOWSIG_KIND_SHARES;
	to[INDEX_AT] = leaf;
	to[LAST_AT] = last_leaf(spread);
	to[NEEDED_AT] = spread->needed;
	if (leaf >= spread->riders) {
		first = spread->riders + (leaf - spread->riders) * spread->per_carrier;
		to[FIRST_AT] = first;
		to[CARRIED_AT] = spread->per_carrier;
	}
	return spread->scratch->deferred.shares + first * spread->share_len;
}

void flowsig_spread_encode(struct flowsig_spread *spread, struct flowsig_scratch *scratch,
			   const u8 *message, size_t len)
{
	struct flowsig_erasure code = {
		.needed = spread->needed,
		.total = spread->riders + spread->carriers * spread->per_carrier,
		.share_len = spread->share_len,
		.shares = scratch->deferred.shares,
	};
	u8 (*nodes)[NODE_LEN] = scratch->deferred.tree;
	unsigned int last = last_leaf(spread);
	u8 fields[CARRIER_FIELDS];

	spread->scratch = scratch;
	memcpy(spread->header, message, FLOWSIG_HEADER_LEN);
	memset(code.shares, 0, code.needed * code.share_len);
	put_unaligned_be16(len - FLOWSIG_HEADER_LEN, code.shares);
	memcpy(code.shares + 2, message + FLOWSIG_HEADER_LEN, len - FLOWSIG_HEADER_LEN);
	flowsig_erasure_encode(&code);

	for (unsigned int leaf = 0; leaf <= last; leaf++) {
		const u8 *shares = write_fields(fields, spread, leaf);
		bool carrier = leaf >= spread->riders;

		hash_leaf(nodes[leaf], fields, carrier ? NULL : scratch->deferred.digests[leaf],
			  shares, carried_len(spread, carrier));
	}
	for (unsigned int level = 1; last; level++, nodes += last + 1, last /= 2) {
		for (unsigned int i = 0; i < last; i += 2)
			hash_pair(nodes[last + 1 + i / 2], spread->header, level, i / 2, nodes[i],
				  nodes[i + 1]);
		if (!(last & 1))
			memcpy(nodes[last + 1 + last / 2], nodes[last], NODE_LEN);
	}
}

size_t flowsig_spread_write(u8 *to, const struct flowsig_spread *spread, unsigned int leaf)
{
	u8 (*nodes)[NODE_LEN] = spread->scratch->deferred.tree;
	bool carrier = leaf >= spread->riders;
	const u8 *shares;
	u8 *end = to;

	if (carrier) {
		memcpy(to, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN);
		end += FLOWSIG_MAGIC_LEN;
	}
	shares = write_fields(end, spread, leaf);
	end += fields_len(carrier);
	for (unsigned int last = last_leaf(spread); last; nodes += last + 1, last /= 2, leaf /= 2) {
		if ((leaf ^ 1) > last)
			continue;
		memcpy(end, nodes[leaf ^ 1], NODE_LEN);
		end += NODE_LEN;
	}
	memcpy(end, shares, carried_len(spread, carrier));
	return end + carried_len(spread, carrier) - to;
}

bool flowsig_shares_parse(struct flowsig_claim *claim)
{
	bool carrier = claim->header.kind == FLOWSIG_KIND_SHARES;
	struct flowsig_wait_key *wait_key = &claim->wait_key;
	const u8 *proof = claim->proof;
	unsigned int carried;
	size_t start, len;

	if (claim->proof_len < fields_len(carrier) || proof[INDEX_AT] > proof[LAST_AT])
		return false;
	claim->index = proof[INDEX_AT];
	start = fields_len(carrier) + path_len(claim->index, proof[LAST_AT]);
	carried = carrier ? proof[CARRIED_AT] : 1;
	if (claim->proof_len <= start || !carried || carried > FLOWSIG_MAX_SHARES_CARRIED)
		return false;
	len = claim->proof_len - start;
	wait_key->needed = proof[NEEDED_AT];
	wait_key->first_share = carrier ? proof[FIRST_AT] : claim->index;
	wait_key->share_len = len / carried;
	wait_key->len = len;
	return wait_key->needed && len % carried == 0 &&
	       wait_key->first_share + carried <= FLOWSIG_MAX_SHARES &&
	       wait_key->needed * (len / carried) <= FLOWSIG_MAX_CODED &&
	       (wait_key->first_share + carried) * (len / carried) <= FLOWSIG_MAX_SHARE_BYTES;
}

enum flowsig_counter flowsig_shares_wait(struct flowsig_claim *claim)
{
	bool carrier = claim->header.kind == FLOWSIG_KIND_SHARES;
	const u8 *proof = claim->proof, *path = proof + fields_len(carrier);
	u8 block[FLOWSIG_HASH_BLOCK] = { FLOWSIG_DOMAIN_SHARE, TAG_NAME }, *node = block + 6;
	struct flowsig_wait_key *wait_key = &claim->wait_key;
	unsigned int index = claim->index, last = proof[LAST_AT];

	hash_leaf(node, proof, carrier ? NULL : claim->digest,
		  proof + claim->proof_len - wait_key->len, wait_key->len);
	for (unsigned int level = 1; last; level++, index /= 2, last /= 2) {
		if ((index ^ 1) > last)
			continue;
		hash_pair(node, proof, level, index / 2, index & 1 ? path : node,
			  index & 1 ? node : path);
		path += NODE_LEN;
	}

	/* A forger's own tree may have leaves that disagree, so the name covers the code too. */
	block[2] = proof[LAST_AT];
	block[3] = wait_key->needed;
	put_unaligned_be16(wait_key->share_len, block + 4);
	memcpy(node + NODE_LEN, proof + FLOWSIG_BLOCK_NAME_AT,
	       FLOWSIG_HEADER_LEN - FLOWSIG_BLOCK_NAME_AT);
	flowsig_hash_short(block,
			   node + NODE_LEN + FLOWSIG_HEADER_LEN - FLOWSIG_BLOCK_NAME_AT - block);
	return flowsig_claim_wait(claim, block, FLOWSIG_HASH_LEN);
}

static bool is_complete(struct flowsig_pending_index *pending,
			const struct flowsig_wait_key *wait_key)
{
	struct flowsig_waiter *waiter = NULL;
	size_t len = 0;

	while ((waiter = flowsig_pending_find(pending, wait_key, waiter)))
		len += waiter->wait_key.len;
	return len >= (size_t)wait_key->needed * wait_key->share_len;
}

/* Returns the length of the message's body, or 0 if these were no shares of one. */
static size_t decode(struct flowsig_pending_index *pending, const struct flowsig_wait_key *wait_key,
		     struct flowsig_scratch *scratch)
{
	struct flowsig_erasure code = {
		.needed = wait_key->needed,
		.total = FLOWSIG_MAX_SHARES,
		.share_len = wait_key->share_len,
		.shares = scratch->deferred.shares,
	};
	struct flowsig_waiter **waiters = scratch->deferred.waiters, *waiter = NULL;
	bool present[FLOWSIG_MAX_SHARES] = { };
	size_t len;

	memset(waiters, 0, sizeof(scratch->deferred.waiters));
	while ((waiter = flowsig_pending_find(pending, wait_key, waiter))) {
		const struct flowsig_wait_key *its = &waiter->wait_key;

		waiters[its->index] = waiter;
		memcpy(code.shares + its->first_share * code.share_len, waiter->bytes, its->len);
		memset(present + its->first_share, true, its->len / code.share_len);
	}
	flowsig_pending_release(pending, waiters, FLOWSIG_MAX_DEFERRED_BLOCK);
	if (code.needed * code.share_len < 2 || !flowsig_erasure_decode(&code, present))
		return 0;
	len = get_unaligned_be16(code.shares);
	return 2 + len <= code.needed * code.share_len ? len : 0;
}

bool flowsig_pending_gather(struct flowsig_pending_index *pending, struct flowsig_claim *claim)
{
	struct flowsig_scratch *scratch = claim->scratch;
	size_t len;

	if (!claim->wait_key.needed || !is_complete(pending, &claim->wait_key))
		return false;
	len = decode(pending, &claim->wait_key, scratch);
	claim->header.kind = claim->session->scheme->graph ? FLOWSIG_KIND_SEAL :
							     FLOWSIG_KIND_MANIFEST;
	flowsig_header_write(scratch->proof, &claim->header);
	memcpy(scratch->proof + FLOWSIG_HEADER_LEN, scratch->deferred.shares + 2, len);
	claim->proof = scratch->proof;
	claim->proof_len = FLOWSIG_HEADER_LEN + len;
	return true;
}
