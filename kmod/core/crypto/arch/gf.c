// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Shares are public, so table lookups are fine. */
#include "gf.h"

#define POLYNOMIAL	0x11d
#define AVX2_WIDTH	32

struct flowsig_gf_multiples flowsig_gf_multiples[256];
static u8 inverses[256];

static u8 slow_multiply(unsigned int a, unsigned int b)
{
	unsigned int product = 0;

	for (; b; b >>= 1, a = a << 1 ^ (a & 0x80 ? POLYNOMIAL : 0))
		product ^= b & 1 ? a : 0;
	return product;
}

void flowsig_gf_init(void)
{
	u8 up = 1, down = 1;

	for (unsigned int factor = 0; factor < 256; factor++) {
		for (unsigned int half = 0; half < 16; half++) {
			flowsig_gf_multiples[factor].low[half] = slow_multiply(factor, half);
			flowsig_gf_multiples[factor].high[half] = slow_multiply(factor, half << 4);
		}
	}
	/* Two generates the field, so its powers one way are the inverses of those the other. */
	do {
		inverses[up] = down;
		up = flowsig_gf_multiply(up, 2);
		down = flowsig_gf_multiply(down, POLYNOMIAL >> 1);
	} while (up != 1);
}

u8 flowsig_gf_inverse(u8 a)
{
	return inverses[a];
}

void flowsig_gf_sum(u8 *out, const u8 *rows, size_t len, const struct flowsig_gf_term *terms,
		    unsigned int count)
{
#ifdef __x86_64__
	if (flowsig_tuned_is_on(FLOWSIG_GF_AVX2) && len >= AVX2_WIDTH && flowsig_vector_begin()) {
		flowsig_gf_sum_avx2(out, rows, len, terms, count, flowsig_gf_multiples);
		flowsig_vector_end();
		return;
	}
#endif
	memset(out, 0, len);
	for (; count; count--, terms++) {
		const struct flowsig_gf_multiples *of = &flowsig_gf_multiples[terms->factor];
		const u8 *row = rows + terms->row * len;

		for (size_t i = 0; i < len; i++)
			out[i] ^= of->low[row[i] & 15] ^ of->high[row[i] >> 4];
	}
}

struct gf_test {
	struct flowsig_gf_term terms[256];
	u8 rows[256 * 100];
	u8 sums[2][100];
};

int flowsig_gf_avx2_selftest(enum flowsig_tuned path)
{
	struct gf_test *test = flowsig_key_alloc(sizeof(*test));
	int err = 0;

	if (!test)
		return -ENOMEM;
	flowsig_random(test, offsetof(struct gf_test, sums));
	for (size_t len = AVX2_WIDTH; len <= sizeof(test->sums[0]); len += 17) {
		for (unsigned int tuned = 0; tuned < 2; tuned++) {
			flowsig_tuned = tuned << path;
			flowsig_gf_sum(test->sums[tuned], test->rows, len, test->terms,
				       2 * len - 63);
		}
		if (memcmp(test->sums[0], test->sums[1], sizeof(test->sums[0])))
			err = -EIO;
	}
	flowsig_key_free(test, sizeof(*test));
	return err;
}
