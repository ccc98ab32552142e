// SPDX-License-Identifier: GPL-2.0
/* flowsig show */
#include <stdlib.h>

#include "cli/state.h"

#define COUNTER_ROW(id, name, directions, ...) \
	[FLOWSIG_##id] = { name, directions },
#define NET_COUNTER_ROW(id, name, ...) \
	[FLOWSIG_NET_##id] = name,

const char *flowsig_counter_name(const struct flowsig_flow *flow, enum flowsig_counter counter)
{
	static const struct {
		const char *name;
		unsigned int directions;
	} rows[] = { FLOWSIG_COUNTERS(COUNTER_ROW) };
	unsigned int own = flow->direction == FLOWSIG_SIGN ? FLOWSIG_ON_SIGN : FLOWSIG_ON_VERIFY;

	return rows[counter].directions & own ? rows[counter].name : NULL;
}

const char *flowsig_net_counter_name(enum flowsig_net_counter counter)
{
	static const char * const names[] = { FLOWSIG_NET_COUNTERS(NET_COUNTER_ROW) };

	return names[counter];
}

const char *flowsig_terms_scheme(const struct flowsig_charter *charter)
{
	const struct flowsig_scheme *scheme = flowsig_scheme_by_kind(charter->scheme);

	return scheme ? scheme->name : "unknown";
}

const char *flowsig_terms_signature(const struct flowsig_charter *charter)
{
	const struct flowsig_signature *signature = flowsig_signature_by_id(charter->signature);

	return signature ? signature->name : "unknown";
}

static bool reaches(const struct flowsig_charter *charter, const struct flowsig_flow *flow)
{
	for (size_t i = 0; i < charter->group_count; i++)
		for (size_t j = 0; j < flow->group_count; j++)
			if (flowsig_range_overlaps(&charter->groups[i], &flow->groups[j]))
				return true;
	return charter->unbound || !charter->group_count || flow->mark;
}

bool flowsig_flow_uses(const struct flowsig_flow *flow, const struct flowsig_loaded *session)
{
	const struct flowsig_charter *charter = &session->charter;

	if (flow->direction != session->direction)
		return false;
	if (flow->direction == FLOWSIG_SIGN)
		return !strcmp(flow->name, session->name);
	if ((charter->unbound && !flow->unbound) || !reaches(charter, flow))
		return false;
	for (size_t i = 0; i < flow->trust_count; i++)
		if (!memcmp(flow->trust[i].identity, charter->identity, sizeof(charter->identity)) &&
		    session->horizon <= flow->trust[i].until)
			return true;
	return false;
}

static int flow_compare(const void *first, const void *second)
{
	const struct flowsig_flow *a = first, *b = second;

	return (int)a->direction - (int)b->direction ?: strverscmp(a->name, b->name);
}

static int session_compare(const void *first, const void *second)
{
	const struct flowsig_loaded *a = first, *b = second;

	return (a->charter.not_before > b->charter.not_before) -
	       (a->charter.not_before < b->charter.not_before);
}

int flowsig_cli_show(const struct flowsig_call *call)
{
	struct flowsig_state state = {};
	struct flowsig_module module;
	int status = 0;

	if (flowsig_module_init(&module) || flowsig_module_find(&module) ||
	    flowsig_module_get_info(&module, &state.info) ||
	    flowsig_module_get_flows(&module, &state.flows) ||
	    flowsig_module_get_sessions(&module, &state.sessions)) {
		status = flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", flowsig_module_why(&module));
		goto out_state;
	}
	if (state.flows.count)
		qsort(state.flows.at, state.flows.count, sizeof(*state.flows.at), flow_compare);
	if (state.sessions.count)
		qsort(state.sessions.at, state.sessions.count, sizeof(*state.sessions.at),
		      session_compare);

	if (call->json)
		status = flowsig_json_print(flowsig_state_json(&state));
	else
		flowsig_state_print(&state);
out_state:
	free(state.sessions.at);
	flowsig_flows_uninit(&state.flows);
	flowsig_module_uninit(&module);
	return status;
}
