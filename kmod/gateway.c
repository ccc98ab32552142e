// SPDX-License-Identifier: GPL-2.0
/*
 * Picks out the packets that enter by a flow's forward_from. The same hooks stand in
 * the prerouting of IP and of the bridge, where a packet has not been copied yet. A
 * bridge's port is seen only by the second, and any other interface only by the first.
 */
#include <net/ip.h>
#include <net/l3mdev.h>

#include "dispatch.h"
#include "drop.h"
#include "fragments.h"
#include "hooks.h"
#include "rx_batch.h"
#include "selector.h"
#include "tx.h"

static const struct flowsig_selector *gateways(const struct nf_hook_state *state,
					       enum flowsig_direction direction)
{
	const struct flowsig_selector *selector =
		flowsig_selector(flowsig_net(state->net), direction);

	/* A VRF shows the hooks a packet again, and could not take it back from us. */
	return selector && selector->has_gateways && !netif_is_l3_master(state->in) ? selector :
										      NULL;
}

/*
 * Proofs go only in plain frames. What br_netfilter shows IP, as if from the bridge
 * itself, points at a port that may be gone by the time that a held packet resumes.
 */
static bool can_take(const struct flowsig_packet *packet)
{
	return !packet->wrapped && !flowsig_skb_is_br_netfilters(packet->skb);
}

/*
 * Ahead of conntrack, which would let a fragment from any interface into the datagram.
 * Most fragments have no port, so all to an address of a flow's are put together.
 */
unsigned int flowsig_gather_hook(void *priv, struct sk_buff *skb, const struct nf_hook_state *state)
{
	struct flowsig_packet packet;

	if (state->pf == NFPROTO_BRIDGE)
		*flowsig_bridge_max_fragment(skb) = 0;
	else if (state->pf == NFPROTO_IPV4 && !ip_is_fragment(ip_hdr(skb)))
		return NF_ACCEPT;
	if (flowsig_packet_parse(&packet, skb, state) != FLOWSIG_PARSE_FRAGMENT ||
	    !can_take(&packet))
		return NF_ACCEPT;
	for (int direction = 0; direction < FLOWSIG_DIRECTIONS; direction++) {
		const struct flowsig_selector *selector = gateways(state, direction);

		if (selector && flowsig_selector_at_address(selector, &packet, 0))
			return flowsig_gather_forwarded(&packet, state->net);
	}
	return NF_ACCEPT;
}

static unsigned int check_port(const struct flowsig_selector *selector,
			       const struct flowsig_packet *packet)
{
	const struct flowsig_policy *policy = flowsig_selector_guard(selector, packet);

	return policy ? flowsig_refuse(policy, packet, FLOWSIG_PORT_GUARD) : NF_ACCEPT;
}

/*
 * One to a flow's address is still a fragment only if it could not be gathered, and
 * must not meet those of a genuine datagram. Any other needs its first to be of use.
 */
static unsigned int check_fragment(struct flowsig_net *fn, const struct flowsig_selector *selector,
				   const struct flowsig_packet *packet)
{
	const struct flowsig_policy *policy = flowsig_selector_at_address(selector, packet, 0);
	bool passed;

	if (!policy && !packet->hides_port)
		return check_port(selector, packet);
	policy = policy ?: flowsig_selector_guard(selector, packet);
	if (!policy)
		return NF_ACCEPT;
	passed = READ_ONCE(policy->monitor);
	flowsig_drop_note_stray(fn, &packet->datagram.ends, FLOWSIG_NET_FRAGMENTS_REFUSED, 1,
				passed);
	return passed ? NF_ACCEPT : NF_DROP;
}

static unsigned int verify_datagram(struct flowsig_net *fn, const struct flowsig_policy *policy,
				    struct flowsig_packet *packet,
				    const struct nf_hook_state *state)
{
	/* A container or a virtual machine could change such pages once they were verified. */
	if (skb_has_shared_frag(packet->skb) && skb_linearize(packet->skb))
		return flowsig_refuse(policy, packet, FLOWSIG_UNVERIFIABLE);
	return flowsig_rx_data_hook(fn, policy, packet, state);
}

/* Receivers further on need control packets too, and check them for themselves. */
static unsigned int copy_control(struct flowsig_net *fn, const struct flowsig_policy *policy,
				 struct flowsig_packet *packet, const struct nf_hook_state *state)
{
	struct flowsig_packet copy = *packet;

	copy.skb = skb_clone(packet->skb, GFP_ATOMIC | __GFP_NOWARN);
	if (copy.skb && flowsig_rx_control_hook(fn, NULL, &copy, state) != NF_STOLEN)
		consume_skb(copy.skb);
	return NF_ACCEPT;
}

