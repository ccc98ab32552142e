/* SPDX-License-Identifier: GPL-2.0 */
/* Gathers the packets that one receive poll brings, so that they are hashed side by side. */
#ifndef FLOWSIG_RX_BATCH_H
#define FLOWSIG_RX_BATCH_H

#include "dispatch.h"

int flowsig_rx_batches_init(void);
void flowsig_rx_batches_uninit(void);
/* Drops what is gathered, once no hook can add more. A grace period later nothing is using @fn. */
void flowsig_rx_batches_purge(struct flowsig_net *fn);

/* The second is for a control port, where @policy is NULL. */
flowsig_handler_t flowsig_rx_data_hook, flowsig_rx_control_hook;

#endif
