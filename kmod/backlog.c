// SPDX-License-Identifier: GPL-2.0
/*
 * Groups are spread over a fixed set of lanes, so that an unverified packet
 * creates no state. A lane has two lists:
 *
 * waiting	Packets that were judged and are pending. They block nothing, and
 *		when the lane is full they give way.
 * queue	Packets to be judged in turn. Waiting packets move to the front of it
 *		when what they lacked arrives, and new arrivals join the back
 *		until it is empty.
 *
 * Every arrival that joins the queue also takes at least one packet off it, so
 * a flood cannot make it grow. The exception is a short pause, when a block
 * would overtake one whose manifest was lost and is about to be repeated. Only
 * a verified block can start one. The queue never drops a packet unjudged.
 *
 * A packet that waits for later ones is also in the lane's pool, which says when.
 *
 * Held packets point at no flow. Theirs is selected again when they are judged.
 */
#include <linux/jhash.h>
#include <linux/slab.h>

#include "backlog.h"
#include "core/scheme/manifest.h"
#include "held.h"
#include "selector.h"
#include "session.h"

#define LANES			256
#define SESSION_WAIT		NSEC_PER_SEC
#define MANIFEST_WAIT		(250 * NSEC_PER_MSEC)
#define EXPIRY_STEP		(50 * NSEC_PER_MSEC)
#define PAUSE			(FLOWSIG_MAX_COPIES * FLOWSIG_MANIFEST_SPACING)
/* A lane can always hold the first amount, and up to the second while the namespace has room. */
#define LANE_OWN_BYTES		(256 << 10)
#define LANE_MAX_BYTES		(8 << 20)
#define NET_SHARED_BYTES	(64 << 20)
#define VICTIM_SEARCH		256

/*
 * A socket with the default buffer keeps about 90 full-size packets. Beside one
 * for each arrival, a backlog leaves at this many a tick, and faster in step
 * with a fast stream.
 */
#define TICK			NSEC_PER_MSEC
#define TICK_PACKETS		8
#define TICK_SHARE_OF_ARRIVALS	4
/* Refused packets use no credit; this bounds the work that they cause in one go. */
#define JUDGED_PER_CREDIT	16

struct lane {
	struct flowsig_net *fn;
	struct hrtimer timer;

	spinlock_t lock;	/* covers the rest; times are monotonic */
	bool busy;		/* holds or is delivering a packet; also read without the lock */
	bool draining;		/* a CPU is working through the queue */
	struct list_head waiting;
	struct list_head queue;
	struct flowsig_pending_index pending;
	size_t bytes;
	u64 epoch;		/* of the sessions that @waiting has been tried against */
	u64 armed_for;
	u64 next_tick;
	u64 next_expiry;
	u64 paused_until;	/* 0 if the queue is moving */
	u64 manifests_due;	/* of the last manifest that waits for its session */
	unsigned int credit;	/* deliveries that may happen now */
	unsigned int arrivals;	/* since the last tick */
};

struct flowsig_backlog {
	atomic_long_t bytes;
	u32 secret;
	struct lane lanes[LANES];
};

static struct lane *lane_of(const struct flowsig_hearing *hearing)
{
	struct flowsig_backlog *backlog = hearing->fn->backlog;
	const struct flowsig_endpoints *ends = &hearing->packet->datagram.ends;

	return &backlog->lanes[jhash(ends->group, sizeof(ends->group), backlog->secret) % LANES];
}

bool flowsig_backlog_is_idle(const struct flowsig_hearing *hearing)
{
	/* Pairs with settle(): whatever was ahead has been delivered. */
	return !smp_load_acquire(&lane_of(hearing)->busy);
}

static void account(struct lane *lane, long bytes)
{
	lane->bytes += bytes;
	atomic_long_add(bytes, &lane->fn->backlog->bytes);
}

static bool lane_is_over(const struct lane *lane, int times)
{
	return lane->bytes > times * LANE_MAX_BYTES ||
	       (lane->bytes > times * LANE_OWN_BYTES &&
		atomic_long_read(&lane->fn->backlog->bytes) > times * NET_SHARED_BYTES);
}

