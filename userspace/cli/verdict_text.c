// SPDX-License-Identifier: GPL-2.0
/* A capture's verdict, for people. */
#include <inttypes.h>

#include "cli/verdict.h"

/* Lines about things that fail nothing. */
#define MAX_ASIDES 20

const char *flowsig_failure_verdict(enum flowsig_counter counter)
{
	static const struct flowsig_flow verifying = { .direction = FLOWSIG_VERIFY };

	return flowsig_counter_name(&verifying, counter);
}

static bool has_failed(const struct flowsig_tally *tally, const struct flowsig_account *account)
{
	return account->failed || flowsig_tally_faults_fail(tally, &account->faults);
}

const char *flowsig_account_verdict(const struct flowsig_tally *tally,
				    const struct flowsig_account *account)
{
	if (!account->is_signed)
		return "unsigned";
	return has_failed(tally, account) ? "failed" : "verified";
}

static void print_name(const struct flowsig_tally *tally, const struct flowsig_account *account,
		       FILE *out)
{
	bool ipv4 = flowsig_addr_is_ipv4(account->key.group);

	if (account == &tally->control)
		fputs("control", out);
	else if (account == &tally->overflow)
		fprintf(out, "streams after the first %d", FLOWSIG_MAX_STREAMS);
	else
		fprintf(out, "%s > %s%s%s:%u", flowsig_address_text(account->key.source).s,
			ipv4 ? "" : "[", flowsig_address_text(account->key.group).s,
			ipv4 ? "" : "]", account->key.port);
}

static void print_signer(const struct flowsig_announced *session, FILE *out)
{
	fprintf(out, "  signed by %s%s%s\n", session->name, *session->name ? ", " : "",
		flowsig_pubkey_text(&session->identity).s);
	if (session->entry.params.offline)
		fprintf(out, "    offline, on %s: the capture's own times are not signed\n",
			flowsig_time_text(session->entry.params.not_before).s);
	if (session->entry.params.unbound)
		fputs("    addresses and ports are not signed\n", out);
	if (session->partly_checked)
		fputs("    checked at a lower level only; see --verify-level\n", out);
}

static void print_stream(const struct flowsig_tally *tally, const struct flowsig_account *account,
			 FILE *out)
{
	const char *separator = " (";

	print_name(tally, account, out);
	if (!account->is_signed) {
		fprintf(out, ": unsigned, and not judged (%" PRIu64 " seen)\n", account->packets);
		return;
	}
	fprintf(out, ": %s", has_failed(tally, account) ? "FAILED" : "verified");
	for (unsigned int i = 0; i < ARRAY_SIZE(account->counters); i++) {
		u64 count = account->counters[i];

		if (i == FLOWSIG_REPLAYED)
			count -= account->captured_twice;
		if (!count)
			continue;
		fprintf(out, "%s%" PRIu64 " %s", separator, count, flowsig_failure_verdict(i));
		separator = ", ";
	}
	if (account->captured_twice)
		fprintf(out, "%s%" PRIu64 " captured twice", separator, account->captured_twice);
	fputs(")\n", out);
	for (size_t i = 0; i < account->signer_count; i++)
		print_signer(account->signers[i], out);
	if (account->more_signers)
		fputs("  and by others; -j lists every session\n", out);
	if (account->first_signed)
		fprintf(out, "  first signed at %s, last at %s\n",
			flowsig_time_text(account->first_signed).s,
			flowsig_time_text(account->last_signed).s);
	if (account->faults.missing)
		fprintf(out, "  gaps: %" PRId64 " missing from the signed sequence\n",
			account->faults.missing);
	if (account->faults.reordered)
		fprintf(out,
			"  reordering: %" PRIu64 " out of the order in which they were signed\n",
			account->faults.reordered);
	if (account->faults.restarts)
		fprintf(out,
			"  restarts of its numbering: %" PRIu64
			"; packets cut just before one leave no trace\n",
			account->faults.restarts);
}

static void print_streams(const struct flowsig_tally *tally, FILE *out)
{
	size_t unrelated = 0;

	for (size_t i = 0; i < tally->streams.count; i++) {
		const struct flowsig_account *account = tally->streams.items[i];

		if (account->is_signed || ++unrelated <= MAX_ASIDES)
			print_stream(tally, account, out);
	}
	if (unrelated > MAX_ASIDES)
		fprintf(out, "and %zu more unsigned streams\n", unrelated - MAX_ASIDES);
	if (tally->overflow.packets)
		print_stream(tally, &tally->overflow, out);
}

