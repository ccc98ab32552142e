/* SPDX-License-Identifier: GPL-2.0 */
/* Flows: which packets, and how to sign them or whom to trust. */
#ifndef FLOWSIG_FLOW_H
#define FLOWSIG_FLOW_H

#include <linux/netlink.h>

#include "core/base/interfaces.h"
#include "core/engine/tx.h"
#include "net.h"

/* A flow's settings. Only @monitor and @named change once they are installed. */
struct flowsig_policy {
	struct flowsig_net_flow *flow;
	struct flowsig_range *groups;
	unsigned int group_count;
	u32 mark;
	u16 control_port;
	struct flowsig_interfaces interfaces;
	int *named;		/* beside those names: the last interface seen with each */
	struct flowsig_prefix *sources;
	unsigned int source_count;

	/* Signing. */
	u32 block_period_us;	/* 0: the sysctl */
	u32 block_size;		/* 0: the sysctl */
	u32 mtu;		/* 0: the default */
	struct flowsig_tx_policy tx;

	/* Verifying. */
	bool monitor;
	bool port_guard;
	bool keeps_proofs;
	u32 max_age_us;
	u32 clock_error_us;
	struct flowsig_range *allow;
	unsigned int allow_count;
	struct flowsig_trust *trust;	/* in the order given; a sorted copy follows */
	struct flowsig_rx_policy rx;

	struct rcu_head rcu;
	u64 storage[];		/* of the arrays above */
};

struct flowsig_flow_stats {
	u64 count[FLOWSIG_COUNTER_COUNT];
	u64 added_bytes;
	u64 delay_us;
};

struct flowsig_net_flow {
	struct list_head link;
	struct flowsig_net *fn;
	u64 serial;		/* rises along the list */
	enum flowsig_direction direction;
	struct flowsig_policy __rcu *policy;
	struct flowsig_policy *next;	/* of a series that is still to be completed, or NULL */
	struct flowsig_flow_stats __percpu *stats;
	int unprotected_from;	/* the interface of the last such packet, or 0 */
	/* Signing only; session.c changes them. */
	struct flowsig_net_session __rcu *session;
	struct flowsig_net_session __rcu *successor;
	struct flowsig_credentials __rcu *credentials;
	char name[FLOWSIG_MAX_NAME + 1];
};

/* One call into the engine's sending half. */
struct flowsig_tx_ctx {
	struct flowsig_tx_env env;
	struct flowsig_net *fn;
	const struct flowsig_policy *policy;
};

static inline const struct flowsig_policy *flowsig_policy_of(const struct flowsig_rx_policy *rx)
{
	return container_of(rx, struct flowsig_policy, rx);
}

static inline void flowsig_flow_add(struct flowsig_net_flow *flow, enum flowsig_counter counter,
				    s64 amount)
{
	this_cpu_add(flow->stats->count[counter], amount);
}

static inline void flowsig_flow_count(struct flowsig_net_flow *flow, enum flowsig_counter counter)
{
	flowsig_flow_add(flow, counter, 1);
}

static inline void flowsig_flow_add_bytes(struct flowsig_net_flow *flow, unsigned int bytes)
{
	this_cpu_add(flow->stats->added_bytes, bytes);
}

static inline void flowsig_flow_add_delay(struct flowsig_net_flow *flow, u64 ns)
{
	this_cpu_add(flow->stats->delay_us, div_u64(ns + NSEC_PER_USEC / 2, NSEC_PER_USEC));
}

static inline struct flowsig_policy *flowsig_flow_policy(const struct flowsig_net_flow *flow)
{
	return rcu_dereference_check(flow->policy, lockdep_is_held(&flow->fn->lock));
}

/* What the flow is about to have. */
static inline struct flowsig_policy *flowsig_flow_next_policy(const struct flowsig_net_flow *flow)
{
	return flow->next ?: flowsig_flow_policy(flow);
}

struct flowsig_policy_counts {
	int groups, allow, trust, interfaces, sources, authorities;
};

/* Returns zeroed settings with room in their arrays. Free them with kvfree(). */
struct flowsig_policy *flowsig_policy_alloc(const struct flowsig_policy_counts *counts);
/* The bytes that those arrays take in netlink. */
size_t flowsig_policy_arrays_size(const struct flowsig_policy *policy);

/* These need fn->lock. */
struct flowsig_net_flow *flowsig_flow_find(struct flowsig_net *fn, const char *name,
					   enum flowsig_direction direction);
/* These two are for a namespace that is prepared, and take over @policy in any case. */
int flowsig_flow_create(struct flowsig_net *fn, const char *name, enum flowsig_direction direction,
			struct flowsig_policy *policy, struct netlink_ext_ack *extack);
/* Number @index in a series of @count, which take effect together. */
int flowsig_flow_replace(struct flowsig_net_flow *flow, struct flowsig_policy *policy,
			 unsigned int index, unsigned int count, struct netlink_ext_ack *extack);
void flowsig_flow_set_mode(struct flowsig_net_flow *flow, enum flowsig_mode mode);
/* Copies the credentials that a sign flow's streams are to carry, if @len is not 0. */
int flowsig_flow_publish(struct flowsig_net_flow *flow, const u8 *bytes, size_t len);
int flowsig_flow_delete(struct flowsig_net_flow *flow);
void flowsig_flows_flush(struct flowsig_net *fn);

#endif
