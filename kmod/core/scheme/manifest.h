/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Manifests: signed lists of the digests of untouched packets. A session of any
 * scheme may send them, so receivers take them as control messages rather than
 * through the session's scheme.
 */
#ifndef FLOWSIG_CORE_SCHEME_MANIFEST_H
#define FLOWSIG_CORE_SCHEME_MANIFEST_H

#include "receiver.h"

#define FLOWSIG_MANIFEST_SPACING	(4 * NSEC_PER_MSEC)	/* between copies */
#define FLOWSIG_MANIFEST_TRIES		64	/* blocks that one search may try */

/* How many packets a manifest of at most @room bytes lists. Too little room still gives some. */
unsigned int flowsig_manifest_capacity(const struct flowsig_session *session, size_t room);

/* Counted from its header. */
size_t flowsig_manifest_len(const struct flowsig_session *session, unsigned int count);
/* Writes and signs the manifest of the batch's datagrams, given their @digests and any's @ends. */
int flowsig_manifest_write(u8 *to, struct flowsig_sender *sender, const struct flowsig_batch *batch,
			   const struct flowsig_endpoints *ends, u8 digests[][FLOWSIG_HASH_LEN]);
/* The same, into the sink with all its copies. The batch's packets may have left. */
int flowsig_manifest_send(struct flowsig_sender *sender, const struct flowsig_batch *batch,
			  const struct flowsig_endpoints *ends, u8 digests[][FLOWSIG_HASH_LEN]);

/* The port of the packets that a control message lists, if it is long enough for a manifest. */
bool flowsig_manifest_port(u16 *port, const u8 *message, size_t len);

/* For flowsig_message_check() and flowsig_message_accept(). */
enum flowsig_counter flowsig_manifest_check(struct flowsig_claim *claim,
					    struct flowsig_receiver *receiver);
enum flowsig_counter flowsig_manifest_accept(struct flowsig_claim *claim,
					     struct flowsig_receiver *receiver);
/* Whether a cached manifest has a datagram at @index. */
bool flowsig_manifest_has(const struct flowsig_block *block, const struct flowsig_session *session,
			  unsigned int index, const u8 digest[FLOWSIG_HASH_LEN]);

/* The entries of one manifest for which a packet has been seen. All zero has none. */
struct flowsig_matches {
	unsigned int count;
	u8 bits[FLOWSIG_MAX_BLOCK_SIZE / 8];
};

/* Whether the manifest just checked has a datagram anywhere. Adds one such entry to @matches. */
bool flowsig_manifest_lists(const struct flowsig_claim *claim, const u8 digest[FLOWSIG_HASH_LEN],
			    struct flowsig_matches *matches);

/* An untouched packet in search of its entry. */
struct flowsig_search {
	const struct flowsig_session *session;
	struct flowsig_terms terms;
	const u8 *digest;	/* from flowsig_datagram_digest() */
	const u64 *block;	/* if not NULL, the first guess */
	unsigned int tries;	/* left; shared by all the receivers that are asked */
	unsigned int streams;	/* left, for the caller to count */

	/* Results, if it is verified. */
	u64 sequence;
	u64 time;
	bool first_of_block;
	s64 lost;
};

/*
 * Uses up the packet's entry if it is in one of the few likely blocks, at no cost
 * in tries. Ask every receiver this first, so that none can starve another.
 */
bool flowsig_manifest_guess(struct flowsig_search *search, struct flowsig_receiver *receiver);
/*
 * Uses up the packet's entry if there is one. Any other verdict is what the
 * packet is unless a manifest that lists it is still to come.
 */
enum flowsig_counter flowsig_manifest_search(struct flowsig_search *search,
					     struct flowsig_receiver *receiver);

#endif
