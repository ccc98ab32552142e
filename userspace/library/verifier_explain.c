// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Says why a verifier's stream is not arriving, as "flowsig show" does for the module. */
#include "library/verifier.h"

#define for_each_session(session, verifier) \
	for (size_t i_ = 0; i_ < (verifier)->sessions.count && \
	     ((session) = (verifier)->sessions.items[i_]); i_++)

static bool report_sessions(struct flowsig_exam *exam)
{
	const struct flowsig_verifier *verifier = exam->context;
	const struct flowsig_verifier_watch *watch = &verifier->watch;
	const struct flowsig_verifier_session *session;
	size_t before = exam->diagnosis->count;

	for (size_t i = 0; i < watch->heard_count; i++)
		if (flowsig_flow_is_reached(exam->flow, &watch->heard[i].params))
			flowsig_exam_heard(exam, &watch->heard[i],
					   "Its key is not valid, or there is no room or memory for it.");
	for_each_session(session, verifier)
		if (flowsig_exam_refusal(exam, &session->entry.params,
					 flowsig_grants_of(session->entry.subject),
					 "a trusted key"))
			break;
	return exam->diagnosis->count > before;
}

static const char *clock_problem(const struct flowsig_verifier_session *session, u64 raw)
{
	const struct flowsig_session_entry *entry = &session->entry;
	u64 width = 2 * NSEC_PER_USEC * entry->clock_error_us;

	if (entry->synced ? !entry->bound : entry->timed && !width)
		return flowsig_why_no_bound(entry->synced, session->sync) ?: "no time reply yet";
	if (entry->synced)
		width = flowsig_bound_width(entry->bound, raw);
	return entry->timed && width >= session->slack ? FLOWSIG_BOUND_TOO_WIDE : NULL;
}

/* A socket's datagram ends where an option trailer begins. */
static bool misses_trailers(const struct flowsig_exam *exam,
			    const struct flowsig_verifier *verifier)
{
	const struct flowsig_verifier_session *session;

	if (verifier->watch.saw_packets || !exam->counts[FLOWSIG_UNSIGNED] ||
	    exam->counts[FLOWSIG_VERIFIED])
		return false;
	for_each_session(session, verifier)
		if (session->entry.params.scheme != FLOWSIG_KIND_MANIFEST)
			return true;
	return false;
}

static void examine(struct flowsig_exam *exam, const struct flowsig_verifier *verifier)
{
	const struct flowsig_counters *now = &verifier->counters, *before = &verifier->watch.before;
	const struct flowsig_verifier_session *session;
	const char *problem = NULL;

	for (int i = 0; i < FLOWSIG_COUNTER_COUNT; i++)
		exam->counts[i] = now->flow[i] - before->flow[i];
	exam->control_came = now->net[FLOWSIG_NET_CONTROL_RECEIVED] >
			     before->net[FLOWSIG_NET_CONTROL_RECEIVED];
	for_each_session(session, verifier) {
		exam->has_session |= !flowsig_flow_refusal(exam->flow, &session->entry.params,
							   flowsig_grants_of(session->entry.subject),
							   exam->wall);
		if (!problem)
			problem = clock_problem(session, verifier->host.env.now.raw);
	}
	if (problem && !exam->counts[FLOWSIG_VERIFIED])
		flowsig_exam_report(exam, "See 'clock' and 'time_service' in flowsig.conf(5).",
				    "the sender's clock is not known well enough: %s", problem);
	if (misses_trailers(exam, verifier))
		flowsig_exam_report(exam, "Receive whole packets, which needs CAP_NET_RAW; or set 'scheme = manifest' or 'trailer = payload' at the sender.",
				    "no proof is in sight: an ordinary socket cannot see the option trailer");
	else
		flowsig_exam_verifying(exam, report_sessions);
	if (now->net[FLOWSIG_NET_FRAGMENTS_REFUSED] > before->net[FLOWSIG_NET_FRAGMENTS_REFUSED])
		flowsig_exam_report(exam, "Reassemble them first, or have the sender keep within the MTU.",
				    "fragments arrive, and only whole datagrams can be verified");
	else
		flowsig_exam_traffic(exam, now->flow);
}

const char *flowsig_verifier_explain(struct flowsig_verifier *verifier)
{
	struct flowsig_diagnosis diagnosis = {};
	struct flowsig_exam exam = {
		.diagnosis = &diagnosis,
		.flow = verifier->options->flow,
		.wall = verifier->host.env.now.wall,
		.offset = verifier->watch.offset,
		.context = verifier,
	};
	char *text = verifier->explanation;

	examine(&exam, verifier);
	*text = '\0';
	for (size_t i = 0, len = 0; i < diagnosis.count; i++, len = strlen(text))
		snprintf(text + len, sizeof(verifier->explanation) - len, "%s\n  %s\n",
			 diagnosis.at[i].cause, diagnosis.at[i].remedy);
	verifier->watch = (struct flowsig_verifier_watch){ .before = verifier->counters };
	return text;
}
