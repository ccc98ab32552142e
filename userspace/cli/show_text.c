// SPDX-License-Identifier: GPL-2.0
/* The state, for people. */
#include <inttypes.h>

#include "cli/diagnosis.h"
#include "proto/authority/ssh.h"

/* Of a flow's keys, and of its sessions, unless it is shown alone. */
#define MAX_LISTED 8

static void print_rest(size_t count, size_t most, const char *what, const struct flowsig_flow *flow)
{
	if (count > most)
		printf("  and %zu more %s; see 'flowsig show %s'\n", count - most, what,
		       flowsig_name_text(flow->name).s);
}

static void print_ranges(const char *label, const struct flowsig_range *ranges, size_t count)
{
	for (size_t i = 0; i < count; i++)
		printf("  %s: %s\n", label, flowsig_range_text(&ranges[i]).s);
}

static void print_selection(const struct flowsig_flow *flow)
{
	print_ranges("group", flow->groups, flow->group_count);
	if (flow->mark)
		printf("  mark: 0x%08x\n", flow->mark);
	for (size_t i = 0; i < flow->interfaces.count; i++)
		printf("  %s: %s\n", flow->interfaces.forward ? "forward from" : "interface",
		       flowsig_name_text(flow->interfaces.at[i].name).s);
	for (size_t i = 0; i < flow->source_count; i++)
		printf("  %s: %s\n", flow->direction == FLOWSIG_SIGN ? "source" : "unsigned from",
		       flowsig_prefix_text(&flow->sources[i]).s);
}

static void print_signing(const struct flowsig_flow *flow, const struct flowsig_info *info)
{
	printf("  blocks: at most %u packets%s or %s%s\n", flow->block_size ?: info->block_size,
	       flow->block_size ? "" : " (sysctl)",
	       flowsig_duration_text(flow->block_period_us ?: info->block_period_us).s,
	       flow->block_period_us ? "" : " (sysctl)");
}

static void print_verifying(const struct flowsig_flow *flow, size_t most)
{
	printf("  mode: %s, port guard %s, max age %s\n", flowsig_mode_name(flow->mode),
	       flow->port_guard ? "on" : "off", flowsig_duration_text(flow->max_age_us).s);
	if (flow->interfaces.forward)
		printf("  strip: %s\n", flow->keeps_proofs ? "off" : "on");
	if (flow->minimum.signatures)
		printf("  signatures: %s\n", flowsig_minimum_signatures(&flow->minimum));
	if (flow->minimum.modulus)
		printf("  min modulus: %u\n", flow->minimum.modulus);
	print_ranges("allow unsigned", flow->allow, flow->allow_count);
	for (size_t i = 0; i < flow->authority_count; i++)
		printf("  authority: %s\n", flowsig_authority_text(&flow->authorities[i]).s);
	for (size_t i = 0; i < flow->trust_count && i < most; i++) {
		const struct flowsig_trust *trust = &flow->trust[i];

		printf("  trust: %s", flowsig_fingerprint_text(trust->identity).s);
		if (trust->flags & FLOWSIG_TRUST_FROM)
			printf(" from %s", flowsig_prefix_text(&trust->from).s);
		if (trust->until != U64_MAX)
			printf(" until %s", flowsig_time_text(trust->until).s);
		putchar('\n');
	}
	print_rest(flow->trust_count, most, "trusted keys", flow);
}

static void print_ends(const struct flowsig_state *state, const struct flowsig_flow *flow)
{
	json_t *ends = json_object_get(flowsig_state_flow_status(state, flow), "ends"), *entry;
	const char *kind, *name;
	json_int_t end;
	size_t i;

	json_array_foreach(ends, i, entry)
		if (!json_unpack(entry, "{s:s, s:s, s:I}", "kind", &kind, "name", &name, "end", &end) &&
		    strcmp(kind, "identity"))
			printf("  %s: %s, until %s\n", strcmp(kind, "list") ? kind : "revocation list",
			       name, flowsig_time_text(end).s);
}

