// SPDX-License-Identifier: GPL-2.0
/* What a TV-HORS verifier will spend on a packet, counted in steps along its chains. */
#include "rig.h"

#define timed flowsig_hors.timed

enum { CHAIN_WALK = 1024, SHORT_WALK = 512, HISTORY = 32768, LANES = 53, EPOCHS = 80000 };

static struct rig rig;
static u8 heads[EPOCHS][FLOWSIG_HORS_HEAD_LEN];

#define assert_cost(one, verdict, hashes) do {						\
	const struct signed_digest *one_ = (one);					\
											\
	platform.short_hashes = 0;							\
	assert_int_equal(rig_verify(&rig, one_, rig_time(&rig, epoch_of(one_))),	\
			 FLOWSIG_##verdict);						\
	assert_int_equal(platform.short_hashes, hashes);				\
} while (0)

static struct signed_digest with_random_values(const u8 *head)
{
	struct signed_digest one;

	flowsig_random(&one, sizeof(one));
	memcpy(one.signature, head, FLOWSIG_HORS_HEAD_LEN);
	return one;
}

static void on_a_live_stream_a_bad_packet_costs_a_few_hashes(void **state)
{
	size_t genuine = 0, bad = 0, count = 0;

	rig_init(&rig, rig_derive(60, 100, 25), RIG_ORIGIN);
	rig_checkpoint(&rig, 0);
	for (u64 now = RIG_ORIGIN; now < RIG_ORIGIN + 25 * NSEC_PER_SEC; now += NSEC_PER_SEC / 60) {
		struct signed_digest one, forged;

		rig_prepare(&rig, now);
		assert_int_equal(rig_try_sign(&rig, &one, now), 0);
		forged = with_random_values(one.signature);
		forged.signature[4] ^= 1;
		platform.short_hashes = 0;
		assert_int_equal(rig_verify(&rig, &forged, now), FLOWSIG_FORGED);
		assert_in_range(platform.short_hashes, 1, 3);

		forged.signature[4] ^= 1;
		platform.short_hashes = 0;
		assert_int_equal(rig_verify(&rig, &forged, now), FLOWSIG_FORGED);
		bad += platform.short_hashes;
		platform.short_hashes = 0;
		assert_int_equal(rig_verify(&rig, &one, now), FLOWSIG_VERIFIED);
		genuine += platform.short_hashes;
		assert_cost(&one, VERIFIED, 0);
		count++;
	}
	print_message("hashes: %zu for a genuine packet, %zu for a bad one\n", genuine / count,
		      bad / count);
	assert_in_range(genuine / count, 256, 341);
	assert_in_range(bad / count, 1, 4);
	rig_uninit(&rig);
}

static void a_chain_is_walked_only_so_far_and_a_checkpoint_mends_it(void **state)
{
	const struct flowsig_hors_params params = {
		.epoch_ns = 4 * NSEC_PER_MSEC, .epochs = 2700, .lanes = 2,
	};
	struct signed_digest one, forged, next;

	rig_init(&rig, params, RIG_ORIGIN);
	rig_checkpoint(&rig, 0);
	one = rig_sign(&rig, 2 * CHAIN_WALK);
	forged = with_random_values(one.signature);
	assert_cost(&forged, FORGED, 2 * (2 * CHAIN_WALK - 1) + CHAIN_WALK);

	/* The values that held are kept, so no one can have them walked twice. */
	forged = one;
	forged.signature[sizeof(forged.signature) - 1] ^= 1;
	assert_cost(&forged, FORGED, FLOWSIG_HORS_PICKS * CHAIN_WALK);
	assert_cost(&forged, FORGED, CHAIN_WALK);
	assert_cost(&one, VERIFIED, CHAIN_WALK);

	one = rig_sign(&rig, 2 * CHAIN_WALK + 3);
	assert_cost(&one, PENDING, 3);
	assert_cost(&one, PENDING, 0);
	one = rig_sign(&rig, flowsig_hors_checkpoint_epoch(&rig.params, 3) + 1);
	next = rig_sign(&rig, epoch_of(&one) + 1);
	assert_int_equal(rig_verify(&rig, &one, rig_time(&rig, epoch_of(&one))), FLOWSIG_PENDING);
	/* Missing one checkpoint does not come to this. */
	assert_true(flowsig_hors_checkpoint_epoch(&rig.params, 2) < 2 * CHAIN_WALK);
	rig_checkpoint(&rig, 3);
	assert_cost(&one, VERIFIED, FLOWSIG_HORS_PICKS);
	assert_cost(&next, VERIFIED, 1 + FLOWSIG_HORS_PICKS);
	rig_uninit(&rig);
}

