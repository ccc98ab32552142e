/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The table of replay windows and caches. An entry belongs to no flow and no
 * loaded session, so that reloading either leaves its window as it was.
 */
#ifndef FLOWSIG_RECEIVE_STREAM_H
#define FLOWSIG_RECEIVE_STREAM_H

#include "core/scheme/receiver.h"
#include "session.h"

struct flowsig_receive_key {
	u8 session[FLOWSIG_SESSION_ID_LEN];
	u32 stream;
	int ifindex;
	u8 group[16];
} __aligned(8);

/* All that an untouched packet says about its stream. Unbound, source and port are zero. */
struct flowsig_path {
	u8 source[16];
	u8 group[16];
	int ifindex;
	u32 port;
} __aligned(8);

struct flowsig_receive_stream {
	struct hlist_node by_key;
	struct hlist_node by_path;	/* from its first manifest on */
	struct flowsig_path path;
	struct list_head link;
	struct rcu_head rcu;
	struct flowsig_receive_key key;

	spinlock_t lock;	/* covers the rest */
	bool closed;
	unsigned long used;	/* jiffies, at the last thing accepted */
	u64 session_serial;	/* of the session that filled the cache */
	struct flowsig_receiver receiver;
};

int flowsig_receive_table_init(struct flowsig_net *fn);
void flowsig_receive_table_uninit(struct flowsig_net *fn);
/* Forgets windows that no fresh packet can fall in. Returns whether any is left. */
bool flowsig_receive_table_sweep(struct flowsig_net *fn);
/* The latest time in a forgotten window of the session @id, or 0. Needs fn->lock. */
u64 flowsig_receive_table_forgotten(struct flowsig_net *fn, const u8 *id);
s64 flowsig_receive_table_cached(struct flowsig_net *fn);

/* Returns the stream locked, or NULL. Only a verified packet may @create one. */
struct flowsig_receive_stream *flowsig_receive_stream_lock(struct flowsig_net *fn,
							   const struct flowsig_receive_key *key,
							   const struct flowsig_net_session *session,
							   bool create);
/* Locks a stream that was found by its path. Returns false, unlocked, if it is closed. */
bool flowsig_receive_stream_enter(struct flowsig_receive_stream *stream,
				  const struct flowsig_net_session *session);

static inline void flowsig_receive_stream_unlock(struct flowsig_receive_stream *stream)
{
	/* Sparse cannot follow a lock that a return value reports. */
	__acquire(&stream->lock);
	spin_unlock(&stream->lock);
}

/* Call it under RCU, without the stream's lock. A stream keeps its first path. */
void flowsig_receive_stream_set_path(struct flowsig_net *fn, struct flowsig_receive_stream *stream,
				     const struct flowsig_path *path);
/* The stream on @path that follows @stream (NULL: the first). The newest come first. */
struct flowsig_receive_stream *flowsig_receive_stream_next(struct flowsig_net *fn,
							   const struct flowsig_path *path,
							   struct flowsig_receive_stream *stream);

#endif
