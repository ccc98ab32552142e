/* SPDX-License-Identifier: GPL-2.0 */
/* A session's Ed25519 service key, which signs its checkpoints and time replies. */
#ifndef FLOWSIG_PROTO_CONTROL_VOUCHER_H
#define FLOWSIG_PROTO_CONTROL_VOUCHER_H

#include "core/base/wire.h"

#define FLOWSIG_SERVICE_KEY_LEN		32
#define FLOWSIG_SERVICE_SECRET_LEN	64
#define FLOWSIG_VOUCHER_LEN		64

/* Whose word a piece or a time reply is. */
struct flowsig_voucher {
	u8 hash[FLOWSIG_HASH_LEN];	/* the announcement's */
	u8 key[FLOWSIG_SERVICE_KEY_LEN];
};

void flowsig_voucher_sign(u8 signature[FLOWSIG_VOUCHER_LEN], const struct flowsig_voucher *voucher,
			  const u8 secret[FLOWSIG_SERVICE_SECRET_LEN], enum flowsig_domain domain,
			  const u8 *bytes, size_t len);
bool flowsig_voucher_verify(const u8 signature[FLOWSIG_VOUCHER_LEN],
			    const struct flowsig_voucher *voucher, enum flowsig_domain domain,
			    const u8 *bytes, size_t len);

#endif
