// SPDX-License-Identifier: GPL-2.0
/* The parameters and hashes of TV-HORS, and its keys' common life. */
#include "../base/wire.h"
#include "hors_key.h"

#define MAX_SALT_HISTORY 32768

/* What is hashed for one step down a chain. */
#define EPOCH_AT	(1 + FLOWSIG_HORS_ID_LEN)
#define CHAIN_AT	(EPOCH_AT + 4)
#define SALT_AT		(CHAIN_AT + 1)
#define VALUE_AT	(SALT_AT + FLOWSIG_HORS_SALT_LEN)
#define STEP_LEN	(VALUE_AT + FLOWSIG_HORS_VALUE_LEN)

void flowsig_hors_params_write(u8 to[FLOWSIG_HORS_PUBLIC_LEN],
			       const struct flowsig_hors_params *params)
{
	memcpy(to, params->id, FLOWSIG_HORS_ID_LEN);
	to += FLOWSIG_HORS_ID_LEN;
	put_unaligned_be64(params->origin, to);
	put_unaligned_be32(params->epoch_ns, to + 8);
	put_unaligned_be32(params->epochs, to + 12);
	to[16] = params->lanes;
	to[17] = params->burst;
}

bool flowsig_hors_params_read(struct flowsig_hors_params *params, const u8 *from, size_t len)
{
	if (len != FLOWSIG_HORS_PUBLIC_LEN)
		return false;
	memcpy(params->id, from, FLOWSIG_HORS_ID_LEN);
	from += FLOWSIG_HORS_ID_LEN;
	params->origin = get_unaligned_be64(from);
	params->epoch_ns = get_unaligned_be32(from + 8);
	params->epochs = get_unaligned_be32(from + 12);
	params->lanes = from[16];
	params->burst = from[17];
	return params->origin <= U64_MAX / 2 && params->epoch_ns >= FLOWSIG_HORS_MIN_EPOCH &&
	       params->epoch_ns <= FLOWSIG_HORS_MAX_EPOCH &&
	       params->lanes <= FLOWSIG_HORS_MAX_LANES && params->lanes >= params->burst + 2 &&
	       params->epochs > params->lanes && params->epochs <= FLOWSIG_HORS_MAX_EPOCHS;
}

static u32 square_root(u32 value)
{
	u32 root = 0;

	for (u32 bit = BIT(15); bit; bit >>= 1)
		if ((root | bit) * (root | bit) <= value)
			root |= bit;
	return root;
}

/*
 * Anchors take lanes * epochs / segment rows, and the ready ones a segment and a
 * quarter, so their sum is least at the square root below. A segment lasts at
 * least two seconds, which gives the host half a second to fall behind by.
 */
struct flowsig_hors_layout flowsig_hors_layout(const struct flowsig_hors_params *params)
{
	u32 signing = params->epochs - params->lanes;
	struct flowsig_hors_layout layout = { 0 };

	layout.segment = max_t(u32, square_root(signing * params->lanes / 5 * 4),
			       (u32)(2 * NSEC_PER_SEC) / params->epoch_ns);
	layout.segment = max_t(u32, layout.segment, 8 * params->lanes);
	layout.segments = DIV_ROUND_UP(signing, layout.segment);
	layout.slots = layout.segment + layout.segment / 4;
	layout.secret_len = (size_t)layout.segments * params->lanes *
			    sizeof(struct flowsig_hors_row);
	layout.signer_bytes = flowsig_hors_signer_size(params, &layout);
	layout.verifier_bytes = flowsig_hors_verifier_size(params);
	return layout;
}

u32 flowsig_hors_history(const struct flowsig_hors_params *params)
{
	u32 history = 1;

	while (history < params->epochs && history < MAX_SALT_HISTORY)
		history *= 2;
	return history;
}

u32 flowsig_hors_epoch_at(const struct flowsig_hors_params *params, u64 time)
{
	if (time < params->origin)
		return 0;
	return params->lanes + min_t(u64, div_u64(time - params->origin, params->epoch_ns),
				     params->epochs);
}

u64 flowsig_hors_epoch_start(const struct flowsig_hors_params *params, u32 epoch)
{
	return params->origin + (u64)(epoch - params->lanes) * params->epoch_ns;
}

