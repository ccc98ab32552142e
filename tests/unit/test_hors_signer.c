// SPDX-License-Identifier: GPL-2.0
/* TV-HORS: its parameters, and the signer's use of epochs and rows. */
#include <sodium.h>

#include "base/text.h"
#include "rig.h"

#define timed flowsig_hors.timed

static struct rig rig;

static int start(void **state)
{
	if (platform_reset(state))
		return -1;
	rig_init(&rig, rig_derive(60, 100, 10), RIG_ORIGIN);
	rig_checkpoint(&rig, 0);
	return 0;
}

static int stop(void **state)
{
	rig_uninit(&rig);
	return 0;
}

static void the_usual_settings_derive_as_documented_and_fit_in_memory(void **state)
{
	static const struct {
		u32 rate, slack_ms, epoch_us, lanes, burst, key_kb;
	} rows[] = {
		{ 60, 100, 12500, 11, 2, 28 },
		{ 200, 100, 4000, 29, 3, 74 },
		{ 1000, 20, 800, 31, 5, 79 },
	};

	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		struct flowsig_hors_params params = rig_derive(rows[i].rate, rows[i].slack_ms, 600);
		struct flowsig_hors_layout layout = flowsig_hors_layout(&params);

		assert_int_equal(params.epoch_ns, rows[i].epoch_us * NSEC_PER_USEC);
		assert_int_equal(params.lanes, rows[i].lanes);
		assert_int_equal(params.burst, rows[i].burst);
		assert_int_equal(flowsig_hors_checkpoint_len(&params) / 1000, rows[i].key_kb);
		assert_in_range(layout.signer_bytes, layout.secret_len, 32 << 20);
		assert_in_range(layout.verifier_bytes, flowsig_hors_checkpoint_len(&params),
				1 << 20);
	}
}

static void whatever_is_derived_keeps_the_rate_and_slack_and_imports(void **state)
{
	unsigned int derived = 0;

	for (u32 rate = 1; rate <= 2000; rate++) {
		u64 slack_us = 1000 + random_below(40 * USEC_PER_SEC / rate);
		struct flowsig_hors_params params;
		u8 public[FLOWSIG_HORS_PUBLIC_LEN];
		struct flowsig_error error;

		if (flowsig_hors_derive(&params, rate, slack_us, 60 * USEC_PER_SEC, &error))
			continue;
		derived++;
		assert_in_range((u64)params.epoch_ns * rate, NSEC_PER_SEC * 2 / 3,
				NSEC_PER_SEC * 9 / 10);
		assert_true(flowsig_hors_slack(&params) >= slack_us * NSEC_PER_USEC);
		for (unsigned int factor = 2; factor < params.lanes; factor++)
			assert_true(params.lanes % factor);
		assert_true(flowsig_pieces_code(flowsig_hors_checkpoint_len(&params)).total <=
			    FLOWSIG_MAX_SHARES);
		flowsig_hors_params_write(public, &params);
		assert_true(flowsig_hors_params_read(&params, public, sizeof(public)));
	}
	assert_true(derived > 1000);
}

static void the_short_paths_of_the_hash_are_sha256(void **state)
{
	for (size_t len = 0; len < 200; len++) {
		u8 message[200], expected[FLOWSIG_HASH_LEN], got[FLOWSIG_HASH_LEN];
		size_t head = random_below(len + 1);

		flowsig_random(message, sizeof(message));
		crypto_hash_sha256(expected, message, len);
		flowsig_hash(got, NULL, message, head, message + head, len - head);
		assert_memory_equal(got, expected, sizeof(got));
		if (len > 55)
			continue;
		flowsig_hash_short(message, len);
		assert_memory_equal(message, expected, sizeof(expected));
	}
}

static void picks_are_the_first_distinct_bytes_of_the_hash(void **state)
{
	for (int round = 0; round < 1000; round++) {
		u8 input[1 + 16 + 20 + 4 + 32], bytes[FLOWSIG_HASH_LEN];
		u8 chains[FLOWSIG_HORS_PICKS], expected[FLOWSIG_HASH_LEN];
		struct flowsig_hors_params params = {};
		size_t count = 0;

		flowsig_random(input, sizeof(input));
		input[0] = 26;
		memcpy(params.id, input + 1, sizeof(params.id));
		put_unaligned_be32(0, input + 37);
		crypto_hash_sha256(bytes, input, sizeof(input));
		for (size_t i = 0; i < sizeof(bytes); i++)
			if (!memchr(bytes, bytes[i], i))
				expected[count++] = bytes[i];
		flowsig_hors_pick(chains, &params, input + 17, input + 41);
		assert_memory_equal(chains, expected, sizeof(chains));
	}
}

