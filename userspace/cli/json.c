// SPDX-License-Identifier: GPL-2.0
#include "cli/commands.h"

int flowsig_json_print(json_t *value)
{
	int err = value ? json_dumpf(value, stdout, 0) : -1;

	json_decref(value);
	putchar('\n');
	return err ? flowsig_fail(FLOWSIG_EXIT_USAGE, "cannot write the output: %m") : 0;
}
