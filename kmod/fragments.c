// SPDX-License-Identifier: GPL-2.0
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/kmod.h>
#include <linux/module.h>
#include <net/ip.h>
#include <net/ipv6.h>
#include <net/ipv6_frag.h>
#include <net/netfilter/ipv6/nf_defrag_ipv6.h>

#include "fragments.h"

/* All but the last fragment carry a multiple of this. */
#define FRAGMENT_UNIT 8

/* Found at load rather than linked, so that insmod needs no other module loaded first. */
static typeof(&nf_ct_frag6_gather) gather_ipv6 __read_mostly;

/*
 * Netfilter's reassembly, ours or conntrack's, leaves the transport header at
 * the fragment header's old place, while the stack still takes the protocol
 * from the first header. UDP could then read other bytes than the hooks did.
 */
void flowsig_ipv6_rewind(struct sk_buff *skb)
{
	unsigned int offset = sizeof(struct ipv6hdr);

	if (!(IP6CB(skb)->flags & IP6SKB_FRAGMENTED))
		return;
	IP6CB(skb)->nhoff = offsetof(struct ipv6hdr, nexthdr);
	if (IP6CB(skb)->flags & IP6SKB_HOPBYHOP) {
		IP6CB(skb)->nhoff = offset;
		offset += ipv6_optlen((struct ipv6_opt_hdr *)(skb_network_header(skb) + offset));
	}
	skb_set_transport_header(skb, offset);
}

static unsigned int gather_ipv6_as(struct sk_buff *skb, struct net *net, u32 user)
{
	int err = gather_ipv6(net, skb, user);

	if (err)
		return err == -EINPROGRESS ? NF_STOLEN : NF_DROP;
	return NF_ACCEPT;
}

unsigned int flowsig_gather_local_ipv6(struct sk_buff *skb, struct net *net)
{
	unsigned int verdict = gather_ipv6_as(skb, net, IP6_DEFRAG_LOCAL_DELIVER);

	if (verdict == NF_ACCEPT)
		flowsig_ipv6_rewind(skb);
	return verdict;
}

static unsigned int gather_ipv4_as(struct sk_buff *skb, struct net *net, u32 user)
{
	if (ip_defrag(net, skb, user))
		return NF_STOLEN;
	/* A multicast router would drop it for its size, and say nothing. */
	ip_hdr(skb)->frag_off = 0;
	ip_send_check(ip_hdr(skb));
	return NF_ACCEPT;
}

unsigned int flowsig_gather_forwarded(struct flowsig_packet *packet, struct net *net)
{
	struct sk_buff *skb = packet->skb;
	/* The stack's own users are small numbers, and match fragments across interfaces. */
	u32 user = BIT(31) | (u32)packet->ifindex * VLAN_N_VID | flowsig_skb_vlan(skb);
	unsigned int verdict, size;

	if (!flowsig_packet_trim(packet))
		return NF_ACCEPT;
	if (packet->attach == FLOWSIG_AT_BRIDGE)
		memset(skb->cb, 0, sizeof(skb->cb));
	local_bh_disable();
	verdict = packet->ipv6 ? gather_ipv6_as(skb, net, user) : gather_ipv4_as(skb, net, user);
	local_bh_enable();
	if (verdict != NF_ACCEPT)
		return verdict;

	size = packet->ipv6 ? IP6CB(skb)->frag_max_size : IPCB(skb)->frag_max_size;
	if (packet->attach == FLOWSIG_AT_BRIDGE)
		memset(skb->cb, 0, sizeof(skb->cb));
	flowsig_packet_set_max_fragment(packet, size);
	return NF_ACCEPT;
}

/* Returns false if there is no fragment, for want of memory. */
static bool send_fragment(struct sk_buff *fragment, const struct sk_buff *whole,
			  struct nf_hook_state *state)
{
	if (IS_ERR(fragment))
		return false;
	flowsig_skb_copy_link_header(fragment, whole);
	flowsig_skb_resume(fragment, flowsig_fragment_hook, state);
	return true;
}

static void fragment_ipv4(struct sk_buff *skb, unsigned int size, unsigned int headroom,
			  struct nf_hook_state *state)
{
	unsigned int header = ip_hdrlen(skb);
	struct ip_frag_state cut;

	ip_frag_init(skb, header, headroom, max_t(int, size - header, FRAGMENT_UNIT), false, &cut);
	while (cut.left && send_fragment(ip_frag_next(skb, &cut), skb, state))
		continue;
}

static void fragment_ipv6(struct sk_buff *skb, unsigned int size, unsigned int headroom,
			  struct nf_hook_state *state)
{
	const struct ipv6hdr *ip = ipv6_hdr(skb);
	struct ip6_frag_state cut;
	int header;
	u8 *next;

	header = ip6_find_1stfragopt(skb, &next);
	if (header < 0 || header > skb->len)
		return;
	ip6_frag_init(skb, header,
		      max_t(int, size - header - sizeof(struct frag_hdr), FRAGMENT_UNIT), 0,
		      headroom, next, *next, ipv6_select_ident(state->net, &ip->daddr, &ip->saddr),
		      &cut);
	while (cut.left && send_fragment(ip6_frag_next(skb, &cut), skb, state))
		continue;
}

unsigned int flowsig_fragment_hook(void *priv, struct sk_buff *skb,
				   const struct nf_hook_state *state)
{
	unsigned int size = skb->ignore_df ? *flowsig_bridge_max_fragment(skb) : 0;
	unsigned int headroom = NET_SKB_PAD + flowsig_skb_link_len(skb);
	struct nf_hook_state resumed = *state;

	if (!size || skb->len <= size)
		return NF_ACCEPT;
	if (skb_linearize(skb) || (skb->ip_summed == CHECKSUM_PARTIAL && skb_checksum_help(skb)))
		return NF_DROP;
	if (skb->protocol == htons(ETH_P_IP))
		fragment_ipv4(skb, size, headroom, &resumed);
	else if (skb->protocol == htons(ETH_P_IPV6))
		fragment_ipv6(skb, size, headroom, &resumed);
	consume_skb(skb);
	return NF_STOLEN;
}

int flowsig_fragments_init(void)
{
	request_module("nf_defrag_ipv6");
	gather_ipv6 = symbol_get(nf_ct_frag6_gather);
	if (!gather_ipv6) {
		pr_err("cannot load nf_defrag_ipv6, which checking IPv6 fragments needs\n");
		return -ENOENT;
	}
	return 0;
}

void flowsig_fragments_uninit(void)
{
	symbol_put(nf_ct_frag6_gather);
}
