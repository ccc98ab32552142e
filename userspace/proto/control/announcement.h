/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The message in which an identity vouches for a session; see docs/protocol.md. */
#ifndef FLOWSIG_PROTO_CONTROL_ANNOUNCEMENT_H
#define FLOWSIG_PROTO_CONTROL_ANNOUNCEMENT_H

#include "core/crypto/hors.h"
#include "core/engine/session.h"
#include "proto/control/service_key.h"
#include "proto/flow.h"
#include "proto/identity.h"

#define FLOWSIG_MAX_VALIDITY	(7 * 86400 * NSEC_PER_SEC)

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

/* Whether its key is one of TV-HORS, which then has these @params. */
static inline bool flowsig_announcement_hors(const struct flowsig_announcement *announcement,
					     struct flowsig_hors_params *params)
{
	return announcement->params.signature == FLOWSIG_SIGNATURE_HORS &&
	       flowsig_hors_params_read(params, announcement->key, announcement->key_len);
}

#endif
