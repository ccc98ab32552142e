/* SPDX-License-Identifier: GPL-2.0 */
/* Packets taken out of a netfilter hook, and their way back in. */
#ifndef FLOWSIG_HELD_H
#define FLOWSIG_HELD_H

#include "flow.h"
#include "packet.h"

/*
 * A held packet keeps any route, but no interface: that is looked up again at
 * release, so that removing one never waits for us.
 */
struct flowsig_held {
	struct flowsig_packet packet;
	int (*okfn)(struct net *net, struct sock *sk, struct sk_buff *skb);
	bool signing;

	/* For one that came in. */
	int ifindex;
	int in_ifindex;
	rx_handler_func_t *rx_handler;	/* of its bridge port */
	struct net_device *in;		/* from flowsig_held_find_interfaces() on */

	union {
		struct {
			struct flowsig_tx_packet tx;
			struct sock *sk;
			bool uncharged;
		};
		struct {
			struct flowsig_rx_packet rx;
			bool control;
			struct flowsig_net *fn;	/* while it is in a batch */
		};
	};
};

int flowsig_held_init(void);
void flowsig_held_uninit(void);

/* Both take over the packet's skb, or return NULL and leave it to the caller. */
struct flowsig_held *flowsig_held_take(const struct flowsig_packet *packet,
				       const struct nf_hook_state *state);
struct flowsig_held *flowsig_held_take_to_sign(const struct flowsig_tx_ctx *ctx,
					       struct flowsig_packet *packet,
					       const struct nf_hook_state *state);
/* Whether such a packet's socket has as much on its way as it could have without us. */
bool flowsig_held_must_wait(const struct flowsig_held *held);

/* Gives a packet to verify its flow as that is now. Returns false if it has gone. */
bool flowsig_held_select(struct flowsig_net *fn, struct flowsig_held *held);
/* Whether it can still go on. It must then be resumed or dropped in the same RCU section. */
bool flowsig_held_find_interfaces(const struct flowsig_net *fn, struct flowsig_held *held);
/* That of its hook. Returns false if its way on has gone. */
bool flowsig_held_state(struct nf_hook_state *state, struct flowsig_net *fn,
			struct flowsig_held *held);

/*
 * Sends the packet on to the hooks that follow ours, and frees @held. Returns
 * false if it had to be dropped instead. Call it under RCU with bottom halves
 * off, and with no lock held but the workspace's.
 */
bool flowsig_held_resume(struct flowsig_net *fn, struct flowsig_held *held);
void flowsig_held_drop(struct flowsig_net *fn, struct flowsig_held *held);
/* For one whose skb has passed to somebody else. */
void flowsig_held_free(struct flowsig_net *fn, struct flowsig_held *held);

#endif
