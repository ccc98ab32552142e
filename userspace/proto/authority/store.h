/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What a receiver has from its authorities: certificates, and the newest list of each. */
#ifndef FLOWSIG_PROTO_AUTHORITY_STORE_H
#define FLOWSIG_PROTO_AUTHORITY_STORE_H

#include "proto/authority/list.h"
#include "proto/authority/subjects.h"
#include "proto/flow.h"

/*
 * Anyone can replay the head of a list that no sender carries whole, so several may be under way.
 */
#define FLOWSIG_MAX_COMING 8

struct flowsig_issuer {
	struct flowsig_authority authority;
	struct flowsig_list *list;	/* or NULL, as any of the next may be */
	struct flowsig_list *coming[FLOWSIG_MAX_COMING];	/* newer, with parts missing */
	u64 warned_of;			/* the user's, as in a subject */
};

/* It outlasts any config, so that a reload forgets nothing of an authority that stays. */
struct flowsig_cert_store {
	struct flowsig_issuer issuers[FLOWSIG_MAX_AUTHORITIES];
	size_t issuer_count;
	struct flowsig_map subjects;
	struct flowsig_known_subject stranger;	/* for flowsig_cert_store_grants() */
};

enum flowsig_news_kind {
	FLOWSIG_NEWS_NONE,
	FLOWSIG_NEWS_MALFORMED,
	FLOWSIG_NEWS_FORGED,
	FLOWSIG_NEWS_STRANGER,		/* in the name of an authority that is not in use */
	FLOWSIG_NEWS_CERTIFICATE,
	FLOWSIG_NEWS_LIST,
};

struct flowsig_news {
	enum flowsig_news_kind kind;
	struct flowsig_known_subject *subject;	/* of a new certificate */
	struct flowsig_issuer *issuer;		/* of a new list */
};

void flowsig_cert_store_init(struct flowsig_cert_store *store);
void flowsig_cert_store_uninit(struct flowsig_cert_store *store);
/* From now on it has the authorities of these flows, which are within the limit. */
void flowsig_cert_store_configure(struct flowsig_cert_store *store,
				  const struct flowsig_flows *flows);
struct flowsig_issuer *flowsig_cert_store_issuer(struct flowsig_cert_store *store,
						 const struct flowsig_authority *authority);

/* For a message that anyone may have sent. */
struct flowsig_news flowsig_cert_store_take(struct flowsig_cert_store *store, const u8 *message,
					    size_t len, u64 wall);
/* Copies a whole list. Returns 1, 0 unless it is the newest of an authority in use, or -ENOMEM. */
int flowsig_cert_store_add_list(struct flowsig_cert_store *store, const struct flowsig_list *list);

/* The same, for a list that the store takes over in any case. */
bool flowsig_cert_store_give_list(struct flowsig_cert_store *store, struct flowsig_list *list);

/* Takes no room, and lasts only until the next call on the store. */
const struct flowsig_grants *flowsig_cert_store_grants(struct flowsig_cert_store *store,
						       const u8 *identity);
/* Its grants are kept up to date, for as long as it is used. NULL if there is no room. */
struct flowsig_known_subject *flowsig_cert_store_subject(struct flowsig_cert_store *store,
							 const u8 *identity);

#endif
