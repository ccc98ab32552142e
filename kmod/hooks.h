/* SPDX-License-Identifier: GPL-2.0 */
/* The module's places in netfilter. */
#ifndef FLOWSIG_HOOKS_H
#define FLOWSIG_HOOKS_H

#include "net.h"

int flowsig_hooks_init(void);
void flowsig_hooks_uninit(void);
int flowsig_hooks_register(struct flowsig_net *fn, enum flowsig_direction direction);
void flowsig_hooks_unregister(struct flowsig_net *fn, enum flowsig_direction direction);

#endif
