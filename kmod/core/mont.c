// SPDX-License-Identifier: GPL-2.0
#include "mont.h"
#include "arch/mont_adx.h"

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

#ifdef FLOWSIG_MONT_TUNED
	if (mont->tuned)
		return flowsig_tuned_add_row(sum, a, factor, limbs);
#endif
	for (unsigned int i = 0; i < limbs; i++) {
		flowsig_wide_t product = (flowsig_wide_t)a[i] * factor + sum[i] + carry;

		sum[i] = product;
		carry = high_limb(product);
	}
	return carry;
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
#ifdef FLOWSIG_MONT_TUNED
	mont->tuned = flowsig_tuned_is_on(FLOWSIG_MONT_ADX);
#else
	mont->tuned = false;
#endif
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

	/* Each step adds the multiple of the modulus that clears the lowest limb. */
	for (; shift--; rest++) {
		flowsig_wide_t sum = add_row(mont, rest, mont->modulus, rest[0] * mont->inverse);

		sum = sum + rest[limbs] + top;
		rest[limbs] = sum;
		top = high_limb(sum);
	}
	/* What is left is below twice the modulus. */
	copy_if(out, rest, subtract(out, rest, mont->modulus, limbs) & ~top, limbs);
}

void flowsig_mont_mul_short(const struct flowsig_mont *mont, flowsig_limb_t *out,
			    const flowsig_limb_t *a, const flowsig_limb_t *b, unsigned int b_limbs,
			    struct flowsig_product *work)
{
	unsigned int limbs = mont->limbs;

	memset(work->limb, 0, 2 * limbs * sizeof(*out));
	for (unsigned int i = 0; i < b_limbs; i++)
		work->limb[limbs + i] = add_row(mont, work->limb + i, a, b[i]);
	flowsig_mont_reduce(mont, out, work, limbs);
}

void flowsig_mont_lift(const struct flowsig_mont *mont, flowsig_limb_t *out,
		       const flowsig_limb_t *a, const flowsig_limb_t *b)
{
	memmove(out, b, mont->limbs * sizeof(*out));
	for (unsigned int i = 0; i < mont->limbs; i++)
		out[mont->limbs + i] = add_row(mont, out + i, mont->modulus, a[i]);
}

void flowsig_mont_mul_if(const struct flowsig_mont *mont, flowsig_limb_t *out,
			 const flowsig_limb_t *base, flowsig_limb_t bit, flowsig_limb_t *spare,
			 struct flowsig_product *work)
{
	flowsig_mont_mul(mont, spare, out, base, work);
	copy_if(out, spare, bit, mont->limbs);
}

struct selftest {
	struct flowsig_mont mont;
	struct flowsig_product work;
	u8 modulus[FLOWSIG_MONT_MAX_BITS / 8];
	flowsig_limb_t portable[FLOWSIG_MAX_LIMBS];
	flowsig_limb_t chosen[FLOWSIG_MAX_LIMBS];
};

/* Squares a number a few times on each path. All ones make every carry as long as it can be. */
static bool paths_agree(struct selftest *test, unsigned int bits, bool all_ones)
{
	struct flowsig_mont *mont = &test->mont;
	size_t len = bits / 8;

	memset(test->modulus, 0xff, len);
	if (!all_ones)
		flowsig_random(test->modulus + 1, len - 2);
	if (!flowsig_mont_init(mont, test->modulus, bits))
		return false;
	memcpy(test->chosen, mont->modulus, len);
	test->chosen[0] -= 2;
	memcpy(test->portable, test->chosen, len);

	for (unsigned int i = 0; i < 4; i++)
		flowsig_mont_mul(mont, test->chosen, test->chosen, test->chosen, &test->work);
	mont->tuned = false;
	for (unsigned int i = 0; i < 4; i++)
		flowsig_mont_mul(mont, test->portable, test->portable, test->portable, &test->work);
	return !memcmp(test->chosen, test->portable, len);
}

int flowsig_mont_adx_selftest(enum flowsig_tuned path)
{
	struct selftest *test = flowsig_key_alloc(sizeof(*test));
	unsigned int bits = FLOWSIG_MONT_STEP_BITS;
	bool good = true;

	if (!test)
		return -ENOMEM;
	flowsig_tuned = BIT(path);
	for (; good && bits <= FLOWSIG_MONT_MAX_BITS; bits += FLOWSIG_MONT_STEP_BITS)
		good = paths_agree(test, bits, true) && paths_agree(test, bits, false);
	flowsig_key_free(test, sizeof(*test));
	return good ? 0 : -EIO;
}
