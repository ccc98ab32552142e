// SPDX-License-Identifier: GPL-2.0
#include <linux/netdevice.h>
#include <linux/slab.h>
#include <linux/sort.h>

#include "core/base/range.h"
#include "hooks.h"
#include "rx.h"
#include "rx_batch.h"
#include "selector.h"
#include "session.h"
#include "stream_stats.h"
#include "tx.h"

struct kept_credentials {
	struct flowsig_credentials credentials;
	struct rcu_head rcu;
	u8 bytes[];
};

size_t flowsig_policy_arrays_size(const struct flowsig_policy *policy)
{
	return policy->rx.trust_count * sizeof(*policy->trust) +
	       policy->rx.authority_count * sizeof(*policy->rx.authorities) +
	       (policy->group_count + policy->allow_count) * sizeof(*policy->groups) +
	       policy->interfaces.count * sizeof(*policy->interfaces.at) +
	       policy->source_count * sizeof(*policy->sources);
}

struct flowsig_policy *flowsig_policy_alloc(const struct flowsig_policy_counts *counts)
{
	const struct flowsig_policy empty = {
		.group_count = counts->groups,
		.allow_count = counts->allow,
		.rx.trust_count = counts->trust,
		.rx.authority_count = counts->authorities,
		.interfaces.count = counts->interfaces,
		.source_count = counts->sources,
	};
	struct flowsig_policy *policy;

	policy = kvzalloc(sizeof(*policy) + flowsig_policy_arrays_size(&empty) +
			  counts->trust * sizeof(*policy->trust) +
			  counts->interfaces * sizeof(*policy->named), GFP_KERNEL_ACCOUNT);
	if (!policy)
		return NULL;
	*policy = empty;
	policy->trust = (void *)policy->storage;
	policy->named = (void *)(policy->trust + 2 * counts->trust);
	policy->groups = (void *)(policy->named + counts->interfaces);
	policy->allow = policy->groups + counts->groups;
	policy->sources = (void *)(policy->allow + counts->allow);
	policy->interfaces.at = (void *)(policy->sources + counts->sources);
	policy->rx.authorities = (void *)(policy->interfaces.at + counts->interfaces);
	return policy;
}

/* One that is down may have the name only until udev gives it another. */
static void policy_find_interfaces(struct flowsig_policy *policy, struct net *net)
{
	rcu_read_lock();
	for (size_t i = 0; i < policy->interfaces.count; i++) {
		const struct net_device *dev =
			dev_get_by_name_rcu(net, policy->interfaces.at[i].name);

		policy->named[i] = dev && netif_running(dev) ? dev->ifindex : 0;
	}
	rcu_read_unlock();
}

static void policy_sort_trust(struct flowsig_policy *policy)
{
	unsigned int count = policy->rx.trust_count;
	struct flowsig_trust *sorted = policy->trust + count;

	memcpy(sorted, policy->trust, count * sizeof(*sorted));
	sort(sorted, count, sizeof(*sorted), flowsig_trust_compare, NULL);
	policy->rx.trust = sorted;
	policy->rx.sorted = true;
}

struct flowsig_net_flow *flowsig_flow_find(struct flowsig_net *fn, const char *name,
					   enum flowsig_direction direction)
{
	struct flowsig_net_flow *flow;

	lockdep_assert_held(&fn->lock);
	list_for_each_entry(flow, &fn->flows, link)
		if (flow->direction == direction && !strcmp(flow->name, name))
			return flow;
	return NULL;
}

static bool policies_clash(const struct flowsig_policy *a, const struct flowsig_policy *b,
			   enum flowsig_direction direction)
{
	if (a->mark && a->mark == b->mark)
		return true;
	if (!flowsig_interfaces_meet(&a->interfaces, &b->interfaces, direction))
		return false;
	for (unsigned int i = 0; i < a->group_count; i++)
		for (unsigned int j = 0; j < b->group_count; j++)
			if (flowsig_groups_clash(&a->groups[i], &b->groups[j],
						 a->interfaces.forward == b->interfaces.forward))
				return true;
	return false;
}

/* Whether @policy fits beside all flows of @direction but @self. */
static int policy_check(struct flowsig_net *fn, enum flowsig_direction direction,
			const struct flowsig_net_flow *self, const struct flowsig_policy *policy,
			struct netlink_ext_ack *extack)
{
	unsigned int groups = policy->group_count;
	struct flowsig_net_flow *other;

	if (policy->mark & ~fn->mark_mask) {
		NL_SET_ERR_MSG(extack, "the mark has bits outside net.flowsig.mark_mask");
		return -EINVAL;
	}
	list_for_each_entry(other, &fn->flows, link) {
		if (other == self || other->direction != direction)
			continue;
		if (policies_clash(policy, flowsig_flow_next_policy(other), direction)) {
			NL_SET_ERR_MSG(extack, "another flow has this mark or destination");
			return -EEXIST;
		}
		groups += flowsig_flow_next_policy(other)->group_count;
		cond_resched();
	}
	if (groups > FLOWSIG_MAX_NET_GROUPS) {
		NL_SET_ERR_MSG(extack, "a namespace has at most "
			       __stringify(FLOWSIG_MAX_NET_GROUPS) " groups in each direction");
		return -ENOSPC;
	}
	return 0;
}

