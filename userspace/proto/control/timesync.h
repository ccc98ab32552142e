/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The nonce exchange that bounds a sender's clock. It reads no clock and no socket. */
#ifndef FLOWSIG_PROTO_CONTROL_TIMESYNC_H
#define FLOWSIG_PROTO_CONTROL_TIMESYNC_H

#include "core/base/bound.h"
#include "proto/control/service_key.h"

#define FLOWSIG_NONCE_LEN		32
#define FLOWSIG_TIME_DEPTH		6
#define FLOWSIG_TIME_BATCH		(1 << FLOWSIG_TIME_DEPTH)
/* Padded, so that no reply is longer. */
#define FLOWSIG_TIME_REQUEST_LEN	320
#define FLOWSIG_TIME_NONCES		8

/* A receiver's nonces that may yet be answered. All zero is an empty set. */
struct flowsig_asker {
	struct flowsig_nonce {
		u8 bytes[FLOWSIG_NONCE_LEN];
		u64 sent;
		bool open;
	} nonces[FLOWSIG_TIME_NONCES];
	unsigned int next;
};

/* Makes a request with a fresh nonce. @raw must be read before it is sent. */
void flowsig_asker_ask(struct flowsig_asker *asker, u8 request[FLOWSIG_TIME_REQUEST_LEN],
		       const struct flowsig_service_key *service_key, u64 raw);
/* Returns 0, -ENOENT for a reply to no open nonce, or -EBADMSG. */
int flowsig_asker_take_reply(struct flowsig_asker *asker, struct flowsig_bound *bound,
			     const struct flowsig_service_key *service_key, const u8 *reply,
			     size_t len, u64 raw);

/* Requests for one session, answered under one signature. */
struct flowsig_answer {
	unsigned int count;
	unsigned int depth;
	u64 time;
	u8 nodes[2 * FLOWSIG_TIME_BATCH][FLOWSIG_HASH_LEN];
	u8 signature[FLOWSIG_VOUCHER_LEN];
};

bool flowsig_time_request_is_valid(const u8 *request, size_t len);
/* Start with a count of 0, and add up to FLOWSIG_TIME_BATCH valid requests. */
void flowsig_answer_add(struct flowsig_answer *answer, const u8 *request);
/* The same, unless the answer is full or the service over its rate. @clock starts at 0. */
bool flowsig_answer_admit(struct flowsig_answer *answer, const u8 *request, u64 *clock, u64 now);
/* @time must be read after the last request arrived. */
void flowsig_answer_sign(struct flowsig_answer *answer,
			 const struct flowsig_service_key *service_key,
			 const u8 secret[FLOWSIG_SERVICE_SECRET_LEN], u64 time);
/* Returns the length of the reply to the request that was added as number @index. */
size_t flowsig_answer_write(u8 reply[FLOWSIG_TIME_REQUEST_LEN], const struct flowsig_answer *answer,
			    const struct flowsig_service_key *service_key, unsigned int index);

#endif
