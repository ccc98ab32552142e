/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* UDP in a frame: finding it, and building frames like it. */
#ifndef FLOWSIG_HOST_UDP_H
#define FLOWSIG_HOST_UDP_H

#include "host/frame.h"
#include "core/base/wire.h"

#define FLOWSIG_UDP_HEAD_LEN	8
#define FLOWSIG_IPV6_HEAD_LEN	40
/* Room for any frame that is built here: the longest, and the most that IP can add. */
#define FLOWSIG_BUILD_ROOM	(FLOWSIG_MAX_FRAME + U16_MAX + 1)

enum flowsig_udp_kind {
	FLOWSIG_UDP_OTHER,	/* not UDP */
	FLOWSIG_UDP_FRAGMENT,
	FLOWSIG_UDP_DATAGRAM,
};

enum flowsig_damage {
	FLOWSIG_INTACT,
	FLOWSIG_SNAPPED,	/* by the capture's snap length */
	FLOWSIG_BAD_LENGTH,
	FLOWSIG_BAD_FRAGMENTS,
};

/* Offsets count from the start of the frame. */
struct flowsig_udp {
	struct flowsig_frame frame;
	bool ipv6;
	bool reassembled;
	bool ends_in_tunnel;	/* its last bytes are those of a datagram inside it */
	enum flowsig_damage damage;
	size_t ip_at;
	size_t protocol_at;	/* the byte that names what follows the IP headers */
	size_t headers_end;	/* of the IP headers, a fragment header not included */
	size_t body_at;		/* the UDP header, or a fragment's data */
	size_t ip_end;		/* what lies beyond is the link's padding */

	/* Of a fragment. */
	u32 id;
	size_t offset;
	bool more;

	/* Damage leaves only the endpoints, with ports of 0 if those are missing. */
	struct flowsig_datagram datagram;
	size_t surplus;
};

/* Whether it is an extension header with a length of its own, which UDP may follow. */
bool flowsig_ipv6_is_skipped(u8 protocol);
/* Checksums are not looked at: offload leaves them unfinished, and proofs cover more. */
enum flowsig_udp_kind flowsig_udp_parse(struct flowsig_udp *udp, const struct flowsig_frame *frame,
					size_t ip_at);

static inline bool flowsig_udp_is_multicast(const struct flowsig_udp *udp)
{
	const u8 *group = udp->datagram.ends.group;

	return udp->ipv6 ? group[0] == 0xff : group[12] >> 4 == 0xe;
}

/* Of an intact datagram. One with no checksum passes. */
bool flowsig_udp_checksum_holds(const struct flowsig_udp *udp);
/* Copies @from, with its frame's bytes going to @bytes. */
void flowsig_udp_copy(struct flowsig_udp *to, u8 *bytes, const struct flowsig_udp *from);

/* The IP packet's length with this much after its UDP header. */
static inline size_t flowsig_udp_ip_len(const struct flowsig_udp *udp, size_t len)
{
	return udp->body_at - udp->ip_at + FLOWSIG_UDP_HEAD_LEN + len;
}

/* Whether IP can state that length. */
static inline bool flowsig_udp_can_hold(const struct flowsig_udp *udp, size_t len)
{
	return flowsig_udp_ip_len(udp, len) - (udp->ipv6 ? FLOWSIG_IPV6_HEAD_LEN : 0) <= U16_MAX;
}

/* Makes the IP header at @ip that of a packet of @len bytes. */
void flowsig_ip_finish(u8 *ip, size_t len);
/*
 * @bytes has the headers of @like, then @len bytes of payload and @surplus more.
 * Sets its lengths and checksums, and returns its length.
 */
size_t flowsig_udp_finish(u8 *bytes, const struct flowsig_udp *like, size_t len, size_t surplus);
/* Appends the link's padding of @like to the @len bytes at @bytes, and returns the frame. */
struct flowsig_frame flowsig_udp_pad(u8 *bytes, size_t len, const struct flowsig_udp *like);
/* Puts @udp out in fragments of at most @mtu bytes of IP, each built in @bytes. */
void flowsig_udp_fragment(const struct flowsig_udp *udp, size_t mtu, u32 id, u8 *bytes,
			  struct flowsig_writer *writer);

#endif
