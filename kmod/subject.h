/* SPDX-License-Identifier: GPL-2.0 */
/* The identities of verifying sessions, and what authorities have said of them. Needs fn->lock. */
#ifndef FLOWSIG_SUBJECT_H
#define FLOWSIG_SUBJECT_H

#include <linux/hashtable.h>

#include "core/engine/subject.h"

struct flowsig_net_subject {
	struct flowsig_subject subject;
	struct hlist_node by_key;
	struct list_head link;	/* in order of serial */
	u64 serial;
};

struct flowsig_net_subjects {
	struct list_head list;
	u64 serial;
	/* The daemon chooses the keys, from among those that are trusted. */
	DECLARE_HASHTABLE(by_key, 10);
};

/* With room for that many, to be filled in. */
struct flowsig_grants *flowsig_net_grants_alloc(unsigned int count, unsigned int revocations);
/* For grants that no subject has had. Takes NULL. */
void flowsig_net_grants_free(const struct flowsig_grants *grants);

struct flowsig_subject *flowsig_net_subject_find(struct flowsig_net_subjects *subjects,
						 const u8 *identity);
/* Finds or makes it; NULL if there is no memory. */
struct flowsig_subject *flowsig_net_subject_get(struct flowsig_net_subjects *subjects,
						const u8 *identity);
/* Takes over @grants, which may be NULL. */
void flowsig_net_subject_set(struct flowsig_subject *subject, const struct flowsig_grants *grants);
/* Frees those that are not used. Returns whether any is left. */
bool flowsig_net_subjects_sweep(struct flowsig_net_subjects *subjects);

#endif
