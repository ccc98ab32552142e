// SPDX-License-Identifier: GPL-2.0
/* flowsig: options, and the table of commands. */
#include <getopt.h>
#include <sodium.h>

#include "cli/commands.h"
#include "lib/version.h"

static const struct command {
	const char *name;
	const char *args;
	int arg_count;
	bool json;
	int (*run)(const struct flowsig_call *call);
	const char *help;
} commands[] = {
	{ "show", "", 0, true, flowsig_cli_show, "flows, sessions and counters (the default)" },
	{ "keygen", "FILE", 1, true, flowsig_cli_keygen,
	  "make an identity, and print its public key" },
	{ "pubkey", "FILE", 1, true, flowsig_cli_pubkey, "print an identity's public key" },
	{ "check", "FILE", 1, false, flowsig_cli_check,
	  "validate a config, and print it as understood" },
	{ "mode", "FLOW monitor|enforce", 2, false, flowsig_cli_mode,
	  "switch a verify flow until the next reload" },
	{ "flush", "", 0, false, flowsig_cli_flush,
	  "remove all flows and rules until the next reload" },
};

static int print_usage(void)
{
	puts("Usage: flowsig [-j] [COMMAND]\n\nSigns and verifies UDP multicast, with flowsigd.\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %s %-*s %s\n", commands[i].name, 25 - (int)strlen(commands[i].name),
		       commands[i].args, commands[i].help);
	puts("\n  -j, --json                 print JSON (show, keygen, pubkey)\n"
	     "  -h, --help                 print this text\n"
	     "  -V, --version              print the version\n\n"
	     "Exit status: 0 success, 1 verification failed, 2 bad usage or input.");
	return 0;
}

int flowsig_json_print(json_t *value)
{
	int err = value ? json_dumpf(value, stdout, 0) : -1;

	json_decref(value);
	putchar('\n');
	return err ? flowsig_fail(FLOWSIG_EXIT_USAGE, "cannot write the output: %m") : 0;
}

static int dispatch(const char *name, int arg_count, const struct flowsig_call *call)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++) {
		const struct command *command = &commands[i];

		if (strcmp(name, command->name))
			continue;
		if (arg_count != command->arg_count || (call->json && !command->json))
			return flowsig_fail(FLOWSIG_EXIT_USAGE, "usage: flowsig %s%s %s",
					    command->json ? "[-j] " : "", name, command->args);
		return command->run(call);
	}
	return flowsig_fail(FLOWSIG_EXIT_USAGE, "unknown command '%s'; see 'flowsig --help'", name);
}

static int run(int argc, char **argv)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{}
	};
	struct flowsig_call call = {};
	const char *name;
	int option;

	while ((option = getopt_long(argc, argv, "jhV", options, NULL)) != -1) {
		switch (option) {
		case 'j':
			call.json = true;
			break;
		case 'h':
			return print_usage();
		case 'V':
			puts("flowsig " FLOWSIG_VERSION);
			return 0;
		default:
			return flowsig_fail(FLOWSIG_EXIT_USAGE, "see 'flowsig --help'");
		}
	}
	if (sodium_init() < 0)
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "cannot start libsodium");
	name = optind < argc ? argv[optind++] : "show";
	call.args = argv + optind;
	return dispatch(name, argc - optind, &call);
}

int main(int argc, char **argv)
{
	int status = run(argc, argv);

	if ((fflush(stdout) || ferror(stdout)) && !status)
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "cannot write the output: %m");
	return status;
}
