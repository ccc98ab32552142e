// SPDX-License-Identifier: GPL-2.0
/*
 * The module's side of an inbound packet: have it verified (core/engine/verify.c),
 * count it, and let it go on or drop it. One that cannot be decided yet, or that has
 * others ahead of it, passes through the queue of its group's shard (core/engine/rxq.c).
 *
 * Held packets point at no flow. Theirs is selected again when they are looked at.
 */
#include <linux/jhash.h>
#include <linux/slab.h>

#include "core/engine/rxq.h"
#include "drop.h"
#include "events.h"
#include "rx.h"
#include "selector.h"
#include "session.h"
#include "stream_stats.h"
#include "workspace.h"

struct shard {
	struct flowsig_net *fn;
	struct hrtimer timer;

	spinlock_t lock;	/* covers the rest */
	bool busy;		/* holds or is delivering a packet; also read without the lock */
	u64 armed_for;
	struct flowsig_rxq queue;
};

struct flowsig_rx_shards {
	atomic64_t bytes;
	u32 secret;
	struct shard at[FLOWSIG_RX_SHARDS];
};

#define for_each_shard(shard, fn) \
	for (struct shard *shard = (fn)->shards->at; shard < (fn)->shards->at + FLOWSIG_RX_SHARDS; shard++)

static struct shard *shard_of(struct flowsig_net *fn, const struct flowsig_packet *packet)
{
	const struct flowsig_endpoints *ends = &packet->datagram.ends;

	return &fn->shards->at[jhash(ends->group, sizeof(ends->group), fn->shards->secret) %
			       FLOWSIG_RX_SHARDS];
}

void flowsig_rx_ctx_init(struct flowsig_rx_ctx *ctx, struct flowsig_net *fn)
{
	*ctx = (struct flowsig_rx_ctx){
		.env = {
			.now = flowsig_time_now(true),
			.limits = &flowsig_live_limits,
			.flows = flowsig_selector_flows(fn),
			.generation = flowsig_sessions_generation(fn),
			.work = flowsig_workspace(),
		},
		.fn = fn,
	};
	INIT_LIST_HEAD(&ctx->env.given_up);
}

/* A queue must never see an older generation than it has seen, so that is read under the lock. */
static void shard_lock(struct shard *shard, struct flowsig_rx_ctx *ctx) __acquires(&shard->lock)
{
	spin_lock(&shard->lock);
	ctx->env.generation = flowsig_sessions_generation(ctx->fn);
}

/* The date on a proof that failed is anyone's word, but shows a wrong clock. */
static void count_stream(struct flowsig_net *fn, const struct flowsig_net_flow *flow,
			 const struct flowsig_rx_packet *rx)
{
	const struct flowsig_result *result = &rx->result;
	struct flowsig_stream_stats *stats;

	stats = flowsig_stream_stats_add(fn, flow, &rx->datagram.ends, rx->ifindex, result->verdict,
					 1);
	if (stats && result->verdict == FLOWSIG_VERIFIED)
		WRITE_ONCE(stats->signer, get_unaligned_be64(result->signer));
	else if (stats)
		WRITE_ONCE(stats->offset,
			   result->header.time ? result->header.time - rx->arrival.wall : 0);
}

/* A packet that failed is @passed if the application gets it regardless. */
static void count(struct flowsig_net *fn, const struct flowsig_rx_packet *rx, bool passed)
{
	enum flowsig_counter verdict = rx->result.verdict;
	struct flowsig_net_flow *flow;

	if (!rx->policy) {
		if (verdict == FLOWSIG_VERIFIED || verdict == FLOWSIG_REPLAYED)
			return;
		flowsig_drop_note_stray(fn, &rx->datagram.ends, FLOWSIG_NET_CONTROL_REFUSED, 1,
					false);
		if (rx->result.has_proof)
			count_stream(fn, NULL, rx);
		return;
	}
	flow = flowsig_policy_of(rx->policy)->flow;
	count_stream(fn, flow, rx);
	flowsig_result_count(this_cpu_ptr(flow->stats)->count, &rx->result);
	if (verdict == FLOWSIG_VERIFIED || verdict == FLOWSIG_UNSIGNED_FROM)
		flowsig_flow_count(flow, verdict);
	else
		flowsig_drop_note(flow, &rx->datagram.ends, verdict, 1, passed);
}

