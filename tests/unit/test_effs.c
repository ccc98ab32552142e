// SPDX-License-Identifier: GPL-2.0
/* eFFS against docs/protocol.md as worked with libcrypto, and the forgeries it must refuse. */
#include <openssl/bn.h>
#include <openssl/sha.h>

#include "core/crypto/arch/tuned.h"
#include "core/crypto/effs_key.h"
#include "proto/session/effs_keygen.h"
#include "support.h"

struct pair {
	unsigned int bits, levels, k;
	size_t len, challenge_len;
	struct flowsig_key_source source;
	struct flowsig_key *signer, *verifier;
	BIGNUM *n;
};

static struct pair pairs[] = {
	{ .bits = 2048, .levels = 1 },
	{ .bits = 2048, .levels = 2 },
	{ .bits = 3072, .levels = 1 },
	{ .bits = 4096, .levels = 1 },
	{ .bits = 4096, .levels = 2 },
};

static struct pair *const one_level = &pairs[0], *const two_levels = &pairs[1];
static struct flowsig_signature_scratch scratch;
static u8 digest[FLOWSIG_HASH_LEN], signature[FLOWSIG_MAX_SIGNATURE];
static BN_CTX *ctx;

#define for_each_pair(pair) for ((pair) = pairs; (pair) < pairs + ARRAY_SIZE(pairs); (pair)++)

/* It lives until the last test ends. */
static BIGNUM *number(const u8 *bytes, size_t len)
{
	return BN_bin2bn(bytes, len, BN_CTX_get(ctx));
}

static struct flowsig_key *import(const struct flowsig_key_source *source)
{
	struct flowsig_key *key = NULL;
	const char *error;

	assert_int_equal(flowsig_effs.import(&key, source, &error), 0);
	return key;
}

static int make_pairs(void **state)
{
	struct pair *pair;

	assert_int_equal(platform_reset(state), 0);
	ctx = BN_CTX_new();
	BN_CTX_start(ctx);
	for_each_pair(pair) {
		struct flowsig_key_source public_half;

		assert_int_equal(flowsig_effs_keygen(&pair->source, pair->bits, pair->levels), 0);
		public_half = pair->source;
		public_half.secret_key = NULL;
		pair->signer = import(&pair->source);
		pair->verifier = import(&public_half);
		pair->k = pair->levels == 1 ? 128 : 80;
		pair->len = pair->bits / 8;
		pair->challenge_len = pair->k * pair->levels / 8;
		pair->n = number(pair->source.public_key + 4, pair->len);
	}
	return 0;
}

static int free_pairs(void **state)
{
	struct pair *pair;

	for_each_pair(pair) {
		flowsig_effs.free(pair->signer);
		flowsig_effs.free(pair->verifier);
		flowsig_key_source_free(&pair->source);
	}
	BN_CTX_end(ctx);
	BN_CTX_free(ctx);
	return 0;
}

static void sign(struct flowsig_key *key)
{
	assert_int_equal(flowsig_effs.sign(key, digest, signature, 0, &scratch), 0);
}

static bool verifies(const struct pair *pair, unsigned int level)
{
	u8 *copy = exact_copy(signature, pair->verifier->signature_len);
	int verdict = flowsig_effs.verify(pair->verifier, digest, copy, level, 0, &scratch);

	free(copy);
	assert_true(verdict == FLOWSIG_VERIFIED || verdict == FLOWSIG_FORGED);
	return verdict == FLOWSIG_VERIFIED;
}

static u8 *y_at(const struct pair *pair, unsigned int level)
{
	return signature + pair->challenge_len + 2 * level * pair->len;
}

static unsigned int v_at(const struct pair *pair, unsigned int j)
{
	return get_unaligned_be16(pair->source.public_key + 4 + pair->len + 2 * j);
}

static BIGNUM *factor(const struct pair *pair, unsigned int i)
{
	return number(pair->source.secret_key + 33 + i * pair->len / 2, pair->len / 2);
}

static void halve(BIGNUM *a, unsigned int times, const BIGNUM *n)
{
	BIGNUM *power = BN_CTX_get(ctx);

	BN_lshift(power, BN_value_one(), times);
	BN_mod_mul(a, a, BN_mod_inverse(power, power, n, ctx), n, ctx);
}

