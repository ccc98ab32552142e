/* SPDX-License-Identifier: GPL-2.0 */
/* The commands of flowsig. Each returns its exit status. */
#ifndef FLOWSIG_CLI_COMMANDS_H
#define FLOWSIG_CLI_COMMANDS_H

#include <jansson.h>

#include "kernel/module.h"

struct flowsig_call {
	char **args;	/* as many as the command takes, and then NULL */
	bool json;
	/* Instead of @args, for a command with options of its own: ready for getopt_long(). */
	int argc;
	char **argv;
};

int flowsig_cli_keygen(const struct flowsig_call *call);
int flowsig_cli_pubkey(const struct flowsig_call *call);
int flowsig_cli_evolve(const struct flowsig_call *call);
int flowsig_cli_certify(const struct flowsig_call *call);
int flowsig_cli_revoke(const struct flowsig_call *call);
int flowsig_cli_inspect(const struct flowsig_call *call);
int flowsig_cli_health(const struct flowsig_call *call);
int flowsig_cli_check(const struct flowsig_call *call);
int flowsig_cli_show(const struct flowsig_call *call);
int flowsig_cli_monitor(const struct flowsig_call *call);
int flowsig_cli_metrics(const struct flowsig_call *call);
int flowsig_cli_mode(const struct flowsig_call *call);
int flowsig_cli_flush(const struct flowsig_call *call);
int flowsig_cli_sign(const struct flowsig_call *call);
int flowsig_cli_verify(const struct flowsig_call *call);
int flowsig_cli_plan(const struct flowsig_call *call);

/* For an @option in whole seconds, which may also be given in years. Logs a failure. */
int flowsig_seconds_parse(u64 *seconds, const char *option, const char *text, u64 max_years);

/* Prints and releases @value, which is NULL if memory ran out. Returns the exit status. */
int flowsig_json_print(json_t *value);

/* Takes over @value. Frees @array and returns NULL if either is NULL, or memory runs out. */
static inline json_t *flowsig_json_append(json_t *array, json_t *value)
{
	if (!json_array_append_new(array, value))
		return array;
	json_decref(array);
	return NULL;
}

#endif