u64 flowsig_hors_slack(const struct flowsig_hors_params *params)
{
	return (u64)(params->lanes - 1 - params->burst) * params->epoch_ns;
}

/* Returns where the rest of the input goes. */
static u8 *input_start(u8 *input, enum flowsig_domain domain,
		       const struct flowsig_hors_params *params, u32 epoch)
{
	input[0] = domain;
	memcpy(input + 1, params->id, FLOWSIG_HORS_ID_LEN);
	put_unaligned_be32(epoch, input + EPOCH_AT);
	return input + EPOCH_AT + 4;
}

void flowsig_hors_step_salt(u8 *salt, const struct flowsig_hors_params *params, u32 epoch)
{
	u8 block[FLOWSIG_HASH_BLOCK], *rest;

	rest = input_start(block, FLOWSIG_DOMAIN_HORS_SALT, params, epoch);
	memcpy(rest, salt, FLOWSIG_HORS_SALT_LEN);
	flowsig_hash_short(block, rest + FLOWSIG_HORS_SALT_LEN - block);
	memcpy(salt, block, FLOWSIG_HORS_SALT_LEN);
	memzero_explicit(block, sizeof(block));
}

void flowsig_hors_step_value(u8 *value, const struct flowsig_hors_params *params, u32 epoch,
			     unsigned int chain, const u8 *salt)
{
	u8 block[FLOWSIG_HASH_BLOCK];

	input_start(block, FLOWSIG_DOMAIN_HORS_VALUE, params, epoch);
	block[CHAIN_AT] = chain;
	memcpy(block + SALT_AT, salt, FLOWSIG_HORS_SALT_LEN);
	memcpy(block + VALUE_AT, value, FLOWSIG_HORS_VALUE_LEN);
	flowsig_hash_short(block, STEP_LEN);
	memcpy(value, block, FLOWSIG_HORS_VALUE_LEN);
}

void flowsig_hors_walk_start(struct flowsig_sha_shorts *walk,
			     const struct flowsig_hors_params *params)
{
	flowsig_sha_shorts_init(walk, STEP_LEN);
	for (unsigned int place = 0; place < FLOWSIG_SHA_LANES; place++) {
		walk->blocks[place][0] = FLOWSIG_DOMAIN_HORS_VALUE;
		memcpy(walk->blocks[place] + 1, params->id, FLOWSIG_HORS_ID_LEN);
	}
}

void flowsig_hors_walk_set(struct flowsig_sha_shorts *walk, unsigned int place, unsigned int chain,
			   const u8 *value)
{
	walk->blocks[place][CHAIN_AT] = chain;
	memcpy(walk->blocks[place] + VALUE_AT, value, FLOWSIG_HORS_VALUE_LEN);
}

void flowsig_hors_walk_step(struct flowsig_sha_shorts *walk, unsigned int count, u32 epoch,
			    const u8 *salt)
{
	for (unsigned int place = 0; place < count; place++) {
		put_unaligned_be32(epoch, walk->blocks[place] + EPOCH_AT);
		memcpy(walk->blocks[place] + SALT_AT, salt, FLOWSIG_HORS_SALT_LEN);
	}
	flowsig_sha_shorts_hash(walk, count);
	for (unsigned int place = 0; place < count; place++)
		memcpy(walk->blocks[place] + VALUE_AT, flowsig_sha_shorts_digest(walk, place),
		       FLOWSIG_HORS_VALUE_LEN);
}

const u8 *flowsig_hors_walk_value(const struct flowsig_sha_shorts *walk, unsigned int place)
{
	return walk->blocks[place] + VALUE_AT;
}

void flowsig_hors_step_row(struct flowsig_hors_row *row, const struct flowsig_hors_params *params,
			   u32 epoch, const struct flowsig_hors_row *next,
			   const struct flowsig_hors_row *next_in_lane,
			   struct flowsig_sha_shorts *walk)
{
	flowsig_hors_walk_start(walk, params);
	for (unsigned int first = 0; first < FLOWSIG_HORS_CHAINS; first += FLOWSIG_SHA_LANES) {
		for (unsigned int i = 0; i < FLOWSIG_SHA_LANES; i++)
			flowsig_hors_walk_set(walk, i, first + i, next_in_lane->values[first + i]);
		flowsig_hors_walk_step(walk, FLOWSIG_SHA_LANES, epoch + params->lanes,
				       next_in_lane->salt);
		for (unsigned int i = 0; i < FLOWSIG_SHA_LANES; i++)
			memcpy(row->values[first + i], flowsig_hors_walk_value(walk, i),
			       FLOWSIG_HORS_VALUE_LEN);
	}
	memzero_explicit(walk, sizeof(*walk));
	memcpy(row->salt, next->salt, sizeof(row->salt));
	flowsig_hors_step_salt(row->salt, params, epoch + 1);
}