static BIGNUM *reference_z(const struct pair *pair, unsigned int level)
{
	BIGNUM *z = number(y_at(pair, level), pair->len);

	BN_sqr(z, z, ctx);
	for (unsigned int j = 0, bit = level * pair->k; j < pair->k; j++, bit++)
		if (signature[bit / 8] & 0x80 >> bit % 8)
			BN_mul_word(z, v_at(pair, j));
	halve(z, 2 * pair->bits, pair->n);
	return z;
}

/* The challenge for @x1, and the x[2] that is in the signature. */
static void reference_challenge(u8 *out, const struct pair *pair, const BIGNUM *x1)
{
	u8 key[1024] = { 0x10 }, input[1200] = { 0x11 }, hash[32], *to = input + 35;

	memcpy(key + 1, pair->source.public_key, pair->source.public_len);
	SHA256(key, 1 + pair->source.public_len, input + 1);
	input[33] = pair->k;
	input[34] = pair->levels;
	to += BN_bn2binpad(x1, to, pair->len);
	if (pair->levels == 2)
		to = mempcpy(to, y_at(pair, 1) - pair->len, pair->len);
	to = mempcpy(to, digest, sizeof(digest));
	memcpy(out, SHA256(input, to - input, hash), pair->challenge_len);
}

/* Level 1 as the paper prints it, with no range for y. */
static bool paper_accepts(const struct pair *pair)
{
	u8 challenge[32];

	reference_challenge(challenge, pair, reference_z(pair, 0));
	return !memcmp(challenge, signature, pair->challenge_len);
}

static void keys_are_as_documented(void **state)
{
	struct pair *pair;

	for_each_pair(pair) {
		assert_int_equal(BN_num_bits(pair->n), pair->bits);
		assert_true(pair->source.secret_len <= FLOWSIG_MAX_KEY);
		assert_true(pair->signer->signature_len <= FLOWSIG_MAX_SIGNATURE);
		assert_int_equal(pair->signer->signature_len,
				 pair->challenge_len + (2 * pair->levels - 1) * pair->len);
		assert_int_equal(BN_check_prime(factor(pair, 0), ctx, NULL), 1);
		assert_int_equal(BN_check_prime(factor(pair, 1), ctx, NULL), 1);
	}
	assert_true(sizeof(struct flowsig_effs_key) < 1024);
}

static void signatures_follow_the_specification(void **state)
{
	struct pair *pair;

	for_each_pair(pair) {
		for (int i = 0; i < 4; i++) {
			flowsig_random(digest, sizeof(digest));
			sign(pair->signer);
			assert_true(paper_accepts(pair));
			if (pair->levels == 2)
				assert_false(BN_cmp(reference_z(pair, 1),
						    number(y_at(pair, 1) - pair->len, pair->len)));
			for (unsigned int level = 0; level <= 3; level++)
				assert_true(verifies(pair, level));
			digest[random_below(sizeof(digest))] ^= 1;
			assert_false(verifies(pair, FLOWSIG_ALL_LEVELS));
			assert_false(verifies(pair, 1));
		}
	}
}

static void exactly_the_checked_bytes_are_vouched_for(void **state)
{
	for (const struct pair *pair = one_level; pair <= two_levels; pair++) {
		sign(pair->signer);
		for (unsigned int level = 0; level <= 3; level++) {
			size_t len = pair->verifier->signature_len;
			size_t checked = flowsig_effs.checked_len(pair->verifier, level);
			bool partial = pair == two_levels && level == 1;

			assert_int_equal(checked, partial ? len - pair->len : len);
			for (size_t i = 0; i < len; i++) {
				u8 bit = 1 << random_below(8);

				signature[i] ^= bit;
				assert_int_equal(verifies(pair, level), i >= checked);
				signature[i] ^= bit;
			}
		}
	}
}

