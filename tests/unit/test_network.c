// SPDX-License-Identifier: GPL-2.0
/*
 * Seeded runs of the simulated network, which has most of the assertions. A failure prints
 * its seed, and with FLOWSIG_SEED each test runs that one alone.
 */
#include <inttypes.h>
#include <stdio.h>

#include "network.h"

static u64 running_seed;

static int print_seed(void **state)
{
	if (running_seed)
		fprintf(stderr, "To run this again: FLOWSIG_SEED=%" PRIu64 " make unit-network\n",
			running_seed);
	running_seed = 0;
	return 0;
}

/* The sanitizers call these before they end the process. */
typeof(void (void)) __asan_on_error, __ubsan_on_report;

void __asan_on_error(void)
{
	print_seed(NULL);
}

void __ubsan_on_report(void)
{
	print_seed(NULL);
}

/* Returns whether they all ran, so that their totals mean something. */
static bool run_seeds(void (*run)(u64 seed), unsigned int count)
{
	const char *only = getenv("FLOWSIG_SEED");
	u64 first = only ? strtoull(only, NULL, 0) : platform.random_state;

	network_totals = (struct network_totals){};
	for (unsigned int i = 0; i < (only ? 1 : count); i++) {
		running_seed = first + i;
		run(running_seed);
	}
	running_seed = 0;
	return !only;
}

static struct network_step any(enum network_action action)
{
	u32 bytes = network_random(1 << 24);

	return (struct network_step){ action, bytes, bytes >> 8, bytes >> 16 };
}

static void wait_ms(u8 ms)
{
	network_do((struct network_step){ NETWORK_WAIT, ms, 8, 0 });
}

/* One of the actions from NETWORK_REPEAT to @last. Most take a packet that is still in flight. */
static void disturb(enum network_action last)
{
	struct network_step step = any(NETWORK_REPEAT + network_random(last + 1 - NETWORK_REPEAT));

	if (step.action <= NETWORK_MOVE && network_random(4))
		step.a %= 8;
	network_do(step);
}

/* With a timed key, no faster than it can sign. */
static void send_calmly(unsigned int count, bool noisy)
{
	for (u32 until = stage.written + count; stage.written < until;) {
		struct network_step step = any(NETWORK_SEND);

		step.c = network_is_timed() ? 0 : step.c % 8;
		network_do(step);
		for (int i = 0; noisy && i < 3; i++)
			disturb(NETWORK_JUNK);
		wait_ms(network_is_timed() ? 25 : network_random(4));
	}
}

static void run_calm(u64 seed, enum network_weather weather)
{
	unsigned int count;

	network_start(seed, weather);
	count = network_is_timed() ? 30 : 150;
	send_calmly(count, weather == NETWORK_NOISY);
	/* What waits for a session blocks nothing, so order needs them loaded in turn. */
	while (!stage.sessions[0]->loaded && stage.clock < STAGE_START + SECONDS(1))
		wait_ms(1);
	network_do(any(NETWORK_ROLL));
	send_calmly(2 * count, weather == NETWORK_NOISY);
	wait_ms(250);
	wait_ms(250);
	network_do(any(NETWORK_ROLL));
	network_do(any(NETWORK_ROLL));
	send_calmly(count, weather == NETWORK_NOISY);
	network_finish();
}

static void run_clean(u64 seed)
{
	run_calm(seed, NETWORK_CLEAN);
}

static void run_noisy(u64 seed)
{
	run_calm(seed, NETWORK_NOISY);
}

static void run_foul(u64 seed, u32 count)
{
	network_start(seed, NETWORK_FOUL);
	while (stage.written < (network_is_timed() ? 300 : count)) {
		struct network_step step = any(NETWORK_SEND);
		u32 chance = network_random(100);

		step.c %= network_is_timed() ? 2 : 16;
		network_do(step);
		step = any(NETWORK_WAIT);
		if (chance)
			step.b = network_is_timed() ? 5 : step.b % 4;
		network_do(step);
		if (chance < 60)
			disturb(chance < 20 ? NETWORK_RELOAD : NETWORK_JUNK);
	}
	network_finish();
}

static void run_short(u64 seed)
{
	run_foul(seed, 1000);
}

/* The seeds with a timed key are left to the short runs. */
static void run_long(u64 seed)
{
	run_foul(seed & ~32ULL, 1000000 / (NETWORK_KINDS / 2));
}

static void a_clean_network_delivers_everything_in_order(void **state)
{
	if (!run_seeds(run_clean, 2 * NETWORK_KINDS))
		return;
	assert_int_equal(network_totals.rx[FLOWSIG_VERIFIED], network_totals.written);
	assert_int_equal(network_totals.rx[FLOWSIG_LOST], 0);
	assert_int_equal(network_totals.rx[FLOWSIG_MANIFESTS],
			 network_totals.tx[FLOWSIG_MANIFESTS]);
	assert_true(network_totals.timed_deliveries && network_totals.successor_deliveries);
}

static void junk_and_repeats_stop_no_genuine_packet(void **state)
{
	if (run_seeds(run_noisy, NETWORK_KINDS))
		assert_true(network_totals.rx[FLOWSIG_FORGED] &&
			    network_totals.rx[FLOWSIG_REPLAYED]);
}

/* A run in which nothing got through, or nothing went wrong, would prove little. */
static void assert_eventful(void)
{
	for (int verdict = FLOWSIG_VERIFIED; verdict <= FLOWSIG_UNVERIFIABLE; verdict++)
		assert_true(network_totals.rx[verdict]);
	assert_true(network_totals.tx[FLOWSIG_DROPPED] && network_totals.tx[FLOWSIG_UNSIGNED]);
	assert_true(network_totals.overflows && network_totals.successor_deliveries);
	assert_true(network_totals.rx[FLOWSIG_VERIFIED] > network_totals.written / 5);
	print_message("%" PRIu64 " written, %" PRIu64 " arrived, %" PRIu64 " delivered\n",
		      network_totals.written, network_totals.arrived,
		      network_totals.rx[FLOWSIG_VERIFIED]);
}

static void a_foul_network_delivers_nothing_forged_or_repeated(void **state)
{
	if (!run_seeds(run_short, 2 * NETWORK_KINDS))
		return;
	assert_eventful();
	assert_true(network_totals.timed_deliveries);
}

static void nor_does_it_in_a_million_packets(void **state)
{
	if (!run_seeds(run_long, NETWORK_KINDS / 2))
		return;
	assert_eventful();
	assert_true(network_totals.evictions);
}

#define seeded_test(test) cmocka_unit_test_setup_teardown(test, platform_reset, print_seed)

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		seeded_test(a_clean_network_delivers_everything_in_order),
		seeded_test(junk_and_repeats_stop_no_genuine_packet),
		seeded_test(a_foul_network_delivers_nothing_forged_or_repeated),
		seeded_test(nor_does_it_in_a_million_packets),
	};

	if (argc > 1)
		cmocka_set_test_filter(argv[1]);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
