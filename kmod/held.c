// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>
#include <net/dst.h>
#include <net/sock.h>

#include "conntrack.h"
#include "held.h"
#include "selector.h"

/* What may be on its way from a socket with a smaller buffer: some 50 full-size packets. */
#define MIN_SEND_BUFFER (128 << 10)

static struct kmem_cache *held_cache __read_mostly;

static struct flowsig_held *held_alloc(const struct flowsig_packet *packet)
{
	struct flowsig_held *held = kmem_cache_zalloc(held_cache, GFP_ATOMIC | __GFP_NOWARN);

	if (held)
		held->packet = *packet;
	return held;
}

static unsigned int size_of(const struct flowsig_held *held)
{
	return held->packet.skb->truesize + sizeof(*held);
}

/* The receive queues count their own bytes. */
static void make_outbound(struct flowsig_net *fn, struct flowsig_held *held)
{
	held->outbound = true;
	held->tx.size = size_of(held);
	flowsig_net_add(fn, FLOWSIG_NET_HELD_BYTES, held->tx.size);
}

static void held_free(struct flowsig_net *fn, struct flowsig_held *held)
{
	if (held->outbound) {
		flowsig_net_add(fn, FLOWSIG_NET_HELD_BYTES, -(s64)held->tx.size);
		if (held->sk)
			sock_put(held->sk);
	}
	kmem_cache_free(held_cache, held);
}

static struct flowsig_held *take(const struct flowsig_packet *packet,
				 const struct nf_hook_state *state)
{
	struct flowsig_held *held = skb_dst_force(packet->skb) ? held_alloc(packet) : NULL;

	if (held)
		held->okfn = state->okfn;
	return held;
}

static void hold_socket(struct flowsig_held *held, struct sock *sk)
{
	if (sk && refcount_inc_not_zero(&sk->sk_refcnt))
		held->sk = sk;
}

/*
 * Left charged to its socket, half a block could fill the send buffer and stall
 * the sender until the timer. Orphaned, it would lose the socket's loopback and
 * timestamp settings. So the charge alone is lifted, until the packet leaves.
 */
static void lift_charge(struct flowsig_held *held)
{
	struct sk_buff *skb = held->packet.skb;

	if (skb->destructor == sock_wfree) {
		skb_orphan_partial(skb);
		held->uncharged = skb->sk;
	} else {
		skb_orphan(skb);
	}
}

/* ptp4l stops until it has its timestamp, and etf drops a packet whose time has passed. */
static bool is_urgent(const struct sk_buff *skb, const struct sock *sk, u64 period)
{
	ktime_t now;

	if (skb_shinfo(skb)->tx_flags & SKBTX_ANY_TSTAMP)
		return true;
	if (!skb->tstamp || !sk || !sk_fullsock(sk) || !sock_flag(sk, SOCK_TXTIME))
		return false;
	if (sk->sk_clockid == CLOCK_TAI)
		now = ktime_get_clocktai();
	else
		now = sk->sk_clockid == CLOCK_REALTIME ? ktime_get_real() : ktime_get();
	return skb->tstamp < now + 2 * period;
}

/* As the stack would have noted it, for the choice of a transmit queue. */
static void note_cpu(struct sk_buff *skb)
{
#ifdef CONFIG_XPS
	if (skb->sender_cpu - 1 >= nr_cpu_ids)
		skb->sender_cpu = smp_processor_id() + 1;
#endif
}

struct flowsig_held *flowsig_held_take_outbound(const struct flowsig_tx_ctx *ctx,
						struct flowsig_packet *packet,
						const struct nf_hook_state *state)
{
	struct flowsig_held *held = NULL;

	if (!flowsig_packet_normalise(packet, ctx->policy->mtu))
		held = take(packet, state);
	if (!held)
		return NULL;
	make_outbound(ctx->fn, held);
	held->tx.outgoing.datagram = packet->datagram;
	held->tx.room = max_t(int, packet->mtu - flowsig_packet_payload_offset(packet), 0);
	held->tx.spare = flowsig_packet_spare(packet);
	held->tx.urgent = is_urgent(packet->skb, state->sk, ctx->env.block_period);
	held->tx.most = flowsig_packet_most_added(packet);
	/* Only a raw socket sends these, and there is no place in them for a trailer. */
	held->tx.unsignable = packet->bad_length || flowsig_packet_surplus(packet);
	hold_socket(held, state->sk);
	lift_charge(held);
	note_cpu(packet->skb);
	packet->skb->dev = NULL;
	return held;
}

int flowsig_host_append(struct flowsig_tx_env *env, struct flowsig_tx_packet *packet,
			const u8 *proof, size_t len)
{
	const struct flowsig_tx_ctx *ctx = container_of(env, struct flowsig_tx_ctx, env);

	return flowsig_packet_append(&container_of(packet, struct flowsig_held, tx)->packet,
				     ctx->fn->net, env->policy->trailer, proof, len);
}

