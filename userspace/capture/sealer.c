// SPDX-License-Identifier: GPL-2.0
/*
 * Every frame takes a slot in the lineup, and keeps its place and time. Blocks
 * open and close by capture time; only the dates that are signed come from the
 * real clock.
 */
#include <inttypes.h>
#include <stdlib.h>

#include "capture/lineup.h"
#include "capture/map.h"
#include "capture/reassembly.h"
#include "capture/sealer.h"
#include "core/manifest.h"
#include "core/parts.h"

struct stream {
	struct stream_key {
		u8 source[16];
		u8 group[16];
		u8 port[2];
	} key;
	struct flowsig_sender sender;
	struct flowsig_outgoing *open, **tail;
	unsigned int open_count;
	u64 opened_at, announced_at, wake_at;	/* in capture time */
	struct flowsig_udp model;		/* the headers for its control packets */
};

struct flowsig_sealer {
	const struct flowsig_offline *session;
	const struct flowsig_flow *flow;
	u64 block_period;
	unsigned int block_size;
	struct flowsig_sealed sealed;
	int err;
	struct flowsig_why why;
	u64 clock;			/* the capture time of the latest frame */
	u64 next_wake;			/* 0: none */
	struct flowsig_map streams;
	struct flowsig_parts parts;

	/* Whose messages the sink gets, and the slot that they go ahead of; NULL for the end. */
	struct flowsig_sink sink;
	struct stream *stream;
	struct flowsig_slot *place;
	u64 place_time;

	struct flowsig_lineup lineup;
	struct flowsig_reassembly reassembly;
	struct flowsig_scratch scratch;
	u8 build[FLOWSIG_BUILD_ROOM];
};

/* Keeps the first failure. */
#define fail(sealer, error, ...) ({							\
	struct flowsig_sealer *s_ = (sealer);						\
	s_->err = s_->err ?: flowsig_why_set(&s_->why, error, __VA_ARGS__);		\
})

static void need(struct flowsig_sealer *sealer, bool has_memory)
{
	if (!has_memory)
		fail(sealer, -ENOMEM, "out of memory");
}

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

static void sink_aim(struct flowsig_sealer *sealer, struct stream *stream,
		     struct flowsig_slot *place)
{
	sealer->stream = stream;
	sealer->place = place;
	sealer->place_time = place ? place->udp.frame.time : sealer->clock;
}

static struct flowsig_batch batch_init(struct flowsig_sealer *sealer)
{
	const struct flowsig_session *session = &sealer->session->core;
	u64 now = flowsig_clock_ns(CLOCK_REALTIME);

	if (now > session->not_after)
		fail(sealer, -ETIME, "signing has outlasted its session; raise --session-lifetime");
	return (struct flowsig_batch){
		.session = session,
		.copies = sealer->flow->copies,
		.now = max_t(u64, now, session->not_before),
		.sink = &sealer->sink,
		.scratch = &sealer->scratch,
	};
}

/* A scheme asks to be woken by the real clock, and gets that delay in capture time. */
static void note_wake(struct flowsig_sealer *sealer, struct stream *stream, u64 now)
{
	u64 at = stream->sender.wake_at;

	stream->wake_at = at ? sealer->place_time + (at > now ? at - now : 1) : 0;
	if (at)
		sealer->next_wake = min_t(u64, sealer->next_wake ?: U64_MAX, stream->wake_at);
}

static void wake(struct flowsig_sealer *sealer, struct stream *stream)
{
	struct flowsig_batch batch = batch_init(sealer);

	sink_aim(sealer, stream, NULL);
	stream->sender.wake_at = 0;
	if (batch.session->scheme->wake)
		batch.session->scheme->wake(&stream->sender, &batch);
	note_wake(sealer, stream, batch.now);
}

static void wake_due(struct flowsig_sealer *sealer, u64 time)
{
	if (!sealer->next_wake || sealer->next_wake > time)
		return;
	sealer->next_wake = 0;
	for (size_t i = 0; i < sealer->streams.count; i++) {
		struct stream *stream = sealer->streams.items[i];

		if (stream->wake_at && stream->wake_at <= time)
			wake(sealer, stream);
		else if (stream->wake_at)
			sealer->next_wake = min_t(u64, sealer->next_wake ?: U64_MAX,
						  stream->wake_at);
	}
}

static size_t control_room(const struct flowsig_sealer *sealer, const struct stream *stream)
{
	size_t mtu = sealer->lineup.mtu;

	return mtu - min_t(size_t, mtu, flowsig_udp_ip_len(&stream->model, 0));
}

/* The scheme for the next @count packets, of which it may take fewer. */
static const struct flowsig_scheme *choose_scheme(const struct flowsig_sealer *sealer,
						  const struct stream *stream, unsigned int *count)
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

