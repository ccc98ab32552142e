// SPDX-License-Identifier: GPL-2.0
/*
 * Forgeries of TV-HORS. Each is also shown to verify once the rule that stops
 * it is broken, so that no refusal here is for a mistake of the forger's.
 */
#include "rig.h"

#define timed flowsig_hors.timed

enum { LANES = 11, EPOCHS = 1024, LAST = 730 /* of the second checkpoint */ };

static struct rig rig;

/* Every value and salt that follows from what was released. */
static struct forger {
	struct flowsig_hors_row rows[EPOCHS];
	bool known[EPOCHS][FLOWSIG_HORS_CHAINS];
} forger;

static int start(void **state)
{
	if (platform_reset(state))
		return -1;
	rig_init(&rig, rig_derive(60, 100, 10), RIG_ORIGIN);
	rig_checkpoint(&rig, 0);
	memset(&forger, 0, sizeof(forger));
	return rig.params.lanes != LANES || flowsig_hors_checkpoint_epoch(&rig.params, 1) != LAST;
}

static int stop(void **state)
{
	rig_uninit(&rig);
	return 0;
}

static void restart_verifier(void)
{
	rig_forget(&rig);
	rig_checkpoint(&rig, 0);
}

static void record_head(const u8 *head)
{
	u8 salt[FLOWSIG_HORS_SALT_LEN];

	memcpy(salt, head + 4, sizeof(salt));
	for (u32 epoch = get_unaligned_be32(head);
	     epoch && all_zero(forger.rows[epoch].salt, sizeof(salt)); epoch--) {
		memcpy(forger.rows[epoch].salt, salt, sizeof(salt));
		flowsig_hors_step_salt(salt, &rig.params, epoch);
	}
}

static void record_value(u32 epoch, unsigned int chain, const u8 *released)
{
	u8 value[FLOWSIG_HORS_VALUE_LEN];

	memcpy(value, released, sizeof(value));
	for (; epoch >= LANES; epoch -= LANES) {
		if (epoch >= EPOCHS || forger.known[epoch][chain])
			return;
		forger.known[epoch][chain] = true;
		memcpy(forger.rows[epoch].values[chain], value, sizeof(value));
		flowsig_hors_step_value(value, &rig.params, epoch, chain, forger.rows[epoch].salt);
	}
}

static u8 *value_of(struct signed_digest *one, size_t pick)
{
	return one->signature + FLOWSIG_HORS_HEAD_LEN + pick * FLOWSIG_HORS_VALUE_LEN;
}

static void record(struct signed_digest one)
{
	u8 chains[FLOWSIG_HORS_PICKS];

	record_head(one.signature);
	flowsig_hors_pick(chains, &rig.params, one.signature, one.digest);
	for (size_t i = 0; i < sizeof(chains); i++)
		record_value(epoch_of(&one), chains[i], value_of(&one, i));
}

static void record_checkpoint(void)
{
	const u8 *at = flowsig_chains_checkpoint(&rig.chains, 1);

	record_head(at);
	at += FLOWSIG_HORS_HEAD_LEN;
	for (u32 epoch = LAST + 1 - LANES; epoch <= LAST; epoch++)
		for (int chain = 0; chain < FLOWSIG_HORS_CHAINS; chain++) {
			record_value(epoch, chain, at);
			at += FLOWSIG_HORS_VALUE_LEN;
		}
}

/* Signs the digest in @one as well as it can. Returns how many values it lacked. */
static unsigned int assemble(struct signed_digest *one, u32 epoch)
{
	u8 chains[FLOWSIG_HORS_PICKS];
	unsigned int lacking = 0;

	put_unaligned_be32(epoch, one->signature);
	memcpy(one->signature + 4, forger.rows[epoch].salt, FLOWSIG_HORS_SALT_LEN);
	flowsig_hors_pick(chains, &rig.params, one->signature, one->digest);
	for (size_t i = 0; i < sizeof(chains); i++) {
		memcpy(value_of(one, i), forger.rows[epoch].values[chains[i]],
		       FLOWSIG_HORS_VALUE_LEN);
		lacking += !forger.known[epoch][chains[i]];
	}
	return lacking;
}

/* The best of up to @tries digests that the sender never signed. */
static struct signed_digest forge(u32 epoch, u32 tries)
{
	unsigned int least = FLOWSIG_HORS_PICKS + 1;
	struct signed_digest one, best = {};

	flowsig_random(one.digest, sizeof(one.digest));
	for (u32 i = 0; i < tries && least; i++) {
		unsigned int lacking;

		put_unaligned_be32(i, one.digest);
		lacking = assemble(&one, epoch);
		if (lacking < least) {
			least = lacking;
			best = one;
		}
	}
	return best;
}

