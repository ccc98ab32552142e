// SPDX-License-Identifier: GPL-2.0
/* Flows to and from netlink. */
#include <linux/slab.h>

#include "core/base/range.h"
#include "flow.h"
#include "netlink.h"

/* What the dump of a flow takes, its arrays aside. */
#define FLOW_MESSAGE_SIZE 1024

static int read_trust(struct flowsig_request *request, struct flowsig_policy *policy)
{
	const struct nlattr *attr = request->attrs[FLOWSIG_A_TRUST];

	if (policy->rx.authority_count)
		nla_memcpy((void *)policy->rx.authorities, request->attrs[FLOWSIG_A_AUTHORITIES],
			   policy->rx.authority_count * sizeof(*policy->rx.authorities));
	if (policy->rx.trust_count)
		nla_memcpy(policy->trust, attr, policy->rx.trust_count * sizeof(*policy->trust));
	for (unsigned int i = 0; i < policy->rx.trust_count; i++) {
		if ((policy->trust[i].flags & ~FLOWSIG_TRUST_FROM) ||
		    !flowsig_prefix_is_valid(&policy->trust[i].from)) {
			NL_SET_ERR_MSG_ATTR(request->extack, attr,
					    "a trusted identity's flags or prefix are not valid");
			return -EINVAL;
		}
	}
	return 0;
}

static int read_interfaces(struct flowsig_request *request, struct flowsig_policy *policy)
{
	const struct nlattr *names = request->attrs[FLOWSIG_A_INTERFACES];
	const struct nlattr *sources = request->attrs[FLOWSIG_A_SOURCES];
	struct flowsig_interfaces *interfaces = &policy->interfaces;

	interfaces->forward = request->attrs[FLOWSIG_A_FORWARD];
	if (interfaces->forward && flowsig_request_need(request, FLOWSIG_A_INTERFACES, true))
		return -EINVAL;
	if (names)
		nla_memcpy(interfaces->at, names, nla_len(names));
	for (size_t i = 0; i < interfaces->count; i++)
		if (!flowsig_interface_is_valid(&interfaces->at[i]))
			return flowsig_request_refuse(request, names, -EINVAL,
						      "an interface's name is empty, or not padded");
	if (sources)
		nla_memcpy(policy->sources, sources, nla_len(sources));
	for (unsigned int i = 0; i < policy->source_count; i++)
		if (!flowsig_prefix_is_valid(&policy->sources[i]))
			return flowsig_request_refuse(request, sources, -EINVAL,
						      "a source's prefix is not valid");
	policy->rx.unsigned_from = policy->sources;
	policy->rx.unsigned_from_count = policy->source_count;
	return 0;
}

static int read_counts(struct flowsig_request *request, struct flowsig_policy_counts *counts)
{
	*counts = (struct flowsig_policy_counts){
		flowsig_request_count(request, FLOWSIG_A_GROUPS, sizeof(struct flowsig_range)),
		flowsig_request_count(request, FLOWSIG_A_ALLOW_UNSIGNED,
				      sizeof(struct flowsig_range)),
		flowsig_request_count(request, FLOWSIG_A_TRUST, sizeof(struct flowsig_trust)),
		flowsig_request_count(request, FLOWSIG_A_INTERFACES,
				      sizeof(struct flowsig_interface)),
		flowsig_request_count(request, FLOWSIG_A_SOURCES, sizeof(struct flowsig_prefix)),
		flowsig_request_count(request, FLOWSIG_A_AUTHORITIES,
				      sizeof(struct flowsig_authority)),
	};
	if (counts->groups < 0 || counts->allow < 0 || counts->trust < 0 ||
	    counts->interfaces < 0 || counts->sources < 0 || counts->authorities < 0)
		return -EINVAL;
	return 0;
}

