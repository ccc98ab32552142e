// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Tree and star chaining, after Wong and Lam: every packet carries its block's
 * signature and the path from its leaf to the root.
 *
 * A cached block keeps a table of its nodes. Only nodes that went into a hash
 * on the way to a trusted one enter it, a whole group of siblings at a time. So
 * whenever a node is known, its siblings and everything on its path are too.
 */
#include "receiver.h"

#define COUNT_AT	FLOWSIG_HEADER_LEN
#define SALT_AT		(COUNT_AT + 2)
#define FIELDS_LEN	(SALT_AT + FLOWSIG_SALT_LEN)	/* what the signature covers */
#define INDEX_AT	FIELDS_LEN
#define SIGNATURE_AT	(INDEX_AT + 2)

#define NODE_HEAD_LEN	4
#define LEAF_HEAD_LEN	(NODE_HEAD_LEN + FLOWSIG_BINDING_LEN)

enum { TAG_LEAF, TAG_INNER };

/* A place in a tree whose nodes are stored level after level, leaves first. */
struct place {
	size_t node_len;
	unsigned int degree;
	unsigned int level;
	unsigned int width;	/* of this level */
	unsigned int base;	/* where this level starts */
	unsigned int index;
	unsigned int parent;
	unsigned int before;	/* siblings to the left */
	unsigned int siblings;
};

static inline void place_find_siblings(struct place *at)
{
	unsigned int first;

	/* Spare the default degree a division on every level of every packet. */
	at->parent = at->degree == 2 ? at->index / 2 : at->index / at->degree;
	first = at->parent * at->degree;
	at->before = at->index - first;
	at->siblings = min_t(unsigned int, at->degree, at->width - first) - 1;
}

/* The index of sibling @nth. Which side it is on is as good as random, so this has no branch. */
static unsigned int place_sibling(const struct place *at, unsigned int nth)
{
	return at->index - at->before + nth + (nth >= at->before);
}

static inline struct place place_leaf(const struct flowsig_session *session, unsigned int count,
				      unsigned int index)
{
	struct place at = {
		.node_len = flowsig_node_len(session),
		.degree = session->degree,
		.width = count,
		.index = index,
	};

	place_find_siblings(&at);
	return at;
}

static bool place_is_root(const struct place *at)
{
	return at->width == 1;
}

static inline void place_climb(struct place *at)
{
	at->level++;
	at->base += at->width;
	at->width = at->degree == 2 ? (at->width + 1) / 2 : DIV_ROUND_UP(at->width, at->degree);
	at->index = at->parent;
	place_find_siblings(at);
}

static size_t siblings_len(const struct place *at)
{
	return at->siblings * at->node_len;
}

static inline size_t path_len(struct place at)
{
	size_t len = 0;

	for (; !place_is_root(&at); place_climb(&at))
		len += siblings_len(&at);
	return len;
}

static unsigned int node_count(struct place at)
{
	while (!place_is_root(&at))
		place_climb(&at);
	return at.base + 1;
}

/* Where node @index of this level lies in a table. */
static size_t node_at(const struct place *at, unsigned int index)
{
	return (at->base + index) * at->node_len;
}

static void leaf_head_write(u8 *to, unsigned int index, const struct flowsig_datagram *datagram,
			    const struct flowsig_session *session)
{
	put_unaligned_be32(TAG_LEAF << 24 | index, to);
	flowsig_binding_write(to + NODE_HEAD_LEN, datagram, session->unbound);
}

static void parent_head_write(u8 *to, const struct place *at)
{
	put_unaligned_be32(TAG_INNER << 24 | (at->level + 1) << 16 | at->parent, to);
}

static void hash_leaf(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_hash_prefix *context,
		      const struct flowsig_claim *claim)
{
	u8 head[LEAF_HEAD_LEN];

	leaf_head_write(head, claim->index, claim->datagram, claim->session);
	flowsig_payload_hash(out, context, head, sizeof(head), claim->datagram,
			     claim->session->blake3);
}

/* Hashes the parent of @at, given all its @children. */
static inline void hash_parent(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_hash_prefix *context,
			       const struct place *at, const u8 *children)
{
	u8 head[NODE_HEAD_LEN];

	parent_head_write(head, at);
	flowsig_hash(out, context, head, sizeof(head), children, siblings_len(at) + at->node_len);
}

