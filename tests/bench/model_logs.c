// SPDX-License-Identifier: GPL-2.0
/* DSA, and ElGamal with exponents of full length. Neither precomputes powers of g. */
#include <stdlib.h>

#include "model.h"

struct logs {
	struct model model;
	size_t half_len;	/* of the signature */
	mpz_t p, order, g, x, y;
	mpz_t hash, r, s, k;
};

static struct logs *logs_of(struct flowsig_key *key)
{
	return container_of(key, struct logs, model.key);
}

static void read_digest(struct logs *logs, const u8 *digest)
{
	number_read(logs->hash, digest, min_t(size_t, FLOWSIG_HASH_LEN, logs->half_len));
}

/* Leaves g^k in r, and 1 / k in k. */
static void draw_nonce(struct logs *logs)
{
	do
		mpz_urandomm(logs->s, model_random, logs->order);
	while (!mpz_invert(logs->k, logs->s, logs->order));
	mpz_powm(logs->r, logs->g, logs->s, logs->p);
}

/* Takes s before its division by k. */
static int write_pair(struct logs *logs, u8 *signature)
{
	mpz_mul(logs->s, logs->s, logs->k);
	mpz_mod(logs->s, logs->s, logs->order);
	number_write(signature, logs->half_len, logs->r);
	number_write(signature + logs->half_len, logs->half_len, logs->s);
	return 0;
}

static bool read_pair(struct logs *logs, const u8 *signature)
{
	number_read(logs->r, signature, logs->half_len);
	number_read(logs->s, signature + logs->half_len, logs->half_len);
	return mpz_sgn(logs->r) && mpz_cmp(logs->r, logs->order) <= 0 &&
	       mpz_cmp(logs->s, logs->order) < 0;
}

static int dsa_sign(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN], u8 *signature,
		    u64 now, struct flowsig_signature_scratch *scratch)
{
	struct logs *logs = logs_of(key);

	draw_nonce(logs);
	mpz_mod(logs->r, logs->r, logs->order);
	read_digest(logs, digest);
	mpz_set(logs->s, logs->hash);
	mpz_addmul(logs->s, logs->x, logs->r);
	return write_pair(logs, signature);
}

static void raise_to_product(struct logs *logs, mpz_t out, const mpz_t base, const mpz_t a,
			     const mpz_t b)
{
	mpz_mul(out, a, b);
	mpz_mod(out, out, logs->order);
	mpz_powm(out, base, out, logs->p);
}

static enum flowsig_counter dsa_verify(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN],
				       const u8 *signature, unsigned int level, u64 now,
				       struct flowsig_signature_scratch *scratch)
{
	struct logs *logs = logs_of(key);

	if (!read_pair(logs, signature) || !mpz_invert(logs->s, logs->s, logs->order))
		return FLOWSIG_FORGED;
	read_digest(logs, digest);
	raise_to_product(logs, logs->hash, logs->g, logs->hash, logs->s);
	raise_to_product(logs, logs->k, logs->y, logs->r, logs->s);
	mpz_mul(logs->k, logs->k, logs->hash);
	mpz_mod(logs->k, logs->k, logs->p);
	mpz_mod(logs->k, logs->k, logs->order);
	return model_verdict(!mpz_cmp(logs->k, logs->r));
}

static int elgamal_sign(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN], u8 *signature,
			u64 now, struct flowsig_signature_scratch *scratch)
{
	struct logs *logs = logs_of(key);

	draw_nonce(logs);
	read_digest(logs, digest);
	mpz_set(logs->s, logs->hash);
	mpz_submul(logs->s, logs->x, logs->r);
	return write_pair(logs, signature);
}

static enum flowsig_counter elgamal_verify(struct flowsig_key *key,
					   const u8 digest[FLOWSIG_HASH_LEN], const u8 *signature,
					   unsigned int level, u64 now,
					   struct flowsig_signature_scratch *scratch)
{
	struct logs *logs = logs_of(key);

	if (!read_pair(logs, signature))
		return FLOWSIG_FORGED;
	read_digest(logs, digest);
	mpz_powm(logs->hash, logs->g, logs->hash, logs->p);
	mpz_powm(logs->k, logs->y, logs->r, logs->p);
	mpz_powm(logs->s, logs->r, logs->s, logs->p);
	mpz_mul(logs->k, logs->k, logs->s);
	return model_verdict(mpz_congruent_p(logs->k, logs->hash, logs->p));
}

static void logs_free(struct flowsig_key *key)
{
	struct logs *logs = logs_of(key);

	mpz_clears(logs->p, logs->order, logs->g, logs->x, logs->y, logs->hash, logs->r, logs->s,
		   logs->k, NULL);
	free(logs);
}

static unsigned int subgroup_bits(unsigned int bits)
{
	return bits <= 1024 ? 160 : 256;
}

/* Sets p, and as the order a prime that divides p - 1. The search is slow, so the last is kept. */
static void find_group(struct logs *logs, unsigned int bits)
{
	static unsigned int found;
	static mpz_t p, q;

	if (!found)
		mpz_inits(p, q, NULL);
	if (found != bits) {
		mpz_urandomb(q, model_random, subgroup_bits(bits) - 2);
		mpz_setbit(q, subgroup_bits(bits) - 1);
		mpz_nextprime(q, q);
		mpz_urandomb(p, model_random, bits - 2);
		mpz_setbit(p, bits - 1);
		mpz_cdiv_q(p, p, q);
		mpz_mul(p, p, q);
		mpz_add_ui(p, p, 1);
		while (!mpz_probab_prime_p(p, 1))
			mpz_add(p, p, q);
		found = bits;
	}
	mpz_set(logs->p, p);
	mpz_set(logs->order, q);
}

static struct logs *logs_new(const struct flowsig_signature *ops, unsigned int bits, bool subgroup)
{
	struct logs *logs = model_new(sizeof(*logs), ops, bits);

	mpz_inits(logs->p, logs->order, logs->g, logs->x, logs->y, logs->hash, logs->r, logs->s,
		  logs->k, NULL);
	find_group(logs, bits);
	mpz_sub_ui(logs->k, logs->p, 1);
	if (!subgroup)
		mpz_set(logs->order, logs->k);
	mpz_divexact(logs->k, logs->k, logs->order);
	mpz_urandomm(logs->g, model_random, logs->p);
	mpz_powm(logs->g, logs->g, logs->k, logs->p);
	mpz_urandomm(logs->x, model_random, logs->order);
	mpz_powm(logs->y, logs->g, logs->x, logs->p);
	logs->half_len = (subgroup ? subgroup_bits(bits) : bits) / 8;
	logs->model.key.signature_len = 2 * logs->half_len;
	logs->model.signing_len = 2 * logs->model.len + (1 + subgroup) * logs->half_len;
	logs->model.verifying_len = 3 * logs->model.len + subgroup * logs->half_len;
	return logs;
}

struct model *dsa_new(unsigned int bits)
{
	static const struct flowsig_signature ops = {
		.name = "DSA",
		.free = logs_free,
		.sign = dsa_sign,
		.checked_len = model_checked_len,
		.verify = dsa_verify,
	};

	return &logs_new(&ops, bits, true)->model;
}

struct model *elgamal_new(unsigned int bits)
{
	static const struct flowsig_signature ops = {
		.name = "ElGamal",
		.free = logs_free,
		.sign = elgamal_sign,
		.checked_len = model_checked_len,
		.verify = elgamal_verify,
	};

	return &logs_new(&ops, bits, false)->model;
}