/* A longer max_age must not reach back to where the windows were already forgotten. */
static s64 covered_since(const struct flowsig_policy *policy)
{
	return max_t(s64, policy->rx.since, ktime_get_ns() - policy->rx.tolerance);
}

/* A flow that starts inside a wider one takes over packets that are on their way. */
static s64 starts_since(struct flowsig_net *fn, const struct flowsig_policy *policy, s64 otherwise)
{
	struct flowsig_net_flow *flow;

	list_for_each_entry(flow, &fn->flows, link) {
		const struct flowsig_policy *wider = flowsig_flow_policy(flow);

		if (flow->direction == FLOWSIG_VERIFY &&
		    flowsig_interfaces_meet(&policy->interfaces, &wider->interfaces,
					    FLOWSIG_VERIFY) &&
		    flowsig_ranges_overlap(policy->groups, policy->group_count, wider->groups,
					   wider->group_count))
			return covered_since(wider);
	}
	return otherwise;
}

static void series_abandon(struct flowsig_net *fn)
{
	struct flowsig_net_flow *flow;

	list_for_each_entry(flow, &fn->flows, link) {
		kvfree(flow->next);
		flow->next = NULL;
	}
}

static void flow_free(struct flowsig_net_flow *flow)
{
	kvfree(rcu_access_pointer(flow->policy));
	kvfree(rcu_access_pointer(flow->credentials));
	free_percpu(flow->stats);
	kfree(flow);
}

static int flow_create(struct flowsig_net *fn, const char *name, enum flowsig_direction direction,
		       struct flowsig_policy *policy, struct netlink_ext_ack *extack)
{
	struct flowsig_selector *selector;
	struct flowsig_net_flow *flow;
	int err = -ENOMEM;

	if (fn->flow_count[FLOWSIG_SIGN] + fn->flow_count[FLOWSIG_VERIFY] >= FLOWSIG_MAX_FLOWS) {
		NL_SET_ERR_MSG(extack,
			       "a namespace has at most " __stringify(FLOWSIG_MAX_FLOWS) " flows");
		return -ENOSPC;
	}
	flow = kzalloc(sizeof(*flow), GFP_KERNEL_ACCOUNT);
	if (!flow)
		return -ENOMEM;
	flow->stats = alloc_percpu_gfp(struct flowsig_flow_stats, GFP_KERNEL_ACCOUNT);
	if (!flow->stats)
		goto err_flow;
	flow->fn = fn;
	flow->serial = ++fn->flow_serial;
	flow->direction = direction;
	strscpy(flow->name, name, sizeof(flow->name));
	policy->flow = flow;
	policy->rx.since = starts_since(fn, policy, ktime_get_ns());

	selector = flowsig_selector_build(fn, direction, NULL, policy);
	if (!selector)
		goto err_flow;
	err = flowsig_hooks_add(fn, direction, selector->has_gateways);
	if (err)
		goto err_selector;
	rcu_assign_pointer(flow->policy, policy);
	list_add_tail(&flow->link, &fn->flows);
	fn->flow_count[direction]++;
	flowsig_selector_publish(fn, direction, selector);
	return 0;

err_selector:
	kvfree(selector);
err_flow:
	flow_free(flow);
	return err;
}

int flowsig_flow_create(struct flowsig_net *fn, const char *name, enum flowsig_direction direction,
			struct flowsig_policy *policy, struct netlink_ext_ack *extack)
{
	int err;

	series_abandon(fn);
	policy_sort_trust(policy);
	policy_find_interfaces(policy, fn->net);
	err = policy_check(fn, direction, NULL, policy, extack) ?:
	      flow_create(fn, name, direction, policy, extack);
	if (err)
		kvfree(policy);
	return err;
}

static bool selects_any(const struct flowsig_policy *policy)
{
	return policy->group_count || policy->mark;
}

/* Packets are on their way to a destination that changes hands, and its windows stay. */
static void series_set_since(struct flowsig_net *fn)
{
	struct flowsig_net_flow *flow;
	s64 since = S64_MIN;

	list_for_each_entry(flow, &fn->flows, link)
		if (flow->next && selects_any(flowsig_flow_policy(flow)))
			since = max(since, covered_since(flowsig_flow_policy(flow)));
	list_for_each_entry(flow, &fn->flows, link) {
		const struct flowsig_policy *old = flowsig_flow_policy(flow);

		if (flow->next && selects_any(old))
			flow->next->rx.since = covered_since(old);
		else if (flow->next)
			flow->next->rx.since = since != S64_MIN ? since :
					       starts_since(fn, flow->next, covered_since(old));
	}
}

static int series_finish(struct flowsig_net *fn, enum flowsig_direction direction,
			 struct netlink_ext_ack *extack)
{
	struct flowsig_selector *selector;
	struct flowsig_net_flow *flow;
	int err;

