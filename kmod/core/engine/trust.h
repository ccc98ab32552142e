/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Whose sessions a receiver takes. @wall is always the receiver's own clock: a
 * session's time service says nothing against whoever holds that session's keys.
 */
#ifndef FLOWSIG_CORE_ENGINE_TRUST_H
#define FLOWSIG_CORE_ENGINE_TRUST_H

#include "session.h"

/* How far a receiver's clock may be ahead before it takes a live session for an old one. */
#define FLOWSIG_HORIZON_GRACE (7 * 86400ULL * NSEC_PER_SEC)

/* The weakest session key that a flow takes. All zero takes any. */
struct flowsig_minimum {
	u32 signatures;		/* BIT(enum flowsig_signature_id) of each; 0 for all */
	u16 modulus;		/* for eFFS */
};

/* What a verify flow asks of sessions and packets. */
struct flowsig_rx_policy {
	const struct flowsig_trust *trust;
	unsigned int trust_count;
	bool sorted;		/* by flowsig_trust_compare(), which speeds up a long list */
	const struct flowsig_authority *authorities;
	unsigned int authority_count;
	const struct flowsig_prefix *unsigned_from;	/* sources that need no proof */
	unsigned int unsigned_from_count;
	struct flowsig_minimum minimum;
	bool unbound;
	u8 level;
	enum flowsig_clock clock;
	bool clock_untrusted;
	bool paced;		/* packets that had to wait go on with the spacing that they came with */
	u64 tolerance;		/* how far from its arrival a packet may be dated */
	s64 since;		/* monotonic; replay windows know nothing earlier */
	/*
	 * The packets were recorded. So offline sessions count and timed ones do not,
	 * and "until" and revocations are compared with a session's horizon alone.
	 * @wall is the packet's capture time, or 0 if there is no packet.
	 */
	bool capture;
};

static inline bool flowsig_minimum_takes(const struct flowsig_minimum *minimum,
					 enum flowsig_signature_id signature)
{
	return !minimum->signatures || (minimum->signatures & BIT(signature));
}

/* The bits in a session's public key; 0 if it has no modulus. */
static inline u16 flowsig_key_modulus(enum flowsig_signature_id signature, const u8 *key,
				      size_t len)
{
	return signature == FLOWSIG_SIGNATURE_EFFS && len >= 2 ? get_unaligned_be16(key) : 0;
}

static inline bool flowsig_policy_wants_sync(const struct flowsig_rx_policy *policy, bool timed)
{
	return !policy->capture && (policy->clock == FLOWSIG_CLOCK_SYNC ||
				    (policy->clock == FLOWSIG_CLOCK_AUTO && timed));
}

int flowsig_trust_compare(const void *a, const void *b);

bool flowsig_policy_has_authority(const struct flowsig_rx_policy *policy,
				  const struct flowsig_authority *authority);

/* Whether the flow takes a session at all, from any source. Its identity's @grants may be NULL. */
enum flowsig_refusal flowsig_trust_session(const struct flowsig_rx_policy *policy,
					   const struct flowsig_session_params *params,
					   const struct flowsig_grants *grants, u64 wall);
/* Whether it takes a packet with these @ends from that session, should its proof hold. */
enum flowsig_refusal flowsig_trust_admit(const struct flowsig_rx_policy *policy,
					 const struct flowsig_session_entry *session,
					 const struct flowsig_endpoints *ends, u64 wall);
/* What a packet that is refused counts as. */
enum flowsig_counter flowsig_refusal_verdict(enum flowsig_refusal refusal);

#endif
