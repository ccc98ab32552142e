// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * What a stream sends about its sessions: announcements, the host's control batches,
 * credentials, and a timed key's beacons and digest lists. They go on for a while
 * after the last packet, with the headers of a template.
 */
#include "tx_control.h"

/* A new session is announced at gaps that double from this, in case the first is lost. */
#define FIRST_ANNOUNCE_GAP	(10 * NSEC_PER_MSEC)
/* As long as a receiver may be holding the last packet. */
#define LINGER			NSEC_PER_SEC
/* A receiver that is kept in step verifies the first packet after a silence at once. */
#define TIMED_LINGER		(600ULL * NSEC_PER_SEC)
/* Enough for the shortest interval, while the longest block is paced. */
#define MAX_CREDIT		128
/* Revocation lists add one part in this many to a stream's payload, after a start on credit. */
#define LIST_PARTS		20
#define MAX_LIST_CREDIT		(2 * FLOWSIG_MAX_PIECE * LIST_PARTS)
#define LIST_GAP		(10 * NSEC_PER_MSEC)
#define LIST_PAUSE		NSEC_PER_SEC
#define MAX_BEACON		(FLOWSIG_BODY_AT + FLOWSIG_MAX_BEACON)

static struct flowsig_tx_packet *control_new(struct flowsig_tx_env *env, const u8 *message,
					     size_t len, bool alongside)
{
	const struct flowsig_tx_packet *like = flowsig_tx_template(env->tx);
	struct flowsig_tx_packet *packet;

	if (!like || flowsig_tx_is_full(env->tx, env))
		return NULL;
	packet = flowsig_host_control(env, like, message, len, alongside);
	if (!packet)
		return NULL;
	packet->control = true;
	packet->room = like->room;
	env->tx->bytes += packet->size;
	return packet;
}

struct flowsig_tx_packet *flowsig_tx_send_control(struct flowsig_tx_env *env, const u8 *message,
						  size_t len, u64 delay)
{
	struct flowsig_tx_packet *packet = control_new(env, message, len, !delay);

	if (!packet)
		return NULL;
	if (delay)
		flowsig_timers_add(&env->tx->copies, &packet->timer, env->now.monotonic + delay);
	else
		list_add_tail(&packet->link, &env->out);
	return packet;
}

void flowsig_tx_drop_template(struct flowsig_tx_env *env)
{
	struct flowsig_tx_packet *template = env->tx->template;

	if (!template)
		return;
	template->verdict = FLOWSIG_DROPPED;
	list_add_tail(&template->link, &env->out);
	env->tx->template = NULL;
}

void flowsig_tx_renew_template(struct flowsig_tx_env *env)
{
	flowsig_tx_drop_template(env);
	env->tx->template = control_new(env, (const u8 *)"", 0, false);
}

static void send_now(struct flowsig_tx_env *env, const u8 *message, size_t len)
{
	flowsig_tx_send_control(env, message, len, 0);
}

static void add_digest(struct flowsig_tx_env *env, const u8 *message, size_t len)
{
	flowsig_digests_add(&env->work->digests, flowsig_control_digest(message, len));
}

/* One that has yet to take over, or NULL. */
static struct flowsig_session_entry *successor_of(const struct flowsig_tx_env *env)
{
	return env->successor &&
	       env->successor->serial > env->session->serial ? env->successor : NULL;
}

/* Packets come with their own headers, so time announces only if none has come in time. */
static u64 announce_grace(const struct flowsig_tx *tx)
{
	return tx->announce_gap / 8;
}

/* Gives the announcement, in parts if it would not cross every path, to @put. */
static void put_announcement(struct flowsig_tx_env *env,
			     const struct flowsig_session_entry *session,
			     void (*put)(struct flowsig_tx_env *env, const u8 *message, size_t len))
{
	u8 *part = env->work->packet;

	if (session->announcement_len <= FLOWSIG_MAX_PIECE) {
		put(env, session->announcement, session->announcement_len);
		return;
	}
	for (unsigned int i = 0; i < flowsig_parts_count(&session->parts); i++)
		put(env, part, flowsig_part_write(part, &session->parts, session->announcement, i));
}

/*
 * A stream needs no more announcements than it has packets, since a receiver needs
 * none until it has a packet. That of a timed key must be in step by then.
 */
static bool may_announce(const struct flowsig_tx_env *env)
{
	return env->tx->announce_credit > 0 || env->session->timed;
}

/*
 * A new session is announced as early as can be. A repeat goes as data leaves, so
 * that whoever joins in time for a slow stream's packet also gets its announcement.
 */
