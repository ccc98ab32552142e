// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "tuned.h"

#define SELFTEST(id, name, test, ...) flowsig_##test##_selftest,

static int (*const selftests[])(enum flowsig_tuned path) = { FLOWSIG_TUNED_PATHS(SELFTEST) };

int flowsig_tuned_selftest(enum flowsig_tuned path)
{
	unsigned int before = flowsig_tuned;
	int err = selftests[path](path);

	flowsig_tuned = before;
	return err;
}