static void seal(struct flowsig_sealer *sealer, struct stream *stream)
{
	while (stream->open_count && !sealer->err) {
		struct flowsig_batch batch = batch_init(sealer);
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
		note_wake(sealer, stream, batch.now);
	}
}

static void announce(struct flowsig_sealer *sealer, struct stream *stream,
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

static void gather(struct flowsig_sealer *sealer, struct stream *stream,
		   const struct flowsig_udp *udp)
{
	u64 time = udp->frame.time;
	struct flowsig_slot *slot;

	if (flowsig_time_apart(time, stream->opened_at) >= sealer->block_period)
		seal(sealer, stream);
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
		stream->tail = &stream->open;
	}
	*stream->tail = &slot->outgoing;
	stream->tail = &slot->outgoing.next;
	if (stream->open_count == sealer->block_size)
		seal(sealer, stream);
}

static bool is_signed(const struct flowsig_sealer *sealer, const struct flowsig_udp *udp)
{
	const u8 *payload = udp->datagram.payload, *proof;
	size_t len = udp->datagram.len, proof_len;
	struct flowsig_header header;

	if (flowsig_surplus_read(&proof, payload + len, udp->surplus, len))
		return true;
	/* The first would be read as a control message, and the second is one at another port. */
	if (get_unaligned_be16(udp->datagram.ends.port) == sealer->flow->control_port &&
	    len >= FLOWSIG_MAGIC_LEN && !memcmp(payload, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN))
		return true;
	if (flowsig_control_kind(payload, len) >= FLOWSIG_KIND_ANNOUNCEMENT)
		return true;
	proof_len = flowsig_footer_read(&proof, payload, len);
	return proof_len && flowsig_header_read(&header, proof, proof_len) &&
	       flowsig_scheme_by_kind(header.kind);
}

static void pass(struct flowsig_sealer *sealer, const struct flowsig_frame *frame)
{
	struct flowsig_udp udp = { .frame = *frame };

	need(sealer, flowsig_lineup_insert(&sealer->lineup, NULL, &udp, FLOWSIG_SLOT_PASS));
}

static void refuse_snapped(struct flowsig_sealer *sealer, const struct flowsig_frame *frame)
{
	fail(sealer, -EINVAL,
	     "packet %" PRIu64 " was cut to %zu of %zu bytes by the capture's snap length",
	     frame->number, frame->len, frame->wire_len);
}

/* Returns false if there is no place in it for a proof, or no telling where it ends. */
static bool take_datagram(struct flowsig_sealer *sealer, const struct flowsig_udp *udp)
{
	const struct flowsig_endpoints *ends = &udp->datagram.ends;
	struct stream_key key;
	struct stream *stream;

	if (udp->damage == FLOWSIG_SNAPPED)
		refuse_snapped(sealer, &udp->frame);
	else if (!udp->damage && is_signed(sealer, udp))
		fail(sealer, -EINVAL,
		     "the capture is already signed (packet %" PRIu64 "); %s", udp->frame.number,
		     "'flowsig verify --write' gives back the originals");
	if (sealer->err || udp->damage || udp->surplus) {
		sealer->sealed.counters[FLOWSIG_UNSIGNED]++;
		return false;
	}
	memcpy(key.source, ends->source, sizeof(key.source));
	memcpy(key.group, ends->group, sizeof(key.group));
	memcpy(key.port, ends->port, sizeof(key.port));
	stream = flowsig_map_get(&sealer->streams, &key);
	if (stream)
		gather(sealer, stream, udp);
	else
		fail(sealer, -E2BIG, "the capture has more than %d multicast streams",
		     FLOWSIG_MAX_STREAMS);
	return true;
}

static void settle_fragments(struct flowsig_partial *partial, enum flowsig_slot_state state)
{
	for (struct flowsig_slot *slot = partial->owner; slot; slot = slot->sibling)
		slot->state = state;
}

static void on_completed(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial,
			 const struct flowsig_udp *whole)
{
	bool taken = take_datagram(container_of(reassembly, struct flowsig_sealer, reassembly),
				   whole);

	settle_fragments(partial, taken ? FLOWSIG_SLOT_GONE : FLOWSIG_SLOT_PASS);
}

static void on_given_up(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial)
{
	struct flowsig_sealer *sealer = container_of(reassembly, struct flowsig_sealer, reassembly);

	sealer->sealed.counters[FLOWSIG_UNSIGNED]++;
	settle_fragments(partial, FLOWSIG_SLOT_PASS);
}

static void take_fragment(struct flowsig_sealer *sealer, const struct flowsig_udp *udp)
{
	struct flowsig_partial *partial = flowsig_reassembly_find(&sealer->reassembly, udp);
	struct flowsig_slot *slot;

	slot = partial ? flowsig_lineup_insert(&sealer->lineup, NULL, udp, FLOWSIG_SLOT_FRAGMENT) :
			 NULL;
	need(sealer, slot);
	if (!slot)
		return;
	slot->awaits = partial;
	slot->sibling = partial->owner;
	partial->owner = slot;
	need(sealer, !flowsig_reassembly_add(&sealer->reassembly, partial, udp));
}

