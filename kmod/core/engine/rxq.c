// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A held packet is in one of three places:
 *
 * waiting	Packets that were verified and are pending. They block nothing, and
 *		when there is no room they give way.
 * queue	Packets to be verified in turn. Waiting packets move to the front of
 *		it when what they lacked arrives, and new arrivals join the back
 *		until it is empty.
 * pacers	Verified packets that wait for their time. They block only their path.
 *
 * Every arrival that joins the queue also takes at least one packet off it, so a
 * flood cannot make it grow. The exception is a short pause, when a block would
 * overtake one whose manifest was lost and is about to be repeated. Only a verified
 * block can start one. The queue never drops a packet that it has not looked at.
 *
 * A packet that waits for later ones is also in the pending index, which says when.
 */
#include "../scheme/manifest.h"
#include "rxq.h"

#define EXPIRY_STEP	(50 * NSEC_PER_MSEC)
#define PAUSE		(FLOWSIG_MAX_COPIES * FLOWSIG_MANIFEST_SPACING)
#define VICTIM_SEARCH	256
/*
 * Packets that one call verifies, so that a backlog leaves the application time to read.
 * Between two such runs only an arrival adds any: a look, and one after its wait.
 */
#define RUN_ATTEMPTS	16
#define ARRIVAL_ATTEMPTS 2
/* Runs are this far apart while the pacers have enough to go on with. */
#define LONGEST_RUN_GAP	(8 * NSEC_PER_MSEC)
/*
 * Other CPUs can add to a queue for ever. After this many pops, a call leaves the rest to a tick.
 */
#define MAX_POPS	256
/* When its block is signed, and when the next is, by which time all its links are known. */
#define SECOND_LOOKS	2

const struct flowsig_rx_limits flowsig_live_limits = {
	.session_wait	= NSEC_PER_SEC,
	.manifest_wait	= 250 * NSEC_PER_MSEC,
	.waits_end_early = true,
	.manifest_tries	= FLOWSIG_MANIFEST_TRIES,
	.own_bytes	= 256 << 10,
	.max_bytes	= 8 << 20,
	.shared_bytes	= 64 << 20,
	.ordered	= true,
};

void flowsig_rxq_init(struct flowsig_rxq *q, atomic64_t *all_bytes)
{
	memset(q, 0, sizeof(*q));
	INIT_LIST_HEAD(&q->waiting);
	INIT_LIST_HEAD(&q->queue);
	INIT_LIST_HEAD(&q->pacers.paths);
	flowsig_pending_init(&q->pending);
	q->all_bytes = all_bytes;
}

static struct flowsig_rx_packet *first_of(struct list_head *list)
{
	return list_first_entry_or_null(list, struct flowsig_rx_packet, link);
}

static u16 port_of(const struct flowsig_rx_packet *packet)
{
	return get_unaligned_be16(packet->datagram.ends.port);
}

static void account(struct flowsig_rxq *q, long bytes)
{
	q->bytes += bytes;
	atomic64_add_return(bytes, q->all_bytes);
}

static bool is_over(const struct flowsig_rxq *q, const struct flowsig_rx_limits *limits, int times)
{
	return q->bytes > times * limits->max_bytes ||
	       (q->bytes > times * limits->own_bytes &&
		atomic64_read(q->all_bytes) > times * limits->shared_bytes);
}

/* The place of the last manifest on @path, or else of the oldest. */
static struct flowsig_refused_path *place_of(struct flowsig_rxq *q, const struct flowsig_path *path)
{
	struct flowsig_refused_path *refused, *oldest = q->refused;

	for (refused = q->refused; refused < q->refused + FLOWSIG_REFUSED_PATHS; refused++) {
		if (!memcmp(&refused->path, path, sizeof(*path)))
			return refused;
		if (refused->due < oldest->due)
			oldest = refused;
	}
	return oldest;
}

