/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FLOWSIG_TX_H
#define FLOWSIG_TX_H

#include "held.h"

/* Under RCU with bottom halves off, for one whole datagram. Returns a netfilter verdict. */
unsigned int flowsig_tx_hook(struct flowsig_net *fn, const struct flowsig_policy *policy,
			     struct flowsig_packet *packet, const struct nf_hook_state *state);
/* Forgets idle streams. Returns whether any stream is left. */
bool flowsig_tx_sweep(struct flowsig_net *fn);
/* Sends what the streams of @flow (NULL: all) hold and ends them, once no hook can reach it. */
void flowsig_tx_close(struct flowsig_net *fn, const struct flowsig_net_flow *flow);

#endif
