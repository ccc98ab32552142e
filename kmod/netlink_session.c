// SPDX-License-Identifier: GPL-2.0
/* Sessions to and from netlink. */
#include <linux/slab.h>

#include "netlink.h"
#include "session.h"

/* A secret comes one way or the other, and only a timed one with a clock. */
static bool signing_attrs_agree(struct flowsig_request *request, bool timed)
{
	return !flowsig_request_need(request, FLOWSIG_A_SECRET_KEY,
				     !request->attrs[FLOWSIG_A_STAGED]) &&
	       !flowsig_request_need(request, FLOWSIG_A_RAW_TIME, timed) &&
	       !flowsig_request_need(request, FLOWSIG_A_GENERATION, timed);
}

/* What was measured or made before a suspend or a fork must not be used after it. */
static int check_generation(struct flowsig_request *request, u32 generation)
{
	if (flowsig_request_u32(request, FLOWSIG_A_GENERATION) == generation &&
	    flowsig_clock_generation_is_current(generation))
		return 0;
	NL_SET_ERR_MSG(request->extack, "the machine has been suspended or cloned since");
	return -ESTALE;
}

static int read_parameters(struct flowsig_request *request, struct flowsig_session_params *params)
{
	struct nlattr **attrs = request->attrs;
	const char *fault;
	int groups;

	nla_memcpy(params->hash, attrs[FLOWSIG_A_HASH], sizeof(params->hash));
	nla_memcpy(params->identity, attrs[FLOWSIG_A_IDENTITY], sizeof(params->identity));
	params->scheme = nla_get_u8(attrs[FLOWSIG_A_SCHEME]);
	params->degree = nla_get_u16(attrs[FLOWSIG_A_DEGREE]);
	params->signature = nla_get_u8(attrs[FLOWSIG_A_SIGNATURE]);
	params->modulus = flowsig_key_modulus(params->signature,
					      nla_data(attrs[FLOWSIG_A_PUBLIC_KEY]),
					      nla_len(attrs[FLOWSIG_A_PUBLIC_KEY]));
	params->not_before = nla_get_u64(attrs[FLOWSIG_A_NOT_BEFORE]);
	params->not_after = nla_get_u64(attrs[FLOWSIG_A_NOT_AFTER]);
	params->unbound = attrs[FLOWSIG_A_UNBOUND];
	params->wide = attrs[FLOWSIG_A_WIDE];
	params->blake3 = attrs[FLOWSIG_A_BLAKE3];
	if (attrs[FLOWSIG_A_PATTERN])
		nla_memcpy(&params->pattern, attrs[FLOWSIG_A_PATTERN], sizeof(params->pattern));

	if (!flowsig_scheme_by_kind(params->scheme)) {
		NL_SET_ERR_MSG(request->extack, "this module does not know the scheme");
		return -EOPNOTSUPP;
	}
	fault = flowsig_params_fault(params);
	if (fault)
		return flowsig_request_refuse(request, NULL, -EINVAL, fault);
	groups = flowsig_request_count(request, FLOWSIG_A_GROUPS, sizeof(struct flowsig_range));
	if (groups < 0)
		return groups;
	if (groups > FLOWSIG_MAX_SESSION_GROUPS) {
		NL_SET_ERR_MSG(request->extack, "a session has at most "
			       __stringify(FLOWSIG_MAX_SESSION_GROUPS) " groups");
		return -EINVAL;
	}
	params->group_count = groups;
	return flowsig_request_ranges(request, FLOWSIG_A_GROUPS, params->groups, groups);
}

static int read_signing(struct flowsig_request *request, struct flowsig_net_session *session,
			struct flowsig_key_source *source)
{
	struct nlattr **attrs = request->attrs;
	size_t len = nla_len(attrs[FLOWSIG_A_ANNOUNCEMENT]);

	session->flow = flowsig_request_flow(request, FLOWSIG_SIGN);
	session->entry.starts = ktime_get_ns() +
			  (u64)flowsig_request_u32(request, FLOWSIG_A_LEAD_US) * NSEC_PER_USEC;
	nla_memcpy(session->announcement, attrs[FLOWSIG_A_ANNOUNCEMENT], len);
	flowsig_session_set_announcement(&session->entry, session->announcement, len);
	if (!session->flow)
		return -ENOENT;

