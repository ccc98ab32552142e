// SPDX-License-Identifier: GPL-2.0
#include <linux/slab.h>

#include "subject.h"

struct kept_grants {
	struct flowsig_grants grants;
	struct rcu_head rcu;
	struct flowsig_grant at[];	/* and then the revocations */
};

struct flowsig_grants *flowsig_net_grants_alloc(unsigned int count, unsigned int revocations)
{
	struct kept_grants *kept;

	kept = kmalloc(struct_size(kept, at, count) +
			       revocations * sizeof(struct flowsig_revocation),
		       GFP_KERNEL_ACCOUNT);
	if (!kept)
		return NULL;
	kept->grants = (struct flowsig_grants){
		kept->at, count, (void *)(kept->at + count), revocations,
	};
	return &kept->grants;
}

void flowsig_net_grants_free(const struct flowsig_grants *grants)
{
	kfree(grants);
}

struct flowsig_subject *flowsig_net_subject_find(struct flowsig_net_subjects *subjects,
						 const u8 *identity)
{
	struct flowsig_net_subject *entry;

	hash_for_each_possible(subjects->by_key, entry, by_key, get_unaligned_be64(identity))
		if (!memcmp(entry->subject.key, identity, FLOWSIG_HASH_LEN))
			return &entry->subject;
	return NULL;
}

struct flowsig_subject *flowsig_net_subject_get(struct flowsig_net_subjects *subjects,
						const u8 *identity)
{
	struct flowsig_subject *subject = flowsig_net_subject_find(subjects, identity);
	struct flowsig_net_subject *entry;

	if (subject)
		return subject;
	entry = kzalloc(sizeof(*entry), GFP_KERNEL_ACCOUNT);
	if (!entry)
		return NULL;
	memcpy(entry->subject.key, identity, FLOWSIG_HASH_LEN);
	entry->serial = ++subjects->serial;
	hash_add(subjects->by_key, &entry->by_key, get_unaligned_be64(identity));
	list_add_tail(&entry->link, &subjects->list);
	return &entry->subject;
}

void flowsig_net_subject_set(struct flowsig_subject *subject, const struct flowsig_grants *grants)
{
	struct kept_grants *old = (struct kept_grants *)subject->grants;

	/* The engine reads it under RCU. */
	smp_store_release(&subject->grants, grants);
	if (old)
		kfree_rcu(old, rcu);
}

/* A session counts until it is freed, which is a grace period after its last reader. */
bool flowsig_net_subjects_sweep(struct flowsig_net_subjects *subjects)
{
	struct flowsig_net_subject *entry, *next;

	list_for_each_entry_safe(entry, next, &subjects->list, link) {
		if (flowsig_subject_is_used(&entry->subject))
			continue;
		hash_del(&entry->by_key);
		list_del(&entry->link);
		flowsig_net_grants_free(entry->subject.grants);
		kfree(entry);
	}
	return !list_empty(&subjects->list);
}
