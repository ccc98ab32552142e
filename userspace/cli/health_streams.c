// SPDX-License-Identifier: GPL-2.0
/*
 * The checks of health that go by a flow's sessions and streams. Each compares one time
 * of a stream with another, never with the present, so an idle or slow one is healthy.
 */
#include "cli/diagnosis.h"
#include "cli/health.h"
#include "config/expiry.h"

/* No shorter gap is taken for a fault. */
#define MIN_GAP_MS		3000
/* For a session whose announcements have not yet shown their interval. */
#define MAX_UNANNOUNCED_MS	(2 * FLOWSIG_MAX_ANNOUNCE_US / 1000 + 5000)
#define MIN_INTERVAL_US		(FLOWSIG_MIN_ANNOUNCE_US / 2)

#define for_each_stream(stream, state, flow) \
	for (const struct flowsig_module_stream *stream = (state)->streams.at; \
	     stream && stream < (state)->streams.at + (state)->streams.count; stream++) \
		if (flowsig_flow_has_stream(flow, stream))

u64 flowsig_signer_age(const struct flowsig_state *state, const struct flowsig_flow *flow,
		       const u8 *identity)
{
	u64 age = U64_MAX;

	for_each_stream(stream, state, flow)
		if (!memcmp(stream->info.signer, identity, sizeof(stream->info.signer)))
			age = min_t(u64, age, stream->info.passed_age);
	return age;
}

/* By then its successor is overdue; see proto/session/schedule.h. */
static bool is_near_end(const struct flowsig_session_params *params, u64 time)
{
	return time > params->not_after - (params->not_after - params->not_before) / 6;
}

static void check_signing(struct flowsig_health *health, const struct flowsig_flow *flow)
{
	const struct flowsig_state *state = health->state;
	const struct flowsig_session_params *last = NULL;

	for (size_t i = 0; i < state->sessions.count; i++)
		if (flowsig_flow_uses(state, flow, &state->sessions.at[i]) &&
		    !flowsig_session_is_early(state, &state->sessions.at[i]))
			last = &state->sessions.at[i].params;
	if (!last || last->not_after < state->info.wall_time)
		flowsig_alarm(health, FLOWSIG_CAUSE_SESSION_ENDING, flow,
			      "it has no session, so packets leave unsigned; read flowsigd's log");
	else if (is_near_end(last, state->info.wall_time))
		flowsig_alarm(health, FLOWSIG_CAUSE_SESSION_ENDING, flow,
			      "its session ends at %s, and has no successor; read flowsigd's log",
			      flowsig_time_text(last->not_after).s);
}

/* Sessions are in order of their start. */
static bool has_successor(const struct flowsig_state *state, const struct flowsig_flow *flow,
			  size_t at)
{
	const u8 *identity = state->sessions.at[at].params.identity;

	while (++at < state->sessions.count)
		if (!memcmp(state->sessions.at[at].params.identity, identity, FLOWSIG_HASH_LEN) &&
		    flowsig_flow_uses(state, flow, &state->sessions.at[at]))
			return true;
	return false;
}

static void check_sender(struct flowsig_health *health, const struct flowsig_flow *flow,
			 const struct flowsig_module_session *session)
{
	const struct flowsig_state *state = health->state;
	const struct flowsig_session_params *params = &session->params;
	const struct flowsig_grant *grant = flowsig_state_grant(state, flow, params->identity);
	u64 age = flowsig_signer_age(state, flow, params->identity), most_ms = MAX_UNANNOUNCED_MS;
	struct flowsig_text who = grant ? flowsig_name_text(grant->name) :
					  flowsig_fingerprint_text(params->identity);
	struct flowsig_expiry expiry = grant ? flowsig_grant_expiry(grant) :
					       (struct flowsig_expiry){};

	if (!flowsig_age_is_recent(age))
		return;
	if (session->longest_gap_us >= MIN_INTERVAL_US)
		most_ms =
			min_t(u64, most_ms, max_t(u64, MIN_GAP_MS, session->longest_gap_us / 250));
	if (session->unannounced_us / 1000 > most_ms)
		flowsig_alarm(health, FLOWSIG_CAUSE_UNANNOUNCED, flow,
			      "data of %s has come for %s with no announcement, so it will stop at %s; let the network pass UDP port %u",
			      who.s, flowsig_age_text(session->unannounced_us * NSEC_PER_USEC).s,
			      flowsig_time_text(params->not_after).s, flow->control_port);
	if (is_near_end(params, flowsig_session_now(state, session) - age * NSEC_PER_MSEC))
		flowsig_alarm(health, FLOWSIG_CAUSE_SESSION_ENDING, flow,
			      "the session of %s ends at %s, and no successor is loaded; see to flowsigd at both ends",
			      who.s, flowsig_time_text(params->not_after).s);
	if (grant && state->info.wall_time >= expiry.warning)
		flowsig_alarm(health, FLOWSIG_CAUSE_CERTIFICATE_ENDING, flow, "%s",
			      flowsig_expiry_text(&expiry, state->info.wall_time).text);
}

static bool same_sender(const struct flowsig_stream_info *a, const struct flowsig_stream_info *b)
{
	return !memcmp(a->source, b->source, sizeof(a->source)) ||
	       !memcmp(a->signer, b->signer, sizeof(a->signer));
}

/* Three of its mean gaps. */
static u64 patience_ms(const struct flowsig_module_stream *stream)
{
	u64 packets = stream->counters[FLOWSIG_VERIFIED] + stream->counters[FLOWSIG_SIGNED] +
		      stream->counters[FLOWSIG_UNSIGNED_FROM];

	return 3 * (stream->info.age - stream->info.passed_age) / (packets > 1 ? packets - 1 : 1);
}

