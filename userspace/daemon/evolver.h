/* SPDX-License-Identifier: GPL-2.0 */
/* Keeps every identity in the period that the clock names. */
#ifndef FLOWSIG_DAEMON_EVOLVER_H
#define FLOWSIG_DAEMON_EVOLVER_H

#include <systemd/sd-event.h>

#include "daemon/runtime.h"
#include "daemon/worker.h"
#include "kernel/ahead.h"
#include "proto/identity/evolution.h"
#include "proto/identity/trial.h"

struct flowsig_daemon;

struct flowsig_evolver {
	const char *state;	/* the directory of records */
	sd_event_source *timer;
	struct flowsig_worker worker;
	void (*run)(struct flowsig_daemon *daemon);
	bool busy;
	size_t turn;		/* the identity that gets the thread first */
	struct flowsig_trial trial, saved_trial;
	struct flowsig_aheads published;

	/*
	 * The thread's while @busy. It opens the file anew, and so shares nothing with the
	 * config.
	 */
	struct flowsig_evolver_job {
		char *path;
		struct flowsig_pubkey key;
		struct flowsig_evolution evolution;

		struct flowsig_identity *evolved;	/* NULL on failure */
		int err;
		struct flowsig_error error;
	} job;
};

/* @run is called when a job ends or a period does, and must call flowsig_evolver_run(). */
int flowsig_evolver_init(struct flowsig_daemon *daemon, void (*run)(struct flowsig_daemon *daemon));
/* A thread that is still busy is left to end with the process, which a file survives. */
void flowsig_evolver_uninit(struct flowsig_evolver *evolver);
/* Brings the standing of each identity up to date, and starts what work there is. */
void flowsig_evolver_run(struct flowsig_daemon *daemon);
/* The identity or its copy, whichever is to sign now. */
const struct flowsig_identity *flowsig_evolver_identity(const struct flowsig_identity_state *state);
/* Carries what is known of each identity across a reload. */
void flowsig_evolver_inherit(struct flowsig_runtime *runtime, const struct flowsig_runtime *old);

#endif
