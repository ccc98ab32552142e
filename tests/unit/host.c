// SPDX-License-Identifier: GPL-2.0
#include "host.h"

struct held {
	struct flowsig_rx_packet rx;
	bool control;
	u8 bytes[];
};

struct flowsig_workspace host_work;

static const struct flowsig_endpoints ends = { { 0xfd, 1 }, { 0xff, 0x3e }, { 1, 2 }, { 3, 4 } };

static struct frame *add_frame(struct host *host, const u8 *proof, size_t len)
{
	struct frame *frame = &host->frames[host->frame_count++];

	assert_true(host->frame_count <= HOST_MAX_FRAMES);
	*frame = (struct frame){
		.ends = ends,
		.proof = len ? exact_copy(proof, len) : NULL,
		.len = len,
		.clock = host->batch.clock,
	};
	return frame;
}

static void take_packet(struct flowsig_sink *sink, struct flowsig_outgoing *out, const u8 *proof,
			size_t len)
{
	struct host *host = container_of(sink, struct host, sink);
	struct frame *frame = add_frame(host, proof, len);

	assert_int_equal(get_unaligned_be32(out->datagram.payload), host->sent);
	assert_true(len <= host->link->session.scheme->proof_len(&host->link->session,
								 host->batch.count));
	memcpy(frame->payload, out->datagram.payload, HOST_PAYLOAD_LEN);
	host->packets[host->sent++] = frame;
	/* A host may free the packet here. */
	memset(out, 0, sizeof(*out));
}

static void take_control(struct flowsig_sink *sink, const u8 *message, size_t len, u64 delay)
{
	struct host *host = container_of(sink, struct host, sink);
	struct frame *frame = add_frame(host, message + FLOWSIG_MAGIC_LEN, len - FLOWSIG_MAGIC_LEN);

	assert_true(flowsig_kind_is_of_block(flowsig_control_kind(message, len)));
	frame->control = true;
	host->controls[host->control_count++] = frame;
}

static struct flowsig_session_entry *find_session(struct flowsig_rx_host *rx, const u8 *id)
{
	struct flowsig_session_entry *session = &container_of(rx, struct host, rx)->session;

	return memcmp(id, session->core.hash, FLOWSIG_SESSION_ID_LEN) ? NULL : session;
}

static struct flowsig_rx_packet *hold(struct flowsig_rx_host *rx,
				      const struct flowsig_rx_packet *packet)
{
	container_of(rx, struct host, rx)->waiting++;
	return (struct flowsig_rx_packet *)packet;
}

static void deliver(struct host *host, const struct flowsig_rx_packet *packet)
{
	const struct flowsig_datagram *datagram = &packet->datagram;
	u32 number = get_unaligned_be32(datagram->payload);

	assert_true(number < host->sent);
	assert_false(memcmp(datagram->payload, host->packets[number]->payload, HOST_PAYLOAD_LEN));
	assert_true(host->link->session.unbound || !memcmp(&datagram->ends, &ends, sizeof(ends)));
	/* An unbound session's packets can be moved to another group, which has its own window. */
	if (memcmp(datagram->ends.group, ends.group, sizeof(ends.group)))
		return;
	assert_false(host->delivered[packet->ifindex][number]);
	host->delivered[packet->ifindex][number] = true;
	if (packet->ifindex)
		return;
	host->disordered |= host->deliveries++ && number < host->latest;
	host->latest = number;
}

static void on_decided(struct flowsig_rx_host *rx, struct flowsig_rx_packet *packet, bool was_held)
{
	struct host *host = container_of(rx, struct host, rx);
	struct held *held = container_of(packet, struct held, rx);

	host->waiting -= was_held;
	if (packet->result.verdict == FLOWSIG_VERIFIED && !held->control)
		deliver(host, packet);
	if (held == host->arriving) {
		host->verdict = packet->result.verdict;
		host->arriving = NULL;
	}
	free(held);
}

struct host *host_new(const struct setup *setup, unsigned int block_size)
{
	static const struct flowsig_rx_ops ops = {
		.session = find_session, .hold = hold, .decided = on_decided,
	};
	static const struct flowsig_trust anyone = { .until = U64_MAX };
	struct host *host = test_calloc(1, sizeof(*host));

	assert_true(flowsig_scheme_takes_pattern(setup->scheme, &setup->pattern));
	host->link = link_new(setup->scheme, 0, 1);
	host->link->session.pattern = setup->pattern;
	host->sink = (struct flowsig_sink){ .packet = take_packet, .control = take_control };
	host->batch = (struct flowsig_batch){
		.session = &host->link->session,
		.copies = 2,
		.now = LINK_START,
		.clock = 1,
		.block_size = block_size,
		.period = HOST_PERIOD,
		.room = 1452,
		.sink = &host->sink,
		.scratch = &host_work.scratch,
	};
	host->policy = (struct flowsig_rx_policy){
		.trust = &anyone, .trust_count = 1, .unbound = true, .tolerance = LINK_TOLERANCE,
	};
	host->limits = flowsig_live_limits;
	host->limits.ordered = false;
	host->link->terms.now = LINK_START;
	flowsig_rx_host_init(&host->rx, &ops, &host->policy, &host->limits, &host_work);
	flowsig_rx_host_advance(&host->rx, &(struct flowsig_time){ LINK_START, LINK_START, 0 });
	return host;
}

void host_forget(struct host *host)
{
	flowsig_rx_host_uninit(&host->rx);
	assert_int_equal(host->waiting, 0);
	assert_int_equal(atomic64_read(&host->rx.held_bytes), 0);
	assert_int_equal(atomic64_read(&host->rx.budget.used), 0);
	link_forget(host->link);
	memset(host->delivered, 0, sizeof(host->delivered));
	host->deliveries = 0;
	host->disordered = false;
}

