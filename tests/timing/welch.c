// SPDX-License-Identifier: GPL-2.0
/*
 * A timing test in the manner of dudect, for the paths that valgrind cannot run.
 * Each routine that sees secrets is timed on a fixed input and on random ones,
 * in random order, and Welch's t says whether the two differ.
 */
#include <err.h>
#include <math.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "core/crypto/arch/sha.h"
#include "core/crypto/mont.h"

#define BATCH		500
#define BATCHES		400
#define T_LIMIT		4.5
#define HALF_BITS	1024
#define HALF_LIMBS	FLOWSIG_LIMBS(HALF_BITS)

/* Slow runs are mostly interruptions, so each test keeps only this share of a batch. */
static const double shares[] = { 0.5, 0.9, 0.99 };

enum kind { FIXED, RANDOM };

/* The last of each is the whole modulus's, and the others are its factors'. */
struct input {
	u8 moduli[3][2 * HALF_BITS / 8];
	flowsig_limb_t numbers[3][2 * HALF_LIMBS];
};

struct moments {
	double count, sum, squares;
};

static struct flowsig_mont monts[3];
static struct flowsig_product work;
static struct flowsig_sha_shorts shorts;
static struct input input;

static void load_numbers(void)
{
	for (unsigned int i = 0; i < 3; i++) {
		unsigned int bits = i < 2 ? HALF_BITS : 2 * HALF_BITS;

		input.moduli[i][0] |= 0x80;
		input.moduli[i][bits / 8 - 1] |= 1;
		if (!flowsig_mont_init(&monts[i], input.moduli[i], bits))
			errx(1, "a modulus was refused");
		input.numbers[i][HALF_LIMBS - 1] >>= 1;
		input.numbers[i][2 * HALF_LIMBS - 1] >>= 1;
	}
}

/* What an eFFS signature does with secrets, with a shorter chain. */
static void run_products(void)
{
	flowsig_limb_t *a = input.numbers[0], *b = input.numbers[1], *whole = input.numbers[2];
	const struct flowsig_mont_pair pair = {
		.mont = { &monts[0], &monts[1] },
		.value = { a, b },
		.count = 1,
		.factors = { a + HALF_LIMBS, b + HALF_LIMBS },
	};

	flowsig_mont_square(&monts[2], whole, &work);
	flowsig_mont_mul_pair(&pair, &work);
	flowsig_mont_sub(&monts[0], a, a, a + HALF_LIMBS);
	flowsig_mont_mul(&monts[0], a, a, a + HALF_LIMBS, &work);
	flowsig_mont_lift(&monts[1], whole, b + HALF_LIMBS, b);
	flowsig_mont_abs(&monts[2], whole, &work);
}

static void load_blocks(void)
{
	const size_t len = sizeof(input.numbers) / FLOWSIG_SHA_LANES;

	flowsig_sha_shorts_init(&shorts, len);
	for (unsigned int i = 0; i < FLOWSIG_SHA_LANES; i++)
		memcpy(shorts.blocks[i], (u8 *)input.numbers + i * len, len);
}

/* As for eFFS's nonces and TV-HORS's chains. */
static void run_hashes(void)
{
	flowsig_sha_shorts_hash(&shorts, FLOWSIG_SHA_LANES);
}

/* The classic fault: one subtraction that only some values need. */
static void run_leaky_products(void)
{
	run_products();
	if (input.numbers[0][HALF_LIMBS] & 1)
		flowsig_mont_sub(&monts[0], work.limb, input.numbers[0], input.numbers[0]);
}

static const struct subject {
	const char *name;
	void (*load)(void);
	void (*run)(void);
	unsigned int paths;
	bool leaks;
} subjects[] = {
	{ "products", load_numbers, run_products,
	  BIT(FLOWSIG_MONT_ADX) | BIT(FLOWSIG_MONT_IFMA), false },
	{ "hashes", load_blocks, run_hashes,
	  BIT(FLOWSIG_SHA_NI) | BIT(FLOWSIG_SHA_AVX2) | BIT(FLOWSIG_SHA_AVX512), false },
	{ "control", load_numbers, run_leaky_products, BIT(FLOWSIG_MONT_IFMA), true },
};

