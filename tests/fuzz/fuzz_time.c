// SPDX-License-Identifier: GPL-2.0
/* A time reply, or a request. Only a genuine reply may give a bound or spend a nonce. */
#include "target.h"
#include "unit/rig.h"

static struct {
	u8 bytes[FLOWSIG_TIME_REQUEST_LEN];
	size_t len;
} replies[FLOWSIG_TIME_DEPTH + 1];

static struct flowsig_asker waiting;
static struct service service;

void target_run(const u8 *input, size_t len)
{
	struct flowsig_bound bound = {};
	u8 reply[FLOWSIG_TIME_REQUEST_LEN];
	struct flowsig_asker asker;
	int err;

	if (flowsig_time_request_is_valid(input, len))
		require(service_answer(&service, reply, input, RIG_ORIGIN) <= len);

	memcpy(&asker, &waiting, sizeof(asker));
	err = flowsig_asker_take_reply(&asker, &bound, &service.service_key, input, len, 100);
	for (size_t i = 0; i < ARRAY_SIZE(replies); i++) {
		if (len != replies[i].len || memcmp(input, replies[i].bytes, len))
			continue;
		require(!err && bound.sender_time == RIG_ORIGIN + i && bound.sent == i);
		require(flowsig_asker_take_reply(&asker, &bound, &service.service_key, input, len,
						 100));
		return;
	}
	require(err == -EBADMSG || err == -ENOENT);
	require(all_zero(&bound, sizeof(bound)) && !memcmp(&asker, &waiting, sizeof(asker)));
}

void target_init(void)
{
	u8 request[FLOWSIG_TIME_REQUEST_LEN], other[FLOWSIG_TIME_REQUEST_LEN];

	service_init(&service);
	for (size_t depth = 0; depth < ARRAY_SIZE(replies); depth++) {
		struct flowsig_answer answer = {};

		flowsig_asker_ask(&waiting, request, &service.service_key, depth);
		while (answer.count < BIT(depth)) {
			flowsig_random(other, sizeof(other));
			flowsig_answer_add(&answer, answer.count == depth ? request : other);
		}
		flowsig_answer_sign(&answer, &service.service_key, service.secret,
				    RIG_ORIGIN + depth);
		replies[depth].len = flowsig_answer_write(replies[depth].bytes, &answer,
							  &service.service_key, depth);
	}
	for (size_t i = 0; i < ARRAY_SIZE(replies); i++)
		target_seed(replies[i].bytes, replies[i].len);
	target_seed(request, sizeof(request));
}
