/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * All that the core asks of its host: kernel-style types, SHA-256, memory and
 * randomness. kmod/platform.c and userspace/base/platform.c provide it.
 */
#ifndef FLOWSIG_CORE_BASE_PLATFORM_H
#define FLOWSIG_CORE_BASE_PLATFORM_H

#ifdef __KERNEL__
#include "../../compat.h"
#else
#include "base/kernel_types.h"
#endif

#define FLOWSIG_HASH_LEN	32
#define FLOWSIG_HASH_BLOCK	64

/* SHA-256 part-way: its state after one block of input. */
struct flowsig_hash_prefix {
	u64 state[16];
};

void flowsig_hash_prefix_init(struct flowsig_hash_prefix *prefix,
			      const u8 block[FLOWSIG_HASH_BLOCK]);
/* SHA-256 of @prefix's block (if not NULL), then @head, then @tail. */
void flowsig_hash(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_hash_prefix *prefix,
		  const void *head, size_t head_len, const void *tail, size_t tail_len);

/* SHA-256 of the first @len bytes of @block, at most 55, into its first 32. Spoils the rest. */
void flowsig_hash_short(u8 block[FLOWSIG_HASH_BLOCK], size_t len);

void flowsig_random(void *out, size_t len);

/* For the packet path: never sleeps, and leaves the memory as it finds it. */
void *flowsig_alloc(size_t size);
void flowsig_free(void *ptr);

/* For keys: may sleep, is zeroed, stays out of swap and is wiped when freed. */
void *flowsig_key_alloc(size_t size);
void flowsig_key_free(void *ptr, size_t size);

#define FLOWSIG_CPU_ADX		BIT(0)	/* and MULX */
#define FLOWSIG_CPU_SHA		BIT(1)	/* and SSE4.1 */
#define FLOWSIG_CPU_AVX2	BIT(2)
#define FLOWSIG_CPU_AVX512	BIT(3)	/* F, BW, VL and DQ */
#define FLOWSIG_CPU_IFMA	BIT(4)
#define FLOWSIG_CPU_NEON	BIT(5)	/* of little-endian arm64 */

/* Those that may be used. */
unsigned int flowsig_cpu_features(void);

/*
 * Around every use of vector registers. The first may refuse, and then the
 * portable code must do. In between nothing may sleep or call the rest of this file,
 * and no more than some tens of microseconds may pass.
 */
#ifdef __KERNEL__
bool flowsig_vector_begin(void);
void flowsig_vector_end(void);
#else
static inline bool flowsig_vector_begin(void)
{
	return true;
}

static inline void flowsig_vector_end(void)
{
}
#endif

#endif
