// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Verifying TV-HORS. The verifier keeps the newest value that it has seen of
 * every chain, and the recent salts. Whatever hashes to one of those is genuine
 * however it came, so it is kept even if the rest of its packet fails.
 */
#include "hors_key.h"

/* Longer walks are for catching up after a gap. A failed one bars others for a while. */
#define SHORT_SALT_WALK		(sizeof(struct flowsig_signature_scratch) / sizeof(salt_t))
#define BAR_PER_HASH		(2 * NSEC_PER_USEC)

typedef u8 salt_t[FLOWSIG_HORS_SALT_LEN];

struct chain {
	u32 epoch;
	u8 value[FLOWSIG_HORS_VALUE_LEN];
};

struct lane {
	/* The last signature accepted, which may come again by another interface. */
	u8 digest[FLOWSIG_HASH_LEN];
	u8 signature[FLOWSIG_HORS_SIGNATURE_LEN];
	struct chain chains[FLOWSIG_HORS_CHAINS];
};

struct verifier {
	struct flowsig_hors_key key;
	u32 floor;		/* the newest checkpoint's last epoch; 0 before the first */
	u32 oldest_salt;
	u32 newest_salt;
	u32 history;		/* entries in @salts, a power of two */
	u64 barred_at;
	u64 barred_for;
	salt_t *salts;
	struct lane lanes[];
};

static struct verifier *verifier_of(const struct flowsig_key *key)
{
	return container_of(key, struct verifier, key.base);
}

size_t flowsig_hors_verifier_size(const struct flowsig_hors_params *params)
{
	return sizeof(struct verifier) + params->lanes * sizeof(struct lane) +
	       flowsig_hors_history(params) * sizeof(salt_t);
}

void flowsig_hors_verifier_init(struct flowsig_hors_key *key)
{
	struct verifier *verifier = container_of(key, struct verifier, key);

	verifier->history = flowsig_hors_history(&key->params);
	verifier->salts = (void *)(verifier->lanes + key->params.lanes);
}

bool flowsig_hors_verifier_is_ready(const struct flowsig_key *key)
{
	return verifier_of(key)->floor;
}

static u8 *salt_of(const struct verifier *verifier, u32 epoch)
{
	return verifier->salts[epoch & (verifier->history - 1)];
}

/* Hashes @salt down to the newest one known. If @found is not NULL, it gets those in between. */
static bool salt_leads_home(const struct verifier *verifier, u32 epoch, const u8 *salt,
			    salt_t *found, u32 mask)
{
	salt_t walk;

	memcpy(walk, salt, sizeof(walk));
	for (; epoch > verifier->newest_salt; epoch--) {
		if (found)
			memcpy(found[epoch & mask], walk, sizeof(walk));
		flowsig_hors_step_salt(walk, &verifier->key.params, epoch);
	}
	return !memcmp(walk, salt_of(verifier, epoch), sizeof(walk));
}

/* Nothing is written to the history until the whole walk has held. */
static enum flowsig_counter learn_salt(struct verifier *verifier, u32 epoch, const u8 *salt,
				       u64 now, struct flowsig_signature_scratch *scratch)
{
	u32 steps = epoch - verifier->newest_salt;
	salt_t *found = (void *)scratch;

	if (epoch < verifier->oldest_salt)
		return FLOWSIG_STALE;
	if (epoch <= verifier->newest_salt)
		return memcmp(salt, salt_of(verifier, epoch), sizeof(salt_t)) ? FLOWSIG_FORGED :
										FLOWSIG_VERIFIED;
	if (steps <= SHORT_SALT_WALK) {
		if (!salt_leads_home(verifier, epoch, salt, found, SHORT_SALT_WALK - 1))
			return FLOWSIG_FORGED;
		for (u32 at = verifier->newest_salt + 1; at <= epoch; at++)
			memcpy(salt_of(verifier, at), found[at % SHORT_SALT_WALK], sizeof(salt_t));
	} else {
		if (steps >= verifier->history || now - verifier->barred_at < verifier->barred_for)
			return FLOWSIG_PENDING;
		if (!salt_leads_home(verifier, epoch, salt, NULL, 0)) {
			verifier->barred_at = now;
			verifier->barred_for = (u64)steps * BAR_PER_HASH;
			return FLOWSIG_FORGED;
		}
		salt_leads_home(verifier, epoch, salt, verifier->salts, verifier->history - 1);
	}
	verifier->newest_salt = epoch;
	if (epoch - verifier->oldest_salt >= verifier->history)
		verifier->oldest_salt = epoch - verifier->history + 1;
	return FLOWSIG_VERIFIED;
}

