// SPDX-License-Identifier: GPL-2.0
/* flowsig monitor: what changed in each second. */
#include <inttypes.h>
#include <stdarg.h>

#include "cli/diagnosis.h"

/* In one second. Anyone on the network can cause events. */
#define MAX_EVENTS 50

struct monitor {
	struct flowsig_watch watch;
	bool json;
	unsigned int events;
};

static void print_event(const struct monitor *monitor, const char *event,
			const struct flowsig_flow *flow, const char *text)
{
	const char *direction = flow ? flowsig_direction_name(flow->direction) : NULL;
	struct flowsig_text name = flowsig_name_text(flow ? flow->name : "");
	u64 now = monitor->watch.now.info.wall_time;

	if (monitor->json)
		flowsig_json_print(json_pack("{sIssss?ss?ss}", "time", (json_int_t)now, "event", event,
					     "direction", direction, "flow", flow ? name.s : NULL,
					     "text", text));
	else if (flow)
		printf("%s %s [%s %s]%s%s\n", flowsig_time_text(now).s, event, direction, name.s,
		       *text ? " " : "", text);
	else
		printf("%s %s %s\n", flowsig_time_text(now).s, event, text);
}

FLOWSIG_PRINTF(4, 5)
static void emit(struct monitor *monitor, const char *event, const struct flowsig_flow *flow,
		 const char *format, ...)
{
	char text[512];
	va_list args;

	if (++monitor->events > MAX_EVENTS)
		return;
	va_start(args, format);
	vsnprintf(text, sizeof(text), format, args);
	va_end(args);
	print_event(monitor, event, flow, text);
}

static void emit_flows(struct monitor *monitor, const char *event, const struct flowsig_flows *in,
		       const struct flowsig_flows *not_in)
{
	for (size_t i = 0; i < in->count; i++)
		if (!flowsig_flows_find(not_in, in->at[i].name, in->at[i].direction))
			emit(monitor, event, &in->at[i], "%s", "");
}

static void emit_sessions(struct monitor *monitor, const char *event,
			  const struct flowsig_module_sessions *in,
			  const struct flowsig_module_sessions *not_in)
{
	for (size_t i = 0; i < in->count; i++) {
		const struct flowsig_session_params *params = &in->at[i].params;

		if (flowsig_sessions_have(not_in, params, in->at[i].direction))
			continue;
		emit(monitor, event, NULL, "%s of %s, to %s until %s",
		     flowsig_hex_text(params->hash, FLOWSIG_SESSION_ID_LEN).s,
		     flowsig_fingerprint_text(params->identity).s,
		     flowsig_direction_name(in->at[i].direction),
		     flowsig_time_text(params->not_after).s);
	}
}

static void emit_failures(struct monitor *monitor, const struct flowsig_flow *flow)
{
	struct flowsig_diagnosis diagnosis;
	u64 gains[FLOWSIG_COUNTER_COUNT];
	bool any = false;

	flowsig_watch_gains(&monitor->watch, flow, gains);
	for (int i = 0; i <= FLOWSIG_PORT_GUARD; i++) {
		if (!gains[i] || i == FLOWSIG_SIGNED || i == FLOWSIG_VERIFIED)
			continue;
		emit(monitor, "packets_failed", flow, "%" PRIu64 " %s", gains[i],
		     flowsig_counter_name(flow, i) ?: "other");
		any = true;
	}
	if (!any)
		return;
	flowsig_diagnose(&diagnosis, &monitor->watch, flow);
	if (diagnosis.count)
		emit(monitor, "problem", flow, "%s", diagnosis.at[0].cause);
}

static void emit_changes(struct monitor *monitor)
{
	const struct flowsig_state *before = &monitor->watch.before, *now = &monitor->watch.now;
	struct flowsig_text more;

	monitor->events = 0;
	emit_flows(monitor, "flow_removed", &before->flows, &now->flows);
	emit_flows(monitor, "flow_added", &now->flows, &before->flows);
	emit_sessions(monitor, "session_removed", &before->sessions, &now->sessions);
	emit_sessions(monitor, "session_added", &now->sessions, &before->sessions);
	for (size_t i = 0; i < now->flows.count; i++) {
		const struct flowsig_flow *flow = &now->flows.at[i], *old;

		old = flowsig_flows_find(&before->flows, flow->name, flow->direction);
		if (old && !flowsig_flow_equal(old, flow))
			emit(monitor, "flow_changed", flow, "%s", "");
	}
	for (size_t i = 0; i < now->flows.count; i++)
		emit_failures(monitor, &now->flows.at[i]);
	if (monitor->events <= MAX_EVENTS)
		return;
	snprintf(more.s, sizeof(more.s), "%u more events", monitor->events - MAX_EVENTS);
	print_event(monitor, "suppressed", NULL, more.s);
}

int flowsig_cli_monitor(const struct flowsig_call *call)
{
	struct monitor monitor = { .json = call->json };
	int status = flowsig_watch_init(&monitor.watch);
	struct flowsig_text text;

	if (status)
		return status;
	snprintf(text.s, sizeof(text.s), "flows: %zu", monitor.watch.now.flows.count);
	print_event(&monitor, "started", NULL, text.s);
	while (!fflush(stdout) && !ferror(stdout)) {
		status = flowsig_watch_run(&monitor.watch, NSEC_PER_SEC);
		if (status)
			break;
		emit_changes(&monitor);
	}
	flowsig_watch_uninit(&monitor.watch);
	return status;
}
