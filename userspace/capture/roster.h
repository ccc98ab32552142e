/* SPDX-License-Identifier: GPL-2.0 */
/* The sessions that a capture announces, and whether each is trusted. */
#ifndef FLOWSIG_CAPTURE_ROSTER_H
#define FLOWSIG_CAPTURE_ROSTER_H

#include "base/map.h"
#include "proto/control/announcement.h"

/* Anyone can make these, so they have a table of their own. */
#define FLOWSIG_MAX_STRANGERS 1024

struct flowsig_announced {
	u8 key[FLOWSIG_SESSION_ID_LEN];
	struct flowsig_charter charter;
	struct flowsig_pubkey identity;
	u32 period;
	u64 horizon;
	bool trusted;			/* and its identity's signature has verified */
	bool from_anywhere;
	/* Why its packets cannot verify, and their counter. If NULL, @core is filled in. */
	const char *refusal;
	enum flowsig_counter verdict;
	struct flowsig_session core;
	bool partly_checked;		/* verify_level leaves some of its levels out */
};

struct flowsig_roster {
	const struct flowsig_flow *flow;
	struct flowsig_map trusted;
	struct flowsig_map strangers;
};

void flowsig_roster_init(struct flowsig_roster *roster, const struct flowsig_flow *flow);
void flowsig_roster_uninit(struct flowsig_roster *roster);

/*
 * Takes a whole announcement. Returns NULL, or what is wrong with it. @session is
 * NULL after that, and for a stranger that found no room.
 */
const char *flowsig_roster_hear(struct flowsig_roster *roster, const u8 *message, size_t len,
				const struct flowsig_announced **session, bool *is_new);
const struct flowsig_announced *flowsig_roster_find(const struct flowsig_roster *roster,
						    const u8 *id);
bool flowsig_roster_trusts_source(const struct flowsig_roster *roster,
				  const struct flowsig_announced *session, const u8 source[16]);
/* Whether a trusted session names this destination as one that it signs. */
bool flowsig_roster_covers(const struct flowsig_roster *roster, const u8 group[16], u16 port);

#endif
