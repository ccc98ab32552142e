// SPDX-License-Identifier: GPL-2.0
/* flowsig health */
#include "cli/health.h"

const struct flowsig_health *flowsig_health_examine(const struct flowsig_watch *watch)
{
	static struct flowsig_health health;

	memset(&health, 0, offsetof(struct flowsig_health, at));
	health.watch = watch;
	health.state = &watch->now;
	if (watch->now.streams.unknown)
		flowsig_error_set(&health.doubt, 0,
				  "the module is of an earlier release; load the new one");
	if (watch->now.streams.count >= FLOWSIG_MAX_COUNTED_STREAMS)
		flowsig_error_set(&health.doubt, 0,
				  "there are more streams than the module counts");
	flowsig_health_check_daemon(&health);
	for (size_t i = 0; i < watch->now.flows.count; i++)
		flowsig_health_check_flow(&health, &watch->now.flows.at[i]);
	return &health;
}

int flowsig_cli_health(const struct flowsig_call *call)
{
	const struct flowsig_health *health;
	struct flowsig_watch watch;
	int status = flowsig_watch_init(&watch);

	if (status)
		return status;
	health = flowsig_health_examine(&watch);
	/* Only the words for this cause need a sample. */
	if (health->counts[FLOWSIG_CAUSE_NOTHING_PASSES]) {
		status = flowsig_watch_run(&watch, FLOWSIG_WATCH_NS);
		health = status ? health : flowsig_health_examine(&watch);
	}
	if (!status && *health->doubt.text)
		status = flowsig_fail(health->count ? 0 : FLOWSIG_EXIT_USAGE, "not all checked: %s",
				      health->doubt.text);
	if (!status && call->json)
		status = flowsig_json_print(json_pack("{s:b, s:o}", "healthy", !health->count, "problems",
						      flowsig_health_json(health)));
	else if (!status && health->count)
		flowsig_health_print(health, "");
	else if (!status)
		puts("healthy");
	flowsig_watch_uninit(&watch);
	return status ?: health->count ? FLOWSIG_EXIT_FAILED : 0;
}
