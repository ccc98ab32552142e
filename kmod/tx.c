// SPDX-License-Identifier: GPL-2.0
/*
 * The module's side of an outgoing packet: take it from the hook, give it to its
 * stream's sender (core/engine/tx.c), and put what comes out back into the stack.
 */
#include <net/dst.h>
#include <net/sock.h>

#include "drop.h"
#include "session.h"
#include "stream_stats.h"
#include "tx.h"
#include "tx_stream.h"
#include "workspace.h"

#define NET_BYTES_BATCH		(256 << 10)
/* After this many refills of the ready list by other CPUs, the timer takes over. */
#define MAX_TRANSMIT_ROUNDS	8
/* How often a stream looks whether a full socket has room again. */
#define SOCKET_POLL		NSEC_PER_MSEC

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
	env->credentials = rcu_dereference(flow->credentials);
	env->policy = &ctx->policy->tx;
	env->block_period = (u64)(ctx->policy->block_period_us ?: READ_ONCE(fn->block_period_us)) *
			    NSEC_PER_USEC;
	env->block_size = ctx->policy->block_size ?: READ_ONCE(fn->block_size);
	env->host_bytes = percpu_counter_read(&fn->senders->bytes);
	env->work = flowsig_workspace();
	env->counters = this_cpu_ptr(flow->stats)->count;
}

/*
 * Returns the memory that the packets took. Unless @forced, it leaves on the list
 * those that would put more into a queueing discipline than their socket allows.
 */
static size_t resume_all(const struct flowsig_tx_ctx *ctx, struct list_head *packets,
			 struct flowsig_conntrack_memo *memo, bool forced)
{
	struct flowsig_net_flow *flow = ctx->policy->flow;
	u64 now = ktime_get_ns(), delay = 0;
	struct flowsig_held *held, *next;
	struct flowsig_endpoints ends;
	unsigned int signed_count = 0;
	size_t bytes = 0;
	int ifindex = 0;

	list_for_each_entry_safe(held, next, packets, tx.link) {
		struct flowsig_tx_packet packet = held->tx;
		unsigned int added = packet.control ? held->packet.skb->len : packet.added;
		bool sent = false;

		if (!forced && flowsig_held_must_wait(held))
			break;
		list_del(&held->tx.link);
		ifindex = held->packet.ifindex;
		bytes += packet.size;
		/* A gateway has no application to tell, and keeps forwarding. */
		if (packet.verdict == FLOWSIG_DROPPED && !packet.control &&
		    flowsig_packet_at_gateway(&held->packet))
			packet.verdict = FLOWSIG_UNSIGNED;
		if (packet.verdict == FLOWSIG_DROPPED) {
			flowsig_held_drop(ctx->fn, held);
		} else {
			flowsig_conntrack_share(memo, held->packet.skb,
						packet.control ? 0 : packet.paced.arrived);
			sent = flowsig_held_resume(ctx->fn, held);
		}
		if (sent)
			flowsig_flow_add_bytes(flow, added);
		if (packet.control) {
			flowsig_net_add(ctx->fn, FLOWSIG_NET_CONTROL_SENT, sent);
			continue;
		}
		ends = packet.outgoing.datagram.ends;
		if (sent && packet.verdict == FLOWSIG_SIGNED) {
			signed_count++;
			delay += now - packet.paced.arrived;
			if ((int)added > packet.spare)
				flowsig_flow_count(flow, FLOWSIG_FRAGMENTED);
			continue;
		}
		if (sent)
			flowsig_flow_count(flow, packet.verdict);
		else
			flowsig_drop_note(flow, &ends, FLOWSIG_DROPPED, 1, false);
		flowsig_stream_stats_add(ctx->fn, flow, &ends, ifindex,
					 sent ? packet.verdict : FLOWSIG_DROPPED, 1);
	}
	if (!signed_count)
		return bytes;
	flowsig_flow_add(flow, FLOWSIG_SIGNED, signed_count);
	flowsig_stream_stats_add(ctx->fn, flow, &ends, ifindex, FLOWSIG_SIGNED, signed_count);
	flowsig_flow_add_delay(flow, delay);
	return bytes;
}

/* Keeps the namespace's total in step with the stream's. */
static void account(struct flowsig_net *fn, struct flowsig_tx_stream *stream)
{
	percpu_counter_add_batch(&fn->senders->bytes, (long)(stream->tx.bytes - stream->counted),
				 NET_BYTES_BATCH);
	stream->counted = stream->tx.bytes;
}

/*
 * The timer is only ever brought forward, and the sender looks again at what is due.
 * It follows the application to its CPU: a veth delivers on the CPU that sends, and
 * would not keep the order of packets that two of them release in turn.
 */
static void arm(struct flowsig_tx_stream *stream, u64 when)
{
	if (stream->closed || when == U64_MAX ||
	    (when >= stream->armed_for && stream->cpu == smp_processor_id()))
		return;
	stream->armed_for = when;
	stream->cpu = smp_processor_id();
	hrtimer_start(&stream->timer, ns_to_ktime(when), HRTIMER_MODE_ABS_PINNED_SOFT);
}

static void take_output(struct flowsig_tx_ctx *ctx, struct flowsig_tx_stream *stream)
{
	if (ctx->env.overflows)
		flowsig_net_add(ctx->fn, FLOWSIG_NET_QUEUE_LIMIT, ctx->env.overflows);
	list_splice_tail(&ctx->env.out, &stream->ready);
}

