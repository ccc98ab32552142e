// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * eFFS: Feige-Fiat-Shamir signatures with Wong and Lam's speed-ups. A signature
 * is the challenge, y[1], and then x and y for each further level.
 */
#include "../base/wire.h"
#include "arch/sha.h"
#include "effs_key.h"

#define MAX_NUMBER_LEN		(FLOWSIG_EFFS_MAX_BITS / 8)
/* With this many bytes more than n, a reduced r is within 2^-128 of uniform. */
#define NONCE_EXTRA_LEN		16
/* Dividing by this power of two brings such a number below n. */
#define NONCE_SHIFT_BITS	192

struct challenge_input {
	u8 domain;
	u8 key_hash[FLOWSIG_HASH_LEN];
	u8 k;
	u8 levels;
	u8 x[FLOWSIG_EFFS_MAX_LEVELS * MAX_NUMBER_LEN];
};

struct seed_input {
	u8 domain;
	u8 seed[FLOWSIG_EFFS_SEED_LEN];
	u8 fresh[32];
	u8 counter[8];
};

struct nonce_input {
	u8 domain;
	u8 seed[FLOWSIG_HASH_LEN];
	u8 level;
	u8 block;
};

struct verify_work {
	struct flowsig_product product;
	flowsig_limb_t number[FLOWSIG_MAX_LIMBS];
	flowsig_limb_t selected[FLOWSIG_MAX_LIMBS];
	u16 values[FLOWSIG_EFFS_MAX_K];
	struct challenge_input input;
};

/* A number as its residues mod p and mod q. */
struct residues {
	flowsig_limb_t mod[2][FLOWSIG_EFFS_HALF_LIMBS];
};

struct sign_work {
	struct verify_work common;
	struct residues r[FLOWSIG_EFFS_MAX_LEVELS];
	struct flowsig_mont_pair pair;
	struct seed_input seed;
	struct nonce_input nonce;
	struct flowsig_sha_shorts hashes;
	u8 nonce_bytes[MAX_NUMBER_LEN + FLOWSIG_HASH_LEN];
};

_Static_assert(sizeof(struct sign_work) <= sizeof(struct flowsig_signature_scratch),
	       "eFFS outgrew its scratch");
_Static_assert(FLOWSIG_EFFS_MAX_K / 8 <= FLOWSIG_MONT_MAX_FACTORS, "a factor for each byte");

/* Levels count from 0 here. An x lies just before its y. */
static size_t y_offset(const struct flowsig_effs_key *key, unsigned int level)
{
	return key->challenge_len + 2 * level * key->number_len;
}

static unsigned int levels_to_check(const struct flowsig_effs_key *key, unsigned int level)
{
	return level == FLOWSIG_ALL_LEVELS || level > key->levels ? key->levels : level;
}

/* The caller has filled in the x. */
static void hash_challenge(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_effs_key *key,
			   struct challenge_input *input, const u8 digest[FLOWSIG_HASH_LEN])
{
	input->domain = FLOWSIG_DOMAIN_EFFS_CHALLENGE;
	memcpy(input->key_hash, key->hash, FLOWSIG_HASH_LEN);
	input->k = key->k;
	input->levels = key->levels;
	flowsig_hash(out, NULL, input,
		     offsetof(struct challenge_input, x) + key->levels * key->number_len,
		     digest, FLOWSIG_HASH_LEN);
}

/*
 * Multiplies the v[j] that @bits select, a limb's worth at a time, and returns
 * the product's limbs. 128 values below 2^16 cannot outgrow the smallest n.
 */
static unsigned int multiply_selected(const struct flowsig_effs_key *key, const u8 *bits,
				      struct verify_work *work)
{
	unsigned int count = 0, limbs = 1;
	const u16 *v = key->v;

	/* Arithmetic, as a branch on a hash's bits is mispredicted half the time. */
	for (unsigned int i = 0; i < key->k / 8; i++) {
		unsigned int byte = bits[i];

#pragma GCC unroll 8
		for (int bit = 7; bit >= 0; bit--) {
			work->values[count] = *v++;
			count += byte >> bit & 1;
		}
	}
	flowsig_limbs_set(work->selected, 1, key->n.limbs);
	while (count) {
		flowsig_limb_t batch = 1;

		for (unsigned int i = 0; i < key->v_per_limb && count; i++)
			batch *= work->values[--count];
		work->selected[limbs] = flowsig_limbs_scale(work->selected, batch, limbs);
		limbs += !!work->selected[limbs];
	}
	return limbs;
}

/* Writes the x that a level's y implies, unless y is out of range. */
static bool recover_x(u8 *x, const struct flowsig_effs_key *key, const u8 *signature,
		      unsigned int level, struct verify_work *work)
{
	const struct flowsig_mont *n = &key->n;
	flowsig_limb_t *y = work->number, *twice = work->selected;
	unsigned int limbs;

	/* y = 0 or n would fit every challenge, and n - y would be a second signature. */
	flowsig_limbs_read(y, signature + y_offset(key, level), n->limbs);
	memcpy(twice, y, key->number_len);
	if (flowsig_limbs_is(y, 0, n->limbs) || flowsig_limbs_scale(twice, 2, n->limbs) ||
	    !flowsig_limbs_less(twice, n->modulus, n->limbs))
		return false;

	limbs = multiply_selected(key, signature + level * (key->k / 8), work);
	flowsig_mont_square_times(n, y, work->selected, limbs, &work->product);
	flowsig_limbs_write(x, y, n->limbs);
	return true;
}

