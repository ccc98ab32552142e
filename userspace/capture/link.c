// SPDX-License-Identifier: GPL-2.0
#include <linux/if_ether.h>
#include <pcap/dlt.h>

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

/* Where the IP header starts, which is inside the frame; or -1 if the frame holds no IP. */
static int ip_offset(int type, const struct flowsig_frame *frame)
{
	const struct link *link = link_find(type);
	u16 ethertype;
	size_t at;

	if (!link || frame->len <= link->len)
		return -1;
	at = link->len;
	if (link->ethertype_at == NO_ETHERTYPE)
		return at;

	ethertype = get_unaligned_be16(frame->data + link->ethertype_at);
	for (; is_vlan(ethertype) && at + VLAN_TAG_LEN < frame->len; at += VLAN_TAG_LEN)
		ethertype = get_unaligned_be16(frame->data + at + 2);
	return ethertype == ETH_P_IP || ethertype == ETH_P_IPV6 ? (int)at : -1;
}

enum flowsig_udp_kind flowsig_link_parse(struct flowsig_udp *udp, int type,
					 const struct flowsig_frame *frame)
{
	int at = ip_offset(type, frame);
	enum flowsig_udp_kind kind = at < 0 ? FLOWSIG_UDP_OTHER : flowsig_udp_parse(udp, frame, at);

	return kind != FLOWSIG_UDP_OTHER && flowsig_udp_is_multicast(udp) ? kind : FLOWSIG_UDP_OTHER;
}
