// SPDX-License-Identifier: GPL-2.0 OR MIT
/* ECDSA on P-256 with SHA-256 as a base. A signature is r, a low s, and the compressed point. */

/* Before OpenSSL 3.2, only the low-level interface takes a nonce from its caller. */
#define OPENSSL_API_COMPAT 10101

#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/obj_mac.h>

#include "node.h"

#define SCALAR_LEN	32
#define POINT_AT	(2 * SCALAR_LEN)
#define POINT_LEN	33

struct curve {
	EC_KEY *key;
	const EC_GROUP *group;
	const BIGNUM *order;
	EC_POINT *point;
	/* A secure context clears its numbers when it is freed. */
	BN_CTX *ctx;
	BIGNUM *d, *k, *r, *spare;
};

/* Call curve_uninit() even after a failure. */
static bool curve_init(struct curve *curve)
{
	*curve = (struct curve){
		.key = EC_KEY_new_by_curve_name(NID_X9_62_prime256v1),
		.ctx = BN_CTX_secure_new(),
	};
	if (!curve->key || !curve->ctx)
		return false;
	curve->group = EC_KEY_get0_group(curve->key);
	curve->order = EC_GROUP_get0_order(curve->group);
	curve->point = EC_POINT_new(curve->group);
	BN_CTX_start(curve->ctx);
	curve->d = BN_CTX_get(curve->ctx);
	curve->k = BN_CTX_get(curve->ctx);
	curve->r = BN_CTX_get(curve->ctx);
	curve->spare = BN_CTX_get(curve->ctx);
	return curve->point && curve->spare;
}

static void curve_uninit(struct curve *curve)
{
	EC_POINT_clear_free(curve->point);
	BN_CTX_free(curve->ctx);
	EC_KEY_free(curve->key);
	ERR_clear_error();
}

/* From 1 to the order less one; 128 spare bits hide the bias. Leaves its point in curve->point. */
static bool draw_scalar(struct curve *curve, BIGNUM *scalar, const u8 *seed)
{
	u8 bytes[SCALAR_LEN + 16];
	bool ok;

	flowsig_fss_expand(bytes, sizeof(bytes), seed, 0);
	BN_set_flags(scalar, BN_FLG_CONSTTIME);
	ok = BN_bin2bn(bytes, sizeof(bytes), scalar) &&
	     BN_sub(curve->spare, curve->order, BN_value_one()) &&
	     BN_mod(scalar, scalar, curve->spare, curve->ctx) && BN_add_word(scalar, 1) &&
	     EC_POINT_mul(curve->group, curve->point, scalar, NULL, NULL, curve->ctx);
	memzero_explicit(bytes, sizeof(bytes));
	return ok;
}

static bool draw_pair(struct curve *curve, u8 point[POINT_LEN], const u8 *seed)
{
	return draw_scalar(curve, curve->d, seed) &&
	       EC_POINT_point2oct(curve->group, curve->point, POINT_CONVERSION_COMPRESSED, point,
				  POINT_LEN, curve->ctx) == POINT_LEN;
}

static int ecdsa_make(const struct flowsig_fss_base *base, u8 *secret, u8 *key, const u8 *seed)
{
	u8 point[POINT_LEN];
	struct curve curve;
	bool ok = curve_init(&curve) && draw_pair(&curve, point, seed);

	curve_uninit(&curve);
	if (!ok)
		return -ENOMEM;
	flowsig_fss_sha256(key, FLOWSIG_DOMAIN_FSS_BASE_KEY, point, POINT_LEN);
	if (secret)
		memcpy(secret, seed, FLOWSIG_FSS_LEN);
	return 0;
}