/*
 * The levels from @from up to @to, of those after the first: each must imply the x that was sent.
 */
static bool check_further(const struct flowsig_effs_key *key, const u8 *signature,
			  unsigned int from, unsigned int to, struct verify_work *work)
{
	size_t len = key->number_len;

	for (unsigned int level = from; level < to; level++)
		if (!recover_x(work->input.x, key, signature, level, work) ||
		    memcmp(work->input.x, signature + y_offset(key, level) - len, len))
			return false;
	return true;
}

static bool check_levels(const struct flowsig_effs_key *key, const u8 digest[FLOWSIG_HASH_LEN],
			 const u8 *signature, unsigned int levels, struct verify_work *work)
{
	size_t len = key->number_len;
	u8 challenge[FLOWSIG_HASH_LEN];

	if (!recover_x(work->input.x, key, signature, 0, work))
		return false;
	for (unsigned int level = 1; level < key->levels; level++)
		memcpy(work->input.x + level * len, signature + y_offset(key, level) - len, len);
	hash_challenge(challenge, key, &work->input, digest);
	return !memcmp(challenge, signature, key->challenge_len) &&
	       check_further(key, signature, 1, levels, work);
}

static enum flowsig_counter effs_verify(struct flowsig_key *base, const u8 digest[FLOWSIG_HASH_LEN],
					const u8 *signature, unsigned int level, u64 now,
					struct flowsig_signature_scratch *scratch)
{
	const struct flowsig_effs_key *key = flowsig_effs_key_of(base);

	if (!check_levels(key, digest, signature, levels_to_check(key, level), (void *)scratch))
		return FLOWSIG_FORGED;
	return FLOWSIG_VERIFIED;
}

/* The challenge covers every x, so only the y of an unchecked level can be changed. */
static size_t effs_checked_len(const struct flowsig_key *base, unsigned int level)
{
	const struct flowsig_effs_key *key = flowsig_effs_key_of(base);
	unsigned int levels = levels_to_check(key, level);

	return levels < key->levels ? y_offset(key, levels) : base->signature_len;
}

static enum flowsig_counter effs_verify_more(const struct flowsig_key *base, const u8 *signature,
					     size_t checked_len, unsigned int level,
					     struct flowsig_signature_scratch *scratch)
{
	const struct flowsig_effs_key *key = flowsig_effs_key_of(base);
	unsigned int from = 1;

	while (y_offset(key, from) < checked_len)
		from++;
	if (!check_further(key, signature, from, levels_to_check(key, level), (void *)scratch))
		return FLOWSIG_FORGED;
	return FLOWSIG_VERIFIED;
}

/*
 * Two signatures with one r give away a product of roots. Should the random
 * source fail, the counter still keeps them apart; should a cloned machine
 * repeat both, the digest does, or else the signatures are the same.
 */
static void seed_nonces(struct flowsig_effs_secret *secret, const u8 digest[FLOWSIG_HASH_LEN],
			struct sign_work *work)
{
	work->seed.domain = FLOWSIG_DOMAIN_EFFS_SEED;
	memcpy(work->seed.seed, secret->seed, sizeof(secret->seed));
	flowsig_random(work->seed.fresh, sizeof(work->seed.fresh));
	put_unaligned_be64(atomic64_add_return(1, &secret->signatures), work->seed.counter);
	work->nonce.domain = FLOWSIG_DOMAIN_EFFS_NONCE;
	flowsig_hash(work->nonce.seed, NULL, &work->seed, sizeof(work->seed), digest,
		     FLOWSIG_HASH_LEN);
}

static void expand_seed(unsigned int blocks, struct sign_work *work)
{
	flowsig_sha_shorts_init(&work->hashes, sizeof(work->nonce));
	for (unsigned int first = 0; first < blocks; first += FLOWSIG_SHA_LANES) {
		unsigned int count = min_t(unsigned int, blocks - first, FLOWSIG_SHA_LANES);

		for (unsigned int i = 0; i < count; i++) {
			memcpy(work->hashes.blocks[i], &work->nonce, sizeof(work->nonce));
			work->hashes.blocks[i][offsetof(struct nonce_input, block)] = first + i;
		}
		flowsig_sha_shorts_hash(&work->hashes, count);
		for (unsigned int i = 0; i < count; i++)
			memcpy(work->nonce_bytes + (first + i) * FLOWSIG_HASH_LEN,
			       flowsig_sha_shorts_digest(&work->hashes, i), FLOWSIG_HASH_LEN);
	}
}

/*
 * Leaves r * 2^(bits / 2) in work->common.number. The reduction divides by a
 * power of two, which leaves r as uniform as it was.
 */