static void only_a_new_value_buys_a_walk_of_all_chains(void **state)
{
	const struct flowsig_hors_params params = {
		.epoch_ns = 4 * NSEC_PER_MSEC, .epochs = 300, .lanes = 2,
	};
	struct signed_digest one, forged;

	rig_init(&rig, params, RIG_ORIGIN);
	rig_checkpoint(&rig, 0);
	one = rig_sign(&rig, 2 * 100);
	forged = one;
	flowsig_random(forged.signature + FLOWSIG_HORS_HEAD_LEN + FLOWSIG_HORS_VALUE_LEN,
		       (FLOWSIG_HORS_PICKS - 1) * FLOWSIG_HORS_VALUE_LEN);
	assert_cost(&forged, FORGED, 2 * 100 - 1 + FLOWSIG_HORS_PICKS * 100);
	assert_cost(&forged, FORGED, 100);
	assert_cost(&one, VERIFIED, (FLOWSIG_HORS_PICKS - 1) * 100);
	rig_uninit(&rig);
}

/* A checkpoint with a true salt, and values that nothing leads to. */
static void give_checkpoint(u32 epoch)
{
	size_t len = flowsig_hors_checkpoint_len(&rig.params);
	u8 *checkpoint = test_calloc(1, len);

	memcpy(checkpoint, heads[epoch], sizeof(*heads));
	assert_int_equal(timed->checkpoint(rig.verifier, checkpoint, len), 0);
	test_free(checkpoint);
}

/* A session too long to give real values to: a verifier, and the chain of salts. */
static int start_salts(void **state)
{
	u8 public[FLOWSIG_HORS_PUBLIC_LEN], salt[FLOWSIG_HORS_SALT_LEN] = { 1 };
	struct flowsig_key_source source = { .public_key = public, .public_len = sizeof(public) };
	const char *error;

	rig.params = (struct flowsig_hors_params){
		.origin = RIG_ORIGIN, .epoch_ns = NSEC_PER_MSEC, .epochs = EPOCHS, .lanes = LANES,
	};
	for (u32 epoch = EPOCHS; epoch--;) {
		put_unaligned_be32(epoch, heads[epoch]);
		memcpy(heads[epoch] + 4, salt, sizeof(salt));
		flowsig_hors_step_salt(salt, &rig.params, epoch);
	}
	flowsig_hors_params_write(public, &rig.params);
	return platform_reset(state) || flowsig_hors.import(&rig.verifier, &source, &error);
}

static int stop_salts(void **state)
{
	flowsig_hors.free(rig.verifier);
	return 0;
}

static bool hears(const u8 *head, u64 now)
{
	platform.short_hashes = 0;
	return timed->take_beacon(rig.verifier, head, FLOWSIG_HORS_HEAD_LEN, false, now,
				  &rig_scratch);
}

static bool hears_false_salt(u32 epoch, u64 now)
{
	u8 head[FLOWSIG_HORS_HEAD_LEN];

	memcpy(head, heads[epoch], sizeof(head));
	head[sizeof(head) - 1] ^= 1;
	return hears(head, now);
}

static void a_beacon_needs_a_checkpoint_its_time_and_its_length(void **state)
{
	static const u8 blank[FLOWSIG_HORS_HEAD_LEN];
	u64 now = rig_time(&rig, 100);

	assert_false(hears(blank, now));
	give_checkpoint(LANES - 1);
	assert_false(hears(heads[100], now - 1));
	assert_int_equal(platform.short_hashes, 0);
	assert_false(timed->take_beacon(rig.verifier, heads[100], sizeof(*heads) - 1, false, now,
					&rig_scratch));
	assert_false(timed->take_beacon(rig.verifier, heads[100], sizeof(*heads) + 1, false, now,
					&rig_scratch));
	assert_false(hears_false_salt(100, now));
	assert_true(hears(heads[100], now));
	for (u32 epoch = LANES - 1; epoch <= 100; epoch++) {
		assert_false(hears_false_salt(epoch, now));
		assert_true(hears(heads[epoch], now));
		assert_int_equal(platform.short_hashes, 0);
	}
	assert_false(hears(blank, now));
}

