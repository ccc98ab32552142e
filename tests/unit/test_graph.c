// SPDX-License-Identifier: GPL-2.0
/* What EMSS, the augmented chain and piggybacking promise, and how their seals travel. */
#include "core/scheme/graph.h"
#include "host.h"

static const struct setup usual[] = { EMSS(3, 30, 1), AUGCHAIN(4, 8, 2), PIGGYBACK(8, 8, 2, 1) };

static void round_trip(struct host *host, unsigned int count)
{
	host_restart(host);
	host_send(host, count);
	host_idle(host);
	host_receive_all(host, NULL);
	assert_int_equal(host->deliveries, count);
	assert_false(host->disordered);
	assert_int_equal(host->waiting, 0);
}

static void every_count_makes_the_round_trip(void **state)
{
	for (size_t s = 0; s < ARRAY_SIZE(usual); s++) {
		struct host *host = host_new(&usual[s], 256);

		for (unsigned int count = 1; count <= 256; count++) {
			round_trip(host, count);
			assert_int_equal(host->link->checks, 1);
		}
		host_free(host);
	}
}

static struct setup random_setup(void)
{
	struct setup setup;

	do {
		setup = usual[random_below(ARRAY_SIZE(usual))];
		for (size_t i = 0; i < ARRAY_SIZE(setup.pattern.numbers); i++)
			if (setup.pattern.numbers[i])
				setup.pattern.numbers[i] = random_below(2 << random_below(8));
		setup.pattern.pieces = random_below(2) ? 1 : random_below(17);
		setup.pattern.distance = random_below(256);
	} while (!flowsig_scheme_takes_pattern(setup.scheme, &setup.pattern));
	return setup;
}

static void many_patterns_make_the_round_trip(void **state)
{
	static const struct setup edges[] = {
		EMSS(1, 1, 1), EMSS(16, 16, 16), EMSS(16, 127, 1), AUGCHAIN(2, 1, 1),
		AUGCHAIN(125, 2, 1), AUGCHAIN(2, 255, 1), PIGGYBACK(1, 126, 1, 1),
		PIGGYBACK(63, 1, 1, 16),
	};

	for (unsigned int round = 0; round < 90; round++) {
		bool edge = round < ARRAY_SIZE(edges);
		struct setup setup = edge ? edges[round] : random_setup();
		struct host *host = host_new(&setup, edge ? 1024 : 24 + random_below(233));

		host->link->session.wide = edge || round & 1;
		host->link->session.unbound = round & 2;
		host->batch.copies = 1 + round % FLOWSIG_MAX_COPIES;
		round_trip(host, edge ? 520 : 1 + random_below(300));
		for (unsigned int i = 0; i < host->control_count; i++)
			assert_true(FLOWSIG_MAGIC_LEN + host->controls[i]->len <= host->batch.room);
		host_free(host);
	}
}

static void emss_holds_nothing_and_seals_by_the_deadline(void **state)
{
	struct host *host = host_new(&usual[0], 128);
	struct flowsig_sender *sender = &host->link->sender;
	u64 deadline = host->batch.clock + HOST_PERIOD;

	assert_int_equal(flowsig_session_hold(&host->link->session, 128), 1);
	for (unsigned int i = 0; i < 10; i++, host->batch.clock += HOST_PERIOD / 20) {
		host_send(host, 1);
		assert_int_equal(host->frame_count, i + 1);
		assert_int_equal(sender->wake_at, deadline);
		assert_heard(host, host->packets[i], PENDING);
	}
	host->batch.clock = deadline - 1;
	flowsig_sender_wake(sender, &host->batch);
	assert_int_equal(host->control_count, 0);
	host_idle(host);
	assert_int_equal(host->control_count, 2);
	assert_int_equal(host->controls[0]->clock, deadline);
	assert_in_range(host->controls[1]->clock, deadline + 1, deadline + HOST_PERIOD);
	assert_heard(host, host->controls[0], VERIFIED);
	assert_int_equal(host->deliveries, 10);
	assert_heard(host, host->controls[1], REPLAYED);

	/* A packet that beats a late timer starts a new block. */
	host_send(host, 1);
	host->batch.clock += HOST_PERIOD;
	host_send(host, 1);
	assert_int_equal(host->packets[11]->proof[LEAF_AT], 0);
	assert_ptr_equal(host->controls[2] + 1, host->packets[11]);
	host_free(host);
}

/* Returns how many packets arrived and were not verified. */
static unsigned int harm_of_burst(struct host *host, unsigned int start, unsigned int len)
{
	bool lost[HOST_MAX_PACKETS] = { };

	len = min_t(unsigned int, len, host->sent - start);
	memset(lost + start, true, len);
	host_forget(host);
	host_receive_all(host, lost);
	return host->sent - len - host->deliveries;
}

