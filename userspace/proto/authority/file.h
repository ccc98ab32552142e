/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Certificates and revocation lists as text: their control messages, in PEM's wrapping. */
#ifndef FLOWSIG_PROTO_AUTHORITY_FILE_H
#define FLOWSIG_PROTO_AUTHORITY_FILE_H

#include <stdio.h>

#include "proto/authority/list.h"

#define FLOWSIG_CERTIFICATE_LABEL	"FLOWSIG CERTIFICATE"
#define FLOWSIG_LIST_LABEL		"FLOWSIG REVOCATION LIST"

/* One of the two, signed by the key that it names. All zero holds nothing. */
struct flowsig_credential {
	u8 *bytes;		/* its messages, each after its length */
	size_t len;
	struct flowsig_list *list;
	struct flowsig_certificate certificate;	/* if there is no list */
};

enum flowsig_wanted { FLOWSIG_WANT_EITHER, FLOWSIG_WANT_CERTIFICATE, FLOWSIG_WANT_LIST };

/* Both leave it empty on failure. The second names the path, and gives -ENOENT if it is absent. */
int flowsig_credential_parse(struct flowsig_credential *credential, const char *text, size_t len,
			     enum flowsig_wanted wanted, struct flowsig_error *error);
int flowsig_credential_load(struct flowsig_credential *credential, const char *path,
			    enum flowsig_wanted wanted, struct flowsig_error *error);
void flowsig_credential_uninit(struct flowsig_credential *credential);

/* The caller frees these. NULL if there is no memory. */
char *flowsig_pem_text(const char *label, const u8 *bytes, size_t len);
char *flowsig_list_text(const struct flowsig_list *list);

#endif
