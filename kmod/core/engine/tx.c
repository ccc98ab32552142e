// SPDX-License-Identifier: GPL-2.0
/*
 * The way of an outgoing packet: into its stream's open block, which is signed when
 * it is full or its period ends, and then out. Announcements go out ahead of the
 * data that needs them.
 */
#include "../scheme/manifest.h"
#include "tx_control.h"

/* The longest that a packet waits for a key that limits its rate. */
#define MAX_KEY_WAIT NSEC_PER_SEC

void flowsig_tx_init(struct flowsig_tx *tx, u32 number, u64 now)
{
	*tx = (struct flowsig_tx){ .deadline = U64_MAX, .last_packet = now, .sender.stream = number };
	INIT_LIST_HEAD(&tx->open);
	flowsig_pacer_init(&tx->copies);
}

/* For a packet of the open block. */
static void release(struct flowsig_tx_env *env, struct flowsig_tx_packet *packet,
		    enum flowsig_counter verdict)
{
	packet->verdict = verdict;
	list_move_tail(&packet->link, &env->out);
	env->tx->open_count--;
}

static int trailer_len(const struct flowsig_tx_env *env, const struct flowsig_tx_packet *packet,
		       size_t proof_len)
{
	return flowsig_trailer_len(env->policy->trailer == FLOWSIG_TRAILER_PAYLOAD,
				   packet->outgoing.datagram.len, proof_len);
}

static void put_packet(struct flowsig_sink *sink, struct flowsig_outgoing *outgoing,
		       const u8 *proof, size_t len)
{
	struct flowsig_tx_packet *packet = container_of(outgoing, struct flowsig_tx_packet,
							outgoing);
	struct flowsig_tx_env *env = container_of(sink, struct flowsig_tx_env, sink);

	if (len && flowsig_host_append(env, packet, proof, len)) {
		release(env, packet, FLOWSIG_DROPPED);
		return;
	}
	packet->added = len ? trailer_len(env, packet, len) : 0;
	release(env, packet, FLOWSIG_SIGNED);
}

static void put_control(struct flowsig_sink *sink, const u8 *message, size_t len, u64 delay)
{
	flowsig_tx_send_control(container_of(sink, struct flowsig_tx_env, sink), message, len,
				delay);
}

static struct flowsig_batch batch_init(struct flowsig_tx_env *env)
{
	const struct flowsig_tx_packet *template = flowsig_tx_template(env->tx);

	return (struct flowsig_batch){
		.session = env->session ? &env->session->core : NULL,
		.copies = env->policy->copies,
		.now = env->time,
		.clock = env->now.monotonic,
		.block_size = env->tx->block_size,
		.period = env->tx->period,
		.deadline = env->tx->closes_at,
		.room = template ? template->room : U16_MAX,
		.sink = &env->sink,
		.scratch = &env->work->scratch,
	};
}

/* A graph's open block is signed by the session that its packets named, or not at all. */
static void close_former_block(struct flowsig_tx_env *env)
{
	const u8 *owed = flowsig_sender_owes(&env->tx->sender);
	struct flowsig_batch batch;

	if (!owed || (env->session && !memcmp(owed, env->session->core.hash, FLOWSIG_HASH_LEN)))
		return;
	batch = batch_init(env);
	batch.session = env->current_session ? &env->current_session->core : NULL;
	flowsig_sender_close(&env->tx->sender, &batch);
}

/* Links as many packets from the front of the open block as one signature can cover. */
static void batch_fill(struct flowsig_tx_env *env, struct flowsig_batch *batch, unsigned int limit)
{
	struct flowsig_outgoing **tail = &batch->first;
	struct flowsig_tx_packet *packet;

	batch->count = 0;
	list_for_each_entry(packet, &env->tx->open, link) {
		if (batch->count == limit || packet->unsignable)
			break;
		*tail = &packet->outgoing;
		tail = &packet->outgoing.next;
		batch->count++;
	}
	*tail = NULL;
}

