// SPDX-License-Identifier: GPL-2.0
#include <linux/hashtable.h>
#include <linux/slab.h>

#include "selector.h"
#include "session.h"
#include "session_key.h"
#include "watermark.h"

/* fn->lock covers all of it. */
struct flowsig_net_sessions {
	struct list_head live;
	struct list_head retired;	/* unpublished, but readers may remain */
	struct flowsig_keys keys;
	unsigned int verifying;
	u64 serial;
	atomic64_t generation;
	struct flowsig_watermarks watermarks;
	struct flowsig_net_subjects subjects;
	/* Only trusted identities choose ids, and those only by trial. */
	DECLARE_HASHTABLE(by_id, 12);
};

/* What an entry points at. */
struct kept_bound {
	struct flowsig_bound bound;
	struct rcu_head rcu;
};

struct kept_batch {
	struct flowsig_control_batch batch;
	struct rcu_head rcu;
	u8 messages[];
};

#define locked(fn, pointer) rcu_dereference_protected(pointer, lockdep_is_held(&(fn)->lock))

static void free_retired(struct flowsig_net_sessions *sessions)
{
	struct flowsig_net_session *session, *next;

	if (list_empty(&sessions->retired))
		return;
	synchronize_rcu_expedited();
	list_for_each_entry_safe(session, next, &sessions->retired, link) {
		if (session->entry.subject) {
			session->entry.subject->sessions--;
			session->entry.subject->timed_bytes -= session->entry.core.key->size;
		}
		flowsig_session_key_put(&sessions->keys, session);
		kvfree(session->entry.batch);
		kfree(session->entry.bound);
		kfree(session);
	}
	INIT_LIST_HEAD(&sessions->retired);
}

u64 flowsig_sessions_generation(struct flowsig_net *fn)
{
	return atomic64_read_acquire(&fn->sessions->generation);
}

struct list_head *flowsig_sessions_list(struct flowsig_net *fn)
{
	lockdep_assert_held(&fn->lock);
	return &fn->sessions->live;
}

struct flowsig_net_subjects *flowsig_sessions_subjects(struct flowsig_net *fn)
{
	lockdep_assert_held(&fn->lock);
	return &fn->sessions->subjects;
}

static struct flowsig_net_session *find(struct flowsig_net *fn, const u8 *id)
{
	struct flowsig_net_session *session;

	hash_for_each_possible_rcu(fn->sessions->by_id, session, by_id, get_unaligned_be64(id),
				   lockdep_is_held(&fn->lock))
		if (!memcmp(session->entry.params.hash, id, FLOWSIG_SESSION_ID_LEN))
			return session;
	return NULL;
}

struct flowsig_net_session *flowsig_session_by_hash(struct flowsig_net *fn, const u8 *hash,
						    enum flowsig_direction direction)
{
	struct flowsig_net_session *session;

	lockdep_assert_held(&fn->lock);
	if (!fn->prepared)
		return NULL;
	list_for_each_entry(session, &fn->sessions->live, link)
		if (!session->flow == (direction == FLOWSIG_VERIFY) &&
		    !memcmp(session->entry.params.hash, hash, FLOWSIG_HASH_LEN))
			return session;
	return NULL;
}

static struct flowsig_net_session *session_of(struct flowsig_session_entry *entry)
{
	return container_of(entry, struct flowsig_net_session, entry);
}

/* Whether the raw clock that it rests on has stood still, or been cloned. */
static bool is_void(const struct flowsig_net_session *session)
{
	return (session->entry.synced || session->entry.timed) &&
	       !flowsig_clock_generation_is_current(session->clock_generation);
}

static struct flowsig_session_entry *if_usable(struct flowsig_net_session *session)
{
	return session && !is_void(session) ? &session->entry : NULL;
}

struct flowsig_session_entry *flowsig_host_session(struct flowsig_rx_env *env, const u8 *id)
{
	return if_usable(find(flowsig_rx_net(env), id));
}

