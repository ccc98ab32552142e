/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The kernel's types and small helpers, for building kmod/core in userspace. */
#ifndef FLOWSIG_BASE_KERNEL_TYPES_H
#define FLOWSIG_BASE_KERNEL_TYPES_H

#include <endian.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/list.h"

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef int64_t s64;

#define U8_MAX		UINT8_MAX
#define U16_MAX		UINT16_MAX
#define U32_MAX		UINT32_MAX
#define U64_MAX		UINT64_MAX
#define NSEC_PER_USEC	1000ULL
#define NSEC_PER_MSEC	1000000ULL
#define NSEC_PER_SEC	1000000000ULL

#define BIT(n)			(1UL << (n))
#define ARRAY_SIZE(a)		(sizeof(a) / sizeof((a)[0]))
#define DIV_ROUND_UP(n, d)	(((n) + (d) - 1) / (d))
#define container_of(ptr, type, member) \
	((type *)((char *)(ptr) - offsetof(type, member)))
#define min_t(type, a, b) ({ type a_ = (a), b_ = (b); a_ < b_ ? a_ : b_; })
#define max_t(type, a, b) ({ type c_ = (a), d_ = (b); c_ > d_ ? c_ : d_; })
#define swap(a, b) ({ typeof(a) was_ = (a); (a) = (b); (b) = was_; })
#define READ_ONCE(x)		__atomic_load_n(&(x), __ATOMIC_ACQUIRE)
#define WRITE_ONCE(x, value)	__atomic_store_n(&(x), value, __ATOMIC_RELAXED)
#define memzero_explicit	explicit_bzero
#define __aligned(bytes)	__attribute__((aligned(bytes)))

#define FLOWSIG_UNALIGNED(order, bits)						\
static inline u##bits get_unaligned_##order##bits(const void *from)		\
{										\
	u##bits value;								\
										\
	memcpy(&value, from, sizeof(value));					\
	return order##bits##toh(value);						\
}										\
										\
static inline void put_unaligned_##order##bits(u##bits value, void *to)		\
{										\
	value = hto##order##bits(value);					\
	memcpy(to, &value, sizeof(value));					\
}

FLOWSIG_UNALIGNED(be, 16)
FLOWSIG_UNALIGNED(be, 32)
FLOWSIG_UNALIGNED(be, 64)
FLOWSIG_UNALIGNED(le, 16)
FLOWSIG_UNALIGNED(le, 32)

static inline u64 div_u64(u64 dividend, u32 divisor)
{
	return dividend / divisor;
}

typedef struct {
	s64 counter;
} atomic64_t;

static inline s64 atomic64_add_return(s64 amount, atomic64_t *v)
{
	return __atomic_add_fetch(&v->counter, amount, __ATOMIC_SEQ_CST);
}

static inline void atomic64_sub(s64 amount, atomic64_t *v)
{
	atomic64_add_return(-amount, v);
}

static inline s64 atomic64_read(const atomic64_t *v)
{
	return __atomic_load_n(&v->counter, __ATOMIC_RELAXED);
}

#endif
