/* SPDX-License-Identifier: GPL-2.0 */
/* What the backlog needs of the receive path. */
#ifndef FLOWSIG_RECEIVE_H
#define FLOWSIG_RECEIVE_H

#include "clock.h"
#include "core/receiver.h"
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
	const struct flowsig_policy *policy;	/* NULL if the packet is a manifest */
	struct flowsig_packet *packet;
	int ifindex;
	u64 epoch;		/* sessions with later news stay out of sight */
	const struct flowsig_moment *arrival;	/* NULL if that is now */

	/* With FLOWSIG_PENDING: what it waits for, and what it is if that never comes. */
	struct flowsig_wait wait;
	enum flowsig_counter otherwise;
	/* With FLOWSIG_VERIFIED, as in struct flowsig_claim. */
	bool unblocks;
	bool overtakes;
};

void flowsig_hearing_init(struct flowsig_hearing *hearing, struct flowsig_net *fn,
			  const struct flowsig_policy *policy, struct flowsig_packet *packet);
/* Decides the packet or returns FLOWSIG_PENDING. Leaves the counting of it to the caller. */
enum flowsig_counter flowsig_receive_judge(struct flowsig_hearing *hearing);
void flowsig_receive_count(struct flowsig_hearing *hearing, enum flowsig_counter verdict);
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
