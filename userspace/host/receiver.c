// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "host/receiver.h"

#define CACHE_BYTES (64 << 20)

struct stream_entry {
	struct flowsig_rx_stream stream;	/* starts with its key */
	struct list_head link;
	struct path *path;			/* NULL until its first manifest */
};

struct path {
	struct flowsig_path key;
	struct list_head entries;		/* the one with the latest manifest first */
};

#define for_each_shard(q, host) \
	for (struct flowsig_rxq *q = (host)->shards; q < (host)->shards + FLOWSIG_RX_SHARDS; q++)

static struct flowsig_rx_host *host_of(struct flowsig_rx_env *env)
{
	return container_of(env, struct flowsig_rx_host, env);
}

struct flowsig_session_entry *flowsig_host_session(struct flowsig_rx_env *env, const u8 *id)
{
	return host_of(env)->ops->session(host_of(env), id);
}

void flowsig_host_session_used(struct flowsig_rx_env *env, struct flowsig_session_entry *session,
			       const u8 source[16])
{
	struct flowsig_rx_host *host = host_of(env);

	host->signatures++;
	if (host->ops->session_used)
		host->ops->session_used(host, session);
}

const struct flowsig_rx_policy *flowsig_host_policy(struct flowsig_rx_env *env, const u8 group[16],
						    u16 port)
{
	struct flowsig_rx_host *host = host_of(env);

	return !host->ops->covers || host->ops->covers(host, group, port) ? host->policy : NULL;
}

struct flowsig_rx_stream *flowsig_host_stream_get(struct flowsig_rx_env *env,
						  const struct flowsig_stream_key *key, bool create)
{
	struct flowsig_rx_host *host = host_of(env);
	struct stream_entry *entry;

	entry = create ? flowsig_map_get(&host->streams, key) : flowsig_map_find(&host->streams,
										 key);
	host->streams_refused += create && !entry;
	if (!entry)
		return NULL;
	if (!entry->stream.receiver.cache.budget) {
		flowsig_receiver_init(&entry->stream.receiver, &host->budget);
		entry->stream.used = env->now.monotonic;
	}
	return &entry->stream;
}

void flowsig_host_stream_set_path(struct flowsig_rx_env *env, struct flowsig_rx_stream *stream,
				  const struct flowsig_path *key)
{
	struct stream_entry *entry = container_of(stream, struct stream_entry, stream);
	struct path *path = flowsig_map_get(&host_of(env)->paths, key);

	if (!path)
		return;
	if (!path->entries.next)
		INIT_LIST_HEAD(&path->entries);
	if (entry->path)
		list_del(&entry->link);
	list_add(&entry->link, &path->entries);
	entry->path = path;
}

struct flowsig_rx_stream *flowsig_host_stream_next(struct flowsig_rx_env *env,
						   const struct flowsig_path *key,
						   struct flowsig_rx_stream *after)
{
	struct stream_entry *entry = after ? container_of(after, struct stream_entry, stream) :
					     NULL;
	struct path *path = entry ? entry->path : flowsig_map_find(&host_of(env)->paths, key);
	struct list_head *next;

	if (!path)
		return NULL;
	next = entry ? entry->link.next : path->entries.next;
	return next == &path->entries ? NULL : &list_entry(next, struct stream_entry, link)->stream;
}

struct flowsig_rx_packet *flowsig_host_hold(struct flowsig_rx_env *env,
					    const struct flowsig_rx_packet *packet)
{
	return host_of(env)->ops->hold(host_of(env), packet);
}

struct flowsig_intake *flowsig_host_intake_get(struct flowsig_rx_env *env)
{
	return host_of(env)->intake;
}

/* With one thread there is nothing to lend, and with one flow nothing to select again. */

bool flowsig_host_reopen(struct flowsig_rx_env *env, struct flowsig_rx_packet *packet)
{
	return true;
}

void flowsig_host_key_get(struct flowsig_session_entry *session)
{
}

void flowsig_host_key_put(struct flowsig_session_entry *session)
{
}

void flowsig_host_stream_put(struct flowsig_rx_stream *stream)
{
}

void flowsig_host_intake_put(struct flowsig_rx_env *env)
{
}

/* It has no secret, so that the same packets always get the same verdicts. */
static struct flowsig_rxq *shard_of(struct flowsig_rx_host *host,
				    const struct flowsig_rx_packet *packet)
{
	u32 hash = get_unaligned_be32(packet->datagram.ends.group + 12) * 0x9e3779b1;

	return &host->shards[(hash >> 16) % FLOWSIG_RX_SHARDS];
}

static void timer_set(struct flowsig_rx_host *host, struct flowsig_rxq *q)
{
	struct flowsig_timer *timer = &host->shard_timers[q - host->shards];
	u64 due = flowsig_rxq_deadline(q);

	if (timer->due != U64_MAX)
		list_del(&timer->link);
	timer->due = U64_MAX;
	if (due != U64_MAX)
		flowsig_timers_add(&host->timers, timer, due);
	host->deadline = flowsig_timers_deadline(&host->timers);
}

static void drain(struct flowsig_rx_host *host, struct flowsig_rxq *q)
{
	struct flowsig_rx_packet *packet, *next;

	while ((packet = flowsig_rxq_pop(q, &host->env)))
		host->ops->decided(host, packet, true);
	list_for_each_entry_safe(packet, next, &host->env.given_up, link)
		host->ops->decided(host, packet, true);
	INIT_LIST_HEAD(&host->env.given_up);
	timer_set(host, q);
}

