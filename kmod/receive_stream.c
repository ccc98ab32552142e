// SPDX-License-Identifier: GPL-2.0
#include <linux/siphash.h>
#include <linux/slab.h>

#include "receive_stream.h"
#include "selector.h"
#include "watermark.h"

#define CACHE_BYTES (256 << 20)
/* Covers a packet that read the clock just before the sweep did. */
#define EVICTION_MARGIN NSEC_PER_SEC

struct flowsig_receive_table {
	struct flowsig_budget budget;
	struct flowsig_watermarks watermarks;
	siphash_key_t secret;
	spinlock_t lock;	/* covers changes to the rest */
	unsigned int count;
	struct list_head streams;
	struct hlist_head buckets[FLOWSIG_MAX_STREAMS / 2];
	struct hlist_head paths[FLOWSIG_MAX_STREAMS / 2];
};

static struct flowsig_receive_stream *find(struct hlist_head *bucket,
					   const struct flowsig_receive_key *key)
{
	struct flowsig_receive_stream *stream;

	hlist_for_each_entry_rcu(stream, bucket, by_key)
		if (!memcmp(&stream->key, key, sizeof(*key)))
			return stream;
	return NULL;
}

static struct flowsig_receive_stream *add(struct flowsig_net *fn, struct hlist_head *bucket,
					  const struct flowsig_receive_key *key)
{
	struct flowsig_receive_table *table = fn->receivers;
	struct flowsig_receive_stream *stream;

	lockdep_assert_held(&table->lock);
	if (table->count >= FLOWSIG_MAX_STREAMS) {
		flowsig_net_count(fn, FLOWSIG_NET_STREAM_LIMIT);
		return NULL;
	}
	stream = kzalloc(sizeof(*stream), GFP_ATOMIC | __GFP_NOWARN);
	if (!stream)
		return NULL;
	stream->key = *key;
	stream->used = jiffies;
	spin_lock_init(&stream->lock);
	flowsig_receiver_init(&stream->receiver, &table->budget);

	list_add_tail(&stream->link, &table->streams);
	hlist_add_head_rcu(&stream->by_key, bucket);
	table->count++;
	flowsig_net_count(fn, FLOWSIG_NET_VERIFY_STREAMS);
	return stream;
}

bool flowsig_receive_stream_enter(struct flowsig_receive_stream *stream,
				  const struct flowsig_net_session *session)
{
	spin_lock(&stream->lock);
	if (stream->closed) {
		spin_unlock(&stream->lock);
		return false;
	}
	/* What another session of the same id verified proves nothing about this one. */
	if (stream->session_serial != session->serial) {
		flowsig_cache_clear(&stream->receiver.cache);
		stream->session_serial = session->serial;
	}
	__release(&stream->lock);	/* see flowsig_receive_stream_unlock() */
	return true;
}

struct flowsig_receive_stream *flowsig_receive_stream_lock(struct flowsig_net *fn,
							   const struct flowsig_receive_key *key,
							   const struct flowsig_net_session *session,
							   bool create)
{
	struct flowsig_receive_table *table = fn->receivers;
	u64 hash = siphash(key, sizeof(*key), &table->secret);
	struct hlist_head *bucket = &table->buckets[hash % ARRAY_SIZE(table->buckets)];
	struct flowsig_receive_stream *stream;

	if (!create) {
		stream = find(bucket, key);
		return stream && flowsig_receive_stream_enter(stream, session) ? stream : NULL;
	}
	/* Streams are closed and unlinked in one step under this lock. */
	spin_lock(&table->lock);
	stream = find(bucket, key) ?: add(fn, bucket, key);
	if (stream && !flowsig_receive_stream_enter(stream, session))
		stream = NULL;
	spin_unlock(&table->lock);
	return stream;
}

static struct hlist_head *path_bucket(struct flowsig_receive_table *table,
				      const struct flowsig_path *path)
{
	return &table->paths[siphash(path, sizeof(*path), &table->secret) % ARRAY_SIZE(table->paths)];
}

void flowsig_receive_stream_set_path(struct flowsig_net *fn, struct flowsig_receive_stream *stream,
				     const struct flowsig_path *path)
{
	struct flowsig_receive_table *table = fn->receivers;

	if (!hlist_unhashed_lockless(&stream->by_path))
		return;
	spin_lock(&table->lock);
	if (!stream->closed && hlist_unhashed(&stream->by_path)) {
		stream->path = *path;
		hlist_add_head_rcu(&stream->by_path, path_bucket(table, path));
	}
	spin_unlock(&table->lock);
}