void host_restart(struct host *host)
{
	flowsig_sender_finish(&host->link->sender, &host->batch);
	host_forget(host);
	while (host->frame_count)
		free(host->frames[--host->frame_count].proof);
	host->sent = 0;
	host->control_count = 0;
}

void host_free(struct host *host)
{
	host_restart(host);
	link_free(host->link);
	test_free(host);
	assert_int_equal(platform.allocations, platform.frees);
}

int host_try_batch(struct host *host, const struct flowsig_scheme *scheme, unsigned int count)
{
	static u8 payloads[FLOWSIG_MAX_DEFERRED_BLOCK][HOST_PAYLOAD_LEN];
	unsigned int before = host->sent;
	int err;

	assert_true(before + count <= HOST_MAX_PACKETS);
	flowsig_random(payloads, count * sizeof(*payloads));
	for (unsigned int i = 0; i < count; i++) {
		put_unaligned_be32(before + i, payloads[i]);
		host->outgoing[i] = (struct flowsig_outgoing){
			.next = i + 1 < count ? &host->outgoing[i + 1] : NULL,
			.datagram = { ends, payloads[i], HOST_PAYLOAD_LEN },
		};
	}
	host->batch.first = host->outgoing;
	host->batch.count = count;
	host->batch.deadline = host->batch.clock + host->batch.period;
	err = scheme->sign(&host->link->sender, &host->batch);
	host->batch.first = NULL;
	host->batch.count = 0;
	assert_int_equal(host->sent, before + (err ? 0 : count));
	return err;
}

void host_send(struct host *host, unsigned int count)
{
	const struct flowsig_session *session = &host->link->session;
	unsigned int hold = flowsig_session_hold(session, host->batch.block_size), step;

	for (; count; count -= step) {
		step = min_t(unsigned int, hold, count);
		assert_int_equal(host_try_batch(host, session->scheme, step), 0);
	}
}

void host_idle(struct host *host)
{
	struct flowsig_sender *sender = &host->link->sender;

	while (sender->wake_at) {
		assert_true(sender->wake_at > host->batch.clock);
		host->batch.clock = sender->wake_at;
		flowsig_sender_wake(sender, &host->batch);
	}
	assert_null(sender->open);
	assert_null(sender->outbox);
}

void host_sign_seal(struct host *host, struct frame *seal)
{
	assert_int_equal(flowsig_message_sign(seal->proof, seal->len, SEAL_SIGNATURE_AT,
					      &seal->ends, &host->link->sender, &host->batch),
			 0);
}

static struct flowsig_receiver *main_receiver(struct host *host)
{
	struct flowsig_stream_key key = { .stream = host->link->sender.stream };
	struct flowsig_rx_stream *stream;

	memcpy(key.session, host->link->session.hash, sizeof(key.session));
	memcpy(key.group, ends.group, sizeof(key.group));
	stream = flowsig_host_stream_get(&host->rx.env, &key, false);
	return stream ? &stream->receiver : NULL;
}

/* It ends where its bytes do, so that ASan sees any overrun. */
static struct held *held_new(const struct frame *frame)
{
	size_t len = frame->control ? FLOWSIG_MAGIC_LEN + frame->len : HOST_PAYLOAD_LEN;
	size_t surplus = frame->control || !frame->proof ? 0 : flowsig_surplus_len(len, frame->len);
	struct held *held = calloc(1, offsetof(struct held, bytes) + len + surplus);

	held->control = frame->control;
	held->rx.datagram = (struct flowsig_datagram){ frame->ends, held->bytes, len };
	held->rx.surplus = surplus;
	held->rx.ifindex = frame->elsewhere;
	held->rx.size = len + surplus;
	if (frame->control)
		memcpy(mempcpy(held->bytes, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN), frame->proof ?:
		       held->bytes, frame->len);
	else
		memcpy(held->bytes, frame->payload, len);
	if (surplus)
		flowsig_surplus_write(held->bytes + len, len, frame->proof, frame->len);
	return held;
}

enum flowsig_counter host_receive(struct host *host, const struct frame *frame)
{
	struct flowsig_receiver *receiver = main_receiver(host), before;
	struct flowsig_session_params *params = &host->session.params;
	size_t streams = host->rx.streams.count;
	u64 signatures = host->rx.signatures;

	host->session.core = host->link->session;
	params->not_before = host->session.core.not_before;
	params->not_after = host->session.core.not_after;
	params->unbound = host->session.core.unbound;
	if (receiver)
		memcpy(&before, receiver, sizeof(before));

	host->arriving = held_new(frame);
	host->verdict = FLOWSIG_PENDING;
	flowsig_rx_host_push(&host->rx, &host->arriving->rx, frame->control);
	if (host->arriving && !host->arriving->rx.wait.for_proof)
		flowsig_rx_host_give_up(&host->rx, &host->arriving->rx);
	host->arriving = NULL;
	/* Of a real key, only the checks that held are known. */
	host->link->checks = host->link->mock_checks ?: host->link->checks +
			     (host->rx.signatures - signatures);

	if (host->rx.signatures != signatures)
		return FLOWSIG_VERIFIED;
	/* A message that held may have found no memory. */
	if (host->verdict != FLOWSIG_VERIFIED && host->verdict != FLOWSIG_UNVERIFIABLE) {
		assert_int_equal(host->rx.streams.count, streams);
		assert_false(receiver && memcmp(&before, receiver, sizeof(before)));
	}
	return host->verdict;
}

void host_receive_all(struct host *host, const bool *lost)
{
	for (const struct frame *frame = host->frames; frame < host->frames + host->frame_count;
	     frame++)
		if (frame->control || !lost || !lost[get_unaligned_be32(frame->payload)])
			host_receive(host, frame);
}
