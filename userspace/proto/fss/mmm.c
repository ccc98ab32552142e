// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Malkin, Micciancio and Miner's tree: a product of iterated sums in which each
 * epoch is twice as long as the one before, so that costs follow the key's age.
 */
#include "node.h"

static const struct flowsig_fss_node *lower(const struct flowsig_fss_node *sum, unsigned int levels)
{
	while (levels--)
		sum = sum->first;
	return sum;
}

static const struct flowsig_fss_node *mmm_locate(const struct flowsig_fss_node *node, u32 *epoch,
						 u32 *period)
{
	const struct flowsig_fss_node *bottom = node->second;
	/* The epochs before one fall short of its length by the first's. */
	u64 first = 2 * bottom->periods - node->periods;

	while (*period < bottom->periods - first)
		bottom = bottom->first;
	*epoch = __builtin_ctzll(bottom->periods / first);
	*period -= bottom->periods - first;
	return bottom;
}

struct flowsig_fss_node flowsig_fss_mmm(const struct flowsig_fss_node *last, unsigned int epochs)
{
	const struct flowsig_fss_node *top = lower(last, epochs - 1 - flowsig_fss_levels(epochs));
	struct flowsig_fss_node node = flowsig_fss_product(top, last);

	node.locate = mmm_locate;
	node.periods = 2 * last->periods - lower(last, epochs - 1)->periods;
	return node;
}
