// SPDX-License-Identifier: GPL-2.0
/* The pacer's delay, apart from either end. */
#include "stage.h"

#define START SECONDS(100)

static struct flowsig_pacer pacer;

static void start_with_a_wait(u64 waited, u64 recurring)
{
	flowsig_pacer_init(&pacer);
	flowsig_pacer_note(&pacer, waited, recurring, START);
}

static u64 delay_at(u64 now)
{
	struct flowsig_paced entry = { .arrived = 2 * now };
	struct flowsig_pacer copy = pacer;

	INIT_LIST_HEAD(&copy.entries);
	flowsig_pacer_add(&copy, &entry);
	assert_null(flowsig_pacer_pop(&copy, now, false));
	return flowsig_pacer_deadline(&copy) - entry.arrived;
}

static void a_cut_lasts_and_never_lengthens_the_delay(void **state)
{
	start_with_a_wait(MS(20), U64_MAX);
	flowsig_pacer_cut(&pacer, MS(50));
	assert_int_equal(delay_at(START), MS(20));
	flowsig_pacer_cut(&pacer, MS(5));
	assert_int_equal(delay_at(START + MS(1)), MS(5));
}

static void only_a_wait_that_may_recur_outlasts_the_next_block(void **state)
{
	for (int recurs = 0; recurs < 2; recurs++) {
		u64 recurring = recurs ? U64_MAX : 0;

		start_with_a_wait(MS(20), recurring);
		flowsig_pacer_note(&pacer, MS(1), recurring, START);
		assert_in_range(delay_at(START + MS(100)), recurs ? MS(19) : MS(1),
				recurs ? MS(20) : MS(1));
	}
}

static void the_longest_wait_fades_too(void **state)
{
	start_with_a_wait(SECONDS(20), U64_MAX);
	flowsig_pacer_note(&pacer, MS(1), U64_MAX, START);
	assert_int_equal(delay_at(START + SECONDS(100)), MS(1));
}

/* Another CPU may have read the clock later, and taken the lock sooner. */
static void a_time_in_the_past_changes_nothing(void **state)
{
	struct flowsig_paced entry = { .arrived = START };

	start_with_a_wait(MS(20), 0);
	flowsig_pacer_note(&pacer, MS(1), 0, START);
	assert_int_equal(delay_at(START - 1), MS(20));
	flowsig_pacer_add(&pacer, &entry);
	assert_ptr_equal(flowsig_pacer_pop(&pacer, START - 1, true), &entry);
	assert_int_equal(delay_at(START), 0);
	assert_null(flowsig_pacer_pop(&pacer, START, true));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_cut_lasts_and_never_lengthens_the_delay),
		cmocka_unit_test(only_a_wait_that_may_recur_outlasts_the_next_block),
		cmocka_unit_test(the_longest_wait_fades_too),
		cmocka_unit_test(a_time_in_the_past_changes_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
