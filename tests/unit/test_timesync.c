// SPDX-License-Identifier: GPL-2.0
/* The nonce exchange, and the bound that it gives. */
#include "rig.h"

enum { SIGNED_LEN = 40, INDEX_AT = FLOWSIG_BODY_AT + SIGNED_LEN + FLOWSIG_VOUCHER_LEN };

static struct service service;
static struct flowsig_asker asker;
static struct flowsig_bound bound;
static u8 request[FLOWSIG_TIME_REQUEST_LEN], reply[2 * FLOWSIG_TIME_REQUEST_LEN];

static int start(void **state)
{
	int err = platform_reset(state);

	service_init(&service);
	memset(&asker, 0, sizeof(asker));
	return err;
}

static size_t exchange(u64 sent, u64 sender_time)
{
	flowsig_asker_ask(&asker, request, &service.service_key, sent);
	return service_answer(&service, reply, request, sender_time);
}

static int hear(size_t len, u64 raw)
{
	struct flowsig_bound before = bound;
	u8 *copy = exact_copy(reply, len);
	int err = flowsig_asker_take_reply(&asker, &bound, &service.service_key, copy, len, raw);

	if (err)
		assert_memory_equal(&bound, &before, sizeof(bound));
	free(copy);
	return err;
}

static u64 drifted(u64 start_time, u64 elapsed, int ppm)
{
	return start_time + elapsed + (s64)elapsed * ppm / 1000000;
}

static void no_delay_lowers_the_bound_though_it_lowers_a_midpoint(void **state)
{
	unsigned int low_midpoints = 0;

	for (int trial = 0; trial < 600; trial++) {
		/* The raw clock drifts by 100 ppm one way, and the sender's the other. */
		int ppm = trial % 2 ? 100 : -100;
		u64 raw = random_below(U32_MAX) * 1000ULL, sender = random_below(U32_MAX) * 1000ULL;
		u64 out = trial % 3 ? random_below(NSEC_PER_SEC) : 0;
		u64 trip = out + (trial % 5 ? random_below(NSEC_PER_SEC) : 0);

		assert_false(hear(exchange(raw, drifted(sender, out, ppm)),
				  drifted(raw, trip, -ppm)));
		low_midpoints += bound.sender_time + bound.round_trip / 2 <
				 drifted(sender, trip, ppm);
		for (u64 age = 0; age < 86400 * NSEC_PER_SEC; age = 3 * age + 1) {
			u64 now = drifted(raw, trip + age, -ppm);
			u64 truth = drifted(sender, trip + age, ppm);

			assert_in_range(flowsig_bound_at(&bound, now), truth,
					truth + flowsig_bound_width(&bound, now) +
					(trip + age) / 1000000);
		}
	}
	assert_true(low_midpoints > 200);
}

static void the_bound_holds_for_a_packet_that_came_before_the_nonce_left(void **state)
{
	u64 gap = 10 * NSEC_PER_SEC;

	assert_false(hear(exchange(drifted(0, gap, 99), drifted(RIG_ORIGIN, gap, -99)), 2 * gap));
	assert_in_range(flowsig_bound_at(&bound, 0), RIG_ORIGIN, RIG_ORIGIN + NSEC_PER_MSEC);
}

static void a_reply_counts_once_and_only_for_its_own_nonce(void **state)
{
	size_t len = exchange(100, RIG_ORIGIN);

	assert_int_equal(hear(len, 200), 0);
	assert_int_equal(hear(len, 300), -ENOENT);
	flowsig_asker_ask(&asker, request, &service.service_key, NSEC_PER_SEC);
	assert_int_equal(hear(len, NSEC_PER_SEC + 1), -ENOENT);

	/* Anyone can have the nonce of a slot that was never used answered. */
	memset(request + FLOWSIG_BODY_AT, 0, FLOWSIG_NONCE_LEN);
	assert_int_equal(hear(service_answer(&service, reply, request, 1), NSEC_PER_SEC), -ENOENT);
}

static void a_late_reply_dates_from_its_own_request_or_is_forgotten(void **state)
{
	for (unsigned int retries = 0; retries <= FLOWSIG_TIME_NONCES; retries++) {
		size_t len = exchange(100, RIG_ORIGIN);

		for (unsigned int i = 1; i <= retries; i++)
			flowsig_asker_ask(&asker, request, &service.service_key, i * NSEC_PER_SEC);
		assert_int_equal(hear(len, 100 + 9 * NSEC_PER_SEC),
				 retries < FLOWSIG_TIME_NONCES ? 0 : -ENOENT);
		assert_true(flowsig_bound_at(&bound, 100 + 9 * NSEC_PER_SEC) >
			    RIG_ORIGIN + 9 * NSEC_PER_SEC);
	}
}

