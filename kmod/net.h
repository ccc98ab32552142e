/* SPDX-License-Identifier: GPL-2.0 */
/* The module's state in one network namespace. */
#ifndef FLOWSIG_NET_H
#define FLOWSIG_NET_H

#include <linux/mutex.h>
#include <linux/netfilter.h>
#include <linux/percpu.h>
#include <linux/workqueue.h>
#include <net/net_namespace.h>
#include <net/netns/generic.h>

#include "core/engine/rx_control.h"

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
	unsigned int hook_sets;		/* see hooks.c */
	struct flowsig_selector __rcu *selector[FLOWSIG_DIRECTIONS];
	struct delayed_work sweep;
	struct flowsig_stage stage;
	struct mem_cgroup __rcu *memcg;	/* see workspace.h */

	/* Made by flowsig_net_prepare(), and kept until the namespace goes. */
	bool prepared;
	struct flowsig_net_sessions *sessions;
	struct flowsig_tx_table *senders;
	struct flowsig_rx_table *receivers;
	struct flowsig_rx_shards *shards;
	struct flowsig_stream_stats_table *stream_stats;
	struct flowsig_intake *intake;
	spinlock_t intake_lock;	/* covers what that holds */

	struct flowsig_net_stats __percpu *stats;
	u64 control_came;	/* in jiffies, or 0; any CPU writes it */

	struct ctl_table_header *sysctl;
	unsigned int block_period_us;
	unsigned int block_size;
	unsigned int mark_mask;
};

/* One call into the engine's receiving half. */
struct flowsig_rx_ctx {
	struct flowsig_rx_env env;
	struct flowsig_net *fn;
	/* Of the packet that is being pushed. The first is also the last that was reopened. */
	const struct flowsig_packet *packet;
	const struct nf_hook_state *state;
};

static inline struct flowsig_net *flowsig_rx_net(const struct flowsig_rx_env *env)
{
	return container_of(env, struct flowsig_rx_ctx, env)->fn;
}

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

int flowsig_nets_init(void);
void flowsig_nets_uninit(void);
/* Makes the tables, which most namespaces never need, and keeps the sweep running. */
int flowsig_net_prepare(struct flowsig_net *fn);
void flowsig_net_flush(struct flowsig_net *fn);
void flowsig_stage_clear(struct flowsig_stage *stage);

int flowsig_sysctl_init(struct flowsig_net *fn);
void flowsig_sysctl_uninit(struct flowsig_net *fn);

int flowsig_platform_init(void);
void flowsig_platform_uninit(void);
/* After the platform, and before anything else uses the core. */
int flowsig_tuning_init(void);

#endif
