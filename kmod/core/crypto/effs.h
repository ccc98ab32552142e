/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The formats of eFFS keys. docs/protocol.md specifies the public one:
 *
 *	bits (2) | k (1) | t (1) | n (bits / 8) | v[0] .. v[k-1] (2 each)
 *
 * The secret one passes only from a key's maker to import():
 *
 *	version (1) = 1 | seed (32) | p | q | 1 / q mod p | roots
 *
 * Numbers are big-endian, of bits / 16 bytes each. p > q are primes, both 3
 * mod 4, and n = p * q. Root j is s[j] mod p, then s[j] mod q, where s[j]^2 *
 * v[j] = 1. There are flowsig_effs_stored_roots() of them. A root costs two
 * exponentiations, which is why the maker supplies them; only at 4096 bits do
 * the last few not fit in a netlink attribute, and import() derives those.
 */
#ifndef FLOWSIG_CORE_CRYPTO_EFFS_H
#define FLOWSIG_CORE_CRYPTO_EFFS_H

#include "../../uapi/flowsig.h"
#include "signature.h"

#define FLOWSIG_EFFS_MAX_BITS		4096
#define FLOWSIG_EFFS_MAX_K		128
#define FLOWSIG_EFFS_MAX_LEVELS		2
#define FLOWSIG_EFFS_PUBLIC_HEAD	4
#define FLOWSIG_EFFS_SECRET_VERSION	1
#define FLOWSIG_EFFS_SEED_LEN		32
#define FLOWSIG_EFFS_SECRET_HEAD	(1 + FLOWSIG_EFFS_SEED_LEN)

static inline bool flowsig_effs_takes_bits(unsigned int bits)
{
	return bits == 2048 || bits == 3072 || bits == 4096;
}

/* The k that goes with t = @levels, or 0. A level on its own is worth only k bits. */
static inline unsigned int flowsig_effs_k(unsigned int levels)
{
	if (levels == 1)
		return 128;
	return levels == 2 ? 80 : 0;
}

static inline size_t flowsig_effs_public_len(unsigned int bits, unsigned int k)
{
	return FLOWSIG_EFFS_PUBLIC_HEAD + bits / 8 + 2 * k;
}

static inline size_t flowsig_effs_roots_offset(unsigned int bits)
{
	return FLOWSIG_EFFS_SECRET_HEAD + 3 * (bits / 16);
}

static inline unsigned int flowsig_effs_stored_roots(unsigned int bits, unsigned int k)
{
	/* Part of the format, so a number of its own rather than FLOWSIG_MAX_KEY's quotient. */
	return bits == 4096 && k > 118 ? 118 : k;
}

static inline size_t flowsig_effs_secret_len(unsigned int bits, unsigned int k)
{
	return flowsig_effs_roots_offset(bits) + flowsig_effs_stored_roots(bits, k) * (bits / 8);
}

/* Both take @v below 2^16. */
bool flowsig_effs_is_prime(u32 v);
/* Whether the Jacobi symbol (@v / @n) is +1. @v is prime; @n is odd, big-endian, of even @len. */
bool flowsig_effs_jacobi_is_one(u32 v, const u8 *n, size_t len);

#endif
