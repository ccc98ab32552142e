// SPDX-License-Identifier: GPL-2.0
/* flowsig keygen, flowsig pubkey, flowsig evolve */
#include <getopt.h>

#include "cli/commands.h"
#include "proto/identity.h"

static const char keygen_usage[] =
	"Usage: flowsig [-j] keygen FILE [OPTION...]\n"
	"\n"
	"Makes a forward-secure identity, and prints its public key.\n"
	"\n"
	"  --period DURATION    how often it evolves, from 1s (1h)\n"
	"  --lifetime DURATION  how long it lasts at least, up to 100y (10y)\n"
	"  --construction NAME  how its periods are tied together; plain never evolves\n"
	"  --base NAME          the signature underneath (ed25519)\n";

static json_t *describe(const struct flowsig_identity *identity)
{
	const struct flowsig_pubkey *key = flowsig_identity_pubkey(identity);
	struct flowsig_fss fss;
	bool evolves = flowsig_pubkey_scheme(key, &fss);

	return json_pack("{s:s, s:s, s:s, s:s, s:o, s:I, s:I, s:s?, s:s?}",
			 "public_key", flowsig_pubkey_text(key).s,
			 "fingerprint", flowsig_hex_text(key->fingerprint, FLOWSIG_HASH_LEN).s,
			 "construction", evolves ? flowsig_fss_text(&fss).s : "plain",
			 "base", evolves ? flowsig_fss_base_name(&fss) : "ed25519",
			 "period_seconds", evolves ? json_integer(key->period_s) : json_null(),
			 "periods", (json_int_t)key->periods,
			 "current_period", (json_int_t)flowsig_identity_period(identity),
			 "starts", evolves ? flowsig_time_text(key->start_s * NSEC_PER_SEC).s : NULL,
			 "expires", evolves ? flowsig_time_text(flowsig_pubkey_expiry(key)).s : NULL);
}

static int print_and_close(const struct flowsig_call *call, struct flowsig_identity *identity)
{
	int status = 0;

	if (call->json)
		status = flowsig_json_print(describe(identity));
	else
		puts(flowsig_pubkey_text(flowsig_identity_pubkey(identity)).s);
	flowsig_identity_close(identity);
	return status;
}

/* A year has 365.25 days. */
int flowsig_seconds_parse(u64 *seconds, const char *option, const char *text, u64 max_years)
{
	const u64 max = max_years * FLOWSIG_YEAR_S;
	size_t len = strlen(text);
	bool years = len && text[len - 1] == 'y';
	char *copy = strdupa(text);
	struct flowsig_error error;
	u64 us;

	if (years)
		copy[len - 1] = 'd';
	if (!flowsig_duration_parse(&us, copy, 0, max * USEC_PER_SEC, &error)) {
		us = years ? us * (4 * FLOWSIG_YEAR_S / FLOWSIG_DAY_S) / 4 : us;
		*seconds = us / USEC_PER_SEC;
		if (*seconds && *seconds <= max && !(us % USEC_PER_SEC))
			return 0;
	}
	return flowsig_fail(-EINVAL,
			    "--%s: '%s' is not whole seconds from 1s to %dy (units: s, m, h, d, y)",
			    option, text, (int)max_years);
}

/* Returns an exit status, or -1 to go on. */
static int keygen_options(struct flowsig_identity_options *wanted, const struct flowsig_call *call)
{
	static const struct option options[] = {
		{ "construction", required_argument, NULL, 'c' },
		{ "base", required_argument, NULL, 'b' },
		{ "period", required_argument, NULL, 'p' },
		{ "lifetime", required_argument, NULL, 'l' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	u64 period_s;
	int option;

	while ((option = getopt_long(call->argc, call->argv, "h", options, NULL)) != -1) {
		switch (option) {
		case 'c':
			wanted->construction = optarg;
			break;
		case 'b':
			wanted->base = optarg;
			break;
		case 'p':
			if (flowsig_seconds_parse(&period_s, "period", optarg,
					  FLOWSIG_MAX_PERIOD_S / FLOWSIG_YEAR_S))
				return FLOWSIG_EXIT_USAGE;
			wanted->period_s = period_s;
			break;
		case 'l':
			if (flowsig_seconds_parse(&wanted->lifetime_s, "lifetime", optarg,
					  FLOWSIG_MAX_LIFETIME_S / FLOWSIG_YEAR_S))
				return FLOWSIG_EXIT_USAGE;
			break;
		case 'h':
			fputs(keygen_usage, stdout);
			return 0;
		default:
			return flowsig_fail(FLOWSIG_EXIT_USAGE, "see 'flowsig keygen --help'");
		}
	}
	if (optind + 1 != call->argc)
		return flowsig_fail(FLOWSIG_EXIT_USAGE,
				    "usage: flowsig [-j] keygen FILE [OPTION...]");
	return -1;
}

int flowsig_cli_keygen(const struct flowsig_call *call)
{
	struct flowsig_identity_options options = {};
	int status = keygen_options(&options, call);
	struct flowsig_identity *identity;
	struct flowsig_error error;

	if (status >= 0)
		return status;
	if (flowsig_identity_create(&identity, call->argv[optind], &options, &error))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", error.text);
	return print_and_close(call, identity);
}

int flowsig_cli_pubkey(const struct flowsig_call *call)
{
	struct flowsig_identity *identity;
	struct flowsig_error error;

	if (flowsig_identity_open(&identity, call->args[0], &error))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", error.text);
	return print_and_close(call, identity);
}

static void print_standing(const struct flowsig_identity *identity)
{
	const struct flowsig_pubkey *key = flowsig_identity_pubkey(identity);
	const char *path = flowsig_identity_path(identity);
	u32 period = flowsig_identity_period(identity);
	u64 start, end;

	if (!key->period_s)
		printf("%s is a plain key, which does not evolve\n", path);
	else if (flowsig_pubkey_period(key, period, &start, &end))
		printf("%s is in period %u, from %s to %s\n", path, period,
		       flowsig_time_text(start).s, flowsig_time_text(end).s);
	else
		printf("%s ran out at %s, and has been erased\n", path,
		       flowsig_time_text(flowsig_pubkey_expiry(key)).s);
}

/* The operator vouches for the clock, so no leap is too long. */
int flowsig_cli_evolve(const struct flowsig_call *call)
{
	const char *path = call->args[0];
	struct flowsig_identity *identity;
	const struct flowsig_pubkey *key;
	struct flowsig_error error;
	int status = 0;
	u64 now;

	if (flowsig_identity_open(&identity, path, &error))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", error.text);
	key = flowsig_identity_pubkey(identity);
	now = flowsig_clock_ns(CLOCK_REALTIME);
	if (flowsig_moment_check_erased(now, key, flowsig_identity_period(identity), path,
					&error) == -ETIME ||
	    flowsig_identity_evolve(identity, flowsig_pubkey_period_at(key, now), &error))
		status = flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", error.text);
	else if (call->json)
		status = flowsig_json_print(describe(identity));
	else
		print_standing(identity);
	flowsig_identity_close(identity);
	return status;
}
