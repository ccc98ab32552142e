// SPDX-License-Identifier: GPL-2.0
/*
 * The family. Requests are parsed here rather than by the generic netlink core, so
 * that every refusal can be counted and every secret wiped.
 */
#include <linux/module.h>
#include <net/sock.h>

#include "events.h"
#include "netlink.h"
#include "rx.h"
#include "rx_stream.h"
#include "session.h"

static int cmd_info_get(struct flowsig_request *request)
{
	u64 counters[FLOWSIG_NET_COUNTER_COUNT];
	struct flowsig_net *fn = request->fn;
	struct flowsig_time now;
	struct sk_buff *skb;
	void *header;

	flowsig_counters_sum(counters, fn->stats->count, ARRAY_SIZE(counters));
	if (fn->prepared) {
		counters[FLOWSIG_NET_CACHE_BYTES] = flowsig_rx_table_cached(fn);
		counters[FLOWSIG_NET_HELD_BYTES] += flowsig_rx_held_bytes(fn);
	}

	local_irq_disable();
	now = flowsig_time_now(true);
	local_irq_enable();

	skb = genlmsg_new(GENLMSG_DEFAULT_SIZE, GFP_KERNEL);
	if (!skb)
		return -ENOMEM;
	header = genlmsg_put_reply(skb, request->info, flowsig_family, 0, FLOWSIG_CMD_INFO_GET);
	if (!header || nla_put_u32(skb, FLOWSIG_A_API_VERSION, FLOWSIG_GENL_VERSION) ||
	    nla_put_u32(skb, FLOWSIG_A_MARK_MASK, fn->mark_mask) ||
	    nla_put_u32(skb, FLOWSIG_A_BLOCK_PERIOD_US, READ_ONCE(fn->block_period_us)) ||
	    nla_put_u32(skb, FLOWSIG_A_BLOCK_SIZE, READ_ONCE(fn->block_size)) ||
	    nla_put_u32(skb, FLOWSIG_A_GENERATION, flowsig_clock_generation()) ||
	    flowsig_put_u64(skb, FLOWSIG_A_RAW_TIME, now.raw) ||
	    flowsig_put_u64(skb, FLOWSIG_A_WALL_TIME, now.wall) ||
	    (!COMPAT_NOTICES_FORKS && nla_put_flag(skb, FLOWSIG_A_NO_FORK_NOTICE)) ||
	    (READ_ONCE(fn->control_came) &&
	     flowsig_put_u64(skb, FLOWSIG_A_CONTROL_AGE_MS,
			     flowsig_age_of(READ_ONCE(fn->control_came)))) ||
	    nla_put(skb, FLOWSIG_A_COUNTERS, sizeof(counters), counters)) {
		nlmsg_free(skb);
		return -EMSGSIZE;
	}
	genlmsg_end(skb, header);
	return genlmsg_reply(skb, request->info);
}

static int cmd_flush(struct flowsig_request *request)
{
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
	[FLOWSIG_CMD_FLOW_PUBLISH] = flowsig_cmd_flow_publish,
	[FLOWSIG_CMD_SUBJECT_SET] = flowsig_cmd_subject_set,
};

static u64 generation_of(struct flowsig_net *fn)
{
	return fn->prepared ? flowsig_sessions_generation(fn) : 0;
}

static int run(struct flowsig_request *request)
{
	struct flowsig_net *fn = request->fn;
	u64 generation;
	int err;

	mutex_lock(&fn->lock);
	generation = generation_of(fn);
	err = flowsig_request_parse(request) ?: commands[request->info->genlhdr->cmd](request);
	flowsig_request_unstage(request);
	if (generation_of(fn) != generation)
		flowsig_rx_wake(fn);
	mutex_unlock(&fn->lock);
	return err;
}

static int doit(struct sk_buff *skb, struct genl_info *info)
{
	struct flowsig_request request = {
		.fn = flowsig_net(genl_info_net(info)),
		.info = info,
		.extack = info->extack,
	};
	int err = run(&request);

	/* An error reply would otherwise carry the secret back. */
	if (info->genlhdr->cmd == FLOWSIG_CMD_SESSION_ADD ||
	    info->genlhdr->cmd == FLOWSIG_CMD_STAGE)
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
	if (dump_command(cb) == FLOWSIG_CMD_SUBJECT_GET)
		cb->min_dump_alloc = 2 * FLOWSIG_MAX_GRANTS * sizeof(struct flowsig_grant);
	return 0;
}

static int dumpit(struct sk_buff *skb, struct netlink_callback *cb)
{
	struct flowsig_net *fn = flowsig_net(sock_net(skb->sk));
	int err = 0;

	mutex_lock(&fn->lock);
	if (dump_command(cb) == FLOWSIG_CMD_FLOW_GET)
		err = flowsig_dump_flows(fn, skb, cb);
	else if (fn->prepared && dump_command(cb) == FLOWSIG_CMD_SUBJECT_GET)
		err = flowsig_dump_subjects(fn, skb, cb);
	else if (fn->prepared && dump_command(cb) == FLOWSIG_CMD_STREAM_GET)
		err = flowsig_dump_streams(fn, skb, cb);
	else if (fn->prepared)
		err = flowsig_dump_sessions(fn, skb, cb);
	mutex_unlock(&fn->lock);
	return skb->len ?: err;
}

#define DO(name) { .cmd = FLOWSIG_CMD_##name, .doit = doit, .flags = GENL_ADMIN_PERM }
#define DUMP(name) \
	{ .cmd = FLOWSIG_CMD_##name, .start = dump_start, .dumpit = dumpit, .flags = GENL_ADMIN_PERM }

static const struct genl_ops ops[] = {
	DO(INFO_GET), DO(FLOW_SET), DO(FLOW_DEL), DO(FLOW_MODE), DUMP(FLOW_GET), DO(FLUSH),
	DO(SESSION_ADD), DO(SESSION_DEL), DUMP(SESSION_GET), DO(STAGE), DO(SESSION_PUBLISH),
	DO(SESSION_CHECKPOINT), DO(SESSION_BOUND), DO(FLOW_PUBLISH), DO(SUBJECT_SET),
	DUMP(SUBJECT_GET), DUMP(STREAM_GET),
};

static const struct genl_multicast_group groups[] = {
	[FLOWSIG_GROUP_EVENTS] = { .name = FLOWSIG_MCGRP_EVENTS, COMPAT_GROUP_FOR_ADMIN },
	[FLOWSIG_GROUP_LISTED] = { .name = FLOWSIG_MCGRP_LISTED, COMPAT_GROUP_FOR_ADMIN },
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
	COMPAT_RESV_START_OP(__FLOWSIG_CMD_COUNT)
	.mcgrps = groups,
	.n_mcgrps = ARRAY_SIZE(groups),
};

int __init flowsig_netlink_init(void)
{
	flowsig_family = &family;
	return genl_register_family(&family);
}

void flowsig_netlink_uninit(void)
{
	genl_unregister_family(&family);
}
