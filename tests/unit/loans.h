/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The calls of core/engine/host.h that are locks or can fail in the module, and are neither
 * in a program. The linker wraps them, so that tests can count them and have them fail.
 */
#ifndef FLOWSIG_TESTS_LOANS_H
#define FLOWSIG_TESTS_LOANS_H

#include "support.h"

struct loans {
	/* Lent, and not put back. */
	int keys;
	int streams;
	int intakes;

	bool streams_full;	/* no more can be made */
	bool flow_gone;		/* of held packets */
	bool no_flow;		/* covers the destination of a manifest or seal */
	u16 port;		/* of the last destination that was looked up */
};

extern struct loans loans;

#endif
