// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Checks eFFS keys, and precomputes a signer's tables. */
#include "../base/wire.h"
#include "effs_key.h"

struct import_work {
	struct flowsig_product product;
	flowsig_limb_t r_squared[FLOWSIG_EFFS_HALF_LIMBS];
	flowsig_limb_t root[FLOWSIG_EFFS_HALF_LIMBS];
	flowsig_limb_t a[FLOWSIG_EFFS_HALF_LIMBS];
	flowsig_limb_t b[FLOWSIG_EFFS_HALF_LIMBS];
};

bool flowsig_effs_is_prime(u32 v)
{
	if (!(v & 1))
		return v == 2;
	for (u32 divisor = 3; divisor * divisor <= v; divisor += 2)
		if (v % divisor == 0)
			return false;
	return v > 1;
}

bool flowsig_effs_jacobi_is_one(u32 v, const u8 *n, size_t len)
{
	u32 low = n[len - 1], residue = 0, power = 1;

	if (v == 2)
		return !((low + 1) & 4);	/* n is 1 or 7 mod 8 */
	for (size_t i = 0; i < len; i += 2)
		residue = (residue << 16 | get_unaligned_be16(n + i)) % v;
	/* Euler's criterion gives (n / v), with no branch on n, which may be a secret prime. */
	for (u32 exponent = v / 2; exponent; exponent /= 2) {
		if (exponent & 1)
			power = power * residue % v;
		residue = residue * residue % v;
	}
	/* By reciprocity the two symbols differ only if both numbers are 3 mod 4. */
	return power == (v & low & 2 ? v - 1 : 1);
}

/* This and the other readers return the cause of a refusal, or NULL. */
static const char *read_public(struct flowsig_effs_key *key, const u8 *from, size_t len)
{
	const u8 domain = FLOWSIG_DOMAIN_EFFS_KEY;
	unsigned int bits;
	const u8 *n;

	if (len < FLOWSIG_EFFS_PUBLIC_HEAD)
		return "eFFS public key is cut short";
	bits = get_unaligned_be16(from);
	key->k = from[2];
	key->levels = from[3];
	if (!flowsig_effs_takes_bits(bits))
		return "eFFS modulus size is not 2048, 3072 or 4096";
	if (!key->k || key->k != flowsig_effs_k(key->levels))
		return "eFFS (k, t) is neither (128, 1) nor (80, 2)";
	if (len != flowsig_effs_public_len(bits, key->k))
		return "eFFS public key has the wrong length";
	n = from + FLOWSIG_EFFS_PUBLIC_HEAD;
	if (!flowsig_mont_init(&key->n, n, bits))
		return "eFFS modulus is even or shorter than stated";

	key->number_len = bits / 8;
	for (unsigned int j = 0; j < key->k; j++) {
		key->v[j] = get_unaligned_be16(n + key->number_len + 2 * j);
		if (j && key->v[j] <= key->v[j - 1])
			return "eFFS public values do not increase";
		if (!flowsig_effs_is_prime(key->v[j]))
			return "eFFS public value is not prime";
		if (!flowsig_effs_jacobi_is_one(key->v[j], n, key->number_len))
			return "eFFS public value has a Jacobi symbol other than +1";
	}

	key->v_per_limb = FLOWSIG_LIMB_BITS / (32 - __builtin_clz(key->v[key->k - 1]));
	key->challenge_len = key->k * key->levels / 8;
	key->base.signature_len = key->challenge_len + (2 * key->levels - 1) * key->number_len;
	flowsig_hash(key->hash, NULL, &domain, 1, from, len);
	return NULL;
}

static const char *read_factors(struct flowsig_effs_key *key, const u8 *from,
				struct import_work *work)
{
	struct flowsig_mont *p = &key->secret->factors[0].mont;
	struct flowsig_mont *q = &key->secret->factors[1].mont;
	flowsig_limb_t *q_inverse = key->secret->q_inverse;
	size_t len = key->number_len / 2;

	if (!flowsig_mont_init(p, from, 8 * len) || !flowsig_mont_init(q, from + len, 8 * len) ||
	    !flowsig_limbs_less(q->modulus, p->modulus, p->limbs))
		return "eFFS secret factors are malformed";

	flowsig_limbs_set(work->a, 0, p->limbs);
	flowsig_mont_lift(p, work->product.limb, q->modulus, work->a);
	if (memcmp(work->product.limb, key->n.modulus, key->number_len))
		return "eFFS secret factors do not match the public key";

	flowsig_mont_r_squared(p, work->r_squared);
	flowsig_limbs_read(q_inverse, from + 2 * len, p->limbs);
	flowsig_mont_mul(p, q_inverse, work->r_squared, q_inverse, &work->product);
	flowsig_mont_mul(p, work->a, q_inverse, q->modulus, &work->product);
	if (!flowsig_limbs_is(work->a, 1, p->limbs))
		return "eFFS secret inverse does not match the factors";
	return NULL;
}

static void to_montgomery(const struct flowsig_mont *mont, flowsig_limb_t *out,
			  flowsig_limb_t value, struct import_work *work)
{
	flowsig_mont_mul_short(mont, out, work->r_squared, &value, 1, &work->product);
}

