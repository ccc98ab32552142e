// SPDX-License-Identifier: GPL-2.0
#include <linux/hashtable.h>
#include <linux/slab.h>

#include "backlog.h"
#include "receive_stream.h"
#include "selector.h"
#include "session.h"
#include "session_key.h"

/* A full table gives up a session that has never verified anything, after this long. */
#define IDLE_TIME (60 * HZ)
/* The longest block period, and a margin for the timer. */
#define SEALING_TIME (1250 * NSEC_PER_MSEC)

/* fn->lock covers all of it. */
struct flowsig_net_sessions {
	struct list_head live;
	struct list_head retired;	/* unpublished, but readers may remain */
	struct flowsig_keys keys;
	unsigned int verifying;
	u64 serial;
	atomic64_t epoch;
	/* Only trusted identities choose ids, and those only by trial. */
	DECLARE_HASHTABLE(by_id, 12);
};

#define locked(fn, pointer) rcu_dereference_protected(pointer, lockdep_is_held(&(fn)->lock))

static void free_retired(struct flowsig_net_sessions *sessions)
{
	struct flowsig_net_session *session, *next;

	if (list_empty(&sessions->retired))
		return;
	synchronize_rcu_expedited();
	list_for_each_entry_safe(session, next, &sessions->retired, link) {
		flowsig_session_key_put(&sessions->keys, session);
		kvfree(rcu_access_pointer(session->bulletin));
		kfree(rcu_access_pointer(session->bound));
		kfree(session);
	}
	INIT_LIST_HEAD(&sessions->retired);
}

u64 flowsig_sessions_epoch(struct flowsig_net *fn)
{
	return atomic64_read_acquire(&fn->sessions->epoch);
}

struct list_head *flowsig_sessions_list(struct flowsig_net *fn)
{
	lockdep_assert_held(&fn->lock);
	return &fn->sessions->live;
}

struct flowsig_net_session *flowsig_session_find(struct flowsig_net *fn, const u8 *id)
{
	struct flowsig_net_session *session;

	hash_for_each_possible_rcu(fn->sessions->by_id, session, by_id, get_unaligned_be64(id),
				   lockdep_is_held(&fn->lock))
		if (!memcmp(session->core.hash, id, FLOWSIG_SESSION_ID_LEN))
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
		    !memcmp(session->core.hash, hash, FLOWSIG_HASH_LEN))
			return session;
	return NULL;
}

static bool session_is_valid(const struct flowsig_net_session *session, u64 wall)
{
	u64 now;

	if (!session || flowsig_clock_is_void(session))
		return false;
	now = flowsig_clock_signing(session, wall);
	return now >= session->core.not_before && now <= session->core.not_after;
}

void flowsig_session_heard(struct flowsig_net_session *session, const u8 source[16])
{
	WRITE_ONCE(session->used, jiffies);
	WRITE_ONCE(session->has_verified, true);
	/* It is only ever shown, and a change that this misses is seen with the next block. */
	if (!data_race(memcmp(session->source, source, sizeof(session->source))))
		return;
	spin_lock(&session->source_lock);
	memcpy(session->source, source, sizeof(session->source));
	spin_unlock(&session->source_lock);
}

struct flowsig_net_session *flowsig_session_pick(struct flowsig_net_flow *flow, u64 monotonic,
						 u64 now)
{
	struct flowsig_net_session *successor, *session;

	successor = rcu_dereference_check(flow->successor, lockdep_is_held(&flow->fn->lock));
	/* Pairs with promote(): a successor that is no longer here is in its new place. */
	smp_rmb();
	session = rcu_dereference_check(flow->session, lockdep_is_held(&flow->fn->lock));

	if (!session_is_valid(session, now))
		session = NULL;
	if (session_is_valid(successor, now) &&
	    (!session || (monotonic >= successor->starts && READ_ONCE(successor->prepared))))
		return successor;
	return session;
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

	return session && session->core.scheme->graph &&
	       ktime_get_ns() < successor->starts + SEALING_TIME;
}