/* Returns false if the packet's flow is gone. */
static bool hearing_reopen(struct flowsig_hearing *hearing, struct lane *lane,
			   struct flowsig_held *held)
{
	const struct flowsig_selector *selector = flowsig_selector(lane->fn, FLOWSIG_VERIFY);
	const struct flowsig_policy *policy = NULL;

	if (selector && !held->control)
		policy = flowsig_selector_find(selector, &held->packet);
	flowsig_hearing_init(hearing, lane->fn, policy, &held->packet);
	hearing->epoch = lane->epoch;
	hearing->wait = held->wait;
	hearing->arrival = &held->arrival;
	hearing->held_since = held->arrived;
	hearing->pending = &lane->pending;
	hearing->waiter = held->waiter;
	hearing->shadow = held->shadow;
	return policy || held->control;
}

static void unlink(struct lane *lane, struct flowsig_held *held)
{
	list_del(&held->link);
	account(lane, -(long)held->size);
	flowsig_waiter_free(held->waiter);
	held->waiter = NULL;
}

static void give_up(struct lane *lane, struct flowsig_held *held, enum flowsig_counter verdict)
{
	struct flowsig_hearing hearing;

	unlink(lane, held);
	if (hearing_reopen(&hearing, lane, held))
		flowsig_receive_count(&hearing, verdict, held->shadow);
	flowsig_held_drop(lane->fn, held);
}

/* The oldest, unless that may be of a known session and a recent one is not. */
static struct flowsig_held *choose_victim(struct lane *lane)
{
	struct flowsig_held *oldest = first_held(&lane->waiting), *held;
	unsigned int left = VICTIM_SEARCH;

	if (oldest->wait.for_session)
		return oldest;
	list_for_each_entry_reverse(held, &lane->waiting, link) {
		if (held->wait.for_session)
			return held;
		if (!--left)
			break;
	}
	return oldest;
}

static void make_room(struct lane *lane)
{
	while (lane_is_over(lane, 1) && !list_empty(&lane->waiting)) {
		struct flowsig_held *held = choose_victim(lane);

		flowsig_net_count(lane->fn, FLOWSIG_NET_QUEUE_LIMIT);
		give_up(lane, held, held->verdict);
	}
}

static void expire(struct lane *lane, u64 now)
{
	struct flowsig_held *held, *next;

	if (now < lane->next_expiry)
		return;
	lane->next_expiry = now + EXPIRY_STEP;
	list_for_each_entry_safe(held, next, &lane->waiting, link) {
		if (held->arrived + MANIFEST_WAIT > lane->next_expiry)
			break;
		if (held->due <= lane->next_expiry)
			give_up(lane, held, held->verdict);
	}
}

/* Moves the packets that overtook a new manifest to the front of the queue. */
static void retry_listed(struct lane *lane, const struct flowsig_hearing *manifest)
{
	struct flowsig_held *held, *previous;

	list_for_each_entry_safe_reverse(held, previous, &lane->waiting, link) {
		if (!flowsig_receive_may_list(manifest, &held->packet, &held->wait))
			continue;
		/* Older ones have had as many. This bounds what a flood costs each manifest. */
		if (held->wait.tries++ >= FLOWSIG_MANIFEST_TRIES)
			break;
		if (flowsig_receive_lists(manifest, &held->wait)) {
			list_move(&held->link, &lane->queue);
			lane->paused_until = 0;
		}
	}
}

/*
 * Moves what the pool has released to the front of the queue. Returns the last of
 * them that comes before packet @index of their block, if any does.
 */
static struct flowsig_held *queue_released(struct lane *lane, unsigned int index)
{
	struct flowsig_held *held, *before = NULL;
	struct list_head *behind = &lane->queue;

	while ((held = flowsig_pending_next(&lane->pending))) {
		list_move(&held->link, behind);
		behind = &held->link;
		lane->paused_until = 0;
		if (held->waiter->wait_key.index < index)
			before = held;
	}
	return before;
}

