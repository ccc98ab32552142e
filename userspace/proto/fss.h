/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Forward-secure signatures: the generic constructions, over any base signature.
 * They know nothing of files or clocks. docs/papers/constructions.md specifies them.
 */
#ifndef FLOWSIG_PROTO_FSS_H
#define FLOWSIG_PROTO_FSS_H

#include "base/text.h"

#define FLOWSIG_FSS_MAX_SHAPE		16
#define FLOWSIG_FSS_PUBLIC_LEN		32
#define FLOWSIG_FSS_SEED_LEN		32
#define FLOWSIG_FSS_MAX_PERIODS		(1U << 30)
#define FLOWSIG_FSS_MAX_SIGNATURE	14336

/* A composition of constructions and a base. All but @shape follows from it. */
struct flowsig_fss {
	u8 shape[FLOWSIG_FSS_MAX_SHAPE];
	size_t shape_len;
	u32 periods;
	size_t secret_len;	/* the same in every period */
	size_t signature_len;	/* the longest */
};

/*
 * The smallest scheme of a named @construction and @base with at least @periods.
 * Either may be NULL for the default. @construction may also spell a composition.
 */
int flowsig_fss_choose(struct flowsig_fss *fss, const char *construction, const char *base,
		       u32 periods, struct flowsig_error *error);
/* Takes untrusted bytes, which must be exactly one shape within the limits. */
bool flowsig_fss_import(struct flowsig_fss *fss, const u8 *shape, size_t len);
/* The composition, as flowsig_fss_choose() reads it, and the base's name. */
struct flowsig_text flowsig_fss_text(const struct flowsig_fss *fss);
const char *flowsig_fss_base_name(const struct flowsig_fss *fss);

/*
 * A secret is fss->secret_len plain bytes, fit to be stored, in memory from
 * flowsig_key_alloc(). These return 0 or -ENOMEM, and depend on their inputs alone.
 */
int flowsig_fss_keygen(const struct flowsig_fss *fss, u8 *secret,
		       u8 public_key[FLOWSIG_FSS_PUBLIC_LEN], const u8 seed[FLOWSIG_FSS_SEED_LEN]);
/* Leaps over the periods between, and leaves no secret of one before @to. Failure spoils it. */
int flowsig_fss_update(const struct flowsig_fss *fss, u8 *secret, u32 from, u32 to);
/* @period is the secret's own. Returns the signature's length, or -ENOMEM. */
int flowsig_fss_sign(const struct flowsig_fss *fss, const u8 *secret, u32 period,
		     const u8 digest[FLOWSIG_HASH_LEN], u8 *signature);
/* Nobody without the secret can turn a signature into another that verifies. */
bool flowsig_fss_verify(const struct flowsig_fss *fss, const u8 public_key[FLOWSIG_FSS_PUBLIC_LEN],
			u32 period, const u8 digest[FLOWSIG_HASH_LEN], const u8 *signature,
			size_t len);

#endif
