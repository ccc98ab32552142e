/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What hors_key.c, hors_signer.c and hors_verifier.c share. */
#ifndef FLOWSIG_CORE_CRYPTO_HORS_KEY_H
#define FLOWSIG_CORE_CRYPTO_HORS_KEY_H

#include "hors.h"

/* Starts a signer's or a verifier's state. A key is never both. */
struct flowsig_hors_key {
	struct flowsig_key base;
	struct flowsig_hors_params params;
	bool signs;
};

size_t flowsig_hors_signer_size(const struct flowsig_hors_params *params,
				const struct flowsig_hors_layout *layout);
void flowsig_hors_signer_init(struct flowsig_hors_key *key, const u8 *secret);
u64 flowsig_hors_delay(const struct flowsig_key *key, u64 now);
bool flowsig_hors_has_spare(const struct flowsig_key *key, u64 now);
int flowsig_hors_sign(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN], u8 *signature,
		      u64 now, struct flowsig_signature_scratch *scratch);
bool flowsig_hors_signer_is_ready(const struct flowsig_key *key, u64 now);
bool flowsig_hors_schedule(struct flowsig_key *key, u64 now);
void flowsig_hors_prepare(struct flowsig_key *key);
size_t flowsig_hors_beacon(struct flowsig_key *key, u8 beacon[FLOWSIG_MAX_BEACON], u64 now);

size_t flowsig_hors_verifier_size(const struct flowsig_hors_params *params);
void flowsig_hors_verifier_init(struct flowsig_hors_key *key);
enum flowsig_counter flowsig_hors_verify(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN],
					 const u8 *signature, unsigned int level, u64 now,
					 struct flowsig_signature_scratch *scratch);
bool flowsig_hors_verifier_is_ready(const struct flowsig_key *key);
bool flowsig_hors_take_beacon(struct flowsig_key *key, const u8 *beacon, size_t len, bool listed,
			      u64 now, struct flowsig_signature_scratch *scratch);
int flowsig_hors_checkpoint(struct flowsig_key *key, const u8 *checkpoint, size_t len);

#endif
