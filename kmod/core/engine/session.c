// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "../scheme/digests.h"
#include "session.h"

const char *flowsig_params_fault(const struct flowsig_session_params *params)
{
	const struct flowsig_scheme *scheme = flowsig_scheme_by_kind(params->scheme);

	if (!flowsig_scheme_takes_degree(scheme, params->degree))
		return "the degree does not suit the scheme";
	if (!flowsig_scheme_takes_pattern(scheme, &params->pattern))
		return "the pattern does not suit the scheme";
	if (!flowsig_scheme_takes_signature(scheme, flowsig_signature_by_id(params->signature)))
		return "the signature does not suit the scheme";
	if (params->not_after <= params->not_before)
		return "the session ends before it starts";
	return NULL;
}

void flowsig_session_set_key(struct flowsig_session_entry *session, struct flowsig_key *key)
{
	const struct flowsig_session_params *params = &session->params;

	session->core = (struct flowsig_session){
		.scheme = flowsig_scheme_by_kind(params->scheme),
		.key = key,
		.not_before = params->not_before,
		.not_after = params->not_after,
		.degree = params->degree,
		.pattern = params->pattern,
		.unbound = params->unbound,
		.wide = params->wide,
		.blake3 = params->blake3,
	};
	memcpy(session->core.hash, params->hash, sizeof(params->hash));
	session->timed = key->ops->timed;
	session->prepared = !session->timed;
}

void flowsig_session_set_announcement(struct flowsig_session_entry *session, const u8 *message,
				      size_t len)
{
	session->announcement = message;
	session->announcement_len = len;
	flowsig_parts_init(&session->parts, message, len);
}

void flowsig_control_batch_hash(struct flowsig_control_batch *batch)
{
	for (unsigned int i = 0; i < batch->count; i++)
		batch->digests[i] = flowsig_control_digest(batch->messages + i * batch->len,
							   batch->len);
}

/*
 * Some receivers bound the raw clock, through time replies, and others the wall
 * clock. A timed key must release nothing before both have reached its time.
 */
u64 flowsig_session_signing_time(const struct flowsig_session_entry *session,
				 const struct flowsig_time *now)
{
	if (!session->timed)
		return now->wall;
	return min_t(u64, now->wall, flowsig_session_raw_time(session, now));
}

static bool can_sign(const struct flowsig_session_entry *session, const struct flowsig_time *now)
{
	return session && flowsig_params_are_timely(&session->params,
						    flowsig_session_signing_time(session, now), 0);
}

struct flowsig_session_entry *flowsig_session_pick(struct flowsig_session_entry *session,
						   struct flowsig_session_entry *successor,
						   const struct flowsig_time *now)
{
	if (!can_sign(session, now))
		session = NULL;
	if (can_sign(successor, now) &&
	    (!session || (now->monotonic >= successor->starts && READ_ONCE(successor->prepared))))
		return successor;
	return session;
}

bool flowsig_session_sender_time(const struct flowsig_session_entry *session,
				 const struct flowsig_time *at, u64 *time)
{
	const struct flowsig_bound *bound;

	if (!session->synced) {
		*time = at->wall;
		return true;
	}
	bound = READ_ONCE(session->bound);
	if (bound)
		*time = flowsig_bound_at(bound, at->raw);
	return bound;
}

bool flowsig_session_upper_bound(const struct flowsig_session_entry *session,
				 const struct flowsig_time *at, u64 *time)
{
	if (session->synced)
		return flowsig_session_sender_time(session, at, time);
	*time = at->wall + (u64)session->clock_error_us * NSEC_PER_USEC;
	return session->clock_error_us;
}
