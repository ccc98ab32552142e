// SPDX-License-Identifier: GPL-2.0
#include "core/state/replay.h"
#include "support.h"

#define SPAN 200000

static void the_window_reaches_4095_behind_the_highest(void **state)
{
	static const u64 highest[] = { 4096, 4097, 8191, 8192, 1ULL << 32, U64_MAX - 1 };

	for (size_t i = 0; i < ARRAY_SIZE(highest); i++) {
		struct flowsig_replay window = {};

		assert_int_equal(flowsig_replay_accept(&window, highest[i]), 0);
		assert_false(flowsig_replay_is_new(&window, highest[i]));
		assert_true(flowsig_replay_is_new(&window, highest[i] - 4095));
		assert_false(flowsig_replay_is_behind(&window, highest[i] - 4095));
		assert_false(flowsig_replay_is_new(&window, highest[i] - 4096));
		assert_true(flowsig_replay_is_behind(&window, highest[i] - 4096));
		assert_false(flowsig_replay_is_behind(&window, highest[i] + 1));
		assert_false(flowsig_replay_is_new(&window, 0));
	}
}

static void zero_is_accepted_once(void **state)
{
	struct flowsig_replay window = {};

	assert_true(flowsig_replay_is_new(&window, 0));
	assert_int_equal(flowsig_replay_accept(&window, 0), 0);
	assert_false(flowsig_replay_is_new(&window, 0));
	assert_int_equal(flowsig_replay_accept(&window, 2), 1);
}

static void a_jump_of_any_size_clears_just_what_it_skips(void **state)
{
	static const u64 jumps[] = { 1, 2, 63, 64, 65, 129, 4095, 4096, 4097, 4098, 1ULL << 62 };

	for (size_t i = 0; i < ARRAY_SIZE(jumps); i++) {
		u64 last = 5000 + random_below(64), next = last + jumps[i];
		struct flowsig_replay window = {};

		for (u64 sequence = 0; sequence <= last; sequence++)
			flowsig_replay_accept(&window, sequence);
		assert_int_equal(flowsig_replay_accept(&window, next), jumps[i] - 1);
		for (u64 back = 0; back < 5000; back++)
			assert_int_equal(flowsig_replay_is_new(&window, next - back),
					 back && back < jumps[i] && back < 4096);
	}
}

static void walk_beside_a_plain_set(u64 base, unsigned int reach)
{
	unsigned int lowest = 5000, highest = 5000, accepted = 1;
	bool *seen = test_calloc(SPAN, sizeof(*seen));
	struct flowsig_replay window = {};
	s64 missing = flowsig_replay_accept(&window, base + highest);

	seen[highest] = true;
	for (int step = 0; step < 20000 && highest + reach < SPAN; step++) {
		unsigned int at = random_below(8) ? highest - random_below(4200) :
						    highest + random_below(reach);
		bool fresh = !seen[at] && at + 4096 > highest;

		assert_int_equal(flowsig_replay_is_new(&window, base + at), fresh);
		if (!fresh)
			continue;
		missing += flowsig_replay_accept(&window, base + at);
		seen[at] = true;
		lowest = min_t(unsigned int, lowest, at);
		highest = max_t(unsigned int, highest, at);
		assert_int_equal(missing, highest - lowest + 1 - ++accepted);
	}
	test_free(seen);
}

static void the_window_agrees_with_a_plain_set(void **state)
{
	for (unsigned int reach = 3; reach < 10000; reach *= 3) {
		walk_beside_a_plain_set(0, reach);
		walk_beside_a_plain_set(U32_MAX - 6000, reach);
		walk_beside_a_plain_set(U64_MAX - SPAN, reach);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(the_window_reaches_4095_behind_the_highest),
		unit_test_case(zero_is_accepted_once),
		unit_test_case(a_jump_of_any_size_clears_just_what_it_skips),
		unit_test_case(the_window_agrees_with_a_plain_set),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
