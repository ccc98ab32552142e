// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * A Cauchy code over GF(256): share x is the sum of data share y over x + y.
 * Every square part of that matrix has an inverse in closed form, so decoding
 * needs no matrix in memory.
 */
#include "arch/gf.h"
#include "erasure.h"

/* Each missing share needs a spare, so there are at most half of either. */
#define MAX_MISSING (FLOWSIG_MAX_SHARES / 2)

struct gaps {
	unsigned int count;
	u8 missing[MAX_MISSING];
	u8 spares[MAX_MISSING];
};

static u8 *share(const struct flowsig_erasure *code, unsigned int index)
{
	return code->shares + index * code->share_len;
}

static void sum_into(const struct flowsig_erasure *code, unsigned int index,
		     const struct flowsig_gf_term *terms, unsigned int count)
{
	flowsig_gf_sum(share(code, index), code->shares, code->share_len, terms, count);
}

void flowsig_erasure_encode(const struct flowsig_erasure *code)
{
	struct flowsig_gf_term terms[FLOWSIG_MAX_SHARES];

	for (unsigned int x = code->needed; x < code->total; x++) {
		for (unsigned int y = 0; y < code->needed; y++)
			terms[y] = (struct flowsig_gf_term){ y, flowsig_gf_inverse(x ^ y) };
		sum_into(code, x, terms, code->needed);
	}
}

static bool find_gaps(struct gaps *gaps, const struct flowsig_erasure *code, const bool *present)
{
	unsigned int spare = code->needed;

	gaps->count = 0;
	for (unsigned int y = 0; y < code->needed; y++) {
		if (present[y])
			continue;
		while (spare < code->total && !present[spare])
			spare++;
		if (spare == code->total)
			return false;
		gaps->missing[gaps->count] = y;
		gaps->spares[gaps->count++] = spare++;
	}
	return true;
}

/* The product of @own + each of @others, over that of @own + each of its @peers. */
static u8 weight(u8 own, const u8 *peers, const u8 *others, unsigned int count)
{
	u8 above = 1, below = 1;

	for (unsigned int i = 0; i < count; i++) {
		above = flowsig_gf_multiply(own ^ others[i], above);
		if (peers[i] != own)
			below = flowsig_gf_multiply(own ^ peers[i], below);
	}
	return flowsig_gf_multiply(above, flowsig_gf_inverse(below));
}

bool flowsig_erasure_decode(const struct flowsig_erasure *code, const bool *present)
{
	struct flowsig_gf_term terms[FLOWSIG_MAX_SHARES];
	struct gaps gaps;

	if (!find_gaps(&gaps, code, present))
		return false;

	/* Each gap takes a spare, less the known data's part in it, times the spare's weight. */
	for (unsigned int i = 0; i < gaps.count; i++) {
		u8 spare = gaps.spares[i],
		   own = weight(spare, gaps.spares, gaps.missing, gaps.count);
		unsigned int count = 0;

		terms[count++] = (struct flowsig_gf_term){ spare, own };
		for (unsigned int y = 0; y < code->needed; y++)
			if (present[y])
				terms[count++] = (struct flowsig_gf_term){
					y, flowsig_gf_multiply(own, flowsig_gf_inverse(spare ^ y))
				};
		sum_into(code, gaps.missing[i], terms, count);
	}
	/* The data follows from those. It goes where the spares were, and then to its place. */
	for (unsigned int j = 0; j < gaps.count; j++) {
		u8 gap = gaps.missing[j], own = weight(gap, gaps.missing, gaps.spares, gaps.count);

		for (unsigned int i = 0; i < gaps.count; i++)
			terms[i] = (struct flowsig_gf_term){
				gaps.missing[i],
				flowsig_gf_multiply(own, flowsig_gf_inverse(gaps.spares[i] ^ gap))
			};
		sum_into(code, gaps.spares[j], terms, gaps.count);
	}
	for (unsigned int j = 0; j < gaps.count; j++)
		memcpy(share(code, gaps.missing[j]), share(code, gaps.spares[j]), code->share_len);
	return true;
}
