// SPDX-License-Identifier: GPL-2.0
/*
 * Counts the packets of a flow's groups that are forwarded although no gateway flow has
 * taken them, so that "flowsig show" can name the interface that the config lacks.
 */
#include <linux/netfilter_bridge.h>
#include <net/ip.h>
#include <net/ipv6.h>

#include "drop.h"
#include "hooks.h"
#include "selector.h"

struct forwarded {
	const struct flowsig_selector *selectors[FLOWSIG_DIRECTIONS];
	struct flowsig_packet packet;
};

static const struct flowsig_policy *find(const struct forwarded *forwarded,
					 enum flowsig_direction direction)
{
	const struct flowsig_selector *selector = forwarded->selectors[direction];

	return selector ? flowsig_selector_find(selector, &forwarded->packet) : NULL;
}

static bool was_taken_at(struct forwarded *forwarded, const struct net_device *dev)
{
	flowsig_packet_set_link(&forwarded->packet, dev);
	return find(forwarded, FLOWSIG_SIGN) || find(forwarded, FLOWSIG_VERIFY);
}

static int was_taken_at_port(struct net_device *dev, struct netdev_nested_priv *walk)
{
	return netif_is_bridge_port(dev) && was_taken_at(walk->data, dev);
}

/* A routed packet no longer says which port of a bridge it came by, so any will do. */
static bool was_taken(struct forwarded *forwarded, struct net_device *in)
{
	struct netdev_nested_priv walk = { .data = forwarded };

	if (was_taken_at(forwarded, in))
		return true;
	return forwarded->packet.attach == FLOWSIG_AT_ROUTER &&
	       netdev_walk_all_lower_dev_rcu(in, was_taken_at_port, &walk);
}

/* br_netfilter shows IP's forward hook what is bridged, which the bridge's own hook sees too. */
static bool is_only_bridged(struct sk_buff *skb)
{
#if IS_ENABLED(CONFIG_BRIDGE_NETFILTER)
	return nf_bridge_get_physoutdev(skb);
#else
	return false;
#endif
}

/* Older multicast routing for IPv6 tells the hook the wrong interface. */
static struct net_device *entry_of(struct sk_buff *skb, const struct nf_hook_state *state)
{
	if (state->pf == NFPROTO_BRIDGE)
		return state->in;
	return dev_get_by_index_rcu(state->net,
				    state->pf == NFPROTO_IPV6 ? IP6CB(skb)->iif : IPCB(skb)->iif);
}

static bool is_multicast(struct sk_buff *skb, const struct nf_hook_state *state)
{
	if (state->pf == NFPROTO_BRIDGE)
		return skb->pkt_type == PACKET_MULTICAST;
	return skb->pkt_type != PACKET_LOOPBACK && !is_only_bridged(skb) &&
	       (state->pf == NFPROTO_IPV6 ? ipv6_addr_is_multicast(&ipv6_hdr(skb)->daddr) :
					    ipv4_is_multicast(ip_hdr(skb)->daddr));
}

unsigned int flowsig_forward_hook(void *priv, struct sk_buff *skb,
				  const struct nf_hook_state *state)
{
	const struct flowsig_policy *policies[FLOWSIG_DIRECTIONS] = { };
	struct flowsig_net *fn = flowsig_net(state->net);
	struct forwarded forwarded;
	struct net_device *in;

	if (!is_multicast(skb, state) ||
	    flowsig_packet_parse(&forwarded.packet, skb, state) == FLOWSIG_PARSE_OTHER)
		return NF_ACCEPT;
	for (int direction = 0; direction < FLOWSIG_DIRECTIONS; direction++) {
		const struct flowsig_selector *selector = flowsig_selector(fn, direction);

		forwarded.selectors[direction] = selector;
		if (selector)
			policies[direction] = flowsig_selector_find_anywhere(selector,
									     &forwarded.packet);
	}
	/* A rule has chosen it, but too late or for the wrong interface. */
	if (policies[FLOWSIG_VERIFY] &&
	    flowsig_selector_missed(forwarded.selectors[FLOWSIG_VERIFY], &forwarded.packet))
		return flowsig_refuse(policies[FLOWSIG_VERIFY], &forwarded.packet,
				      FLOWSIG_UNVERIFIABLE);
	in = policies[FLOWSIG_SIGN] || policies[FLOWSIG_VERIFY] ? entry_of(skb, state) : NULL;
	if (!in || was_taken(&forwarded, in))
		return NF_ACCEPT;

	for (int direction = 0; direction < FLOWSIG_DIRECTIONS; direction++) {
		if (!policies[direction])
			continue;
		flowsig_flow_add(policies[direction]->flow, FLOWSIG_UNPROTECTED,
				 flowsig_skb_datagrams(skb));
		WRITE_ONCE(policies[direction]->flow->unprotected_from, in->ifindex);
	}
	return NF_ACCEPT;
}
