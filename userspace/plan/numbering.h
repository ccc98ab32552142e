/* SPDX-License-Identifier: GPL-2.0 */
/* What the sequence numbers of a captured stream say of its loss, whatever came late or twice. */
#ifndef FLOWSIG_PLAN_NUMBERING_H
#define FLOWSIG_PLAN_NUMBERING_H

#include "core/base/platform.h"

struct flowsig_numbered {
	u64 source;	/* each has numbers of its own */
	u64 number;
	size_t place;	/* for flowsig_numbering_of() */
};

struct flowsig_numbering {
	u64 came;	/* different numbers */
	u64 repeats;
	u64 advances;	/* packets whose numbers go on from the newest before */
	u64 lost;
	u64 bursts;
};

/* @packets are in capture order, and are spoilt. Their numbers wrap at @mask. */
struct flowsig_numbering flowsig_numbering_of(struct flowsig_numbered *packets, size_t count,
					      u64 mask);

#endif
