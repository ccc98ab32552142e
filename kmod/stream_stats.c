// SPDX-License-Identifier: GPL-2.0
#include <linux/siphash.h>
#include <linux/slab.h>

#include "stream_stats.h"

/* Anyone can make up streams that fail, so those get only a part of the table. */
#define MAX_ON_TRIAL	(FLOWSIG_MAX_COUNTED_STREAMS / 16)
/* A stream that has passed stays, so that its silence shows, until the table is this full. */
#define CROWDED		(FLOWSIG_MAX_COUNTED_STREAMS * 3 / 4)
#define IDLE_TIME	(150 * HZ)

struct flowsig_stream_stats_table {
	hsiphash_key_t secret;
	spinlock_t lock;	/* covers changes to the rest */
	unsigned int count;
	unsigned int on_trial;
	u64 serial;
	struct list_head list;
	struct hlist_head buckets[FLOWSIG_MAX_COUNTED_STREAMS];
};

static struct flowsig_stream_stats *find(struct hlist_head *bucket,
					 const struct flowsig_stream_stats_key *key)
{
	struct flowsig_stream_stats *stats;

	hlist_for_each_entry_rcu(stats, bucket, by_key)
		if (flowsig_key_equal(&stats->key, key, sizeof(*key)))
			return stats;
	return NULL;
}

static bool has_room(const struct flowsig_stream_stats_table *table, bool passes)
{
	return READ_ONCE(table->count) < FLOWSIG_MAX_COUNTED_STREAMS &&
	       (passes || READ_ONCE(table->on_trial) < MAX_ON_TRIAL);
}

static struct flowsig_stream_stats *add(struct flowsig_stream_stats_table *table,
					struct hlist_head *bucket,
					const struct flowsig_stream_stats_key *key, bool passes)
{
	struct flowsig_stream_stats *stats;

	if (!has_room(table, passes))
		return NULL;
	stats = kzalloc(sizeof(*stats), GFP_ATOMIC | __GFP_NOWARN | __GFP_ACCOUNT);
	if (!stats)
		return NULL;
	stats->key = *key;
	stats->serial = ++table->serial;
	stats->first = get_jiffies_64();
	stats->on_trial = !passes;
	WRITE_ONCE(table->on_trial, table->on_trial + !passes);
	WRITE_ONCE(table->count, table->count + 1);
	list_add_tail_rcu(&stats->link, &table->list);
	hlist_add_head_rcu(&stats->by_key, bucket);
	return stats;
}

struct flowsig_stream_stats *flowsig_stream_stats_add(struct flowsig_net *fn,
						      const struct flowsig_net_flow *flow,
						      const struct flowsig_endpoints *ends,
						      int ifindex, enum flowsig_counter outcome,
						      unsigned int packets)
{
	bool passes = outcome == FLOWSIG_SIGNED || outcome == FLOWSIG_VERIFIED;
	struct flowsig_stream_stats_table *table = fn->stream_stats;
	struct flowsig_stream_stats_key key;
	struct flowsig_stream_stats *stats;
	struct hlist_head *bucket;

	memset(&key, 0, sizeof(key));
	memcpy(key.source, ends->source, sizeof(key.source));
	memcpy(key.group, ends->group, sizeof(key.group));
	key.flow = flow;
	key.ifindex = ifindex;
	key.port = get_unaligned_be16(ends->port);
	bucket = &table->buckets[hsiphash(&key, sizeof(key), &table->secret) %
				 ARRAY_SIZE(table->buckets)];
	stats = find(bucket, &key);
	if (!stats && has_room(table, passes)) {
		spin_lock(&table->lock);
		stats = find(bucket, &key) ?: add(table, bucket, &key, passes);
		spin_unlock(&table->lock);
	}
	if (!stats) {
		flowsig_net_add(fn, FLOWSIG_NET_UNCOUNTED, packets);
		return NULL;
	}
	atomic64_add(packets, &stats->count[outcome]);
	if (passes || outcome == FLOWSIG_UNSIGNED_FROM) {
		WRITE_ONCE(stats->passed, get_jiffies_64());
	} else {
		WRITE_ONCE(stats->failure, outcome);
		WRITE_ONCE(stats->failed, get_jiffies_64());
	}
	return stats;
}

struct list_head *flowsig_stream_stats_list(struct flowsig_net *fn)
{
	lockdep_assert_held(&fn->lock);
	return &fn->stream_stats->list;
}

static void delete(struct flowsig_stream_stats_table *table, struct flowsig_stream_stats *stats)
{
	WRITE_ONCE(table->on_trial, table->on_trial - stats->on_trial);
	WRITE_ONCE(table->count, table->count - 1);
	hlist_del_rcu(&stats->by_key);
	list_del_rcu(&stats->link);
	kfree_rcu(stats, rcu);
}

void flowsig_stream_stats_forget(struct flowsig_net *fn, const struct flowsig_net_flow *flow)
{
	struct flowsig_stream_stats_table *table = fn->stream_stats;
	struct flowsig_stream_stats *stats, *next;

	spin_lock_bh(&table->lock);
	list_for_each_entry_safe(stats, next, &table->list, link)
		if (stats->key.flow == flow || !stats->key.flow)
			delete(table, stats);
	spin_unlock_bh(&table->lock);
}

bool flowsig_stream_stats_sweep(struct flowsig_net *fn)
{
	struct flowsig_stream_stats_table *table = fn->stream_stats;
	struct flowsig_stream_stats *stats, *next;
	u64 now = get_jiffies_64();

	spin_lock_bh(&table->lock);
	list_for_each_entry_safe(stats, next, &table->list, link) {
		u64 last = max3(stats->first, READ_ONCE(stats->passed), READ_ONCE(stats->failed));

		if (stats->on_trial && (atomic64_read(&stats->count[FLOWSIG_SIGNED]) ||
					atomic64_read(&stats->count[FLOWSIG_VERIFIED]))) {
			stats->on_trial = false;
			WRITE_ONCE(table->on_trial, table->on_trial - 1);
		}
		if (now > last + IDLE_TIME && (stats->on_trial || table->count > CROWDED))
			delete(table, stats);
	}
	spin_unlock_bh(&table->lock);
	return READ_ONCE(table->count);
}

int flowsig_stream_stats_init(struct flowsig_net *fn)
{
	struct flowsig_stream_stats_table *table = kvzalloc(sizeof(*table), GFP_KERNEL_ACCOUNT);

	if (!table)
		return -ENOMEM;
	get_random_bytes(&table->secret, sizeof(table->secret));
	spin_lock_init(&table->lock);
	INIT_LIST_HEAD(&table->list);
	fn->stream_stats = table;
	return 0;
}

/* The flows are gone, and their streams with them. */
void flowsig_stream_stats_uninit(struct flowsig_net *fn)
{
	flowsig_stream_stats_forget(fn, NULL);
	kvfree(fn->stream_stats);
}
