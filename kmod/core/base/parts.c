// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "parts.h"

#define SIZE_AT		FLOWSIG_BODY_AT
#define INDEX_AT	(SIZE_AT + 2)
#define DIGESTS_AT	(INDEX_AT + 1)

_Static_assert(DIGESTS_AT + FLOWSIG_MAX_PARTS * FLOWSIG_CHUNK_DIGEST_LEN + FLOWSIG_CHUNK_LEN <=
	       FLOWSIG_MAX_PIECE, "a part must cross any IPv6 link");

static size_t digests_len(const struct flowsig_parts *parts)
{
	return (size_t)flowsig_parts_count(parts) * FLOWSIG_CHUNK_DIGEST_LEN;
}

static size_t chunk_len(const struct flowsig_parts *parts, unsigned int index)
{
	return min_t(size_t, parts->size - index * FLOWSIG_CHUNK_LEN, FLOWSIG_CHUNK_LEN);
}

static const u8 *chunk_of(const u8 *message, unsigned int index)
{
	return message + FLOWSIG_BODY_AT + (size_t)index * FLOWSIG_CHUNK_LEN;
}

static void hash_chunk(u8 out[FLOWSIG_CHUNK_DIGEST_LEN], const struct flowsig_parts *parts,
		       unsigned int index, const u8 *chunk)
{
	u8 head[2 + FLOWSIG_SESSION_ID_LEN] = { FLOWSIG_DOMAIN_CHUNK, index };
	u8 digest[FLOWSIG_HASH_LEN];

	memcpy(head + 2, parts->session, sizeof(parts->session));
	flowsig_hash(digest, NULL, head, sizeof(head), chunk, chunk_len(parts, index));
	memcpy(out, digest, FLOWSIG_CHUNK_DIGEST_LEN);
}

size_t flowsig_announcement_wire_len(size_t len, size_t headers)
{
	struct flowsig_parts parts = { .size = len - FLOWSIG_BODY_AT };

	if (len <= FLOWSIG_MAX_PIECE)
		return headers + len;
	return flowsig_parts_count(&parts) * (headers + DIGESTS_AT + digests_len(&parts)) +
	       parts.size;
}

void flowsig_parts_init(struct flowsig_parts *parts, const u8 *message, size_t len)
{
	memset(parts, 0, sizeof(*parts));
	if (len < FLOWSIG_BODY_AT)
		return;
	memcpy(parts->session, flowsig_control_session(message), sizeof(parts->session));
	parts->size = len - FLOWSIG_BODY_AT;
	for (unsigned int i = 0; i < flowsig_parts_count(parts); i++)
		hash_chunk(parts->digests[i], parts, i, chunk_of(message, i));
}

size_t flowsig_part_write(u8 to[FLOWSIG_MAX_PIECE], const struct flowsig_parts *parts,
			  const u8 *message, unsigned int index)
{
	size_t chunk_at = DIGESTS_AT + digests_len(parts);

	flowsig_control_write(to, FLOWSIG_KIND_PART, parts->session);
	put_unaligned_be16(parts->size, to + SIZE_AT);
	to[INDEX_AT] = index;
	memcpy(to + DIGESTS_AT, parts->digests, digests_len(parts));
	memcpy(to + chunk_at, chunk_of(message, index), chunk_len(parts, index));
	return chunk_at + chunk_len(parts, index);
}

bool flowsig_part_read(struct flowsig_part *part, const u8 *message, size_t len)
{
	struct flowsig_parts *parts = &part->of;
	u8 digest[FLOWSIG_CHUNK_DIGEST_LEN];

	if (len < DIGESTS_AT || flowsig_control_kind(message, len) != FLOWSIG_KIND_PART)
		return false;
	memset(parts, 0, sizeof(*parts));
	memcpy(parts->session, flowsig_control_session(message), sizeof(parts->session));
	parts->size = get_unaligned_be16(message + SIZE_AT);
	part->index = message[INDEX_AT];
	if (parts->size > FLOWSIG_MAX_ANNOUNCEMENT - FLOWSIG_BODY_AT ||
	    part->index >= flowsig_parts_count(parts))
		return false;
	part->len = chunk_len(parts, part->index);
	if (len != DIGESTS_AT + digests_len(parts) + part->len)
		return false;
	memcpy(parts->digests, message + DIGESTS_AT, digests_len(parts));
	part->chunk = message + len - part->len;
	hash_chunk(digest, parts, part->index, part->chunk);
	return !memcmp(digest, parts->digests[part->index], sizeof(digest));
}
