/* SPDX-License-Identifier: GPL-2.0 */
/* Between the signer's two halves: signer.c sorts frames, and signer_block.c has them signed. */
#ifndef FLOWSIG_CAPTURE_SIGNER_BLOCK_H
#define FLOWSIG_CAPTURE_SIGNER_BLOCK_H

#include "base/map.h"
#include "capture/output_queue.h"
#include "capture/reassembly.h"
#include "capture/signer.h"
#include "host/sender.h"

/* A stream being signed. */
struct flowsig_signed_stream {
	struct flowsig_signed_stream_key {
		u8 source[16];
		u8 group[16];
		u8 port[2];
	} key;

	struct flowsig_tx tx;
	struct flowsig_timer timer;	/* due is 0 unless it is set */
};

struct flowsig_capture_signer {
	const struct flowsig_flow *flow;
	struct flowsig_tx_policy policy;
	struct flowsig_tx_host host;	/* its monotonic clock follows @clock, but only forwards */
	struct flowsig_signed_totals totals;
	int err;
	struct flowsig_error error;
	u64 clock;			/* the capture time of the latest frame */
	struct flowsig_timers timers;
	struct flowsig_map streams;
	size_t copies;			/* control packets that the engine holds for later */

	struct flowsig_output_queue queue;
	struct flowsig_reassembly reassembly;
	struct flowsig_workspace work;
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

void flowsig_blocks_init(struct flowsig_capture_signer *signer, struct flowsig_offline *session);
/* Gives @udp a slot in the stream's open block. */
void flowsig_block_gather(struct flowsig_capture_signer *signer,
			  struct flowsig_signed_stream *stream, const struct flowsig_udp *udp);
/* Moves the clock to capture time @time, and on the way does what is due. */
void flowsig_blocks_advance(struct flowsig_capture_signer *signer, u64 time);
/* Does early the next thing that is due, while capture time stands still. */
void flowsig_blocks_hurry(struct flowsig_capture_signer *signer);
/* Sends what the streams still owe, each message at its time, and frees them. */
void flowsig_blocks_finish(struct flowsig_capture_signer *signer);

#endif
