// SPDX-License-Identifier: GPL-2.0
/* A capture's verdict, for programs. A failed allocation anywhere makes the result NULL. */
#include "cli/verdict.h"

static json_t *counters_json(const u64 *counters, size_t count)
{
	json_t *object = json_object();

	for (size_t i = 0; i < count; i++) {
		if (!flowsig_failure_verdict(i) ||
		    !json_object_set_new(object, flowsig_failure_verdict(i),
					 json_integer(counters[i])))
			continue;
		json_decref(object);
		return NULL;
	}
	return object;
}

static json_t *session_json(const struct flowsig_announced *session)
{
	const struct flowsig_session_params *params = &session->entry.params;

	return json_pack("{s:s, s:s, s:s?, s:b, s:s?, s:b, s:s, s:s, s:I, s:s, s:s, s:i, s:s, s:b, s:b}",
			 "id", flowsig_hex_text(session->key, sizeof(session->key)).s,
			 "identity", flowsig_pubkey_text(&session->identity).s,
			 "name", *session->name ? session->name : NULL,
			 "trusted", session->trusted,
			 "refusal", flowsig_refusal_reason(session->entry.refusal),
			 "offline", params->offline,
			 "not_before", flowsig_time_text(params->not_before).s,
			 "not_after", flowsig_time_text(params->not_after).s,
			 "period", (json_int_t)session->period,
			 "scheme", flowsig_params_scheme(params),
			 "signature", flowsig_params_signature(params),
			 "node_size", params->wide ? FLOWSIG_MAX_NODE_LEN : FLOWSIG_NODE_LEN,
			 "hash", params->blake3 ? "blake3" : "sha256",
			 "bind_addresses", !params->unbound,
			 "partly_checked", session->partly_checked);
}

static json_t *sessions_json(const struct flowsig_session_table *sessions)
{
	json_t *array = json_array();

	for (size_t i = 0; i < sessions->trusted.count; i++)
		array = flowsig_json_append(array, session_json(sessions->trusted.items[i]));
	for (size_t i = 0; i < sessions->strangers.count; i++)
		if (!flowsig_map_find(&sessions->trusted, sessions->strangers.items[i]))
			array = flowsig_json_append(array,
						    session_json(sessions->strangers.items[i]));
	return array;
}

/* The accounts of control packets and of the streams beyond the limit have no addresses. */
static json_t *address_json(const struct flowsig_account *account, const u8 address[16])
{
	return flowsig_addr_is_multicast(account->key.group) ?
	       json_string(flowsig_address_text(address).s) : json_null();
}

static json_t *signed_json(u64 time)
{
	return time ? json_integer(time) : json_null();
}

static json_t *hidden_json(const struct flowsig_tally *tally)
{
	json_t *object = json_object();

	for (int kind = FLOWSIG_NOT_HIDDEN + 1; kind < FLOWSIG_HIDDEN_COUNT; kind++)
		if (tally->hidden[kind])
			json_object_set_new(object, flowsig_hidden_name(kind),
					    json_integer(tally->hidden[kind]));
	return object;
}

static json_t *absent_json(const struct flowsig_tally *tally)
{
	json_t *array = json_array();

	for (size_t i = 0; i < tally->required_count; i++)
		if (!tally->required[i].present)
			array = flowsig_json_append(array,
						    json_string(flowsig_range_text(&tally->required[i].range).s));
	return array;
}

static json_t *stream_json(const struct flowsig_tally *tally, const struct flowsig_account *account)
{
	json_t *signers = json_array();

	for (size_t i = 0; i < account->signer_count; i++)
		signers = flowsig_json_append(signers, session_json(account->signers[i]));
	return json_pack("{s:o, s:o, s:i, s:s, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o, s:o, s:o}",
			 "source", address_json(account, account->key.source),
			 "group", address_json(account, account->key.group),
			 "port", account->key.port,
			 "verdict", flowsig_account_verdict(tally, account),
			 "packets", (json_int_t)account->packets,
			 "failed", (json_int_t)account->failed,
			 "captured_twice", (json_int_t)account->captured_twice,
			 "missing", (json_int_t)account->faults.missing,
			 "reordered", (json_int_t)account->faults.reordered,
			 "restarts", (json_int_t)account->faults.restarts,
			 "first_signed_ns", signed_json(account->first_signed),
			 "last_signed_ns", signed_json(account->last_signed),
			 "counters", counters_json(account->counters, ARRAY_SIZE(account->counters)),
			 "signers", signers);
}

static json_t *streams_json(const struct flowsig_tally *tally)
{
	json_t *array = json_array();

	for (size_t i = 0; i < tally->streams.count; i++)
		array = flowsig_json_append(array, stream_json(tally, tally->streams.items[i]));
	return tally->overflow.packets ?
		       flowsig_json_append(array, stream_json(tally, &tally->overflow)) :
		       array;
}

static json_t *failure_json(const struct flowsig_tally *tally,
			    const struct flowsig_failure *failure)
{
	const struct flowsig_account *account = failure->stream;

	return json_pack("{s:I, s:I, s:s, s:s, s:b, s:o, s:o, s:i}",
			 "packet", (json_int_t)failure->packet,
			 "time_ns", (json_int_t)failure->time,
			 "verdict", flowsig_failure_verdict(failure->verdict),
			 "reason", failure->reason,
			 "control", account == &tally->control,
			 "source", address_json(account, account->key.source),
			 "group", address_json(account, account->key.group),
			 "port", account->key.port);
}

static json_t *failures_json(const struct flowsig_tally *tally)
{
	json_t *array = json_array();

	for (size_t i = 0; i < tally->failure_count; i++)
		array = flowsig_json_append(array, failure_json(tally, &tally->failures[i]));
	return array;
}

int flowsig_verdict_dump(const struct flowsig_capture_verifier *verifier, const char *error,
			 FILE *out)
{
	const struct flowsig_tally *tally = &verifier->tally;
	json_t *report;
	int err;

	report = json_pack("{s:o, s:o, s:o, s:o, s:b, s:o, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:I, s:o, s:o}",
			   "counters", counters_json(tally->counters, FLOWSIG_COUNTER_COUNT),
			   "streams", streams_json(tally),
			   "failures", failures_json(tally),
			   "sessions", sessions_json(&verifier->sessions),
			   "good", !error && flowsig_tally_is_good(tally),
			   /* A path in it may not be UTF-8. */
			   "error", error ? json_string(error) ?: json_string("") : json_null(),
			   "packets", (json_int_t)tally->packets,
			   "failed", (json_int_t)tally->failed,
			   "captured_twice", (json_int_t)tally->captured_twice,
			   "incomplete", (json_int_t)tally->incomplete,
			   "other", (json_int_t)tally->other,
			   "control_received", (json_int_t)tally->control_received,
			   "control_refused", (json_int_t)tally->control.failed,
			   "control_unknown", (json_int_t)tally->control_unknown,
			   "missing", (json_int_t)tally->faults.missing,
			   "reordered", (json_int_t)tally->faults.reordered,
			   "absent", absent_json(tally),
			   "not_decoded", hidden_json(tally));
	err = report ? json_dumpf(report, out, 0) : -1;
	json_decref(report);
	fputc('\n', out);
	return err;
}
