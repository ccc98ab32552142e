// SPDX-License-Identifier: GPL-2.0
/*
 * Walks every period of every construction over every base. The base and the
 * hash are watched, which tells what each key was made from without knowing
 * any construction's layout.
 */
#include "proto/fss/shape.h"
#include "support.h"

#define MAX_PERIODS	32
#define MAX_SECRET	4096
#define MAX_SIGNATURE	2048
#define MAX_RECORDS	256

struct base_key {
	u8 seed[FLOWSIG_FSS_LEN], key[FLOWSIG_FSS_LEN], secret[384];
};

struct derivation {
	u8 from[MAX_SECRET], seed[FLOWSIG_FSS_LEN];
	size_t len;
};

static struct base_key base_keys[MAX_RECORDS];
static struct derivation derivations[MAX_RECORDS];
/* The base keys that the last verification relied on, the message's first. */
static const struct base_key *chain[MAX_RECORDS];
static size_t base_key_count, derivation_count, chain_len;

static const struct flowsig_fss_base *real;
static struct flowsig_fss_tree tree;
static const struct flowsig_fss_node *root;
static u8 seed[FLOWSIG_FSS_LEN], key[FLOWSIG_FSS_LEN];
static u8 states[MAX_PERIODS][MAX_SECRET], signatures[MAX_PERIODS][MAX_SIGNATURE];
/* The same in every period, so that only the construction can tell periods apart. */
static const struct flowsig_fss_message message = { (const u8 *)"message", 7 };

/* Remembering keys also spares most of RSA's prime searches. */
static int watched_make(const struct flowsig_fss_base *base, u8 *secret, u8 *out, const u8 *from)
{
	struct base_key *made = base_keys;

	while (made < base_keys + base_key_count && memcmp(made->seed, from, FLOWSIG_FSS_LEN))
		made++;
	if (made == base_keys + base_key_count) {
		assert_true(++base_key_count < MAX_RECORDS);
		memcpy(made->seed, from, FLOWSIG_FSS_LEN);
		assert_int_equal(real->make(real, made->secret, made->key, from), 0);
	}
	memcpy(out, made->key, FLOWSIG_FSS_LEN);
	if (secret)
		memcpy(secret, made->secret, real->secret_len);
	return 0;
}

static bool watched_recover(const struct flowsig_fss_base *base, u8 *out,
			    struct flowsig_fss_message signed_message, const u8 *signature)
{
	if (!real->recover(real, out, signed_message, signature))
		return false;
	for (size_t i = 0; i < base_key_count; i++)
		if (!memcmp(base_keys[i].key, out, FLOWSIG_FSS_LEN))
			chain[chain_len++] = &base_keys[i];
	return true;
}

static const struct derivation *derivation_of(const u8 *derived)
{
	for (size_t i = 0; i < derivation_count; i++)
		if (!memcmp(derivations[i].seed, derived, FLOWSIG_FSS_LEN))
			return &derivations[i];
	return NULL;
}

static void watched_hash(u8 *out, enum flowsig_domain domain, const u8 *bytes, size_t len)
{
	struct derivation *next = &derivations[derivation_count];

	flowsig_fss_sha256(out, domain, bytes, len);
	if (domain == FLOWSIG_DOMAIN_FSS_PAIR || derivation_of(out))
		return;
	assert_true(++derivation_count < MAX_RECORDS);
	memcpy(next->from, bytes, len);
	memcpy(next->seed, out, FLOWSIG_FSS_LEN);
	next->len = len;
}

static bool holds(const u8 *state, const u8 *bytes, size_t len)
{
	return memmem(state, root->secret_len, bytes, len);
}

/* Whether @state holds a part of the key's secret, its seed, or anything that led to the seed. */
static bool reveals(const u8 *state, const struct base_key *target)
{
	const struct derivation *step;

	for (size_t at = 0; at < real->secret_len; at += 16)
		if (holds(state, target->secret + at, 16))
			return true;
	for (const u8 *value = target->seed; !holds(state, value, FLOWSIG_FSS_LEN);
	     value = step->from) {
		step = derivation_of(value);
		if (!step)
			return false;
		/* A whole secret of a product's top, whose own keys are in the chain. */
		if (step->len > FLOWSIG_FSS_LEN)
			return holds(state, step->from, step->len);
	}
	return true;
}

static bool verifies(const u8 *signature, u32 period)
{
	u8 recovered[FLOWSIG_FSS_LEN];

	chain_len = 0;
	return root->ops->recover(root, recovered, period, message, signature) &&
	       !memcmp(recovered, key, sizeof(key));
}

/* Each state is a block of its own, so that ASan sees any overrun. */
static void step_through(void)
{
	u8 *state = exact_copy(states[0], root->secret_len);

	assert_int_equal(root->ops->make(root, state, key, seed, 0), 0);
	for (u32 i = 0; i < root->periods; i++) {
		if (i)
			assert_int_equal(root->ops->update(root, state, i - 1, i), 0);
		memcpy(states[i], state, root->secret_len);
		assert_int_equal(root->ops->sign(root, state, i, message, signatures[i]), 0);
		assert_true(root->ops->length(root, i) <= root->signature_len);
	}
	free(state);
}

