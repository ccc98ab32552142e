/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* When and where a receiver asks one session's sender for the time. Delays are in nanoseconds. */
#ifndef FLOWSIG_PROTO_CONTROL_TIME_CLIENT_H
#define FLOWSIG_PROTO_CONTROL_TIME_CLIENT_H

#include "proto/control/announcement.h"
#include "proto/control/timesync.h"

#define FLOWSIG_TIME_ADDRESSES 4

struct flowsig_time_address {
	u8 address[16];
	u32 ifindex;	/* only if it is link-local */
	u32 port;	/* 0: there is no address */
};

/* All zero to begin with. */
struct flowsig_time_client {
	struct flowsig_asker asker;
	struct flowsig_time_address addresses[FLOWSIG_TIME_ADDRESSES];
	u64 allowance;		/* how wide the bound may grow */
	unsigned int unanswered;
};

/*
 * Takes an announcement that offers a time service, and where it came from. @afresh if its
 * session has just been loaded. Returns whether to ask now.
 */
bool flowsig_time_client_heard(struct flowsig_time_client *client,
			       const struct flowsig_announcement *announcement, const u8 source[16],
			       u32 ifindex, bool afresh);
/* Also asks where @other, a session of the same identity, was answered. False if it was not. */
bool flowsig_time_client_inherit(struct flowsig_time_client *client,
				 const struct flowsig_time_client *other, u16 port);

/*
 * Makes a request, and returns the delay until the next. Returns 0 instead if it gives up
 * until the next announcement, so that a replayed one causes few requests.
 */
u64 flowsig_time_client_ask(struct flowsig_time_client *client,
			    u8 request[FLOWSIG_TIME_REQUEST_LEN],
			    const struct flowsig_service_key *service_key, u64 raw);
/* Whether that request goes to address @at, if it has or has not been @sent to an earlier one. */
bool flowsig_time_client_asks_at(const struct flowsig_time_client *client, size_t at, bool sent);
/* For a bound from flowsig_asker_take_reply(). Returns the delay until the next request. */
u64 flowsig_time_client_answered(struct flowsig_time_client *client,
				 const struct flowsig_bound *bound, const u8 source[16], u16 port,
				 u32 ifindex);

#endif
