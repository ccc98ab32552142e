// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Ed25519 as a base. The secret is the seed; the public key follows the signature. */
#include <sodium.h>

#include "node.h"

static int ed25519_make(const struct flowsig_fss_base *base, u8 *secret, u8 *key, const u8 *seed)
{
	u8 pair[crypto_sign_SECRETKEYBYTES];

	crypto_sign_seed_keypair(key, pair, seed);
	memzero_explicit(pair, sizeof(pair));
	if (secret)
		memcpy(secret, seed, crypto_sign_SEEDBYTES);
	return 0;
}

static int ed25519_sign(const struct flowsig_fss_base *base, const u8 *secret,
			struct flowsig_fss_message message, u8 *signature)
{
	u8 pair[crypto_sign_SECRETKEYBYTES];

	crypto_sign_seed_keypair(signature + crypto_sign_BYTES, pair, secret);
	crypto_sign_detached(signature, NULL, message.bytes, message.len, pair);
	memzero_explicit(pair, sizeof(pair));
	return 0;
}

/* libsodium refuses an unreduced S, a second encoding of a point, and points of small order. */
static bool ed25519_recover(const struct flowsig_fss_base *base, u8 *key,
			    struct flowsig_fss_message message, const u8 *signature)
{
	memcpy(key, signature + crypto_sign_BYTES, crypto_sign_PUBLICKEYBYTES);
	return !crypto_sign_verify_detached(signature, message.bytes, message.len, key);
}

const struct flowsig_fss_base flowsig_fss_ed25519 = {
	.name = "ed25519",
	.secret_len = crypto_sign_SEEDBYTES,
	.signature_len = crypto_sign_BYTES + crypto_sign_PUBLICKEYBYTES,
	.make_us = 25,
	.make = ed25519_make,
	.sign = ed25519_sign,
	.recover = ed25519_recover,
};
