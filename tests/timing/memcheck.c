// SPDX-License-Identifier: GPL-2.0
/*
 * Signs with secrets that memcheck believes to be undefined, so that it reports
 * any branch or address that depends on them. Keys take too long to make under
 * valgrind, so one run outside it writes them, and one inside reads them.
 */
#include <err.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <valgrind/memcheck.h>

#include "base/text.h"
#include "core/crypto/arch/tuned.h"
#include "core/crypto/effs_key.h"
#include "proto/session/effs_keygen.h"
#include "proto/session/hors_params.h"

#define SIGNATURES 4

static const struct {
	unsigned int bits, levels;
} sizes[] = { { 2048, 1 }, { 2048, 2 }, { 3072, 1 } };

static struct flowsig_signature_scratch scratch;
static u8 digest[FLOWSIG_HASH_LEN], signature[FLOWSIG_MAX_SIGNATURE];
static unsigned int published;

static void hide(const void *bytes, size_t len)
{
	VALGRIND_MAKE_MEM_UNDEFINED(bytes, len);
}

/* Counts what did depend on a secret, which shows that memcheck followed it this far. */
static void publish(const void *bytes, size_t len)
{
	u8 undefined[FLOWSIG_MAX_SIGNATURE] = {};

	if (VALGRIND_GET_VBITS(bytes, undefined, len) != 1)
		errx(1, "memcheck does not say which bits are undefined");
	published += !sodium_is_zero(undefined, len);
	VALGRIND_MAKE_MEM_DEFINED(bytes, len);
}

typeof(flowsig_random) __real_flowsig_random, __wrap_flowsig_random;
typeof(flowsig_limbs_write) __real_flowsig_limbs_write, __wrap_flowsig_limbs_write;
typeof(flowsig_hors_pick) __real_flowsig_hors_pick, __wrap_flowsig_hors_pick;

void __wrap_flowsig_random(void *out, size_t len)
{
	__real_flowsig_random(out, len);
	hide(out, len);
}

/* eFFS turns only x and y into bytes. The signature holds y, and implies x. */
void __wrap_flowsig_limbs_write(u8 *to, const flowsig_limb_t *a, unsigned int limbs)
{
	__real_flowsig_limbs_write(to, a, limbs);
	publish(to, limbs * FLOWSIG_LIMB_LEN);
}

/* The head, with its salt, is the start of the signature. */
void __wrap_flowsig_hors_pick(u8 chains[FLOWSIG_HORS_PICKS],
			      const struct flowsig_hors_params *params, const u8 *head,
			      const u8 message[FLOWSIG_HASH_LEN])
{
	publish(head, FLOWSIG_HORS_HEAD_LEN);
	__real_flowsig_hors_pick(chains, params, head, message);
}

static struct flowsig_key *import(const struct flowsig_signature *ops,
				  const struct flowsig_key_source *source)
{
	const char *error = "out of memory";
	struct flowsig_key *key;

	if (ops->import(&key, source, &error))
		errx(1, "a key was refused: %s", error);
	return key;
}

static void write_effs_keys(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct flowsig_key_source source;

		if (flowsig_effs_keygen(&source, sizes[i].bits, sizes[i].levels) ||
		    !fwrite(source.public_key, source.public_len, 1, stdout) ||
		    !fwrite(source.secret_key, source.secret_len, 1, stdout))
			errx(1, "cannot write a key");
		flowsig_key_source_free(&source);
	}
}

/* Import branches on whether the key is valid, so the secrets are hidden after it. */
static struct flowsig_key *read_effs_key(unsigned int bits, unsigned int levels)
{
	static u8 bytes[2 * FLOWSIG_MAX_KEY];
	size_t public_len = flowsig_effs_public_len(bits, flowsig_effs_k(levels));
	size_t secret_len = flowsig_effs_secret_len(bits, flowsig_effs_k(levels));
	struct flowsig_key_source source = { bytes, public_len, bytes + public_len, secret_len };
	struct flowsig_effs_secret *secret;
	struct flowsig_key *key;

	if (!fread(bytes, public_len + secret_len, 1, stdin))
		errx(1, "standard input lacks a key");
	key = import(&flowsig_effs, &source);
	secret = flowsig_effs_key_of(key)->secret;
	hide(secret->seed, sizeof(secret->seed));
	hide(secret->q_inverse, sizeof(secret->q_inverse));
	hide(secret->tables, secret->size - sizeof(*secret));
	for (unsigned int i = 0; i < 2; i++) {
		struct flowsig_mont *mont = &secret->factors[i].mont;

		hide(mont->modulus, sizeof(mont->modulus));
		hide(&mont->inverse, sizeof(mont->inverse));
	}
	return key;
}

