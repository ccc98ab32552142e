// SPDX-License-Identifier: GPL-2.0
#include "drop.h"
#include "stream_stats.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

#define FLOW_REASON(id, name, ...) \
	[FLOWSIG_##id] = name,
#define NET_REASON(id, name, ...) \
	[FLOWSIG_NET_##id] = name,

static const char * const flow_reasons[] = { FLOWSIG_COUNTERS(FLOW_REASON) };
static const char * const net_reasons[] = { FLOWSIG_NET_COUNTERS(NET_REASON) };

void flowsig_drop_note(struct flowsig_net_flow *flow, const struct flowsig_endpoints *ends,
		       enum flowsig_counter reason, unsigned int packets, bool passed)
{
	flowsig_flow_add(flow, reason, packets);
	trace_flowsig_drop(flow->fn->net, flow->name, flow_reasons[reason], ends, packets, passed);
}

void flowsig_drop_note_stray(struct flowsig_net *fn, const struct flowsig_endpoints *ends,
			     enum flowsig_net_counter reason, unsigned int packets, bool passed)
{
	flowsig_net_add(fn, reason, packets);
	trace_flowsig_drop(fn->net, "", net_reasons[reason], ends, packets, passed);
}

unsigned int flowsig_refuse(const struct flowsig_policy *policy,
			    const struct flowsig_packet *packet, enum flowsig_counter reason)
{
	unsigned int count = flowsig_skb_datagrams(packet->skb);
	bool passed = READ_ONCE(policy->monitor);

	/* A signing gateway keeps forwarding. On a host, the application learns of a drop. */
	if (policy->flow->direction == FLOWSIG_SIGN && flowsig_packet_at_gateway(packet)) {
		flowsig_flow_add(policy->flow, FLOWSIG_UNSIGNED, count);
		flowsig_stream_stats_add(policy->flow->fn, policy->flow, &packet->datagram.ends,
					 packet->ifindex, FLOWSIG_UNSIGNED, count);
		return NF_ACCEPT;
	}
	flowsig_drop_note(policy->flow, &packet->datagram.ends, reason, count, passed);
	return passed ? NF_ACCEPT : NF_DROP;
}
