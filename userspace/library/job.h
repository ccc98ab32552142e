/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A signer's slow work. While it is lent it shares only the options, which never change. */
#ifndef FLOWSIG_LIBRARY_JOB_H
#define FLOWSIG_LIBRARY_JOB_H

#include "library/options.h"
#include "proto/control/publisher.h"
#include "proto/control/timesync.h"

struct flowsig_signer_session {
	struct flowsig_session_entry entry;
	struct flowsig_service_key service_key;
	u8 *secret;		/* of that, in locked memory */
	u64 boot_end;		/* its not_after on a clock that nobody can set back */
	bool has_drifted;
	struct flowsig_publisher publisher;
	struct flowsig_control_batch batch;
	u8 announcement[FLOWSIG_MAX_ANNOUNCEMENT];

	/* Time requests that are to share a signature, and the way back to each. */
	struct flowsig_answer answer;
	struct {
		struct flowsig_endpoints ends;
		u32 interface;
	} askers[FLOWSIG_TIME_BATCH];
};

void flowsig_signer_session_free(struct flowsig_signer_session *session);
/* Has a timed key compute the rows that it will need next. */
void flowsig_signer_session_prepare(struct flowsig_signer_session *session, u64 time);

/* A key is made in one job and dated in the next, so that a slow one shortens no session. */
enum flowsig_task {
	FLOWSIG_MAKE_KEY,
	FLOWSIG_OPEN_SESSION,	/* which evolves the identity too */
	FLOWSIG_EVOLVE,
};

struct flowsig_job {
	const struct flowsig_signer *signer;	/* only to tell whose it is */
	struct flowsig_options *options;
	struct flowsig_pubkey identity;
	struct flowsig_contact contact;

	/* Set when it is lent. */
	enum flowsig_task task;
	struct flowsig_clocks start;
	u64 held_time;		/* up to which the identity's periods may be erased */

	/* Kept from one task to the next. */
	bool has_key;
	struct flowsig_key_source key;
	struct flowsig_chains chains;
	struct flowsig_moment believed;
	u32 period;		/* of the identity's file */

	struct flowsig_signer_session *session;
	int err;
	struct flowsig_error error;
};

/* Wipes its key and its session. */
void flowsig_job_discard(struct flowsig_job *job);

#endif
