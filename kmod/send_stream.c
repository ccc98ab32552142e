// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "send_stream.h"

#define IDLE_TIME (10ULL * NSEC_PER_SEC)

static struct flowsig_send_stream *find(struct hlist_head *bucket,
					const struct flowsig_send_key *key)
{
	struct flowsig_send_stream *stream;

	hlist_for_each_entry_rcu(stream, bucket, by_key)
		if (!memcmp(&stream->key, key, sizeof(*key)))
			return stream;
	return NULL;
}

static struct flowsig_send_stream *create(struct flowsig_net *fn, struct hlist_head *bucket,
					  const struct flowsig_send_key *key)
{
	struct flowsig_send_table *table = fn->senders;
	struct flowsig_send_stream *stream;

	lockdep_assert_held(&table->lock);
	if (table->count >= FLOWSIG_MAX_STREAMS) {
		flowsig_net_count(fn, FLOWSIG_NET_STREAM_LIMIT);
		return NULL;
	}
	stream = kzalloc(sizeof(*stream), GFP_ATOMIC | __GFP_NOWARN);
	if (!stream)
		return NULL;
	stream->key = *key;
	/* Streams live for IDLE_TIME at least, so a number takes a month to come round. */
	stream->sender.stream = table->next_number++;
	stream->last_packet = ktime_get_ns();
	stream->armed_for = U64_MAX;
	spin_lock_init(&stream->lock);
	INIT_LIST_HEAD(&stream->open);
	INIT_LIST_HEAD(&stream->ready);
	INIT_LIST_HEAD(&stream->later);
	hrtimer_setup(&stream->timer, flowsig_send_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);

	list_add_tail(&stream->link, &table->streams);
	hlist_add_head_rcu(&stream->by_key, bucket);
	table->count++;
	flowsig_net_count(fn, FLOWSIG_NET_SIGN_STREAMS);
	return stream;
}

static bool enter(struct flowsig_send_stream *stream)
{
	spin_lock(&stream->lock);
	if (stream->closed) {
		spin_unlock(&stream->lock);
		return false;
	}
	/* Sparse cannot follow a lock that a return value reports. */
	__release(&stream->lock);
	return true;
}

struct flowsig_send_stream *flowsig_send_stream_lock(struct flowsig_net *fn,
						     const struct flowsig_send_key *key)
{
	struct flowsig_send_table *table = fn->senders;
	u64 hash = siphash(key, sizeof(*key), &table->secret);
	struct hlist_head *bucket = &table->buckets[hash % ARRAY_SIZE(table->buckets)];
	struct flowsig_send_stream *stream = find(bucket, key);

	if (stream && enter(stream))
		return stream;
	/* Streams are closed and unlinked in one step under this lock. */
	spin_lock(&table->lock);
	stream = find(bucket, key) ?: create(fn, bucket, key);
	if (stream && !enter(stream))
		stream = NULL;
	spin_unlock(&table->lock);
	return stream;
}

static bool close_if_idle(struct flowsig_send_stream *stream, u64 now)
{
	if ((s64)(now - READ_ONCE(stream->last_packet)) < (s64)IDLE_TIME)
		return false;
	spin_lock(&stream->lock);
	stream->closed = !stream->bytes && !stream->transmitting && !stream->model;
	spin_unlock(&stream->lock);
	return stream->closed;
}

static bool close_if_of(struct flowsig_send_stream *stream, const struct flowsig_net_flow *flow)
{
	if (flow && stream->key.flow != flow)
		return false;
	spin_lock(&stream->lock);
	stream->closed = true;
	spin_unlock(&stream->lock);
	return true;
}

/*
 * A closed stream never arms its timer again, so cancelling it is final. A hook
 * may still be looking at the stream, but only to see that it is closed.
 */
static void reap(struct flowsig_net *fn, bool idle, const struct flowsig_net_flow *flow)
{
	struct flowsig_send_table *table = fn->senders;
	struct flowsig_send_stream *stream, *next;
	u64 now = ktime_get_ns();
	LIST_HEAD(closed);

	lockdep_assert_held(&fn->lock);
	spin_lock_bh(&table->lock);
	list_for_each_entry_safe(stream, next, &table->streams, link) {
		if (idle ? close_if_idle(stream, now) : close_if_of(stream, flow)) {
			hlist_del_rcu(&stream->by_key);
			list_move_tail(&stream->link, &closed);
			table->count--;
		}
	}
	spin_unlock_bh(&table->lock);

	list_for_each_entry_safe(stream, next, &closed, link) {
		hrtimer_cancel(&stream->timer);
		flowsig_send_finish(stream);
		flowsig_net_add(fn, FLOWSIG_NET_SIGN_STREAMS, -1);
		kfree_rcu(stream, rcu);
		cond_resched();
	}
}

bool flowsig_send_table_sweep(struct flowsig_net *fn)
{
	reap(fn, true, NULL);
	return READ_ONCE(fn->senders->count);
}

void flowsig_send_table_close(struct flowsig_net *fn, const struct flowsig_net_flow *flow)
{
	reap(fn, false, flow);
}

int flowsig_send_table_init(struct flowsig_net *fn)
{
	struct flowsig_send_table *table = kvzalloc(sizeof(*table), GFP_KERNEL);

	if (!table)
		return -ENOMEM;
	if (percpu_counter_init(&table->bytes, 0, GFP_KERNEL)) {
		kvfree(table);
		return -ENOMEM;
	}
	get_random_bytes(&table->secret, sizeof(table->secret));
	spin_lock_init(&table->lock);
	INIT_LIST_HEAD(&table->streams);
	fn->senders = table;
	return 0;
}

void flowsig_send_table_uninit(struct flowsig_net *fn)
{
	percpu_counter_destroy(&fn->senders->bytes);
	kvfree(fn->senders);
}
