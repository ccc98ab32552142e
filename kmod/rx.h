/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FLOWSIG_RX_H
#define FLOWSIG_RX_H

#include "held.h"

int flowsig_rx_init(struct flowsig_net *fn);
void flowsig_rx_uninit(struct flowsig_net *fn);
/* Drops all that is held, once no hook can add more. */
void flowsig_rx_purge(struct flowsig_net *fn);
/* A session has been loaded, or has got what its packets wait for. */
void flowsig_rx_wake(struct flowsig_net *fn);
s64 flowsig_rx_held_bytes(struct flowsig_net *fn);

/* Whether a datagram to a control port is flowsig's, rather than other software's. */
bool flowsig_rx_is_control(const struct flowsig_packet *packet);

/* These run under RCU with bottom halves off. The first reads the clocks. */
void flowsig_rx_ctx_init(struct flowsig_rx_ctx *ctx, struct flowsig_net *fn);
/* Each takes one whole datagram, and returns a netfilter verdict. @prehash may be NULL. */
unsigned int flowsig_rx_verify(struct flowsig_rx_ctx *ctx, const struct flowsig_policy *policy,
			       struct flowsig_packet *packet, const struct flowsig_prehash *prehash,
			       const struct nf_hook_state *state);
unsigned int flowsig_rx_take_control(struct flowsig_net *fn, struct flowsig_packet *packet,
				     const struct nf_hook_state *state);

#endif
