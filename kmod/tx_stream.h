/* SPDX-License-Identifier: GPL-2.0 */
/* The table of streams being signed. */
#ifndef FLOWSIG_TX_STREAM_H
#define FLOWSIG_TX_STREAM_H

#include <linux/percpu_counter.h>
#include <linux/siphash.h>

#include "conntrack.h"
#include "flow.h"

/*
 * A stream's control packets must reach wherever its data does, so packets that go
 * less far make a stream of their own. It outlasts a move to another flow.
 */
struct flowsig_tx_key {
	u8 source[16];
	u8 group[16];
	int ifindex;
	u32 mark;	/* its flow's */
	u16 port;
	u16 vlan;
	u16 attach;
	u8 hop_limit;
	u8 loops;	/* back to this host */
} __aligned(8);

struct flowsig_tx_stream {
	struct hlist_node by_key;
	struct list_head link;
	struct rcu_head rcu;
	struct flowsig_tx_key key;
	struct hrtimer timer;

	spinlock_t lock;		/* covers the rest */
	struct flowsig_net_flow *flow;	/* also read under the table's lock alone */
	bool closed;			/* takes no packet and arms no timer */
	bool transmitting;		/* a CPU is emptying @ready */
	struct flowsig_conntrack_memo memo;	/* that CPU's meanwhile */
	u64 armed_for;
	int cpu;			/* that the timer runs on */
	struct list_head ready;		/* what the sender is done with, in order */
	size_t counted;			/* its part of the table's bytes */
	struct flowsig_tx tx;
};

struct flowsig_tx_table {
	struct percpu_counter bytes;	/* of all streams */
	siphash_key_t secret;
	spinlock_t lock;		/* covers changes to the rest */
	unsigned int count;
	u32 next_number;
	struct list_head streams;
	struct hlist_head buckets[FLOWSIG_MAX_STREAMS / 2];
};

int flowsig_tx_table_init(struct flowsig_net *fn);
void flowsig_tx_table_uninit(struct flowsig_net *fn);
/* Moves to @closed the streams that are @idle, or else those of @flow (NULL: all). */
void flowsig_tx_table_close(struct flowsig_net *fn, bool idle, const struct flowsig_net_flow *flow,
			    struct list_head *closed);

/* Finds a stream, or makes one for @flow with that timer, and returns it locked; or NULL. */
struct flowsig_tx_stream *
flowsig_tx_stream_lock(struct flowsig_net_flow *flow, const struct flowsig_tx_key *key,
		       enum hrtimer_restart (*on_timer)(struct hrtimer *));

#endif