static void y_of_zero_or_n_forges_nothing(void **state)
{
	BIGNUM *zero = BN_CTX_get(ctx);
	struct pair *pair;

	for_each_pair(pair) {
		for (int use_n = 0; use_n < 2; use_n++) {
			memset(signature, 0, sizeof(signature));
			for (unsigned int level = 0; level < pair->levels; level++)
				BN_bn2binpad(use_n ? pair->n : zero, y_at(pair, level), pair->len);
			reference_challenge(signature, pair, zero);
			assert_true(paper_accepts(pair));
			assert_false(verifies(pair, FLOWSIG_ALL_LEVELS));
			assert_false(verifies(pair, 1));
		}
	}
}

/* Twice n - y may or may not overflow its limbs, and the rounds cover both. */
static void n_minus_y_is_no_second_signature(void **state)
{
	struct pair *pair;

	for_each_pair(pair) {
		for (unsigned int round = 0; round < 32; round++) {
			u8 *at = y_at(pair, round % pair->levels);
			BIGNUM *y;

			sign(pair->signer);
			y = number(at, pair->len);
			BN_sub(y, pair->n, y);
			BN_bn2binpad(y, at, pair->len);
			assert_false(verifies(pair, FLOWSIG_ALL_LEVELS));
			if (!round)
				assert_true(paper_accepts(pair));
		}
	}
}

/* Forging a level takes 2^k tries, so a small k must not load, whatever k * t is. */
static void a_level_is_never_worth_less_than_80_bits(void **state)
{
	static const u8 weak[][2] = { { 64, 2 }, { 32, 4 }, { 16, 8 }, { 8, 1 }, { 80, 1 },
				      { 0, 0 }, { 0, 3 }, { 80, 3 }, { 128, 0 }, { 128, 2 } };

	for (size_t i = 0; i < ARRAY_SIZE(weak); i++) {
		size_t len = 4 + 256 + 2 * weak[i][0];
		u8 *bytes = exact_copy(one_level->source.public_key, len);
		struct flowsig_key_source source = { .public_key = bytes, .public_len = len };
		struct flowsig_key *key;
		const char *error;

		memcpy(bytes + 2, weak[i], 2);
		assert_int_equal(flowsig_effs.import(&key, &source, &error), -EINVAL);
		assert_non_null(strstr(error, "(k, t)"));
		free(bytes);
	}
}

static void a_good_first_level_does_not_pass_for_both(void **state)
{
	struct pair *pair = two_levels;

	sign(pair->signer);
	memcpy(y_at(pair, 1), y_at(pair, 0), pair->len);
	assert_true(verifies(pair, 1));
	assert_false(verifies(pair, 2));
	assert_false(verifies(pair, FLOWSIG_ALL_LEVELS));

	/* Anyone can fit an x to a y once the challenge is known. */
	BN_bn2binpad(reference_z(pair, 1), y_at(pair, 1) - pair->len, pair->len);
	assert_false(verifies(pair, 1));
	assert_false(verifies(pair, FLOWSIG_ALL_LEVELS));
}

/* x for an r of |n| + 128 bits from the seed, @fresh, @counter and the digest. */
static BIGNUM *reference_x(const struct pair *pair, const u8 *fresh, u64 counter, u8 level)
{
	u8 seed[105] = { 0x12 }, input[35] = { 0x13 }, bytes[544];
	BIGNUM *r;

	memcpy(seed + 1, pair->source.secret_key + 1, 32);
	memcpy(seed + 33, fresh, 32);
	put_unaligned_be64(counter, seed + 65);
	memcpy(seed + 73, digest, 32);
	SHA256(seed, sizeof(seed), input + 1);
	input[33] = level;
	for (input[34] = 0; input[34] < sizeof(bytes) / 32; input[34]++)
		SHA256(input, sizeof(input), bytes + 32 * input[34]);
	r = number(bytes, pair->len + 16);
	halve(r, pair->bits / 2 + 192, pair->n);
	BN_mod_sqr(r, r, pair->n, ctx);
	return r;
}

/* A short r lets y be divided by the roots over the integers. */
static void r_is_full_length_and_drawn_from_every_source(void **state)
{
	struct pair *pair;

	for_each_pair(pair) {
		struct flowsig_effs_secret *secret = flowsig_effs_key_of(pair->signer)->secret;
		u64 counter = atomic64_read(&secret->signatures) + 1;
		u8 fresh[32];

		flowsig_random(digest, sizeof(digest));
		flowsig_random(fresh, sizeof(fresh));
		platform.random_state--;
		sign(pair->signer);
		for (unsigned int level = 0; level < pair->levels; level++)
			assert_false(BN_cmp(reference_z(pair, level),
					    reference_x(pair, fresh, counter, level)));
	}
}

