// SPDX-License-Identifier: GPL-2.0
#include <stdarg.h>

#include "cli/diagnosis.h"

#define SET_CLOCKS "Set both clocks, or raise 'clock_error', or use 'clock = sync'."
#define OPEN_CONTROL_PORT \
	"Let the network pass that UDP port to the group, and check 'control_port' at both ends."

struct exam {
	struct flowsig_diagnosis *diagnosis;
	const struct flowsig_watch *watch;
	const struct flowsig_flow *flow;
	/* During the watch or, if no packet came then and none ever passed, since the start. */
	u64 counts[FLOWSIG_COUNTER_COUNT];
	bool control_came;
	bool has_session;
};

FLOWSIG_PRINTF(3, 4)
static void report(struct exam *exam, const char *remedy, const char *cause, ...)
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

/* Those that were the flow's own, which the port guard's are not. */
static u64 packets_in(const u64 *counts)
{
	u64 sum = 0;

	for (int i = 0; i < FLOWSIG_COUNTER_COUNT; i++)
		if (flowsig_counter_is_outcome(i) && i != FLOWSIG_PORT_GUARD)
			sum += counts[i];
	return sum;
}

static void report_silence(struct exam *exam)
{
	const struct flowsig_flow *flow = exam->flow;

	if (flow->mark && flow->interfaces.forward)
		report(exam, "Check that your prerouting rule sets exactly that mark, at a priority below 999 or, in a bridge table, below -6.",
		       "no rule matches: no packet has had the mark 0x%08x", flow->mark);
	else if (flow->interfaces.forward)
		report(exam, "Check 'group' and 'forward_from', and that the switch or router ahead sends the groups this way.",
		       "no rule matches: nothing for this flow's groups has come in by its interfaces");
	else if (flow->mark)
		report(exam, "Check that your nft rule sets exactly that mark, at a priority below 999.",
		       "no rule matches: no packet has had the mark 0x%08x", flow->mark);
	else if (flow->direction == FLOWSIG_SIGN)
		report(exam, "Check that 'group' has the address and port that the application uses.",
		       "no rule matches: nothing has been sent to this flow's groups");
	else
		report(exam, "Check 'group', that the sender runs, and that an application has joined.",
		       "no rule matches: nothing has arrived for this flow's groups");
}

static void report_pause(struct exam *exam)
{
	const char *remedy = "Unless it is idle, check the sender and the network's multicast routing.";

	if (exam->flow->mark)
		remedy = "Unless it is idle, your nft rule may be gone, which leaves it unprotected.";
	else if (exam->flow->direction == FLOWSIG_SIGN)
		remedy = "Unless it is idle, check that the application runs.";
	report(exam, remedy, "the stream has gone quiet: packets passed earlier, but none just now");
}

static void examine_signing(struct exam *exam)
{
	const struct flowsig_state *now = &exam->watch->now;
	u64 ahead = flowsig_flow_ahead(now, exam->flow);

	if (ahead)
		report(exam, "If the clock is wrong, set it. If not, see that flowsigd runs; then wait, or replace the identity.",
		       "key ahead of the clock: it signs from %s, and here it is %s",
		       flowsig_time_text(now->info.wall_time + ahead).s,
		       flowsig_time_text(now->info.wall_time).s);
	if (!exam->has_session)
		report(exam, "Start flowsigd, or read its log.",
		       "no session: packets leave unsigned");
	else if (exam->counts[FLOWSIG_UNSIGNED] && exam->flow->interfaces.forward)
		report(exam, "Check 'source' against the sender's address. Damaged packets are not signed, nor are those with two VLAN tags.",
		       "some packets are forwarded unsigned");
	else if (exam->counts[FLOWSIG_UNSIGNED])
		report(exam, "Look at 'stream_limit' below and, for hors, at the flow's 'rate'. Other hosts' packets that a rule sends on are never signed.",
		       "some packets leave unsigned");
	if (exam->counts[FLOWSIG_DROPPED])
		report(exam, "Look at 'queue_limit' below, and at the interface and its route.",
		       "packets are dropped before they leave");
}

/* Of a session that reaches the flow. Returns false if the flow does not refuse it. */
static bool report_refusal(struct exam *exam, const struct flowsig_session_params *params,
			   const char *who)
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
	enum flowsig_refusal refusal =
		flowsig_flow_refusal(exam->flow, params, exam->watch->now.info.wall_time);

	if (refusal)
		report(exam, texts[refusal].remedy, "%s: %s", texts[refusal].cause, who);
	return refusal;
}

static void report_heard(struct exam *exam, const struct flowsig_heard *heard)
{
	const struct flowsig_session_params *params = &heard->params;
	const struct flowsig_rx_policy policy = flowsig_flow_rx_policy(exam->flow);
	bool synced = flowsig_policy_wants_sync(&policy,
						flowsig_signature_by_id(params->signature)->timed);
	char who[2 * sizeof(struct flowsig_text) + 8];

	snprintf(who, sizeof(who), "%s from %s", flowsig_pubkey_text(&heard->identity).s,
		 flowsig_prefix_text(&heard->source).s);
	if (report_refusal(exam, params, who))
		return;
	if (!synced &&
	    !flowsig_params_are_timely(params, exam->watch->now.info.wall_time, policy.tolerance))
		report(exam, SET_CLOCKS,
		       "clocks apart, or a replay: the sender's session runs from %s to %s, and here it is %s",
		       flowsig_time_text(params->not_before).s,
		       flowsig_time_text(params->not_after).s,
		       flowsig_time_text(exam->watch->now.info.wall_time).s);
	else
		report(exam, "Start flowsigd, or read its log.",
		       "a trusted session is announced but not loaded: %s", who);
}

