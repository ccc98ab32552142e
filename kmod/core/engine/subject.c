// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "subject.h"

bool flowsig_grant_is_valid(const struct flowsig_grant *grant)
{
	if (!grant->name[0] || grant->name[FLOWSIG_MAX_NAME] ||
	    grant->flags & ~FLOWSIG_GRANT_UNBOUND || grant->not_before >= grant->not_after ||
	    grant->not_after >> 63 || !grant->group_count ||
	    grant->group_count > FLOWSIG_MAX_GRANT_GROUPS ||
	    grant->source_count > FLOWSIG_MAX_GRANT_SOURCES)
		return false;
	for (unsigned int i = 0; i < grant->group_count; i++)
		if (!flowsig_range_is_valid(&grant->groups[i]) ||
		    !flowsig_prefix_is_multicast(&grant->groups[i].prefix))
			return false;
	for (unsigned int i = 0; i < grant->source_count; i++)
		if (!flowsig_prefix_is_valid(&grant->sources[i]))
			return false;
	return true;
}
