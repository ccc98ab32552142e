// SPDX-License-Identifier: GPL-2.0
#include "drop.h"

#define CREATE_TRACE_POINTS
#include "trace.h"

#define NAME(id, name, ...) name,

static const char * const flow_reasons[] = { FLOWSIG_COUNTERS(NAME) };
static const char * const net_reasons[] = { FLOWSIG_NET_COUNTERS(NAME) };

void flowsig_drop_note(const struct flowsig_policy *policy, const struct flowsig_endpoints *ends,
		       enum flowsig_counter reason, unsigned int packets)
{
	struct flowsig_flow *flow = policy->flow;

	flowsig_flow_add(flow, reason, packets);
	trace_flowsig_drop(flow->fn->net, flow->name, flow_reasons[reason], ends, packets,
			   READ_ONCE(policy->monitor));
}

void flowsig_drop_note_stray(struct flowsig_net *fn, const struct flowsig_endpoints *ends,
			     enum flowsig_net_counter reason, bool passed)
{
	flowsig_net_count(fn, reason);
	trace_flowsig_drop(fn->net, "", net_reasons[reason], ends, 1, passed);
}