static void a_long_walk_that_fails_bars_long_walks_for_a_while(void **state)
{
	const u64 now = rig_time(&rig, 20000), bar = 10000 * 2 * NSEC_PER_USEC;

	give_checkpoint(100);
	assert_false(hears_false_salt(10100, now));
	assert_int_equal(platform.short_hashes, 10000);
	assert_false(hears(heads[100 + SHORT_WALK + 1], now + bar - 1));
	assert_int_equal(platform.short_hashes, 0);
	assert_true(hears(heads[100 + SHORT_WALK], now));
	assert_int_equal(platform.short_hashes, SHORT_WALK);
	assert_true(hears(heads[10100], now + bar));
	for (u32 epoch = 100; epoch <= 10100; epoch++)
		assert_true(hears(heads[epoch], now + bar));
}

static void a_listed_beacon_is_not_barred(void **state)
{
	const u64 now = rig_time(&rig, 20000);

	give_checkpoint(100);
	assert_false(hears_false_salt(10100, now));
	assert_false(hears(heads[10100], now));
	assert_true(timed->take_beacon(rig.verifier, heads[10100], sizeof(*heads), true, now,
				       &rig_scratch));
}

static void nothing_is_walked_beyond_the_salts_that_are_kept(void **state)
{
	u64 now = rig_time(&rig, EPOCHS);
	struct signed_digest one;

	give_checkpoint(100);
	one = with_random_values(heads[100 + HISTORY]);
	assert_cost(&one, PENDING, 0);
	assert_true(hears(heads[100 + HISTORY - 1], now));
	assert_true(hears(heads[100], now));
	assert_true(hears(heads[400 + HISTORY], now));
	assert_true(hears(heads[401], now));

	/* Its chains are within the cap, but the salts on the way are gone. */
	one = with_random_values(heads[400 + HISTORY]);
	assert_cost(&one, PENDING, 0);
	one = with_random_values(heads[400]);
	assert_cost(&one, STALE, 0);

	give_checkpoint(EPOCHS - 2);
	assert_true(hears(heads[EPOCHS - 1], now));
	assert_int_equal(platform.short_hashes, 1);
}

static void a_checkpoint_takes_back_no_newer_value(void **state)
{
	struct signed_digest one, spoilt;
	u32 epoch;

	rig_init(&rig, rig_derive(60, 100, 10), RIG_ORIGIN);
	rig_checkpoint(&rig, 0);
	epoch = flowsig_hors_checkpoint_epoch(&rig.params, 1) + 3 * rig.params.lanes;
	one = rig_sign(&rig, epoch);
	spoilt = one;
	spoilt.signature[sizeof(spoilt.signature) - 1] ^= 1;
	assert_int_equal(rig_verify(&rig, &spoilt, rig_time(&rig, epoch)), FLOWSIG_FORGED);
	rig_checkpoint(&rig, 1);
	assert_cost(&one, VERIFIED, 3);
	rig_uninit(&rig);
}

#define salts_case(test) cmocka_unit_test_setup_teardown(test, start_salts, stop_salts)

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(on_a_live_stream_a_bad_packet_costs_a_few_hashes),
		unit_test_case(a_chain_is_walked_only_so_far_and_a_checkpoint_mends_it),
		unit_test_case(only_a_new_value_buys_a_walk_of_all_chains),
		unit_test_case(a_checkpoint_takes_back_no_newer_value),
		salts_case(a_beacon_needs_a_checkpoint_its_time_and_its_length),
		salts_case(a_long_walk_that_fails_bars_long_walks_for_a_while),
		salts_case(a_listed_beacon_is_not_barred),
		salts_case(nothing_is_walked_beyond_the_salts_that_are_kept),
	};

	/* Steps are counted as they reach the platform. No path changes how many there are. */
	flowsig_tuned = 0;
	return cmocka_run_group_tests(tests, NULL, NULL);
}
