// SPDX-License-Identifier: GPL-2.0
/*
 * The module's side of an outgoing packet: take it from the hook, give it to its
 * stream's sender (core/engine/tx.c), and put what comes out back into the stack.
 */
#include <net/dst.h>

#include "conntrack.h"
#include "drop.h"
#include "session.h"
#include "tx.h"
#include "tx_stream.h"

#define NET_BYTES_BATCH		(256 << 10)
/* After this many refills of the ready list by other CPUs, the timer takes over. */
#define MAX_TRANSMIT_ROUNDS	8

static void ctx_init(struct flowsig_tx_ctx *ctx, struct flowsig_net_flow *flow)
{
	struct flowsig_tx_env *env = &ctx->env;
	struct flowsig_net *fn = flow->fn;

	lockdep_assert_irqs_enabled();
	ctx->fn = fn;
	ctx->policy = flowsig_flow_policy(flow);
	flowsig_sessions_of(flow, &env->current_session, &env->successor);
	env->now = flowsig_time_now((env->current_session && env->current_session->timed) ||
				    (env->successor && env->successor->timed));
	env->policy = &ctx->policy->tx;
	env->block_period = (u64)(ctx->policy->block_period_us ?: READ_ONCE(fn->block_period_us)) *
			    NSEC_PER_USEC;
	env->block_size = ctx->policy->block_size ?: READ_ONCE(fn->block_size);
	env->host_bytes = percpu_counter_read(&fn->senders->bytes);
	env->work = flowsig_workspace();
	env->counters = this_cpu_ptr(flow->stats)->count;
}

/* Returns the memory that the packets took. */
static size_t resume_all(const struct flowsig_tx_ctx *ctx, struct list_head *packets)
{
	struct flowsig_net_flow *flow = ctx->policy->flow;
	struct flowsig_conntrack_memo memo = { };
	u64 now = ktime_get_ns(), delay = 0;
	struct flowsig_held *held, *next;
	size_t bytes = 0;

	list_for_each_entry_safe(held, next, packets, tx.link) {
		const struct flowsig_tx_packet packet = held->tx;
		unsigned int added = packet.control ? held->packet.skb->len : packet.added;
		bool sent = false;

		bytes += packet.size;
		if (packet.verdict == FLOWSIG_DROPPED) {
			flowsig_held_drop(ctx->fn, held);
		} else {
			flowsig_conntrack_share(&memo, held->packet.skb);
			sent = flowsig_held_resume(ctx->fn, held);
		}
		if (sent)
			flowsig_flow_add_bytes(flow, added);
		if (packet.control) {
			flowsig_net_add(ctx->fn, FLOWSIG_NET_CONTROL_SENT, sent);
		} else if (!sent) {
			flowsig_drop_note(flow, &packet.outgoing.datagram.ends, FLOWSIG_DROPPED, 1,
					  false);
		} else {
			flowsig_flow_count(flow, packet.verdict);
			if (packet.verdict != FLOWSIG_SIGNED)
				continue;
			delay += now - packet.arrived;
			if ((int)added > packet.spare)
				flowsig_flow_count(flow, FLOWSIG_FRAGMENTED);
		}
	}
	flowsig_flow_add_delay(flow, delay);
	flowsig_conntrack_memo_uninit(&memo);
	return bytes;
}

/* Keeps the namespace's total in step with the stream's. */
static void account(struct flowsig_net *fn, struct flowsig_tx_stream *stream)
{
	percpu_counter_add_batch(&fn->senders->bytes, (long)(stream->tx.bytes - stream->counted),
				 NET_BYTES_BATCH);
	stream->counted = stream->tx.bytes;
}

/* The timer is only ever brought forward, and the sender looks again at what is due. */
static void arm(struct flowsig_tx_stream *stream, u64 when)
{
	if (!stream->closed && when < stream->armed_for) {
		stream->armed_for = when;
		hrtimer_start(&stream->timer, ns_to_ktime(when), HRTIMER_MODE_ABS_SOFT);
	}
}

/*
 * The stack is entered without the lock, since a tunnel can lead back here. One
 * CPU at a time empties the ready list, which keeps the packets in order.
 */
