// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>
#include <linux/sysctl.h>

#include "net.h"

static unsigned int min_period = FLOWSIG_MIN_BLOCK_PERIOD_US;
static unsigned int max_period = FLOWSIG_MAX_BLOCK_PERIOD_US;
static unsigned int max_size = FLOWSIG_MAX_BLOCK_SIZE;

/* Marks and nft rules are made from the mask, so it cannot change under them. */
static int mark_mask_handler(compat_ctl_table *table, int write, void *buffer, size_t *len,
			     loff_t *pos)
{
	struct flowsig_net *fn = container_of(table->data, struct flowsig_net, mark_mask);
	struct ctl_table copy = *table;
	unsigned int mask;
	int err;

	mutex_lock(&fn->lock);
	mask = fn->mark_mask;
	copy.data = &mask;
	err = proc_douintvec(&copy, write, buffer, len, pos);
	if (!err && mask != fn->mark_mask) {
		if (!mask)
			err = -EINVAL;
		else if (!list_empty(&fn->flows))
			err = -EBUSY;
		else
			WRITE_ONCE(fn->mark_mask, mask);
	}
	mutex_unlock(&fn->lock);
	return err;
}

int flowsig_sysctl_init(struct flowsig_net *fn)
{
	const struct ctl_table entries[] = {
		{
			.procname = "block_period_us",
			.data = &fn->block_period_us,
			.maxlen = sizeof(unsigned int),
			.mode = 0644,
			.proc_handler = proc_douintvec_minmax,
			.extra1 = &min_period,
			.extra2 = &max_period,
		}, {
			.procname = "block_size",
			.data = &fn->block_size,
			.maxlen = sizeof(unsigned int),
			.mode = 0644,
			.proc_handler = proc_douintvec_minmax,
			.extra1 = SYSCTL_ONE,
			.extra2 = &max_size,
		}, {
			.procname = "mark_mask",
			.data = &fn->mark_mask,
			.maxlen = sizeof(unsigned int),
			.mode = 0644,
			.proc_handler = mark_mask_handler,
		},
		{ }
	};
	struct ctl_table *table = kmemdup(entries, sizeof(entries), GFP_KERNEL);

	if (!table)
		return -ENOMEM;
	fn->block_period_us = FLOWSIG_DEFAULT_BLOCK_PERIOD_US;
	fn->block_size = FLOWSIG_DEFAULT_BLOCK_SIZE;
	fn->mark_mask = FLOWSIG_DEFAULT_MARK_MASK;
	fn->sysctl = register_net_sysctl_sz(fn->net, "net/flowsig", table, ARRAY_SIZE(entries) - 1);
	if (!fn->sysctl) {
		kfree(table);
		return -ENOMEM;
	}
	return 0;
}

void flowsig_sysctl_uninit(struct flowsig_net *fn)
{
	const struct ctl_table *table = fn->sysctl->ctl_table_arg;

	unregister_net_sysctl_table(fn->sysctl);
	kfree(table);
}
