/* SPDX-License-Identifier: GPL-2.0 */
/* Reading and rewriting UDP packets, whose data starts at the IP header. */
#ifndef FLOWSIG_PACKET_H
#define FLOWSIG_PACKET_H

#include <linux/if_vlan.h>
#include <linux/ipv6.h>
#include <linux/netfilter.h>
#include <linux/skbuff.h>
#include <linux/udp.h>

#include "core/base/interfaces.h"
#include "core/base/wire.h"

/* Where the module takes a packet from the stack, and puts it back. */
enum flowsig_attach {
	FLOWSIG_AT_OUTPUT,
	FLOWSIG_AT_INPUT,
	/* A gateway's two, in prerouting: ahead of any copies, but with no route yet. */
	FLOWSIG_AT_ROUTER,
	FLOWSIG_AT_BRIDGE,	/* skb->cb is not IP's, and nothing has checked the IP header */
};

struct flowsig_packet {
	struct sk_buff *skb;
	/* The payload is set by flowsig_packet_map() or flowsig_packet_normalise(). */
	struct flowsig_datagram datagram;
	unsigned int udp_offset;
	unsigned int next_header_offset;	/* IPv6: the byte that says UDP */
	nf_hookfn *hook;			/* that picked it out */
	enum flowsig_attach attach;
	/* The link that it leaves by at the output, and otherwise came by. Never a VRF. */
	int ifindex;
	struct flowsig_interface interface;
	unsigned int link_mtu;			/* these two for signing */
	unsigned int mtu;			/* of its path */
	bool ipv6;
	bool multicast;
	bool misdirected;	/* the destination is not, or may not stay, what it seems */
	bool bad_length;	/* its lengths do not fit, or its IP header is damaged */
	bool hides_port;	/* it may be UDP, and would not show that further on either */
	bool wrapped;		/* a second VLAN tag or LLC precedes its IP header */
	bool monitor_copy;	/* it is only counted */
};

enum flowsig_parse {
	FLOWSIG_PARSE_UDP,
	FLOWSIG_PARSE_OTHER,
	/* Or a frame with a broken IP header. Ports are zero but in the first fragment of UDP. */
	FLOWSIG_PARSE_FRAGMENT,
};

/* These three are in parse.c. */
enum flowsig_parse flowsig_packet_parse(struct flowsig_packet *packet, struct sk_buff *skb,
					const struct nf_hook_state *state);
void flowsig_packet_set_link(struct flowsig_packet *packet, const struct net_device *dev);
/* Does for a bridged packet what IP does on input. Returns false if IP would drop it. */
bool flowsig_packet_trim(struct flowsig_packet *packet);

static inline bool flowsig_packet_at_gateway(const struct flowsig_packet *packet)
{
	return packet->attach >= FLOWSIG_AT_ROUTER;
}

/* Whether br_netfilter is showing it to the IP hooks, or has done. */
static inline bool flowsig_skb_is_br_netfilters(struct sk_buff *skb)
{
#if IS_ENABLED(CONFIG_BRIDGE_NETFILTER)
	return skb_ext_exist(skb, SKB_EXT_BRIDGE_NF);
#else
	return false;
#endif
}

static inline void flowsig_skb_leave_br_netfilter(struct sk_buff *skb)
{
#if IS_ENABLED(CONFIG_BRIDGE_NETFILTER)
	skb_ext_del(skb, SKB_EXT_BRIDGE_NF);
#endif
}

static inline u16 flowsig_skb_vlan(const struct sk_buff *skb)
{
	return skb_vlan_tag_present(skb) ? skb_vlan_tag_get_id(skb) : 0;
}

/* The bytes of link-layer header that an inbound packet has in front of it. */
static inline unsigned int flowsig_skb_link_len(const struct sk_buff *skb)
{
	return skb_mac_header_was_set(skb) && skb_mac_header(skb) <= skb->data ?
	       skb->data - skb_mac_header(skb) : 0;
}

/* For a new @skb with headroom for that. */
void flowsig_skb_copy_link_header(struct sk_buff *skb, const struct sk_buff *from);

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
#ifdef CONFIG_NETFILTER_FAMILY_BRIDGE
	if (state->pf == NFPROTO_BRIDGE)
		return rcu_dereference(state->net->nf.hooks_bridge[state->hook]);
#endif
	if (state->pf == NFPROTO_IPV4)
		return rcu_dereference(state->net->nf.hooks_ipv4[state->hook]);
	return rcu_dereference(state->net->nf.hooks_ipv6[state->hook]);
}

/*
 * Carries the packet on from our @hook, through whatever follows that now. Returns
 * false if it was dropped because the hook is gone.
 */
bool flowsig_skb_resume(struct sk_buff *skb, nf_hookfn *hook, struct nf_hook_state *state);

/* The size of the fragments that it came in, or is to leave in; 0 for none. */
unsigned int flowsig_packet_max_fragment(const struct flowsig_packet *packet);
void flowsig_packet_set_max_fragment(struct flowsig_packet *packet, unsigned int size);

/* In a bridge, that size is kept past the end of what the bridge uses of skb->cb. */
static inline u32 *flowsig_bridge_max_fragment(struct sk_buff *skb)
{
	return (u32 *)(skb->cb + sizeof(skb->cb)) - 1;
}

/* Verifying. */

/* Makes payload and surplus readable in one piece, in @buffer if need be; not if @bad_length. */
void flowsig_packet_map(struct flowsig_packet *packet, u8 buffer[U16_MAX]);
bool flowsig_packet_was_fragmented(const struct flowsig_packet *packet);
/* Makes sure that UDP delivers a verified packet, whatever is in its unsigned fields. */
int flowsig_packet_vouch(struct flowsig_packet *packet, unsigned int footer_len);
bool flowsig_packet_checksum_holds(const struct flowsig_packet *packet);
int flowsig_packet_strip_footer(struct flowsig_packet *packet, unsigned int footer_len);
/*
 * For one that a gateway passes on: cuts off @footer_len bytes of payload, and the
 * surplus unless it is to @keep that. Then it is whole and right for any IP stack.
 */
int flowsig_packet_restore(struct flowsig_packet *packet, unsigned int footer_len, bool keep);

/* Signing. */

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
