/* SPDX-License-Identifier: GPL-2.0 */
/* The module's state in one network namespace. */
#ifndef FLOWSIG_NET_H
#define FLOWSIG_NET_H

#include <linux/mutex.h>
#include <linux/percpu.h>
#include <linux/workqueue.h>
#include <net/net_namespace.h>
#include <net/netns/generic.h>

#include "core/scheme/digests.h"
#include "core/scheme/receiver.h"

#define FLOWSIG_DIRECTIONS 2

struct flowsig_net_stats {
	u64 count[FLOWSIG_NET_COUNTER_COUNT];
};

/* An upload in progress; see FLOWSIG_CMD_STAGE. */
struct flowsig_stage {
	u8 *data;
	size_t size;
	size_t filled;
	u32 owner;
	unsigned long touched;
};

struct flowsig_net {
	struct net *net;

	/* Covers all configuration. The packet path reads it under RCU. */
	struct mutex lock;
	struct list_head flows;
	unsigned int flow_count[FLOWSIG_DIRECTIONS];
	u64 flow_serial;
	struct flowsig_selector __rcu *selector[FLOWSIG_DIRECTIONS];
	struct delayed_work sweep;
	struct flowsig_stage stage;

	/* Made by flowsig_net_prepare(), and kept until the namespace goes. */
	bool prepared;
	struct flowsig_net_sessions *sessions;
	struct flowsig_send_table *senders;
	struct flowsig_receive_table *receivers;
	struct flowsig_backlog *backlog;
	struct flowsig_expected *expected;

	struct flowsig_net_stats __percpu *stats;

	spinlock_t event_lock;	/* covers the rate limits, and what @expected holds */
	u64 announcement_clock;
	u64 piece_clock;
	u64 listed_clock;

	struct ctl_table_header *sysctl;
	unsigned int block_period_us;
	unsigned int block_size;
	unsigned int mark_mask;
};

extern unsigned int flowsig_net_id;

static inline struct flowsig_net *flowsig_net(const struct net *net)
{
	return net_generic(net, flowsig_net_id);
}

static inline void flowsig_net_add(struct flowsig_net *fn, enum flowsig_net_counter counter,
				   s64 amount)
{
	this_cpu_add(fn->stats->count[counter], amount);
}

static inline void flowsig_net_count(struct flowsig_net *fn, enum flowsig_net_counter counter)
{
	flowsig_net_add(fn, counter, 1);
}

/* Makes the tables, which most namespaces never need, and keeps the sweep running. */
int flowsig_net_prepare(struct flowsig_net *fn);
void flowsig_net_flush(struct flowsig_net *fn);

int flowsig_sysctl_init(struct flowsig_net *fn);
void flowsig_sysctl_uninit(struct flowsig_net *fn);

/* A CPU's working memory, which is its user's while bottom halves stay off. */
struct flowsig_workspace {
	struct flowsig_scratch scratch;
	struct flowsig_claim claim;
	struct flowsig_digests digests;
	u8 packet[U16_MAX];
};

struct flowsig_workspace *flowsig_workspace(void);
int flowsig_platform_init(void);
void flowsig_platform_uninit(void);
/* After the platform, and before anything else uses the core. */
int flowsig_tuning_init(void);

#endif
