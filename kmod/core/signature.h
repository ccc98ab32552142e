/* SPDX-License-Identifier: GPL-2.0 */
/* The interface of a signature algorithm. To add one, list it in signature.c. */
#ifndef FLOWSIG_CORE_SIGNATURE_H
#define FLOWSIG_CORE_SIGNATURE_H

#include "platform.h"

enum flowsig_signature_id {
	FLOWSIG_SIGNATURE_EFFS = 1,
};

#define FLOWSIG_MAX_SIGNATURE	1556	/* eFFS, 4096 bits, two levels */
#define FLOWSIG_ALL_LEVELS	0

/* Room for large numbers, which the kernel's stack has not got. */
struct flowsig_signature_scratch {
	u64 words[1024];
};

/* The start of each algorithm's key. Any number of callers may use it at once. */
struct flowsig_key {
	const struct flowsig_signature *ops;
	size_t signature_len;
};

struct flowsig_key_source {
	const u8 *public_key;
	size_t public_len;
	const u8 *secret_key;	/* NULL for a key that only verifies */
	size_t secret_len;
};

struct flowsig_signature {
	enum flowsig_signature_id id;
	const char *name;

	/* May sleep. Returns -ENOMEM, or -EINVAL with the cause in @why. */
	int (*import)(struct flowsig_key **key, const struct flowsig_key_source *source,
		      const char **why);
	void (*free)(struct flowsig_key *key);

	/*
	 * Optional: how many nanoseconds after @now the key can next sign. An
	 * algorithm that rations its signatures has this.
	 */
	u64 (*delay)(const struct flowsig_key *key, u64 now);
	/*
	 * Writes key->signature_len bytes. Returns -EAGAIN if the key cannot
	 * sign yet, and -EIO, with @signature zeroed, if the self-check failed.
	 */
	int (*sign)(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN], u8 *signature,
		    u64 now, struct flowsig_signature_scratch *scratch);

	/*
	 * How many leading bytes of a signature verify() vouches for at @level.
	 * A level above the key's own means all.
	 */
	size_t (*checked_len)(const struct flowsig_key *key, unsigned int level);
	bool (*verify)(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN],
		       const u8 *signature, unsigned int level, u64 now,
		       struct flowsig_signature_scratch *scratch);

	/* Optional: compares tuned routines with portable ones. May sleep. */
	bool (*selftest)(void);
};

extern const struct flowsig_signature flowsig_effs;

/* Each returns NULL if there is no such algorithm. */
const struct flowsig_signature *flowsig_signature_by_id(unsigned int id);
const struct flowsig_signature *flowsig_signature_by_name(const char *name);
bool flowsig_signature_selftest(void);

#endif
