/* SPDX-License-Identifier: GPL-2.0 */
/* The likely causes of trouble with a flow of the module. */
#ifndef FLOWSIG_CLI_DIAGNOSIS_H
#define FLOWSIG_CLI_DIAGNOSIS_H

#include "cli/watch.h"

/* @flow is one of watch->now. */
void flowsig_diagnose(struct flowsig_diagnosis *diagnosis, const struct flowsig_watch *watch,
		      const struct flowsig_flow *flow);

#endif
