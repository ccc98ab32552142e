// SPDX-License-Identifier: GPL-2.0
/* A stream's blocks, its announcements, and the sink that turns both into frames. */
#include <inttypes.h>
#include <stdlib.h>

#include "capture/sealer_block.h"
#include "core/scheme/manifest.h"

/* By then every graph has sent all that it owes, so a longer gap need not be measured. */
#define LONGEST_STEP (2 * FLOWSIG_POOL_WAIT)

static struct flowsig_slot *slot_of(struct flowsig_outgoing *outgoing)
{
	return container_of(outgoing, struct flowsig_slot, outgoing);
}

/* Finishes the frame in the build buffer, which has the headers of @like. */
static struct flowsig_udp built(struct flowsig_sealer *sealer, const struct flowsig_udp *like,
				size_t len, size_t surplus)
{
	struct flowsig_udp udp = *like;

	udp.ip_end = flowsig_udp_finish(sealer->build, like, len, surplus);
	udp.frame = flowsig_udp_pad(sealer->build, udp.ip_end, like);
	return udp;
}

static void put_control(struct flowsig_sink *sink, const u8 *message, size_t len, u64 delay)
{
	struct flowsig_sealer *sealer = container_of(sink, struct flowsig_sealer, sink);
	const struct flowsig_udp *model = &sealer->stream->model;
	struct flowsig_lineup *lineup = &sealer->lineup;
	struct flowsig_udp udp;

	if (!flowsig_udp_can_hold(model, len)) {
		fail(sealer, -EMSGSIZE, "packet %" PRIu64 " has too many headers to be signed",
		     model->frame.number);
		return;
	}
	memcpy(mempcpy(sealer->build, model->frame.data, model->frame.len), message, len);
	put_unaligned_be16(sealer->flow->control_port, sealer->build + model->body_at + 2);
	udp = built(sealer, model, len, 0);
	udp.frame.time = sealer->place_time + delay;
	need(sealer, delay ? flowsig_lineup_defer(lineup, &udp) :
			     flowsig_lineup_insert(lineup, sealer->place, &udp, FLOWSIG_SLOT_BUILT));
}

static size_t trailer_len(const struct flowsig_sealer *sealer, size_t len, size_t proof_len)
{
	if (!proof_len)
		return 0;
	return sealer->flow->trailer == FLOWSIG_TRAILER_PAYLOAD ?
	       proof_len + FLOWSIG_FOOTER_LEN : flowsig_surplus_len(len, proof_len);
}

static void put_packet(struct flowsig_sink *sink, struct flowsig_outgoing *outgoing,
		       const u8 *proof, size_t proof_len)
{
	struct flowsig_sealer *sealer = container_of(sink, struct flowsig_sealer, sink);
	bool footer = sealer->flow->trailer == FLOWSIG_TRAILER_PAYLOAD;
	struct flowsig_slot *slot = slot_of(outgoing);
	size_t len = slot->udp.datagram.len, added = trailer_len(sealer, len, proof_len);
	u8 *end = mempcpy(sealer->build, slot->udp.frame.data, slot->udp.ip_end);
	struct flowsig_udp udp;

	if (added && footer)
		flowsig_footer_write(end, proof, proof_len);
	else if (added)
		flowsig_surplus_write(end, len, proof, proof_len);
	udp = built(sealer, &slot->udp, footer ? len + added : len, footer ? 0 : added);
	need(sealer, !flowsig_lineup_replace(&sealer->lineup, slot, &udp));
	/* What came whole and gains nothing stays whole, whatever the MTU. */
	slot->state = added || udp.reassembled ? FLOWSIG_SLOT_BUILT : FLOWSIG_SLOT_PASS;
	sealer->sealed.counters[FLOWSIG_SIGNED]++;
	sealer->place = TAILQ_NEXT(slot, link);
	sealer->place_time = udp.frame.time;
}

static void sink_aim(struct flowsig_sealer *sealer, struct flowsig_sealing *stream,
		     struct flowsig_slot *place)
{
	sealer->sink = (struct flowsig_sink){ put_packet, put_control };
	sealer->stream = stream;
	sealer->place = place;
	sealer->place_time = place ? place->udp.frame.time : sealer->clock;
}

