// SPDX-License-Identifier: GPL-2.0
/* The iterated sum against Cardano's 14 vectors. Only the hash differs from an identity's. */
#include <limits.h>
#include <sodium.h>
#include <stdio.h>

#include "proto/fss/shape.h"
#include "support.h"

#define LEVELS		6
#define COMPACT_LEN	(crypto_sign_BYTES + (1 + LEVELS) * FLOWSIG_FSS_LEN)

static const u8 seed[] = "test string of 32 byte of lenght";
static const struct flowsig_fss_message message = { (const u8 *)"test message", 12 };
static u8 secret[1024], key[FLOWSIG_FSS_LEN];
static struct flowsig_fss_tree tree;

static void cardano_hash(u8 *out, enum flowsig_domain domain, const u8 *bytes, size_t len)
{
	u8 side = domain == FLOWSIG_DOMAIN_FSS_LEFT ? 1 : 2;
	crypto_generichash_state state;

	crypto_generichash_init(&state, NULL, 0, FLOWSIG_FSS_LEN);
	if (domain != FLOWSIG_DOMAIN_FSS_PAIR)
		crypto_generichash_update(&state, &side, 1);
	crypto_generichash_update(&state, bytes, len);
	crypto_generichash_final(&state, out, FLOWSIG_FSS_LEN);
}

static void expect_file(const char *form, const char *name, const u8 *bytes, size_t len)
{
	char path[PATH_MAX];
	u8 expected[1024];
	FILE *file;

	snprintf(path, sizeof(path), "%s/kes/%s%s.bin", getenv("FLOWSIG_SAMPLES"), form, name);
	file = fopen(path, "re");
	if (!file)
		fail_msg("cannot open %s", path);
	assert_int_equal(fread(expected, 1, sizeof(expected), file), len);
	fclose(file);
	assert_memory_equal(bytes, expected, len);
}

static void expect_secret(const char *name)
{
	expect_file("", name, secret, tree.root->secret_len);
	expect_file("compact", name, secret, tree.root->secret_len);
}

static void make_key(unsigned int levels)
{
	u8 shape[] = { FLOWSIG_FSS_ITERATED_SUM << FLOWSIG_FSS_NUMBER_BITS | levels, 1 };

	assert_int_equal(flowsig_fss_build(&tree, shape + !levels, 2 - !levels, NULL), 0);
	tree.suite.hash = cardano_hash;
	assert_int_equal(tree.root->ops->make(tree.root, secret, key, seed, 0), 0);
}

/* The full form also spells out, at each level, the key that the compact one recovers. */
static void expect_signature(const char *name, u32 period)
{
	u8 compact[COMPACT_LEN], full[crypto_sign_BYTES + LEVELS * 2 * FLOWSIG_FSS_LEN];
	const struct flowsig_fss_node *node = tree.root;
	u8 recovered[FLOWSIG_FSS_LEN];

	assert_int_equal(node->ops->length(node, period), sizeof(compact));
	assert_int_equal(node->ops->sign(node, secret, period, message, compact), 0);
	expect_file("compact", name, compact, sizeof(compact));
	assert_true(node->ops->recover(node, recovered, period, message, compact));
	assert_memory_equal(recovered, key, sizeof(key));

	memcpy(full, compact, crypto_sign_BYTES);
	for (int level = LEVELS - 1; level >= 0; level--) {
		u8 *pair = full + crypto_sign_BYTES + level * 2 * FLOWSIG_FSS_LEN;
		bool right = period & BIT(level);

		node = node->first;
		assert_true(node->ops->recover(node, pair + right * FLOWSIG_FSS_LEN,
					       period % node->periods, message, compact));
		memcpy(pair + !right * FLOWSIG_FSS_LEN, compact + node->signature_len,
		       FLOWSIG_FSS_LEN);
	}
	expect_file("", name, full, sizeof(full));
}

static void the_iterated_sum_reproduces_every_file(void **state)
{
	if (!getenv("FLOWSIG_SAMPLES")) {
		print_message("FLOWSIG_SAMPLES is not set\n");
		skip();
	}
	make_key(0);
	expect_secret("key0");
	make_key(1);
	expect_secret("key1");
	make_key(LEVELS);
	expect_secret("key6");
	expect_signature("key6Sig", 0);
	assert_int_equal(tree.root->ops->update(tree.root, secret, 0, 1), 0);
	expect_secret("key6update1");
	assert_int_equal(tree.root->ops->update(tree.root, secret, 1, 5), 0);
	expect_secret("key6update5");
	expect_signature("key6Sig5", 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(the_iterated_sum_reproduces_every_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
