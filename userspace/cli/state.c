// SPDX-License-Identifier: GPL-2.0
#include <net/if.h>
#include <stdlib.h>

#include "base/lock.h"
#include "cli/state.h"
#include "kernel/status.h"

struct flowsig_text flowsig_fingerprint_text(const u8 fingerprint[FLOWSIG_HASH_LEN])
{
	return flowsig_hex_text(fingerprint, 8);
}

const char *flowsig_minimum_signatures(const struct flowsig_minimum *minimum)
{
	bool effs = flowsig_minimum_takes(minimum, FLOWSIG_SIGNATURE_EFFS);

	if (flowsig_minimum_takes(minimum, FLOWSIG_SIGNATURE_HORS))
		return effs ? "all" : flowsig_hors.name;
	return effs ? flowsig_effs.name : "none";
}

const char *flowsig_params_scheme(const struct flowsig_session_params *params)
{
	const struct flowsig_scheme *scheme = flowsig_scheme_by_kind(params->scheme);

	return scheme ? scheme->name : "unknown";
}

const char *flowsig_params_signature(const struct flowsig_session_params *params)
{
	const struct flowsig_signature *signature = flowsig_signature_by_id(params->signature);

	return signature ? signature->name : "unknown";
}

bool flowsig_flow_uses(const struct flowsig_state *state, const struct flowsig_flow *flow,
		       const struct flowsig_module_session *session)
{
	if (flow->direction != session->direction)
		return false;
	if (flow->direction == FLOWSIG_SIGN)
		return !strcmp(flow->name, session->name);
	return flowsig_flow_is_reached(flow, &session->params) &&
	       !flowsig_flow_refusal(flow, &session->params,
				     flowsig_subjects_grants(&state->subjects,
							     session->params.identity),
				     state->info.wall_time);
}

const struct flowsig_grant *flowsig_state_grant(const struct flowsig_state *state,
						const struct flowsig_flow *flow, const u8 *identity)
{
	return flowsig_grants_last(flowsig_subjects_grants(&state->subjects, identity),
				   flow->authorities, flow->authority_count);
}

json_t *flowsig_state_flow_status(const struct flowsig_state *state,
				  const struct flowsig_flow *flow)
{
	const char *name, *direction;
	json_t *entry;
	size_t i;

	json_array_foreach(json_object_get(state->status, "flows"), i, entry)
		if (!json_unpack(entry, "{s:s, s:s}", "name", &name, "direction", &direction) &&
		    !strcmp(name, flow->name) && !strcmp(direction, flowsig_direction_name(flow->direction)))
			return entry;
	return NULL;
}

struct flowsig_text flowsig_address_text(const u8 address[16])
{
	struct flowsig_prefix prefix = { .len = 128 };

	memcpy(prefix.addr, address, sizeof(prefix.addr));
	return flowsig_prefix_text(&prefix);
}

struct flowsig_text flowsig_ifindex_text(unsigned int ifindex)
{
	char name[IF_NAMESIZE];

	if (!if_indextoname(ifindex, name))
		snprintf(name, sizeof(name), "#%u", ifindex);
	return flowsig_name_text(name);
}

struct flowsig_error flowsig_stream_text(const struct flowsig_module_stream *stream)
{
	const struct flowsig_stream_info *info = &stream->info;
	struct flowsig_range to = { .prefix.len = 128,
				    .port_min = info->port,
				    .port_max = info->port };
	struct flowsig_error text;

	memcpy(to.prefix.addr, info->group, sizeof(info->group));
	flowsig_error_set(&text, 0, "%s > %s on %s", flowsig_address_text(info->source).s,
			  flowsig_range_text(&to).s, flowsig_ifindex_text(info->ifindex).s);
	return text;
}

bool flowsig_sessions_have(const struct flowsig_module_sessions *sessions,
			   const struct flowsig_session_params *params,
			   enum flowsig_direction direction)
{
	for (size_t i = 0; i < sessions->count; i++)
		if (sessions->at[i].direction == direction &&
		    !memcmp(sessions->at[i].params.hash, params->hash, sizeof(params->hash)))
			return true;
	return false;
}

u64 flowsig_session_now(const struct flowsig_state *state,
			const struct flowsig_module_session *session)
{
	if (session->clock.sync && session->has_bound)
		return flowsig_bound_at(&session->bound, state->info.raw_time);
	return state->info.wall_time;
}

