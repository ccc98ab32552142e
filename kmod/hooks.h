/* SPDX-License-Identifier: GPL-2.0 */
/* The module's places in netfilter. */
#ifndef FLOWSIG_HOOKS_H
#define FLOWSIG_HOOKS_H

#include <linux/netfilter.h>

#include "net.h"
#include "packet.h"

int flowsig_hooks_init(void);
void flowsig_hooks_uninit(void);
int flowsig_hooks_register(struct flowsig_net *fn, enum flowsig_direction direction);
void flowsig_hooks_unregister(struct flowsig_net *fn, enum flowsig_direction direction);

/* The hooks at this point of the stack as they are now, or NULL. */
static inline const struct nf_hook_entries *flowsig_hook_entries(const struct nf_hook_state *state)
{
	if (state->pf == NFPROTO_IPV4)
		return rcu_dereference(state->net->nf.hooks_ipv4[state->hook]);
	return rcu_dereference(state->net->nf.hooks_ipv6[state->hook]);
}

/*
 * Carries @skb on from our hook, through whatever follows it now. Returns false
 * if it was dropped because our hook is gone.
 */
bool flowsig_hooks_resume(struct sk_buff *skb, struct nf_hook_state *state);

/*
 * The hooks' work, in send.c and receive.c. Each runs under RCU with bottom
 * halves off, for one whole datagram, and returns a netfilter verdict.
 */
struct flowsig_policy;
unsigned int flowsig_send(struct flowsig_net *fn, const struct flowsig_policy *policy,
			  struct flowsig_packet *packet, const struct nf_hook_state *state);
unsigned int flowsig_receive(struct flowsig_net *fn, const struct flowsig_policy *policy,
			     struct flowsig_packet *packet, const struct nf_hook_state *state);

#endif