static void gather(struct lane *lane, const struct flowsig_hearing *hearing)
{
	struct flowsig_hearing message;
	enum flowsig_counter verdict = flowsig_receive_gather(hearing, &message);
	struct flowsig_held *held;

	if (verdict != FLOWSIG_VERIFIED && verdict != FLOWSIG_REPLAYED) {
		while ((held = flowsig_pending_next(&lane->pending)))
			give_up(lane, held, verdict);
		return;
	}
	/* Anyone can send the manifest of untouched packets in shares. */
	if (message.is_manifest)
		retry_listed(lane, &message);
	queue_released(lane, 0);
}

/* For a waiting packet that has just been given a ticket. It may be gone afterwards. */
static void enter_pool(struct lane *lane, struct flowsig_held *held,
		       const struct flowsig_hearing *hearing)
{
	size_t size;
	int err;

	if (held->waiter) {
		if (flowsig_waiter_is_released(held->waiter))
			give_up(lane, held, FLOWSIG_UNVERIFIABLE);
		return;
	}
	err = flowsig_claim_enter(&flowsig_workspace()->claim, held, &held->waiter);
	if (err) {
		give_up(lane, held, err == -EEXIST ? FLOWSIG_REPLAYED : FLOWSIG_UNVERIFIABLE);
		return;
	}
	size = flowsig_waiter_size(held->waiter);
	held->size += size;
	account(lane, size);
	flowsig_net_add(lane->fn, FLOWSIG_NET_HELD_BYTES, size);
	gather(lane, hearing);
}

static void start_waiting(struct lane *lane, struct flowsig_held *held,
			  const struct flowsig_hearing *hearing)
{
	held->wait = hearing->wait;
	held->verdict = hearing->otherwise;
	held->due = held->arrived + (held->wait.for_session ? SESSION_WAIT : MANIFEST_WAIT);
	if (hearing->has_wait_key) {
		held->due = held->arrived + FLOWSIG_PROOF_WAIT;
	} else if (held->control) {
		lane->manifests_due = held->due;
	} else if (held->verdict == FLOWSIG_UNSIGNED && lane->manifests_due > held->due) {
		/* Its manifest may be the one that waits. */
		held->due = lane->manifests_due;
		held->verdict = FLOWSIG_UNKNOWN_SESSION;
	}
	list_move_tail(&held->link, &lane->waiting);
	if (hearing->has_wait_key)
		enter_pool(lane, held, hearing);
}

static void retry_waiting(struct lane *lane)
{
	list_splice_init(&lane->waiting, &lane->queue);
}

static bool starts_pause(struct lane *lane, const struct flowsig_hearing *hearing)
{
	u64 now;

	if (!hearing->overtakes || list_empty(&lane->waiting) || lane->paused_until)
		return false;
	now = ktime_get_ns();
	if (list_last_entry(&lane->waiting, struct flowsig_held, link)->arrived + PAUSE < now)
		return false;
	lane->paused_until = now + PAUSE;
	return true;
}

/*
 * What a verdict means for the lane's other packets. If this one is verified but
 * must wait its turn, returns the place in the queue that it goes after.
 */
static struct list_head *follow_up(struct lane *lane, const struct flowsig_hearing *hearing)
{
	struct flowsig_held *before;
	bool pauses;

	if (hearing->is_manifest)
		retry_listed(lane, hearing);
	before = queue_released(lane, hearing->policy ? flowsig_workspace()->claim.index : 0);
	pauses = starts_pause(lane, hearing);
	if (before)
		return &before->link;
	return pauses && hearing->policy ? &lane->queue : NULL;
}

/* Until this has run, the lane's packets do not see a new session, so none can overtake. */
static void notice_sessions(struct lane *lane)
{
	u64 epoch = flowsig_sessions_epoch(lane->fn);
	struct flowsig_held *held;

	if (lane->epoch == epoch)
		return;
	list_for_each_entry(held, &lane->waiting, link) {
		const struct flowsig_net_session *session = NULL;

		if (held->wait.for_session)
			session = flowsig_session_find(lane->fn, held->wait.session);
		if (session && READ_ONCE(session->news) > lane->epoch) {
			retry_waiting(lane);
			break;
		}
	}
	lane->epoch = epoch;
}