/* The clock is read ahead of the sessions, and one may have been opened in between. */
bool flowsig_session_is_early(const struct flowsig_state *state,
			      const struct flowsig_module_session *session)
{
	return session->direction == FLOWSIG_SIGN &&
	       session->params.not_before > state->info.wall_time + NSEC_PER_SEC;
}

u64 flowsig_flow_ahead(const struct flowsig_state *state, const struct flowsig_flow *flow)
{
	u64 now = state->info.wall_time, ahead = 0;

	if (flow->direction != FLOWSIG_SIGN)
		return 0;
	for (size_t i = 0; i < state->aheads.count; i++)
		if (!strcmp(state->aheads.at[i].flow, flow->name) &&
		    state->aheads.at[i].until > now)
			return state->aheads.at[i].until - now;

	/*
	 * With no word from a daemon, a flow whose sessions are all still to come tells the same.
	 */
	for (size_t i = 0; i < state->sessions.count; i++) {
		const struct flowsig_module_session *session = &state->sessions.at[i];

		if (!flowsig_flow_uses(state, flow, session) || session->params.not_after < now)
			continue;
		if (!flowsig_session_is_early(state, session))
			return 0;
		ahead = ahead ?: session->params.not_before - now;
	}
	return ahead;
}

bool flowsig_session_timing(struct flowsig_timing *timing, const struct flowsig_state *state,
			    const struct flowsig_module_session *session)
{
	u64 raw = state->info.raw_time;

	*timing = (struct flowsig_timing){};
	if (session->direction != FLOWSIG_VERIFY || !(session->timed || session->clock.sync))
		return false;
	if (session->clock.sync ? !session->has_bound : !session->clock.error_us) {
		timing->problem = flowsig_why_no_bound(session->clock.sync, session->sync) ?:
				  "no time reply yet; flowsigd must be running";
		return true;
	}
	timing->bounded = true;
	timing->width = 2 * NSEC_PER_USEC * session->clock.error_us;
	if (session->clock.sync) {
		timing->age = raw > session->bound.sent ? raw - session->bound.sent : 0;
		timing->width = flowsig_bound_width(&session->bound, raw);
	}
	if (session->timed && timing->width >= flowsig_hors_slack(&session->hors))
		timing->problem = FLOWSIG_BOUND_TOO_WIDE;
	return true;
}

static int flow_compare(const void *first, const void *second)
{
	const struct flowsig_flow *a = first, *b = second;

	return (int)a->direction - (int)b->direction ?: strverscmp(a->name, b->name);
}

static int session_compare(const void *first, const void *second)
{
	const struct flowsig_module_session *a = first, *b = second;

	return (a->params.not_before > b->params.not_before) -
	       (a->params.not_before < b->params.not_before);
}

int flowsig_state_read(struct flowsig_state *state, struct flowsig_module *module)
{
	int err;

	*state = (struct flowsig_state){};
	err = flowsig_module_get_flows(module, &state->flows) ?:
	      flowsig_module_get_info(module, &state->info) ?:
	      flowsig_module_get_sessions(module, &state->sessions) ?:
	      flowsig_module_get_subjects(module, &state->subjects) ?:
	      flowsig_module_get_streams(module, &state->streams);
	if (err) {
		flowsig_state_uninit(state);
		return err;
	}
	state->daemon = flowsig_daemon_is_running();
	state->status = state->daemon > 0 ? flowsig_status_read() : NULL;
	flowsig_aheads_read(&state->aheads);
	flowsig_forwarding_read(&state->forwarding);
	if (state->flows.count)
		qsort(state->flows.at, state->flows.count, sizeof(*state->flows.at), flow_compare);
	if (state->sessions.count)
		qsort(state->sessions.at, state->sessions.count, sizeof(*state->sessions.at),
		      session_compare);
	return 0;
}

void flowsig_state_uninit(struct flowsig_state *state)
{
	flowsig_forwarding_uninit(&state->forwarding);
	json_decref(state->status);
	free(state->aheads.at);
	free(state->streams.at);
	flowsig_subjects_uninit(&state->subjects);
	free(state->sessions.at);
	flowsig_flows_uninit(&state->flows);
	*state = (struct flowsig_state){};
}
