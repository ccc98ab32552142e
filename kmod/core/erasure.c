// SPDX-License-Identifier: GPL-2.0
/*
 * A Cauchy code over GF(256): share x is the sum of data share y over x + y.
 * Every square part of that matrix has an inverse in closed form, so decoding
 * needs no matrix in memory. Shares are public, so table lookups are fine.
 */
#include "erasure.h"

#define POLYNOMIAL 0x11d

static u8 twice(u8 a)
{
	return a << 1 ^ (a & 0x80 ? POLYNOMIAL & 0xff : 0);
}

static u8 multiply(u8 a, u8 b)
{
	u8 product = 0;

	for (; b; b >>= 1, a = twice(a))
		if (b & 1)
			product ^= a;
	return product;
}

/* Two generates the field, so its powers in one direction are the inverses of the other's. */
static void inverses_init(u8 inverse[256])
{
	u8 up = 1, down = 1;

	inverse[0] = 0;
	do {
		inverse[up] = down;
		up = twice(up);
		down = down & 1 ? (down ^ POLYNOMIAL) >> 1 : down >> 1;
	} while (up != 1);
}

static u8 *share(const struct flowsig_erasure *code, unsigned int index)
{
	return code->shares + index * code->share_len;
}

static void add_multiple(const struct flowsig_erasure *code, unsigned int to, unsigned int from,
			 u8 factor)
{
	const u8 *source = share(code, from);
	u8 *sum = share(code, to);
	u8 low[16], high[16];

	low[0] = 0;
	high[0] = 0;
	for (unsigned int bit = 1, f = factor, g = multiply(factor, 16); bit < 16;
	     bit *= 2, f = twice(f), g = twice(g)) {
		for (unsigned int i = 0; i < bit; i++) {
			low[bit + i] = low[i] ^ f;
			high[bit + i] = high[i] ^ g;
		}
	}
	for (size_t i = 0; i < code->share_len; i++)
		sum[i] ^= low[source[i] & 15] ^ high[source[i] >> 4];
}

void flowsig_erasure_encode(const struct flowsig_erasure *code)
{
	u8 inverse[256];

	inverses_init(inverse);
	for (unsigned int x = code->needed; x < code->total; x++) {
		memset(share(code, x), 0, code->share_len);
		for (unsigned int y = 0; y < code->needed; y++)
			add_multiple(code, x, y, inverse[x ^ y]);
	}
}

/* The product of @own + each of @others, over that of @own + each of its @peers. */
static u8 weight(u8 own, const u8 *peers, const u8 *others, unsigned int count,
		 const u8 inverse[256])
{
	u8 above = 1, below = 1;

	for (unsigned int i = 0; i < count; i++) {
		above = multiply(above, own ^ others[i]);
		if (peers[i] != own)
			below = multiply(below, own ^ peers[i]);
	}
	return multiply(above, inverse[below]);
}

bool flowsig_erasure_decode(const struct flowsig_erasure *code, const bool *present)
{
	/* Each missing share needs a spare, so there are at most half of either. */
	u8 missing[FLOWSIG_MAX_SHARES / 2], spares[FLOWSIG_MAX_SHARES / 2];
	u8 spare_weights[FLOWSIG_MAX_SHARES / 2], inverse[256];
	unsigned int count = 0, spare = code->needed;

	for (unsigned int y = 0; y < code->needed; y++) {
		if (present[y])
			continue;
		while (spare < code->total && !present[spare])
			spare++;
		if (spare == code->total)
			return false;
		missing[count] = y;
		spares[count++] = spare++;
	}

	inverses_init(inverse);
	for (unsigned int i = 0; i < count; i++) {
		for (unsigned int y = 0; y < code->needed; y++)
			if (present[y])
				add_multiple(code, spares[i], y, inverse[spares[i] ^ y]);
		spare_weights[i] = weight(spares[i], spares, missing, count, inverse);
	}
	for (unsigned int j = 0; j < count; j++) {
		u8 own = weight(missing[j], missing, spares, count, inverse);

		memset(share(code, missing[j]), 0, code->share_len);
		for (unsigned int i = 0; i < count; i++)
			add_multiple(code, missing[j], spares[i],
				     multiply(multiply(own, spare_weights[i]),
					      inverse[spares[i] ^ missing[j]]));
	}
	return true;
}
