/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A checkpoint as control messages: erasure-coded, and each signed on its own. */
#ifndef FLOWSIG_PROTO_CONTROL_PIECES_H
#define FLOWSIG_PROTO_CONTROL_PIECES_H

#include "core/crypto/erasure.h"
#include "proto/control/service_key.h"

/* The code for a checkpoint of @len bytes, with no shares yet. */
struct flowsig_erasure flowsig_pieces_code(size_t len);
size_t flowsig_piece_len(const struct flowsig_erasure *code);
/* Returns all the messages end to end, for the caller to free, or NULL. */
u8 *flowsig_pieces_make(const struct flowsig_service_key *service_key,
			const u8 secret[FLOWSIG_SERVICE_SECRET_LEN], const u8 *checkpoint,
			size_t len);

/* Gathers one checkpoint at a time, the newest. All zero but @len is an empty one. */
struct flowsig_collector {
	size_t len;
	u32 epoch;		/* of the checkpoint being gathered, or last finished */
	bool finished;
	unsigned int count;
	bool present[FLOWSIG_MAX_SHARES];
	u8 *shares;
};

/*
 * Returns 1 if the message completes a checkpoint, which is then the first @len
 * bytes of @shares; otherwise 0, -EBADMSG or -ENOMEM. A bad one changes nothing.
 */
int flowsig_collector_add(struct flowsig_collector *collector,
			  const struct flowsig_service_key *service_key, const u8 *message,
			  size_t len);
/* Frees the shares. */
void flowsig_collector_uninit(struct flowsig_collector *collector);

#endif
