// SPDX-License-Identifier: GPL-2.0
/*
 * The family, and what its commands share. Requests are validated here rather
 * than by the generic netlink core, so that every refusal can be counted and
 * every secret wiped.
 */
#include <linux/module.h>
#include <net/sock.h>

#include "core/base/range.h"
#include "netlink.h"
#include "receive_stream.h"

/* For the attributes of an event beside its message. */
#define EVENT_ROOM 64

enum { GROUP_EVENTS, GROUP_LISTED };

static struct genl_family family;

#define BYTES_UP_TO(most) { .type = NLA_BINARY, .len = (most) }
#define U32_BETWEEN(name) NLA_POLICY_FULL_RANGE(NLA_U32, &name##_range)

static struct netlink_range_validation period_range = {
	FLOWSIG_MIN_BLOCK_PERIOD_US, FLOWSIG_MAX_BLOCK_PERIOD_US
};

static struct netlink_range_validation announce_range = {
	FLOWSIG_MIN_ANNOUNCE_US, FLOWSIG_MAX_ANNOUNCE_US
};

static struct netlink_range_validation age_range = { FLOWSIG_MIN_AGE_US, FLOWSIG_MAX_AGE_US };
static struct netlink_range_validation error_range = { 0, FLOWSIG_MAX_AGE_US };
static struct netlink_range_validation lead_range = { 0, FLOWSIG_MAX_LEAD_US };
static struct netlink_range_validation staged_range = { 1, FLOWSIG_MAX_STAGED };
static struct netlink_range_validation time_range = { 0, S64_MAX };

/* The length of a name or array is checked by check_lengths(), which can say the limit. */
static const struct nla_policy policy[FLOWSIG_A_MAX + 1] = {
	[FLOWSIG_A_NAME] = { .type = NLA_NUL_STRING },
	[FLOWSIG_A_DIRECTION] = NLA_POLICY_MAX(NLA_U8, FLOWSIG_VERIFY),
	[FLOWSIG_A_GROUPS] = { .type = NLA_BINARY },
	[FLOWSIG_A_MARK] = NLA_POLICY_MIN(NLA_U32, 1),
	[FLOWSIG_A_CONTROL_PORT] = NLA_POLICY_MIN(NLA_U16, 1),
	[FLOWSIG_A_BLOCK_PERIOD_US] = U32_BETWEEN(period),
	[FLOWSIG_A_BLOCK_SIZE] = NLA_POLICY_RANGE(NLA_U32, 1, FLOWSIG_MAX_BLOCK_SIZE),
	[FLOWSIG_A_ANNOUNCE_INTERVAL_US] = U32_BETWEEN(announce),
	[FLOWSIG_A_MODE] = NLA_POLICY_MAX(NLA_U8, FLOWSIG_MONITOR),
	[FLOWSIG_A_TRUST] = { .type = NLA_BINARY },
	[FLOWSIG_A_PORT_GUARD] = { .type = NLA_FLAG },
	[FLOWSIG_A_ALLOW_UNSIGNED] = { .type = NLA_BINARY },
	[FLOWSIG_A_UNBOUND] = { .type = NLA_FLAG },
	[FLOWSIG_A_MAX_AGE_US] = U32_BETWEEN(age),
	[FLOWSIG_A_CLOCK_ERROR_US] = U32_BETWEEN(error),
	[FLOWSIG_A_VERIFY_LEVEL] = { .type = NLA_U8 },
	[FLOWSIG_A_HASH] = NLA_POLICY_EXACT_LEN(FLOWSIG_HASH_LEN),
	[FLOWSIG_A_IDENTITY] = NLA_POLICY_EXACT_LEN(FLOWSIG_HASH_LEN),
	[FLOWSIG_A_SCHEME] = { .type = NLA_U8 },
	[FLOWSIG_A_DEGREE] = { .type = NLA_U16 },
	[FLOWSIG_A_SIGNATURE] = { .type = NLA_U8 },
	[FLOWSIG_A_PUBLIC_KEY] = BYTES_UP_TO(FLOWSIG_MAX_KEY),
	[FLOWSIG_A_SECRET_KEY] = BYTES_UP_TO(FLOWSIG_MAX_KEY),
	[FLOWSIG_A_NOT_BEFORE] = NLA_POLICY_FULL_RANGE(NLA_U64, &time_range),
	[FLOWSIG_A_NOT_AFTER] = NLA_POLICY_FULL_RANGE(NLA_U64, &time_range),
	[FLOWSIG_A_HORIZON] = { .type = NLA_U64 },
	[FLOWSIG_A_ANNOUNCEMENT] = NLA_POLICY_RANGE(NLA_BINARY, 1, FLOWSIG_MAX_ANNOUNCEMENT),
	[FLOWSIG_A_LEAD_US] = U32_BETWEEN(lead),
	[FLOWSIG_A_TRAILER] = NLA_POLICY_MAX(NLA_U8, FLOWSIG_TRAILER_PAYLOAD),
	[FLOWSIG_A_OVERSIZE] = NLA_POLICY_MAX(NLA_U8, FLOWSIG_OVERSIZE_FRAGMENT),
	[FLOWSIG_A_COPIES] = NLA_POLICY_RANGE(NLA_U8, 1, FLOWSIG_MAX_COPIES),
	[FLOWSIG_A_CLOCK] = NLA_POLICY_MAX(NLA_U8, FLOWSIG_CLOCK_SYNC),
	[FLOWSIG_A_RAW_TIME] = NLA_POLICY_FULL_RANGE(NLA_U64, &time_range),
	[FLOWSIG_A_GENERATION] = { .type = NLA_U32 },
	[FLOWSIG_A_SIZE] = U32_BETWEEN(staged),
	[FLOWSIG_A_OFFSET] = { .type = NLA_U32 },
	[FLOWSIG_A_DATA] = NLA_POLICY_MIN_LEN(1),
	[FLOWSIG_A_STAGED] = { .type = NLA_FLAG },
	[FLOWSIG_A_PIECE_LEN] = NLA_POLICY_RANGE(NLA_U16, 1, FLOWSIG_MAX_PIECE),
	[FLOWSIG_A_PIECE_GAP_US] = U32_BETWEEN(period),
	[FLOWSIG_A_SYNC] = NLA_POLICY_MAX(NLA_U8, FLOWSIG_SYNC_BAD_REPLY),
	[FLOWSIG_A_BOUND] = NLA_POLICY_EXACT_LEN(sizeof(struct flowsig_bound)),
	[FLOWSIG_A_WIDE] = { .type = NLA_FLAG },
	[FLOWSIG_A_PATTERN] = NLA_POLICY_EXACT_LEN(sizeof(struct flowsig_pattern)),
	[FLOWSIG_A_SIGNATURES] = NLA_POLICY_MIN(NLA_U32, 1),
	[FLOWSIG_A_MODULUS] = NLA_POLICY_MIN(NLA_U16, 1),
	[FLOWSIG_A_CLOCK_UNTRUSTED] = { .type = NLA_FLAG },
};

