// SPDX-License-Identifier: GPL-2.0
/* The forward-secure schemes through proto/fss.h: names, shapes, and what verification refuses. */
#include <openssl/bn.h>
#include <sodium.h>
#include <stdio.h>

#include "proto/fss.h"
#include "support.h"

#define TEN_YEARS	87660	/* of hours */

static struct flowsig_fss fss;
static struct flowsig_error error;
static u8 secret[32768], seed[FLOWSIG_FSS_SEED_LEN], key[FLOWSIG_FSS_PUBLIC_LEN];
static u8 signature[FLOWSIG_FSS_MAX_SIGNATURE + 1], digest[FLOWSIG_HASH_LEN];
static int signature_len;

static void make_key(const char *construction, const char *base, u32 periods)
{
	assert_int_equal(flowsig_fss_choose(&fss, construction, base, periods, &error), 0);
	assert_true(fss.secret_len <= sizeof(secret));
	flowsig_random(seed, sizeof(seed));
	assert_int_equal(flowsig_fss_keygen(&fss, secret, key, seed), 0);
}

static bool verifies(u32 period, size_t len)
{
	u8 *copy = exact_copy(signature, len);
	bool ok = flowsig_fss_verify(&fss, key, period, digest, copy, len);

	free(copy);
	return ok;
}

static void sign(u32 period)
{
	flowsig_random(digest, sizeof(digest));
	signature_len = flowsig_fss_sign(&fss, secret, period, digest, signature);
	assert_in_range(signature_len, 1, fss.signature_len);
	assert_true(verifies(period, signature_len));
}

static void the_default_fits_its_budget_and_leaps_ten_years(void **state)
{
	static const u32 stops[] = { 0, 1, 255, 256, 744, TEN_YEARS, 131071 };

	make_key(NULL, NULL, TEN_YEARS);
	assert_string_equal(flowsig_fss_text(&fss).s, "product(iterated-sum(9),iterated-sum(8))");
	assert_string_equal(flowsig_fss_base_name(&fss), "ed25519");
	assert_int_equal(fss.signature_len, 736);
	assert_int_equal(fss.shape_len, 5);
	for (size_t i = 1; i < ARRAY_SIZE(stops); i++) {
		assert_int_equal(flowsig_fss_update(&fss, secret, stops[i - 1], stops[i]), 0);
		sign(stops[i]);
		/* What a thief would try. */
		flowsig_fss_sign(&fss, secret, stops[i] - 1, digest, signature);
		assert_false(verifies(stops[i] - 1, signature_len));
	}
	assert_int_equal(flowsig_fss_update(&fss, secret, 131071, 131072), -EINVAL);
	assert_int_equal(flowsig_fss_update(&fss, secret, 131071, 131070), -EINVAL);
	assert_int_equal(flowsig_fss_update(&fss, secret, 131071, 131071), 0);
	assert_int_equal(flowsig_fss_sign(&fss, secret, 131072, digest, signature), -EINVAL);
	sign(131071);
}

static void flip_each(u8 *bytes, size_t len, size_t stride, u32 period)
{
	for (size_t bit = 0; bit < 8 * len; bit += stride) {
		bytes[bit / 8] ^= BIT(bit % 8);
		assert_false(verifies(period, signature_len));
		bytes[bit / 8] ^= BIT(bit % 8);
	}
}

