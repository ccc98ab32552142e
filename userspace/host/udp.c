// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <netinet/in.h>
#include <netinet/ip.h>

#include "host/udp.h"

#define IPV4_HEAD_LEN		20
#define FRAGMENT_HEAD_LEN	8

static void map_ipv4(u8 to[16], const u8 *address)
{
	to[10] = 0xff;
	to[11] = 0xff;
	memcpy(to + 12, address, 4);
}

static enum flowsig_udp_kind ipv4_parse(struct flowsig_udp *udp)
{
	const u8 *ip = udp->frame.data + udp->ip_at;
	size_t head_len = (ip[0] & 0xf) * 4;
	u16 fragment;

	if (udp->frame.len - udp->ip_at < IPV4_HEAD_LEN || head_len < IPV4_HEAD_LEN ||
	    ip[9] != IPPROTO_UDP)
		return FLOWSIG_UDP_OTHER;
	map_ipv4(udp->datagram.ends.source, ip + 12);
	map_ipv4(udp->datagram.ends.group, ip + 16);
	udp->protocol_at = udp->ip_at + 9;
	udp->headers_end = udp->ip_at + head_len;
	udp->body_at = udp->headers_end;
	udp->ip_end = udp->ip_at + get_unaligned_be16(ip + 2);

	fragment = get_unaligned_be16(ip + 6);
	udp->id = get_unaligned_be16(ip + 4);
	udp->offset = (fragment & IP_OFFMASK) * 8;
	udp->more = fragment & IP_MF;
	return udp->offset || udp->more ? FLOWSIG_UDP_FRAGMENT : FLOWSIG_UDP_DATAGRAM;
}

bool flowsig_ipv6_is_skipped(u8 protocol)
{
	return protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_DSTOPTS ||
	       protocol == IPPROTO_ROUTING;
}

static enum flowsig_udp_kind ipv6_parse(struct flowsig_udp *udp)
{
	const u8 *data = udp->frame.data, *ip = data + udp->ip_at;
	size_t at = udp->ip_at + FLOWSIG_IPV6_HEAD_LEN;

	if (at > udp->frame.len)
		return FLOWSIG_UDP_OTHER;
	udp->ipv6 = true;
	memcpy(udp->datagram.ends.source, ip + 8, 16);
	memcpy(udp->datagram.ends.group, ip + 24, 16);
	udp->ip_end = at + get_unaligned_be16(ip + 4);

	udp->protocol_at = udp->ip_at + 6;
	while (flowsig_ipv6_is_skipped(data[udp->protocol_at]) && at + 2 <= udp->frame.len) {
		udp->protocol_at = at;
		at += (data[at + 1] + 1) * 8;
	}
	udp->headers_end = at;
	udp->body_at = at;
	if (data[udp->protocol_at] == IPPROTO_UDP)
		return FLOWSIG_UDP_DATAGRAM;

	if (data[udp->protocol_at] != IPPROTO_FRAGMENT || at + FRAGMENT_HEAD_LEN > udp->frame.len ||
	    (data[at] != IPPROTO_UDP && !flowsig_ipv6_is_skipped(data[at])))
		return FLOWSIG_UDP_OTHER;
	udp->body_at += FRAGMENT_HEAD_LEN;
	udp->offset = get_unaligned_be16(data + at + 2) & ~7;
	udp->more = data[at + 3] & 1;
	udp->id = get_unaligned_be32(data + at + 4);
	return FLOWSIG_UDP_FRAGMENT;
}

static void payload_parse(struct flowsig_udp *udp)
{
	const u8 *head = udp->frame.data + udp->body_at;
	size_t room = udp->ip_end - udp->body_at;
	size_t len = room < FLOWSIG_UDP_HEAD_LEN ? 0 : get_unaligned_be16(head + 4);

	if (len < FLOWSIG_UDP_HEAD_LEN || len > room) {
		udp->damage = FLOWSIG_BAD_LENGTH;
		return;
	}
	udp->datagram.payload = head + FLOWSIG_UDP_HEAD_LEN;
	udp->datagram.len = len - FLOWSIG_UDP_HEAD_LEN;
	udp->surplus = room - len;
}

enum flowsig_udp_kind flowsig_udp_parse(struct flowsig_udp *udp, const struct flowsig_frame *frame,
					size_t ip_at)
{
	enum flowsig_udp_kind kind = FLOWSIG_UDP_OTHER;

	if (ip_at >= frame->len)
		return kind;
	*udp = (struct flowsig_udp){ .frame = *frame, .ip_at = ip_at };
	if (frame->data[ip_at] >> 4 == 4)
		kind = ipv4_parse(udp);
	else if (frame->data[ip_at] >> 4 == 6)
		kind = ipv6_parse(udp);
	if (kind == FLOWSIG_UDP_OTHER)
		return kind;

	if (!udp->offset && udp->body_at + 4 <= frame->len) {
		memcpy(udp->datagram.ends.source_port, frame->data + udp->body_at, 2);
		memcpy(udp->datagram.ends.port, frame->data + udp->body_at + 2, 2);
	}
	if (udp->ip_end < udp->body_at || udp->ip_end > frame->wire_len)
		udp->damage = FLOWSIG_BAD_LENGTH;
	else if (udp->ip_end > frame->len)
		udp->damage = FLOWSIG_SNAPPED;
	else if (kind == FLOWSIG_UDP_DATAGRAM)
		payload_parse(udp);
	/* A damaged fragment completes nothing, and so is judged by itself. */
	return udp->damage ? FLOWSIG_UDP_DATAGRAM : kind;
}

