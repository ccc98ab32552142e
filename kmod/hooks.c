// SPDX-License-Identifier: GPL-2.0
/* Picks out the packets that are ours, and turns them into whole single datagrams. */
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/kmod.h>
#include <linux/module.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/ipv6_frag.h>
#include <net/netfilter/ipv6/nf_defrag_ipv6.h>

#include "drop.h"
#include "hooks.h"
#include "rx.h"
#include "selector.h"
#include "tx.h"

/* Found at load rather than linked, so that insmod needs no other module loaded first. */
static typeof(&nf_ct_frag6_gather) gather_ipv6 __read_mostly;

typedef unsigned int handler_t(struct flowsig_net *fn, const struct flowsig_policy *policy,
			       struct flowsig_packet *packet, const struct nf_hook_state *state);

unsigned int flowsig_net_id __read_mostly;

static unsigned int handle_segments(struct flowsig_net *fn, const struct flowsig_policy *policy,
				    struct sk_buff *segments, nf_hookfn *hook,
				    const struct nf_hook_state *state, handler_t *handler)
{
	struct nf_hook_state resumed = *state;
	struct flowsig_packet packet;
	struct sk_buff *skb, *next;

	skb_list_walk_safe(segments, skb, next) {
		unsigned int verdict = NF_DROP;

		skb_mark_not_on_list(skb);
		if (flowsig_packet_parse(&packet, skb, state->pf) == FLOWSIG_PARSE_UDP) {
			packet.hook = hook;
			verdict = handler(fn, policy, &packet, state);
		}
		if (verdict == NF_ACCEPT)
			flowsig_packet_resume(&packet, &resumed);
		else if (verdict == NF_DROP)
			kfree_skb_reason(skb, SKB_DROP_REASON_NETFILTER_DROP);
	}
	return NF_STOLEN;
}

/* For @count merged datagrams that cannot be split. */
static unsigned int give_up(struct flowsig_net *fn, const struct flowsig_policy *policy,
			    const struct flowsig_packet *packet, unsigned int count, bool inbound)
{
	const struct flowsig_endpoints *ends = &packet->datagram.ends;
	bool passed;

	if (policy) {
		passed = READ_ONCE(policy->monitor);
		flowsig_drop_note(policy->flow, ends, inbound ? FLOWSIG_UNVERIFIABLE : FLOWSIG_DROPPED,
				  count, passed);
		return passed ? NF_ACCEPT : NF_DROP;
	}
	if (!flowsig_rx_is_control(packet))
		return NF_ACCEPT;
	flowsig_net_add(fn, FLOWSIG_NET_CONTROL_RECEIVED, count);
	flowsig_drop_note_stray(fn, ends, FLOWSIG_NET_CONTROL_REFUSED, count, false);
	return NF_DROP;
}

/* @policy is NULL for a control port. */
static unsigned int handle(struct flowsig_net *fn, const struct flowsig_policy *policy,
			   struct flowsig_packet *packet, nf_hookfn *hook,
			   const struct nf_hook_state *state, handler_t *handler)
{
	bool inbound = state->hook == NF_INET_LOCAL_IN;
	unsigned int count, verdict;
	struct sk_buff *segments;

	local_bh_disable();
	if (flowsig_skb_is_merged(packet->skb)) {
		count = flowsig_skb_datagrams(packet->skb);
		segments = flowsig_skb_segment(packet->skb, inbound);
		verdict = segments ? handle_segments(fn, policy, segments, hook, state, handler) :
				     give_up(fn, policy, packet, count, inbound);
	} else {
		packet->hook = hook;
		verdict = handler(fn, policy, packet, state);
	}
	local_bh_enable();
	return verdict;
}

static unsigned int hook_out(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	struct flowsig_net *fn = flowsig_net(state->net);
	const struct flowsig_selector *selector = flowsig_selector(fn, FLOWSIG_SIGN);
	const struct flowsig_policy *policy;
	struct flowsig_packet packet;

	if (!selector || flowsig_packet_parse(&packet, skb, state->pf) != FLOWSIG_PARSE_UDP)
		return NF_ACCEPT;
	policy = flowsig_selector_find(selector, &packet);
	if (!policy)
		return NF_ACCEPT;
	if (policy->mark)
		skb->mark &= ~selector->mark_mask;
	return handle(fn, policy, &packet, hook_out, state, flowsig_tx_hook);
}

