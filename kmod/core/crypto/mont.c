// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "mont.h"
#include "arch/mont_tuned.h"

void flowsig_limbs_read(flowsig_limb_t *out, const u8 *from, unsigned int limbs)
{
	for (; limbs--; from += FLOWSIG_LIMB_LEN)
#if FLOWSIG_LIMB_BITS == 64
		out[limbs] = get_unaligned_be64(from);
#else
		out[limbs] = get_unaligned_be32(from);
#endif
}

void flowsig_limbs_write(u8 *to, const flowsig_limb_t *a, unsigned int limbs)
{
	for (; limbs--; to += FLOWSIG_LIMB_LEN)
#if FLOWSIG_LIMB_BITS == 64
		put_unaligned_be64(a[limbs], to);
#else
		put_unaligned_be32(a[limbs], to);
#endif
}

void flowsig_limbs_set(flowsig_limb_t *out, flowsig_limb_t value, unsigned int limbs)
{
	memset(out, 0, limbs * sizeof(*out));
	out[0] = value;
}

bool flowsig_limbs_is(const flowsig_limb_t *a, flowsig_limb_t value, unsigned int limbs)
{
	flowsig_limb_t difference = a[0] ^ value;

	for (unsigned int i = 1; i < limbs; i++)
		difference |= a[i];
	return !difference;
}

static flowsig_limb_t high_limb(flowsig_wide_t wide)
{
	return wide >> FLOWSIG_LIMB_BITS;
}

/* All ones for 1, and zero for 0. The asm stops the compiler turning its uses into branches. */
static flowsig_limb_t mask_of(flowsig_limb_t bit)
{
	flowsig_limb_t mask = -bit;

	asm("" : "+r" (mask));
	return mask;
}

static void copy_if(flowsig_limb_t *out, const flowsig_limb_t *a, flowsig_limb_t bit,
		    unsigned int limbs)
{
	flowsig_limb_t mask = mask_of(bit);

	for (unsigned int i = 0; i < limbs; i++)
		out[i] ^= (out[i] ^ a[i]) & mask;
}

static flowsig_limb_t borrow_of(const flowsig_limb_t *a, const flowsig_limb_t *b,
				unsigned int limbs)
{
	flowsig_limb_t borrow = 0;

	for (unsigned int i = 0; i < limbs; i++)
		borrow = high_limb((flowsig_wide_t)a[i] - b[i] - borrow) & 1;
	return borrow;
}

bool flowsig_limbs_less(const flowsig_limb_t *a, const flowsig_limb_t *b, unsigned int limbs)
{
	return borrow_of(a, b, limbs);
}

/* Returns the borrow. */
static flowsig_limb_t subtract(flowsig_limb_t *out, const flowsig_limb_t *a,
			       const flowsig_limb_t *b, unsigned int limbs)
{
	flowsig_limb_t borrow = 0;

	for (unsigned int i = 0; i < limbs; i++) {
		flowsig_wide_t difference = (flowsig_wide_t)a[i] - b[i] - borrow;

		out[i] = difference;
		borrow = high_limb(difference) & 1;
	}
	return borrow;
}

flowsig_limb_t flowsig_limbs_scale(flowsig_limb_t *a, flowsig_limb_t factor, unsigned int limbs)
{
	flowsig_limb_t carry = 0;

	for (unsigned int i = 0; i < limbs; i++) {
		flowsig_wide_t product = (flowsig_wide_t)a[i] * factor + carry;

		a[i] = product;
		carry = high_limb(product);
	}
	return carry;
}

/* Adds @a times @factor to @sum, and returns the limb that did not fit. */
static inline flowsig_limb_t add_row(const struct flowsig_mont *mont, flowsig_limb_t *sum,
				     const flowsig_limb_t *a, flowsig_limb_t factor)
{
	unsigned int limbs = mont->limbs;
	flowsig_limb_t carry = 0;

	for (unsigned int i = 0; i < limbs; i++) {
		flowsig_wide_t product = (flowsig_wide_t)a[i] * factor + sum[i] + carry;

		sum[i] = product;
		carry = high_limb(product);
	}
	return carry;
}

/* Adds @a times @b to @sum, which has the modulus's size but is zero from limb @b_limbs on. */
static void multiply(const struct flowsig_mont *mont, flowsig_limb_t *sum, const flowsig_limb_t *a,
		     const flowsig_limb_t *b, unsigned int b_limbs)
{
	if (flowsig_mont_uses(FLOWSIG_MONT_ADX)) {
		flowsig_mont_adx_multiply(sum, a, mont->limbs, b, b_limbs);
		return;
	}
	for (unsigned int i = 0; i < b_limbs; i++)
		sum[mont->limbs + i] = add_row(mont, sum + i, a, b[i]);
}

bool flowsig_mont_init(struct flowsig_mont *mont, const u8 *modulus, unsigned int bits)
{
	flowsig_limb_t inverse;

	if (!bits || bits % FLOWSIG_MONT_STEP_BITS || bits > FLOWSIG_MONT_MAX_BITS)
		return false;
	if (!(modulus[0] & 0x80) || !(modulus[bits / 8 - 1] & 1))
		return false;
	mont->limbs = FLOWSIG_LIMBS(bits);
	flowsig_limbs_read(mont->modulus, modulus, mont->limbs);

	/* An odd number is its own inverse to three bits, and each Newton step doubles them. */
	inverse = mont->modulus[0];
	for (unsigned int good = 3; good < FLOWSIG_LIMB_BITS; good *= 2)
		inverse *= 2 - mont->modulus[0] * inverse;
	mont->inverse = -inverse;
	return true;
}