static unsigned int check_datagram(struct flowsig_net *fn, const struct flowsig_selector *selector,
				   struct flowsig_packet *packet, const struct nf_hook_state *state)
{
	const struct flowsig_policy *policy = flowsig_selector_find(selector, packet);
	u16 port = flowsig_packet_port(packet);

	/* No rule of the user's can have seen the port of one that is wrapped. */
	if (!policy && packet->wrapped)
		policy = flowsig_selector_at_address(selector, packet, 0);
	if (policy && !can_take(packet))
		return flowsig_refuse(policy, packet, FLOWSIG_UNVERIFIABLE);
	if (policy)
		return flowsig_dispatch(fn, policy, packet, flowsig_gateway_verify_hook, state,
					verify_datagram);
	if (port && can_take(packet))
		policy = flowsig_selector_at_address(selector, packet, port);
	if (!policy)
		return check_port(selector, packet);
	return flowsig_dispatch(fn, NULL, packet, flowsig_gateway_verify_hook, state,
				policy->keeps_proofs ? copy_control : flowsig_rx_control_hook);
}

unsigned int flowsig_gateway_verify_hook(void *priv, struct sk_buff *skb,
					 const struct nf_hook_state *state)
{
	const struct flowsig_selector *selector = gateways(state, FLOWSIG_VERIFY);
	struct flowsig_net *fn = flowsig_net(state->net);
	unsigned int verdict = NF_ACCEPT;
	struct flowsig_packet packet;

	if (!selector)
		return NF_ACCEPT;
	if (state->pf == NFPROTO_IPV6)
		flowsig_ipv6_rewind(skb);
	switch (flowsig_packet_parse(&packet, skb, state)) {
	case FLOWSIG_PARSE_UDP:
		verdict = check_datagram(fn, selector, &packet, state);
		break;
	case FLOWSIG_PARSE_FRAGMENT:
		verdict = check_fragment(fn, selector, &packet);
		break;
	case FLOWSIG_PARSE_OTHER:
		break;
	}
	/* nft cannot look inside these, so it marks them all, and its guard drops what stays so. */
	if (verdict == NF_ACCEPT && packet.wrapped && !(~skb->mark & selector->mark_mask))
		skb->mark &= ~selector->mark_mask;
	return verdict;
}

static unsigned int sign_datagram(struct flowsig_net *fn, const struct flowsig_policy *policy,
				  struct flowsig_packet *packet, const struct nf_hook_state *state)
{
	if (packet->bad_length || !flowsig_packet_checksum_holds(packet))
		return flowsig_refuse(policy, packet, FLOWSIG_UNSIGNED);
	return flowsig_tx_hook(fn, policy, packet, state);
}

unsigned int flowsig_gateway_sign_hook(void *priv, struct sk_buff *skb,
				       const struct nf_hook_state *state)
{
	const struct flowsig_selector *selector = gateways(state, FLOWSIG_SIGN);
	const struct flowsig_policy *policy;
	struct flowsig_packet packet;

	/* A copy that is looped back seems to come from the interface that it leaves by. */
	if (!selector || skb->pkt_type == PACKET_LOOPBACK ||
	    flowsig_packet_parse(&packet, skb, state) != FLOWSIG_PARSE_UDP)
		return NF_ACCEPT;
	policy = flowsig_selector_find(selector, &packet);
	if (!policy)
		return NF_ACCEPT;
	if (policy->mark)
		skb->mark &= ~selector->mark_mask;
	if (!can_take(&packet) ||
	    !flowsig_sources_cover(policy->sources, policy->source_count, &packet.datagram.ends))
		return flowsig_refuse(policy, &packet, FLOWSIG_UNSIGNED);
	return flowsig_dispatch(flowsig_net(state->net), policy, &packet, flowsig_gateway_sign_hook,
				state, sign_datagram);
}

/*
 * br_netfilter shows IP's prerouting a packet as if from the bridge, and then has it skip
 * those hooks on the interface that it really comes by, such as a VLAN's on top.
 */
unsigned int flowsig_pass_up_hook(void *priv, struct sk_buff *skb,
				  const struct nf_hook_state *state)
{
	struct flowsig_packet packet;

	if (!flowsig_skb_is_br_netfilters(skb) ||
	    flowsig_packet_parse(&packet, skb, state) == FLOWSIG_PARSE_OTHER)
		return NF_ACCEPT;
	for (int direction = 0; direction < FLOWSIG_DIRECTIONS; direction++) {
		const struct flowsig_selector *selector = gateways(state, direction);

		if (selector && flowsig_selector_may_concern(selector, &packet))
			flowsig_skb_leave_br_netfilter(skb);
	}
	return NF_ACCEPT;
}