	if (attrs[FLOWSIG_A_STAGED]) {
		const struct flowsig_stage *stage = flowsig_request_staged(request);

		if (!stage)
			return -EINVAL;
		source->secret_key = stage->data;
		source->secret_len = stage->size;
	} else {
		source->secret_key = nla_data(attrs[FLOWSIG_A_SECRET_KEY]);
		source->secret_len = nla_len(attrs[FLOWSIG_A_SECRET_KEY]);
	}
	if (!attrs[FLOWSIG_A_RAW_TIME])
		return 0;
	session->entry.raw_origin = nla_get_u64(attrs[FLOWSIG_A_RAW_TIME]);
	return check_generation(request, session->clock_generation);
}

static int read_verifying(struct flowsig_request *request, struct flowsig_net_session *session)
{
	const struct flowsig_grants *grants;
	int err;

	session->entry.params.horizon = nla_get_u64(request->attrs[FLOWSIG_A_HORIZON]);
	session->entry.synced = flowsig_request_u8(request, FLOWSIG_A_CLOCK) == FLOWSIG_CLOCK_SYNC;
	session->entry.clock_error_us = flowsig_request_u32(request, FLOWSIG_A_CLOCK_ERROR_US);
	session->entry.subject = flowsig_net_subject_get(flowsig_sessions_subjects(request->fn),
							 session->entry.params.identity);
	err = session->entry.subject ? flowsig_request_grants(request, &grants) : -ENOMEM;
	if (!err)
		flowsig_net_subject_set(session->entry.subject, grants);
	return err;
}

int flowsig_cmd_session_add(struct flowsig_request *request)
{
	enum flowsig_direction direction = flowsig_request_u8(request, FLOWSIG_A_DIRECTION);
	const struct flowsig_signature *signature;
	struct flowsig_key_source source = { };
	struct nlattr **attrs = request->attrs;
	struct flowsig_net_session *session;
	size_t announcement_len;
	int err;

	signature = flowsig_signature_by_id(flowsig_request_u8(request, FLOWSIG_A_SIGNATURE));
	if (direction == FLOWSIG_SIGN &&
	    !signing_attrs_agree(request, signature && signature->timed))
		return -EINVAL;
	if (!signature) {
		NL_SET_ERR_MSG(request->extack, "this module does not know the signature");
		return -EOPNOTSUPP;
	}
	source.public_key = nla_data(attrs[FLOWSIG_A_PUBLIC_KEY]);
	source.public_len = nla_len(attrs[FLOWSIG_A_PUBLIC_KEY]);

	announcement_len = direction == FLOWSIG_SIGN ? nla_len(attrs[FLOWSIG_A_ANNOUNCEMENT]) : 0;
	session = kzalloc(struct_size(session, announcement, announcement_len), GFP_KERNEL_ACCOUNT);
	if (!session)
		return -ENOMEM;
	session->clock_generation = flowsig_clock_generation();
	err = flowsig_net_prepare(request->fn) ?: read_parameters(request, &session->entry.params);
	if (!err)
		err = direction == FLOWSIG_VERIFY ? read_verifying(request, session) :
						    read_signing(request, session, &source);
	if (err) {
		kfree(session);
		return err;
	}
	return flowsig_session_add(request->fn, session, signature, &source, request->extack);
}

static struct flowsig_net_session *session_named(struct flowsig_request *request,
						 enum flowsig_direction direction)
{
	const struct nlattr *hash = request->attrs[FLOWSIG_A_HASH];
	struct flowsig_net_session *session;

	session = flowsig_session_by_hash(request->fn, nla_data(hash), direction);
	if (!session)
		NL_SET_ERR_MSG_ATTR(request->extack, hash, "there is no such session");
	return session;
}

int flowsig_cmd_session_del(struct flowsig_request *request)
{
	struct flowsig_net_session *session;

	session = session_named(request, FLOWSIG_VERIFY);
	if (!session)
		return -ENOENT;
	flowsig_session_delete(request->fn, session);
	return 0;
}

