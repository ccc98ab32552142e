// SPDX-License-Identifier: GPL-2.0
#include <linux/siphash.h>
#include <linux/slab.h>

#include "rx_stream.h"
#include "selector.h"
#include "session.h"

#define CACHE_BYTES (256 << 20)

struct entry {
	struct hlist_node by_key;
	struct hlist_node by_path;	/* from its first manifest on */
	struct flowsig_path path;
	struct list_head link;
	struct rcu_head rcu;

	spinlock_t lock;	/* covers the rest, but for the key */
	bool closed;
	struct flowsig_rx_stream stream;
};

struct flowsig_rx_table {
	struct flowsig_budget budget;
	siphash_key_t secret;
	spinlock_t lock;	/* covers changes to the rest */
	unsigned int count;
	struct list_head entries;
	struct hlist_head buckets[FLOWSIG_MAX_STREAMS / 2];
	struct hlist_head paths[FLOWSIG_MAX_STREAMS / 2];
};

static struct entry *entry_of(struct flowsig_rx_stream *stream)
{
	return container_of(stream, struct entry, stream);
}

static struct entry *find(struct hlist_head *bucket, const struct flowsig_stream_key *key)
{
	struct entry *entry;

	hlist_for_each_entry_rcu(entry, bucket, by_key)
		if (!memcmp(&entry->stream.key, key, sizeof(*key)))
			return entry;
	return NULL;
}

static struct entry *add(struct flowsig_rx_env *env, struct hlist_head *bucket,
			 const struct flowsig_stream_key *key)
{
	struct flowsig_net *fn = flowsig_rx_net(env);
	struct flowsig_rx_table *table = fn->receivers;
	struct entry *entry;

	lockdep_assert_held(&table->lock);
	if (table->count >= FLOWSIG_MAX_STREAMS) {
		flowsig_net_count(fn, FLOWSIG_NET_STREAM_LIMIT);
		return NULL;
	}
	entry = kzalloc(sizeof(*entry), GFP_ATOMIC | __GFP_NOWARN | __GFP_ACCOUNT);
	if (!entry)
		return NULL;
	entry->stream.key = *key;
	entry->stream.used = env->now.monotonic;
	spin_lock_init(&entry->lock);
	flowsig_receiver_init(&entry->stream.receiver, &table->budget);

	list_add_tail(&entry->link, &table->entries);
	hlist_add_head_rcu(&entry->by_key, bucket);
	table->count++;
	flowsig_net_count(fn, FLOWSIG_NET_VERIFY_STREAMS);
	return entry;
}

/* Returns the stream locked, or NULL. Sparse cannot follow a lock that is lent. */
static struct flowsig_rx_stream *lend(struct entry *entry)
{
	if (!entry)
		return NULL;
	spin_lock(&entry->lock);
	if (entry->closed) {
		spin_unlock(&entry->lock);
		return NULL;
	}
	__release(&entry->lock);
	return &entry->stream;
}

void flowsig_host_stream_put(struct flowsig_rx_stream *stream)
{
	struct entry *entry = entry_of(stream);

	__acquire(&entry->lock);
	spin_unlock(&entry->lock);
}

struct flowsig_rx_stream *flowsig_host_stream_get(struct flowsig_rx_env *env,
						  const struct flowsig_stream_key *key, bool create)
{
	struct flowsig_rx_table *table = flowsig_rx_net(env)->receivers;
	u64 hash = siphash(key, sizeof(*key), &table->secret);
	struct hlist_head *bucket = &table->buckets[hash % ARRAY_SIZE(table->buckets)];
	struct flowsig_rx_stream *stream;

	if (!create)
		return lend(find(bucket, key));
	/* Streams are closed and unlinked in one step under this lock. */
	spin_lock(&table->lock);
	stream = lend(find(bucket, key) ?: add(env, bucket, key));
	spin_unlock(&table->lock);
	return stream;
}

static struct hlist_head *path_bucket(struct flowsig_rx_table *table,
				      const struct flowsig_path *path)
{
	return &table->paths[siphash(path, sizeof(*path), &table->secret) %
			     ARRAY_SIZE(table->paths)];
}