/* Remembers what became of a manifest. */
static void note_manifest(struct flowsig_rxq *q, const struct flowsig_rx_env *env,
			  const struct flowsig_rx_packet *packet)
{
	const struct flowsig_result *result = &packet->result;
	struct flowsig_refused_path note = {
		.due = packet->arrival.monotonic + env->limits->session_wait,
		.waits = packet->wait.for_session,
		.verdict = result->verdict,
		.refusal = result->refusal,
	}, *last;
	u16 port;

	if (packet->policy || result->header.kind != FLOWSIG_KIND_MANIFEST ||
	    !flowsig_manifest_port(&port, packet->datagram.payload, packet->datagram.len))
		return;
	note.path = flowsig_path_of(packet, port, false);
	last = place_of(q, &note.path);
	/*
	 * Anyone can make a forged, malformed or repeated one, so that says nothing of the
	 * sender.
	 */
	if (note.refusal || note.verdict == FLOWSIG_UNKNOWN_SESSION ||
	    note.verdict == FLOWSIG_UNVERIFIABLE || note.verdict == FLOWSIG_STALE)
		*last = note;
	else if (!memcmp(&last->path, &note.path, sizeof(note.path)) &&
		 (last->waits ? last->due == note.due : note.verdict == FLOWSIG_VERIFIED))
		last->due = 0;
}

/* The manifest on a packet's path that counts until after @time, or NULL. */
static const struct flowsig_refused_path *refusal_of(const struct flowsig_rxq *q,
						     const struct flowsig_rx_packet *packet,
						     u64 time)
{
	struct flowsig_path path = flowsig_path_of(packet, port_of(packet), false);

	for (unsigned int i = 0; i < FLOWSIG_REFUSED_PATHS; i++) {
		const struct flowsig_refused_path *refused = &q->refused[i];

		if (refused->due <= time)
			continue;
		/* Behind a relay, only the group is the same. */
		if (!memcmp(&refused->path, &path, sizeof(path)) ||
		    (refused->waits && flowsig_wait_is_hashed(&packet->wait, true) &&
		     !memcmp(refused->path.group, path.group, sizeof(path.group))))
			return refused;
	}
	return NULL;
}

/* Gives a packet that has no proof the verdict of its path's manifest, if that was refused. */
static void explain(const struct flowsig_rxq *q, struct flowsig_rx_packet *packet, bool final)
{
	const struct flowsig_refused_path *refused = refusal_of(q, packet,
								packet->arrival.monotonic);
	struct flowsig_result *result = &packet->result;

	if (result->verdict != FLOWSIG_UNSIGNED || !refused || (refused->waits && !final))
		return;
	result->verdict = refused->verdict;
	result->refusal = refused->refusal;
	result->has_proof = true;
}

static enum flowsig_counter verify(struct flowsig_rxq *q, struct flowsig_rx_env *env,
				   struct flowsig_rx_packet *packet)
{
	enum flowsig_counter verdict = flowsig_verify(env, packet, &q->pending);

	note_manifest(q, env, packet);
	if (verdict == FLOWSIG_PENDING && env->is_settled && !packet->wait.for_session &&
	    !packet->wait.for_proof && env->is_settled(env, packet))
		return packet->result.verdict;
	return verdict;
}

static struct flowsig_rx_packet *hold(struct flowsig_rxq *q, struct flowsig_rx_env *env,
				      const struct flowsig_rx_packet *packet)
{
	struct flowsig_rx_packet *held = flowsig_host_hold(env, packet);

	if (!held)
		return NULL;
	held->prehash = NULL;
	list_add_tail(&held->link, &q->queue);
	account(q, held->size);
	return held;
}

static void let_go(struct flowsig_rxq *q, struct flowsig_rx_packet *packet)
{
	struct flowsig_waiter *waiter = packet->wait.waiter;

	list_del(&packet->link);
	account(q, -(long)(packet->size + (waiter ? flowsig_waiter_size(waiter) : 0)));
	flowsig_waiter_free(waiter);
	packet->wait.waiter = NULL;
}

static void give_up_as(struct flowsig_rxq *q, struct flowsig_rx_env *env,
		       struct flowsig_rx_packet *packet, enum flowsig_counter verdict)
{
	packet->result.verdict = verdict;
	let_go(q, packet);
	list_add_tail(&packet->link, &env->given_up);
}