static size_t control_room(const struct flowsig_sealer *sealer,
			   const struct flowsig_sealing *stream)
{
	size_t mtu = sealer->lineup.mtu;

	return mtu - min_t(size_t, mtu, flowsig_udp_ip_len(&stream->model, 0));
}

static struct flowsig_batch batch_init(struct flowsig_sealer *sealer,
				       const struct flowsig_sealing *stream)
{
	const struct flowsig_session *session = &sealer->session->core;
	u64 now = flowsig_clock_ns(CLOCK_REALTIME);

	if (now > session->not_after)
		fail(sealer, -ETIME, "signing has outlasted its session; raise --session-lifetime");
	now = max_t(u64, now, session->not_before);
	return (struct flowsig_batch){
		.session = session,
		.copies = sealer->flow->copies,
		.now = now,
		.clock = sealer->pace,
		.block_size = sealer->block_size,
		.period = sealer->block_period,
		.deadline = stream->closes_at,
		.room = control_room(sealer, stream),
		.sink = &sealer->sink,
		.scratch = &sealer->scratch,
	};
}

/* Only a graph sends anything by the clock, so other blocks can close when they are in the way. */
static void set_alarm(struct flowsig_sealer *sealer, struct flowsig_sealing *stream)
{
	struct flowsig_sealing *before;
	u64 at = stream->sender.wake_at;

	if (stream->open_count && sealer->session->core.scheme->graph)
		at = min_t(u64, at ?: U64_MAX, stream->closes_at);
	if (at == stream->alarm_at)
		return;
	if (stream->alarm_at)
		TAILQ_REMOVE(&sealer->alarms, stream, alarm);
	stream->alarm_at = at;
	if (!at)
		return;
	before = TAILQ_LAST(&sealer->alarms, flowsig_alarms);
	while (before && before->alarm_at > at)
		before = TAILQ_PREV(before, flowsig_alarms, alarm);
	if (before)
		TAILQ_INSERT_AFTER(&sealer->alarms, before, stream, alarm);
	else
		TAILQ_INSERT_HEAD(&sealer->alarms, stream, alarm);
}

static void wake(struct flowsig_sealer *sealer, struct flowsig_sealing *stream)
{
	struct flowsig_batch batch;

	if (stream->closes_at <= sealer->pace)
		flowsig_block_seal(sealer, stream);
	batch = batch_init(sealer, stream);
	sink_aim(sealer, stream, NULL);
	flowsig_sender_wake(&stream->sender, &batch);
	set_alarm(sealer, stream);
}

static void ring_alarms(struct flowsig_sealer *sealer, u64 until, bool clock_runs)
{
	struct flowsig_sealing *stream;

	while (!sealer->err && (stream = TAILQ_FIRST(&sealer->alarms)) && stream->alarm_at <= until) {
		u64 step = max_t(u64, stream->alarm_at, sealer->pace) - sealer->pace;

		sealer->pace += step;
		sealer->clock += clock_runs ? step : 0;
		wake(sealer, stream);
	}
	sealer->pace = until;
}

void flowsig_blocks_advance(struct flowsig_sealer *sealer, u64 time)
{
	u64 step = min_t(u64, flowsig_time_apart(time, sealer->clock), LONGEST_STEP);

	ring_alarms(sealer, sealer->pace + step, time > sealer->clock);
	sealer->clock = time;
}

void flowsig_blocks_finish(struct flowsig_sealer *sealer)
{
	ring_alarms(sealer, sealer->pace + LONGEST_STEP, true);
	/* Any alarm that is left has been stopped by an error. */
	while (!TAILQ_EMPTY(&sealer->alarms)) {
		struct flowsig_sealing *stream = TAILQ_FIRST(&sealer->alarms);
		struct flowsig_batch batch = batch_init(sealer, stream);

		sink_aim(sealer, stream, NULL);
		flowsig_sender_finish(&stream->sender, &batch);
		stream->open_count = 0;
		set_alarm(sealer, stream);
	}
}

