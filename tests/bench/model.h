/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The signatures that Wong and Lam compare, as keys that the core's schemes accept.
 * They are for timing only: textbook forms on GMP, with a seeded generator, which
 * take variable time, wipe nothing and do not check a signature before its release.
 */
#ifndef FLOWSIG_TESTS_BENCH_MODEL_H
#define FLOWSIG_TESTS_BENCH_MODEL_H

#include <gmp.h>

#include "core/crypto/signature.h"
#include "measure.h"

struct model {
	struct flowsig_key key;
	size_t len;		/* of the modulus */
	size_t signing_len;	/* of the keys, counted as the paper does */
	size_t verifying_len;
};

struct ffs_settings {
	unsigned int bits, k, t;
	bool small_v;
	bool crt;
	bool levels;
	/* Bits of the challenge that one precomputed product covers. 0 is none. */
	unsigned int sign_window, verify_window;
};

struct model *ffs_new(const struct ffs_settings *settings);
struct model *rsa_new(unsigned int bits);
struct model *rabin_new(unsigned int bits);
struct model *dsa_new(unsigned int bits);
struct model *elgamal_new(unsigned int bits);
/* Its signature is the digest, which leaves only the time of the chaining. */
struct model *unsigned_new(void);

static inline void model_free(struct model *model)
{
	model->key.ops->free(&model->key);
}

/* For the models. */

/* Both primes are 3 mod 4, and not 1 mod 65537. */
struct factors {
	mpz_t n, p, q, q_inverse;
};

extern gmp_randstate_t model_random;

/* Returns @size bytes that start with a model, and are otherwise zero. */
void *model_new(size_t size, const struct flowsig_signature *ops, unsigned int bits);
size_t model_checked_len(const struct flowsig_key *key, unsigned int level);
/* The same for every caller. */
const struct factors *factors_get(unsigned int bits);
/* Sets @a to the number that is @a mod p and @b mod q. */
void factors_join(const struct factors *factors, mpz_t a, const mpz_t b);
/* A square root of @square, which has one. @spare is overwritten. */
void factors_root(const struct factors *factors, mpz_t root, const mpz_t square, mpz_t spare);
bool factors_is_square(const struct factors *factors, const mpz_t number);
/* In whole words of this machine, which costs least. */
void number_write(u8 *to, size_t len, const mpz_t number);
void number_read(mpz_t number, const u8 *from, size_t len);

static inline enum flowsig_counter model_verdict(bool genuine)
{
	return genuine ? FLOWSIG_VERIFIED : FLOWSIG_FORGED;
}

#endif
