/* SPDX-License-Identifier: GPL-2.0 */
/* The sessions that the daemon has loaded, and the keys that they share. */
#ifndef FLOWSIG_SESSION_H
#define FLOWSIG_SESSION_H

#include "flow.h"

/* Readers use a session under RCU. The fields without a note are constant. */
struct flowsig_loaded {
	struct flowsig_session core;
	u64 serial;		/* rises with each session that the namespace loads */
	u8 identity[FLOWSIG_HASH_LEN];
	struct flowsig_range groups[FLOWSIG_MAX_SESSION_GROUPS];
	unsigned int group_count;
	struct flowsig_shared_key *shared_key;
	struct list_head link;	/* in order of serial, or among the retired */

	/* Verifying. */
	struct hlist_node by_id;
	u64 horizon;
	u64 forgotten;		/* the latest time in a window that was evicted */
	unsigned long used;	/* jiffies, at the last packet verified */

	/* Signing. */
	struct flowsig_flow *flow;
	u64 starts;		/* monotonic */
	size_t announcement_len;
	u8 announcement[];
};

int flowsig_sessions_init(struct flowsig_net *fn);
void flowsig_sessions_uninit(struct flowsig_net *fn);

/* The serial of the last session that flowsig_session_find() is sure to see. */
u64 flowsig_sessions_epoch(struct flowsig_net *fn);
/* A verifying session. */
struct flowsig_loaded *flowsig_session_find(struct flowsig_net *fn, const u8 *id);
/* The session that @flow signs with at these times, if any. */
struct flowsig_loaded *flowsig_session_pick(struct flowsig_flow *flow, u64 monotonic, u64 now);

/* The rest need fn->lock. */

/*
 * Gives @session its key and loads it: to sign with if it has a flow, otherwise
 * to verify with. Takes over @session, which came from kmalloc(), in any case.
 */
int flowsig_session_add(struct flowsig_net *fn, struct flowsig_loaded *session,
			const struct flowsig_signature *signature,
			const struct flowsig_key_source *source, struct netlink_ext_ack *extack);
void flowsig_session_delete(struct flowsig_net *fn, struct flowsig_loaded *session);
/* Ends the signing sessions of @flow. */
void flowsig_sessions_retire(struct flowsig_flow *flow);
void flowsig_sessions_flush(struct flowsig_net *fn);
/* Returns whether any session is left. */
bool flowsig_sessions_sweep(struct flowsig_net *fn);
struct list_head *flowsig_sessions_list(struct flowsig_net *fn);

#endif
