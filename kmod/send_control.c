// SPDX-License-Identifier: GPL-2.0
/*
 * What a stream sends about its sessions: announcements, the daemon's bulletins,
 * and a timed key's beacons and digest lists. They go on for a while after the
 * last packet, with the headers and route of the stream's model.
 */
#include "send.h"

/* A new session is announced at gaps that double from this, in case the first is lost. */
#define FIRST_ANNOUNCE_GAP	(10 * NSEC_PER_MSEC)
/* As long as a receiver may be holding the last packet. */
#define LINGER			NSEC_PER_SEC
/* A receiver that is kept in step verifies the first packet after a silence at once. */
#define TIMED_LINGER		(600ULL * NSEC_PER_SEC)
#define MAX_BEACON		(FLOWSIG_BODY_AT + FLOWSIG_MAX_BEACON)

static void send(struct flowsig_visit *v, const u8 *message, size_t len)
{
	v->sink.control(&v->sink, message, len, 0);
}

void flowsig_send_control_stop(struct flowsig_visit *v)
{
	if (v->stream->model)
		flowsig_held_drop(v->fn, v->stream->model);
	v->stream->model = NULL;
}

static struct flowsig_net_session *successor_of(const struct flowsig_visit *v)
{
	struct flowsig_net_session *successor = rcu_dereference(v->flow->successor);

	return successor && successor->serial > v->session->serial ? successor : NULL;
}

/* Packets come with their own headers, so the timer announces only if none has come in time. */
static u64 announce_grace(const struct flowsig_send_stream *stream)
{
	return stream->announce_gap / 8;
}

static void list(struct flowsig_visit *v, const u8 *message, size_t len)
{
	flowsig_digests_add(&flowsig_workspace()->digests, flowsig_control_digest(message, len));
}

/* Gives the announcement, whole or in parts, to send() or to list(). */
static void put_announcement(struct flowsig_visit *v, const struct flowsig_net_session *session,
			     void (*put)(struct flowsig_visit *v, const u8 *message, size_t len))
{
	const struct flowsig_held *model = flowsig_send_model(v->stream);
	u8 *part = flowsig_workspace()->packet;

	if (flowsig_announcement_goes_whole(session->announcement_len,
					    flowsig_packet_payload_room(&model->packet))) {
		put(v, session->announcement, session->announcement_len);
		return;
	}
	for (unsigned int i = 0; i < flowsig_parts_count(&session->parts); i++)
		put(v, part, flowsig_part_write(part, &session->parts, session->announcement, i));
}

static void announce(struct flowsig_visit *v, const struct flowsig_net_session *successor, u64 grace)
{
	u64 interval = (u64)v->policy->announce_interval_us * NSEC_PER_USEC;
	struct flowsig_send_stream *stream = v->stream;
	u64 newest = (successor ?: v->session)->serial;

	if (newest != stream->announced)
		stream->announce_gap = FIRST_ANNOUNCE_GAP;
	else if (stream->model && v->monotonic < stream->announce_at + grace)
		return;
	stream->announced = newest;
	stream->announce_gap = min(stream->announce_gap, interval);
	stream->announce_at = v->monotonic + stream->announce_gap;
	stream->announce_gap *= 2;

	put_announcement(v, v->session, send);
	if (successor)
		put_announcement(v, successor, send);
	if (stream->open_count) {
		flowsig_send_control_stop(v);
		stream->model = flowsig_held_control(v->fn, first_held(&stream->open), 0, "", 0,
						     false);
	}
}

static const struct flowsig_bulletin *bulletin_of(const struct flowsig_net_session *session)
{
	return session ? rcu_dereference(session->bulletin) : NULL;
}

static u64 piece_due(const struct flowsig_bulletin *bulletin,
		     const struct flowsig_bulletin_place *place)
{
	if (!bulletin || (place->serial == bulletin->serial && place->sent == bulletin->count))
		return U64_MAX;
	return place->due;
}

/* Returns its length, or 0 if there is none. */
static size_t beacon_write(u8 message[MAX_BEACON], struct flowsig_net_session *session)
{
	const struct flowsig_timed *timed = flowsig_session_timed(session);
	u64 now = flowsig_clock_signing(session, ktime_get_real_ns());
	size_t len;
	u8 *body;

	if (!timed)
		return 0;
	body = flowsig_control_write(message, FLOWSIG_KIND_BEACON, session->core.hash);
	flowsig_session_lock(session);
	len = timed->beacon(session->core.key, body, now);
	flowsig_session_unlock(session);
	return len ? FLOWSIG_BODY_AT + len : 0;
}

static bool has_spare(struct flowsig_visit *v)
{
	const struct flowsig_timed *timed = flowsig_session_timed(v->session);
	bool spare;

	flowsig_session_lock(v->session);
	spare = timed && timed->has_spare(v->session->core.key, v->now);
	flowsig_session_unlock(v->session);
	return spare;
}

/*
 * Lists the next pieces, and with those of a @successor all else that it needs to
 * take over. Data comes first: with no epoch to spare, the next piece tries again.
 */
