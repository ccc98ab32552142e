// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The way of a packet through a verifier. */
#include <stdlib.h>

#include "library/verifier.h"

#define SWEEP_INTERVAL NSEC_PER_SEC

struct held {
	struct flowsig_rx_packet rx;
	u64 tag;
	bool delivered;		/* already, under mode = monitor */
	size_t packet_len;	/* 0 for a datagram */
	u8 bytes[];
};

static bool monitors(const struct flowsig_verifier *verifier)
{
	return verifier->options->flow->mode == FLOWSIG_MONITOR;
}

static struct flowsig_session_entry *session_find(struct flowsig_rx_host *host, const u8 *id)
{
	struct flowsig_verifier_session *session;

	session = flowsig_map_find(&flowsig_verifier_of(host)->sessions, id);
	return session ? &session->entry : NULL;
}

static void session_used(struct flowsig_rx_host *host, struct flowsig_session_entry *entry)
{
	struct flowsig_verifier_session *session;

	session = container_of(entry, struct flowsig_verifier_session, entry);
	session->used = host->env.now.monotonic;
	session->has_verified = true;
}

static bool covers(struct flowsig_rx_host *host, const u8 group[16], u16 port)
{
	return flowsig_options_cover(flowsig_verifier_of(host)->options, group, port);
}

static struct flowsig_rx_packet *hold(struct flowsig_rx_host *host,
				      const struct flowsig_rx_packet *packet)
{
	struct flowsig_verifier *verifier = flowsig_verifier_of(host);
	const struct flowsig_frame *frame = &verifier->udp->frame;
	struct held *held = flowsig_output_alloc(&verifier->output, sizeof(*held) + frame->len);

	if (!held)
		return NULL;
	held->rx = *packet;
	held->rx.size = sizeof(*held) + frame->len;
	held->rx.datagram.payload = held->bytes + (packet->datagram.payload - frame->data);
	held->tag = verifier->in->tag;
	held->delivered = monitors(verifier);
	held->packet_len = verifier->in->packet ? frame->len : 0;
	memcpy(held->bytes, frame->data, frame->len);
	return &held->rx;
}

static void packet_set(struct flowsig_message *message, const struct flowsig_verifier *verifier,
		       const struct held *held)
{
	if (held && held->packet_len) {
		message->packet = held->bytes;
		message->packet_len = held->packet_len;
	} else if (!held && verifier->in->packet) {
		message->packet = verifier->in->packet;
		message->packet_len = verifier->udp->frame.len;
	}
}

static void decided(struct flowsig_rx_host *host, struct flowsig_rx_packet *rx, bool was_held)
{
	struct flowsig_verifier *verifier = flowsig_verifier_of(host);
	struct held *held = was_held ? container_of(rx, struct held, rx) : NULL;
	enum flowsig_counter verdict = rx->result.verdict;
	struct flowsig_message *message;

	if (held)
		flowsig_output_lend(&verifier->output, held);
	else
		verifier->decided = true;
	if ((verdict == FLOWSIG_STALE || verdict == FLOWSIG_UNKNOWN_SESSION) &&
	    rx->result.header.time)
		verifier->watch.offset = rx->result.header.time - rx->arrival.wall;
	if (!rx->policy) {
		verifier->counters.net[FLOWSIG_NET_CONTROL_REFUSED] +=
			verdict != FLOWSIG_VERIFIED && verdict != FLOWSIG_REPLAYED;
		return;
	}
	verifier->counters.flow[verdict]++;
	flowsig_result_count(verifier->counters.flow, &rx->result);

	message = flowsig_output_add(&verifier->output, flowsig_verdict_of(verdict), 0);
	flowsig_message_set_datagram(message, &rx->datagram);
	message->payload_len -= rx->result.footer_len;
	message->interface = rx->ifindex;
	message->tag = held ? held->tag : verifier->in->tag;
	/* Bytes after the datagram that are not its proof are anybody's. */
	if (verdict != FLOWSIG_VERIFIED || !rx->surplus ||
	    !(rx->result.listed || rx->result.footer_len))
		packet_set(message, verifier, held);
	if (rx->datagram.payload && !(held && held->delivered) &&
	    (verdict == FLOWSIG_VERIFIED || verdict == FLOWSIG_UNSIGNED_FROM || monitors(verifier)))
		message->flags = FLOWSIG_DELIVER;
}

