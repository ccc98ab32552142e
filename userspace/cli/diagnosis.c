// SPDX-License-Identifier: GPL-2.0
#include "cli/diagnosis.h"

/* How long a packet may have waited, after an announcement, before it failed. */
#define CONTROL_LEAD_MS 1500

static const struct flowsig_watch *watch_of(const struct flowsig_exam *exam)
{
	return exam->context;
}

static void examine_signing(struct flowsig_exam *exam)
{
	const struct flowsig_state *now = &watch_of(exam)->now;
	u64 ahead = flowsig_flow_ahead(now, exam->flow);

	if (ahead)
		flowsig_exam_report(exam, "If the clock is wrong, set it. If not, see that flowsigd runs; then wait, or replace the identity.",
				    "key ahead of the clock: it signs from %s, and here it is %s",
				    flowsig_time_text(now->info.wall_time + ahead).s,
				    flowsig_time_text(now->info.wall_time).s);
	if (!exam->has_session)
		flowsig_exam_report(exam, "Start flowsigd, or read its log.",
				    "no session: packets leave unsigned");
	else if (exam->counts[FLOWSIG_UNSIGNED] && exam->flow->interfaces.forward)
		flowsig_exam_report(exam, "Check 'source' against the streams in 'flowsig show FLOW'. Damaged packets are not signed, nor are those with two VLAN tags.",
				    "%spackets are forwarded unsigned",
				    exam->counts[FLOWSIG_SIGNED] ? "some " : "");
	else if (exam->counts[FLOWSIG_UNSIGNED])
		flowsig_exam_report(exam, "Look at 'stream_limit' below and, for hors, at the flow's 'rate'. Other hosts' packets, such as nft's dup sends on, are never signed.",
				    "some packets leave unsigned");
	if (exam->counts[FLOWSIG_DROPPED])
		flowsig_exam_report(exam, "Look at 'queue_limit' below, and at the interface and its route.",
				    "packets are dropped before they leave");
}

/* Returns whether there is any session that would explain packets without a proof. */
static bool report_sessions(struct flowsig_exam *exam)
{
	const struct flowsig_watch *watch = watch_of(exam);
	const struct flowsig_module_sessions *sessions = &watch->now.sessions;
	size_t before = exam->diagnosis->count;

	for (size_t i = 0; i < watch->heard_count; i++)
		if (flowsig_flow_is_reached(exam->flow, &watch->heard[i].params) &&
		    !flowsig_sessions_have(sessions, &watch->heard[i].params, FLOWSIG_VERIFY))
			flowsig_exam_heard(exam, &watch->heard[i],
					   "Start flowsigd, or read its log.");
	/* One that another flow trusts is loaded, and so is no longer announced to us. */
	for (size_t i = 0; exam->counts[FLOWSIG_UNKNOWN_SESSION] && i < sessions->count; i++) {
		const struct flowsig_module_session *session = &sessions->at[i];
		char who[3 * sizeof(struct flowsig_text)];
		const struct flowsig_grant *grant;

		if (session->direction != FLOWSIG_VERIFY ||
		    session->params.not_after < flowsig_session_now(&watch->now, session) ||
		    !flowsig_flow_is_reached(exam->flow, &session->params))
			continue;
		grant = flowsig_state_grant(&watch->now, exam->flow, session->params.identity);
		snprintf(who, sizeof(who), "%s%sthe key with fingerprint %s",
			 flowsig_name_text(grant ? grant->name : "").s, grant ? ", " : "",
			 flowsig_fingerprint_text(session->params.identity).s);
		flowsig_exam_refusal(exam, &session->params,
				     flowsig_subjects_grants(&watch->now.subjects,
							     session->params.identity),
				     who);
	}
	return exam->diagnosis->count > before;
}

