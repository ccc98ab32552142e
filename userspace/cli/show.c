// SPDX-License-Identifier: GPL-2.0
/* flowsig show */
#include "cli/watch.h"

/* Long enough to hear two announcements at their default interval. */
#define WATCH_NS (600 * NSEC_PER_MSEC)

int flowsig_cli_show(const struct flowsig_call *call)
{
	struct flowsig_watch watch;
	int status = flowsig_watch_init(&watch);

	if (status)
		return status;
	if (call->json) {
		status = flowsig_json_print(flowsig_state_json(&watch.now));
	} else {
		status = flowsig_watch_run(&watch, watch.now.flows.count ? WATCH_NS : 0);
		if (!status)
			flowsig_watch_print(&watch);
	}
	flowsig_watch_uninit(&watch);
	return status;
}
