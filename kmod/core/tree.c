// SPDX-License-Identifier: GPL-2.0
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

enum { TAG_LEAF, TAG_INNER };

typedef u8 node_t[FLOWSIG_NODE_LEN];

/* A place in a tree whose nodes are stored level after level, leaves first. */
struct place {
	unsigned int degree;
	unsigned int level;
	unsigned int width;	/* of this level */
	unsigned int base;	/* where this level starts */
	unsigned int index;
	unsigned int parent;
	unsigned int before;	/* siblings to the left */
	unsigned int after;	/* siblings to the right */
};

static void place_find_siblings(struct place *at)
{
	/* Spare the default degree a division on every level of every packet. */
	at->parent = at->degree == 2 ? at->index / 2 : at->index / at->degree;
	at->before = at->index - at->parent * at->degree;
	at->after = min_t(unsigned int, at->degree - at->before, at->width - at->index) - 1;
}

static struct place place_leaf(unsigned int degree, unsigned int count, unsigned int index)
{
	struct place at = { .degree = degree, .width = count, .index = index };

	place_find_siblings(&at);
	return at;
}

static bool place_is_root(const struct place *at)
{
	return at->width == 1;
}

static void place_climb(struct place *at)
{
	at->level++;
	at->base += at->width;
	at->width = at->degree == 2 ? (at->width + 1) / 2 : DIV_ROUND_UP(at->width, at->degree);
	at->index = at->parent;
	place_find_siblings(at);
}

static size_t siblings_len(const struct place *at)
{
	return (size_t)(at->before + at->after) * FLOWSIG_NODE_LEN;
}

static size_t path_len(struct place at)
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

static void copy_nodes(void *to, const void *from, unsigned int count)
{
	for (size_t i = 0; i < count; i++)
		memcpy((node_t *)to + i, (const node_t *)from + i, FLOWSIG_NODE_LEN);
}

/* Every byte compared here is public, or is known to whoever sent it. */
static bool same_nodes(const void *a, const void *b, unsigned int count)
{
	const u8 *x = a, *y = b;
	u64 difference = 0;

	for (size_t i = 0; i < (size_t)count * FLOWSIG_NODE_LEN; i += sizeof(u64))
		difference |= get_unaligned_be64(x + i) ^ get_unaligned_be64(y + i);
	return !difference;
}

static void hash_leaf(node_t out, const struct flowsig_hash_prefix *context, unsigned int index,
		      const struct flowsig_datagram *datagram, bool unbound)
{
	u8 head[4 + FLOWSIG_BINDING_LEN] = { TAG_LEAF, 0, index >> 8, index };
	u8 digest[FLOWSIG_HASH_LEN];

	flowsig_binding_write(head + 4, datagram, unbound);
	flowsig_hash(digest, context, head, sizeof(head), datagram->payload, datagram->len);
	memcpy(out, digest, FLOWSIG_NODE_LEN);
}

/* Hashes the parent of @at, given all its @children. */
static void hash_parent(node_t out, const struct flowsig_hash_prefix *context,
			const struct place *at, const void *children)
{
	u8 head[] = { TAG_INNER, at->level + 1, at->parent >> 8, at->parent };
	u8 digest[FLOWSIG_HASH_LEN];

	flowsig_hash(digest, context, head, sizeof(head), children,
		     siblings_len(at) + FLOWSIG_NODE_LEN);
	memcpy(out, digest, FLOWSIG_NODE_LEN);
}

static size_t path_at(const struct flowsig_session *session)
{
	return SIGNATURE_AT + session->key->signature_len;
}

static size_t tree_proof_len(const struct flowsig_session *session, unsigned int count)
{
	return path_at(session) + path_len(place_leaf(session->degree, count, 0));
}

/* Fills in @nodes above the leaves, and returns the root. */
static const u8 *build(node_t *nodes, const struct flowsig_hash_prefix *context, struct place level)
{
	for (; !place_is_root(&level); place_climb(&level)) {
		struct place at = level;

		for (; at.index < at.width; at.index += at.degree) {
			place_find_siblings(&at);
			hash_parent(nodes[at.base + at.width + at.parent], context, &at,
				    nodes[at.base + at.index]);
		}
	}
	return nodes[level.base];
}