static int read_settings(struct flowsig_request *request, struct flowsig_policy *policy)
{
	policy->mark = flowsig_request_u32(request, FLOWSIG_A_MARK);
	policy->control_port = nla_get_u16(request->attrs[FLOWSIG_A_CONTROL_PORT]);
	policy->block_period_us = flowsig_request_u32(request, FLOWSIG_A_BLOCK_PERIOD_US);
	policy->block_size = flowsig_request_u32(request, FLOWSIG_A_BLOCK_SIZE);
	policy->tx.announce_interval =
		(u64)flowsig_request_u32(request, FLOWSIG_A_ANNOUNCE_INTERVAL_US) * NSEC_PER_USEC;
	policy->mtu = flowsig_request_u32(request, FLOWSIG_A_MTU);
	policy->tx.release = flowsig_request_u8(request, FLOWSIG_A_RELEASE);
	policy->rx.paced = policy->tx.release == FLOWSIG_RELEASE_PACED;
	policy->tx.idle_announcements = true;
	policy->tx.trailer = flowsig_request_u8(request, FLOWSIG_A_TRAILER);
	policy->tx.oversize = flowsig_request_u8(request, FLOWSIG_A_OVERSIZE);
	policy->tx.copies = flowsig_request_u8(request, FLOWSIG_A_COPIES) ?: FLOWSIG_DEFAULT_COPIES;
	policy->monitor = flowsig_request_u8(request, FLOWSIG_A_MODE) == FLOWSIG_MONITOR;
	policy->port_guard = request->attrs[FLOWSIG_A_PORT_GUARD];
	policy->keeps_proofs = request->attrs[FLOWSIG_A_KEEP_PROOFS];
	policy->rx.unbound = request->attrs[FLOWSIG_A_UNBOUND];
	policy->rx.level = flowsig_request_u8(request, FLOWSIG_A_VERIFY_LEVEL);
	policy->rx.clock = flowsig_request_u8(request, FLOWSIG_A_CLOCK);
	policy->rx.clock_untrusted = request->attrs[FLOWSIG_A_CLOCK_UNTRUSTED];
	policy->rx.minimum.signatures = flowsig_request_u32(request, FLOWSIG_A_SIGNATURES);
	policy->rx.minimum.modulus = flowsig_request_u16(request, FLOWSIG_A_MODULUS);
	policy->max_age_us = flowsig_request_u32(request, FLOWSIG_A_MAX_AGE_US);
	policy->clock_error_us = flowsig_request_u32(request, FLOWSIG_A_CLOCK_ERROR_US);
	policy->rx.tolerance = ((u64)policy->max_age_us + policy->clock_error_us) * NSEC_PER_USEC;

	if (flowsig_request_ranges(request, FLOWSIG_A_GROUPS, policy->groups,
				   policy->group_count) ||
	    flowsig_request_ranges(request, FLOWSIG_A_ALLOW_UNSIGNED, policy->allow,
				   policy->allow_count))
		return -EINVAL;
	return read_trust(request, policy) ?: read_interfaces(request, policy);
}

int flowsig_cmd_flow_set(struct flowsig_request *request)
{
	enum flowsig_direction direction = flowsig_request_u8(request, FLOWSIG_A_DIRECTION);
	u32 count = flowsig_request_u32(request, FLOWSIG_A_SIZE) ?: 1;
	u32 index = flowsig_request_u32(request, FLOWSIG_A_OFFSET);
	struct flowsig_policy_counts counts;
	struct flowsig_policy *policy;
	struct flowsig_net_flow *flow;
	const char *name;
	int err;

	if (request->attrs[FLOWSIG_A_GROUPS] &&
	    flowsig_request_need(request, FLOWSIG_A_MARK, false))
		return -EINVAL;
	if (flowsig_request_need(request, FLOWSIG_A_OFFSET, request->attrs[FLOWSIG_A_SIZE]))
		return -EINVAL;
	if (index >= count)
		return flowsig_request_refuse(request, request->attrs[FLOWSIG_A_OFFSET], -EINVAL,
					      "the change is past the end of its series");
	if (request->attrs[FLOWSIG_A_SIZE] && !flowsig_request_flow(request, direction))
		return -ENOENT;
	name = nla_data(request->attrs[FLOWSIG_A_NAME]);
	if (!*name) {
		NL_SET_ERR_MSG(request->extack, "the flow's name is empty");
		return -EINVAL;
	}
	if (read_counts(request, &counts))
		return -EINVAL;

	policy = flowsig_policy_alloc(&counts);
	if (!policy)
		return -ENOMEM;
	err = read_settings(request, policy) ?: flowsig_net_prepare(request->fn);
	if (err) {
		kvfree(policy);
		return err;
	}
	flow = flowsig_flow_find(request->fn, name, direction);
	return flow ? flowsig_flow_replace(flow, policy, index, count, request->extack) :
		      flowsig_flow_create(request->fn, name, direction, policy, request->extack);
}