static void r_does_not_repeat_when_randomness_fails(void **state)
{
	struct flowsig_key *key = import(&one_level->source), *clone = import(&one_level->source);
	BIGNUM *first;

	platform.random_stuck = true;
	sign(key);
	first = reference_z(one_level, 0);
	sign(key);
	assert_true(BN_cmp(first, reference_z(one_level, 0)));
	digest[0] ^= 1;
	sign(clone);
	assert_true(BN_cmp(first, reference_z(one_level, 0)));
	flowsig_effs.free(key);
	flowsig_effs.free(clone);
}

/* Vector registers may be refused at any call, so no path may need a key of its own. */
static void every_path_makes_the_same_signature_and_accepts_it(void **state)
{
	unsigned int all = flowsig_tuned_usable(0);
	const unsigned int paths[] = {
		all, all & ~BIT(FLOWSIG_MONT_IFMA), all & ~BIT(FLOWSIG_MONT_ADX), 0
	};
	u8 first[FLOWSIG_MAX_SIGNATURE];
	struct pair *pair;

	platform.random_stuck = true;
	for_each_pair(pair) {
		for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
			flowsig_tuned = paths[i];
			sign(pair->signer);
			atomic64_sub(1, &flowsig_effs_key_of(pair->signer)->secret->signatures);
			if (!i)
				memcpy(first, signature, sizeof(first));
			assert_memory_equal(signature, first, pair->signer->signature_len);
			assert_true(verifies(pair, FLOWSIG_ALL_LEVELS));
		}
	}
	flowsig_tuned = all;
}

static void flip_products(const struct flowsig_effs_factor *factor, unsigned int byte)
{
	for (unsigned int value = 0; value < 256; value++)
		*flowsig_effs_product(factor, byte, value) ^= 2;
}

static void expect_withheld(struct flowsig_key *key)
{
	memset(&scratch, 0, sizeof(scratch));
	memset(signature, 0xff, sizeof(signature));
	assert_int_equal(flowsig_effs.sign(key, digest, signature, 0, &scratch), -EIO);
	assert_true(all_zero(signature, key->signature_len));
	assert_true(all_zero(&scratch, sizeof(scratch)));
}

static void a_fault_modulo_one_prime_releases_nothing(void **state)
{
	struct pair *pair;

	for_each_pair(pair) {
		struct flowsig_effs_secret *secret = flowsig_effs_key_of(pair->signer)->secret;

		for (unsigned int i = 0; i < 2; i++) {
			flip_products(&secret->factors[i], 3);
			expect_withheld(pair->signer);
			flip_products(&secret->factors[i], 3);
		}
		secret->q_inverse[1] ^= 1;
		expect_withheld(pair->signer);
		secret->q_inverse[1] ^= 1;
		sign(pair->signer);
	}
}

/* With one table entry faulty, a signature may be spoilt at its second level alone. */
static void the_self_check_covers_every_level(void **state)
{
	struct flowsig_effs_secret *secret = flowsig_effs_key_of(two_levels->signer)->secret;
	flowsig_limb_t *entry;

	sign(two_levels->signer);
	while (signature[0] == signature[10])
		sign(two_levels->signer);
	entry = flowsig_effs_product(&secret->factors[0], 0, signature[10]);
	platform.random_state--;
	atomic64_sub(1, &secret->signatures);
	*entry ^= 2;
	expect_withheld(two_levels->signer);
	*entry ^= 2;
}

static void signing_needs_the_secret_and_leaves_none_behind(void **state)
{
	memset(&scratch, 0, sizeof(scratch));
	sign(pairs[ARRAY_SIZE(pairs) - 1].signer);
	assert_true(all_zero(&scratch, sizeof(scratch)));
	assert_int_equal(flowsig_effs.sign(one_level->verifier, digest, signature, 0, &scratch),
			 -EINVAL);
}

