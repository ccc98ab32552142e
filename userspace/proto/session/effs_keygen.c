// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Makes eFFS keys in the formats of core/effs.h. Nearly all the time goes on exponentiations. */
#include <openssl/bn.h>
#include <stdlib.h>

#include "core/crypto/effs.h"
#include "proto/session/effs_keygen.h"

#define SIEVE_LIMIT	65536
#define SIEVE_WINDOW	4096	/* candidates after one random start */
/* FIPS 186 wants the factors to differ somewhere in their top 100 bits. */
#define APART_BITS	100

struct maker {
	unsigned int bits;
	unsigned int k;
	size_t half_len;
	u8 *public_key;
	u8 *secret_key;
	/* A secure context clears its numbers when it is freed. */
	BN_CTX *ctx;
	BN_MONT_CTX *mont;
	BIGNUM *p, *q, *exponent, *base, *power;
	bool composite[SIEVE_LIMIT];
	bool struck[SIEVE_WINDOW];
};

/* Functions below that return bool fail only for want of memory. */

static void list_small_primes(struct maker *maker)
{
	for (unsigned int i = 2; i * i < SIEVE_LIMIT; i++)
		for (unsigned int j = i * i; !maker->composite[i] && j < SIEVE_LIMIT; j += i)
			maker->composite[j] = true;
}

/* Strikes each i for which @start + 4i has a small factor. */
static bool sieve(struct maker *maker, const BIGNUM *start)
{
	memset(maker->struck, 0, sizeof(maker->struck));
	for (u64 prime = 3; prime < SIEVE_LIMIT; prime += 2) {
		u64 half = (prime + 1) / 2, rest;

		if (maker->composite[prime])
			continue;
		rest = BN_mod_word(start, prime);
		if (rest >= prime)
			return false;
		for (u64 i = (prime - rest) * half * half % prime; i < SIEVE_WINDOW; i += prime)
			maker->struck[i] = true;
	}
	return true;
}

static bool use_modulus(struct maker *maker, const BIGNUM *prime)
{
	return BN_MONT_CTX_set(maker->mont, prime, maker->ctx) &&
	       BN_rshift(maker->exponent, prime, 2);
}

/*
 * Leaves s = @v^((prime - 3) / 4) in maker->power, and s^2 * @v in maker->base.
 * The latter is v^((prime - 1) / 2), so for a number that is 3 mod 4 finding it
 * to be 1 is a whole round of Miller and Rabin's test.
 */
static bool take_root(struct maker *maker, const BIGNUM *prime, unsigned int v)
{
	return BN_set_word(maker->base, v) &&
	       BN_mod_exp_mont_consttime(maker->power, maker->base, maker->exponent, prime,
					 maker->ctx, maker->mont) &&
	       BN_sqr(maker->base, maker->power, maker->ctx) && BN_mul_word(maker->base, v) &&
	       BN_mod(maker->base, maker->base, prime, maker->ctx);
}

/* The top two bits make the product of two such numbers full-size; the low two are 3 mod 4. */
static bool draw_start(struct maker *maker, BIGNUM *start)
{
	u8 *bytes = maker->secret_key + FLOWSIG_EFFS_SECRET_HEAD;

	flowsig_random(bytes, maker->half_len);
	bytes[0] |= 0xc0;
	bytes[maker->half_len - 1] |= 3;
	return BN_bin2bn(bytes, maker->half_len, start);
}

/* A probable prime by Fermat's test. write_roots() puts it through 80 or more strong rounds. */
static bool find_prime(struct maker *maker, BIGNUM *prime)
{
	for (;;) {
		if (!draw_start(maker, prime) || !sieve(maker, prime))
			return false;
		for (unsigned int i = 0; i < SIEVE_WINDOW; i++) {
			if (!maker->struck[i]) {
				if (!use_modulus(maker, prime) || !take_root(maker, prime, 4))
					return false;
				if (BN_is_one(maker->base))
					return true;
			}
			if (!BN_add_word(prime, 4))
				return false;
		}
	}
}

static bool write_number(const struct maker *maker, u8 *to, const BIGNUM *number)
{
	return BN_bn2binpad(number, to, maker->half_len) >= 0;
}

/* This and the next two return -EAGAIN if the factors will not do. */
static int write_factors(struct maker *maker)
{
	u8 *to = maker->secret_key + FLOWSIG_EFFS_SECRET_HEAD;
	BIGNUM *spare = maker->base;

	if (!find_prime(maker, maker->p) || !find_prime(maker, maker->q))
		return -ENOMEM;
	if (BN_cmp(maker->p, maker->q) < 0)
		BN_swap(maker->p, maker->q);
	if (!BN_sub(spare, maker->p, maker->q))
		return -ENOMEM;
	if (BN_num_bits(spare) <= (int)(maker->bits / 2 - APART_BITS) ||
	    !write_number(maker, to, maker->p))
		return -EAGAIN;

	if (!write_number(maker, to + maker->half_len, maker->q) ||
	    !BN_mod_inverse(spare, maker->q, maker->p, maker->ctx) ||
	    !write_number(maker, to + 2 * maker->half_len, spare) ||
	    !BN_mul(spare, maker->p, maker->q, maker->ctx) ||
	    BN_bn2binpad(spare, maker->public_key + FLOWSIG_EFFS_PUBLIC_HEAD, maker->bits / 8) < 0)
		return -ENOMEM;
	return 0;
}

