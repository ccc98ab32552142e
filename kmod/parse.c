// SPDX-License-Identifier: GPL-2.0
/* Reads a packet's headers where a hook finds it, and changes nothing. */
#include <linux/netfilter_bridge.h>
#include <net/ip.h>
#include <net/ipv6.h>

#include "packet.h"

/* Linux itself takes off any number of priority tags. Past this many, a frame is unreadable. */
#define MAX_INNER_TAGS 8
/* IEEE 802.1H's, which Wi-Fi takes for an Ethernet type as it does zero. */
#define BRIDGE_TUNNEL_OUI 0xf8

static enum flowsig_parse hidden(struct flowsig_packet *packet)
{
	packet->hides_port = true;
	return FLOWSIG_PARSE_FRAGMENT;
}

/* Returns the length that the header states, or -1 if the packet ends before that. */
static int read_udp(struct flowsig_packet *packet)
{
	struct flowsig_endpoints *ends = &packet->datagram.ends;
	const struct udphdr *udp;
	struct udphdr copy;

	udp = skb_header_pointer(packet->skb, packet->udp_offset, sizeof(copy), &copy);
	if (!udp)
		return -1;
	memcpy(ends->source_port, &udp->source, sizeof(ends->source_port));
	memcpy(ends->port, &udp->dest, sizeof(ends->port));
	return ntohs(udp->len);
}

static enum flowsig_parse parse_udp(struct flowsig_packet *packet)
{
	unsigned int room = packet->skb->len - packet->udp_offset;
	int len = read_udp(packet);

	/* Without a whole UDP header, no socket gets it. */
	if (len < 0)
		return FLOWSIG_PARSE_OTHER;
	packet->bad_length = len < sizeof(struct udphdr) || len > room || room > U16_MAX;
	packet->datagram.len = packet->bad_length ? 0 : len - sizeof(struct udphdr);
	return FLOWSIG_PARSE_UDP;
}

/* @end is that of the IP packet. Beyond it may lie a frame's padding, which nobody reads. */
static enum flowsig_parse parse_first_fragment(struct flowsig_packet *packet, unsigned int end)
{
	if (packet->udp_offset + sizeof(struct udphdr) > end || read_udp(packet) < 0)
		return hidden(packet);
	return FLOWSIG_PARSE_FRAGMENT;
}

static enum flowsig_parse parse_ipv4(struct flowsig_packet *packet, unsigned int start)
{
	struct flowsig_endpoints *ends = &packet->datagram.ends;
	struct in6_addr mapped;
	const struct iphdr *ip;
	struct iphdr copy;

	ip = skb_header_pointer(packet->skb, start, sizeof(copy), &copy);
	if (!ip || ip->version != 4 || ip->ihl < 5)
		return hidden(packet);
	if (ip->protocol != IPPROTO_UDP && !ip_is_fragment(ip))
		return FLOWSIG_PARSE_OTHER;
	packet->udp_offset = start + ip->ihl * 4;
	packet->multicast = ipv4_is_multicast(ip->daddr);
	ipv6_addr_set_v4mapped(ip->saddr, &mapped);
	memcpy(ends->source, &mapped, sizeof(mapped));
	ipv6_addr_set_v4mapped(ip->daddr, &mapped);
	memcpy(ends->group, &mapped, sizeof(mapped));
	if (!ip_is_fragment(ip))
		return parse_udp(packet);
	if (ip->protocol != IPPROTO_UDP || ip->frag_off & htons(IP_OFFSET))
		return FLOWSIG_PARSE_FRAGMENT;
	return parse_first_fragment(packet, start + ntohs(ip->tot_len));
}

static bool precedes_udp(u8 next)
{
	return next == NEXTHDR_HOP || next == NEXTHDR_DEST || next == NEXTHDR_ROUTING;
}

/* A header that follows the fragment header could be overwritten by a later fragment. */
static enum flowsig_parse parse_ipv6_fragment(struct flowsig_packet *packet, unsigned int offset,
					      unsigned int end)
{
	struct frag_hdr header;

	if (skb_copy_bits(packet->skb, offset, &header, sizeof(header)))
		return hidden(packet);
	if (header.frag_off & htons(IP6_OFFSET))
		return FLOWSIG_PARSE_FRAGMENT;
	if (precedes_udp(header.nexthdr) || header.nexthdr == NEXTHDR_FRAGMENT)
		return hidden(packet);
	packet->udp_offset = offset + sizeof(header);
	return header.nexthdr == NEXTHDR_UDP ? parse_first_fragment(packet, end) :
					       FLOWSIG_PARSE_FRAGMENT;
}

/*
 * Walks the headers that the stack itself steps over on its way to UDP. IPsec
 * ends the walk: what it unwraps comes through the hooks again.
 */
static enum flowsig_parse parse_ipv6(struct flowsig_packet *packet, unsigned int start)
{
	struct flowsig_endpoints *ends = &packet->datagram.ends;
	unsigned int offset = start + sizeof(struct ipv6hdr);
	const struct ipv6hdr *ip;
	struct ipv6hdr copy;
	u8 next;

