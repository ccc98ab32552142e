// SPDX-License-Identifier: GPL-2.0
/*
 * The first packet of a poll is verified at once, so a lone one waits for nothing. It also
 * schedules a NAPI instance of ours, which the kernel polls behind the driver's. Until then,
 * later packets are gathered. They are verified in order, and go on from their hook.
 */
#include <linux/netdevice.h>
#include <linux/slab.h>

#include "drop.h"
#include "rx.h"
#include "rx_batch.h"
#include "workspace.h"

struct batch {
	struct napi_struct napi;

	spinlock_t lock;	/* covers these four */
	bool scheduled;
	bool flushing;		/* whoever set it has the rest of the struct */
	unsigned int count;
	struct list_head gathered;

	struct flowsig_prehashes prehashes;
	u8 copies[U16_MAX];	/* of payloads that are not in one piece */
};

static struct net_device *napi_device;
static DEFINE_PER_CPU(struct batch *, batches);

/* Moves to @ready as many as are of the first one's namespace, and have room for their copies. */
static void prehash(struct batch *batch, struct flowsig_rx_ctx *ctx, struct list_head *all,
		    struct list_head *ready)
{
	struct flowsig_held *held, *next;
	size_t used = 0;

	batch->prehashes.count = 0;
	list_for_each_entry_safe(held, next, all, rx.link) {
		struct flowsig_packet *packet = &held->packet;
		size_t copy_len = skb_is_nonlinear(packet->skb) ?
				  packet->skb->len - flowsig_packet_payload_offset(packet) : 0;

		if (held->fn != ctx->fn || used + copy_len > sizeof(batch->copies))
			break;
		list_move_tail(&held->rx.link, ready);
		flowsig_packet_map(packet, batch->copies + used);
		used += copy_len;
		if (packet->datagram.payload)
			held->rx.prehash = flowsig_rx_prehash(&ctx->env, &batch->prehashes,
							      &packet->datagram,
							      flowsig_packet_surplus(packet),
							      packet->ifindex);
	}
	flowsig_prehash_run(&batch->prehashes, &ctx->env.work->scratch);
}

static void verify_one(struct flowsig_rx_ctx *ctx, struct flowsig_held *held)
{
	unsigned int verdict = NF_DROP;
	const struct flowsig_policy *policy;
	struct nf_hook_state state;

	if (flowsig_held_select(ctx->fn, held)) {
		policy = flowsig_policy_of(held->rx.policy);
		if (flowsig_held_find_interfaces(ctx->fn, held) &&
		    flowsig_held_state(&state, ctx->fn, held))
			verdict = flowsig_rx_verify(ctx, policy, &held->packet, held->rx.prehash,
						    &state);
		else
			flowsig_drop_note(policy->flow, &held->packet.datagram.ends,
					  FLOWSIG_UNVERIFIABLE, 1, false);
	}
	if (verdict == NF_ACCEPT)
		flowsig_held_resume(ctx->fn, held);
	else if (verdict == NF_DROP)
		flowsig_held_drop(ctx->fn, held);
	else
		flowsig_held_free(ctx->fn, held);
}

/* Call it under RCU. @caller is the namespace for which the workspace is locked, if it is. */
static void flush_and_unlock(struct batch *batch, struct flowsig_net *caller)
	__releases(&batch->lock)
{
	struct flowsig_held *held, *next;
	LIST_HEAD(all);

	if (!batch->count || batch->flushing) {
		spin_unlock(&batch->lock);
		return;
	}
	list_splice_init(&batch->gathered, &all);
	batch->count = 0;
	batch->flushing = true;
	spin_unlock(&batch->lock);

	if (caller)
		flowsig_workspace_unlock();
	while (!list_empty(&all)) {
		struct flowsig_net *fn = list_first_entry(&all, struct flowsig_held, rx.link)->fn;
		struct flowsig_rx_ctx ctx;
		LIST_HEAD(ready);

		flowsig_workspace_lock(fn);
		/* The clock is read once all have come, so none seems earlier than it was. */
		flowsig_rx_ctx_init(&ctx, fn);
		prehash(batch, &ctx, &all, &ready);
		list_for_each_entry_safe(held, next, &ready, rx.link)
			verify_one(&ctx, held);
		flowsig_workspace_unlock();
	}
	if (caller)
		flowsig_workspace_lock(caller);

	spin_lock(&batch->lock);
	batch->flushing = false;
	if (batch->count)
		napi_schedule(&batch->napi);
	spin_unlock(&batch->lock);
}

