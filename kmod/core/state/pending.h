/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * An index of packets that wait for later ones, by digest or by the root of their
 * shares. The host holds and limits the packets, and serialises every call. A
 * pending index delivers nothing: it only says when to verify a packet again.
 */
#ifndef FLOWSIG_CORE_STATE_PENDING_H
#define FLOWSIG_CORE_STATE_PENDING_H

#include "../base/pattern.h"
#include "../base/wire.h"

#define FLOWSIG_PENDING_BITS 7
/* A block may stay open for the longest period, and its seal be repeated for another. */
#define FLOWSIG_PROOF_WAIT (2250 * NSEC_PER_MSEC)

/* Only packets of one block that came the same way help each other. Unbound, the source is zero. */
struct flowsig_scope {
	u8 source[16];
	u8 group[16];
	u8 block[FLOWSIG_BLOCK_NAME_LEN];
	int ifindex;
};

/* What a pending packet is known by, and what it could do for others. */
struct flowsig_wait_key {
	u8 name[FLOWSIG_HASH_LEN];
	struct flowsig_scope scope;
	u8 index;
	u8 needed;	/* shares; 0 if it carries links */
	u8 first_share;
	u16 share_len;
	u16 len;	/* of the links or shares, which end its proof */
};

struct flowsig_waiter {
	struct flowsig_waiter *next;
	struct flowsig_waiter **link;	/* NULL once it has left the index */
	void *owner;
	struct flowsig_wait_key wait_key;
	u8 digest[FLOWSIG_HASH_LEN];	/* of its datagram, to spare a second hash */
	u8 form;			/* of that */
	u8 bytes[];
};

struct flowsig_pending_index {
	u64 secrets[2 + sizeof(struct flowsig_scope) / 4];
	struct flowsig_waiter *released;
	struct flowsig_waiter *buckets[1 << FLOWSIG_PENDING_BITS];
};

void flowsig_pending_init(struct flowsig_pending_index *pending);

/*
 * The caller fills in all but the key. Returns -ENOMEM, or -EEXIST and the one that waits
 * already.
 */
int flowsig_pending_add(struct flowsig_pending_index *pending,
			const struct flowsig_wait_key *wait_key, struct flowsig_waiter **waiter);
/* Takes NULL too. */
void flowsig_waiter_free(struct flowsig_waiter *waiter);

static inline size_t flowsig_waiter_size(const struct flowsig_waiter *waiter)
{
	return sizeof(*waiter) + waiter->wait_key.len;
}

/* One that has been released is never entered again, so no packet can go round for ever. */
static inline bool flowsig_waiter_is_released(const struct flowsig_waiter *waiter)
{
	return !waiter->link;
}

/* The owner of the next waiter released, or NULL. Take them all after a gather or an accept. */
void *flowsig_pending_next(struct flowsig_pending_index *pending);

/* For the schemes. */

/* The next after @after (NULL: the first) that has the name and scope of @wait_key. */
struct flowsig_waiter *flowsig_pending_find(struct flowsig_pending_index *pending,
					    const struct flowsig_wait_key *wait_key,
					    struct flowsig_waiter *after);
/* Releases those of @count that are not NULL, in that order. */
void flowsig_pending_release(struct flowsig_pending_index *pending, struct flowsig_waiter **waiters,
			     unsigned int count);
/*
 * Releases all that hold shares of a block, whatever their roots, in order of index.
 * @by_index is working memory, with a place for each packet of the largest block.
 */
void flowsig_pending_release_shares(struct flowsig_pending_index *pending,
				    const struct flowsig_scope *scope,
				    struct flowsig_waiter **by_index);

#endif
