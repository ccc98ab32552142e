// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <stdlib.h>

#include "proto/authority/store.h"

#define for_each_issuer(issuer, store) \
	for (struct flowsig_issuer *issuer = (store)->issuers; \
	     issuer < (store)->issuers + (store)->issuer_count; issuer++)
#define for_each_coming(place, issuer) \
	for (struct flowsig_list **place = (issuer)->coming; \
	     place < (issuer)->coming + FLOWSIG_MAX_COMING; place++)

void flowsig_cert_store_init(struct flowsig_cert_store *store)
{
	*store = (struct flowsig_cert_store){};
	flowsig_subjects_init(&store->subjects);
}

void flowsig_cert_store_uninit(struct flowsig_cert_store *store)
{
	flowsig_cert_store_configure(store, &(struct flowsig_flows){});
	flowsig_subjects_uninit(&store->subjects);
}

struct flowsig_issuer *flowsig_cert_store_issuer(struct flowsig_cert_store *store,
						 const struct flowsig_authority *authority)
{
	for_each_issuer(issuer, store)
		if (flowsig_authority_equal(&issuer->authority, authority))
			return issuer;
	return NULL;
}

static void subject_refresh(struct flowsig_cert_store *store, struct flowsig_known_subject *known)
{
	unsigned int kept = 0;

	for (unsigned int i = 0; i < known->grants.count; i++)
		if (flowsig_cert_store_issuer(store, &known->at[i].authority))
			known->at[kept++] = known->at[i];
	known->grants.count = kept;
	known->grants.revocations = known->revocations;
	known->grants.revocation_count = 0;
	for_each_issuer(issuer, store) {
		const struct flowsig_revoked *revoked =
			issuer->list ? flowsig_list_find(issuer->list, known->subject.key) : NULL;

		if (revoked)
			known->revocations[known->grants.revocation_count++] =
				(struct flowsig_revocation){ issuer->authority,
							     flowsig_revoked_since(revoked) };
	}
}

static void refresh(struct flowsig_cert_store *store)
{
	for (size_t i = 0; i < store->subjects.count; i++)
		subject_refresh(store, store->subjects.items[i]);
}

static bool flows_name(const struct flowsig_flows *flows, const struct flowsig_authority *authority)
{
	for (size_t i = 0; i < flows->count; i++)
		if (flowsig_flow_has_authority(&flows->at[i], authority))
			return true;
	return false;
}

void flowsig_cert_store_configure(struct flowsig_cert_store *store,
				  const struct flowsig_flows *flows)
{
	size_t kept = 0;

	for_each_issuer(issuer, store) {
		if (flows_name(flows, &issuer->authority)) {
			store->issuers[kept++] = *issuer;
		} else {
			free(issuer->list);
			for_each_coming(place, issuer)
				free(*place);
		}
	}
	store->issuer_count = kept;
	for (size_t i = 0; i < flows->count; i++) {
		for (size_t j = 0; j < flows->at[i].authority_count; j++) {
			const struct flowsig_authority *authority = &flows->at[i].authorities[j];

			if (store->issuer_count < FLOWSIG_MAX_AUTHORITIES &&
			    !flowsig_cert_store_issuer(store, authority))
				store->issuers[store->issuer_count++] =
					(struct flowsig_issuer){ .authority = *authority };
		}
	}
	refresh(store);
}

const struct flowsig_grants *flowsig_cert_store_grants(struct flowsig_cert_store *store,
						       const u8 *identity)
{
	const struct flowsig_grants *grants = flowsig_subjects_grants(&store->subjects, identity);

	if (grants)
		return grants;
	memcpy(store->stranger.subject.key, identity, FLOWSIG_HASH_LEN);
	subject_refresh(store, &store->stranger);
	return &store->stranger.grants;
}

struct flowsig_known_subject *flowsig_cert_store_subject(struct flowsig_cert_store *store,
							 const u8 *identity)
{
	struct flowsig_known_subject *known = flowsig_subjects_get(&store->subjects, identity);

	if (known)
		subject_refresh(store, known);
	return known;
}

/* One that is out of date is kept too: it says why its sender is refused. */
static struct flowsig_news take_certificate(struct flowsig_cert_store *store, const u8 *message,
					    size_t len, u64 wall)
{
	struct flowsig_certificate certificate;
	struct flowsig_known_subject *known;

	if (!flowsig_certificate_parse(&certificate, message, len))
		return (struct flowsig_news){ .kind = FLOWSIG_NEWS_MALFORMED };
	if (!flowsig_cert_store_issuer(store, &certificate.grant.authority))
		return (struct flowsig_news){ .kind = FLOWSIG_NEWS_STRANGER };
	known = flowsig_map_find(&store->subjects, certificate.identity);
	if (!known || !flowsig_grants_have(&known->grants, &certificate.grant)) {
		if (!flowsig_certificate_verify(&certificate))
			return (struct flowsig_news){ .kind = FLOWSIG_NEWS_FORGED };
		known = flowsig_cert_store_subject(store, certificate.identity);
	}
	if (known)
		known->heard = wall;
	if (!known || !flowsig_subject_add_grant(known, &certificate.grant, wall))
		return (struct flowsig_news){};
	return (struct flowsig_news){ .kind = FLOWSIG_NEWS_CERTIFICATE, .subject = known };
}

