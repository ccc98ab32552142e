/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Inbound control messages. Those about a block go the way of data, through rxq.h. */
#ifndef FLOWSIG_CORE_ENGINE_RX_CONTROL_H
#define FLOWSIG_CORE_ENGINE_RX_CONTROL_H

#include "verify.h"

enum flowsig_control_class {
	FLOWSIG_CONTROL_MALFORMED,
	FLOWSIG_CONTROL_UNKNOWN,	/* it may be of a later release */
	FLOWSIG_CONTROL_OF_BLOCK,
	FLOWSIG_CONTROL_ANNOUNCEMENT,	/* or a part of one */
	FLOWSIG_CONTROL_OF_TIMED_KEY,
	FLOWSIG_CONTROL_CREDENTIAL,	/* a certificate, or part of a revocation list */
};

/* For a datagram to a control port that starts with the magic. */
enum flowsig_control_class flowsig_control_classify(const struct flowsig_datagram *message);

/* Limits what is passed on for a public-key check. All zero to begin with. */
struct flowsig_intake {
	u64 announcement_clock;
	u64 piece_clock;
	u64 listed_clock;
	u64 credential_clock;
	u64 spare_clock;		/* for sources that are within their own rate */
	u64 source_clocks[1024];
	struct flowsig_passed {
		u64 digest;
		u64 until;
	} credentials[8192];
	struct flowsig_expected expected;
};

enum flowsig_intake_action {
	FLOWSIG_INTAKE_REFUSE,
	FLOWSIG_INTAKE_DONE,
	FLOWSIG_INTAKE_MISS,		/* it is over the rate limit */
	FLOWSIG_INTAKE_PASS,		/* to whoever checks announcements, pieces and credentials */
	FLOWSIG_INTAKE_PASS_LISTED,	/* the same, for one that a running session has listed */
};

/* For a live message of the last three classes. Sets whether it announces a @loaded session. */
enum flowsig_intake_action flowsig_intake_take(struct flowsig_rx_env *env,
					       const struct flowsig_datagram *message,
					       bool *loaded);

#endif