static int on_poll(struct napi_struct *napi, int budget)
{
	struct batch *batch = container_of(napi, struct batch, napi);

	rcu_read_lock();
	spin_lock(&batch->lock);
	batch->scheduled = false;
	flush_and_unlock(batch, NULL);
	rcu_read_unlock();
	napi_complete(napi);
	return 0;
}

/*
 * Returns whether the packet is gathered. On PREEMPT_RT another task can come in during a flush.
 * Its packets wait their turn too, unless they fill the next batch before that flush ends.
 */
static bool gather(struct flowsig_net *fn, struct flowsig_packet *packet,
		   const struct nf_hook_state *state)
{
	struct batch *batch = __this_cpu_read(batches);
	struct flowsig_held *held = NULL;

	spin_lock(&batch->lock);
	if ((batch->scheduled || batch->flushing || batch->count) &&
	    batch->count < FLOWSIG_RX_BATCH && !packet->bad_length)
		held = flowsig_held_take(packet, state);
	if (!batch->scheduled)
		napi_schedule(&batch->napi);
	batch->scheduled = true;
	if (held) {
		held->fn = fn;
		list_add_tail(&held->rx.link, &batch->gathered);
	}
	if (!held || ++batch->count == FLOWSIG_RX_BATCH)
		flush_and_unlock(batch, fn);
	else
		spin_unlock(&batch->lock);
	return held;
}

/* Monitor mode holds no packet, and without lanes there is nothing to gain. */
unsigned int flowsig_rx_data_hook(struct flowsig_net *fn, const struct flowsig_policy *policy,
				  struct flowsig_packet *packet, const struct nf_hook_state *state)
{
	struct flowsig_rx_ctx ctx;

	if (!READ_ONCE(policy->monitor) && (flowsig_tuned & FLOWSIG_HASH_PATHS) &&
	    gather(fn, packet, state))
		return NF_STOLEN;
	flowsig_rx_ctx_init(&ctx, fn);
	return flowsig_rx_verify(&ctx, policy, packet, NULL, state);
}

/* A control message follows the packets that are gathered. */
unsigned int flowsig_rx_control_hook(struct flowsig_net *fn, const struct flowsig_policy *policy,
				     struct flowsig_packet *packet,
				     const struct nf_hook_state *state)
{
	struct batch *batch = __this_cpu_read(batches);

	if (!flowsig_rx_is_control(packet))
		return NF_ACCEPT;
	spin_lock(&batch->lock);
	flush_and_unlock(batch, fn);
	return flowsig_rx_take_control(fn, packet, state);
}

void flowsig_rx_batches_purge(struct flowsig_net *fn)
{
	struct flowsig_held *held, *next;
	int cpu;

	for_each_possible_cpu(cpu) {
		struct batch *batch = per_cpu(batches, cpu);

		spin_lock_bh(&batch->lock);
		list_for_each_entry_safe(held, next, &batch->gathered, rx.link) {
			if (held->fn != fn)
				continue;
			list_del(&held->rx.link);
			batch->count--;
			flowsig_held_drop(fn, held);
		}
		spin_unlock_bh(&batch->lock);
	}
}

void flowsig_rx_batches_uninit(void)
{
	int cpu;

	for_each_possible_cpu(cpu) {
		if (!per_cpu(batches, cpu))
			continue;
		napi_disable(&per_cpu(batches, cpu)->napi);
		__netif_napi_del(&per_cpu(batches, cpu)->napi);
	}
	/* A poll that has completed may not have returned yet. */
	synchronize_rcu();
	for_each_possible_cpu(cpu)
		kvfree(per_cpu(batches, cpu));
	free_netdev(napi_device);
}

int flowsig_rx_batches_init(void)
{
	int cpu;

	napi_device = alloc_netdev_dummy(0);
	if (!napi_device)
		return -ENOMEM;
	for_each_possible_cpu(cpu) {
		struct batch *batch = kvzalloc_node(sizeof(*batch), GFP_KERNEL, cpu_to_node(cpu));

		if (!batch) {
			flowsig_rx_batches_uninit();
			return -ENOMEM;
		}
		spin_lock_init(&batch->lock);
		INIT_LIST_HEAD(&batch->gathered);
		set_bit(NAPI_STATE_NO_BUSY_POLL, &batch->napi.state);
		netif_napi_add_weight(napi_device, &batch->napi, on_poll, NAPI_POLL_WEIGHT);
		napi_enable(&batch->napi);
		per_cpu(batches, cpu) = batch;
	}
	return 0;
}
