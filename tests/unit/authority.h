/* SPDX-License-Identifier: GPL-2.0 */
/* An authority that signs as ssh-keygen would, with a key that comes from one byte. */
#ifndef FLOWSIG_TESTS_AUTHORITY_H
#define FLOWSIG_TESTS_AUTHORITY_H

#include <sodium.h>

#include "proto/authority/file.h"

struct authority {
	u8 secret[crypto_sign_SECRETKEYBYTES];
	u8 blob[51];
	char line[128];		/* of its .pub file */
	struct flowsig_authority id;
};

struct authority authority_new(u8 seed);
/* Each writes messages after their lengths, and returns the length of all. */
size_t authority_certify(const struct authority *authority, u8 *to, const u8 *identity,
			 const struct flowsig_grant *grant);
/* Of @identity, unless that is NULL, and of this many @others. */
size_t authority_revoke(const struct authority *authority, u8 *to, u64 serial, const u8 *identity,
			size_t others);

#endif