static void bad_parameters_and_secrets_do_not_import(void **state)
{
	u8 public[FLOWSIG_HORS_PUBLIC_LEN];
	struct flowsig_key_source source = { .public_key = public, .public_len = sizeof(public) };
	struct flowsig_hors_params bad[7];
	struct flowsig_key *key;
	const char *error;

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		bad[i] = rig.params;
	bad[0].origin = U64_MAX / 2 + 1;
	bad[1].epoch_ns = FLOWSIG_HORS_MIN_EPOCH - 1;
	bad[2].epoch_ns = FLOWSIG_HORS_MAX_EPOCH + 1;
	bad[3].lanes = FLOWSIG_HORS_MAX_LANES + 1;
	bad[4].burst = rig.params.lanes - 1;
	bad[5].epochs = rig.params.lanes;
	bad[6].epochs = FLOWSIG_HORS_MAX_EPOCHS + 1;
	for (size_t i = 0; i < ARRAY_SIZE(bad); i++) {
		flowsig_hors_params_write(public, &bad[i]);
		assert_int_equal(flowsig_hors.import(&key, &source, &error), -EINVAL);
	}
	flowsig_hors_params_write(public, &rig.params);
	platform.fail_in = 1;
	assert_int_equal(flowsig_hors.import(&key, &source, &error), -ENOMEM);
	source.secret_key = public;
	source.secret_len = sizeof(public);
	assert_int_equal(flowsig_hors.import(&key, &source, &error), -EINVAL);
}

static void every_epoch_signs_and_verifies_until_the_chains_end(void **state)
{
	const struct flowsig_hors_layout layout = flowsig_hors_layout(&rig.params);
	struct signed_digest one;
	u32 rows = layout.slots;

	assert_true(layout.segments > 3);
	assert_int_equal(rig_try_sign(&rig, &one, RIG_ORIGIN - 1), -EAGAIN);
	assert_int_equal(timed->delay(rig.signer, RIG_ORIGIN - 7), 7);
	for (u32 epoch = rig.params.lanes; epoch < rig.params.epochs; epoch++) {
		u64 now = rig_time(&rig, epoch);

		rows += rig_prepare(&rig, now);
		assert_int_equal(rig_try_sign(&rig, &one, now), 0);
		assert_int_equal(epoch_of(&one), epoch);
		assert_int_equal(rig_verify(&rig, &one, now), FLOWSIG_VERIFIED);
	}
	assert_int_equal(rig_try_sign(&rig, &one, rig_time(&rig, rig.params.epochs)), -ERANGE);
	assert_int_equal(rows, layout.segments * layout.segment);
}

static void a_pause_earns_the_burst_credit_and_no_more(void **state)
{
	u64 latest = rig_time(&rig, 101) - 1 + flowsig_hors_slack(&rig.params);
	u64 now = rig_time(&rig, 100) + 5;
	struct signed_digest one;

	for (u32 epoch = 100 - rig.params.burst; epoch <= 100; epoch++) {
		assert_int_equal(timed->delay(rig.signer, now), 0);
		assert_int_equal(rig_try_sign(&rig, &one, now), 0);
		assert_int_equal(epoch_of(&one), epoch);
		assert_int_equal(rig_verify(&rig, &one, latest), FLOWSIG_VERIFIED);
	}
	assert_int_equal(rig_try_sign(&rig, &one, now), -EAGAIN);
	assert_int_equal(timed->delay(rig.signer, now), rig.params.epoch_ns - 5);
}

static void a_sender_above_its_rate_gets_one_signature_an_epoch(void **state)
{
	u32 next = rig.params.lanes;

	for (u64 now = RIG_ORIGIN; now < rig_time(&rig, 400); now += random_below(NSEC_PER_MSEC)) {
		u64 delay = timed->delay(rig.signer, now);
		struct signed_digest one = {};

		assert_int_equal(rig_try_sign(&rig, &one, now), delay ? -EAGAIN : 0);
		if (delay) {
			assert_int_equal(now + delay, rig_time(&rig, next));
			assert_true(all_zero(one.signature, sizeof(one.signature)));
		} else {
			assert_int_equal(epoch_of(&one), next++);
		}
		rig_prepare(&rig, now);
	}
	assert_int_equal(next, 400);
}

