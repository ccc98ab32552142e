/* SPDX-License-Identifier: GPL-2.0 */
/* The sessions that the daemon has loaded. */
#ifndef FLOWSIG_SESSION_H
#define FLOWSIG_SESSION_H

#include "clock.h"
#include "core/base/parts.h"
#include "flow.h"

/* Control messages, all of one length, for each of a session's streams to send once. */
struct flowsig_bulletin {
	struct rcu_head rcu;
	u64 serial;
	u64 gap;
	unsigned int count;
	size_t len;
	u64 digests[FLOWSIG_MAX_PIECES];
	u8 messages[];
};

struct flowsig_held_bound {
	struct rcu_head rcu;
	struct flowsig_bound bound;
};

/* Readers use a session under RCU. The fields without a note are constant. */
struct flowsig_net_session {
	struct flowsig_session core;
	u64 serial;		/* rises with each session that the namespace loads */
	u8 identity[FLOWSIG_HASH_LEN];
	struct flowsig_range groups[FLOWSIG_MAX_SESSION_GROUPS];
	unsigned int group_count;
	u16 modulus;
	struct flowsig_shared_key *shared_key;
	struct list_head link;	/* in order of serial, or among the retired */
	u32 generation;		/* of the raw clock, if the session rests on it */

	/* With a timed signature. */
	spinlock_t key_lock;	/* covers the key and the next */
	u32 newest_list;	/* see flowsig_digests_verify() */
	u8 public_key[64];
	size_t public_len;

	/* Verifying. */
	struct hlist_node by_id;
	u64 horizon;
	u64 forgotten;		/* the latest time in a window that was evicted */
	unsigned long used;	/* jiffies, at the last signature that held */
	bool has_verified;	/* set with that */
	spinlock_t source_lock;	/* covers the next */
	u8 source[16];		/* of the last signature verified; zero before the first */
	u64 news;		/* the epoch in which it last became more usable */
	bool wanted;		/* a packet waits for that to happen again */
	bool synced;		/* its times are judged by @bound */
	u32 clock_error_us;	/* otherwise, for a timed signature; 0 if not stated */
	struct flowsig_held_bound __rcu *bound;	/* replaced under fn->lock */
	enum flowsig_sync sync;			/* likewise */
	unsigned long reported;	/* jiffies, when the daemon last got its announcement */

	/* Signing. */
	struct flowsig_net_flow *flow;
	u64 starts;		/* monotonic */
	u64 ends;		/* on the boot clock, which nobody can set back */
	u64 raw_origin;		/* the raw clock at not_before */
	struct delayed_work prepare;
	bool prepared;		/* set once, by @prepare */
	struct flowsig_bulletin __rcu *bulletin;	/* replaced under fn->lock */
	struct flowsig_parts parts;
	size_t announcement_len;
	u8 announcement[];
};

static inline const struct flowsig_timed *flowsig_session_timed(const struct flowsig_net_session *session)
{
	return session->core.key->ops->timed;
}

/* Around each use of the key, with bottom halves off. Sparse cannot follow the condition. */
static inline void flowsig_session_lock(struct flowsig_net_session *session)
{
	if (flowsig_session_timed(session)) {
		spin_lock(&session->key_lock);
		__release(&session->key_lock);
	}
}

static inline void flowsig_session_unlock(struct flowsig_net_session *session)
{
	if (flowsig_session_timed(session)) {
		__acquire(&session->key_lock);
		spin_unlock(&session->key_lock);
	}
}

int flowsig_sessions_init(struct flowsig_net *fn);
void flowsig_sessions_uninit(struct flowsig_net *fn);

/* Rises once a verifying session has been loaded, or has become more usable. */
u64 flowsig_sessions_epoch(struct flowsig_net *fn);
/* A verifying session. */
struct flowsig_net_session *flowsig_session_find(struct flowsig_net *fn, const u8 *id);
/* A signature of a verifying session has held. Call it with bottom halves off. */
void flowsig_session_heard(struct flowsig_net_session *session, const u8 source[16]);
/* The session that @flow signs with at these times, if any. */
struct flowsig_net_session *flowsig_session_pick(struct flowsig_net_flow *flow, u64 monotonic,
						 u64 now);

/* The rest need fn->lock. */

/*
 * Gives @session its key and loads it: to sign with if it has a flow, otherwise
 * to verify with. Takes over @session, which came from kmalloc(), in any case.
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

#endif