static void print_grant(const struct flowsig_grant *grant)
{
	printf("    certificate: %s, until %s, of %s\n      allows:",
	       flowsig_name_text(grant->name).s, flowsig_time_text(grant->not_after).s,
	       flowsig_authority_text(&grant->authority).s);
	for (size_t i = 0; i < grant->group_count; i++)
		printf(" %s", flowsig_range_text(&grant->groups[i]).s);
	for (size_t i = 0; i < grant->source_count; i++)
		printf("%s %s", i ? "" : " from", flowsig_prefix_text(&grant->sources[i]).s);
	putchar('\n');
}

static void print_session(const struct flowsig_state *state, const struct flowsig_flow *flow,
			  const struct flowsig_module_session *session)
{
	const struct flowsig_grant *grant =
		flowsig_state_grant(state, flow, session->params.identity);
	const struct flowsig_session_params *params = &session->params;
	u64 now = flowsig_session_now(state, session);
	char age[sizeof(struct flowsig_text) + 32];

	if (flowsig_session_is_early(state, session))
		snprintf(age, sizeof(age), "not begun: from %s",
			 flowsig_time_text(params->not_before).s);
	else
		snprintf(age, sizeof(age), "%s old",
			 flowsig_age_text(now > params->not_before ? now - params->not_before : 0).s);
	printf("  session: %s of %s, %s, %s, %s, %s %s%s\n",
	       flowsig_hex_text(params->hash, FLOWSIG_SESSION_ID_LEN).s,
	       flowsig_fingerprint_text(params->identity).s, flowsig_params_scheme(params),
	       flowsig_params_signature(params), age,
	       params->not_after < now ? "ended" : "until", flowsig_time_text(params->not_after).s,
	       session->waiting ? " (next)" : "");
	if (grant)
		print_grant(grant);
	if (session->source.len)
		printf("    sender: %s\n", flowsig_prefix_text(&session->source).s);
}

static struct flowsig_text span_text(u64 ns)
{
	struct flowsig_text text;

	if (ns < NSEC_PER_SEC)
		snprintf(text.s, sizeof(text.s), "%.4gms", (double)(ns / NSEC_PER_USEC) / 1000);
	else
		snprintf(text.s, sizeof(text.s), "%.1fs", (double)ns / NSEC_PER_SEC);
	return text;
}

static void print_timing(const struct flowsig_state *state,
			 const struct flowsig_module_session *session)
{
	struct flowsig_timing timing;

	if (session->timed)
		printf("    chains: epoch %s, slack %s, %u KiB%s\n",
		       span_text(session->hors.epoch_ns).s,
		       span_text(flowsig_hors_slack(&session->hors)).s, session->size >> 10,
		       session->ready			  ? "" :
		       session->direction == FLOWSIG_SIGN ? ", being prepared" :
							    ", no checkpoint yet");
	if (!flowsig_session_timing(&timing, state, session))
		return;
	printf("    clock: %s, ", session->clock.sync ? "sync" : "system");
	if (!timing.bounded)
		printf("no bound");
	else if (session->clock.sync)
		printf("bound %s old and %s wide", span_text(timing.age).s,
		       span_text(timing.width).s);
	else
		printf("bound %s wide", span_text(timing.width).s);
	printf("%s%s\n", timing.problem ? ": " : "", timing.problem ?: "");
}

/* Leaves out counters that are zero, so that the ones that matter stand out. */
static void print_counter(const char *name, u64 value, bool *any)
{
	if (!name || !value)
		return;
	printf("%s %" PRIu64 " %s", *any ? "," : "  counters:", value, name);
	*any = true;
}

static void print_rates(const struct flowsig_watch *watch, const struct flowsig_flow *flow)
{
	double seconds = (double)(watch->now.info.raw_time - watch->before.info.raw_time) / 1e9;
	u64 gains[FLOWSIG_COUNTER_COUNT];
	bool any = false;

	flowsig_watch_gains(watch, flow, gains);
	for (int i = 0; i < FLOWSIG_COUNTER_COUNT; i++) {
		if (!gains[i] || !flowsig_counter_name(flow, i))
			continue;
		printf("%s %.0f %s", any ? "," : "  each second:", gains[i] / seconds,
		       flowsig_counter_name(flow, i));
		any = true;
	}
	puts(any ? "" : "  each second: no packets");
}

static u64 passed(const struct flowsig_flow *flow)
{
	return flow->counters[flow->direction == FLOWSIG_SIGN ? FLOWSIG_SIGNED : FLOWSIG_VERIFIED];
}