static bool has_room_for_proofs(const struct flowsig_tx_env *env, const struct flowsig_batch *batch)
{
	size_t len = batch->session->scheme->proof_len(batch->session, batch->count);
	bool may_fragment = env->policy->oversize == FLOWSIG_OVERSIZE_FRAGMENT;

	for (struct flowsig_outgoing *next = batch->first; next; next = next->next) {
		const struct flowsig_tx_packet *packet =
			container_of(next, struct flowsig_tx_packet, outgoing);
		int added = trailer_len(env, packet, len);

		if (added > packet->most || (added > packet->spare && !may_fragment))
			return false;
	}
	return true;
}

/* The caller has the key. */
static u64 key_delay(const struct flowsig_tx_env *env)
{
	const struct flowsig_session_entry *session = env->session;

	return session->timed ? session->timed->delay(session->core.key, env->time) : 0;
}

static int sign_batch(struct flowsig_tx_env *env, struct flowsig_batch *batch)
{
	const struct flowsig_scheme *scheme = batch->session->scheme;
	struct flowsig_tx *tx = env->tx;
	int err;

	batch_fill(env, batch, flowsig_session_hold(batch->session, tx->block_size));
	if (!batch->count)
		return -EINVAL;
	if (scheme == &flowsig_manifest || !has_room_for_proofs(env, batch)) {
		scheme = &flowsig_manifest;
		batch_fill(env, batch, min_t(unsigned int, batch->count,
					     flowsig_manifest_capacity(batch->session,
								       batch->room)));
	}

	flowsig_key_get(env->session);
	err = key_delay(env) ? -EAGAIN : scheme->sign(&tx->sender, batch);
	if (err == -EAGAIN)
		tx->closes_at = env->now.monotonic + key_delay(env);
	flowsig_key_put(env->session);
	if (err)
		return err;
	tx->beacon_at[0] = env->now.monotonic + FLOWSIG_BEACON_INTERVAL;
	env->counters[FLOWSIG_MANIFESTS] += scheme == &flowsig_manifest;
	return 0;
}

static void release_unsigned(struct flowsig_tx_env *env, unsigned int count)
{
	while (count--)
		release(env, flowsig_tx_first_open(env->tx), FLOWSIG_UNSIGNED);
}

static void wait_for_key(struct flowsig_tx_env *env)
{
	struct flowsig_tx_packet *packet;
	struct flowsig_tx *tx = env->tx;

	tx->rate_limited = true;
	while ((packet = flowsig_tx_first_open(tx)) &&
	       (env->flushing || packet->arrived + MAX_KEY_WAIT < tx->closes_at)) {
		env->overflows++;
		release(env, packet, FLOWSIG_DROPPED);
	}
}

/*
 * A manifest takes the route of its first packet. If that is gone, and the link
 * has come back since, the later packets would leave with nothing to prove them.
 */
static void drop_unroutable(struct flowsig_tx_env *env)
{
	struct flowsig_tx_packet *packet, *next;

	list_for_each_entry_safe(packet, next, &env->tx->open, link)
		if (!flowsig_host_can_leave(env, packet))
			release(env, packet, FLOWSIG_DROPPED);
}

/* What cannot be signed leaves unsigned, in its turn, so that plain receivers stay on air. */
static void close_block(struct flowsig_tx_env *env)
{
	struct flowsig_tx *tx = env->tx;

	tx->rate_limited = false;
	close_former_block(env);
	drop_unroutable(env);
	if (!env->session)
		release_unsigned(env, tx->open_count);
	while (tx->open_count) {
		struct flowsig_batch batch = batch_init(env);
		int err = sign_batch(env, &batch);

		if (err == -EAGAIN) {
			wait_for_key(env);
			break;
		}
		if (err)
			release_unsigned(env, batch.count ?: 1);
	}
}