/* Every bit for each base, then a bit of every byte, or nearly, for each construction. */
static void a_flipped_bit_or_a_wrong_length_is_refused(void **state)
{
	static const struct {
		const char *construction, *base;
		size_t stride;
	} cases[] = {
		{ "base", "ed25519", 1 }, { "base", "ecdsa-p256", 1 }, { "base", "rsa-2048", 1 },
		{ "base", "rsa-3072", 7 }, { "sum(base,iterated-sum(2))", NULL, 7 },
		{ "product(iterated-sum(1),iterated-sum(1))", NULL, 7 },
		{ "bellare-miner(2)", NULL, 7 }, { "mmm(3)", NULL, 7 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		u32 period;

		make_key(cases[i].construction, cases[i].base, 1);
		period = fss.periods / 3;
		assert_int_equal(flowsig_fss_update(&fss, secret, 0, period), 0);
		sign(period);
		flip_each(signature, signature_len, cases[i].stride, period);
		flip_each(digest, sizeof(digest), 7, period);
		flip_each(key, sizeof(key), 7, period);
		for (size_t len = 0; len <= fss.signature_len + 1; len++)
			assert_int_equal(verifies(period, len), len == (size_t)signature_len);
		assert_false(verifies(period + fss.periods, signature_len));
		assert_false(verifies(U32_MAX, signature_len));
	}
}

static void ecdsa_refuses_the_negative_of_s(void **state)
{
	BIGNUM *order = NULL, *s = BN_new();

	BN_hex2bn(&order, "ffffffff00000000ffffffffffffffffbce6faada7179e84f3b9cac2fc632551");
	make_key("base", "ecdsa-p256", 1);
	for (int i = 0; i < 16; i++) {
		sign(0);
		assert_true(BN_bin2bn(signature + 32, 32, s) && BN_sub(s, order, s));
		BN_bn2binpad(s, signature + 32, 32);
		assert_false(verifies(0, signature_len));
	}
	BN_free(order);
	BN_free(s);
}

static void ecdsa_never_repeats_a_nonce(void **state)
{
	u8 r[32];

	make_key("base", "ecdsa-p256", 1);
	sign(0);
	memcpy(r, signature, sizeof(r));
	sign(0);
	assert_memory_not_equal(r, signature, sizeof(r));
	memcpy(r, signature, sizeof(r));
	make_key("base", "ecdsa-p256", 1);
	assert_int_equal(flowsig_fss_sign(&fss, secret, 0, digest, signature), signature_len);
	assert_memory_not_equal(r, signature, sizeof(r));
}

static void ed25519_refuses_an_unreduced_s(void **state)
{
	u8 one[32] = { 1 }, order_less_one[32];

	make_key("base", NULL, 1);
	sign(0);
	crypto_core_ed25519_scalar_negate(order_less_one, one);
	sodium_add(signature + 32, order_less_one, 32);
	sodium_increment(signature + 32, 32);
	assert_false(verifies(0, signature_len));
}

static void rsa_refuses_an_unreduced_signature(void **state)
{
	BIGNUM *n = BN_new(), *s = BN_new();

	make_key("base", "rsa-2048", 1);
	do {
		sign(0);
		assert_true(BN_bin2bn(signature, 256, s) && BN_bin2bn(signature + 256, 256, n));
		assert_true(BN_add(s, s, n));
	} while (BN_bn2binpad(s, signature, 256) < 0);
	assert_false(verifies(0, signature_len));
	BN_free(n);
	BN_free(s);
}

/* The two have the same nodes. */
static void a_key_verifies_under_no_other_shape(void **state)
{
	make_key("iterated-sum(1)", NULL, 1);
	sign(0);
	assert_int_equal(flowsig_fss_choose(&fss, "sum(base,base)", NULL, 1, &error), 0);
	assert_false(verifies(0, signature_len));
}

static void names_give_the_smallest_scheme(void **state)
{
	static const struct {
		const char *name;
		u32 wanted, periods;
		const char *text;
	} cases[] = {
		{ "product", 0, 2, "product(iterated-sum(1),base)" },
		{ "product", 256, 256, "product(iterated-sum(4),iterated-sum(4))" },
		{ "product", 257, 512, "product(iterated-sum(5),iterated-sum(4))" },
		{ "sum", 2, 2, "sum(base,base)" },
		{ "sum", TEN_YEARS, 98304, "sum(iterated-sum(16),iterated-sum(15))" },
		{ "iterated-sum", 64, 64, "iterated-sum(6)" },
		{ "bellare-miner", 1U << 30, 1U << 30, "bellare-miner(30)" },
		{ "mmm", 255, 255, "mmm(8)" },
		{ "mmm", 256, 511, "mmm(9)" },
		{ " mmm( 2 , sum(base, mmm(2,base)) )", 1, 12, "mmm(2,sum(base,mmm(2)))" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(flowsig_fss_choose(&fss, cases[i].name, NULL, cases[i].wanted,
						    &error), 0);
		assert_int_equal(fss.periods, cases[i].periods);
		assert_string_equal(flowsig_fss_text(&fss).s, cases[i].text);
	}
	assert_int_equal(flowsig_fss_choose(&fss, "bellare-miner", "rsa-3072", TEN_YEARS, &error),
			 0);
}

static void refusals_name_their_cause(void **state)
{
	static const struct {
		const char *construction, *base;
		u32 periods;
		const char *cause;
	} cases[] = {
		{ "tree", NULL, 1, "product, sum, iterated-sum, bellare-miner, mmm" },
		{ NULL, "dsa", 1, "ed25519, ecdsa-p256, rsa-2048, rsa-3072" },
		{ "", NULL, 1, "not a construction" },
		{ "sum(base)", NULL, 1, "not a construction" },
		{ "mmm(0)", NULL, 1, "not a construction" },
		{ "mmm(+2)", NULL, 1, "not a construction" },
		{ "mmm(33)", NULL, 1, "not a construction" },
		{ "mmm(2", NULL, 1, "not a construction" },
		{ "mmm(2))", NULL, 1, "not a construction" },
		{ "sum(sum(sum(sum(sum(sum(sum(sum(sum(", NULL, 1, "at most 7" },
		{ "mmm(2)", NULL, 4, "has 3 periods" },
		{ NULL, NULL, U32_MAX, "at most 1073741824" },
		{ "product(mmm(30),mmm(30))", NULL, 1, "at most 1073741824" },
		{ NULL, "rsa-2048", TEN_YEARS, "bellare-miner" },
		{ "iterated-sum", NULL, 1U << 24, "minutes" },
		{ "mmm", NULL, 1U << 24, "minutes" },
		{ "bellare-miner(18)", "rsa-3072", 1, "more than 14336 bytes" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(flowsig_fss_choose(&fss, cases[i].construction, cases[i].base,
						    cases[i].periods, &error), -EINVAL);
		if (!strstr(error.text, cases[i].cause))
			fail_msg("case %zu: %s", i, error.text);
	}
}

static bool imports(const char *shape, size_t len)
{
	u8 *copy = exact_copy(shape, len);
	bool ok = flowsig_fss_import(&fss, copy, len);

	free(copy);
	return ok;
}

static void only_whole_shapes_within_the_limits_import(void **state)
{
	static const char *const bad[] = {
		"", "\x05", "\x61", "\x01\x01", "\x20\x01", "\x20\x01\x02", "\x21\x01\x01",
		"\x60\x01", "\xc1\x01", "\x7f\x01", "\xbf\x01", "\x40\x70\x01\x6f\x01", "\x92\x04",
		"\x61\x61\x61\x61\x61\x61\x61\x61\x01",
	};
	static const char longest_text[] = "\x8a\x8a\x81\x81\x81\x81\x81\x01";

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(imports(bad[i], strlen(bad[i])));
	assert_false(imports("\x61\x00", 2));
	assert_true(imports("\x7e\x01", 2));
	assert_true(imports(longest_text, strlen(longest_text)));
	assert_int_equal(strlen(flowsig_fss_text(&fss).s), 120);
}

static void want_of_memory_is_reported(void **state)
{
	make_key("bellare-miner(3)", NULL, 1);
	platform.fail_in = 2;
	assert_int_equal(flowsig_fss_update(&fss, secret, 0, 4), -ENOMEM);
	platform.fail_in = 3;
	assert_int_equal(flowsig_fss_keygen(&fss, secret, key, seed), -ENOMEM);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(the_default_fits_its_budget_and_leaps_ten_years),
		unit_test_case(a_flipped_bit_or_a_wrong_length_is_refused),
		unit_test_case(ecdsa_refuses_the_negative_of_s),
		unit_test_case(ecdsa_never_repeats_a_nonce),
		unit_test_case(ed25519_refuses_an_unreduced_s),
		unit_test_case(rsa_refuses_an_unreduced_signature),
		unit_test_case(a_key_verifies_under_no_other_shape),
		unit_test_case(names_give_the_smallest_scheme),
		unit_test_case(refusals_name_their_cause),
		unit_test_case(only_whole_shapes_within_the_limits_import),
		unit_test_case(want_of_memory_is_reported),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
