/* SPDX-License-Identifier: GPL-2.0 */
/* Packets taken out of a netfilter hook, and their way back in. */
#ifndef FLOWSIG_HELD_H
#define FLOWSIG_HELD_H

#include <linux/netfilter.h>

#include "net.h"
#include "packet.h"
#include "receive.h"

/*
 * A held packet keeps its route, but no interface: that is looked up again at
 * release, so that removing one never waits for us.
 */
struct flowsig_held {
	struct list_head link;
	struct flowsig_packet packet;
	int (*okfn)(struct net *net, struct sock *sk, struct sk_buff *skb);
	unsigned int size;	/* of memory, when it was taken */
	u64 due;		/* monotonic; for the holder to use */
	bool outbound;
	bool control;
	enum flowsig_counter verdict;	/* what it counts as, if nothing changes */

	union {
		struct {	/* outbound */
			struct flowsig_outgoing outgoing;
			struct sock *sk;
			bool uncharged;
		};
		struct {	/* inbound */
			int ifindex;
			int in_ifindex;
			struct net_device *in;	/* from flowsig_held_find_interfaces() on */
			u64 arrived;
			struct flowsig_moment arrival;
			struct flowsig_wait wait;
			struct flowsig_waiter *waiter;
			bool shadow;
		};
	};
};

static inline struct flowsig_held *first_held(struct list_head *list)
{
	return list_first_entry_or_null(list, struct flowsig_held, link);
}

int flowsig_held_init(void);
void flowsig_held_uninit(void);

/* Takes over the packet's skb, or returns NULL and leaves it to the caller. */
struct flowsig_held *flowsig_held_take(struct flowsig_net *fn, const struct flowsig_packet *packet,
				       const struct nf_hook_state *state);
/*
 * A control packet that leaves as @model would. Only one that is @alongside it
 * shares its socket and transmit time.
 */
struct flowsig_held *flowsig_held_control(struct flowsig_net *fn, const struct flowsig_held *model,
					  u16 port, const u8 *message, size_t len, bool alongside);
/* Counts an outbound packet against its socket's send buffer again. */
void flowsig_held_charge(struct flowsig_held *held);
/* Whether an outbound packet can still leave. The caller holds the RCU read lock. */
bool flowsig_held_has_route(const struct flowsig_net *fn, const struct flowsig_held *held);
/* Whether an inbound one can. It must then be resumed or dropped in the same RCU section. */
bool flowsig_held_find_interfaces(const struct flowsig_net *fn, struct flowsig_held *held);

/*
 * Sends the packet on to the hooks that follow ours, and frees @held. Returns
 * false if it had to be dropped instead. Call it under RCU with bottom halves
 * off, and with no lock held.
 */
bool flowsig_held_resume(struct flowsig_net *fn, struct flowsig_held *held);
void flowsig_held_drop(struct flowsig_net *fn, struct flowsig_held *held);

#endif