static unsigned int hook_in(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	struct flowsig_net *fn = flowsig_net(state->net);
	const struct flowsig_selector *selector = flowsig_selector(fn, FLOWSIG_VERIFY);
	const struct flowsig_policy *policy;
	struct flowsig_packet packet;
	bool passed;

	if (!selector)
		return NF_ACCEPT;
	switch (flowsig_packet_parse(&packet, skb, state->pf)) {
	case FLOWSIG_PARSE_UDP:
		break;
	case FLOWSIG_PARSE_OTHER:
		return NF_ACCEPT;
	case FLOWSIG_PARSE_FRAGMENT:
		/* Reassembly refused it, or it lay inside another. No hook would see the whole. */
		passed = !READ_ONCE(selector->enforcing);
		flowsig_drop_note_stray(fn, &packet.datagram.ends, FLOWSIG_NET_FRAGMENTS_REFUSED, 1,
					passed);
		return passed ? NF_ACCEPT : NF_DROP;
	}

	policy = flowsig_selector_find(selector, &packet);
	if (policy)
		return handle(fn, policy, &packet, hook_in, state, flowsig_rx_hook);
	policy = flowsig_selector_guard(selector, &packet);
	if (!policy)
		return NF_ACCEPT;
	passed = READ_ONCE(policy->monitor);
	flowsig_drop_note(policy->flow, &packet.datagram.ends, FLOWSIG_PORT_GUARD,
			  flowsig_skb_datagrams(skb), passed);
	return passed ? NF_ACCEPT : NF_DROP;
}

/*
 * Netfilter's reassembly, ours or conntrack's, leaves the transport header at
 * the fragment header's old place, while the stack still takes the protocol
 * from the first header. UDP could then read other bytes than the hooks did.
 */
static void ipv6_rewind(struct sk_buff *skb)
{
	unsigned int offset = sizeof(struct ipv6hdr);

	IP6CB(skb)->nhoff = offsetof(struct ipv6hdr, nexthdr);
	if (IP6CB(skb)->flags & IP6SKB_HOPBYHOP) {
		IP6CB(skb)->nhoff = offset;
		offset += ipv6_optlen((struct ipv6_opt_hdr *)(skb_network_header(skb) + offset));
	}
	skb_set_transport_header(skb, offset);
}

/* Ahead of every chain: IPv6 is reassembled only after the hooks unless we do it here. */
static unsigned int hook_early(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	struct flowsig_net *fn = flowsig_net(state->net);
	const struct flowsig_selector *selector = flowsig_selector(fn, FLOWSIG_VERIFY);
	struct flowsig_packet packet;

	if (!selector)
		return NF_ACCEPT;
	if (state->pf == NFPROTO_IPV6) {
		int err = gather_ipv6(state->net, skb, IP6_DEFRAG_LOCAL_DELIVER);

		if (err)
			return err == -EINPROGRESS ? NF_STOLEN : NF_DROP;
		if (IP6CB(skb)->flags & IP6SKB_FRAGMENTED)
			ipv6_rewind(skb);
		if (!ipv6_addr_is_multicast(&ipv6_hdr(skb)->daddr))
			return NF_ACCEPT;
	} else if (!ipv4_is_multicast(ip_hdr(skb)->daddr)) {
		return NF_ACCEPT;
	}

	if (flowsig_packet_parse(&packet, skb, state->pf) != FLOWSIG_PARSE_UDP ||
	    !test_bit(flowsig_packet_port(&packet), selector->control_ports))
		return NF_ACCEPT;
	return handle(fn, NULL, &packet, hook_early, state, flowsig_rx_control_hook);
}

#define HOOKS(function, number, order)							\
	{ .hook = function, .pf = NFPROTO_IPV4, .hooknum = number, .priority = order },	\
	{ .hook = function, .pf = NFPROTO_IPV6, .hooknum = number, .priority = order }

static const struct nf_hook_ops sign_hooks[] = {
	HOOKS(hook_out, NF_INET_LOCAL_OUT, FLOWSIG_HOOK_PRIORITY),
};

static const struct nf_hook_ops verify_hooks[] = {
	HOOKS(hook_early, NF_INET_LOCAL_IN, INT_MIN),
	HOOKS(hook_in, NF_INET_LOCAL_IN, FLOWSIG_HOOK_PRIORITY),
};

int flowsig_hooks_register(struct flowsig_net *fn, enum flowsig_direction direction)
{
	if (direction == FLOWSIG_SIGN)
		return nf_register_net_hooks(fn->net, sign_hooks, ARRAY_SIZE(sign_hooks));
	return nf_register_net_hooks(fn->net, verify_hooks, ARRAY_SIZE(verify_hooks));
}

void flowsig_hooks_unregister(struct flowsig_net *fn, enum flowsig_direction direction)
{
	if (direction == FLOWSIG_SIGN)
		nf_unregister_net_hooks(fn->net, sign_hooks, ARRAY_SIZE(sign_hooks));
	else
		nf_unregister_net_hooks(fn->net, verify_hooks, ARRAY_SIZE(verify_hooks));
}

int flowsig_hooks_init(void)
{
	request_module("nf_defrag_ipv6");
	gather_ipv6 = symbol_get(nf_ct_frag6_gather);
	if (!gather_ipv6) {
		pr_err("cannot load nf_defrag_ipv6, which checking IPv6 fragments needs\n");
		return -ENOENT;
	}
	return 0;
}

void flowsig_hooks_uninit(void)
{
	symbol_put(nf_ct_frag6_gather);
}
