// SPDX-License-Identifier: GPL-2.0
/* The counters of streams to netlink. */
#include "netlink.h"
#include "stream_stats.h"

static bool put_stream(struct sk_buff *skb, const struct flowsig_stream_stats *stats)
{
	const struct flowsig_net_flow *flow = stats->key.flow;
	struct flowsig_stream_info info = {
		.ifindex = stats->key.ifindex,
		.port = stats->key.port,
		.failure = READ_ONCE(stats->failure),
		.age = flowsig_age_of(stats->first),
		.passed_age = flowsig_age_of(READ_ONCE(stats->passed)),
		.failed_age = flowsig_age_of(READ_ONCE(stats->failed)),
		.offset = READ_ONCE(stats->offset),
	};
	u64 counters[FLOWSIG_COUNTER_COUNT];

	memcpy(info.source, stats->key.source, sizeof(info.source));
	memcpy(info.group, stats->key.group, sizeof(info.group));
	put_unaligned_be64(READ_ONCE(stats->signer), info.signer);
	for (unsigned int i = 0; i < ARRAY_SIZE(counters); i++)
		counters[i] = atomic64_read(&stats->count[i]);
	return !nla_put(skb, FLOWSIG_A_STREAM, sizeof(info), &info) &&
	       !nla_put(skb, FLOWSIG_A_COUNTERS, sizeof(counters), counters) &&
	       !(flow && (nla_put_string(skb, FLOWSIG_A_NAME, flow->name) ||
			  nla_put_u8(skb, FLOWSIG_A_DIRECTION, flow->direction)));
}

int flowsig_dump_streams(struct flowsig_net *fn, struct sk_buff *skb, struct netlink_callback *cb)
{
	const struct flowsig_stream_stats *stats;

	list_for_each_entry_rcu(stats, flowsig_stream_stats_list(fn), link,
				lockdep_is_held(&fn->lock)) {
		void *header;

		if (flowsig_dump_has(cb, stats->serial))
			continue;
		header = flowsig_dump_put(skb, cb, FLOWSIG_CMD_STREAM_GET);
		if (flowsig_dump_end(skb, cb, header, header && put_stream(skb, stats),
				     stats->serial))
			return -EMSGSIZE;
	}
	return 0;
}
