// SPDX-License-Identifier: GPL-2.0
#include <linux/netfilter.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/ipv6.h>

#include "packet.h"

void flowsig_skb_copy_link_header(struct sk_buff *skb, const struct sk_buff *from)
{
	unsigned int len = flowsig_skb_link_len(from);

	skb_set_mac_header(skb, -(int)len);
	memcpy(skb_mac_header(skb), from->data - len, len);
	skb->mac_len = len;
	__vlan_hwaccel_copy_tag(skb, from);
}

struct sk_buff *flowsig_skb_segment(struct sk_buff *skb, bool inbound)
{
	unsigned int link_len = inbound ? flowsig_skb_link_len(skb) : 0;
	struct sk_buff *segments, *segment;

	/* Looping back forgets that the checksums are still to be made. */
	if (inbound && skb->pkt_type == PACKET_LOOPBACK)
		skb->ip_summed = CHECKSUM_PARTIAL;

	__skb_push(skb, link_len);
	segments = __skb_gso_segment(skb, 0, !inbound);
	if (IS_ERR_OR_NULL(segments)) {
		__skb_pull(skb, skb_network_offset(skb));
		return NULL;
	}
	consume_skb(skb);
	for (segment = segments; segment; segment = segment->next)
		__skb_pull(segment, skb_network_offset(segment));
	return segments;
}

/*
 * The ruleset may have been replaced while the packet was held, so our place is
 * looked up afresh. Each chain sees the packet once, and no flag on the packet
 * says that it has been dealt with.
 */
bool flowsig_skb_resume(struct sk_buff *skb, nf_hookfn *hook, struct nf_hook_state *state)
{
	const struct nf_hook_entries *entries = flowsig_hook_entries(state);

	for (unsigned int i = 0; entries && i < entries->num_hook_entries; i++) {
		if (READ_ONCE(entries->hooks[i].hook) != hook)
			continue;
		if (nf_hook_slow(skb, state, entries, i + 1) == 1)
			state->okfn(state->net, state->sk, skb);
		return true;
	}
	kfree_skb_reason(skb, SKB_DROP_REASON_NETFILTER_DROP);
	return false;
}

void flowsig_packet_map(struct flowsig_packet *packet, u8 buffer[U16_MAX])
{
	unsigned int offset = flowsig_packet_payload_offset(packet);

	/* Such a packet may be larger than the buffer. */
	if (!packet->bad_length)
		packet->datagram.payload =
			skb_header_pointer(packet->skb, offset, packet->skb->len - offset, buffer);
}

unsigned int flowsig_packet_max_fragment(const struct flowsig_packet *packet)
{
	struct sk_buff *skb = packet->skb;

	if (packet->attach == FLOWSIG_AT_BRIDGE)
		return skb->ignore_df ? *flowsig_bridge_max_fragment(skb) : 0;
	return packet->ipv6 ? IP6CB(skb)->frag_max_size : IPCB(skb)->frag_max_size;
}

void flowsig_packet_set_max_fragment(struct flowsig_packet *packet, unsigned int size)
{
	struct sk_buff *skb = packet->skb;

	skb->ignore_df |= !!size;
	if (packet->attach == FLOWSIG_AT_BRIDGE)
		*flowsig_bridge_max_fragment(skb) = size;
	else if (packet->ipv6)
		IP6CB(skb)->frag_max_size = size;
	else
		IPCB(skb)->frag_max_size = size;
}

bool flowsig_packet_was_fragmented(const struct flowsig_packet *packet)
{
	if (packet->ipv6 && packet->attach != FLOWSIG_AT_BRIDGE)
		return IP6CB(packet->skb)->flags & IP6SKB_FRAGMENTED;
	return flowsig_packet_max_fragment(packet);
}

static struct udphdr *udp_header(const struct flowsig_packet *packet)
{
	return (struct udphdr *)(packet->skb->data + packet->udp_offset);
}

static void set_ip_length(struct flowsig_packet *packet)
{
	struct sk_buff *skb = packet->skb;

	if (packet->ipv6) {
		ipv6_hdr(skb)->payload_len = htons(skb->len - sizeof(struct ipv6hdr));
	} else {
		ip_hdr(skb)->tot_len = htons(skb->len);
		ip_send_check(ip_hdr(skb));
	}
}

