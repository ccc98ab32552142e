// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The product: each period of the top scheme, an epoch, certifies a new bottom
 * scheme. A secret is the top's, then the certificate, then the bottom's.
 */
#include "node.h"

static size_t certificate_at(const struct flowsig_fss_node *node)
{
	return node->first->secret_len;
}

static size_t bottom_at(const struct flowsig_fss_node *node)
{
	return certificate_at(node) + node->first->signature_len;
}

/*
 * The top stands at @period's epoch, and leaves it at once: else a thief could
 * certify another bottom, and so sign for the epoch's past periods.
 */
static int open_epoch(const struct flowsig_fss_node *node, u8 *secret, u32 period)
{
	const struct flowsig_fss_node *top = node->first, *bottom;
	u8 seed[FLOWSIG_FSS_LEN], key[FLOWSIG_FSS_LEN];
	struct flowsig_fss_statement statement;
	struct flowsig_fss_message message;
	u32 epoch;
	int err;

	bottom = node->locate(node, &epoch, &period);
	memzero_explicit(secret + certificate_at(node), node->secret_len - certificate_at(node));
	/* The top's secret is itself forward-secure, and leaps as a chain of seeds cannot. */
	node->suite->hash(seed, FLOWSIG_DOMAIN_FSS_EPOCH, secret, top->secret_len);
	err = bottom->ops->make(bottom, secret + bottom_at(node), key, seed, period);
	memzero_explicit(seed, sizeof(seed));
	if (err)
		return err;

	message = flowsig_fss_state(&statement, FLOWSIG_DOMAIN_FSS_CERTIFICATE, epoch, key);
	err = top->ops->sign(top, secret, epoch, message, secret + certificate_at(node));
	if (err)
		return err;
	if (epoch + 1 < top->periods)
		return top->ops->update(top, secret, epoch, epoch + 1);
	memzero_explicit(secret, top->secret_len);
	return 0;
}

static int product_make(const struct flowsig_fss_node *node, u8 *secret, u8 *key, const u8 *seed,
			u32 period)
{
	const struct flowsig_fss_node *top = node->first;
	u32 epoch, within = period;
	int err;

	node->locate(node, &epoch, &within);
	err = top->ops->make(top, secret, key, seed, epoch);
	return err || !secret ? err : open_epoch(node, secret, period);
}

static int product_update(const struct flowsig_fss_node *node, u8 *secret, u32 from, u32 to)
{
	const struct flowsig_fss_node *top = node->first, *bottom;
	u32 old_epoch, epoch, within = to;
	int err = 0;

	node->locate(node, &old_epoch, &from);
	bottom = node->locate(node, &epoch, &within);
	if (epoch == old_epoch)
		return bottom->ops->update(bottom, secret + bottom_at(node), from, within);
	if (epoch > old_epoch + 1)
		err = top->ops->update(top, secret, old_epoch + 1, epoch);
	return err ?: open_epoch(node, secret, to);
}

static size_t product_length(const struct flowsig_fss_node *node, u32 period)
{
	const struct flowsig_fss_node *top = node->first, *bottom;
	u32 epoch;

	bottom = node->locate(node, &epoch, &period);
	return bottom->ops->length(bottom, period) + top->ops->length(top, epoch);
}

static int product_sign(const struct flowsig_fss_node *node, const u8 *secret, u32 period,
			struct flowsig_fss_message message, u8 *signature)
{
	const struct flowsig_fss_node *top = node->first, *bottom;
	u32 epoch;

	bottom = node->locate(node, &epoch, &period);
	memcpy(signature + bottom->ops->length(bottom, period), secret + certificate_at(node),
	       top->ops->length(top, epoch));
	return bottom->ops->sign(bottom, secret + bottom_at(node), period, message, signature);
}

static bool product_recover(const struct flowsig_fss_node *node, u8 *key, u32 period,
			    struct flowsig_fss_message message, const u8 *signature)
{
	const struct flowsig_fss_node *top = node->first, *bottom;
	struct flowsig_fss_statement statement;
	u32 epoch;

	bottom = node->locate(node, &epoch, &period);
	if (!bottom->ops->recover(bottom, key, period, message, signature))
		return false;
	message = flowsig_fss_state(&statement, FLOWSIG_DOMAIN_FSS_CERTIFICATE, epoch, key);
	return top->ops->recover(top, key, epoch, message,
				 signature + bottom->ops->length(bottom, period));
}

static const struct flowsig_fss_node *product_locate(const struct flowsig_fss_node *node,
						     u32 *epoch, u32 *period)
{
	*epoch = *period / node->second->periods;
	*period %= node->second->periods;
	return node->second;
}

static const struct flowsig_fss_ops product_ops = {
	.make = product_make,
	.update = product_update,
	.length = product_length,
	.sign = product_sign,
	.recover = product_recover,
};

struct flowsig_fss_node flowsig_fss_product(const struct flowsig_fss_node *top,
					    const struct flowsig_fss_node *bottom)
{
	return (struct flowsig_fss_node){
		.ops = &product_ops,
		.suite = top->suite,
		.first = top,
		.second = bottom,
		.locate = product_locate,
		.periods = top->periods * bottom->periods,
		.secret_len = top->secret_len + top->signature_len + bottom->secret_len,
		.signature_len = bottom->signature_len + top->signature_len,
		.key_cost = top->key_cost,
		.make_cost = 2 * top->make_cost + bottom->make_cost,
	};
}