static int check_lengths(struct flowsig_request *request)
{
	static const struct {
		enum flowsig_attr type;
		int len;
		const char *text;
	} limits[] = {
		{ FLOWSIG_A_NAME, FLOWSIG_MAX_NAME + 1,
		  "a name has at most " __stringify(FLOWSIG_MAX_NAME) " bytes" },
		{ FLOWSIG_A_GROUPS, FLOWSIG_MAX_GROUPS * sizeof(struct flowsig_range),
		  "a flow has at most " __stringify(FLOWSIG_MAX_GROUPS) " groups" },
		{ FLOWSIG_A_TRUST, FLOWSIG_MAX_TRUST * sizeof(struct flowsig_trust),
		  "a flow trusts at most " __stringify(FLOWSIG_MAX_TRUST) " identities" },
		{ FLOWSIG_A_ALLOW_UNSIGNED, FLOWSIG_MAX_ALLOW * sizeof(struct flowsig_range),
		  "a flow exempts at most " __stringify(FLOWSIG_MAX_ALLOW) " destinations" },
	};

	for (unsigned int i = 0; i < ARRAY_SIZE(limits); i++) {
		const struct nlattr *attr = request->attrs[limits[i].type];

		if (attr && nla_len(attr) > limits[i].len) {
			NL_SET_BAD_ATTR(request->extack, attr);
			if (request->extack)
				request->extack->_msg = limits[i].text;
			return -ERANGE;
		}
	}
	return 0;
}

