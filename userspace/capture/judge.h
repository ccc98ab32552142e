/* SPDX-License-Identifier: GPL-2.0 */
/* The verdict on one captured packet: what kmod/receive.c is to a live one. */
#ifndef FLOWSIG_CAPTURE_JUDGE_H
#define FLOWSIG_CAPTURE_JUDGE_H

#include "capture/result.h"
#include "capture/udp.h"
#include "core/scheme/manifest.h"

struct flowsig_judge {
	const struct flowsig_session_table *sessions;
	u64 *counters;			/* for those that are no verdict */
	struct flowsig_map streams;
	struct flowsig_map paths;
	struct flowsig_map refused_paths;
	struct flowsig_budget budget;
	struct flowsig_recent recent[FLOWSIG_RECENT_PACKETS];
	bool ended;			/* the capture has no more packets */
	struct flowsig_pending_index pending;
	struct flowsig_claim claim;
	struct flowsig_scratch scratch;
};

/* What is needed of a manifest or seal that has just been accepted, to find its packets. */
struct flowsig_listing {
	struct flowsig_claim claim;
	bool lists;	/* untouched packets */
};

/* @judge is zeroed. */
void flowsig_judge_init(struct flowsig_judge *judge, const struct flowsig_session_table *sessions,
			u64 *counters);
void flowsig_judge_uninit(struct flowsig_judge *judge);

/* @block, if not NULL, is the manifest that seems to list the packet. */
void flowsig_judge_hear(struct flowsig_judge *judge, const struct flowsig_udp *udp,
			struct flowsig_result *result, const u64 *block);
/*
 * Just after @udp has entered the pool. If it completes its shares, releases them
 * all and gives the finding on the message that they make.
 */
bool flowsig_judge_gather(struct flowsig_judge *judge, const struct flowsig_udp *udp,
			  const struct flowsig_result *result, struct flowsig_result *message);
/* Just after a message has verified, and for as long as its bytes last. */
void flowsig_judge_listing(const struct flowsig_judge *judge, struct flowsig_listing *listing);
/* Whether a packet that waits is now worth another hearing. */
bool flowsig_listing_has(const struct flowsig_listing *listing, const struct flowsig_udp *udp,
			 struct flowsig_result *result);
/*
 * For a control message that is being ignored. If it has the shape of a manifest it
 * may be an altered one, whose packets must not pass for traffic that nobody signs.
 */
void flowsig_judge_note_unknown(struct flowsig_judge *judge, const struct flowsig_udp *udp);

#endif
