// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>
#include <net/dst.h>
#include <net/sock.h>

#include "conntrack.h"
#include "held.h"
#include "hooks.h"

static struct kmem_cache *held_cache __read_mostly;

static struct flowsig_held *held_alloc(struct flowsig_net *fn, const struct flowsig_packet *packet)
{
	struct flowsig_held *held = kmem_cache_zalloc(held_cache, GFP_ATOMIC | __GFP_NOWARN);

	if (!held)
		return NULL;
	held->packet = *packet;
	held->size = packet->skb->truesize + sizeof(*held);
	flowsig_net_add(fn, FLOWSIG_NET_HELD_BYTES, held->size);
	return held;
}

static void held_free(struct flowsig_net *fn, struct flowsig_held *held)
{
	if (held->outbound && held->sk)
		sock_put(held->sk);
	flowsig_net_add(fn, FLOWSIG_NET_HELD_BYTES, -(s64)held->size);
	kmem_cache_free(held_cache, held);
}

static void hold_socket(struct flowsig_held *held, struct sock *sk)
{
	if (sk && refcount_inc_not_zero(&sk->sk_refcnt))
		held->sk = sk;
}

/*
 * Left charged to its socket, half a block could fill the send buffer and stall
 * the sender until the timer. Orphaned, it would lose the socket's loopback and
 * timestamp settings. So the charge alone is lifted, until the block is signed.
 */
static void take_outbound(struct flowsig_held *held, const struct nf_hook_state *state)
{
	struct sk_buff *skb = held->packet.skb;

	held->outbound = true;
	hold_socket(held, state->sk);
	if (skb->destructor == sock_wfree) {
		skb_orphan_partial(skb);
		held->uncharged = skb->sk;
	} else {
		skb_orphan(skb);
	}
}

static void take_inbound(struct flowsig_held *held, const struct nf_hook_state *state)
{
	struct sk_buff *skb = held->packet.skb;

	held->ifindex = skb->dev->ifindex;
	held->in_ifindex = state->in->ifindex;
	/* Neither early demux nor the bridge holds a reference to what it points at. */
	skb_orphan(skb);
#if IS_ENABLED(CONFIG_BRIDGE_NETFILTER)
	skb_ext_del(skb, SKB_EXT_BRIDGE_NF);
#endif
}

struct flowsig_held *flowsig_held_take(struct flowsig_net *fn, const struct flowsig_packet *packet,
				       const struct nf_hook_state *state)
{
	struct flowsig_held *held;

	if (!skb_dst_force(packet->skb))
		return NULL;
	held = held_alloc(fn, packet);
	if (!held)
		return NULL;
	held->okfn = state->okfn;
	if (state->hook == NF_INET_LOCAL_OUT)
		take_outbound(held, state);
	else
		take_inbound(held, state);
	packet->skb->dev = NULL;
	return held;
}

struct flowsig_held *flowsig_held_control(struct flowsig_net *fn, const struct flowsig_held *model,
					  u16 port, const u8 *message, size_t len, bool alongside)
{
	struct flowsig_packet packet;
	struct flowsig_held *held;

	if (flowsig_packet_build(&packet, &model->packet, fn->net, port, message, len))
		return NULL;
	held = held_alloc(fn, &packet);
	if (!held) {
		kfree_skb(packet.skb);
		return NULL;
	}
	held->okfn = model->okfn;
	held->outbound = true;
	held->control = true;
	if (alongside && model->uncharged) {
		hold_socket(held, model->sk);
		skb_set_owner_w(packet.skb, model->packet.skb->sk);
	} else {
		skb_set_delivery_time(packet.skb, 0, 0);
	}
	return held;
}

void flowsig_held_charge(struct flowsig_held *held)
{
	struct sock *owner = held->packet.skb->sk;

	if (!held->uncharged)
		return;
	held->uncharged = false;
	/* The skb gives up its reference before it takes the charge. */
	sock_hold(owner);
	skb_set_owner_w(held->packet.skb, owner);
	sock_put(owner);
}

bool flowsig_held_has_route(const struct flowsig_net *fn, const struct flowsig_held *held)
{
	const struct net_device *dev = READ_ONCE(skb_dst(held->packet.skb)->dev);

	/* A deleted route points at the black hole, which is up and in the first namespace. */
	return dev != blackhole_netdev && (dev->flags & IFF_UP) && net_eq(dev_net(dev), fn->net);
}

bool flowsig_held_find_interfaces(const struct flowsig_net *fn, struct flowsig_held *held)
{
	held->in = dev_get_by_index_rcu(fn->net, held->in_ifindex);
	held->packet.skb->dev = dev_get_by_index_rcu(fn->net, held->ifindex);
	return held->in && held->packet.skb->dev;
}

static bool restore_interfaces(struct flowsig_held *held, struct nf_hook_state *state)
{
	struct sk_buff *skb = held->packet.skb;

	if (held->outbound) {
		state->hook = NF_INET_LOCAL_OUT;
		state->sk = held->sk;
		state->out = READ_ONCE(skb_dst(skb)->dev);
		return flowsig_held_has_route(flowsig_net(state->net), held);
	}
	state->hook = NF_INET_LOCAL_IN;
	state->in = held->in;
	return true;
}

bool flowsig_held_resume(struct flowsig_net *fn, struct flowsig_held *held)
{
	struct nf_hook_state state = {
		.pf = held->packet.ipv6 ? NFPROTO_IPV6 : NFPROTO_IPV4,
		.net = fn->net,
		.okfn = held->okfn,
	};
	bool resumed;

	if (!restore_interfaces(held, &state) ||
	    (held->control && !flowsig_conntrack_track(held->packet.skb, &state))) {
		flowsig_held_drop(fn, held);
		return false;
	}
	resumed = flowsig_hooks_resume(held->packet.skb, &state);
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