static void a_host_that_falls_behind_waits_and_then_signs_rightly(void **state)
{
	static const u32 epochs[] = { 180, 520, 800 };

	for (size_t i = 0; i < ARRAY_SIZE(epochs); i++) {
		u64 now = rig_time(&rig, epochs[i]);
		struct signed_digest one;
		unsigned int waits = 0;

		while (timed->delay(rig.signer, now)) {
			assert_false(timed->is_ready(rig.signer, now));
			assert_true(timed->schedule(rig.signer, now));
			if (!timed->delay(rig.signer, now)) {
				timed->prepare(rig.signer);
				break;
			}
			/* A row that is planned but not yet made must not sign. */
			assert_int_equal(rig_try_sign(&rig, &one, now), -EAGAIN);
			timed->prepare(rig.signer);
			waits++;
		}
		assert_in_range(waits, 1, flowsig_hors_layout(&rig.params).segment);
		assert_int_equal(rig_try_sign(&rig, &one, now), 0);
		assert_int_equal(rig_verify(&rig, &one, now), FLOWSIG_VERIFIED);
	}
}

static void a_clock_set_back_reopens_no_epoch(void **state)
{
	struct signed_digest one = rig_sign(&rig, 400);
	u8 beacon[FLOWSIG_MAX_BEACON];

	for (u32 epoch = 400; epoch >= rig.params.lanes; epoch--) {
		u64 now = rig_time(&rig, epoch);

		rig_prepare(&rig, now);
		assert_int_equal(rig_try_sign(&rig, &one, now), -EAGAIN);
		assert_int_equal(now + timed->delay(rig.signer, now), rig_time(&rig, 401));
		assert_int_equal(timed->beacon(rig.signer, beacon, now), sizeof(beacon));
		assert_int_equal(get_unaligned_be32(beacon), 400);
	}
	one = rig_sign(&rig, 401);
	assert_int_equal(rig_verify(&rig, &one, rig_time(&rig, 401)), FLOWSIG_VERIFIED);
}

/* The clock wanders both ways, and the host prepares by fits and starts. */
static void no_order_of_calls_signs_twice_or_under_a_released_salt(void **state)
{
	u64 now = RIG_ORIGIN, step = rig.params.epoch_ns;
	unsigned int signatures = 0;
	u32 spent = 0;

	while (now < rig_time(&rig, rig.params.epochs)) {
		u8 beacon[FLOWSIG_MAX_BEACON];
		struct signed_digest one;

		now += random_below(5 * step) - 2 * step;
		for (u32 n = random_below(4); n && timed->schedule(rig.signer, now); n--)
			timed->prepare(rig.signer);
		if (!random_below(4) && timed->beacon(rig.signer, beacon, now)) {
			assert_true(get_unaligned_be32(beacon) >= spent);
			spent = get_unaligned_be32(beacon);
			assert_true(timed->take_beacon(rig.verifier, beacon, sizeof(beacon), false,
						       rig_time(&rig, spent), &rig_scratch));
		}
		if (random_below(2) || rig_try_sign(&rig, &one, now))
			continue;
		assert_true(epoch_of(&one) > spent);
		spent = epoch_of(&one);
		assert_int_equal(rig_verify(&rig, &one, now), FLOWSIG_VERIFIED);
		signatures++;
	}
	assert_true(signatures > 100);
}

static void a_beacon_costs_no_burst_credit(void **state)
{
	u8 beacon[FLOWSIG_MAX_BEACON];

	assert_int_equal(timed->beacon(rig.signer, beacon, RIG_ORIGIN), 0);
	assert_int_equal(timed->beacon(rig.signer, beacon, rig_time(&rig, 50)), sizeof(beacon));
	assert_int_equal(get_unaligned_be32(beacon), 50 - rig.params.burst - 1);
	rig_sign(&rig, 50 - rig.params.burst);
}

#define rig_case(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(the_usual_settings_derive_as_documented_and_fit_in_memory),
		unit_test_case(whatever_is_derived_keeps_the_rate_and_slack_and_imports),
		unit_test_case(the_short_paths_of_the_hash_are_sha256),
		unit_test_case(picks_are_the_first_distinct_bytes_of_the_hash),
		rig_case(bad_parameters_and_secrets_do_not_import),
		rig_case(every_epoch_signs_and_verifies_until_the_chains_end),
		rig_case(a_pause_earns_the_burst_credit_and_no_more),
		rig_case(a_sender_above_its_rate_gets_one_signature_an_epoch),
		rig_case(a_host_that_falls_behind_waits_and_then_signs_rightly),
		rig_case(a_clock_set_back_reopens_no_epoch),
		rig_case(no_order_of_calls_signs_twice_or_under_a_released_salt),
		rig_case(a_beacon_costs_no_burst_credit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
