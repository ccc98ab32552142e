// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <stdlib.h>

#include "proto/control/pieces.h"
#include "uapi/flowsig.h"

/* After the lead: the checkpoint's epoch, and the share's index. */
#define FIELDS_LEN	5
#define OVERHEAD	(FLOWSIG_BODY_AT + FIELDS_LEN + FLOWSIG_VOUCHER_LEN)

struct flowsig_erasure flowsig_pieces_code(size_t len)
{
	unsigned int needed = DIV_ROUND_UP(len, FLOWSIG_MAX_PIECE - OVERHEAD);

	return (struct flowsig_erasure){ needed, 2 * needed, DIV_ROUND_UP(len, needed), NULL };
}

size_t flowsig_piece_len(const struct flowsig_erasure *code)
{
	return OVERHEAD + code->share_len;
}

u8 *flowsig_pieces_make(const struct flowsig_service_key *service_key,
			const u8 secret[FLOWSIG_SERVICE_SECRET_LEN], const u8 *checkpoint,
			size_t len)
{
	struct flowsig_erasure code = flowsig_pieces_code(len);
	u8 *messages = calloc(code.total, flowsig_piece_len(&code));

	code.shares = calloc(code.total, code.share_len);
	if (!messages || !code.shares) {
		free(code.shares);
		free(messages);
		return NULL;
	}
	memcpy(code.shares, checkpoint, len);
	flowsig_erasure_encode(&code);
	for (size_t i = 0; i < code.total; i++) {
		u8 *body = flowsig_control_write(messages + i * flowsig_piece_len(&code),
						 FLOWSIG_KIND_PIECE, service_key->hash);

		memcpy(body, checkpoint, 4);
		body[4] = i;
		memcpy(body + FIELDS_LEN, code.shares + i * code.share_len, code.share_len);
		flowsig_service_key_sign(body + FIELDS_LEN + code.share_len, service_key, secret,
					 FLOWSIG_DOMAIN_PIECE, body, FIELDS_LEN + code.share_len);
	}
	free(code.shares);
	return messages;
}

int flowsig_collector_add(struct flowsig_collector *collector,
			  const struct flowsig_service_key *service_key, const u8 *message,
			  size_t len)
{
	struct flowsig_erasure code = flowsig_pieces_code(collector->len);
	const u8 *body = message + FLOWSIG_BODY_AT;
	unsigned int index;
	u32 epoch;

	if (len != flowsig_piece_len(&code) ||
	    flowsig_control_kind(message, len) != FLOWSIG_KIND_PIECE ||
	    memcmp(flowsig_control_session(message), service_key->hash, FLOWSIG_SESSION_ID_LEN))
		return -EBADMSG;
	epoch = get_unaligned_be32(body);
	index = body[4];
	if (index >= code.total)
		return -EBADMSG;
	if (epoch < collector->epoch ||
	    (epoch == collector->epoch && (collector->finished || collector->present[index])))
		return 0;
	if (!flowsig_service_key_verify(body + FIELDS_LEN + code.share_len, service_key,
					FLOWSIG_DOMAIN_PIECE, body, FIELDS_LEN + code.share_len))
		return -EBADMSG;

	if (epoch > collector->epoch || !collector->shares) {
		flowsig_collector_uninit(collector);
		collector->shares = calloc(code.total, code.share_len);
		if (!collector->shares)
			return -ENOMEM;
		collector->epoch = epoch;
		collector->finished = false;
	}
	code.shares = collector->shares;
	memcpy(code.shares + index * code.share_len, body + FIELDS_LEN, code.share_len);
	collector->present[index] = true;
	if (++collector->count < code.needed)
		return 0;
	collector->finished = flowsig_erasure_decode(&code, collector->present);
	return collector->finished;
}

void flowsig_collector_uninit(struct flowsig_collector *collector)
{
	free(collector->shares);
	collector->shares = NULL;
	collector->count = 0;
	memset(collector->present, 0, sizeof(collector->present));
}