/* The nft guard drops what is still marked. */
static void unmark(struct flowsig_net *fn, struct flowsig_packet *packet)
{
	packet->skb->mark &= ~READ_ONCE(fn->mark_mask);
}

static void pass_unverified(struct flowsig_net *fn, const struct flowsig_policy *policy,
			    struct flowsig_packet *packet, const struct flowsig_result *result)
{
	bool gateway = flowsig_packet_at_gateway(packet);
	bool strips = result->footer_len;

	if (gateway)
		strips = !policy->keeps_proofs && !packet->bad_length &&
			 (strips || (result->has_proof && flowsig_packet_surplus(packet)));
	/* Stripping waives or remakes the checksum, which here no proof stands in for. */
	if (strips && flowsig_packet_checksum_holds(packet)) {
		if (gateway)
			flowsig_packet_restore(packet, result->footer_len, false);
		else
			flowsig_packet_strip_footer(packet, result->footer_len);
	}
	unmark(fn, packet);
}

/* A surplus that is not the proof is not signed, and some stacks would read it as data. */
static int prepare_verified(const struct flowsig_policy *policy, struct flowsig_packet *packet,
			    const struct flowsig_result *result)
{
	bool keeps = policy->keeps_proofs;

	if (!flowsig_packet_at_gateway(packet))
		return flowsig_packet_vouch(packet, result->footer_len);
	return flowsig_packet_vouch(packet, 0) ?:
	       flowsig_packet_restore(packet, keeps ? 0 : result->footer_len,
				      keeps && !result->footer_len && !result->listed);
}

/* Counts a decided packet, and returns whether it goes on. */
static bool conclude(struct flowsig_net *fn, struct flowsig_rx_packet *rx,
		     struct flowsig_packet *packet, bool was_held)
{
	const struct flowsig_policy *policy = rx->policy ? flowsig_policy_of(rx->policy) : NULL;
	bool monitor = policy && READ_ONCE(policy->monitor);
	struct flowsig_result *result = &rx->result;

	if (policy && result->verdict == FLOWSIG_VERIFIED) {
		bool fragmented = flowsig_packet_was_fragmented(packet);

		if (!packet->monitor_copy && prepare_verified(policy, packet, result)) {
			result->verdict = FLOWSIG_UNVERIFIABLE;
		} else {
			if (fragmented)
				flowsig_flow_count(policy->flow, FLOWSIG_FRAGMENTED);
			flowsig_flow_add_bytes(policy->flow, result->footer_len + rx->surplus);
			if (was_held)
				flowsig_flow_add_delay(policy->flow,
						       ktime_get_ns() - rx->arrival.monotonic);
		}
	}
	count(fn, rx, monitor || packet->monitor_copy);
	if (!policy || packet->monitor_copy)
		return false;
	if (result->verdict == FLOWSIG_VERIFIED || result->verdict == FLOWSIG_UNSIGNED_FROM)
		unmark(fn, packet);
	else if (monitor)
		pass_unverified(fn, policy, packet, result);
	else
		return false;
	return true;
}

static void drop_given_up(struct flowsig_rx_ctx *ctx)
{
	struct flowsig_held *held, *next;

	if (ctx->env.overflows)
		flowsig_net_add(ctx->fn, FLOWSIG_NET_QUEUE_LIMIT, ctx->env.overflows);
	list_for_each_entry_safe(held, next, &ctx->env.given_up, rx.link) {
		if (flowsig_held_select(ctx->fn, held))
			count(ctx->fn, &held->rx, held->packet.monitor_copy);
		flowsig_held_drop(ctx->fn, held);
	}
	INIT_LIST_HEAD(&ctx->env.given_up);
	ctx->env.overflows = 0;
}

static void arm(struct shard *shard, u64 when)
{
	if (when < shard->armed_for) {
		shard->armed_for = when;
		hrtimer_start(&shard->timer, ns_to_ktime(when), HRTIMER_MODE_ABS_SOFT);
	}
}