int flowsig_cmd_session_publish(struct flowsig_request *request)
{
	u64 gap = (u64)flowsig_request_u32(request, FLOWSIG_A_PIECE_GAP_US) * NSEC_PER_USEC;
	const struct flowsig_stage *stage;
	struct flowsig_net_session *session;
	size_t len;

	session = session_named(request, FLOWSIG_SIGN);
	if (!session)
		return -ENOENT;
	stage = flowsig_request_staged(request);
	if (!stage)
		return -EINVAL;
	len = nla_get_u16(request->attrs[FLOWSIG_A_PIECE_LEN]);
	if (stage->size % len || stage->size / len > FLOWSIG_MAX_PIECES) {
		NL_SET_ERR_MSG(request->extack, "what is staged is not up to "
			       __stringify(FLOWSIG_MAX_PIECES) " whole pieces");
		return -EINVAL;
	}
	return flowsig_session_publish(request->fn, session, stage->data, stage->size / len, len,
				       gap);
}

int flowsig_cmd_session_checkpoint(struct flowsig_request *request)
{
	const struct flowsig_stage *stage;
	struct flowsig_net_session *session;

	session = session_named(request, FLOWSIG_VERIFY);
	if (!session)
		return -ENOENT;
	stage = flowsig_request_staged(request);
	if (!stage)
		return -EINVAL;
	if (!session->entry.timed ||
	    flowsig_session_checkpoint(request->fn, session, stage->data, stage->size)) {
		NL_SET_ERR_MSG(request->extack, "the checkpoint does not suit the session");
		return -EINVAL;
	}
	return 0;
}

int flowsig_cmd_session_bound(struct flowsig_request *request)
{
	const struct nlattr *attr = request->attrs[FLOWSIG_A_BOUND];
	struct flowsig_net_session *session;
	struct flowsig_bound bound;

	if (flowsig_request_need(request, FLOWSIG_A_GENERATION, attr))
		return -EINVAL;
	session = session_named(request, FLOWSIG_VERIFY);
	if (!session)
		return -ENOENT;
	if (!session->entry.synced) {
		NL_SET_ERR_MSG(request->extack, "the session follows the system clock");
		return -EINVAL;
	}
	if (attr) {
		int err = check_generation(request, session->clock_generation);

		if (err)
			return err;
		nla_memcpy(&bound, attr, sizeof(bound));
		if (!flowsig_bound_is_valid(&bound, ktime_get_raw_ns())) {
			NL_SET_ERR_MSG_ATTR(request->extack, attr,
					    "the bound's times are not valid");
			return -EINVAL;
		}
		err = flowsig_session_set_bound(request->fn, session, &bound);
		if (err)
			return err;
	}
	session->sync = flowsig_request_u8(request, FLOWSIG_A_SYNC);
	return 0;
}

static bool put_signing(struct sk_buff *skb, const struct flowsig_net_session *session)
{
	u64 now = ktime_get_ns();
	u64 lead = now < session->entry.starts ? session->entry.starts - now : 1;
	bool waits = session == rcu_access_pointer(session->flow->successor) &&
		     !flowsig_session_signs(session);

	return !nla_put_string(skb, FLOWSIG_A_NAME, session->flow->name) &&
	       !(waits &&
		 nla_put_u32(skb, FLOWSIG_A_LEAD_US, DIV_ROUND_UP_ULL(lead, NSEC_PER_USEC)));
}

static bool put_source(struct sk_buff *skb, struct flowsig_net_session *session)
{
	u8 source[sizeof(session->source)];

	spin_lock_bh(&session->source_lock);
	memcpy(source, session->source, sizeof(source));
	spin_unlock_bh(&session->source_lock);
	return !memchr_inv(source, 0, sizeof(source)) ||
	       !nla_put(skb, FLOWSIG_A_SOURCE, sizeof(source), source);
}

static bool put_hearing(struct sk_buff *skb, const struct flowsig_net_session *session)
{
	s64 unannounced = READ_ONCE(session->used) - READ_ONCE(session->entry.heard);
	u64 gap_us = div_u64(READ_ONCE(session->entry.longest_gap), NSEC_PER_USEC);

	return !flowsig_put_u64(skb, FLOWSIG_A_UNANNOUNCED_US,
				div_u64(max_t(s64, unannounced, 0), NSEC_PER_USEC)) &&
	       !nla_put_u32(skb, FLOWSIG_A_ANNOUNCE_INTERVAL_US,
			    min_t(u64, gap_us, FLOWSIG_MAX_ANNOUNCE_US));
}

