/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A sender's long-lived key. Each signature belongs to a period of the key; a
 * key that does not evolve has only period 0.
 */
#ifndef FLOWSIG_LIB_IDENTITY_H
#define FLOWSIG_LIB_IDENTITY_H

#include "lib/text.h"

#define FLOWSIG_MAX_PUBLIC_IDENTITY	64

/* The public half. The functions that fill one in have checked its form. */
struct flowsig_pubkey {
	u8 bytes[FLOWSIG_MAX_PUBLIC_IDENTITY];
	size_t len;
	u8 fingerprint[FLOWSIG_HASH_LEN];
};

bool flowsig_pubkey_import(struct flowsig_pubkey *key, const u8 *bytes, size_t len);
int flowsig_pubkey_parse(struct flowsig_pubkey *key, const char *text, struct flowsig_why *why);
struct flowsig_text flowsig_pubkey_text(const struct flowsig_pubkey *key);
bool flowsig_pubkey_verify(const struct flowsig_pubkey *key, u32 period,
			   const u8 digest[FLOWSIG_HASH_LEN], const u8 *signature, size_t len);

/* Both halves, in locked memory. */
struct flowsig_identity;

/* Writes a new identity to @path, durably and whole or not at all. Never overwrites. */
int flowsig_identity_create(struct flowsig_identity **identity, const char *path,
			    struct flowsig_why *why);
/* Returns -EACCES only if the caller may not read the file. */
int flowsig_identity_open(struct flowsig_identity **identity, const char *path,
			  struct flowsig_why *why);
void flowsig_identity_close(struct flowsig_identity *identity);

const struct flowsig_pubkey *flowsig_identity_pubkey(const struct flowsig_identity *identity);
/* The period in which flowsig_identity_sign() now signs. */
u32 flowsig_identity_period(const struct flowsig_identity *identity);
/* Returns the signature's length, or -EMSGSIZE if that is more than @room. */
int flowsig_identity_sign(const struct flowsig_identity *identity,
			  const u8 digest[FLOWSIG_HASH_LEN], u8 *signature, size_t room);

#endif
