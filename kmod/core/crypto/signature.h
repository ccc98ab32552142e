/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The interface of a signature algorithm. To add one, list it in signature.c. */
#ifndef FLOWSIG_CORE_CRYPTO_SIGNATURE_H
#define FLOWSIG_CORE_CRYPTO_SIGNATURE_H

#include "../base/counters.h"
#include "../base/platform.h"

enum flowsig_signature_id {
	FLOWSIG_SIGNATURE_EFFS = 1,
	FLOWSIG_SIGNATURE_HORS = 2,
};

#define FLOWSIG_MAX_SIGNATURE	1556	/* eFFS, 4096 bits, two levels */
#define FLOWSIG_MAX_BEACON	20
#define FLOWSIG_ALL_LEVELS	0

/* Room for large numbers, which the kernel's stack has not got. */
struct flowsig_signature_scratch {
	u64 words[1024];
};

/* The start of each algorithm's key. Unless it is timed, many callers may use it at once. */
struct flowsig_key {
	const struct flowsig_signature *ops;
	size_t signature_len;
	size_t size;	/* of a timed key, in memory */
};

struct flowsig_key_source {
	const u8 *public_key;
	size_t public_len;
	const u8 *secret_key;	/* NULL for a key that only verifies */
	size_t secret_len;
};

/*
 * The extra needs of an algorithm whose signatures hold only if they arrive in
 * time. Its keys change with use, so each belongs to one session, and the host
 * serialises every call but prepare(). A signer's @now must be no later than
 * any clock that receivers bound. A verifier's must be an upper bound on that,
 * as of the packet's arrival or later.
 */
struct flowsig_timed {
	/* Whether a signer has prepared enough to start, or a verifier has a checkpoint. */
	bool (*is_ready)(const struct flowsig_key *key, u64 now);

	/* Signers. How many nanoseconds after @now the key can next sign. */
	u64 (*delay)(const struct flowsig_key *key, u64 now);
	/* Whether it can sign now, and has all of its burst in hand. */
	bool (*has_spare)(const struct flowsig_key *key, u64 now);
	/*
	 * One thread calls these in turn, away from the packet path, until schedule()
	 * returns false; and again at least ten times a second.
	 */
	bool (*schedule)(struct flowsig_key *key, u64 now);
	void (*prepare)(struct flowsig_key *key);
	/* What an idle signer sends to keep verifiers in step. Returns its length, or 0. */
	size_t (*beacon)(struct flowsig_key *key, u8 beacon[FLOWSIG_MAX_BEACON], u64 now);

	/*
	 * Verifiers. A beacon proves itself, and this returns whether it did. Forged
	 * ones cannot keep one that was @listed (digests.h) from being tried.
	 */
	bool (*take_beacon)(struct flowsig_key *key, const u8 *beacon, size_t len, bool listed,
			    u64 now, struct flowsig_signature_scratch *scratch);
	/* Takes a checkpoint that the host has authenticated. Returns 0 or -EINVAL. */
	int (*checkpoint)(struct flowsig_key *key, const u8 *checkpoint, size_t len);
};

struct flowsig_signature {
	enum flowsig_signature_id id;
	const char *name;
	const struct flowsig_timed *timed;	/* NULL for most */

	/* May sleep. Returns -ENOMEM, or -EINVAL with the cause in @error. */
	int (*import)(struct flowsig_key **key, const struct flowsig_key_source *source,
		      const char **error);
	void (*free)(struct flowsig_key *key);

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
	/* FLOWSIG_VERIFIED or FLOWSIG_FORGED; if timed, also FLOWSIG_STALE or FLOWSIG_PENDING. */
	enum flowsig_counter (*verify)(struct flowsig_key *key, const u8 digest[FLOWSIG_HASH_LEN],
				       const u8 *signature, unsigned int level, u64 now,
				       struct flowsig_signature_scratch *scratch);

	/*
	 * If there are levels: goes on to @level with a signature whose first
	 * @checked_len bytes have verified at a lower one.
	 */
	enum flowsig_counter (*verify_more)(const struct flowsig_key *key, const u8 *signature,
					    size_t checked_len, unsigned int level,
					    struct flowsig_signature_scratch *scratch);
};

extern const struct flowsig_signature flowsig_effs, flowsig_hors;

/* Each returns NULL if there is no such algorithm. */
const struct flowsig_signature *flowsig_signature_by_id(unsigned int id);
const struct flowsig_signature *flowsig_signature_by_name(const char *name);

#endif
