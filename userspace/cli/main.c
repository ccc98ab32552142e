// SPDX-License-Identifier: GPL-2.0
/* flowsig: options, and the table of commands. */
#include <getopt.h>
#include <sodium.h>

#include "cli/commands.h"
#include "sockets/commands.h"
#include "version.h"

#define OWN_OPTIONS	(-1)
#define OPTIONAL_ARG	(-2)

static int run_send(const struct flowsig_call *call)
{
	return flowsig_send_main(call->argv);
}

static int run_receive(const struct flowsig_call *call)
{
	return flowsig_receive_main(call->argv);
}

static const struct command {
	const char *name;
	const char *args;
	int arg_count;	/* or OWN_OPTIONS: the command reads argc and argv itself */
	bool json;
	int (*run)(const struct flowsig_call *call);
	const char *help;
} commands[] = {
	{ "show", "[FLOW]", OPTIONAL_ARG, true, flowsig_cli_show,
	  "flows, and why one is not working (the default)" },
	{ "health", "", 0, true, flowsig_cli_health, "exit with 1 if anything is wrong, or soon will be" },
	{ "monitor", "", 0, true, flowsig_cli_monitor, "print events until interrupted" },
	{ "metrics", "[OPTION...]", OWN_OPTIONS, false, flowsig_cli_metrics,
	  "print counters and lifetimes for Prometheus" },
	{ "keygen", "FILE [OPTION...]", OWN_OPTIONS, true, flowsig_cli_keygen,
	  "make an identity, and print its public key" },
	{ "pubkey", "FILE", 1, true, flowsig_cli_pubkey, "print an identity's public key" },
	{ "evolve", "FILE", 1, true, flowsig_cli_evolve,
	  "confirm the time, and evolve an identity to it" },
	{ "certify", "OPTION... KEY", OWN_OPTIONS, false, flowsig_cli_certify,
	  "vouch for a sender; see 'certify --help'" },
	{ "revoke", "OPTION... [KEY...]", OWN_OPTIONS, false, flowsig_cli_revoke,
	  "add keys to a revocation list; see 'revoke --help'" },
	{ "inspect", "FILE", 1, true, flowsig_cli_inspect, "print a certificate or a revocation list" },
	{ "check", "FILE", 1, false, flowsig_cli_check,
	  "validate a config, and print it as understood" },
	{ "mode", "FLOW monitor|enforce", 2, false, flowsig_cli_mode,
	  "switch a verify flow until the next reload" },
	{ "flush", "", 0, false, flowsig_cli_flush,
	  "remove all flows and rules until the next reload" },
	{ "send", "OPTION... GROUP", OWN_OPTIONS, false, run_send,
	  "sign a stream, with no module; see 'send --help'" },
	{ "receive", "OPTION... GROUP", OWN_OPTIONS, false, run_receive,
	  "verify one, with no module; see 'receive --help'" },
	{ "sign", "OPTION... IN OUT", OWN_OPTIONS, true, flowsig_cli_sign,
	  "sign a capture's multicast; see 'sign --help'" },
	{ "verify", "OPTION... IN", OWN_OPTIONS, true, flowsig_cli_verify,
	  "check a capture; see 'verify --help'" },
	{ "plan", "OPTION... [IN]", OWN_OPTIONS, true, flowsig_cli_plan,
	  "choose a scheme; see 'plan --help'" },
};

static int print_usage(void)
{
	puts("Usage: flowsig [-j] [COMMAND]\n\nSigns and verifies UDP multicast, with flowsigd.\n");
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		printf("  %s %-*s %s\n", commands[i].name, 25 - (int)strlen(commands[i].name),
		       commands[i].args, commands[i].help);
	puts("\n  -j, --json                 print JSON, if the command has it\n"
	     "  -h, --help                 print this text\n"
	     "  -V, --version              print the version\n\n"
	     "Exit status: 0 success, 1 verification failed or unhealthy, 2 bad usage or input.");
	return 0;
}

static const struct command *find_command(const char *name)
{
	for (size_t i = 0; name && i < ARRAY_SIZE(commands); i++)
		if (!strcmp(name, commands[i].name))
			return &commands[i];
	return NULL;
}

/* Gives @call the words from the command's name on, without the -j that any command may have. */
static void hand_over(struct flowsig_call *call, char **words)
{
	static char name[32];
	bool options = true;

	snprintf(name, sizeof(name), "flowsig %s", words[0]);
	call->argv = words;
	call->argv[call->argc++] = name;
	while (*++words) {
		options = options && strcmp(*words, "--");
		if (options && (!strcmp(*words, "-j") || !strcmp(*words, "--json")))
			call->json = true;
		else
			call->argv[call->argc++] = *words;
	}
	call->argv[call->argc] = NULL;
	optind = 0;
}

/* Returns an exit status, or -1 to go on. */
static int read_options(int argc, char **argv, const char *letters, struct flowsig_call *call)
{
	static const struct option options[] = {
		{ "json", no_argument, NULL, 'j' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{}
	};
	int option;

	optind = 0;
	while ((option = getopt_long(argc, argv, letters, options, NULL)) != -1) {
		switch (option) {
		case 'j':
			call->json = true;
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
	return -1;
}

static int run(int argc, char **argv)
{
	const struct command *command;
	struct flowsig_call call = {};
	int status, arg_count = OWN_OPTIONS;
	const char *name;

	/* As far as the command's name, since what follows may be its own. */
	status = read_options(argc, argv, "+jhV", &call);
	if (status >= 0)
		return status;
	name = optind < argc ? argv[optind] : "show";
	command = find_command(name);
	if (command && command->arg_count == OWN_OPTIONS) {
		hand_over(&call, argv + optind);
	} else {
		status = read_options(argc, argv, "jhV", &call);
		if (status >= 0)
			return status;
		optind += optind < argc;
		call.args = argv + optind;
		arg_count = argc - optind;
	}
	if (!command)
		return flowsig_fail(FLOWSIG_EXIT_USAGE,
				    "unknown command '%s'; see 'flowsig --help'", name);
	if (command->arg_count == OPTIONAL_ARG && arg_count <= 1)
		arg_count = OPTIONAL_ARG;
	if (arg_count != command->arg_count || (call.json && !command->json))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "usage: flowsig %s%s %s",
				    command->json ? "[-j] " : "", name, command->args);
	if (sodium_init() < 0)
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "cannot start libsodium");
	return command->run(&call);
}

int main(int argc, char **argv)
{
	int status = run(argc, argv);

	if ((fflush(stdout) || ferror(stdout)) && !status)
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "cannot write the output: %m");
	return status;
}
