// SPDX-License-Identifier: GPL-2.0
/* flowsig certify */
#include <getopt.h>
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/ssh_keygen.h"
#include "proto/authority/file.h"
#include "proto/identity/clock.h"

/* So that a receiver whose clock is a little behind takes it at once. */
#define BACKDATE	(300 * NSEC_PER_SEC)
#define MAX_YEARS	100

#define USAGE "flowsig certify --authority FILE --name NAME --group GROUP:PORT [OPTION...] KEY"

static const char help[] =
	"Usage: " USAGE "\n\n"
	"Prints a certificate for a sender's public KEY.\n\n"
	"  --authority FILE      an OpenSSH Ed25519 key; its .pub file, if an agent holds it\n"
	"  --name NAME           what receivers call the sender\n"
	"  --group GROUP:PORT    where it may send, as in a config; up to 16\n"
	"  --from PREFIX         the addresses that it may send from; up to 8 (any)\n"
	"  --valid DURATION      how long the certificate lasts (30d)\n"
	"  --bind-addresses off  also allow sessions with 'bind_addresses = off'\n";

struct request {
	const char *authority;
	u64 valid_s;
	struct flowsig_grant grant;
	struct flowsig_error error;
};

static int group_add(struct flowsig_grant *grant, const char *text, struct flowsig_error *error)
{
	struct flowsig_range *group = &grant->groups[grant->group_count];

	if (grant->group_count == FLOWSIG_MAX_GRANT_GROUPS)
		return flowsig_error_set(error, -E2BIG,
					 "a certificate takes at most %d; use a prefix",
					 FLOWSIG_MAX_GRANT_GROUPS);
	if (flowsig_range_parse(group, text, true, error))
		return -EINVAL;
	grant->group_count++;
	if (!flowsig_prefix_is_multicast(&group->prefix))
		return flowsig_error_set(error, -EINVAL,
					 "%s is not multicast (224.0.0.0/4 or ff00::/8)",
					 flowsig_prefix_text(&group->prefix).s);
	return 0;
}

static int source_add(struct flowsig_grant *grant, const char *text, struct flowsig_error *error)
{
	struct flowsig_prefix *source = &grant->sources[grant->source_count];

	if (grant->source_count == FLOWSIG_MAX_GRANT_SOURCES)
		return flowsig_error_set(error, -E2BIG,
					 "a certificate takes at most %d; use a prefix",
					 FLOWSIG_MAX_GRANT_SOURCES);
	if (flowsig_prefix_parse(source, text, error))
		return -EINVAL;
	grant->source_count++;
	if (flowsig_prefix_is_multicast(source))
		return flowsig_error_set(error, -EINVAL, "it takes a source address, not a group");
	return 0;
}

static int option_take(struct request *request, int option, const char *value)
{
	struct flowsig_grant *grant = &request->grant;

	switch (option) {
	case 'a':
		request->authority = value;
		return 0;
	case 'g':
		return group_add(grant, value, &request->error);
	case 'f':
		return source_add(grant, value, &request->error);
	case 'b':
		grant->flags = strcmp(value, "off") ? 0 : FLOWSIG_GRANT_UNBOUND;
		return grant->flags || !strcmp(value, "on") ? 0 :
		       flowsig_error_set(&request->error, -EINVAL, "it takes on or off");
	}
	if (!flowsig_name_is_valid(value))
		return flowsig_error_set(&request->error, -EINVAL, "it takes " FLOWSIG_NAME_RULE);
	snprintf(memset(grant->name, 0, sizeof(grant->name)), sizeof(grant->name), "%s", value);
	return 0;
}

/* Returns an exit status, or -1 to go on. */
static int options_read(struct request *request, const struct flowsig_call *call)
{
	static const struct option options[] = {
		{ "authority", required_argument, NULL, 'a' },
		{ "name", required_argument, NULL, 'n' },
		{ "group", required_argument, NULL, 'g' },
		{ "from", required_argument, NULL, 'f' },
		{ "valid", required_argument, NULL, 'v' },
		{ "bind-addresses", required_argument, NULL, 'b' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	int option, at;

	while ((option = getopt_long(call->argc, call->argv, "h", options, &at)) != -1) {
		if (option == 'h') {
			fputs(help, stdout);
			return 0;
		}
		if (option == '?')
			return flowsig_fail(FLOWSIG_EXIT_USAGE, "see 'flowsig certify --help'");
		if (option == 'v' &&
		    flowsig_seconds_parse(&request->valid_s, "valid", optarg, MAX_YEARS))
			return FLOWSIG_EXIT_USAGE;
		if (option != 'v' && option_take(request, option, optarg))
			return flowsig_fail(FLOWSIG_EXIT_USAGE, "--%s: %s", options[at].name,
					    request->error.text);
	}
	if (optind != call->argc - 1 || !request->authority || !*request->grant.name ||
	    !request->grant.group_count)
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "usage: " USAGE);
	return -1;
}

int flowsig_cli_certify(const struct flowsig_call *call)
{
	struct request request = { .valid_s = 30 * FLOWSIG_DAY_S };
	u64 now = flowsig_clock_ns(CLOCK_REALTIME), life;
	u8 bytes[FLOWSIG_LENGTH_LEN + FLOWSIG_MAX_PIECE];
	struct flowsig_grant *grant = &request.grant;
	int status = options_read(&request, call);
	struct flowsig_pubkey key;
	size_t len;
	char *text;

	if (status >= 0)
		return status;
	if (flowsig_pubkey_parse(&key, call->argv[optind], &request.error))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", request.error.text);
	life = request.valid_s * NSEC_PER_SEC;
	grant->not_before = now - min_t(u64, now, min_t(u64, BACKDATE, life / 10));
	grant->not_after = now + life;
	len = flowsig_certificate_write(bytes + FLOWSIG_LENGTH_LEN, key.fingerprint, grant);
	if (flowsig_ssh_sign(request.authority, FLOWSIG_CERTIFICATE_NAMESPACE,
			     bytes + FLOWSIG_LENGTH_LEN, &len, &grant->authority, &request.error))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", request.error.text);
	put_unaligned_be16(len, bytes);
	text = flowsig_pem_text(FLOWSIG_CERTIFICATE_LABEL, bytes, FLOWSIG_LENGTH_LEN + len);
	if (!text)
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "out of memory");
	fputs(text, stdout);
	free(text);
	flowsig_info("the certificate of %s ends at %s", grant->name,
		     flowsig_time_text(grant->not_after).s);
	if (flowsig_pubkey_expiry(&key) < grant->not_after)
		flowsig_warn("the key itself runs out sooner, at %s",
			     flowsig_time_text(flowsig_pubkey_expiry(&key)).s);
	return 0;
}
