/* SPDX-License-Identifier: GPL-2.0 */
/* Reading and rewriting UDP packets, whose data starts at the IP header. */
#ifndef FLOWSIG_PACKET_H
#define FLOWSIG_PACKET_H

#include <linux/ipv6.h>
#include <linux/netfilter.h>
#include <linux/skbuff.h>
#include <linux/udp.h>

#include "core/base/wire.h"
#include "uapi/flowsig.h"

struct flowsig_packet {
	struct sk_buff *skb;
	/* The payload is set by flowsig_packet_map() or flowsig_packet_normalise(). */
	struct flowsig_datagram datagram;
	unsigned int udp_offset;
	unsigned int next_header_offset;	/* IPv6: the byte that says UDP */
	nf_hookfn *hook;			/* that picked it out */
	unsigned int mtu;			/* outbound: of its path */
	bool ipv6;
	bool multicast;
	bool misdirected;	/* the destination is not, or may not stay, what it seems */
	bool bad_length;	/* the UDP length does not fit the packet */
	bool monitor_copy;	/* it is only counted */
};

enum flowsig_parse {
	FLOWSIG_PARSE_UDP,
	FLOWSIG_PARSE_OTHER,
	FLOWSIG_PARSE_FRAGMENT,	/* it has addresses, but no ports */
};

enum flowsig_parse flowsig_packet_parse(struct flowsig_packet *packet, struct sk_buff *skb, u8 pf);

static inline u16 flowsig_packet_port(const struct flowsig_packet *packet)
{
	return get_unaligned_be16(packet->datagram.ends.port);
}

static inline unsigned int flowsig_packet_payload_offset(const struct flowsig_packet *packet)
{
	return packet->udp_offset + sizeof(struct udphdr);
}

static inline unsigned int flowsig_packet_surplus(const struct flowsig_packet *packet)
{
	return packet->skb->len - flowsig_packet_payload_offset(packet) - packet->datagram.len;
}

/* With fragmentation offload, which a tap can deliver, a GSO packet is still one datagram. */
static inline bool flowsig_skb_is_merged(const struct sk_buff *skb)
{
	return skb_is_gso(skb) && !(skb_shinfo(skb)->gso_type & SKB_GSO_UDP);
}

static inline unsigned int flowsig_skb_datagrams(const struct sk_buff *skb)
{
	return flowsig_skb_is_merged(skb) ? max_t(unsigned int, skb_shinfo(skb)->gso_segs, 1) : 1;
}

/* Consumes a merged @skb and returns its datagrams, or returns NULL and leaves it. */
struct sk_buff *flowsig_skb_segment(struct sk_buff *skb, bool inbound);

/* The hooks at this point of the stack as they are now, or NULL. */
static inline const struct nf_hook_entries *flowsig_hook_entries(const struct nf_hook_state *state)
{
	if (state->pf == NFPROTO_IPV4)
		return rcu_dereference(state->net->nf.hooks_ipv4[state->hook]);
	return rcu_dereference(state->net->nf.hooks_ipv6[state->hook]);
}

/*
 * Carries the packet on from its hook, through whatever follows that now. Returns
 * false if it was dropped because the hook is gone.
 */
bool flowsig_packet_resume(const struct flowsig_packet *packet, struct nf_hook_state *state);

/* Inbound. */

/* Makes payload and surplus readable in one piece, in @buffer if need be; not if @bad_length. */
void flowsig_packet_map(struct flowsig_packet *packet, u8 buffer[U16_MAX]);
/* The interface that sockets will match: inside a VRF, the member link. */
int flowsig_packet_interface(const struct flowsig_packet *packet);
bool flowsig_packet_was_fragmented(const struct flowsig_packet *packet);
/* Makes sure that UDP delivers a verified packet, whatever is in its unsigned fields. */
int flowsig_packet_vouch(struct flowsig_packet *packet, unsigned int footer_len);
bool flowsig_packet_checksum_holds(const struct flowsig_packet *packet);
int flowsig_packet_strip_footer(struct flowsig_packet *packet, unsigned int footer_len);

/* Outbound. */

/* Makes the payload final and readable in one piece. @mtu is the flow's, or 0. */
int flowsig_packet_normalise(struct flowsig_packet *packet, unsigned int mtu);
/* The bytes that it can gain without fragmenting. */
int flowsig_packet_spare(const struct flowsig_packet *packet);
u8 flowsig_packet_hop_limit(const struct flowsig_packet *packet);

/* The bytes that IP could still add to it. */
static inline int flowsig_packet_most_added(const struct flowsig_packet *packet)
{
	return U16_MAX + (packet->ipv6 ? sizeof(struct ipv6hdr) : 0) - packet->skb->len;
}

/* Appends a proof. The skb must be charged to no socket. */
int flowsig_packet_append(struct flowsig_packet *packet, struct net *net,
			  enum flowsig_trailer place, const u8 *proof, size_t len);
/* Makes @packet a datagram to @port with the headers and route of @like. */
int flowsig_packet_build(struct flowsig_packet *packet, const struct flowsig_packet *like,
			 struct net *net, u16 port, const u8 *payload, size_t len);

#endif
