/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A sender's certificates and revocation lists: control messages, each after its length. */
#ifndef FLOWSIG_CORE_BASE_CREDENTIALS_H
#define FLOWSIG_CORE_BASE_CREDENTIALS_H

#include "../../uapi/flowsig.h"
#include "wire.h"

#define FLOWSIG_LENGTH_LEN 2

struct flowsig_credentials {
	const u8 *bytes;
	size_t len;
	size_t lists_at;	/* the certificates come before this */
	u8 name[FLOWSIG_HASH_LEN];	/* a hash of the lists */
};

/* Borrows @bytes. Returns false unless they are such messages, within the limits. */
bool flowsig_credentials_init(struct flowsig_credentials *credentials, const u8 *bytes, size_t len);

/* The message at @at, which is before their end. Moves @at to the next. */
static inline const u8 *flowsig_credentials_next(const struct flowsig_credentials *credentials,
						 size_t *at, size_t *len)
{
	const u8 *message = credentials->bytes + *at + FLOWSIG_LENGTH_LEN;

	*len = get_unaligned_be16(message - FLOWSIG_LENGTH_LEN);
	*at += FLOWSIG_LENGTH_LEN + *len;
	return message;
}

#endif
