// SPDX-License-Identifier: GPL-2.0
#include <sodium.h>

#include "proto/control/voucher.h"

/* Deeper than libsodium goes. It leaves pieces of the secret scalar and the nonce there. */
#define STACK_WIPE 8192

static void voucher_digest(u8 digest[FLOWSIG_HASH_LEN], const struct flowsig_voucher *voucher,
			   enum flowsig_domain domain, const u8 *bytes, size_t len)
{
	u8 head[1 + FLOWSIG_HASH_LEN] = { domain };

	memcpy(head + 1, voucher->hash, FLOWSIG_HASH_LEN);
	flowsig_hash(digest, NULL, head, sizeof(head), bytes, len);
}

void flowsig_voucher_sign(u8 signature[FLOWSIG_VOUCHER_LEN], const struct flowsig_voucher *voucher,
			  const u8 secret[FLOWSIG_SERVICE_SECRET_LEN], enum flowsig_domain domain,
			  const u8 *bytes, size_t len)
{
	u8 digest[FLOWSIG_HASH_LEN];

	voucher_digest(digest, voucher, domain, bytes, len);
	crypto_sign_detached(signature, NULL, digest, sizeof(digest), secret);
	sodium_stackzero(STACK_WIPE);
}

bool flowsig_voucher_verify(const u8 signature[FLOWSIG_VOUCHER_LEN],
			    const struct flowsig_voucher *voucher, enum flowsig_domain domain,
			    const u8 *bytes, size_t len)
{
	u8 digest[FLOWSIG_HASH_LEN];

	voucher_digest(digest, voucher, domain, bytes, len);
	return !crypto_sign_verify_detached(signature, digest, sizeof(digest), voucher->key);
}
