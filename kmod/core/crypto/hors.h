/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * TV-HORS, as docs/protocol.md specifies it. Epoch c has a row: the salt K[c]
 * and one value from each of 256 chains. Hashing row c + lanes gives row c, so
 * rows are made from the last to the first and used the other way round.
 */
#ifndef FLOWSIG_CORE_CRYPTO_HORS_H
#define FLOWSIG_CORE_CRYPTO_HORS_H

#include "arch/sha.h"
#include "signature.h"

#define FLOWSIG_HORS_CHAINS		256
#define FLOWSIG_HORS_PICKS		16
#define FLOWSIG_HORS_VALUE_LEN		10
#define FLOWSIG_HORS_SALT_LEN		16
#define FLOWSIG_HORS_ID_LEN		16
#define FLOWSIG_HORS_SECURITY_BITS	80
/* An epoch and its salt: the start of a signature or a checkpoint, and all of a beacon. */
#define FLOWSIG_HORS_HEAD_LEN		(4 + FLOWSIG_HORS_SALT_LEN)
#define FLOWSIG_HORS_SIGNATURE_LEN \
	(FLOWSIG_HORS_HEAD_LEN + FLOWSIG_HORS_PICKS * FLOWSIG_HORS_VALUE_LEN)
#define FLOWSIG_HORS_PUBLIC_LEN		(FLOWSIG_HORS_ID_LEN + 18)

#define FLOWSIG_HORS_MAX_WALK		1024	/* steps down one chain */
#define FLOWSIG_HORS_MAX_LANES		53
#define FLOWSIG_HORS_MAX_EPOCHS		BIT(23)
#define FLOWSIG_HORS_MIN_EPOCH		(400 * NSEC_PER_USEC)
#define FLOWSIG_HORS_MAX_EPOCH		NSEC_PER_SEC

/* The public key: what the announcement says. The chains' ends follow in checkpoints. */
struct flowsig_hors_params {
	u8 id[FLOWSIG_HORS_ID_LEN];
	u64 origin;	/* when epoch @lanes, the first that signs, begins */
	u32 epoch_ns;
	u32 epochs;	/* one more than the last that signs */
	u8 lanes;
	u8 burst;
};

struct flowsig_hors_row {
	u8 salt[FLOWSIG_HORS_SALT_LEN];
	u8 values[FLOWSIG_HORS_CHAINS][FLOWSIG_HORS_VALUE_LEN];
};

/*
 * The secret key is an anchor for each segment of signing epochs, in order: the
 * @lanes rows that follow the segment, from which all of it can be rebuilt.
 */
struct flowsig_hors_layout {
	u32 segment;	/* epochs in one */
	u32 segments;
	u32 slots;	/* rows that a signer keeps ready */
	size_t secret_len;
	size_t signer_bytes;
	size_t verifier_bytes;
};

void flowsig_hors_params_write(u8 to[FLOWSIG_HORS_PUBLIC_LEN],
			       const struct flowsig_hors_params *params);
bool flowsig_hors_params_read(struct flowsig_hors_params *params, const u8 *from, size_t len);
struct flowsig_hors_layout flowsig_hors_layout(const struct flowsig_hors_params *params);

/* The epoch at @time: 0 before the origin, and no more than the last one plus a window. */
u32 flowsig_hors_epoch_at(const struct flowsig_hors_params *params, u64 time);
/* When @epoch, which is not before the first that signs, begins. */
u64 flowsig_hors_epoch_start(const struct flowsig_hors_params *params, u32 epoch);
/* The delay plus overestimate of the sender's clock that every signature survives. */
u64 flowsig_hors_slack(const struct flowsig_hors_params *params);

/*
 * From K[@epoch] to the salt before it, and from a value of @epoch to the one before in its lane.
 */
void flowsig_hors_step_salt(u8 *salt, const struct flowsig_hors_params *params, u32 epoch);
void flowsig_hors_step_value(u8 *value, const struct flowsig_hors_params *params, u32 epoch,
			     unsigned int chain, const u8 *salt);
/*
 * The same for several chains of one epoch. Start once, set each place that is used, and
 * step the first @count places as often as need be. The caller wipes @walk if it is secret.
 */
void flowsig_hors_walk_start(struct flowsig_sha_shorts *walk,
			     const struct flowsig_hors_params *params);
void flowsig_hors_walk_set(struct flowsig_sha_shorts *walk, unsigned int place, unsigned int chain,
			   const u8 *value);
void flowsig_hors_walk_step(struct flowsig_sha_shorts *walk, unsigned int count, u32 epoch,
			    const u8 *salt);
const u8 *flowsig_hors_walk_value(const struct flowsig_sha_shorts *walk, unsigned int place);
/*
 * Makes the row of @epoch from that of the next, and from the next in its lane. May be in
 * place. Works in @walk, and leaves it wiped.
 */
void flowsig_hors_step_row(struct flowsig_hors_row *row, const struct flowsig_hors_params *params,
			   u32 epoch, const struct flowsig_hors_row *next,
			   const struct flowsig_hors_row *next_in_lane,
			   struct flowsig_sha_shorts *walk);
/* The chains whose values sign @digest. @head is the signature's. */
void flowsig_hors_pick(u8 chains[FLOWSIG_HORS_PICKS], const struct flowsig_hors_params *params,
		       const u8 *head, const u8 digest[FLOWSIG_HASH_LEN]);

/* A checkpoint is the head of its last epoch, then the values of @lanes epochs up to that. */
static inline size_t flowsig_hors_checkpoint_len(const struct flowsig_hors_params *params)
{
	return FLOWSIG_HORS_HEAD_LEN +
	       (size_t)params->lanes * FLOWSIG_HORS_CHAINS * FLOWSIG_HORS_VALUE_LEN;
}

/* How many epochs back a verifier remembers salts, and so how old a checkpoint may grow. */
u32 flowsig_hors_history(const struct flowsig_hors_params *params);

#endif
