// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "pending.h"

void flowsig_pending_init(struct flowsig_pending_index *pending)
{
	memset(pending, 0, sizeof(*pending));
	flowsig_random(pending->secrets, sizeof(pending->secrets));
}

/*
 * Names are hashes, but a forger could try payloads until they shared a bucket,
 * or send one name from many sources.
 */
static struct flowsig_waiter **bucket_of(struct flowsig_pending_index *pending,
					 const struct flowsig_wait_key *wait_key)
{
	const u8 *scope = (const u8 *)&wait_key->scope;
	u64 sum = pending->secrets[0] * get_unaligned_be32(wait_key->name) +
		  pending->secrets[1] * get_unaligned_be32(wait_key->name + 4);

	for (size_t i = 2; i < ARRAY_SIZE(pending->secrets); i++, scope += 4)
		sum += pending->secrets[i] * get_unaligned_be32(scope);
	return &pending->buckets[sum >> (64 - FLOWSIG_PENDING_BITS)];
}

struct flowsig_waiter *flowsig_pending_find(struct flowsig_pending_index *pending,
					    const struct flowsig_wait_key *wait_key,
					    struct flowsig_waiter *after)
{
	struct flowsig_waiter *waiter = after ? after->next : *bucket_of(pending, wait_key);

	for (; waiter; waiter = waiter->next)
		if (flowsig_node_equal(waiter->wait_key.name, wait_key->name,
				       sizeof(wait_key->name)) &&
		    !memcmp(&waiter->wait_key.scope, &wait_key->scope, sizeof(wait_key->scope)))
			break;
	return waiter;
}

int flowsig_pending_add(struct flowsig_pending_index *pending,
			const struct flowsig_wait_key *wait_key, struct flowsig_waiter **out)
{
	struct flowsig_waiter *waiter = NULL, **bucket = bucket_of(pending, wait_key);

	while ((waiter = flowsig_pending_find(pending, wait_key, waiter))) {
		if (waiter->wait_key.index == wait_key->index) {
			*out = waiter;
			return -EEXIST;
		}
	}
	waiter = flowsig_alloc(sizeof(*waiter) + wait_key->len);
	if (!waiter)
		return -ENOMEM;
	waiter->wait_key = *wait_key;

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

void flowsig_pending_release(struct flowsig_pending_index *pending, struct flowsig_waiter **waiters,
			     unsigned int count)
{
	while (count--) {
		struct flowsig_waiter *waiter = waiters[count];

		if (!waiter)
			continue;
		leave_index(waiter);
		waiter->next = pending->released;
		pending->released = waiter;
	}
}

/* This visits every waiter, but only once for each block that the sender has signed. */
void flowsig_pending_release_shares(struct flowsig_pending_index *pending,
				    const struct flowsig_scope *scope,
				    struct flowsig_waiter **by_index)
{
	struct flowsig_waiter *waiter, *next;

	memset(by_index, 0, FLOWSIG_MAX_DEFERRED_BLOCK * sizeof(*by_index));
	for (size_t i = 0; i < ARRAY_SIZE(pending->buckets); i++) {
		for (waiter = pending->buckets[i]; waiter; waiter = next) {
			next = waiter->next;
			if (!waiter->wait_key.needed ||
			    memcmp(&waiter->wait_key.scope, scope, sizeof(*scope)))
				continue;
			leave_index(waiter);
			waiter->next = by_index[waiter->wait_key.index];
			by_index[waiter->wait_key.index] = waiter;
		}
	}
	for (unsigned int i = FLOWSIG_MAX_DEFERRED_BLOCK; i--;) {
		for (waiter = by_index[i]; waiter; waiter = next) {
			next = waiter->next;
			waiter->next = pending->released;
			pending->released = waiter;
		}
	}
}

void *flowsig_pending_next(struct flowsig_pending_index *pending)
{
	struct flowsig_waiter *waiter = pending->released;

	if (!waiter)
		return NULL;
	pending->released = waiter->next;
	return waiter->owner;
}
