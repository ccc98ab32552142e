/* SPDX-License-Identifier: GPL-2.0 */
/* Inbound control packets. */
#ifndef FLOWSIG_CONTROL_H
#define FLOWSIG_CONTROL_H

#include <linux/netfilter.h>

#include "net.h"
#include "packet.h"

/* Whether a datagram to a control port is flowsig's, rather than other software's. */
bool flowsig_control_is_ours(const struct flowsig_packet *packet);
/* For a single datagram. Returns a netfilter verdict, which accepts one that is not ours. */
unsigned int flowsig_control_receive(struct flowsig_net *fn, struct flowsig_packet *packet,
				     const struct nf_hook_state *state);

#endif
