// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "session_key.h"

#define PREPARE_INTERVAL (HZ / 20)

struct flowsig_shared_key {
	struct list_head link;
	struct flowsig_key *key;
	unsigned int users;
	bool secret;
	u8 name[FLOWSIG_HASH_LEN];
};

/* The hashing runs without the key's lock, so it delays no packet. */
static void prepare(struct work_struct *work)
{
	struct flowsig_net_session *session = container_of(work, struct flowsig_net_session,
							   prepare.work);
	const struct flowsig_timed *timed = session->entry.timed;
	unsigned long end = jiffies + PREPARE_INTERVAL;
	struct flowsig_key *key = session->entry.core.key;
	bool more;

	do {
		const struct flowsig_time at = flowsig_time_now(true);
		u64 now = flowsig_session_signing_time(&session->entry, &at);

		spin_lock_bh(&session->key_lock);
		more = timed->schedule(key, now);
		if (timed->is_ready(key, now))
			WRITE_ONCE(session->entry.prepared, true);
		spin_unlock_bh(&session->key_lock);
		if (more)
			timed->prepare(key);
		cond_resched();
	} while (more && time_is_after_jiffies(end));
	queue_delayed_work(system_long_wq, &session->prepare, more ? 0 : PREPARE_INTERVAL);
}

static void shared_key_put(struct flowsig_keys *keys, struct flowsig_shared_key *shared)
{
	if (--shared->users)
		return;
	keys->secret_count -= shared->secret;
	keys->timed_bytes -= shared->key->size;
	list_del(&shared->link);
	shared->key->ops->free(shared->key);
	kfree(shared);
}

static struct flowsig_shared_key *shared_key_get(struct flowsig_keys *keys,
						 const struct flowsig_signature *signature,
						 const struct flowsig_key_source *source,
						 struct netlink_ext_ack *extack)
{
	const u8 kind[] = { FLOWSIG_DOMAIN_KEY_NAME, signature->id, !!source->secret_key };
	struct flowsig_shared_key *shared;
	u8 name[FLOWSIG_HASH_LEN];
	const char *error = NULL;
	int err;

	flowsig_hash(name, NULL, kind, sizeof(kind), source->public_key, source->public_len);
	/* A shared timed key would take one session's checkpoints as another's. */
	if (!signature->timed) {
		list_for_each_entry(shared, &keys->list, link) {
			if (!memcmp(shared->name, name, sizeof(name))) {
				shared->users++;
				return shared;
			}
		}
	}

	if (source->secret_key && keys->secret_count >= FLOWSIG_MAX_SECRET_KEYS) {
		NL_SET_ERR_MSG(extack, "a namespace has at most "
			       __stringify(FLOWSIG_MAX_SECRET_KEYS) " signing keys");
		return ERR_PTR(-ENOSPC);
	}
	shared = kzalloc(sizeof(*shared), GFP_KERNEL_ACCOUNT);
	if (!shared)
		return ERR_PTR(-ENOMEM);
	err = signature->import(&shared->key, source, &error);
	if (err) {
		if (extack)
			extack->_msg = error;
		kfree(shared);
		return ERR_PTR(err);
	}
	shared->users = 1;
	shared->secret = source->secret_key;
	memcpy(shared->name, name, sizeof(name));
	keys->secret_count += shared->secret;
	keys->timed_bytes += shared->key->size;
	list_add(&shared->link, &keys->list);
	return shared;
}

int flowsig_session_key_get(struct flowsig_keys *keys, struct flowsig_net_session *session,
			    const struct flowsig_signature *signature,
			    const struct flowsig_key_source *source, struct netlink_ext_ack *extack)
{
	struct flowsig_shared_key *shared = shared_key_get(keys, signature, source, extack);

	if (IS_ERR(shared))
		return PTR_ERR(shared);
	session->shared_key = shared;
	flowsig_session_set_key(&session->entry, shared->key);
	if (!signature->timed)
		return 0;

	spin_lock_init(&session->key_lock);
	session->public_len = min(source->public_len, sizeof(session->public_key));
	memcpy(session->public_key, source->public_key, session->public_len);
	if (session->flow) {
		INIT_DELAYED_WORK(&session->prepare, prepare);
		queue_delayed_work(system_long_wq, &session->prepare, 0);
	}
	return 0;
}

void flowsig_session_key_put(struct flowsig_keys *keys, struct flowsig_net_session *session)
{
	if (session->flow && session->entry.timed)
		cancel_delayed_work_sync(&session->prepare);
	shared_key_put(keys, session->shared_key);
}