static void print_refused(const struct flowsig_session_table *table,
			  const struct flowsig_map *sessions, FILE *out)
{
	size_t shown = 0;

	for (size_t i = 0; i < sessions->count && shown < MAX_ASIDES; i++) {
		const struct flowsig_announced *session = sessions->items[i];
		bool timed = flowsig_signature_by_id(session->entry.params.signature)->timed;

		if (!session->entry.refusal ||
		    flowsig_session_table_find(table, session->key) != session)
			continue;
		shown++;
		fprintf(out, "session %s is refused%s; it names %s and ends %s\n",
			flowsig_hex_text(session->key, sizeof(session->key)).s,
			timed ? ", and a capture of TV-HORS is no evidence" : "",
			flowsig_pubkey_text(&session->identity).s,
			flowsig_time_text(session->entry.params.horizon).s);
	}
}

static void print_failures(const struct flowsig_tally *tally, FILE *out)
{
	for (size_t i = 0; i < tally->failure_count; i++) {
		const struct flowsig_failure *failure = &tally->failures[i];

		fprintf(out, "packet %" PRIu64 " (", failure->packet);
		print_name(tally, failure->stream, out);
		fprintf(out, "): %s: %s\n", flowsig_failure_verdict(failure->verdict),
			failure->reason);
	}
	if (tally->failed > tally->failure_count)
		fprintf(out, "and %" PRIu64 " more failures\n",
			tally->failed - tally->failure_count);
}

/* What the capture lacks, or has where nothing was checked. */
static void print_unseen(const struct flowsig_capture_verifier *verifier, FILE *out)
{
	const struct flowsig_tally *tally = &verifier->tally;

	for (size_t i = 0; i < tally->required_count; i++)
		if (!tally->required[i].present)
			fprintf(out, "%s: FAILED, no packet to it was verified\n",
				flowsig_range_text(&tally->required[i].range).s);
	for (int kind = FLOWSIG_NOT_HIDDEN + 1; kind < FLOWSIG_HIDDEN_COUNT; kind++)
		if (tally->hidden[kind])
			fprintf(out, "%s: %" PRIu64 " packets, not looked inside\n",
				flowsig_hidden_name(kind), tally->hidden[kind]);
	if (flowsig_tally_hidden_fails(tally))
		fputs("FAILED: tunnels that are fragmented, cut short or too deep may hide packets\n", out);
	if (tally->streams.count && !tally->control_received)
		fprintf(out, "port %u is missing: announcements and manifests go there, so capture by group and not by port\n",
			verifier->control_port);
}

static void print_count(u64 count, const char *what, FILE *out)
{
	if (count)
		fprintf(out, ", %" PRIu64 " %s", count, what);
}

void flowsig_verdict_print(const struct flowsig_capture_verifier *verifier, const char *error,
			   FILE *out)
{
	const struct flowsig_tally *tally = &verifier->tally;
	const char *verdict = flowsig_tally_is_good(tally) ? "good" : "FAILED";

	print_streams(tally, out);
	print_refused(&verifier->sessions, &verifier->sessions.trusted, out);
	print_refused(&verifier->sessions, &verifier->sessions.strangers, out);
	if (tally->control_unknown)
		fprintf(out,
			"control messages of an unknown kind or version: %" PRIu64 " ignored\n",
			tally->control_unknown);
	print_failures(tally, out);
	print_unseen(verifier, out);

	if (!tally->counters[FLOWSIG_VERIFIED])
		verdict = "FAILED, nothing was verified";
	fprintf(out, "%s: %" PRIu64 " verified, %" PRIu64 " failed", error ? "INCOMPLETE" : verdict,
		tally->counters[FLOWSIG_VERIFIED], tally->failed);
	print_count(tally->captured_twice, "captured twice", out);
	print_count(tally->faults.missing, "missing from the signed sequence", out);
	print_count(tally->faults.reordered, "reordered", out);
	print_count(tally->absent, "of --group absent", out);
	print_count(tally->incomplete, "lacking a fragment", out);
	print_count(tally->other, "not multicast UDP", out);
	fputc('\n', out);
}
