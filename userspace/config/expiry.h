/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The ends of certificates and revocation lists, of which an operator must hear in time. */
#ifndef FLOWSIG_CONFIG_EXPIRY_H
#define FLOWSIG_CONFIG_EXPIRY_H

#include "config/config.h"

struct flowsig_expiry {
	bool is_list;
	char name[FLOWSIG_MAX_NAME + 1];	/* a certificate's, or a list's authority */
	struct flowsig_authority authority;
	u64 warning;				/* from when to warn */
	u64 end;
};

struct flowsig_expiry flowsig_grant_expiry(const struct flowsig_grant *grant);
struct flowsig_expiry flowsig_list_expiry(const struct flowsig_list *list);
/*
 * Number @index of a sign section's: each authority's last certificate, and last list.
 * Returns false past the end.
 */
bool flowsig_section_expiry(struct flowsig_expiry *expiry, const struct flowsig_section *section,
			    size_t index);
/* What it is, when it ends, and what to do. */
struct flowsig_error flowsig_expiry_text(const struct flowsig_expiry *expiry, u64 wall);
/* Logs each certificate of a sign flow that will not serve as it is. */
void flowsig_section_warn_of_certificates(const struct flowsig_section *section,
					  const struct flowsig_flow *flow);

#endif
