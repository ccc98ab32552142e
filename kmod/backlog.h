/* SPDX-License-Identifier: GPL-2.0 */
/* Inbound packets that cannot be decided yet, and those that must not overtake them. */
#ifndef FLOWSIG_BACKLOG_H
#define FLOWSIG_BACKLOG_H

#include <linux/netfilter.h>

#include "receive.h"

int flowsig_backlog_init(struct flowsig_net *fn);
void flowsig_backlog_uninit(struct flowsig_net *fn);
/* Drops everything, once no hook can add more. */
void flowsig_backlog_purge(struct flowsig_net *fn);
/* A session has been loaded, or has got what its packets wait for. */
void flowsig_backlog_wake(struct flowsig_net *fn);

/* Whether the packet has nothing ahead of it, and may be judged at once. */
bool flowsig_backlog_is_idle(const struct flowsig_hearing *hearing);
/* Judges the packet in its turn, holding it if need be. Returns a netfilter verdict. */
unsigned int flowsig_backlog_receive(struct flowsig_hearing *hearing,
				     const struct nf_hook_state *state);

#endif
