/* SPDX-License-Identifier: GPL-2.0 */
/* Counts and traces packets that are given up. The caller frees them. */
#ifndef FLOWSIG_DROP_H
#define FLOWSIG_DROP_H

#include "flow.h"
#include "packet.h"

/* They are @passed if monitor mode lets them go on regardless. */
void flowsig_drop_note(struct flowsig_net_flow *flow, const struct flowsig_endpoints *ends,
		       enum flowsig_counter reason, unsigned int packets, bool passed);
/* For a packet that belongs to no flow. */
void flowsig_drop_note_stray(struct flowsig_net *fn, const struct flowsig_endpoints *ends,
			     enum flowsig_net_counter reason, unsigned int packets, bool passed);
/* For a packet that gets no proof checked or made. Counts it, and returns its netfilter verdict. */
unsigned int flowsig_refuse(const struct flowsig_policy *policy,
			    const struct flowsig_packet *packet, enum flowsig_counter reason);

#endif
