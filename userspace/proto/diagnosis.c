// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <stdarg.h>
#include <stdio.h>

#include "proto/diagnosis.h"
#include "proto/trust_store.h"

#define SET_CLOCKS "Set both clocks, or raise 'clock_error', or use 'clock = sync'."
#define OPEN_CONTROL_PORT \
	"Let the network pass that UDP port to the group, and check 'control_port' at both ends."

void flowsig_exam_report(struct flowsig_exam *exam, const char *remedy, const char *cause, ...)
{
	struct flowsig_problem *problem;
	va_list args;

	if (exam->diagnosis->count == FLOWSIG_MAX_PROBLEMS)
		return;
	problem = &exam->diagnosis->at[exam->diagnosis->count++];
	problem->remedy = remedy;
	va_start(args, cause);
	vsnprintf(problem->cause, sizeof(problem->cause), cause, args);
	va_end(args);
}

u64 flowsig_packets_in(const u64 *counts)
{
	u64 sum = 0;

	for (int i = 0; i < FLOWSIG_COUNTER_COUNT; i++)
		if (flowsig_counter_is_outcome(i) && i != FLOWSIG_PORT_GUARD)
			sum += counts[i];
	return sum;
}

static void report_silence(struct flowsig_exam *exam)
{
	const struct flowsig_flow *flow = exam->flow;

	if (flow->mark && flow->interfaces.forward)
		flowsig_exam_report(exam, "Check that your prerouting rule sets exactly that mark, at a priority below 999 or, in a bridge table, below -6.",
				    "no traffic yet: no packet has had the mark 0x%08x", flow->mark);
	else if (flow->interfaces.forward)
		flowsig_exam_report(exam, "Check 'group' and 'forward_from', and that the switch or router ahead sends the groups this way.",
				    "no traffic yet: nothing for this flow's groups has come in by its interfaces");
	else if (flow->mark)
		flowsig_exam_report(exam, "Check that your nft rule sets exactly that mark, at a priority below 999.",
				    "no traffic yet: no packet has had the mark 0x%08x", flow->mark);
	else if (flow->direction == FLOWSIG_SIGN)
		flowsig_exam_report(exam, "Check that 'group' has the address and port that the application uses.",
				    "no traffic yet: nothing has been sent to this flow's groups");
	else
		flowsig_exam_report(exam, "Check 'group', that the sender runs, and that an application has joined.",
				    "no traffic yet: nothing has arrived for this flow's groups");
}

static void report_pause(struct flowsig_exam *exam)
{
	const char *remedy = "Unless it is idle, check the sender and the network's multicast routing.";

	if (exam->flow->mark)
		remedy = "Unless it is idle, your nft rule may be gone. Packets that it does not mark are neither signed nor verified.";
	else if (exam->flow->direction == FLOWSIG_SIGN)
		remedy = "Unless it is idle, check that the application runs.";
	flowsig_exam_report(exam, remedy, "the stream has gone quiet: packets passed earlier, but none just now");
}

void flowsig_exam_traffic(struct flowsig_exam *exam, const u64 *totals)
{
	if (!flowsig_packets_in(totals))
		report_silence(exam);
	else if (!flowsig_packets_in(exam->counts))
		report_pause(exam);
}

static struct flowsig_text offset_text(s64 offset)
{
	struct flowsig_text text = {};

	if (offset)
		snprintf(text.s, sizeof(text.s), "; the sender's clock seems %.3fs %s this host's",
			 (offset < 0 ? -(double)offset : offset) / NSEC_PER_SEC,
			 offset < 0 ? "behind" : "ahead of");
	return text;
}