static void waive_checksum(struct sk_buff *skb)
{
	/* An unfinished one too: UDP drops a packet whose checksum is to go in its surplus. */
	skb->ip_summed = CHECKSUM_UNNECESSARY;
	skb->csum_level = 0;
}

static __sum16 udp_checksum(const struct flowsig_packet *packet, unsigned int len)
{
	const struct sk_buff *skb = packet->skb;
	__wsum sum = skb_checksum(skb, packet->udp_offset, len, 0);

	if (packet->ipv6)
		return csum_ipv6_magic(&ipv6_hdr(skb)->saddr, &ipv6_hdr(skb)->daddr, len,
				       IPPROTO_UDP, sum);
	return csum_tcpudp_magic(ip_hdr(skb)->saddr, ip_hdr(skb)->daddr, len, IPPROTO_UDP, sum);
}

bool flowsig_packet_checksum_holds(const struct flowsig_packet *packet)
{
	struct udphdr udp;

	if (skb_copy_bits(packet->skb, packet->udp_offset, &udp, sizeof(udp)))
		return false;
	if (!udp.check)
		return !packet->ipv6;
	return skb_csum_unnecessary(packet->skb) || !udp_checksum(packet, ntohs(udp.len));
}

static void finish_udp_header(struct flowsig_packet *packet, unsigned int payload_len)
{
	unsigned int len = sizeof(struct udphdr) + payload_len;
	struct udphdr *udp = udp_header(packet);

	udp->len = htons(len);
	/* A gateway hands on what an appliance sent, and some send no checksum. */
	if (udp->check || packet->ipv6 || !flowsig_packet_at_gateway(packet)) {
		udp->check = 0;
		udp->check = udp_checksum(packet, len) ?: CSUM_MANGLED_0;
	}
	packet->skb->ip_summed = CHECKSUM_NONE;
}

static unsigned int payload_room(const struct flowsig_packet *packet)
{
	return packet->skb->len - flowsig_packet_payload_offset(packet);
}

int flowsig_packet_strip_footer(struct flowsig_packet *packet, unsigned int footer_len)
{
	unsigned int offset = flowsig_packet_payload_offset(packet);
	unsigned int len = packet->datagram.len - footer_len;
	struct sk_buff *skb = packet->skb;

	if (!footer_len)
		return 0;
	if (skb_ensure_writable(skb, offset) || pskb_trim(skb, offset + len))
		return -ENOMEM;
	packet->datagram.len = len;
	udp_header(packet)->len = htons(sizeof(struct udphdr) + len);
	set_ip_length(packet);
	waive_checksum(skb);
	return 0;
}

/* UDP drops a datagram that is left for the card to fragment, and no chain may split it. */
static int end_offload(struct sk_buff *skb)
{
	if (!skb_is_gso(skb))
		return 0;
	if (skb_unclone(skb, GFP_ATOMIC | __GFP_NOWARN))
		return -ENOMEM;
	skb_gso_reset(skb);
	return 0;
}

/*
 * A packet uses up its sequence number here. If the stack could still drop it
 * for its checksum or an extension header, a damaged copy sent ahead would cost
 * the application the genuine one. So the proof stands in for the checksum, and
 * the stack goes straight to the UDP header that was verified.
 */
int flowsig_packet_vouch(struct flowsig_packet *packet, unsigned int footer_len)
{
	unsigned int headers = flowsig_packet_payload_offset(packet);
	struct sk_buff *skb = packet->skb;

	if (!pskb_may_pull(skb, headers))
		return -ENOMEM;
	if (packet->ipv6) {
		if (packet->attach != FLOWSIG_AT_BRIDGE)
			IP6CB(skb)->nhoff = packet->next_header_offset;
		if (!udp_header(packet)->check) {
			if (skb_ensure_writable(skb, headers))
				return -ENOMEM;
			udp_header(packet)->check = CSUM_MANGLED_0;
		}
	}
	if (end_offload(skb))
		return -ENOMEM;
	skb_set_transport_header(skb, packet->udp_offset);
	waive_checksum(skb);
	return flowsig_packet_strip_footer(packet, footer_len);
}

