/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The framing that all schemes share; docs/protocol.md is its specification. */
#ifndef FLOWSIG_CORE_BASE_WIRE_H
#define FLOWSIG_CORE_BASE_WIRE_H

#include "platform.h"

#define FLOWSIG_WIRE_VERSION	1
#define FLOWSIG_MAGIC		"FSIG"
#define FLOWSIG_MAGIC_LEN	4
#define FLOWSIG_SESSION_ID_LEN	8
#define FLOWSIG_CONTROL_PORT	4780

/* What a proof or control message is. A scheme's number is its proofs' kind. */
enum flowsig_kind {
	FLOWSIG_KIND_TREE = 1,
	FLOWSIG_KIND_STAR = 2,
	FLOWSIG_KIND_EACH = 3,
	FLOWSIG_KIND_MANIFEST = 4,
	FLOWSIG_KIND_SAIDA = 5,
	FLOWSIG_KIND_EMSS = 6,
	FLOWSIG_KIND_AUGCHAIN = 7,
	FLOWSIG_KIND_PIGGYBACK = 8,
	FLOWSIG_KIND_SEAL = 9,
	FLOWSIG_KIND_SHARES = 10,
	FLOWSIG_KIND_ANNOUNCEMENT = 128,
	FLOWSIG_KIND_PIECE = 129,
	FLOWSIG_KIND_BEACON = 130,
	FLOWSIG_KIND_TIME_REQUEST = 131,
	FLOWSIG_KIND_TIME_REPLY = 132,
	FLOWSIG_KIND_PART = 133,
	FLOWSIG_KIND_DIGESTS = 134,
	FLOWSIG_KIND_CERTIFICATE = 135,
	FLOWSIG_KIND_LIST_HEAD = 136,
	FLOWSIG_KIND_LIST_PART = 137,
};

/* The first byte of every SHA-256 input. */
enum flowsig_domain {
	FLOWSIG_DOMAIN_NODE = 1,
	FLOWSIG_DOMAIN_BLOCK = 2,
	FLOWSIG_DOMAIN_DATAGRAM = 3,
	FLOWSIG_DOMAIN_ENTRY = 4,
	FLOWSIG_DOMAIN_LINK = 5,
	FLOWSIG_DOMAIN_SHARE = 6,
	FLOWSIG_DOMAIN_PAYLOAD = 7,	/* the first byte of a BLAKE3 key */
	FLOWSIG_DOMAIN_KEY_NAME = 15,
	FLOWSIG_DOMAIN_EFFS_KEY = 16,
	FLOWSIG_DOMAIN_EFFS_CHALLENGE = 17,
	FLOWSIG_DOMAIN_EFFS_SEED = 18,
	FLOWSIG_DOMAIN_EFFS_NONCE = 19,
	FLOWSIG_DOMAIN_HORS_SALT = 24,
	FLOWSIG_DOMAIN_HORS_VALUE = 25,
	FLOWSIG_DOMAIN_HORS_PICK = 26,
	FLOWSIG_DOMAIN_IDENTITY = 32,
	FLOWSIG_DOMAIN_ANNOUNCEMENT_BODY = 33,
	FLOWSIG_DOMAIN_ANNOUNCEMENT = 34,
	FLOWSIG_DOMAIN_PIECE = 35,
	FLOWSIG_DOMAIN_TIME_LEAF = 36,
	FLOWSIG_DOMAIN_TIME_NODE = 37,
	FLOWSIG_DOMAIN_TIME_REPLY = 38,
	FLOWSIG_DOMAIN_SERVICE_KEY = 39,
	FLOWSIG_DOMAIN_CHUNK = 40,
	FLOWSIG_DOMAIN_LISTED = 41,
	FLOWSIG_DOMAIN_DIGESTS = 42,
	FLOWSIG_DOMAIN_LIST_PART = 43,
	FLOWSIG_DOMAIN_IDENTITY_SLOT = 46,
	FLOWSIG_DOMAIN_IDENTITY_RECORD = 47,
	FLOWSIG_DOMAIN_FSS_MESSAGE = 48,
	FLOWSIG_DOMAIN_FSS_CERTIFICATE = 49,
	FLOWSIG_DOMAIN_FSS_KEY = 50,
	FLOWSIG_DOMAIN_FSS_PAIR = 51,
	FLOWSIG_DOMAIN_FSS_BASE_KEY = 52,
	FLOWSIG_DOMAIN_FSS_SEED = 53,
	FLOWSIG_DOMAIN_FSS_LEFT = 54,
	FLOWSIG_DOMAIN_FSS_RIGHT = 55,
	FLOWSIG_DOMAIN_FSS_OWN = 56,
	FLOWSIG_DOMAIN_FSS_EPOCH = 57,
	FLOWSIG_DOMAIN_FSS_NONCE = 58,
};

