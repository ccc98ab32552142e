// SPDX-License-Identifier: GPL-2.0
#include <linux/hashtable.h>
#include <linux/slab.h>

#include "backlog.h"
#include "selector.h"
#include "session.h"

/* A full table gives up a session that has verified nothing for this long. */
#define IDLE_TIME (60 * HZ)

struct flowsig_shared_key {
	struct list_head link;
	struct flowsig_key *key;
	unsigned int users;
	bool secret;
	u8 name[FLOWSIG_HASH_LEN];
};

/* fn->lock covers all of it. */
struct flowsig_sessions {
	struct list_head live;
	struct list_head retired;	/* unpublished, but readers may remain */
	struct list_head keys;
	unsigned int verifying;
	unsigned int secret_keys;
	u64 serial;
	atomic64_t epoch;
	/* Only trusted identities choose ids, and those only by trial. */
	DECLARE_HASHTABLE(by_id, 12);
};

#define locked(fn, pointer) rcu_dereference_protected(pointer, lockdep_is_held(&(fn)->lock))

static void shared_key_put(struct flowsig_sessions *sessions, struct flowsig_shared_key *shared)
{
	if (--shared->users)
		return;
	sessions->secret_keys -= shared->secret;
	list_del(&shared->link);
	shared->key->ops->free(shared->key);
	kfree(shared);
}

static void free_retired(struct flowsig_sessions *sessions)
{
	struct flowsig_loaded *session, *next;

	if (list_empty(&sessions->retired))
		return;
	synchronize_rcu_expedited();
	list_for_each_entry_safe(session, next, &sessions->retired, link) {
		shared_key_put(sessions, session->shared_key);
		kfree(session);
	}
	INIT_LIST_HEAD(&sessions->retired);
}

static struct flowsig_shared_key *shared_key_get(struct flowsig_sessions *sessions,
						 const struct flowsig_signature *signature,
						 const struct flowsig_key_source *source,
						 struct netlink_ext_ack *extack)
{
	const u8 kind[] = { FLOWSIG_DOMAIN_KEY_NAME, signature->id, !!source->secret_key };
	struct flowsig_shared_key *shared;
	u8 name[FLOWSIG_HASH_LEN];
	const char *why = NULL;
	int err;

	flowsig_hash(name, NULL, kind, sizeof(kind), source->public_key, source->public_len);
	list_for_each_entry(shared, &sessions->keys, link) {
		if (!memcmp(shared->name, name, sizeof(name))) {
			shared->users++;
			return shared;
		}
	}

	if (source->secret_key && sessions->secret_keys >= FLOWSIG_MAX_SECRET_KEYS)
		free_retired(sessions);
	if (source->secret_key && sessions->secret_keys >= FLOWSIG_MAX_SECRET_KEYS) {
		NL_SET_ERR_MSG(extack, "a namespace has at most "
			       __stringify(FLOWSIG_MAX_SECRET_KEYS) " signing keys");
		return ERR_PTR(-ENOSPC);
	}
	shared = kzalloc(sizeof(*shared), GFP_KERNEL);
	if (!shared)
		return ERR_PTR(-ENOMEM);
	err = signature->import(&shared->key, source, &why);
	if (err) {
		if (extack)
			extack->_msg = why;
		kfree(shared);
		return ERR_PTR(err);
	}
	shared->users = 1;
	shared->secret = source->secret_key;
	memcpy(shared->name, name, sizeof(name));
	sessions->secret_keys += shared->secret;
	list_add(&shared->link, &sessions->keys);
	return shared;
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

struct flowsig_loaded *flowsig_session_find(struct flowsig_net *fn, const u8 *id)
{
	struct flowsig_loaded *session;

	hash_for_each_possible_rcu(fn->sessions->by_id, session, by_id, get_unaligned_be64(id),
				   lockdep_is_held(&fn->lock))
		if (!memcmp(session->core.hash, id, FLOWSIG_SESSION_ID_LEN))
			return session;
	return NULL;
}

static bool session_is_valid(const struct flowsig_loaded *session, u64 now)
{
	return session && now >= session->core.not_before && now <= session->core.not_after;
}

struct flowsig_loaded *flowsig_session_pick(struct flowsig_flow *flow, u64 monotonic, u64 now)
{
	struct flowsig_loaded *successor, *session;

	successor = rcu_dereference_check(flow->successor, lockdep_is_held(&flow->fn->lock));
	/* Pairs with promote(): a successor that is no longer here is in its new place. */
	smp_rmb();
	session = rcu_dereference_check(flow->session, lockdep_is_held(&flow->fn->lock));

	if (!session_is_valid(session, now))
		session = NULL;
	if (session_is_valid(successor, now) && (!session || monotonic >= successor->starts))
		return successor;
	return session;
}

static void replace(struct flowsig_net *fn, struct flowsig_loaded __rcu **place,
		    struct flowsig_loaded *session)
{
	struct flowsig_loaded *old = locked(fn, *place);

