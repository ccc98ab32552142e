/* SPDX-License-Identifier: GPL-2.0 */
/* The table of streams being signed. send.c does the signing. */
#ifndef FLOWSIG_SEND_STREAM_H
#define FLOWSIG_SEND_STREAM_H

#include <linux/percpu_counter.h>
#include <linux/siphash.h>

#include "flow.h"
#include "held.h"

struct flowsig_send_key {
	struct flowsig_net_flow *flow;
	u8 source[16];
	u8 group[16];
	int ifindex;
	u32 port;
};

/* How far a stream has got with a session's bulletin. */
struct flowsig_bulletin_place {
	u64 serial;
	unsigned int sent;
	unsigned int listed;	/* the pieces before this need no digest list */
	u64 due;
};

struct flowsig_send_stream {
	struct hlist_node by_key;
	struct list_head link;
	struct rcu_head rcu;
	struct flowsig_send_key key;
	struct hrtimer timer;

	spinlock_t lock;		/* covers the rest; times are monotonic */
	bool closed;			/* takes no packet and arms no timer */
	bool transmitting;		/* a CPU is emptying @ready */
	struct flowsig_sender sender;
	u64 armed_for;
	u64 last_packet;

	struct list_head open;		/* the block being gathered */
	unsigned int open_count;
	unsigned int block_size;
	u64 period;
	u64 closes_at;
	bool rationed;			/* the key cannot sign before @closes_at */
	struct list_head ready;		/* signed, in the order of leaving */
	struct list_head later;		/* control packets, in order of due time */
	size_t bytes;			/* in all three lists */

	struct flowsig_held *model;	/* headers and route for when no packet is at hand */
	u64 announced;			/* serial of the newest session announced */
	u64 announce_at;
	u64 announce_gap;
	u64 beacon_at;
	u64 successor_beacon_at;
	struct flowsig_bulletin_place places[2];	/* for the session and its successor */
};

struct flowsig_send_table {
	struct percpu_counter bytes;	/* of all streams */
	siphash_key_t secret;
	spinlock_t lock;		/* covers changes to the rest */
	unsigned int count;
	u32 next_number;
	struct list_head streams;
	struct hlist_head buckets[FLOWSIG_MAX_STREAMS / 2];
};

int flowsig_send_table_init(struct flowsig_net *fn);
void flowsig_send_table_uninit(struct flowsig_net *fn);
/* Forgets idle streams. Returns whether any stream is left. */
bool flowsig_send_table_sweep(struct flowsig_net *fn);
/* Sends what the streams of @flow (NULL: all) hold and ends them, once no hook can reach it. */
void flowsig_send_table_close(struct flowsig_net *fn, const struct flowsig_net_flow *flow);

/* Finds or makes a stream and returns it locked, or NULL. */
struct flowsig_send_stream *flowsig_send_stream_lock(struct flowsig_net *fn,
						     const struct flowsig_send_key *key);

/* From send.c. */
enum hrtimer_restart flowsig_send_timer(struct hrtimer *timer);
/* Sends or drops all that a closed stream holds, after its timer has stopped. */
void flowsig_send_finish(struct flowsig_send_stream *stream);

#endif