static void each_period_verifies_as_itself_alone(void)
{
	for (u32 i = 0; i < root->periods; i++)
		for (u32 j = 0; j < root->periods; j++)
			assert_int_equal(verifies(signatures[i], j), i == j);
}

static void leaps_equal_steps(void)
{
	for (u32 to = 2; to < root->periods; to++) {
		for (u32 from = 0; from < to - 1; from++) {
			u8 *state = exact_copy(states[from], root->secret_len);

			assert_int_equal(root->ops->update(root, state, from, to), 0);
			assert_memory_equal(state, states[to], root->secret_len);
			free(state);
		}
	}
}

/* Certifying keys count too: with one, a thief signs under a subkey of their own. */
static void no_state_reveals_an_earlier_key(void)
{
	static u8 seed_alone[MAX_SECRET];

	memcpy(seed_alone, seed, sizeof(seed));
	for (u32 past = 0; past < root->periods; past++) {
		assert_true(verifies(signatures[past], past));
		/* Controls: the search finds a key while it is in use, and from the first seed. */
		assert_true(chain_len && reveals(states[past], chain[0]));
		assert_true(reveals(seed_alone, chain[chain_len - 1]));
		for (u32 now = past + 1; now < root->periods; now++)
			for (size_t i = 0; i < chain_len; i++)
				assert_false(reveals(states[now], chain[i]));
	}
}

static void walk(const char *base, const char *const *constructions)
{
	static struct flowsig_fss_base watched;
	struct flowsig_error error;
	struct flowsig_fss fss;

	flowsig_random(seed, sizeof(seed));
	base_key_count = 0;
	for (; *constructions; constructions++) {
		assert_int_equal(flowsig_fss_choose(&fss, *constructions, base, 2, &error), 0);
		assert_true(fss.periods <= MAX_PERIODS && fss.secret_len <= MAX_SECRET &&
			    fss.signature_len <= MAX_SIGNATURE);
		real = flowsig_fss_base_of(fss.shape[fss.shape_len - 1]);
		watched = *real;
		watched.make = watched_make;
		watched.recover = watched_recover;
		assert_int_equal(flowsig_fss_build(&tree, fss.shape, fss.shape_len, &watched), 0);
		tree.suite.hash = watched_hash;
		root = tree.root;
		derivation_count = 0;

		step_through();
		each_period_verifies_as_itself_alone();
		leaps_equal_steps();
		no_state_reveals_an_earlier_key();
	}
}

static const char *const small[] = {
	"sum(iterated-sum(2),iterated-sum(1))", "iterated-sum(3)", "bellare-miner(3)", "mmm(4)",
	"product(iterated-sum(2),iterated-sum(2))", NULL
};

static const char *const tiny[] = {
	"sum(iterated-sum(1),base)", "iterated-sum(1)", "bellare-miner(1)", "mmm(2)",
	"product(iterated-sum(1),iterated-sum(1))", NULL
};

static void over_ed25519(void **state)
{
	walk("ed25519", small);
}

static void over_ecdsa(void **state)
{
	walk("ecdsa-p256", small);
}

static void over_rsa_2048(void **state)
{
	walk("rsa-2048", tiny);
}

/* Its code is RSA-2048's, and each key takes half a second. */
static void over_rsa_3072(void **state)
{
	walk("rsa-3072", (const char *const []){ "iterated-sum(1)", "bellare-miner(1)", NULL });
}

static void over_each_other(void **state)
{
	static const char *const mixed[] = {
		"product(base,mmm(2))", "product(mmm(3),base)", "sum(bellare-miner(2),mmm(1))",
		"product(product(iterated-sum(1),bellare-miner(1)),sum(base,iterated-sum(1)))",
		"bellare-miner(1,mmm(2))", "mmm(2,sum(base,bellare-miner(1)))",
		"iterated-sum(1,product(bellare-miner(1),mmm(2)))", NULL
	};

	walk("ed25519", mixed);
}

/* The top's key signs certificates only, but the statements differ even so. */
static void a_message_is_no_certificate(void **state)
{
	u8 secret[512], inner[FLOWSIG_FSS_LEN], signature[2 * 96];
	const struct flowsig_fss_base *base = &flowsig_fss_ed25519;
	struct flowsig_fss_statement statement;

	assert_int_equal(flowsig_fss_build(&tree, (const u8 *)"\x40\x01\x01", 3, NULL), 0);
	root = tree.root;
	flowsig_random(seed, sizeof(seed));
	assert_int_equal(base->make(base, secret, inner, seed), 0);
	assert_int_equal(base->sign(base, secret, message, signature), 0);
	flowsig_random(seed, sizeof(seed));
	assert_int_equal(base->make(base, secret, key, seed), 0);
	for (int domain = FLOWSIG_DOMAIN_FSS_MESSAGE; domain <= FLOWSIG_DOMAIN_FSS_CERTIFICATE;
	     domain++) {
		assert_int_equal(base->sign(base, secret,
					    flowsig_fss_state(&statement, domain, 0, inner),
					    signature + 96), 0);
		assert_int_equal(verifies(signature, 0), domain == FLOWSIG_DOMAIN_FSS_CERTIFICATE);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(over_ed25519),
		unit_test_case(over_ecdsa),
		unit_test_case(over_rsa_2048),
		unit_test_case(over_rsa_3072),
		unit_test_case(over_each_other),
		unit_test_case(a_message_is_no_certificate),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
