/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Where a flow takes its packets, and which flows can stand side by side. */
#ifndef FLOWSIG_CORE_BASE_INTERFACES_H
#define FLOWSIG_CORE_BASE_INTERFACES_H

#include "range.h"

struct flowsig_interfaces {
	bool forward;	/* all that enters by the interfaces, and not this host's own traffic */
	struct flowsig_interface *at;
	size_t count;	/* 0 for every interface */
};

static inline bool flowsig_interface_equal(const struct flowsig_interface *a,
					   const struct flowsig_interface *b)
{
	return !memcmp(a, b, sizeof(*a));
}

bool flowsig_interface_is_valid(const struct flowsig_interface *interface);
bool flowsig_interfaces_have(const struct flowsig_interfaces *interfaces,
			     const struct flowsig_interface *interface);
/* Whether one packet could be taken at both, for flows of one @direction. */
bool flowsig_interfaces_meet(const struct flowsig_interfaces *a, const struct flowsig_interfaces *b,
			     enum flowsig_direction direction);
/*
 * For the groups of two flows whose interfaces meet: whether a packet could be of both, with
 * neither the narrower. Only flows that are @alike in their forwarding override each other.
 */
bool flowsig_groups_clash(const struct flowsig_range *a, const struct flowsig_range *b, bool alike);

#endif
