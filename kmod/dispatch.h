/* SPDX-License-Identifier: GPL-2.0 */
/* Between a hook that has picked out a packet, and the code that signs or verifies it. */
#ifndef FLOWSIG_DISPATCH_H
#define FLOWSIG_DISPATCH_H

#include "flow.h"
#include "packet.h"

/* Runs under RCU with bottom halves off, for one whole datagram. Returns a netfilter verdict. */
typedef unsigned int flowsig_handler_t(struct flowsig_net *fn, const struct flowsig_policy *policy,
				       struct flowsig_packet *packet,
				       const struct nf_hook_state *state);

/* Gives @handler each datagram of a packet that @hook has parsed. No @policy: a control port. */
unsigned int flowsig_dispatch(struct flowsig_net *fn, const struct flowsig_policy *policy,
			      struct flowsig_packet *packet, nf_hookfn *hook,
			      const struct nf_hook_state *state, flowsig_handler_t *handler);

#endif