static size_t path_at(const struct flowsig_session *session)
{
	return SIGNATURE_AT + session->key->signature_len;
}

static size_t tree_proof_len(const struct flowsig_session *session, unsigned int count)
{
	return path_at(session) + path_len(place_leaf(session, count, 0));
}

/* Fills in @nodes a level at a time, and returns the root. */
static const u8 *build(u8 *nodes, const u8 *context, const struct flowsig_batch *batch)
{
	struct place level = place_leaf(batch->session, batch->count, 0);
	struct flowsig_sha_batch *hashes = &batch->scratch->hashes;
	const struct flowsig_outgoing *packet = batch->first;
	u8 *head;

	flowsig_batch_hash_payloads(batch);
	flowsig_sha_start(hashes, context, level.node_len);
	for (unsigned int i = 0; i < batch->count; i++, packet = packet->next) {
		head = flowsig_payload_add(hashes, nodes + node_at(&level, i), LEAF_HEAD_LEN,
					   &packet->datagram, batch->session->blake3,
					   batch->scratch->payloads[i]);
		leaf_head_write(head, i, &packet->datagram, batch->session);
	}
	flowsig_sha_flush(hashes);

	for (; !place_is_root(&level); place_climb(&level)) {
		for (struct place at = level; at.index < at.width; at.index += at.degree) {
			place_find_siblings(&at);
			head = flowsig_sha_add(hashes, nodes + node_at(&at, at.width + at.parent),
					       NODE_HEAD_LEN, nodes + node_at(&at, at.index),
					       siblings_len(&at) + at.node_len);
			parent_head_write(head, &at);
		}
		flowsig_sha_flush(hashes);
	}
	return nodes + node_at(&level, 0);
}

static inline u8 *write_path(u8 *to, const u8 *nodes, struct place at)
{
	for (; !place_is_root(&at); place_climb(&at)) {
		for (unsigned int nth = 0; nth < at.siblings; nth++, to += at.node_len)
			flowsig_node_copy(to, nodes + node_at(&at, place_sibling(&at, nth)),
					  at.node_len);
	}
	return to;
}

static int tree_sign(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	const struct flowsig_session *session = batch->session;
	size_t node_len = flowsig_node_len(session);
	struct flowsig_outgoing *packet, *next;
	u8 *nodes = batch->scratch->nodes;
	u8 *proof = batch->scratch->proof;
	u8 context[FLOWSIG_HASH_BLOCK];
	const u8 *root, *end;
	unsigned int i;
	int err;

	flowsig_batch_header(proof, session->scheme->kind, sender, batch);
	put_unaligned_be16(batch->count, proof + COUNT_AT);
	flowsig_random(proof + SALT_AT, FLOWSIG_SALT_LEN);
	flowsig_context_write(context, FLOWSIG_DOMAIN_NODE, proof, proof + SALT_AT);

	root = build(nodes, context, batch);
	err = flowsig_batch_sign(proof + SIGNATURE_AT, sender, batch, proof, FIELDS_LEN, root,
				 node_len);
	if (err)
		return err;

	for (i = 0, packet = batch->first; i < batch->count; i++, packet = next) {
		next = packet->next;
		put_unaligned_be16(i, proof + INDEX_AT);
		end = write_path(proof + path_at(session), nodes,
				 place_leaf(session, batch->count, i));
		batch->sink->packet(batch->sink, packet, proof, end - proof);
	}
	return 0;
}

static inline struct place claim_leaf(const struct flowsig_claim *claim)
{
	return place_leaf(claim->session, claim->count, claim->index);
}

static bool tree_parse(struct flowsig_claim *claim)
{
	if (claim->proof_len < path_at(claim->session))
		return false;
	claim->count = get_unaligned_be16(claim->proof + COUNT_AT);
	claim->index = get_unaligned_be16(claim->proof + INDEX_AT);
	claim->sequence = claim->header.block + claim->index;
	return claim->index < claim->count && claim->count <= FLOWSIG_MAX_BLOCK_SIZE &&
	       claim->header.block <= U64_MAX - claim->count &&
	       claim->proof_len == path_at(claim->session) + path_len(claim_leaf(claim));
}

/*
 * The leaf, and then each parent whose first child the packet has. When a block comes
 * in order, the other nodes are known from the paths of earlier packets.
 */
