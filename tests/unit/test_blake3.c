// SPDX-License-Identifier: GPL-2.0
/* BLAKE3 agrees with its authors' b3sum, alone and in the lanes of each of this CPU's paths. */
#include <sodium.h>

#include "core/crypto/arch/blake3.h"
#include "support.h"

#define MAX_COUNT (2 * FLOWSIG_BLAKE3_LANES + 3)

/* From b3sum --keyed, with the key and the input of the published vectors. */
static const char key_text[] = "whats the Elvish word for friend";
static const struct {
	size_t len;
	const char *digest;
} vectors[] = {
	{ 0, "92b2b75604ed3c761f9d6f62392c8a9227ad0ea3f09573e783f1498a4ed60d26" },
	{ 1, "6d7878dfff2f485635d39013278ae14f1454b8c0a3a2d34bc1ab38228a80c95b" },
	{ 63, "bb1eb5d4afa793c1ebdd9fb08def6c36d10096986ae0cfe148cd101170ce37ae" },
	{ 64, "ba8ced36f327700d213f120b1a207a3b8c04330528586f414d09f2f7d9ccb7e6" },
	{ 65, "c0a4edefa2d2accb9277c371ac12fcdbb52988a86edc54f0716e1591b4326e72" },
	{ 1023, "c951ecdf03288d0fcc96ee3413563d8a6d3589547f2c2fb36d9786470f1b9d6e" },
	{ 1024, "75c46f6f3d9eb4f55ecaaee480db732e6c2105546f1e675003687c31719c7ba4" },
	{ 1025, "357dc55de0c7e382c900fd6e320acc04146be01db6a8ce7210b7189bd664ea69" },
	{ 2048, "879cf1fa2ea0e79126cb1063617a05b6ad9d0b696d0d757cf053439f60a99dd1" },
	{ 2049, "9f29700902f7c86e514ddc4df1e3049f258b2472b6dd5267f61bf13983b78dd5" },
	{ 3072, "044a0e7b172a312dc02a4c9a818c036ffa2776368d7f528268d2e6b5df191770" },
	{ 3073, "68dede9bef00ba89e43f31a6825f4cf433389fedae75c04ee9f0cf16a427c95a" },
	{ 4096, "befc660aea2f1718884cd8deb9902811d332f4fc4a38cf7c7300d597a081bfc0" },
	{ 5121, "6ccf1c34753e7a044db80798ecd0782a8f76f33563accaddbfbb2e0ea4b2d024" },
	{ 8193, "954a2a75420c8d6547e3ba5b98d963e6fa6491addc8c023189cc519821b4a1f5" },
	{ 31744, "efa53b389ab67c593dba624d898d0f7353ab99e4ac9d42302ee64cbf9939a419" },
	{ 65535, "dbd9e4c189c679f0aeb2a1050d7989127af02867f8aff47362c5dc3c2a8de76c" },
	{ 102400, "1c35d1a5811083fd7119f5d5d1ba027b4d01c0c6c49fb6ff2cf75393ea5db4a7" },
	{ 131072, "def66234dd1a614a994a3dbe7bbc8edf9bbc3fae90222334c8a77320f94d3fe8" },
};

static u8 input[FLOWSIG_BLAKE3_MAX_LEN];
static struct flowsig_blake3_batch batch;
static u32 key[8];

/* Each in turn, and last none. */
static bool next_path(unsigned int *left)
{
	flowsig_tuned = *left & -*left;
	*left &= *left - 1;
	return flowsig_tuned;
}

static unsigned int all_paths(void)
{
	return flowsig_tuned_usable(0) &
	       (BIT(FLOWSIG_BLAKE3_AVX2) | BIT(FLOWSIG_BLAKE3_AVX512) | BIT(FLOWSIG_BLAKE3_NEON));
}

static void the_vectors(void **state)
{
	u8 digests[2][ARRAY_SIZE(vectors)][FLOWSIG_HASH_LEN];
	unsigned int left = all_paths();
	char text[2 * FLOWSIG_HASH_LEN + 1];

	for (bool more = true; more;) {
		more = next_path(&left);
		flowsig_blake3_start(&batch, key);
		for (size_t i = 0; i < ARRAY_SIZE(vectors); i++) {
			flowsig_blake3(digests[0][i], key, input, vectors[i].len);
			flowsig_blake3_add(&batch, digests[1][i], input, vectors[i].len);
		}
		flowsig_blake3_flush(&batch);
		assert_memory_equal(digests[0], digests[1], sizeof(digests[0]));
		for (size_t i = 0; i < ARRAY_SIZE(vectors); i++)
			assert_string_equal(sodium_bin2hex(text, sizeof(text), digests[0][i],
							   FLOWSIG_HASH_LEN),
					    vectors[i].digest);
	}
}

static void any_count_of_like_and_of_ragged_lengths(void **state)
{
	u8 digests[2][MAX_COUNT][FLOWSIG_HASH_LEN], *messages[MAX_COUNT];

	for (unsigned int left = all_paths(); next_path(&left);) {
		assert_int_equal(flowsig_tuned_selftest(__builtin_ctz(flowsig_tuned)), 0);
		for (unsigned int round = 0; round < 8 * MAX_COUNT; round++) {
			unsigned int count = 1 + round % MAX_COUNT;
			size_t len = random_below(4200);

			flowsig_blake3_start(&batch, key);
			for (unsigned int i = 0; i < count; i++) {
				len = round & 1 ? len : random_below(4200);
				messages[i] = exact_copy(input + random_below(251), len);
				flowsig_blake3(digests[0][i], key, messages[i], len);
				flowsig_blake3_add(&batch, digests[1][i], messages[i], len);
			}
			flowsig_blake3_flush(&batch);
			assert_memory_equal(digests[0], digests[1], count * FLOWSIG_HASH_LEN);
			while (count--)
				free(messages[count]);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(the_vectors),
		unit_test_case(any_count_of_like_and_of_ragged_lengths),
	};

	for (size_t i = 0; i < sizeof(input); i++)
		input[i] = i % 251;
	for (size_t i = 0; i < ARRAY_SIZE(key); i++)
		key[i] = get_unaligned_le32(key_text + 4 * i);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