void flowsig_host_session_used(struct flowsig_rx_env *env, struct flowsig_session_entry *entry,
			       const u8 source[16])
{
	struct flowsig_net_session *session = session_of(entry);

	WRITE_ONCE(session->used, env->now.monotonic);
	WRITE_ONCE(session->has_verified, true);
	/* It is only ever shown, and a change that this misses is seen with the next block. */
	if (!data_race(memcmp(session->source, source, sizeof(session->source))))
		return;
	spin_lock(&session->source_lock);
	memcpy(session->source, source, sizeof(session->source));
	spin_unlock(&session->source_lock);
}

/* Sparse cannot follow a lock that is lent. */
void flowsig_host_key_get(struct flowsig_session_entry *entry)
{
	spin_lock(&session_of(entry)->key_lock);
	__release(&session_of(entry)->key_lock);
}

void flowsig_host_key_put(struct flowsig_session_entry *entry)
{
	__acquire(&session_of(entry)->key_lock);
	spin_unlock(&session_of(entry)->key_lock);
}

bool flowsig_sessions_forget(struct flowsig_net *fn, const struct flowsig_rx_stream *stream)
{
	struct flowsig_net_session *session = find(fn, stream->key.session);

	lockdep_assert_held(&fn->lock);
	if (session)
		flowsig_rx_stream_forget(stream, &session->entry);
	return flowsig_watermark_raise(&fn->sessions->watermarks, stream->key.session,
				       stream->receiver.newest);
}

void flowsig_sessions_of(struct flowsig_net_flow *flow, struct flowsig_session_entry **session,
			 struct flowsig_session_entry **successor)
{
	*successor = if_usable(rcu_dereference_check(flow->successor,
						     lockdep_is_held(&flow->fn->lock)));
	/* Pairs with promote(): a successor that is no longer here is in its new place. */
	smp_rmb();
	*session =
		if_usable(rcu_dereference_check(flow->session, lockdep_is_held(&flow->fn->lock)));
}

bool flowsig_session_signs(const struct flowsig_net_session *session)
{
	const struct flowsig_time now = flowsig_time_now(true);
	struct flowsig_session_entry *present, *successor;

	flowsig_sessions_of(session->flow, &present, &successor);
	return flowsig_session_pick(present, successor, &now) == &session->entry;
}

static void replace(struct flowsig_net *fn, struct flowsig_net_session __rcu **place,
		    struct flowsig_net_session *session)
{
	struct flowsig_net_session *old = locked(fn, *place);

	rcu_assign_pointer(*place, session);
	if (old)
		list_move(&old->link, &fn->sessions->retired);
}

/* Whether a stream may have a graph's block open that only the outgoing session can sign. */
static bool may_owe_seals(const struct flowsig_net_flow *flow,
			  const struct flowsig_net_session *successor)
{
	const struct flowsig_net_session *session = locked(flow->fn, flow->session);

	return session && session->entry.core.scheme->graph &&
	       ktime_get_ns() < successor->entry.starts + FLOWSIG_SEALING_TIME;
}

static bool has_ended(const struct flowsig_net_session *session)
{
	const struct flowsig_time now = flowsig_time_now(true);

	return is_void(session) || ktime_get_boottime_ns() > session->ends ||
	       flowsig_session_signing_time(&session->entry, &now) >
		       session->entry.params.not_after;
}

/* Retires what @flow will not sign with again, so that its secret can be wiped. */
static void promote(struct flowsig_net_flow *flow, bool at_once)
{
	struct flowsig_net *fn = flow->fn;
	struct flowsig_net_session *successor = locked(fn, flow->successor);
	struct flowsig_net_session *session = locked(fn, flow->session);

	if (session && has_ended(session))
		replace(fn, &flow->session, NULL);
	if (successor && has_ended(successor)) {
		replace(fn, &flow->successor, NULL);
		return;
	}
	if (successor && !at_once && may_owe_seals(flow, successor) &&
	    flowsig_session_signs(successor))
		return;
	if (successor && (flowsig_session_signs(successor) || !locked(fn, flow->session))) {
		replace(fn, &flow->session, successor);
		/* Pairs with flowsig_sessions_of(). */
		smp_wmb();
		RCU_INIT_POINTER(flow->successor, NULL);
	}
}

