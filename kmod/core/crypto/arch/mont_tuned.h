/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What mont.c hands to x86-64's own instructions. */
#ifndef FLOWSIG_CORE_CRYPTO_ARCH_MONT_TUNED_H
#define FLOWSIG_CORE_CRYPTO_ARCH_MONT_TUNED_H

#include "../mont.h"
#include "tuned.h"

/* Constant where a path is not built, so that the compiler drops the calls to it. */
#if defined(__x86_64__) && FLOWSIG_LIMB_BITS == 64
#define FLOWSIG_MONT_TUNED
#define flowsig_mont_uses(path)	flowsig_tuned_is_on(path)
#else
#define flowsig_mont_uses(path)	(false && flowsig_tuned_is_on(path))
#endif

#define FLOWSIG_ADX_BLOCK	8	/* limbs */

/* Adds @a times @b to the @b_limbs at @sum. The result has @a_limbs more, in whole blocks. */
void flowsig_mont_adx_multiply(flowsig_limb_t *sum, const flowsig_limb_t *a, size_t a_limbs,
			       const flowsig_limb_t *b, size_t b_limbs);
void flowsig_mont_adx_square(struct flowsig_product *out, const flowsig_limb_t *a, size_t limbs);
/*
 * Adds the multiple of the modulus that clears a block of @rest, which it spoils. @top
 * is the carry into limb @limbs, and the carry out of the block there is returned.
 */
flowsig_limb_t flowsig_mont_adx_clear_block(flowsig_limb_t *rest, const flowsig_limb_t *modulus,
					    size_t limbs, flowsig_limb_t inverse,
					    flowsig_limb_t top);
/* Reduces @rest with the bit @top above it, which is below twice the modulus. */
void flowsig_mont_adx_settle(flowsig_limb_t *out, const flowsig_limb_t *rest,
			     const flowsig_limb_t *modulus, size_t limbs, flowsig_limb_t top);

/*
 * Each returns false, with nothing done, if it has no code for the size or may not use
 * vector registers. The first multiplies @a by each factor; any that is @a is its old value.
 */
bool flowsig_mont_ifma_chain(const struct flowsig_mont *mont, flowsig_limb_t *a,
			     const flowsig_limb_t *const *factors, unsigned int count,
			     struct flowsig_product *work);
bool flowsig_mont_ifma_pair(const struct flowsig_mont_pair *pair, struct flowsig_product *work);

/* The rest is for mont_tuned.c alone. mont_ifma.S knows this layout. */
struct flowsig_ifma_chain {
	u64 *value;
	const u64 *modulus;
	u64 inverse;
};

/* Adds @block times @factors to the @count limbs at @sum, and writes a block more. */
void flowsig_mont_adx_add_block(u64 *sum, const u64 *block, size_t count, const u64 *factors);
/* @count is not 0, and @digits has room for 48. With two chains, their factors alternate. */
void flowsig_mont_ifma_2048(const struct flowsig_ifma_chain *chain, const u64 *const *factors,
			    size_t count, u64 *digits);
void flowsig_mont_ifma_2x1024(const struct flowsig_ifma_chain *chains, const u64 *const *factors,
			      size_t count, u64 *digits);

#endif
