// SPDX-License-Identifier: GPL-2.0
/*
 * The way of a captured packet: through reassembly to the roster if it is an
 * announcement, and otherwise to the judge; into the hold if it must wait; then
 * to the tally and, if it is verified, out.
 */
#include <stdlib.h>

#include "capture/verifier.h"

static void write_original(struct flowsig_verifier *verifier, const struct flowsig_udp *udp,
			   const struct flowsig_result *result)
{
	size_t len = udp->datagram.len - result->footer_len;
	u8 *bytes = verifier->original;
	struct flowsig_frame frame;

	memcpy(bytes, udp->frame.data, udp->body_at + FLOWSIG_UDP_HEAD_LEN + len);
	frame = flowsig_udp_pad(bytes, flowsig_udp_finish(bytes, udp, len, 0), udp);
	verifier->writer->put(verifier->writer, &frame);
}

static bool is_for_output(const struct flowsig_verifier *verifier,
			  const struct flowsig_result *result)
{
	return verifier->writer && result->verdict == FLOWSIG_VERIFIED && !result->is_message;
}

static const char *message_fault(const struct flowsig_datagram *message)
{
	switch (flowsig_control_kind(message->payload, message->len)) {
	case FLOWSIG_KIND_SEAL:
		return "is a seal that does not match its signature";
	case FLOWSIG_KIND_SHARES:
		return "carries shares that are damaged, or decode to nothing that its session signed";
	}
	return "is a manifest that does not match its signature";
}

static void count(struct flowsig_verifier *verifier, const struct flowsig_udp *udp,
		  const struct flowsig_result *result)
{
	if (!result->is_message)
		flowsig_tally_data(&verifier->tally, udp, result);
	/* Any other fault of a message is told of its packets. */
	else if (result->verdict == FLOWSIG_FORGED || result->verdict == FLOWSIG_MALFORMED)
		flowsig_tally_refuse_control(&verifier->tally, udp, result->verdict,
					     message_fault(&udp->datagram));
}

static void adopt(struct flowsig_waiting *waiting, const struct flowsig_result *result)
{
	waiting->result.verdict = result->verdict;
	waiting->result.reason = result->reason;
}

/* Its finding stands. Its copies fail as it did, or are repeats of what is genuine. */
static void decide(struct flowsig_verifier *verifier, struct flowsig_waiting *waiting)
{
	flowsig_hold_decide(&verifier->hold, waiting);
	count(verifier, &waiting->udp, &waiting->result);
	for (struct flowsig_waiting *copy = waiting->is_copy ? NULL : waiting->copy; copy;
	     copy = copy->copy) {
		if (copy->decided)
			continue;
		if (waiting->result.verdict == FLOWSIG_VERIFIED)
			flowsig_judge_hear(&verifier->judge, &copy->udp, &copy->result, NULL);
		else
			adopt(copy, &waiting->result);
		decide(verifier, copy);
	}
}

static void enter_pool(struct flowsig_verifier *verifier, struct flowsig_waiting *waiting);

static void rehear(struct flowsig_verifier *verifier, struct flowsig_waiting *waiting,
		   const u64 *block, bool last_chance)
{
	flowsig_judge_hear(&verifier->judge, &waiting->udp, &waiting->result, block);
	if (flowsig_result_waits(&waiting->result) && !last_chance)
		enter_pool(verifier, waiting);
	else
		decide(verifier, waiting);
}

/* Follows every hearing that may have accepted something. */
static void take_released(struct flowsig_verifier *verifier)
{
	struct flowsig_waiting *waiting;

	while ((waiting = flowsig_pending_next(&verifier->judge.pending)))
		rehear(verifier, waiting, NULL, false);
}

/* @udp has just given a message that verified: hears again what it bears on, of those before. */
static void wake_listed(struct flowsig_verifier *verifier, const struct flowsig_udp *udp)
{
	struct flowsig_listing listing;

	flowsig_judge_listing(&verifier->judge, &listing);
	take_released(verifier);
	for (struct flowsig_waiting *waiting = TAILQ_FIRST(flowsig_hold_lane(&verifier->hold, udp));
	     waiting && waiting->udp.frame.number < udp->frame.number;
	     waiting = flowsig_hold_next(waiting)) {
		if (!flowsig_listing_has(&listing, &waiting->udp, &waiting->result))
			continue;
		rehear(verifier, waiting, &listing.claim.header.block, false);
		take_released(verifier);
	}
}

/* Straight after a hearing that left it waiting. Does nothing unless that gave it its first ticket. */
static void enter_pool(struct flowsig_verifier *verifier, struct flowsig_waiting *waiting)
{
	struct flowsig_judge *judge = &verifier->judge;
	struct flowsig_result message;
	int err;

	if (!waiting->result.awaits_proof || waiting->result.waiter || waiting->is_copy)
		return;
	err = flowsig_hold_enter(&verifier->hold, waiting, &judge->claim);
	if (err == -ENOMEM)
		verifier->err = err;
	if (err || !flowsig_judge_gather(judge, &waiting->udp, &waiting->result, &message))
		return;
	if (message.verdict == FLOWSIG_VERIFIED) {
		wake_listed(verifier, &waiting->udp);
	} else if (message.verdict == FLOWSIG_REPLAYED) {
		take_released(verifier);
	} else {
		while ((waiting = flowsig_pending_next(&judge->pending))) {
			adopt(waiting, &message);
			decide(verifier, waiting);
		}
	}
}

