// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The sum: one scheme's periods, then another's, under a hash of both keys.
 * The sum of a scheme with itself, repeated, is the iterated sum.
 */
#include "node.h"

/* What follows the current side's secret. */
struct tail {
	u8 right_seed[FLOWSIG_FSS_LEN];		/* zero once used */
	u8 keys[2][FLOWSIG_FSS_LEN];
};

static size_t tail_at(const struct flowsig_fss_node *node)
{
	return node->secret_len - sizeof(struct tail);
}

static const struct flowsig_fss_node *child(const struct flowsig_fss_node *node, bool right)
{
	return right ? node->second : node->first;
}

/* Whether @period is on the right. Leaves the period within its side. */
static bool descend(const struct flowsig_fss_node *node, u32 *period)
{
	if (*period < node->first->periods)
		return false;
	*period -= node->first->periods;
	return true;
}

static int sum_make(const struct flowsig_fss_node *node, u8 *secret, u8 *key, const u8 *seed,
		    u32 period)
{
	u8 seeds[2][FLOWSIG_FSS_LEN], keys[2][FLOWSIG_FSS_LEN];
	bool right = descend(node, &period);
	const struct flowsig_fss_node *near = child(node, right), *far = child(node, !right);
	int err;

	node->suite->hash(seeds[0], FLOWSIG_DOMAIN_FSS_LEFT, seed, FLOWSIG_FSS_LEN);
	node->suite->hash(seeds[1], FLOWSIG_DOMAIN_FSS_RIGHT, seed, FLOWSIG_FSS_LEN);
	if (secret)
		memzero_explicit(secret, node->secret_len);
	err = near->ops->make(near, secret, keys[right], seeds[right], period);
	if (!err)
		err = far->ops->make(far, NULL, keys[!right], seeds[!right], 0);
	if (!err)
		node->suite->hash(key, FLOWSIG_DOMAIN_FSS_PAIR, (u8 *)keys, sizeof(keys));
	if (!err && secret) {
		struct tail *tail = (void *)(secret + tail_at(node));

		memcpy(tail->keys, keys, sizeof(keys));
		if (!right)
			memcpy(tail->right_seed, seeds[1], FLOWSIG_FSS_LEN);
	}
	memzero_explicit(seeds, sizeof(seeds));
	return err;
}

static int sum_update(const struct flowsig_fss_node *node, u8 *secret, u32 from, u32 to)
{
	bool was_right = descend(node, &from), right = descend(node, &to);
	const struct flowsig_fss_node *side = child(node, right);
	struct tail *tail = (void *)(secret + tail_at(node));
	int err;

	if (right == was_right)
		return side->ops->update(side, secret, from, to);
	memzero_explicit(secret, tail_at(node));
	err = side->ops->make(side, secret, tail->keys[1], tail->right_seed, to);
	memzero_explicit(tail->right_seed, sizeof(tail->right_seed));
	return err;
}

static size_t sum_length(const struct flowsig_fss_node *node, u32 period)
{
	const struct flowsig_fss_node *side = child(node, descend(node, &period));

	return side->ops->length(side, period) + FLOWSIG_FSS_LEN;
}

/* The compact form: the side's own key is recovered, so only its sibling is sent. */
static int sum_sign(const struct flowsig_fss_node *node, const u8 *secret, u32 period,
		    struct flowsig_fss_message message, u8 *signature)
{
	const struct tail *tail = (const void *)(secret + tail_at(node));
	bool right = descend(node, &period);
	const struct flowsig_fss_node *side = child(node, right);

	memcpy(signature + side->ops->length(side, period), tail->keys[!right], FLOWSIG_FSS_LEN);
	return side->ops->sign(side, secret, period, message, signature);
}

static bool sum_recover(const struct flowsig_fss_node *node, u8 *key, u32 period,
			struct flowsig_fss_message message, const u8 *signature)
{
	bool right = descend(node, &period);
	const struct flowsig_fss_node *side = child(node, right);
	u8 keys[2][FLOWSIG_FSS_LEN];

	if (!side->ops->recover(side, keys[right], period, message, signature))
		return false;
	memcpy(keys[!right], signature + side->ops->length(side, period), FLOWSIG_FSS_LEN);
	node->suite->hash(key, FLOWSIG_DOMAIN_FSS_PAIR, (u8 *)keys, sizeof(keys));
	return true;
}

static const struct flowsig_fss_ops sum_ops = {
	.make = sum_make,
	.update = sum_update,
	.length = sum_length,
	.sign = sum_sign,
	.recover = sum_recover,
};

struct flowsig_fss_node flowsig_fss_sum(const struct flowsig_fss_node *left,
					const struct flowsig_fss_node *right)
{
	size_t secret_len = max_t(size_t, left->secret_len, right->secret_len);
	size_t signature_len = max_t(size_t, left->signature_len, right->signature_len);
	u64 make_cost = max_t(u64, left->make_cost + right->key_cost,
			      left->key_cost + right->make_cost);

	return (struct flowsig_fss_node){
		.ops = &sum_ops,
		.suite = left->suite,
		.first = left,
		.second = right,
		.periods = left->periods + right->periods,
		.secret_len = secret_len + sizeof(struct tail),
		.signature_len = signature_len + FLOWSIG_FSS_LEN,
		.key_cost = left->key_cost + right->key_cost,
		.make_cost = make_cost,
	};
}