static void draw_r(const struct flowsig_effs_key *key, unsigned int level, struct sign_work *work)
{
	unsigned int shift = FLOWSIG_LIMBS(NONCE_SHIFT_BITS);
	struct flowsig_product *wide = &work->common.product;
	size_t len = key->number_len + NONCE_EXTRA_LEN;

	work->nonce.level = level;
	expand_seed(DIV_ROUND_UP(len, FLOWSIG_HASH_LEN), work);
	flowsig_limbs_set(wide->limb + key->n.limbs, 0, shift);
	flowsig_limbs_read(wide->limb, work->nonce_bytes, len / FLOWSIG_LIMB_LEN);
	flowsig_mont_reduce(&key->n, work->common.number, wide, shift);
}

/* Garner's formula, into work->number. Spoils @a. As q < p, both residues are reduced mod p. */
static void combine(const struct flowsig_effs_secret *secret, struct residues *a,
		    struct verify_work *work)
{
	const struct flowsig_mont *p = &secret->factors[0].mont;

	flowsig_mont_sub(p, a->mod[0], a->mod[0], a->mod[1]);
	flowsig_mont_mul(p, a->mod[0], a->mod[0], secret->q_inverse, &work->product);
	flowsig_mont_lift(&secret->factors[1].mont, work->number, a->mod[0], a->mod[1]);
}

/* From what draw_r() left, each of these divisions by R takes out the power of two. */
static void write_x(u8 *to, const struct flowsig_effs_key *key, struct residues *r,
		    struct verify_work *work)
{
	for (unsigned int i = 0; i < 2; i++) {
		const struct flowsig_mont *mont = &key->secret->factors[i].mont;

		memcpy(work->product.limb, work->number, key->number_len);
		flowsig_mont_reduce(mont, r->mod[i], &work->product, mont->limbs);
	}
	flowsig_mont_square(&key->n, work->number, &work->product);
	flowsig_limbs_write(to, work->number, key->n.limbs);
}

/* Spoils @r. The challenge is public, so it may index the tables. */
static void write_y(u8 *to, const struct flowsig_effs_key *key, struct residues *r,
		    const u8 *bits, struct sign_work *work)
{
	const struct flowsig_effs_factor *factors = key->secret->factors;
	struct flowsig_mont_pair *pair = &work->pair;

	for (unsigned int i = 0; i < 2; i++) {
		pair->mont[i] = &factors[i].mont;
		pair->value[i] = r->mod[i];
	}
	pair->count = key->k / 8;
	for (unsigned int i = 0; i < 2 * pair->count; i++) {
		pair->factors[i] = flowsig_effs_product(&factors[i % 2], i / 2, bits[i / 2]);
		/* Packets have pushed the tables out of the cache. Let the misses overlap. */
		for (size_t at = 0; at < key->number_len / 2; at += FLOWSIG_EFFS_CACHE_LINE)
			__builtin_prefetch((const u8 *)pair->factors[i] + at);
	}
	flowsig_mont_mul_pair(pair, &work->common.product);
	combine(key->secret, r, &work->common);
	flowsig_mont_abs(&key->n, work->common.number, &work->common.product);
	flowsig_limbs_write(to, work->common.number, key->n.limbs);
}

static int effs_sign(struct flowsig_key *base, const u8 digest[FLOWSIG_HASH_LEN], u8 *signature,
		     u64 now, struct flowsig_signature_scratch *scratch)
{
	const struct flowsig_effs_key *key = flowsig_effs_key_of(base);
	struct sign_work *work = (void *)scratch;
	size_t len = key->number_len;
	u8 challenge[FLOWSIG_HASH_LEN];
	bool sound;

	if (!key->secret)
		return -EINVAL;

	seed_nonces(key->secret, digest, work);
	for (unsigned int level = 0; level < key->levels; level++) {
		u8 *x = work->common.input.x + level * len;

		draw_r(key, level, work);
		write_x(x, key, &work->r[level], &work->common);
		if (level)
			memcpy(signature + y_offset(key, level) - len, x, len);
	}
	hash_challenge(challenge, key, &work->common.input, digest);
	memcpy(signature, challenge, key->challenge_len);
	for (unsigned int level = 0; level < key->levels; level++)
		write_y(signature + y_offset(key, level), key, &work->r[level],
			challenge + level * (key->k / 8), work);

	/* A signature that is wrong modulo only one prime would let anyone factor n. */
	sound = check_levels(key, digest, signature, key->levels, &work->common);
	memzero_explicit(work, sizeof(*work));
	if (!sound) {
		memzero_explicit(signature, base->signature_len);
		return -EIO;
	}
	return 0;
}

static int effs_import(struct flowsig_key **key, const struct flowsig_key_source *source,
		       const char **error)
{
	int err = flowsig_effs_import(key, source, error);

	if (!err)
		(*key)->ops = &flowsig_effs;
	return err;
}

const struct flowsig_signature flowsig_effs = {
	.id		= FLOWSIG_SIGNATURE_EFFS,
	.name		= "effs",
	.import		= effs_import,
	.free		= flowsig_effs_free,
	.sign		= effs_sign,
	.checked_len	= effs_checked_len,
	.verify		= effs_verify,
	.verify_more	= effs_verify_more,
};
