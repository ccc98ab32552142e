/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Verifying a packet by its proof, in two steps so that nothing is allocated or
 * changed for a packet that fails:
 *
 *	verdict = flowsig_claim_check(&claim, receiver or NULL);
 *	if (verdict == FLOWSIG_VERIFIED)
 *		verdict = flowsig_claim_accept(&claim, receiver, made now if need be);
 *
 * The host holds the receiver's lock across both, or from before the second if
 * it had none for the first.
 *
 * Under a scheme that is not prompt, the first step may give FLOWSIG_PENDING and
 * a wait key. The packet is then held, and entered in a pending index (pending.h).
 */
#ifndef FLOWSIG_CORE_SCHEME_RECEIVER_H
#define FLOWSIG_CORE_SCHEME_RECEIVER_H

#include "../state/cache.h"
#include "../state/pending.h"
#include "prehash.h"

/* A stream at a receiver, within one session. */
struct flowsig_receiver {
	struct flowsig_replay window;
	struct flowsig_cache cache;
	u64 newest;	/* the latest time on anything accepted */
	u64 covered;	/* the sequence number after the highest block accepted */
	bool has_manifests;
};

/* What the receiver accepts at this moment. */
struct flowsig_terms {
	u64 now;	/* for the signature; see struct flowsig_timed */
	u64 earliest;
	u64 latest;
	unsigned int level;
};

struct flowsig_claim {
	/* Set by the host. */
	const struct flowsig_session *session;
	const struct flowsig_datagram *datagram;
	const u8 *proof;
	size_t proof_len;
	struct flowsig_header header;	/* read from @proof */
	struct flowsig_terms terms;
	struct flowsig_scratch *scratch;
	const struct flowsig_prehash *prehash;	/* may be NULL, or of something else */
	/* Likewise, unless the scheme is prompt. */
	struct flowsig_pending_index *pending;		/* may be NULL */
	const struct flowsig_waiter *waiter;	/* the packet's own, if it has had to wait */
	int ifindex;

	/* Results. */
	bool has_wait_key;
	struct flowsig_wait_key wait_key;
	bool first_of_block;	/* of one whose signature was checked in a control message */
	u16 port;		/* of the packets that a control message vouches for */
	bool signature_checked;
	bool overtakes;		/* an earlier block may be waiting for its manifest */
	s64 lost;		/* see flowsig_replay_accept() */

	/* The scheme's own, from one step to the next. */
	u64 sequence;
	unsigned int count;
	unsigned int index;
	unsigned int hashed;	/* levels in @nodes that are not in the cache */
	struct flowsig_block *block;
	u8 digest[FLOWSIG_HASH_LEN];	/* of the datagram */
	struct flowsig_hash_prefix context;
	u8 nodes[FLOWSIG_MAX_LEVELS][FLOWSIG_MAX_NODE_LEN];
};

void flowsig_receiver_init(struct flowsig_receiver *receiver, struct flowsig_budget *budget);
void flowsig_receiver_uninit(struct flowsig_receiver *receiver);

enum flowsig_counter flowsig_claim_check(struct flowsig_claim *claim,
					 struct flowsig_receiver *receiver);
enum flowsig_counter flowsig_claim_accept(struct flowsig_claim *claim,
					  struct flowsig_receiver *receiver);
/*
 * The same, for a control message about a block. The claim's datagram is the
 * control packet, and its proof all that follows the magic. A copy that adds
 * nothing is FLOWSIG_REPLAYED.
 */
enum flowsig_counter flowsig_message_check(struct flowsig_claim *claim,
					   struct flowsig_receiver *receiver);
enum flowsig_counter flowsig_message_accept(struct flowsig_claim *claim,
					    struct flowsig_receiver *receiver);

/* Enters a claim that has a wait key in its pending index. Returns as flowsig_pending_add(). */
int flowsig_claim_enter(const struct flowsig_claim *claim, void *owner,
			struct flowsig_waiter **waiter);
/*
 * If the claim that was just entered completes its shares, releases them all and
 * turns it into a claim on the unchecked message that they make.
 */
bool flowsig_pending_gather(struct flowsig_pending_index *pending, struct flowsig_claim *claim);

/* For the schemes. */

void flowsig_claim_reset(struct flowsig_claim *claim);
void flowsig_receiver_note_block(struct flowsig_receiver *receiver, struct flowsig_claim *claim);
bool flowsig_terms_allow(const struct flowsig_terms *terms, const struct flowsig_session *session,
			 u64 time);
/* Verifies @signature over @fields and @root, at the claim's level. */
enum flowsig_counter flowsig_claim_verify(struct flowsig_claim *claim, const u8 *signature,
					  const u8 *fields, size_t fields_len, const u8 *root,
					  size_t root_len);
enum flowsig_counter flowsig_claim_verify_digest(struct flowsig_claim *claim, const u8 *signature,
						 const u8 digest[FLOWSIG_HASH_LEN]);
/* Sets the sequence number from the index. False if that would wrap. */
bool flowsig_claim_number(struct flowsig_claim *claim);
/* How many of the hashes in the claim's prehash it may use. */
static inline unsigned int flowsig_claim_prehashed(const struct flowsig_claim *claim)
{
	const struct flowsig_prehash *prehash = claim->prehash;

	return flowsig_prehash_is_of(prehash, claim->datagram, claim->proof) &&
	       flowsig_key_equal(prehash->session_hash, claim->session->hash,
				 FLOWSIG_HASH_LEN) ? prehash->count : 0;
}

/* Sets the claim's digest. */
void flowsig_claim_digest(struct flowsig_claim *claim);
struct flowsig_scope flowsig_claim_scope(const struct flowsig_claim *claim);
/* Completes the claim's wait key, and returns FLOWSIG_PENDING. */
enum flowsig_counter flowsig_claim_wait(struct flowsig_claim *claim, const u8 *name, size_t len);

/* The rest of the check of a manifest or seal whose count and length agree. */
enum flowsig_counter flowsig_message_verify(struct flowsig_claim *claim,
					    struct flowsig_receiver *receiver, size_t signature_at);
/* The start of accepting one. On success the claim's block has @data_len bytes to fill in. */
enum flowsig_counter flowsig_message_cache(struct flowsig_claim *claim,
					   struct flowsig_receiver *receiver, size_t data_len);

#endif
