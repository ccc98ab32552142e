// SPDX-License-Identifier: GPL-2.0
/* Montgomery arithmetic against libcrypto's, on each path and at each size. */
#include <openssl/bn.h>

#include "core/crypto/arch/mont_tuned.h"
#include "support.h"

#define MAX_LEN	(FLOWSIG_MONT_MAX_BITS / 8)
#define VALUES	12

struct field {
	struct flowsig_mont mont;
	struct flowsig_product work;
	struct field *other;	/* of the same size */
	unsigned int bits;
	BN_CTX *ctx;
	BIGNUM *n, *r_inverse, *want, *spare;
	BIGNUM *value[VALUES];
	flowsig_limb_t limbs[VALUES][FLOWSIG_MAX_LIMBS];
	flowsig_limb_t out[2 * FLOWSIG_MAX_LIMBS];
};

enum shape { ALL_ONES, SMALLEST, RANDOM, PATCHY, SHAPES };

static void draw(u8 *bytes, size_t len, enum shape shape)
{
	memset(bytes, shape == ALL_ONES ? 0xff : 0, len);
	if (shape == RANDOM)
		flowsig_random(bytes, len);
	/* Runs of empty and full limbs reach carries that random numbers never do. */
	for (size_t i = 0; shape == PATCHY && i < len; i += 8)
		memset(bytes + i, random_below(2) ? 0xff : 0, 8);
}

static void to_limbs(flowsig_limb_t *out, const BIGNUM *number, unsigned int limbs)
{
	u8 bytes[2 * MAX_LEN];

	assert_true(BN_bn2binpad(number, bytes, limbs * FLOWSIG_LIMB_LEN) > 0);
	flowsig_limbs_read(out, bytes, limbs);
}

static void expect(const struct field *f, unsigned int limbs)
{
	u8 got[2 * MAX_LEN], want[2 * MAX_LEN];

	assert_true(BN_bn2binpad(f->want, want, limbs * FLOWSIG_LIMB_LEN) > 0);
	flowsig_limbs_write(got, f->out, limbs);
	assert_memory_equal(got, want, limbs * FLOWSIG_LIMB_LEN);
}

static void power_of_two(BIGNUM *out, unsigned int exponent)
{
	BN_lshift(out, BN_value_one(), exponent);
}

static void field_init(struct field *f, enum shape shape)
{
	size_t len = f->bits / 8;
	u8 bytes[MAX_LEN];

	draw(bytes, len, shape);
	bytes[0] |= 0x80;
	bytes[len - 1] |= 1;
	assert_true(flowsig_mont_init(&f->mont, bytes, f->bits));
	f->n = BN_bin2bn(bytes, len, BN_CTX_get(f->ctx));
	f->want = BN_CTX_get(f->ctx);
	f->spare = BN_CTX_get(f->ctx);
	power_of_two(f->spare, f->bits);
	f->r_inverse = BN_mod_inverse(BN_CTX_get(f->ctx), f->spare, f->n, f->ctx);

	for (int i = 0; i < VALUES; i++) {
		draw(bytes, len, i % 2 ? RANDOM : PATCHY);
		f->value[i] = BN_bin2bn(bytes, len, BN_CTX_get(f->ctx));
	}
	BN_zero(f->value[0]);
	BN_one(f->value[1]);
	BN_sub(f->value[2], f->n, BN_value_one());
	BN_rshift1(f->value[3], f->n);
	BN_sub(f->value[4], f->n, f->value[3]);
	BN_sub(f->value[5], f->value[2], BN_value_one());
	power_of_two(f->value[6], f->bits - 1);
	BN_sub(f->value[7], f->value[6], BN_value_one());
	for (int i = 0; i < VALUES; i++) {
		BN_mod(f->value[i], f->value[i], f->n, f->ctx);
		to_limbs(f->limbs[i], f->value[i], f->mont.limbs);
	}
}

/* With no path for products, with each that this CPU has, and with both. */
static void on_every_path(void (*check)(struct field *f), struct field *f)
{
	unsigned int all = flowsig_tuned_usable(0);

	for (unsigned int set = 0; set < 4; set++) {
		flowsig_tuned = (set & 1) << FLOWSIG_MONT_ADX | (set >> 1) << FLOWSIG_MONT_IFMA;
		if (!(flowsig_tuned & ~all))
			check(f);
	}
	flowsig_tuned = all;
}

