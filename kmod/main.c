// SPDX-License-Identifier: GPL-2.0
/* The life of the module, and of its state in each network namespace. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <net/genetlink.h>

#include "backlog.h"
#include "clock.h"
#include "flow.h"
#include "held.h"
#include "hooks.h"
#include "netlink.h"
#include "receive_stream.h"
#include "send_stream.h"
#include "session.h"
#include "version.h"

#define SWEEP_INTERVAL (HZ / 2)

unsigned int flowsig_net_id __read_mostly;

/* Forgets what has expired, for as long as there is anything that can. */
static void sweep(struct work_struct *work)
{
	struct flowsig_net *fn = container_of(work, struct flowsig_net, sweep.work);
	bool busy;

	mutex_lock(&fn->lock);
	busy = !list_empty(&fn->flows);
	busy |= flowsig_send_table_sweep(fn);
	busy |= flowsig_receive_table_sweep(fn);
	busy |= flowsig_sessions_sweep(fn);
	busy |= flowsig_stage_sweep(&fn->stage);
	mutex_unlock(&fn->lock);
	if (busy)
		queue_delayed_work(system_power_efficient_wq, &fn->sweep, SWEEP_INTERVAL);
}

static int tables_init(struct flowsig_net *fn)
{
	fn->expected = kvzalloc(sizeof(*fn->expected), GFP_KERNEL);
	if (!fn->expected)
		return -ENOMEM;
	if (flowsig_sessions_init(fn))
		goto err_expected;
	if (flowsig_send_table_init(fn))
		goto err_sessions;
	if (flowsig_receive_table_init(fn))
		goto err_senders;
	if (flowsig_backlog_init(fn))
		goto err_receivers;
	fn->prepared = true;
	return 0;

err_receivers:
	flowsig_receive_table_uninit(fn);
err_senders:
	flowsig_send_table_uninit(fn);
err_sessions:
	flowsig_sessions_uninit(fn);
err_expected:
	kvfree(fn->expected);
	return -ENOMEM;
}

int flowsig_net_prepare(struct flowsig_net *fn)
{
	lockdep_assert_held(&fn->lock);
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

static int __net_init net_init(struct net *net)
{
	struct flowsig_net *fn = flowsig_net(net);
	int err;

	fn->net = net;
	mutex_init(&fn->lock);
	spin_lock_init(&fn->event_lock);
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
static void __net_exit net_pre_exit(struct net *net)
{
	struct flowsig_net *fn = flowsig_net(net);

	flowsig_sysctl_uninit(fn);
	mutex_lock(&fn->lock);
	flowsig_net_flush(fn);
	mutex_unlock(&fn->lock);
	cancel_delayed_work_sync(&fn->sweep);
}

/* A grace period has passed since net_pre_exit(), so no hook is still running. */
static void __net_exit net_exit(struct net *net)
{
	struct flowsig_net *fn = flowsig_net(net);

	if (fn->prepared) {
		flowsig_backlog_uninit(fn);
		flowsig_receive_table_uninit(fn);
		flowsig_send_table_uninit(fn);
		flowsig_sessions_uninit(fn);
		kvfree(fn->expected);
	}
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

static int __init flowsig_init(void)
{
	int err;

	err = flowsig_platform_init();
	if (err)
		return err;
	err = flowsig_tuning_init();
	if (err)
		goto err_platform;
	err = flowsig_held_init();
	if (err)
		goto err_platform;
	err = flowsig_hooks_init();
	if (err)
		goto err_held;
	err = flowsig_clock_init();
	if (err)
		goto err_hooks;
	err = register_pernet_subsys(&net_ops);
	if (err)
		goto err_clock;
	err = flowsig_netlink_init();
	if (err)
		goto err_pernet;
	return 0;

err_pernet:
	unregister_pernet_subsys(&net_ops);
err_clock:
	flowsig_clock_uninit();
err_hooks:
	flowsig_hooks_uninit();
err_held:
	flowsig_held_uninit();
err_platform:
	flowsig_platform_uninit();
	return err;
}

static void __exit flowsig_exit(void)
{
	flowsig_netlink_uninit();
	unregister_pernet_subsys(&net_ops);
	flowsig_clock_uninit();
	flowsig_hooks_uninit();
	flowsig_held_uninit();
	flowsig_platform_uninit();
}

module_init(flowsig_init);
module_exit(flowsig_exit);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("Source authentication for UDP multicast");
MODULE_VERSION(FLOWSIG_VERSION);
MODULE_SOFTDEP("pre: nf_defrag_ipv6");