static bool put_verifying(struct sk_buff *skb, struct flowsig_net_session *session)
{
	const struct flowsig_bound *bound = session->entry.bound;

	return !flowsig_put_u64(skb, FLOWSIG_A_HORIZON, session->entry.params.horizon) &&
	       put_source(skb, session) && put_hearing(skb, session) &&
	       !nla_put_u8(skb, FLOWSIG_A_CLOCK,
			   session->entry.synced ? FLOWSIG_CLOCK_SYNC : FLOWSIG_CLOCK_SYSTEM) &&
	       !nla_put_u32(skb, FLOWSIG_A_CLOCK_ERROR_US, session->entry.clock_error_us) &&
	       !(session->entry.synced && nla_put_u8(skb, FLOWSIG_A_SYNC, session->sync)) &&
	       !(bound && nla_put(skb, FLOWSIG_A_BOUND, sizeof(*bound), bound));
}

static bool put_timed(struct sk_buff *skb, struct flowsig_net_session *session)
{
	bool ready = READ_ONCE(session->entry.prepared);

	if (!session->flow) {
		spin_lock_bh(&session->key_lock);
		ready = session->entry.timed->is_ready(session->entry.core.key, 0);
		spin_unlock_bh(&session->key_lock);
	}
	return !nla_put(skb, FLOWSIG_A_PUBLIC_KEY, session->public_len, session->public_key) &&
	       !nla_put_u32(skb, FLOWSIG_A_SIZE, session->entry.core.key->size) &&
	       !(ready && nla_put_flag(skb, FLOWSIG_A_READY));
}

static bool put_session(struct sk_buff *skb, struct flowsig_net_session *session)
{
	const struct flowsig_session_params *params = &session->entry.params;

	if (nla_put_u8(skb, FLOWSIG_A_DIRECTION, session->flow ? FLOWSIG_SIGN : FLOWSIG_VERIFY) ||
	    nla_put(skb, FLOWSIG_A_HASH, sizeof(params->hash), params->hash) ||
	    nla_put(skb, FLOWSIG_A_IDENTITY, sizeof(params->identity), params->identity) ||
	    nla_put_u8(skb, FLOWSIG_A_SCHEME, params->scheme) ||
	    nla_put_u16(skb, FLOWSIG_A_DEGREE, params->degree) ||
	    nla_put_u8(skb, FLOWSIG_A_SIGNATURE, params->signature) ||
	    flowsig_put_u64(skb, FLOWSIG_A_NOT_BEFORE, params->not_before) ||
	    flowsig_put_u64(skb, FLOWSIG_A_NOT_AFTER, params->not_after) ||
	    (params->modulus && nla_put_u16(skb, FLOWSIG_A_MODULUS, params->modulus)) ||
	    (params->unbound && nla_put_flag(skb, FLOWSIG_A_UNBOUND)) ||
	    (params->blake3 && nla_put_flag(skb, FLOWSIG_A_BLAKE3)) ||
	    (params->wide && nla_put_flag(skb, FLOWSIG_A_WIDE)))
		return false;
	if (!session->entry.core.scheme->prompt &&
	    nla_put(skb, FLOWSIG_A_PATTERN, sizeof(params->pattern), &params->pattern))
		return false;
	if (params->group_count &&
	    nla_put(skb, FLOWSIG_A_GROUPS, params->group_count * sizeof(*params->groups),
		    params->groups))
		return false;
	if (session->entry.timed && !put_timed(skb, session))
		return false;
	return session->flow ? put_signing(skb, session) : put_verifying(skb, session);
}

int flowsig_dump_sessions(struct flowsig_net *fn, struct sk_buff *skb, struct netlink_callback *cb)
{
	struct flowsig_net_session *session;

	list_for_each_entry(session, flowsig_sessions_list(fn), link) {
		void *header;

		if (flowsig_dump_has(cb, session->entry.serial))
			continue;
		header = flowsig_dump_put(skb, cb, FLOWSIG_CMD_SESSION_GET);
		if (flowsig_dump_end(skb, cb, header, header && put_session(skb, session),
				     session->entry.serial))
			return -EMSGSIZE;
	}
	return 0;
}
