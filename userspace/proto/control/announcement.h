/* SPDX-License-Identifier: GPL-2.0 */
/* The message in which an identity vouches for a session; see docs/protocol.md. */
#ifndef FLOWSIG_PROTO_CONTROL_ANNOUNCEMENT_H
#define FLOWSIG_PROTO_CONTROL_ANNOUNCEMENT_H

#include "core/scheme/scheme.h"
#include "proto/control/service_key.h"
#include "proto/flow.h"
#include "proto/identity.h"

#define FLOWSIG_MAX_VALIDITY	(7 * 86400 * NSEC_PER_SEC)

/* What the announcement and the kernel both know of a session, apart from its key. */
struct flowsig_session_params {
	u8 hash[FLOWSIG_HASH_LEN];	/* starts with the session id */
	u8 identity[FLOWSIG_HASH_LEN];	/* the fingerprint */
	u64 not_before;
	u64 not_after;
	bool unbound;
	bool wide;	/* node_size = 32 */
	bool offline;	/* made for a capture, and never given to the kernel */
	u8 scheme;
	u16 degree;
	struct flowsig_pattern pattern;
	u8 signature;
	u16 modulus;	/* of a received eFFS session */
	struct flowsig_range groups[FLOWSIG_MAX_SESSION_GROUPS];
	size_t group_count;
};

/* What only the daemons need: who signs checkpoints and time replies, and where to ask. */
struct flowsig_contact {
	u8 key[FLOWSIG_SERVICE_KEY_LEN];
	u8 address[16];		/* zero: wherever the announcement comes from */
	u16 port;		/* 0: no time service */
};

/* Its pointers lead into the message that it was parsed from. */
struct flowsig_announcement {
	struct flowsig_session_params params;
	struct flowsig_contact contact;
	struct flowsig_pubkey identity;
	u32 period;
	u64 horizon;		/* what a trust entry's "until" is compared with */
	const u8 *key;
	size_t key_len;
	const u8 *body;
	size_t body_len;
	const u8 *signature;
	size_t signature_len;
};

/* Sets the destinations to @groups or, if those are too many, to wider ones. */
void flowsig_params_cover(struct flowsig_session_params *params, const struct flowsig_range *groups,
			  size_t count);
void flowsig_params_session(struct flowsig_session *session,
			    const struct flowsig_session_params *params, struct flowsig_key *key);
/* Whether the session may send to any destination of @flow. */
bool flowsig_params_reaches(const struct flowsig_session_params *params,
			    const struct flowsig_flow *flow);
/* Whether it is valid now, by this host's clock, give or take @tolerance nanoseconds. */
bool flowsig_params_is_timely(const struct flowsig_session_params *params, u64 tolerance);

/* Why a verify flow would take no packet of a session. */
enum flowsig_refusal {
	FLOWSIG_NOT_REFUSED,
	FLOWSIG_REFUSED_UNTRUSTED,
	FLOWSIG_REFUSED_RETIRED,
	FLOWSIG_REFUSED_WEAK,
	FLOWSIG_REFUSED_LONG_PAST,
	FLOWSIG_REFUSED_UNBOUND,
};

/* Live, by this host's clock, and whatever the destinations. */
enum flowsig_refusal flowsig_params_refusal(const struct flowsig_session_params *params, u64 horizon,
					    const struct flowsig_flow *flow);
/* Whether the session reaches the verify flow @flow, and is not refused there. */
bool flowsig_params_suits(const struct flowsig_session_params *params, u64 horizon,
			  const struct flowsig_flow *flow);

/*
 * Fills in the hash and identity of @params. The contact's key must be new, since
 * it makes the session id random. Returns the message's length, or an error.
 */
int flowsig_announcement_build(u8 message[FLOWSIG_MAX_ANNOUNCEMENT],
			       struct flowsig_session_params *params,
			       const struct flowsig_contact *contact, const u8 *key, size_t key_len,
			       const struct flowsig_identity *identity);

/*
 * These two depend on the bytes alone. The first is cheap, and checks all but
 * the identity's signature and the session's key, which is checked on import.
 */
bool flowsig_announcement_parse(struct flowsig_announcement *announcement, const u8 *message,
				size_t len);
bool flowsig_announcement_verify(const struct flowsig_announcement *announcement);

#endif