void flowsig_udp_copy(struct flowsig_udp *to, u8 *bytes, const struct flowsig_udp *from)
{
	*to = *from;
	to->frame.data = memcpy(bytes, from->frame.data, from->frame.len);
	if (from->datagram.payload)
		to->datagram.payload = bytes + from->body_at + FLOWSIG_UDP_HEAD_LEN;
}

static u64 sum_add(u64 sum, const u8 *data, size_t len)
{
	u8 rest[4] = {};

	for (; len >= sizeof(rest); data += sizeof(rest), len -= sizeof(rest))
		sum += get_unaligned_be32(data);
	return sum + get_unaligned_be32(memcpy(rest, data, len));
}

static u16 sum_finish(u64 sum)
{
	while (sum >> 16)
		sum = (sum >> 16) + (u16)sum;
	return ~sum;
}

void flowsig_ip_finish(u8 *ip, size_t len)
{
	if (ip[0] >> 4 == 6) {
		put_unaligned_be16(len - FLOWSIG_IPV6_HEAD_LEN, ip + 4);
		return;
	}
	put_unaligned_be16(len, ip + 2);
	memset(ip + 10, 0, 2);
	put_unaligned_be16(sum_finish(sum_add(0, ip, (ip[0] & 0xf) * 4)), ip + 10);
}

/* Over the pseudo-header and the datagram, its checksum field included. */
static u16 udp_sum(const u8 *bytes, const struct flowsig_udp *like, size_t udp_len)
{
	const u8 *ip = bytes + like->ip_at;
	u64 sum = IPPROTO_UDP + udp_len;

	sum = like->ipv6 ? sum_add(sum, ip + 8, 32) : sum_add(sum, ip + 12, 8);
	return sum_finish(sum_add(sum, bytes + like->body_at, udp_len));
}

bool flowsig_udp_checksum_holds(const struct flowsig_udp *udp)
{
	return !get_unaligned_be16(udp->frame.data + udp->body_at + 6) ||
	       !udp_sum(udp->frame.data, udp, FLOWSIG_UDP_HEAD_LEN + udp->datagram.len);
}

size_t flowsig_udp_finish(u8 *bytes, const struct flowsig_udp *like, size_t len, size_t surplus)
{
	size_t udp_len = FLOWSIG_UDP_HEAD_LEN + len;
	u8 *head = bytes + like->body_at;

	flowsig_ip_finish(bytes + like->ip_at, flowsig_udp_ip_len(like, len + surplus));
	put_unaligned_be16(udp_len, head + 4);
	/* In IPv4, a sender may have chosen to have none. */
	if (like->ipv6 || get_unaligned_be16(head + 6)) {
		memset(head + 6, 0, 2);
		put_unaligned_be16(udp_sum(bytes, like, udp_len) ?: 0xffff, head + 6);
	}
	return like->body_at + udp_len + surplus;
}

struct flowsig_frame flowsig_udp_pad(u8 *bytes, size_t len, const struct flowsig_udp *like)
{
	struct flowsig_frame frame = like->frame;

	memcpy(bytes + len, frame.data + like->ip_end, frame.len - like->ip_end);
	frame.data = bytes;
	frame.wire_len = len + frame.len - like->ip_end;
	frame.len = min_t(size_t, frame.wire_len, FLOWSIG_MAX_FRAME);
	return frame;
}

void flowsig_udp_fragment(const struct flowsig_udp *udp, size_t mtu, u32 id, u8 *bytes,
			  struct flowsig_writer *writer)
{
	size_t data_at = udp->body_at + (udp->ipv6 ? FRAGMENT_HEAD_LEN : 0);
	size_t total = udp->ip_end - udp->body_at, head_len = data_at - udp->ip_at;
	size_t step = mtu > head_len + 8 ? (mtu - head_len) & ~7 : 8;
	struct flowsig_frame frame = { .time = udp->frame.time,
				       .data = bytes,
				       .link_type = udp->frame.link_type };
	u8 *ip = bytes + udp->ip_at, *head = bytes + udp->body_at;

	memcpy(bytes, udp->frame.data, udp->body_at);
	for (size_t offset = 0; offset < total; offset += step) {
		size_t len = min_t(size_t, step, total - offset);
		bool more = offset + len < total;

		if (udp->ipv6) {
			bytes[udp->protocol_at] = IPPROTO_FRAGMENT;
			put_unaligned_be32(IPPROTO_UDP << 24 | offset | more, head);
			put_unaligned_be32(id, head + 4);
		} else {
			put_unaligned_be16(id, ip + 4);
			put_unaligned_be16(offset / 8 | (more ? IP_MF : 0), ip + 6);
		}
		memcpy(bytes + data_at, udp->frame.data + udp->body_at + offset, len);
		flowsig_ip_finish(ip, head_len + len);
		frame.len = data_at + len;
		frame.wire_len = frame.len;
		writer->put(writer, &frame);
	}
}