static bool has_ended(const struct flowsig_net_session *session, u64 wall)
{
	return flowsig_clock_is_void(session) || ktime_get_boottime_ns() > session->ends ||
	       flowsig_clock_signing(session, wall) > session->core.not_after;
}

/* Retires what @flow will not sign with again, so that its secret can be wiped. */
static void promote(struct flowsig_net_flow *flow, bool at_once)
{
	struct flowsig_net *fn = flow->fn;
	struct flowsig_net_session *successor = locked(fn, flow->successor);
	struct flowsig_net_session *session = locked(fn, flow->session);
	u64 now = ktime_get_real_ns();

	if (session && has_ended(session, now))
		replace(fn, &flow->session, NULL);
	if (successor && has_ended(successor, now)) {
		replace(fn, &flow->successor, NULL);
		return;
	}
	if (successor && !at_once && may_owe_seals(flow, successor) &&
	    flowsig_session_pick(flow, ktime_get_ns(), now) == successor)
		return;
	if (successor && (flowsig_session_pick(flow, ktime_get_ns(), now) == successor ||
			  !locked(fn, flow->session))) {
		replace(fn, &flow->session, successor);
		/* Pairs with flowsig_session_pick(). */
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

/*
 * Replayed announcements can load sessions that never get a bound. They could
 * also be what fills the table, so no session that has verified gives way to them.
 */
static bool may_give_way(const struct flowsig_net_session *session)
{
	return !session->flow && !READ_ONCE(session->has_verified) &&
	       (time_is_before_jiffies(READ_ONCE(session->used) + IDLE_TIME) ||
		(session->synced && !rcu_access_pointer(session->bound)));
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
			found += session->core.key->size;
	list_for_each_entry_safe(session, next, &fn->sessions->live, link) {
		if (found < bytes || freed >= bytes)
			break;
		if (flowsig_session_timed(session) && may_give_way(session)) {
			freed += session->core.key->size;
			flowsig_session_delete(fn, session);
		}
	}
	free_retired(fn->sessions);
}

/* Returns 1 if @session is loaded already. */
static int check_room(struct flowsig_net *fn, const struct flowsig_net_session *session,
		      struct netlink_ext_ack *extack)
{
	struct flowsig_net_session *twin = flowsig_session_find(fn, session->core.hash);

	if (twin && flowsig_clock_is_void(twin)) {
		flowsig_session_delete(fn, twin);
		twin = NULL;
	}
	if (twin && !memcmp(twin->core.hash, session->core.hash, FLOWSIG_HASH_LEN))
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
 * A session stays out of a lane's sight from here until the epoch has caught up
 * and the lane has retried its waiting packets, so that none is overtaken.
 */
static void news_begin(struct flowsig_net *fn, struct flowsig_net_session *session)
{
	WRITE_ONCE(session->news, ++fn->sessions->serial);
}

static void news_end(struct flowsig_net *fn, struct flowsig_net_session *session)
{
	atomic64_set_release(&fn->sessions->epoch, session->news);
	flowsig_backlog_wake(fn);
}

int flowsig_session_publish(struct flowsig_net *fn, struct flowsig_net_session *session,
			    const u8 *messages, unsigned int count, size_t len, u64 gap)
{
	struct flowsig_bulletin *bulletin;

	bulletin = kvmalloc(struct_size(bulletin, messages, count * len), GFP_KERNEL);
	if (!bulletin)
		return -ENOMEM;
	bulletin->serial = ++fn->sessions->serial;
	bulletin->gap = gap;
	bulletin->count = count;
	bulletin->len = len;
	memcpy(bulletin->messages, messages, count * len);
	for (unsigned int i = 0; i < count; i++)
		bulletin->digests[i] = flowsig_control_digest(messages + i * len, len);
	bulletin = rcu_replace_pointer(session->bulletin, bulletin, lockdep_is_held(&fn->lock));
	if (bulletin)
		kvfree_rcu(bulletin, rcu);
	return 0;
}

/* A packet that finds no checkpoint sets @wanted under the key's lock. */
int flowsig_session_checkpoint(struct flowsig_net *fn, struct flowsig_net_session *session,
			       const u8 *checkpoint, size_t len)
{
	bool wanted;
	int err;

	spin_lock_bh(&session->key_lock);
	wanted = session->wanted;
	session->wanted = false;
	if (wanted)
		news_begin(fn, session);
	err = flowsig_session_timed(session)->checkpoint(session->core.key, checkpoint, len);
	spin_unlock_bh(&session->key_lock);
	if (wanted)
		news_end(fn, session);
	return err;
}

int flowsig_session_set_bound(struct flowsig_net *fn, struct flowsig_net_session *session,
			      const struct flowsig_bound *bound)
{
	struct flowsig_held_bound *old = locked(fn, session->bound), *held;
	u64 raw = ktime_get_raw_ns();

	if (old && flowsig_bound_width(&old->bound, raw) < flowsig_bound_width(bound, raw))
		return 0;
	held = kmalloc(sizeof(*held), GFP_KERNEL);
	if (!held)
		return -ENOMEM;
	held->bound = *bound;
	if (!old)
		news_begin(fn, session);
	rcu_assign_pointer(session->bound, held);
	if (old)
		kfree_rcu(old, rcu);
	else
		news_end(fn, session);
	return 0;
}

int flowsig_session_add(struct flowsig_net *fn, struct flowsig_net_session *session,
			const struct flowsig_signature *signature,
			const struct flowsig_key_source *source, struct netlink_ext_ack *extack)
{
	struct flowsig_net_session *victim = NULL;
	struct flowsig_net_sessions *sessions;
	int err;

	err = flowsig_net_prepare(fn);
	if (!err && !session->flow)
		err = check_room(fn, session, extack);
	if (!err)
		err = give_key(fn, session, signature, source, extack);
	if (err)
		goto out_free;
	sessions = fn->sessions;
	/* Only now, since a key that is refused must cost no other session. */
	if (!session->flow && sessions->verifying >= FLOWSIG_MAX_SESSIONS)
		victim = first_to_give_way(sessions);
	if (victim)
		flowsig_session_delete(fn, victim);
	session->serial = ++sessions->serial;
	spin_lock_init(&session->source_lock);
	list_add_tail(&session->link, &sessions->live);

	if (session->flow) {
		session->ends = ktime_get_boottime_ns() +
				max_t(s64, session->core.not_after - ktime_get_real_ns(), 0);
		promote(session->flow, true);
		replace(fn, &session->flow->successor, session);
		promote(session->flow, false);
		return 0;
	}
	session->used = jiffies;
	session->reported = jiffies;
	session->forgotten = flowsig_receive_table_forgotten(fn, session->core.hash);
	news_begin(fn, session);
	hash_add_rcu(sessions->by_id, &session->by_id, get_unaligned_be64(session->core.hash));
	sessions->verifying++;
	flowsig_net_count(fn, FLOWSIG_NET_VERIFY_SESSIONS);
	news_end(fn, session);
	return 0;

out_free:
	kfree(session);
	return min(err, 0);
}

static bool session_is_over(struct flowsig_net *fn, const struct flowsig_net_session *session)
{
	struct flowsig_moment moment = flowsig_moment_now();
	bool known;
	u64 now;

	if (flowsig_clock_is_void(session))
		return true;
	rcu_read_lock();
	known = flowsig_clock_sender(session, &moment, &now);
	rcu_read_unlock();
	if (!known)
		return time_is_before_jiffies(READ_ONCE(session->used) + IDLE_TIME);
	return now > session->core.not_after + flowsig_selector_tolerance(fn);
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
	return !list_empty(&fn->sessions->live);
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
	fn->sessions = kvzalloc(sizeof(*fn->sessions), GFP_KERNEL);
	if (!fn->sessions)
		return -ENOMEM;
	INIT_LIST_HEAD(&fn->sessions->live);
	INIT_LIST_HEAD(&fn->sessions->retired);
	INIT_LIST_HEAD(&fn->sessions->keys.list);
	return 0;
}

void flowsig_sessions_uninit(struct flowsig_net *fn)
{
	kvfree(fn->sessions);
}
