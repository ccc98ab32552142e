// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "tx_stream.h"

static struct flowsig_tx_stream *find(struct hlist_head *bucket,
				      const struct flowsig_tx_key *key)
{
	struct flowsig_tx_stream *stream;

	hlist_for_each_entry_rcu(stream, bucket, by_key)
		if (!memcmp(&stream->key, key, sizeof(*key)))
			return stream;
	return NULL;
}

static struct flowsig_tx_stream *create(struct flowsig_net_flow *flow, struct hlist_head *bucket,
					const struct flowsig_tx_key *key,
					enum hrtimer_restart (*on_timer)(struct hrtimer *))
{
	struct flowsig_net *fn = flow->fn;
	struct flowsig_tx_table *table = fn->senders;
	struct flowsig_tx_stream *stream;

	lockdep_assert_held(&table->lock);
	if (table->count >= FLOWSIG_MAX_STREAMS) {
		flowsig_net_count(fn, FLOWSIG_NET_STREAM_LIMIT);
		return NULL;
	}
	stream = kzalloc(sizeof(*stream), GFP_ATOMIC | __GFP_NOWARN | __GFP_ACCOUNT);
	if (!stream)
		return NULL;
	stream->key = *key;
	stream->flow = flow;
	/* Streams live for 10 seconds at least, so a number takes a month to come round. */
	flowsig_tx_init(&stream->tx, table->next_number++, ktime_get_ns());
	stream->armed_for = U64_MAX;
	spin_lock_init(&stream->lock);
	INIT_LIST_HEAD(&stream->ready);
	hrtimer_setup(&stream->timer, on_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);

	list_add_tail(&stream->link, &table->streams);
	hlist_add_head_rcu(&stream->by_key, bucket);
	table->count++;
	flowsig_net_count(fn, FLOWSIG_NET_SIGN_STREAMS);
	return stream;
}

static bool enter(struct flowsig_tx_stream *stream)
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

struct flowsig_tx_stream *flowsig_tx_stream_lock(struct flowsig_net_flow *flow,
						 const struct flowsig_tx_key *key,
						 enum hrtimer_restart (*on_timer)(struct hrtimer *))
{
	struct flowsig_tx_table *table = flow->fn->senders;
	u64 hash = siphash(key, sizeof(*key), &table->secret);
	struct hlist_head *bucket = &table->buckets[hash % ARRAY_SIZE(table->buckets)];
	struct flowsig_tx_stream *stream = find(bucket, key);

	if (stream && enter(stream))
		return stream;
	/* Streams are closed and unlinked in one step under this lock. */
	spin_lock(&table->lock);
	stream = find(bucket, key) ?: create(flow, bucket, key, on_timer);
	if (stream && !enter(stream))
		stream = NULL;
	spin_unlock(&table->lock);
	return stream;
}

static bool close_if_idle(struct flowsig_tx_stream *stream, u64 now, size_t streams)
{
	if (!flowsig_tx_is_idle(&stream->tx, now, streams))
		return false;
	spin_lock(&stream->lock);
	stream->closed = !stream->tx.bytes && !stream->transmitting;
	spin_unlock(&stream->lock);
	return stream->closed;
}

static bool close_if_of(struct flowsig_tx_stream *stream, const struct flowsig_net_flow *flow)
{
	if (flow && READ_ONCE(stream->flow) != flow)
		return false;
	spin_lock(&stream->lock);
	stream->closed = !flow || stream->flow == flow;
	spin_unlock(&stream->lock);
	return stream->closed;
}

void flowsig_tx_table_close(struct flowsig_net *fn, bool idle, const struct flowsig_net_flow *flow,
			    struct list_head *closed)
{
	struct flowsig_tx_table *table = fn->senders;
	struct flowsig_tx_stream *stream, *next;
	u64 now = ktime_get_ns();

	lockdep_assert_held(&fn->lock);
	spin_lock_bh(&table->lock);
	list_for_each_entry_safe(stream, next, &table->streams, link) {
		if (idle ? close_if_idle(stream, now, table->count) : close_if_of(stream, flow)) {
			hlist_del_rcu(&stream->by_key);
			list_move_tail(&stream->link, closed);
			table->count--;
		}
	}
	spin_unlock_bh(&table->lock);
}

int flowsig_tx_table_init(struct flowsig_net *fn)
{
	struct flowsig_tx_table *table = kvzalloc(sizeof(*table), GFP_KERNEL_ACCOUNT);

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

void flowsig_tx_table_uninit(struct flowsig_net *fn)
{
	percpu_counter_destroy(&fn->senders->bytes);
	kvfree(fn->senders);
}
