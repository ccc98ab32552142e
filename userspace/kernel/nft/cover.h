/* SPDX-License-Identifier: GPL-2.0 */
/* Turns flows into ranges that do not overlap, which is all that an nft set accepts. */
#ifndef FLOWSIG_KERNEL_NFT_COVER_H
#define FLOWSIG_KERNEL_NFT_COVER_H

#include "proto/flow.h"

enum flowsig_cover_kind {
	FLOWSIG_COVER_ENFORCED,		/* the groups of enforcing flows */
	FLOWSIG_COVER_MONITORED,	/* the groups of monitoring flows */
	FLOWSIG_COVER_EXEMPT,		/* allowed by every flow that guards the port */
	FLOWSIG_COVER_KINDS
};

struct flowsig_cover {
	struct flowsig_range *at;
	size_t count;
};

static inline bool flowsig_flow_guards_ports(const struct flowsig_flow *flow)
{
	return flowsig_flow_enforces(flow) && flow->port_guard && flow->group_count;
}

/* Fills an empty @cover for one IP version. The caller frees cover->at, even on failure. */
int flowsig_cover_build(struct flowsig_cover *cover, const struct flowsig_flow *flows,
			size_t count, enum flowsig_cover_kind kind, bool ipv4);

#endif
