// SPDX-License-Identifier: GPL-2.0
/* Packets that are hashed together get the verdicts that they would get one by one. */
#include <stdio.h>

#include "trace.h"

#define COUNT 12

static void send_block(void)
{
	for (unsigned int i = 0; i < COUNT; i++)
		write_on(i % 4 ? 0 : 2, 1, TRACE_LEN + i * i * 7);
	stage_wait(MS(100));
}

static void hear_messages(void)
{
	struct parcel *parcel;

	list_for_each_entry(parcel, &trace.parcels, link)
		if (parcel->control)
			stage_hear(parcel);
}

static void a_copy_inside_a_batch_is_a_replay(void **state)
{
	for (int blake3 = 0; blake3 < 2; blake3++) {
		trace_start_loaded(.setup = SCHEME(tree), .blake3 = blake3);
		write_packets(4);
		stage_wait(MS(100));
		/* Five leaves, and the parents of which they are the first children. */
		assert_int_equal(stage_hear_batch((struct parcel *[]){
			data(0), data(1), data(1), forged(data(2)), data(2) }, 5), 9);
		assert_decided("@100 v0-1 r1 f2 v2");
		assert_int_equal(stage_hear_batch((struct parcel *[]){ data(3) }, 1), 0);
		assert_decided("v3");
	}
}

static struct parcel *spoilt(const struct parcel *parcel)
{
	size_t all = parcel->len + parcel->surplus;

	switch (random_below(6)) {
	case 0:
		return flipped(parcel, random_below(all));
	case 1:
		return flipped(parcel, all - 1 - random_below(min_t(size_t, all, 150)));
	case 2:
		return resized(parcel, 4 + random_below(parcel->len - 4), 0);
	}
	return copied(parcel);
}

/* The verdicts on a mix that @seed decides. Returns the number of hashes made ahead. */
static unsigned int play(char *verdicts, const struct session_setup *setup, u64 seed, bool together)
{
	struct parcel *parcels[3 * COUNT];
	unsigned int hashes = 0;

	trace_end(NULL);
	platform.random_state = seed;
	trace_start_with(setup);
	trace_load(trace.session);
	stage.tx_policy.trailer = seed & 1 ? FLOWSIG_TRAILER_PAYLOAD : FLOWSIG_TRAILER_OPTION;
	stage.rx_policy.unbound = setup->unbound;
	stage.rx.flows.has_unbound = setup->unbound;
	send_block();
	if (seed & 2)
		hear_messages();
	for (unsigned int i = 0; i < ARRAY_SIZE(parcels); i++)
		parcels[i] = i % 3 == 1 ? data(i / 3) : spoilt(data(random_below(COUNT)));
	for (unsigned int i = 0; !together && i < ARRAY_SIZE(parcels); i++)
		stage_hear(parcels[i]);
	if (together)
		hashes = stage_hear_batch(parcels, ARRAY_SIZE(parcels));
	hear_messages();
	stage_wait(SECONDS(3));
	assert_int_equal(stage.rx_counters[FLOWSIG_VERIFIED], COUNT);
	snprintf(verdicts, sizeof(trace.decided.text), "%s", transcript_take(&trace.decided));
	return hashes;
}

static void any_mix_has_the_same_verdicts(void **state)
{
	static const struct setup setups[] = {
		SCHEME(tree), SCHEME(star), SCHEME(each), SCHEME(manifest),
		{ .scheme = &flowsig_saida, .pattern.saida = { 7, 15 } },
	};
	char alone[sizeof(trace.decided.text)], together[sizeof(alone)];

	for (size_t i = 0; i < ARRAY_SIZE(setups); i++) {
		for (u64 seed = 0; seed < 32; seed++) {
			const struct session_setup setup = {
				.setup = setups[i],
				.blake3 = seed & 4,
				.wide = seed & 8,
				.unbound = seed & 16,
			};

			play(alone, &setup, seed, false);
			assert_true(play(together, &setup, seed, true) >= 2 * COUNT);
			assert_string_equal(alone, together);
		}
	}
}

static void hashes_of_something_else_are_not_used(void **state)
{
	static struct flowsig_prehashes all;
	struct flowsig_rx_packet *packets[2];

	trace_start_loaded(.setup = SCHEME(tree));
	write_packets(2);
	stage_wait(MS(100));
	packets[0] = stage_inbound(data(0));
	packets[1] = stage_inbound(forged(data(0)));
	all.count = 0;
	for (int i = 0; i < 2; i++)
		packets[i]->prehash = flowsig_rx_prehash(&stage.rx.env, &all, &packets[0]->datagram,
							 packets[0]->surplus, packets[0]->ifindex);
	flowsig_prehash_run(&all, &stage.rx.env.work->scratch);
	assert_int_equal(flowsig_verify(&stage.rx.env, packets[1], NULL), FLOWSIG_FORGED);
	/* As if another session had taken the id since. */
	all.at[0].session_hash[FLOWSIG_HASH_LEN - 1] ^= 1;
	memset(all.at[0].hashes, 0, sizeof(all.at[0].hashes));
	assert_int_equal(flowsig_verify(&stage.rx.env, packets[0], NULL), FLOWSIG_VERIFIED);
	for (int i = 0; i < 2; i++)
		stage_decide(packets[i], false);
}

