// SPDX-License-Identifier: GPL-2.0
#include "dispatch.h"
#include "drop.h"
#include "rx.h"
#include "workspace.h"

/* net.c registers it. It is here because this is the lowest of its users. */
unsigned int flowsig_net_id __read_mostly;

static unsigned int handle_one(struct flowsig_net *fn, const struct flowsig_policy *policy,
			       struct flowsig_packet *packet, nf_hookfn *hook,
			       const struct nf_hook_state *state, flowsig_handler_t *handler)
{
	packet->hook = hook;
	packet->bad_length |= !flowsig_packet_trim(packet);
	return handler(fn, policy, packet, state);
}

static unsigned int handle_segments(struct flowsig_net *fn, const struct flowsig_policy *policy,
				    struct sk_buff *segments, nf_hookfn *hook,
				    const struct nf_hook_state *state, flowsig_handler_t *handler)
{
	struct nf_hook_state resumed = *state;
	struct flowsig_packet packet;
	struct sk_buff *skb, *next;

	skb_list_walk_safe(segments, skb, next) {
		unsigned int verdict = NF_DROP;

		skb_mark_not_on_list(skb);
		/* Segmenting leaves its notes where a bridge expects zeros. */
		if (state->pf == NFPROTO_BRIDGE)
			memset(skb->cb, 0, sizeof(skb->cb));
		if (flowsig_packet_parse(&packet, skb, state) == FLOWSIG_PARSE_UDP)
			verdict = handle_one(fn, policy, &packet, hook, state, handler);
		if (verdict == NF_ACCEPT)
			flowsig_workspace_resume(fn, skb, hook, &resumed);
		else if (verdict == NF_DROP)
			kfree_skb_reason(skb, SKB_DROP_REASON_NETFILTER_DROP);
	}
	return NF_STOLEN;
}

/* For merged datagrams that cannot be split. */
static unsigned int give_up(struct flowsig_net *fn, const struct flowsig_policy *policy,
			    const struct flowsig_packet *packet)
{
	unsigned int count = flowsig_skb_datagrams(packet->skb);

	if (policy)
		return flowsig_refuse(policy, packet, policy->flow->direction == FLOWSIG_VERIFY ?
						      FLOWSIG_UNVERIFIABLE : FLOWSIG_DROPPED);
	if (!flowsig_rx_is_control(packet))
		return NF_ACCEPT;
	flowsig_net_add(fn, FLOWSIG_NET_CONTROL_RECEIVED, count);
	flowsig_drop_note_stray(fn, &packet->datagram.ends, FLOWSIG_NET_CONTROL_REFUSED, count,
				false);
	return NF_DROP;
}

unsigned int flowsig_dispatch(struct flowsig_net *fn, const struct flowsig_policy *policy,
			      struct flowsig_packet *packet, nf_hookfn *hook,
			      const struct nf_hook_state *state, flowsig_handler_t *handler)
{
	struct sk_buff *segments;
	unsigned int verdict;

	local_bh_disable();
	flowsig_workspace_lock(fn);
	if (flowsig_skb_is_merged(packet->skb)) {
		segments = flowsig_skb_segment(packet->skb, packet->attach != FLOWSIG_AT_OUTPUT);
		verdict = segments ? handle_segments(fn, policy, segments, hook, state, handler) :
				     give_up(fn, policy, packet);
	} else {
		verdict = handle_one(fn, policy, packet, hook, state, handler);
	}
	flowsig_workspace_unlock();
	local_bh_enable();
	return verdict;
}
