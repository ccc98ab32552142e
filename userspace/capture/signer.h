/* SPDX-License-Identifier: GPL-2.0 */
/* Signs a capture's multicast, frame by frame: what kmod/tx.c is to live packets. */
#ifndef FLOWSIG_CAPTURE_SIGNER_H
#define FLOWSIG_CAPTURE_SIGNER_H

#include "host/frame.h"
#include "config/config.h"
#include "proto/control/announcement.h"

#define FLOWSIG_MIN_MTU		576
#define FLOWSIG_DEFAULT_MTU	1500

/* A session for captures: it starts when it is opened, and says that it is offline. */
struct flowsig_offline {
	struct flowsig_session_entry entry;
	const struct flowsig_credentials *credentials;	/* its section's, or NULL */
	u8 announcement[FLOWSIG_MAX_ANNOUNCEMENT];
};

/* @state is the directory of records, or NULL. */
int flowsig_offline_open(struct flowsig_offline *session, const struct flowsig_section *section,
			 struct flowsig_identity *identity, const char *state,
			 struct flowsig_error *error);
void flowsig_offline_close(struct flowsig_offline *session);

struct flowsig_capture_signer;

struct flowsig_signed_totals {
	u64 counters[FLOWSIG_COUNTER_COUNT];
	u64 other;	/* frames that are not multicast UDP */
	u64 streams;
};

/* @session and @flow must outlast it. NULL if there is no memory. */
struct flowsig_capture_signer *flowsig_capture_signer_new(struct flowsig_offline *session,
							  const struct flowsig_flow *flow,
							  size_t mtu,
							  struct flowsig_writer *writer);
/* After an error from either, the output is of no use. */
int flowsig_capture_signer_take(struct flowsig_capture_signer *signer,
				const struct flowsig_frame *frame, struct flowsig_error *error);
int flowsig_capture_signer_finish(struct flowsig_capture_signer *signer,
				  struct flowsig_signed_totals *totals,
				  struct flowsig_error *error);
void flowsig_capture_signer_free(struct flowsig_capture_signer *signer);

#endif
