/* SPDX-License-Identifier: GPL-2.0 */
/* Compares the salvage reader with the real one, for the unit test and the fuzzer. */
#ifndef FLOWSIG_TESTS_SALVAGED_H
#define FLOWSIG_TESTS_SALVAGED_H

#include <stdlib.h>

#include "config/salvage.h"

static inline struct flowsig_flows salvaged(const void *text, size_t len)
{
	struct flowsig_flows flows = {};
	char *copy = malloc(len + 1);

	if (!copy)
		abort();
	flowsig_salvage_read(&flows, memcpy(copy, text, len), len);
	free(copy);
	return flows;
}

/* Whether @found is the verify flows of @parsed, with nothing but their guard settings. */
static inline bool guards_same(const struct flowsig_flows *found,
			       const struct flowsig_flows *parsed)
{
	size_t count = 0;

	for (size_t i = 0; i < parsed->count; i++) {
		const struct flowsig_flow *flow = &parsed->at[i];
		struct flowsig_flow wanted = {
			.direction = FLOWSIG_VERIFY, .mark = flow->mark, .mode = flow->mode,
			.groups = flow->groups, .group_count = flow->group_count,
			.allow = flow->allow, .allow_count = flow->allow_count,
			.port_guard = flow->port_guard, .interfaces = flow->interfaces,
		};

		if (flow->direction != FLOWSIG_VERIFY)
			continue;
		memcpy(wanted.name, flow->name, sizeof(wanted.name));
		if (count == found->count || !flowsig_flow_equal(&found->at[count++], &wanted))
			return false;
	}
	return count == found->count;
}

#endif