struct flowsig_receive_stream *flowsig_receive_stream_next(struct flowsig_net *fn,
							   const struct flowsig_path *path,
							   struct flowsig_receive_stream *stream)
{
	struct hlist_node *node;

	if (stream)
		node = rcu_dereference(hlist_next_rcu(&stream->by_path));
	else
		node = rcu_dereference(hlist_first_rcu(path_bucket(fn->receivers, path)));
	stream = hlist_entry_safe(node, struct flowsig_receive_stream, by_path);
	hlist_for_each_entry_from_rcu(stream, by_path)
		if (!memcmp(&stream->path, path, sizeof(*path)))
			break;
	return stream;
}

static bool is_idle(const struct flowsig_receive_stream *stream, unsigned long idle_time)
{
	return time_is_before_eq_jiffies(READ_ONCE(stream->used) + idle_time);
}

/* Should the clock be set back, the session still refuses what its window held. */
static bool keep_watermark(struct flowsig_net *fn, const struct flowsig_receive_stream *stream)
{
	struct flowsig_net_session *session = flowsig_session_find(fn, stream->key.session);
	u64 newest = stream->receiver.newest;

	if (session && newest > session->forgotten)
		WRITE_ONCE(session->forgotten, newest);
	return flowsig_watermark_raise(&fn->receivers->watermarks, stream->key.session, newest);
}

/* Returns whether the stream is now closed. An @idle_time of 0 is for the table's end. */
static bool close_if_idle(struct flowsig_net *fn, struct flowsig_receive_stream *stream,
			  unsigned long idle_time)
{
	if (idle_time && !is_idle(stream, idle_time))
		return false;
	spin_lock(&stream->lock);
	if (!idle_time || (is_idle(stream, idle_time) && keep_watermark(fn, stream))) {
		flowsig_receiver_uninit(&stream->receiver);
		stream->closed = true;
	}
	spin_unlock(&stream->lock);
	return stream->closed;
}

static void evict_idle(struct flowsig_net *fn, unsigned long idle_time)
{
	struct flowsig_receive_table *table = fn->receivers;
	struct flowsig_receive_stream *stream, *next;

	spin_lock_bh(&table->lock);
	list_for_each_entry_safe(stream, next, &table->streams, link) {
		if (!close_if_idle(fn, stream, idle_time))
			continue;
		hlist_del_rcu(&stream->by_key);
		hlist_del_init_rcu(&stream->by_path);
		list_del(&stream->link);
		table->count--;
		flowsig_net_add(fn, FLOWSIG_NET_VERIFY_STREAMS, -1);
		kfree_rcu(stream, rcu);
	}
	spin_unlock_bh(&table->lock);
}

/*
 * The last packet was dated at most one tolerance ahead, so after two it is
 * stale, whichever clock its session is judged by.
 */
bool flowsig_receive_table_sweep(struct flowsig_net *fn)
{
	evict_idle(fn, nsecs_to_jiffies(2 * flowsig_selector_tolerance(fn) + EVICTION_MARGIN));
	return READ_ONCE(fn->receivers->count);
}

u64 flowsig_receive_table_forgotten(struct flowsig_net *fn, const u8 *id)
{
	lockdep_assert_held(&fn->lock);
	return flowsig_watermark_of(&fn->receivers->watermarks, id);
}

s64 flowsig_receive_table_cached(struct flowsig_net *fn)
{
	return atomic64_read(&fn->receivers->budget.used);
}

int flowsig_receive_table_init(struct flowsig_net *fn)
{
	struct flowsig_receive_table *table = kvzalloc(sizeof(*table), GFP_KERNEL);

	if (!table)
		return -ENOMEM;
	table->budget.limit = CACHE_BYTES;
	table->budget.reserve = CACHE_BYTES / 2;
	get_random_bytes(&table->secret, sizeof(table->secret));
	spin_lock_init(&table->lock);
	INIT_LIST_HEAD(&table->streams);
	flowsig_watermarks_init(&table->watermarks);
	fn->receivers = table;
	return 0;
}

void flowsig_receive_table_uninit(struct flowsig_net *fn)
{
	evict_idle(fn, 0);
	flowsig_watermarks_uninit(&fn->receivers->watermarks);
	kvfree(fn->receivers);
}
