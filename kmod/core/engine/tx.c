// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The way of an outgoing packet: into its stream's open block, which is signed when
 * it is full or its period ends, and then through the pacer and out. Under
 * FLOWSIG_RELEASE_IMMEDIATE it goes straight out, and only its digest stays.
 * Announcements and manifests pass the pacer by, ahead of the data that needs them.
 */
#include "tx_control.h"

/* The longest that a packet waits for a key that limits its rate. */
#define MAX_KEY_WAIT	NSEC_PER_SEC
/* The blocks' worth of digests that may wait for such a key. */
#define TIMED_LISTS	4
/*
 * The blocks' worth of packets that pacing may hold. They are not charged to their
 * socket, so this is also how far an application can run ahead of a slow link.
 */
#define PACED_BLOCKS	2

void flowsig_tx_init(struct flowsig_tx *tx, u32 number, u64 now)
{
	*tx = (struct flowsig_tx){ .deadline = U64_MAX,
				   .last_packet = now,
				   .sender.stream = number };
	INIT_LIST_HEAD(&tx->open);
	flowsig_timers_init(&tx->copies);
	flowsig_pacer_init(&tx->pacer);
}

/* For a packet of the open block. */
static void release(struct flowsig_tx_env *env, struct flowsig_tx_packet *packet,
		    enum flowsig_counter verdict)
{
	struct flowsig_tx *tx = env->tx;

	packet->verdict = verdict;
	tx->open_count--;
	if (!env->paces || verdict == FLOWSIG_DROPPED) {
		list_move_tail(&packet->link, &env->out);
		return;
	}
	list_del(&packet->link);
	flowsig_pacer_add(&tx->pacer, &packet->paced);
	tx->opened = tx->opened ?: packet->paced.arrived;
}

static unsigned int block_limit(const struct flowsig_tx_env *env)
{
	return flowsig_session_hold(&env->session->core, env->tx->block_size);
}

static bool pacer_is_full(const struct flowsig_tx_env *env)
{
	const struct flowsig_tx *tx = env->tx;

	return !env->paces ||
	       tx->pacer.count - tx->paced_controls + tx->open_count >
		       PACED_BLOCKS * block_limit(env) ||
	       tx->pacer.bytes > FLOWSIG_TX_STREAM_SOFT_BYTES ||
	       env->host_bytes > FLOWSIG_TX_HOST_SOFT_BYTES;
}