/* A chain that a signature names, and the value that it claims. */
struct pick {
	struct chain *chain;
	const u8 *value;
};

/* The stalest first. */
static void sort_picks(struct pick picks[FLOWSIG_HORS_PICKS], struct lane *lane,
		       const u8 chains[FLOWSIG_HORS_PICKS], const u8 *values)
{
	u32 keys[FLOWSIG_HORS_PICKS];

	for (unsigned int i = 0; i < FLOWSIG_HORS_PICKS; i++)
		keys[i] = (lane->chains[chains[i]].epoch + 1) * FLOWSIG_HORS_PICKS - 1 - i;
	/* Counting leaves the CPU no branch to guess. */
	for (unsigned int i = 0; i < FLOWSIG_HORS_PICKS; i++) {
		unsigned int rank = 0;

		for (unsigned int other = 0; other < FLOWSIG_HORS_PICKS; other++)
			rank += keys[other] < keys[i];
		picks[rank].chain = &lane->chains[chains[i]];
		picks[rank].value = values + i * FLOWSIG_HORS_VALUE_LEN;
	}
}

/* If not, only a checkpoint can mend that. */
static bool is_within_walk(const struct verifier *verifier, const struct chain *chain, u32 epoch)
{
	u32 lanes = verifier->key.params.lanes;

	return epoch - chain->epoch <= FLOWSIG_HORS_MAX_WALK * lanes &&
	       chain->epoch + lanes >= verifier->oldest_salt;
}

/* Walks @count sorted picks down side by side, and stops at the step where one fails. */
static bool learn_together(const struct verifier *verifier, const struct lane *lane, u32 epoch,
			   const struct pick *picks, unsigned int count,
			   struct flowsig_sha_shorts *walk)
{
	bool held = true;

	for (unsigned int i = 0; i < count; i++)
		flowsig_hors_walk_set(walk, i, picks[i].chain - lane->chains, picks[i].value);
	for (u32 at = epoch; ; at -= verifier->key.params.lanes) {
		for (; count && picks[count - 1].chain->epoch >= at; count--) {
			struct chain *chain = picks[count - 1].chain;

			if (memcmp(flowsig_hors_walk_value(walk, count - 1), chain->value,
				   sizeof(chain->value))) {
				held = false;
				continue;
			}
			chain->epoch = epoch;
			memcpy(chain->value, picks[count - 1].value, sizeof(chain->value));
		}
		if (!count || !held)
			return held;
		flowsig_hors_walk_step(walk, count, at, salt_of(verifier, at));
	}
}

/*
 * The freshest chain goes first and alone, since it exposes a bad packet for the fewest
 * hashes. A value that was known already proves nothing, so the others go together only
 * after a new one has held, which each genuine value can do once.
 */
static enum flowsig_counter learn_values(struct verifier *verifier, struct lane *lane, u32 epoch,
					 const u8 chains[FLOWSIG_HORS_PICKS], const u8 *values,
					 struct flowsig_signature_scratch *scratch)
{
	unsigned int too_far = 0, left = FLOWSIG_HORS_PICKS;
	struct flowsig_sha_shorts *walk = (void *)scratch;
	struct pick picks[FLOWSIG_HORS_PICKS];
	bool proven = false;

	_Static_assert(sizeof(*walk) <= sizeof(*scratch), "a walk fits the scratch");
	_Static_assert(FLOWSIG_HORS_PICKS <= FLOWSIG_SHA_LANES, "a walk has a place for each pick");
	sort_picks(picks, lane, chains, values);
	if (picks[left - 1].chain->epoch > epoch)
		return FLOWSIG_STALE;
	while (too_far < left && !is_within_walk(verifier, picks[too_far].chain, epoch))
		too_far++;

	flowsig_hors_walk_start(walk, &verifier->key.params);
	while (left > too_far) {
		unsigned int first = proven ? too_far : left - 1;

		proven = picks[first].chain->epoch < epoch;
		if (!learn_together(verifier, lane, epoch, picks + first, left - first, walk))
			return FLOWSIG_FORGED;
		left = first;
	}
	return too_far ? FLOWSIG_PENDING : FLOWSIG_VERIFIED;
}

