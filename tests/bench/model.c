// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "model.h"

#define MAX_BITS	4096
#define BITS_STEP	128

gmp_randstate_t model_random;

__attribute__((constructor)) static void model_init(void)
{
	gmp_randinit_default(model_random);
}

void *model_new(size_t size, const struct flowsig_signature *ops, unsigned int bits)
{
	struct model *model = calloc(1, size);

	need(model);
	model->key.ops = ops;
	model->len = bits / 8;
	return model;
}

size_t model_checked_len(const struct flowsig_key *key, unsigned int level)
{
	return key->signature_len;
}

static void draw_prime(mpz_t prime, unsigned int bits)
{
	mpz_urandomb(prime, model_random, bits);
	mpz_setbit(prime, bits - 1);
	mpz_setbit(prime, bits - 2);
	do
		mpz_nextprime(prime, prime);
	while (mpz_fdiv_ui(prime, 4) != 3 || mpz_fdiv_ui(prime, 65537) == 1);
}

const struct factors *factors_get(unsigned int bits)
{
	static struct factors all[MAX_BITS / BITS_STEP + 1];
	static bool made[ARRAY_SIZE(all)];
	struct factors *factors;

	need(bits <= MAX_BITS && bits % BITS_STEP == 0);
	factors = &all[bits / BITS_STEP];
	if (made[bits / BITS_STEP])
		return factors;
	made[bits / BITS_STEP] = true;
	mpz_inits(factors->n, factors->p, factors->q, factors->q_inverse, NULL);
	draw_prime(factors->p, bits / 2);
	draw_prime(factors->q, bits / 2);
	mpz_mul(factors->n, factors->p, factors->q);
	need(mpz_invert(factors->q_inverse, factors->q, factors->p));
	return factors;
}

void factors_join(const struct factors *factors, mpz_t a, const mpz_t b)
{
	mpz_sub(a, a, b);
	mpz_mul(a, a, factors->q_inverse);
	mpz_mod(a, a, factors->p);
	mpz_mul(a, a, factors->q);
	mpz_add(a, a, b);
}

static void take_root(mpz_t root, const mpz_t square, const mpz_t prime)
{
	mpz_cdiv_q_2exp(root, prime, 2);
	mpz_powm(root, square, root, prime);
}

void factors_root(const struct factors *factors, mpz_t root, const mpz_t square, mpz_t spare)
{
	take_root(root, square, factors->p);
	take_root(spare, square, factors->q);
	factors_join(factors, root, spare);
}

bool factors_is_square(const struct factors *factors, const mpz_t number)
{
	return mpz_jacobi(number, factors->p) == 1 && mpz_jacobi(number, factors->q) == 1;
}

void number_write(u8 *to, size_t len, const mpz_t number)
{
	size_t used = min_t(size_t, len, mpz_size(number) * sizeof(mp_limb_t));

	need(mpz_sizeinbase(number, 2) <= 8 * len);
	memset(to + used, 0, len - used);
	if (len % sizeof(mp_limb_t))
		mpz_export(memset(to, 0, len), NULL, -1, 1, 0, 0, number);
	else
		memcpy(to, mpz_limbs_read(number), used);
}

void number_read(mpz_t number, const u8 *from, size_t len)
{
	size_t limbs = len / sizeof(mp_limb_t);

	if (len % sizeof(mp_limb_t)) {
		mpz_import(number, len, -1, 1, 0, 0, from);
		return;
	}
	memcpy(mpz_limbs_write(number, limbs), from, len);
	mpz_limbs_finish(number, limbs);
}

static int unsigned_sign(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN], u8 *signature,
			 u64 now, struct flowsig_signature_scratch *scratch)
{
	memcpy(signature, digest, FLOWSIG_HASH_LEN);
	return 0;
}

static enum flowsig_counter unsigned_verify(struct flowsig_key *key,
					    const u8 digest[FLOWSIG_HASH_LEN], const u8 *signature,
					    unsigned int level, u64 now,
					    struct flowsig_signature_scratch *scratch)
{
	return model_verdict(!memcmp(signature, digest, FLOWSIG_HASH_LEN));
}

static void unsigned_free(struct flowsig_key *key)
{
	free(key);
}

struct model *unsigned_new(void)
{
	static const struct flowsig_signature ops = {
		.name = "none",
		.free = unsigned_free,
		.sign = unsigned_sign,
		.checked_len = model_checked_len,
		.verify = unsigned_verify,
	};
	struct model *model = model_new(sizeof(*model), &ops, 0);

	model->key.signature_len = FLOWSIG_HASH_LEN;
	return model;
}