void flowsig_hors_pick(u8 chains[FLOWSIG_HORS_PICKS], const struct flowsig_hors_params *params,
		       const u8 *head, const u8 digest[FLOWSIG_HASH_LEN])
{
	u8 input[1 + FLOWSIG_HORS_ID_LEN + FLOWSIG_HORS_HEAD_LEN + 4], bytes[FLOWSIG_HASH_LEN];
	u8 *salt = input_start(input, FLOWSIG_DOMAIN_HORS_PICK, params, get_unaligned_be32(head));
	bool taken[FLOWSIG_HORS_CHAINS] = { false };
	unsigned int count = 0;

	memcpy(salt, head + 4, FLOWSIG_HORS_SALT_LEN);
	for (u32 round = 0; count < FLOWSIG_HORS_PICKS; round++) {
		put_unaligned_be32(round, salt + FLOWSIG_HORS_SALT_LEN);
		flowsig_hash(bytes, NULL, input, sizeof(input), digest, FLOWSIG_HASH_LEN);
		for (size_t i = 0; i < sizeof(bytes) && count < FLOWSIG_HORS_PICKS; i++) {
			u8 chain = bytes[i];

			/* A repeat is written over by the next. */
			chains[count] = chain;
			count += !taken[chain];
			taken[chain] = true;
		}
	}
}

static int hors_import(struct flowsig_key **base, const struct flowsig_key_source *source,
		       const char **error)
{
	struct flowsig_hors_params params;
	struct flowsig_hors_layout layout;
	struct flowsig_hors_key *key;
	size_t size;

	if (!flowsig_hors_params_read(&params, source->public_key, source->public_len)) {
		*error = "the TV-HORS parameters are not valid";
		return -EINVAL;
	}
	layout = flowsig_hors_layout(&params);
	if (source->secret_key && source->secret_len != layout.secret_len) {
		*error = "the TV-HORS secret key does not fit its parameters";
		return -EINVAL;
	}
	size = source->secret_key ? layout.signer_bytes : layout.verifier_bytes;
	key = flowsig_key_alloc(size);
	if (!key)
		return -ENOMEM;
	key->base.ops = &flowsig_hors;
	key->base.signature_len = FLOWSIG_HORS_SIGNATURE_LEN;
	key->base.size = size;
	key->params = params;
	key->signs = source->secret_key;
	if (key->signs)
		flowsig_hors_signer_init(key, source->secret_key);
	else
		flowsig_hors_verifier_init(key);
	*base = &key->base;
	return 0;
}

static void hors_free(struct flowsig_key *key)
{
	flowsig_key_free(key, key->size);
}

static size_t hors_checked_len(const struct flowsig_key *key, unsigned int level)
{
	return key->signature_len;
}

static bool hors_is_ready(const struct flowsig_key *base, u64 now)
{
	const struct flowsig_hors_key *key = container_of(base, const struct flowsig_hors_key, base);

	return key->signs ? flowsig_hors_signer_is_ready(base, now) :
			    flowsig_hors_verifier_is_ready(base);
}

static const struct flowsig_timed hors_timed = {
	.is_ready	= hors_is_ready,
	.delay		= flowsig_hors_delay,
	.has_spare	= flowsig_hors_has_spare,
	.schedule		= flowsig_hors_schedule,
	.prepare	= flowsig_hors_prepare,
	.beacon		= flowsig_hors_beacon,
	.hear		= flowsig_hors_hear,
	.checkpoint	= flowsig_hors_checkpoint,
};

const struct flowsig_signature flowsig_hors = {
	.id		= FLOWSIG_SIGNATURE_HORS,
	.name		= "hors",
	.timed		= &hors_timed,
	.import		= hors_import,
	.free		= hors_free,
	.sign		= flowsig_hors_sign,
	.checked_len	= hors_checked_len,
	.verify		= flowsig_hors_verify,
};