enum flowsig_counter flowsig_hors_verify(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN],
					 const u8 *signature, unsigned int level, u64 now,
					 struct flowsig_signature_scratch *scratch)
{
	struct verifier *verifier = verifier_of(key);
	const struct flowsig_hors_params *params = &verifier->key.params;
	u32 epoch = get_unaligned_be32(signature), latest = flowsig_hors_epoch_at(params, now);
	u8 chains[FLOWSIG_HORS_PICKS];
	enum flowsig_counter verdict;
	struct lane *lane;

	if (verifier->key.signs || epoch < params->lanes || epoch >= params->epochs)
		return FLOWSIG_FORGED;
	/* Once its lane's next epoch may have begun, anyone can know this one's values. */
	if (epoch > latest || latest >= epoch + params->lanes)
		return FLOWSIG_STALE;
	if (!verifier->floor)
		return FLOWSIG_PENDING;
	/* Those of a checkpoint are public too. */
	if (epoch <= verifier->floor)
		return FLOWSIG_STALE;

	lane = &verifier->lanes[epoch % params->lanes];
	if (epoch < get_unaligned_be32(lane->signature))
		return FLOWSIG_STALE;
	if (epoch == get_unaligned_be32(lane->signature))
		return memcmp(digest, lane->digest, sizeof(lane->digest)) ||
		       memcmp(signature, lane->signature, sizeof(lane->signature)) ?
		       FLOWSIG_FORGED : FLOWSIG_VERIFIED;

	verdict = learn_salt(verifier, epoch, signature + 4, now, scratch);
	if (verdict != FLOWSIG_VERIFIED)
		return verdict;
	flowsig_hors_pick(chains, params, signature, digest);
	verdict = learn_values(verifier, lane, epoch, chains, signature + FLOWSIG_HORS_HEAD_LEN,
			       scratch);
	if (verdict != FLOWSIG_VERIFIED)
		return verdict;
	memcpy(lane->digest, digest, sizeof(lane->digest));
	memcpy(lane->signature, signature, sizeof(lane->signature));
	return FLOWSIG_VERIFIED;
}

bool flowsig_hors_take_beacon(struct flowsig_key *key, const u8 *beacon, size_t len, bool listed,
			      u64 now, struct flowsig_signature_scratch *scratch)
{
	struct verifier *verifier = verifier_of(key);
	u32 epoch;

	if (len != FLOWSIG_HORS_HEAD_LEN || verifier->key.signs || !verifier->floor)
		return false;
	epoch = get_unaligned_be32(beacon);
	if (listed)
		verifier->barred_for = 0;
	return epoch <= flowsig_hors_epoch_at(&verifier->key.params, now) &&
	       learn_salt(verifier, epoch, beacon + 4, now, scratch) == FLOWSIG_VERIFIED;
}

int flowsig_hors_checkpoint(struct flowsig_key *key, const u8 *checkpoint, size_t len)
{
	struct verifier *verifier = verifier_of(key);
	const struct flowsig_hors_params *params = &verifier->key.params;
	const u8 *value = checkpoint + FLOWSIG_HORS_HEAD_LEN;
	u32 last;

	if (verifier->key.signs || len != flowsig_hors_checkpoint_len(params))
		return -EINVAL;
	last = get_unaligned_be32(checkpoint);
	if (last < params->lanes - 1U || last >= params->epochs)
		return -EINVAL;
	if (last <= verifier->floor)
		return 0;

	verifier->floor = last;
	if (last > verifier->newest_salt) {
		verifier->oldest_salt = last;
		verifier->newest_salt = last;
		memcpy(salt_of(verifier, last), checkpoint + 4, sizeof(salt_t));
	}
	for (u32 epoch = last + 1 - params->lanes; epoch <= last; epoch++) {
		struct chain *chain = verifier->lanes[epoch % params->lanes].chains;

		for (int i = 0; i < FLOWSIG_HORS_CHAINS; i++, value += FLOWSIG_HORS_VALUE_LEN) {
			if (chain[i].epoch > epoch)
				continue;
			chain[i].epoch = epoch;
			memcpy(chain[i].value, value, FLOWSIG_HORS_VALUE_LEN);
		}
	}
	return 0;
}