void flowsig_sessions_retire(struct flowsig_net_flow *flow)
{
	replace(flow->fn, &flow->successor, NULL);
	replace(flow->fn, &flow->session, NULL);
}

void flowsig_session_delete(struct flowsig_net *fn, struct flowsig_net_session *session)
{
	lockdep_assert_held(&fn->lock);
	hash_del_rcu(&session->by_id);
	list_move(&session->link, &fn->sessions->retired);
	fn->sessions->verifying--;
	flowsig_net_add(fn, FLOWSIG_NET_VERIFY_SESSIONS, -1);
}

static bool is_idle(const struct flowsig_net_session *session)
{
	return ktime_get_ns() >
	       READ_ONCE(session->used) + (u64)FLOWSIG_SESSION_IDLE_S * NSEC_PER_SEC;
}

static bool may_give_way(const struct flowsig_net_session *session)
{
	return !session->flow &&
	       flowsig_session_may_give_way(&session->entry, READ_ONCE(session->has_verified),
					    is_idle(session));
}

static struct flowsig_net_session *first_to_give_way(struct flowsig_net_sessions *sessions)
{
	struct flowsig_net_session *session;

	list_for_each_entry(session, &sessions->live, link)
		if (may_give_way(session))
			return session;
	return NULL;
}

/* Frees @bytes of timed keys or, if it cannot, evicts nothing. */
static void evict_timed(struct flowsig_net *fn, size_t bytes)
{
	struct flowsig_net_session *session, *next;
	size_t found = 0, freed = 0;

	list_for_each_entry(session, &fn->sessions->live, link)
		if (may_give_way(session))
			found += session->entry.core.key->size;
	list_for_each_entry_safe(session, next, &fn->sessions->live, link) {
		if (found < bytes || freed >= bytes)
			break;
		if (session->entry.timed && may_give_way(session)) {
			freed += session->entry.core.key->size;
			flowsig_session_delete(fn, session);
		}
	}
	free_retired(fn->sessions);
}

/* Returns 1 if @session is loaded already. */
static int check_room(struct flowsig_net *fn, const struct flowsig_net_session *session,
		      struct netlink_ext_ack *extack)
{
	struct flowsig_net_session *twin = find(fn, session->entry.params.hash);

	if (twin && is_void(twin)) {
		flowsig_session_delete(fn, twin);
		twin = NULL;
	}
	if (twin && !memcmp(twin->entry.params.hash, session->entry.params.hash, FLOWSIG_HASH_LEN))
		return 1;
	if (twin) {
		NL_SET_ERR_MSG(extack, "another session has this id");
		return -EEXIST;
	}
	if (fn->sessions->verifying >= FLOWSIG_MAX_SESSIONS && !first_to_give_way(fn->sessions)) {
		NL_SET_ERR_MSG(extack, "a namespace has at most "
			       __stringify(FLOWSIG_MAX_SESSIONS) " verifying sessions");
		return -ENOSPC;
	}
	return 0;
}

/*
 * Replays of a sender's announcements could fill its quota too, so its own sessions
 * give way as they would in a full table. Many go at once, since each turn waits for RCU.
 */
static bool make_quota_room(struct flowsig_net *fn, struct flowsig_subject *subject, size_t bytes)
{
	struct flowsig_net_session *session, *next;
	unsigned int left = FLOWSIG_QUOTA_SESSIONS / 16;

	if (flowsig_subject_has_room(subject, bytes))
		return true;
	list_for_each_entry_safe(session, next, &fn->sessions->live, link) {
		if (left && session->entry.subject == subject && may_give_way(session)) {
			flowsig_session_delete(fn, session);
			left--;
		}
	}
	free_retired(fn->sessions);
	return flowsig_subject_has_room(subject, bytes);
}

