/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Fixed-width Montgomery arithmetic. A number is an array of limbs, least
 * significant first. R is 2 to the modulus's size in bits. Branches and
 * addresses depend on sizes alone, never on values, the modulus's included.
 */
#ifndef FLOWSIG_CORE_CRYPTO_MONT_H
#define FLOWSIG_CORE_CRYPTO_MONT_H

#include "../base/platform.h"

/* Elsewhere a 128-bit product calls libgcc, which the kernel does not link. */
#if defined(__SIZEOF_INT128__) && (!defined(__KERNEL__) || defined(CONFIG_ARCH_SUPPORTS_INT128))
typedef u64 flowsig_limb_t;
#define flowsig_wide_t		__uint128_t
#define FLOWSIG_LIMB_BITS	64
#else
typedef u32 flowsig_limb_t;
#define flowsig_wide_t		u64
#define FLOWSIG_LIMB_BITS	32
#endif

#define FLOWSIG_LIMB_LEN	(FLOWSIG_LIMB_BITS / 8)
#define FLOWSIG_LIMBS(bits)	((bits) / FLOWSIG_LIMB_BITS)
#define FLOWSIG_MONT_STEP_BITS	512	/* a modulus's size is a multiple of this */
#define FLOWSIG_MONT_MAX_BITS	4096
#define FLOWSIG_MAX_LIMBS	FLOWSIG_LIMBS(FLOWSIG_MONT_MAX_BITS)

struct flowsig_mont {
	flowsig_limb_t modulus[FLOWSIG_MAX_LIMBS];
	flowsig_limb_t inverse;	/* of minus the modulus, in one limb */
	unsigned int limbs;
};

/* A product before its reduction, and room to make it. Whoever passes secrets wipes it. */
struct flowsig_product {
	flowsig_limb_t limb[3 * FLOWSIG_MAX_LIMBS + 2];
};

#define FLOWSIG_MONT_MAX_FACTORS	16

/* Two numbers, each with its own modulus of one size and its own @count factors, at least 1. */
struct flowsig_mont_pair {
	const struct flowsig_mont *mont[2];
	flowsig_limb_t *value[2];
	unsigned int count;
	const flowsig_limb_t *factors[2 * FLOWSIG_MONT_MAX_FACTORS];	/* of each in turn */
};

/* From and to big-endian bytes. */
void flowsig_limbs_read(flowsig_limb_t *out, const u8 *from, unsigned int limbs);
void flowsig_limbs_write(u8 *to, const flowsig_limb_t *a, unsigned int limbs);

void flowsig_limbs_set(flowsig_limb_t *out, flowsig_limb_t value, unsigned int limbs);
bool flowsig_limbs_is(const flowsig_limb_t *a, flowsig_limb_t value, unsigned int limbs);
bool flowsig_limbs_less(const flowsig_limb_t *a, const flowsig_limb_t *b, unsigned int limbs);
/* Multiplies in place, and returns the limb that did not fit. */
flowsig_limb_t flowsig_limbs_scale(flowsig_limb_t *a, flowsig_limb_t factor, unsigned int limbs);

/* Fails unless the big-endian @modulus is odd and has exactly @bits, a supported size. */
bool flowsig_mont_init(struct flowsig_mont *mont, const u8 *modulus, unsigned int bits);

/* Below, numbers are less than the modulus unless stated, and @out may be an input. */

/* R^2, a product with which takes a number into Montgomery form. */
void flowsig_mont_r_squared(const struct flowsig_mont *mont, flowsig_limb_t *out);
void flowsig_mont_sub(const struct flowsig_mont *mont, flowsig_limb_t *out,
		      const flowsig_limb_t *a, const flowsig_limb_t *b);
/* The smaller of @a and the modulus minus @a. */
void flowsig_mont_abs(const struct flowsig_mont *mont, flowsig_limb_t *a,
		      struct flowsig_product *work);

/* @a * @b / R. @b is any number of @b_limbs, which is at most the modulus's. */
void flowsig_mont_mul_short(const struct flowsig_mont *mont, flowsig_limb_t *out,
			    const flowsig_limb_t *a, const flowsig_limb_t *b, unsigned int b_limbs,
			    struct flowsig_product *work);

static inline void flowsig_mont_mul(const struct flowsig_mont *mont, flowsig_limb_t *out,
				    const flowsig_limb_t *a, const flowsig_limb_t *b,
				    struct flowsig_product *work)
{
	flowsig_mont_mul_short(mont, out, a, b, mont->limbs, work);
}

/* In place, @a^2 / R. */
void flowsig_mont_square(const struct flowsig_mont *mont, flowsig_limb_t *a,
			 struct flowsig_product *work);
/* In place, @a^2 * @b / R^2. @b is as above, but with zeros after it up to the modulus's size. */
void flowsig_mont_square_times(const struct flowsig_mont *mont, flowsig_limb_t *a,
			       const flowsig_limb_t *b, unsigned int b_limbs,
			       struct flowsig_product *work);
/* In place, multiplies each value by its factors, dividing by R each time. No factor is a value. */
void flowsig_mont_mul_pair(const struct flowsig_mont_pair *pair, struct flowsig_product *work);

/*
 * Divides @wide by W, which is 2 to the bits in @shift limbs. @wide has @shift
 * more limbs than the modulus, is less than the modulus times W, and is spoilt.
 */
void flowsig_mont_reduce(const struct flowsig_mont *mont, flowsig_limb_t *out,
			 struct flowsig_product *wide, unsigned int shift);

/* Not reduced, so of twice the limbs: @a times the modulus, plus @b. @out is not @a. */
void flowsig_mont_lift(const struct flowsig_mont *mont, flowsig_limb_t *out,
		       const flowsig_limb_t *a, const flowsig_limb_t *b);

/*
 * Multiplies @out by @base if @bit is 1 and leaves it if 0, in the same time.
 * @spare holds one number.
 */
void flowsig_mont_mul_if(const struct flowsig_mont *mont, flowsig_limb_t *out,
			 const flowsig_limb_t *base, flowsig_limb_t bit, flowsig_limb_t *spare,
			 struct flowsig_product *work);

#endif