/* Judges the packet at the front of the queue, and returns it if it is to be delivered. */
static struct flowsig_held *judge_next(struct lane *lane)
{
	struct flowsig_held *held = first_held(&lane->queue);
	struct flowsig_hearing hearing;
	enum flowsig_counter verdict = held->verdict;
	struct list_head *place;

	if (!hearing_reopen(&hearing, lane, held)) {
		give_up(lane, held, FLOWSIG_UNVERIFIABLE);
		return NULL;
	}
	/* A packet that had to wait its turn has been verified already. */
	if (verdict != FLOWSIG_VERIFIED)
		verdict = flowsig_receive_judge(&hearing);
	if (verdict == FLOWSIG_PENDING) {
		start_waiting(lane, held, &hearing);
		return NULL;
	}
	place = follow_up(lane, &hearing);
	if (place) {
		held->verdict = verdict;
		list_move(&held->link, place);
		return NULL;
	}
	if (!flowsig_held_find_interfaces(lane->fn, held)) {
		give_up(lane, held, FLOWSIG_UNVERIFIABLE);
		return NULL;
	}
	unlink(lane, held);
	if (flowsig_receive_conclude(&hearing, verdict))
		return held;
	flowsig_held_drop(lane->fn, held);
	return NULL;
}

/* One CPU at a time delivers, without the lock; the others leave it their credit. */
static void drain(struct lane *lane)
{
	unsigned int budget = lane->credit * JUDGED_PER_CREDIT;

	if (lane->draining)
		return;
	lane->draining = true;
	for (; lane->credit && budget && !lane->paused_until && !list_empty(&lane->queue);
	     budget--) {
		struct flowsig_held *held = judge_next(lane);

		if (!held)
			continue;
		lane->credit--;
		spin_unlock(&lane->lock);
		flowsig_held_resume(lane->fn, held);
		spin_lock(&lane->lock);
		notice_sessions(lane);
	}
	lane->credit = list_empty(&lane->queue) ? 0 : min_t(unsigned int, lane->credit, TICK_PACKETS);
	lane->draining = false;
}

static void arm(struct lane *lane, u64 when)
{
	if (when < lane->armed_for) {
		lane->armed_for = when;
		hrtimer_start(&lane->timer, ns_to_ktime(when), HRTIMER_MODE_ABS_SOFT);
	}
}

/* The last step of every change to a lane. */
static void settle(struct lane *lane)
{
	make_room(lane);
	if (!list_empty(&lane->queue))
		arm(lane, max(lane->next_tick, lane->paused_until));
	else if (lane->paused_until)
		arm(lane, lane->paused_until);
	if (!list_empty(&lane->waiting))
		arm(lane, lane->next_expiry);
	/* Pairs with flowsig_backlog_is_idle(). */
	smp_store_release(&lane->busy, lane->bytes || lane->draining || lane->paused_until);
}

static enum hrtimer_restart lane_timer(struct hrtimer *timer)
{
	struct lane *lane = container_of(timer, struct lane, timer);
	u64 now = ktime_get_ns();

	rcu_read_lock();
	spin_lock(&lane->lock);
	lane->armed_for = U64_MAX;
	notice_sessions(lane);
	if (now >= lane->paused_until)
		lane->paused_until = 0;
	if (now >= lane->next_tick && !lane->paused_until) {
		lane->credit += TICK_PACKETS + lane->arrivals / TICK_SHARE_OF_ARRIVALS;
		lane->arrivals = 0;
		drain(lane);
		/* Counted from here, so that a slow machine still leaves the application time. */
		lane->next_tick = ktime_get_ns() + TICK;
	}
	expire(lane, now);
	settle(lane);
	spin_unlock(&lane->lock);
	rcu_read_unlock();
	return HRTIMER_NORESTART;
}

static struct flowsig_held *hold(struct lane *lane, struct flowsig_hearing *hearing,
				 const struct nf_hook_state *state)
{
	struct flowsig_held *held = flowsig_held_take(lane->fn, hearing->packet, state);

	if (!held)
		return NULL;
	held->control = !hearing->policy;
	held->shadow = hearing->shadow;
	held->arrived = ktime_get_ns();
	held->arrival = flowsig_moment_now();
	held->verdict = FLOWSIG_UNVERIFIABLE;
	list_add_tail(&held->link, &lane->queue);
	account(lane, held->size);
	WRITE_ONCE(lane->busy, true);
	return held;
}

