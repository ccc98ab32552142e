// SPDX-License-Identifier: GPL-2.0
#include "cli/diagnosis.h"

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
		flowsig_exam_report(exam, "Check 'source' against the sender's address. Damaged packets are not signed, nor are those with two VLAN tags.",
				    "some packets are forwarded unsigned");
	else if (exam->counts[FLOWSIG_UNSIGNED])
		flowsig_exam_report(exam, "Look at 'stream_limit' below and, for hors, at the flow's 'rate'. Other hosts' packets that a rule sends on are never signed.",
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
			flowsig_exam_heard(exam, &watch->heard[i], "Start flowsigd, or read its log.");
	/* One that another flow trusts is loaded, and so is no longer announced to us. */
	for (size_t i = 0; exam->counts[FLOWSIG_UNKNOWN_SESSION] && i < sessions->count; i++) {
		const struct flowsig_module_session *session = &sessions->at[i];
		char who[sizeof(struct flowsig_text) + 32];

		if (session->direction != FLOWSIG_VERIFY ||
		    session->params.not_after < flowsig_session_now(&watch->now, session) ||
		    !flowsig_flow_is_reached(exam->flow, &session->params))
			continue;
		snprintf(who, sizeof(who), "the key with fingerprint %s",
			 flowsig_fingerprint_text(session->params.identity).s);
		flowsig_exam_refusal(exam, &session->params, who);
	}
	return exam->diagnosis->count > before;
}

static void exam_count(struct flowsig_exam *exam)
{
	const struct flowsig_state *now = &watch_of(exam)->now;
	const u64 *totals = exam->flow->counters;
	u64 control_before = watch_of(exam)->before.info.counters[FLOWSIG_NET_CONTROL_RECEIVED];

	flowsig_watch_gains(watch_of(exam), exam->flow, exam->counts);
	if (!flowsig_packets_in(exam->counts) && !totals[FLOWSIG_VERIFIED] && !totals[FLOWSIG_SIGNED]) {
		memcpy(exam->counts, totals, sizeof(exam->counts));
		control_before = 0;
	}
	exam->control_came = now->info.counters[FLOWSIG_NET_CONTROL_RECEIVED] > control_before;
	for (size_t i = 0; i < now->sessions.count; i++)
		if (flowsig_flow_uses(exam->flow, &now->sessions.at[i]) &&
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
	examine_interfaces(&exam);
	if (flow->direction == FLOWSIG_SIGN)
		examine_signing(&exam);
	else
		flowsig_exam_verifying(&exam, report_sessions);
	flowsig_exam_traffic(&exam, flow->counters);
	if (exam.counts[FLOWSIG_FRAGMENTED])
		flowsig_exam_report(&exam, "Keep 'oversize = manifest' at the sender, or send smaller packets.",
				    "fragments: losing one loses the packet, and fills the receiver's reassembly memory");
}
