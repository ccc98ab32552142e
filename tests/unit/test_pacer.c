// SPDX-License-Identifier: GPL-2.0
#include "core/engine/pacer.h"
#include "support.h"

#define TICK NSEC_PER_MSEC

static void entries_leave_by_time_and_then_in_order_of_adding(void **state)
{
	struct flowsig_paced entries[200], *entry, *last = NULL;
	struct flowsig_pacer pacer;
	size_t left = ARRAY_SIZE(entries);

	flowsig_pacer_init(&pacer);
	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		flowsig_pacer_add(&pacer, &entries[i], 1 + random_below(20));
	for (u64 now = 0; now <= 20; now++) {
		for (; (entry = flowsig_pacer_pop(&pacer, now)); last = entry, left--) {
			assert_int_equal(entry->due, now);
			assert_true(!last || last->due < now || last < entry);
		}
		assert_true(flowsig_pacer_deadline(&pacer) > now);
		assert_int_equal(flowsig_pacer_deadline(&pacer) == U64_MAX, !left);
	}
	assert_int_equal(left, 0);
}

/* Returns how many packets of an endless backlog one run takes. */
static unsigned int run(struct flowsig_credit *credit, bool delivers, u64 end)
{
	unsigned int count = 0;

	flowsig_credit_begin(credit);
	for (; flowsig_credit_take(credit); count++) {
		assert_in_range(count, 0, 1000);
		credit->deliveries -= delivers;
	}
	flowsig_credit_end(credit, false, end);
	return count;
}

static void a_tick_gives_eight_and_a_quarter_of_the_arrivals(void **state)
{
	for (int moving = 0; moving < 2; moving++) {
		struct flowsig_credit credit = {};

		assert_int_equal(run(&credit, true, 1), 0);
		for (int i = 0; i < 40; i++) {
			flowsig_credit_arrive(&credit, moving);
			assert_int_equal(run(&credit, true, 1), 1);
		}
		flowsig_credit_tick(&credit, TICK);
		assert_int_equal(run(&credit, true, TICK), moving ? 18 : 8);
		flowsig_credit_tick(&credit, 2 * TICK - 1);
		assert_int_equal(run(&credit, true, 2 * TICK - 1), 0);
		flowsig_credit_tick(&credit, 2 * TICK);
		assert_int_equal(run(&credit, true, 2 * TICK), 8);
	}
}

static void refused_packets_use_attempts_alone(void **state)
{
	struct flowsig_credit credit = {};

	flowsig_credit_arrive(&credit, true);
	assert_int_equal(run(&credit, false, 1), 16);
	assert_int_equal(run(&credit, true, 1), 1);
}

static void credit_is_not_saved_up(void **state)
{
	for (int emptied = 0; emptied < 2; emptied++) {
		struct flowsig_credit credit = {};

		for (u64 now = TICK; now < 10 * TICK; now += TICK)
			flowsig_credit_tick(&credit, now);
		flowsig_credit_begin(&credit);
		flowsig_credit_end(&credit, emptied, 10 * TICK);
		assert_int_equal(run(&credit, true, 10 * TICK), emptied ? 0 : 8);
	}
}

static void the_next_tick_counts_from_the_end_of_a_slow_run(void **state)
{
	struct flowsig_credit credit = {};

	flowsig_credit_tick(&credit, TICK);
	run(&credit, true, 5 * TICK);
	assert_int_equal(credit.next_tick, 6 * TICK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(entries_leave_by_time_and_then_in_order_of_adding),
		unit_test_case(a_tick_gives_eight_and_a_quarter_of_the_arrivals),
		unit_test_case(refused_packets_use_attempts_alone),
		unit_test_case(credit_is_not_saved_up),
		unit_test_case(the_next_tick_counts_from_the_end_of_a_slow_run),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
