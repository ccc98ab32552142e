// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Answers receivers' nonces. */
#include "library/signer.h"

/* After a few prompt answers, requests gather for this long, and share signatures. */
#define GATHER		(2 * NSEC_PER_MSEC)
#define PROMPT_BATCHES	4

static bool has_requests(const struct flowsig_signer_session *session)
{
	return session && session->answer.count;
}

static void answer(struct flowsig_signer *signer, struct flowsig_signer_session *session)
{
	const struct flowsig_time *now = &signer->host.env.now;
	u8 reply[FLOWSIG_TIME_REQUEST_LEN];
	u64 time;

	if (!has_requests(session))
		return;
	/*
	 * A timed key signs by the earlier of this clock and the wall clock, so this one bounds
	 * it.
	 */
	time = session->entry.timed ? flowsig_session_raw_time(&session->entry, now) : now->wall;
	if (flowsig_params_are_timely(&session->entry.params, time, 0))
		flowsig_answer_sign(&session->answer, &session->service_key, session->secret, time);
	else
		session->answer.count = 0;
	for (unsigned int i = 0; i < session->answer.count; i++) {
		struct flowsig_datagram datagram = {
			.ends = session->askers[i].ends,
			.payload = reply,
			.len = flowsig_answer_write(reply, &session->answer, &session->service_key,
						    i),
		};

		flowsig_output_time(&signer->output, &datagram, session->askers[i].interface);
	}
	session->answer.count = 0;
}

u64 flowsig_signer_time_deadline(const struct flowsig_signer *signer)
{
	if (!has_requests(signer->session) && !has_requests(signer->successor))
		return U64_MAX;
	return signer->batch_clock;
}

void flowsig_signer_time_answer(struct flowsig_signer *signer)
{
	if (flowsig_signer_time_deadline(signer) == U64_MAX ||
	    !flowsig_rate_take(&signer->batch_clock, signer->host.env.now.monotonic,
			       GATHER / PROMPT_BATCHES, GATHER))
		return;
	answer(signer, signer->session);
	answer(signer, signer->successor);
}

static bool is_named(const struct flowsig_signer_session *session, const u8 *request)
{
	return session && !memcmp(session->service_key.hash, flowsig_control_session(request),
				  FLOWSIG_SESSION_ID_LEN);
}

void flowsig_signer_time_request(struct flowsig_signer *signer,
				 const struct flowsig_datagram *request, u32 interface)
{
	struct flowsig_signer_session *session = signer->session;
	const struct flowsig_endpoints *ends = &request->ends;
	struct flowsig_endpoints *back;

	if (!is_named(session, request->payload))
		session = signer->successor;
	/* A reply to a forged source must not reach a whole group. */
	if (!signer->tells_time || !is_named(session, request->payload) ||
	    flowsig_addr_is_multicast(ends->source))
		return;
	if (session->answer.count == FLOWSIG_TIME_BATCH)
		answer(signer, session);
	if (!flowsig_answer_admit(&session->answer, request->payload, &signer->reply_clock,
				  signer->host.env.now.monotonic))
		return;
	session->askers[session->answer.count - 1].interface = interface;
	back = &session->askers[session->answer.count - 1].ends;
	memcpy(back->source, ends->group, sizeof(back->source));
	memcpy(back->group, ends->source, sizeof(back->group));
	memcpy(back->source_port, ends->port, sizeof(back->source_port));
	memcpy(back->port, ends->source_port, sizeof(back->port));
}