void flowsig_rxq_give_up(struct flowsig_rxq *q, struct flowsig_rx_env *env,
			 struct flowsig_rx_packet *packet)
{
	explain(q, packet, true);
	give_up_as(q, env, packet, packet->result.verdict);
}

/* The oldest, unless that may be of a known session and a recent one is not. */
static struct flowsig_rx_packet *choose_victim(struct flowsig_rxq *q)
{
	struct flowsig_rx_packet *oldest = first_of(&q->waiting), *packet;
	unsigned int left = VICTIM_SEARCH;

	if (oldest->wait.for_session)
		return oldest;
	list_for_each_entry_reverse(packet, &q->waiting, link) {
		if (packet->wait.for_session)
			return packet;
		if (!--left)
			break;
	}
	return oldest;
}

static void make_room(struct flowsig_rxq *q, struct flowsig_rx_env *env)
{
	while (is_over(q, env->limits, 1) && flowsig_rxq_has_waiting(q)) {
		env->overflows++;
		flowsig_rxq_give_up(q, env, choose_victim(q));
	}
}

static bool is_overdue(const struct flowsig_rxq *q, const struct flowsig_rx_env *env,
		       const struct flowsig_rx_packet *packet, u64 until)
{
	const struct flowsig_refused_path *manifest;

	if (packet->wait.due > until)
		return false;
	/* It waits on while its manifest may be one that waits for its session. */
	manifest = packet->wait.for_manifest ? refusal_of(q, packet, until) : NULL;
	return !manifest || !manifest->waits ||
	       packet->arrival.monotonic + env->limits->session_wait <= until;
}

static void expire(struct flowsig_rxq *q, struct flowsig_rx_env *env)
{
	struct flowsig_rx_packet *packet, *next;
	u64 until;

	if (env->now.monotonic < q->next_expiry)
		return;
	q->next_expiry = env->now.monotonic + EXPIRY_STEP;
	until = env->limits->waits_end_early ? q->next_expiry : env->now.monotonic - 1;
	list_for_each_entry_safe(packet, next, &q->waiting, link) {
		if (packet->arrival.monotonic + env->limits->manifest_wait > until)
			break;
		if (is_overdue(q, env, packet, until))
			flowsig_rxq_give_up(q, env, packet);
	}
}

/* Moves the packets that overtook the manifest just accepted to the front of the queue. */
static void retry_listed(struct flowsig_rxq *q, const struct flowsig_rx_env *env,
			 const struct flowsig_rx_packet *carrier)
{
	const struct flowsig_claim *claim = &env->work->claim;
	unsigned int form = flowsig_form_of(claim->session);
	bool unbound = claim->session->unbound;
	struct flowsig_path ours = flowsig_path_of(carrier, claim->port, unbound), its;
	struct flowsig_rx_packet *packet, *previous;
	struct flowsig_matches matches = { };

	list_for_each_entry_safe_reverse(packet, previous, &q->waiting, link) {
		struct flowsig_wait *wait = &packet->wait;

		if (!wait->for_manifest || !flowsig_wait_is_hashed(wait, unbound))
			continue;
		its = flowsig_path_of(packet, port_of(packet), unbound);
		if (memcmp(&its, &ours, sizeof(its)))
			continue;
		/* With all its packets found, it could list only copies, as an earlier one has. */
		if (wait->tries && !wait->listed && matches.count == claim->count)
			break;
		/* Older ones have had as many. This bounds what a flood costs each manifest. */
		if (wait->tries++ >= env->limits->manifest_tries)
			break;
		/* One that was hashed the other way needs its payload, and so a look of its own. */
		wait->listed = !(wait->hashed & BIT(form)) ||
			       flowsig_manifest_lists(claim, wait->digest[form], &matches);
		wait->block = claim->header.block;
		if (wait->listed) {
			list_move(&packet->link, &q->queue);
			q->paused_until = 0;
		}
	}
}

