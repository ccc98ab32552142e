// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "../crypto/hors.h"
#include "digests.h"

#define DIGEST_LEN	8
#define OVERHEAD	(FLOWSIG_BODY_AT + FLOWSIG_HORS_SIGNATURE_LEN)

_Static_assert(OVERHEAD + FLOWSIG_MAX_DIGESTS * DIGEST_LEN <= FLOWSIG_MAX_PIECE,
	       "a list must cross any IPv6 link");

u64 flowsig_control_digest(const u8 *message, size_t len)
{
	const u8 domain = FLOWSIG_DOMAIN_LISTED;
	u8 hash[FLOWSIG_HASH_LEN];

	flowsig_hash(hash, NULL, &domain, 1, message, len);
	return get_unaligned_be64(hash);
}

static void hash_list(u8 out[FLOWSIG_HASH_LEN], const struct flowsig_session *session,
		      const u8 *digests, size_t len)
{
	u8 head[1 + FLOWSIG_HASH_LEN] = { FLOWSIG_DOMAIN_DIGESTS };

	memcpy(head + 1, session->hash, FLOWSIG_HASH_LEN);
	flowsig_hash(out, NULL, head, sizeof(head), digests, len);
}

bool flowsig_digests_add(struct flowsig_digests *list, u64 digest)
{
	if (list->count == FLOWSIG_MAX_DIGESTS)
		return false;
	put_unaligned_be64(digest, list->message + FLOWSIG_BODY_AT + list->count++ * DIGEST_LEN);
	return true;
}

int flowsig_digests_sign(struct flowsig_digests *list, const struct flowsig_session *session,
			 u64 now, struct flowsig_signature_scratch *scratch)
{
	u8 *body = flowsig_control_write(list->message, FLOWSIG_KIND_DIGESTS, session->hash);
	size_t len = list->count * DIGEST_LEN;
	u8 digest[FLOWSIG_HASH_LEN];
	int err;

	hash_list(digest, session, body, len);
	err = flowsig_hors.sign(session->key, digest, body + len, now, scratch);
	return err ?: (int)(OVERHEAD + len);
}

enum flowsig_counter flowsig_digests_verify(const u8 *message, size_t len,
					    const struct flowsig_session *session, u32 *newest,
					    u64 now, struct flowsig_signature_scratch *scratch)
{
	u8 digest[FLOWSIG_HASH_LEN];
	enum flowsig_counter verdict;
	const u8 *signature;

	if (len <= OVERHEAD || len > OVERHEAD + FLOWSIG_MAX_DIGESTS * DIGEST_LEN ||
	    (len - OVERHEAD) % DIGEST_LEN)
		return FLOWSIG_MALFORMED;
	signature = message + len - FLOWSIG_HORS_SIGNATURE_LEN;
	if (get_unaligned_be32(signature) <= *newest)
		return FLOWSIG_REPLAYED;
	hash_list(digest, session, message + FLOWSIG_BODY_AT, len - OVERHEAD);
	verdict = flowsig_hors.verify(session->key, digest, signature, FLOWSIG_ALL_LEVELS, now,
				      scratch);
	if (verdict == FLOWSIG_VERIFIED)
		*newest = get_unaligned_be32(signature);
	return verdict;
}

void flowsig_expected_add(struct flowsig_expected *expected, const u8 *message, size_t len)
{
	for (size_t at = FLOWSIG_BODY_AT; at < len - FLOWSIG_HORS_SIGNATURE_LEN; at += DIGEST_LEN) {
		u64 digest = get_unaligned_be64(message + at);

		expected->slots[digest % FLOWSIG_EXPECTED_SLOTS] = digest;
	}
}

bool flowsig_expected_take(struct flowsig_expected *expected, u64 digest)
{
	u64 *slot = &expected->slots[digest % FLOWSIG_EXPECTED_SLOTS];

	if (*slot != digest)
		return false;
	*slot = 0;
	return true;
}