static void report_refusal(struct flowsig_exam *exam, enum flowsig_refusal refusal, const char *who)
{
	static const struct {
		const char *cause, *remedy;
	} texts[FLOWSIG_REFUSAL_COUNT] = {
		[FLOWSIG_REFUSED_UNTRUSTED] = {
			"identity not trusted",
			"Anyone can announce a key. Confirm it with the sender, then add a 'trust' line."
		},
		[FLOWSIG_REFUSED_RETIRED] = {
			"identity retired by its 'until'", "Trust the key that replaces it."
		},
		[FLOWSIG_REFUSED_CERT_DATES] = {
			"by this host's clock, the sender's certificate has ended or not begun",
			"Renew it with 'flowsig certify' and reload the sender, or set this clock."
		},
		[FLOWSIG_REFUSED_CERT_UNBOUND] = {
			"the sender has 'bind_addresses = off', which its certificate does not allow",
			"Certify it again with --bind-addresses off."
		},
		[FLOWSIG_REFUSED_CERT_GROUP] = {
			"the sender's certificate is for other groups",
			"Compare its 'group' with 'flowsig inspect', and certify it again."
		},
		[FLOWSIG_REFUSED_REVOKED] = {
			"identity revoked by its authority", "Give the sender a new identity and certificate."
		},
		[FLOWSIG_REFUSED_OFFLINE] = {
			"a signed capture is being replayed", "Sign the stream live, with a sign flow."
		},
		[FLOWSIG_REFUSED_WEAK] = {
			"the session's key is below this flow's 'signatures' or 'min_modulus'",
			"Change the sender's 'signature' or 'modulus', or lower the minimum here."
		},
		[FLOWSIG_REFUSED_LONG_PAST] = {
			"clocks apart, or a replay: by this host's clock, the session ended over 7 days ago",
			"Set both clocks. If this one cannot be, use 'clock = sync' and 'trust_clock = off'."
		},
		[FLOWSIG_REFUSED_UNBOUND] = {
			"the sender has 'bind_addresses = off'",
			"Set it here too, if the stream crosses NAT or a relay."
		},
	};
	const char *remedy = texts[refusal].remedy;

	if (refusal == FLOWSIG_REFUSED_UNTRUSTED && exam->flow->authority_count)
		remedy = "No certificate of it has come from this flow's 'authority'. Check the sender's 'certificate' with 'flowsig inspect'.";
	flowsig_exam_report(exam, remedy, "%s: %s%s", texts[refusal].cause, who,
			    offset_text(refusal == FLOWSIG_REFUSED_LONG_PAST ? exam->offset : 0).s);
}

bool flowsig_exam_refusal(struct flowsig_exam *exam, const struct flowsig_session_params *params,
			  const struct flowsig_grants *grants, const char *who)
{
	enum flowsig_refusal refusal = flowsig_flow_refusal(exam->flow, params, grants, exam->wall);

	if (refusal)
		report_refusal(exam, refusal, who);
	return refusal;
}

/* Only the refusals that are worded above can come of a session as a whole. */
static enum flowsig_refusal refusal_of(const struct flowsig_exam *exam,
				       const struct flowsig_heard *heard)
{
	if (!exam->flow->authority_count || (!heard->refusal && !*heard->name))
		return flowsig_flow_refusal(exam->flow, &heard->params, NULL, exam->wall);
	if (heard->refusal == FLOWSIG_REFUSED_SOURCE || heard->refusal > FLOWSIG_REFUSED_UNBOUND)
		return FLOWSIG_NOT_REFUSED;
	return heard->refusal;
}

void flowsig_exam_heard(struct flowsig_exam *exam, const struct flowsig_heard *heard,
			const char *remedy)
{
	const struct flowsig_session_params *params = &heard->params;
	const struct flowsig_rx_policy policy = flowsig_flow_rx_policy(exam->flow);
	bool synced = flowsig_policy_wants_sync(&policy,
						flowsig_signature_by_id(params->signature)->timed);
	enum flowsig_refusal refusal = refusal_of(exam, heard);
	char who[3 * sizeof(struct flowsig_text)];

	snprintf(who, sizeof(who), "%s%s%s from %s", heard->name, *heard->name ? ", " : "",
		 flowsig_pubkey_text(&heard->identity).s, flowsig_prefix_text(&heard->source).s);
	if (refusal == FLOWSIG_REFUSED_UNTRUSTED && heard->is_own)
		flowsig_exam_report(exam, "Listeners on the sending host verify too. Add that key to this flow's 'trust', or certify it.",
				    "identity not trusted, and it is this host's own: %s", who);
	else if (refusal)
		report_refusal(exam, refusal, who);
	else if (!synced && !flowsig_params_are_timely(params, exam->wall, policy.tolerance))
		flowsig_exam_report(exam, SET_CLOCKS,
				    "clocks apart, or a replay: the sender's session runs from %s to %s, and here it is %s%s",
				    flowsig_time_text(params->not_before).s,
				    flowsig_time_text(params->not_after).s, flowsig_time_text(exam->wall).s,
				    offset_text(exam->offset).s);
	else
		flowsig_exam_report(exam, remedy,
				    "a trusted session is announced but not loaded: %s", who);
}