static bool is_due(const struct flowsig_tx_env *env, enum flowsig_occasion occasion, bool is_new)
{
	const struct flowsig_tx *tx = env->tx;
	u64 grace = occasion == FLOWSIG_AS_TIME_PASSES ? announce_grace(tx) : 0;

	if (occasion == FLOWSIG_AS_DATA_COMES && !env->session->timed)
		return is_new;
	return may_announce(env) &&
	       (is_new || !tx->template || env->now.monotonic >= tx->announce_at + grace);
}

static void send_certificates(struct flowsig_tx_env *env)
{
	size_t at = 0, len;

	while (env->credentials && at < env->credentials->lists_at) {
		const u8 *message = flowsig_credentials_next(env->credentials, &at, &len);

		send_now(env, message, len);
	}
}

/* Sends the next message of the revocation lists, if data has paid for it. */
static void send_list(struct flowsig_tx_env *env)
{
	const struct flowsig_credentials *credentials = env->credentials;
	struct flowsig_tx *tx = env->tx;
	const u8 *message;
	size_t at, len;

	if (!credentials || credentials->lists_at == credentials->len)
		return;
	if (memcmp(tx->lists, credentials->name, sizeof(tx->lists))) {
		memcpy(tx->lists, credentials->name, sizeof(tx->lists));
		tx->list_at = 0;
		tx->list_due = 0;
		tx->list_credit = MAX_LIST_CREDIT;
	}
	tx->list_credit = min_t(u64, tx->list_credit, MAX_LIST_CREDIT);
	at = credentials->lists_at + tx->list_at;
	message = flowsig_credentials_next(credentials, &at, &len);
	if (env->now.monotonic < tx->list_due || tx->list_credit < len * LIST_PARTS)
		return;
	send_now(env, message, len);
	tx->list_credit -= len * LIST_PARTS;
	tx->list_at = at == credentials->len ? 0 : at - credentials->lists_at;
	tx->list_due = env->now.monotonic + (tx->list_at ? LIST_GAP : LIST_PAUSE);
}

static void announce(struct flowsig_tx_env *env, const struct flowsig_session_entry *successor,
		     enum flowsig_occasion occasion)
{
	u64 newest = (successor ?: env->session)->serial;
	struct flowsig_tx *tx = env->tx;

	if (occasion == FLOWSIG_AS_DATA_LEAVES)
		tx->announce_credit = min_t(int, tx->announce_credit + tx->open_count, MAX_CREDIT);
	if (!is_due(env, occasion, newest != tx->announced))
		return;
	if (newest != tx->announced)
		tx->announce_gap = FIRST_ANNOUNCE_GAP;
	tx->announce_credit = max_t(int, tx->announce_credit - 1, -1);
	tx->announced = newest;
	tx->announce_gap = min_t(u64, tx->announce_gap, env->policy->announce_interval);
	tx->announce_at = env->now.monotonic + tx->announce_gap;
	tx->announce_gap *= 2;

	send_certificates(env);
	put_announcement(env, env->session, send_now);
	if (successor)
		put_announcement(env, successor, send_now);
	if (tx->open_count)
		flowsig_tx_renew_template(env);
}

static const struct flowsig_control_batch *batch_of(const struct flowsig_session_entry *session)
{
	return session ? READ_ONCE(session->batch) : NULL;
}

static u64 piece_due(const struct flowsig_control_batch *batch,
		     const struct flowsig_batch_place *place)
{
	if (!batch || (place->serial == batch->serial && place->sent == batch->count))
		return U64_MAX;
	return place->due;
}

/* Returns its length, or 0 if there is none. */
static size_t beacon_write(u8 message[MAX_BEACON], const struct flowsig_tx_env *env,
			   struct flowsig_session_entry *session)
{
	u8 *body = flowsig_control_write(message, FLOWSIG_KIND_BEACON, session->core.hash);
	size_t len;

	if (!session->timed)
		return 0;
	flowsig_key_get(session);
	len = session->timed->beacon(session->core.key, body,
				     flowsig_session_signing_time(session, &env->now));
	flowsig_key_put(session);
	return len ? FLOWSIG_BODY_AT + len : 0;
}

static bool has_spare(struct flowsig_tx_env *env)
{
	struct flowsig_session_entry *session = env->session;
	bool spare;

	flowsig_key_get(session);
	spare = session->timed && session->timed->has_spare(session->core.key, env->time);
	flowsig_key_put(session);
	return spare;
}

/*
 * Lists the next pieces, and with those of a @successor all else that it needs to
 * take over. Data comes first: with no epoch to spare, the next piece tries again.
 */
static void send_digests(struct flowsig_tx_env *env, const struct flowsig_control_batch *batch,
			 struct flowsig_batch_place *place, struct flowsig_session_entry *successor)
{
	struct flowsig_digests *digests = &env->work->digests;
	unsigned int end = place->sent;
	size_t beacon_len = 0;
	u8 beacon[MAX_BEACON];
	int len;

