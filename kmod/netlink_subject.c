// SPDX-License-Identifier: GPL-2.0
/* Grants and revocations to and from netlink. */
#include "netlink.h"
#include "session.h"

int flowsig_request_grants(struct flowsig_request *request, const struct flowsig_grants **out)
{
	int count = flowsig_request_count(request, FLOWSIG_A_GRANTS, sizeof(struct flowsig_grant));
	int revocations = flowsig_request_count(request, FLOWSIG_A_REVOCATIONS,
						sizeof(struct flowsig_revocation));
	const struct nlattr *attr = request->attrs[FLOWSIG_A_GRANTS];
	struct flowsig_grants *grants;

	*out = NULL;
	if (count < 0 || revocations < 0)
		return -EINVAL;
	if (!count && !revocations)
		return 0;
	grants = flowsig_net_grants_alloc(count, revocations);
	if (!grants)
		return -ENOMEM;
	if (count)
		nla_memcpy((void *)grants->at, attr, nla_len(attr));
	if (revocations)
		nla_memcpy((void *)grants->revocations, request->attrs[FLOWSIG_A_REVOCATIONS],
			   revocations * sizeof(*grants->revocations));
	while (count--) {
		if (!flowsig_grant_is_valid(&grants->at[count])) {
			flowsig_net_grants_free(grants);
			return flowsig_request_refuse(request, attr, -EINVAL,
						      "a grant is not valid");
		}
	}
	*out = grants;
	return 0;
}

int flowsig_cmd_subject_set(struct flowsig_request *request)
{
	const struct nlattr *identity = request->attrs[FLOWSIG_A_IDENTITY];
	struct flowsig_subject *subject = NULL;
	const struct flowsig_grants *grants;
	int err;

	if (request->fn->prepared)
		subject = flowsig_net_subject_find(flowsig_sessions_subjects(request->fn),
						   nla_data(identity));
	if (!subject)
		return flowsig_request_refuse(request, identity, -ENOENT,
					      "the identity has no verifying session");
	err = flowsig_request_grants(request, &grants);
	if (!err)
		flowsig_net_subject_set(subject, grants);
	return err;
}

static bool put_subject(struct sk_buff *skb, const struct flowsig_subject *subject)
{
	const struct flowsig_grants *grants = subject->grants;

	return !nla_put(skb, FLOWSIG_A_IDENTITY, sizeof(subject->key), subject->key) &&
	       !nla_put(skb, FLOWSIG_A_GRANTS, grants->count * sizeof(*grants->at), grants->at) &&
	       !nla_put(skb, FLOWSIG_A_REVOCATIONS,
			grants->revocation_count * sizeof(*grants->revocations),
			grants->revocations);
}

int flowsig_dump_subjects(struct flowsig_net *fn, struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct flowsig_net_subject *entry;

	list_for_each_entry(entry, &flowsig_sessions_subjects(fn)->list, link) {
		void *header;

		if (!entry->subject.grants || flowsig_dump_has(cb, entry->serial))
			continue;
		header = flowsig_dump_put(skb, cb, FLOWSIG_CMD_SUBJECT_GET);
		if (flowsig_dump_end(skb, cb, header, header && put_subject(skb, &entry->subject),
				     entry->serial))
			return -EMSGSIZE;
	}
	return 0;
}
