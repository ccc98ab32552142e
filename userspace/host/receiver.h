/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The engine's receiving half in a program, for one thread and one flow: its tables and queues. */
#ifndef FLOWSIG_HOST_RECEIVER_H
#define FLOWSIG_HOST_RECEIVER_H

#include "base/map.h"
#include "core/engine/rx_control.h"
#include "core/engine/rxq.h"
#include "core/engine/timers.h"

struct flowsig_rx_host;

struct flowsig_rx_ops {
	/* These two are those of core/engine/host.h. A packet may be its own copy. */
	struct flowsig_session_entry *(*session)(struct flowsig_rx_host *host, const u8 *id);
	struct flowsig_rx_packet *(*hold)(struct flowsig_rx_host *host,
					  const struct flowsig_rx_packet *packet);
	/* Gets each packet once, in order of delivery. If it was @held, it gets the copy. */
	void (*decided)(struct flowsig_rx_host *host, struct flowsig_rx_packet *packet, bool held);

	/* Optional. Without the first, the flow covers every destination. */
	bool (*covers)(struct flowsig_rx_host *host, const u8 group[16], u16 port);
	void (*session_used)(struct flowsig_rx_host *host, struct flowsig_session_entry *session);
};

struct flowsig_rx_host {
	struct flowsig_rx_env env;
	const struct flowsig_rx_ops *ops;
	const struct flowsig_rx_policy *policy;
	struct flowsig_intake *intake;	/* the user's, if it calls flowsig_intake_take() */
	u64 signatures;			/* that have held */
	u64 streams_refused;		/* for want of room or memory */
	u64 deadline;			/* the earliest of any queue */

	struct flowsig_rx_flows flows;
	struct flowsig_map streams;
	struct flowsig_map paths;
	struct flowsig_budget budget;
	atomic64_t held_bytes;
	struct flowsig_timers timers;
	struct flowsig_rxq shards[FLOWSIG_RX_SHARDS];
	struct flowsig_timer shard_timers[FLOWSIG_RX_SHARDS];	/* due at U64_MAX if not set */
};

/* All but @host must outlast it. Its clocks stand at 0 until it is first advanced. */
void flowsig_rx_host_init(struct flowsig_rx_host *host, const struct flowsig_rx_ops *ops,
			  const struct flowsig_rx_policy *policy,
			  const struct flowsig_rx_limits *limits, struct flowsig_workspace *work);
/* Gives up all that waits, and frees every stream. It is then as new, and need not be used. */
void flowsig_rx_host_uninit(struct flowsig_rx_host *host);

/* Lets time pass until @now, and on the way does what is due, each thing at its time. */
void flowsig_rx_host_advance(struct flowsig_rx_host *host, const struct flowsig_time *now);
/* For a packet that arrives now, with its datagram filled in. It is @control if about a block. */
void flowsig_rx_host_push(struct flowsig_rx_host *host, struct flowsig_rx_packet *packet,
			  bool control);
/* A session is new, or has got a bound or a checkpoint. */
void flowsig_rx_host_session_ready(struct flowsig_rx_host *host,
				   struct flowsig_session_entry *session);
/* Frees each idle stream that @forget allows, which is to do as flowsig_rx_stream_forget(). */
void flowsig_rx_host_sweep(struct flowsig_rx_host *host,
			   bool (*forget)(struct flowsig_rx_host *host,
					  const struct flowsig_rx_stream *stream));
/* Decides now all that only waits for its turn or its time. */
void flowsig_rx_host_hurry(struct flowsig_rx_host *host);
/* Ends the wait of one held packet, or of all if that is NULL. */
void flowsig_rx_host_give_up(struct flowsig_rx_host *host, struct flowsig_rx_packet *packet);

#endif