static void expect_refused(const struct flowsig_key_source *source, const char *cause)
{
	struct flowsig_key_source exact = *source;
	struct flowsig_key *key = NULL;
	const char *error = "";

	exact.public_key = exact_copy(source->public_key, source->public_len);
	if (source->secret_key)
		exact.secret_key = exact_copy(source->secret_key, source->secret_len);
	assert_int_equal(flowsig_effs.import(&key, &exact, &error), -EINVAL);
	assert_null(key);
	if (!strstr(error, cause))
		fail_msg("\"%s\" does not say \"%s\"", error, cause);
	free((void *)exact.public_key);
	free((void *)exact.secret_key);
}

static void expect_public_refused(size_t at, u16 value, const char *cause)
{
	u8 bytes[516];

	memcpy(bytes, one_level->source.public_key, sizeof(bytes));
	bytes[at] = value >> 8;
	bytes[at + 1] = value;
	expect_refused(&(struct flowsig_key_source){ bytes, sizeof(bytes), NULL, 0 }, cause);
}

/* The least number above the last v with that primality and Jacobi symbol. */
static unsigned int next_value(bool prime, int symbol)
{
	BIGNUM *v = BN_CTX_get(ctx);

	BN_set_word(v, v_at(one_level, 127));
	do {
		BN_add_word(v, 2);
	} while (BN_check_prime(v, ctx, NULL) != prime ||
		 BN_kronecker(v, one_level->n, ctx) != symbol);
	return BN_get_word(v);
}

static void each_rule_for_public_keys_is_enforced(void **state)
{
	u8 bytes[517] = {};

	memcpy(bytes, one_level->source.public_key, 516);
	for (size_t len = 0; len <= sizeof(bytes); len++)
		if (len != 516)
			expect_refused(&(struct flowsig_key_source){ bytes, len, NULL, 0 },
				       len < 4 ? "cut short" : "wrong length");
	expect_public_refused(0, 1024, "modulus size");
	expect_public_refused(0, 2560, "modulus size");
	expect_public_refused(4, 0x7fff, "shorter");
	expect_public_refused(258, 0x1234, "even");
	expect_public_refused(260, 0, "not prime");
	expect_public_refused(260, 1, "not prime");
	expect_public_refused(514, v_at(one_level, 126), "increase");
	expect_public_refused(514, v_at(one_level, 0), "increase");
	expect_public_refused(514, next_value(false, 1), "not prime");
	expect_public_refused(514, 251 * 251, "not prime");
	expect_public_refused(514, next_value(true, -1), "Jacobi");
}

static void small_number_theory_matches_libcrypto(void **state)
{
	BIGNUM *v = BN_CTX_get(ctx), *n = BN_CTX_get(ctx);
	unsigned int primes = 0;
	u8 bytes[16];

	for (u32 value = 0; value < 65536; value++) {
		if (!flowsig_effs_is_prime(value))
			continue;
		primes++;
		BN_set_word(v, value);
		for (int i = 0; i < (value < 20 ? 64 : 2); i++) {
			flowsig_random(bytes, sizeof(bytes));
			bytes[sizeof(bytes) - 1] |= 1;
			BN_bin2bn(bytes, sizeof(bytes), n);
			assert_int_equal(flowsig_effs_jacobi_is_one(value, bytes, sizeof(bytes)),
					 BN_kronecker(v, n, ctx) == 1);
		}
	}
	assert_int_equal(primes, 6542);
}

/* No signer picks such values, but anyone may announce them. */
static void the_largest_values_and_a_full_challenge_fit(void **state)
{
	struct flowsig_key_source source = { .public_len = 516 };
	struct flowsig_key *key;
	u8 bytes[516];

	memcpy(bytes, one_level->source.public_key, sizeof(bytes));
	for (unsigned int v = 65535, left = 128; left; v--)
		if (flowsig_effs_is_prime(v) && flowsig_effs_jacobi_is_one(v, bytes + 4, 256))
			put_unaligned_be16(v, bytes + 260 + 2 * --left);
	source.public_key = bytes;
	key = import(&source);
	sign(one_level->signer);
	memset(signature, 0xff, 16);
	assert_int_equal(flowsig_effs.verify(key, digest, signature, 0, 0, &scratch),
			 FLOWSIG_FORGED);
	flowsig_effs.free(key);
}