/* The pending index releases only what is genuine. The rest shows while its block is cached. */
static void look_again(struct flowsig_rxq *q, const struct flowsig_header *signed_block)
{
	struct flowsig_rx_packet *packet, *next;

	list_for_each_entry_safe(packet, next, &q->waiting, link) {
		const struct flowsig_header *header = &packet->result.header;

		if (packet->wait.for_proof && packet->wait.looks < SECOND_LOOKS &&
		    !memcmp(header->session, signed_block->session, sizeof(header->session)) &&
		    header->stream == signed_block->stream &&
		    header->block <= signed_block->block) {
			packet->wait.looks++;
			list_move_tail(&packet->link, &q->queue);
		}
	}
}

/* For the manifest or seal just accepted, which came whole in @carrier or was completed by it. */
static void follow_message(struct flowsig_rxq *q, const struct flowsig_rx_env *env,
			   const struct flowsig_rx_packet *carrier)
{
	const struct flowsig_header *header = &env->work->claim.header;

	/* Anyone can send the manifest of untouched packets in shares. */
	if (header->kind == FLOWSIG_KIND_MANIFEST)
		retry_listed(q, env, carrier);
	if (env->limits->second_look)
		look_again(q, header);
}

/*
 * Moves what the pending index has released to the front of the queue. Returns the
 * last of them that comes before packet @index of their block, if any does.
 */
static struct flowsig_rx_packet *queue_released(struct flowsig_rxq *q, unsigned int index)
{
	struct flowsig_rx_packet *packet, *before = NULL;
	struct list_head *behind = &q->queue;

	while ((packet = flowsig_pending_next(&q->pending))) {
		list_move(&packet->link, behind);
		behind = &packet->link;
		q->paused_until = 0;
		if (packet->wait.waiter->wait_key.index < index)
			before = packet;
	}
	return before;
}

static void gather_shares(struct flowsig_rxq *q, struct flowsig_rx_env *env,
			  struct flowsig_rx_packet *last)
{
	enum flowsig_counter verdict = flowsig_verify_shares(env, last);
	struct flowsig_rx_packet *packet;

	if (verdict == FLOWSIG_VERIFIED)
		follow_message(q, env, last);
	if (verdict == FLOWSIG_VERIFIED || verdict == FLOWSIG_REPLAYED) {
		queue_released(q, 0);
		return;
	}
	while ((packet = flowsig_pending_next(&q->pending))) {
		packet->result.refusal = last->result.refusal;
		packet->result.bad_shares = true;
		give_up_as(q, env, packet, verdict);
	}
}

/* For a waiting packet whose claim has just been given a wait key. It may be given up. */
static void enter_pending(struct flowsig_rxq *q, struct flowsig_rx_env *env,
			  struct flowsig_rx_packet *packet)
{
	struct flowsig_waiter *waiter = packet->wait.waiter;
	int err;

	if (waiter) {
		if (flowsig_waiter_is_released(waiter))
			give_up_as(q, env, packet, FLOWSIG_UNVERIFIABLE);
		return;
	}
	err = flowsig_claim_enter(&env->work->claim, packet, &waiter);
	if (err == -EEXIST) {
		const struct flowsig_rx_packet *twin = waiter->owner;

		packet->result.twin_arrived = twin->arrival.monotonic;
		give_up_as(q, env, packet, FLOWSIG_REPLAYED);
	} else if (err) {
		give_up_as(q, env, packet, FLOWSIG_UNVERIFIABLE);
	} else {
		packet->wait.waiter = waiter;
		account(q, flowsig_waiter_size(waiter));
		gather_shares(q, env, packet);
	}
}

static void start_waiting(struct flowsig_rxq *q, struct flowsig_rx_env *env,
			  struct flowsig_rx_packet *packet)
{
	struct flowsig_wait *wait = &packet->wait;

	list_move_tail(&packet->link, &q->waiting);
	wait->due = packet->arrival.monotonic;
	if (wait->for_proof) {
		wait->due += FLOWSIG_PROOF_WAIT;
		enter_pending(q, env, packet);
		return;
	}
	wait->due += wait->for_session ? env->limits->session_wait : env->limits->manifest_wait;
	explain(q, packet, false);
}