/* A gateway's way out is not known yet, so the way in stands for it. */
static unsigned int link_mtu(const struct flowsig_packet *packet)
{
	const struct dst_entry *dst = skb_dst(packet->skb);
	struct net_device *dev = packet->skb->dev, *bridge;

	if (packet->attach == FLOWSIG_AT_OUTPUT)
		return min(dst_mtu(dst), READ_ONCE(dst->dev->mtu));
	bridge = packet->attach == FLOWSIG_AT_BRIDGE ? netdev_master_upper_dev_get_rcu(dev) : NULL;
	return min(READ_ONCE(dev->mtu), READ_ONCE((bridge ?: dev)->mtu));
}

int flowsig_packet_restore(struct flowsig_packet *packet, unsigned int footer_len, bool keep)
{
	unsigned int headers = flowsig_packet_payload_offset(packet), mtu = link_mtu(packet);
	unsigned int len = packet->datagram.len - footer_len;
	struct sk_buff *skb = packet->skb;
	bool shrinks = !keep && skb->len > headers + len;

	if (skb_ensure_writable(skb, headers) || end_offload(skb) ||
	    (shrinks && pskb_trim(skb, headers + len)))
		return -ENOMEM;
	packet->datagram.len = len;
	finish_udp_header(packet, len);
	set_ip_length(packet);
	waive_checksum(skb);
	/* If only its proof made it fragment, the simplest stack can have it whole again. */
	if (shrinks && skb->len <= mtu)
		flowsig_packet_set_max_fragment(packet, 0);
	else if (skb->len > mtu && !flowsig_packet_max_fragment(packet))
		flowsig_packet_set_max_fragment(packet, mtu);
	return 0;
}

int flowsig_packet_normalise(struct flowsig_packet *packet, unsigned int mtu)
{
	struct sk_buff *skb = packet->skb;

	/* This also takes a copy of pages that the application could still write to. */
	if (skb_linearize(skb))
		return -ENOMEM;
	/* In a tunnel, the checksum that is left to the card may lie inside the payload. */
	if (skb->ip_summed == CHECKSUM_PARTIAL &&
	    skb_checksum_start_offset(skb) != packet->udp_offset &&
	    skb_csum_hwoffload_help(skb, 0))
		return -EINVAL;
	packet->link_mtu = link_mtu(packet);
	mtu = mtu ?: packet->ipv6 ? FLOWSIG_DEFAULT_IPV6_MTU : FLOWSIG_DEFAULT_IPV4_MTU;
	packet->mtu = min(mtu, packet->link_mtu);
	if (flowsig_packet_at_gateway(packet)) {
		if (end_offload(skb))
			return -ENOMEM;
		if (skb->len > packet->link_mtu && !flowsig_packet_max_fragment(packet))
			flowsig_packet_set_max_fragment(packet, packet->link_mtu);
		/* A card's sum would not hold for a trailer. */
		skb_forward_csum(skb);
	}
	packet->datagram.payload = skb->data + flowsig_packet_payload_offset(packet);
	return 0;
}

/* An application that sends packets of some size knows that its path takes them. */
int flowsig_packet_spare(const struct flowsig_packet *packet)
{
	unsigned int len = packet->skb->len;

	return (len > packet->mtu ? min(len, packet->link_mtu) : packet->mtu) - len;
}

u8 flowsig_packet_hop_limit(const struct flowsig_packet *packet)
{
	return packet->ipv6 ? ipv6_hdr(packet->skb)->hop_limit : ip_hdr(packet->skb)->ttl;
}

/*
 * Brings the IP header up to date with the packet's size, and has it leave in pieces
 * of at most @mtu. Multicast routers send no ICMP, so DF would hide a narrower link.
 */
