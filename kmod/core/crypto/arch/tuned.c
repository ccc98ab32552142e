// SPDX-License-Identifier: GPL-2.0
#include "tuned.h"

#define PATH_ROW(id, name, features, ...) { #name, features, flowsig_##name##_selftest },

static const struct {
	const char *name;
	unsigned int features;
	int (*selftest)(enum flowsig_tuned path);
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

int flowsig_tuned_selftest(enum flowsig_tuned path)
{
	unsigned int before = flowsig_tuned;
	int err = paths[path].selftest(path);

	flowsig_tuned = before;
	return err;
}