	packet->ipv6 = true;
	ip = skb_header_pointer(packet->skb, start, sizeof(copy), &copy);
	if (!ip || ip->version != 6)
		return hidden(packet);
	memcpy(ends->source, &ip->saddr, sizeof(ends->source));
	memcpy(ends->group, &ip->daddr, sizeof(ends->group));
	packet->multicast = ipv6_addr_is_multicast(&ip->daddr);
	packet->misdirected = ipv6_addr_v4mapped(&ip->daddr);
	packet->next_header_offset = start + offsetof(struct ipv6hdr, nexthdr);
	for (next = ip->nexthdr; next != NEXTHDR_UDP;) {
		struct ipv6_rt_hdr header;

		if (next == NEXTHDR_FRAGMENT)
			return parse_ipv6_fragment(packet, offset,
						   start + sizeof(*ip) + ntohs(ip->payload_len));
		if (!precedes_udp(next) ||
		    skb_copy_bits(packet->skb, offset, &header, sizeof(header)))
			return FLOWSIG_PARSE_OTHER;
		/* The stack may yet swap in another address, with no hook afterwards. */
		if (next == NEXTHDR_ROUTING && header.segments_left)
			packet->misdirected = true;
		packet->next_header_offset = offset;
		next = header.nexthdr;
		offset += ipv6_optlen(&header);
	}
	packet->udp_offset = offset;
	return parse_udp(packet);
}

/* The outer VLAN tag is off already. An appliance may take off more, or read IP inside LLC. */
static enum flowsig_parse parse_frame(struct flowsig_packet *packet)
{
	static const u8 snap[] = { 0xaa, 0xaa, 3, 0, 0 };
	__be16 type = packet->skb->protocol;
	unsigned int start = 0;
	u8 llc[8];

	for (; eth_type_vlan(type); start += VLAN_HLEN) {
		packet->wrapped = true;
		if (start == MAX_INNER_TAGS * VLAN_HLEN)
			return hidden(packet);
		if (skb_copy_bits(packet->skb, start + 2, &type, sizeof(type)))
			return FLOWSIG_PARSE_OTHER;
	}
	if (!eth_proto_is_802_3(type) && !skb_copy_bits(packet->skb, start, llc, sizeof(llc)) &&
	    !memcmp(llc, snap, sizeof(snap)) && (!llc[5] || llc[5] == BRIDGE_TUNNEL_OUI)) {
		packet->wrapped = true;
		memcpy(&type, llc + sizeof(llc) - sizeof(type), sizeof(type));
		start += sizeof(llc);
	}
	if (type == htons(ETH_P_IP))
		return parse_ipv4(packet, start);
	return type == htons(ETH_P_IPV6) ? parse_ipv6(packet, start) : FLOWSIG_PARSE_OTHER;
}

void flowsig_packet_set_link(struct flowsig_packet *packet, const struct net_device *dev)
{
	size_t len = strnlen(dev->name, sizeof(packet->interface.name));

	/* A rename leaves the end of a longer name behind the new one. */
	packet->interface = (struct flowsig_interface){ };
	memcpy(packet->interface.name, dev->name, len);
	packet->ifindex = dev->ifindex;
}

/* The interface that sockets will match: inside a VRF, the member link. */
static void set_input_link(struct flowsig_packet *packet, const struct nf_hook_state *state)
{
	struct sk_buff *skb = packet->skb;
	int ifindex = packet->ipv6 ? inet6_sdif(skb) ?: inet6_iif(skb) :
				     inet_sdif(skb) ?: inet_iif(skb);
	const struct net_device *member = NULL;

	if (state->in->ifindex != ifindex)
		member = dev_get_by_index_rcu(state->net, ifindex);
	flowsig_packet_set_link(packet, member ?: state->in);
}

enum flowsig_parse flowsig_packet_parse(struct flowsig_packet *packet, struct sk_buff *skb,
					const struct nf_hook_state *state)
{
	enum flowsig_parse result;

	*packet = (struct flowsig_packet){ .skb = skb };
	if (state->pf == NFPROTO_BRIDGE)
		result = parse_frame(packet);
	else
		result = state->pf == NFPROTO_IPV6 ? parse_ipv6(packet, 0) : parse_ipv4(packet, 0);
	if (result == FLOWSIG_PARSE_OTHER)
		return result;

	if (state->pf != NFPROTO_BRIDGE && state->hook == NF_INET_LOCAL_OUT) {
		packet->attach = FLOWSIG_AT_OUTPUT;
		flowsig_packet_set_link(packet, skb_dst(skb)->dev);
	} else if (state->pf != NFPROTO_BRIDGE && state->hook == NF_INET_LOCAL_IN) {
		packet->attach = FLOWSIG_AT_INPUT;
		set_input_link(packet, state);
	} else {
		packet->attach = state->pf == NFPROTO_BRIDGE ? FLOWSIG_AT_BRIDGE :
							       FLOWSIG_AT_ROUTER;
		flowsig_packet_set_link(packet, state->in);
	}
	return result;
}

/* 0 if the header is damaged. */
static unsigned int ip_length(const struct flowsig_packet *packet)
{
	struct sk_buff *skb = packet->skb;

	if (packet->ipv6)
		return pskb_may_pull(skb, sizeof(struct ipv6hdr)) ?
		       sizeof(struct ipv6hdr) + ntohs(ipv6_hdr(skb)->payload_len) : 0;
	if (!pskb_may_pull(skb, packet->udp_offset) || ip_fast_csum(skb->data, ip_hdr(skb)->ihl))
		return 0;
	return ntohs(ip_hdr(skb)->tot_len);
}

bool flowsig_packet_trim(struct flowsig_packet *packet)
{
	unsigned int len;

	if (packet->attach != FLOWSIG_AT_BRIDGE)
		return true;
	len = ip_length(packet);
	if (!len || len < packet->udp_offset || len > packet->skb->len ||
	    pskb_trim_rcsum(packet->skb, len))
		return false;
	packet->bad_length |= flowsig_packet_payload_offset(packet) + packet->datagram.len > len;
	return true;
}
