// SPDX-License-Identifier: GPL-2.0
/*
 * Puts the flows and the nft table in place, and puts them back after a
 * firewall reload or a module reload. The table always goes first: it drops
 * what the module is not yet checking.
 */
#include <linux/genetlink.h>

#include "base/lock.h"
#include "daemon/daemon.h"
#include "daemon/reconcile.h"
#include "kernel/forwarding.h"

#define REPAIR_RETRY_US		USEC_PER_SEC
/* Each change to any nft table costs a dump of the flows, so their rate is capped. */
#define WATCH_INTERVAL_US	100000
#define WATCH_BURST		4

static int module_fail(const struct flowsig_daemon *daemon, int err)
{
	return flowsig_fail(err, "%s", flowsig_module_error(&daemon->module));
}

static int module_attach(struct flowsig_daemon *daemon)
{
	int err = flowsig_module_find(&daemon->module);

	return err ? module_fail(daemon, err) : flowsig_announcements_join(daemon);
}

static void roll_back(struct flowsig_daemon *daemon, const struct flowsig_flows *before, u32 mask)
{
	struct flowsig_flows now;

	if (flowsig_module_get_flows(&daemon->module, &now))
		return;
	if (!flowsig_reconcile(&daemon->module, &now, before))
		flowsig_guard_write(before, mask);
	flowsig_credentials_publish(daemon, &daemon->runtime.config);
	/* A sign flow that was deleted on the way has come back without its session. */
	if (daemon->started)
		flowsig_signers_update(daemon, &daemon->runtime, &now);
	flowsig_flows_uninit(&now);
}

static void warn_of_surroundings(const struct flowsig_config *config)
{
	struct flowsig_forwarding forwarding;

	flowsig_config_warn_of_ports(config);
	flowsig_forwarding_read(&forwarding);
	flowsig_forwarding_warn(&forwarding, &config->flows);
	flowsig_forwarding_uninit(&forwarding);
}

int flowsig_install_runtime(struct flowsig_daemon *daemon, struct flowsig_runtime *runtime)
{
	const struct flowsig_flows *wanted = &runtime->config.flows;
	int lock = flowsig_lock_changes(), err;
	struct flowsig_flows before = {}, interim = {};
	struct flowsig_runtime old;
	struct flowsig_info info;
	struct flowsig_error error;

	err = daemon->installed ? 0 : module_attach(daemon);
	if (err)
		goto out_unlock;
	err = flowsig_module_get_info(&daemon->module, &info) ?:
	      flowsig_module_get_flows(&daemon->module, &before);
	if (err) {
		module_fail(daemon, err);
		goto out_unlock;
	}
	if (info.no_fork_notice && !daemon->installed)
		flowsig_info("this kernel is not told when its virtual machine is cloned or restored; after that, run: rmmod flowsig && systemctl restart flowsig");
	err = flowsig_config_check_marks(&runtime->config, info.mark_mask, &error);
	if (err)
		flowsig_error("%s", error.text);
	else
		err = flowsig_handover_plan(&interim, &before, wanted) ?:
		      flowsig_guard_write(wanted, info.mark_mask);
	if (err)
		goto out_before;
	err = flowsig_reconcile(&daemon->module, &before, interim.count ? &interim : wanted) ?:
	      flowsig_credentials_publish(daemon, &runtime->config);
	if (err) {
		/* With no earlier flows to go back to, the new table stays and fails closed. */
		if (daemon->installed || before.count)
			roll_back(daemon, &before, info.mark_mask);
		goto out_before;
	}

	old = daemon->runtime;
	daemon->runtime = *runtime;
	*runtime = old;
	daemon->mark_mask = info.mark_mask;
	daemon->installed = true;
	daemon->handover_at = interim.count ? 1 : 0;
	daemon->pending = daemon->started ? "reloaded" : "ready";
	memset(&daemon->notices, 0, sizeof(daemon->notices));
	flowsig_known_refresh(daemon);
	flowsig_untils_explain(daemon);
	warn_of_surroundings(&daemon->runtime.config);
	flowsig_guard_remember(daemon);
	flowsig_authorities_update(daemon);
	flowsig_sessions_prune(daemon);
	flowsig_status_loaded(daemon);
	flowsig_signers_update(daemon, runtime, &before);
out_before:
	flowsig_flows_uninit(&interim);
	flowsig_flows_uninit(&before);
out_unlock:
	flowsig_unlock(lock);
	return err;
}

static void table_repair(struct flowsig_daemon *daemon)
{
	int lock = flowsig_lock_changes();

	flowsig_known_refresh(daemon);
	if (flowsig_guard_write(&daemon->known, daemon->mark_mask)) {
		sd_event_source_set_time_relative(daemon->repair_timer, REPAIR_RETRY_US);
		sd_event_source_set_enabled(daemon->repair_timer, SD_EVENT_ONESHOT);
	} else {
		flowsig_info("restored the nft table");
	}
	flowsig_unlock(lock);
}

static int on_repair_timer(sd_event_source *source, u64 time, void *context)
{
	table_repair(context);
	return 0;
}

static int on_nft(sd_event_source *source, int fd, u32 events, void *context)
{
	struct flowsig_daemon *daemon = context;

	/* A change that is not damage may be the work of "flowsig mode" or "flowsig flush". */
	if (flowsig_nft_watch_read(daemon->watch))
		table_repair(daemon);
	else
		flowsig_known_refresh(daemon);
	return 0;
}