/* A slow stream may send nothing while it is watched, so its last failure speaks for it. */
static u64 recall_failures(struct flowsig_exam *exam, bool counts)
{
	const struct flowsig_module_streams *streams = &watch_of(exam)->now.streams;
	const struct flowsig_flow *flow = exam->flow;
	u64 latest = U64_MAX;

	for (const struct flowsig_module_stream *at = streams->at;
	     at && at < streams->at + streams->count; at++) {
		const struct flowsig_stream_info *info = &at->info;
		bool dated = info->failure == FLOWSIG_STALE ||
			     info->failure == FLOWSIG_UNKNOWN_SESSION;

		if (!flowsig_age_is_recent(info->failed_age) ||
		    info->failed_age > info->passed_age || info->failure >= FLOWSIG_COUNTER_COUNT)
			continue;
		if (flowsig_flow_has_stream(flow, at)) {
			exam->counts[info->failure] += counts;
			latest = min_t(u64, latest, info->failed_age);
		} else if (*at->flow || flow->direction != FLOWSIG_VERIFY ||
			   !flowsig_flow_has_group(flow, info->group)) {
			continue;
		}
		if (dated && info->offset)
			exam->offset = info->offset;
		/* A manifest's packets have no date of their own. */
		exam->late_manifests |= !*at->flow && info->failure == FLOWSIG_STALE;
	}
	return latest;
}

static void exam_count(struct flowsig_exam *exam)
{
	const struct flowsig_state *now = &watch_of(exam)->now;
	const u64 *totals = exam->flow->counters;
	u64 control_before = watch_of(exam)->before.info.counters[FLOWSIG_NET_CONTROL_RECEIVED];
	u64 failed_age;
	bool quiet;

	flowsig_watch_gains(watch_of(exam), exam->flow, exam->counts);
	quiet = !flowsig_packets_in(exam->counts);
	failed_age = recall_failures(exam, quiet);
	if (!flowsig_packets_in(exam->counts) && !totals[FLOWSIG_VERIFIED] &&
	    !totals[FLOWSIG_SIGNED]) {
		memcpy(exam->counts, totals, sizeof(exam->counts));
		control_before = 0;
	}
	exam->control_came =
		now->info.counters[FLOWSIG_NET_CONTROL_RECEIVED] > control_before ||
		(failed_age != U64_MAX && now->info.control_age_ms <= failed_age + CONTROL_LEAD_MS);
	for (size_t i = 0; i < now->sessions.count; i++)
		if (flowsig_flow_uses(now, exam->flow, &now->sessions.at[i]) &&
		    !flowsig_session_is_early(now, &now->sessions.at[i]) &&
		    (now->sessions.at[i].clock.sync ||
		     now->sessions.at[i].params.not_after >= now->info.wall_time))
			exam->has_session = true;
}

static void examine_interfaces(struct flowsig_exam *exam)
{
	const struct flowsig_state *now = &watch_of(exam)->now;
	struct flowsig_finding finding;

	if (flowsig_find_unprotected(&finding, &now->forwarding, &now->flows, exam->flow))
		flowsig_exam_report(exam, finding.remedy, "%s", finding.cause.text);
	for (size_t i = 0; i < exam->flow->interfaces.count; i++)
		if (flowsig_find_wrong_interface(&finding, &now->forwarding, exam->flow, i))
			flowsig_exam_report(exam, finding.remedy, "%s", finding.cause.text);
}

void flowsig_diagnose(struct flowsig_diagnosis *diagnosis, const struct flowsig_watch *watch,
		      const struct flowsig_flow *flow)
{
	struct flowsig_exam exam = {
		.diagnosis = diagnosis,
		.flow = flow,
		.wall = watch->now.info.wall_time,
		.context = watch,
	};

	diagnosis->count = 0;
	exam_count(&exam);
	/* The graver comes first: a sign flow need not cover every way in, and a verify flow must. */
	if (flow->direction == FLOWSIG_SIGN)
		examine_signing(&exam);
	examine_interfaces(&exam);
	if (flow->direction == FLOWSIG_VERIFY)
		flowsig_exam_verifying(&exam, report_sessions);
	flowsig_exam_traffic(&exam, flow->counters);
	if (exam.counts[FLOWSIG_FRAGMENTED])
		flowsig_exam_report(&exam, "Keep 'oversize = manifest' at the sender, or send smaller packets.",
				    "fragments: losing one loses the packet, and fills the receiver's reassembly memory");
}
