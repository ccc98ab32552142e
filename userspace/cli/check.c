// SPDX-License-Identifier: GPL-2.0
/* flowsig check. Its output is itself a config, with remarks as comments. */
#include "cli/commands.h"
#include "lib/config.h"

static int check_identities(const struct flowsig_config *config)
{
	for (size_t i = 0; i < config->flows.count; i++) {
		struct flowsig_identity *identity;
		struct flowsig_why why;
		int err;

		if (config->flows.at[i].direction != FLOWSIG_SIGN)
			continue;
		err = flowsig_config_open_identity(config, i, &identity, &why);
		if (!err)
			flowsig_identity_close(identity);
		else if (err == -EACCES)
			flowsig_warn("%s; the identity is not checked", why.text);
		else
			return flowsig_fail(err, "%s", why.text);
	}
	return 0;
}

static bool repeats_ports(const struct flowsig_flow *flow, size_t at)
{
	for (size_t i = 0; i < at; i++)
		if (flow->groups[i].port_min == flow->groups[at].port_min &&
		    flow->groups[i].port_max == flow->groups[at].port_max)
			return true;
	return false;
}

static void explain_port_guard(const struct flowsig_flow *flow)
{
	if (!flow->port_guard) {
		puts("# No port guard: a socket bound to the wildcard address also gets unsigned\n"
		     "# unicast, broadcast and other groups on its port.");
		return;
	}
	printf("# The port guard %s UDP, over IPv4 and IPv6, to port",
	       flow->mode == FLOWSIG_ENFORCE ? "blocks" : "would block");
	for (size_t i = 0; i < flow->group_count; i++)
		if (!repeats_ports(flow, i))
			printf("%s %s", i ? "," : "", flowsig_ports_text(&flow->groups[i]).s);
	puts("\n# at every address that no verify flow covers: unicast, broadcast and other groups.");
	for (size_t i = 0; i < flow->allow_count; i++)
		printf("# It lets through %s.\n", flowsig_range_text(&flow->allow[i]).s);
}

static void explain(const struct flowsig_flow *flow)
{
	if (flow->direction == FLOWSIG_SIGN) {
		if (!flow->block_period_us)
			puts("# block_period follows the sysctl net.flowsig.block_period_us.");
		if (!flow->block_size)
			puts("# block_size follows the sysctl net.flowsig.block_size.");
		if (flow->mark)
			puts("# Your own rules must set this mark: what they miss leaves unsigned.");
		return;
	}
	if (flow->mode == FLOWSIG_MONITOR)
		puts("# Monitor mode counts, but drops nothing.");
	if (flow->mark)
		puts("# This flow is only as closed as your own rules: what they do not mark is\n"
		     "# delivered unchecked, and it has no port guard.");
	else
		explain_port_guard(flow);
}

int flowsig_cli_check(const struct flowsig_call *call)
{
	struct flowsig_config config;
	struct flowsig_why why;
	int err;

	if (flowsig_config_load(&config, call->args[0], &why))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", why.text);
	err = check_identities(&config);
	if (err)
		goto out_config;

	/* The host that is to run this config may have another mask. */
	if (flowsig_config_check_marks(&config, FLOWSIG_DEFAULT_MARK_MASK, &why))
		flowsig_warn("%s, unless that sysctl is changed first", why.text);
	if (!config.flows.count)
		puts("# No flows: flowsigd would remove any that are installed.");
	for (size_t i = 0; i < config.flows.count; i++) {
		if (i)
			putchar('\n');
		flowsig_config_print(&config, i, stdout);
		explain(&config.flows.at[i]);
	}
out_config:
	flowsig_config_uninit(&config);
	return err ? FLOWSIG_EXIT_USAGE : 0;
}
