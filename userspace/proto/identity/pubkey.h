/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The public half of an identity. Each signature belongs to a period of the
 * key; a plain key has only period 0. docs/identities.md gives the format.
 */
#ifndef FLOWSIG_PROTO_IDENTITY_PUBKEY_H
#define FLOWSIG_PROTO_IDENTITY_PUBKEY_H

#include "proto/fss.h"

#define FLOWSIG_MAX_PUBLIC_IDENTITY	64

#define FLOWSIG_PUBKEY_VERSION		1
#define FLOWSIG_PUBKEY_PLAIN		1
#define FLOWSIG_PUBKEY_EVOLVING		2

/* The functions that fill one in have checked its form. */
struct flowsig_pubkey {
	u8 bytes[FLOWSIG_MAX_PUBLIC_IDENTITY];
	size_t len;
	u8 fingerprint[FLOWSIG_HASH_LEN];

	/* Read from @bytes. A plain key has one period, of length 0. */
	u32 start_s;
	u32 period_s;
	u32 periods;
};

bool flowsig_pubkey_import(struct flowsig_pubkey *key, const u8 *bytes, size_t len);
void flowsig_pubkey_make_plain(struct flowsig_pubkey *key, const u8 ed25519[32]);
void flowsig_pubkey_make(struct flowsig_pubkey *key, const struct flowsig_fss *fss, u32 start_s,
			 u32 period_s, const u8 root[FLOWSIG_FSS_PUBLIC_LEN]);
int flowsig_pubkey_parse(struct flowsig_pubkey *key, const char *text, struct flowsig_error *error);
struct flowsig_text flowsig_pubkey_text(const struct flowsig_pubkey *key);

/* False for a plain key. */
bool flowsig_pubkey_scheme(const struct flowsig_pubkey *key, struct flowsig_fss *fss);
/*
 * A period's span in nanoseconds, @end excluded; false if there is no such period.
 * A plain key's runs from 0 to U64_MAX, and every other ends below 2^63.
 */
bool flowsig_pubkey_period(const struct flowsig_pubkey *key, u32 period, u64 *start, u64 *end);
/* When the last period ends. */
u64 flowsig_pubkey_expiry(const struct flowsig_pubkey *key);
/* The period that holds @now: 0 before the first, and key->periods after the last. */
u32 flowsig_pubkey_period_at(const struct flowsig_pubkey *key, u64 now);

bool flowsig_pubkey_verify(const struct flowsig_pubkey *key, u32 period,
			   const u8 digest[FLOWSIG_HASH_LEN], const u8 *signature, size_t len);

static inline bool flowsig_pubkey_equal(const struct flowsig_pubkey *a,
					const struct flowsig_pubkey *b)
{
	return !memcmp(a->fingerprint, b->fingerprint, sizeof(a->fingerprint));
}

#endif
