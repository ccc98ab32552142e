/* SPDX-License-Identifier: GPL-2.0 */
/* What is known of one captured packet, and the recent ones that tell a copy from a replay. */
#ifndef FLOWSIG_CAPTURE_RESULT_H
#define FLOWSIG_CAPTURE_RESULT_H

#include "capture/frame.h"
#include "capture/session_table.h"
#include "core/state/pending.h"

/* A genuine copy this close to its original is the capture's doing, not a replay. */
#define FLOWSIG_TWICE_WITHIN	(100 * NSEC_PER_MSEC)
#define FLOWSIG_RECENT_PACKETS	4096

/* Zero before a packet's first hearing, but for @is_message. */
struct flowsig_result {
	bool is_message;		/* a manifest, a seal or a carrier of shares */
	enum flowsig_counter verdict;
	const char *reason;		/* unless it is verified; it follows "packet N" */
	const struct flowsig_announced *session;
	bool claims_proof;		/* so its destination is not just unrelated traffic */
	bool captured_twice;
	size_t footer_len;

	/* With any of these, the verdict stands only if nothing more comes. */
	bool awaits_session;
	bool awaits_manifest;
	bool awaits_proof;		/* which later packets carry */
	bool is_deferred;		/* its scheme is one that may wait so */
	u8 looks;			/* that blocks of its stream have earned it */
	struct flowsig_header header;
	struct flowsig_waiter *waiter;
	bool hashed[2];			/* by whether the session is unbound */
	u8 digest[2][FLOWSIG_HASH_LEN];
};

/* A genuine packet. Its @mark picks its place in a table of FLOWSIG_RECENT_PACKETS. */
struct flowsig_recent {
	u64 mark;
	u64 time;
	u8 digest[FLOWSIG_HASH_LEN];	/* if its scheme is not prompt */
};

const char *flowsig_verdict_reason(enum flowsig_counter verdict);

/* Records a packet that is verified, and sees if one that is a genuine replay was captured twice. */
void flowsig_recent_note(struct flowsig_recent *table, u64 mark, u64 time, const u8 *digest,
			 struct flowsig_result *result);
/* For a packet of SAIDA or a graph whose number is used, and whose block has left the cache. */
void flowsig_recent_judge(struct flowsig_recent *table, u64 mark, u64 time, const u8 *digest,
			  struct flowsig_result *result);

/* Returns false, so that a check can end with it. */
static inline bool find_for(struct flowsig_result *result, enum flowsig_counter verdict,
			    const char *reason)
{
	result->verdict = verdict == FLOWSIG_PENDING ? FLOWSIG_UNVERIFIABLE : verdict;
	result->reason = reason ?: flowsig_verdict_reason(verdict);
	return false;
}

static inline bool flowsig_result_waits(const struct flowsig_result *result)
{
	return result->awaits_session || result->awaits_manifest || result->awaits_proof;
}

#endif
