// SPDX-License-Identifier: GPL-2.0 OR MIT
/* kmod/core's platform in userspace. Call sodium_init() first. */

/* Only the low-level SHA-256 interface can resume from a copied state without allocating. */
#define OPENSSL_API_COMPAT 10101

#include <assert.h>
#include <openssl/sha.h>
#include <sodium.h>
#include <stdlib.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "core/crypto/arch/gf.h"

static_assert(sizeof(SHA256_CTX) <= sizeof(struct flowsig_hash_prefix), "SHA-256 state size");

void flowsig_hash_prefix_init(struct flowsig_hash_prefix *prefix,
			      const u8 block[FLOWSIG_HASH_BLOCK])
{
	SHA256_CTX ctx;

	SHA256_Init(&ctx);
	SHA256_Update(&ctx, block, FLOWSIG_HASH_BLOCK);
	memcpy(prefix, &ctx, sizeof(ctx));
}

/* For a message that is a few @blocks long once padded, this saves OpenSSL's own buffering. */
static inline void hash_in_place(u8 out[FLOWSIG_HASH_LEN], u8 *message, size_t len, size_t blocks)
{
	static const SHA_LONG start[8] = {
		0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a,
		0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
	};
	size_t end = blocks * FLOWSIG_HASH_BLOCK;
	SHA256_CTX ctx;

	/* The compression function reads nothing but the chaining value. */
	memcpy(ctx.h, start, sizeof(start));
	message[len] = 0x80;
	memset(message + len + 1, 0, end - 3 - len);
	put_unaligned_be16(8 * len, message + end - 2);
	for (size_t at = 0; at < end; at += FLOWSIG_HASH_BLOCK)
		SHA256_Transform(&ctx, message + at);
	for (size_t i = 0; i < ARRAY_SIZE(start); i++)
		put_unaligned_be32(ctx.h[i], out + 4 * i);
	explicit_bzero(ctx.h, sizeof(ctx.h));
}

void flowsig_hash(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_hash_prefix *prefix,
		  const void *head, size_t head_len, const void *tail, size_t tail_len)
{
	size_t blocks = DIV_ROUND_UP(head_len + tail_len + 9, FLOWSIG_HASH_BLOCK);
	SHA256_CTX ctx;

	if (!prefix && head_len && tail_len && blocks == 2) {
		u8 message[2 * FLOWSIG_HASH_BLOCK];

		memcpy(mempcpy(message, head, head_len), tail, tail_len);
		hash_in_place(out, message, head_len + tail_len, blocks);
		explicit_bzero(message, sizeof(message));
		return;
	}
	if (prefix)
		memcpy(&ctx, prefix, sizeof(ctx));
	else
		SHA256_Init(&ctx);
	SHA256_Update(&ctx, head, head_len);
	SHA256_Update(&ctx, tail, tail_len);
	SHA256_Final(out, &ctx);
	explicit_bzero(ctx.h, sizeof(ctx.h));
}

void flowsig_hash_short(u8 block[FLOWSIG_HASH_BLOCK], size_t len)
{
	hash_in_place(block, block, len, 1);
}

void flowsig_random(void *out, size_t len)
{
	randombytes_buf(out, len);
}

void *flowsig_alloc(size_t size)
{
	return malloc(size);
}

void flowsig_free(void *ptr)
{
	free(ptr);
}

void *flowsig_key_alloc(size_t size)
{
	/* sodium_malloc() aligns the end of the region, not its start. */
	void *ptr = sodium_malloc(DIV_ROUND_UP(size, 64) * 64);

	return ptr ? memset(ptr, 0, size) : NULL;
}

void flowsig_key_free(void *ptr, size_t size)
{
	sodium_free(ptr);
}

unsigned int flowsig_cpu_features(void)
{
	unsigned int features = 0;
#ifdef __x86_64__
	unsigned int eax, ebx, ecx, edx;

	if (!__get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx))
		return 0;
	if ((ebx & bit_BMI2) && (ebx & bit_ADX))
		features |= FLOWSIG_CPU_ADX;
	if (ebx & bit_AVX512IFMA)
		features |= FLOWSIG_CPU_IFMA;
	/* These also ask whether the kernel saves the registers. */
	__builtin_cpu_init();
	if ((ebx & bit_SHA) && __builtin_cpu_supports("sse4.1"))
		features |= FLOWSIG_CPU_SHA;
	if (__builtin_cpu_supports("avx2"))
		features |= FLOWSIG_CPU_AVX2;
	if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
	    __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512dq"))
		features |= FLOWSIG_CPU_AVX512;
#elif defined(__AARCH64EL__)
	features |= FLOWSIG_CPU_NEON;
#endif
	return features;
}

__attribute__((constructor)) static void platform_init(void)
{
	flowsig_gf_init();
	flowsig_tuned = flowsig_tuned_usable(0);
}
