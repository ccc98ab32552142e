/* SPDX-License-Identifier: GPL-2.0 */
/* Between the sealer's two halves: sealer.c sorts frames, and sealer_block.c signs them. */
#ifndef FLOWSIG_CAPTURE_SEALER_BLOCK_H
#define FLOWSIG_CAPTURE_SEALER_BLOCK_H

#include "base/map.h"
#include "capture/lineup.h"
#include "capture/reassembly.h"
#include "capture/sealer.h"
#include "core/base/parts.h"

/* A stream being signed. */
struct flowsig_sealing {
	struct flowsig_sealing_key {
		u8 source[16];
		u8 group[16];
		u8 port[2];
	} key;

	TAILQ_ENTRY(flowsig_sealing) alarm;
	struct flowsig_sender sender;
	struct flowsig_outgoing *open, **tail;
	unsigned int open_count;
	u64 opened_at, announced_at;		/* in capture time */
	u64 closes_at, alarm_at;		/* on the sealer's pace; no alarm is 0 */
	struct flowsig_udp model;		/* the headers for its control packets */
};

TAILQ_HEAD(flowsig_alarms, flowsig_sealing);

struct flowsig_sealer {
	const struct flowsig_offline *session;
	const struct flowsig_flow *flow;
	u64 block_period;
	unsigned int block_size;
	unsigned int batch_size;
	struct flowsig_sealed sealed;
	int err;
	struct flowsig_why why;
	u64 clock;			/* the capture time of the latest frame */
	u64 pace;			/* follows it, but only forwards, and from 1 */
	struct flowsig_alarms alarms;	/* the soonest first */
	struct flowsig_map streams;
	struct flowsig_parts parts;

	/* Whose messages the sink gets, and the slot that they go ahead of; NULL for the end. */
	struct flowsig_sink sink;
	struct flowsig_sealing *stream;
	struct flowsig_slot *place;
	u64 place_time;

	struct flowsig_lineup lineup;
	struct flowsig_reassembly reassembly;
	struct flowsig_scratch scratch;
	u8 build[FLOWSIG_BUILD_ROOM];
};

/* Keeps the first failure. */
#define fail(sealer, error, ...) ({							\
	struct flowsig_sealer *s_ = (sealer);						\
	s_->err = s_->err ?: flowsig_why_set(&s_->why, error, __VA_ARGS__);		\
})

static inline void need(struct flowsig_sealer *sealer, bool has_memory)
{
	if (!has_memory)
		fail(sealer, -ENOMEM, "out of memory");
}

/* Gives @udp a slot in the stream's open block, after an announcement if one is due. */
void flowsig_block_gather(struct flowsig_sealer *sealer, struct flowsig_sealing *stream,
			  const struct flowsig_udp *udp);
void flowsig_block_seal(struct flowsig_sealer *sealer, struct flowsig_sealing *stream);
/* Moves the clock to capture time @time, and on the way wakes each graph that is due. */
void flowsig_blocks_advance(struct flowsig_sealer *sealer, u64 time);
/* Sends what the graphs still owe, each message at its time, and so frees them. */
void flowsig_blocks_finish(struct flowsig_sealer *sealer);

#endif