static bool tree_prehash(struct flowsig_prehashes *all, struct flowsig_prehash *packet,
			 struct flowsig_sha_batch *hashes)
{
	const struct flowsig_session *session = packet->session;
	unsigned int count, index, level = packet->count;
	size_t path = path_at(session);
	struct place at;
	u8 *head;

	if (packet->proof_len < path)
		return false;
	count = get_unaligned_be16(packet->proof + COUNT_AT);
	index = get_unaligned_be16(packet->proof + INDEX_AT);
	if (index >= count || count > FLOWSIG_MAX_BLOCK_SIZE)
		return false;
	if (!level) {
		packet->context = flowsig_prehash_context(all, FLOWSIG_DOMAIN_NODE, packet->proof,
							  packet->proof + SALT_AT);
		hashes->prefix = packet->context;
		head = flowsig_payload_add(hashes, packet->hashes[0], LEAF_HEAD_LEN,
					   &packet->datagram, session->blake3, packet->payload);
		leaf_head_write(head, index, &packet->datagram, session);
		return true;
	}

	for (at = place_leaf(session, count, index); at.level < level - 1; place_climb(&at))
		path += siblings_len(&at);
	if (place_is_root(&at) || at.before || path + siblings_len(&at) > packet->proof_len)
		return false;
	hashes->prefix = packet->context;
	head = flowsig_sha_add(hashes, packet->hashes[level], NODE_HEAD_LEN + at.node_len,
			       packet->proof + path, siblings_len(&at));
	parent_head_write(head, &at);
	flowsig_node_copy(head + NODE_HEAD_LEN, packet->hashes[level - 1], at.node_len);
	return true;
}

/* A cached block's data is the signed fields, the signature, then this table. */
struct table {
	u8 *nodes;
	bool *known;
};

static struct table table_of(struct flowsig_block *block, const struct flowsig_claim *claim)
{
	struct table table = {
		.nodes = block->data + FIELDS_LEN + claim->session->key->signature_len,
	};

	table.known = (bool *)(table.nodes + block->nodes * flowsig_node_len(claim->session));
	return table;
}

static inline void table_trust(const struct table *table, const struct place *at,
			       unsigned int index, const u8 *value)
{
	flowsig_node_copy(table->nodes + node_at(at, index), value, at->node_len);
	table->known[at->base + index] = true;
}

static size_t wanted_signature_len(const struct flowsig_claim *claim)
{
	const struct flowsig_key *key = claim->session->key;

	return key->ops->checked_len(key, claim->terms.level);
}

/* Whether the rest of a path, from the known node @at upwards, is the cached one. */
static inline bool path_is_cached(const u8 *path, const u8 *nodes, struct place at)
{
	for (; !place_is_root(&at); place_climb(&at)) {
		for (unsigned int nth = 0; nth < at.siblings; nth++, path += at.node_len)
			if (!flowsig_node_equal(path, nodes + node_at(&at, place_sibling(&at, nth)),
						at.node_len))
				return false;
	}
	return true;
}

/* What the block's earlier packets had checked of the signature is compared, not checked again. */
static enum flowsig_counter check_cached_signature(struct flowsig_claim *claim)
{
	const struct flowsig_key *key = claim->session->key;
	size_t wanted = wanted_signature_len(claim), checked = claim->block->checked_len;
	const u8 *signature = claim->proof + SIGNATURE_AT;

	if (memcmp(signature, claim->block->data + FIELDS_LEN, min_t(size_t, wanted, checked)))
		return FLOWSIG_FORGED;
	if (checked >= wanted)
		return FLOWSIG_VERIFIED;
	claim->signature_checked = true;
	return key->ops->verify_more(key, signature, checked, claim->terms.level,
				     &claim->scratch->signature);
}

static enum flowsig_counter tree_check(struct flowsig_claim *claim,
				       struct flowsig_receiver *receiver)
{
	const struct flowsig_session *session = claim->session;
	const u8 *proof = claim->proof, *path = proof + path_at(session);
	const struct flowsig_hash_prefix *context = &claim->context;
	unsigned int ready = flowsig_claim_prehashed(claim);
	struct flowsig_block *block = claim->block;
	u8 *children = claim->scratch->nodes;
	struct place at = claim_leaf(claim);
	struct table table = { };

	if (block) {
		/* This also makes the count, and so the table's shape, the cached one. */
		if (memcmp(proof, block->data, FIELDS_LEN))
			return FLOWSIG_FORGED;
		context = &block->context;
		table = table_of(block, claim);
	} else {
		flowsig_context_init(&claim->context, FLOWSIG_DOMAIN_NODE, proof, proof + SALT_AT);
	}

