/* SPDX-License-Identifier: GPL-2.0 */
/* The keys of sessions: sharing them, their limits, and preparing timed ones. */
#ifndef FLOWSIG_SESSION_KEY_H
#define FLOWSIG_SESSION_KEY_H

#include "session.h"

/* fn->lock covers it. */
struct flowsig_keys {
	struct list_head list;
	unsigned int secret_count;
	size_t timed_bytes;
};

/* Returns -ENOSPC at the limit on signing keys. The caller minds @timed_bytes. */
int flowsig_session_key_get(struct flowsig_keys *keys, struct flowsig_net_session *session,
			    const struct flowsig_signature *signature,
			    const struct flowsig_key_source *source,
			    struct netlink_ext_ack *extack);
/* Once no packet can reach the session. */
void flowsig_session_key_put(struct flowsig_keys *keys, struct flowsig_net_session *session);

#endif
