// SPDX-License-Identifier: GPL-2.0
/*
 * The paper's third base, for comparison only: DSA with a 2048-bit group that
 * all keys share. It wipes nothing, and its signatures are not repeatable.
 */
#define OPENSSL_API_COMPAT 10101

#include <err.h>
#include <openssl/dh.h>
#include <openssl/dsa.h>

#include "dsa.h"

#define SCALAR_LEN	32
#define ELEMENT_LEN	256

static void need(bool ok)
{
	if (!ok)
		errx(2, "DSA failed");
}

/* One object, so that libcrypto keeps what it has worked out about the group. */
static DSA *with_key(const u8 *element, const u8 *scalar)
{
	static DSA *dsa;

	if (!dsa) {
		DH *group = DH_get_2048_256();

		dsa = DSA_new();
		need(group && dsa &&
		     DSA_set0_pqg(dsa, BN_dup(DH_get0_p(group)), BN_dup(DH_get0_q(group)),
				  BN_dup(DH_get0_g(group))));
		DH_free(group);
	}
	need(DSA_set0_key(dsa, element ? BN_bin2bn(element, ELEMENT_LEN, NULL) : BN_new(),
			  scalar ? BN_bin2bn(scalar, SCALAR_LEN, NULL) : NULL));
	return dsa;
}

static int dsa_make(const struct flowsig_fss_base *base, u8 *secret, u8 *key, const u8 *seed)
{
	u8 pair[SCALAR_LEN + ELEMENT_LEN];
	BIGNUM *y = BN_new();
	BN_CTX *ctx = BN_CTX_new();
	DSA *dsa;

	memcpy(pair, seed, SCALAR_LEN);
	pair[0] &= 0x7f;	/* below the group's order */
	dsa = with_key(NULL, pair);
	need(y && ctx && BN_mod_exp_mont_consttime(y, DSA_get0_g(dsa), DSA_get0_priv_key(dsa),
						   DSA_get0_p(dsa), ctx, NULL));
	BN_bn2binpad(y, pair + SCALAR_LEN, ELEMENT_LEN);
	BN_free(y);
	BN_CTX_free(ctx);
	flowsig_fss_sha256(key, FLOWSIG_DOMAIN_FSS_BASE_KEY, pair + SCALAR_LEN, ELEMENT_LEN);
	if (secret)
		memcpy(secret, pair, sizeof(pair));
	return 0;
}

static int dsa_sign(const struct flowsig_fss_base *base, const u8 *secret,
		    struct flowsig_fss_message message, u8 *signature)
{
	u8 digest[FLOWSIG_HASH_LEN];
	DSA_SIG *pair;

	flowsig_hash(digest, NULL, message.bytes, message.len, NULL, 0);
	pair = DSA_do_sign(digest, sizeof(digest), with_key(secret + SCALAR_LEN, secret));
	need(pair);
	for (int i = 0; i < 2; i++) {
		const BIGNUM *numbers[2];

		DSA_SIG_get0(pair, &numbers[0], &numbers[1]);
		BN_bn2binpad(numbers[i], signature + i * SCALAR_LEN, SCALAR_LEN);
	}
	memcpy(signature + 2 * SCALAR_LEN, secret + SCALAR_LEN, ELEMENT_LEN);
	DSA_SIG_free(pair);
	return 0;
}

static bool dsa_recover(const struct flowsig_fss_base *base, u8 *key,
			struct flowsig_fss_message message, const u8 *signature)
{
	const u8 *element = signature + 2 * SCALAR_LEN;
	DSA_SIG *pair = DSA_SIG_new();
	u8 digest[FLOWSIG_HASH_LEN];
	bool ok;

	flowsig_hash(digest, NULL, message.bytes, message.len, NULL, 0);
	flowsig_fss_sha256(key, FLOWSIG_DOMAIN_FSS_BASE_KEY, element, ELEMENT_LEN);
	need(pair && DSA_SIG_set0(pair, BN_bin2bn(signature, SCALAR_LEN, NULL),
				  BN_bin2bn(signature + SCALAR_LEN, SCALAR_LEN, NULL)));
	ok = DSA_do_verify(digest, sizeof(digest), pair, with_key(element, NULL)) == 1;
	DSA_SIG_free(pair);
	return ok;
}

const struct flowsig_fss_base dsa_2048 = {
	.name = "dsa-2048",
	.secret_len = SCALAR_LEN + ELEMENT_LEN,
	.signature_len = 2 * SCALAR_LEN + ELEMENT_LEN,
	.make = dsa_make,
	.sign = dsa_sign,
	.recover = dsa_recover,
};
