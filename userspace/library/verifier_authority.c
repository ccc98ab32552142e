// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A verifier's certificates and revocation lists, as its caller sees them. */
#include <stdlib.h>

#include "config/expiry.h"
#include "library/verifier.h"

int flowsig_verifier_authorities_use(struct flowsig_verifier *verifier,
				     const struct flowsig_options *options)
{
	const struct flowsig_files *lists = &options->section->lists;
	struct flowsig_list *copies[FLOWSIG_MAX_LISTS];

	for (size_t i = 0; i < lists->count; i++) {
		copies[i] = flowsig_list_copy(lists->at[i].credential.list);
		if (copies[i])
			continue;
		while (i--)
			free(copies[i]);
		return -ENOMEM;
	}
	flowsig_cert_store_configure(&verifier->certificates,
				     &(struct flowsig_flows){ (struct flowsig_flow *)options->flow,
							      1 });
	verifier->host.flows.has_authorities = verifier->certificates.issuer_count;
	for (size_t i = 0; i < lists->count; i++)
		flowsig_cert_store_give_list(&verifier->certificates, copies[i]);
	return 0;
}

static bool expiry_at(struct flowsig_expiry *expiry, const struct flowsig_verifier *verifier,
		      size_t index)
{
	const struct flowsig_cert_store *store = &verifier->certificates;

	for (size_t i = 0; i < store->issuer_count; i++) {
		if (store->issuers[i].list && !index--) {
			*expiry = flowsig_list_expiry(store->issuers[i].list);
			return true;
		}
	}
	for (size_t i = 0; i < store->subjects.count; i++) {
		const struct flowsig_known_subject *known = store->subjects.items[i];

		if (!known->grants.count || known->grants.revocation_count ||
		    known->heard + FLOWSIG_RECENT < verifier->host.env.now.wall || index--)
			continue;
		*expiry = flowsig_grant_expiry(flowsig_grants_last(&known->grants,
								   verifier->policy.authorities,
								   verifier->policy.authority_count));
		return true;
	}
	return false;
}

const char *flowsig_verifier_expiry(struct flowsig_verifier *verifier, size_t index,
				    uint64_t *warning, uint64_t *end)
{
	struct flowsig_expiry expiry;

	if (!expiry_at(&expiry, verifier, index))
		return NULL;
	*warning = expiry.warning;
	*end = expiry.end;
	verifier->line = flowsig_expiry_text(&expiry, verifier->host.env.now.wall);
	return verifier->line.text;
}

const char *flowsig_verifier_revocations(struct flowsig_verifier *verifier, size_t index,
					 uint64_t *serial, const char **text)
{
	const struct flowsig_issuer *issuer;

	if (index >= verifier->certificates.issuer_count)
		return NULL;
	issuer = &verifier->certificates.issuers[index];
	*serial = issuer->list ? issuer->list->terms.serial : 0;
	if (text) {
		free(verifier->list_text);
		verifier->list_text = issuer->list ? flowsig_list_text(issuer->list) : NULL;
		*text = verifier->list_text;
	}
	flowsig_error_set(&verifier->line, 0, "%s.revoked",
			  flowsig_hex_text(issuer->authority.fingerprint, FLOWSIG_HASH_LEN).s);
	return verifier->line.text;
}

int flowsig_verifier_revoke(struct flowsig_verifier *verifier, const char *text, char *error)
{
	struct flowsig_credential credential;
	struct flowsig_error cause;
	int err = flowsig_credential_parse(&credential, text, strlen(text), FLOWSIG_WANT_LIST,
					   &cause);

	if (!err && flowsig_cert_store_add_list(&verifier->certificates, credential.list) < 0)
		err = flowsig_error_set(&cause, -ENOMEM, "out of memory");
	flowsig_credential_uninit(&credential);
	return flowsig_error_give(error, err, &cause);
}