static int give_key(struct flowsig_net *fn, struct flowsig_net_session *session,
		    const struct flowsig_signature *signature,
		    const struct flowsig_key_source *source, struct netlink_ext_ack *extack)
{
	const size_t limit = FLOWSIG_MAX_TIMED_MIB << 20;
	struct flowsig_keys *keys = &fn->sessions->keys;
	int err;

	if (source->secret_key && keys->secret_count >= FLOWSIG_MAX_SECRET_KEYS)
		free_retired(fn->sessions);
	err = flowsig_session_key_get(keys, session, signature, source, extack);
	if (err)
		return err;
	if (!make_quota_room(fn, session->entry.subject, session->entry.core.key->size)) {
		flowsig_session_key_put(keys, session);
		NL_SET_ERR_MSG(extack, "this sender has used up its quota of sessions or memory");
		return -EDQUOT;
	}
	if (keys->timed_bytes > limit)
		free_retired(fn->sessions);
	if (keys->timed_bytes > limit)
		evict_timed(fn, keys->timed_bytes - limit);
	if (keys->timed_bytes <= limit)
		return 0;
	flowsig_session_key_put(keys, session);
	NL_SET_ERR_MSG(extack, "a namespace has at most "
		       __stringify(FLOWSIG_MAX_TIMED_MIB) " MiB of TV-HORS keys");
	return -ENOSPC;
}

/*
 * A session stays out of a queue's sight from here until the table's generation has
 * caught up and the queue has retried its waiting packets, so that none is overtaken.
 */
static void generation_begin(struct flowsig_net *fn, struct flowsig_net_session *session)
{
	WRITE_ONCE(session->entry.generation, ++fn->sessions->serial);
}

static void generation_end(struct flowsig_net *fn, struct flowsig_net_session *session)
{
	atomic64_set_release(&fn->sessions->generation, session->entry.generation);
}

int flowsig_session_publish(struct flowsig_net *fn, struct flowsig_net_session *session,
			    const u8 *messages, unsigned int count, size_t len, u64 gap)
{
	struct kept_batch *kept =
		kvmalloc(struct_size(kept, messages, count * len), GFP_KERNEL_ACCOUNT);
	struct kept_batch *old = (struct kept_batch *)session->entry.batch;

	if (!kept)
		return -ENOMEM;
	kept->batch.serial = ++fn->sessions->serial;
	kept->batch.gap = gap;
	kept->batch.count = count;
	kept->batch.len = len;
	kept->batch.messages = memcpy(kept->messages, messages, count * len);
	flowsig_control_batch_hash(&kept->batch);
	/* The engine reads it once, under RCU. */
	smp_store_release(&session->entry.batch, &kept->batch);
	if (old)
		kvfree_rcu(old, rcu);
	return 0;
}

/* A packet that finds no checkpoint sets @wanted under the key's lock. */
int flowsig_session_checkpoint(struct flowsig_net *fn, struct flowsig_net_session *session,
			       const u8 *checkpoint, size_t len)
{
	bool wanted;
	int err;

	spin_lock_bh(&session->key_lock);
	wanted = session->entry.wanted;
	session->entry.wanted = false;
	if (wanted)
		generation_begin(fn, session);
	err = session->entry.timed->checkpoint(session->entry.core.key, checkpoint, len);
	spin_unlock_bh(&session->key_lock);
	if (wanted)
		generation_end(fn, session);
	return err;
}

int flowsig_session_set_bound(struct flowsig_net *fn, struct flowsig_net_session *session,
			      const struct flowsig_bound *bound)
{
	struct kept_bound *old = (struct kept_bound *)session->entry.bound, *kept;

	if (!flowsig_bound_replaces(bound, session->entry.bound, ktime_get_raw_ns()))
		return 0;
	kept = kmalloc(sizeof(*kept), GFP_KERNEL_ACCOUNT);
	if (!kept)
		return -ENOMEM;
	kept->bound = *bound;
	if (!old)
		generation_begin(fn, session);
	/* The engine reads it once, under RCU. */
	smp_store_release(&session->entry.bound, &kept->bound);
	if (old)
		kfree_rcu(old, rcu);
	else
		generation_end(fn, session);
	return 0;
}

