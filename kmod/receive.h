/* SPDX-License-Identifier: GPL-2.0 */
/* What the backlog needs of the receive path. */
#ifndef FLOWSIG_RECEIVE_H
#define FLOWSIG_RECEIVE_H

#include "core/receiver.h"
#include "flow.h"
#include "packet.h"

/* One look at an inbound packet. */
struct flowsig_hearing {
	struct flowsig_net *fn;
	const struct flowsig_policy *policy;
	struct flowsig_packet *packet;
	int ifindex;
	u64 epoch;	/* sessions loaded after this stay out of sight */

	/* With FLOWSIG_PENDING: what it waits for, and what it is if that never comes. */
	u8 session[FLOWSIG_SESSION_ID_LEN];
	enum flowsig_counter otherwise;
	/* Pending packets may be decided now. */
	bool unblocks;
};

/* Decides the packet or returns FLOWSIG_PENDING. Leaves the counting of it to the caller. */
enum flowsig_counter flowsig_receive_judge(struct flowsig_hearing *hearing);
/* Counts the packet, and returns whether it goes on to the application. */
bool flowsig_receive_conclude(struct flowsig_hearing *hearing, enum flowsig_counter verdict);

#endif
