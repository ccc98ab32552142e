/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* An identity as the subject of certificates: what authorities say of it, and what it uses. */
#ifndef FLOWSIG_CORE_ENGINE_SUBJECT_H
#define FLOWSIG_CORE_ENGINE_SUBJECT_H

#include "../base/range.h"
#include "../state/cache.h"

#define FLOWSIG_QUOTA_SESSIONS		(FLOWSIG_MAX_SESSIONS / FLOWSIG_QUOTA_PARTS)
#define FLOWSIG_QUOTA_STREAMS		(FLOWSIG_MAX_STREAMS / FLOWSIG_QUOTA_PARTS)
#define FLOWSIG_QUOTA_TIMED_BYTES	(((size_t)FLOWSIG_MAX_TIMED_MIB << 20) / FLOWSIG_QUOTA_PARTS)

struct flowsig_grants {
	const struct flowsig_grant *at;
	unsigned int count;
	const struct flowsig_revocation *revocations;
	unsigned int revocation_count;
};

/* The host keeps it while it has a session, or its quota counts a stream. */
struct flowsig_subject {
	u8 key[FLOWSIG_HASH_LEN];		/* the identity's fingerprint */
	const struct flowsig_grants *grants;	/* or NULL; any time, as in a session's entry */
	struct flowsig_quota quota;
	unsigned int sessions;			/* the host counts these two */
	size_t timed_bytes;
};

/* NULL if there is no @subject, or nothing has been said of it. */
static inline const struct flowsig_grants *flowsig_grants_of(const struct flowsig_subject *subject)
{
	return subject ? READ_ONCE(subject->grants) : NULL;
}

/* Only then does its quota bind. */
static inline bool flowsig_subject_is_certified(const struct flowsig_subject *subject)
{
	const struct flowsig_grants *grants = flowsig_grants_of(subject);

	return grants && grants->count;
}

/* For one more session, with @timed_bytes in its key. */
static inline bool flowsig_subject_has_room(const struct flowsig_subject *subject,
					    size_t timed_bytes)
{
	return !flowsig_subject_is_certified(subject) ||
	       (subject->sessions < FLOWSIG_QUOTA_SESSIONS &&
		subject->timed_bytes + timed_bytes <= FLOWSIG_QUOTA_TIMED_BYTES);
}

static inline bool flowsig_subject_is_used(const struct flowsig_subject *subject)
{
	return subject->sessions || atomic64_read(&subject->quota.streams);
}

static inline bool flowsig_authority_equal(const struct flowsig_authority *a,
					   const struct flowsig_authority *b)
{
	return flowsig_key_equal(a, b, sizeof(*a));
}

bool flowsig_grant_is_valid(const struct flowsig_grant *grant);

#endif
