// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "tuned.h"

#define PATH_ROW(id, name, test, features, ...) { #name, features },

static const struct {
	const char *name;
	unsigned int features;
} paths[] = {
	FLOWSIG_TUNED_PATHS(PATH_ROW)
};

unsigned int flowsig_tuned;

const char *flowsig_tuned_name(enum flowsig_tuned path)
{
	return paths[path].name;
}

unsigned int flowsig_tuned_usable(unsigned int without)
{
	unsigned int lacking = ~flowsig_cpu_features() | without, usable = 0;

	for (unsigned int path = 0; path < FLOWSIG_TUNED_COUNT; path++)
		if (!(paths[path].features & lacking))
			usable |= BIT(path);
	return usable;
}