/* The last step of every change to a shard. The stack is entered without the lock. */
static void deliver_and_unlock(struct shard *shard, struct flowsig_rx_ctx *ctx)
	__releases(&shard->lock)
{
	struct flowsig_rx_packet *rx;

	while ((rx = flowsig_rxq_pop(&shard->queue, &ctx->env))) {
		struct flowsig_held *held = container_of(rx, struct flowsig_held, rx);

		if (!flowsig_held_find_interfaces(ctx->fn, held)) {
			rx->result.verdict = FLOWSIG_UNVERIFIABLE;
			list_add_tail(&rx->link, &ctx->env.given_up);
		} else if (!conclude(ctx->fn, rx, &held->packet, true)) {
			flowsig_held_drop(ctx->fn, held);
		} else {
			WRITE_ONCE(shard->busy, true);
			spin_unlock(&shard->lock);
			flowsig_held_resume(ctx->fn, held);
			shard_lock(shard, ctx);
			ctx->env.now = flowsig_time_now(true);
		}
	}
	drop_given_up(ctx);
	arm(shard, flowsig_rxq_deadline(&shard->queue));
	/* Pairs with flowsig_rx_verify(). */
	smp_store_release(&shard->busy, !flowsig_rxq_is_idle(&shard->queue));
	spin_unlock(&shard->lock);
}

static enum hrtimer_restart on_timer(struct hrtimer *timer)
{
	struct shard *shard = container_of(timer, struct shard, timer);
	struct flowsig_rx_ctx ctx;

	rcu_read_lock();
	flowsig_workspace_lock(shard->fn);
	flowsig_rx_ctx_init(&ctx, shard->fn);
	shard_lock(shard, &ctx);
	shard->armed_for = U64_MAX;
	flowsig_rxq_tick(&shard->queue, &ctx.env);
	deliver_and_unlock(shard, &ctx);
	flowsig_workspace_unlock();
	rcu_read_unlock();
	return HRTIMER_NORESTART;
}

/* Has the packet verified in its turn, and held if need be. Returns a netfilter verdict. */
static unsigned int enqueue(struct flowsig_rx_ctx *ctx, struct flowsig_rx_packet *rx,
			    struct flowsig_packet *packet, const struct nf_hook_state *state)
{
	struct shard *shard = shard_of(ctx->fn, packet);
	unsigned int verdict = NF_STOLEN;

	ctx->packet = packet;
	ctx->state = state;
	shard_lock(shard, ctx);
	if (!flowsig_rxq_push(&shard->queue, &ctx->env, rx))
		verdict = conclude(ctx->fn, rx, packet, false) ? NF_ACCEPT : NF_DROP;
	deliver_and_unlock(shard, ctx);
	return verdict;
}

static void rx_init(struct flowsig_rx_packet *rx, struct flowsig_rx_ctx *ctx,
		    const struct flowsig_policy *policy, struct flowsig_packet *packet)
{
	ctx->packet = packet;
	if (!packet->datagram.payload)
		flowsig_packet_map(packet, ctx->env.work->packet);
	*rx = (struct flowsig_rx_packet){
		.policy = policy ? &policy->rx : NULL,
		.datagram = packet->datagram,
		.surplus = flowsig_packet_surplus(packet),
		.bad_length = packet->bad_length,
		.ifindex = packet->ifindex,
		.arrival = ctx->env.now,
	};
}

/* Monitor mode holds no packet, so a copy waits to be counted in its place. */
static void count_by_copy(struct flowsig_rx_ctx *ctx, struct flowsig_rx_packet *rx,
			  const struct flowsig_packet *packet, const struct nf_hook_state *state)
{
	struct flowsig_packet copy = *packet;

	copy.monitor_copy = true;
	copy.skb = skb_clone(packet->skb, GFP_ATOMIC | __GFP_NOWARN);
	if (!copy.skb)
		count(ctx->fn, rx, true);
	else if (enqueue(ctx, rx, &copy, state) != NF_STOLEN)
		consume_skb(copy.skb);
}

unsigned int flowsig_rx_verify(struct flowsig_rx_ctx *ctx, const struct flowsig_policy *policy,
			       struct flowsig_packet *packet, const struct flowsig_prehash *prehash,
			       const struct nf_hook_state *state)
{
	struct flowsig_net *fn = ctx->fn;
	bool monitor = READ_ONCE(policy->monitor);
	struct flowsig_rx_packet rx;

	rx_init(&rx, ctx, policy, packet);
	rx.prehash = prehash;
	/* Pairs with deliver_and_unlock(): whatever was ahead has been delivered. */
	if (!monitor && smp_load_acquire(&shard_of(fn, packet)->busy))
		return enqueue(ctx, &rx, packet, state);
	if (flowsig_verify(&ctx->env, &rx, NULL) == FLOWSIG_PENDING) {
		const struct flowsig_result result = rx.result;

		/* It is verified again under the lock, in case its wait has just ended. */
		if (!monitor)
			return enqueue(ctx, &rx, packet, state);
		count_by_copy(ctx, &rx, packet, state);
		pass_unverified(fn, policy, packet, &result);
		return NF_ACCEPT;
	}
	return conclude(fn, &rx, packet, false) ? NF_ACCEPT : NF_DROP;
}

