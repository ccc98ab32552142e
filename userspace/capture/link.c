// SPDX-License-Identifier: GPL-2.0
#include <linux/if_ether.h>
#include <pcap/dlt.h>
#include <sys/socket.h>
#include <zlib.h>

#include "capture/link.h"

#define VLAN_TAG_LEN	4
#define NO_ETHERTYPE	(-1)

static const struct link {
	int type;
	unsigned int len;
	int ethertype_at;
} links[] = {
	{ DLT_EN10MB, 14, 12 },
	{ DLT_LINUX_SLL, 16, 14 },
	{ DLT_LINUX_SLL2, 20, 0 },
	{ DLT_RAW, 0, NO_ETHERTYPE },
	{ DLT_IPV4, 0, NO_ETHERTYPE },
	{ DLT_IPV6, 0, NO_ETHERTYPE },
	{ DLT_NULL, 4, NO_ETHERTYPE },
	{ DLT_LOOP, 4, NO_ETHERTYPE },
};

static const struct link *link_find(int type)
{
	for (size_t i = 0; i < ARRAY_SIZE(links); i++)
		if (links[i].type == type)
			return &links[i];
	return NULL;
}

bool flowsig_link_is_known(int type)
{
	return link_find(type);
}

static bool is_vlan(u16 ethertype)
{
	return ethertype == ETH_P_8021Q || ethertype == ETH_P_8021AD || ethertype == ETH_P_QINQ1;
}

struct flowsig_network flowsig_link_skip(const struct flowsig_frame *frame)
{
	const struct link *link = link_find(frame->link_type);
	struct flowsig_network network = {};

	if (!link || frame->len <= link->len)
		return network;
	network.at = link->len;
	if (link->ethertype_at == NO_ETHERTYPE) {
		network.ethertype = frame->data[network.at] >> 4 == 6 ? ETH_P_IPV6 : ETH_P_IP;
		return network;
	}
	network.ethertype = get_unaligned_be16(frame->data + link->ethertype_at);
	for (; is_vlan(network.ethertype) && network.at + VLAN_TAG_LEN < frame->len;
	     network.at += VLAN_TAG_LEN)
		network.ethertype = get_unaligned_be16(frame->data + network.at + 2);
	return network;
}

static bool is_ip(u16 ethertype)
{
	return ethertype == ETH_P_IP || ethertype == ETH_P_IPV6;
}

enum flowsig_udp_kind flowsig_link_parse(struct flowsig_udp *udp, const struct flowsig_frame *frame)
{
	struct flowsig_network network = flowsig_link_skip(frame);
	enum flowsig_udp_kind kind = is_ip(network.ethertype) ?
					     flowsig_udp_parse(udp, frame, network.at) :
					     FLOWSIG_UDP_OTHER;

	return kind != FLOWSIG_UDP_OTHER && flowsig_udp_is_multicast(udp) ? kind :
									    FLOWSIG_UDP_OTHER;
}

/* Few files say whether they have one, and padding is right by chance once in 2^32. */
void flowsig_link_drop_fcs(struct flowsig_udp *udp)
{
	struct flowsig_frame *frame = &udp->frame;
	size_t len = frame->len - ETH_FCS_LEN;

	if (frame->link_type == DLT_EN10MB && frame->len >= udp->ip_end + ETH_FCS_LEN &&
	    crc32(0, frame->data, len) == get_unaligned_le32(frame->data + len)) {
		frame->len = len;
		frame->wire_len = len;
	}
}

/* A group's own Ethernet address. Any other is left as zeros. */
static void destination_write(u8 *to, const u8 *ip, size_t len)
{
	if (len >= FLOWSIG_IPV6_HEAD_LEN && ip[0] >> 4 == 6 && ip[24] == 0xff)
		memcpy(mempcpy(to, "\x33\x33", 2), ip + 36, 4);
	if (len >= 20 && ip[0] >> 4 == 4 && ip[16] >> 4 == 0xe)
		memcpy(to, (u8[]){ 0x01, 0x00, 0x5e, ip[17] & 0x7f, ip[18], ip[19] }, ETH_ALEN);
}

bool flowsig_link_convert(struct flowsig_frame *frame, int type, u8 bytes[FLOWSIG_BUILD_ROOM])
{
	struct flowsig_network network = flowsig_link_skip(frame);
	const struct link *link = link_find(type);
	const u8 *body = frame->data + network.at;
	size_t len = frame->len - network.at;
	/*
	 * IPv6 has this number in a loopback header of NetBSD and OpenBSD, which all readers
	 * know.
	 */
	u32 family = network.ethertype == ETH_P_IP ? AF_INET : 24;
	u32 word = type == DLT_LOOP ? htobe32(family) : family;

	if (!network.ethertype || (link->ethertype_at == NO_ETHERTYPE && !is_ip(network.ethertype)))
		return false;
	memset(bytes, 0, link->len);
	if (link->ethertype_at != NO_ETHERTYPE)
		put_unaligned_be16(network.ethertype, bytes + link->ethertype_at);
	else if (link->len)
		memcpy(bytes, &word, sizeof(word));
	if (type == DLT_EN10MB && is_ip(network.ethertype))
		destination_write(bytes, body, len);
	memcpy(bytes + link->len, body, len);
	frame->data = bytes;
	frame->wire_len += link->len - network.at;
	frame->len = min_t(size_t, link->len + len, FLOWSIG_MAX_FRAME);
	frame->link_type = type;
	return true;
}