static const struct flowsig_rx_ops ops = {
	.session = session_find,
	.hold = hold,
	.decided = decided,
	.covers = covers,
	.session_used = session_used,
};

/* Under mode = monitor a packet that must wait goes on at once, and a copy waits to be counted. */
static void push(struct flowsig_verifier *verifier, bool control)
{
	const struct flowsig_udp *udp = verifier->udp;
	struct flowsig_rx_packet rx = {
		.datagram = udp->datagram,
		.surplus = udp->surplus,
		.bad_length = udp->damage,
		.ifindex = verifier->in->interface,
		.prehash = verifier->prehash,
	};
	struct flowsig_rx_host *host = &verifier->host;
	unsigned int footer_len;

	/* One with no payload has nothing to wait for. */
	if (udp->damage || (monitors(verifier) && !control)) {
		rx.policy = &verifier->policy;
		rx.arrival = host->env.now;
		if (flowsig_verify(&host->env, &rx, NULL) != FLOWSIG_PENDING) {
			decided(host, &rx, false);
			return;
		}
	}
	footer_len = rx.result.footer_len;
	verifier->decided = false;
	flowsig_rx_host_push(host, &rx, control);
	if (!verifier->decided && !control && monitors(verifier))
		flowsig_output_echo(&verifier->output, verifier->in, udp, FLOWSIG_IS_PENDING,
				    FLOWSIG_DELIVER)->payload_len -= footer_len;
}

static void take_control(struct flowsig_verifier *verifier)
{
	const struct flowsig_datagram *message = &verifier->udp->datagram;
	enum flowsig_intake_action action = FLOWSIG_INTAKE_REFUSE;
	enum flowsig_control_class class = flowsig_control_classify(message);
	u64 *counters = verifier->counters.net;
	bool loaded;

	counters[FLOWSIG_NET_CONTROL_RECEIVED]++;
	if (class == FLOWSIG_CONTROL_OF_BLOCK) {
		push(verifier, true);
		return;
	}
	if (class != FLOWSIG_CONTROL_MALFORMED && class != FLOWSIG_CONTROL_UNKNOWN)
		action = flowsig_intake_take(&verifier->host.env, message, &loaded);
	counters[FLOWSIG_NET_CONTROL_REFUSED] += action == FLOWSIG_INTAKE_REFUSE;
	counters[FLOWSIG_NET_ANNOUNCEMENTS_MISSED] += action == FLOWSIG_INTAKE_MISS;
	if (action == FLOWSIG_INTAKE_PASS || action == FLOWSIG_INTAKE_PASS_LISTED) {
		counters[FLOWSIG_NET_ANNOUNCEMENTS]++;
		flowsig_verifier_take_control(verifier, message, verifier->in->interface);
	}
}

static bool is_control(const struct flowsig_verifier *verifier,
		       const struct flowsig_datagram *datagram)
{
	return get_unaligned_be16(datagram->ends.port) == verifier->options->flow->control_port &&
	       datagram->len >= FLOWSIG_MAGIC_LEN &&
	       !memcmp(datagram->payload, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN) &&
	       flowsig_options_cover(verifier->options, datagram->ends.group, -1);
}

/* What a message is to this verifier. */
enum role { OTHER, FRAGMENT, CONTROL, DATA, TIME_REPLY, STRAY };

static enum role role_of(const struct flowsig_verifier *verifier, struct flowsig_udp *udp,
			 const struct flowsig_message *in)
{
	enum flowsig_udp_kind kind = flowsig_message_parse(udp, in);
	const struct flowsig_datagram *datagram = &udp->datagram;
	const u8 *group = datagram->ends.group;
	u16 port = get_unaligned_be16(datagram->ends.port);

	if (kind == FLOWSIG_UDP_OTHER)
		return OTHER;
	/* Only the first has a port, and a later one could overwrite even that. */
	if (kind == FLOWSIG_UDP_FRAGMENT)
		return flowsig_options_cover(verifier->options, group, -1) ? FRAGMENT : STRAY;
	if (is_control(verifier, datagram))
		return CONTROL;
	if (flowsig_options_cover(verifier->options, group, udp->damage && !port ? -1 : port))
		return DATA;
	return !flowsig_addr_is_multicast(group) && datagram->payload &&
	       flowsig_control_kind(datagram->payload, datagram->len) == FLOWSIG_KIND_TIME_REPLY ?
	       TIME_REPLY : STRAY;
}

