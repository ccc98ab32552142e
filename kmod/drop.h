/* SPDX-License-Identifier: GPL-2.0 */
/* Every packet that is given up is counted and traced here. The caller frees it. */
#ifndef FLOWSIG_DROP_H
#define FLOWSIG_DROP_H

#include "flow.h"

/* In monitor mode the @packets go on regardless, and the trace says so. */
void flowsig_drop_note(const struct flowsig_policy *policy, const struct flowsig_endpoints *ends,
		       enum flowsig_counter reason, unsigned int packets);
/* For a packet that belongs to no flow. */
void flowsig_drop_note_stray(struct flowsig_net *fn, const struct flowsig_endpoints *ends,
			     enum flowsig_net_counter reason, bool passed);

#endif
