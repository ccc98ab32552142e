// SPDX-License-Identifier: GPL-2.0
#include <linux/netfilter_bridge.h>
#include <linux/slab.h>
#include <net/dst.h>
#include <net/sock.h>

#include "conntrack.h"
#include "held.h"
#include "selector.h"
#include "workspace.h"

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
static void start_signing(struct flowsig_net *fn, struct flowsig_held *held)
{
	held->signing = true;
	held->tx.size = size_of(held);
	flowsig_net_add(fn, FLOWSIG_NET_HELD_BYTES, held->tx.size);
}

void flowsig_held_free(struct flowsig_net *fn, struct flowsig_held *held)
{
	if (held->signing) {
		flowsig_net_add(fn, FLOWSIG_NET_HELD_BYTES, -(s64)held->tx.size);
		if (held->sk)
			sock_put(held->sk);
	}
	kmem_cache_free(held_cache, held);
}

struct flowsig_held *flowsig_held_take(const struct flowsig_packet *packet,
				       const struct nf_hook_state *state)
{
	struct sk_buff *skb = packet->skb;
	struct flowsig_held *held;

	if ((skb_dst(skb) || !flowsig_packet_at_gateway(packet)) && !skb_dst_force(skb))
		return NULL;
	held = held_alloc(packet);
	if (!held)
		return NULL;
	held->okfn = state->okfn;
	if (packet->attach != FLOWSIG_AT_OUTPUT) {
		held->ifindex = skb->dev->ifindex;
		held->in_ifindex = state->in->ifindex;
		held->rx_handler = rcu_access_pointer(skb->dev->rx_handler);
		/* Neither early demux nor the bridge holds a reference to what it points at. */
		skb_orphan(skb);
		flowsig_skb_leave_br_netfilter(skb);
	}
	skb->dev = NULL;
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

struct flowsig_held *flowsig_held_take_to_sign(const struct flowsig_tx_ctx *ctx,
					       struct flowsig_packet *packet,
					       const struct nf_hook_state *state)
{
	struct flowsig_held *held = NULL;

	if (!flowsig_packet_normalise(packet, ctx->policy->mtu))
		held = flowsig_held_take(packet, state);
	if (!held)
		return NULL;
	start_signing(ctx->fn, held);
	held->tx.outgoing.datagram = packet->datagram;
	held->tx.room = max_t(int, packet->mtu - flowsig_packet_payload_offset(packet), 0);
	held->tx.spare = flowsig_packet_spare(packet);
	held->tx.urgent = is_urgent(packet->skb, state->sk, ctx->env.block_period);
	held->tx.most = flowsig_packet_most_added(packet);
	/* Only a raw socket or another signer sends these, and they have no place for a trailer. */
	held->tx.unsignable = packet->bad_length || flowsig_packet_surplus(packet);
	hold_socket(held, state->sk);
	lift_charge(held);
	note_cpu(packet->skb);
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

	if (flowsig_packet_build(&packet, &template->packet, ctx->fn->net,
				 ctx->policy->control_port, message, len))
		return NULL;
	held = held_alloc(&packet);
	if (!held) {
		kfree_skb(packet.skb);
		return NULL;
	}
	start_signing(ctx->fn, held);
	held->okfn = template->okfn;
	held->ifindex = template->ifindex;
	held->in_ifindex = template->in_ifindex;
	held->rx_handler = template->rx_handler;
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

/*
 * The interface that a gateway's packet is to enter by again, or NULL. A port that has
 * the same handler is still a port, of a bridge module that has not been reloaded
 * elsewhere, and stays so for this RCU section. So @okfn is safe to call.
 */
static struct net_device *entry_of(const struct flowsig_net *fn, const struct flowsig_held *held)
{
	struct net_device *dev = dev_get_by_index_rcu(fn->net, held->ifindex);

	if (!dev || !netif_running(dev))
		return NULL;
	if (held->packet.attach == FLOWSIG_AT_BRIDGE &&
	    (!held->rx_handler || rcu_dereference(dev->rx_handler) != held->rx_handler))
		return NULL;
	return dev;
}

bool flowsig_host_can_leave(struct flowsig_tx_env *env, const struct flowsig_tx_packet *packet)
{
	const struct flowsig_held *held = container_of(packet, struct flowsig_held, tx);
	const struct flowsig_net *fn = container_of(env, struct flowsig_tx_ctx, env)->fn;

	return flowsig_packet_at_gateway(&held->packet) ? !!entry_of(fn, held) :
							  has_route(fn, held);
}

struct flowsig_rx_packet *flowsig_host_hold(struct flowsig_rx_env *env,
					    const struct flowsig_rx_packet *packet)
{
	const struct flowsig_rx_ctx *ctx = container_of(env, struct flowsig_rx_ctx, env);
	struct flowsig_held *held = flowsig_held_take(ctx->packet, ctx->state);

	if (!held)
		return NULL;
	held->rx = *packet;
	held->rx.size = size_of(held);
	held->control = !packet->policy;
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

	container_of(env, struct flowsig_rx_ctx, env)->packet = &held->packet;
	flowsig_packet_map(&held->packet, env->work->packet);
	packet->datagram.payload = held->packet.datagram.payload;
	return flowsig_held_select(flowsig_rx_net(env), held);
}

bool flowsig_held_find_interfaces(const struct flowsig_net *fn, struct flowsig_held *held)
{
	struct sk_buff *skb = held->packet.skb;

	if (flowsig_packet_at_gateway(&held->packet)) {
		held->in = entry_of(fn, held);
		skb->dev = held->in;
	} else {
		held->in = dev_get_by_index_rcu(fn->net, held->in_ifindex);
		skb->dev = dev_get_by_index_rcu(fn->net, held->ifindex);
	}
	return held->in && skb->dev;
}

bool flowsig_held_state(struct nf_hook_state *state, struct flowsig_net *fn,
			struct flowsig_held *held)
{
	*state = (struct nf_hook_state){
		.pf = held->packet.ipv6 ? NFPROTO_IPV6 : NFPROTO_IPV4,
		.net = fn->net,
		.okfn = held->okfn,
	};
	switch (held->packet.attach) {
	case FLOWSIG_AT_OUTPUT:
		state->hook = NF_INET_LOCAL_OUT;
		state->sk = held->sk;
		state->out = READ_ONCE(skb_dst(held->packet.skb)->dev);
		return has_route(fn, held);
	case FLOWSIG_AT_INPUT:
		state->hook = NF_INET_LOCAL_IN;
		break;
	case FLOWSIG_AT_ROUTER:
		state->hook = NF_INET_PRE_ROUTING;
		break;
	case FLOWSIG_AT_BRIDGE:
		state->pf = NFPROTO_BRIDGE;
		state->hook = NF_BR_PRE_ROUTING;
		break;
	}
	if (held->signing && !flowsig_held_find_interfaces(fn, held))
		return false;
	state->in = held->in;
	return true;
}

bool flowsig_held_resume(struct flowsig_net *fn, struct flowsig_held *held)
{
	struct sk_buff *skb = held->packet.skb;
	struct nf_hook_state state;
	bool resumed;

	if (!flowsig_held_state(&state, fn, held) ||
	    (held->signing && held->tx.control && !flowsig_conntrack_track(skb, &state))) {
		flowsig_held_drop(fn, held);
		return false;
	}
	if (held->signing)
		charge(held);
	resumed = flowsig_workspace_resume(fn, skb, held->packet.hook, &state);
	flowsig_held_free(fn, held);
	return resumed;
}

void flowsig_held_drop(struct flowsig_net *fn, struct flowsig_held *held)
{
	kfree_skb_reason(held->packet.skb, SKB_DROP_REASON_NETFILTER_DROP);
	flowsig_held_free(fn, held);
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