static void report_unknown_session(struct flowsig_exam *exam)
{
	if (!exam->control_came)
		flowsig_exam_report(exam, OPEN_CONTROL_PORT,
				    "control port filtered: signed packets arrive, but nothing on port %u",
				    exam->flow->control_port);
	else if (exam->has_session && exam->flow->authority_count)
		flowsig_exam_report(exam, "Compare the streams in 'flowsig show FLOW' with each certificate's groups and sources.",
				    "packets come from a source, or go to a group, that their sender's certificate does not allow");
	else if (exam->has_session)
		flowsig_exam_report(exam, "Check the 'from' of each 'trust' line against the senders' addresses.",
				    "packets name a session that this flow does not trust from their source");
	else
		flowsig_exam_report(exam, OPEN_CONTROL_PORT,
				    "no announcement heard for these signed packets, on port %u",
				    exam->flow->control_port);
}

static void report_unsigned(struct flowsig_exam *exam)
{
	if (exam->counts[FLOWSIG_VERIFIED])
		flowsig_exam_report(exam, "Look for a second sender, or for heavy loss on the control port.",
				    "packets without a proof arrive beside the signed ones");
	else if (!exam->has_session)
		flowsig_exam_report(exam, "Check that the sender has a sign flow for this group, and that the network passes the control port.",
				    "no announcement heard, and packets arrive without a proof");
	else if (!exam->control_came)
		flowsig_exam_report(exam, "Run 'flowsig show' on the sender, to see whether it signs. " OPEN_CONTROL_PORT,
				    "control port filtered, or the sender no longer signs: nothing arrives on port %u",
				    exam->flow->control_port);
	else
		flowsig_exam_report(exam, "Set 'trailer = payload' at the sender or, across NAT, 'bind_addresses = off' at both ends.",
				    "trailer stripped on the path, or a manifest's packets rewritten: the sender signs, but packets arrive without a proof");
}

void flowsig_exam_verifying(struct flowsig_exam *exam,
			    bool (*report_sessions)(struct flowsig_exam *exam))
{
	const u64 *counts = exam->counts;

	if (counts[FLOWSIG_UNKNOWN_SESSION]) {
		if (!report_sessions(exam))
			report_unknown_session(exam);
	} else if (exam->has_session || !report_sessions(exam)) {
		/*
		 * With a session of its own, another sender's announcement would explain nothing.
		 */
		if (counts[FLOWSIG_UNSIGNED] && !exam->late_manifests)
			report_unsigned(exam);
	}
	if (counts[FLOWSIG_STALE] || (counts[FLOWSIG_UNSIGNED] && exam->late_manifests))
		flowsig_exam_report(exam, SET_CLOCKS,
				    "clocks apart, or a replay: packets are dated too far from now%s",
				    offset_text(exam->offset).s);
	if (counts[FLOWSIG_FORGED] && !counts[FLOWSIG_VERIFIED])
		flowsig_exam_report(exam, "If the stream crosses NAT or a relay, set 'bind_addresses = off' at both ends.",
				    "no packet matches its proof: they are changed on the path, or forged");
	if (counts[FLOWSIG_UNVERIFIABLE])
		flowsig_exam_report(exam, "Look at the session's 'clock' line, 'stream_limit' and 'queue_limit'. If packets are being lost, try 'flowsig plan'.",
				    "packets are dropped because what would verify them does not come in time");
	if (counts[FLOWSIG_PORT_GUARD])
		flowsig_exam_report(exam, "If it is wanted, list its destination under 'allow_unsigned'.",
				    "the port guard %s other traffic to this flow's port",
				    exam->flow->mode == FLOWSIG_ENFORCE ? "drops" : "would drop");
}

const char *flowsig_why_no_bound(bool synced, enum flowsig_sync sync)
{
	static const char *const causes[] = {
		[FLOWSIG_SYNC_NO_SERVICE] =
			"the sender has 'time_service = off'; use 'clock = system'",
		[FLOWSIG_SYNC_NO_ROUTE] = "there is no route to the sender's time service",
		[FLOWSIG_SYNC_NO_REPLY] =
			"the sender does not answer; it must accept unicast UDP on its control port",
		[FLOWSIG_SYNC_BAD_REPLY] = "time replies come with a bad signature",
	};

	if (!synced)
		return "'clock = system' needs a 'clock_error' for TV-HORS";
	return sync < ARRAY_SIZE(causes) ? causes[sync] : NULL;
}
