/* SPDX-License-Identifier: GPL-2.0 */
/* The netfilter hooks, which a namespace has only while its flows need them. */
#ifndef FLOWSIG_HOOKS_H
#define FLOWSIG_HOOKS_H

#include "net.h"

/* These two need fn->lock. The first is for a flow that is about to be installed. */
int flowsig_hooks_add(struct flowsig_net *fn, enum flowsig_direction direction, bool gateway);
/* Removes those that only flows which have gone needed. No packet may be held at them. */
void flowsig_hooks_trim(struct flowsig_net *fn);

/* local.c: this host's own traffic. */
nf_hookfn flowsig_output_hook, flowsig_early_input_hook, flowsig_input_hook;
/* gateway.c: what enters by a forward_from, in this order. */
nf_hookfn flowsig_gather_hook, flowsig_gateway_verify_hook, flowsig_gateway_sign_hook;
nf_hookfn flowsig_pass_up_hook;
/* unprotected.c */
nf_hookfn flowsig_forward_hook;

#endif