	if (place->sent < place->listed || !has_spare(env))
		return;
	digests->count = 0;
	if (successor) {
		put_announcement(env, successor, add_digest);
		beacon_len = beacon_write(beacon, env, successor);
	}
	if (beacon_len)
		add_digest(env, beacon, beacon_len);
	while (end < batch->count && flowsig_digests_add(digests, batch->digests[end]))
		end++;

	flowsig_key_get(env->session);
	len = flowsig_digests_sign(digests, &env->session->core, env->time,
				   &env->work->scratch.signature);
	flowsig_key_put(env->session);
	if (len < 0)
		return;
	place->listed = end;
	send_now(env, digests->message, len);
	if (successor)
		put_announcement(env, successor, send_now);
	if (beacon_len)
		send_now(env, beacon, beacon_len);
}

/* @successor is the batch's session, unless that is the one that signs. */
static void send_piece(struct flowsig_tx_env *env, const struct flowsig_control_batch *batch,
		       struct flowsig_batch_place *place, struct flowsig_session_entry *successor)
{
	if (env->now.monotonic < piece_due(batch, place))
		return;
	if (place->serial != batch->serial) {
		/* Nobody is in step with a stream that has only now begun. */
		place->listed = place->serial || successor ? 0 : batch->count;
		place->serial = batch->serial;
		place->sent = 0;
	}
	send_digests(env, batch, place, successor);
	send_now(env, batch->messages + place->sent++ * batch->len, batch->len);
	place->due = env->now.monotonic + batch->gap;
}

static void send_pieces(struct flowsig_tx_env *env, struct flowsig_session_entry *successor)
{
	const struct flowsig_control_batch *own = batch_of(env->session);
	struct flowsig_batch_place *places = env->tx->places;

	/* A successor that has taken over carries on from where it was. */
	if (own && places[1].serial == own->serial)
		swap(places[0], places[1]);
	send_piece(env, own, &places[0], NULL);
	send_piece(env, batch_of(successor), &places[1], successor);
}

static u64 beacon_due(const struct flowsig_session_entry *session, u64 at)
{
	return session && session->timed ? at : U64_MAX;
}

static void send_beacon(struct flowsig_tx_env *env, struct flowsig_session_entry *session, u64 *at)
{
	u8 message[MAX_BEACON];
	size_t len;

	if (env->now.monotonic < beacon_due(session, *at))
		return;
	*at = env->now.monotonic + FLOWSIG_BEACON_INTERVAL;
	len = beacon_write(message, env, session);
	if (len)
		send_now(env, message, len);
}

static u64 quiet_at(const struct flowsig_tx_env *env)
{
	/* A seal may still need the template, and has a deadline of its own. */
	if (env->tx->sender.wake_at)
		return U64_MAX;
	return env->tx->last_packet + (env->session && env->session->timed ? TIMED_LINGER : LINGER);
}

void flowsig_tx_announce(struct flowsig_tx_env *env, enum flowsig_occasion occasion)
{
	bool with_packet = occasion != FLOWSIG_AS_TIME_PASSES;
	struct flowsig_session_entry *successor;
	struct flowsig_tx *tx = env->tx;

	if (!with_packet && !env->policy->idle_announcements)
		return;
	if (!with_packet && tx->template &&
	    (env->now.monotonic >= quiet_at(env) || !flowsig_host_can_leave(env, tx->template)))
		flowsig_tx_drop_template(env);
	if (!env->session || !flowsig_tx_template(tx))
		return;
	successor = successor_of(env);
	announce(env, successor, occasion);
	send_pieces(env, successor);
	send_list(env);
	if (with_packet)
		return;
	send_beacon(env, env->session, &tx->beacon_at[0]);
	/* A successor is idle too, and its first packet should not need a long walk. */
	send_beacon(env, successor, &tx->beacon_at[1]);
}

u64 flowsig_tx_announce_due(const struct flowsig_tx_env *env)
{
	const struct flowsig_session_entry *session = env->session;
	const struct flowsig_tx *tx = env->tx;
	u64 due;

	if (!tx->template || !env->policy->idle_announcements)
		return U64_MAX;
	if (!session)
		return quiet_at(env);
	due = quiet_at(env);
	if (may_announce(env))
		due = min_t(u64, due, tx->announce_at + announce_grace(tx));
	for (unsigned int i = 0; i < 2 && session; i++, session = successor_of(env)) {
		due = min_t(u64, due, piece_due(batch_of(session), &tx->places[i]));
		due = min_t(u64, due, beacon_due(session, tx->beacon_at[i]));
	}
	return due;
}