static void the_augmented_chain_survives_its_burst_anywhere(void **state)
{
	for (unsigned int a = 2; a <= 4; a++) {
		for (unsigned int p = 1; p <= 8; p += 1 + p / 3) {
			struct host *host = host_new(&(struct setup)AUGCHAIN(a, p, 1), 256);
			unsigned int burst = p * (a - 1), harm = 0;

			host_send(host, (a + 3) * p + random_below(p));
			host_idle(host);
			for (unsigned int start = 0; start < host->sent; start++) {
				assert_int_equal(harm_of_burst(host, start, burst), 0);
				assert_int_equal(harm_of_burst(host, start, 1 + random_below(burst)), 0);
				harm += harm_of_burst(host, start, burst + 1);
			}
			assert_true(harm);
			host_free(host);
		}
	}
}

static void each_piggybacked_class_survives_its_bursts(void **state)
{
	static const struct setup setups[] = {
		PIGGYBACK(8, 8, 2, 1), PIGGYBACK(3, 4, 3, 1), PIGGYBACK(1, 3, 2, 1),
		PIGGYBACK(4, 2, 4, 1),
	};

	for (size_t s = 0; s < ARRAY_SIZE(setups); s++) {
		const struct flowsig_pattern *pattern = &setups[s].pattern;
		unsigned int classes = pattern->piggyback.classes, burst = pattern->piggyback.burst;
		unsigned int stride = DIV_ROUND_UP(burst, classes) * classes, harm = 0;
		struct host *host = host_new(&setups[s], 64);

		assert_int_equal(flowsig_piggyback_bursts(pattern, 0), pattern->piggyback.bursts);
		host_send(host, 64);
		for (unsigned int round = 0; round < 200; round++) {
			unsigned int bursts = 1 + round % (pattern->piggyback.bursts + 1);
			unsigned int start = random_below(64);
			bool lost[HOST_MAX_PACKETS] = { };

			/* Bursts do most harm when they take neighbouring carriers. */
			for (unsigned int i = 0; i < bursts; i++)
				memset(lost + (round < 150 ? start + i * stride : random_below(64)),
				       true, burst);
			host_forget(host);
			host_receive_all(host, lost);
			for (unsigned int i = 0; i < 64; i++) {
				if (lost[i] || host->delivered[0][i])
					continue;
				assert_true(bursts >
					    flowsig_piggyback_bursts(pattern, i % classes));
				harm++;
			}
		}
		assert_true(harm);
		host_free(host);
	}
}

static void receive_data(struct host *host, unsigned int count)
{
	host_forget(host);
	for (unsigned int i = 0; i < count; i++)
		assert_heard(host, host->packets[i], PENDING);
}

static void a_seal_is_repeated_at_its_distance(void **state)
{
	struct host *host = host_new(&usual[0], 64);

	host->batch.copies = 3;
	host_send(host, 127);
	assert_int_equal(host->control_count, 3);
	for (unsigned int i = 0; i < 3; i++) {
		assert_ptr_equal(host->controls[i], host->packets[63 + 16 * i] + 1);
		receive_data(host, 64);
		assert_heard(host, host->controls[i], VERIFIED);
		assert_int_equal(host->deliveries, 64);
	}
	host_free(host);
}

static void any_k_pieces_make_a_seal(void **state)
{
	for (unsigned int k = 2; k <= 4; k++) {
		struct host *host = host_new(&(struct setup)EMSS(2, 4, k), 6);

		host_send(host, 6);
		host_idle(host);
		assert_int_equal(host->control_count, 2 * k);
		for (unsigned int set = 0; set < 1U << 2 * k; set++) {
			receive_data(host, 6);
			for (unsigned int i = 0; i < 2 * k; i++)
				if (set >> i & 1)
					host_receive(host, host->controls[i]);
			assert_int_equal(host->deliveries,
					 __builtin_popcount(set) >= (int)k ? 6 : 0);
		}
		host_free(host);
	}
}

static void a_seal_that_outgrows_the_room_is_cut_up(void **state)
{
	const size_t whole = FLOWSIG_MAGIC_LEN + SEAL_LINKS_AT + 30 * 17;
	struct host *host = host_new(&usual[0], 40);

	for (size_t room = whole; room > 200; room -= 1 + (whole - room) / 2) {
		host->batch.room = room;
		round_trip(host, 40);
		assert_int_equal(host->controls[0]->proof[KIND_AT],
				 room == whole ? FLOWSIG_KIND_SEAL : FLOWSIG_KIND_SHARES);
		receive_data(host, 40);
		for (unsigned int i = 0; i < host->control_count; i++) {
			assert_true(FLOWSIG_MAGIC_LEN + host->controls[i]->len <= room);
			if (i >= host->control_count / 2)
				host_receive(host, host->controls[i]);
		}
		assert_int_equal(host->deliveries, 40);
	}
	/* With no room at all it fragments, but still leaves. */
	host->batch.room = 0;
	round_trip(host, 40);
	host_free(host);
}

