// SPDX-License-Identifier: GPL-2.0
/* What the commands share. */
#include "core/base/range.h"
#include "events.h"
#include "netlink.h"

int flowsig_request_refuse(struct flowsig_request *request, const struct nlattr *attr, int err,
			   const char *text)
{
	NL_SET_BAD_ATTR(request->extack, attr);
	if (request->extack)
		request->extack->_msg = text;
	return err;
}

int flowsig_request_need(struct flowsig_request *request, enum flowsig_attr type, bool needed)
{
	const struct nlattr *attr = request->attrs[type];

	if (needed == !!attr)
		return 0;
	if (attr)
		return flowsig_request_refuse(request, attr, -EINVAL,
					      "the attribute does not go with the others");
	NL_SET_ERR_ATTR_MISS(request->extack, NULL, type);
	return flowsig_request_refuse(request, NULL, -EINVAL, "a required attribute is missing");
}

int flowsig_request_count(struct flowsig_request *request, enum flowsig_attr type, size_t size)
{
	const struct nlattr *attr = request->attrs[type];

	if (attr && nla_len(attr) % size) {
		NL_SET_ERR_MSG_ATTR(request->extack, attr, "the array ends inside an element");
		return -EINVAL;
	}
	return attr ? nla_len(attr) / size : 0;
}

int flowsig_request_ranges(struct flowsig_request *request, enum flowsig_attr type,
			   struct flowsig_range *ranges, unsigned int count)
{
	const struct nlattr *attr = request->attrs[type];

	if (count)
		nla_memcpy(ranges, attr, count * sizeof(*ranges));
	for (unsigned int i = 0; i < count; i++) {
		if (!flowsig_range_is_valid(&ranges[i])) {
			NL_SET_ERR_MSG_ATTR(request->extack, attr, "a prefix or port is not valid");
			return -EINVAL;
		}
		if (type == FLOWSIG_A_GROUPS && !flowsig_prefix_is_multicast(&ranges[i].prefix)) {
			NL_SET_ERR_MSG_ATTR(request->extack, attr, "a group is not multicast");
			return -EINVAL;
		}
	}
	return 0;
}

void flowsig_counters_sum(u64 *sums, const u64 __percpu *counters, unsigned int count)
{
	int cpu;

	memset(sums, 0, count * sizeof(*sums));
	for_each_possible_cpu(cpu)
		for (unsigned int i = 0; i < count; i++)
			sums[i] += READ_ONCE(per_cpu_ptr(counters, cpu)[i]);
	/* A count that also falls can be read part-way, as below zero. */
	for (unsigned int i = 0; i < count; i++)
		sums[i] = max_t(s64, sums[i], 0);
}

void *flowsig_dump_put(struct sk_buff *skb, struct netlink_callback *cb, enum flowsig_cmd cmd)
{
	return genlmsg_put(skb, NETLINK_CB(cb->skb).portid, cb->nlh->nlmsg_seq, flowsig_family,
			   NLM_F_MULTI, cmd);
}

int flowsig_dump_end(struct sk_buff *skb, struct netlink_callback *cb, void *header, bool whole,
		     u64 serial)
{
	if (!whole) {
		genlmsg_cancel(skb, header);
		return -EMSGSIZE;
	}
	genlmsg_end(skb, header);
	put_unaligned(serial, (u64 *)cb->ctx);
	return 0;
}