/* Only one that is @alongside a packet shares its socket and transmit time. */
struct flowsig_tx_packet *flowsig_host_control(struct flowsig_tx_env *env,
					       const struct flowsig_tx_packet *like,
					       const u8 *message, size_t len, bool alongside)
{
	const struct flowsig_tx_ctx *ctx = container_of(env, struct flowsig_tx_ctx, env);
	const struct flowsig_held *template = container_of(like, struct flowsig_held, tx);
	struct flowsig_packet packet;
	struct flowsig_held *held;

	if (flowsig_packet_build(&packet, &template->packet, ctx->fn->net, ctx->policy->control_port,
				 message, len))
		return NULL;
	held = held_alloc(&packet);
	if (!held) {
		kfree_skb(packet.skb);
		return NULL;
	}
	make_outbound(ctx->fn, held);
	held->okfn = template->okfn;
	if (alongside && template->uncharged) {
		hold_socket(held, template->sk);
		skb_set_owner_w(packet.skb, template->packet.skb->sk);
		lift_charge(held);
	} else {
		skb_set_delivery_time(packet.skb, 0, 0);
	}
	return &held->tx;
}

bool flowsig_held_must_wait(const struct flowsig_held *held)
{
	const struct sock *owner = held->packet.skb->sk;

	return held->uncharged && held->tx.verdict != FLOWSIG_DROPPED &&
	       sk_wmem_alloc_get(owner) >= max(READ_ONCE(owner->sk_sndbuf), MIN_SEND_BUFFER);
}

static void charge(struct flowsig_held *held)
{
	struct sock *owner = held->packet.skb->sk;

	if (!held->uncharged)
		return;
	/* The skb gives up its reference before it takes the charge. */
	sock_hold(owner);
	skb_set_owner_w(held->packet.skb, owner);
	sock_put(owner);
}

static bool has_route(const struct flowsig_net *fn, const struct flowsig_held *held)
{
	const struct net_device *dev = READ_ONCE(skb_dst(held->packet.skb)->dev);

	/* A deleted route points at the black hole, which is up and in the first namespace. */
	return dev != blackhole_netdev && (dev->flags & IFF_UP) && net_eq(dev_net(dev), fn->net);
}

bool flowsig_host_can_leave(struct flowsig_tx_env *env, const struct flowsig_tx_packet *packet)
{
	return has_route(container_of(env, struct flowsig_tx_ctx, env)->fn,
			 container_of(packet, struct flowsig_held, tx));
}

struct flowsig_rx_packet *flowsig_host_hold(struct flowsig_rx_env *env,
					    const struct flowsig_rx_packet *packet)
{
	const struct flowsig_rx_ctx *ctx = container_of(env, struct flowsig_rx_ctx, env);
	struct flowsig_held *held = take(ctx->packet, ctx->state);
	struct sk_buff *skb = ctx->packet->skb;

	if (!held)
		return NULL;
	held->rx = *packet;
	held->rx.size = size_of(held);
	held->control = !packet->policy;
	held->ifindex = skb->dev->ifindex;
	held->in_ifindex = ctx->state->in->ifindex;
	/* Neither early demux nor the bridge holds a reference to what it points at. */
	skb_orphan(skb);
#if IS_ENABLED(CONFIG_BRIDGE_NETFILTER)
	skb_ext_del(skb, SKB_EXT_BRIDGE_NF);
#endif
	skb->dev = NULL;
	return &held->rx;
}

bool flowsig_held_select(struct flowsig_net *fn, struct flowsig_held *held)
{
	const struct flowsig_selector *selector = flowsig_selector(fn, FLOWSIG_VERIFY);
	const struct flowsig_policy *policy = NULL;

	if (selector && !held->control)
		policy = flowsig_selector_find(selector, &held->packet);
	held->rx.policy = policy ? &policy->rx : NULL;
	return policy || held->control;
}

bool flowsig_host_reopen(struct flowsig_rx_env *env, struct flowsig_rx_packet *packet)
{
	struct flowsig_held *held = container_of(packet, struct flowsig_held, rx);

	flowsig_packet_map(&held->packet, env->work->packet);
	packet->datagram.payload = held->packet.datagram.payload;
	return flowsig_held_select(flowsig_rx_net(env), held);
}

bool flowsig_held_find_interfaces(const struct flowsig_net *fn, struct flowsig_held *held)
{
	held->in = dev_get_by_index_rcu(fn->net, held->in_ifindex);
	held->packet.skb->dev = dev_get_by_index_rcu(fn->net, held->ifindex);
	return held->in && held->packet.skb->dev;
}

bool flowsig_held_resume(struct flowsig_net *fn, struct flowsig_held *held)
{
	struct nf_hook_state state = {
		.pf = held->packet.ipv6 ? NFPROTO_IPV6 : NFPROTO_IPV4,
		.net = fn->net,
		.okfn = held->okfn,
	};
	struct sk_buff *skb = held->packet.skb;
	bool resumed;

	if (held->outbound) {
		state.hook = NF_INET_LOCAL_OUT;
		state.sk = held->sk;
		state.out = READ_ONCE(skb_dst(skb)->dev);
		if (!has_route(fn, held) ||
		    (held->tx.control && !flowsig_conntrack_track(skb, &state))) {
			flowsig_held_drop(fn, held);
			return false;
		}
		charge(held);
	} else {
		state.hook = NF_INET_LOCAL_IN;
		state.in = held->in;
	}
	resumed = flowsig_packet_resume(&held->packet, &state);
	held_free(fn, held);
	return resumed;
}

void flowsig_held_drop(struct flowsig_net *fn, struct flowsig_held *held)
{
	kfree_skb_reason(held->packet.skb, SKB_DROP_REASON_NETFILTER_DROP);
	held_free(fn, held);
}

int flowsig_held_init(void)
{
	held_cache = KMEM_CACHE(flowsig_held, 0);
	return held_cache ? 0 : -ENOMEM;
}

void flowsig_held_uninit(void)
{
	kmem_cache_destroy(held_cache);
}
