/* SPDX-License-Identifier: GPL-2.0 */
/* What send.c and send_control.c share. */
#ifndef FLOWSIG_SEND_H
#define FLOWSIG_SEND_H

#include "send_stream.h"
#include "session.h"

/* How long a stream with a timed key may go without a signature or a beacon. */
#define FLOWSIG_BEACON_INTERVAL (100 * NSEC_PER_MSEC)

/* One visit to a locked stream. */
struct flowsig_visit {
	struct flowsig_net *fn;
	struct flowsig_net_flow *flow;
	const struct flowsig_policy *policy;
	struct flowsig_send_stream *stream;
	struct flowsig_net_session *session;		/* NULL if there is none to sign with */
	u64 monotonic;
	u64 now;				/* on the session's clock */
	struct flowsig_sink sink;
};

/* Whose headers and route a control packet takes, if there is anyone's. */
static inline struct flowsig_held *flowsig_send_model(struct flowsig_send_stream *stream)
{
	return first_held(&stream->open) ?: stream->model;
}

/* Queues the control messages that are due, because a packet has come or from the timer. */
void flowsig_send_control(struct flowsig_visit *v, bool with_packet);
/* When the timer should next do that; U64_MAX for never. */
u64 flowsig_send_control_due(const struct flowsig_visit *v);
void flowsig_send_control_stop(struct flowsig_visit *v);

#endif
