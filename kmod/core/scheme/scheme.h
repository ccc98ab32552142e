/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The interface of a scheme: a way for packets to share a signature. To add
 * one, list it in registry.c.
 */
#ifndef FLOWSIG_CORE_SCHEME_SCHEME_H
#define FLOWSIG_CORE_SCHEME_SCHEME_H

#include "../../uapi/flowsig.h"
#include "../base/counters.h"
#include "../base/pattern.h"
#include "../base/wire.h"
#include "../crypto/arch/blake3.h"
#include "../crypto/arch/sha.h"
#include "../crypto/signature.h"

#define FLOWSIG_SALT_LEN	16
#define FLOWSIG_MAX_LEVELS	11	/* of a binary tree over the largest block */
#define FLOWSIG_MAX_PROOF \
	(64 + FLOWSIG_MAX_SIGNATURE + FLOWSIG_MAX_BLOCK_SIZE * FLOWSIG_MAX_NODE_LEN)
#define FLOWSIG_MAX_FIELDS_LEN	96	/* that a signature covers, beside its root or list */
#define FLOWSIG_MAX_SEAL \
	(64 + FLOWSIG_MAX_SIGNATURE + FLOWSIG_MAX_LINKS * (1 + FLOWSIG_MAX_NODE_LEN))
/* Of a message in shares: those that are needed, and all up to the last. */
#define FLOWSIG_MAX_CODED	(12 << 10)
#define FLOWSIG_MAX_SHARE_BYTES	(48 << 10)
/* Short, since a second preimage would only deny service. */
#define FLOWSIG_SHARE_NODE_LEN	10

/* What an announcement fixes. Constant once it is filled in. */
struct flowsig_session {
	u8 hash[FLOWSIG_HASH_LEN];	/* starts with the session id */
	const struct flowsig_scheme *scheme;
	struct flowsig_key *key;
	u64 not_before;
	u64 not_after;
	u16 degree;
	struct flowsig_pattern pattern;
	bool unbound;
	bool wide;	/* no digest is cut short */
	bool blake3;	/* a payload's BLAKE3 digest stands for it */
};

/* The ways to hash a datagram. Every combination is one. */
#define FLOWSIG_FORM_UNBOUND	1
#define FLOWSIG_FORM_BLAKE3	2
#define FLOWSIG_FORMS		4

static inline unsigned int flowsig_form_of(const struct flowsig_session *session)
{
	return (session->unbound ? FLOWSIG_FORM_UNBOUND : 0) |
	       (session->blake3 ? FLOWSIG_FORM_BLAKE3 : 0);
}

static inline size_t flowsig_node_len(const struct flowsig_session *session)
{
	return session->wide ? FLOWSIG_MAX_NODE_LEN : FLOWSIG_NODE_LEN;
}

/* Working memory for one call into the core; nothing in it outlives the call. */
struct flowsig_scratch {
	struct flowsig_signature_scratch signature;
	struct flowsig_sha_batch hashes;
	struct flowsig_blake3_batch payload_hashes;
	u8 payloads[FLOWSIG_MAX_BLOCK_SIZE][FLOWSIG_HASH_LEN];
	union {
		u8 nodes[(2 * FLOWSIG_MAX_BLOCK_SIZE + FLOWSIG_MAX_LEVELS) * FLOWSIG_MAX_NODE_LEN];
		u8 digests[FLOWSIG_MAX_BLOCK_SIZE][FLOWSIG_HASH_LEN];
		struct {
			struct flowsig_waiter *waiters[FLOWSIG_MAX_DEFERRED_BLOCK];
			u8 digests[FLOWSIG_MAX_DEFERRED_BLOCK][FLOWSIG_HASH_LEN];
			u8 randomizers[FLOWSIG_MAX_DEFERRED_BLOCK * FLOWSIG_SALT_LEN];
			u8 tree[2 * FLOWSIG_MAX_DEFERRED_BLOCK + 8][FLOWSIG_SHARE_NODE_LEN];
			u8 shares[FLOWSIG_MAX_SHARE_BYTES];
		} deferred;
	};
	u8 seal[FLOWSIG_MAX_SEAL];
	u8 proof[FLOWSIG_MAX_PROOF];
};

