/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Which announcements a host's verify flows take live, and by which clock. */
#ifndef FLOWSIG_PROTO_TRUST_STORE_H
#define FLOWSIG_PROTO_TRUST_STORE_H

#include "proto/control/announcement.h"

/* What a verifying session's times are judged by. */
struct flowsig_clock_choice {
	bool sync;
	u32 error_us;
};

/* The most that any verify flow allows an identity. */
struct flowsig_trusted {
	u8 identity[FLOWSIG_HASH_LEN];
	u64 until;
	struct flowsig_minimum minimum;
	u64 tolerance;	/* nanoseconds */
	bool unbound;
	bool sync;
	bool clock_untrusted;
};

/* All zero trusts nobody. */
struct flowsig_trust_store {
	struct flowsig_flows flows;	/* borrowed */
	struct flowsig_trusted *at;	/* sorted */
	size_t count;
};

/* Returns 0 or -ENOMEM. */
int flowsig_trust_store_init(struct flowsig_trust_store *store, const struct flowsig_flows *flows);
void flowsig_trust_store_uninit(struct flowsig_trust_store *store);

/* In all that follows, @grants are those of the session's identity, and may be NULL. */

/*
 * Whether to load a session, and if so on which @terms and with which @clock.
 * Checks the signature last.
 */
enum flowsig_refusal flowsig_trust_store_admit(const struct flowsig_trust_store *store,
					       const struct flowsig_announcement *announcement,
					       const struct flowsig_grants *grants, u64 wall,
					       struct flowsig_trusted *terms,
					       struct flowsig_clock_choice *clock);
/* Whether a session that was loaded with @clock may stay so. */
bool flowsig_trust_store_keeps(const struct flowsig_trust_store *store,
			       const struct flowsig_session_params *params,
			       const struct flowsig_grants *grants, u64 wall,
			       struct flowsig_clock_choice clock);

/* Whether the session may send to any destination of the verify flow. */
bool flowsig_flow_is_reached(const struct flowsig_flow *flow,
			     const struct flowsig_session_params *params);
/* Why the flow would take nothing of the session, whatever its destinations. */
enum flowsig_refusal flowsig_flow_refusal(const struct flowsig_flow *flow,
					  const struct flowsig_session_params *params,
					  const struct flowsig_grants *grants, u64 wall);

#endif
