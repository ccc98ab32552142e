// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sockets/lists.h"
#include "sockets/program.h"

#define MAX_TEXT (128 << 10)

void flowsig_lists_init(struct flowsig_lists *lists, const char *directory)
{
	const char *xdg = getenv("XDG_STATE_HOME");

	if (directory)
		snprintf(lists->directory, sizeof(lists->directory), "%s", directory);
	else if (xdg && *xdg)
		snprintf(lists->directory, sizeof(lists->directory), "%s/flowsig", xdg);
	else
		snprintf(lists->directory, sizeof(lists->directory), "%s/.local/state/flowsig",
			 getenv("HOME") ?: "");
}

static uint64_t serials_of(struct flowsig_verifier *verifier)
{
	uint64_t serial, sum = 0;

	for (size_t i = 0; flowsig_verifier_revocations(verifier, i, &serial, NULL); i++)
		sum += serial;
	return sum;
}

static int directory_open(char *path)
{
	for (char *slash = path; *slash && (slash = strchr(slash + 1, '/'));) {
		*slash = '\0';
		mkdir(path, 0700);
		*slash = '/';
	}
	mkdir(path, 0700);
	return open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

static int list_write(int directory, const char *name, const char *text)
{
	int fd = openat(directory, ".new", O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW,
			0600);
	bool failed = fd < 0 || dprintf(fd, "%s", text) < 0 || fsync(fd) ||
		      renameat(directory, ".new", directory, name) || fsync(directory);
	int status = failed ? flowsig_failure("cannot store a revocation list; see --state") : 0;

	if (fd >= 0)
		close(fd);
	return status;
}

static int list_sync(int directory, struct flowsig_verifier *verifier, size_t index,
		     const char *name)
{
	int fd = openat(directory, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	static char stored[MAX_TEXT];
	char error[FLOWSIG_ERROR_SIZE];
	ssize_t len = fd < 0 ? -1 : read(fd, stored, sizeof(stored) - 1);
	int status = 0;
	const char *text;
	uint64_t serial;

	if (len < 0 && errno != ENOENT)
		status = flowsig_failure("cannot read %s in --state", name);
	if (fd >= 0)
		close(fd);
	stored[len < 0 ? 0 : len] = '\0';
	if (len >= 0 && flowsig_verifier_revoke(verifier, stored, error))
		status = flowsig_refusal("%s in --state: %s", name, error);
	flowsig_verifier_revocations(verifier, index, &serial, &text);
	return status ?: text && strcmp(text, stored) ? list_write(directory, name, text) : 0;
}

int flowsig_lists_sync(struct flowsig_lists *lists, struct flowsig_verifier *verifier)
{
	int directory, status = 0;
	const char *name;
	uint64_t serial;

	if (!flowsig_verifier_revocations(verifier, 0, &serial, NULL))
		return 0;
	directory = directory_open(lists->directory);
	/* Several may share it, and none must put an older list over another's. */
	if (directory < 0 || flock(directory, LOCK_EX))
		status = flowsig_failure("cannot keep revocation lists; give a directory with --state");
	for (size_t i = 0; !status && (name = flowsig_verifier_revocations(verifier, i, &serial, NULL)); i++)
		status = list_sync(directory, verifier, i, strdupa(name));
	if (directory >= 0)
		close(directory);
	lists->serials = serials_of(verifier);
	lists->failed = status;
	return status;
}

void flowsig_lists_keep(struct flowsig_lists *lists, struct flowsig_verifier *verifier, bool retry)
{
	if (serials_of(verifier) != lists->serials || (retry && lists->failed))
		flowsig_lists_sync(lists, verifier);
}
