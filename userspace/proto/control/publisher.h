/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Which checkpoint a TV-HORS session sends, and when. Times are on the session's clock. */
#ifndef FLOWSIG_PROTO_CONTROL_PUBLISHER_H
#define FLOWSIG_PROTO_CONTROL_PUBLISHER_H

#include "proto/control/service_key.h"
#include "proto/session/hors_keygen.h"

/* The user asks at least this often. */
#define FLOWSIG_PUBLISHER_TICK (100 * NSEC_PER_MSEC)

/* The user sets the first two, and zeroes the rest. */
struct flowsig_publisher {
	struct flowsig_chains chains;
	u64 lead;	/* until the session takes over */
	u32 next;
	u64 published_at;
};

struct flowsig_pieces {
	u32 checkpoint;
	u8 *messages;	/* end to end, for the caller to free */
	unsigned int count;
	size_t len;
	u32 gap_us;
};

/*
 * Makes the pieces of the newest checkpoint that @now allows, if it is new or due again.
 * @now is the earlier of the session's two clocks. Returns 1 if it did, 0 or -ENOMEM.
 */
int flowsig_publisher_make(const struct flowsig_publisher *publisher, struct flowsig_pieces *pieces,
			   const struct flowsig_service_key *service_key,
			   const u8 secret[FLOWSIG_SERVICE_SECRET_LEN], u64 now);

static inline void flowsig_publisher_sent(struct flowsig_publisher *publisher,
					  const struct flowsig_pieces *pieces, u64 now)
{
	publisher->next = pieces->checkpoint + 1;
	publisher->published_at = now;
}

/* Whether the session's two clocks are so far apart that it needs a successor. */
bool flowsig_publisher_has_drifted(const struct flowsig_publisher *publisher, u64 wall, u64 raw);

#endif