static u64 serial_of(const struct flowsig_list *list)
{
	return list ? list->terms.serial : 0;
}

static bool is_newer(u64 serial, const struct flowsig_list *than)
{
	return !than || serial > than->terms.serial;
}

static void adopt(struct flowsig_cert_store *store, struct flowsig_issuer *issuer,
		  struct flowsig_list *list)
{
	free(issuer->list);
	issuer->list = list;
	for_each_coming(place, issuer) {
		if (*place && !is_newer(serial_of(*place), list)) {
			free(*place);
			*place = NULL;
		}
	}
	refresh(store);
}

static struct flowsig_news adopt_if_whole(struct flowsig_cert_store *store,
					  struct flowsig_issuer *issuer,
					  struct flowsig_list **place)
{
	struct flowsig_list *list = *place;

	if (list->missing)
		return (struct flowsig_news){};
	*place = NULL;
	adopt(store, issuer, list);
	return (struct flowsig_news){ .kind = FLOWSIG_NEWS_LIST, .issuer = issuer };
}

/* A free one, or that of the oldest. NULL if this list has one already, or is older than all. */
static struct flowsig_list **place_for(struct flowsig_issuer *issuer, u64 serial)
{
	struct flowsig_list **oldest = issuer->coming;

	for_each_coming(place, issuer) {
		if (*place && serial_of(*place) == serial)
			return NULL;
		if (!*place || serial_of(*place) < serial_of(*oldest))
			oldest = place;
	}
	return is_newer(serial, *oldest) ? oldest : NULL;
}

static struct flowsig_news take_head(struct flowsig_cert_store *store, const u8 *message,
				     size_t len)
{
	struct flowsig_list_head head;
	struct flowsig_issuer *issuer;
	struct flowsig_list *list, **place;
	int err;

	if (!flowsig_list_head_parse(&head, message, len))
		return (struct flowsig_news){ .kind = FLOWSIG_NEWS_MALFORMED };
	issuer = flowsig_cert_store_issuer(store, &head.signature.authority);
	if (!issuer)
		return (struct flowsig_news){ .kind = FLOWSIG_NEWS_STRANGER };
	place = place_for(issuer, head.terms.serial);
	if (!is_newer(head.terms.serial, issuer->list) || !place)
		return (struct flowsig_news){};
	err = flowsig_list_begin(&list, &head);
	if (err)
		return (struct flowsig_news){ .kind = err == -EBADMSG ? FLOWSIG_NEWS_FORGED :
									FLOWSIG_NEWS_NONE };
	free(*place);
	*place = list;
	return adopt_if_whole(store, issuer, place);
}

static struct flowsig_news take_part(struct flowsig_cert_store *store, const u8 *message,
				     size_t len)
{
	struct flowsig_news news = {};

	for_each_issuer(issuer, store)
		for_each_coming(place, issuer)
			if (!news.kind && *place && flowsig_list_add(*place, message, len))
				news = adopt_if_whole(store, issuer, place);
	return news;
}

struct flowsig_news flowsig_cert_store_take(struct flowsig_cert_store *store, const u8 *message,
					    size_t len, u64 wall)
{
	u8 kind = flowsig_control_kind(message, len);

	if (kind == FLOWSIG_KIND_LIST_HEAD)
		return take_head(store, message, len);
	if (kind == FLOWSIG_KIND_LIST_PART)
		return take_part(store, message, len);
	return take_certificate(store, message, len, wall);
}

bool flowsig_cert_store_give_list(struct flowsig_cert_store *store, struct flowsig_list *list)
{
	struct flowsig_issuer *issuer = flowsig_cert_store_issuer(store, &list->authority);
	bool newest = issuer && is_newer(list->terms.serial, issuer->list);

	if (newest)
		adopt(store, issuer, list);
	else
		free(list);
	return newest;
}

int flowsig_cert_store_add_list(struct flowsig_cert_store *store, const struct flowsig_list *list)
{
	struct flowsig_list *copy = flowsig_list_copy(list);

	return copy ? flowsig_cert_store_give_list(store, copy) : -ENOMEM;
}
