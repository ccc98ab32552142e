/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The likely causes of a flow's trouble, judged from its counters and what was heard. */
#ifndef FLOWSIG_PROTO_DIAGNOSIS_H
#define FLOWSIG_PROTO_DIAGNOSIS_H

#include "proto/control/announcement.h"

#define FLOWSIG_MAX_PROBLEMS 8

#define FLOWSIG_BOUND_TOO_WIDE "it is uncertain by more than the sender's 'slack' allows"

/* The most serious come first, and any past the limit are left out. */
struct flowsig_diagnosis {
	struct flowsig_problem {
		char cause[384];
		const char *remedy;
	} at[FLOWSIG_MAX_PROBLEMS];
	size_t count;
};

/* A session that is not loaded. Its identity did sign it, but anyone can make an identity. */
struct flowsig_heard {
	struct flowsig_session_params params;
	struct flowsig_pubkey identity;
	struct flowsig_prefix source;
	enum flowsig_refusal refusal;		/* by whoever has the certificates, if known */
	char name[FLOWSIG_MAX_NAME + 1];	/* in its certificate, or empty */
	bool is_own;				/* this host signs with that identity */
};

/* How long a refusal or a failure explains things, which covers the slowest announcements. */
#define FLOWSIG_RECENT (150 * NSEC_PER_SEC)

/* What happened to a flow while it was watched. */
struct flowsig_exam {
	struct flowsig_diagnosis *diagnosis;
	const struct flowsig_flow *flow;
	u64 wall;
	u64 counts[FLOWSIG_COUNTER_COUNT];
	bool control_came;
	bool has_session;
	bool late_manifests;	/* they were dated too far from now */
	s64 offset;		/* the date on a packet that failed, less this host's clock; or 0 */
	const void *context;	/* the user's */
};

/* Those that were the flow's own, which the port guard's are not. */
u64 flowsig_packets_in(const u64 *counts);

/* Each of these adds what it finds to the diagnosis. */
FLOWSIG_PRINTF(3, 4)
void flowsig_exam_report(struct flowsig_exam *exam, const char *remedy, const char *cause, ...);
/* Of a session that reaches the flow. Returns false if the flow does not refuse it. */
bool flowsig_exam_refusal(struct flowsig_exam *exam, const struct flowsig_session_params *params,
			  const struct flowsig_grants *grants, const char *who);
/* Of one that is not loaded. The @remedy is for one that should have been. */
void flowsig_exam_heard(struct flowsig_exam *exam, const struct flowsig_heard *heard,
			const char *remedy);
/* @report_sessions uses the two above, and returns whether they found anything. */
void flowsig_exam_verifying(struct flowsig_exam *exam,
			    bool (*report_sessions)(struct flowsig_exam *exam));
/* Whether packets come at all. @totals are the flow's counters since its start. */
void flowsig_exam_traffic(struct flowsig_exam *exam, const u64 *totals);

/* For a session that needs a bound and has none. NULL if it has only just asked. */
const char *flowsig_why_no_bound(bool synced, enum flowsig_sync sync);

#endif