/* Version, kind and session id: the start of every proof and control message. */
#define FLOWSIG_LEAD_LEN	10
/* Where the rest of a control message starts. */
#define FLOWSIG_BODY_AT		(FLOWSIG_MAGIC_LEN + FLOWSIG_LEAD_LEN)
/* The lead, then stream, block number and time: the start of every proof. */
#define FLOWSIG_HEADER_LEN	30
#define FLOWSIG_KIND_AT		1
/* Session id, stream and block number, which lie together in it. */
#define FLOWSIG_BLOCK_NAME_AT	2
#define FLOWSIG_BLOCK_NAME_LEN	20

struct flowsig_header {
	u8 kind;
	u8 session[FLOWSIG_SESSION_ID_LEN];
	u32 stream;
	u64 block;	/* the block's number, which is its first sequence number */
	u64 time;
};

/* As hashed: network order, and IPv4 as ::ffff:a.b.c.d. */
struct flowsig_endpoints {
	u8 source[16];
	u8 group[16];
	u8 source_port[2];
	u8 port[2];
};

/* A datagram as the sending application wrote it. */
struct flowsig_datagram {
	struct flowsig_endpoints ends;
	const u8 *payload;
	size_t len;
};

#define FLOWSIG_NODE_LEN	16	/* unless the session's are wide */
#define FLOWSIG_MAX_NODE_LEN	FLOWSIG_HASH_LEN

/* Both take either length of node, and leave the compiler only sizes that it knows. */
static inline void flowsig_node_copy(u8 *to, const u8 *from, size_t len)
{
	memcpy(to, from, FLOWSIG_NODE_LEN);
	if (len > FLOWSIG_NODE_LEN)
		memcpy(to + FLOWSIG_NODE_LEN, from + FLOWSIG_NODE_LEN, FLOWSIG_NODE_LEN);
}

/* Every node that is compared is public, or is known to whoever sent it. */
static inline bool flowsig_node_equal(const u8 *a, const u8 *b, size_t len)
{
	for (size_t i = 0; i < len; i += FLOWSIG_NODE_LEN)
		if ((get_unaligned_be64(a + i) ^ get_unaligned_be64(b + i)) |
		    (get_unaligned_be64(a + i + 8) ^ get_unaligned_be64(b + i + 8)))
			return false;
	return true;
}

/* For a table's keys, whose @len is a constant and a multiple of 8. A kernel's memcmp() is slow. */
static inline bool flowsig_key_equal(const void *a, const void *b, size_t len)
{
	u64 difference = 0;

	for (size_t i = 0; i < len; i += 8)
		difference |= get_unaligned_be64((const u8 *)a + i) ^
			      get_unaligned_be64((const u8 *)b + i);
	return !difference;
}

void flowsig_lead_write(u8 *to, enum flowsig_kind kind, const u8 *session);
/* Returns where the body goes. */
u8 *flowsig_control_write(u8 *to, enum flowsig_kind kind, const u8 *session);
/* Returns the kind of a control message, or 0 if it is none of this version. */
u8 flowsig_control_kind(const u8 *message, size_t len);

/* Whether a control message of this kind has a whole header, and is about one block. */
static inline bool flowsig_kind_is_of_block(u8 kind)
{
	return kind == FLOWSIG_KIND_MANIFEST || kind == FLOWSIG_KIND_SEAL ||
	       kind == FLOWSIG_KIND_SHARES;
}

static inline bool flowsig_kind_is_credential(u8 kind)
{
	return kind >= FLOWSIG_KIND_CERTIFICATE && kind <= FLOWSIG_KIND_LIST_PART;
}

static inline const u8 *flowsig_control_session(const u8 *message)
{
	return message + FLOWSIG_BODY_AT - FLOWSIG_SESSION_ID_LEN;
}

void flowsig_header_write(u8 *to, const struct flowsig_header *header);
bool flowsig_header_read(struct flowsig_header *header, const u8 *from, size_t len);

/* Bytes that a proof of @proof_len adds to a datagram of @payload_len. */
size_t flowsig_surplus_len(size_t payload_len, size_t proof_len);
void flowsig_surplus_write(u8 *to, size_t payload_len, const u8 *proof, size_t proof_len);
/*
 * Finds the proof in the @len bytes after a datagram. Returns its length, 0 if
 * they are not flowsig's, or -EBADMSG.
 */
int flowsig_surplus_read(const u8 **proof, const u8 *from, size_t len, size_t payload_len);
/* The same, without a look at the checksum. */
int flowsig_surplus_find(const u8 **proof, const u8 *from, size_t len, size_t payload_len);

/* The other place for a proof: at the end of the payload, before its length and the magic. */
#define FLOWSIG_FOOTER_LEN (2 + FLOWSIG_MAGIC_LEN)

/* Bytes that a proof adds to a datagram, in a @footer or else in its surplus. */
static inline size_t flowsig_trailer_len(bool footer, size_t payload_len, size_t proof_len)
{
	return footer ? proof_len + FLOWSIG_FOOTER_LEN :
			flowsig_surplus_len(payload_len, proof_len);
}

void flowsig_footer_write(u8 *to, const u8 *proof, size_t proof_len);
/*
 * Returns the length of the proof that ends these @len bytes of payload, or 0.
 * An untouched payload can look like one.
 */
size_t flowsig_footer_read(const u8 **proof, const u8 *payload, size_t len);

#endif