static void a_session_is_verified_only_by_its_own_hash(void **state)
{
	for (int blake3 = 0; blake3 < 2; blake3++) {
		trace_start_loaded(.setup = SCHEME(tree), .blake3 = blake3);
		write_packets(1);
		stage_wait(MS(100));
		trace.session->verifier.core.blake3 = !blake3;
		assert_judged(data(0), FORGED);
	}
}

static void packets_of_an_unknown_session_are_not_hashed_ahead(void **state)
{
	trace_start(.setup = SCHEME(tree));
	write_packets(2);
	stage_wait(MS(100));
	assert_int_equal(stage_hear_batch((struct parcel *[]){ data(0), data(1) }, 2), 0);
}

static const struct flowsig_prehash *foresee(struct flowsig_prehashes *all,
					     const struct parcel *parcel)
{
	const struct flowsig_datagram datagram = { parcel->ends, parcel->bytes, parcel->len };

	return flowsig_rx_prehash(&stage.rx.env, all, &datagram, parcel->surplus, parcel->ifindex);
}

static void each_packet_is_hashed_ahead_for_its_own_session(void **state)
{
	static struct flowsig_prehashes all;

	trace_start_loaded(.setup = SCHEME(tree));
	write_packets(4);
	stage_load(stage_successor_new(&(struct session_setup){ .setup = SCHEME(tree) }, 0));
	stage.tx_policy.trailer = FLOWSIG_TRAILER_PAYLOAD;
	write_packets(4);
	assert_ptr_equal(foresee(&all, data(0))->session, &trace.session->verifier.core);
	assert_ptr_equal(foresee(&all, data(4))->session, &stage.sessions[1]->verifier.core);
	assert_int_equal(all.at[1].datagram.len, TRACE_LEN);
	trace.session->verifier.refusal = FLOWSIG_REFUSED_BAD_KEY;
	assert_null(foresee(&all, data(0)));
}

static void an_untouched_packet_is_hashed_ahead_as_its_path_needs(void **state)
{
	static struct flowsig_prehashes all;

	for (int unbound = 0; unbound < 2; unbound++) {
		unsigned int form;

		trace_start_loaded(.setup = SCHEME(manifest), .blake3 = true, .unbound = unbound);
		form = flowsig_form_of(&trace.session->verifier.core);
		write_packets(4);
		write_on(2, 4, TRACE_LEN);
		assert_judged(message('M', 0), VERIFIED);
		all.count = 0;
		assert_int_equal(foresee(&all, data(0))->form, form);
		assert_int_equal(foresee(&all, data(1))->form, form);
		assert_int_equal(foresee(&all, data(4))->form, 0);
		trace.session->loaded = false;
		assert_int_equal(foresee(&all, data(0))->form, 0);
	}
}

static void a_proof_too_short_for_its_header_is_not_hashed_ahead(void **state)
{
	static struct flowsig_prehashes all;
	struct parcel *parcel;

	trace_start_loaded(.setup = SCHEME(tree));
	stage.tx_policy.trailer = FLOWSIG_TRAILER_PAYLOAD;
	write_packets(4);
	parcel = resized(data(0), TRACE_LEN + FLOWSIG_HEADER_LEN - 1 + FLOWSIG_FOOTER_LEN, 0);
	flowsig_tx_host_write_trailer(&stage.tx, parcel->bytes, TRACE_LEN,
				      data(0)->bytes + TRACE_LEN, FLOWSIG_HEADER_LEN - 1);
	assert_null(foresee(&all, parcel));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		traced_test(a_copy_inside_a_batch_is_a_replay),
		traced_test(any_mix_has_the_same_verdicts),
		traced_test(hashes_of_something_else_are_not_used),
		traced_test(a_session_is_verified_only_by_its_own_hash),
		traced_test(packets_of_an_unknown_session_are_not_hashed_ahead),
		traced_test(each_packet_is_hashed_ahead_for_its_own_session),
		traced_test(an_untouched_packet_is_hashed_ahead_as_its_path_needs),
		traced_test(a_proof_too_short_for_its_header_is_not_hashed_ahead),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
