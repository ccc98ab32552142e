/* SPDX-License-Identifier: GPL-2.0 */
/* The verdict on one captured packet: what kmod/receive.c is to a live one. */
#ifndef FLOWSIG_CAPTURE_JUDGE_H
#define FLOWSIG_CAPTURE_JUDGE_H

#include "capture/roster.h"
#include "capture/udp.h"
#include "core/manifest.h"

/* A genuine copy this close to its original is the capture's doing, not a replay. */
#define FLOWSIG_TWICE_WITHIN	(100 * NSEC_PER_MSEC)
#define FLOWSIG_RECENT_PACKETS	4096

/* Zero before a packet's first hearing, but for @is_manifest. */
struct flowsig_finding {
	bool is_manifest;
	enum flowsig_counter verdict;
	const char *reason;		/* unless it is verified; it follows "packet N" */
	const struct flowsig_announced *session;
	bool claims_proof;		/* so its destination is not just unrelated traffic */
	bool captured_twice;
	size_t footer_len;

	/* With either of these, the verdict stands only if nothing more comes. */
	bool awaits_session;
	bool awaits_manifest;
	u8 session_id[FLOWSIG_SESSION_ID_LEN];
	bool hashed[2];			/* by whether the session is unbound */
	u8 digest[2][FLOWSIG_HASH_LEN];
};

struct flowsig_judge {
	const struct flowsig_roster *roster;
	u64 *counters;			/* for those that are no verdict */
	struct flowsig_map streams;
	struct flowsig_map paths;
	struct flowsig_map refused_paths;
	struct flowsig_budget budget;
	struct flowsig_recent {
		u64 mark;
		u64 time;
	} recent[FLOWSIG_RECENT_PACKETS];
	struct flowsig_claim claim;
	struct flowsig_scratch scratch;
};

/* What is needed of a manifest that has just been accepted, to find the packets that it lists. */
struct flowsig_listing {
	struct flowsig_claim claim;
	u16 port;
};

/* @judge is zeroed. */
void flowsig_judge_init(struct flowsig_judge *judge, const struct flowsig_roster *roster,
			u64 *counters);
void flowsig_judge_uninit(struct flowsig_judge *judge);

/* @block, if not NULL, is the manifest that seems to list the packet. */
void flowsig_judge_hear(struct flowsig_judge *judge, const struct flowsig_udp *udp,
			struct flowsig_finding *finding, const u64 *block);
/* Just after a manifest has verified, and for as long as its bytes last. */
void flowsig_judge_listing(const struct flowsig_judge *judge, struct flowsig_listing *listing);
bool flowsig_listing_has(const struct flowsig_listing *listing, const struct flowsig_udp *udp,
			 struct flowsig_finding *finding);

static inline bool flowsig_finding_waits(const struct flowsig_finding *finding)
{
	return finding->awaits_session || finding->awaits_manifest;
}

#endif
