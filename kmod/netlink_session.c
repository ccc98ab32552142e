// SPDX-License-Identifier: GPL-2.0
/* Sessions to and from netlink. */
#include <linux/slab.h>

#include "netlink.h"
#include "session.h"

#define ATTR FLOWSIG_ATTR

static int expect_session(struct flowsig_request *request, enum flowsig_direction direction)
{
	u64 required = ATTR(DIRECTION) | ATTR(HASH) | ATTR(IDENTITY) | ATTR(SCHEME) | ATTR(DEGREE) |
		       ATTR(SIGNATURE) | ATTR(PUBLIC_KEY) | ATTR(NOT_BEFORE) | ATTR(NOT_AFTER);
	u64 optional = ATTR(UNBOUND) | ATTR(GROUPS);

	if (direction == FLOWSIG_VERIFY)
		return flowsig_request_expect(request, required | ATTR(HORIZON), optional);
	return flowsig_request_expect(request,
				      required | ATTR(NAME) | ATTR(SECRET_KEY) | ATTR(ANNOUNCEMENT),
				      optional | ATTR(LEAD_US));
}

static int read_parameters(struct flowsig_request *request, struct flowsig_loaded *session)
{
	struct flowsig_session *core = &session->core;
	struct nlattr **attrs = request->attrs;
	int groups;

	nla_memcpy(core->hash, attrs[FLOWSIG_A_HASH], sizeof(core->hash));
	nla_memcpy(session->identity, attrs[FLOWSIG_A_IDENTITY], sizeof(session->identity));
	core->scheme = flowsig_scheme_by_kind(nla_get_u8(attrs[FLOWSIG_A_SCHEME]));
	core->degree = nla_get_u16(attrs[FLOWSIG_A_DEGREE]);
	core->not_before = nla_get_u64(attrs[FLOWSIG_A_NOT_BEFORE]);
	core->not_after = nla_get_u64(attrs[FLOWSIG_A_NOT_AFTER]);
	core->unbound = attrs[FLOWSIG_A_UNBOUND];

	if (!core->scheme) {
		NL_SET_ERR_MSG(request->extack, "this module does not know the scheme");
		return -EOPNOTSUPP;
	}
	if (!flowsig_scheme_takes_degree(core->scheme, core->degree)) {
		NL_SET_ERR_MSG(request->extack, "the degree does not suit the scheme");
		return -EINVAL;
	}
	if (core->not_after <= core->not_before) {
		NL_SET_ERR_MSG(request->extack, "the session ends before it starts");
		return -EINVAL;
	}
	groups = flowsig_request_count(request, FLOWSIG_A_GROUPS, sizeof(struct flowsig_range));
	if (groups < 0)
		return groups;
	if (groups > FLOWSIG_MAX_SESSION_GROUPS) {
		NL_SET_ERR_MSG(request->extack, "a session has at most "
			       __stringify(FLOWSIG_MAX_SESSION_GROUPS) " groups");
		return -EINVAL;
	}
	session->group_count = groups;
	return flowsig_request_ranges(request, FLOWSIG_A_GROUPS, session->groups, groups);
}

static int read_signing(struct flowsig_request *request, struct flowsig_loaded *session,
			struct flowsig_key_source *source)
{
	struct nlattr **attrs = request->attrs;

	session->flow = flowsig_request_flow(request, FLOWSIG_SIGN);
	session->starts = ktime_get_ns() +
			  (u64)flowsig_request_u32(request, FLOWSIG_A_LEAD_US) * NSEC_PER_USEC;
	session->announcement_len = nla_len(attrs[FLOWSIG_A_ANNOUNCEMENT]);
	nla_memcpy(session->announcement, attrs[FLOWSIG_A_ANNOUNCEMENT], session->announcement_len);
	source->secret_key = nla_data(attrs[FLOWSIG_A_SECRET_KEY]);
	source->secret_len = nla_len(attrs[FLOWSIG_A_SECRET_KEY]);
	return session->flow ? 0 : -ENOENT;
}