/* The scheme for the next @count packets, of which it may take fewer. */
static const struct flowsig_scheme *choose_scheme(const struct flowsig_sealer *sealer,
						  const struct flowsig_sealing *stream,
						  unsigned int *count)
{
	const struct flowsig_session *session = &sealer->session->core;
	size_t proof_len = session->scheme->proof_len(session, *count);
	bool fits = session->scheme != &flowsig_manifest;

	for (struct flowsig_outgoing *packet = stream->open; packet && fits; packet = packet->next) {
		const struct flowsig_udp *udp = &slot_of(packet)->udp;
		size_t len = udp->datagram.len + trailer_len(sealer, udp->datagram.len, proof_len);

		fits = flowsig_udp_can_hold(udp, len) &&
		       (sealer->flow->oversize == FLOWSIG_OVERSIZE_FRAGMENT ||
			flowsig_udp_ip_len(udp, len) <= sealer->lineup.mtu);
	}
	if (fits)
		return session->scheme;
	*count = min_t(unsigned int, *count,
		       flowsig_manifest_capacity(session, control_room(sealer, stream)));
	return &flowsig_manifest;
}

void flowsig_block_seal(struct flowsig_sealer *sealer, struct flowsig_sealing *stream)
{
	while (stream->open_count && !sealer->err) {
		struct flowsig_batch batch = batch_init(sealer, stream);
		const struct flowsig_scheme *scheme;
		struct flowsig_outgoing *last = stream->open;
		int err;

		batch.first = stream->open;
		batch.count = stream->open_count;
		scheme = choose_scheme(sealer, stream, &batch.count);
		for (unsigned int i = 1; i < batch.count; i++)
			last = last->next;
		stream->open = last->next;
		stream->open_count -= batch.count;
		last->next = NULL;

		sink_aim(sealer, stream, slot_of(batch.first));
		err = scheme->seal(&stream->sender, &batch);
		if (err)
			fail(sealer, err, "cannot sign a block: %s", strerror(-err));
		sealer->sealed.counters[FLOWSIG_MANIFESTS] += scheme == &flowsig_manifest;
	}
	set_alarm(sealer, stream);
}

static void announce(struct flowsig_sealer *sealer, struct flowsig_sealing *stream,
		     const struct flowsig_udp *udp)
{
	const struct flowsig_offline *session = sealer->session;
	size_t len = udp->body_at + FLOWSIG_UDP_HEAD_LEN;
	u8 part[FLOWSIG_MAX_PIECE], *bytes = realloc((void *)stream->model.frame.data, len);

	need(sealer, bytes);
	if (!bytes)
		return;
	stream->model = *udp;
	stream->model.frame.data = memcpy(bytes, udp->frame.data, len);
	stream->model.frame.len = len;
	stream->model.ip_end = len;
	stream->model.reassembled = false;
	stream->announced_at = udp->frame.time;

	sink_aim(sealer, stream, NULL);
	if (flowsig_announcement_goes_whole(session->announcement_len, control_room(sealer, stream))) {
		put_control(&sealer->sink, session->announcement, session->announcement_len, 0);
		return;
	}
	for (unsigned int i = 0; i < flowsig_parts_count(&sealer->parts); i++)
		put_control(&sealer->sink, part,
			    flowsig_part_write(part, &sealer->parts, session->announcement, i), 0);
}

void flowsig_block_gather(struct flowsig_sealer *sealer, struct flowsig_sealing *stream,
			  const struct flowsig_udp *udp)
{
	u64 time = udp->frame.time;
	struct flowsig_slot *slot;

	if (flowsig_time_apart(time, stream->opened_at) >= sealer->block_period)
		flowsig_block_seal(sealer, stream);
	if (!stream->model.frame.data) {
		stream->sender.stream = sealer->streams.count;
		announce(sealer, stream, udp);
	} else if (flowsig_time_apart(time, stream->announced_at) >=
		   sealer->flow->announce_interval_us * NSEC_PER_USEC) {
		announce(sealer, stream, udp);
	}
	slot = flowsig_lineup_insert(&sealer->lineup, NULL, udp, FLOWSIG_SLOT_UNSIGNED);
	need(sealer, slot);
	if (!slot)
		return;
	slot->awaits = stream;
	slot->outgoing.datagram = slot->udp.datagram;
	if (!stream->open_count++) {
		stream->opened_at = time;
		stream->closes_at = sealer->pace + sealer->block_period;
		stream->tail = &stream->open;
	}
	*stream->tail = &slot->outgoing;
	stream->tail = &slot->outgoing.next;
	if (stream->open_count == sealer->batch_size)
		flowsig_block_seal(sealer, stream);
	else
		set_alarm(sealer, stream);
}
