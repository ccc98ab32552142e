/* SPDX-License-Identifier: GPL-2.0 */
/* Compares flows with the interfaces that this host has, and with what it forwards. */
#ifndef FLOWSIG_KERNEL_FORWARDING_H
#define FLOWSIG_KERNEL_FORWARDING_H

#include "base/log.h"
#include "kernel/links.h"
#include "proto/flow.h"

struct flowsig_forwarding {
	struct flowsig_links links;
	struct flowsig_mroutes mroutes;
};

struct flowsig_finding {
	struct flowsig_error cause;
	const char *remedy;
};

/* What cannot be read stays empty, and then leads to no finding. */
void flowsig_forwarding_read(struct flowsig_forwarding *forwarding);
void flowsig_forwarding_uninit(struct flowsig_forwarding *forwarding);

/* Each of these returns whether it has found something. @flow is one of @flows. */

/* Its interface number @index is missing, or is not the one that sees its packets. */
bool flowsig_find_wrong_interface(struct flowsig_finding *finding,
				  const struct flowsig_forwarding *forwarding,
				  const struct flowsig_flow *flow, size_t index);
/* The module has seen its packets forwarded unprotected, or a multicast route would do that. */
bool flowsig_find_unprotected(struct flowsig_finding *finding,
			      const struct flowsig_forwarding *forwarding,
			      const struct flowsig_flows *flows, const struct flowsig_flow *flow);
/* A bridge would pass its packets from port to port, and no flow is a gateway for them there. */
bool flowsig_find_open_bridge(struct flowsig_finding *finding,
			      const struct flowsig_forwarding *forwarding,
			      const struct flowsig_flows *flows, const struct flowsig_flow *flow);

/* Logs the first two kinds. */
void flowsig_forwarding_warn(const struct flowsig_forwarding *forwarding,
			     const struct flowsig_flows *flows);

#endif
