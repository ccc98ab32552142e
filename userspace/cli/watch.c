// SPDX-License-Identifier: GPL-2.0
#include <poll.h>
#include <stdlib.h>

#include "cli/watch.h"
#include "kernel/status.h"
#include "proto/control/assembly.h"

/* Finds or adds it. NULL if there is no room, or its identity did not sign it. */
static struct flowsig_heard *hear(struct flowsig_watch *watch, const u8 *message, size_t len)
{
	struct flowsig_announcement announcement;
	struct flowsig_heard *heard = watch->heard;

	if (!flowsig_announcement_parse(&announcement, message, len))
		return NULL;
	for (; heard < watch->heard + watch->heard_count; heard++)
		if (!memcmp(heard->params.hash, announcement.params.hash, FLOWSIG_HASH_LEN))
			return heard;
	if (watch->heard_count == FLOWSIG_MAX_HEARD || !flowsig_announcement_verify(&announcement))
		return NULL;
	watch->heard_count++;
	*heard = (struct flowsig_heard){
		.params = announcement.params,
		.identity = announcement.identity,
		.source.len = 128,
	};
	return heard;
}

static int read_event(const struct nlmsghdr *event, void *context)
{
	static struct flowsig_assemblies assemblies;
	const struct nlattr *attrs[FLOWSIG_A_MAX + 1];
	struct flowsig_watch *watch = context;
	struct flowsig_heard *heard;
	const u8 *message;
	int len;

	if (event->nlmsg_type != watch->module.family ||
	    flowsig_netlink_command(event) != FLOWSIG_CMD_ANNOUNCEMENT)
		return 0;
	flowsig_netlink_parse(attrs, ARRAY_SIZE(attrs), event);
	if (!attrs[FLOWSIG_A_ANNOUNCEMENT] || attrs[FLOWSIG_A_LOADED])
		return 0;
	message = mnl_attr_get_payload(attrs[FLOWSIG_A_ANNOUNCEMENT]);
	len = mnl_attr_get_payload_len(attrs[FLOWSIG_A_ANNOUNCEMENT]);
	if (flowsig_control_kind(message, len) == FLOWSIG_KIND_PART)
		len = flowsig_assemblies_add(&assemblies, message, len, &message);
	heard = len > 0 ? hear(watch, message, len) : NULL;
	if (heard)
		flowsig_attr_copy(heard->source.addr, sizeof(heard->source.addr),
				  attrs[FLOWSIG_A_SOURCE]);
	return 0;
}

static void recall(struct flowsig_watch *watch, const json_t *refused)
{
	size_t len, source_len = 0;
	char *message = flowsig_json_get_bytes(json_object_get(refused, "announcement"), &len);
	char *source = flowsig_json_get_bytes(json_object_get(refused, "source"), &source_len);
	struct flowsig_heard *heard = message ? hear(watch, (u8 *)message, len) : NULL;

	if (heard && source_len == sizeof(heard->source.addr)) {
		memcpy(heard->source.addr, source, source_len);
		heard->refusal = (u64)json_integer_value(json_object_get(refused, "refusal")) %
				 FLOWSIG_REFUSAL_COUNT;
		snprintf(heard->name, sizeof(heard->name), "%s",
			 json_string_value(json_object_get(refused, "name")) ?: "");
	}
	free(message);
	free(source);
}

static void heard_complete(struct flowsig_watch *watch)
{
	const struct flowsig_module_sessions *sessions = &watch->now.sessions;
	const json_t *refusals = json_object_get(watch->now.status, "refused");

	for (size_t i = 0; i < json_array_size(refusals); i++)
		recall(watch, json_array_get(refusals, i));
	for (struct flowsig_heard *heard = watch->heard; heard < watch->heard + watch->heard_count;
	     heard++)
		heard->is_own = flowsig_sessions_have(sessions, &heard->params, FLOWSIG_SIGN);
}

static int listen_for(struct flowsig_watch *watch, u64 ns)
{
	u64 now, end = flowsig_clock_ns(CLOCK_MONOTONIC) + ns;
	struct pollfd events = { .events = POLLIN };
	int err;

	if (!watch->listening) {
		err = flowsig_netlink_init(&watch->events);
		watch->listening = !err;
		if (err || flowsig_netlink_join(&watch->events, watch->module.events))
			return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", watch->events.error.text);
	}
	events.fd = mnl_socket_get_fd(watch->events.socket);
	/* Senders repeat themselves, so lost events need no recovery. */
	while ((now = flowsig_clock_ns(CLOCK_MONOTONIC)) < end)
		if (poll(&events, 1, DIV_ROUND_UP(end - now, NSEC_PER_MSEC)) > 0)
			flowsig_netlink_read_event(&watch->events, read_event, watch);
	return 0;
}

/* Finding the module again names the cause if it has gone. */
static int read_state(struct flowsig_watch *watch)
{
	if (flowsig_module_find(&watch->module) || flowsig_state_read(&watch->now, &watch->module))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", flowsig_module_error(&watch->module));
	return 0;
}

int flowsig_watch_init(struct flowsig_watch *watch)
{
	int status;

	*watch = (struct flowsig_watch){};
	if (flowsig_module_init(&watch->module))
		status = flowsig_fail(FLOWSIG_EXIT_USAGE, "%s",
				      flowsig_module_error(&watch->module));
	else
		status = read_state(watch);
	if (status)
		flowsig_watch_uninit(watch);
	return status;
}

int flowsig_watch_run(struct flowsig_watch *watch, u64 ns)
{
	flowsig_state_uninit(&watch->before);
	watch->before = watch->now;
	watch->now = (struct flowsig_state){};
	watch->heard_count = 0;
	if (listen_for(watch, ns) || read_state(watch))
		return FLOWSIG_EXIT_USAGE;
	heard_complete(watch);
	return 0;
}

void flowsig_watch_uninit(struct flowsig_watch *watch)
{
	flowsig_state_uninit(&watch->before);
	flowsig_state_uninit(&watch->now);
	if (watch->listening)
		flowsig_netlink_uninit(&watch->events);
	flowsig_module_uninit(&watch->module);
}

void flowsig_watch_gains(const struct flowsig_watch *watch, const struct flowsig_flow *flow,
			 u64 gains[FLOWSIG_COUNTER_COUNT])
{
	const struct flowsig_flow *old;

	old = flowsig_flows_find(&watch->before.flows, flow->name, flow->direction);
	/* "lost" falls when a gap is filled, and all start again in a flow that was made anew. */
	for (int i = 0; i < FLOWSIG_COUNTER_COUNT; i++)
		gains[i] = flow->counters[i] - min_t(u64, flow->counters[i],
						     old ? old->counters[i] : 0);
}
