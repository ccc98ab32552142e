// SPDX-License-Identifier: GPL-2.0
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>

#include "clock.h"
#include "fragments.h"
#include "held.h"
#include "netlink.h"
#include "rx_batch.h"
#include "version.h"
#include "workspace.h"

static int __init flowsig_init(void)
{
	int err;

	err = flowsig_platform_init();
	if (err)
		return err;
	err = flowsig_tuning_init();
	if (err)
		goto err_platform;
	err = flowsig_workspaces_init();
	if (err)
		goto err_platform;
	err = flowsig_held_init();
	if (err)
		goto err_workspaces;
	err = flowsig_rx_batches_init();
	if (err)
		goto err_held;
	err = flowsig_fragments_init();
	if (err)
		goto err_batches;
	err = flowsig_clock_init();
	if (err)
		goto err_fragments;
	err = flowsig_nets_init();
	if (err)
		goto err_clock;
	err = flowsig_netlink_init();
	if (err)
		goto err_pernet;
	return 0;

err_pernet:
	flowsig_nets_uninit();
err_clock:
	flowsig_clock_uninit();
err_fragments:
	flowsig_fragments_uninit();
err_batches:
	flowsig_rx_batches_uninit();
err_held:
	flowsig_held_uninit();
err_workspaces:
	flowsig_workspaces_uninit();
err_platform:
	flowsig_platform_uninit();
	return err;
}

static void __exit flowsig_exit(void)
{
	flowsig_netlink_uninit();
	flowsig_nets_uninit();
	flowsig_clock_uninit();
	flowsig_fragments_uninit();
	flowsig_rx_batches_uninit();
	flowsig_held_uninit();
	flowsig_workspaces_uninit();
	flowsig_platform_uninit();
}

module_init(flowsig_init);
module_exit(flowsig_exit);
MODULE_LICENSE("GPL");
MODULE_DESCRIPTION("Source authentication for UDP multicast");
MODULE_VERSION(FLOWSIG_VERSION);
MODULE_SOFTDEP("pre: nf_defrag_ipv6");
