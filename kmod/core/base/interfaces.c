// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "interfaces.h"

bool flowsig_interface_is_valid(const struct flowsig_interface *interface)
{
	const char *name = interface->name;

	for (size_t i = 1; i < sizeof(interface->name); i++)
		if (name[i] && !name[i - 1])
			return false;
	return name[0] && !name[sizeof(interface->name) - 1];
}

bool flowsig_interfaces_have(const struct flowsig_interfaces *interfaces,
			     const struct flowsig_interface *interface)
{
	for (size_t i = 0; i < interfaces->count; i++)
		if (flowsig_interface_equal(&interfaces->at[i], interface))
			return true;
	return false;
}

bool flowsig_interfaces_meet(const struct flowsig_interfaces *a, const struct flowsig_interfaces *b,
			     enum flowsig_direction direction)
{
	/* What enters may be for this host too, but is never what this host sends. */
	if (direction == FLOWSIG_SIGN && a->forward != b->forward)
		return false;
	for (size_t i = 0; i < a->count; i++)
		if (flowsig_interfaces_have(b, &a->at[i]))
			return true;
	return !a->count || !b->count;
}

/* For two that overlap. */
static bool is_inside(const struct flowsig_range *a, const struct flowsig_range *b)
{
	return a->prefix.len >= b->prefix.len && a->port_min >= b->port_min &&
	       a->port_max <= b->port_max;
}

bool flowsig_groups_clash(const struct flowsig_range *a, const struct flowsig_range *b, bool alike)
{
	return flowsig_range_overlaps(a, b) && (!alike || is_inside(a, b) == is_inside(b, a));
}