/* A packet of a block. The host embeds this in its own record of the packet. */
struct flowsig_outgoing {
	struct flowsig_outgoing *next;
	struct flowsig_datagram datagram;
};

/* Where a scheme puts what is to be sent, in order. The host copies the bytes. */
struct flowsig_sink {
	/* Hands @packet back for good. With @len 0 it leaves untouched. */
	void (*packet)(struct flowsig_sink *sink, struct flowsig_outgoing *packet,
		       const u8 *proof, size_t len);
	/* A control message, to leave @delay nanoseconds from now. */
	void (*control)(struct flowsig_sink *sink, const u8 *message, size_t len, u64 delay);
};

/* A stream at its sender. The host zeroes it, and serialises all calls on it. */
struct flowsig_sender {
	u32 stream;
	u64 sequence;	/* the next to be used */
	/* If not 0, when to call flowsig_sender_wake(); on the batches' @clock. */
	u64 wake_at;
	u64 blocks;	/* signatures made */
	struct flowsig_open_block *open;
	struct flowsig_outbox *outbox;
};

/* Packets that are to leave now: a closed block, or for some graphs part of one. */
struct flowsig_batch {
	const struct flowsig_session *session;
	struct flowsig_outgoing *first;
	unsigned int count;
	unsigned int copies;	/* of each control message that packets depend on */
	u64 now;		/* the time that is signed */
	/* Only graphs read these five. */
	u64 clock;		/* for pacing; not 0 */
	unsigned int block_size;
	u64 period;
	u64 deadline;		/* one period after the first of the packets came */
	size_t room;		/* for the payload of a control packet */
	struct flowsig_sink *sink;
	struct flowsig_scratch *scratch;
};

struct flowsig_claim;
struct flowsig_prehash;
struct flowsig_prehashes;
struct flowsig_receiver;

struct flowsig_scheme {
	enum flowsig_kind kind;
	const char *name;
	bool prompt;	/* packets are verified as they arrive, which timed signatures need */
	unsigned int max_block;
	unsigned int min_degree;
	unsigned int max_degree;
	const struct flowsig_graph *graph;	/* NULL for most */

	/* For a scheme that is not prompt: whether it can follow a pattern. */
	bool (*takes)(const struct flowsig_pattern *pattern);
	/* The longest proof in a block of @count packets. */
	size_t (*proof_len)(const struct flowsig_session *session, unsigned int count);
	/*
	 * Passes every packet of the batch to its sink, or returns an error and
	 * passes none. After -EAGAIN the host tries again with the same packets.
	 */
	int (*sign)(struct flowsig_sender *sender, const struct flowsig_batch *batch);

	/* See flowsig_claim_check() and flowsig_claim_accept(), which wrap these. */
	bool (*parse)(struct flowsig_claim *claim);
	enum flowsig_counter (*check)(struct flowsig_claim *claim,
				      struct flowsig_receiver *receiver);
	/* Optional. */
	void (*remember)(struct flowsig_claim *claim, struct flowsig_receiver *receiver);
	/*
	 * Optional, for one that hashes more than the datagram's digest. Adds the packet's
	 * next hash to the lanes, or returns false if its check is likely to need no more.
	 */
	bool (*prehash)(struct flowsig_prehashes *all, struct flowsig_prehash *packet,
			struct flowsig_sha_batch *hashes);
};

extern const struct flowsig_scheme flowsig_tree, flowsig_star, flowsig_each, flowsig_manifest;
extern const struct flowsig_scheme flowsig_saida, flowsig_emss, flowsig_augchain, flowsig_piggyback;

/* Each returns NULL if there is no such scheme. */
const struct flowsig_scheme *flowsig_scheme_by_kind(unsigned int kind);
const struct flowsig_scheme *flowsig_scheme_by_name(const char *name);

static inline bool flowsig_scheme_takes_degree(const struct flowsig_scheme *scheme,
					       unsigned int degree)
{
	return degree >= scheme->min_degree && degree <= scheme->max_degree;
}

static inline bool flowsig_scheme_takes_signature(const struct flowsig_scheme *scheme,
						  const struct flowsig_signature *signature)
{
	return scheme->prompt || !signature->timed;
}

bool flowsig_scheme_takes_pattern(const struct flowsig_scheme *scheme,
				  const struct flowsig_pattern *pattern);