static void a_manifest_closes_the_open_block(void **state)
{
	for (size_t s = 0; s < ARRAY_SIZE(usual); s++) {
		struct host *host = host_new(&usual[s], 128);

		host_send(host, 16);
		assert_int_equal(host_try_batch(host, &flowsig_manifest, 3), 0);
		host_send(host, 16);
		host_idle(host);
		host_receive_all(host, NULL);
		assert_int_equal(host->deliveries, 35);
		assert_false(host->disordered);
		assert_int_equal(host->link->checks, 3);
		host_free(host);
	}
}

static void only_its_own_session_seals_a_block(void **state)
{
	struct host *host = host_new(&usual[0], 128);
	struct flowsig_sender *sender = &host->link->sender;
	struct flowsig_session *session = &host->link->session, others[3];
	struct flowsig_session *first = (void *)exact_copy(session, sizeof(*session));

	/* One that is unloaded and loaded again is the same session. */
	host->batch.session = first;
	host_send(host, 5);
	host->batch.session = session;
	free(first);
	assert_memory_equal(flowsig_sender_owes(sender), session->hash, FLOWSIG_HASH_LEN);
	flowsig_sender_close(sender, &host->batch);
	assert_null(flowsig_sender_owes(sender));
	host_receive_all(host, NULL);
	assert_int_equal(host->deliveries, 5);

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		others[i] = *session;
	others[0].hash[31]++;
	others[1].scheme = &flowsig_tree;
	others[2].pattern.emss.hashes++;
	for (size_t i = 0; i <= ARRAY_SIZE(others); i++) {
		host_restart(host);
		host_send(host, 5);
		host->batch.session = i < ARRAY_SIZE(others) ? &others[i] : NULL;
		host_idle(host);
		assert_int_equal(host->control_count, 0);
		host->batch.session = session;
	}

	/* The next session's packets start a block of their own. */
	host_send(host, 5);
	session->hash[0]++;
	host_send(host, 7);
	host_idle(host);
	host_receive_all(host, NULL);
	assert_int_equal(host->deliveries, 7);
	host_free(host);
}

static void failures_leak_nothing_and_spare_later_blocks(void **state)
{
	static const struct setup setups[] = {
		EMSS(2, 4, 1), AUGCHAIN(2, 4, 2), PIGGYBACK(2, 2, 1, 2), SAIDA(4, 8),
	};

	for (unsigned int round = 0; round < 30 * ARRAY_SIZE(setups); round++) {
		struct host *host = host_new(&setups[round % ARRAY_SIZE(setups)], 8);
		const struct flowsig_session *session = &host->link->session;
		unsigned int hold = flowsig_session_hold(session, 8), before, errors = 0;
		unsigned int fail_in = round / ARRAY_SIZE(setups);

		platform.fail_in = fail_in;
		host->link->sign_error = fail_in ? 0 : -EIO;
		for (unsigned int i = 0; i < 20; i += hold)
			errors += !!host_try_batch(host, session->scheme, hold);
		host_idle(host);
		assert_true(fail_in || (errors && !host->control_count));
		host_receive_all(host, NULL);

		platform.fail_in = 0;
		host->link->sign_error = 0;
		before = host->sent;
		host_send(host, 8);
		host_receive_all(host, NULL);
		for (unsigned int i = before; i < host->sent; i++)
			assert_true(host->delivered[0][i]);
		host_free(host);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(every_count_makes_the_round_trip),
		unit_test_case(many_patterns_make_the_round_trip),
		unit_test_case(emss_holds_nothing_and_seals_by_the_deadline),
		unit_test_case(the_augmented_chain_survives_its_burst_anywhere),
		unit_test_case(each_piggybacked_class_survives_its_bursts),
		unit_test_case(a_seal_is_repeated_at_its_distance),
		unit_test_case(any_k_pieces_make_a_seal),
		unit_test_case(a_seal_that_outgrows_the_room_is_cut_up),
		unit_test_case(a_manifest_closes_the_open_block),
		unit_test_case(only_its_own_session_seals_a_block),
		unit_test_case(failures_leak_nothing_and_spare_later_blocks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
