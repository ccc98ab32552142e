// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <sodium.h>

#include "proto/control/service_key.h"

/* Deeper than libsodium goes. It leaves pieces of the secret scalar and the nonce there. */
#define STACK_WIPE 8192

static void service_key_digest(u8 digest[FLOWSIG_HASH_LEN],
			       const struct flowsig_service_key *service_key,
			       enum flowsig_domain domain, const u8 *bytes, size_t len)
{
	u8 head[1 + FLOWSIG_HASH_LEN] = { domain };

	memcpy(head + 1, service_key->hash, FLOWSIG_HASH_LEN);
	flowsig_hash(digest, NULL, head, sizeof(head), bytes, len);
}

void flowsig_service_key_make(struct flowsig_service_key *service_key,
			      u8 secret[FLOWSIG_SERVICE_SECRET_LEN])
{
	u8 seed[crypto_sign_SEEDBYTES];

	flowsig_random(seed, sizeof(seed));
	crypto_sign_seed_keypair(service_key->key, secret, seed);
	sodium_memzero(seed, sizeof(seed));
}

void flowsig_service_key_sign(u8 signature[FLOWSIG_VOUCHER_LEN],
			      const struct flowsig_service_key *service_key,
			      const u8 secret[FLOWSIG_SERVICE_SECRET_LEN],
			      enum flowsig_domain domain, const u8 *bytes, size_t len)
{
	u8 digest[FLOWSIG_HASH_LEN];

	service_key_digest(digest, service_key, domain, bytes, len);
	crypto_sign_detached(signature, NULL, digest, sizeof(digest), secret);
	sodium_stackzero(STACK_WIPE);
}

bool flowsig_service_key_verify(const u8 signature[FLOWSIG_VOUCHER_LEN],
				const struct flowsig_service_key *service_key,
				enum flowsig_domain domain, const u8 *bytes, size_t len)
{
	u8 digest[FLOWSIG_HASH_LEN];

	service_key_digest(digest, service_key, domain, bytes, len);
	return !crypto_sign_verify_detached(signature, digest, sizeof(digest), service_key->key);
}
