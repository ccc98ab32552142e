/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A session's Ed25519 service key, which signs its checkpoints and time replies. */
#ifndef FLOWSIG_PROTO_CONTROL_SERVICE_KEY_H
#define FLOWSIG_PROTO_CONTROL_SERVICE_KEY_H

#include "core/base/wire.h"

#define FLOWSIG_SERVICE_KEY_LEN		32
#define FLOWSIG_SERVICE_SECRET_LEN	64
#define FLOWSIG_VOUCHER_LEN		64

/* Whose word a piece or a time reply is. */
struct flowsig_service_key {
	u8 hash[FLOWSIG_HASH_LEN];	/* the announcement's */
	u8 key[FLOWSIG_SERVICE_KEY_LEN];
};

/* Each is drawn by itself, so nothing that remains can make an ended one again. */
void flowsig_service_key_make(struct flowsig_service_key *service_key,
			      u8 secret[FLOWSIG_SERVICE_SECRET_LEN]);
void flowsig_service_key_sign(u8 signature[FLOWSIG_VOUCHER_LEN],
			      const struct flowsig_service_key *service_key,
			      const u8 secret[FLOWSIG_SERVICE_SECRET_LEN],
			      enum flowsig_domain domain, const u8 *bytes, size_t len);
bool flowsig_service_key_verify(const u8 signature[FLOWSIG_VOUCHER_LEN],
				const struct flowsig_service_key *service_key,
				enum flowsig_domain domain, const u8 *bytes, size_t len);

#endif
