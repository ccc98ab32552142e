/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a receiver asks of a session, beside whose it is. @wall is always the
 * receiver's own clock: a session's time service says nothing against whoever
 * holds that session's keys.
 */
#ifndef FLOWSIG_CORE_ENGINE_TRUST_H
#define FLOWSIG_CORE_ENGINE_TRUST_H

#include "../crypto/signature.h"

/* How far a receiver's clock may be ahead before it takes a live session for an old one. */
#define FLOWSIG_HORIZON_GRACE (7 * 86400ULL * NSEC_PER_SEC)

/* The weakest session key that a flow takes. All zero takes any. */
struct flowsig_minimum {
	u32 signatures;		/* BIT(enum flowsig_signature_id) of each; 0 for all */
	u16 modulus;		/* for eFFS */
};

static inline bool flowsig_minimum_takes(const struct flowsig_minimum *minimum,
					 enum flowsig_signature_id signature)
{
	return !minimum->signatures || (minimum->signatures & BIT(signature));
}

static inline bool flowsig_minimum_allows(const struct flowsig_minimum *minimum,
					  enum flowsig_signature_id signature, unsigned int modulus)
{
	return flowsig_minimum_takes(minimum, signature) &&
	       (signature != FLOWSIG_SIGNATURE_EFFS || modulus >= minimum->modulus);
}

/* The bits in a session's public key; 0 if it has no modulus. */
static inline u16 flowsig_key_modulus(enum flowsig_signature_id signature, const u8 *key, size_t len)
{
	return signature == FLOWSIG_SIGNATURE_EFFS && len >= 2 ? get_unaligned_be16(key) : 0;
}

/* For live traffic. A capture is judged by the horizon alone. */
static inline bool flowsig_until_allows(u64 until, u64 horizon, u64 wall)
{
	return horizon <= until && wall <= until;
}

static inline bool flowsig_horizon_is_long_past(u64 horizon, u64 wall)
{
	return wall > horizon && wall - horizon > FLOWSIG_HORIZON_GRACE;
}

#endif
