// SPDX-License-Identifier: GPL-2.0
/* RSA with e = 65537, and Rabin. Both sign a full-length hash, using the factors. */
#include <stdlib.h>

#include "model.h"

#define RSA_E	65537
#define MAX_LEN	512

struct roots {
	struct model model;
	const struct factors *factors;
	mpz_t d_p, d_q, hash, a, b;
};

static struct roots *roots_of(struct flowsig_key *key)
{
	return container_of(key, struct roots, model.key);
}

static void expand(struct roots *roots, const u8 *digest, u8 attempt)
{
	u8 bytes[MAX_LEN + FLOWSIG_HASH_LEN];

	for (size_t at = 0; at < roots->model.len; at += FLOWSIG_HASH_LEN) {
		u8 counter[] = { attempt, at / FLOWSIG_HASH_LEN };

		flowsig_hash(bytes + at, NULL, digest, FLOWSIG_HASH_LEN, counter, sizeof(counter));
	}
	number_read(roots->hash, bytes, roots->model.len);
	mpz_clrbit(roots->hash, 8 * roots->model.len - 1);
}

static int rsa_sign(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN], u8 *signature,
		    u64 now, struct flowsig_signature_scratch *scratch)
{
	struct roots *roots = roots_of(key);

	expand(roots, digest, 0);
	mpz_powm(roots->a, roots->hash, roots->d_p, roots->factors->p);
	mpz_powm(roots->b, roots->hash, roots->d_q, roots->factors->q);
	factors_join(roots->factors, roots->a, roots->b);
	number_write(signature, roots->model.len, roots->a);
	return 0;
}

static enum flowsig_counter rsa_verify(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN],
				       const u8 *signature, unsigned int level, u64 now,
				       struct flowsig_signature_scratch *scratch)
{
	struct roots *roots = roots_of(key);

	expand(roots, digest, 0);
	number_read(roots->a, signature, roots->model.len);
	mpz_powm_ui(roots->a, roots->a, RSA_E, roots->factors->n);
	return model_verdict(!mpz_cmp(roots->a, roots->hash));
}

/* One hash in four is a square. The signature's last byte says which attempt was. */
static int rabin_sign(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN], u8 *signature,
		      u64 now, struct flowsig_signature_scratch *scratch)
{
	struct roots *roots = roots_of(key);

	for (unsigned int attempt = 0; attempt < 256; attempt++) {
		expand(roots, digest, attempt);
		if (!factors_is_square(roots->factors, roots->hash))
			continue;
		factors_root(roots->factors, roots->a, roots->hash, roots->b);
		number_write(signature, roots->model.len, roots->a);
		signature[roots->model.len] = attempt;
		return 0;
	}
	return -EIO;
}

static enum flowsig_counter rabin_verify(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN],
					 const u8 *signature, unsigned int level, u64 now,
					 struct flowsig_signature_scratch *scratch)
{
	struct roots *roots = roots_of(key);

	expand(roots, digest, signature[roots->model.len]);
	number_read(roots->b, signature, roots->model.len);
	mpz_mul(roots->a, roots->b, roots->b);
	mpz_tdiv_r(roots->a, roots->a, roots->factors->n);
	return model_verdict(!mpz_cmp(roots->a, roots->hash));
}

static void roots_free(struct flowsig_key *key)
{
	struct roots *roots = roots_of(key);

	mpz_clears(roots->d_p, roots->d_q, roots->hash, roots->a, roots->b, NULL);
	free(roots);
}

static struct roots *roots_new(const struct flowsig_signature *ops, unsigned int bits)
{
	struct roots *roots = model_new(sizeof(*roots), ops, bits);

	roots->factors = factors_get(bits);
	roots->model.key.signature_len = roots->model.len;
	roots->model.signing_len = 2 * roots->model.len;
	roots->model.verifying_len = roots->model.len;
	mpz_inits(roots->d_p, roots->d_q, roots->hash, roots->a, roots->b, NULL);
	return roots;
}

struct model *rsa_new(unsigned int bits)
{
	static const struct flowsig_signature ops = {
		.name = "RSA",
		.free = roots_free,
		.sign = rsa_sign,
		.checked_len = model_checked_len,
		.verify = rsa_verify,
	};
	struct roots *roots = roots_new(&ops, bits);

	mpz_set_ui(roots->a, RSA_E);
	mpz_sub_ui(roots->b, roots->factors->p, 1);
	need(mpz_invert(roots->d_p, roots->a, roots->b));
	mpz_sub_ui(roots->b, roots->factors->q, 1);
	need(mpz_invert(roots->d_q, roots->a, roots->b));
	return &roots->model;
}

struct model *rabin_new(unsigned int bits)
{
	static const struct flowsig_signature ops = {
		.name = "Rabin",
		.free = roots_free,
		.sign = rabin_sign,
		.checked_len = model_checked_len,
		.verify = rabin_verify,
	};
	struct roots *roots = roots_new(&ops, bits);

	roots->model.key.signature_len++;
	return &roots->model;
}