/* Whether @other ran beside @stream, and has gone on long after it. */
static bool outlasts(const struct flowsig_module_stream *other,
		     const struct flowsig_module_stream *stream)
{
	u64 patience = max_t(u64, patience_ms(other), patience_ms(stream));

	return other->info.age + patience >= stream->info.passed_age &&
	       other->info.passed_age + max_t(u64, patience, MIN_GAP_MS) < stream->info.passed_age;
}

/*
 * Its twin on another interface that goes on without it, or NULL. Where the two feeds
 * have different groups, all of that sender's streams on this interface must be silent.
 */
static const struct flowsig_module_stream *live_twin(const struct flowsig_state *state,
						     const struct flowsig_flow *flow,
						     const struct flowsig_module_stream *stream)
{
	const struct flowsig_module_stream *twin = NULL, *cousin = NULL;
	const struct flowsig_stream_info *own = &stream->info;
	bool has_twin = false, interface_lives = false;

	for_each_stream(other, state, flow) {
		bool same_group = !memcmp(other->info.group, own->group, sizeof(own->group));

		if (other == stream || other->info.passed_age == U64_MAX ||
		    other->info.port != own->port || !same_sender(&other->info, own))
			continue;
		if (other->info.ifindex == own->ifindex) {
			if (other->info.passed_age + MIN_GAP_MS >= own->passed_age)
				continue;
			/* It has only moved to another address. */
			if (same_group)
				return NULL;
			interface_lives = true;
			continue;
		}
		has_twin |= same_group;
		if (outlasts(other, stream))
			*(same_group ? &twin : &cousin) = other;
	}
	return has_twin || interface_lives ? twin : cousin;
}

/* A reload is how the operator says that a feed or a sender is meant to be gone. */
static u64 loaded_age_of(const struct flowsig_state *state)
{
	u64 loaded = json_integer_value(json_object_get(state->status, "loaded"));

	return (flowsig_clock_ns(CLOCK_MONOTONIC) - loaded) / NSEC_PER_MSEC;
}

static void check_interfaces(struct flowsig_health *health, const struct flowsig_flow *flow)
{
	const struct flowsig_state *state = health->state;
	u64 loaded_age = loaded_age_of(state);

	for_each_stream(stream, state, flow) {
		u64 age = stream->info.passed_age;
		const struct flowsig_module_stream *twin;

		twin = age > MIN_GAP_MS && age < loaded_age ? live_twin(state, flow, stream) : NULL;
		if (twin)
			flowsig_alarm(health, FLOWSIG_CAUSE_INTERFACE_SILENT, flow,
				      "%s has been silent for %s, but still comes by %s",
				      flowsig_stream_text(stream).text,
				      flowsig_age_text(age * NSEC_PER_MSEC).s,
				      flowsig_ifindex_text(twin->info.ifindex).s);
	}
}

/* The other senders of its flow must not hide one whose certificate or session has ended. */
static void check_each_passing(struct flowsig_health *health, const struct flowsig_flow *flow)
{
	u64 loaded_age = loaded_age_of(health->state);

	for_each_stream(stream, health->state, flow) {
		const struct flowsig_stream_info *info = &stream->info;

		if (info->passed_age < loaded_age && flowsig_age_is_recent(info->failed_age) &&
		    info->failed_age + max_t(u64, MIN_GAP_MS, patience_ms(stream)) < info->passed_age)
			flowsig_alarm(health, FLOWSIG_CAUSE_NOTHING_PASSES, flow,
				      "%s has passed no packet for %s, though they come; see 'flowsig show %s'",
				      flowsig_stream_text(stream).text,
				      flowsig_age_text(info->passed_age * NSEC_PER_MSEC).s, flow->name);
	}
}

/* Junk beside a stream that works is no fault of this host's. */
static void check_passing(struct flowsig_health *health, const struct flowsig_flow *flow)
{
	u64 passed = U64_MAX, failed = U64_MAX, patience = MIN_GAP_MS;
	struct flowsig_diagnosis diagnosis;

	for_each_stream(stream, health->state, flow) {
		failed = min_t(u64, failed, stream->info.failed_age);
		if (stream->info.passed_age < passed) {
			passed = stream->info.passed_age;
			patience = max_t(u64, MIN_GAP_MS, patience_ms(stream));
		}
	}
	if (!flowsig_age_is_recent(failed) || failed + patience >= passed) {
		check_each_passing(health, flow);
		return;
	}
	flowsig_diagnose(&diagnosis, health->watch, flow);
	flowsig_alarm(health, FLOWSIG_CAUSE_NOTHING_PASSES, flow,
		      "packets come, but none is %s%s%s",
		      flow->direction == FLOWSIG_SIGN ? "signed" : "verified",
		      diagnosis.count ? ": " : "", diagnosis.count ? diagnosis.at[0].cause : "");
}

void flowsig_health_check_flow(struct flowsig_health *health, const struct flowsig_flow *flow)
{
	const struct flowsig_state *state = health->state;

	if (flow->direction == FLOWSIG_SIGN)
		check_signing(health, flow);
	for (size_t i = 0; flow->direction == FLOWSIG_VERIFY && i < state->sessions.count; i++)
		if (flowsig_flow_uses(state, flow, &state->sessions.at[i]) &&
		    !has_successor(state, flow, i))
			check_sender(health, flow, &state->sessions.at[i]);
	check_interfaces(health, flow);
	check_passing(health, flow);
}
