// SPDX-License-Identifier: GPL-2.0
/* flowsig revoke */
#include <fcntl.h>
#include <getopt.h>
#include <inttypes.h>
#include <libgen.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/ssh_keygen.h"
#include "proto/authority/file.h"
#include "proto/identity/clock.h"

#define MAX_YEARS		100
#define LOCK_PATIENCE_MS	60000

#define USAGE "flowsig revoke --authority FILE --list FILE [OPTION...] [KEY...]"

static const char help[] =
	"Usage: " USAGE "\n\n"
	"Adds keys to a revocation list, which it makes if there is none, and signs it anew.\n"
	"A KEY is a public key or its fingerprint. With none, it only renews the list's date.\n\n"
	"  --authority FILE   an OpenSSH Ed25519 key; its .pub file, if an agent holds it\n"
	"  --list FILE        the list\n"
	"  --since TIME       captures of sessions that ended by then stay evidence (none do)\n"
	"  --valid DURATION   when the list is due to be replaced (90d)\n"
	"  --remove           take the keys off the list, once their certificates have ended\n";

struct request {
	const char *authority;
	const char *path;
	u64 since;
	u64 valid_s;
	bool remove;
	struct flowsig_error error;
};

/* Returns an exit status, or -1 to go on. */
static int options_read(struct request *request, const struct flowsig_call *call)
{
	static const struct option options[] = {
		{ "authority", required_argument, NULL, 'a' },
		{ "list", required_argument, NULL, 'l' },
		{ "since", required_argument, NULL, 's' },
		{ "valid", required_argument, NULL, 'v' },
		{ "remove", no_argument, NULL, 'r' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	int option;

	while ((option = getopt_long(call->argc, call->argv, "h", options, NULL)) != -1) {
		if (option == 'h') {
			fputs(help, stdout);
			return 0;
		}
		if (option == '?')
			return flowsig_fail(FLOWSIG_EXIT_USAGE, "see 'flowsig revoke --help'");
		if (option == 'v' &&
		    flowsig_seconds_parse(&request->valid_s, "valid", optarg, MAX_YEARS))
			return FLOWSIG_EXIT_USAGE;
		if (option == 's' && flowsig_time_parse(&request->since, optarg, &request->error))
			return flowsig_fail(FLOWSIG_EXIT_USAGE, "--since: %s", request->error.text);
		request->authority = option == 'a' ? optarg : request->authority;
		request->path = option == 'l' ? optarg : request->path;
		request->remove |= option == 'r';
	}
	if (request->since > flowsig_clock_ns(CLOCK_REALTIME))
		return flowsig_fail(FLOWSIG_EXIT_USAGE,
				    "--since lies in the future, but receivers refuse a listed key at once");
	return request->authority && request->path ?
		       -1 :
		       flowsig_fail(FLOWSIG_EXIT_USAGE, "usage: " USAGE);
}

static int fingerprint_parse(u8 identity[FLOWSIG_HASH_LEN], const char *text,
			     struct flowsig_error *error)
{
	struct flowsig_pubkey key;

	if (strlen(text) == 2 * FLOWSIG_HASH_LEN &&
	    !sodium_hex2bin(identity, FLOWSIG_HASH_LEN, text, strlen(text), NULL, NULL, NULL))
		return 0;
	if (flowsig_pubkey_parse(&key, text, error))
		return -EINVAL;
	memcpy(identity, key.fingerprint, FLOWSIG_HASH_LEN);
	return 0;
}

/* A key that is listed twice keeps its earlier time. */
static int key_change(struct flowsig_list *list, struct request *request, const char *text)
{
	struct flowsig_revoked key, *at = list->keys, *end = at + list->terms.count;

	if (fingerprint_parse(key.identity, text, &request->error))
		return -EINVAL;
	put_unaligned_be32(min_t(u64, request->since / NSEC_PER_SEC, U32_MAX), key.since_s);
	while (at < end && flowsig_revoked_compare(at, &key))
		at++;
	if (request->remove && at == end)
		return flowsig_error_set(&request->error, -ENOENT,
					 FLOWSIG_QUOTED " is not on the list", text);
	if (at == list->keys + FLOWSIG_MAX_REVOKED)
		return flowsig_error_set(&request->error, -E2BIG,
					 "a list holds at most %d keys; --remove those whose certificates have ended",
					 FLOWSIG_MAX_REVOKED);
	if (request->remove)
		*at = list->keys[--list->terms.count];
	else if (at == end || flowsig_revoked_since(&key) < flowsig_revoked_since(at))
		*at = key;
	list->terms.count += at == end;
	return 0;
}

/* The serial follows the clock, so that a list made from a backup is still the newer. */
static int list_sign(struct flowsig_list *list, const struct flowsig_list *old,
		     struct request *request)
{
	u64 now = flowsig_clock_ns(CLOCK_REALTIME);
	int err;

	list->terms.serial = max_t(u64, list->terms.serial + 1, now / NSEC_PER_SEC);
	list->terms.issued = now;
	list->terms.next_update = now + request->valid_s * NSEC_PER_SEC;
	flowsig_list_draft(list);
	err = flowsig_ssh_sign(request->authority, FLOWSIG_LIST_NAMESPACE, list->head,
			       &list->head_len, &list->authority, &request->error);
	if (!err && old && !flowsig_authority_equal(&old->authority, &list->authority))
		return flowsig_error_set(&request->error, -EINVAL,
					 "%s is the list of another authority, %s; each has its own",
					 request->path, flowsig_authority_text(&old->authority).s);
	return err;
}

static int list_save(const struct flowsig_list *list, const char *path, struct flowsig_error *error)
{
	char *text = flowsig_list_text(list);
	int err = text ? flowsig_file_publish(path, text, strlen(text), true) : -ENOMEM;

	free(text);
	if (!err && chmod(path, 0644))
		err = -errno;
	return err ? flowsig_error_set(error, err, "cannot write %s: %s", path, strerror(-err)) : 0;
}

static int revise(struct flowsig_list *list, struct request *request, const char *path, char **keys)
{
	struct flowsig_credential old;
	int err = flowsig_credential_load(&old, path, FLOWSIG_WANT_LIST, &request->error);

	if (err && err != -ENOENT)
		return err;
	if (old.list) {
		list->terms = old.list->terms;
		memcpy(list->keys, old.list->keys, list->terms.count * sizeof(*list->keys));
	}
	for (err = 0; !err && *keys; keys++)
		err = key_change(list, request, *keys);
	err = err ?: list_sign(list, old.list, request) ?: list_save(list, path, &request->error);
	if (!err && !old.list)
		flowsig_warn("%s is a new list; at receivers it replaces any earlier one of this authority",
			     request->path);
	flowsig_credential_uninit(&old);
	return err;
}

int flowsig_cli_revoke(const struct flowsig_call *call)
{
	struct request request = { .valid_s = 90 * FLOWSIG_DAY_S };
	int status = options_read(&request, call), lock, err;
	struct flowsig_list *list;
	char resolved[PATH_MAX];
	const char *path;

	if (status >= 0)
		return status;
	list = calloc(1, sizeof(*list) + FLOWSIG_MAX_REVOKED * sizeof(*list->keys));
	if (!list)
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "out of memory");
	path = realpath(request.path, resolved) ?: request.path;
	/* Two at once must not lose each other's keys. */
	lock = open(dirname(strdupa(path)), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	err = lock < 0 ? -errno : flowsig_file_lock(lock, LOCK_EX, LOCK_PATIENCE_MS);
	if (err)
		flowsig_error_set(&request.error, err, "cannot lock the folder of %s: %s", path,
				  strerror(-err));
	else
		err = revise(list, &request, path, call->argv + optind);
	if (!err)
		flowsig_info("%s has serial %" PRIu64
			     " and %zu keys, and is due to be replaced at %s",
			     request.path, list->terms.serial, list->terms.count,
			     flowsig_time_text(list->terms.next_update).s);
	if (lock >= 0)
		close(lock);
	free(list);
	return err ? flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", request.error.text) : 0;
}