static void in_every_field(void (*check)(struct field *f))
{
	struct field f = { .ctx = BN_CTX_new() }, other = { .ctx = f.ctx };

	f.other = &other;
	for (f.bits = 512; f.bits <= FLOWSIG_MONT_MAX_BITS; f.bits += 512) {
		other.bits = f.bits;
		for (enum shape shape = 0; shape < SHAPES; shape++) {
			BN_CTX_start(f.ctx);
			field_init(&f, shape);
			field_init(&other, (shape + 1) % SHAPES);
			on_every_path(check, &f);
			BN_CTX_end(f.ctx);
		}
	}
	BN_CTX_free(f.ctx);
}

static void want_times(struct field *f, const BIGNUM *factor)
{
	BN_mod_mul(f->want, f->want, factor, f->n, f->ctx);
	BN_mod_mul(f->want, f->want, f->r_inverse, f->n, f->ctx);
}

static void check_pair(struct field *f, int i, int j)
{
	const flowsig_limb_t *a = f->limbs[i], *b = f->limbs[j];
	flowsig_limb_t spare[FLOWSIG_MAX_LIMBS];
	unsigned int limbs = f->mont.limbs;

	BN_copy(f->want, f->value[i]);
	want_times(f, f->value[j]);
	flowsig_mont_mul(&f->mont, f->out, a, b, &f->work);
	expect(f, limbs);

	memcpy(f->out, a, f->bits / 8);
	flowsig_mont_mul_if(&f->mont, f->out, b, j % 2, spare, &f->work);
	if (j % 2 == 0)
		BN_copy(f->want, f->value[i]);
	expect(f, limbs);

	BN_copy(f->want, f->value[i]);
	want_times(f, f->value[i]);
	want_times(f, f->value[j]);
	memcpy(f->out, a, f->bits / 8);
	flowsig_mont_square_times(&f->mont, f->out, b, limbs, &f->work);
	expect(f, limbs);

	BN_mod_sub(f->want, f->value[i], f->value[j], f->n, f->ctx);
	flowsig_mont_sub(&f->mont, f->out, a, b);
	expect(f, limbs);

	BN_mul(f->want, f->value[i], f->n, f->ctx);
	BN_add(f->want, f->want, f->value[j]);
	flowsig_mont_lift(&f->mont, f->out, a, b);
	expect(f, 2 * limbs);

	assert_int_equal(flowsig_limbs_less(a, b, limbs), BN_cmp(f->value[i], f->value[j]) < 0);
}

static void check_pairs(struct field *f)
{
	for (int i = 0; i < VALUES; i++)
		for (int j = 0; j < VALUES; j++)
			check_pair(f, i, j);
}

static void operations_on_pairs_match_libcrypto(void **state)
{
	in_every_field(check_pairs);
}

static void check_singles(struct field *f)
{
	unsigned int limbs = f->mont.limbs;

	power_of_two(f->want, 2 * f->bits);
	BN_mod(f->want, f->want, f->n, f->ctx);
	flowsig_mont_r_squared(&f->mont, f->out);
	expect(f, limbs);

	for (int i = 0; i < VALUES; i++) {
		BN_sub(f->want, f->n, f->value[i]);
		if (BN_cmp(f->value[i], f->want) < 0)
			BN_copy(f->want, f->value[i]);
		memcpy(f->out, f->limbs[i], f->bits / 8);
		flowsig_mont_abs(&f->mont, f->out, &f->work);
		expect(f, limbs);

		BN_copy(f->want, f->value[i]);
		want_times(f, f->value[i]);
		memcpy(f->out, f->limbs[i], f->bits / 8);
		flowsig_mont_square(&f->mont, f->out, &f->work);
		expect(f, limbs);

		BN_lshift(f->want, f->value[i], FLOWSIG_LIMB_BITS);
		BN_sub(f->want, f->want, f->value[i]);
		memcpy(f->out, f->limbs[i], f->bits / 8);
		f->out[limbs] = flowsig_limbs_scale(f->out, ~(flowsig_limb_t)0, limbs);
		expect(f, limbs + 1);

		assert_int_equal(flowsig_limbs_is(f->limbs[i], 0, limbs), BN_is_zero(f->value[i]));
		assert_int_equal(flowsig_limbs_is(f->limbs[i], 1, limbs), BN_is_one(f->value[i]));
	}
}

static void operations_on_one_number_match_libcrypto(void **state)
{
	in_every_field(check_singles);
}

