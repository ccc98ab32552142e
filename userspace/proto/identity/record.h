/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The highest period that this host has reached with each identity. It is kept
 * apart from the identity, so that restoring a backup does not take it back.
 */
#ifndef FLOWSIG_PROTO_IDENTITY_RECORD_H
#define FLOWSIG_PROTO_IDENTITY_RECORD_H

#include "proto/identity/pubkey.h"

#define FLOWSIG_DEFAULT_STATE "/var/lib/flowsig"

/* @period is 0 if there is no record, and on failure. */
int flowsig_record_read(u32 *period, const char *directory, const struct flowsig_pubkey *key,
			struct flowsig_error *error);
/* Never lowers a record. Makes @directory if need be. */
int flowsig_record_raise(u32 period, const char *directory, const struct flowsig_pubkey *key,
			 struct flowsig_error *error);

#endif
