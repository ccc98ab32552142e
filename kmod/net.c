// SPDX-License-Identifier: GPL-2.0
/* The life of the module's state in each network namespace. */
#include <linux/slab.h>

#include "rx.h"
#include "rx_stream.h"
#include "session.h"
#include "stream_stats.h"
#include "tx.h"
#include "tx_stream.h"
#include "workspace.h"

#define SWEEP_INTERVAL	(HZ / 2)
#define STAGE_IDLE_TIME	(10 * HZ)

void flowsig_stage_clear(struct flowsig_stage *stage)
{
	kvfree_sensitive(stage->data, stage->size);
	*stage = (struct flowsig_stage){ };
}

/* Wipes an abandoned upload. Returns whether one is still going on. */
static bool stage_sweep(struct flowsig_stage *stage)
{
	if (stage->data && time_is_before_jiffies(stage->touched + STAGE_IDLE_TIME))
		flowsig_stage_clear(stage);
	return stage->data;
}

/* Forgets what has expired, for as long as there is anything that can. */
static void sweep(struct work_struct *work)
{
	struct flowsig_net *fn = container_of(work, struct flowsig_net, sweep.work);
	bool busy;

	mutex_lock(&fn->lock);
	busy = !list_empty(&fn->flows);
	busy |= flowsig_tx_sweep(fn);
	busy |= flowsig_rx_table_sweep(fn);
	busy |= flowsig_sessions_sweep(fn);
	busy |= flowsig_stream_stats_sweep(fn);
	busy |= stage_sweep(&fn->stage);
	mutex_unlock(&fn->lock);
	if (busy)
		queue_delayed_work(system_power_efficient_wq, &fn->sweep, SWEEP_INTERVAL);
}

static int tables_init(struct flowsig_net *fn)
{
	fn->intake = kvzalloc(sizeof(*fn->intake), GFP_KERNEL_ACCOUNT);
	if (!fn->intake)
		return -ENOMEM;
	if (flowsig_sessions_init(fn))
		goto err_intake;
	if (flowsig_tx_table_init(fn))
		goto err_sessions;
	if (flowsig_rx_table_init(fn))
		goto err_senders;
	if (flowsig_rx_init(fn))
		goto err_receivers;
	if (flowsig_stream_stats_init(fn))
		goto err_shards;
	fn->prepared = true;
	return 0;

err_shards:
	flowsig_rx_uninit(fn);
err_receivers:
	flowsig_rx_table_uninit(fn);
err_senders:
	flowsig_tx_table_uninit(fn);
err_sessions:
	flowsig_sessions_uninit(fn);
err_intake:
	kvfree(fn->intake);
	return -ENOMEM;
}

int flowsig_net_prepare(struct flowsig_net *fn)
{
	lockdep_assert_held(&fn->lock);
	flowsig_memcg_adopt(fn);
	if (!fn->prepared && tables_init(fn))
		return -ENOMEM;
	queue_delayed_work(system_power_efficient_wq, &fn->sweep, SWEEP_INTERVAL);
	return 0;
}

void flowsig_net_flush(struct flowsig_net *fn)
{
	lockdep_assert_held(&fn->lock);
	if (!fn->prepared)
		return;
	flowsig_flows_flush(fn);
	flowsig_sessions_flush(fn);
	flowsig_stage_clear(&fn->stage);
}

static int net_init(struct net *net)
{
	struct flowsig_net *fn = flowsig_net(net);
	int err;

	fn->net = net;
	mutex_init(&fn->lock);
	spin_lock_init(&fn->intake_lock);
	INIT_LIST_HEAD(&fn->flows);
	INIT_DELAYED_WORK(&fn->sweep, sweep);
	fn->stats = alloc_percpu(struct flowsig_net_stats);
	if (!fn->stats)
		return -ENOMEM;
	err = flowsig_sysctl_init(fn);
	if (err)
		free_percpu(fn->stats);
	return err;
}

/*
 * Netlink cannot reach the namespace any more: either it has no sockets, or the
 * family is gone. Flushing removes the hooks and lets go of every packet, which
 * must happen before conntrack's exit waits for the entries that they hold.
 */
static void net_pre_exit(struct net *net)
{
	struct flowsig_net *fn = flowsig_net(net);

	flowsig_sysctl_uninit(fn);
	mutex_lock(&fn->lock);
	flowsig_net_flush(fn);
	mutex_unlock(&fn->lock);
	cancel_delayed_work_sync(&fn->sweep);
}

/* A grace period has passed since net_pre_exit(), so no hook is still running. */
static void net_exit(struct net *net)
{
	struct flowsig_net *fn = flowsig_net(net);

	if (fn->prepared) {
		flowsig_stream_stats_uninit(fn);
		flowsig_rx_uninit(fn);
		flowsig_rx_table_uninit(fn);
		flowsig_tx_table_uninit(fn);
		flowsig_sessions_uninit(fn);
		kvfree(fn->intake);
	}
	flowsig_memcg_uninit(fn);
	free_percpu(fn->stats);
	mutex_destroy(&fn->lock);
}

static struct pernet_operations net_ops = {
	.init = net_init,
	.pre_exit = net_pre_exit,
	.exit = net_exit,
	.id = &flowsig_net_id,
	.size = sizeof(struct flowsig_net),
};

int flowsig_nets_init(void)
{
	return register_pernet_subsys(&net_ops);
}

void flowsig_nets_uninit(void)
{
	unregister_pernet_subsys(&net_ops);
}
