/* SPDX-License-Identifier: GPL-2.0 */
/* A proof covers a whole datagram, so fragments are put together, and in a bridge cut up again. */
#ifndef FLOWSIG_FRAGMENTS_H
#define FLOWSIG_FRAGMENTS_H

#include "packet.h"

int flowsig_fragments_init(void);
void flowsig_fragments_uninit(void);

/* These two return a netfilter verdict: NF_ACCEPT for a packet that is whole, or no fragment. */
unsigned int flowsig_gather_local_ipv6(struct sk_buff *skb, struct net *net);
/* For a fragment at a gateway. Those of another interface or VLAN never join it. */
unsigned int flowsig_gather_forwarded(struct flowsig_packet *packet, struct net *net);
/* Call it in the IP hooks for any IPv6 packet that netfilter may have reassembled. */
void flowsig_ipv6_rewind(struct sk_buff *skb);

/* A bridge's last hook of ours: cuts up what has been given a size of fragment. */
unsigned int flowsig_fragment_hook(void *priv, struct sk_buff *skb,
				   const struct nf_hook_state *state);

#endif