bool flowsig_rx_is_control(const struct flowsig_packet *packet)
{
	u8 magic[FLOWSIG_MAGIC_LEN];

	return packet->datagram.len >= sizeof(magic) &&
	       !skb_copy_bits(packet->skb, flowsig_packet_payload_offset(packet), magic,
			      sizeof(magic)) &&
	       !memcmp(magic, FLOWSIG_MAGIC, sizeof(magic));
}

unsigned int flowsig_rx_take_control(struct flowsig_net *fn, struct flowsig_packet *packet,
				     const struct nf_hook_state *state)
{
	enum flowsig_intake_action action = FLOWSIG_INTAKE_REFUSE;
	struct flowsig_rx_packet rx;
	struct flowsig_rx_ctx ctx;
	bool loaded = false;

	flowsig_net_count(fn, FLOWSIG_NET_CONTROL_RECEIVED);
	WRITE_ONCE(fn->control_came, get_jiffies_64());
	flowsig_rx_ctx_init(&ctx, fn);
	rx_init(&rx, &ctx, NULL, packet);
	switch (rx.datagram.payload ? flowsig_control_classify(&rx.datagram) :
				      FLOWSIG_CONTROL_MALFORMED) {
	case FLOWSIG_CONTROL_OF_BLOCK:
		if (enqueue(&ctx, &rx, packet, state) == NF_STOLEN)
			return NF_STOLEN;
		action = FLOWSIG_INTAKE_DONE;
		break;
	case FLOWSIG_CONTROL_ANNOUNCEMENT:
	case FLOWSIG_CONTROL_OF_TIMED_KEY:
	case FLOWSIG_CONTROL_CREDENTIAL:
		action = flowsig_intake_take(&ctx.env, &rx.datagram, &loaded);
		break;
	default:
		break;
	}
	if (action == FLOWSIG_INTAKE_REFUSE)
		count(fn, &rx, false);
	else if (action != FLOWSIG_INTAKE_DONE)
		flowsig_event_send(fn, packet, action, loaded);
	consume_skb(packet->skb);
	return NF_STOLEN;
}

/* Every shard is locked, since one that looks idle may be about to hold a packet. */
void flowsig_rx_wake(struct flowsig_net *fn)
{
	for_each_shard(shard, fn) {
		spin_lock_bh(&shard->lock);
		if (flowsig_rxq_has_waiting(&shard->queue))
			arm(shard, ktime_get_ns());
		spin_unlock_bh(&shard->lock);
	}
}

/* A timer is armed only for a packet or a pause, so in a shard with neither it stays off. */
void flowsig_rx_purge(struct flowsig_net *fn)
{
	for_each_shard(shard, fn) {
		struct flowsig_rx_ctx ctx;

		local_bh_disable();
		rcu_read_lock();
		flowsig_workspace_lock(fn);
		flowsig_rx_ctx_init(&ctx, fn);
		shard_lock(shard, &ctx);
		flowsig_rxq_flush(&shard->queue, &ctx.env);
		deliver_and_unlock(shard, &ctx);
		flowsig_workspace_unlock();
		rcu_read_unlock();
		local_bh_enable();

		hrtimer_cancel(&shard->timer);
		shard->armed_for = U64_MAX;
	}
}

s64 flowsig_rx_held_bytes(struct flowsig_net *fn)
{
	return atomic64_read(&fn->shards->bytes);
}

int flowsig_rx_init(struct flowsig_net *fn)
{
	fn->shards = kvzalloc(sizeof(*fn->shards), GFP_KERNEL_ACCOUNT);
	if (!fn->shards)
		return -ENOMEM;
	fn->shards->secret = get_random_u32();
	for_each_shard(shard, fn) {
		shard->fn = fn;
		shard->armed_for = U64_MAX;
		spin_lock_init(&shard->lock);
		flowsig_rxq_init(&shard->queue, &fn->shards->bytes);
		hrtimer_setup(&shard->timer, on_timer, CLOCK_MONOTONIC, HRTIMER_MODE_ABS_SOFT);
	}
	return 0;
}

void flowsig_rx_uninit(struct flowsig_net *fn)
{
	kvfree(fn->shards);
}