static void check_short_products(struct field *f)
{
	flowsig_limb_t ones[FLOWSIG_MAX_LIMBS] = {};

	for (unsigned int limbs = 1; limbs <= f->mont.limbs; limbs++) {
		ones[limbs - 1] = ~(flowsig_limb_t)0;
		power_of_two(f->want, limbs * FLOWSIG_LIMB_BITS);
		BN_sub_word(f->want, 1);
		want_times(f, f->value[2]);
		flowsig_mont_mul_short(&f->mont, f->out, f->limbs[2], ones, limbs, &f->work);
		expect(f, f->mont.limbs);

		want_times(f, f->value[2]);
		memcpy(f->out, f->limbs[2], f->bits / 8);
		flowsig_mont_square_times(&f->mont, f->out, ones, limbs, &f->work);
		expect(f, f->mont.limbs);
	}
}

static void a_short_factor_may_have_any_length_and_exceed_the_modulus(void **state)
{
	in_every_field(check_short_products);
}

/* Every pair of values, and then chains of every length. */
static void check_chains(struct field *f)
{
	struct field *fields[] = { f, f->other };

	for (unsigned int round = 0; round < VALUES * VALUES + FLOWSIG_MONT_MAX_FACTORS; round++) {
		struct flowsig_mont_pair pair = { .count = 1 };

		if (round >= VALUES * VALUES)
			pair.count += round - VALUES * VALUES;
		for (unsigned int i = 0; i < 2; i++) {
			struct field *side = fields[i];
			unsigned int pick = round / VALUES % VALUES;

			pair.mont[i] = &side->mont;
			pair.value[i] = memcpy(side->out, side->limbs[round % VALUES], f->bits / 8);
			BN_copy(side->want, side->value[round % VALUES]);
			for (unsigned int j = 0; j < pair.count; j++) {
				pair.factors[2 * j + i] = side->limbs[pick];
				want_times(side, side->value[pick]);
				pick = 1 + random_below(VALUES - 1);
			}
		}
		flowsig_mont_mul_pair(&pair, &f->work);
		expect(f, f->mont.limbs);
		expect(f->other, f->mont.limbs);
	}
}

static void chains_side_by_side_match_libcrypto(void **state)
{
	in_every_field(check_chains);
}

static void check_reductions(struct field *f)
{
	unsigned int limbs = f->mont.limbs;

	for (int i = 0; i < 4; i++) {
		unsigned int shift = 1 + random_below(2 * FLOWSIG_MAX_LIMBS - limbs);

		/* Just below the bound: the modulus, shifted, less a small number. */
		BN_lshift(f->want, f->n, shift * FLOWSIG_LIMB_BITS);
		BN_sub(f->want, f->want, f->value[1 + i]);
		to_limbs(f->work.limb, f->want, limbs + shift);
		power_of_two(f->spare, shift * FLOWSIG_LIMB_BITS);
		BN_mod_inverse(f->spare, f->spare, f->n, f->ctx);
		BN_mod_mul(f->want, f->want, f->spare, f->n, f->ctx);
		flowsig_mont_reduce(&f->mont, f->out, &f->work, shift);
		expect(f, limbs);
	}
}

static void reduction_holds_up_to_its_bound(void **state)
{
	in_every_field(check_reductions);
}

static void unusable_moduli_are_refused(void **state)
{
	struct flowsig_mont mont;
	u8 bytes[2 * MAX_LEN];

	memset(bytes, 0xff, sizeof(bytes));
	assert_false(flowsig_mont_init(&mont, bytes, 0));
	assert_false(flowsig_mont_init(&mont, bytes, 1024 + 64));
	assert_false(flowsig_mont_init(&mont, bytes, FLOWSIG_MONT_MAX_BITS + 512));
	bytes[127] = 0xfe;
	assert_false(flowsig_mont_init(&mont, bytes, 1024));
	assert_true(flowsig_mont_init(&mont, bytes, 2048));
	bytes[0] = 0x7f;
	assert_false(flowsig_mont_init(&mont, bytes, 2048));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(operations_on_pairs_match_libcrypto),
		unit_test_case(operations_on_one_number_match_libcrypto),
		unit_test_case(a_short_factor_may_have_any_length_and_exceed_the_modulus),
		unit_test_case(chains_side_by_side_match_libcrypto),
		unit_test_case(reduction_holds_up_to_its_bound),
		unit_test_case(unusable_moduli_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
