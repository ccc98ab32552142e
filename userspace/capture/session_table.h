/* SPDX-License-Identifier: GPL-2.0 */
/* The sessions that a capture announces, and whether each is trusted. */
#ifndef FLOWSIG_CAPTURE_SESSION_TABLE_H
#define FLOWSIG_CAPTURE_SESSION_TABLE_H

#include "base/map.h"
#include "proto/authority/store.h"
#include "proto/control/announcement.h"

/* Anyone can make these, so they have a table of their own. */
#define FLOWSIG_MAX_STRANGERS 1024

struct flowsig_announced {
	u8 key[FLOWSIG_SESSION_ID_LEN];
	struct flowsig_session_entry entry;
	struct flowsig_pubkey identity;
	u32 period;
	bool trusted;			/* and its identity's signature has verified */
	char name[FLOWSIG_MAX_NAME + 1];	/* in the certificate that let it in, or empty */
	unsigned int times_announced;
	bool partly_checked;		/* verify_level leaves some of its levels out */
};

struct flowsig_session_table {
	const struct flowsig_rx_policy *policy;
	struct flowsig_cert_store certificates;
	u64 until;	/* as in a trust entry, but for certified keys too */
	struct flowsig_map trusted;
	struct flowsig_map strangers;
};

void flowsig_session_table_init(struct flowsig_session_table *sessions,
				const struct flowsig_flow *flow,
				const struct flowsig_rx_policy *policy);
void flowsig_session_table_uninit(struct flowsig_session_table *sessions);

/*
 * Takes a whole announcement. Returns NULL, or what is wrong with it. @session is
 * NULL after that, and for a stranger that found no room.
 */
const char *flowsig_session_table_add(struct flowsig_session_table *sessions, const u8 *message,
				      size_t len, struct flowsig_announced **session);
struct flowsig_announced *flowsig_session_table_find(const struct flowsig_session_table *sessions,
						     const u8 *id);
/* Whether a trusted session names this destination as one that it signs. */
bool flowsig_session_table_covers(const struct flowsig_session_table *sessions, const u8 group[16],
				  u16 port);
/* What a report says of a packet that is refused so; NULL if it is not. */
const char *flowsig_refusal_reason(enum flowsig_refusal refusal);

#endif