struct flowsig_net_flow *flowsig_request_flow(struct flowsig_request *request,
					      enum flowsig_direction direction)
{
	const struct nlattr *name = request->attrs[FLOWSIG_A_NAME];
	struct flowsig_net_flow *flow = flowsig_flow_find(request->fn, nla_data(name), direction);

	if (!flow)
		NL_SET_ERR_MSG_ATTR(request->extack, name, "there is no such flow");
	return flow;
}

int flowsig_cmd_flow_del(struct flowsig_request *request)
{
	struct flowsig_net_flow *flow;

	flow = flowsig_request_flow(request, flowsig_request_u8(request, FLOWSIG_A_DIRECTION));
	return flow ? flowsig_flow_delete(flow) : -ENOENT;
}

int flowsig_cmd_flow_mode(struct flowsig_request *request)
{
	struct flowsig_net_flow *flow;

	flow = flowsig_request_flow(request, FLOWSIG_VERIFY);
	if (!flow)
		return -ENOENT;
	flowsig_flow_set_mode(flow, flowsig_request_u8(request, FLOWSIG_A_MODE));
	return 0;
}

int flowsig_cmd_flow_publish(struct flowsig_request *request)
{
	struct flowsig_net_flow *flow = flowsig_request_flow(request, FLOWSIG_SIGN);
	const struct flowsig_stage *stage;
	int err;

	if (!flow)
		return -ENOENT;
	if (!request->attrs[FLOWSIG_A_STAGED])
		return flowsig_flow_publish(flow, NULL, 0);
	stage = flowsig_request_staged(request);
	if (!stage)
		return -EINVAL;
	err = flowsig_flow_publish(flow, stage->data, stage->size);
	if (err == -EINVAL)
		NL_SET_ERR_MSG(request->extack,
			       "what is staged is not certificates and then lists, within the limits");
	return err;
}

static int put_nonzero(struct sk_buff *skb, enum flowsig_attr type, u32 value)
{
	return value ? nla_put_u32(skb, type, value) : 0;
}

static int put_array(struct sk_buff *skb, enum flowsig_attr type, const void *array, size_t size)
{
	return size ? nla_put(skb, type, size, array) : 0;
}

static bool put_signing(struct sk_buff *skb, const struct flowsig_policy *policy)
{
	return !put_nonzero(skb, FLOWSIG_A_BLOCK_PERIOD_US, policy->block_period_us) &&
	       !put_nonzero(skb, FLOWSIG_A_BLOCK_SIZE, policy->block_size) &&
	       !nla_put_u32(skb, FLOWSIG_A_ANNOUNCE_INTERVAL_US,
			    div_u64(policy->tx.announce_interval, NSEC_PER_USEC)) &&
	       !put_nonzero(skb, FLOWSIG_A_MTU, policy->mtu) &&
	       !nla_put_u8(skb, FLOWSIG_A_TRAILER, policy->tx.trailer) &&
	       !nla_put_u8(skb, FLOWSIG_A_OVERSIZE, policy->tx.oversize) &&
	       !nla_put_u8(skb, FLOWSIG_A_COPIES, policy->tx.copies);
}

static bool put_verifying(struct sk_buff *skb, const struct flowsig_policy *policy)
{
	return !nla_put_u8(skb, FLOWSIG_A_MODE,
			   policy->monitor ? FLOWSIG_MONITOR : FLOWSIG_ENFORCE) &&
	       !nla_put_u32(skb, FLOWSIG_A_MAX_AGE_US, policy->max_age_us) &&
	       !nla_put_u32(skb, FLOWSIG_A_CLOCK_ERROR_US, policy->clock_error_us) &&
	       !nla_put_u8(skb, FLOWSIG_A_VERIFY_LEVEL, policy->rx.level) &&
	       !nla_put_u8(skb, FLOWSIG_A_CLOCK, policy->rx.clock) &&
	       !(policy->rx.clock_untrusted && nla_put_flag(skb, FLOWSIG_A_CLOCK_UNTRUSTED)) &&
	       !put_nonzero(skb, FLOWSIG_A_SIGNATURES, policy->rx.minimum.signatures) &&
	       !(policy->rx.minimum.modulus &&
		 nla_put_u16(skb, FLOWSIG_A_MODULUS, policy->rx.minimum.modulus)) &&
	       !(policy->port_guard && nla_put_flag(skb, FLOWSIG_A_PORT_GUARD)) &&
	       !(policy->keeps_proofs && nla_put_flag(skb, FLOWSIG_A_KEEP_PROOFS)) &&
	       !(policy->rx.unbound && nla_put_flag(skb, FLOWSIG_A_UNBOUND)) &&
	       !put_array(skb, FLOWSIG_A_TRUST, policy->trust,
			  policy->rx.trust_count * sizeof(*policy->trust)) &&
	       !put_array(skb, FLOWSIG_A_AUTHORITIES, policy->rx.authorities,
			  policy->rx.authority_count * sizeof(*policy->rx.authorities)) &&
	       !put_array(skb, FLOWSIG_A_ALLOW_UNSIGNED, policy->allow,
			  policy->allow_count * sizeof(*policy->allow));
}

