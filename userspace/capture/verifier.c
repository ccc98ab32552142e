// SPDX-License-Identifier: GPL-2.0
/*
 * The way of a captured packet: through reassembly to the session table if it is an
 * announcement, and otherwise to the engine; then to the tally and, if it is
 * verified, out in capture order.
 */
#include <stdlib.h>

#include "capture/records.h"
#include "capture/verifier.h"

#define HOLD_BYTES (32 << 20)
/* A stranger's packets wait for this many more announcements, in case its certificate was lost. */
#define CERTIFICATE_CHANCES 8
/* In a file with no more interfaces than this, a manifest on one serves them all. */
#define MAX_SHARING_TAPS 8

/* Nobody waits for a capture's packets, and it may begin anywhere. HOLD_BYTES is the cap. */
static const struct flowsig_rx_limits limits = {
	.session_wait	= FLOWSIG_MAX_ANNOUNCE_US * NSEC_PER_USEC + NSEC_PER_SEC,
	.manifest_wait	= NSEC_PER_SEC,
	.manifest_tries	= U32_MAX,
	.own_bytes	= 4 * HOLD_BYTES,
	.max_bytes	= 4 * HOLD_BYTES,
	.second_look	= true,
};

struct held {
	struct flowsig_rx_packet rx;
	struct list_head link;
	bool decided;
	struct flowsig_udp udp;
	u8 bytes[];
};

static struct flowsig_capture_verifier *verifier_of(struct flowsig_rx_host *host)
{
	return container_of(host, struct flowsig_capture_verifier, host);
}