/* A block's wait includes its signing, so it is noted in the call after the one that signs. */
static void pace(struct flowsig_tx_env *env)
{
	u64 now = env->now.monotonic;
	struct flowsig_tx *tx = env->tx;
	struct flowsig_paced *paced;

	if (tx->opened) {
		flowsig_pacer_note(&tx->pacer, now - tx->opened, env->block_period, now);
		/* A timed signature does not keep. */
		if (env->session && env->session->timed)
			flowsig_pacer_cut(&tx->pacer, now - tx->opened);
		tx->opened = 0;
	}
	while (tx->pacer.count &&
	       (paced = flowsig_pacer_pop(&tx->pacer, now, pacer_is_full(env)))) {
		struct flowsig_tx_packet *packet = container_of(paced, struct flowsig_tx_packet,
								paced);

		tx->paced_controls -= packet->control;
		list_add_tail(&packet->link, &env->out);
	}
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
	struct flowsig_tx_env *env = container_of(sink, struct flowsig_tx_env, sink);
	struct flowsig_tx *tx = env->tx;
	struct flowsig_tx_packet *packet = flowsig_tx_send_control(env, message, len, delay);

	/*
	 * A seal's copies and carriers keep their places, which spread them against bursts of
	 * loss.
	 */
	if (!packet || delay || !tx->pacer.count ||
	    flowsig_control_kind(message, len) == FLOWSIG_KIND_MANIFEST)
		return;
	list_del(&packet->link);
	packet->paced.arrived = list_last_entry(&tx->pacer.entries, struct flowsig_paced,
						link)->arrived;
	packet->paced.size = packet->size;
	flowsig_pacer_add(&tx->pacer, &packet->paced);
	tx->paced_controls++;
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

/* With no @scheme, the batch is the front of the list of digests. */
static int sign(struct flowsig_tx_env *env, const struct flowsig_scheme *scheme,
		const struct flowsig_batch *batch)
{
	struct flowsig_tx *tx = env->tx;
	int err;

	flowsig_key_get(env->session);
	if (key_delay(env))
		err = -EAGAIN;
	else if (scheme)
		err = scheme->sign(&tx->sender, batch);
	else
		err = flowsig_manifest_send(&tx->sender, batch, &tx->list->ends, tx->list->digests);
	tx->rate_limited = err == -EAGAIN;
	if (tx->rate_limited)
		tx->closes_at = env->now.monotonic + key_delay(env);
	flowsig_key_put(env->session);
	if (err)
		return err;
	tx->beacon_at[0] = env->now.monotonic + FLOWSIG_BEACON_INTERVAL;
	env->counters[FLOWSIG_MANIFESTS] += !scheme || scheme == &flowsig_manifest;
	return 0;
}

static int sign_batch(struct flowsig_tx_env *env, struct flowsig_batch *batch)
{
	const struct flowsig_scheme *scheme = batch->session->scheme;

	batch_fill(env, batch, block_limit(env));
	if (!batch->count)
		return -EINVAL;
	if (scheme == &flowsig_manifest || !has_room_for_proofs(env, batch)) {
		scheme = &flowsig_manifest;
		batch_fill(env, batch, min_t(unsigned int, batch->count,
					     flowsig_manifest_capacity(batch->session,
								       batch->room)));
	}
	return sign(env, scheme, batch);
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

	while ((packet = flowsig_tx_first_open(tx)) &&
	       (env->flushing || packet->paced.arrived + MAX_KEY_WAIT < tx->closes_at)) {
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
	if (tx->open_count)
		flowsig_tx_announce(env, FLOWSIG_AS_DATA_LEAVES);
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

static void use_session(struct flowsig_tx_env *env, struct flowsig_session_entry *session)
{
	env->session = session;
	env->time = session ? flowsig_session_signing_time(session, &env->now) : env->now.wall;
}

/* The salt is drawn only now, when every payload is fixed, so the entries can be short. */
static void close_list(struct flowsig_tx_env *env)
{
	struct flowsig_session_entry *session = env->session;
	struct flowsig_tx_list *list = env->tx->list;
	int err = 0;

	/* A successor that hashes datagrams otherwise has no use for these digests. */
	if (session && flowsig_form_of(&session->core) != list->form)
		use_session(env, env->current_session);
	close_former_block(env);
	while (!err && list->count && env->session &&
	       flowsig_form_of(&env->session->core) == list->form) {
		struct flowsig_batch batch = batch_init(env);

		flowsig_sender_close(&env->tx->sender, &batch);
		batch.count = min_t(unsigned int, list->count,
				    flowsig_manifest_capacity(batch.session, batch.room));
		err = sign(env, NULL, &batch);
		if (!err) {
			list->count -= batch.count;
			memmove(list->digests, list->digests + batch.count,
				list->count * sizeof(*list->digests));
		}
	}
	use_session(env, session);
	if (err == -EAGAIN && !env->flushing)
		return;
	flowsig_free(list);
	env->tx->list = NULL;
}

static bool is_immediate(const struct flowsig_tx_env *env)
{
	return env->policy->release == FLOWSIG_RELEASE_IMMEDIATE && env->session;
}

static void open_list(struct flowsig_tx_env *env, const struct flowsig_tx_packet *packet)
{
	struct flowsig_tx *tx = env->tx;
	unsigned int room;

	tx->block_size = min_t(unsigned int, tx->block_size,
			       flowsig_manifest_capacity(&env->session->core, packet->room));
	room = tx->block_size * (env->session->timed ? TIMED_LISTS : 1);
	tx->list = flowsig_alloc(sizeof(*tx->list) + room * sizeof(*tx->list->digests));
	if (!tx->list)
		return;
	*tx->list = (struct flowsig_tx_list){
		.room = room,
		.form = flowsig_form_of(&env->session->core),
		.ends = packet->outgoing.datagram.ends,
	};
	tx->closes_at = min_t(u64, tx->closes_at,
			      env->now.monotonic + flowsig_immediate_period(env->policy->copies));
	flowsig_tx_renew_template(env);
}

/* For the only packet of the open block. Even the last of a block leaves ahead of the signing. */
static void release_at_once(struct flowsig_tx_env *env, struct flowsig_tx_packet *packet)
{
	struct flowsig_tx *tx = env->tx;
	struct flowsig_tx_list *list;

	flowsig_tx_announce(env, FLOWSIG_AS_DATA_LEAVES);
	if (!tx->list)
		open_list(env, packet);
	list = tx->list;
	if (!list || list->count == list->room || packet->unsignable) {
		release(env, packet, FLOWSIG_UNSIGNED);
		return;
	}
	flowsig_datagram_digest(list->digests[list->count++], &packet->outgoing.datagram,
				list->form);
	release(env, packet, FLOWSIG_SIGNED);
	if (list->count >= tx->block_size && !tx->rate_limited)
		tx->closes_at = env->now.monotonic;
}

static void begin(struct flowsig_tx *tx, struct flowsig_tx_env *env, bool flushing)
{
	INIT_LIST_HEAD(&env->out);
	env->overflows = 0;
	env->tx = tx;
	env->flushing = flushing;
	env->sink = (struct flowsig_sink){ .packet = put_packet, .control = put_control };
	use_session(env, flowsig_session_pick(env->current_session, env->successor, &env->now));
	env->paces = env->policy->release == FLOWSIG_RELEASE_PACED && env->session && !flushing &&
		     flowsig_session_hold(&env->session->core, env->block_size) > 1;
	pace(env);
}

static void end(struct flowsig_tx_env *env)
{
	struct flowsig_tx *tx = env->tx;
	u64 next = min_t(u64, flowsig_timers_deadline(&tx->copies), flowsig_tx_announce_due(env));

	if (tx->open_count || tx->list)
		next = min_t(u64, next, tx->closes_at);
	next = min_t(u64, next,
		     tx->opened ? env->now.monotonic : flowsig_pacer_deadline(&tx->pacer));
	tx->deadline = min_t(u64, next, tx->sender.wake_at ?: U64_MAX);
	env->counters[FLOWSIG_BLOCKS] += tx->sender.blocks;
	tx->sender.blocks = 0;
}

/* Signs what is due by @until. U64_MAX means all that the session owes. */
static void sign_due(struct flowsig_tx_env *env, u64 until)
{
	struct flowsig_tx *tx = env->tx;

	if (tx->list && until >= tx->closes_at)
		close_list(env);
	if (tx->open_count && until >= tx->closes_at)
		close_block(env);
	if (tx->sender.wake_at && until >= tx->sender.wake_at) {
		struct flowsig_batch batch = batch_init(env);

		close_former_block(env);
		if (until == U64_MAX)
			flowsig_sender_finish(&tx->sender, &batch);
		else
			flowsig_sender_wake(&tx->sender, &batch);
	}
}

/* Does what is due; in a flush, that is everything. */
static void run(struct flowsig_tx_env *env)
{
	u64 until = env->flushing ? U64_MAX : env->now.monotonic;
	struct flowsig_timer *copy;

	if (!env->flushing)
		flowsig_tx_announce(env, FLOWSIG_AS_TIME_PASSES);
	sign_due(env, until);
	while ((copy = flowsig_timers_pop(&env->tx->copies, until)))
		list_add_tail(&container_of(copy, struct flowsig_tx_packet, timer)->link,
			      &env->out);
}

static void gather(struct flowsig_tx_env *env, struct flowsig_tx_packet *packet)
{
	struct flowsig_tx *tx = env->tx;

	if (!tx->open_count && !tx->list) {
		tx->period = env->block_period;
		tx->closes_at = env->now.monotonic + tx->period;
		tx->block_size = env->block_size;
		tx->rate_limited = false;
	}
	packet->paced.arrived = env->now.monotonic;
	packet->paced.size = packet->size;
	list_add_tail(&packet->link, &tx->open);
	tx->open_count++;
	tx->list_credit += packet->outgoing.datagram.len;
	tx->last_packet = env->now.monotonic;
}

static bool block_is_complete(const struct flowsig_tx_env *env)
{
	const struct flowsig_tx *tx = env->tx;

	if (!env->session)
		return true;
	return !tx->rate_limited &&
	       (tx->open_count >= block_limit(env) ||
		tx->bytes - tx->pacer.bytes > FLOWSIG_TX_STREAM_SOFT_BYTES ||
		env->host_bytes > FLOWSIG_TX_HOST_SOFT_BYTES);
}

static bool may_hurry(struct flowsig_tx_env *env)
{
	const u64 cost = NSEC_PER_SEC / FLOWSIG_TX_URGENT_PER_SECOND;

	return !env->tx->rate_limited &&
	       flowsig_rate_take(&env->tx->urgent_clock, env->now.monotonic, cost,
				 cost * FLOWSIG_TX_URGENT_BURST);
}

static void take(struct flowsig_tx_env *env, struct flowsig_tx_packet *packet)
{
	flowsig_tx_announce(env, FLOWSIG_AS_DATA_COMES);
	if (is_immediate(env) && env->tx->open_count == 1) {
		release_at_once(env, packet);
	} else if (packet->urgent && may_hurry(env)) {
		/* It overtakes nothing, so all that is ahead of it leaves now too. */
		env->paces = false;
		pace(env);
		close_block(env);
	} else if (block_is_complete(env) || (is_immediate(env) && !env->tx->rate_limited)) {
		close_block(env);
	}
}

void flowsig_tx_push(struct flowsig_tx *tx, struct flowsig_tx_env *env,
		     struct flowsig_tx_packet *packet)
{
	bool full;

	begin(tx, env, false);
	if (tx->list && !is_immediate(env))
		close_list(env);
	/* However late the host's timer is, no packet joins a block after its deadline. */
	if ((tx->open_count || tx->list) && env->now.monotonic >= tx->closes_at)
		run(env);
	full = flowsig_tx_is_full(tx, env);
	tx->bytes += packet->size;
	gather(env, packet);
	if (full) {
		env->overflows++;
		release(env, packet, FLOWSIG_DROPPED);
	} else {
		take(env, packet);
	}
	end(env);
}

void flowsig_tx_tick(struct flowsig_tx *tx, struct flowsig_tx_env *env)
{
	begin(tx, env, false);
	run(env);
	end(env);
}

void flowsig_tx_hand_over(struct flowsig_tx *tx, struct flowsig_tx_env *env)
{
	begin(tx, env, false);
	sign_due(env, U64_MAX);
	end(env);
}

void flowsig_tx_flush(struct flowsig_tx *tx, struct flowsig_tx_env *env)
{
	begin(tx, env, true);
	run(env);
	flowsig_tx_drop_template(env);
	end(env);
}
