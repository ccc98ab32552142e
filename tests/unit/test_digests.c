// SPDX-License-Identifier: GPL-2.0
/* Digest lists: who can make one, what it lets through, and what it costs the stream. */
#include "core/scheme/digests.h"
#include "rig.h"

enum { FIRST = 40 };

static struct rig rig;
static struct flowsig_session signing, verifying;
static struct flowsig_digests list;
static struct flowsig_expected expected;
static u32 newest;

static int start(void **state)
{
	platform_reset(state);
	rig_init(&rig, rig_derive(60, 100, 10), RIG_ORIGIN);
	rig_checkpoint(&rig, 0);
	signing = (struct flowsig_session){ .key = rig.signer, .hash = "one session" };
	verifying = signing;
	verifying.key = rig.verifier;
	memset(&expected, 0, sizeof(expected));
	newest = 0;
	return 0;
}

static int stop(void **state)
{
	rig_uninit(&rig);
	return 0;
}

/* Lists the digests 1 to @count. */
static size_t sign_list(unsigned int count, u32 epoch)
{
	int len;

	for (list.count = 0; list.count < count;)
		assert_true(flowsig_digests_add(&list, list.count + 1));
	rig_prepare(&rig, rig_time(&rig, epoch));
	len = flowsig_digests_sign(&list, &signing, rig_time(&rig, epoch), &rig_scratch);
	assert_in_range(len, 1, FLOWSIG_MAX_PIECE);
	return len;
}

static enum flowsig_counter verify(const u8 *message, size_t len, u32 epoch)
{
	u8 *copy = exact_copy(message, len);
	enum flowsig_counter verdict;

	verdict = flowsig_digests_verify(copy, len, &verifying, &newest, rig_time(&rig, epoch),
					 &rig_scratch);
	if (verdict == FLOWSIG_VERIFIED)
		flowsig_expected_add(&expected, copy, len);
	free(copy);
	return verdict;
}

static void each_digest_is_taken_once(void **state)
{
	size_t len = sign_list(FLOWSIG_MAX_DIGESTS, FIRST);

	assert_false(flowsig_digests_add(&list, 1));
	assert_int_equal(verify(list.message, len, FIRST), FLOWSIG_VERIFIED);
	assert_false(flowsig_expected_take(&expected, 1 + FLOWSIG_EXPECTED_SLOTS));
	assert_false(flowsig_expected_take(&expected, FLOWSIG_MAX_DIGESTS + 1));
	for (u64 digest = 1; digest <= FLOWSIG_MAX_DIGESTS; digest++) {
		assert_true(flowsig_expected_take(&expected, digest));
		assert_false(flowsig_expected_take(&expected, digest));
	}
	assert_true(all_zero(&expected, sizeof(expected)));
}

static void a_replayed_list_adds_nothing(void **state)
{
	size_t len = sign_list(1, FIRST);
	struct flowsig_digests old = list;

	assert_int_equal(verify(old.message, len, FIRST), FLOWSIG_VERIFIED);
	assert_int_equal(verify(old.message, len, FIRST), FLOWSIG_REPLAYED);
	assert_int_equal(verify(list.message, sign_list(1, FIRST + 1), FIRST + 1),
			 FLOWSIG_VERIFIED);
	assert_int_equal(verify(old.message, len, FIRST + 1), FLOWSIG_REPLAYED);
}

static void no_altered_list_verifies_or_stops_the_genuine_one(void **state)
{
	size_t len = sign_list(3, FIRST);

	for (size_t bit = 8 * FLOWSIG_BODY_AT; bit < 8 * len; bit++) {
		list.message[bit / 8] ^= 1 << bit % 8;
		assert_int_not_equal(verify(list.message, len, FIRST), FLOWSIG_VERIFIED);
		list.message[bit / 8] ^= 1 << bit % 8;
	}
	verifying.hash[FLOWSIG_HASH_LEN - 1] ^= 1;
	assert_int_equal(verify(list.message, len, FIRST), FLOWSIG_FORGED);
	verifying.hash[FLOWSIG_HASH_LEN - 1] ^= 1;
	assert_int_equal(verify(list.message, len, FIRST + rig.params.lanes), FLOWSIG_STALE);
	assert_int_equal(verify(list.message, len, FIRST), FLOWSIG_VERIFIED);
}

static void a_list_has_1_to_128_whole_digests(void **state)
{
	static const u8 zeros[FLOWSIG_MAX_CONTROL];
	const size_t empty = FLOWSIG_BODY_AT + FLOWSIG_HORS_SIGNATURE_LEN;

	for (size_t len = FLOWSIG_BODY_AT; len <= sizeof(zeros); len++)
		assert_int_equal(verify(zeros, len, FIRST) != FLOWSIG_MALFORMED,
				 len > empty && len <= empty + 1024 && (len - empty) % 8 == 0);
}

static void only_a_full_burst_has_an_epoch_to_spare(void **state)
{
	const struct flowsig_timed *timed = flowsig_hors.timed;
	u64 now = rig_time(&rig, FIRST);

	rig_prepare(&rig, now);
	assert_true(timed->has_spare(rig.signer, now));
	sign_list(1, FIRST);
	assert_int_equal(timed->delay(rig.signer, now), 0);
	assert_false(timed->has_spare(rig.signer, rig_time(&rig, FIRST + 1) - 1));
	assert_true(timed->has_spare(rig.signer, rig_time(&rig, FIRST + 1)));
}

#define list_case(test) cmocka_unit_test_setup_teardown(test, start, stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		list_case(each_digest_is_taken_once),
		list_case(a_replayed_list_adds_nothing),
		list_case(no_altered_list_verifies_or_stops_the_genuine_one),
		list_case(a_list_has_1_to_128_whole_digests),
		list_case(only_a_full_burst_has_an_epoch_to_spare),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
