/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Routines for particular CPUs. Each has a portable twin, which runs wherever it may not. */
#ifndef FLOWSIG_CORE_CRYPTO_ARCH_TUNED_H
#define FLOWSIG_CORE_CRYPTO_ARCH_TUNED_H

#include "../../base/platform.h"

/*
 * Id, the name of its module parameter, its self-test, the CPU features that it needs, and what
 * it is.
 */
#define FLOWSIG_TUNED_PATHS(X)									\
	X(MONT_ADX, mont_adx, mont_adx, FLOWSIG_CPU_ADX, "Montgomery products with MULX and ADX") \
	X(SHA_NI, sha_ni, sha, FLOWSIG_CPU_SHA, "SHA-256 in pairs with the SHA extensions")	\
	X(SHA_AVX2, sha_avx2, sha, FLOWSIG_CPU_AVX2, "SHA-256 in 8 lanes with AVX2")		\
	X(SHA_AVX512, sha_avx512, sha, FLOWSIG_CPU_AVX512, "SHA-256 in 16 lanes with AVX-512")	\
	X(MONT_IFMA, mont_ifma, mont_ifma, FLOWSIG_CPU_AVX512 | FLOWSIG_CPU_IFMA,		\
	  "Montgomery products with AVX-512 IFMA")						\
	X(GF_AVX2, gf_avx2, gf_avx2, FLOWSIG_CPU_AVX2, "the erasure code with AVX2")		\
	X(BLAKE3_AVX2, blake3_avx2, blake3, FLOWSIG_CPU_AVX2, "BLAKE3 in 8 lanes with AVX2")	\
	X(BLAKE3_AVX512, blake3_avx512, blake3, FLOWSIG_CPU_AVX512,				\
	  "BLAKE3 in 16 lanes with AVX-512")							\
	X(BLAKE3_NEON, blake3_neon, blake3, FLOWSIG_CPU_NEON, "BLAKE3 in 4 lanes with NEON")

#define FLOWSIG_TUNED_ID(id, ...) FLOWSIG_##id,
enum flowsig_tuned {
	FLOWSIG_TUNED_PATHS(FLOWSIG_TUNED_ID)
	FLOWSIG_TUNED_COUNT
};

/* Those that hash several messages faster than one by one. */
#define FLOWSIG_HASH_PATHS								\
	(BIT(FLOWSIG_SHA_NI) | BIT(FLOWSIG_SHA_AVX2) | BIT(FLOWSIG_SHA_AVX512) |	\
	 BIT(FLOWSIG_BLAKE3_AVX2) | BIT(FLOWSIG_BLAKE3_AVX512) | BIT(FLOWSIG_BLAKE3_NEON))

/* A bit for each path in use. The host sets it at the start; only tests change it later. */
extern unsigned int flowsig_tuned;

static inline bool flowsig_tuned_is_on(enum flowsig_tuned path)
{
	return flowsig_tuned & BIT(path);
}

const char *flowsig_tuned_name(enum flowsig_tuned path);
/* The paths that this CPU has, leaving out those that need any feature in @without. */
unsigned int flowsig_tuned_usable(unsigned int without);
/*
 * Compares one usable path with its twin. Returns 0, -ENOMEM, or -EIO if they
 * differ. May sleep, and nothing else may use the core meanwhile.
 */
int flowsig_tuned_selftest(enum flowsig_tuned path);

/* For that: each path's own test. It switches between @path and none with flowsig_tuned. */
#define FLOWSIG_TUNED_TEST(id, name, test, ...) int flowsig_##test##_selftest(enum flowsig_tuned path);
FLOWSIG_TUNED_PATHS(FLOWSIG_TUNED_TEST)

#endif