static void send_digests(struct flowsig_visit *v, const struct flowsig_bulletin *bulletin,
			 struct flowsig_bulletin_place *place, struct flowsig_net_session *successor)
{
	struct flowsig_workspace *workspace = flowsig_workspace();
	struct flowsig_digests *digests = &workspace->digests;
	unsigned int end = place->sent;
	size_t beacon_len = 0;
	u8 beacon[MAX_BEACON];
	int len;

	if (place->sent < place->listed || !has_spare(v))
		return;
	digests->count = 0;
	if (successor) {
		put_announcement(v, successor, list);
		beacon_len = beacon_write(beacon, successor);
	}
	if (beacon_len)
		list(v, beacon, beacon_len);
	while (end < bulletin->count && flowsig_digests_add(digests, bulletin->digests[end]))
		end++;

	flowsig_session_lock(v->session);
	len = flowsig_digests_sign(digests, &v->session->core, v->now, &workspace->scratch.signature);
	flowsig_session_unlock(v->session);
	if (len < 0)
		return;
	place->listed = end;
	send(v, digests->message, len);
	if (successor)
		put_announcement(v, successor, send);
	if (beacon_len)
		send(v, beacon, beacon_len);
}

/* @successor is the bulletin's session, unless that is the present one. */
static void send_piece(struct flowsig_visit *v, const struct flowsig_bulletin *bulletin,
		       struct flowsig_bulletin_place *place, struct flowsig_net_session *successor)
{
	if (v->monotonic < piece_due(bulletin, place))
		return;
	if (place->serial != bulletin->serial) {
		/* Nobody is in step with a stream that has only now begun. */
		place->listed = place->serial || successor ? 0 : bulletin->count;
		place->serial = bulletin->serial;
		place->sent = 0;
	}
	send_digests(v, bulletin, place, successor);
	send(v, bulletin->messages + place->sent++ * bulletin->len, bulletin->len);
	place->due = v->monotonic + bulletin->gap;
}

static void send_pieces(struct flowsig_visit *v, struct flowsig_net_session *successor)
{
	const struct flowsig_bulletin *own = bulletin_of(v->session);
	struct flowsig_bulletin_place *places = v->stream->places;

	/* A successor that has taken over carries on from where it was. */
	if (own && places[1].serial == own->serial)
		swap(places[0], places[1]);
	send_piece(v, own, &places[0], NULL);
	send_piece(v, bulletin_of(successor), &places[1], successor);
}

static void send_beacon(struct flowsig_visit *v, struct flowsig_net_session *session)
{
	u8 message[MAX_BEACON];
	size_t len = beacon_write(message, session);

	if (len)
		send(v, message, len);
}

static u64 beacon_due(const struct flowsig_net_session *session, u64 at)
{
	return session && flowsig_session_timed(session) ? at : U64_MAX;
}

/* A successor is idle too, and its first packet should not need a long walk. */
static void send_beacons(struct flowsig_visit *v, struct flowsig_net_session *successor)
{
	struct flowsig_send_stream *stream = v->stream;

	if (v->monotonic >= beacon_due(v->session, stream->beacon_at)) {
		stream->beacon_at = v->monotonic + FLOWSIG_BEACON_INTERVAL;
		send_beacon(v, v->session);
	}
	if (v->monotonic >= beacon_due(successor, stream->successor_beacon_at)) {
		stream->successor_beacon_at = v->monotonic + FLOWSIG_BEACON_INTERVAL;
		send_beacon(v, successor);
	}
}

static u64 quiet_at(const struct flowsig_visit *v)
{
	bool timed = v->session && flowsig_session_timed(v->session);

	/* A seal may still need the model, and will have the timer run. */
	if (v->stream->sender.wake_at)
		return U64_MAX;
	return v->stream->last_packet + (timed ? TIMED_LINGER : LINGER);
}

void flowsig_send_control(struct flowsig_visit *v, bool with_packet)
{
	struct flowsig_send_stream *stream = v->stream;
	struct flowsig_net_session *successor;

	if (!with_packet && stream->model &&
	    (v->monotonic >= quiet_at(v) || !flowsig_held_has_route(v->fn, stream->model)))
		flowsig_send_control_stop(v);
	if (!v->session || !flowsig_send_model(stream))
		return;
	successor = successor_of(v);
	announce(v, successor, with_packet ? 0 : announce_grace(stream));
	send_pieces(v, successor);
	if (!with_packet)
		send_beacons(v, successor);
}

u64 flowsig_send_control_due(const struct flowsig_visit *v)
{
	const struct flowsig_send_stream *stream = v->stream;
	const struct flowsig_net_session *successor;
	u64 due;

	if (!stream->model)
		return U64_MAX;
	if (!v->session)
		return quiet_at(v);
	due = min3(quiet_at(v), stream->announce_at + announce_grace(stream),
		   piece_due(bulletin_of(v->session), &stream->places[0]));
	successor = successor_of(v);
	due = min(due, piece_due(bulletin_of(successor), &stream->places[1]));
	return min3(due, beacon_due(v->session, stream->beacon_at),
		    beacon_due(successor, stream->successor_beacon_at));
}
