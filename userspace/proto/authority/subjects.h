/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A program's table of identities, and of what authorities have said of each. */
#ifndef FLOWSIG_PROTO_AUTHORITY_SUBJECTS_H
#define FLOWSIG_PROTO_AUTHORITY_SUBJECTS_H

#include "base/map.h"
#include "core/engine/subject.h"

#define FLOWSIG_MAX_SUBJECTS (2 * FLOWSIG_MAX_SESSIONS)

struct flowsig_known_subject {
	struct flowsig_subject subject;		/* starts with its key */
	struct flowsig_grants grants;		/* which that points at */
	struct flowsig_grant *at;
	struct flowsig_revocation revocations[FLOWSIG_MAX_AUTHORITIES];
	u64 heard;	/* the wall time when one of its certificates last came */
	u64 warned_of;	/* the user's: the end of which the operator was last told */
};

void flowsig_subjects_init(struct flowsig_map *subjects);
void flowsig_subjects_uninit(struct flowsig_map *subjects);
/* Finds or adds it, if need be in the place of an unused one. NULL if there is no room. */
struct flowsig_known_subject *flowsig_subjects_get(struct flowsig_map *subjects,
						   const u8 *identity);
/* NULL if the table lacks it. */
const struct flowsig_grants *flowsig_subjects_grants(const struct flowsig_map *subjects,
						     const u8 *identity);

bool flowsig_grants_have(const struct flowsig_grants *grants, const struct flowsig_grant *grant);
/* Either may be NULL, which is the same as none. */
bool flowsig_grants_equal(const struct flowsig_grants *a, const struct flowsig_grants *b);
/* Returns whether the grant is new, and has found room. @wall decides which gives way. */
bool flowsig_subject_add_grant(struct flowsig_known_subject *known,
			       const struct flowsig_grant *grant, u64 wall);
/* Of those from these authorities, the one that ends last; or NULL. @grants may be NULL. */
const struct flowsig_grant *flowsig_grants_last(const struct flowsig_grants *grants,
						const struct flowsig_authority *authorities,
						size_t count);

#endif