static void expect_secret_refused(size_t at, u8 flip, const char *cause)
{
	struct flowsig_key_source source = two_levels->source;
	u8 *bytes = exact_copy(source.secret_key, source.secret_len);

	bytes[at] ^= flip;
	source.secret_key = bytes;
	expect_refused(&source, cause);
	free(bytes);
}

static void a_secret_must_match_its_public_key(void **state)
{
	struct flowsig_key_source source = two_levels->source;
	size_t p = 33, q = p + 128, inverse = q + 128, roots = inverse + 128;
	u8 *swapped = exact_copy(source.secret_key, source.secret_len);

	expect_secret_refused(0, 2, "version");
	expect_secret_refused(p, 0x80, "malformed");
	expect_secret_refused(q + 127, 1, "malformed");
	expect_secret_refused(p + 60, 1, "factors do not match");
	expect_secret_refused(q + 60, 1, "factors do not match");
	expect_secret_refused(inverse + 60, 1, "inverse");
	expect_secret_refused(roots, 1, "root");
	expect_secret_refused(source.secret_len - 1, 1, "root");

	memcpy(swapped + p, source.secret_key + q, 128);
	memcpy(swapped + q, source.secret_key + p, 128);
	source.secret_key = swapped;
	expect_refused(&source, "malformed");
	source.secret_len--;
	expect_refused(&source, "wrong length");
	source.secret_len = 0;
	expect_refused(&source, "version");
	free(swapped);
}

static void bad_parameters_and_short_memory_are_reported(void **state)
{
	struct flowsig_key_source source;
	struct flowsig_key *key;
	const char *error;

	assert_int_equal(flowsig_effs_keygen(&source, 1024, 1), -EINVAL);
	assert_int_equal(flowsig_effs_keygen(&source, 2048, 0), -EINVAL);
	assert_int_equal(flowsig_effs_keygen(&source, 2048, 3), -EINVAL);
	for (unsigned int nth = 1; nth <= 2; nth++) {
		platform.fail_in = nth;
		assert_int_equal(flowsig_effs_keygen(&source, 2048, 1), -ENOMEM);
		assert_null(source.public_key);
	}
	for (unsigned int nth = 1; nth <= 3; nth++) {
		platform.fail_in = nth;
		assert_int_equal(flowsig_effs.import(&key, &one_level->source, &error), -ENOMEM);
	}
}

static void the_algorithm_is_listed(void **state)
{
	assert_ptr_equal(flowsig_signature_by_id(1), &flowsig_effs);
	assert_ptr_equal(flowsig_signature_by_name("effs"), &flowsig_effs);
	assert_null(flowsig_signature_by_id(0));
	assert_null(flowsig_signature_by_name("eff"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(keys_are_as_documented),
		unit_test_case(signatures_follow_the_specification),
		unit_test_case(exactly_the_checked_bytes_are_vouched_for),
		unit_test_case(y_of_zero_or_n_forges_nothing),
		unit_test_case(n_minus_y_is_no_second_signature),
		unit_test_case(a_level_is_never_worth_less_than_80_bits),
		unit_test_case(a_good_first_level_does_not_pass_for_both),
		unit_test_case(r_is_full_length_and_drawn_from_every_source),
		unit_test_case(r_does_not_repeat_when_randomness_fails),
		unit_test_case(every_path_makes_the_same_signature_and_accepts_it),
		unit_test_case(a_fault_modulo_one_prime_releases_nothing),
		unit_test_case(the_self_check_covers_every_level),
		unit_test_case(signing_needs_the_secret_and_leaves_none_behind),
		unit_test_case(each_rule_for_public_keys_is_enforced),
		unit_test_case(small_number_theory_matches_libcrypto),
		unit_test_case(the_largest_values_and_a_full_challenge_fit),
		unit_test_case(a_secret_must_match_its_public_key),
		unit_test_case(bad_parameters_and_short_memory_are_reported),
		unit_test_case(the_algorithm_is_listed),
	};

	return cmocka_run_group_tests(tests, make_pairs, free_pairs);
}
