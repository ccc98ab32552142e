/* SPDX-License-Identifier: GPL-2.0 */
/* The table of replay windows and caches. The engine reaches it through core/engine/host.h. */
#ifndef FLOWSIG_RX_STREAM_H
#define FLOWSIG_RX_STREAM_H

#include "net.h"

int flowsig_rx_table_init(struct flowsig_net *fn);
void flowsig_rx_table_uninit(struct flowsig_net *fn);
/* Forgets windows that no fresh packet can fall in. Returns whether any is left. */
bool flowsig_rx_table_sweep(struct flowsig_net *fn);
s64 flowsig_rx_table_cached(struct flowsig_net *fn);

#endif
