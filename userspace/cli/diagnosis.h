/* SPDX-License-Identifier: GPL-2.0 */
/* The likely causes of a flow's trouble, judged from its counters and what was heard. */
#ifndef FLOWSIG_CLI_DIAGNOSIS_H
#define FLOWSIG_CLI_DIAGNOSIS_H

#include "cli/watch.h"

#define FLOWSIG_MAX_PROBLEMS 8

/* The most serious come first, and any past the limit are left out. */
struct flowsig_diagnosis {
	struct flowsig_problem {
		char cause[384];
		const char *remedy;
	} at[FLOWSIG_MAX_PROBLEMS];
	size_t count;
};

/* @flow is one of watch->now. */
void flowsig_diagnose(struct flowsig_diagnosis *diagnosis, const struct flowsig_watch *watch,
		      const struct flowsig_flow *flow);

#endif
