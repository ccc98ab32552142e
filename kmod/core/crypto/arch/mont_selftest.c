// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Compares a path for Montgomery products with the portable one, at each size. */
#include "mont_tuned.h"

struct mont_test {
	struct flowsig_mont mont[2];
	struct flowsig_product work;
	u8 modulus[FLOWSIG_MONT_MAX_BITS / 8];
	flowsig_limb_t factor[2][FLOWSIG_MAX_LIMBS];
	flowsig_limb_t result[2][2][FLOWSIG_MAX_LIMBS];
};

/* Starts just below each modulus, and uses every operation that has a tuned form. */
static void compute(struct mont_test *test, flowsig_limb_t result[2][FLOWSIG_MAX_LIMBS])
{
	struct flowsig_mont_pair pair = { .count = 2 };

	for (unsigned int i = 0; i < 2; i++) {
		const struct flowsig_mont *mont = &test->mont[i];

		memcpy(result[i], mont->modulus, sizeof(mont->modulus));
		result[i][0] ^= 1;
		memcpy(test->factor[i], result[i], sizeof(mont->modulus));
		flowsig_mont_square_times(mont, result[i], test->factor[i], mont->limbs,
					  &test->work);
		pair.mont[i] = mont;
		pair.value[i] = result[i];
		pair.factors[i] = test->factor[i];
		pair.factors[2 + i] = test->factor[i];
	}
	flowsig_mont_mul_pair(&pair, &test->work);
}

/* One modulus is random. The other is all ones, which makes every carry as long as it can be. */
static bool paths_agree(struct mont_test *test, enum flowsig_tuned path, unsigned int bits)
{
	memset(test->modulus, 0xff, bits / 8);
	for (unsigned int i = 0; i < 2; i++) {
		if (!flowsig_mont_init(&test->mont[i], test->modulus, bits))
			return false;
		flowsig_random(test->modulus + 1, bits / 8 - 2);
	}
	for (unsigned int tuned = 0; tuned < 2; tuned++) {
		flowsig_tuned = tuned << path;
		compute(test, test->result[tuned]);
	}
	return !memcmp(test->result[0], test->result[1], sizeof(test->result[0]));
}

int flowsig_mont_adx_selftest(enum flowsig_tuned path)
{
	struct mont_test *test = flowsig_key_alloc(sizeof(*test));
	unsigned int bits = FLOWSIG_MONT_STEP_BITS;
	bool good = true;

	if (!test)
		return -ENOMEM;
	for (; good && bits <= FLOWSIG_MONT_MAX_BITS; bits += FLOWSIG_MONT_STEP_BITS)
		good = paths_agree(test, path, bits);
	flowsig_key_free(test, sizeof(*test));
	return good ? 0 : -EIO;
}

int flowsig_mont_ifma_selftest(enum flowsig_tuned path)
{
	return flowsig_mont_adx_selftest(path);
}
