/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A sender's long-lived key, which evolves with time; see docs/identities.md. */
#ifndef FLOWSIG_PROTO_IDENTITY_H
#define FLOWSIG_PROTO_IDENTITY_H

#include "proto/identity/clock.h"

#define FLOWSIG_MAX_PERIOD_S	FLOWSIG_YEAR_S
#define FLOWSIG_MAX_LIFETIME_S	(100 * FLOWSIG_YEAR_S)

/* Both halves, in locked memory. One thread at a time may use it. */
struct flowsig_identity;

/* A field that is zero takes its default. */
struct flowsig_identity_options {
	const char *construction;	/* "plain", or as for flowsig_fss_choose() */
	const char *base;
	u32 period_s;
	u64 lifetime_s;			/* at least this long */
	u64 now;			/* nanoseconds; the first period holds it */
};

/*
 * Writes a new identity to @path, durably and whole or not at all. Never
 * overwrites. @options may be NULL.
 */
int flowsig_identity_create(struct flowsig_identity **identity, const char *path,
			    const struct flowsig_identity_options *options,
			    struct flowsig_error *error);
/* Never writes. Returns -EACCES only if the caller may not read the file. */
int flowsig_identity_open(struct flowsig_identity **identity, const char *path,
			  struct flowsig_error *error);
void flowsig_identity_close(struct flowsig_identity *identity);

const struct flowsig_pubkey *flowsig_identity_pubkey(const struct flowsig_identity *identity);
const char *flowsig_identity_path(const struct flowsig_identity *identity);
/* The period in which flowsig_identity_sign() now signs. */
u32 flowsig_identity_period(const struct flowsig_identity *identity);

/*
 * Makes the identity's period the one that holds @now, durably, or says why not.
 * Call it before each signature, since another process may have evolved the file.
 */
int flowsig_identity_advance(struct flowsig_identity *identity, u64 now,
			     struct flowsig_error *error);
/*
 * Goes on to @period, unless it is there or further already, whatever the clock
 * says. Past the last period nothing is left. On failure the identity is whole.
 */
int flowsig_identity_evolve(struct flowsig_identity *identity, u32 period,
			    struct flowsig_error *error);
/*
 * Makes a copy in memory that signs in @period, and erases nothing; NULL if the
 * identity has come that far. Fails unless the file could follow it.
 */
int flowsig_identity_copy(struct flowsig_identity **copy, struct flowsig_identity *identity,
			  u32 period, struct flowsig_error *error);
/* Only catches up with the file. It computes nothing, and waits for a lock only briefly. */
int flowsig_identity_refresh(struct flowsig_identity *identity, struct flowsig_error *error);

/* Returns the signature's length or a negative errno: -EMSGSIZE if it needs more than @room. */
int flowsig_identity_sign(const struct flowsig_identity *identity,
			  const u8 digest[FLOWSIG_HASH_LEN], u8 *signature, size_t room);

#endif
