// SPDX-License-Identifier: GPL-2.0
#include "core/engine/timers.h"
#include "support.h"

static void entries_leave_by_time_and_then_in_order_of_adding(void **state)
{
	struct flowsig_timer entries[200], *entry, *last = NULL;
	struct flowsig_timers timers;
	size_t left = ARRAY_SIZE(entries);

	flowsig_timers_init(&timers);
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		flowsig_timers_add(&timers, &entries[i], 1 + random_below(20));
	for (u64 now = 0; now <= 20; now++) {
		for (; (entry = flowsig_timers_pop(&timers, now)); last = entry, left--) {
			assert_int_equal(entry->due, now);
			assert_true(!last || last->due < now || last < entry);
		}
		assert_true(flowsig_timers_deadline(&timers) > now);
		assert_int_equal(flowsig_timers_deadline(&timers) == U64_MAX, !left);
	}
	assert_int_equal(left, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(entries_leave_by_time_and_then_in_order_of_adding),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