/* How many packets the host gathers for one batch, at most. */
unsigned int flowsig_session_hold(const struct flowsig_session *session, unsigned int block_size);

/*
 * A graph's block stays open after its packets have left. This gives the hash of
 * the session that it awaits a signature from, or NULL.
 */
const u8 *flowsig_sender_owes(const struct flowsig_sender *sender);
/*
 * These take a batch with no packets. The first signs the open block, or gives it
 * up if the batch has another session or none. The last is a sender's last call.
 */
void flowsig_sender_close(struct flowsig_sender *sender, const struct flowsig_batch *batch);
void flowsig_sender_wake(struct flowsig_sender *sender, const struct flowsig_batch *batch);
void flowsig_sender_finish(struct flowsig_sender *sender, const struct flowsig_batch *batch);

/* For the schemes. */

/* Both are for the block that @sender is about to number. */
struct flowsig_header flowsig_batch_header_of(enum flowsig_kind kind,
					      const struct flowsig_sender *sender,
					      const struct flowsig_batch *batch);
void flowsig_batch_header(u8 *to, enum flowsig_kind kind, const struct flowsig_sender *sender,
			  const struct flowsig_batch *batch);
/* Signs @fields and @root, and on success gives the block its sequence numbers. */
int flowsig_batch_sign(u8 *signature, struct flowsig_sender *sender,
		       const struct flowsig_batch *batch, const u8 *fields, size_t fields_len,
		       const u8 *root, size_t root_len);
int flowsig_batch_sign_digest(u8 *signature, struct flowsig_sender *sender,
			      const struct flowsig_batch *batch, const u8 digest[FLOWSIG_HASH_LEN]);
/* Fills in the signature of a manifest or seal of @len bytes, counted from its header. */
int flowsig_message_sign(u8 *message, size_t len, size_t signature_at,
			 const struct flowsig_endpoints *ends, struct flowsig_sender *sender,
			 const struct flowsig_batch *batch);
void flowsig_block_digest(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_session *session,
			  const u8 *fields, size_t fields_len, const u8 *root, size_t root_len);

#define FLOWSIG_BINDING_LEN (sizeof(struct flowsig_endpoints) + 2)

/* Writes the endpoints and the length, as they precede a payload in a hash. */
void flowsig_binding_write(u8 *to, const struct flowsig_datagram *datagram, bool unbound);
void flowsig_datagram_digest(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_datagram *datagram,
			     unsigned int form);
/* The same in lanes. @payload is the payload's BLAKE3 digest, which only that form reads. */
void flowsig_datagram_digest_add(struct flowsig_sha_batch *hashes, u8 out[FLOWSIG_HASH_LEN],
				 const struct flowsig_datagram *datagram, unsigned int form,
				 const u8 *payload);
/* The same for every packet of a batch. */
void flowsig_batch_digests(u8 digests[][FLOWSIG_HASH_LEN], const struct flowsig_batch *batch);

/* For other hashes that end in a payload: by itself, or in lanes as flowsig_sha_add() does. */
void flowsig_payload_hash(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_hash_prefix *prefix,
			  const u8 *head, size_t head_len, const struct flowsig_datagram *datagram,
			  bool blake3);
static inline u8 *flowsig_payload_add(struct flowsig_sha_batch *hashes, u8 *out, size_t head_len,
				      const struct flowsig_datagram *datagram, bool blake3,
				      const u8 *payload)
{
	return flowsig_sha_add(hashes, out, head_len, blake3 ? payload : datagram->payload,
			       blake3 ? FLOWSIG_HASH_LEN : datagram->len);
}

extern const u32 flowsig_payload_key[8];
/* Under BLAKE3, fills in the scratch's @payloads. */
void flowsig_batch_hash_payloads(const struct flowsig_batch *batch);

/* The prefix of every salted hash in the block whose proofs start with @header. */
void flowsig_context_write(u8 to[FLOWSIG_HASH_BLOCK], enum flowsig_domain domain, const u8 *header,
			   const u8 salt[FLOWSIG_SALT_LEN]);
void flowsig_context_init(struct flowsig_hash_prefix *context, enum flowsig_domain domain,
			  const u8 *header, const u8 salt[FLOWSIG_SALT_LEN]);

#endif
