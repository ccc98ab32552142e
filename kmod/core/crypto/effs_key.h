/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* An eFFS key in memory: effs_key.c builds it and effs.c uses it. */
#ifndef FLOWSIG_CORE_CRYPTO_EFFS_KEY_H
#define FLOWSIG_CORE_CRYPTO_EFFS_KEY_H

#include "effs.h"
#include "mont.h"

#define FLOWSIG_EFFS_HALF_LIMBS	FLOWSIG_LIMBS(FLOWSIG_EFFS_MAX_BITS / 2)
#define FLOWSIG_EFFS_CACHE_LINE	64

/* What a signer knows modulo one prime factor. */
struct flowsig_effs_factor {
	struct flowsig_mont mont;
	/*
	 * For each byte of a level's challenge and each of its 256 values, the
	 * product of the roots that it selects, in Montgomery form. Those of the
	 * first byte carry two more factors R, which make up y's 2^bits.
	 * The two primes' entries alternate, as each is read with the other.
	 */
	flowsig_limb_t *products;
};

/* Constant after import, but for @signatures. */
struct flowsig_effs_secret {
	size_t size;
	atomic64_t signatures;
	u8 seed[FLOWSIG_EFFS_SEED_LEN];
	struct flowsig_effs_factor factors[2];			/* p, then q */
	flowsig_limb_t q_inverse[FLOWSIG_EFFS_HALF_LIMBS];	/* mod p, in Montgomery form */
	flowsig_limb_t tables[] __aligned(FLOWSIG_EFFS_CACHE_LINE);
};

struct flowsig_effs_key {
	struct flowsig_key base;
	struct flowsig_effs_secret *secret;	/* NULL in a key that only verifies */
	unsigned int k;
	unsigned int levels;
	unsigned int v_per_limb;		/* how many v always have a product that fits */
	size_t number_len;			/* bytes in n, an x or a y */
	size_t challenge_len;
	u8 hash[FLOWSIG_HASH_LEN];
	u16 v[FLOWSIG_EFFS_MAX_K];
	struct flowsig_mont n;
};

#define flowsig_effs_key_of(key) container_of(key, struct flowsig_effs_key, base)

static inline flowsig_limb_t *flowsig_effs_product(const struct flowsig_effs_factor *factor,
						   unsigned int byte, unsigned int value)
{
	return factor->products + (byte * 256 + value) * 2 * factor->mont.limbs;
}

int flowsig_effs_import(struct flowsig_key **out, const struct flowsig_key_source *source,
			const char **error);
void flowsig_effs_free(struct flowsig_key *base);

#endif