/* Hears again what waits for the session @id, and what follows a manifest that did. */
static void wake_lane(struct flowsig_verifier *verifier, struct flowsig_lane *lane, const u8 *id)
{
	bool has_manifests = false;

	for (struct flowsig_waiting *waiting = TAILQ_FIRST(lane); waiting;
	     waiting = flowsig_hold_next(waiting)) {
		const struct flowsig_result *result = &waiting->result;

		if (!(has_manifests && result->awaits_manifest) &&
		    !(result->awaits_session &&
		      !memcmp(result->header.session, id, FLOWSIG_SESSION_ID_LEN)))
			continue;
		rehear(verifier, waiting, NULL, false);
		if (result->is_message && result->verdict == FLOWSIG_VERIFIED) {
			has_manifests = true;
			wake_listed(verifier, &waiting->udp);
		}
		take_released(verifier);
	}
}

static void take_announcement(struct flowsig_verifier *verifier, const struct flowsig_udp *udp,
			      const u8 *message, size_t len)
{
	const struct flowsig_announced *session;
	const char *fault;
	bool is_new;

	fault = flowsig_session_table_hear(&verifier->sessions, message, len, &session, &is_new);
	if (fault)
		flowsig_tally_refuse_control(&verifier->tally, udp, FLOWSIG_FORGED, fault);
	/* It names no groups, because it signs all that there is. */
	if (session && session->trusted && session->params.offline)
		flowsig_tally_claim_sender(&verifier->tally, &udp->datagram.ends);
	for (size_t i = 0; is_new && i < FLOWSIG_HOLD_LANES; i++)
		wake_lane(verifier, &verifier->hold.lanes[i], session->key);
}

static void take_part(struct flowsig_verifier *verifier, const struct flowsig_udp *udp)
{
	const u8 *whole;
	int len = flowsig_assemblies_add(&verifier->assemblies, udp->datagram.payload,
					 udp->datagram.len, &whole);

	if (len > 0)
		take_announcement(verifier, udp, whole, len);
	else if (len)
		flowsig_tally_refuse_control(&verifier->tally, udp, FLOWSIG_MALFORMED,
					     "is a damaged part of an announcement");
}

static void hold(struct flowsig_verifier *verifier, const struct flowsig_udp *udp,
		 const struct flowsig_result *result)
{
	struct flowsig_waiting *waiting = flowsig_hold_add(&verifier->hold, udp, result);

	if (waiting)
		enter_pool(verifier, waiting);
	else
		verifier->err = -ENOMEM;
}

static void take_judged(struct flowsig_verifier *verifier, const struct flowsig_udp *udp,
			bool is_message)
{
	struct flowsig_result result = { .is_message = is_message };

	flowsig_judge_hear(&verifier->judge, udp, &result, NULL);
	if (flowsig_result_waits(&result)) {
		hold(verifier, udp, &result);
		return;
	}
	count(verifier, udp, &result);
	if (result.verdict != FLOWSIG_VERIFIED)
		return;
	if (is_message)
		wake_listed(verifier, udp);
	else
		take_released(verifier);

	if (!is_for_output(verifier, &result))
		return;
	if (flowsig_hold_is_empty(&verifier->hold))
		write_original(verifier, udp, &result);
	else
		hold(verifier, udp, &result);
}

static bool is_control(const struct flowsig_verifier *verifier, const struct flowsig_udp *udp)
{
	size_t at = udp->body_at + FLOWSIG_UDP_HEAD_LEN;

	return get_unaligned_be16(udp->datagram.ends.port) == verifier->sessions.flow->control_port &&
	       at + FLOWSIG_MAGIC_LEN <= min_t(size_t, udp->frame.len, udp->ip_end) &&
	       !memcmp(udp->frame.data + at, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN);
}

/* No release will use version 0 or kind 0. Only this version says how long a message must be. */
static bool may_be_of_later_release(const struct flowsig_datagram *message)
{
	return flowsig_control_kind(message->payload, message->len) ||
	       (message->len > FLOWSIG_MAGIC_LEN &&
		message->payload[FLOWSIG_MAGIC_LEN] > FLOWSIG_WIRE_VERSION);
}

/* Ignoring it verifies nothing: if it was a needed message, altered, its packets still fail. */
static void take_unknown(struct flowsig_verifier *verifier, const struct flowsig_udp *udp)
{
	if (!may_be_of_later_release(&udp->datagram)) {
		flowsig_tally_refuse_control(&verifier->tally, udp, FLOWSIG_MALFORMED,
					     "is a control message that is too short, or of kind or version 0");
		return;
	}
	verifier->tally.control_unknown++;
	flowsig_judge_note_unknown(&verifier->judge, udp);
}

