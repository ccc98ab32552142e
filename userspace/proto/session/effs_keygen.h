/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef FLOWSIG_PROTO_SESSION_EFFS_KEYGEN_H
#define FLOWSIG_PROTO_SESSION_EFFS_KEYGEN_H

#include "core/crypto/signature.h"

/*
 * Makes an eFFS key pair, as flowsig_effs.import() takes it, with the secret in
 * locked memory. Slow, and safe in any thread. Returns 0, -EINVAL or -ENOMEM.
 */
int flowsig_effs_keygen(struct flowsig_key_source *pair, unsigned int bits, unsigned int levels);
void flowsig_key_source_free(struct flowsig_key_source *pair);

#endif