static void transmit_and_unlock(struct flowsig_tx_ctx *ctx, struct flowsig_tx_stream *stream)
	__releases(&stream->lock)
{
	struct flowsig_held *held;

	if (ctx->env.overflows)
		flowsig_net_add(ctx->fn, FLOWSIG_NET_QUEUE_LIMIT, ctx->env.overflows);
	list_for_each_entry(held, &ctx->env.out, tx.link)
		flowsig_held_charge(held);
	list_splice_tail(&ctx->env.out, &stream->ready);

	for (int round = 0; round < MAX_TRANSMIT_ROUNDS; round++) {
		LIST_HEAD(packets);
		size_t bytes;

		if (stream->transmitting || list_empty(&stream->ready))
			break;
		list_splice_init(&stream->ready, &packets);
		stream->transmitting = true;
		spin_unlock(&stream->lock);
		bytes = resume_all(ctx, &packets);
		spin_lock(&stream->lock);
		stream->transmitting = false;
		stream->tx.bytes -= bytes;
	}
	account(ctx->fn, stream);
	arm(stream, stream->transmitting || list_empty(&stream->ready) ? stream->tx.deadline :
									 ctx->env.now.monotonic);
	spin_unlock(&stream->lock);
}

static void run(struct flowsig_tx_stream *stream, bool flushing)
{
	struct flowsig_tx_ctx ctx;

	rcu_read_lock();
	spin_lock(&stream->lock);
	ctx_init(&ctx, stream->key.flow);
	stream->armed_for = U64_MAX;
	if (flushing)
		flowsig_tx_flush(&stream->tx, &ctx.env);
	else
		flowsig_tx_tick(&stream->tx, &ctx.env);
	transmit_and_unlock(&ctx, stream);
	rcu_read_unlock();
}

static enum hrtimer_restart on_timer(struct hrtimer *timer)
{
	run(container_of(timer, struct flowsig_tx_stream, timer), false);
	return HRTIMER_NORESTART;
}

unsigned int flowsig_tx_hook(struct flowsig_net *fn, const struct flowsig_policy *policy,
			     struct flowsig_packet *packet, const struct nf_hook_state *state)
{
	const struct flowsig_endpoints *ends = &packet->datagram.ends;
	struct flowsig_tx_key key = {
		.flow = policy->flow,
		.ifindex = skb_dst(packet->skb)->dev->ifindex,
		.port = flowsig_packet_port(packet),
	};
	struct flowsig_tx_stream *stream;
	struct flowsig_held *held = NULL;
	struct flowsig_tx_ctx ctx;

	memcpy(key.source, ends->source, sizeof(key.source));
	memcpy(key.group, ends->group, sizeof(key.group));
	stream = flowsig_tx_stream_lock(fn, &key, on_timer);
	if (!stream) {
		flowsig_flow_count(policy->flow, FLOWSIG_UNSIGNED);
		return NF_ACCEPT;
	}
	__acquire(&stream->lock);
	ctx_init(&ctx, policy->flow);
	/* Dropped here, it makes the application's call fail. */
	if (flowsig_tx_is_full(&stream->tx, &ctx.env))
		flowsig_net_count(fn, FLOWSIG_NET_QUEUE_LIMIT);
	else
		held = flowsig_held_take_outbound(fn, packet, state);
	if (!held) {
		spin_unlock(&stream->lock);
		flowsig_drop_note(policy->flow, ends, FLOWSIG_DROPPED, 1, false);
		return NF_DROP;
	}
	flowsig_tx_push(&stream->tx, &ctx.env, &held->tx);
	transmit_and_unlock(&ctx, stream);
	return NF_STOLEN;
}

/*
 * A closed stream never arms its timer again, so cancelling it is final. A hook
 * may still be looking at the stream, but only to see that it is closed.
 */
static void reap(struct flowsig_net *fn, bool idle, const struct flowsig_net_flow *flow)
{
	struct flowsig_tx_stream *stream, *next;
	LIST_HEAD(closed);

	flowsig_tx_table_close(fn, idle, flow, &closed);
	list_for_each_entry_safe(stream, next, &closed, link) {
		hrtimer_cancel(&stream->timer);
		local_bh_disable();
		run(stream, true);
		local_bh_enable();
		flowsig_net_add(fn, FLOWSIG_NET_SIGN_STREAMS, -1);
		kfree_rcu(stream, rcu);
		cond_resched();
	}
}

bool flowsig_tx_sweep(struct flowsig_net *fn)
{
	reap(fn, true, NULL);
	return READ_ONCE(fn->senders->count);
}

void flowsig_tx_close(struct flowsig_net *fn, const struct flowsig_net_flow *flow)
{
	reap(fn, false, flow);
}
