/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps every identity in the period that the clock names. */
#ifndef FLOWSIG_DAEMON_EVOLVER_H
#define FLOWSIG_DAEMON_EVOLVER_H

#include <systemd/sd-event.h>

#include "daemon/plan.h"
#include "daemon/worker.h"

struct flowsig_daemon;

struct flowsig_evolver {
	const char *state;	/* the directory of records */
	sd_event_source *timer;
	struct flowsig_worker worker;
	bool busy;
	size_t turn;		/* the identity that gets the thread first */

	/* The thread's while @busy. It opens the file anew, and so shares nothing with the plan. */
	struct flowsig_evolution {
		char *path;
		struct flowsig_pubkey key;
		u32 period;

		struct flowsig_identity *evolved;	/* NULL on failure */
		bool was_restored;
		int err, record_err;
		struct flowsig_why why, record_why;
	} job;
};

int flowsig_evolver_init(struct flowsig_daemon *daemon);
/* A thread that is still busy is left to end with the process, which a file survives. */
void flowsig_evolver_uninit(struct flowsig_evolver *evolver);
/* Brings the standing of each identity up to date, and starts what work there is. */
void flowsig_evolver_run(struct flowsig_daemon *daemon);
/* Carries what is known of each identity across a reload. */
void flowsig_evolver_inherit(struct flowsig_plan *plan, const struct flowsig_plan *old);

#endif
