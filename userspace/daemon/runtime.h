/* SPDX-License-Identifier: GPL-2.0 */
/* A config with all that running it takes, gathered before anything is changed. */
#ifndef FLOWSIG_DAEMON_RUNTIME_H
#define FLOWSIG_DAEMON_RUNTIME_H

#include "config/config.h"
#include "kernel/module.h"

#define FLOWSIG_NEVER U64_MAX

/* Where a sign flow stands in its run of sessions. */
struct flowsig_schedule {
	u64 due;	/* when the next session is to be made; on the wall clock */
	u32 lead_us;	/* how long that one is to wait before it takes over */
	bool awaited;	/* none has been made yet under these settings */
	bool failing;
};

/* An identity file that sign flows name, and how it stands with the clock; see evolver.c. */
struct flowsig_identity_state {
	struct flowsig_identity *identity;
	struct flowsig_identity *copy;	/* signs instead while the clock is on trial, or NULL */
	bool behind;		/* it signs nothing until the evolver's thread has been at it */
	int trouble;		/* why it cannot sign, as logged; 0 if it can, or soon will */

	struct flowsig_moment believed;
	s64 known;		/* an offset that needs no trial; set with @believed */
	u32 reached;		/* the highest period seen, whatever the file holds now */
	bool checked;		/* file and record are known to have come to @checked_period */
	u32 checked_period;
	bool record_failing;
	int job_err;
	struct flowsig_error job_error;
	u64 retry_at;		/* these two are on CLOCK_BOOTTIME */
	u64 remind_at;
};

struct flowsig_signer {
	const struct flowsig_flow *flow;
	const struct flowsig_section *section;
	struct flowsig_identity_state *identity_state;
	struct flowsig_schedule schedule;
};

struct flowsig_runtime {
	struct flowsig_config config;
	struct flowsig_signer *signers;
	size_t signer_count;
	struct flowsig_identity_state *identity_states;
	size_t identity_state_count;
	struct flowsig_trust_store trust;
};

/* Reads the config. */
int flowsig_runtime_init(struct flowsig_runtime *runtime, const char *path,
			 struct flowsig_error *error);
/* Opens its identities and fills in the rest. A failure leaves the config. */
int flowsig_runtime_gather(struct flowsig_runtime *runtime, struct flowsig_error *error);
void flowsig_runtime_uninit(struct flowsig_runtime *runtime);

#endif