int flowsig_request_expect(struct flowsig_request *request, u64 required, u64 optional)
{
	BUILD_BUG_ON(FLOWSIG_A_MAX >= 64);
	for (int type = 1; type <= FLOWSIG_A_MAX; type++) {
		const struct nlattr *attr = request->attrs[type];

		if (!attr && (required & BIT_ULL(type))) {
			NL_SET_ERR_ATTR_MISS(request->extack, NULL, type);
			NL_SET_ERR_MSG(request->extack, "a required attribute is missing");
			return -EINVAL;
		}
		if (attr && !((required | optional) & BIT_ULL(type))) {
			NL_SET_ERR_MSG_ATTR(request->extack, attr,
					    "the attribute does not belong in this request");
			return -EINVAL;
		}
	}
	return 0;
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

static int cmd_info_get(struct flowsig_request *request)
{
	u64 counters[FLOWSIG_NET_COUNTER_COUNT];
	struct flowsig_net *fn = request->fn;
	struct flowsig_moment moment;
	struct sk_buff *skb;
	void *header;

	if (flowsig_request_expect(request, 0, 0))
		return -EINVAL;
	flowsig_counters_sum(counters, fn->stats->count, ARRAY_SIZE(counters));
	if (fn->prepared)
		counters[FLOWSIG_NET_CACHE_BYTES] = flowsig_receive_table_cached(fn);

	local_irq_disable();
	moment = flowsig_moment_now();
	local_irq_enable();

	skb = genlmsg_new(GENLMSG_DEFAULT_SIZE, GFP_KERNEL);
	if (!skb)
		return -ENOMEM;
	header = genlmsg_put_reply(skb, request->info, &family, 0, FLOWSIG_CMD_INFO_GET);
	if (!header || nla_put_u32(skb, FLOWSIG_A_API_VERSION, FLOWSIG_GENL_VERSION) ||
	    nla_put_u32(skb, FLOWSIG_A_MARK_MASK, fn->mark_mask) ||
	    nla_put_u32(skb, FLOWSIG_A_BLOCK_PERIOD_US, READ_ONCE(fn->block_period_us)) ||
	    nla_put_u32(skb, FLOWSIG_A_BLOCK_SIZE, READ_ONCE(fn->block_size)) ||
	    nla_put_u32(skb, FLOWSIG_A_GENERATION, flowsig_clock_generation()) ||
	    flowsig_put_u64(skb, FLOWSIG_A_RAW_TIME, moment.raw) ||
	    flowsig_put_u64(skb, FLOWSIG_A_WALL_TIME, moment.wall) ||
	    nla_put(skb, FLOWSIG_A_COUNTERS, sizeof(counters), counters)) {
		nlmsg_free(skb);
		return -EMSGSIZE;
	}
	genlmsg_end(skb, header);
	return genlmsg_reply(skb, request->info);
}

static int cmd_flush(struct flowsig_request *request)
{
	if (flowsig_request_expect(request, 0, 0))
		return -EINVAL;
	flowsig_net_flush(request->fn);
	return 0;
}

static int (*const commands[])(struct flowsig_request *request) = {
	[FLOWSIG_CMD_INFO_GET] = cmd_info_get,
	[FLOWSIG_CMD_FLOW_SET] = flowsig_cmd_flow_set,
	[FLOWSIG_CMD_FLOW_DEL] = flowsig_cmd_flow_del,
	[FLOWSIG_CMD_FLOW_MODE] = flowsig_cmd_flow_mode,
	[FLOWSIG_CMD_FLUSH] = cmd_flush,
	[FLOWSIG_CMD_SESSION_ADD] = flowsig_cmd_session_add,
	[FLOWSIG_CMD_SESSION_DEL] = flowsig_cmd_session_del,
	[FLOWSIG_CMD_STAGE] = flowsig_cmd_stage,
	[FLOWSIG_CMD_SESSION_PUBLISH] = flowsig_cmd_session_publish,
	[FLOWSIG_CMD_SESSION_CHECKPOINT] = flowsig_cmd_session_checkpoint,
	[FLOWSIG_CMD_SESSION_BOUND] = flowsig_cmd_session_bound,
};

static int doit(struct sk_buff *skb, struct genl_info *info)
{
	struct flowsig_request request = {
		.fn = flowsig_net(genl_info_net(info)),
		.info = info,
		.extack = info->extack,
	};
	int err;

	err = nlmsg_parse(info->nlhdr, GENL_HDRLEN, request.attrs, FLOWSIG_A_MAX, policy,
			  info->extack) ?: check_lengths(&request);
	if (!err) {
		mutex_lock(&request.fn->lock);
		err = commands[info->genlhdr->cmd](&request);
		flowsig_request_unstage(&request);
		mutex_unlock(&request.fn->lock);
	}
	/* An error reply would otherwise carry the secret back. */
	if (info->genlhdr->cmd == FLOWSIG_CMD_SESSION_ADD || info->genlhdr->cmd == FLOWSIG_CMD_STAGE)
		memzero_explicit(genlmsg_data(info->genlhdr), genlmsg_len(info->genlhdr));

	if (err == -ENOMEM)
		NL_SET_ERR_MSG(info->extack, "the kernel is short of memory");
	if (err)
		flowsig_net_count(request.fn, FLOWSIG_NET_NETLINK_REFUSED);
	return err;
}

static u8 dump_command(const struct netlink_callback *cb)
{
	return ((const struct genlmsghdr *)nlmsg_data(cb->nlh))->cmd;
}

static int dump_start(struct netlink_callback *cb)
{
	struct flowsig_net *fn = flowsig_net(sock_net(cb->skb->sk));

	if (nlmsg_attrlen(cb->nlh, GENL_HDRLEN)) {
		NL_SET_ERR_MSG(cb->extack, "a dump takes no attributes");
		flowsig_net_count(fn, FLOWSIG_NET_NETLINK_REFUSED);
		return -EINVAL;
	}
	if (dump_command(cb) == FLOWSIG_CMD_FLOW_GET) {
		mutex_lock(&fn->lock);
		cb->min_dump_alloc = flowsig_dump_flows_size(fn);
		mutex_unlock(&fn->lock);
	}
	return 0;
}

static int dumpit(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct flowsig_net *fn = flowsig_net(sock_net(skb->sk));
	int err = 0;

	mutex_lock(&fn->lock);
	if (dump_command(cb) == FLOWSIG_CMD_FLOW_GET)
		err = flowsig_dump_flows(fn, skb, cb);
	else if (fn->prepared)
		err = flowsig_dump_sessions(fn, skb, cb);
	mutex_unlock(&fn->lock);
	return skb->len ?: err;
}

void *flowsig_dump_put(struct sk_buff *skb, struct netlink_callback *cb, enum flowsig_cmd cmd)
{
	return genlmsg_put(skb, NETLINK_CB(cb->skb).portid, cb->nlh->nlmsg_seq, &family,
			   NLM_F_MULTI, cmd);
}

bool flowsig_netlink_event(struct flowsig_net *fn, const struct flowsig_event *event)
{
	const struct flowsig_datagram *message = &event->packet->datagram;
	unsigned int group = GROUP_EVENTS;
	struct sk_buff *skb;
	void *header;

	if (event->listed && genl_has_listeners(&family, fn->net, GROUP_LISTED))
		group = GROUP_LISTED;
	else if (!genl_has_listeners(&family, fn->net, GROUP_EVENTS))
		return false;
	skb = genlmsg_new(nla_total_size(message->len) + EVENT_ROOM, GFP_ATOMIC | __GFP_NOWARN);
	if (!skb)
		return false;
	header = genlmsg_put(skb, 0, 0, &family, 0, event->cmd);
	if (!header ||
	    nla_put(skb, event->cmd == FLOWSIG_CMD_PIECE ? FLOWSIG_A_DATA : FLOWSIG_A_ANNOUNCEMENT,
		    message->len, message->payload) ||
	    nla_put(skb, FLOWSIG_A_SOURCE, sizeof(message->ends.source), message->ends.source) ||
	    nla_put_u32(skb, FLOWSIG_A_IFINDEX, flowsig_packet_interface(event->packet)) ||
	    (event->loaded && nla_put_flag(skb, FLOWSIG_A_LOADED))) {
		nlmsg_free(skb);
		return false;
	}
	genlmsg_end(skb, header);
	return !genlmsg_multicast_netns(&family, fn->net, skb, 0, group, GFP_ATOMIC);
}

#define DO(name) { .cmd = FLOWSIG_CMD_##name, .doit = doit, .flags = GENL_ADMIN_PERM }
#define DUMP(name) \
	{ .cmd = FLOWSIG_CMD_##name, .start = dump_start, .dumpit = dumpit, .flags = GENL_ADMIN_PERM }

static const struct genl_ops ops[] = {
	DO(INFO_GET), DO(FLOW_SET), DO(FLOW_DEL), DO(FLOW_MODE), DUMP(FLOW_GET), DO(FLUSH),
	DO(SESSION_ADD), DO(SESSION_DEL), DUMP(SESSION_GET), DO(STAGE), DO(SESSION_PUBLISH),
	DO(SESSION_CHECKPOINT), DO(SESSION_BOUND),
};

static const struct genl_multicast_group groups[] = {
	[GROUP_EVENTS] = { .name = FLOWSIG_MCGRP_EVENTS, .flags = GENL_MCAST_CAP_NET_ADMIN },
	[GROUP_LISTED] = { .name = FLOWSIG_MCGRP_LISTED, .flags = GENL_MCAST_CAP_NET_ADMIN },
};

static struct genl_family family __ro_after_init = {
	.name = FLOWSIG_GENL_NAME,
	.version = FLOWSIG_GENL_VERSION,
	.module = THIS_MODULE,
	.netnsok = true,
	.parallel_ops = true,
	.ops = ops,
	.n_ops = ARRAY_SIZE(ops),
	/* Without this, the core would refuse every attribute of a command with no policy. */
	.resv_start_op = __FLOWSIG_CMD_COUNT,
	.mcgrps = groups,
	.n_mcgrps = ARRAY_SIZE(groups),
};

int __init flowsig_netlink_init(void)
{
	return genl_register_family(&family);
}

void flowsig_netlink_uninit(void)
{
	genl_unregister_family(&family);
}
