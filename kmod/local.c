// SPDX-License-Identifier: GPL-2.0
/* Picks out the packets of this host's own flows, on their way from and to its sockets. */
#include <net/ip.h>
#include <net/ipv6.h>

#include "dispatch.h"
#include "drop.h"
#include "fragments.h"
#include "hooks.h"
#include "rx_batch.h"
#include "selector.h"
#include "tx.h"

unsigned int flowsig_output_hook(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	struct flowsig_net *fn = flowsig_net(state->net);
	const struct flowsig_selector *selector = flowsig_selector(fn, FLOWSIG_SIGN);
	const struct flowsig_policy *policy;
	struct flowsig_packet packet;

	if (!selector || flowsig_packet_parse(&packet, skb, state) != FLOWSIG_PARSE_UDP)
		return NF_ACCEPT;
	policy = flowsig_selector_find(selector, &packet);
	if (!policy)
		return NF_ACCEPT;
	if (policy->mark)
		skb->mark &= ~selector->mark_mask;
	return flowsig_dispatch(fn, policy, &packet, flowsig_output_hook, state, flowsig_tx_hook);
}

unsigned int flowsig_input_hook(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	struct flowsig_net *fn = flowsig_net(state->net);
	const struct flowsig_selector *selector = flowsig_selector(fn, FLOWSIG_VERIFY);
	const struct flowsig_policy *policy;
	struct flowsig_packet packet;
	bool passed;

	if (!selector)
		return NF_ACCEPT;
	switch (flowsig_packet_parse(&packet, skb, state)) {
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
		return flowsig_dispatch(fn, policy, &packet, flowsig_input_hook, state,
					flowsig_rx_data_hook);
	policy = flowsig_selector_missed(selector, &packet);
	if (policy && flowsig_refuse(policy, &packet, FLOWSIG_UNVERIFIABLE) == NF_DROP)
		return NF_DROP;
	policy = flowsig_selector_guard(selector, &packet);
	return policy ? flowsig_refuse(policy, &packet, FLOWSIG_PORT_GUARD) : NF_ACCEPT;
}

/* Ahead of every chain: IPv6 is reassembled only after the hooks unless we do it here. */
unsigned int flowsig_early_input_hook(void *priv, struct sk_buff *skb,
				      const struct nf_hook_state *state)
{
	struct flowsig_net *fn = flowsig_net(state->net);
	const struct flowsig_selector *selector = flowsig_selector(fn, FLOWSIG_VERIFY);
	struct flowsig_packet packet;

	if (!selector)
		return NF_ACCEPT;
	if (state->pf == NFPROTO_IPV6) {
		unsigned int verdict = flowsig_gather_local_ipv6(skb, state->net);

		if (verdict != NF_ACCEPT || !ipv6_addr_is_multicast(&ipv6_hdr(skb)->daddr))
			return verdict;
	} else if (!ipv4_is_multicast(ip_hdr(skb)->daddr)) {
		return NF_ACCEPT;
	}

	if (flowsig_packet_parse(&packet, skb, state) != FLOWSIG_PARSE_UDP ||
	    !test_bit(flowsig_packet_port(&packet), selector->control_ports))
		return NF_ACCEPT;
	return flowsig_dispatch(fn, NULL, &packet, flowsig_early_input_hook, state,
				flowsig_rx_control_hook);
}
