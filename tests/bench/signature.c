// SPDX-License-Identifier: GPL-2.0
/* One signature, on a new digest each time so that no table entry stays warm. */
#include "contenders.h"
#include "core/crypto/effs.h"
#include "proto/session/effs_keygen.h"

#define MAX_CALLS	32
#define TURN_NS		(500 * NSEC_PER_USEC)
#define MAX_KEYS	32

struct signature {
	struct contender contender;
	struct flowsig_key *key;
	unsigned int from_level, to_level;
};

struct flowsig_key *effs_key(unsigned int bits, unsigned int levels)
{
	static struct flowsig_key_source pairs[FLOWSIG_EFFS_MAX_BITS / 1024]
					      [FLOWSIG_EFFS_MAX_LEVELS];
	static struct {
		const struct flowsig_key_source *pair;
		unsigned int tuned;
		struct flowsig_key *key;
	} keys[MAX_KEYS];
	struct flowsig_key_source *pair = &pairs[bits / 1024 - 1][levels - 1];
	const char *error = "out of memory";
	size_t i;

	for (i = 0; i < MAX_KEYS && keys[i].key; i++)
		if (keys[i].pair == pair && keys[i].tuned == flowsig_tuned)
			return keys[i].key;
	need(i < MAX_KEYS);
	if ((!pair->public_key && flowsig_effs_keygen(pair, bits, levels)) ||
	    flowsig_effs.import(&keys[i].key, pair, &error))
		errx(2, "cannot make an eFFS key: %s", error);
	keys[i].pair = pair;
	keys[i].tuned = flowsig_tuned;
	return keys[i].key;
}

static struct signature *signature_of(struct contender *contender)
{
	return container_of(contender, struct signature, contender);
}

static void signature_prepare(struct contender *contender)
{
	packets_fill(contender->count, FLOWSIG_HASH_LEN);
}

static void signature_sign(struct contender *contender)
{
	struct flowsig_key *key = signature_of(contender)->key;

	for (struct packet *packet = packets; packet < packets + contender->count; packet++)
		need(!key->ops->sign(key, packet->bytes, packet->bytes + FLOWSIG_HASH_LEN, 0,
				     &scratch.signature));
}

static bool verifies(const struct signature *signature, const u8 *digest)
{
	struct flowsig_key *key = signature->key;
	const u8 *bytes = digest + FLOWSIG_HASH_LEN;

	if (signature->from_level)
		return key->ops->verify_more(key, bytes,
					     key->ops->checked_len(key, signature->from_level),
					     signature->to_level,
					     &scratch.signature) == FLOWSIG_VERIFIED;
	return key->ops->verify(key, digest, bytes, signature->to_level, 0,
				&scratch.signature) == FLOWSIG_VERIFIED;
}

static void signature_verify(struct contender *contender)
{
	for (const struct packet *packet = packets; packet < packets + contender->count; packet++)
		need(verifies(signature_of(contender), packet->bytes));
}

/* Shows that it refuses a wrong digest or signature, and returns the time of a right one. */
static double try_once(struct signature *signature)
{
	struct flowsig_key *key = signature->key;
	u8 *last = packets->bytes + FLOWSIG_HASH_LEN - 1 +
		   key->ops->checked_len(key, signature->to_level);
	double took;

	signature_prepare(&signature->contender);
	lap(1);
	signature_sign(&signature->contender);
	signature_verify(&signature->contender);
	took = lap(1);
	*last ^= 1;
	need(!verifies(signature, packets->bytes));
	*last ^= 1;
	packets->bytes[0] ^= 1;
	need(signature->from_level || !verifies(signature, packets->bytes));
	return took;
}

struct contender *signature_levels_new(struct flowsig_key *key, unsigned int from, unsigned int to)
{
	struct signature *signature = contender_new(sizeof(*signature), &(struct contender){
		.prepare = signature_prepare,
		.run = { signature_sign, signature_verify },
		.count = 1,
		.added_bytes = key->signature_len,
	});
	double took;

	need(key->signature_len <= MAX_SURPLUS);
	signature->key = key;
	signature->from_level = from;
	signature->to_level = to;
	took = try_once(signature);
	signature->contender.count = key->ops == &flowsig_effs ? MAX_CALLS :
				     min_t(double, MAX_CALLS, 1 + TURN_NS / took);
	return &signature->contender;
}