int flowsig_session_add(struct flowsig_net *fn, struct flowsig_net_session *session,
			const struct flowsig_signature *signature,
			const struct flowsig_key_source *source, struct netlink_ext_ack *extack)
{
	struct flowsig_net_session *victim = NULL;
	struct flowsig_net_sessions *sessions = fn->sessions;
	int err = session->flow ? 0 : check_room(fn, session, extack);

	if (!err)
		err = give_key(fn, session, signature, source, extack);
	if (err)
		goto out_free;
	/* Only now, since a key that is refused must cost no other session. */
	if (!session->flow && sessions->verifying >= FLOWSIG_MAX_SESSIONS)
		victim = first_to_give_way(sessions);
	if (victim)
		flowsig_session_delete(fn, victim);
	session->entry.serial = ++sessions->serial;
	spin_lock_init(&session->source_lock);
	list_add_tail(&session->link, &sessions->live);

	if (session->flow) {
		session->ends =
			ktime_get_boottime_ns() +
			max_t(s64, session->entry.params.not_after - ktime_get_real_ns(), 0);
		promote(session->flow, true);
		replace(fn, &session->flow->successor, session);
		promote(session->flow, false);
		return 0;
	}
	session->entry.subject->sessions++;
	session->entry.subject->timed_bytes += session->entry.core.key->size;
	session->used = ktime_get_ns();
	session->entry.reported = session->used;
	session->entry.heard = session->used;
	session->entry.forgotten = flowsig_watermark_of(&sessions->watermarks,
							session->entry.params.hash);
	generation_begin(fn, session);
	hash_add_rcu(sessions->by_id, &session->by_id,
		     get_unaligned_be64(session->entry.params.hash));
	sessions->verifying++;
	flowsig_net_count(fn, FLOWSIG_NET_VERIFY_SESSIONS);
	generation_end(fn, session);
	return 0;

out_free:
	kfree(session);
	return min(err, 0);
}

static bool session_is_over(struct flowsig_net *fn, const struct flowsig_net_session *session)
{
	const struct flowsig_time at = flowsig_time_now(true);

	return is_void(session) || flowsig_session_is_over(&session->entry, &at, is_idle(session),
							   flowsig_selector_flows(fn)->tolerance);
}

bool flowsig_sessions_sweep(struct flowsig_net *fn)
{
	struct flowsig_net_session *session, *next;
	struct flowsig_net_flow *flow;

	list_for_each_entry(flow, &fn->flows, link)
		promote(flow, false);
	list_for_each_entry_safe(session, next, &fn->sessions->live, link)
		if (!session->flow && session_is_over(fn, session))
			flowsig_session_delete(fn, session);
	free_retired(fn->sessions);
	return flowsig_net_subjects_sweep(&fn->sessions->subjects) ||
	       !list_empty(&fn->sessions->live);
}

/* The flows are gone, and their signing sessions with them. */
void flowsig_sessions_flush(struct flowsig_net *fn)
{
	struct flowsig_net_session *session, *next;

	list_for_each_entry_safe(session, next, &fn->sessions->live, link)
		flowsig_session_delete(fn, session);
	free_retired(fn->sessions);
}

int flowsig_sessions_init(struct flowsig_net *fn)
{
	fn->sessions = kvzalloc(sizeof(*fn->sessions), GFP_KERNEL_ACCOUNT);
	if (!fn->sessions)
		return -ENOMEM;
	INIT_LIST_HEAD(&fn->sessions->live);
	INIT_LIST_HEAD(&fn->sessions->retired);
	INIT_LIST_HEAD(&fn->sessions->keys.list);
	INIT_LIST_HEAD(&fn->sessions->subjects.list);
	flowsig_watermarks_init(&fn->sessions->watermarks);
	return 0;
}

void flowsig_sessions_uninit(struct flowsig_net *fn)
{
	flowsig_net_subjects_sweep(&fn->sessions->subjects);
	flowsig_watermarks_uninit(&fn->sessions->watermarks);
	kvfree(fn->sessions);
}
