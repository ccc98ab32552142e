// SPDX-License-Identifier: GPL-2.0
/*
 * The state, for programs. Jansson takes over each value given to it, and fails
 * on NULL, so a failed allocation anywhere makes the whole result NULL.
 */
#include "cli/state.h"
#include "proto/authority/ssh.h"

static json_t *with(json_t *object, const char *key, json_t *value)
{
	if (!json_object_set_new(object, key, value))
		return object;
	json_decref(object);
	return NULL;
}

static json_t *number(u64 value)
{
	return json_integer(min_t(u64, value, INT64_MAX));
}

static json_t *number_or_null(u64 value, bool present)
{
	return present ? number(value) : json_null();
}

static json_t *hex(const u8 *bytes, size_t len)
{
	return json_string(flowsig_hex_text(bytes, len).s);
}

static json_t *ranges_json(const struct flowsig_range *ranges, size_t count)
{
	json_t *array = json_array();

	for (size_t i = 0; i < count; i++)
		array = flowsig_json_append(array, json_string(flowsig_range_text(&ranges[i]).s));
	return array;
}

/* Those of "forward_from", or else of "interface". */
static json_t *interfaces_json(const struct flowsig_interfaces *interfaces, bool forward)
{
	json_t *array = json_array();

	for (size_t i = 0; interfaces->forward == forward && i < interfaces->count; i++)
		array = flowsig_json_append(array,
					    json_string(flowsig_name_text(interfaces->at[i].name).s));
	return array;
}

static json_t *sources_json(const struct flowsig_flow *flow)
{
	json_t *array = json_array();

	for (size_t i = 0; i < flow->source_count; i++)
		array = flowsig_json_append(array,
					    json_string(flowsig_prefix_text(&flow->sources[i]).s));
	return array;
}

static json_t *trust_json(const struct flowsig_trust *trust)
{
	json_t *o = with(json_object(), "identity", hex(trust->identity, FLOWSIG_HASH_LEN));

	o = with(o, "from", trust->flags & FLOWSIG_TRUST_FROM ?
			    json_string(flowsig_prefix_text(&trust->from).s) : json_null());
	return with(o, "until", number_or_null(trust->until, trust->until != U64_MAX));
}

static json_t *chains_json(const struct flowsig_module_session *session)
{
	json_t *o = with(json_object(), "epoch_us", number(session->hors.epoch_ns / NSEC_PER_USEC));

	o = with(o, "lanes", number(session->hors.lanes));
	o = with(o, "slack_us", number(flowsig_hors_slack(&session->hors) / NSEC_PER_USEC));
	o = with(o, "memory_bytes", number(session->size));
	return with(o, "ready", json_boolean(session->ready));
}

static json_t *clock_json(const struct flowsig_module_session *session,
			  const struct flowsig_timing *timing)
{
	bool sync = session->clock.sync;
	json_t *o = with(json_object(), "source", json_string(sync ? "sync" : "system"));

	o = with(o, "age_us", number_or_null(timing->age / NSEC_PER_USEC, timing->bounded && sync));
	o = with(o, "width_us", number_or_null(timing->width / NSEC_PER_USEC, timing->bounded));
	return with(o, "problem", timing->problem ? json_string(timing->problem) : json_null());
}

static json_t *grant_json(const struct flowsig_grant *grant)
{
	json_t *o = with(json_object(), "name", json_string(flowsig_name_text(grant->name).s));

	o = with(o, "authority", json_string(flowsig_authority_text(&grant->authority).s));
	o = with(o, "not_before", number(grant->not_before));
	return with(o, "not_after", number(grant->not_after));
}

