// SPDX-License-Identifier: GPL-2.0 OR MIT
/* The parameters and hashes of TV-HORS. */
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
