/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FLOWSIG_DAEMON_RECONCILE_H
#define FLOWSIG_DAEMON_RECONCILE_H

#include "kernel/module.h"

/*
 * Takes the kernel from the flows @now to those @wanted, and touches none that
 * is already right. Stops at the first failure, and logs it.
 */
int flowsig_reconcile(struct flowsig_module *module, const struct flowsig_flows *now,
		      const struct flowsig_flows *wanted);

#endif
