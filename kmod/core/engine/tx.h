/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The sender of one stream. Packets go in with flowsig_tx_push(). Each call leaves
 * on env->out, in order, those that the engine is done with, and sets the deadline
 * at which the host is to call flowsig_tx_tick().
 */
#ifndef FLOWSIG_CORE_ENGINE_TX_H
#define FLOWSIG_CORE_ENGINE_TX_H

#include "../base/credentials.h"
#include "../scheme/manifest.h"
#include "host.h"
#include "pacer.h"
#include "timers.h"

/* Past the first limit of each pair a block closes early; past the second packets drop. */
#define FLOWSIG_TX_STREAM_SOFT_BYTES	(4 << 20)
#define FLOWSIG_TX_STREAM_MAX_BYTES	(16 << 20)
#define FLOWSIG_TX_HOST_SOFT_BYTES	(64 << 20)
#define FLOWSIG_TX_HOST_MAX_BYTES	(128 << 20)

/* Of one stream's urgent packets, those that need not wait. */
#define FLOWSIG_TX_URGENT_PER_SECOND	1000
#define FLOWSIG_TX_URGENT_BURST		32

/* The longest period under FLOWSIG_RELEASE_IMMEDIATE: a receiver may wait only 200 ms. */
static inline u64 flowsig_immediate_period(unsigned int copies)
{
	return 200 * NSEC_PER_MSEC - copies * FLOWSIG_MANIFEST_SPACING;
}

struct flowsig_tx_policy {
	u64 announce_interval;
	enum flowsig_trailer trailer;
	enum flowsig_oversize oversize;
	enum flowsig_release release;
	u8 copies;
	/* Time alone sends control messages, for a while after the last packet too. */
	bool idle_announcements;
};

/* The host embeds this in its own record of a packet, and zeroes what it does not set. */
struct flowsig_tx_packet {
	struct flowsig_outgoing outgoing;
	unsigned int size;	/* of memory */
	unsigned int room;	/* for a payload that is to leave in its place unfragmented */
	int spare;		/* bytes that it can gain without fragmenting */
	int most;		/* and that IP can carry */
	bool unsignable;
	bool urgent;		/* its sender waits for it to leave, or has set a time that is near */

	/* Set by the engine. */
	struct list_head link;
	union {
		struct flowsig_paced paced;
		struct flowsig_timer timer;	/* a control packet that is to leave later */
	};
	bool control;
	/* FLOWSIG_SIGNED or FLOWSIG_UNSIGNED if it is to leave; FLOWSIG_DROPPED if not. */
	enum flowsig_counter verdict;
	unsigned int added;	/* by its trailer */
};

/* How far a stream has got with a control batch. */
struct flowsig_batch_place {
	u64 serial;
	unsigned int sent;
	unsigned int listed;	/* the messages before this need no digest list */
	u64 due;
};

/* The open block under FLOWSIG_RELEASE_IMMEDIATE, whose packets have left. */
struct flowsig_tx_list {
	unsigned int count;
	unsigned int room;
	unsigned int form;
	struct flowsig_endpoints ends;
	u8 digests[][FLOWSIG_HASH_LEN];
};

/* Times are monotonic. */
struct flowsig_tx {
	/* The sizes of all its packets. The host subtracts each as it frees it. */
	size_t bytes;
	u64 deadline;		/* U64_MAX for none */
	u64 last_packet;

	struct flowsig_sender sender;
	struct list_head open;		/* the block being gathered */
	unsigned int open_count;
	struct flowsig_tx_list *list;	/* or NULL */
	unsigned int block_size;
	u64 period;
	u64 closes_at;
	bool rate_limited;		/* the key cannot sign before @closes_at */
	u64 urgent_clock;
	struct flowsig_timers copies;	/* control packets that are to leave later */
	struct flowsig_pacer pacer;	/* signed data that is to */
	unsigned int paced_controls;	/* among that */
	u64 opened;			/* the block that the pacer has yet to note, or 0 */

	struct flowsig_tx_packet *template;	/* headers for when no packet is at hand */
	u64 announced;				/* serial of the newest session announced */
	u64 announce_at;
	u64 announce_gap;
	int announce_credit;			/* packets less announcements */
	u64 beacon_at[2];			/* these two for the session and its successor */
	struct flowsig_batch_place places[2];

	u8 lists[FLOWSIG_HASH_LEN];	/* the name of the revocation lists being sent */
	size_t list_at;		/* the next message among those */
	u64 list_due;
	u64 list_credit;	/* payload bytes that have not yet paid for any of that */
};

/* What one call needs. */
struct flowsig_tx_env {
	struct flowsig_time now;	/* raw only if a session is timed */
	const struct flowsig_tx_policy *policy;
	u64 block_period;
	unsigned int block_size;
	struct flowsig_session_entry *current_session;	/* the flow's two; either may be NULL */
	struct flowsig_session_entry *successor;
	const struct flowsig_credentials *credentials;	/* or NULL */
	s64 host_bytes;			/* held by all streams */
	struct flowsig_workspace *work;
	u64 *counters;			/* the engine adds blocks and manifests */

	/* Results. */
	struct list_head out;
	unsigned int overflows;		/* of those, dropped for want of room or of signatures */

	/* The engine's own. */
	struct flowsig_tx *tx;
	struct flowsig_session_entry *session;	/* that signs; NULL if none can */
	u64 time;				/* on its clock */
	struct flowsig_sink sink;
	bool flushing;
	bool paces;
};

/* Whether a packet would be dropped for want of room. */
static inline bool flowsig_tx_is_full(const struct flowsig_tx *tx, const struct flowsig_tx_env *env)
{
	return tx->bytes > FLOWSIG_TX_STREAM_MAX_BYTES ||
	       env->host_bytes > FLOWSIG_TX_HOST_MAX_BYTES;
}

static inline bool flowsig_tx_holds_data(const struct flowsig_tx *tx)
{
	return tx->open_count || tx->pacer.count;
}

/*
 * Whether a host that has @streams may forget this one, once it holds nothing. A slow stream
 * needs its place in the revocation lists, so it stays for longer while there is room.
 */
static inline bool flowsig_tx_is_idle(const struct flowsig_tx *tx, u64 now, size_t streams)
{
	bool stays = READ_ONCE(tx->list_due) && streams < FLOWSIG_MAX_STREAMS / 2;

	return (s64)(now - READ_ONCE(tx->last_packet)) >= (stays ? 3600 : 10) * (s64)NSEC_PER_SEC;
}

/* @number tells the stream from the others of its sessions. */
void flowsig_tx_init(struct flowsig_tx *tx, u32 number, u64 now);
/* Takes over @packet. */
void flowsig_tx_push(struct flowsig_tx *tx, struct flowsig_tx_env *env,
		     struct flowsig_tx_packet *packet);
/* Does what is due. */
void flowsig_tx_tick(struct flowsig_tx *tx, struct flowsig_tx_env *env);
/*
 * Signs what it can before the stream passes to another flow, which gets the rest. Pacing goes
 * on.
 */
void flowsig_tx_hand_over(struct flowsig_tx *tx, struct flowsig_tx_env *env);
/* Signs what it can, and gives back everything. A sender's last call is this one. */
void flowsig_tx_flush(struct flowsig_tx *tx, struct flowsig_tx_env *env);

#endif
