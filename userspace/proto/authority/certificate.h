/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The message in which an authority vouches for an identity; see docs/protocol.md. */
#ifndef FLOWSIG_PROTO_AUTHORITY_CERTIFICATE_H
#define FLOWSIG_PROTO_AUTHORITY_CERTIFICATE_H

#include "core/engine/subject.h"
#include "proto/authority/ssh.h"

#define FLOWSIG_CERTIFICATE_NAMESPACE	"flowsig-certificate"
#define FLOWSIG_CREDENTIAL_VERSION	1

/* Its pointers lead into the message that it was parsed from. */
struct flowsig_certificate {
	u8 identity[FLOWSIG_HASH_LEN];
	struct flowsig_grant grant;
	struct flowsig_ssh_signature signature;
	const u8 *message;
	size_t signed_len;
};

/* Writes what the authority is to sign, and returns its length. The signature follows that. */
size_t flowsig_certificate_write(u8 message[FLOWSIG_MAX_PIECE], const u8 identity[FLOWSIG_HASH_LEN],
				 const struct flowsig_grant *grant);
/* The first is cheap, and checks all but the signature. */
bool flowsig_certificate_parse(struct flowsig_certificate *certificate, const u8 *message,
			       size_t len);
bool flowsig_certificate_verify(const struct flowsig_certificate *certificate);

/* The operator is told of a certificate or a list once two thirds of its life have passed. */
static inline u64 flowsig_warning_time(u64 start, u64 end)
{
	return end - (end - start) / 3;
}

#endif