static size_t answer_among(unsigned int count, unsigned int index)
{
	static struct flowsig_answer answer;
	u8 other[FLOWSIG_TIME_REQUEST_LEN];

	flowsig_asker_ask(&asker, request, &service.service_key, 100);
	answer.count = 0;
	for (unsigned int i = 0; i < count; i++) {
		flowsig_random(other, sizeof(other));
		flowsig_answer_add(&answer, i == index ? request : other);
	}
	flowsig_answer_sign(&answer, &service.service_key, service.secret, RIG_ORIGIN + count);
	return flowsig_answer_write(reply, &answer, &service.service_key, index);
}

static void every_place_in_a_batch_is_answered_in_no_more_bytes(void **state)
{
	for (unsigned int count = FLOWSIG_TIME_BATCH; count; count--) {
		for (unsigned int index = 0; index < count; index++) {
			size_t len = answer_among(count, index);

			assert_true(len <= sizeof(request));
			assert_int_equal(hear(len, 130), 0);
			assert_int_equal(bound.sender_time, RIG_ORIGIN + count);
			assert_int_equal(bound.round_trip, 30);
		}
	}
}

static void no_altered_reply_is_taken_or_spends_the_nonce(void **state)
{
	size_t len = answer_among(7, 5);

	for (size_t bit = 0; bit < 8 * len; bit++) {
		reply[bit / 8] ^= 1 << bit % 8;
		assert_true(hear(len, 200) < 0);
		reply[bit / 8] ^= 1 << bit % 8;
	}
	for (size_t other = 0; other <= sizeof(reply); other++)
		if (other != len)
			assert_true(hear(other, 200) < 0);
	assert_int_equal(hear(INDEX_AT + 1 + (FLOWSIG_TIME_DEPTH + 1) * FLOWSIG_HASH_LEN, 200),
			 -EBADMSG);

	service.service_key.hash[FLOWSIG_HASH_LEN - 1] ^= 1;
	assert_int_equal(hear(len, 200), -EBADMSG);
	service.service_key.hash[FLOWSIG_HASH_LEN - 1] ^= 1;
	assert_int_equal(hear(len, 200), 0);
}

static void an_old_time_cannot_be_joined_to_a_new_nonce(void **state)
{
	u8 old[FLOWSIG_TIME_REQUEST_LEN];
	size_t len = exchange(100, RIG_ORIGIN);

	memcpy(old, reply, len);
	exchange(NSEC_PER_SEC, RIG_ORIGIN + NSEC_PER_SEC);
	memcpy(reply + FLOWSIG_BODY_AT, old + FLOWSIG_BODY_AT, 8);
	assert_int_equal(hear(len, NSEC_PER_SEC), -EBADMSG);
	memcpy(reply + FLOWSIG_BODY_AT + SIGNED_LEN, old + FLOWSIG_BODY_AT + SIGNED_LEN,
	       FLOWSIG_VOUCHER_LEN);
	assert_int_equal(hear(len, NSEC_PER_SEC), -EBADMSG);

	/* Nor is the service key's signature good from another of its uses. */
	flowsig_service_key_sign(reply + FLOWSIG_BODY_AT + SIGNED_LEN, &service.service_key,
				 service.secret,
				 FLOWSIG_DOMAIN_PIECE, reply + FLOWSIG_BODY_AT, SIGNED_LEN);
	assert_int_equal(hear(len, NSEC_PER_SEC), -EBADMSG);
	flowsig_service_key_sign(reply + FLOWSIG_BODY_AT + SIGNED_LEN, &service.service_key,
				 service.secret,
				 FLOWSIG_DOMAIN_TIME_REPLY, reply + FLOWSIG_BODY_AT, SIGNED_LEN);
	assert_int_equal(hear(len, NSEC_PER_SEC), 0);
}

static void only_a_request_of_full_length_is_valid(void **state)
{
	exchange(100, RIG_ORIGIN);
	assert_false(flowsig_time_request_is_valid(reply, sizeof(request)));
	memcpy(reply, request, sizeof(request));
	for (size_t len = 0; len <= sizeof(reply); len++)
		assert_int_equal(flowsig_time_request_is_valid(reply, len), len == sizeof(request));
}

#define time_case(test) cmocka_unit_test_setup(test, start)

int main(void)
{
	const struct CMUnitTest tests[] = {
		time_case(no_delay_lowers_the_bound_though_it_lowers_a_midpoint),
		time_case(the_bound_holds_for_a_packet_that_came_before_the_nonce_left),
		time_case(a_reply_counts_once_and_only_for_its_own_nonce),
		time_case(a_late_reply_dates_from_its_own_request_or_is_forgotten),
		time_case(every_place_in_a_batch_is_answered_in_no_more_bytes),
		time_case(no_altered_reply_is_taken_or_spends_the_nonce),
		time_case(an_old_time_cannot_be_joined_to_a_new_nonce),
		time_case(only_a_request_of_full_length_is_valid),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
