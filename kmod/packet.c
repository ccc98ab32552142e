// SPDX-License-Identifier: GPL-2.0
#include <linux/netfilter.h>
#include <net/ip.h>
#include <net/ip6_checksum.h>
#include <net/ipv6.h>

#include "core/base/range.h"
#include "packet.h"

static enum flowsig_parse parse_ipv4(struct flowsig_packet *packet)
{
	struct flowsig_endpoints *ends = &packet->datagram.ends;
	const struct iphdr *ip = ip_hdr(packet->skb);
	struct in6_addr mapped;

	if (ip->protocol != IPPROTO_UDP)
		return FLOWSIG_PARSE_OTHER;
	packet->udp_offset = ip_hdrlen(packet->skb);
	packet->multicast = ipv4_is_multicast(ip->daddr);
	ipv6_addr_set_v4mapped(ip->saddr, &mapped);
	memcpy(ends->source, &mapped, sizeof(mapped));
	ipv6_addr_set_v4mapped(ip->daddr, &mapped);
	memcpy(ends->group, &mapped, sizeof(mapped));
	if (ip_is_fragment(ip))
		return FLOWSIG_PARSE_FRAGMENT;
	return packet->udp_offset < sizeof(*ip) ? FLOWSIG_PARSE_OTHER : FLOWSIG_PARSE_UDP;
}

/*
 * Walks the headers that the stack itself steps over on its way to UDP. IPsec
 * ends the walk: what it unwraps comes through the hooks again.
 */
static enum flowsig_parse parse_ipv6(struct flowsig_packet *packet)
{
	struct flowsig_endpoints *ends = &packet->datagram.ends;
	const struct ipv6hdr *ip = ipv6_hdr(packet->skb);
	unsigned int offset = sizeof(*ip);
	u8 next = ip->nexthdr;

	memcpy(ends->source, &ip->saddr, sizeof(ends->source));
	memcpy(ends->group, &ip->daddr, sizeof(ends->group));
	packet->next_header_offset = offsetof(struct ipv6hdr, nexthdr);
	while (next != NEXTHDR_UDP) {
		struct ipv6_rt_hdr header;

		if (next == NEXTHDR_FRAGMENT)
			return FLOWSIG_PARSE_FRAGMENT;
		if (next != NEXTHDR_HOP && next != NEXTHDR_DEST && next != NEXTHDR_ROUTING)
			return FLOWSIG_PARSE_OTHER;
		if (skb_copy_bits(packet->skb, offset, &header, sizeof(header)))
			return FLOWSIG_PARSE_OTHER;
		/* The stack may yet swap in another address, with no hook afterwards. */
		if (next == NEXTHDR_ROUTING && header.segments_left)
			packet->misdirected = true;
		packet->next_header_offset = offset;
		next = header.nexthdr;
		offset += ipv6_optlen(&header);
	}
	packet->udp_offset = offset;
	packet->multicast = ipv6_addr_is_multicast(&ip->daddr);
	packet->misdirected |= ipv6_addr_v4mapped(&ip->daddr);
	return FLOWSIG_PARSE_UDP;
}

enum flowsig_parse flowsig_packet_parse(struct flowsig_packet *packet, struct sk_buff *skb, u8 pf)
{
	struct flowsig_endpoints *ends = &packet->datagram.ends;
	const struct udphdr *udp;
	enum flowsig_parse result;
	struct udphdr copy;
	unsigned int len;

	*packet = (struct flowsig_packet){ .skb = skb, .ipv6 = pf == NFPROTO_IPV6 };
	result = packet->ipv6 ? parse_ipv6(packet) : parse_ipv4(packet);
	if (result != FLOWSIG_PARSE_UDP)
		return result;

	/* Without a whole UDP header, no socket gets it. */
	udp = skb_header_pointer(skb, packet->udp_offset, sizeof(copy), &copy);
	if (!udp)
		return FLOWSIG_PARSE_OTHER;
	memcpy(ends->source_port, &udp->source, sizeof(ends->source_port));
	memcpy(ends->port, &udp->dest, sizeof(ends->port));

	len = ntohs(udp->len);
	packet->bad_length = len < sizeof(*udp) || len > skb->len - packet->udp_offset ||
			     skb->len - packet->udp_offset > U16_MAX;
	if (!packet->bad_length)
		packet->datagram.len = len - sizeof(*udp);
	return FLOWSIG_PARSE_UDP;
}

struct sk_buff *flowsig_skb_segment(struct sk_buff *skb, bool inbound)
{
	unsigned int link_len = 0;
	struct sk_buff *segments, *segment;