void flowsig_rx_host_advance(struct flowsig_rx_host *host, const struct flowsig_time *now)
{
	struct flowsig_timer *timer;

	while ((timer = flowsig_timers_pop(&host->timers, now->monotonic))) {
		struct flowsig_rxq *q = &host->shards[timer - host->shard_timers];
		u64 at = max_t(u64, timer->due, host->env.now.monotonic);
		u64 early = now->monotonic - at;

		timer->due = U64_MAX;
		host->env.now = (struct flowsig_time){ at, now->wall - early, now->raw - early };
		flowsig_rxq_tick(q, &host->env);
		drain(host, q);
	}
	host->env.now = *now;
}

void flowsig_rx_host_push(struct flowsig_rx_host *host, struct flowsig_rx_packet *packet,
			  bool control)
{
	struct flowsig_rxq *q = shard_of(host, packet);

	packet->policy = control ? NULL : host->policy;
	packet->arrival = host->env.now;
	if (!flowsig_rxq_push(q, &host->env, packet))
		host->ops->decided(host, packet, false);
	drain(host, q);
}

void flowsig_rx_host_session_ready(struct flowsig_rx_host *host,
				   struct flowsig_session_entry *session)
{
	session->generation = ++host->env.generation;
	session->serial = session->serial ?: session->generation;
	for_each_shard(q, host)
		if (flowsig_rxq_has_waiting(q))
			drain(host, q);
}

void flowsig_rx_host_hurry(struct flowsig_rx_host *host)
{
	u64 now = host->env.now.monotonic;

	for_each_shard(q, host) {
		while (!list_empty(&q->queue) || q->pacers.bytes) {
			host->env.now.monotonic = max_t(u64, host->env.now.monotonic,
							flowsig_rxq_deadline(q));
			flowsig_rxq_tick(q, &host->env);
			drain(host, q);
		}
		host->env.now.monotonic = now;
	}
}

void flowsig_rx_host_give_up(struct flowsig_rx_host *host, struct flowsig_rx_packet *packet)
{
	if (packet) {
		struct flowsig_rxq *q = shard_of(host, packet);

		flowsig_rxq_give_up(q, &host->env, packet);
		drain(host, q);
		return;
	}
	for_each_shard(q, host) {
		if (flowsig_rxq_is_idle(q) && !q->pacers.count)
			continue;
		flowsig_rxq_flush(q, &host->env);
		drain(host, q);
	}
}

struct sweep {
	struct flowsig_rx_host *host;
	bool (*forget)(struct flowsig_rx_host *host, const struct flowsig_rx_stream *stream);
};

static bool stream_ends(void *item, void *context)
{
	const struct sweep *sweep = context;
	struct flowsig_rx_host *host = sweep->host;
	struct stream_entry *entry = item;

	if (!flowsig_rx_stream_is_idle(&entry->stream, host->env.now.monotonic,
				       host->flows.tolerance) ||
	    !sweep->forget(host, &entry->stream))
		return false;
	flowsig_receiver_uninit(&entry->stream.receiver);
	if (entry->path)
		list_del(&entry->link);
	return true;
}

static bool path_ends(void *item, void *context)
{
	return list_empty(&((struct path *)item)->entries);
}

void flowsig_rx_host_sweep(struct flowsig_rx_host *host,
			   bool (*forget)(struct flowsig_rx_host *host,
					  const struct flowsig_rx_stream *stream))
{
	flowsig_map_sweep(&host->streams, stream_ends, &(struct sweep){ host, forget });
	flowsig_map_sweep(&host->paths, path_ends, NULL);
}

static void tables_init(struct flowsig_rx_host *host)
{
	host->streams = FLOWSIG_MAP(struct flowsig_rx_stream, FLOWSIG_MAX_STREAMS);
	host->streams.item_len = sizeof(struct stream_entry);
	host->paths = FLOWSIG_MAP(struct path, FLOWSIG_MAX_STREAMS);
}

void flowsig_rx_host_init(struct flowsig_rx_host *host, const struct flowsig_rx_ops *ops,
			  const struct flowsig_rx_policy *policy,
			  const struct flowsig_rx_limits *limits, struct flowsig_workspace *work)
{
	memset(host, 0, offsetof(struct flowsig_rx_host, shards));
	host->env =
		(struct flowsig_rx_env){ .limits = limits, .flows = &host->flows, .work = work };
	INIT_LIST_HEAD(&host->env.given_up);
	host->ops = ops;
	host->policy = policy;
	host->deadline = U64_MAX;
	host->flows.tolerance = policy->tolerance;
	host->flows.has_unbound = policy->unbound;
	host->budget.limit = CACHE_BYTES;
	host->budget.reserve = CACHE_BYTES / 2;
	tables_init(host);
	flowsig_timers_init(&host->timers);
	for_each_shard(q, host) {
		flowsig_rxq_init(q, &host->held_bytes);
		host->shard_timers[q - host->shards].due = U64_MAX;
	}
}

void flowsig_rx_host_uninit(struct flowsig_rx_host *host)
{
	flowsig_rx_host_give_up(host, NULL);
	for (size_t i = 0; i < host->streams.count; i++)
		flowsig_receiver_uninit(
			&((struct stream_entry *)host->streams.items[i])->stream.receiver);
	flowsig_map_uninit(&host->streams);
	flowsig_map_uninit(&host->paths);
	tables_init(host);
}
