/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A revocation list: a signed head, and parts that it names by their digests. So each
 * message can be checked as it comes. See docs/protocol.md.
 */
#ifndef FLOWSIG_PROTO_AUTHORITY_LIST_H
#define FLOWSIG_PROTO_AUTHORITY_LIST_H

#include "core/base/credentials.h"
#include "proto/authority/certificate.h"

#define FLOWSIG_LIST_NAMESPACE	"flowsig-revocations"
#define FLOWSIG_MAX_REVOKED	1500
#define FLOWSIG_LIST_PART_KEYS	33
#define FLOWSIG_MAX_LIST_PARTS	DIV_ROUND_UP(FLOWSIG_MAX_REVOKED, FLOWSIG_LIST_PART_KEYS)
#define FLOWSIG_MAX_LIST_LEN	((FLOWSIG_MAX_LIST_PARTS + 1) * (FLOWSIG_LENGTH_LEN + FLOWSIG_MAX_PIECE))

/* As on the wire. A list has them in order of identity. */
struct flowsig_revoked {
	u8 identity[FLOWSIG_HASH_LEN];
	u8 since_s[4];
};

struct flowsig_list_terms {
	u64 serial;
	u64 issued;
	u64 next_update;
	size_t count;
	u8 salt[FLOWSIG_NODE_LEN];
};

struct flowsig_list_head {
	struct flowsig_list_terms terms;
	struct flowsig_ssh_signature signature;
	const u8 *message;
	size_t signed_len;
	size_t len;
};

/* A list whose head has verified. Free it with free(). */
struct flowsig_list {
	struct flowsig_authority authority;
	struct flowsig_list_terms terms;
	u64 missing;		/* a bit for each part that has yet to come */
	size_t head_len;
	u8 head[FLOWSIG_MAX_PIECE];
	struct flowsig_revoked keys[];
};

/* The first is cheap. The second gives -EBADMSG for a bad signature, or -ENOMEM. */
bool flowsig_list_head_parse(struct flowsig_list_head *head, const u8 *message, size_t len);
int flowsig_list_begin(struct flowsig_list **list, const struct flowsig_list_head *head);
/* Returns false unless the message is one of its parts. */
bool flowsig_list_add(struct flowsig_list *list, const u8 *message, size_t len);
/* From all of its messages, each after its length. Fails as flowsig_list_begin() does. */
int flowsig_list_read(struct flowsig_list **list, const u8 *bytes, size_t len);

/* These are for a list with no part missing. */
/* Writes what flowsig_list_read() takes, and returns its length. */
size_t flowsig_list_write(u8 bytes[FLOWSIG_MAX_LIST_LEN], const struct flowsig_list *list);
struct flowsig_list *flowsig_list_copy(const struct flowsig_list *list);
const struct flowsig_revoked *flowsig_list_find(const struct flowsig_list *list,
						const u8 identity[FLOWSIG_HASH_LEN]);

/* For an authority: fills in the head as far as it is to be signed, from the terms and keys. */
void flowsig_list_draft(struct flowsig_list *list);
int flowsig_revoked_compare(const void *a, const void *b);

static inline u64 flowsig_revoked_since(const struct flowsig_revoked *revoked)
{
	return get_unaligned_be32(revoked->since_s) * NSEC_PER_SEC;
}

#endif