static void take(struct flowsig_verifier *verifier, enum role role)
{
	const struct flowsig_message *in = verifier->in;

	switch (role) {
	case FRAGMENT:
		verifier->counters.net[FLOWSIG_NET_FRAGMENTS_REFUSED]++;
		flowsig_output_echo(&verifier->output, in, verifier->udp, FLOWSIG_IS_UNVERIFIABLE,
				    0);
		break;
	case CONTROL:
		take_control(verifier);
		break;
	case DATA:
		verifier->watch.saw_packets |= in->packet || (in->flags & FLOWSIG_WHOLE);
		push(verifier, false);
		break;
	case TIME_REPLY:
		flowsig_verifier_time_reply(verifier, &verifier->udp->datagram, in->interface);
		break;
	default:
		flowsig_output_echo(&verifier->output, in, role == STRAY ? verifier->udp : NULL,
				    FLOWSIG_IS_OTHER, 0);
	}
}

static void take_batch(struct flowsig_verifier *verifier, const struct flowsig_message *in,
		       size_t count)
{
	const struct flowsig_prehash *prehashes[FLOWSIG_RX_BATCH];
	enum role roles[FLOWSIG_RX_BATCH];

	verifier->prehashes.count = 0;
	for (size_t i = 0; i < count; i++) {
		struct flowsig_udp *udp = &verifier->udps[i];

		roles[i] = role_of(verifier, udp, &in[i]);
		prehashes[i] = NULL;
		if (count > 1 && roles[i] == DATA && !udp->damage)
			prehashes[i] = flowsig_rx_prehash(&verifier->host.env, &verifier->prehashes,
							  &udp->datagram, udp->surplus,
							  in[i].interface);
	}
	flowsig_prehash_run(&verifier->prehashes, &verifier->work.scratch);
	for (size_t i = 0; i < count; i++) {
		verifier->in = &in[i];
		verifier->udp = &verifier->udps[i];
		verifier->prehash = prehashes[i];
		take(verifier, roles[i]);
	}
}

static void begin(struct flowsig_verifier *verifier, const struct flowsig_clocks *clocks)
{
	const struct flowsig_time now =
		flowsig_clocks_time(clocks, verifier->host.env.now.monotonic);

	flowsig_output_clear(&verifier->output);
	if (flowsig_clocks_jumped(&verifier->suspended, clocks->suspended))
		flowsig_verifier_time_forget(verifier);
	flowsig_rx_host_advance(&verifier->host, &now);
	if (now.monotonic >= verifier->sweep_at) {
		flowsig_verifier_sweep(verifier);
		verifier->sweep_at = now.monotonic + SWEEP_INTERVAL;
	}
}

static int end(struct flowsig_verifier *verifier, const struct flowsig_message **out)
{
	struct flowsig_rx_host *host = &verifier->host;

	verifier->counters.net[FLOWSIG_NET_STREAM_LIMIT] = host->streams_refused;
	verifier->counters.net[FLOWSIG_NET_QUEUE_LIMIT] += host->env.overflows;
	host->env.overflows = 0;
	*out = verifier->output.at;
	return verifier->output.count;
}

int flowsig_verifier_run(struct flowsig_verifier *verifier, const struct flowsig_message *in,
			 size_t count, const struct flowsig_clocks *now,
			 const struct flowsig_message **out)
{
	int err = flowsig_messages_check(in, count);

	if (err)
		return err;
	begin(verifier, now);
	for (size_t i = 0; i < count; i += FLOWSIG_RX_BATCH)
		take_batch(verifier, in + i, min_t(size_t, count - i, FLOWSIG_RX_BATCH));
	flowsig_verifier_time_ask(verifier);
	return end(verifier, out);
}

