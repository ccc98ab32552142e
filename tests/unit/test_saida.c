// SPDX-License-Identifier: GPL-2.0
/* What SAIDA promises. */
#include "core/scheme/shares.h"
#include "host.h"
#include "proto/session/effs_keygen.h"

static void round_trip(struct host *host, unsigned int count)
{
	host_restart(host);
	host_send(host, count);
	host_receive_all(host, NULL);
	assert_int_equal(host->deliveries, count);
	assert_false(host->disordered);
	assert_int_equal(host->waiting, 0);
	assert_int_equal(host->link->checks, 1);
}

static void every_count_makes_the_round_trip(void **state)
{
	struct host *host = host_new(&(struct setup)SAIDA(16, 32), 256);

	for (unsigned int count = 1; count <= 256; count++)
		round_trip(host, count);
	host_free(host);
}

static void many_patterns_make_the_round_trip(void **state)
{
	static const struct setup edges[] = {
		SAIDA(1, 1), SAIDA(1, 4), SAIDA(64, 256), SAIDA(255, 256), SAIDA(255, 255),
	};

	for (unsigned int round = 0; round < 30; round++) {
		unsigned int n = 1 + random_below(255), m = n - random_below(n - (n - 1) / 4);
		struct setup setup = SAIDA(m, n);
		struct host *host;

		if (round < 2 * ARRAY_SIZE(edges))
			setup = edges[round / 2];
		n = setup.pattern.saida.n_less_one + 1;
		host = host_new(&setup, 256);
		host->link->session.wide = round & 1;
		host->link->session.unbound = round & 2;
		round_trip(host, 1);
		round_trip(host, 1 + random_below(n));
		round_trip(host, round < 2 * ARRAY_SIZE(edges) ? 256 : n);
		host_free(host);
	}
}

static void any_m_of_n_verify_and_no_fewer(void **state)
{
	for (unsigned int n = 1; n <= 8; n++) {
		for (unsigned int m = DIV_ROUND_UP(n, 4); m <= n; m++) {
			struct host *host = host_new(&(struct setup)SAIDA(m, n), n);

			host_send(host, n);
			assert_int_equal(host->control_count, 0);
			for (unsigned int set = 0; set < 1U << n; set++) {
				unsigned int got = __builtin_popcount(set);

				host_forget(host);
				for (unsigned int i = 0; i < n; i++)
					if (set >> i & 1)
						host_receive(host, host->packets[i]);
				assert_int_equal(host->deliveries, got >= m ? got : 0);
			}
			host_free(host);
		}
	}
}

static void large_blocks_verify_at_the_mth_packet_in_any_order(void **state)
{
	static const struct setup setups[] = { SAIDA(64, 128), SAIDA(64, 256), SAIDA(128, 256) };
	unsigned int order[256];

	for (size_t s = 0; s < ARRAY_SIZE(setups); s++) {
		unsigned int m = setups[s].pattern.saida.m_less_one + 1;
		unsigned int n = setups[s].pattern.saida.n_less_one + 1;
		struct host *host = host_new(&setups[s], n);

		host_send(host, n);
		/* The first round has none of the data shares. */
		for (unsigned int i = 0; i < n; i++)
			order[i] = n - 1 - i;
		for (unsigned int round = 0; round < 8; round++, shuffle(order, n)) {
			host_forget(host);
			for (unsigned int i = 0; i < m - 1; i++)
				assert_heard(host, host->packets[order[i]], PENDING);
			assert_heard(host, host->packets[order[m - 1]], VERIFIED);
			assert_int_equal(host->deliveries, m);
			assert_false(host->disordered);
		}
		host_free(host);
	}
}

static unsigned int shares_in(const struct frame *frame)
{
	return frame->control ? frame->proof[CARRIED_AT] : 1;
}

static size_t share_len_of(const struct frame *frame)
{
	struct flowsig_claim claim = { .proof = frame->proof, .proof_len = frame->len };

	assert_true(flowsig_header_read(&claim.header, frame->proof, frame->len));
	assert_true(flowsig_shares_parse(&claim));
	return claim.wait_key.share_len;
}