void flowsig_host_stream_set_path(struct flowsig_rx_env *env, struct flowsig_rx_stream *stream,
				  const struct flowsig_path *path)
{
	struct flowsig_rx_table *table = flowsig_rx_net(env)->receivers;
	struct entry *entry = entry_of(stream);

	if (!hlist_unhashed_lockless(&entry->by_path))
		return;
	spin_lock(&table->lock);
	if (!entry->closed && hlist_unhashed(&entry->by_path)) {
		entry->path = *path;
		hlist_add_head_rcu(&entry->by_path, path_bucket(table, path));
	}
	spin_unlock(&table->lock);
}

struct flowsig_rx_stream *flowsig_host_stream_next(struct flowsig_rx_env *env,
						   const struct flowsig_path *path,
						   struct flowsig_rx_stream *after)
{
	struct flowsig_rx_table *table = flowsig_rx_net(env)->receivers;
	struct hlist_node *node;
	struct entry *entry;

	if (after)
		node = rcu_dereference(hlist_next_rcu(&entry_of(after)->by_path));
	else
		node = rcu_dereference(hlist_first_rcu(path_bucket(table, path)));
	entry = hlist_entry_safe(node, struct entry, by_path);
	hlist_for_each_entry_from_rcu(entry, by_path)
		if (!memcmp(&entry->path, path, sizeof(*path)) && lend(entry))
			return &entry->stream;
	return NULL;
}

/* Returns whether it is now closed. At the table's @end, every stream is idle. */
static bool close_if_idle(struct flowsig_net *fn, struct entry *entry, bool end, u64 now,
			  u64 tolerance)
{
	struct flowsig_rx_stream *stream = &entry->stream;

	if (!end && !flowsig_rx_stream_is_idle(stream, now, tolerance))
		return false;
	spin_lock(&entry->lock);
	if (end ||
	    (flowsig_rx_stream_is_idle(stream, now, tolerance) &&
	     flowsig_sessions_forget(fn, stream))) {
		flowsig_receiver_uninit(&stream->receiver);
		entry->closed = true;
	}
	spin_unlock(&entry->lock);
	return entry->closed;
}

static void evict_idle(struct flowsig_net *fn, bool end, u64 tolerance)
{
	struct flowsig_rx_table *table = fn->receivers;
	u64 now = ktime_get_ns();
	struct entry *entry, *next;

	spin_lock_bh(&table->lock);
	list_for_each_entry_safe(entry, next, &table->entries, link) {
		if (!close_if_idle(fn, entry, end, now, tolerance))
			continue;
		hlist_del_rcu(&entry->by_key);
		hlist_del_init_rcu(&entry->by_path);
		list_del(&entry->link);
		table->count--;
		flowsig_net_add(fn, FLOWSIG_NET_VERIFY_STREAMS, -1);
		kfree_rcu(entry, rcu);
	}
	spin_unlock_bh(&table->lock);
}

bool flowsig_rx_table_sweep(struct flowsig_net *fn)
{
	evict_idle(fn, false, flowsig_selector_flows(fn)->tolerance);
	return READ_ONCE(fn->receivers->count);
}

s64 flowsig_rx_table_cached(struct flowsig_net *fn)
{
	return atomic64_read(&fn->receivers->budget.used);
}

int flowsig_rx_table_init(struct flowsig_net *fn)
{
	struct flowsig_rx_table *table = kvzalloc(sizeof(*table), GFP_KERNEL_ACCOUNT);

	if (!table)
		return -ENOMEM;
	table->budget.limit = CACHE_BYTES;
	table->budget.reserve = CACHE_BYTES / 2;
	get_random_bytes(&table->secret, sizeof(table->secret));
	spin_lock_init(&table->lock);
	INIT_LIST_HEAD(&table->entries);
	fn->receivers = table;
	return 0;
}

void flowsig_rx_table_uninit(struct flowsig_net *fn)
{
	evict_idle(fn, true, 0);
	kvfree(fn->receivers);
}