	for (unsigned int level = 0; level < ready; level++)
		flowsig_node_copy(claim->nodes[level], claim->prehash->hashes[level], at.node_len);
	if (!ready)
		hash_leaf(claim->nodes[0], context, claim);
	for (; !place_is_root(&at) && !(block && table.known[at.base + at.index]);
	     place_climb(&at)) {
		if (at.level + 1 < ready) {
			path += siblings_len(&at);
			continue;
		}
		flowsig_node_copy(children + at.before * at.node_len, claim->nodes[at.level],
				  at.node_len);
		for (unsigned int nth = 0; nth < at.siblings; nth++, path += at.node_len)
			flowsig_node_copy(children + (nth + (nth >= at.before)) * at.node_len, path,
					  at.node_len);
		hash_parent(claim->nodes[at.level + 1], context, &at, children);
	}
	claim->hashed = at.level;

	if (!block)
		return flowsig_claim_verify(claim, proof + SIGNATURE_AT, proof, FIELDS_LEN,
					    claim->nodes[at.level], at.node_len);
	if (!flowsig_node_equal(claim->nodes[at.level], table.nodes + node_at(&at, at.index),
				at.node_len) || !path_is_cached(path, table.nodes, at))
		return FLOWSIG_FORGED;
	return check_cached_signature(claim);
}

static struct flowsig_block *cache_block(const struct flowsig_claim *claim,
					 struct flowsig_receiver *receiver)
{
	struct place at = claim_leaf(claim);
	unsigned int nodes = node_count(at);
	size_t table_len = nodes * (at.node_len + sizeof(bool));
	struct flowsig_block *block;
	struct table table;

	/* If the check ran without the receiver, another packet may have been first. */
	if (flowsig_cache_find(&receiver->cache, claim->header.block))
		return NULL;
	block = flowsig_cache_add(&receiver->cache, &claim->header, claim->count,
				  FIELDS_LEN + claim->session->key->signature_len + table_len,
				  &receiver->window, claim->terms.earliest);
	if (!block)
		return NULL;
	block->context = claim->context;
	block->nodes = nodes;
	memcpy(block->data, claim->proof, FIELDS_LEN);
	table = table_of(block, claim);
	memset(table.known, 0, nodes * sizeof(bool));
	while (!place_is_root(&at))
		place_climb(&at);
	table_trust(&table, &at, 0, claim->nodes[at.level]);
	return block;
}

static void tree_remember(struct flowsig_claim *claim, struct flowsig_receiver *receiver)
{
	struct flowsig_block *block = claim->block ? claim->block : cache_block(claim, receiver);
	const u8 *path = claim->proof + path_at(claim->session);
	struct table table;

	if (!block)
		return;
	block->unseen--;
	if (claim->signature_checked) {
		block->checked_len = wanted_signature_len(claim);
		memcpy(block->data + FIELDS_LEN, claim->proof + SIGNATURE_AT, block->checked_len);
	}

	table = table_of(block, claim);
	for (struct place at = claim_leaf(claim); at.level < claim->hashed; place_climb(&at)) {
		table_trust(&table, &at, at.index, claim->nodes[at.level]);
		for (unsigned int nth = 0; nth < at.siblings; nth++, path += at.node_len)
			table_trust(&table, &at, place_sibling(&at, nth), path);
	}
}

#define TREE_OPERATIONS				\
	.prompt = true,				\
	.max_block = FLOWSIG_MAX_BLOCK_SIZE,	\
	.max_degree = FLOWSIG_MAX_BLOCK_SIZE,	\
	.proof_len = tree_proof_len,		\
	.sign = tree_sign,			\
	.parse = tree_parse,			\
	.check = tree_check,			\
	.remember = tree_remember,		\
	.prehash = tree_prehash

const struct flowsig_scheme flowsig_tree = {
	.kind = FLOWSIG_KIND_TREE,
	.name = "tree",
	.min_degree = 2,
	TREE_OPERATIONS,
};

/* A star is the tree whose degree no block exceeds. */
const struct flowsig_scheme flowsig_star = {
	.kind = FLOWSIG_KIND_STAR,
	.name = "star",
	.min_degree = FLOWSIG_MAX_BLOCK_SIZE,
	TREE_OPERATIONS,
};
