// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <stdlib.h>

#include "proto/authority/subjects.h"

void flowsig_subjects_init(struct flowsig_map *subjects)
{
	*subjects = FLOWSIG_MAP(struct flowsig_subject, FLOWSIG_MAX_SUBJECTS);
	subjects->item_len = sizeof(struct flowsig_known_subject);
}

void flowsig_subjects_uninit(struct flowsig_map *subjects)
{
	for (size_t i = 0; i < subjects->count; i++)
		free(((struct flowsig_known_subject *)subjects->items[i])->at);
	flowsig_map_uninit(subjects);
}

/* Senders repeat their certificates, so the one heard longest ago is least missed. */
static void make_room(struct flowsig_map *subjects)
{
	struct flowsig_known_subject *oldest = NULL;
	size_t at = 0;

	for (size_t i = 0; i < subjects->count; i++) {
		struct flowsig_known_subject *known = subjects->items[i];

		if (!flowsig_subject_is_used(&known->subject) &&
		    (!oldest || known->heard < oldest->heard)) {
			oldest = known;
			at = i;
		}
	}
	if (!oldest)
		return;
	free(oldest->at);
	flowsig_map_remove(subjects, at);
}

struct flowsig_known_subject *flowsig_subjects_get(struct flowsig_map *subjects, const u8 *identity)
{
	struct flowsig_known_subject *known = flowsig_map_find(subjects, identity);

	if (known)
		return known;
	if (subjects->count == subjects->limit)
		make_room(subjects);
	known = flowsig_map_get(subjects, identity);
	if (known) {
		known->subject.grants = &known->grants;
		known->grants.revocations = known->revocations;
	}
	return known;
}

const struct flowsig_grants *flowsig_subjects_grants(const struct flowsig_map *subjects,
						     const u8 *identity)
{
	return flowsig_grants_of(flowsig_map_find(subjects, identity));
}

/* Neither a grant nor a revocation has padding, so its bytes are its value. */
bool flowsig_grants_have(const struct flowsig_grants *grants, const struct flowsig_grant *grant)
{
	for (unsigned int i = 0; grants && i < grants->count; i++)
		if (!memcmp(&grants->at[i], grant, sizeof(*grant)))
			return true;
	return false;
}

bool flowsig_grants_equal(const struct flowsig_grants *a, const struct flowsig_grants *b)
{
	static const struct flowsig_grants none;

	a = a ?: &none;
	b = b ?: &none;
	return a->count == b->count && a->revocation_count == b->revocation_count &&
	       (!a->count || !memcmp(a->at, b->at, a->count * sizeof(*a->at))) &&
	       (!a->revocation_count || !memcmp(a->revocations, b->revocations,
						a->revocation_count * sizeof(*a->revocations)));
}

/* One that has ended is worth less than any other; otherwise the later is worth more. */
static bool is_worth_less(const struct flowsig_grant *a, const struct flowsig_grant *b, u64 wall)
{
	if ((a->not_after < wall) != (b->not_after < wall))
		return a->not_after < wall;
	return a->not_before < b->not_before;
}

/*
 * Which gives way to @grant: its own authority's least or, if that has none, anyone's.
 * So no authority shuts out another, and no replay of old certificates pushes out a good one.
 */
static struct flowsig_grant *victim_for(struct flowsig_known_subject *known,
					const struct flowsig_grant *grant, u64 wall)
{
	struct flowsig_grant *least = known->at, *own = NULL;

	for (struct flowsig_grant *at = known->at; at < known->at + known->grants.count; at++) {
		if (is_worth_less(at, least, wall))
			least = at;
		if (flowsig_authority_equal(&at->authority, &grant->authority) &&
		    (!own || is_worth_less(at, own, wall)))
			own = at;
	}
	if (least->not_after < wall && grant->not_after >= wall)
		return least;
	if (!own)
		return least->not_after < wall || grant->not_after >= wall ? least : NULL;
	return is_worth_less(own, grant, wall) ? own : NULL;
}

bool flowsig_subject_add_grant(struct flowsig_known_subject *known,
			       const struct flowsig_grant *grant, u64 wall)
{
	struct flowsig_grant *place;

	if (flowsig_grants_have(&known->grants, grant))
		return false;
	if (known->grants.count == FLOWSIG_MAX_GRANTS) {
		place = victim_for(known, grant, wall);
	} else {
		place = reallocarray(known->at, known->grants.count + 1, sizeof(*place));
		if (!place)
			return false;
		known->at = place;
		known->grants.at = place;
		place += known->grants.count++;
	}
	if (place)
		*place = *grant;
	return place;
}

const struct flowsig_grant *flowsig_grants_last(const struct flowsig_grants *grants,
						const struct flowsig_authority *authorities,
						size_t count)
{
	const struct flowsig_grant *last = NULL;

	for (unsigned int i = 0; grants && i < grants->count; i++)
		for (size_t j = 0; j < count; j++)
			if (flowsig_authority_equal(&grants->at[i].authority, &authorities[j]) &&
			    (!last || grants->at[i].not_after > last->not_after))
				last = &grants->at[i];
	return last;
}