	rcu_assign_pointer(*place, session);
	if (old)
		list_move(&old->link, &fn->sessions->retired);
}

/* Retires what @flow will not sign with again, so that its secret can be wiped. */
static void promote(struct flowsig_flow *flow)
{
	struct flowsig_net *fn = flow->fn;
	struct flowsig_loaded *successor = locked(fn, flow->successor), *session;
	u64 now = ktime_get_real_ns();

	if (successor && (flowsig_session_pick(flow, ktime_get_ns(), now) == successor ||
			  !locked(fn, flow->session))) {
		replace(fn, &flow->session, successor);
		/* Pairs with flowsig_session_pick(). */
		smp_wmb();
		RCU_INIT_POINTER(flow->successor, NULL);
	}
	session = locked(fn, flow->session);
	if (session && now > session->core.not_after)
		replace(fn, &flow->session, NULL);
}

void flowsig_sessions_retire(struct flowsig_flow *flow)
{
	replace(flow->fn, &flow->successor, NULL);
	replace(flow->fn, &flow->session, NULL);
}

void flowsig_session_delete(struct flowsig_net *fn, struct flowsig_loaded *session)
{
	lockdep_assert_held(&fn->lock);
	hash_del_rcu(&session->by_id);
	list_move(&session->link, &fn->sessions->retired);
	fn->sessions->verifying--;
	flowsig_net_add(fn, FLOWSIG_NET_VERIFY_SESSIONS, -1);
}

/* Replay windows outlive their session, so loading it again later is safe. */
static bool evict_idle(struct flowsig_net *fn)
{
	struct flowsig_loaded *session;

	list_for_each_entry(session, &fn->sessions->live, link) {
		if (!session->flow && time_is_before_jiffies(READ_ONCE(session->used) + IDLE_TIME)) {
			flowsig_session_delete(fn, session);
			return true;
		}
	}
	return false;
}

/* Returns 1 if @session is loaded already. */
static int make_room(struct flowsig_net *fn, const struct flowsig_loaded *session,
		     struct netlink_ext_ack *extack)
{
	const struct flowsig_loaded *twin = flowsig_session_find(fn, session->core.hash);

	if (twin && !memcmp(twin->core.hash, session->core.hash, FLOWSIG_HASH_LEN))
		return 1;
	if (twin) {
		NL_SET_ERR_MSG(extack, "another session has this id");
		return -EEXIST;
	}
	if (fn->sessions->verifying >= FLOWSIG_MAX_SESSIONS && !evict_idle(fn)) {
		NL_SET_ERR_MSG(extack, "a namespace has at most "
			       __stringify(FLOWSIG_MAX_SESSIONS) " verifying sessions");
		return -ENOSPC;
	}
	return 0;
}

int flowsig_session_add(struct flowsig_net *fn, struct flowsig_loaded *session,
			const struct flowsig_signature *signature,
			const struct flowsig_key_source *source, struct netlink_ext_ack *extack)
{
	struct flowsig_sessions *sessions;
	int err;

	err = flowsig_net_prepare(fn);
	if (!err && !session->flow)
		err = make_room(fn, session, extack);
	if (err)
		goto out_free;
	sessions = fn->sessions;
	session->shared_key = shared_key_get(sessions, signature, source, extack);
	if (IS_ERR(session->shared_key)) {
		err = PTR_ERR(session->shared_key);
		goto out_free;
	}
	session->core.key = session->shared_key->key;
	session->serial = ++sessions->serial;
	list_add_tail(&session->link, &sessions->live);

	if (session->flow) {
		promote(session->flow);
		replace(fn, &session->flow->successor, session);
		promote(session->flow);
		return 0;
	}
	session->used = jiffies;
	hash_add_rcu(sessions->by_id, &session->by_id, get_unaligned_be64(session->core.hash));
	sessions->verifying++;
	flowsig_net_count(fn, FLOWSIG_NET_VERIFY_SESSIONS);
	atomic64_set_release(&sessions->epoch, session->serial);
	flowsig_backlog_wake(fn);
	return 0;

out_free:
	kfree(session);
	return min(err, 0);
}

bool flowsig_sessions_sweep(struct flowsig_net *fn)
{
	u64 expired = ktime_get_real_ns() - flowsig_selector_tolerance(fn);
	struct flowsig_loaded *session, *next;
	struct flowsig_flow *flow;

	list_for_each_entry(flow, &fn->flows, link)
		promote(flow);
	list_for_each_entry_safe(session, next, &fn->sessions->live, link)
		if (!session->flow && (s64)(expired - session->core.not_after) > 0)
			flowsig_session_delete(fn, session);
	free_retired(fn->sessions);
	return !list_empty(&fn->sessions->live);
}

/* The flows are gone, and their signing sessions with them. */
void flowsig_sessions_flush(struct flowsig_net *fn)
{
	struct flowsig_loaded *session, *next;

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
	INIT_LIST_HEAD(&fn->sessions->keys);
	return 0;
}

void flowsig_sessions_uninit(struct flowsig_net *fn)
{
	kvfree(fn->sessions);
}
