// SPDX-License-Identifier: GPL-2.0
#include <poll.h>

#include "cli/watch.h"
#include "proto/control/assembly.h"

static bool was_heard(const struct flowsig_watch *watch, const struct flowsig_session_params *params)
{
	for (size_t i = 0; i < watch->heard_count; i++)
		if (!memcmp(watch->heard[i].params.hash, params->hash, sizeof(params->hash)))
			return true;
	return false;
}

static int read_event(const struct nlmsghdr *event, void *context)
{
	static struct flowsig_assemblies assemblies;
	const struct nlattr *attrs[FLOWSIG_A_MAX + 1];
	struct flowsig_announcement announcement;
	struct flowsig_watch *watch = context;
	struct flowsig_heard *heard;
	const u8 *message;
	int len;

	if (event->nlmsg_type != watch->module.family || watch->heard_count == FLOWSIG_MAX_HEARD ||
	    flowsig_netlink_command(event) != FLOWSIG_CMD_ANNOUNCEMENT)
		return 0;
	flowsig_netlink_parse(attrs, ARRAY_SIZE(attrs), event);
	if (!attrs[FLOWSIG_A_ANNOUNCEMENT] || attrs[FLOWSIG_A_LOADED])
		return 0;
	message = mnl_attr_get_payload(attrs[FLOWSIG_A_ANNOUNCEMENT]);
	len = mnl_attr_get_payload_len(attrs[FLOWSIG_A_ANNOUNCEMENT]);
	if (flowsig_control_kind(message, len) == FLOWSIG_KIND_PART)
		len = flowsig_assemblies_add(&assemblies, message, len, &message);
	if (len <= 0 || !flowsig_announcement_parse(&announcement, message, len) ||
	    was_heard(watch, &announcement.params) || !flowsig_announcement_verify(&announcement))
		return 0;

	heard = &watch->heard[watch->heard_count++];
	*heard = (struct flowsig_heard){
		.params = announcement.params,
		.identity = announcement.identity,
		.source.len = 128,
	};
	flowsig_attr_copy(heard->source.addr, sizeof(heard->source.addr), attrs[FLOWSIG_A_SOURCE]);
	return 0;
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
	return listen_for(watch, ns) ?: read_state(watch);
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
