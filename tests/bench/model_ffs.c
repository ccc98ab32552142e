// SPDX-License-Identifier: GPL-2.0
/*
 * Feige, Fiat and Shamir's signature, with each of Wong and Lam's extensions optional:
 *
 *	challenge (k * t / 8) | x[1] .. x[t-1], if it has levels | y[0] .. y[t-1]
 */
#include <stdlib.h>

#include "model.h"

#define MAX_K		128
#define MAX_T		4
#define MAX_LEN		512
#define CACHE_LINE	64

/* The product of every subset of each @window values. */
struct products {
	mpz_srcptr modulus;
	unsigned int window;
	size_t stride;	/* limbs in an entry */
	mp_limb_t *limbs;
};

struct values {
	unsigned int bits;
	mpz_t v[MAX_K], s[MAX_K];
};

struct ffs {
	struct model model;
	struct ffs_settings settings;
	const struct factors *factors;
	struct products v, s[2];	/* the latter mod p and q, or only the first mod n */
	size_t challenge_len, y_at;
	mpz_t r[MAX_T], a, b, product;
};

static struct ffs *ffs_of(const struct flowsig_key *key)
{
	return container_of((struct flowsig_key *)key, struct ffs, model.key);
}

static mpz_srcptr entry_view(mpz_t view, const struct products *products, size_t index)
{
	return mpz_roinit_n(view, products->limbs + index * products->stride, products->stride);
}

static void products_init(struct products *products, const mpz_t *values, unsigned int k,
			  unsigned int window, mpz_srcptr modulus)
{
	size_t count, longest = 0;
	mpz_t entry, view = {};

	window = window ?: 1;
	count = k / window << window;
	for (unsigned int j = 0; j < k; j++)
		longest = max_t(size_t, longest, mpz_sizeinbase(values[j], 2));
	products->modulus = modulus;
	products->window = window;
	products->stride = min_t(size_t, mpz_size(modulus),
				 DIV_ROUND_UP(window * longest, GMP_NUMB_BITS));
	products->limbs = calloc(count * products->stride, sizeof(mp_limb_t));
	need(products->limbs);
	mpz_init(entry);
	for (size_t i = 0; i < count; i++) {
		unsigned int subset = i % BIT(window);

		mpz_set_ui(entry, 1);
		if (subset)
			mpz_mul(entry, entry_view(view, products, i - (subset & -subset)),
				values[(i >> window) * window + __builtin_ctz(subset)]);
		mpz_mod(entry, entry, modulus);
		number_write((u8 *)(products->limbs + i * products->stride),
			     products->stride * sizeof(mp_limb_t), entry);
	}
	mpz_clear(entry);
}

/* Multiplies @number by the values that @challenge picks. Small ones are gathered unreduced. */
static void products_apply(struct ffs *ffs, const struct products *products, mpz_t number,
			   const u8 *challenge)
{
	unsigned int window = products->window, count = 0;
	size_t picked[MAX_K];
	mpz_t view = {};

	for (unsigned int at = 0; at < ffs->settings.k; at += window) {
		unsigned int subset = (challenge[at / 8] >> at % 8) % BIT(window);

		picked[count] = (at / window << window) + subset;
		for (size_t i = 0; i < products->stride; i += CACHE_LINE / sizeof(mp_limb_t))
			__builtin_prefetch(products->limbs + picked[count] * products->stride + i);
		count += !!subset;
	}
	mpz_set_ui(ffs->product, 1);
	for (unsigned int i = 0; i < count; i++) {
		mpz_mul(ffs->product, ffs->product, entry_view(view, products, picked[i]));
		if (mpz_size(ffs->product) > mpz_size(products->modulus))
			mpz_tdiv_r(ffs->product, ffs->product, products->modulus);
	}
	mpz_mul(number, number, ffs->product);
	mpz_tdiv_r(number, number, products->modulus);
}

/* The roots of small primes are slow to find, so the last size's are kept. */
static const struct values *values_get(unsigned int bits, bool small)
{
	const struct factors *factors = factors_get(bits);
	static struct values both[2];
	struct values *values = &both[small];
	mpz_t prime, spare;

	if (values->bits == bits)
		return values;
	mpz_inits(prime, spare, NULL);
	for (int j = 0; j < MAX_K; j++) {
		if (!values->bits)
			mpz_inits(values->v[j], values->s[j], NULL);
		if (small) {
			do
				mpz_nextprime(prime, prime);
			while (!factors_is_square(factors, prime));
			mpz_set(values->v[j], prime);
			factors_root(factors, values->s[j], prime, spare);
		} else {
			mpz_urandomm(values->s[j], model_random, factors->n);
			mpz_powm_ui(values->v[j], values->s[j], 2, factors->n);
		}
		need(mpz_invert(values->s[j], values->s[j], factors->n));
	}
	values->bits = bits;
	mpz_clears(prime, spare, NULL);
	return values;
}