static void take_datagram(struct flowsig_verifier *verifier, const struct flowsig_udp *udp)
{
	const struct flowsig_datagram *message = &udp->datagram;
	struct flowsig_result result = {};

	if (!is_control(verifier, udp)) {
		take_judged(verifier, udp, false);
		return;
	}
	verifier->tally.control_received++;
	if (udp->damage) {
		flowsig_judge_hear(&verifier->judge, udp, &result, NULL);
		flowsig_tally_refuse_control(&verifier->tally, udp, result.verdict, result.reason);
		return;
	}
	switch (flowsig_control_kind(message->payload, message->len)) {
	case FLOWSIG_KIND_MANIFEST:
	case FLOWSIG_KIND_SEAL:
	case FLOWSIG_KIND_SHARES:
		take_judged(verifier, udp, true);
		break;
	case FLOWSIG_KIND_ANNOUNCEMENT:
		take_announcement(verifier, udp, message->payload, message->len);
		break;
	case FLOWSIG_KIND_PART:
		take_part(verifier, udp);
		break;
	case FLOWSIG_KIND_PIECE:
	case FLOWSIG_KIND_BEACON:
	case FLOWSIG_KIND_DIGESTS:
		break;	/* of TV-HORS */
	default:
		take_unknown(verifier, udp);
	}
}

static void on_completed(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial,
			 const struct flowsig_udp *whole)
{
	take_datagram(container_of(reassembly, struct flowsig_verifier, reassembly), whole);
}

/* No application got it, so a missing fragment is loss and not failure. */
static void on_given_up(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial)
{
	struct flowsig_verifier *verifier = container_of(reassembly, struct flowsig_verifier,
							 reassembly);

	if (!partial->conflicts || !partial->first.frame.data) {
		verifier->tally.incomplete++;
		return;
	}
	partial->first.damage = FLOWSIG_BAD_FRAGMENTS;
	take_datagram(verifier, &partial->first);
}

static void release(struct flowsig_verifier *verifier, u64 now, bool ended)
{
	struct flowsig_waiting *waiting;

	while ((waiting = flowsig_hold_due(&verifier->hold, now, ended))) {
		if (!waiting->decided) {
			rehear(verifier, waiting, NULL, true);
			take_released(verifier);
		}
		if (is_for_output(verifier, &waiting->result))
			write_original(verifier, &waiting->udp, &waiting->result);
		flowsig_hold_drop(&verifier->hold);
	}
}

int flowsig_verifier_take(struct flowsig_verifier *verifier, const struct flowsig_frame *frame)
{
	struct flowsig_reassembly *reassembly = &verifier->reassembly;
	struct flowsig_partial *partial;
	struct flowsig_udp udp;

	verifier->tally.packets++;
	switch (flowsig_udp_parse(&udp, reassembly->link_type, frame)) {
	case FLOWSIG_UDP_OTHER:
		verifier->tally.other++;
		verifier->tally.snapped += flowsig_frame_is_stub(frame);
		return verifier->err;
	case FLOWSIG_UDP_FRAGMENT:
		partial = flowsig_reassembly_find(reassembly, &udp);
		if (!partial || flowsig_reassembly_add(reassembly, partial, &udp))
			verifier->err = -ENOMEM;
		break;
	case FLOWSIG_UDP_DATAGRAM:
		take_datagram(verifier, &udp);
	}
	release(verifier, frame->time, false);
	return verifier->err;
}

int flowsig_verifier_finish(struct flowsig_verifier *verifier)
{
	flowsig_reassembly_flush(&verifier->reassembly);
	verifier->judge.ended = true;
	release(verifier, 0, true);
	flowsig_tally_close(&verifier->tally, &verifier->sessions);
	return verifier->err;
}

struct flowsig_verifier *flowsig_verifier_new(const struct flowsig_flow *flow, int link_type,
					      struct flowsig_writer *writer)
{
	struct flowsig_verifier *verifier = calloc(1, sizeof(*verifier));

	if (!verifier)
		return NULL;
	verifier->writer = writer;
	flowsig_tally_init(&verifier->tally);
	flowsig_session_table_init(&verifier->sessions, flow);
	flowsig_judge_init(&verifier->judge, &verifier->sessions, verifier->tally.counters);
	flowsig_hold_init(&verifier->hold);
	flowsig_reassembly_init(&verifier->reassembly, link_type);
	verifier->reassembly.completed = on_completed;
	verifier->reassembly.given_up = on_given_up;
	return verifier;
}

void flowsig_verifier_free(struct flowsig_verifier *verifier)
{
	if (!verifier)
		return;
	flowsig_judge_uninit(&verifier->judge);
	flowsig_session_table_uninit(&verifier->sessions);
	flowsig_tally_uninit(&verifier->tally);
	free(verifier);
}
