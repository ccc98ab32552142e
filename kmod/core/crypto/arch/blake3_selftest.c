// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Each BLAKE3 path against the portable code. */
#include "blake3.h"

/* Full lanes and then an odd few, from an empty message to one of four chunks. */
#define MESSAGES	(FLOWSIG_BLAKE3_LANES + 5)
#define STEP		163

struct blake3_test {
	u32 key[8];
	u8 bytes[MESSAGES * (STEP + 1)];
	u8 digests[2][MESSAGES][FLOWSIG_HASH_LEN];
	struct flowsig_blake3_batch batch;
};

int flowsig_blake3_selftest(enum flowsig_tuned path)
{
	struct blake3_test *test = flowsig_key_alloc(sizeof(*test));
	int err;

	if (!test)
		return -ENOMEM;
	flowsig_random(test, offsetof(struct blake3_test, digests));
	flowsig_tuned = BIT(path);
	flowsig_blake3_start(&test->batch, test->key);
	for (size_t i = 0; i < MESSAGES; i++) {
		flowsig_blake3(test->digests[0][i], test->key, test->bytes + i, i * STEP);
		flowsig_blake3_add(&test->batch, test->digests[1][i], test->bytes + i, i * STEP);
	}
	flowsig_blake3_flush(&test->batch);
	err = memcmp(test->digests[0], test->digests[1], sizeof(test->digests[0])) ? -EIO : 0;
	flowsig_key_free(test, sizeof(*test));
	return err;
}