#define assert_at(one, time, verdict) \
	assert_int_equal(rig_verify(&rig, one, time), FLOWSIG_##verdict)
#define assert_in(one, epoch, verdict) assert_at(one, rig_time(&rig, epoch), verdict)

/* The forger cuts the receiver off, and listens to the sender for 20 windows. */
static void a_forger_who_records_every_value_is_always_too_late(void **state)
{
	const u32 target = 50, end = target + 20 * LANES;
	struct signed_digest forged;

	for (u32 epoch = LANES; epoch <= end; epoch++) {
		record(rig_sign(&rig, epoch));
		if (epoch < target)
			continue;
		for (u32 open = epoch + 1 - LANES; open <= epoch; open++) {
			forged = forge(open, 4);
			assert_in(&forged, epoch, FORGED);
		}
	}
	restart_verifier();
	forged = forge(target, 100000);
	for (u32 epoch = end; epoch >= target + LANES; epoch--)
		assert_in(&forged, epoch, STALE);
	assert_in(&forged, target + LANES - 1, VERIFIED);
}

/* At worst, a whole row is out as soon as its epoch has closed. */
static void a_row_that_has_closed_forges_only_under_a_low_bound(void **state)
{
	u64 now = rig_time(&rig, LAST + LANES), window = (u64)LANES * rig.params.epoch_ns;
	struct signed_digest forged;

	assert_true(flowsig_hors_checkpoint_time(&rig.params, 1) >= now + NSEC_PER_SEC);
	record_checkpoint();
	forged = forge(LAST, 1);
	assert_at(&forged, now, STALE);
	assert_at(&forged, now - window, VERIFIED);
	restart_verifier();
	assert_at(&forged, now - 1, VERIFIED);
}

static void a_joiners_checkpoint_signs_nothing_whatever_the_bound(void **state)
{
	struct signed_digest forged;

	record_checkpoint();
	for (u32 epoch = LAST + 1 - LANES; epoch <= LAST; epoch++) {
		forged = forge(epoch, 1);
		assert_in(&forged, epoch, VERIFIED);
	}
	rig_forget(&rig);
	assert_false(timed->is_ready(rig.verifier, 0));
	assert_in(&forged, LAST, PENDING);
	rig_checkpoint(&rig, 1);
	/* Nor does replaying an older checkpoint open those epochs again. */
	rig_checkpoint(&rig, 0);
	assert_true(timed->is_ready(rig.verifier, 0));
	for (u32 epoch = LAST - 2 * LANES; epoch <= LAST; epoch++) {
		forged = forge(epoch, 1);
		assert_in(&forged, epoch, STALE);
	}
	forged = rig_sign(&rig, LAST + 1);
	assert_in(&forged, LAST + 1, VERIFIED);
}

/* Finds a digest whose signature in @head's epoch would give away both @wanted chains. */
static void choose_payload(struct signed_digest *one, const u8 *head, const u8 wanted[2])
{
	u8 chains[FLOWSIG_HORS_PICKS];

	do {
		flowsig_random(one->digest, sizeof(one->digest));
		flowsig_hors_pick(chains, &rig.params, head, one->digest);
	} while (!memchr(chains, wanted[0], sizeof(chains)) ||
		 !memchr(chains, wanted[1], sizeof(chains)));
}

static void chosen_payloads_do_not_get_a_second_signature_in_an_epoch(void **state)
{
	struct signed_digest first = rig_sign(&rig, 100), chosen[FLOWSIG_HORS_PICKS / 2], forged;
	u64 now = rig_time(&rig, 100);
	u8 chains[FLOWSIG_HORS_PICKS];

	record(first);
	forged = forge(100, 1);
	flowsig_hors_pick(chains, &rig.params, forged.signature, forged.digest);
	for (size_t i = 0; i < ARRAY_SIZE(chosen); i++) {
		choose_payload(&chosen[i], first.signature, chains + 2 * i);
		now += timed->delay(rig.signer, now);
		assert_int_equal(flowsig_hors.sign(rig.signer, chosen[i].digest,
						   chosen[i].signature, now, &rig_scratch), 0);
		assert_int_equal(epoch_of(&chosen[i]), 101 + i);
		record(chosen[i]);
	}
	assert_true(assemble(&forged, 100));
	assert_at(&forged, now, FORGED);

	/* What a sender that signed them all in one epoch would have released. */
	record_checkpoint();
	for (size_t i = 0; i < ARRAY_SIZE(chosen); i++)
		assert_false(assemble(&chosen[i], 100));
	memset(&forger, 0, sizeof(forger));
	for (size_t i = 0; i < ARRAY_SIZE(chosen); i++)
		record(chosen[i]);
	assert_false(assemble(&forged, 100));
	assert_at(&forged, now, VERIFIED);

	/* Even then, a verifier takes one message from an epoch. */
	restart_verifier();
	assert_at(&first, now, VERIFIED);
	assert_at(&forged, now, FORGED);
	assert_at(&first, now, VERIFIED);
}

static void a_signature_holds_for_its_window_and_not_a_nanosecond_more(void **state)
{
	struct signed_digest one = rig_sign(&rig, 100);
	u64 opens = rig_time(&rig, 100), closes = rig_time(&rig, 100 + LANES);

	for (int seen = 0; seen < 2; seen++) {
		assert_at(&one, 0, STALE);
		assert_at(&one, opens - 1, STALE);
		assert_at(&one, closes, STALE);
		assert_at(&one, U64_MAX, STALE);
		assert_at(&one, seen ? opens : closes - 1, VERIFIED);
	}
}

/* A later value in the lane proves that the window has closed, whatever the bound says. */
static void a_bound_that_falls_reopens_nothing_that_was_seen_to_close(void **state)
{
	struct signed_digest later, forged, mixed;
	u8 chains[FLOWSIG_HORS_PICKS];

	record_checkpoint();
	later = forge(100 + LANES, 1);
	assert_in(&later, 100 + LANES, VERIFIED);
	for (int i = 0; i < 20; i++) {
		forged = forge(100, 1);
		assert_in(&forged, 100, STALE);
	}

	/* So do the good values in a packet that failed. */
	restart_verifier();
	mixed = later;
	*value_of(&mixed, FLOWSIG_HORS_PICKS - 1) ^= 1;
	assert_in(&mixed, 100 + LANES, FORGED);
	flowsig_hors_pick(chains, &rig.params, later.signature, later.digest);
	choose_payload(&forged, forged.signature, chains);
	assert_false(assemble(&forged, 100));
	assert_in(&forged, 100, STALE);
}

static void no_bit_can_be_altered_before_or_after_the_genuine_one(void **state)
{
	struct signed_digest one = rig_sign(&rig, 30), next = rig_sign(&rig, 31);

	for (int round = 0; round < 3; round++) {
		for (size_t bit = 0; bit < 8 * sizeof(one); bit++) {
			struct signed_digest altered = one;
			enum flowsig_counter verdict;

			((u8 *)&altered)[bit / 8] ^= 1 << bit % 8;
			verdict = rig_verify(&rig, &altered, rig_time(&rig, 35));
			assert_true(verdict == FLOWSIG_FORGED || verdict == FLOWSIG_STALE);
		}
		assert_in(round ? &one : &next, 35, VERIFIED);
	}
}

static void epochs_outside_the_session_and_a_signers_key_verify_nothing(void **state)
{
	size_t len = flowsig_hors_checkpoint_len(&rig.params);
	u8 *checkpoint = exact_copy(rig.chains.checkpoints, len);
	struct signed_digest one = rig_sign(&rig, 30);
	u64 now = rig_time(&rig, 30);

	assert_int_equal(flowsig_hors.verify(rig.signer, one.digest, one.signature, 0, now,
					     &rig_scratch), FLOWSIG_FORGED);
	assert_false(timed->take_beacon(rig.signer, one.signature, FLOWSIG_HORS_HEAD_LEN, false,
					now, &rig_scratch));
	assert_int_equal(timed->checkpoint(rig.signer, checkpoint, len), -EINVAL);
	assert_int_equal(flowsig_hors.sign(rig.verifier, one.digest, one.signature, now,
					   &rig_scratch), -EINVAL);

	rig_forget(&rig);
	put_unaligned_be32(LANES - 1, one.signature);
	assert_in(&one, LANES, FORGED);
	put_unaligned_be32(rig.params.epochs, one.signature);
	assert_in(&one, rig.params.epochs, FORGED);

	assert_int_equal(timed->checkpoint(rig.verifier, checkpoint, len - 1), -EINVAL);
	put_unaligned_be32(LANES - 2, checkpoint);
	assert_int_equal(timed->checkpoint(rig.verifier, checkpoint, len), -EINVAL);
	put_unaligned_be32(rig.params.epochs, checkpoint);
	assert_int_equal(timed->checkpoint(rig.verifier, checkpoint, len), -EINVAL);
	assert_false(timed->is_ready(rig.verifier, now));
	free(checkpoint);
}

#define rig_case(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_case(a_forger_who_records_every_value_is_always_too_late),
		rig_case(a_row_that_has_closed_forges_only_under_a_low_bound),
		rig_case(a_joiners_checkpoint_signs_nothing_whatever_the_bound),
		rig_case(chosen_payloads_do_not_get_a_second_signature_in_an_epoch),
		rig_case(a_signature_holds_for_its_window_and_not_a_nanosecond_more),
		rig_case(a_bound_that_falls_reopens_nothing_that_was_seen_to_close),
		rig_case(no_bit_can_be_altered_before_or_after_the_genuine_one),
		rig_case(epochs_outside_the_session_and_a_signers_key_verify_nothing),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
