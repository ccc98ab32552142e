// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Builds mont.c's operations from the routines in mont_adx.S and mont_ifma.S. */
#include "mont_tuned.h"

#ifdef FLOWSIG_MONT_TUNED

void flowsig_mont_adx_multiply(u64 *sum, const u64 *a, size_t a_limbs, const u64 *b, size_t b_limbs)
{
	for (size_t i = 0; i < a_limbs; i += FLOWSIG_ADX_BLOCK)
		flowsig_mont_adx_add_block(sum + i, a + i, b_limbs, b);
}

/* Each block is multiplied by itself and by twice what lies above it, which is a limb longer. */
void flowsig_mont_adx_square(struct flowsig_product *out, const u64 *a, size_t limbs)
{
	u64 *factors = out->limb + 2 * limbs + 1;

	for (size_t i = FLOWSIG_ADX_BLOCK; i < limbs; i++)
		factors[i] = a[i] << 1 | a[i - 1] >> 63;
	factors[limbs] = a[limbs - 1] >> 63;
	memset(out->limb, 0, (limbs + 1) * sizeof(*a));
	for (size_t i = 0; i < limbs; i += FLOWSIG_ADX_BLOCK) {
		memcpy(factors + i, a + i, FLOWSIG_ADX_BLOCK * sizeof(*a));
		factors[i + FLOWSIG_ADX_BLOCK] &= ~1ULL;
		flowsig_mont_adx_add_block(out->limb + 2 * i, a + i, limbs + 1 - i, factors + i);
	}
}

bool flowsig_mont_ifma_chain(const struct flowsig_mont *mont, u64 *a, const u64 *const *factors,
			     unsigned int count, struct flowsig_product *work)
{
	const struct flowsig_ifma_chain chain = { a, mont->modulus, mont->inverse };

	if (mont->limbs != FLOWSIG_LIMBS(2048) || !flowsig_vector_begin())
		return false;
	flowsig_mont_ifma_2048(&chain, factors, count, work->limb);
	flowsig_vector_end();
	return true;
}

bool flowsig_mont_ifma_pair(const struct flowsig_mont_pair *pair, struct flowsig_product *work)
{
	unsigned int limbs = pair->mont[0]->limbs;
	struct flowsig_ifma_chain chains[2];

	if ((limbs != FLOWSIG_LIMBS(1024) && limbs != FLOWSIG_LIMBS(2048)) ||
	    !flowsig_vector_begin())
		return false;
	for (unsigned int i = 0; i < 2; i++) {
		chains[i].value = pair->value[i];
		chains[i].modulus = pair->mont[i]->modulus;
		chains[i].inverse = pair->mont[i]->inverse;
	}
	if (limbs == FLOWSIG_LIMBS(1024))
		flowsig_mont_ifma_2x1024(chains, pair->factors, pair->count, work->limb);
	else
		for (unsigned int i = 0; i < 2 * pair->count; i++)
			flowsig_mont_ifma_2048(&chains[i % 2], &pair->factors[i], 1, work->limb);
	flowsig_vector_end();
	memzero_explicit(chains, sizeof(chains));
	return true;
}

#endif