/* Returns whether there is any session that would explain packets without a proof. */
static bool report_sessions(struct exam *exam)
{
	const struct flowsig_watch *watch = exam->watch;
	const struct flowsig_module_sessions *sessions = &watch->now.sessions;
	size_t before = exam->diagnosis->count;

	for (size_t i = 0; i < watch->heard_count; i++)
		if (flowsig_flow_is_reached(exam->flow, &watch->heard[i].params) &&
		    !flowsig_sessions_have(sessions, &watch->heard[i].params, FLOWSIG_VERIFY))
			report_heard(exam, &watch->heard[i]);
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
		report_refusal(exam, &session->params, who);
	}
	return exam->diagnosis->count > before;
}

static void report_unknown_session(struct exam *exam)
{
	if (!exam->control_came)
		report(exam, OPEN_CONTROL_PORT,
		       "control port filtered: signed packets arrive, but nothing on port %u",
		       exam->flow->control_port);
	else if (exam->has_session)
		report(exam, "Check the 'from' of each 'trust' line against the senders' addresses.",
		       "packets name a session that this flow does not trust from their source");
	else
		report(exam, OPEN_CONTROL_PORT,
		       "no announcement heard for these signed packets, on port %u",
		       exam->flow->control_port);
}

static void report_unsigned(struct exam *exam)
{
	if (exam->counts[FLOWSIG_VERIFIED])
		report(exam, "Look for a second sender, or for heavy loss on the control port.",
		       "packets without a proof arrive beside the signed ones");
	else if (!exam->has_session)
		report(exam, "Check that the sender has a sign flow for this group, and that the network passes the control port.",
		       "no announcement heard, and packets arrive without a proof");
	else if (!exam->control_came)
		report(exam, OPEN_CONTROL_PORT,
		       "control port filtered, or the sender no longer signs: nothing arrives on port %u",
		       exam->flow->control_port);
	else
		report(exam, "Set 'trailer = payload' at the sender or, across NAT, 'bind_addresses = off' at both ends.",
		       "trailer stripped on the path, or a manifest's packets rewritten: the sender signs, but packets arrive without a proof");
}

static void examine_verifying(struct exam *exam)
{
	const u64 *counts = exam->counts;

	if (counts[FLOWSIG_UNKNOWN_SESSION]) {
		if (!report_sessions(exam))
			report_unknown_session(exam);
	} else if (exam->has_session || !report_sessions(exam)) {
		/* With a session of its own, another sender's announcement would explain nothing. */
		if (counts[FLOWSIG_UNSIGNED])
			report_unsigned(exam);
	}
	if (counts[FLOWSIG_STALE])
		report(exam, SET_CLOCKS,
		       "clocks apart, or a replay: packets are dated too far from now");
	if (counts[FLOWSIG_FORGED] && !counts[FLOWSIG_VERIFIED])
		report(exam, "If the stream crosses NAT or a relay, set 'bind_addresses = off' at both ends.",
		       "no packet matches its proof: they are changed on the path, or forged");
	if (counts[FLOWSIG_UNVERIFIABLE])
		report(exam, "See the session's clock line and the namespace's limits; under loss, try 'flowsig plan'.",
		       "packets are given up before they can be proved");
	if (counts[FLOWSIG_PORT_GUARD])
		report(exam, "If it is wanted, list its destination under 'allow_unsigned'.",
		       "the port guard %s other traffic to this flow's port",
		       exam->flow->mode == FLOWSIG_ENFORCE ? "drops" : "would drop");
}

static void exam_count(struct exam *exam)
{
	const struct flowsig_state *now = &exam->watch->now;
	const u64 *totals = exam->flow->counters;
	u64 control_before = exam->watch->before.info.counters[FLOWSIG_NET_CONTROL_RECEIVED];

	flowsig_watch_gains(exam->watch, exam->flow, exam->counts);
	if (!packets_in(exam->counts) && !totals[FLOWSIG_VERIFIED] && !totals[FLOWSIG_SIGNED]) {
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

static void examine_interfaces(struct exam *exam)
{
	const struct flowsig_state *now = &exam->watch->now;
	struct flowsig_finding finding;

	if (flowsig_find_unprotected(&finding, &now->forwarding, &now->flows, exam->flow))
		report(exam, finding.remedy, "%s", finding.cause.text);
	for (size_t i = 0; i < exam->flow->interfaces.count; i++)
		if (flowsig_find_wrong_interface(&finding, &now->forwarding, exam->flow, i))
			report(exam, finding.remedy, "%s", finding.cause.text);
}

void flowsig_diagnose(struct flowsig_diagnosis *diagnosis, const struct flowsig_watch *watch,
		      const struct flowsig_flow *flow)
{
	struct exam exam = { .diagnosis = diagnosis, .watch = watch, .flow = flow };

	diagnosis->count = 0;
	exam_count(&exam);
	examine_interfaces(&exam);
	if (flow->direction == FLOWSIG_SIGN)
		examine_signing(&exam);
	else
		examine_verifying(&exam);
	if (!packets_in(flow->counters))
		report_silence(&exam);
	else if (!packets_in(exam.counts))
		report_pause(&exam);
	if (exam.counts[FLOWSIG_FRAGMENTED])
		report(&exam, "Keep 'oversize = manifest' at the sender, or send smaller packets.",
		       "fragments: losing one loses the packet, and fills the receiver's reassembly memory");
}