static void write_original(struct flowsig_capture_verifier *verifier, const struct flowsig_udp *udp,
			   const struct flowsig_rx_packet *packet)
{
	size_t len = udp->datagram.len - packet->result.footer_len;
	struct flowsig_udp like = *udp;
	u8 *bytes = verifier->original;
	struct flowsig_frame frame;

	flowsig_link_drop_fcs(&like);
	memcpy(bytes, udp->frame.data, udp->body_at + FLOWSIG_UDP_HEAD_LEN + len);
	frame = flowsig_udp_pad(bytes, flowsig_udp_finish(bytes, udp, len, 0), &like);
	verifier->writer->put(verifier->writer, &frame);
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

/* Returns whether it is a verified data packet, and no mere copy of one. */
static bool count(struct flowsig_capture_verifier *verifier, const struct flowsig_udp *udp,
		  const struct flowsig_rx_packet *packet)
{
	enum flowsig_counter verdict = packet->result.verdict;
	struct flowsig_capture_result result;

	if (packet->policy) {
		result = flowsig_result_explain(&verifier->reasons, packet);
		/* That footer is the inner datagram's, which has a verdict of its own. */
		if (udp->ends_in_tunnel && packet->result.footer_len && !result.captured_twice &&
		    verdict != FLOWSIG_VERIFIED)
			result = flowsig_result_of_unsigned();
		flowsig_tally_data(&verifier->tally, udp, &result);
		if (!result.captured_twice || verdict != FLOWSIG_VERIFIED)
			flowsig_result_count(verifier->tally.counters, &packet->result);
		else
			verifier->tally.counters[FLOWSIG_LOST] += packet->result.lost;
		return result.verdict == FLOWSIG_VERIFIED;
	}
	/* Any other fault of a message is told of its packets. */
	if (!packet->result.refusal && packet->ifindex == (int)udp->frame.interface &&
	    (verdict == FLOWSIG_FORGED || verdict == FLOWSIG_MALFORMED))
		flowsig_tally_refuse_control(&verifier->tally, udp, verdict,
					     message_fault(&udp->datagram));
	return false;
}

static struct flowsig_session_entry *find_session(struct flowsig_rx_host *host, const u8 *id)
{
	struct flowsig_announced *session = flowsig_session_table_find(&verifier_of(host)->sessions,
								       id);

	return session && session->entry.serial ? &session->entry : NULL;
}

static struct flowsig_rx_packet *hold(struct flowsig_rx_host *host,
				      const struct flowsig_rx_packet *packet)
{
	struct flowsig_capture_verifier *verifier = verifier_of(host);
	size_t size = sizeof(struct held) + verifier->arriving->frame.len;
	struct held *held = malloc(size);

	if (!held) {
		verifier->err = -ENOMEM;
		return NULL;
	}
	flowsig_udp_copy(&held->udp, held->bytes, verifier->arriving);
	held->rx = *packet;
	held->rx.datagram = held->udp.datagram;
	held->rx.size = size;
	held->decided = false;
	list_add_tail(&held->link, &verifier->held);
	verifier->held_bytes += size;
	return &held->rx;
}

static void held_free(struct flowsig_capture_verifier *verifier, struct held *held)
{
	list_del(&held->link);
	verifier->held_bytes -= held->rx.size;
	free(held);
}

static void on_decided(struct flowsig_rx_host *host, struct flowsig_rx_packet *packet,
		       bool was_held)
{
	struct flowsig_capture_verifier *verifier = verifier_of(host);
	const struct flowsig_udp *udp = was_held ? &container_of(packet, struct held, rx)->udp :
						   verifier->arriving;

	if (!count(verifier, udp, packet) || !verifier->writer) {
		if (was_held)
			held_free(verifier, container_of(packet, struct held, rx));
	} else if (!was_held && list_empty(&verifier->held)) {
		write_original(verifier, verifier->arriving, packet);
	} else {
		packet = was_held ? packet : hold(host, packet);
		if (packet)
			container_of(packet, struct held, rx)->decided = true;
	}
}

/* A second copy of an untouched packet must not wait, or it could use up a later one's entry. */
static bool is_copy(struct flowsig_rx_env *env, struct flowsig_rx_packet *packet)
{
	return flowsig_result_is_copy(&container_of(env, struct flowsig_capture_verifier, host.env)->reasons,
				      packet);
}

static void take_announcement(struct flowsig_capture_verifier *verifier,
			      const struct flowsig_udp *udp, const u8 *message, size_t len)
{
	struct flowsig_announced *session;
	const char *fault = flowsig_session_table_add(&verifier->sessions, message, len, &session);

	if (fault)
		flowsig_tally_refuse_control(&verifier->tally, udp, FLOWSIG_FORGED, fault);
	if (!session)
		return;
	/* It names no groups, because it signs all that there is. */
	if (session->trusted && session->entry.params.offline)
		flowsig_tally_claim_sender(&verifier->tally, &udp->datagram.ends);
	if (!session->entry.serial && (session->trusted || !verifier->policy.authority_count ||
				       session->times_announced >= CERTIFICATE_CHANCES))
		flowsig_rx_host_session_ready(&verifier->host, &session->entry);
}

static void take_credential(struct flowsig_capture_verifier *verifier,
			    const struct flowsig_udp *udp)
{
	struct flowsig_news news;

	if (!verifier->policy.authority_count)
		return;
	news = flowsig_cert_store_take(&verifier->sessions.certificates, udp->datagram.payload,
				       udp->datagram.len, udp->frame.time);
	verifier->tally.control_unknown += news.kind == FLOWSIG_NEWS_MALFORMED;
	if (news.kind == FLOWSIG_NEWS_FORGED)
		flowsig_tally_refuse_control(&verifier->tally, udp, FLOWSIG_FORGED,
					     "is a certificate or revocation list that its authority did not sign");
}

static void take_part(struct flowsig_capture_verifier *verifier, const struct flowsig_udp *udp)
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

static bool is_control(const struct flowsig_capture_verifier *verifier,
		       const struct flowsig_udp *udp)
{
	size_t at = udp->body_at + FLOWSIG_UDP_HEAD_LEN;

	return get_unaligned_be16(udp->datagram.ends.port) == verifier->control_port &&
	       at + FLOWSIG_MAGIC_LEN <= min_t(size_t, udp->frame.len, udp->ip_end) &&
	       !memcmp(udp->frame.data + at, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN);
}

/* Files that were joined give each its own interface, wherever the cut fell. */
static void take_message(struct flowsig_capture_verifier *verifier,
			 const struct flowsig_rx_packet *packet)
{
	u32 own = (u32)packet->ifindex % FLOWSIG_MAX_TAPS;
	bool shared = verifier->tap_count <= MAX_SHARING_TAPS;

	for (u32 tap = shared ? 0 : own;
	     tap == own || (shared && tap < max_t(u32, verifier->tap_count, own)); tap++) {
		struct flowsig_rx_packet copy = *packet;

		copy.ifindex = (u32)packet->ifindex - own + tap;
		flowsig_rx_host_push(&verifier->host, &copy, true);
	}
}

static void take_control(struct flowsig_capture_verifier *verifier, const struct flowsig_udp *udp,
			 struct flowsig_rx_packet *packet)
{
	const struct flowsig_datagram *message = &udp->datagram;

	switch (flowsig_control_classify(message)) {
	case FLOWSIG_CONTROL_OF_BLOCK:
		take_message(verifier, packet);
		break;
	case FLOWSIG_CONTROL_ANNOUNCEMENT:
		if (flowsig_control_kind(message->payload, message->len) == FLOWSIG_KIND_PART)
			take_part(verifier, udp);
		else
			take_announcement(verifier, udp, message->payload, message->len);
		break;
	case FLOWSIG_CONTROL_CREDENTIAL:
		take_credential(verifier, udp);
		break;
	case FLOWSIG_CONTROL_OF_TIMED_KEY:
		break;
	case FLOWSIG_CONTROL_UNKNOWN:
		/* Ignoring it verifies nothing: if it was needed, and altered, its packets fail. */
		verifier->tally.control_unknown++;
		flowsig_reasons_note_unknown(&verifier->reasons, packet);
		break;
	case FLOWSIG_CONTROL_MALFORMED:
		flowsig_tally_refuse_control(&verifier->tally, udp, FLOWSIG_MALFORMED,
					     "is a control message that is too short, too long, or of kind or version 0");
	}
}

static void take_datagram(struct flowsig_capture_verifier *verifier, const struct flowsig_udp *udp,
			  const struct flowsig_prehash *prehash)
{
	struct flowsig_rx_packet packet = {
		.datagram = udp->datagram,
		.surplus = udp->surplus,
		.ifindex = udp->frame.interface,
		.prehash = prehash,
	};
	bool control = is_control(verifier, udp);

	verifier->arriving = udp;
	verifier->tally.control_received += control;
	if (udp->damage) {
		struct flowsig_capture_result result = flowsig_result_of_damage(udp->damage);

		if (control)
			flowsig_tally_refuse_control(&verifier->tally, udp, result.verdict,
						     result.reason);
		else
			flowsig_tally_data(&verifier->tally, udp, &result);
	} else if (control) {
		take_control(verifier, udp, &packet);
	} else {
		flowsig_rx_host_push(&verifier->host, &packet, false);
	}
}

static void on_completed(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial,
			 const struct flowsig_udp *whole)
{
	take_datagram(container_of(reassembly, struct flowsig_capture_verifier, reassembly), whole,
		      NULL);
}

/* No application got it, so a missing fragment is loss and not failure. */
static void on_given_up(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial)
{
	struct flowsig_capture_verifier *verifier =
		container_of(reassembly, struct flowsig_capture_verifier, reassembly);

	if (!partial->conflicts || !partial->first.frame.data) {
		verifier->tally.incomplete++;
		return;
	}
	partial->first.damage = FLOWSIG_BAD_FRAGMENTS;
	take_datagram(verifier, &partial->first, NULL);
}

/* Writes what nothing is ahead of, and ends the oldest wait if too much is held. */
static void release(struct flowsig_capture_verifier *verifier)
{
	struct held *held;

	while ((held = list_first_entry_or_null(&verifier->held, struct held, link))) {
		if (held->decided) {
			write_original(verifier, &held->udp, &held->rx);
			held_free(verifier, held);
		} else if (verifier->held_bytes > HOLD_BYTES) {
			flowsig_rx_host_give_up(&verifier->host, &held->rx);
		} else {
			break;
		}
	}
}

/*
 * Captures that were merged, or taken while the clock was set, also run backwards.
 * Waits count only time that is new, and after a long step back all time is new again.
 */
static void advance(struct flowsig_capture_verifier *verifier, u64 time)
{
	struct flowsig_time now = { verifier->host.env.now.monotonic ?: 1, time, 0 };

	if (time > verifier->latest)
		now.monotonic += min_t(u64, time - verifier->latest, 2 * limits.session_wait);
	if (time > verifier->latest || verifier->latest - time > NSEC_PER_SEC)
		verifier->latest = time;
	flowsig_rx_host_advance(&verifier->host, &now);
}

static void take_found(struct flowsig_capture_verifier *verifier)
{
	struct flowsig_reassembly *reassembly = &verifier->reassembly;
	struct flowsig_partial *partial;

	flowsig_prehash_run(&verifier->prehashes, &verifier->work.scratch);
	for (unsigned int i = 0; i < verifier->found_count; i++) {
		const struct flowsig_found *found = &verifier->found[i];
		const struct flowsig_udp *udp = &found->udp;

		verifier->reasons.several_interfaces |= verifier->latest &&
							udp->frame.interface != verifier->interface;
		verifier->interface = udp->frame.interface;
		advance(verifier, udp->frame.time);
		if (found->kind == FLOWSIG_UDP_DATAGRAM) {
			take_datagram(verifier, udp, found->prehash);
		} else {
			partial = flowsig_reassembly_find(reassembly, udp);
			if (!partial || flowsig_reassembly_add(reassembly, partial, udp))
				verifier->err = -ENOMEM;
		}
		release(verifier);
	}
	verifier->found_count = 0;
	verifier->prehashes.count = 0;
}

static void find_in(struct flowsig_capture_verifier *verifier, const struct flowsig_frame *frame)
{
	struct flowsig_tunnels tunnels = { .frame = *frame };
	struct flowsig_tally *tally = &verifier->tally;
	bool any = false;

	for (;; any = true) {
		struct flowsig_found *found = &verifier->found[verifier->found_count];
		const struct flowsig_udp *udp = &found->udp;

		found->kind = flowsig_tunnels_next(&tunnels, &found->udp);
		if (found->kind == FLOWSIG_UDP_OTHER)
			break;
		found->prehash = NULL;
		if (any)
			found[-1].udp.ends_in_tunnel =
				udp->frame.data + udp->ip_end ==
				found[-1].udp.frame.data + found[-1].udp.ip_end;
		if (udp->datagram.payload && !is_control(verifier, udp) &&
		    verifier->prehashes.count < FLOWSIG_RX_BATCH)
			found->prehash = flowsig_rx_prehash(&verifier->host.env,
							    &verifier->prehashes, &udp->datagram,
							    udp->surplus, frame->interface);
		verifier->found_count++;
	}
	if (verifier->found_count >= FLOWSIG_RX_BATCH)
		take_found(verifier);
	tally->packets++;
	tally->hidden[tunnels.hidden]++;
	tally->other += !any;
	tally->snapped += !any && flowsig_frame_is_stub(&tunnels.frame);
}

int flowsig_capture_verifier_take(struct flowsig_capture_verifier *verifier,
				  const struct flowsig_frame *frames, unsigned int count)
{
	for (unsigned int i = 0; i < count; i++)
		find_in(verifier, &frames[i]);
	take_found(verifier);
	return verifier->err ?: verifier->reasons.err;
}

int flowsig_capture_verifier_finish(struct flowsig_capture_verifier *verifier)
{
	flowsig_reassembly_flush(&verifier->reassembly);
	for (size_t i = 0; i < verifier->sessions.strangers.count; i++) {
		struct flowsig_announced *session = verifier->sessions.strangers.items[i];

		if (!session->entry.serial)
			flowsig_rx_host_session_ready(&verifier->host, &session->entry);
	}
	verifier->reasons.ended = true;
	flowsig_rx_host_give_up(&verifier->host, NULL);
	release(verifier);
	flowsig_tally_close(&verifier->tally, &verifier->sessions);
	return verifier->err ?: verifier->reasons.err;
}

struct flowsig_capture_verifier *flowsig_capture_verifier_new(const struct flowsig_flow *flow,
							      struct flowsig_writer *writer)
{
	static const struct flowsig_rx_ops ops = {
		.session = find_session, .hold = hold, .decided = on_decided,
	};
	struct flowsig_capture_verifier *verifier = calloc(1, sizeof(*verifier));

	if (!verifier)
		return NULL;
	verifier->writer = writer;
	flowsig_tally_init(&verifier->tally);
	verifier->control_port = flow->control_port;
	verifier->policy = flowsig_flow_rx_policy(flow);
	verifier->policy.capture = true;
	flowsig_session_table_init(&verifier->sessions, flow, &verifier->policy);
	flowsig_rx_host_init(&verifier->host, &ops, &verifier->policy, &limits, &verifier->work);
	verifier->host.env.is_settled = is_copy;
	verifier->reasons.host = &verifier->host;
	verifier->reasons.sessions = &verifier->sessions;
	verifier->reasons.unknown_paths =
		FLOWSIG_MAP(struct flowsig_unknown_path, FLOWSIG_MAX_STREAMS);
	INIT_LIST_HEAD(&verifier->held);
	flowsig_reassembly_init(&verifier->reassembly);
	verifier->reassembly.completed = on_completed;
	verifier->reassembly.given_up = on_given_up;
	return verifier;
}

void flowsig_capture_verifier_free(struct flowsig_capture_verifier *verifier)
{
	if (!verifier)
		return;
	flowsig_rx_host_uninit(&verifier->host);
	flowsig_map_uninit(&verifier->reasons.unknown_paths);
	flowsig_recent_uninit(&verifier->reasons.recent);
	flowsig_session_table_uninit(&verifier->sessions);
	flowsig_tally_uninit(&verifier->tally);
	free(verifier);
}
