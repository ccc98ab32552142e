/* SPDX-License-Identifier: GPL-2.0 */
/* An authority signs through ssh-keygen, which deals with passphrases, agents and tokens. */
#ifndef FLOWSIG_CLI_SSH_KEYGEN_H
#define FLOWSIG_CLI_SSH_KEYGEN_H

#include "proto/authority/ssh.h"

/* Appends the signature of the @len bytes in @message, adds to @len, and names the @authority. */
int flowsig_ssh_sign(const char *key_path, const char *namespace, u8 message[FLOWSIG_MAX_PIECE],
		     size_t *len, struct flowsig_authority *authority, struct flowsig_error *error);

#endif
