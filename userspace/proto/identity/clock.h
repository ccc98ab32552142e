/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* How far a clock is believed. Evolution cannot be undone, so a wrong one must not burn a key. */
#ifndef FLOWSIG_PROTO_IDENTITY_CLOCK_H
#define FLOWSIG_PROTO_IDENTITY_CLOCK_H

#include "proto/identity/pubkey.h"

#define FLOWSIG_DAY_S		86400ULL
#define FLOWSIG_YEAR_S		(FLOWSIG_DAY_S * 1461 / 4)

/* One reading of the host's clocks, in nanoseconds. */
struct flowsig_moment {
	u64 wall;
	u64 boot;		/* nobody can set it, and it runs during a suspend */
	bool synchronised;	/* says the kernel, of @wall */
};

struct flowsig_moment flowsig_moment_at(u64 wall);

/*
 * Whether the identity in @path, now in @period, may go on to the period of @now.
 * @believed starts as zero, and is kept from call to call. Returns 0 or:
 *   -ETIME        @now is before that period
 *   -ERANGE       it is too far ahead to be believed
 *   -EKEYEXPIRED  it is past the key's end
 */
int flowsig_moment_judge(struct flowsig_moment *believed, const struct flowsig_moment *now,
			 const struct flowsig_pubkey *key, u32 period, const char *path,
			 struct flowsig_error *error);
/* Only the rule that no operator can override. */
int flowsig_moment_check_erased(u64 wall, const struct flowsig_pubkey *key, u32 period,
				const char *path, struct flowsig_error *error);

/* From when the operator is to be told that the key is running out. */
u64 flowsig_pubkey_warning_time(const struct flowsig_pubkey *key);
void flowsig_pubkey_warn_of_end(const struct flowsig_pubkey *key, const char *path, u64 wall);

#endif
