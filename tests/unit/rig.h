/* SPDX-License-Identifier: GPL-2.0 */
/* A TV-HORS session with real chains: its signer, a verifier, and its service key. */
#ifndef FLOWSIG_TESTS_RIG_H
#define FLOWSIG_TESTS_RIG_H

#include "proto/control/pieces.h"
#include "proto/control/timesync.h"
#include "proto/session/hors_keygen.h"
#include "support.h"

#define RIG_ORIGIN (1000 * NSEC_PER_SEC)

struct service {
	struct flowsig_service_key service_key;
	u8 secret[FLOWSIG_SERVICE_SECRET_LEN];
};

struct rig {
	struct flowsig_chains chains;
	struct flowsig_hors_params params;
	struct flowsig_key *signer;
	struct flowsig_key *verifier;
};

struct signed_digest {
	u8 digest[FLOWSIG_HASH_LEN];
	u8 signature[FLOWSIG_HORS_SIGNATURE_LEN];
};

extern struct flowsig_signature_scratch rig_scratch;

void service_init(struct service *service);
/* The reply to @request alone. Returns its length. */
size_t service_answer(const struct service *service, u8 *reply, const u8 *request, u64 time);

struct flowsig_hors_params rig_derive(u32 rate, u64 slack_ms, u64 seconds);
/* The signer is prepared for @origin, and the verifier has no checkpoint yet. */
void rig_init(struct rig *rig, struct flowsig_hors_params params, u64 origin);
void rig_uninit(struct rig *rig);
/* Replaces the verifier by one that has seen nothing. */
void rig_forget(struct rig *rig);
void rig_checkpoint(struct rig *rig, u32 index);
/* Returns how many rows were made. */
unsigned int rig_prepare(struct rig *rig, u64 now);

u64 rig_time(const struct rig *rig, u32 epoch);
/* Signs a random digest. */
int rig_try_sign(struct rig *rig, struct signed_digest *out, u64 now);
/* Prepares, and signs as late as the burst credit allows, so that @epoch is the one used. */
struct signed_digest rig_sign(struct rig *rig, u32 epoch);
enum flowsig_counter rig_verify(struct rig *rig, const struct signed_digest *in, u64 bound);

static inline u32 epoch_of(const struct signed_digest *in)
{
	return get_unaligned_be32(in->signature);
}

#endif
