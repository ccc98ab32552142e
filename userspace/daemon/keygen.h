/* SPDX-License-Identifier: GPL-2.0 */
/* Makes session keys, one at a time, in a thread beside the event loop. */
#ifndef FLOWSIG_DAEMON_KEYGEN_H
#define FLOWSIG_DAEMON_KEYGEN_H

#include "config/config.h"
#include "daemon/worker.h"
#include "proto/session/hors_keygen.h"

/* From start to finish, the fields after @busy belong to the thread. */
struct flowsig_keygen {
	struct flowsig_worker worker;
	bool busy;
	u64 slowest_chains;	/* nanoseconds */

	struct flowsig_session_config session_config;
	u32 generation;	/* of the kernel's clock, at the start */
	struct flowsig_key_source key;	/* eFFS */
	struct flowsig_chains chains;	/* TV-HORS */
	u64 took;	/* nanoseconds */
	int err;
};

int flowsig_keygen_init(struct flowsig_keygen *keygen);
/* A thread that is still busy is left to end with the process. */
void flowsig_keygen_uninit(struct flowsig_keygen *keygen);
int flowsig_keygen_start(struct flowsig_keygen *keygen,
			 const struct flowsig_session_config *session_config, u32 generation);
/* Call when the worker's descriptor is readable. */
int flowsig_keygen_finish(struct flowsig_keygen *keygen);
/* Wipes what is left of the result. */
void flowsig_keygen_discard(struct flowsig_keygen *keygen);

#endif
