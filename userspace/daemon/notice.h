/* SPDX-License-Identifier: GPL-2.0 */
/* Limits on the log lines that anyone on the network can cause. */
#ifndef FLOWSIG_DAEMON_NOTICE_H
#define FLOWSIG_DAEMON_NOTICE_H

#include "core/base/platform.h"

#define FLOWSIG_NOTICE_BURST	16
#define FLOWSIG_NOTICE_PERIOD	(600 * NSEC_PER_SEC)

enum flowsig_notice {
	FLOWSIG_NOTICE_ACCEPTED,
	FLOWSIG_NOTICE_MALFORMED,
	FLOWSIG_NOTICE_UNTRUSTED,
	FLOWSIG_NOTICE_RETIRED,
	FLOWSIG_NOTICE_RETIRING,
	FLOWSIG_NOTICE_WEAK,
	FLOWSIG_NOTICE_UNTIMELY,
	FLOWSIG_NOTICE_OFFLINE,
	FLOWSIG_NOTICE_FORGED,
	FLOWSIG_NOTICE_UNBOUND,
	FLOWSIG_NOTICE_REFUSED,
	FLOWSIG_NOTICE_CERTIFICATE,
	FLOWSIG_NOTICE_REVOKED,
	FLOWSIG_NOTICE_CREDENTIAL,
	FLOWSIG_NOTICE_COUNT
};

/* Each kind has its own slots, so a flood of one hides none of the others. */
struct flowsig_notices {
	struct flowsig_notice_slot {
		u8 identity[FLOWSIG_HASH_LEN];
		u64 expires;
	} slots[FLOWSIG_NOTICE_COUNT][FLOWSIG_NOTICE_BURST];
};

/* True once a period for each kind and identity, and for a burst of identities at most. */
bool flowsig_notice_is_due(struct flowsig_notices *notices, enum flowsig_notice kind,
			   const u8 identity[FLOWSIG_HASH_LEN]);

#endif
