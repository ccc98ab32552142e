// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Foresees how a packet will be hashed. A wrong guess costs only the time of that hash. */
#include "verify.h"

static const struct flowsig_session *session_of(struct flowsig_rx_env *env, const u8 *id)
{
	const struct flowsig_session_entry *session = flowsig_host_session(env, id);

	return session && !session->refusal && session->core.key ? &session->core : NULL;
}

/* That of the newest stream on its path. A packet that must wait is hashed with SHA-256. */
static unsigned int form_on_path(struct flowsig_rx_env *env, const struct flowsig_endpoints *ends,
				 int ifindex)
{
	for (int unbound = 0; unbound < (env->flows->has_unbound ? 2 : 1); unbound++) {
		struct flowsig_path path =
			flowsig_path_at(ends, ifindex, get_unaligned_be16(ends->port), unbound);
		struct flowsig_rx_stream *stream = flowsig_host_stream_next(env, &path, NULL);
		const struct flowsig_session *session;

		if (!stream)
			continue;
		session = session_of(env, stream->key.session);
		flowsig_host_stream_put(stream);
		if (session)
			return flowsig_form_of(session);
	}
	return 0;
}

const struct flowsig_prehash *flowsig_rx_prehash(struct flowsig_rx_env *env,
						 struct flowsig_prehashes *all,
						 const struct flowsig_datagram *datagram,
						 unsigned int surplus, int ifindex)
{
	const struct flowsig_prehash *last = all->count ? &all->at[all->count - 1] : NULL;
	struct flowsig_datagram inner = *datagram;
	const struct flowsig_session *session;
	const u8 *proof, *id;
	int len;

	len = flowsig_surplus_find(&proof, inner.payload + inner.len, surplus, inner.len);
	if (!len) {
		len = flowsig_footer_read(&proof, inner.payload, inner.len);
		inner.len -= len ? len + FLOWSIG_FOOTER_LEN : 0;
	}
	if (!len) {
		bool alike = last && !last->proof &&
			     !memcmp(&last->datagram.ends, &inner.ends, sizeof(inner.ends));

		return flowsig_prehash_add_untouched(all, &inner, alike ? last->form :
						     form_on_path(env, &inner.ends, ifindex));
	}
	if (len < FLOWSIG_HEADER_LEN)
		return NULL;
	id = proof + FLOWSIG_BLOCK_NAME_AT;
	session = last && last->proof && !memcmp(last->session_hash, id, FLOWSIG_SESSION_ID_LEN) ?
		  last->session : session_of(env, id);
	return session ? flowsig_prehash_add(all, &inner, session, proof, len) : NULL;
}
