/* SPDX-License-Identifier: GPL-2.0 */
/* Generic netlink, as uapi/flowsig.h describes it. */
#ifndef FLOWSIG_NETLINK_H
#define FLOWSIG_NETLINK_H

#include <net/genetlink.h>

#include "net.h"

int flowsig_netlink_init(void);
void flowsig_netlink_uninit(void);

/* For the commands, which run under fn->lock. */

struct flowsig_request {
	struct flowsig_net *fn;
	struct genl_info *info;
	struct netlink_ext_ack *extack;
	struct nlattr *attrs[FLOWSIG_A_MAX + 1];
};

/* Fills in the attributes, by the policy of the request's command. */
int flowsig_request_parse(struct flowsig_request *request);
/* Gives the cause, and the attribute to blame if that is not NULL. Returns @err. */
int flowsig_request_refuse(struct flowsig_request *request, const struct nlattr *attr, int err,
			   const char *text);
/* For an attribute that depends on others: refuses it unless it is there just if @needed. */
int flowsig_request_need(struct flowsig_request *request, enum flowsig_attr type, bool needed);
/* The number of elements in an array attribute, which may be absent, or -EINVAL. */
int flowsig_request_count(struct flowsig_request *request, enum flowsig_attr type, size_t size);
int flowsig_request_ranges(struct flowsig_request *request, enum flowsig_attr type,
			   struct flowsig_range *ranges, unsigned int count);

static inline u32 flowsig_request_u32(const struct flowsig_request *request, enum flowsig_attr type)
{
	return request->attrs[type] ? nla_get_u32(request->attrs[type]) : 0;
}

static inline u16 flowsig_request_u16(const struct flowsig_request *request, enum flowsig_attr type)
{
	return request->attrs[type] ? nla_get_u16(request->attrs[type]) : 0;
}

static inline u8 flowsig_request_u8(const struct flowsig_request *request, enum flowsig_attr type)
{
	return request->attrs[type] ? nla_get_u8(request->attrs[type]) : 0;
}

/* Starts one message of a dump. */
void *flowsig_dump_put(struct sk_buff *skb, struct netlink_callback *cb, enum flowsig_cmd cmd);
/* Ends it if it is @whole, and otherwise takes it back and gives -EMSGSIZE. */
int flowsig_dump_end(struct sk_buff *skb, struct netlink_callback *cb, void *header, bool whole,
		     u64 serial);

/* A dump resumes by serial, so that whatever outlasts it appears exactly once. */
static inline bool flowsig_dump_has(const struct netlink_callback *cb, u64 serial)
{
	return serial <= get_unaligned((u64 *)cb->ctx);
}

static inline int flowsig_put_u64(struct sk_buff *skb, enum flowsig_attr type, u64 value)
{
	return nla_put_u64_64bit(skb, type, value, FLOWSIG_A_PAD);
}

/* In milliseconds, of a time in jiffies; U64_MAX if that is 0. */
static inline u64 flowsig_age_of(u64 then)
{
	return then ? jiffies64_to_msecs(get_jiffies_64() - then) : U64_MAX;
}

/* Adds up per-CPU counters. */
void flowsig_counters_sum(u64 *sums, const u64 __percpu *counters, unsigned int count);

int flowsig_cmd_flow_set(struct flowsig_request *request);
int flowsig_cmd_flow_del(struct flowsig_request *request);
int flowsig_cmd_flow_mode(struct flowsig_request *request);
int flowsig_cmd_flow_publish(struct flowsig_request *request);
int flowsig_dump_flows(struct flowsig_net *fn, struct sk_buff *skb, struct netlink_callback *cb);
size_t flowsig_dump_flows_size(struct flowsig_net *fn);
/* The flow that the request names, or NULL with the reason set. */
struct flowsig_net_flow *flowsig_request_flow(struct flowsig_request *request,
					      enum flowsig_direction direction);

int flowsig_cmd_session_add(struct flowsig_request *request);
int flowsig_cmd_session_del(struct flowsig_request *request);
int flowsig_cmd_session_publish(struct flowsig_request *request);
int flowsig_cmd_session_checkpoint(struct flowsig_request *request);
int flowsig_cmd_session_bound(struct flowsig_request *request);
int flowsig_dump_sessions(struct flowsig_net *fn, struct sk_buff *skb, struct netlink_callback *cb);

/* The request's GRANTS and REVOCATIONS, in new memory; NULL if it has none. */
int flowsig_request_grants(struct flowsig_request *request, const struct flowsig_grants **out);
int flowsig_cmd_subject_set(struct flowsig_request *request);
int flowsig_dump_subjects(struct flowsig_net *fn, struct sk_buff *skb, struct netlink_callback *cb);

int flowsig_dump_streams(struct flowsig_net *fn, struct sk_buff *skb, struct netlink_callback *cb);

int flowsig_cmd_stage(struct flowsig_request *request);
/* What the caller has staged, or NULL with the reason set. */
const struct flowsig_stage *flowsig_request_staged(struct flowsig_request *request);
/* Wipes that, if the request asked for it. */
void flowsig_request_unstage(struct flowsig_request *request);

#endif