/* Writes what it can, and ends the wait of a slot that has held up the rest for long enough. */
static int drain(struct flowsig_sealer *sealer, bool ended, struct flowsig_why *why)
{
	struct flowsig_slot *slot;

	while (!sealer->err && (slot = flowsig_lineup_write(&sealer->lineup))) {
		u64 waited = flowsig_time_apart(sealer->clock, slot->udp.frame.time);
		bool forced = ended || flowsig_lineup_is_full(&sealer->lineup);
		struct stream *stream = slot->awaits;

		if (slot->state == FLOWSIG_SLOT_FRAGMENT) {
			if (!forced && waited <= FLOWSIG_REASSEMBLY_TIME)
				break;
			flowsig_reassembly_give_up(&sealer->reassembly, slot->awaits);
		} else if (stream->open == &slot->outgoing) {
			if (!forced && waited < sealer->block_period)
				break;
			seal(sealer, stream);
		} else if (!forced) {
			break;
		} else if (stream->wake_at) {
			wake(sealer, stream);
		} else {
			fail(sealer, -EIO, "the scheme has kept packet %" PRIu64,
			     slot->udp.frame.number);
		}
	}
	if (sealer->err)
		*why = sealer->why;
	return sealer->err;
}

int flowsig_sealer_take(struct flowsig_sealer *sealer, const struct flowsig_frame *frame,
			struct flowsig_why *why)
{
	struct flowsig_udp udp;

	sealer->clock = frame->time;
	wake_due(sealer, frame->time);
	switch (flowsig_udp_parse(&udp, sealer->reassembly.link_type, frame)) {
	case FLOWSIG_UDP_OTHER:
		if (flowsig_frame_is_stub(frame))
			refuse_snapped(sealer, frame);
		sealer->sealed.other++;
		pass(sealer, frame);
		break;
	case FLOWSIG_UDP_FRAGMENT:
		take_fragment(sealer, &udp);
		break;
	case FLOWSIG_UDP_DATAGRAM:
		if (!take_datagram(sealer, &udp))
			pass(sealer, frame);
	}
	return drain(sealer, false, why);
}

int flowsig_sealer_finish(struct flowsig_sealer *sealer, struct flowsig_sealed *sealed,
			  struct flowsig_why *why)
{
	if (drain(sealer, true, why))
		return sealer->err;
	wake_due(sealer, U64_MAX);
	if (drain(sealer, true, why))
		return sealer->err;
	flowsig_lineup_finish(&sealer->lineup);

	*sealed = sealer->sealed;
	sealed->streams = sealer->streams.count;
	sealed->counters[FLOWSIG_FRAGMENTED] = sealer->lineup.fragmented;
	for (size_t i = 0; i < sealer->streams.count; i++)
		sealed->counters[FLOWSIG_BLOCKS] +=
			((struct stream *)sealer->streams.items[i])->sender.blocks;
	return 0;
}

struct flowsig_sealer *flowsig_sealer_new(const struct flowsig_offline *session,
					  const struct flowsig_flow *flow, size_t mtu, int link_type,
					  struct flowsig_outlet *outlet)
{
	struct flowsig_sealer *sealer = calloc(1, sizeof(*sealer));

	if (!sealer)
		return NULL;
	sealer->session = session;
	sealer->flow = flow;
	sealer->block_period = (flow->block_period_us ?: FLOWSIG_DEFAULT_BLOCK_PERIOD_US) *
			       NSEC_PER_USEC;
	sealer->block_size = min_t(unsigned int, flow->block_size ?: FLOWSIG_DEFAULT_BLOCK_SIZE,
				   session->core.scheme->max_block);
	sealer->streams = FLOWSIG_MAP(struct stream, FLOWSIG_MAX_STREAMS);
	sealer->sink = (struct flowsig_sink){ put_packet, put_control };
	flowsig_parts_init(&sealer->parts, session->announcement, session->announcement_len);
	flowsig_lineup_init(&sealer->lineup, mtu, outlet);
	flowsig_reassembly_init(&sealer->reassembly, link_type);
	sealer->reassembly.completed = on_completed;
	sealer->reassembly.given_up = on_given_up;
	return sealer;
}

void flowsig_sealer_free(struct flowsig_sealer *sealer)
{
	if (!sealer)
		return;
	flowsig_reassembly_flush(&sealer->reassembly);
	flowsig_lineup_uninit(&sealer->lineup);
	for (size_t i = 0; i < sealer->streams.count; i++)
		free((void *)((struct stream *)sealer->streams.items[i])->model.frame.data);
	flowsig_map_uninit(&sealer->streams);
	free(sealer);
}