static bool starts_pause(struct flowsig_rxq *q, const struct flowsig_rx_env *env,
			 const struct flowsig_rx_packet *packet)
{
	const struct flowsig_rx_packet *newest;

	if (!packet->result.overtakes || !env->limits->ordered || !flowsig_rxq_has_waiting(q) ||
	    q->paused_until)
		return false;
	newest = list_last_entry(&q->waiting, struct flowsig_rx_packet, link);
	if (newest->arrival.monotonic + PAUSE < env->now.monotonic)
		return false;
	q->paused_until = env->now.monotonic + PAUSE;
	return true;
}

/*
 * What a packet that has just verified means for the others. If it must wait its
 * turn, returns the place in the queue that it goes after.
 */
static struct list_head *follow_up(struct flowsig_rxq *q, const struct flowsig_rx_env *env,
				   const struct flowsig_rx_packet *packet)
{
	struct flowsig_rx_packet *before;
	bool pauses;

	if (!packet->policy)
		follow_message(q, env, packet);
	before = queue_released(q, packet->policy ? env->work->claim.index : 0);
	pauses = starts_pause(q, env, packet);
	if (before)
		return &before->link;
	return pauses && packet->policy ? &q->queue : NULL;
}

/* Until this has run, the queue's packets do not see a new session, so none can overtake. */
static void notice_sessions(struct flowsig_rxq *q, struct flowsig_rx_env *env)
{
	struct flowsig_rx_packet *packet;
	bool ready = false;

	if (q->generation == env->generation)
		return;
	list_for_each_entry(packet, &q->waiting, link) {
		const struct flowsig_session_entry *session = NULL;

		if (packet->wait.for_session)
			session = flowsig_host_session(env, packet->result.header.session);
		ready = session && READ_ONCE(session->generation) > q->generation;
		if (ready)
			break;
	}
	q->generation = env->generation;
	if (!ready)
		return;
	list_for_each_entry(packet, &q->waiting, link)
		packet->wait.once = true;
	list_splice_init(&q->waiting, &q->queue);
}

/* Returns the packet at the front of the queue, if that is now decided. */
static struct flowsig_rx_packet *decide_next(struct flowsig_rxq *q, struct flowsig_rx_env *env)
{
	struct flowsig_rx_packet *packet = first_of(&q->queue);
	struct list_head *place = NULL;

	if (!flowsig_host_reopen(env, packet)) {
		give_up_as(q, env, packet, FLOWSIG_UNVERIFIABLE);
		return NULL;
	}
	/* A packet that had to wait its turn has been verified already. */
	if (packet->result.verdict != FLOWSIG_VERIFIED) {
		enum flowsig_counter verdict = verify(q, env, packet);

		if (verdict == FLOWSIG_PENDING) {
			start_waiting(q, env, packet);
			return NULL;
		}
		if (verdict == FLOWSIG_VERIFIED)
			place = follow_up(q, env, packet);
	}
	if (place) {
		list_move(&packet->link, place);
		return NULL;
	}
	if (packet->policy && packet->result.verdict == FLOWSIG_VERIFIED &&
	    flowsig_rx_pacers_add(&q->pacers, packet, env->now.monotonic)) {
		list_del(&packet->link);
		INIT_LIST_HEAD(&packet->link);
		return NULL;
	}
	return packet;
}

/* Junk that fills the queue gives way before the spacing does, unless most of it is paced. */
static struct flowsig_rx_packet *next_paced(struct flowsig_rxq *q, struct flowsig_rx_env *env)
{
	bool forced = 2 * q->pacers.bytes > q->bytes && is_over(q, env->limits, 1);
	struct flowsig_rx_packet *packet;

	while ((packet = flowsig_rx_pacers_pop(&q->pacers, env->now.monotonic, forced)) &&
	       !flowsig_host_reopen(env, packet))
		give_up_as(q, env, packet, FLOWSIG_UNVERIFIABLE);
	return packet;
}

static struct flowsig_rx_packet *next_decided(struct flowsig_rxq *q, struct flowsig_rx_env *env)
{
	struct flowsig_rx_packet *packet;

	notice_sessions(q, env);
	while (!(packet = next_paced(q, env)) && !list_empty(&q->queue) && !q->paused_until &&
	       q->attempts) {
		q->attempts -= env->limits->ordered;
		packet = decide_next(q, env);
		if (packet)
			break;
	}
	return packet;
}