static void finish_ip_header(struct flowsig_packet *packet, struct net *net, unsigned int mtu)
{
	struct sk_buff *skb = packet->skb;

	if (!packet->ipv6 && skb->len > min_t(unsigned int, mtu, FLOWSIG_MIN_PATH_MTU) &&
	    (ip_hdr(skb)->frag_off & htons(IP_DF))) {
		ip_hdr(skb)->frag_off &= ~htons(IP_DF);
		__ip_select_ident(net, ip_hdr(skb), 1);
	}
	if (skb->len > mtu) {
		skb->ignore_df = 1;
		if (flowsig_packet_at_gateway(packet))
			mtu = min_not_zero(mtu, flowsig_packet_max_fragment(packet));
		else if (mtu >= packet->link_mtu)
			mtu = 0;
		flowsig_packet_set_max_fragment(packet, mtu);
	}
	set_ip_length(packet);
}

int flowsig_packet_append(struct flowsig_packet *packet, struct net *net,
			  enum flowsig_trailer place, const u8 *proof, size_t len)
{
	int added =
		flowsig_trailer_len(place == FLOWSIG_TRAILER_PAYLOAD, packet->datagram.len, len);
	unsigned int mtu = packet->skb->len + flowsig_packet_spare(packet);
	struct sk_buff *skb = packet->skb;

	if (added > flowsig_packet_most_added(packet))
		return -EMSGSIZE;
	if (skb_cloned(skb) || skb_tailroom(skb) < added) {
		if (pskb_expand_head(skb, 0, max(added - skb_tailroom(skb), 0),
				     GFP_ATOMIC | __GFP_NOWARN))
			return -ENOMEM;
		skb->truesize = SKB_TRUESIZE(skb_end_offset(skb));
	}

	if (place == FLOWSIG_TRAILER_PAYLOAD) {
		flowsig_footer_write(skb_put(skb, added), proof, len);
		finish_udp_header(packet, payload_room(packet));
	} else {
		/* A card would take the surplus into the checksum. */
		if (skb->ip_summed == CHECKSUM_PARTIAL && skb_checksum_help(skb))
			return -EINVAL;
		flowsig_surplus_write(skb_put(skb, added), packet->datagram.len, proof, len);
	}
	finish_ip_header(packet, net, mtu);
	return 0;
}

int flowsig_packet_build(struct flowsig_packet *packet, const struct flowsig_packet *like,
			 struct net *net, u16 port, const u8 *payload, size_t len)
{
	unsigned int headers = flowsig_packet_payload_offset(like);
	unsigned int headroom = sizeof(struct frag_hdr), tailroom = 0;
	struct sk_buff *skb;

	if (headers + len > U16_MAX)
		return -EMSGSIZE;
	if (flowsig_packet_at_gateway(like)) {
		headroom += NET_SKB_PAD + flowsig_skb_link_len(like->skb);
	} else {
		headroom += LL_RESERVED_SPACE(skb_dst(like->skb)->dev);
		tailroom = skb_dst(like->skb)->dev->needed_tailroom;
	}
	skb = alloc_skb(headroom + headers + len + tailroom, GFP_ATOMIC | __GFP_NOWARN);
	if (!skb)
		return -ENOMEM;
	skb_reserve(skb, headroom);
	skb_put_data(skb, like->skb->data, headers);
	skb_put_data(skb, payload, len);

	skb_copy_header(skb, like->skb);
	nf_reset_ct(skb);
	skb->encapsulation = 0;
	if (flowsig_packet_at_gateway(like))
		flowsig_skb_copy_link_header(skb, like->skb);
	else
		skb_reset_mac_header(skb);
	skb_reset_network_header(skb);
	skb_set_transport_header(skb, like->udp_offset);

	*packet = *like;
	packet->skb = skb;
	packet->datagram.payload = skb->data + headers;
	packet->datagram.len = len;
	put_unaligned_be16(port, packet->datagram.ends.port);
	udp_header(packet)->dest = htons(port);
	udp_header(packet)->check = CSUM_MANGLED_0;
	flowsig_packet_set_max_fragment(packet, 0);
	finish_udp_header(packet, len);
	if (!packet->ipv6) {
		ip_hdr(skb)->frag_off &= ~htons(IP_DF);
		__ip_select_ident(net, ip_hdr(skb), 1);
	}
	finish_ip_header(packet, net, packet->mtu);
	return 0;
}