void flowsig_mont_r_squared(const struct flowsig_mont *mont, flowsig_limb_t *out)
{
	unsigned int limbs = mont->limbs;

	/* The modulus has its top bit set, so R minus the modulus is already reduced. */
	flowsig_limbs_set(out, 0, limbs);
	subtract(out, out, mont->modulus, limbs);
	for (unsigned int i = 0; i < limbs * FLOWSIG_LIMB_BITS; i++) {
		flowsig_limb_t carry = flowsig_limbs_scale(out, 2, limbs);

		carry -= subtract(out, out, mont->modulus, limbs);
		add_row(mont, out, mont->modulus, carry & 1);
	}
}

void flowsig_mont_sub(const struct flowsig_mont *mont, flowsig_limb_t *out,
		      const flowsig_limb_t *a, const flowsig_limb_t *b)
{
	add_row(mont, out, mont->modulus, subtract(out, a, b, mont->limbs));
}

void flowsig_mont_abs(const struct flowsig_mont *mont, flowsig_limb_t *a,
		      struct flowsig_product *work)
{
	subtract(work->limb, mont->modulus, a, mont->limbs);
	copy_if(a, work->limb, borrow_of(work->limb, a, mont->limbs), mont->limbs);
}

void flowsig_mont_reduce(const struct flowsig_mont *mont, flowsig_limb_t *out,
			 struct flowsig_product *wide, unsigned int shift)
{
	flowsig_limb_t *rest = wide->limb, top = 0;
	unsigned int limbs = mont->limbs;

	/* Each step adds the multiple of the modulus that clears the lowest block or limb. */
	while (flowsig_mont_uses(FLOWSIG_MONT_ADX) && shift >= FLOWSIG_ADX_BLOCK) {
		top = flowsig_mont_adx_clear_block(rest, mont->modulus, limbs, mont->inverse, top);
		shift -= FLOWSIG_ADX_BLOCK;
		rest += FLOWSIG_ADX_BLOCK;
	}
	for (; shift; shift--, rest++) {
		flowsig_wide_t sum = add_row(mont, rest, mont->modulus, rest[0] * mont->inverse);

		sum = sum + rest[limbs] + top;
		rest[limbs] = sum;
		top = high_limb(sum);
	}
	/* What is left is below twice the modulus. */
	if (flowsig_mont_uses(FLOWSIG_MONT_ADX))
		flowsig_mont_adx_settle(out, rest, mont->modulus, limbs, top);
	else
		copy_if(out, rest, subtract(out, rest, mont->modulus, limbs) & ~top, limbs);
}

void flowsig_mont_mul_short(const struct flowsig_mont *mont, flowsig_limb_t *out,
			    const flowsig_limb_t *a, const flowsig_limb_t *b, unsigned int b_limbs,
			    struct flowsig_product *work)
{
	unsigned int limbs = mont->limbs;

	memset(work->limb, 0, 2 * limbs * sizeof(*out));
	multiply(mont, work->limb, a, b, b_limbs);
	flowsig_mont_reduce(mont, out, work, limbs);
}

void flowsig_mont_square(const struct flowsig_mont *mont, flowsig_limb_t *a,
			 struct flowsig_product *work)
{
	const flowsig_limb_t *factor = a;

	if (flowsig_mont_uses(FLOWSIG_MONT_IFMA) &&
	    flowsig_mont_ifma_chain(mont, a, &factor, 1, work))
		return;
	if (flowsig_mont_uses(FLOWSIG_MONT_ADX)) {
		flowsig_mont_adx_square(work, a, mont->limbs);
		flowsig_mont_reduce(mont, a, work, mont->limbs);
	} else {
		flowsig_mont_mul(mont, a, a, a, work);
	}
}

void flowsig_mont_square_times(const struct flowsig_mont *mont, flowsig_limb_t *a,
			       const flowsig_limb_t *b, unsigned int b_limbs,
			       struct flowsig_product *work)
{
	const flowsig_limb_t *factors[] = { a, b };

	if (flowsig_mont_uses(FLOWSIG_MONT_IFMA) &&
	    flowsig_mont_ifma_chain(mont, a, factors, ARRAY_SIZE(factors), work))
		return;
	flowsig_mont_square(mont, a, work);
	flowsig_mont_mul_short(mont, a, a, b, b_limbs, work);
}

void flowsig_mont_mul_pair(const struct flowsig_mont_pair *pair, struct flowsig_product *work)
{
	if (flowsig_mont_uses(FLOWSIG_MONT_IFMA) && flowsig_mont_ifma_pair(pair, work))
		return;
	for (unsigned int i = 0; i < 2 * pair->count; i++)
		flowsig_mont_mul(pair->mont[i % 2], pair->value[i % 2], pair->value[i % 2],
				 pair->factors[i], work);
}

void flowsig_mont_lift(const struct flowsig_mont *mont, flowsig_limb_t *out,
		       const flowsig_limb_t *a, const flowsig_limb_t *b)
{
	memmove(out, b, mont->limbs * sizeof(*out));
	multiply(mont, out, mont->modulus, a, mont->limbs);
}

void flowsig_mont_mul_if(const struct flowsig_mont *mont, flowsig_limb_t *out,
			 const flowsig_limb_t *base, flowsig_limb_t bit, flowsig_limb_t *spare,
			 struct flowsig_product *work)
{
	flowsig_mont_mul(mont, spare, out, base, work);
	copy_if(out, spare, bit, mont->limbs);
}