int flowsig_verifier_flush(struct flowsig_verifier *verifier, const struct flowsig_clocks *now,
			   const struct flowsig_message **out)
{
	begin(verifier, now);
	flowsig_rx_host_hurry(&verifier->host);
	flowsig_rx_host_give_up(&verifier->host, NULL);
	return end(verifier, out);
}

uint64_t flowsig_verifier_deadline(const struct flowsig_verifier *verifier)
{
	u64 due = min_t(u64, verifier->host.deadline, flowsig_timers_deadline(&verifier->requests));

	if (verifier->sessions.count || verifier->host.streams.count)
		due = min_t(u64, due, verifier->sweep_at);
	return due;
}

const char *flowsig_verifier_counter(const struct flowsig_verifier *verifier, size_t index,
				     uint64_t *value)
{
	return flowsig_counters_get(&verifier->counters, verifier->options->flow, index, value);
}

static int options_use(struct flowsig_verifier *verifier, struct flowsig_options *options, u64 now,
		       struct flowsig_error *error)
{
	const struct flowsig_flow *flow = options->flow;
	const struct flowsig_flows flows = { (struct flowsig_flow *)flow, 1 };
	int err = flowsig_options_hold(options, FLOWSIG_VERIFY, error);
	struct flowsig_rx_policy policy = flowsig_flow_rx_policy(flow);
	struct flowsig_trust_store trust;

	if (err)
		return err;
	if (flowsig_trust_store_init(&trust, &flows) ||
	    flowsig_verifier_authorities_use(verifier, options)) {
		flowsig_trust_store_uninit(&trust);
		flowsig_options_free(options);
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	}
	policy.sorted = true;
	policy.paced = flow->release == FLOWSIG_RELEASE_PACED && flow->mode == FLOWSIG_ENFORCE;
	/* Windows may have forgotten what is older than the former tolerance. */
	policy.since = verifier->options ? max_t(s64, verifier->policy.since,
						 now - verifier->policy.tolerance) : (s64)now;
	flowsig_trust_store_uninit(&verifier->trust);
	flowsig_options_free(verifier->options);
	verifier->options = options;
	verifier->trust = trust;
	verifier->policy = policy;
	verifier->host.flows.tolerance = policy.tolerance;
	verifier->host.flows.has_unbound = policy.unbound;
	return 0;
}

int flowsig_verifier_reload(struct flowsig_verifier *verifier, struct flowsig_options *options,
			    const struct flowsig_clocks *now, char *error)
{
	struct flowsig_error cause;

	/* The next call begins with a sweep. */
	verifier->sweep_at = 0;
	return flowsig_error_give(error, options_use(verifier, options, now->monotonic, &cause),
				  &cause);
}

int flowsig_verifier_new(struct flowsig_verifier **made, struct flowsig_options *options,
			 const struct flowsig_clocks *now, char *error)
{
	struct flowsig_verifier *verifier = calloc(1, sizeof(*verifier));
	struct flowsig_error cause = { "out of memory" };
	int err;

	*made = NULL;
	if (!verifier)
		return flowsig_error_give(error, -ENOMEM, &cause);
	flowsig_rx_host_init(&verifier->host, &ops, &verifier->policy, &flowsig_live_limits,
			     &verifier->work);
	verifier->host.intake = &verifier->intake;
	verifier->host.env.now = flowsig_clocks_time(now, 0);
	verifier->suspended = now->suspended;
	flowsig_cert_store_init(&verifier->certificates);
	flowsig_verifier_sessions_init(verifier);
	err = flowsig_output_init(&verifier->output) ?:
	      options_use(verifier, options, now->monotonic, &cause);
	if (err)
		flowsig_verifier_free(verifier);
	else
		*made = verifier;
	return flowsig_error_give(error, err, &cause);
}

void flowsig_verifier_free(struct flowsig_verifier *verifier)
{
	if (!verifier)
		return;
	flowsig_output_clear(&verifier->output);
	flowsig_rx_host_uninit(&verifier->host);
	flowsig_verifier_sessions_uninit(verifier);
	flowsig_cert_store_uninit(&verifier->certificates);
	free(verifier->list_text);
	flowsig_output_uninit(&verifier->output);
	flowsig_trust_store_uninit(&verifier->trust);
	flowsig_options_free(verifier->options);
	free(verifier);
}