static void begin(struct flowsig_tx *tx, struct flowsig_tx_env *env, bool flushing)
{
	INIT_LIST_HEAD(&env->out);
	env->overflows = 0;
	env->tx = tx;
	env->flushing = flushing;
	env->sink = (struct flowsig_sink){ .packet = put_packet, .control = put_control };
	env->session = flowsig_session_pick(env->current_session, env->successor, &env->now);
	env->time = env->session ? flowsig_session_signing_time(env->session, &env->now) :
				   env->now.wall;
}

static void end(struct flowsig_tx_env *env)
{
	struct flowsig_tx *tx = env->tx;
	u64 next = min_t(u64, flowsig_pacer_deadline(&tx->copies), flowsig_tx_announce_due(env));

	if (tx->open_count)
		next = min_t(u64, next, tx->closes_at);
	tx->deadline = min_t(u64, next, tx->sender.wake_at ?: U64_MAX);
	env->counters[FLOWSIG_BLOCKS] += tx->sender.blocks;
	tx->sender.blocks = 0;
}

/* Does what is due; in a flush, that is everything. */
static void run(struct flowsig_tx_env *env)
{
	u64 until = env->flushing ? U64_MAX : env->now.monotonic;
	struct flowsig_tx *tx = env->tx;
	struct flowsig_paced *copy;

	if (tx->open_count || !env->flushing)
		flowsig_tx_announce(env, false);
	if (tx->open_count && until >= tx->closes_at)
		close_block(env);
	if (tx->sender.wake_at && until >= tx->sender.wake_at) {
		struct flowsig_batch batch = batch_init(env);

		close_former_block(env);
		if (env->flushing)
			flowsig_sender_finish(&tx->sender, &batch);
		else
			flowsig_sender_wake(&tx->sender, &batch);
	}
	while ((copy = flowsig_pacer_pop(&tx->copies, until)))
		list_add_tail(&container_of(copy, struct flowsig_tx_packet, paced)->link, &env->out);
}

static void gather(struct flowsig_tx_env *env, struct flowsig_tx_packet *packet)
{
	struct flowsig_tx *tx = env->tx;

	if (!tx->open_count) {
		tx->period = env->block_period;
		tx->closes_at = env->now.monotonic + tx->period;
		tx->block_size = env->block_size;
		tx->rate_limited = false;
	}
	packet->arrived = env->now.monotonic;
	list_add_tail(&packet->link, &tx->open);
	tx->open_count++;
	tx->last_packet = env->now.monotonic;
}

static bool block_is_complete(const struct flowsig_tx_env *env)
{
	const struct flowsig_tx *tx = env->tx;

	if (!env->session)
		return true;
	return !tx->rate_limited &&
	       (tx->open_count >= flowsig_session_hold(&env->session->core, tx->block_size) ||
		tx->bytes > FLOWSIG_TX_STREAM_SOFT_BYTES ||
		env->host_bytes > FLOWSIG_TX_HOST_SOFT_BYTES);
}

void flowsig_tx_push(struct flowsig_tx *tx, struct flowsig_tx_env *env,
		     struct flowsig_tx_packet *packet)
{
	bool full;

	begin(tx, env, false);
	/* However late the host's timer is, no packet joins a block after its deadline. */
	if (tx->open_count && env->now.monotonic >= tx->closes_at)
		run(env);
	full = flowsig_tx_is_full(tx, env);
	tx->bytes += packet->size;
	gather(env, packet);
	if (full) {
		env->overflows++;
		release(env, packet, FLOWSIG_DROPPED);
	} else {
		flowsig_tx_announce(env, true);
		if (block_is_complete(env))
			close_block(env);
	}
	end(env);
}

void flowsig_tx_tick(struct flowsig_tx *tx, struct flowsig_tx_env *env)
{
	begin(tx, env, false);
	run(env);
	end(env);
}

void flowsig_tx_flush(struct flowsig_tx *tx, struct flowsig_tx_env *env)
{
	begin(tx, env, true);
	run(env);
	flowsig_tx_drop_template(env);
	end(env);
}
