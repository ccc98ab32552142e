/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The hashes of several inbound packets, made side by side before any is verified. They
 * depend on a packet's bytes and its session's terms alone, and decide nothing: each
 * packet is then checked and accepted in its turn, and hashes for itself what is missing.
 */
#ifndef FLOWSIG_CORE_SCHEME_PREHASH_H
#define FLOWSIG_CORE_SCHEME_PREHASH_H

#include "scheme.h"

#define FLOWSIG_RX_BATCH 64

struct flowsig_prehash {
	struct flowsig_datagram datagram;	/* without any footer */
	const u8 *proof;			/* NULL for an untouched packet */
	size_t proof_len;
	unsigned int form;
	u8 session_hash[FLOWSIG_HASH_LEN];	/* these two if it has a proof */
	const struct flowsig_session *session;	/* lasts only for the run */

	struct flowsig_sha_prefix *context;	/* the scheme's */
	u8 payload[FLOWSIG_HASH_LEN];
	unsigned int count;
	u8 hashes[FLOWSIG_MAX_LEVELS][FLOWSIG_HASH_LEN];	/* the scheme's, or the datagram's digest */
};

/* The host zeroes @count before each batch. */
struct flowsig_prehashes {
	unsigned int count;
	unsigned int context_count;
	struct flowsig_prehash at[FLOWSIG_RX_BATCH];
	struct {
		u8 block[FLOWSIG_HASH_BLOCK];
		struct flowsig_sha_prefix prefix;
	} contexts[FLOWSIG_RX_BATCH];
};

/* The bytes must stay as they are until the packet has been verified. */
struct flowsig_prehash *flowsig_prehash_add_untouched(struct flowsig_prehashes *all,
						      const struct flowsig_datagram *datagram,
						      unsigned int form);
struct flowsig_prehash *flowsig_prehash_add(struct flowsig_prehashes *all,
					    const struct flowsig_datagram *datagram,
					    const struct flowsig_session *session, const u8 *proof,
					    size_t proof_len);
void flowsig_prehash_run(struct flowsig_prehashes *all, struct flowsig_scratch *scratch);

/*
 * Whether it has hashes of just this. @prehash may be NULL, as @proof is for an untouched packet.
 */
static inline bool flowsig_prehash_is_of(const struct flowsig_prehash *prehash,
					 const struct flowsig_datagram *datagram, const u8 *proof)
{
	return prehash && prehash->count && prehash->proof == proof &&
	       prehash->datagram.payload == datagram->payload &&
	       prehash->datagram.len == datagram->len;
}

/* For the schemes: the context of the packet's block, which others in the batch may share. */
struct flowsig_sha_prefix *flowsig_prehash_context(struct flowsig_prehashes *all,
						   enum flowsig_domain domain, const u8 *header,
						   const u8 salt[FLOWSIG_SALT_LEN]);

#endif