static json_t *stream_json(const struct flowsig_flow *flow,
			   const struct flowsig_module_stream *stream)
{
	const struct flowsig_stream_info *info = &stream->info;
	json_t *o =
		with(json_object(), "source", json_string(flowsig_address_text(info->source).s));
	json_t *counters = json_object();

	for (int i = 0; i < FLOWSIG_COUNTER_COUNT; i++)
		if (flowsig_counter_is_outcome(i) && flowsig_counter_name(flow, i))
			counters = with(counters, flowsig_counter_name(flow, i),
					number(stream->counters[i]));
	o = with(o, "group", json_string(flowsig_address_text(info->group).s));
	o = with(o, "port", number(info->port));
	o = with(o, "interface", json_string(flowsig_ifindex_text(info->ifindex).s));
	o = with(o, "passed_age_ms", number_or_null(info->passed_age, info->passed_age != U64_MAX));
	o = with(o, "failed_age_ms", number_or_null(info->failed_age, info->failed_age != U64_MAX));
	return with(o, "counters", counters);
}

static json_t *streams_json(const struct flowsig_state *state, const struct flowsig_flow *flow)
{
	json_t *array = json_array();

	for (size_t i = 0; i < state->streams.count; i++)
		if (flowsig_flow_has_stream(flow, &state->streams.at[i]))
			array = flowsig_json_append(array,
						    stream_json(flow, &state->streams.at[i]));
	return array;
}

static json_t *session_json(const struct flowsig_state *state, const struct flowsig_flow *flow,
			    const struct flowsig_module_session *session)
{
	const struct flowsig_grant *grant =
		flowsig_state_grant(state, flow, session->params.identity);
	const struct flowsig_session_params *params = &session->params;
	json_t *o = with(json_object(), "id", hex(params->hash, FLOWSIG_SESSION_ID_LEN));
	struct flowsig_timing timing;

	o = with(o, "identity", hex(params->identity, FLOWSIG_HASH_LEN));
	o = with(o, "scheme", json_string(flowsig_params_scheme(params)));
	o = with(o, "degree", number(params->degree));
	o = with(o, "signature", json_string(flowsig_params_signature(params)));
	o = with(o, "hash", json_string(params->blake3 ? "blake3" : "sha256"));
	o = with(o, "node_size", number(params->wide ? FLOWSIG_MAX_NODE_LEN : FLOWSIG_NODE_LEN));
	o = with(o, "not_before", number(params->not_before));
	o = with(o, "not_after", number(params->not_after));
	o = with(o, "bind_addresses", json_boolean(!params->unbound));
	o = with(o, "groups", ranges_json(params->groups, params->group_count));
	if (session->direction == FLOWSIG_SIGN)
		o = with(o, "waiting", json_boolean(session->waiting));
	else
		o = with(o, "source",
			 session->source.len ?
				 json_string(flowsig_prefix_text(&session->source).s) :
				 json_null());
	if (session->direction == FLOWSIG_SIGN)
		o = with(o, "begun", json_boolean(!flowsig_session_is_early(state, session)));
	if (grant)
		o = with(o, "certificate", grant_json(grant));
	if (session->timed)
		o = with(o, "chains", chains_json(session));
	if (flowsig_session_timing(&timing, state, session))
		o = with(o, "clock", clock_json(session, &timing));
	return o;
}

static json_t *with_signing(json_t *o, const struct flowsig_state *state,
			    const struct flowsig_flow *flow)
{
	o = with(o, "identity_ahead_us", number(flowsig_flow_ahead(state, flow) / NSEC_PER_USEC));
	o = with(o, "block_period_us",
		 number_or_null(flow->block_period_us, flow->block_period_us));
	o = with(o, "block_size", number_or_null(flow->block_size, flow->block_size));
	o = with(o, "trailer",
		 json_string(flow->trailer == FLOWSIG_TRAILER_OPTION ? "option" : "payload"));
	o = with(o, "oversize",
		 json_string(flow->oversize == FLOWSIG_OVERSIZE_MANIFEST ? "manifest" :
									   "fragment"));
	o = with(o, "mtu", number_or_null(flow->mtu, flow->mtu));
	o = with(o, "copies", number(flow->copies));
	return with(o, "announce_interval_us", number(flow->announce_interval_us));
}