static int reinstall(struct flowsig_daemon *daemon)
{
	struct flowsig_flows before;
	struct flowsig_info info;
	int err = module_attach(daemon);

	if (err)
		return err;
	err = flowsig_module_get_info(&daemon->module, &info) ?:
	      flowsig_module_get_flows(&daemon->module, &before);
	if (err)
		return module_fail(daemon, err);

	/* A new module starts with the default mask, whatever the old one had. */
	err = flowsig_guard_write(&daemon->known, info.mark_mask);
	if (!err) {
		daemon->mark_mask = info.mark_mask;
		err = flowsig_reconcile(&daemon->module, &before, &daemon->known) ?:
		      flowsig_credentials_publish(daemon, &daemon->runtime.config);
	}
	if (!err) {
		daemon->installed = true;
		daemon->pending = daemon->pending ?: "the module is back; flows reinstalled";
		flowsig_signers_update(daemon, NULL, &before);
	}
	flowsig_flows_uninit(&before);
	return err;
}

static void module_arrived(struct flowsig_daemon *daemon)
{
	int lock = flowsig_lock_changes();

	if (!daemon->installed && reinstall(daemon))
		flowsig_error("the flows are not installed; put that right, then send SIGHUP");
	flowsig_unlock(lock);
}

static void module_left(struct flowsig_daemon *daemon)
{
	daemon->module.family = 0;
	daemon->installed = false;
	flowsig_warn("the module was unloaded; until it is back, nothing is signed or verified");
}

static int read_family_event(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attrs[CTRL_ATTR_MAX + 1];
	struct flowsig_daemon *daemon = context;
	u8 command = flowsig_netlink_command(message);

	flowsig_netlink_parse(attrs, ARRAY_SIZE(attrs), message);
	if (strcmp(flowsig_attr_string(attrs[CTRL_ATTR_FAMILY_NAME]), FLOWSIG_GENL_NAME))
		return 0;
	if (command == CTRL_CMD_NEWFAMILY)
		module_arrived(daemon);
	else if (command == CTRL_CMD_DELFAMILY &&
		 flowsig_attr_number(attrs[CTRL_ATTR_FAMILY_ID]) == daemon->module.family)
		module_left(daemon);
	return 0;
}

static int skip_event(const struct nlmsghdr *message, void *context)
{
	return 0;
}

static int on_families(sd_event_source *source, int fd, u32 events, void *context)
{
	struct flowsig_daemon *daemon = context;
	struct flowsig_info info;

	if (flowsig_netlink_read_event(&daemon->families, read_family_event, daemon) != -ENOBUFS)
		return 0;
	/* Until its queue is empty, the socket loses further events without saying so. */
	while (!flowsig_netlink_read_event(&daemon->families, skip_event, NULL))
		continue;
	/* Events were lost, so ask. A module that is loaded again gets a new family number. */
	if (daemon->installed && flowsig_module_get_info(&daemon->module, &info) == -ENOPKG)
		module_left(daemon);
	module_arrived(daemon);
	return 0;
}

static int watch_init(struct flowsig_daemon *daemon)
{
	sd_event_source *source;
	int err;

	daemon->watch = flowsig_nft_watch_open();
	if (!daemon->watch)
		return -errno;
	err = sd_event_add_io(daemon->loop, &source, flowsig_nft_watch_fd(daemon->watch), EPOLLIN,
			      on_nft, daemon);
	if (err < 0)
		return err;
	err = sd_event_source_set_ratelimit(source, WATCH_INTERVAL_US, WATCH_BURST);
	if (err >= 0)
		err = sd_event_source_set_floating(source, true);
	sd_event_source_unref(source);
	if (err < 0)
		return err;
	return sd_event_add_time(daemon->loop, &daemon->repair_timer, CLOCK_MONOTONIC, U64_MAX, 0,
				 on_repair_timer, daemon);
}

int flowsig_install_init(struct flowsig_daemon *daemon)
{
	struct flowsig_netlink *families = &daemon->families;
	int err = flowsig_module_init(&daemon->module);

	if (err)
		return module_fail(daemon, err);
	/* The controller's group has the same number as its family, by the kernel's ABI. */
	err = flowsig_netlink_init(families) ?: flowsig_netlink_join(families, GENL_ID_CTRL);
	if (err) {
		flowsig_error("%s", families->error.text);
		goto err_uninit;
	}
	err = sd_event_add_io(daemon->loop, NULL, mnl_socket_get_fd(families->socket), EPOLLIN,
			      on_families, daemon);
	if (err >= 0)
		err = watch_init(daemon);
	if (err >= 0)
		return 0;
	flowsig_error("cannot watch the nft ruleset: %s",
		      err == -EPERM ? FLOWSIG_NEEDS_PRIVILEGE : strerror(-err));
err_uninit:
	flowsig_install_uninit(daemon);
	return err;
}

void flowsig_install_uninit(struct flowsig_daemon *daemon)
{
	sd_event_source_unref(daemon->repair_timer);
	flowsig_nft_watch_close(daemon->watch);
	flowsig_netlink_uninit(&daemon->families);
	flowsig_module_uninit(&daemon->module);
	flowsig_flows_uninit(&daemon->known);
}