static u8 *write_path(u8 *to, node_t *nodes, struct place at)
{
	for (; !place_is_root(&at); place_climb(&at)) {
		node_t *own = nodes + at.base + at.index;

		copy_nodes(to, own - at.before, at.before);
		copy_nodes((node_t *)to + at.before, own + 1, at.after);
		to += siblings_len(&at);
	}
	return to;
}

static int tree_seal(struct flowsig_sender *sender, const struct flowsig_batch *batch)
{
	const struct flowsig_session *session = batch->session;
	struct flowsig_outgoing *packet, *next;
	node_t *nodes = batch->scratch->nodes;
	u8 *proof = batch->scratch->proof;
	struct flowsig_hash_prefix context;
	const u8 *root, *end;
	unsigned int i;
	int err;

	flowsig_batch_header(proof, session->scheme->kind, sender, batch);
	put_unaligned_be16(batch->count, proof + COUNT_AT);
	flowsig_random(proof + SALT_AT, FLOWSIG_SALT_LEN);
	flowsig_context_init(&context, FLOWSIG_DOMAIN_NODE, proof, proof + SALT_AT);

	for (i = 0, packet = batch->first; i < batch->count; i++, packet = packet->next)
		hash_leaf(nodes[i], &context, i, &packet->datagram, session->unbound);
	root = build(nodes, &context, place_leaf(session->degree, batch->count, 0));
	err = flowsig_batch_sign(proof + SIGNATURE_AT, sender, batch, proof, FIELDS_LEN, root,
				 FLOWSIG_NODE_LEN);
	if (err)
		return err;

	for (i = 0, packet = batch->first; i < batch->count; i++, packet = next) {
		next = packet->next;
		put_unaligned_be16(i, proof + INDEX_AT);
		end = write_path(proof + path_at(session), nodes,
				 place_leaf(session->degree, batch->count, i));
		batch->sink->packet(batch->sink, packet, proof, end - proof);
	}
	return 0;
}

static struct place claim_leaf(const struct flowsig_claim *claim)
{
	return place_leaf(claim->session->degree, claim->count, claim->index);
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

/* A cached block's data is the signed fields, the signature, then these. */
struct cached_node {
	node_t value;
	bool known;
};

static struct cached_node *cached_nodes(struct flowsig_block *block,
					const struct flowsig_session *session)
{
	return (struct cached_node *)(block->data + FIELDS_LEN + session->key->signature_len);
}

static size_t wanted_signature_len(const struct flowsig_claim *claim)
{
	const struct flowsig_key *key = claim->session->key;

	return key->ops->checked_len(key, claim->terms.level);
}

/* Whether the rest of a path, from the known node @at upwards, is the cached one. */
static bool path_is_cached(const u8 *path, const struct cached_node *nodes, struct place at)
{
	for (; !place_is_root(&at); place_climb(&at)) {
		for (unsigned int i = at.index - at.before; i <= at.index + at.after; i++) {
			if (i == at.index)
				continue;
			if (!same_nodes(path, nodes[at.base + i].value, 1))
				return false;
			path += FLOWSIG_NODE_LEN;
		}
	}
	return true;
}

static enum flowsig_counter tree_check(struct flowsig_claim *claim,
				       struct flowsig_receiver *receiver)
{
	const struct flowsig_session *session = claim->session;
	const u8 *proof = claim->proof, *path = proof + path_at(session);
	const struct flowsig_hash_prefix *context = &claim->context;
	struct flowsig_block *block = claim->block;
	node_t *children = claim->scratch->nodes;
	const struct cached_node *nodes = NULL;
	struct place at = claim_leaf(claim);
	size_t wanted = wanted_signature_len(claim);
	const u8 *root;

	if (block) {
		/* This also makes the count, and so the table's shape, the cached one. */
		if (memcmp(proof, block->data, FIELDS_LEN))
			return FLOWSIG_FORGED;
		context = &block->context;
		nodes = cached_nodes(block, session);
	} else {
		flowsig_context_init(&claim->context, FLOWSIG_DOMAIN_NODE, proof, proof + SALT_AT);
	}

