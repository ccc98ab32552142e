// SPDX-License-Identifier: GPL-2.0
/* A stream's blocks, its announcements, and the sink that turns both into frames. */
#include <inttypes.h>
#include <stdlib.h>

#include "capture/signer_block.h"
#include "core/scheme/manifest.h"

/* By then every graph has sent all that it owes, so a longer gap need not be measured. */
#define LONGEST_STEP (2 * FLOWSIG_PROOF_WAIT)

static struct flowsig_slot *slot_of(struct flowsig_outgoing *outgoing)
{
	return container_of(outgoing, struct flowsig_slot, outgoing);
}

/* Finishes the frame in the build buffer, which has the headers of @like. */
static struct flowsig_udp built(struct flowsig_capture_signer *signer,
				const struct flowsig_udp *like, size_t len, size_t surplus)
{
	struct flowsig_udp udp = *like;

	udp.ip_end = flowsig_udp_finish(signer->build, like, len, surplus);
	udp.frame = flowsig_udp_pad(signer->build, udp.ip_end, like);
	return udp;
}

static void put_control(struct flowsig_sink *sink, const u8 *message, size_t len, u64 delay)
{
	struct flowsig_capture_signer *signer = container_of(sink, struct flowsig_capture_signer,
							     sink);
	const struct flowsig_udp *model = &signer->stream->model;
	struct flowsig_output_queue *queue = &signer->queue;
	struct flowsig_udp udp;

	if (!flowsig_udp_can_hold(model, len)) {
		fail(signer, -EMSGSIZE, "packet %" PRIu64 " has too many headers to be signed",
		     model->frame.number);
		return;
	}
	memcpy(mempcpy(signer->build, model->frame.data, model->frame.len), message, len);
	put_unaligned_be16(signer->flow->control_port, signer->build + model->body_at + 2);
	udp = built(signer, model, len, 0);
	udp.frame.time = signer->place_time + delay;
	need(signer, delay ? flowsig_output_queue_defer(queue, &udp) :
			     flowsig_output_queue_insert(queue, signer->place, &udp,
							 FLOWSIG_SLOT_BUILT));
}

static size_t trailer_len(const struct flowsig_capture_signer *signer, size_t len, size_t proof_len)
{
	if (!proof_len)
		return 0;
	return signer->flow->trailer == FLOWSIG_TRAILER_PAYLOAD ?
	       proof_len + FLOWSIG_FOOTER_LEN : flowsig_surplus_len(len, proof_len);
}

static void put_packet(struct flowsig_sink *sink, struct flowsig_outgoing *outgoing,
		       const u8 *proof, size_t proof_len)
{
	struct flowsig_capture_signer *signer = container_of(sink, struct flowsig_capture_signer,
							     sink);
	bool footer = signer->flow->trailer == FLOWSIG_TRAILER_PAYLOAD;
	struct flowsig_slot *slot = slot_of(outgoing);
	size_t len = slot->udp.datagram.len, added = trailer_len(signer, len, proof_len);
	u8 *end = mempcpy(signer->build, slot->udp.frame.data, slot->udp.ip_end);
	struct flowsig_udp udp;

	if (added && footer)
		flowsig_footer_write(end, proof, proof_len);
	else if (added)
		flowsig_surplus_write(end, len, proof, proof_len);
	udp = built(signer, &slot->udp, footer ? len + added : len, footer ? 0 : added);
	need(signer, !flowsig_output_queue_replace(&signer->queue, slot, &udp));
	/* What came whole and gains nothing stays whole, whatever the MTU. */
	slot->state = added || udp.reassembled ? FLOWSIG_SLOT_BUILT : FLOWSIG_SLOT_PASS;
	signer->totals.counters[FLOWSIG_SIGNED]++;
	signer->place = TAILQ_NEXT(slot, link);
	signer->place_time = udp.frame.time;
}

static void sink_aim(struct flowsig_capture_signer *signer, struct flowsig_signed_stream *stream,
		     struct flowsig_slot *place)
{
	signer->sink = (struct flowsig_sink){ put_packet, put_control };
	signer->stream = stream;
	signer->place = place;
	signer->place_time = place ? place->udp.frame.time : signer->clock;
}

