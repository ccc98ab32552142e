/* SPDX-License-Identifier: GPL-2.0 */
/* Between the sealer's two halves: sealer.c sorts frames, and sealer_block.c signs them. */
#ifndef FLOWSIG_CAPTURE_SIGNER_BLOCK_H
#define FLOWSIG_CAPTURE_SIGNER_BLOCK_H

#include "base/map.h"
#include "capture/output_queue.h"
#include "capture/reassembly.h"
#include "capture/signer.h"
#include "core/base/parts.h"

/* A stream being signed. */
struct flowsig_signed_stream {
	struct flowsig_signed_stream_key {
		u8 source[16];
		u8 group[16];
		u8 port[2];
	} key;

	TAILQ_ENTRY(flowsig_signed_stream) alarm;
	struct flowsig_sender sender;
	struct flowsig_outgoing *open, **tail;
	unsigned int open_count;
	u64 opened_at, announced_at;		/* in capture time */
	u64 closes_at, alarm_at;		/* on the sealer's pace; no alarm is 0 */
	struct flowsig_udp model;		/* the headers for its control packets */
};

TAILQ_HEAD(flowsig_alarms, flowsig_signed_stream);

struct flowsig_capture_signer {
	const struct flowsig_offline *session;
	const struct flowsig_flow *flow;
	u64 block_period;
	unsigned int block_size;
	unsigned int batch_size;
	struct flowsig_signed_totals totals;
	int err;
	struct flowsig_error error;
	u64 clock;			/* the capture time of the latest frame */
	u64 pace;			/* follows it, but only forwards, and from 1 */
	struct flowsig_alarms alarms;	/* the soonest first */
	struct flowsig_map streams;
	struct flowsig_parts parts;

	/* Whose messages the sink gets, and the slot that they go ahead of; NULL for the end. */
	struct flowsig_sink sink;
	struct flowsig_signed_stream *stream;
	struct flowsig_slot *place;
	u64 place_time;

	struct flowsig_output_queue queue;
	struct flowsig_reassembly reassembly;
	struct flowsig_scratch scratch;
	u8 build[FLOWSIG_BUILD_ROOM];
};

/* Keeps the first failure. */
#define fail(signer, code, ...) ({							\
	struct flowsig_capture_signer *s_ = (signer);						\
	s_->err = s_->err ?: flowsig_error_set(&s_->error, code, __VA_ARGS__);		\
})

static inline void need(struct flowsig_capture_signer *signer, bool has_memory)
{
	if (!has_memory)
		fail(signer, -ENOMEM, "out of memory");
}

/* Gives @udp a slot in the stream's open block, after an announcement if one is due. */
void flowsig_block_gather(struct flowsig_capture_signer *signer,
			  struct flowsig_signed_stream *stream, const struct flowsig_udp *udp);
void flowsig_block_sign(struct flowsig_capture_signer *signer, struct flowsig_signed_stream *stream);
/* Moves the clock to capture time @time, and on the way wakes each graph that is due. */
void flowsig_blocks_advance(struct flowsig_capture_signer *signer, u64 time);
/* Sends what the graphs still owe, each message at its time, and so frees them. */
void flowsig_blocks_finish(struct flowsig_capture_signer *signer);

#endif