static bool put_interfaces(struct sk_buff *skb, const struct flowsig_policy *policy)
{
	return !(policy->interfaces.forward && nla_put_flag(skb, FLOWSIG_A_FORWARD)) &&
	       !put_array(skb, FLOWSIG_A_INTERFACES, policy->interfaces.at,
			  policy->interfaces.count * sizeof(*policy->interfaces.at)) &&
	       !put_array(skb, FLOWSIG_A_SOURCES, policy->sources,
			  policy->source_count * sizeof(*policy->sources));
}

static bool put_flow(struct sk_buff *skb, const struct flowsig_net_flow *flow)
{
	const struct flowsig_policy *policy = flowsig_flow_policy(flow);
	u64 counters[FLOWSIG_COUNTER_COUNT], added_bytes, delay_us;

	flowsig_counters_sum(counters, flow->stats->count, ARRAY_SIZE(counters));
	flowsig_counters_sum(&added_bytes, &flow->stats->added_bytes, 1);
	flowsig_counters_sum(&delay_us, &flow->stats->delay_us, 1);
	return !nla_put_string(skb, FLOWSIG_A_NAME, flow->name) &&
	       !nla_put_u8(skb, FLOWSIG_A_DIRECTION, flow->direction) &&
	       !nla_put_u16(skb, FLOWSIG_A_CONTROL_PORT, policy->control_port) &&
	       !nla_put(skb, FLOWSIG_A_COUNTERS, sizeof(counters), counters) &&
	       !flowsig_put_u64(skb, FLOWSIG_A_ADDED_BYTES, added_bytes) &&
	       !flowsig_put_u64(skb, FLOWSIG_A_DELAY_US, delay_us) &&
	       !put_nonzero(skb, FLOWSIG_A_IFINDEX, READ_ONCE(flow->unprotected_from)) &&
	       !put_nonzero(skb, FLOWSIG_A_MARK, policy->mark) && put_interfaces(skb, policy) &&
	       !(policy->tx.release && nla_put_u8(skb, FLOWSIG_A_RELEASE, policy->tx.release)) &&
	       !put_array(skb, FLOWSIG_A_GROUPS, policy->groups,
			  policy->group_count * sizeof(*policy->groups)) &&
	       (flow->direction == FLOWSIG_SIGN ? put_signing : put_verifying)(skb, policy);
}

size_t flowsig_dump_flows_size(struct flowsig_net *fn)
{
	const struct flowsig_net_flow *flow;
	size_t arrays = 0;

	list_for_each_entry(flow, &fn->flows, link)
		arrays = max(arrays, flowsig_policy_arrays_size(flowsig_flow_policy(flow)));
	return FLOW_MESSAGE_SIZE + arrays;
}

int flowsig_dump_flows(struct flowsig_net *fn, struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct flowsig_net_flow *flow;

	list_for_each_entry(flow, &fn->flows, link) {
		void *header;

		if (flowsig_dump_has(cb, flow->serial))
			continue;
		header = flowsig_dump_put(skb, cb, FLOWSIG_CMD_FLOW_GET);
		if (flowsig_dump_end(skb, cb, header, header && put_flow(skb, flow),
				     flow->serial)) {
			cb->min_dump_alloc = flowsig_dump_flows_size(fn);
			return -EMSGSIZE;
		}
	}
	return 0;
}
