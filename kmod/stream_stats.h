/* SPDX-License-Identifier: GPL-2.0 */
/* Counters for each stream, which are only ever shown. */
#ifndef FLOWSIG_STREAM_STATS_H
#define FLOWSIG_STREAM_STATS_H

#include "flow.h"

struct flowsig_stream_stats {
	struct hlist_node by_key;
	struct list_head link;	/* in order of serial */
	struct rcu_head rcu;
	u64 serial;
	bool on_trial;		/* none of its packets has passed; the table's lock covers this */
	struct flowsig_stream_stats_key {
		u8 source[16];
		u8 group[16];
		const struct flowsig_net_flow *flow;	/* NULL for control messages */
		int ifindex;
		u32 port;
	} __aligned(8) key;

	/* Any CPU writes these. Times are in jiffies, and 0 for never. */
	u64 first;
	u64 passed;
	u64 failed;
	s64 offset;
	u64 signer;
	u16 failure;
	atomic64_t count[FLOWSIG_COUNTER_COUNT];
};

int flowsig_stream_stats_init(struct flowsig_net *fn);
void flowsig_stream_stats_uninit(struct flowsig_net *fn);

/* Counts packets under an outcome. Returns their stream, or NULL if there is no room for it. */
struct flowsig_stream_stats *flowsig_stream_stats_add(struct flowsig_net *fn,
						      const struct flowsig_net_flow *flow,
						      const struct flowsig_endpoints *ends,
						      int ifindex, enum flowsig_counter outcome,
						      unsigned int packets);

/* These need fn->lock. The list may grow under RCU. */
struct list_head *flowsig_stream_stats_list(struct flowsig_net *fn);
/* For a flow that no packet can reach any more. */
void flowsig_stream_stats_forget(struct flowsig_net *fn, const struct flowsig_net_flow *flow);
/* Returns whether any stream is left. */
bool flowsig_stream_stats_sweep(struct flowsig_net *fn);

#endif