static int ffs_sign(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN], u8 *signature,
		    u64 now, struct flowsig_signature_scratch *scratch)
{
	struct ffs *ffs = ffs_of(key);
	size_t len = ffs->model.len, t = ffs->settings.t;
	u8 x[MAX_T * MAX_LEN], hash[FLOWSIG_HASH_LEN];

	need(t);
	for (size_t i = 0; i < t; i++) {
		mpz_urandomm(ffs->r[i], model_random, ffs->factors->n);
		mpz_mul(ffs->a, ffs->r[i], ffs->r[i]);
		mpz_tdiv_r(ffs->a, ffs->a, ffs->factors->n);
		number_write(x + i * len, len, ffs->a);
	}
	flowsig_hash(hash, NULL, digest, FLOWSIG_HASH_LEN, x, t * len);
	memcpy(signature, hash, ffs->challenge_len);
	memcpy(signature + ffs->challenge_len, x + len, ffs->y_at - ffs->challenge_len);
	for (size_t i = 0; i < t; i++) {
		const u8 *challenge = hash + i * ffs->settings.k / 8;

		mpz_tdiv_r(ffs->a, ffs->r[i], ffs->s[0].modulus);
		products_apply(ffs, &ffs->s[0], ffs->a, challenge);
		if (ffs->settings.crt) {
			mpz_tdiv_r(ffs->b, ffs->r[i], ffs->s[1].modulus);
			products_apply(ffs, &ffs->s[1], ffs->b, challenge);
			factors_join(ffs->factors, ffs->a, ffs->b);
		}
		number_write(signature + ffs->y_at + i * len, len, ffs->a);
	}
	return 0;
}

/* Writes what x[@i] must have been. False if that is zero, which would fit any challenge. */
static bool recover(struct ffs *ffs, u8 *x, const u8 *signature, size_t i)
{
	number_read(ffs->b, signature + ffs->y_at + i * ffs->model.len, ffs->model.len);
	mpz_mul(ffs->a, ffs->b, ffs->b);
	mpz_tdiv_r(ffs->a, ffs->a, ffs->factors->n);
	products_apply(ffs, &ffs->v, ffs->a, signature + i * ffs->settings.k / 8);
	number_write(x, ffs->model.len, ffs->a);
	return mpz_sgn(ffs->a);
}

static size_t ffs_checked_len(const struct flowsig_key *key, unsigned int level)
{
	const struct ffs *ffs = ffs_of(key);

	if (!ffs->settings.levels || !level || level > ffs->settings.t)
		return key->signature_len;
	return ffs->y_at + level * ffs->model.len;
}

static enum flowsig_counter ffs_verify_more(const struct flowsig_key *key, const u8 *signature,
					    size_t checked_len, unsigned int level,
					    struct flowsig_signature_scratch *scratch)
{
	struct ffs *ffs = ffs_of(key);
	size_t len = ffs->model.len;
	u8 x[MAX_LEN];

	for (size_t at = checked_len; at < ffs_checked_len(key, level); at += len) {
		size_t i = (at - ffs->y_at) / len;

		if (!recover(ffs, x, signature, i) ||
		    memcmp(x, signature + ffs->challenge_len + (i - 1) * len, len))
			return FLOWSIG_FORGED;
	}
	return FLOWSIG_VERIFIED;
}

static enum flowsig_counter ffs_verify(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN],
				       const u8 *signature, unsigned int level, u64 now,
				       struct flowsig_signature_scratch *scratch)
{
	struct ffs *ffs = ffs_of(key);
	size_t len = ffs->model.len, first = ffs->settings.levels ? 1 : ffs->settings.t;
	u8 x[MAX_T * MAX_LEN], hash[FLOWSIG_HASH_LEN];

	memcpy(x + len, signature + ffs->challenge_len, ffs->y_at - ffs->challenge_len);
	for (size_t i = 0; i < first; i++)
		if (!recover(ffs, x + i * len, signature, i))
			return FLOWSIG_FORGED;
	flowsig_hash(hash, NULL, digest, FLOWSIG_HASH_LEN, x, ffs->settings.t * len);
	if (memcmp(hash, signature, ffs->challenge_len))
		return FLOWSIG_FORGED;
	return ffs_verify_more(key, signature, ffs->y_at + first * len, level, scratch);
}

static void ffs_free(struct flowsig_key *key)
{
	struct ffs *ffs = ffs_of(key);

	free(ffs->v.limbs);
	free(ffs->s[0].limbs);
	free(ffs->s[1].limbs);
	for (int i = 0; i < MAX_T; i++)
		mpz_clear(ffs->r[i]);
	mpz_clears(ffs->a, ffs->b, ffs->product, NULL);
	free(ffs);
}

struct model *ffs_new(const struct ffs_settings *settings)
{
	static const struct flowsig_signature ops = {
		.name = "FFS",
		.free = ffs_free,
		.sign = ffs_sign,
		.checked_len = ffs_checked_len,
		.verify = ffs_verify,
		.verify_more = ffs_verify_more,
	};
	const struct values *values = values_get(settings->bits, settings->small_v);
	const struct factors *factors = factors_get(settings->bits);
	struct ffs *ffs = model_new(sizeof(*ffs), &ops, settings->bits);
	unsigned int k = settings->k, t = settings->t;
	size_t len = ffs->model.len;

	need(k <= MAX_K && k % 8 == 0 && t <= MAX_T && k * t <= 8 * FLOWSIG_HASH_LEN);
	ffs->settings = *settings;
	ffs->factors = factors;
	ffs->challenge_len = k * t / 8;
	ffs->y_at = ffs->challenge_len + (settings->levels ? (t - 1) * len : 0);
	ffs->model.key.signature_len = ffs->y_at + t * len;
	ffs->model.signing_len = (k + 1) * len;
	ffs->model.verifying_len = len + k * (settings->small_v ? 2 : len);
	for (int i = 0; i < MAX_T; i++)
		mpz_init(ffs->r[i]);
	mpz_inits(ffs->a, ffs->b, ffs->product, NULL);
	products_init(&ffs->v, values->v, k, settings->verify_window, factors->n);
	products_init(&ffs->s[0], values->s, k, settings->sign_window,
		      settings->crt ? factors->p : factors->n);
	if (settings->crt)
		products_init(&ffs->s[1], values->s, k, settings->sign_window, factors->q);
	return &ffs->model;
}
