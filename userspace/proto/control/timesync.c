// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <assert.h>

#include "core/engine/timers.h"
#include "proto/control/timesync.h"

/*
 * Nothing tells a forged request from a genuine one, so the defence is to answer
 * them all. These are the rates of 50,000 replies, or 10,000 signatures, a second.
 */
#define REPLY_COST	(20 * NSEC_PER_USEC)
#define SIGNATURE_COST	(100 * NSEC_PER_USEC)
#define BURST		NSEC_PER_SEC

/* A reply's body: time, root, signature, index, then the path. */
#define ROOT_AT		8
#define SIGNED_LEN	(ROOT_AT + FLOWSIG_HASH_LEN)
#define INDEX_AT	(SIGNED_LEN + FLOWSIG_VOUCHER_LEN)
#define PATH_AT		(INDEX_AT + 1)

static_assert(FLOWSIG_BODY_AT + PATH_AT + FLOWSIG_TIME_DEPTH * FLOWSIG_HASH_LEN <=
	      FLOWSIG_TIME_REQUEST_LEN, "a reply must not amplify its request");

static void hash_leaf(u8 out[FLOWSIG_HASH_LEN], const u8 nonce[FLOWSIG_NONCE_LEN])
{
	const u8 domain = FLOWSIG_DOMAIN_TIME_LEAF;

	flowsig_hash(out, NULL, &domain, 1, nonce, FLOWSIG_NONCE_LEN);
}

static void hash_pair(u8 out[FLOWSIG_HASH_LEN], const u8 *left, const u8 *right)
{
	u8 head[1 + FLOWSIG_HASH_LEN] = { FLOWSIG_DOMAIN_TIME_NODE };

	memcpy(head + 1, left, FLOWSIG_HASH_LEN);
	flowsig_hash(out, NULL, head, sizeof(head), right, FLOWSIG_HASH_LEN);
}

void flowsig_asker_ask(struct flowsig_asker *asker, u8 request[FLOWSIG_TIME_REQUEST_LEN],
		       const struct flowsig_service_key *service_key, u64 raw)
{
	struct flowsig_nonce *nonce = &asker->nonces[asker->next++ % FLOWSIG_TIME_NONCES];

	flowsig_random(nonce->bytes, sizeof(nonce->bytes));
	nonce->sent = raw;
	nonce->open = true;
	memset(request, 0, FLOWSIG_TIME_REQUEST_LEN);
	memcpy(flowsig_control_write(request, FLOWSIG_KIND_TIME_REQUEST, service_key->hash),
	       nonce->bytes, sizeof(nonce->bytes));
}

static void root_for(u8 root[FLOWSIG_HASH_LEN], const u8 *nonce, const u8 *body, size_t depth)
{
	hash_leaf(root, nonce);
	for (size_t level = 0; level < depth; level++) {
		const u8 *sibling = body + PATH_AT + level * FLOWSIG_HASH_LEN;

		if (body[INDEX_AT] >> level & 1)
			hash_pair(root, sibling, root);
		else
			hash_pair(root, root, sibling);
	}
}

static struct flowsig_nonce *nonce_answered(struct flowsig_asker *asker, const u8 *body,
					    size_t depth)
{
	u8 root[FLOWSIG_HASH_LEN];

	for (size_t i = 0; i < FLOWSIG_TIME_NONCES; i++) {
		if (!asker->nonces[i].open)
			continue;
		root_for(root, asker->nonces[i].bytes, body, depth);
		if (!memcmp(root, body + ROOT_AT, sizeof(root)))
			return &asker->nonces[i];
	}
	return NULL;
}

