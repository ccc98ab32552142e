/* SPDX-License-Identifier: GPL-2.0 */
/* Verifies a capture, frame by frame, in bounded memory. */
#ifndef FLOWSIG_CAPTURE_VERIFIER_H
#define FLOWSIG_CAPTURE_VERIFIER_H

#include "capture/reassembly.h"
#include "capture/tally.h"
#include "proto/control/assembly.h"

struct flowsig_capture_verifier {
	/* The results, once it has finished. */
	struct flowsig_tally tally;
	struct flowsig_session_table sessions;

	struct flowsig_writer *writer;
	int err;
	u16 control_port;
	unsigned int tap_count;	/* the user's: how many interfaces the file has described */
	u32 interface;		/* of the last multicast packet */
	struct flowsig_rx_policy policy;
	struct flowsig_rx_host host;
	struct flowsig_reasons reasons;
	u64 latest;		/* the capture time from which the host's clock runs on */
	const struct flowsig_udp *arriving;
	struct list_head held;	/* in capture order, with decided ones that must not pass others */
	size_t held_bytes;
	struct flowsig_reassembly reassembly;
	struct flowsig_assemblies assemblies;
	struct flowsig_workspace work;
	struct flowsig_prehashes prehashes;
	struct flowsig_found {
		struct flowsig_udp udp;
		enum flowsig_udp_kind kind;
		const struct flowsig_prehash *prehash;
	} found[FLOWSIG_RX_BATCH + FLOWSIG_MAX_TUNNELS + 1];
	unsigned int found_count;
	u8 original[FLOWSIG_BUILD_ROOM];
};

/*
 * @flow gives the trust and the terms, and must outlast the verifier. @writer, if
 * not NULL, gets the verified packets as they were sent, in capture order.
 */
struct flowsig_capture_verifier *flowsig_capture_verifier_new(const struct flowsig_flow *flow,
							      struct flowsig_writer *writer);
/* Both return 0 or -ENOMEM. The second decides whatever still waits, and must be called. */
int flowsig_capture_verifier_take(struct flowsig_capture_verifier *verifier,
				  const struct flowsig_frame *frames, unsigned int count);
int flowsig_capture_verifier_finish(struct flowsig_capture_verifier *verifier);
void flowsig_capture_verifier_free(struct flowsig_capture_verifier *verifier);

#endif
