// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * RSA as a base: PKCS #1 v1.5 with SHA-256, which gives a message one signature.
 * The secret is the two primes; the modulus follows the signature.
 */

/* The low-level interface keeps the numbers where they can be cleared. */
#define OPENSSL_API_COMPAT 10101

#include <openssl/err.h>
#include <openssl/obj_mac.h>
#include <openssl/rsa.h>

#include "node.h"

#define MAX_MODULUS_LEN	384

static size_t modulus_len(const struct flowsig_fss_base *base)
{
	return base->secret_len;
}

/* libcrypto's own search takes no seed. Each candidate is new, so a refusal tells nothing. */
static bool find_prime(BIGNUM *prime, size_t len, const u8 *seed, u64 *index, BN_CTX *ctx)
{
	u8 bytes[MAX_MODULUS_LEN / 2];
	int found = 0;

	BN_set_flags(prime, BN_FLG_CONSTTIME);
	while (!found) {
		flowsig_fss_expand(bytes, len, seed, (*index)++);
		bytes[0] |= 0xc0;
		bytes[len - 1] |= 1;
		if (!BN_bin2bn(bytes, len, prime))
			found = -1;
		else if (BN_mod_word(prime, RSA_F4) != 1)
			found = BN_check_prime(prime, ctx, NULL);
	}
	memzero_explicit(bytes, sizeof(bytes));
	return found > 0;
}

static int rsa_make(const struct flowsig_fss_base *base, u8 *secret, u8 *key, const u8 *seed)
{
	BIGNUM *p = BN_secure_new(), *q = BN_secure_new(), *n = BN_new();
	size_t len = modulus_len(base), half = len / 2;
	BN_CTX *ctx = BN_CTX_secure_new();
	u8 modulus[MAX_MODULUS_LEN];
	u64 index = 0;
	bool ok;

	ok = p && q && n && ctx && find_prime(p, half, seed, &index, ctx) &&
	     find_prime(q, half, seed, &index, ctx) && BN_mul(n, p, q, ctx);
	if (ok) {
		BN_bn2binpad(n, modulus, len);
		flowsig_fss_sha256(key, FLOWSIG_DOMAIN_FSS_BASE_KEY, modulus, len);
	}
	if (ok && secret) {
		BN_bn2binpad(p, secret, half);
		BN_bn2binpad(q, secret + half, half);
	}
	BN_CTX_free(ctx);
	BN_clear_free(p);
	BN_clear_free(q);
	BN_free(n);
	return ok ? 0 : -ENOMEM;
}

enum { N, E, D, P, Q, DP, DQ, Q_INVERSE, NUMBERS };

static bool derive(BIGNUM **v, const u8 *secret, size_t half, BN_CTX *ctx)
{
	for (int i = 0; i < NUMBERS; i++) {
		v[i] = BN_secure_new();
		if (!v[i])
			return false;
		if (i >= D)
			BN_set_flags(v[i], BN_FLG_CONSTTIME);
	}
	/* Q_INVERSE holds (p - 1)(q - 1) for a while. */
	return BN_bin2bn(secret, half, v[P]) && BN_bin2bn(secret + half, half, v[Q]) &&
	       BN_set_word(v[E], RSA_F4) && BN_mul(v[N], v[P], v[Q], ctx) &&
	       BN_sub(v[DP], v[P], BN_value_one()) && BN_sub(v[DQ], v[Q], BN_value_one()) &&
	       BN_mul(v[Q_INVERSE], v[DP], v[DQ], ctx) &&
	       BN_mod_inverse(v[D], v[E], v[Q_INVERSE], ctx) &&
	       BN_mod_inverse(v[DP], v[E], v[DP], ctx) && BN_mod_inverse(v[DQ], v[E], v[DQ], ctx) &&
	       BN_mod_inverse(v[Q_INVERSE], v[Q], v[P], ctx);
}

static RSA *read_secret(const u8 *secret, size_t half)
{
	BN_CTX *ctx = BN_CTX_secure_new();
	BIGNUM *v[NUMBERS] = {};
	RSA *rsa = ctx && derive(v, secret, half, ctx) ? RSA_new() : NULL;

	BN_CTX_free(ctx);
	if (!rsa) {
		for (int i = 0; i < NUMBERS; i++)
			BN_clear_free(v[i]);
		return NULL;
	}
	RSA_set0_key(rsa, v[N], v[E], v[D]);
	RSA_set0_factors(rsa, v[P], v[Q]);
	RSA_set0_crt_params(rsa, v[DP], v[DQ], v[Q_INVERSE]);
	return rsa;
}

/* libcrypto blinds the operation and checks its result. */
static int rsa_sign(const struct flowsig_fss_base *base, const u8 *secret,
		    struct flowsig_fss_message message, u8 *signature)
{
	unsigned int len = modulus_len(base), written;
	RSA *rsa = read_secret(secret, len / 2);
	u8 digest[FLOWSIG_HASH_LEN];
	bool ok;

	flowsig_hash(digest, NULL, message.bytes, message.len, NULL, 0);
	ok = rsa && RSA_sign(NID_sha256, digest, sizeof(digest), signature, &written, rsa) &&
	     BN_bn2binpad(RSA_get0_n(rsa), signature + len, len) > 0;
	RSA_free(rsa);
	return ok ? 0 : -ENOMEM;
}

/* libcrypto refuses a signature that is not below the modulus. */
static bool rsa_recover(const struct flowsig_fss_base *base, u8 *key,
			struct flowsig_fss_message message, const u8 *signature)
{
	size_t len = modulus_len(base);
	BIGNUM *n = BN_bin2bn(signature + len, len, NULL), *e = BN_new();
	u8 digest[FLOWSIG_HASH_LEN];
	RSA *rsa = RSA_new();
	bool ok = false;

	flowsig_hash(digest, NULL, message.bytes, message.len, NULL, 0);
	flowsig_fss_sha256(key, FLOWSIG_DOMAIN_FSS_BASE_KEY, signature + len, len);
	if (rsa && e && BN_set_word(e, RSA_F4) && RSA_set0_key(rsa, n, e, NULL)) {
		ok = RSA_bits(rsa) == (int)(8 * len) &&
		     RSA_verify(NID_sha256, digest, sizeof(digest), signature, len, rsa) == 1;
	} else {
		BN_free(n);
		BN_free(e);
	}
	RSA_free(rsa);
	ERR_clear_error();
	return ok;
}

#define RSA_BASE(bits, us) {			\
	.name = "rsa-" #bits,			\
	.secret_len = (bits) / 8,		\
	.signature_len = 2 * (bits) / 8,	\
	.make_us = (us),			\
	.make = rsa_make,			\
	.sign = rsa_sign,			\
	.recover = rsa_recover,			\
}

const struct flowsig_fss_base flowsig_fss_rsa_2048 = RSA_BASE(2048, 120000);
const struct flowsig_fss_base flowsig_fss_rsa_3072 = RSA_BASE(3072, 500000);