/* The bound counts from when the nonce left, so a reply that is held back only widens it. */
int flowsig_asker_take_reply(struct flowsig_asker *asker, struct flowsig_bound *bound,
			     const struct flowsig_service_key *service_key, const u8 *reply,
			     size_t len, u64 raw)
{
	const u8 *body = reply + FLOWSIG_BODY_AT;
	struct flowsig_nonce *nonce;
	size_t path_len, depth;

	if (len < FLOWSIG_BODY_AT + PATH_AT ||
	    flowsig_control_kind(reply, len) != FLOWSIG_KIND_TIME_REPLY ||
	    memcmp(flowsig_control_session(reply), service_key->hash, FLOWSIG_SESSION_ID_LEN))
		return -EBADMSG;
	path_len = len - FLOWSIG_BODY_AT - PATH_AT;
	depth = path_len / FLOWSIG_HASH_LEN;
	if (path_len % FLOWSIG_HASH_LEN || depth > FLOWSIG_TIME_DEPTH || body[INDEX_AT] >> depth)
		return -EBADMSG;

	nonce = nonce_answered(asker, body, depth);
	if (!nonce)
		return -ENOENT;
	if (!flowsig_service_key_verify(body + SIGNED_LEN, service_key, FLOWSIG_DOMAIN_TIME_REPLY,
					body, SIGNED_LEN))
		return -EBADMSG;
	nonce->open = false;
	*bound = (struct flowsig_bound){ get_unaligned_be64(body), nonce->sent, raw - nonce->sent };
	return 0;
}

bool flowsig_time_request_is_valid(const u8 *request, size_t len)
{
	return len == FLOWSIG_TIME_REQUEST_LEN &&
	       flowsig_control_kind(request, len) == FLOWSIG_KIND_TIME_REQUEST;
}

/* The tree is a heap: node n has children 2n and 2n + 1. Its root is the lowest that will do. */
void flowsig_answer_add(struct flowsig_answer *answer, const u8 *request)
{
	hash_leaf(answer->nodes[FLOWSIG_TIME_BATCH + answer->count++], request + FLOWSIG_BODY_AT);
}

bool flowsig_answer_admit(struct flowsig_answer *answer, const u8 *request, u64 *clock, u64 now)
{
	if (answer->count == FLOWSIG_TIME_BATCH ||
	    !flowsig_rate_take(clock, now, REPLY_COST + (answer->count ? 0 : SIGNATURE_COST),
			       BURST))
		return false;
	flowsig_answer_add(answer, request);
	return true;
}

static void signed_write(u8 *to, const struct flowsig_answer *answer)
{
	put_unaligned_be64(answer->time, to);
	memcpy(to + ROOT_AT, answer->nodes[FLOWSIG_TIME_BATCH >> answer->depth], FLOWSIG_HASH_LEN);
}

void flowsig_answer_sign(struct flowsig_answer *answer,
			 const struct flowsig_service_key *service_key,
			 const u8 secret[FLOWSIG_SERVICE_SECRET_LEN], u64 time)
{
	u8 bytes[SIGNED_LEN];
	size_t width = 1;

	for (answer->depth = 0; width < answer->count; width *= 2)
		answer->depth++;
	for (size_t i = answer->count; i < width; i++)
		memset(answer->nodes[FLOWSIG_TIME_BATCH + i], 0, FLOWSIG_HASH_LEN);
	for (unsigned int level = 1; level <= answer->depth; level++)
		for (size_t n = FLOWSIG_TIME_BATCH >> level, end = n + (width >> level); n < end;
		     n++)
			hash_pair(answer->nodes[n], answer->nodes[2 * n], answer->nodes[2 * n + 1]);

	answer->time = time;
	signed_write(bytes, answer);
	flowsig_service_key_sign(answer->signature, service_key, secret, FLOWSIG_DOMAIN_TIME_REPLY,
				 bytes, sizeof(bytes));
}

size_t flowsig_answer_write(u8 reply[FLOWSIG_TIME_REQUEST_LEN], const struct flowsig_answer *answer,
			    const struct flowsig_service_key *service_key, unsigned int index)
{
	u8 *to = flowsig_control_write(reply, FLOWSIG_KIND_TIME_REPLY, service_key->hash);

	signed_write(to, answer);
	to = mempcpy(to + SIGNED_LEN, answer->signature, sizeof(answer->signature));
	*to++ = index;
	for (unsigned int level = 0; level < answer->depth; level++)
		to = mempcpy(to, answer->nodes[((FLOWSIG_TIME_BATCH + index) >> level) ^ 1],
			     FLOWSIG_HASH_LEN);
	return to - reply;
}