	if (inbound && skb_mac_header_was_set(skb) && skb_mac_header(skb) <= skb->data)
		link_len = skb->data - skb_mac_header(skb);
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
bool flowsig_packet_resume(const struct flowsig_packet *packet, struct nf_hook_state *state)
{
	const struct nf_hook_entries *entries = flowsig_hook_entries(state);
	struct sk_buff *skb = packet->skb;

	for (unsigned int i = 0; entries && i < entries->num_hook_entries; i++) {
		if (READ_ONCE(entries->hooks[i].hook) != packet->hook)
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

int flowsig_packet_interface(const struct flowsig_packet *packet)
{
	if (packet->ipv6)
		return inet6_sdif(packet->skb) ?: inet6_iif(packet->skb);
	return inet_sdif(packet->skb) ?: inet_iif(packet->skb);
}

bool flowsig_packet_was_fragmented(const struct flowsig_packet *packet)
{
	if (packet->ipv6)
		return IP6CB(packet->skb)->flags & IP6SKB_FRAGMENTED;
	return IPCB(packet->skb)->frag_max_size;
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
		IP6CB(skb)->nhoff = packet->next_header_offset;
		if (!udp_header(packet)->check) {
			if (skb_ensure_writable(skb, headers))
				return -ENOMEM;
			udp_header(packet)->check = CSUM_MANGLED_0;
		}
	}
	/* UDP drops an offloaded datagram, and a later chain must not split it. */
	if (skb_is_gso(skb)) {
		if (skb_unclone(skb, GFP_ATOMIC | __GFP_NOWARN))
			return -ENOMEM;
		skb_gso_reset(skb);
	}
	skb_set_transport_header(skb, packet->udp_offset);
	waive_checksum(skb);
	return flowsig_packet_strip_footer(packet, footer_len);
}

static unsigned int link_mtu(const struct flowsig_packet *packet)
{
	const struct dst_entry *dst = skb_dst(packet->skb);

	return min(dst_mtu(dst), READ_ONCE(dst->dev->mtu));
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
	packet->datagram.payload = skb->data + flowsig_packet_payload_offset(packet);
	mtu = mtu ?: packet->ipv6 ? FLOWSIG_DEFAULT_IPV6_MTU : FLOWSIG_DEFAULT_IPV4_MTU;
	packet->mtu = min(mtu, link_mtu(packet));
	return 0;
}

/* An application that sends packets of some size knows that its path takes them. */
int flowsig_packet_spare(const struct flowsig_packet *packet)
{
	unsigned int len = packet->skb->len;

	return (len > packet->mtu ? min(len, link_mtu(packet)) : packet->mtu) - len;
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
		mtu = mtu < link_mtu(packet) ? mtu : 0;
		if (packet->ipv6)
			IP6CB(skb)->frag_max_size = mtu;
		else
			IPCB(skb)->frag_max_size = mtu;
	}
	set_ip_length(packet);
}

static void finish_udp_header(struct flowsig_packet *packet)
{
	struct sk_buff *skb = packet->skb;
	unsigned int len = skb->len - packet->udp_offset;
	struct udphdr *udp = udp_header(packet);

	udp->len = htons(len);
	udp->check = 0;
	udp->check = udp_checksum(packet, len) ?: CSUM_MANGLED_0;
	skb->ip_summed = CHECKSUM_NONE;
}

int flowsig_packet_append(struct flowsig_packet *packet, struct net *net,
			  enum flowsig_trailer place, const u8 *proof, size_t len)
{
	int added = flowsig_trailer_len(place == FLOWSIG_TRAILER_PAYLOAD, packet->datagram.len, len);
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
		finish_udp_header(packet);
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
	const struct net_device *dev = skb_dst(like->skb)->dev;
	unsigned int headroom = LL_RESERVED_SPACE(dev) + sizeof(struct frag_hdr);
	struct sk_buff *skb;

	if (headers + len > U16_MAX)
		return -EMSGSIZE;
	skb = alloc_skb(headroom + headers + len + dev->needed_tailroom, GFP_ATOMIC | __GFP_NOWARN);
	if (!skb)
		return -ENOMEM;
	skb_reserve(skb, headroom);
	skb_put_data(skb, like->skb->data, headers);
	skb_put_data(skb, payload, len);

	skb_copy_header(skb, like->skb);
	nf_reset_ct(skb);
	skb->encapsulation = 0;
	skb_reset_mac_header(skb);
	skb_reset_network_header(skb);
	skb_set_transport_header(skb, like->udp_offset);

	*packet = *like;
	packet->skb = skb;
	packet->datagram.payload = skb->data + headers;
	packet->datagram.len = len;
	put_unaligned_be16(port, packet->datagram.ends.port);
	udp_header(packet)->dest = htons(port);
	finish_udp_header(packet);
	if (!packet->ipv6) {
		ip_hdr(skb)->frag_off &= ~htons(IP_DF);
		__ip_select_ident(net, ip_hdr(skb), 1);
	}
	finish_ip_header(packet, net, packet->mtu);
	return 0;
}
