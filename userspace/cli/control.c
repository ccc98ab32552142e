// SPDX-License-Identifier: GPL-2.0
/*
 * flowsig mode, flowsig flush. Both change the kernel's flows before the nft
 * table. The module enforces by itself, so a flow is closed from the first step
 * of a switch to "enforce", and the daemon never rebuilds the table from flows
 * that are about to change.
 */
#include "base/lock.h"
#include "cli/commands.h"
#include "kernel/nft.h"

static int module_fail(const struct flowsig_module *module)
{
	return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", flowsig_module_error(module));
}

static int table_fail(int err)
{
	return flowsig_fail(FLOWSIG_EXIT_USAGE, "cannot change the nft table: %s",
			    err == -EPERM ? FLOWSIG_NEEDS_PRIVILEGE : strerror(-err));
}

static int mode_switch(struct flowsig_module *module, const char *name, enum flowsig_mode mode)
{
	struct flowsig_flows flows;
	struct flowsig_flow *flow;
	struct flowsig_info info;
	enum flowsig_mode was;
	int status = 0, err;

	if (flowsig_module_find(module) || flowsig_module_get_info(module, &info) ||
	    flowsig_module_get_flows(module, &flows))
		return module_fail(module);
	flow = flowsig_flows_find(&flows, name, FLOWSIG_VERIFY);
	if (!flow) {
		status = flowsig_fail(FLOWSIG_EXIT_USAGE,
				      "no verify flow is named '%s'; 'flowsig show' lists them",
				      name);
		goto out_flows;
	}
	if (flowsig_module_set_mode(module, name, mode)) {
		status = module_fail(module);
		goto out_flows;
	}

	was = flow->mode;
	flow->mode = mode;
	err = flowsig_nft_apply(flows.at, flows.count, info.mark_mask);
	if (err) {
		status = table_fail(err);
		if (flowsig_module_set_mode(module, name, was))
			module_fail(module);
	}
out_flows:
	flowsig_flows_uninit(&flows);
	return status;
}

int flowsig_cli_mode(const struct flowsig_call *call)
{
	const char *word = call->args[1];
	enum flowsig_mode mode = strcmp(word, "monitor") ? FLOWSIG_ENFORCE : FLOWSIG_MONITOR;
	struct flowsig_module module;
	int lock, status;

	if (strcmp(word, flowsig_mode_name(mode)))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "'%s' is not one of: enforce, monitor",
				    word);
	if (flowsig_module_init(&module))
		return module_fail(&module);
	lock = flowsig_lock_changes();
	status = mode_switch(&module, call->args[0], mode);
	flowsig_unlock(lock);
	flowsig_module_uninit(&module);
	return status;
}

int flowsig_cli_flush(const struct flowsig_call *call)
{
	struct flowsig_module module;
	int lock, status, err;

	if (flowsig_module_init(&module))
		return module_fail(&module);
	lock = flowsig_lock_changes();
	err = flowsig_module_find(&module) ?: flowsig_module_flush(&module);
	if (err && err != -ENOPKG) {
		status = module_fail(&module);
	} else {
		err = flowsig_nft_remove();
		status = err ? table_fail(err) : 0;
	}
	flowsig_unlock(lock);
	flowsig_module_uninit(&module);
	return status;
}
