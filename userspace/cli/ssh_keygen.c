// SPDX-License-Identifier: GPL-2.0
#include <limits.h>
#include <openssl/pem.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/ssh_keygen.h"

/* Its standard input stays ours, since it asks for a passphrase only if that is a terminal. */
static int spawn(const char *key_path, const char *namespace, const char *path,
		 struct flowsig_error *error)
{
	const char *const args[] = {
		"ssh-keygen", "-q", "-Y", "sign", "-f", key_path, "-n", namespace, "--", path, NULL
	};
	posix_spawn_file_actions_t actions;
	int err, status;
	pid_t child;

	err = posix_spawn_file_actions_init(&actions) ?:
	      posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO) ?:
	      posix_spawnp(&child, args[0], &actions, NULL, (char **)args, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (err)
		return flowsig_error_set(error, -err, "cannot run ssh-keygen: %s; it comes with OpenSSH's client",
					 strerror(err));
	if (waitpid(child, &status, 0) < 0 || status)
		return flowsig_error_set(error, -EIO, "ssh-keygen did not sign with %s", key_path);
	return 0;
}

static int signature_read(const char *path, const char *namespace, u8 message[FLOWSIG_MAX_PIECE],
			  size_t *len, struct flowsig_authority *authority)
{
	struct flowsig_ssh_signature signature;
	char *label = NULL, *header = NULL;
	FILE *file = fopen(path, "re");
	int err = -EBADMSG;
	u8 *bytes = NULL;
	long bytes_len;

	if (file && PEM_read(file, &label, &header, &bytes, &bytes_len) &&
	    flowsig_ssh_signature_parse(&signature, bytes, bytes_len, namespace) &&
	    flowsig_ssh_signature_verify(&signature, message, *len)) {
		memcpy(message + *len, bytes, bytes_len);
		*len += bytes_len;
		*authority = signature.authority;
		err = 0;
	}
	if (file)
		fclose(file);
	OPENSSL_free(label);
	OPENSSL_free(header);
	OPENSSL_free(bytes);
	return err;
}

int flowsig_ssh_sign(const char *key_path, const char *namespace, u8 message[FLOWSIG_MAX_PIECE],
		     size_t *len, struct flowsig_authority *authority, struct flowsig_error *error)
{
	char folder[PATH_MAX], path[PATH_MAX + 8], signature[PATH_MAX + 16];
	int err;

	if (access(key_path, R_OK))
		return flowsig_error_set(error, -errno, "cannot open %s: %m", key_path);
	snprintf(folder, sizeof(folder), "%s/flowsig.XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
	if (!mkdtemp(folder))
		return flowsig_error_set(error, -errno, "cannot make %s: %m", folder);
	snprintf(path, sizeof(path), "%s/data", folder);
	snprintf(signature, sizeof(signature), "%s.sig", path);
	err = flowsig_file_publish(path, message, *len, false);
	err = err ? flowsig_error_set(error, err, "cannot write %s: %s", path, strerror(-err)) :
		    spawn(key_path, namespace, path, error);
	if (!err && signature_read(signature, namespace, message, len, authority))
		err = flowsig_error_set(error, -EINVAL,
					"%s is not a plain Ed25519 key; make one with: ssh-keygen -t ed25519",
					key_path);
	unlink(signature);
	unlink(path);
	rmdir(folder);
	return err;
}
