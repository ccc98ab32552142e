/* SPDX-License-Identifier: GPL-2.0 */
/* What the backlog needs of the receive path. */
#ifndef FLOWSIG_RECEIVE_H
#define FLOWSIG_RECEIVE_H

#include "clock.h"
#include "core/scheme/receiver.h"
#include "flow.h"
#include "packet.h"

/* What a pending packet lacks. */
struct flowsig_wait {
	bool for_session;
	bool for_manifest;
	bool listed;		/* in the manifest of @block */
	bool hashed[2];		/* which of @digest there are */
	unsigned int tries;	/* manifests that have come since, and did not list it */
	u8 session[FLOWSIG_SESSION_ID_LEN];
	u64 block;
	u8 digest[2][FLOWSIG_HASH_LEN];		/* with addresses bound, and unbound */
};

/* One look at an inbound packet. */
struct flowsig_hearing {
	struct flowsig_net *fn;
	const struct flowsig_policy *policy;	/* NULL if it is a control packet */
	struct flowsig_packet *packet;
	int ifindex;
	u64 epoch;		/* sessions with later news stay out of sight */
	const struct flowsig_moment *arrival;	/* NULL if that is now */
	u64 held_since;		/* the same moment, monotonic; 0 if it is now */
	struct flowsig_pending_index *pending;		/* NULL outside the backlog */
	const struct flowsig_waiter *waiter;	/* if it is or was in that pool */
	bool shadow;		/* a copy that is only counted */

	/* With FLOWSIG_PENDING: what it waits for, and what it is if that never comes. */
	struct flowsig_wait wait;
	enum flowsig_counter otherwise;
	bool needs_pool;	/* it has not been looked at, for want of one */
	bool has_wait_key;	/* it waits for later packets; the CPU's claim has the ticket */
	/* With FLOWSIG_VERIFIED. */
	bool is_manifest;
	bool overtakes;		/* as in struct flowsig_claim */
};

void flowsig_hearing_init(struct flowsig_hearing *hearing, struct flowsig_net *fn,
			  const struct flowsig_policy *policy, struct flowsig_packet *packet);
/* Decides the packet or returns FLOWSIG_PENDING. Leaves the counting of it to the caller. */
enum flowsig_counter flowsig_receive_judge(struct flowsig_hearing *hearing);
/*
 * For a packet that was the last thing judged on this CPU, and has joined the pool.
 * Judges the @message whose shares it completes, or returns FLOWSIG_PENDING.
 */
enum flowsig_counter flowsig_receive_gather(const struct flowsig_hearing *hearing,
					    struct flowsig_hearing *message);
/* A packet that failed is @passed if the application gets it regardless. */
void flowsig_receive_count(struct flowsig_hearing *hearing, enum flowsig_counter verdict, bool passed);
/* Counts the packet, and returns whether it goes on to the application. */
bool flowsig_receive_conclude(struct flowsig_hearing *hearing, enum flowsig_counter verdict);

/*
 * For a @manifest that was the last thing judged on this CPU: whether a waiting
 * packet is of its stream, and, at the cost of a hash, whether it is listed.
 */
bool flowsig_receive_may_list(const struct flowsig_hearing *manifest,
			      const struct flowsig_packet *packet, const struct flowsig_wait *wait);
bool flowsig_receive_lists(const struct flowsig_hearing *manifest, struct flowsig_wait *wait);

#endif
