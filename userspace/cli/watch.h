/* SPDX-License-Identifier: GPL-2.0 */
/* The module's state at two moments, and the announcements heard in between. */
#ifndef FLOWSIG_CLI_WATCH_H
#define FLOWSIG_CLI_WATCH_H

#include "cli/state.h"
#include "proto/diagnosis.h"

#define FLOWSIG_MAX_HEARD 64
/* Long enough to hear two announcements at their default interval. */
#define FLOWSIG_WATCH_NS (600 * NSEC_PER_MSEC)

struct flowsig_watch {
	struct flowsig_module module;
	struct flowsig_netlink events;
	bool listening;
	struct flowsig_state before;
	struct flowsig_state now;
	struct flowsig_heard heard[FLOWSIG_MAX_HEARD];	/* and those that the daemon remembers */
	size_t heard_count;
};

/* These two return an exit status, and have logged any failure. The first fills in @now. */
int flowsig_watch_init(struct flowsig_watch *watch);
/* Makes @now into @before, listens for @ns, and reads the state again. */
int flowsig_watch_run(struct flowsig_watch *watch, u64 ns);
void flowsig_watch_uninit(struct flowsig_watch *watch);

/* How far each counter of @flow, which is one of @now, has risen since @before. */
void flowsig_watch_gains(const struct flowsig_watch *watch, const struct flowsig_flow *flow,
			 u64 gains[FLOWSIG_COUNTER_COUNT]);
/* The flows with the name @only, in full; or all, with long lists cut short. */
void flowsig_watch_print(const struct flowsig_watch *watch, const char *only);

#endif
