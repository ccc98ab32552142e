// SPDX-License-Identifier: GPL-2.0
#include "../scheme/receiver.h"

void flowsig_pool_init(struct flowsig_pool *pool)
{
	memset(pool, 0, sizeof(*pool));
	flowsig_random(pool->secrets, sizeof(pool->secrets));
}

/*
 * Names are hashes, but a forger could try payloads until they shared a bucket,
 * or send one name from many sources.
 */
static struct flowsig_waiter **bucket_of(struct flowsig_pool *pool,
					 const struct flowsig_ticket *ticket)
{
	const u8 *scope = (const u8 *)&ticket->scope;
	u64 sum = pool->secrets[0] * get_unaligned_be32(ticket->name) +
		  pool->secrets[1] * get_unaligned_be32(ticket->name + 4);

	for (size_t i = 2; i < ARRAY_SIZE(pool->secrets); i++, scope += 4)
		sum += pool->secrets[i] * get_unaligned_be32(scope);
	return &pool->buckets[sum >> (64 - FLOWSIG_POOL_BITS)];
}

struct flowsig_waiter *flowsig_pool_find(struct flowsig_pool *pool,
					 const struct flowsig_ticket *ticket,
					 struct flowsig_waiter *after)
{
	struct flowsig_waiter *waiter = after ? after->next : *bucket_of(pool, ticket);

	for (; waiter; waiter = waiter->next)
		if (flowsig_node_equal(waiter->ticket.name, ticket->name, sizeof(ticket->name)) &&
		    !memcmp(&waiter->ticket.scope, &ticket->scope, sizeof(ticket->scope)))
			break;
	return waiter;
}

int flowsig_pool_add(struct flowsig_pool *pool, const struct flowsig_claim *claim, void *owner,
		     struct flowsig_waiter **out)
{
	const struct flowsig_ticket *ticket = &claim->ticket;
	struct flowsig_waiter *waiter = NULL, **bucket = bucket_of(pool, ticket);

	while ((waiter = flowsig_pool_find(pool, ticket, waiter)))
		if (waiter->ticket.index == ticket->index)
			return -EEXIST;
	waiter = flowsig_alloc(sizeof(*waiter) + ticket->len);
	if (!waiter)
		return -ENOMEM;
	waiter->owner = owner;
	waiter->ticket = *ticket;
	waiter->unbound = claim->session->unbound;
	memcpy(waiter->digest, claim->digest, sizeof(waiter->digest));
	memcpy(waiter->bytes, claim->proof + claim->proof_len - ticket->len, ticket->len);

	waiter->next = *bucket;
	if (waiter->next)
		waiter->next->link = &waiter->next;
	waiter->link = bucket;
	*bucket = waiter;
	*out = waiter;
	return 0;
}

static void leave_index(struct flowsig_waiter *waiter)
{
	*waiter->link = waiter->next;
	if (waiter->next)
		waiter->next->link = waiter->link;
	waiter->link = NULL;
}

void flowsig_waiter_free(struct flowsig_waiter *waiter)
{
	if (!waiter)
		return;
	if (waiter->link)
		leave_index(waiter);
	flowsig_free(waiter);
}

void flowsig_pool_release(struct flowsig_pool *pool, struct flowsig_waiter **waiters,
			  unsigned int count)
{
	while (count--) {
		struct flowsig_waiter *waiter = waiters[count];

		if (!waiter)
			continue;
		leave_index(waiter);
		waiter->next = pool->released;
		pool->released = waiter;
	}
}

/* This visits every waiter, but only once for each block that the sender has signed. */
void flowsig_pool_release_shares(struct flowsig_pool *pool, const struct flowsig_claim *claim)
{
	struct flowsig_waiter **by_index = claim->scratch->deferred.waiters, *waiter, *next;
	struct flowsig_scope scope = flowsig_claim_scope(claim);

	memset(by_index, 0, sizeof(claim->scratch->deferred.waiters));
	for (size_t i = 0; i < ARRAY_SIZE(pool->buckets); i++) {
		for (waiter = pool->buckets[i]; waiter; waiter = next) {
			next = waiter->next;
			if (!waiter->ticket.needed ||
			    memcmp(&waiter->ticket.scope, &scope, sizeof(scope)))
				continue;
			leave_index(waiter);
			waiter->next = by_index[waiter->ticket.index];
			by_index[waiter->ticket.index] = waiter;
		}
	}
	for (unsigned int i = FLOWSIG_MAX_DEFERRED_BLOCK; i--;) {
		for (waiter = by_index[i]; waiter; waiter = next) {
			next = waiter->next;
			waiter->next = pool->released;
			pool->released = waiter;
		}
	}
}

void *flowsig_pool_next(struct flowsig_pool *pool)
{
	struct flowsig_waiter *waiter = pool->released;

	if (!waiter)
		return NULL;
	pool->released = waiter->next;
	return waiter->owner;
}