/*
 * A queue outgrows its lane only in a pause, or if other CPUs add to it faster
 * than one can deliver. Then order gives way, and packets are judged as they come.
 */
static bool must_queue(struct lane *lane, const struct flowsig_hearing *hearing)
{
	if (lane_is_over(lane, 2))
		return false;
	/* The manifest that ends a pause cannot wait for its end. */
	if (lane->paused_until)
		return hearing->policy;
	return lane->draining || !list_empty(&lane->queue);
}

unsigned int flowsig_backlog_receive(struct flowsig_hearing *hearing,
				     const struct nf_hook_state *state)
{
	struct lane *lane = lane_of(hearing);
	unsigned int result = NF_STOLEN;
	enum flowsig_counter verdict;
	struct flowsig_held *held;
	struct list_head *place;

	spin_lock(&lane->lock);
	notice_sessions(lane);
	if (must_queue(lane, hearing) && hold(lane, hearing, state)) {
		lane->arrivals += !lane->paused_until;
		lane->credit++;
		drain(lane);
		goto out;
	}

	hearing->epoch = lane->epoch;
	hearing->pending = &lane->pending;
	verdict = flowsig_receive_judge(hearing);
	if (verdict == FLOWSIG_PENDING) {
		held = hold(lane, hearing, state);
		if (held) {
			start_waiting(lane, held, hearing);
			goto out;
		}
		verdict = FLOWSIG_UNVERIFIABLE;
	}
	place = follow_up(lane, hearing);
	held = place ? hold(lane, hearing, state) : NULL;
	if (held) {
		held->verdict = verdict;
		list_move(&held->link, place);
		goto out;
	}
	result = flowsig_receive_conclude(hearing, verdict) ? NF_ACCEPT : NF_DROP;
out:
	settle(lane);
	spin_unlock(&lane->lock);
	return result;
}

/* Every lane is locked, since one that looks idle may be about to hold a packet. */
void flowsig_backlog_wake(struct flowsig_net *fn)
{
	for (struct lane *lane = fn->backlog->lanes; lane < fn->backlog->lanes + LANES; lane++) {
		spin_lock_bh(&lane->lock);
		if (!list_empty(&lane->waiting))
			arm(lane, ktime_get_ns());
		spin_unlock_bh(&lane->lock);
	}
}

/* A timer is armed only for a packet or a pause, so in a lane with neither it stays off. */
void flowsig_backlog_purge(struct flowsig_net *fn)
{
	for (struct lane *lane = fn->backlog->lanes; lane < fn->backlog->lanes + LANES; lane++) {
		spin_lock_bh(&lane->lock);
		retry_waiting(lane);
		while (!list_empty(&lane->queue))
			give_up(lane, first_held(&lane->queue), FLOWSIG_UNVERIFIABLE);
		lane->paused_until = 0;
		settle(lane);
		spin_unlock_bh(&lane->lock);

		hrtimer_cancel(&lane->timer);
		lane->armed_for = U64_MAX;
	}
}

int flowsig_backlog_init(struct flowsig_net *fn)
{
	fn->backlog = kvzalloc(sizeof(*fn->backlog), GFP_KERNEL);
	if (!fn->backlog)
		return -ENOMEM;
	fn->backlog->secret = get_random_u32();
	for (struct lane *lane = fn->backlog->lanes; lane < fn->backlog->lanes + LANES; lane++) {
		lane->fn = fn;
		lane->armed_for = U64_MAX;
		spin_lock_init(&lane->lock);
		INIT_LIST_HEAD(&lane->waiting);
		INIT_LIST_HEAD(&lane->queue);
		flowsig_pending_init(&lane->pending);
		hrtimer_setup(&lane->timer, lane_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
	}
	return 0;
}

void flowsig_backlog_uninit(struct flowsig_net *fn)
{
	kvfree(fn->backlog);
}
