// SPDX-License-Identifier: GPL-2.0
/* flowsig show */
#include "cli/health.h"

static int show_json(const struct flowsig_watch *watch, const char *only)
{
	json_t *state = flowsig_state_json(&watch->now, only);

	if (!json_object_set_new(state, "problems",
				 flowsig_health_json(flowsig_health_examine(watch))))
		return flowsig_json_print(state);
	json_decref(state);
	return flowsig_json_print(NULL);
}

static int show_text(struct flowsig_watch *watch, const char *only)
{
	const struct flowsig_health *health;
	int status = flowsig_watch_run(watch, watch->now.flows.count ? FLOWSIG_WATCH_NS : 0);

	if (status)
		return status;
	flowsig_watch_print(watch, only);
	health = flowsig_health_examine(watch);
	if (health->count || *health->doubt.text)
		puts("\nhealth");
	flowsig_health_print(health, "  ");
	if (*health->doubt.text)
		printf("  not all checked: %s\n", health->doubt.text);
	return 0;
}

int flowsig_cli_show(const struct flowsig_call *call)
{
	const char *only = call->args[0];
	struct flowsig_watch watch;
	int status = flowsig_watch_init(&watch);

	if (status)
		return status;
	if (only && !flowsig_flows_find(&watch.now.flows, only, FLOWSIG_SIGN) &&
	    !flowsig_flows_find(&watch.now.flows, only, FLOWSIG_VERIFY))
		status = flowsig_fail(FLOWSIG_EXIT_USAGE, "there is no flow " FLOWSIG_QUOTED, only);
	else
		status = call->json ? show_json(&watch, only) : show_text(&watch, only);
	flowsig_watch_uninit(&watch);
	return status;
}
