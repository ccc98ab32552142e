// SPDX-License-Identifier: GPL-2.0
#include <linux/if_ether.h>
#include <netinet/ip.h>
#include <pcap/dlt.h>

#include "capture/tunnel.h"

#define GRE_CHECKSUM	0x8000
#define GRE_KEY		0x2000
#define GRE_SEQUENCE	0x1000
#define GRE_UNKNOWN	0x4007	/* routing, or another version */
#define ERSPAN_CUT	0x04

/* Where a tunnel's content starts, and its link type; or why it is not looked at. */
struct content {
	size_t at;	/* 0 if this is no tunnel */
	int link_type;
	bool cut;
	enum flowsig_hidden hidden;
};

#define HIDDEN(id)	((struct content){ .hidden = FLOWSIG_HIDDEN_##id })
#define ETHERNET(start)	((struct content){ .at = (start), .link_type = DLT_EN10MB })
#define RAW_IP(start)	((struct content){ .at = (start), .link_type = DLT_RAW })

#define HIDDEN_NAME(id, name) \
	[FLOWSIG_HIDDEN_##id] = name,

const char *flowsig_hidden_name(enum flowsig_hidden hidden)
{
	static const char *const names[] = { FLOWSIG_HIDDEN_KINDS(HIDDEN_NAME) };

	return names[hidden];
}

static bool is_ethernet(const struct flowsig_frame *frame, size_t at)
{
	u16 type = at + ETH_HLEN <= frame->len ?
			   get_unaligned_be16(frame->data + at + 2 * ETH_ALEN) :
			   0;

	return type == ETH_P_IP || type == ETH_P_IPV6 || type == ETH_P_8021Q ||
	       type == ETH_P_8021AD || type == ETH_P_MPLS_UC;
}

/* Whether it has a version of IP, and a length that leaves no more than a link's padding. */
static bool is_ip(const struct flowsig_frame *frame, size_t at)
{
	const u8 *ip = frame->data + at;
	size_t len = 0;

	if (at + 6 <= frame->len && ip[0] >> 4 == 4)
		len = get_unaligned_be16(ip + 2);
	if (at + 6 <= frame->len && ip[0] >> 4 == 6)
		len = FLOWSIG_IPV6_HEAD_LEN + get_unaligned_be16(ip + 4);
	return len && at + len <= frame->wire_len && frame->wire_len - at - len < ETH_ZLEN;
}

/* No label says what follows the last. A pseudowire's control word starts with a zero byte. */
static struct content in_mpls(const struct flowsig_frame *frame, size_t at)
{
	do {
		at += 4;
		if (at >= frame->len)
			return HIDDEN(CUT);
	} while (!(frame->data[at - 2] & 1));
	if (is_ip(frame, at))
		return RAW_IP(at);
	if (!frame->data[at] && is_ethernet(frame, at + 4))
		return ETHERNET(at + 4);
	return is_ethernet(frame, at) ? ETHERNET(at) : HIDDEN(MPLS);
}

static struct content in_erspan(const struct flowsig_frame *frame, size_t at, bool third)
{
	const u8 *head = frame->data + at;
	struct content content = ETHERNET(at + (third ? 12 : 8));

	if (content.at > frame->len)
		return HIDDEN(CUT);
	content.cut = head[2] & ERSPAN_CUT;
	if (third) {
		content.at += head[11] & 1 ? 8 : 0;
		content.link_type = (head[10] >> 2 & 0x1f) == 2 ? DLT_RAW : DLT_EN10MB;
	}
	return content;
}

static struct content in_gre(const struct flowsig_frame *frame, size_t at)
{
	u16 flags, type;

	if (at + 4 > frame->len)
		return HIDDEN(CUT);
	flags = get_unaligned_be16(frame->data + at);
	type = get_unaligned_be16(frame->data + at + 2);
	at += 4 + 4 * __builtin_popcount(flags & (GRE_CHECKSUM | GRE_KEY | GRE_SEQUENCE));
	switch (flags & GRE_UNKNOWN ? 0 : type) {
	case ETH_P_IP:
	case ETH_P_IPV6:
		return RAW_IP(at);
	case ETH_P_TEB:
		return ETHERNET(at);
	case ETH_P_MPLS_UC:
	case ETH_P_MPLS_MC:
		return in_mpls(frame, at);
	case ETH_P_ERSPAN:
		/* Type I has no sequence number, and no header of its own. */
		return flags & GRE_SEQUENCE ? in_erspan(frame, at, false) : ETHERNET(at);
	case ETH_P_ERSPAN2:
		return in_erspan(frame, at, true);
	}
	return HIDDEN(GRE);
}

static struct content in_udp(const struct flowsig_frame *frame, size_t at)
{
	switch (at + 4 > frame->len ? 0 : get_unaligned_be16(frame->data + at + 2)) {
	case 4789:
	case 8472:	/* Linux's own default for VXLAN */
		return ETHERNET(at + FLOWSIG_UDP_HEAD_LEN + 8);
	case 4754:
		return in_gre(frame, at + FLOWSIG_UDP_HEAD_LEN);
	case 6635:
		return in_mpls(frame, at + FLOWSIG_UDP_HEAD_LEN);
	case 1701:
		return HIDDEN(L2TP);
	case 2152:
		return HIDDEN(GTP);
	case 2268:
		return HIDDEN(AMT);
	case 4500:
		return HIDDEN(IPSEC);
	case 4790:
		return HIDDEN(VXLAN_GPE);
	case 5247:
		return HIDDEN(CAPWAP);
	case 6081:
		return HIDDEN(GENEVE);
	case 37008:
		return HIDDEN(TZSP);
	}
	return (struct content){};
}

static struct content in_protocol(const struct flowsig_frame *frame, u8 protocol, size_t at)
{
	switch (protocol) {
	case IPPROTO_UDP:
		return in_udp(frame, at);
	case IPPROTO_GRE:
		return in_gre(frame, at);
	case IPPROTO_IPIP:
	case IPPROTO_IPV6:
		return RAW_IP(at);
	case IPPROTO_MPLS:
		return in_mpls(frame, at);
	case IPPROTO_ESP:
	case IPPROTO_AH:
		return HIDDEN(IPSEC);
	case IPPROTO_PIM:
		return at < frame->len && frame->data[at] == 0x21 ? HIDDEN(PIM) :
								    (struct content){};
	case 97:
	case IPPROTO_ETHERNET:
		return HIDDEN(ETHERIP);
	case 115:
		return HIDDEN(L2TP);
	}
	return (struct content){};
}

/* Only a first fragment shows what it is of, so a datagram counts once. */
static struct content in_ip(const struct flowsig_frame *frame, size_t at)
{
	const u8 *ip = frame->data + at;
	bool first = true, more = false;
	struct content content = {};
	u8 protocol;

	if (ip[0] >> 4 == 4 && at + 20 <= frame->len) {
		first = !(get_unaligned_be16(ip + 6) & IP_OFFMASK);
		more = get_unaligned_be16(ip + 6) & IP_MF;
		protocol = ip[9];
		at += (ip[0] & 0xf) * 4;
	} else if (ip[0] >> 4 == 6 && at + FLOWSIG_IPV6_HEAD_LEN <= frame->len) {
		protocol = ip[6];
		at += FLOWSIG_IPV6_HEAD_LEN;
		while (first && at + 8 <= frame->len &&
		       (protocol == IPPROTO_FRAGMENT || flowsig_ipv6_is_skipped(protocol))) {
			const u8 *head = frame->data + at;

			if (protocol == IPPROTO_FRAGMENT) {
				first = !(get_unaligned_be16(head + 2) & ~7);
				more = head[3] & 1;
			}
			at += protocol == IPPROTO_FRAGMENT ? 8 : 8 * (head[1] + 1);
			protocol = head[0];
		}
	} else {
		return content;
	}
	if (first)
		content = in_protocol(frame, protocol, at);
	return more && content.at ? HIDDEN(FRAGMENT) : content;
}

static struct content in_frame(const struct flowsig_frame *frame)
{
	struct flowsig_network network = flowsig_link_skip(frame);
	const u8 *body = frame->data + network.at;

	switch (network.ethertype) {
	case ETH_P_IP:
	case ETH_P_IPV6:
		return in_ip(frame, network.at);
	case ETH_P_MPLS_UC:
	case ETH_P_MPLS_MC:
		return in_mpls(frame, network.at);
	case ETH_P_PPP_SES:
		return HIDDEN(PPPOE);
	case ETH_P_MACSEC:
		return HIDDEN(MACSEC);
	case ETH_P_8021AH:
		return HIDDEN(PBB);
	case ETH_P_HSR:
		return HIDDEN(HSR);
	}
	if (!flowsig_link_is_known(frame->link_type))
		return HIDDEN(LINK);
	if (network.at && network.ethertype < ETH_P_802_3_MIN && network.at + 8 <= frame->len &&
	    get_unaligned_be16(body) == 0xaaaa &&
	    (get_unaligned_be16(body + 6) == ETH_P_IP ||
	     get_unaligned_be16(body + 6) == ETH_P_IPV6))
		return HIDDEN(SNAP);
	return (struct content){};
}

static bool enter(struct flowsig_tunnels *tunnels)
{
	struct flowsig_frame *frame = &tunnels->frame;
	struct content content = in_frame(frame);

	if (content.at && content.at >= frame->len)
		content = HIDDEN(CUT);
	if (content.at && tunnels->depth++ == FLOWSIG_MAX_TUNNELS)
		content = HIDDEN(DEEP);
	tunnels->hidden = content.hidden;
	if (!content.at)
		return false;
	frame->data += content.at;
	frame->len -= content.at;
	frame->wire_len = content.cut ? FLOWSIG_MAX_FRAME : frame->wire_len - content.at;
	frame->link_type = content.link_type;
	return true;
}

enum flowsig_udp_kind flowsig_tunnels_next(struct flowsig_tunnels *tunnels, struct flowsig_udp *udp)
{
	enum flowsig_udp_kind kind = FLOWSIG_UDP_OTHER;

	if (!tunnels->given)
		kind = flowsig_link_parse(udp, &tunnels->frame);
	while (kind == FLOWSIG_UDP_OTHER && enter(tunnels))
		kind = flowsig_link_parse(udp, &tunnels->frame);
	tunnels->given = true;
	return kind;
}
