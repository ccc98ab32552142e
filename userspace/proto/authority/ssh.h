/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* OpenSSH's Ed25519 public keys, and the signatures of "ssh-keygen -Y sign" (PROTOCOL.sshsig). */
#ifndef FLOWSIG_PROTO_AUTHORITY_SSH_H
#define FLOWSIG_PROTO_AUTHORITY_SSH_H

#include "base/text.h"

/* Enough for a hardware token's key, whose application's name has up to 150 bytes. */
#define FLOWSIG_MAX_SSH_SIGNATURE 400

/* Takes a line of a .pub file. */
int flowsig_authority_parse(struct flowsig_authority *authority, const char *line,
			    struct flowsig_error *error);
/* As "ssh-keygen -l" prints it. */
struct flowsig_text flowsig_authority_text(const struct flowsig_authority *authority);

/* Its pointers lead into the bytes that it was parsed from. */
struct flowsig_ssh_signature {
	struct flowsig_authority authority;
	const char *namespace;
	const u8 *key;
	const u8 *signature;
	bool sha512;		/* otherwise SHA-256 */
	const u8 *application;	/* NULL unless a hardware token made it */
	size_t application_len;
	const u8 *token_state;	/* its flags and counter */
};

/* The first is cheap, and fails for any other @namespace. */
bool flowsig_ssh_signature_parse(struct flowsig_ssh_signature *signature, const u8 *bytes,
				 size_t len, const char *namespace);
bool flowsig_ssh_signature_verify(const struct flowsig_ssh_signature *signature, const u8 *message,
				  size_t len);

#endif