static size_t control_room(const struct flowsig_capture_signer *signer,
			   const struct flowsig_signed_stream *stream)
{
	size_t mtu = signer->queue.mtu;

	return mtu - min_t(size_t, mtu, flowsig_udp_ip_len(&stream->model, 0));
}

static struct flowsig_batch batch_init(struct flowsig_capture_signer *signer,
				       const struct flowsig_signed_stream *stream)
{
	const struct flowsig_session *session = &signer->session->core;
	u64 now = flowsig_clock_ns(CLOCK_REALTIME);

	if (now > session->not_after)
		fail(signer, -ETIME, "signing has outlasted its session; raise --session-lifetime");
	now = max_t(u64, now, session->not_before);
	return (struct flowsig_batch){
		.session = session,
		.copies = signer->flow->copies,
		.now = now,
		.clock = signer->pace,
		.block_size = signer->block_size,
		.period = signer->block_period,
		.deadline = stream->closes_at,
		.room = control_room(signer, stream),
		.sink = &signer->sink,
		.scratch = &signer->scratch,
	};
}

/* Only a graph sends anything by the clock, so other blocks can close when they are in the way. */
static void set_alarm(struct flowsig_capture_signer *signer, struct flowsig_signed_stream *stream)
{
	struct flowsig_signed_stream *before;
	u64 at = stream->sender.wake_at;

	if (stream->open_count && signer->session->core.scheme->graph)
		at = min_t(u64, at ?: U64_MAX, stream->closes_at);
	if (at == stream->alarm_at)
		return;
	if (stream->alarm_at)
		TAILQ_REMOVE(&signer->alarms, stream, alarm);
	stream->alarm_at = at;
	if (!at)
		return;
	before = TAILQ_LAST(&signer->alarms, flowsig_alarms);
	while (before && before->alarm_at > at)
		before = TAILQ_PREV(before, flowsig_alarms, alarm);
	if (before)
		TAILQ_INSERT_AFTER(&signer->alarms, before, stream, alarm);
	else
		TAILQ_INSERT_HEAD(&signer->alarms, stream, alarm);
}

static void wake(struct flowsig_capture_signer *signer, struct flowsig_signed_stream *stream)
{
	struct flowsig_batch batch;

	if (stream->closes_at <= signer->pace)
		flowsig_block_sign(signer, stream);
	batch = batch_init(signer, stream);
	sink_aim(signer, stream, NULL);
	flowsig_sender_wake(&stream->sender, &batch);
	set_alarm(signer, stream);
}

static void ring_alarms(struct flowsig_capture_signer *signer, u64 until, bool clock_runs)
{
	struct flowsig_signed_stream *stream;

	while (!signer->err && (stream = TAILQ_FIRST(&signer->alarms)) &&
	       stream->alarm_at <= until) {
		u64 step = max_t(u64, stream->alarm_at, signer->pace) - signer->pace;

		signer->pace += step;
		signer->clock += clock_runs ? step : 0;
		wake(signer, stream);
	}
	signer->pace = until;
}

void flowsig_blocks_advance(struct flowsig_capture_signer *signer, u64 time)
{
	u64 step = min_t(u64, flowsig_time_apart(time, signer->clock), LONGEST_STEP);

	ring_alarms(signer, signer->pace + step, time > signer->clock);
	signer->clock = time;
}

void flowsig_blocks_finish(struct flowsig_capture_signer *signer)
{
	ring_alarms(signer, signer->pace + LONGEST_STEP, true);
	/* Any alarm that is left has been stopped by an error. */
	while (!TAILQ_EMPTY(&signer->alarms)) {
		struct flowsig_signed_stream *stream = TAILQ_FIRST(&signer->alarms);
		struct flowsig_batch batch = batch_init(signer, stream);

		sink_aim(signer, stream, NULL);
		flowsig_sender_finish(&stream->sender, &batch);
		stream->open_count = 0;
		set_alarm(signer, stream);
	}
}

