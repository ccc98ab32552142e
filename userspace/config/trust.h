/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Lists of trusted keys, from lines of the form KEY [from PREFIX] [until TIME]. */
#ifndef FLOWSIG_CONFIG_TRUST_H
#define FLOWSIG_CONFIG_TRUST_H

#include <stdio.h>

#include "proto/flow.h"
#include "proto/identity/pubkey.h"

/* All zero is an empty list. It takes at most FLOWSIG_MAX_TRUST entries. */
struct flowsig_trust_list {
	struct flowsig_trust *at;
	struct flowsig_pubkey *keys;	/* beside them */
	size_t count;
};

/*
 * A key's earliest "until" holds for all of its entries, in whatever order they
 * come. A line that repeats a key and its sources adds no entry.
 */
int flowsig_trust_add(struct flowsig_trust_list *list, const char *line,
		      struct flowsig_error *error);
/* Adds every line of a trust file. Gives "path:line: cause", and may have added some. */
int flowsig_trust_load(struct flowsig_trust_list *list, const char *path,
		       struct flowsig_error *error);

/*
 * A key's "until" refuses sessions that end after it, or that start in the period which
 * holds it. This is when the first of those can start, if they last @lifetime nanoseconds.
 */
u64 flowsig_until_first_refusal(const struct flowsig_pubkey *key, u64 until, u64 lifetime);
/* The same in words, for sessions of the default length. Returns whether that time has come. */
bool flowsig_until_explain(struct flowsig_error *text, const struct flowsig_pubkey *key, u64 until,
			   u64 now);

/* Writes @prefix and a line that flowsig_trust_add() takes. */
void flowsig_trust_print(const char *prefix, const struct flowsig_trust *trust,
			 const struct flowsig_pubkey *key, FILE *out);

#endif
