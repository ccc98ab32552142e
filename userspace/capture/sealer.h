/* SPDX-License-Identifier: GPL-2.0 */
/* Signs a capture's multicast, frame by frame: what kmod/send.c is to live packets. */
#ifndef FLOWSIG_CAPTURE_SEALER_H
#define FLOWSIG_CAPTURE_SEALER_H

#include "capture/frame.h"
#include "config/config.h"
#include "proto/control/announcement.h"

#define FLOWSIG_MIN_MTU		576
#define FLOWSIG_DEFAULT_MTU	1500

/* A session for captures: it starts when it is opened, and says that it is offline. */
struct flowsig_offline {
	struct flowsig_charter charter;
	struct flowsig_session core;
	u8 announcement[FLOWSIG_MAX_ANNOUNCEMENT];
	size_t announcement_len;
};

/* @state is the directory of records, or NULL. */
int flowsig_offline_open(struct flowsig_offline *session, const struct flowsig_section *section,
			 struct flowsig_identity *identity, const char *state,
			 struct flowsig_why *why);
void flowsig_offline_close(struct flowsig_offline *session);

struct flowsig_sealer;

struct flowsig_sealed {
	u64 counters[FLOWSIG_COUNTER_COUNT];
	u64 other;	/* frames that are not multicast UDP */
	u64 streams;
};

/* @session and @flow must outlast it. NULL if there is no memory. */
struct flowsig_sealer *flowsig_sealer_new(const struct flowsig_offline *session,
					  const struct flowsig_flow *flow, size_t mtu, int link_type,
					  struct flowsig_outlet *outlet);
/* After an error from either, the output is of no use. */
int flowsig_sealer_take(struct flowsig_sealer *sealer, const struct flowsig_frame *frame,
			struct flowsig_why *why);
int flowsig_sealer_finish(struct flowsig_sealer *sealer, struct flowsig_sealed *sealed,
			  struct flowsig_why *why);
void flowsig_sealer_free(struct flowsig_sealer *sealer);

#endif
