/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A session as the engine sees it, and what time it is for one. Times are in nanoseconds. */
#ifndef FLOWSIG_CORE_ENGINE_SESSION_H
#define FLOWSIG_CORE_ENGINE_SESSION_H

#include "../base/bound.h"
#include "../base/parts.h"
#include "../scheme/scheme.h"
#include "subject.h"

/* One moment on the host's three clocks. */
struct flowsig_time {
	u64 monotonic;	/* for waits and timers; never 0 */
	u64 wall;
	u64 raw;	/* neither stepped nor slewed; for bounds and timed keys */
};

/* What an announcement says of a session, apart from its key. */
struct flowsig_session_params {
	u8 hash[FLOWSIG_HASH_LEN];	/* starts with the session id */
	u8 identity[FLOWSIG_HASH_LEN];	/* the fingerprint */
	u64 not_before;
	u64 not_after;
	u64 horizon;	/* of a received one: what a trust entry's "until" is compared with */
	bool unbound;
	bool wide;	/* node_size = 32 */
	bool blake3;
	bool offline;	/* made for a capture, and never taken live */
	u8 scheme;
	u16 degree;
	struct flowsig_pattern pattern;
	u8 signature;
	u16 modulus;	/* of a received eFFS session */
	struct flowsig_range groups[FLOWSIG_MAX_SESSION_GROUPS];
	size_t group_count;
};

/* Why a receiver takes nothing of a session, or not this packet. */
enum flowsig_refusal {
	FLOWSIG_NOT_REFUSED,
	FLOWSIG_REFUSED_UNTRUSTED,
	FLOWSIG_REFUSED_RETIRED,
	FLOWSIG_REFUSED_CERT_DATES,
	FLOWSIG_REFUSED_CERT_UNBOUND,
	FLOWSIG_REFUSED_CERT_GROUP,
	FLOWSIG_REFUSED_SOURCE,
	FLOWSIG_REFUSED_REVOKED,
	FLOWSIG_REFUSED_OFFLINE,
	FLOWSIG_REFUSED_WEAK,
	FLOWSIG_REFUSED_LONG_PAST,
	FLOWSIG_REFUSED_UNBOUND,
	FLOWSIG_REFUSED_UNTIMELY,	/* not valid when the packet came */
	FLOWSIG_REFUSED_DESTINATION,
	FLOWSIG_REFUSED_UNSYNCED,	/* the flow wants a bound, and the session has none */
	FLOWSIG_REFUSED_NO_EVIDENCE,	/* a timed signature in a capture */
	FLOWSIG_REFUSED_BAD_KEY,
	FLOWSIG_REFUSED_BAD_SIGNATURE,	/* on its announcement */
	FLOWSIG_REFUSAL_COUNT
};

/* Control messages, all of one length, for each of a session's streams to send once. */
struct flowsig_control_batch {
	u64 serial;	/* not 0, and different for each */
	u64 gap;
	unsigned int count;
	size_t len;
	const u8 *messages;
	u64 digests[FLOWSIG_MAX_PIECES];
};

/*
 * An entry of a host's session table. The host keeps it, and what it points at, for
 * as long as a call into the engine may see it. It may change the fields marked
 * "any time" during such a call, and publishes pointers with release ordering.
 */
struct flowsig_session_entry {
	struct flowsig_session core;
	struct flowsig_session_params params;
	const struct flowsig_timed *timed;	/* the key's, or NULL */
	u64 serial;				/* rises with each that the host loads */

	/* Verifying. */
	enum flowsig_refusal refusal;	/* if set it has no key, and only explains its packets */
	struct flowsig_subject *subject;	/* of its identity, or NULL */
	bool synced;			/* its times are judged by @bound */
	u32 clock_error_us;		/* otherwise, for a timed key; 0 if not stated */
	const struct flowsig_bound *bound;	/* any time */
	u64 generation;		/* of the table, when it last became more usable; any time */
	u64 forgotten;		/* the latest time in a window that was evicted; any time */
	u64 reported;		/* monotonic, when its announcement was last passed on */
	u64 heard;		/* monotonic, when it last came */
	u64 longest_gap;	/* between those times */
	bool wanted;		/* a packet waits for a checkpoint; goes with the key */
	u32 newest_list;	/* see flowsig_digests_verify(); goes with the key */

	/* Signing. */
	u64 starts;		/* monotonic, when it may take over */
	u64 raw_origin;		/* the raw clock at not_before */
	bool prepared;		/* the key can sign; any time */
	const struct flowsig_control_batch *batch;	/* any time */
	const u8 *announcement;
	size_t announcement_len;
	struct flowsig_parts parts;
};

/* Returns NULL, or what is wrong with parameters whose scheme and signature are known. */
const char *flowsig_params_fault(const struct flowsig_session_params *params);

static inline bool flowsig_params_are_timely(const struct flowsig_session_params *params, u64 now,
					     u64 tolerance)
{
	return now + tolerance >= params->not_before &&
	       now - min_t(u64, now, tolerance) <= params->not_after;
}

/* For an entry whose parameters are filled in, and have no fault. */
void flowsig_session_set_key(struct flowsig_session_entry *session, struct flowsig_key *key);
/* @message must outlast the session. */
void flowsig_session_set_announcement(struct flowsig_session_entry *session, const u8 *message,
				      size_t len);
/* For a batch with all but its digests filled in. */
void flowsig_control_batch_hash(struct flowsig_control_batch *batch);

/* A timed signing session's time by the raw clock, which is what its time replies give. */
static inline u64 flowsig_session_raw_time(const struct flowsig_session_entry *session,
					   const struct flowsig_time *now)
{
	return session->params.not_before + (now->raw - session->raw_origin);
}

/*
 * How long a session is kept after its successor has started, for the seals that graphs
 * owe: the longest block period, and a margin for the timer.
 */
#define FLOWSIG_SEALING_TIME (1250 * NSEC_PER_MSEC)

/* The time that a signing session goes by. */
u64 flowsig_session_signing_time(const struct flowsig_session_entry *session,
				 const struct flowsig_time *now);
/* Which of a flow's session and its successor signs now. Either may be NULL, as may the result. */
struct flowsig_session_entry *flowsig_session_pick(struct flowsig_session_entry *session,
						   struct flowsig_session_entry *successor,
						   const struct flowsig_time *now);

/*
 * For a verifying session: its sender's time, for judging ages; and an upper bound
 * on that, for timed signatures. Each returns false if it is not known.
 */
bool flowsig_session_sender_time(const struct flowsig_session_entry *session,
				 const struct flowsig_time *at, u64 *time);
bool flowsig_session_upper_bound(const struct flowsig_session_entry *session,
				 const struct flowsig_time *at, u64 *time);

/* For the two below, a verifying session is idle this long after its loading or last signature. */
#define FLOWSIG_SESSION_IDLE_S 60

/* Whether no packet of it can be fresh again, or it has waited too long for a bound. */
static inline bool flowsig_session_is_over(const struct flowsig_session_entry *session,
					   const struct flowsig_time *at, bool idle, u64 tolerance)
{
	u64 now;

	if (!flowsig_session_sender_time(session, at, &now))
		return idle;
	return now > session->params.not_after + tolerance;
}

/*
 * Whether a full table may give it up. Replayed announcements can load sessions that never get
 * a bound. They could also be what fills the table, so none that has verified gives way to them.
 */
static inline bool flowsig_session_may_give_way(const struct flowsig_session_entry *session,
						bool has_verified, bool idle)
{
	return !has_verified && (idle || (session->synced && !session->bound));
}

#endif