static void a_short_block_adds_carriers_and_keeps_the_share_size(void **state)
{
	struct host *host = host_new(&(struct setup)SAIDA(32, 64), 64);
	unsigned int order[256];
	size_t share_len, full;

	host_send(host, 64);
	share_len = share_len_of(host->packets[0]);
	full = host->packets[0]->len;
	for (unsigned int count = 1; count < 64; count++) {
		unsigned int shares = 0, needed, got = 0;

		host_restart(host);
		host_send(host, count);
		needed = host->packets[0]->proof[NEEDED_AT];
		for (unsigned int i = 0; i < host->frame_count; i++) {
			assert_int_equal(share_len_of(&host->frames[i]), share_len);
			assert_true(host->frames[i].control || host->frames[i].len <= full);
			shares += shares_in(&host->frames[i]);
			order[i] = i;
		}
		assert_true(shares >= 2 * needed);
		assert_int_equal(host->control_count > 0, count < 2 * needed);

		shuffle(order, host->frame_count);
		for (unsigned int i = 0; got < needed; i++) {
			got += shares_in(&host->frames[order[i]]);
			assert_int_equal(host_receive(host, &host->frames[order[i]]),
					 got < needed ? FLOWSIG_PENDING : FLOWSIG_VERIFIED);
		}
	}
	host_free(host);
}

static void real_signatures_leave_room_for_rtp(void **state)
{
	const unsigned int n = FLOWSIG_DEFAULT_BLOCK_SIZE;
	struct host *host = host_new(&(struct setup)SAIDA(n / 2, n), n);
	struct flowsig_session *session = &host->link->session;
	struct flowsig_key_source pair = { };
	const char *error;

	assert_int_equal(flowsig_effs_keygen(&pair, 2048, 1), 0);
	assert_int_equal(flowsig_effs.import(&session->key, &pair, &error), 0);
	round_trip(host, n);
	for (unsigned int i = 0; i < n; i++)
		assert_in_range(flowsig_surplus_len(1328, host->packets[i]->len), 1, 144);

	/* Two shares of over 512 bytes would overfill a carrier. */
	session->pattern = (struct setup)SAIDA(2, 8).pattern;
	session->wide = true;
	for (session->pattern.saida.n_less_one = 4; session->pattern.saida.n_less_one < 8;
	     session->pattern.saida.n_less_one++) {
		round_trip(host, 1);
		for (unsigned int i = 0; i < host->control_count; i++)
			assert_in_range(host->controls[i]->len, 1, 1232 - FLOWSIG_MAGIC_LEN);
	}
	host_forget(host);
	flowsig_effs.free(session->key);
	session->key = &host->link->mock;
	flowsig_key_source_free(&pair);
	host_free(host);
}

static void patterns_outside_the_limits_are_refused(void **state)
{
	static const struct setup bad[] = {
		SAIDA(5, 4), SAIDA(1, 5), SAIDA(256, 256),
		{ &flowsig_saida, { .numbers = { 0, 0, 1 } } }, { &flowsig_saida, { .pieces = 1 } },
		{ &flowsig_saida, { .distance = 1 } }, { &flowsig_tree, { .distance = 1 } },
		EMSS(0, 4, 1), EMSS(17, 20, 1), EMSS(3, 2, 1), EMSS(3, 128, 1), EMSS(3, 4, 0),
		EMSS(3, 4, 17), { &flowsig_emss, { .emss = { 1, 1 }, .pieces = 1 } },
		AUGCHAIN(1, 4, 1), AUGCHAIN(126, 4, 1), AUGCHAIN(2, 0, 1), AUGCHAIN(2, 1, 0),
		PIGGYBACK(0, 1, 1, 1), PIGGYBACK(1, 0, 1, 1), PIGGYBACK(1, 1, 0, 1),
		PIGGYBACK(1, 127, 1, 1), PIGGYBACK(64, 1, 1, 1), PIGGYBACK(1, 1, 1, 0),
	};

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_false(flowsig_scheme_takes_pattern(bad[i].scheme, &bad[i].pattern));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		unit_test_case(every_count_makes_the_round_trip),
		unit_test_case(many_patterns_make_the_round_trip),
		unit_test_case(any_m_of_n_verify_and_no_fewer),
		unit_test_case(large_blocks_verify_at_the_mth_packet_in_any_order),
		unit_test_case(a_short_block_adds_carriers_and_keeps_the_share_size),
		unit_test_case(real_signatures_leave_room_for_rtp),
		unit_test_case(patterns_outside_the_limits_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
