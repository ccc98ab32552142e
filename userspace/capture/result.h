/* SPDX-License-Identifier: GPL-2.0 */
/* What a report says of one captured packet: the engine's verdict, and the reason in words. */
#ifndef FLOWSIG_CAPTURE_RESULT_H
#define FLOWSIG_CAPTURE_RESULT_H

#include "capture/recent.h"
#include "capture/session_table.h"
#include "host/udp.h"
#include "host/receiver.h"

struct flowsig_capture_result {
	enum flowsig_counter verdict;
	const char *reason;		/* unless it is verified; it follows "packet N" */
	const struct flowsig_announced *session;	/* if it is */
	bool claims_proof;		/* so its destination is not just unrelated traffic */
	bool captured_twice;
	bool repeats;			/* a recent payload, and so may have taken another's number */
	const struct flowsig_rx_packet *packet;	/* NULL for one that is damaged */
};

struct flowsig_unknown_path {
	struct flowsig_path key;
};

/* What the reasons draw on. The user sets the first three, and zeroes the rest. */
struct flowsig_reasons {
	struct flowsig_rx_host *host;
	const struct flowsig_session_table *sessions;
	struct flowsig_map unknown_paths;	/* of messages that may be altered manifests */
	bool ended;				/* the capture has no more packets */
	bool several_interfaces;
	int err;
	struct flowsig_recent recent;
};

/* For a data packet that the engine has decided. */
struct flowsig_capture_result flowsig_result_explain(struct flowsig_reasons *reasons,
						     const struct flowsig_rx_packet *packet);
struct flowsig_capture_result flowsig_result_of_unsigned(void);
struct flowsig_capture_result flowsig_result_of_damage(enum flowsig_damage damage);
/* Whether a packet repeats a genuine one so soon that the capture, and nobody else, did that. */
bool flowsig_result_is_copy(const struct flowsig_reasons *reasons,
			    const struct flowsig_rx_packet *packet);
/*
 * For a control message that is being ignored. If it has the shape of a manifest it
 * may be an altered one, whose packets must not pass for traffic that nobody signs.
 */
void flowsig_reasons_note_unknown(struct flowsig_reasons *reasons,
				  const struct flowsig_rx_packet *message);

#endif