/* For a prime p = 3 mod 4 and a square v, v^((p - 3) / 4) is a root of 1 / v. */
static void derive_root(const struct flowsig_mont *mont, u16 v, struct import_work *work)
{
	to_montgomery(mont, work->root, 1, work);
	to_montgomery(mont, work->a, v, work);
	for (unsigned int i = mont->limbs * FLOWSIG_LIMB_BITS - 1; i >= 2; i--) {
		flowsig_limb_t bit = mont->modulus[i / FLOWSIG_LIMB_BITS] >> i % FLOWSIG_LIMB_BITS;

		flowsig_mont_mul(mont, work->root, work->root, work->root, &work->product);
		flowsig_mont_mul_if(mont, work->root, work->a, bit & 1, work->b, &work->product);
	}
}

static bool root_matches(const struct flowsig_mont *mont, flowsig_limb_t v,
			 struct import_work *work)
{
	flowsig_mont_mul(mont, work->a, work->root, work->root, &work->product);
	flowsig_mont_mul_short(mont, work->a, work->a, &v, 1, &work->product);
	return flowsig_limbs_is(work->a, 1, mont->limbs);
}

/* Enters root @j, given the products of the roots after it in its byte. */
static void add_root(const struct flowsig_effs_factor *factor, unsigned int j,
		     struct import_work *work)
{
	unsigned int byte = j / 8, bit = 0x80 >> j % 8;

	for (unsigned int rest = 0; rest < bit; rest++)
		flowsig_mont_mul(&factor->mont, flowsig_effs_product(factor, byte, bit | rest),
				 flowsig_effs_product(factor, byte, rest), work->root,
				 &work->product);
}

static const char *read_roots(const struct flowsig_effs_key *key,
			      const struct flowsig_effs_factor *factor, const u8 *from,
			      struct import_work *work)
{
	unsigned int stored = flowsig_effs_stored_roots(8 * key->number_len, key->k);
	const struct flowsig_mont *mont = &factor->mont;

	flowsig_mont_r_squared(mont, work->r_squared);
	flowsig_mont_mul(mont, flowsig_effs_product(factor, 0, 0), work->r_squared, work->r_squared,
			 &work->product);
	for (unsigned int byte = 1; byte < key->k / 8; byte++)
		to_montgomery(mont, flowsig_effs_product(factor, byte, 0), 1, work);

	for (unsigned int j = key->k; j--;) {
		if (j < stored) {
			flowsig_limbs_read(work->a, from + j * key->number_len, mont->limbs);
			flowsig_mont_mul(mont, work->root, work->r_squared, work->a,
					 &work->product);
		} else {
			derive_root(mont, key->v[j], work);
		}
		if (!root_matches(mont, key->v[j], work))
			return "eFFS secret root does not match the public key";
		add_root(factor, j, work);
	}
	return NULL;
}

static int import_secret(struct flowsig_effs_key *key, const u8 *from, size_t len,
			 const char **error)
{
	size_t table_limbs = key->k / 8 * 256 * (key->n.limbs / 2);
	size_t size = sizeof(*key->secret) + 2 * table_limbs * FLOWSIG_LIMB_LEN;
	unsigned int bits = 8 * key->number_len;
	struct import_work *work;

	if (!len || from[0] != FLOWSIG_EFFS_SECRET_VERSION) {
		*error = "eFFS secret key has an unknown version";
		return -EINVAL;
	}
	if (len != flowsig_effs_secret_len(bits, key->k)) {
		*error = "eFFS secret key has the wrong length";
		return -EINVAL;
	}
	key->secret = flowsig_key_alloc(size);
	if (!key->secret)
		return -ENOMEM;
	key->secret->size = size;
	work = flowsig_key_alloc(sizeof(*work));
	if (!work)
		return -ENOMEM;

	memcpy(key->secret->seed, from + 1, FLOWSIG_EFFS_SEED_LEN);
	*error = read_factors(key, from + FLOWSIG_EFFS_SECRET_HEAD, work);
	from += flowsig_effs_roots_offset(bits);
	for (unsigned int i = 0; i < 2 && !*error; i++) {
		key->secret->factors[i].products = key->secret->tables + i * (key->n.limbs / 2);
		*error = read_roots(key, &key->secret->factors[i], from + i * (bits / 16), work);
	}
	flowsig_key_free(work, sizeof(*work));
	return *error ? -EINVAL : 0;
}

int flowsig_effs_import(struct flowsig_key **out, const struct flowsig_key_source *source,
			const char **error)
{
	struct flowsig_effs_key *key = flowsig_key_alloc(sizeof(*key));
	const char *cause;
	int err = -EINVAL;

	if (!key)
		return -ENOMEM;
	cause = read_public(key, source->public_key, source->public_len);
	if (cause)
		goto err_free;
	if (source->secret_key) {
		err = import_secret(key, source->secret_key, source->secret_len, &cause);
		if (err)
			goto err_free;
	}
	*out = &key->base;
	return 0;

err_free:
	if (cause)
		*error = cause;
	flowsig_effs_free(&key->base);
	return err;
}

void flowsig_effs_free(struct flowsig_key *base)
{
	struct flowsig_effs_key *key = flowsig_effs_key_of(base);

	if (key->secret)
		flowsig_key_free(key->secret, key->secret->size);
	flowsig_key_free(key, sizeof(*key));
}
