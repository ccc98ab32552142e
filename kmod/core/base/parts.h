/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * An announcement that outgrows the least MTU travels in parts. Each lists the digests
 * of all, so a forged part joins no genuine one and cannot spoil the whole.
 */
#ifndef FLOWSIG_CORE_BASE_PARTS_H
#define FLOWSIG_CORE_BASE_PARTS_H

#include "../../uapi/flowsig.h"
#include "wire.h"

#define FLOWSIG_CHUNK_LEN	1024
#define FLOWSIG_MAX_PARTS	(FLOWSIG_MAX_ANNOUNCEMENT / FLOWSIG_CHUNK_LEN)
/* Short, since a second preimage would only deny service. */
#define FLOWSIG_CHUNK_DIGEST_LEN 10

/* What all the parts of one announcement have in common. Unused digests are zero. */
struct flowsig_parts {
	u8 session[FLOWSIG_SESSION_ID_LEN];
	u16 size;	/* of the announcement, without its lead */
	u8 digests[FLOWSIG_MAX_PARTS][FLOWSIG_CHUNK_DIGEST_LEN];
};

struct flowsig_part {
	struct flowsig_parts of;
	unsigned int index;
	const u8 *chunk;
	size_t len;
};

static inline unsigned int flowsig_parts_count(const struct flowsig_parts *parts)
{
	return DIV_ROUND_UP(parts->size, FLOWSIG_CHUNK_LEN);
}

/* Of an announcement of @len bytes on the wire, where each packet has @headers bytes more. */
size_t flowsig_announcement_wire_len(size_t len, size_t headers);
/* @message is a whole announcement, of FLOWSIG_MAX_ANNOUNCEMENT bytes at most. */
void flowsig_parts_init(struct flowsig_parts *parts, const u8 *message, size_t len);
/* Returns the length of the part, which is a control message. */
size_t flowsig_part_write(u8 to[FLOWSIG_MAX_PIECE], const struct flowsig_parts *parts,
			  const u8 *message, unsigned int index);
/* Whether @message is a part that matches its own digest. */
bool flowsig_part_read(struct flowsig_part *part, const u8 *message, size_t len);

#endif
