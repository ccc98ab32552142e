/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The sign flows whose identity is ahead of the clock. The module knows nothing
 * of periods, so the daemon leaves this list for the CLI of its network namespace.
 */
#ifndef FLOWSIG_KERNEL_AHEAD_H
#define FLOWSIG_KERNEL_AHEAD_H

#include "kernel/module.h"

/* The caller frees @at. */
struct flowsig_aheads {
	struct flowsig_ahead {
		char flow[FLOWSIG_MAX_NAME + 1];
		u64 until;	/* the start of the identity's period */
	} *at;
	size_t count;
};

/* Returns 0 or a negative errno. An empty list leaves no file. */
int flowsig_aheads_publish(const struct flowsig_aheads *aheads);
/* A list that is missing or cannot be read is empty. */
void flowsig_aheads_read(struct flowsig_aheads *aheads);

#endif