/* The nonce follows from the secret and the digest. Leaves its inverse in curve->k, and r. */
static bool draw_nonce(struct curve *curve, const u8 *secret, const u8 *digest)
{
	u8 input[FLOWSIG_FSS_LEN + FLOWSIG_HASH_LEN], seed[FLOWSIG_FSS_LEN];
	bool ok;

	memcpy(mempcpy(input, secret, FLOWSIG_FSS_LEN), digest, FLOWSIG_HASH_LEN);
	flowsig_fss_sha256(seed, FLOWSIG_DOMAIN_FSS_NONCE, input, sizeof(input));
	ok = draw_scalar(curve, curve->k, seed) &&
	     EC_POINT_get_affine_coordinates(curve->group, curve->point, curve->r, NULL,
					     curve->ctx) &&
	     BN_nnmod(curve->r, curve->r, curve->order, curve->ctx) &&
	     BN_copy(curve->spare, curve->order) && BN_sub_word(curve->spare, 2) &&
	     BN_mod_exp_mont_consttime(curve->k, curve->k, curve->spare, curve->order, curve->ctx,
				       EC_GROUP_get_mont_data(curve->group));
	memzero_explicit(input, sizeof(input));
	memzero_explicit(seed, sizeof(seed));
	return ok;
}

/* Both s and its negative verify, so only the lower of the two is a signature here. */
static const BIGNUM *low_s(struct curve *curve, const BIGNUM *s)
{
	if (!BN_sub(curve->spare, curve->order, s))
		return NULL;
	return BN_cmp(s, curve->spare) < 0 ? s : curve->spare;
}

static int ecdsa_sign(const struct flowsig_fss_base *base, const u8 *secret,
		      struct flowsig_fss_message message, u8 *signature)
{
	u8 digest[FLOWSIG_HASH_LEN];
	const BIGNUM *s = NULL;
	ECDSA_SIG *pair = NULL;
	struct curve curve;

	flowsig_hash(digest, NULL, message.bytes, message.len, NULL, 0);
	if (curve_init(&curve) && draw_pair(&curve, signature + POINT_AT, secret) &&
	    EC_KEY_set_private_key(curve.key, curve.d) && draw_nonce(&curve, secret, digest))
		pair = ECDSA_do_sign_ex(digest, sizeof(digest), curve.k, curve.r, curve.key);
	if (pair)
		s = low_s(&curve, ECDSA_SIG_get0_s(pair));
	if (s) {
		BN_bn2binpad(curve.r, signature, SCALAR_LEN);
		BN_bn2binpad(s, signature + SCALAR_LEN, SCALAR_LEN);
	}
	ECDSA_SIG_free(pair);
	curve_uninit(&curve);
	return s ? 0 : -ENOMEM;
}

static ECDSA_SIG *read_pair(const u8 *signature)
{
	BIGNUM *r = BN_bin2bn(signature, SCALAR_LEN, NULL);
	BIGNUM *s = BN_bin2bn(signature + SCALAR_LEN, SCALAR_LEN, NULL);
	ECDSA_SIG *pair = ECDSA_SIG_new();

	if (pair && ECDSA_SIG_set0(pair, r, s))
		return pair;
	ECDSA_SIG_free(pair);
	BN_free(r);
	BN_free(s);
	return NULL;
}

static bool ecdsa_recover(const struct flowsig_fss_base *base, u8 *key,
			  struct flowsig_fss_message message, const u8 *signature)
{
	ECDSA_SIG *pair = read_pair(signature);
	u8 digest[FLOWSIG_HASH_LEN];
	struct curve curve;
	bool ok;

	flowsig_hash(digest, NULL, message.bytes, message.len, NULL, 0);
	flowsig_fss_sha256(key, FLOWSIG_DOMAIN_FSS_BASE_KEY, signature + POINT_AT, POINT_LEN);
	ok = curve_init(&curve) && pair &&
	     low_s(&curve, ECDSA_SIG_get0_s(pair)) == ECDSA_SIG_get0_s(pair) &&
	     EC_KEY_oct2key(curve.key, signature + POINT_AT, POINT_LEN, curve.ctx) &&
	     ECDSA_do_verify(digest, sizeof(digest), pair, curve.key) == 1;
	ECDSA_SIG_free(pair);
	curve_uninit(&curve);
	return ok;
}

const struct flowsig_fss_base flowsig_fss_ecdsa_p256 = {
	.name = "ecdsa-p256",
	.secret_len = FLOWSIG_FSS_LEN,
	.signature_len = POINT_AT + POINT_LEN,
	.make_us = 50,
	.make = ecdsa_make,
	.sign = ecdsa_sign,
	.recover = ecdsa_recover,
};