static double time_run(const struct subject *subject)
{
	struct timespec start, end;

	/* Nothing of loading the input may still be under way. */
	__sync_synchronize();
	clock_gettime(CLOCK_MONOTONIC, &start);
	subject->run();
	clock_gettime(CLOCK_MONOTONIC, &end);
	return (end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec);
}

static int compare_times(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

/* Times count from the batch's median, which takes out slow changes in the machine's speed. */
static void measure_batch(const struct subject *subject, struct moments moments[][2])
{
	static struct input inputs[BATCH];
	double times[BATCH], sorted[BATCH];
	u8 kinds[BATCH], seed[randombytes_SEEDBYTES];

	randombytes_buf(kinds, sizeof(kinds));
	randombytes_buf(seed, sizeof(seed));
	randombytes_buf_deterministic(inputs, sizeof(inputs), seed);
	for (unsigned int i = 0; i < BATCH; i++) {
		u8 *bytes = (u8 *)&inputs[i], keep;

		/* Both kinds are written alike, so that the caches treat them alike. */
		kinds[i] &= 1;
		keep = -kinds[i];
		for (size_t at = 0; at < sizeof(input); at++)
			bytes[at] &= keep;
	}
	for (unsigned int i = 0; i < BATCH; i++) {
		input = inputs[i];
		subject->load();
		times[i] = time_run(subject);
	}
	memcpy(sorted, times, sizeof(times));
	qsort(sorted, BATCH, sizeof(*sorted), compare_times);
	for (size_t test = 0; test < ARRAY_SIZE(shares); test++) {
		for (unsigned int i = 0; i < BATCH; i++) {
			struct moments *into = &moments[test][kinds[i]];
			double time = times[i] - sorted[BATCH / 2];

			if (times[i] > sorted[(int)(shares[test] * BATCH)])
				continue;
			into->count++;
			into->sum += time;
			into->squares += time * time;
		}
	}
}

static double mean(const struct moments *of)
{
	return of->sum / of->count;
}

static double variance_of_mean(const struct moments *of)
{
	return (of->squares / of->count - mean(of) * mean(of)) / (of->count - 1);
}

static bool is_as_expected(const struct subject *subject, const char *name, unsigned int paths)
{
	struct moments moments[ARRAY_SIZE(shares)][2] = {};
	double worst = 0, gap = 0;

	flowsig_tuned = paths;
	for (unsigned int batch = 0; batch < BATCHES; batch++)
		measure_batch(subject, moments);
	for (size_t test = 0; test < ARRAY_SIZE(shares); test++) {
		const struct moments *fixed = &moments[test][FIXED],
				     *other = &moments[test][RANDOM];
		double difference = mean(other) - mean(fixed);
		double t =
			fabs(difference) / sqrt(variance_of_mean(fixed) + variance_of_mean(other));

		if (t > worst) {
			worst = t;
			gap = difference;
		}
	}
	printf("%-9s %-11s |t| = %6.1f  %+6.2f ns  %s\n", subject->name, name, worst, gap,
	       worst > T_LIMIT ? "depends on the input" : "no difference found");
	return (worst > T_LIMIT) == subject->leaks;
}

int main(void)
{
	unsigned int usable = flowsig_tuned_usable(0);
	bool good = true;

	if (sodium_init() < 0)
		return 1;
	printf("%d runs each; |t| above %.1f is a difference\n", BATCH * BATCHES, T_LIMIT);
	for (const struct subject *s = subjects; s < subjects + ARRAY_SIZE(subjects); s++) {
		good &= is_as_expected(s, "portable", 0);
		for (unsigned int path = 0; path < FLOWSIG_TUNED_COUNT; path++)
			if (s->paths & usable & BIT(path))
				good &= is_as_expected(s, flowsig_tuned_name(path), BIT(path));
	}
	return !good;
}