static void sign_one(struct flowsig_key *key, u64 now, unsigned int public_parts)
{
	randombytes_buf(digest, sizeof(digest));
	published = 0;
	if (key->ops->sign(key, digest, signature, now, &scratch))
		errx(1, "%s made no signature", key->ops->name);
	if (published != public_parts)
		errx(1, "%s published %u parts, not %u", key->ops->name, published, public_parts);
}

/* Any bytes will do for anchors. Every row is hashed from them while they are hidden. */
static void sign_with_hors(void)
{
	u8 public_key[FLOWSIG_HORS_PUBLIC_LEN];
	struct flowsig_key_source source = { public_key, sizeof(public_key), NULL, 0 };
	struct flowsig_hors_params params = {};
	struct flowsig_key *key;
	struct flowsig_error error;
	u8 *anchors;

	if (flowsig_hors_derive(&params, 60, USEC_PER_SEC / 10, USEC_PER_SEC, &error))
		errx(1, "cannot derive TV-HORS parameters");
	params.origin = NSEC_PER_SEC;
	flowsig_hors_params_write(public_key, &params);
	source.secret_len = flowsig_hors_layout(&params).secret_len;
	anchors = malloc(source.secret_len);
	if (!anchors)
		err(1, "anchors");
	randombytes_buf(anchors, source.secret_len);
	hide(anchors, source.secret_len);
	source.secret_key = anchors;
	key = import(&flowsig_hors, &source);

	for (unsigned int i = 0; i < SIGNATURES; i++) {
		u64 now = flowsig_hors_epoch_start(&params, params.lanes + i);

		while (flowsig_hors.timed->schedule(key, now))
			flowsig_hors.timed->prepare(key);
		sign_one(key, now, 1);
	}
	flowsig_hors.free(key);
	free(anchors);
}

static bool path_is_clean(const char *name, unsigned int paths, struct flowsig_key **keys)
{
	unsigned int errors = VALGRIND_COUNT_ERRORS;

	flowsig_tuned = paths;
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		for (unsigned int round = 0; round < SIGNATURES; round++)
			sign_one(keys[i], 0, 2 * sizes[i].levels);
	sign_with_hors();
	errors = VALGRIND_COUNT_ERRORS - errors;
	printf("%-12s %u branches or addresses depend on a secret\n", name, errors);
	return !errors;
}

static bool control_is_caught(const char *name, const void *secret)
{
	unsigned int errors = VALGRIND_COUNT_ERRORS;

	VALGRIND_PRINTF("The next report is planted.\n");
	if (*(const u8 *)secret & 1)
		asm volatile("nop");
	errors = VALGRIND_COUNT_ERRORS - errors;
	printf("%-12s a planted branch on %s is %s\n", "control", name,
	       errors ? "caught" : "missed");
	return errors;
}

int main(int argc, char **argv)
{
	struct flowsig_key *keys[ARRAY_SIZE(sizes)];
	unsigned int usable = flowsig_tuned_usable(0);
	bool good;

	if (sodium_init() < 0)
		return 1;
	if (argc == 2 && !strcmp(argv[1], "keys")) {
		write_effs_keys();
		return 0;
	}
	if (argc != 1 || !RUNNING_ON_VALGRIND)
		errx(2, "usage: %s keys | valgrind %s", argv[0], argv[0]);
	/* Where valgrind offers AVX2 it also runs MULX and ADX, though its CPUID denies ADX. */
	if (flowsig_cpu_features() & FLOWSIG_CPU_AVX2)
		usable |= BIT(FLOWSIG_MONT_ADX);

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		keys[i] = read_effs_key(sizes[i].bits, sizes[i].levels);
	good = path_is_clean("portable", 0, keys);
	for (unsigned int path = 0; path < FLOWSIG_TUNED_COUNT; path++) {
		if (usable & BIT(path))
			good &= path_is_clean(flowsig_tuned_name(path), BIT(path), keys);
		else
			printf("%-12s cannot run here: see `make bench-timing`\n",
			       flowsig_tuned_name(path));
	}
	good &= control_is_caught("an eFFS root", flowsig_effs_key_of(keys[0])->secret->tables);
	good &= control_is_caught("a chain value", signature + FLOWSIG_HORS_HEAD_LEN);
	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++)
		flowsig_effs.free(keys[i]);
	return !good;
}
