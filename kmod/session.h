/* SPDX-License-Identifier: GPL-2.0 */
/* The sessions that the daemon has loaded. */
#ifndef FLOWSIG_SESSION_H
#define FLOWSIG_SESSION_H

#include "clock.h"
#include "flow.h"
#include "subject.h"

/* Readers use a session under RCU. The fields without a note are constant. */
struct flowsig_net_session {
	struct flowsig_session_entry entry;	/* its pointers are replaced under fn->lock */
	struct flowsig_shared_key *shared_key;
	struct list_head link;	/* in order of serial, or among the retired */
	u32 clock_generation;	/* if the session rests on the raw clock */

	/* With a timed signature. */
	spinlock_t key_lock;	/* covers the key, and what goes with it in the entry */
	u8 public_key[64];
	size_t public_len;

	/* Verifying. */
	struct hlist_node by_id;
	u64 used;		/* monotonic, at the last signature that held */
	bool has_verified;	/* set with that */
	spinlock_t source_lock;	/* covers the next */
	u8 source[16];		/* of the last signature verified; zero before the first */
	enum flowsig_sync sync;	/* changed under fn->lock */

	/* Signing. */
	struct flowsig_net_flow *flow;
	u64 ends;		/* on the boot clock, which nobody can set back */
	struct delayed_work prepare;
	u8 announcement[];
};

int flowsig_sessions_init(struct flowsig_net *fn);
void flowsig_sessions_uninit(struct flowsig_net *fn);

/* Rises once a verifying session has been loaded, or has become more usable. */
u64 flowsig_sessions_generation(struct flowsig_net *fn);
/* A sign flow's two sessions, each NULL unless it is usable. */
void flowsig_sessions_of(struct flowsig_net_flow *flow, struct flowsig_session_entry **session,
			 struct flowsig_session_entry **successor);

/* The rest need fn->lock. If the generation has risen after one, wake the receive queues. */

/* Whether a signing session is the one that its flow signs with now. */
bool flowsig_session_signs(const struct flowsig_net_session *session);
/* For a stream that is about to be evicted. Returns false if it must stay, for want of memory. */
bool flowsig_sessions_forget(struct flowsig_net *fn, const struct flowsig_rx_stream *stream);

/*
 * Gives @session its key and loads it: to sign with if it has a flow, otherwise
 * to verify with, and then it has a subject.
 * Takes over @session, which came from kmalloc(), in any case.
 */
int flowsig_session_add(struct flowsig_net *fn, struct flowsig_net_session *session,
			const struct flowsig_signature *signature,
			const struct flowsig_key_source *source, struct netlink_ext_ack *extack);
/* A signing or a verifying session, by its whole hash. */
struct flowsig_net_session *flowsig_session_by_hash(struct flowsig_net *fn, const u8 *hash,
						    enum flowsig_direction direction);
int flowsig_session_publish(struct flowsig_net *fn, struct flowsig_net_session *session,
			    const u8 *messages, unsigned int count, size_t len, u64 gap);
int flowsig_session_checkpoint(struct flowsig_net *fn, struct flowsig_net_session *session,
			       const u8 *checkpoint, size_t len);
int flowsig_session_set_bound(struct flowsig_net *fn, struct flowsig_net_session *session,
			      const struct flowsig_bound *bound);
void flowsig_session_delete(struct flowsig_net *fn, struct flowsig_net_session *session);
/* Ends the signing sessions of @flow. */
void flowsig_sessions_retire(struct flowsig_net_flow *flow);
void flowsig_sessions_flush(struct flowsig_net *fn);
/* Returns whether any session is left. */
bool flowsig_sessions_sweep(struct flowsig_net *fn);
struct list_head *flowsig_sessions_list(struct flowsig_net *fn);
struct flowsig_net_subjects *flowsig_sessions_subjects(struct flowsig_net *fn);

#endif
