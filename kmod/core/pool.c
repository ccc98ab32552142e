// SPDX-License-Identifier: GPL-2.0
#include "receiver.h"

void flowsig_pool_init(struct flowsig_pool *pool)
{
	memset(pool, 0, sizeof(*pool));
	flowsig_random(&pool->secret, sizeof(pool->secret));
	pool->secret |= 1;
}

/* Names are hashes, but a forger could try payloads until they shared a bucket. */
static struct flowsig_waiter **bucket_of(struct flowsig_pool *pool, const u8 *name)
{
	return &pool->buckets[get_unaligned_be64(name) * pool->secret >> (64 - FLOWSIG_POOL_BITS)];
}

struct flowsig_waiter *flowsig_pool_find(struct flowsig_pool *pool,
					 const struct flowsig_ticket *ticket,
					 struct flowsig_waiter *after)
{
	struct flowsig_waiter *waiter = after ? after->next : *bucket_of(pool, ticket->name);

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
	struct flowsig_waiter *waiter = NULL, **bucket = bucket_of(pool, ticket->name);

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

void *flowsig_pool_next(struct flowsig_pool *pool)
{
	struct flowsig_waiter *waiter = pool->released;

	if (!waiter)
		return NULL;
	pool->released = waiter->next;
	return waiter->owner;
}