/* Of the packets that passed while we watched, or failing that, of all. */
static void print_cost(const struct flowsig_watch *watch, const struct flowsig_flow *flow)
{
	static const struct flowsig_flow start;
	const struct flowsig_flow *old;
	u64 packets;

	old = flowsig_flows_find(&watch->before.flows, flow->name, flow->direction);
	if (!old || passed(old) >= passed(flow) || old->added_bytes > flow->added_bytes ||
	    old->delay_us > flow->delay_us)
		old = &start;
	packets = passed(flow) - passed(old);
	if (!packets)
		return;
	printf("  each packet%s: %.0f bytes added%s, held for %s\n", old == &start ? " so far" : "",
	       (double)(flow->added_bytes - old->added_bytes) / packets,
	       flow->direction == FLOWSIG_VERIFY ? " in its trailer" : "",
	       span_text((flow->delay_us - old->delay_us) / packets * NSEC_PER_USEC).s);
}

static void print_problems(const struct flowsig_watch *watch, const struct flowsig_flow *flow)
{
	struct flowsig_diagnosis diagnosis;

	flowsig_diagnose(&diagnosis, watch, flow);
	for (size_t i = 0; i < diagnosis.count; i++)
		printf("  problem: %s\n    %s\n", diagnosis.at[i].cause, diagnosis.at[i].remedy);
}

static void print_stream(const struct flowsig_flow *flow,
			 const struct flowsig_module_stream *stream)
{
	u64 age = min_t(u64, stream->info.passed_age, stream->info.failed_age);
	bool any = false;

	printf("  stream: %s, last packet %s ago\n  ", flowsig_stream_text(stream).text,
	       flowsig_age_text(min_t(u64, age, stream->info.age) * NSEC_PER_MSEC).s);
	for (int i = 0; i < FLOWSIG_COUNTER_COUNT; i++)
		print_counter(flowsig_counter_name(flow, i), stream->counters[i], &any);
	putchar('\n');
}

static void print_flow(const struct flowsig_watch *watch, const struct flowsig_flow *flow,
		       bool alone)
{
	const struct flowsig_state *state = &watch->now;
	size_t most = alone ? SIZE_MAX : MAX_LISTED, sessions = 0;
	bool any = false;

	printf("%s %s\n", flowsig_direction_name(flow->direction), flowsig_name_text(flow->name).s);
	print_selection(flow);
	if (flow->direction == FLOWSIG_SIGN)
		print_signing(flow, &state->info);
	else
		print_verifying(flow, most);
	print_ends(state, flow);

	for (size_t i = 0; i < state->sessions.count; i++) {
		if (flowsig_flow_uses(state, flow, &state->sessions.at[i]) && sessions++ < most) {
			print_session(state, flow, &state->sessions.at[i]);
			print_timing(state, &state->sessions.at[i]);
		}
	}
	if (!sessions)
		puts("  session: none");
	print_rest(sessions, most, "sessions", flow);

	for (int i = 0; i < FLOWSIG_COUNTER_COUNT; i++)
		print_counter(flowsig_counter_name(flow, i), flow->counters[i], &any);
	puts(any ? "" : "  counters: all zero");
	print_rates(watch, flow);
	print_cost(watch, flow);
	for (size_t i = 0; alone && i < state->streams.count; i++)
		if (flowsig_flow_has_stream(flow, &state->streams.at[i]))
			print_stream(flow, &state->streams.at[i]);
	print_problems(watch, flow);
	putchar('\n');
}

void flowsig_watch_print(const struct flowsig_watch *watch, const char *only)
{
	const struct flowsig_state *state = &watch->now;
	const struct flowsig_info *info = &state->info;
	bool any = false;

	for (size_t i = 0; i < state->flows.count; i++)
		if (!only || !strcmp(only, state->flows.at[i].name))
			print_flow(watch, &state->flows.at[i], only);
	printf("namespace\n  flows: %zu\n  mark mask: 0x%08x\n", state->flows.count,
	       info->mark_mask);
	for (int i = 0; i < FLOWSIG_NET_COUNTER_COUNT; i++)
		print_counter(flowsig_net_counter_name(i), info->counters[i], &any);
	puts(any ? "" : "  counters: all zero");
}