static json_t *with_verifying(json_t *o, const struct flowsig_flow *flow)
{
	json_t *trust = json_array(), *authorities = json_array();

	for (size_t i = 0; i < flow->authority_count; i++)
		authorities = flowsig_json_append(authorities,
						  json_string(flowsig_authority_text(&flow->authorities[i]).s));
	for (size_t i = 0; i < flow->trust_count; i++)
		trust = flowsig_json_append(trust, trust_json(&flow->trust[i]));
	o = with(o, "mode", json_string(flowsig_mode_name(flow->mode)));
	o = with(o, "trust", trust);
	o = with(o, "authorities", authorities);
	o = with(o, "port_guard", json_boolean(flow->port_guard));
	o = with(o, "strip", json_boolean(!flow->keeps_proofs));
	o = with(o, "allow_unsigned", ranges_json(flow->allow, flow->allow_count));
	o = with(o, "bind_addresses", json_boolean(!flow->unbound));
	o = with(o, "max_age_us", number(flow->max_age_us));
	o = with(o, "clock", json_string(flowsig_clock_name(flow->clock)));
	o = with(o, "trust_clock", json_boolean(!flow->clock_untrusted));
	o = with(o, "signatures", json_string(flowsig_minimum_signatures(&flow->minimum)));
	o = with(o, "min_modulus", number(flow->minimum.modulus ?: 2048));
	o = with(o, "clock_error_us", number(flow->clock_error_us));
	return with(o, "verify_level", number_or_null(flow->verify_level, flow->verify_level));
}

static json_t *flow_json(const struct flowsig_state *state, const struct flowsig_flow *flow)
{
	json_t *o = json_object(), *sessions = json_array(), *counters = json_object();

	for (size_t i = 0; i < state->sessions.count; i++)
		if (flowsig_flow_uses(state, flow, &state->sessions.at[i]))
			sessions = flowsig_json_append(sessions,
						       session_json(state, flow, &state->sessions.at[i]));
	for (int i = 0; i < FLOWSIG_COUNTER_COUNT; i++)
		if (flowsig_counter_name(flow, i))
			counters = with(counters, flowsig_counter_name(flow, i),
					number(flow->counters[i]));

	o = with(o, "name", json_string(flowsig_name_text(flow->name).s));
	o = with(o, "direction", json_string(flowsig_direction_name(flow->direction)));
	o = with(o, "groups", ranges_json(flow->groups, flow->group_count));
	o = with(o, "mark", number_or_null(flow->mark, flow->mark));
	o = with(o, "interface", interfaces_json(&flow->interfaces, false));
	o = with(o, "forward_from", interfaces_json(&flow->interfaces, true));
	o = with(o, flowsig_flow_source_key(flow), sources_json(flow));
	o = with(o, "control_port", number(flow->control_port));
	o = with(o, "release", json_string(flowsig_release_name(flow->release)));
	o = flow->direction == FLOWSIG_SIGN ? with_signing(o, state, flow) :
					      with_verifying(o, flow);
	o = with(o, "added_bytes", number(flow->added_bytes));
	o = with(o, "delay_us", number(flow->delay_us));
	o = with(o, "streams", streams_json(state, flow));
	return with(with(o, "sessions", sessions), "counters", counters);
}

json_t *flowsig_state_json(const struct flowsig_state *state, const char *only)
{
	json_t *o = json_object(), *flows = json_array(), *counters = json_object();
	const struct flowsig_info *info = &state->info;

	for (size_t i = 0; i < state->flows.count; i++)
		if (!only || !strcmp(only, state->flows.at[i].name))
			flows = flowsig_json_append(flows, flow_json(state, &state->flows.at[i]));
	for (int i = 0; i < FLOWSIG_NET_COUNTER_COUNT; i++)
		counters = with(counters, flowsig_net_counter_name(i), number(info->counters[i]));

	o = with(o, "version", number(info->version));
	o = with(o, "mark_mask", number(info->mark_mask));
	o = with(o, "block_period_us", number(info->block_period_us));
	o = with(o, "block_size", number(info->block_size));
	return with(with(o, "flows", flows), "counters", counters);
}