int flowsig_cmd_session_add(struct flowsig_request *request)
{
	enum flowsig_direction direction = flowsig_request_u8(request, FLOWSIG_A_DIRECTION);
	const struct flowsig_signature *signature;
	struct flowsig_key_source source = { };
	struct nlattr **attrs = request->attrs;
	struct flowsig_loaded *session;
	size_t announcement_len;
	int err;

	if (expect_session(request, direction))
		return -EINVAL;
	signature = flowsig_signature_by_id(nla_get_u8(attrs[FLOWSIG_A_SIGNATURE]));
	if (!signature) {
		NL_SET_ERR_MSG(request->extack, "this module does not know the signature");
		return -EOPNOTSUPP;
	}
	source.public_key = nla_data(attrs[FLOWSIG_A_PUBLIC_KEY]);
	source.public_len = nla_len(attrs[FLOWSIG_A_PUBLIC_KEY]);

	announcement_len = direction == FLOWSIG_SIGN ? nla_len(attrs[FLOWSIG_A_ANNOUNCEMENT]) : 0;
	session = kzalloc(struct_size(session, announcement, announcement_len), GFP_KERNEL);
	if (!session)
		return -ENOMEM;
	err = read_parameters(request, session);
	if (direction == FLOWSIG_VERIFY)
		session->horizon = nla_get_u64(attrs[FLOWSIG_A_HORIZON]);
	else if (!err)
		err = read_signing(request, session, &source);
	if (err) {
		kfree(session);
		return err;
	}
	return flowsig_session_add(request->fn, session, signature, &source, request->extack);
}

int flowsig_cmd_session_del(struct flowsig_request *request)
{
	const struct nlattr *hash = request->attrs[FLOWSIG_A_HASH];
	struct flowsig_loaded *session = NULL;

	if (flowsig_request_expect(request, ATTR(HASH), 0))
		return -EINVAL;
	if (request->fn->prepared)
		session = flowsig_session_find(request->fn, nla_data(hash));
	if (!session || nla_memcmp(hash, session->core.hash, FLOWSIG_HASH_LEN)) {
		NL_SET_ERR_MSG_ATTR(request->extack, hash, "there is no such session");
		return -ENOENT;
	}
	flowsig_session_delete(request->fn, session);
	return 0;
}

static int put_u64(struct sk_buff *skb, enum flowsig_attr type, u64 value)
{
	return nla_put_u64_64bit(skb, type, value, FLOWSIG_A_PAD);
}

static bool put_signing(struct sk_buff *skb, const struct flowsig_loaded *session)
{
	u64 now = ktime_get_ns();
	bool waits = now < session->starts &&
		     session != flowsig_session_pick(session->flow, now, ktime_get_real_ns());

	return !nla_put_string(skb, FLOWSIG_A_NAME, session->flow->name) &&
	       !(waits && nla_put_u32(skb, FLOWSIG_A_LEAD_US,
				      DIV_ROUND_UP_ULL(session->starts - now, NSEC_PER_USEC)));
}

static bool put_session(struct sk_buff *skb, const struct flowsig_loaded *session)
{
	const struct flowsig_session *core = &session->core;

	if (nla_put_u8(skb, FLOWSIG_A_DIRECTION, session->flow ? FLOWSIG_SIGN : FLOWSIG_VERIFY) ||
	    nla_put(skb, FLOWSIG_A_HASH, sizeof(core->hash), core->hash) ||
	    nla_put(skb, FLOWSIG_A_IDENTITY, sizeof(session->identity), session->identity) ||
	    nla_put_u8(skb, FLOWSIG_A_SCHEME, core->scheme->kind) ||
	    nla_put_u16(skb, FLOWSIG_A_DEGREE, core->degree) ||
	    nla_put_u8(skb, FLOWSIG_A_SIGNATURE, core->key->ops->id) ||
	    put_u64(skb, FLOWSIG_A_NOT_BEFORE, core->not_before) ||
	    put_u64(skb, FLOWSIG_A_NOT_AFTER, core->not_after) ||
	    (core->unbound && nla_put_flag(skb, FLOWSIG_A_UNBOUND)))
		return false;
	if (session->group_count &&
	    nla_put(skb, FLOWSIG_A_GROUPS, session->group_count * sizeof(*session->groups),
		    session->groups))
		return false;
	if (session->flow)
		return put_signing(skb, session);
	return !put_u64(skb, FLOWSIG_A_HORIZON, session->horizon);
}

int flowsig_dump_sessions(struct flowsig_net *fn, struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct flowsig_loaded *session;

	list_for_each_entry(session, flowsig_sessions_list(fn), link) {
		void *header;

		if (session->serial <= get_unaligned((u64 *)cb->ctx))
			continue;
		header = flowsig_dump_put(skb, cb, FLOWSIG_CMD_SESSION_GET);
		if (!header || !put_session(skb, session)) {
			genlmsg_cancel(skb, header);
			return -EMSGSIZE;
		}
		genlmsg_end(skb, header);
		put_unaligned(session->serial, (u64 *)cb->ctx);
	}
	return 0;
}
