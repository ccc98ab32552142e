// SPDX-License-Identifier: GPL-2.0
/* Every tuned path that this CPU has agrees with its portable twin. */
#include "core/crypto/arch/gf.h"
#include "support.h"

static void each_selftest_passes_only_if_it_ran(void **state)
{
	unsigned int usable = flowsig_tuned_usable(0);

	for (unsigned int path = 0; path < FLOWSIG_TUNED_COUNT; path++) {
		if (!(usable & BIT(path))) {
			print_message("%s is not tested: this CPU lacks it\n",
				      flowsig_tuned_name(path));
			continue;
		}
		assert_int_equal(flowsig_tuned_selftest(path), 0);
		platform.fail_in = 1;
		assert_int_equal(flowsig_tuned_selftest(path), -ENOMEM);
	}
	assert_int_equal(flowsig_tuned, usable);
	assert_int_equal(flowsig_tuned_usable(~0U), 0);
}

static void sums_are_right_at_every_length_and_touch_nothing_else(void **state)
{
	unsigned int usable = flowsig_tuned_usable(0);
	struct flowsig_gf_term terms[256];
	u8 wanted[200], sum[200];

	for (size_t len = 1; len < sizeof(sum); len++) {
		unsigned int count = len % 50 ? 1 + random_below(40) : 256;
		u8 *rows = test_malloc(256 * len);

		flowsig_random(rows, 256 * len);
		flowsig_random(terms, sizeof(terms));
		memset(wanted, 0x5a, sizeof(wanted));
		memset(wanted, 0, len);
		for (size_t i = 0; i < count * len; i++)
			wanted[i % len] ^= flowsig_gf_multiply(terms[i / len].factor,
							       rows[terms[i / len].row * len + i % len]);
		for (int tuned = 0; tuned < 2; tuned++) {
			flowsig_tuned = tuned ? usable : 0;
			memset(sum, 0x5a, sizeof(sum));
			flowsig_gf_sum(sum, rows, len, terms, count);
			assert_memory_equal(sum, wanted, sizeof(sum));
		}
		test_free(rows);
	}
}

static void every_inverse_is_one(void **state)
{
	for (unsigned int a = 1; a < 256; a++)
		assert_int_equal(flowsig_gf_multiply(a, flowsig_gf_inverse(a)), 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(each_selftest_passes_only_if_it_ran),
		unit_test_case(sums_are_right_at_every_length_and_touch_nothing_else),
		unit_test_case(every_inverse_is_one),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