/*
 * The stack is entered without the lock, since a tunnel can lead back here. One
 * CPU at a time empties the ready list, which keeps the packets in order.
 */
static void transmit_and_unlock(struct flowsig_tx_ctx *ctx, struct flowsig_tx_stream *stream)
	__releases(&stream->lock)
{
	u64 retry = ctx->env.now.monotonic;

	take_output(ctx, stream);
	for (int round = 0; round < MAX_TRANSMIT_ROUNDS || stream->closed; round++) {
		bool closed = stream->closed;
		LIST_HEAD(packets);
		size_t bytes;

		if (stream->transmitting || list_empty(&stream->ready))
			break;
		list_splice_init(&stream->ready, &packets);
		stream->transmitting = true;
		spin_unlock(&stream->lock);
		bytes = resume_all(ctx, &packets, &stream->memo, closed);
		spin_lock(&stream->lock);
		stream->transmitting = false;
		stream->tx.bytes -= bytes;
		list_splice(&packets, &stream->ready);
		if (!list_empty(&packets) && !stream->closed) {
			retry += SOCKET_POLL;
			break;
		}
	}
	account(ctx->fn, stream);
	if (stream->transmitting || list_empty(&stream->ready))
		retry = U64_MAX;
	if (!stream->transmitting && retry == U64_MAX && !flowsig_tx_holds_data(&stream->tx))
		flowsig_conntrack_memo_uninit(&stream->memo);
	arm(stream, min(stream->tx.deadline, retry));
	spin_unlock(&stream->lock);
}

static void run(struct flowsig_tx_stream *stream, bool flushing)
{
	struct flowsig_tx_ctx ctx;

	rcu_read_lock();
	flowsig_workspace_lock(READ_ONCE(stream->flow)->fn);
	spin_lock(&stream->lock);
	ctx_init(&ctx, stream->flow);
	stream->armed_for = U64_MAX;
	if (flushing)
		flowsig_tx_flush(&stream->tx, &ctx.env);
	else
		flowsig_tx_tick(&stream->tx, &ctx.env);
	transmit_and_unlock(&ctx, stream);
	flowsig_workspace_unlock();
	rcu_read_unlock();
}

static enum hrtimer_restart on_timer(struct hrtimer *timer)
{
	run(container_of(timer, struct flowsig_tx_stream, timer), false);
	return HRTIMER_NORESTART;
}

/* What the stream has gathered is the former flow's to sign, and stays ahead of what follows. */
static noinline void change_flow(struct flowsig_tx_stream *stream, struct flowsig_net_flow *flow)
{
	struct flowsig_tx_ctx ctx;

	ctx_init(&ctx, stream->flow);
	flowsig_tx_hand_over(&stream->tx, &ctx.env);
	take_output(&ctx, stream);
	WRITE_ONCE(stream->flow, flow);
	arm(stream, ctx.env.now.monotonic);
}

unsigned int flowsig_tx_hook(struct flowsig_net *fn, const struct flowsig_policy *policy,
			     struct flowsig_packet *packet, const struct nf_hook_state *state)
{
	const struct flowsig_endpoints *ends = &packet->datagram.ends;
	bool gateway = flowsig_packet_at_gateway(packet);
	struct flowsig_tx_key key = {
		.ifindex = packet->ifindex,
		.mark = policy->mark,
		.port = flowsig_packet_port(packet),
		.vlan = flowsig_skb_vlan(packet->skb),
		.attach = packet->attach,
		.hop_limit = flowsig_packet_hop_limit(packet),
		.loops = !gateway && sk_mc_loop(state->sk),
	};
	struct flowsig_tx_stream *stream = NULL;
	struct flowsig_held *held = NULL;
	struct flowsig_tx_ctx ctx;

	memcpy(key.source, ends->source, sizeof(key.source));
	memcpy(key.group, ends->group, sizeof(key.group));
	/* At the output, one that came in by an interface is a stranger's, sent on by nft's dup. */
	if (gateway || !packet->skb->skb_iif)
		stream = flowsig_tx_stream_lock(policy->flow, &key, on_timer);
	if (!stream) {
		flowsig_flow_count(policy->flow, FLOWSIG_UNSIGNED);
		flowsig_stream_stats_add(fn, policy->flow, ends, packet->ifindex, FLOWSIG_UNSIGNED,
					 1);
		return NF_ACCEPT;
	}
	__acquire(&stream->lock);
	if (stream->flow != policy->flow)
		change_flow(stream, policy->flow);
	ctx_init(&ctx, policy->flow);
	if (flowsig_tx_is_full(&stream->tx, &ctx.env))
		flowsig_net_count(fn, FLOWSIG_NET_QUEUE_LIMIT);
	else
		held = flowsig_held_take_to_sign(&ctx, packet, state);
	if (!held) {
		spin_unlock(&stream->lock);
		return flowsig_refuse(policy, packet, FLOWSIG_DROPPED);
	}
	flowsig_tx_push(&stream->tx, &ctx.env, &held->tx);
	transmit_and_unlock(&ctx, stream);
	return NF_STOLEN;
}

/*
 * A closed stream never arms its timer again, so cancelling it is final. A hook
 * may still be looking at the stream, but only to see that it is closed, or to
 * empty its ready list for good.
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
