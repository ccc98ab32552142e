// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A level of Bellare and Miner's tree: a base key certifies two children and is
 * erased. A secret is the current child's, its certificate, then the right
 * child's certificate and seed, which are zero once used.
 */
#include "node.h"

static size_t certificate_len(const struct flowsig_fss_node *node)
{
	return node->suite->base->signature_len;
}

static int certify(const struct flowsig_fss_base *base, const u8 *own, bool right, const u8 *key,
		   u8 *certificate)
{
	struct flowsig_fss_statement statement;

	return base->sign(base, own,
			  flowsig_fss_state(&statement, FLOWSIG_DOMAIN_FSS_CERTIFICATE, right, key),
			  certificate);
}

static int make_children(const struct flowsig_fss_node *node, u8 *secret, const u8 *own,
			 const u8 *seed, u32 period)
{
	const struct flowsig_fss_node *child = node->first;
	const struct flowsig_fss_suite *suite = node->suite;
	u8 *certificate = secret + child->secret_len, *next = certificate + certificate_len(node);
	u8 *next_seed = next + certificate_len(node);
	u8 child_seed[FLOWSIG_FSS_LEN], key[FLOWSIG_FSS_LEN];
	bool right = period >= child->periods;
	int err;

	memzero_explicit(secret, node->secret_len);
	suite->hash(child_seed, right ? FLOWSIG_DOMAIN_FSS_RIGHT : FLOWSIG_DOMAIN_FSS_LEFT, seed,
		    FLOWSIG_FSS_LEN);
	err = child->ops->make(child, secret, key, child_seed, period % child->periods) ?:
	      certify(suite->base, own, right, key, certificate);
	memzero_explicit(child_seed, sizeof(child_seed));
	if (err || right)
		return err;
	suite->hash(next_seed, FLOWSIG_DOMAIN_FSS_RIGHT, seed, FLOWSIG_FSS_LEN);
	return child->ops->make(child, NULL, key, next_seed, 0) ?:
	       certify(suite->base, own, true, key, next);
}

static int tree_make(const struct flowsig_fss_node *node, u8 *secret, u8 *key, const u8 *seed,
		     u32 period)
{
	const struct flowsig_fss_base *base = node->suite->base;
	u8 own_seed[FLOWSIG_FSS_LEN], *own = NULL;
	int err;

	if (secret) {
		own = flowsig_key_alloc(base->secret_len);
		if (!own)
			return -ENOMEM;
	}
	node->suite->hash(own_seed, FLOWSIG_DOMAIN_FSS_OWN, seed, FLOWSIG_FSS_LEN);
	err = base->make(base, own, key, own_seed);
	memzero_explicit(own_seed, sizeof(own_seed));
	if (own) {
		err = err ?: make_children(node, secret, own, seed, period);
		flowsig_key_free(own, base->secret_len);
	}
	return err;
}

static int tree_update(const struct flowsig_fss_node *node, u8 *secret, u32 from, u32 to)
{
	const struct flowsig_fss_node *child = node->first;
	u8 *certificate = secret + child->secret_len, *next = certificate + certificate_len(node);
	u32 half = child->periods;
	u8 key[FLOWSIG_FSS_LEN];
	int err;

	if (from / half == to / half)
		return child->ops->update(child, secret, from % half, to % half);
	err = child->ops->make(child, secret, key, next + certificate_len(node), to - half);
	memcpy(certificate, next, certificate_len(node));
	memzero_explicit(next, certificate_len(node) + FLOWSIG_FSS_LEN);
	return err;
}

static size_t child_length(const struct flowsig_fss_node *node, u32 period)
{
	return node->first->ops->length(node->first, period % node->first->periods);
}

static size_t tree_length(const struct flowsig_fss_node *node, u32 period)
{
	return child_length(node, period) + certificate_len(node);
}

static int tree_sign(const struct flowsig_fss_node *node, const u8 *secret, u32 period,
		     struct flowsig_fss_message message, u8 *signature)
{
	const struct flowsig_fss_node *child = node->first;

	memcpy(signature + child_length(node, period), secret + child->secret_len,
	       certificate_len(node));
	return child->ops->sign(child, secret, period % child->periods, message, signature);
}

static bool tree_recover(const struct flowsig_fss_node *node, u8 *key, u32 period,
			 struct flowsig_fss_message message, const u8 *signature)
{
	const struct flowsig_fss_base *base = node->suite->base;
	const struct flowsig_fss_node *child = node->first;
	struct flowsig_fss_statement statement;

	if (!child->ops->recover(child, key, period % child->periods, message, signature))
		return false;
	message = flowsig_fss_state(&statement, FLOWSIG_DOMAIN_FSS_CERTIFICATE,
				    period / child->periods, key);
	return base->recover(base, key, message, signature + child_length(node, period));
}

static const struct flowsig_fss_ops tree_ops = {
	.make = tree_make,
	.update = tree_update,
	.length = tree_length,
	.sign = tree_sign,
	.recover = tree_recover,
};

struct flowsig_fss_node flowsig_fss_bellare_miner(const struct flowsig_fss_node *child)
{
	size_t len = certificate_len(child);

	return (struct flowsig_fss_node){
		.ops = &tree_ops,
		.suite = child->suite,
		.first = child,
		.periods = 2 * child->periods,
		.secret_len = child->secret_len + 2 * len + FLOWSIG_FSS_LEN,
		.signature_len = child->signature_len + len,
		.key_cost = 1,
		.make_cost = 1 + child->make_cost + child->key_cost,
	};
}