	list_for_each_entry(flow, &fn->flows, link) {
		err = flow->next ? policy_check(fn, direction, flow, flow->next, extack) : 0;
		if (err)
			return err;
	}
	selector = flowsig_selector_build(fn, direction, NULL, NULL);
	if (!selector)
		return -ENOMEM;
	err = flowsig_hooks_add(fn, direction, selector->has_gateways);
	if (err) {
		kvfree(selector);
		return err;
	}
	series_set_since(fn);
	/* The old settings are freed only once no selector leads to them. */
	list_for_each_entry(flow, &fn->flows, link)
		if (flow->next)
			flow->next = rcu_replace_pointer(flow->policy, flow->next,
							 lockdep_is_held(&fn->lock));
	flowsig_selector_publish(fn, direction, selector);
	list_for_each_entry(flow, &fn->flows, link) {
		if (flow->next)
			kvfree_rcu(flow->next, rcu);
		flow->next = NULL;
	}
	return 0;
}

int flowsig_flow_replace(struct flowsig_net_flow *flow, struct flowsig_policy *policy,
			 unsigned int index, unsigned int count, struct netlink_ext_ack *extack)
{
	struct flowsig_net *fn = flow->fn;
	struct flowsig_net_flow *other;
	unsigned int before = 0;
	int err = 0;

	if (!index)
		series_abandon(fn);
	list_for_each_entry(other, &fn->flows, link)
		before += other->next && other->direction == flow->direction;
	if (before != index || flow->next) {
		NL_SET_ERR_MSG(extack, "the flow does not continue a series of changes");
		kvfree(policy);
		err = -ESTALE;
	} else {
		policy->flow = flow;
		policy_sort_trust(policy);
		policy_find_interfaces(policy, fn->net);
		flow->next = policy;
		if (index + 1 == count)
			err = series_finish(fn, flow->direction, extack);
	}
	if (err)
		series_abandon(fn);
	return err;
}

void flowsig_flow_set_mode(struct flowsig_net_flow *flow, enum flowsig_mode mode)
{
	WRITE_ONCE(flowsig_flow_policy(flow)->monitor, mode == FLOWSIG_MONITOR);
	flowsig_selector_note_modes(flow->fn);
}

int flowsig_flow_publish(struct flowsig_net_flow *flow, const u8 *bytes, size_t len)
{
	struct kept_credentials *kept = NULL;

	if (len) {
		kept = kvmalloc(struct_size(kept, bytes, len), GFP_KERNEL_ACCOUNT);
		if (!kept)
			return -ENOMEM;
		if (!flowsig_credentials_init(&kept->credentials, memcpy(kept->bytes, bytes, len),
					      len)) {
			kvfree(kept);
			return -EINVAL;
		}
	}
	kept = (void *)rcu_replace_pointer(flow->credentials, (struct flowsig_credentials *)kept,
					   lockdep_is_held(&flow->fn->lock));
	if (kept)
		kvfree_rcu(kept, rcu);
	return 0;
}

/*
 * Ends the flows on @doomed, which no selector lists any more. After a grace
 * period no hook holds one, and only their streams' timers can reach them.
 * Those are stopped while the hooks are still in place, since a held packet
 * resumes from its hook.
 */
static void flows_destroy(struct flowsig_net *fn, struct list_head *doomed)
{
	struct flowsig_net_flow *flow, *next;

	if (list_empty(doomed))
		return;
	synchronize_rcu_expedited();
	flowsig_tx_close(fn, list_is_singular(doomed) ?
			     list_first_entry(doomed, struct flowsig_net_flow, link) : NULL);
	if (!flowsig_selector(fn, FLOWSIG_VERIFY))
		flowsig_rx_batches_purge(fn);
	/*
	 * A stream that has just passed to another flow may still be in a timer that began
	 * before.
	 */
	synchronize_rcu_expedited();

	list_for_each_entry_safe(flow, next, doomed, link) {
		if (!--fn->flow_count[flow->direction] && flow->direction == FLOWSIG_VERIFY)
			flowsig_rx_purge(fn);
		flowsig_sessions_retire(flow);
		flowsig_stream_stats_forget(fn, flow);
		flow_free(flow);
	}
	flowsig_hooks_trim(fn);
}

int flowsig_flow_delete(struct flowsig_net_flow *flow)
{
	struct flowsig_selector *selector = NULL;
	struct flowsig_net *fn = flow->fn;
	LIST_HEAD(doomed);

	series_abandon(fn);
	if (fn->flow_count[flow->direction] > 1) {
		selector = flowsig_selector_build(fn, flow->direction, flow, NULL);
		if (!selector)
			return -ENOMEM;
	}
	flowsig_selector_publish(fn, flow->direction, selector);
	list_move(&flow->link, &doomed);
	flows_destroy(fn, &doomed);
	return 0;
}

void flowsig_flows_flush(struct flowsig_net *fn)
{
	LIST_HEAD(doomed);

	series_abandon(fn);
	flowsig_selector_publish(fn, FLOWSIG_SIGN, NULL);
	flowsig_selector_publish(fn, FLOWSIG_VERIFY, NULL);
	list_splice_init(&fn->flows, &doomed);
	flows_destroy(fn, &doomed);
}