/* The scheme for the next @count packets, of which it may take fewer. */
static const struct flowsig_scheme *choose_scheme(const struct flowsig_capture_signer *signer,
						  const struct flowsig_signed_stream *stream,
						  unsigned int *count)
{
	const struct flowsig_session *session = &signer->session->core;
	size_t proof_len = session->scheme->proof_len(session, *count);
	bool fits = session->scheme != &flowsig_manifest;

	for (struct flowsig_outgoing *packet = stream->open; packet && fits; packet = packet->next) {
		const struct flowsig_udp *udp = &slot_of(packet)->udp;
		size_t len = udp->datagram.len + trailer_len(signer, udp->datagram.len, proof_len);

		fits = flowsig_udp_can_hold(udp, len) &&
		       (signer->flow->oversize == FLOWSIG_OVERSIZE_FRAGMENT ||
			flowsig_udp_ip_len(udp, len) <= signer->queue.mtu);
	}
	if (fits)
		return session->scheme;
	*count = min_t(unsigned int, *count,
		       flowsig_manifest_capacity(session, control_room(signer, stream)));
	return &flowsig_manifest;
}

void flowsig_block_sign(struct flowsig_capture_signer *signer, struct flowsig_signed_stream *stream)
{
	while (stream->open_count && !signer->err) {
		struct flowsig_batch batch = batch_init(signer, stream);
		const struct flowsig_scheme *scheme;
		struct flowsig_outgoing *last = stream->open;
		int err;

		batch.first = stream->open;
		batch.count = stream->open_count;
		scheme = choose_scheme(signer, stream, &batch.count);
		for (unsigned int i = 1; i < batch.count; i++)
			last = last->next;
		stream->open = last->next;
		stream->open_count -= batch.count;
		last->next = NULL;

		sink_aim(signer, stream, slot_of(batch.first));
		err = scheme->sign(&stream->sender, &batch);
		if (err)
			fail(signer, err, "cannot sign a block: %s", strerror(-err));
		signer->totals.counters[FLOWSIG_MANIFESTS] += scheme == &flowsig_manifest;
	}
	set_alarm(signer, stream);
}

static void announce(struct flowsig_capture_signer *signer, struct flowsig_signed_stream *stream,
		     const struct flowsig_udp *udp)
{
	const struct flowsig_offline *session = signer->session;
	size_t len = udp->body_at + FLOWSIG_UDP_HEAD_LEN;
	u8 part[FLOWSIG_MAX_PIECE], *bytes = realloc((void *)stream->model.frame.data, len);

	need(signer, bytes);
	if (!bytes)
		return;
	stream->model = *udp;
	stream->model.frame.data = memcpy(bytes, udp->frame.data, len);
	stream->model.frame.len = len;
	stream->model.ip_end = len;
	stream->model.reassembled = false;
	stream->announced_at = udp->frame.time;

	sink_aim(signer, stream, NULL);
	if (flowsig_announcement_goes_whole(session->announcement_len,
					    control_room(signer, stream))) {
		put_control(&signer->sink, session->announcement, session->announcement_len, 0);
		return;
	}
	for (unsigned int i = 0; i < flowsig_parts_count(&signer->parts); i++)
		put_control(&signer->sink, part,
			    flowsig_part_write(part, &signer->parts, session->announcement, i), 0);
}

void flowsig_block_gather(struct flowsig_capture_signer *signer,
			  struct flowsig_signed_stream *stream, const struct flowsig_udp *udp)
{
	u64 time = udp->frame.time;
	struct flowsig_slot *slot;

	if (flowsig_time_apart(time, stream->opened_at) >= signer->block_period)
		flowsig_block_sign(signer, stream);
	if (!stream->model.frame.data) {
		stream->sender.stream = signer->streams.count;
		announce(signer, stream, udp);
	} else if (flowsig_time_apart(time, stream->announced_at) >=
		   signer->flow->announce_interval_us * NSEC_PER_USEC) {
		announce(signer, stream, udp);
	}
	slot = flowsig_output_queue_insert(&signer->queue, NULL, udp, FLOWSIG_SLOT_UNSIGNED);
	need(signer, slot);
	if (!slot)
		return;
	slot->awaits = stream;
	slot->outgoing.datagram = slot->udp.datagram;
	if (!stream->open_count++) {
		stream->opened_at = time;
		stream->closes_at = signer->pace + signer->block_period;
		stream->tail = &stream->open;
	}
	*stream->tail = &slot->outgoing;
	stream->tail = &slot->outgoing.next;
	if (stream->open_count == signer->batch_size)
		flowsig_block_sign(signer, stream);
	else
		set_alarm(signer, stream);
}
