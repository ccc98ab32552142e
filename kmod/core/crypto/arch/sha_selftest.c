// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Each SHA-256 path against the platform's hash. */
#include "sha.h"

/* Full lanes and then an odd few, of lengths that end at different blocks. */
#define MESSAGES	(FLOWSIG_SHA_LANES + 5)
#define STEP		19
#define SHORT_LEN	48

struct sha_test {
	u8 bytes[MESSAGES * (STEP + 1) + FLOWSIG_HASH_BLOCK];
	u8 digests[2][MESSAGES + FLOWSIG_SHA_LANES][FLOWSIG_HASH_LEN];
	struct flowsig_sha_batch batch;
	struct flowsig_sha_shorts shorts;
};

static void hash_all(struct sha_test *test, u8 digests[][FLOWSIG_HASH_LEN])
{
	flowsig_sha_start(&test->batch, test->bytes, FLOWSIG_HASH_LEN);
	for (size_t i = 0; i < MESSAGES; i++)
		memcpy(flowsig_sha_add(&test->batch, digests[i], i, test->bytes + i, i * STEP),
		       test->bytes + i * STEP, i);
	flowsig_sha_flush(&test->batch);

	flowsig_sha_shorts_init(&test->shorts, SHORT_LEN);
	for (size_t i = 0; i < FLOWSIG_SHA_LANES; i++)
		memcpy(test->shorts.blocks[i], test->bytes + i * STEP, SHORT_LEN);
	flowsig_sha_shorts_hash(&test->shorts, FLOWSIG_SHA_LANES);
	for (size_t i = 0; i < FLOWSIG_SHA_LANES; i++)
		memcpy(digests[MESSAGES + i], flowsig_sha_shorts_digest(&test->shorts, i),
		       FLOWSIG_HASH_LEN);
}

int flowsig_sha_selftest(enum flowsig_tuned path)
{
	struct sha_test *test = flowsig_key_alloc(sizeof(*test));
	int err;

	if (!test)
		return -ENOMEM;
	flowsig_random(test->bytes, sizeof(test->bytes));
	for (unsigned int tuned = 0; tuned < 2; tuned++) {
		flowsig_tuned = tuned << path;
		hash_all(test, test->digests[tuned]);
	}
	err = memcmp(test->digests[0], test->digests[1], sizeof(test->digests[0])) ? -EIO : 0;
	flowsig_key_free(test, sizeof(*test));
	return err;
}