static void end_run(struct flowsig_rxq *q, u64 now)
{
	q->next_run = max_t(u64, now + FLOWSIG_PACER_STEP,
			    min_t(u64, q->pacers.last_due, now + LONGEST_RUN_GAP));
}

struct flowsig_rx_packet *flowsig_rxq_pop(struct flowsig_rxq *q, struct flowsig_rx_env *env)
{
	if (!q->popper) {
		q->popper = env;
		q->pops = 0;
		q->in_run = env->now.monotonic >= q->next_run;
		if (q->in_run)
			q->attempts = RUN_ATTEMPTS;
	}
	if (q->popper == env) {
		struct flowsig_rx_packet *packet = q->pops < MAX_POPS ? next_decided(q, env) : NULL;

		if (packet) {
			q->pops += env->limits->ordered;
			let_go(q, packet);
			return packet;
		}
		q->popper = NULL;
		if ((q->in_run && !q->attempts) || q->pops == MAX_POPS)
			end_run(q, env->now.monotonic);
		q->attempts = 0;
	}
	expire(q, env);
	make_room(q, env);
	return NULL;
}

/*
 * A queue outgrows its room only in a pause, or if other CPUs add to it faster
 * than one can deliver. Then order gives way, and packets are verified as they come.
 */
static bool must_queue(const struct flowsig_rxq *q, const struct flowsig_rx_env *env,
		       const struct flowsig_rx_packet *packet)
{
	if (is_over(q, env->limits, 2))
		return false;
	/* The manifest that ends a pause cannot wait for its end. */
	if (q->paused_until)
		return packet->policy;
	return q->popper || !list_empty(&q->queue);
}

bool flowsig_rxq_push(struct flowsig_rxq *q, struct flowsig_rx_env *env,
		      struct flowsig_rx_packet *packet)
{
	struct flowsig_rx_packet *held;
	enum flowsig_counter verdict;
	struct list_head *place;

	notice_sessions(q, env);
	/* For this call, or for the one that is popping. */
	q->attempts += ARRIVAL_ATTEMPTS;
	if (must_queue(q, env, packet) && hold(q, env, packet))
		return true;

	verdict = verify(q, env, packet);
	if (verdict == FLOWSIG_PENDING) {
		held = hold(q, env, packet);
		if (held)
			start_waiting(q, env, held);
		else
			packet->result.verdict = FLOWSIG_UNVERIFIABLE;
		return held;
	}
	if (verdict != FLOWSIG_VERIFIED)
		return false;
	place = follow_up(q, env, packet);
	if (!place && packet->policy && !is_over(q, env->limits, 2) &&
	    flowsig_rx_pacers_are_ahead(&q->pacers, packet))
		place = q->queue.prev;
	held = place ? hold(q, env, packet) : NULL;
	if (held)
		list_move(&held->link, place);
	return held;
}

void flowsig_rxq_tick(struct flowsig_rxq *q, struct flowsig_rx_env *env)
{
	if (env->now.monotonic >= q->paused_until)
		q->paused_until = 0;
}

u64 flowsig_rxq_deadline(const struct flowsig_rxq *q)
{
	u64 next = q->paused_until ?: U64_MAX;

	/* Whoever is popping asks again. */
	if (q->popper)
		return U64_MAX;
	if (!list_empty(&q->queue))
		next = max_t(u64, q->next_run, q->paused_until);
	next = min_t(u64, next, flowsig_rx_pacers_deadline(&q->pacers));
	return flowsig_rxq_has_waiting(q) ? min_t(u64, next, q->next_expiry) : next;
}

void flowsig_rxq_flush(struct flowsig_rxq *q, struct flowsig_rx_env *env)
{
	struct flowsig_rx_packet *packet;

	while ((packet = first_of(&q->waiting)))
		flowsig_rxq_give_up(q, env, packet);
	while ((packet = first_of(&q->queue) ?:
			 flowsig_rx_pacers_pop(&q->pacers, env->now.monotonic, true)))
		give_up_as(q, env, packet, FLOWSIG_UNVERIFIABLE);
	q->paused_until = 0;
}