	hash_leaf(claim->nodes[0], context, claim->index, claim->datagram, session->unbound);
	while (!place_is_root(&at) && !(nodes && nodes[at.base + at.index].known)) {
		copy_nodes(children, path, at.before);
		copy_nodes(children + at.before, claim->nodes[at.level], 1);
		copy_nodes(children + at.before + 1, (const node_t *)path + at.before, at.after);
		hash_parent(claim->nodes[at.level + 1], context, &at, children);
		path += siblings_len(&at);
		place_climb(&at);
	}
	claim->hashed = at.level;
	root = claim->nodes[at.level];

	if (block) {
		if (!same_nodes(claim->nodes[at.level], nodes[at.base + at.index].value, 1) ||
		    !path_is_cached(path, nodes, at))
			return FLOWSIG_FORGED;
		if (block->checked_len >= wanted)
			return memcmp(proof + SIGNATURE_AT, block->data + FIELDS_LEN, wanted) ?
			       FLOWSIG_FORGED : FLOWSIG_VERIFIED;
		/* The block was cached at a lower level than is wanted now. */
		root = nodes[node_count(at) - 1].value;
	}
	return flowsig_claim_verify(claim, proof + SIGNATURE_AT, proof, FIELDS_LEN, root,
				    FLOWSIG_NODE_LEN);
}

static void node_trust(struct cached_node *node, const u8 *value)
{
	memcpy(node->value, value, FLOWSIG_NODE_LEN);
	node->known = true;
}

static struct flowsig_block *cache_block(const struct flowsig_claim *claim,
					 struct flowsig_receiver *receiver)
{
	unsigned int count = node_count(claim_leaf(claim));
	size_t table_len = count * sizeof(struct cached_node);
	struct flowsig_block *block;
	struct cached_node *nodes;

	/* If the check ran without the receiver, another packet may have been first. */
	if (flowsig_cache_find(&receiver->cache, claim->header.block))
		return NULL;
	block = flowsig_cache_add(&receiver->cache, &claim->header, claim->count,
				  FIELDS_LEN + claim->session->key->signature_len + table_len,
				  &receiver->window, claim->terms.earliest);
	if (!block)
		return NULL;
	block->context = claim->context;
	memcpy(block->data, claim->proof, FIELDS_LEN);
	nodes = memset(cached_nodes(block, claim->session), 0, table_len);
	node_trust(&nodes[count - 1], claim->nodes[claim->hashed]);
	return block;
}

static void tree_remember(struct flowsig_claim *claim, struct flowsig_receiver *receiver)
{
	struct flowsig_block *block = claim->block ? claim->block : cache_block(claim, receiver);
	const u8 *path = claim->proof + path_at(claim->session);
	struct cached_node *nodes;

	if (!block)
		return;
	block->unseen--;
	if (claim->signature_checked) {
		block->checked_len = wanted_signature_len(claim);
		memcpy(block->data + FIELDS_LEN, claim->proof + SIGNATURE_AT, block->checked_len);
	}

	nodes = cached_nodes(block, claim->session);
	for (struct place at = claim_leaf(claim); at.level < claim->hashed; place_climb(&at)) {
		for (unsigned int i = at.index - at.before; i <= at.index + at.after; i++) {
			if (i == at.index) {
				node_trust(&nodes[at.base + i], claim->nodes[at.level]);
			} else {
				node_trust(&nodes[at.base + i], path);
				path += FLOWSIG_NODE_LEN;
			}
		}
	}
}

#define TREE_OPERATIONS				\
	.prompt = true,				\
	.max_block = FLOWSIG_MAX_BLOCK_SIZE,	\
	.max_degree = FLOWSIG_MAX_BLOCK_SIZE,	\
	.proof_len = tree_proof_len,		\
	.seal = tree_seal,			\
	.parse = tree_parse,			\
	.check = tree_check,			\
	.remember = tree_remember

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