static u8 *public_value(const struct maker *maker, unsigned int j)
{
	return maker->public_key + FLOWSIG_EFFS_PUBLIC_HEAD + maker->bits / 8 + 2 * j;
}

/* The first k primes that are squares modulo both factors. */
static int write_values(struct maker *maker)
{
	const u8 *p = maker->secret_key + FLOWSIG_EFFS_SECRET_HEAD;
	size_t len = maker->half_len;
	unsigned int found = 0;

	for (unsigned int v = 2; v < SIEVE_LIMIT && found < maker->k; v++) {
		unsigned int squares;

		if (maker->composite[v])
			continue;
		/* Both are computed: which factor refused v is a secret. */
		squares = flowsig_effs_jacobi_is_one(v, p, len);
		squares += flowsig_effs_jacobi_is_one(v, p + len, len);
		if (squares == 2)
			put_unaligned_be16(v, public_value(maker, found++));
	}
	return found == maker->k ? 0 : -EAGAIN;
}

static int write_roots(struct maker *maker, const BIGNUM *prime, u8 *to)
{
	if (!use_modulus(maker, prime))
		return -ENOMEM;
	for (unsigned int j = 0; j < flowsig_effs_stored_roots(maker->bits, maker->k); j++) {
		if (!take_root(maker, prime, get_unaligned_be16(public_value(maker, j))) ||
		    !write_number(maker, to + 2 * j * maker->half_len, maker->power))
			return -ENOMEM;
		if (!BN_is_one(maker->base))
			return -EAGAIN;
	}
	return 0;
}

static int write_key(struct maker *maker)
{
	BIGNUM **numbers[] = {
		&maker->p, &maker->q, &maker->exponent, &maker->base, &maker->power,
	};
	u8 *roots = maker->secret_key + flowsig_effs_roots_offset(maker->bits);
	int err = -ENOMEM;

	BN_CTX_start(maker->ctx);
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		*numbers[i] = BN_CTX_get(maker->ctx);
		if (!*numbers[i])
			goto out;
		BN_set_flags(*numbers[i], BN_FLG_CONSTTIME);
	}
	list_small_primes(maker);
	do {
		err = write_factors(maker);
		if (!err)
			err = write_values(maker);
		if (!err)
			err = write_roots(maker, maker->p, roots);
		if (!err)
			err = write_roots(maker, maker->q, roots + maker->half_len);
	} while (err == -EAGAIN);
out:
	BN_CTX_end(maker->ctx);
	return err;
}

int flowsig_effs_keygen(struct flowsig_key_source *pair, unsigned int bits, unsigned int levels)
{
	unsigned int k = flowsig_effs_k(levels);
	struct maker *maker;
	int err = -ENOMEM;

	*pair = (struct flowsig_key_source){};
	if (!flowsig_effs_takes_bits(bits) || !k)
		return -EINVAL;
	/* The sieve tells of the factors, so it too lives in memory for keys. */
	maker = flowsig_key_alloc(sizeof(*maker));
	if (!maker)
		return -ENOMEM;
	maker->bits = bits;
	maker->k = k;
	maker->half_len = bits / 16;
	pair->public_len = flowsig_effs_public_len(bits, k);
	pair->secret_len = flowsig_effs_secret_len(bits, k);
	maker->public_key = malloc(pair->public_len);
	maker->secret_key = flowsig_key_alloc(pair->secret_len);
	pair->public_key = maker->public_key;
	pair->secret_key = maker->secret_key;
	maker->ctx = BN_CTX_secure_new();
	maker->mont = BN_MONT_CTX_new();
	if (!maker->public_key || !maker->secret_key || !maker->ctx || !maker->mont)
		goto out;

	put_unaligned_be16(bits, maker->public_key);
	maker->public_key[2] = k;
	maker->public_key[3] = levels;
	maker->secret_key[0] = FLOWSIG_EFFS_SECRET_VERSION;
	flowsig_random(maker->secret_key + 1, FLOWSIG_EFFS_SEED_LEN);
	err = write_key(maker);
out:
	BN_MONT_CTX_free(maker->mont);
	BN_CTX_free(maker->ctx);
	flowsig_key_free(maker, sizeof(*maker));
	if (err)
		flowsig_key_source_free(pair);
	return err;
}

void flowsig_key_source_free(struct flowsig_key_source *pair)
{
	free((void *)pair->public_key);
	if (pair->secret_key)
		flowsig_key_free((void *)pair->secret_key, pair->secret_len);
	*pair = (struct flowsig_key_source){};
}
