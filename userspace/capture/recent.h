/* SPDX-License-Identifier: GPL-2.0 */
/* The genuine packets of the last moments, which tell a second tap's copy from a replay. */
#ifndef FLOWSIG_CAPTURE_RECENT_H
#define FLOWSIG_CAPTURE_RECENT_H

#include "host/frame.h"

/* A genuine copy this close to its original is the capture's doing. */
#define FLOWSIG_TWICE_WITHIN	(100 * NSEC_PER_MSEC)
/* It grows from the first to the second, as far as the rate asks. */
#define FLOWSIG_MIN_RECENT	4096
#define FLOWSIG_MAX_RECENT	(1 << 20)

struct flowsig_recent_packet {
	u64 mark;
	u64 time;
	u64 sequence;
	u64 older;		/* the serial of the next with this bucket; 0 for none */
	int ifindex;
	u8 digest[FLOWSIG_HASH_LEN];
};

/* All zero is empty. Serials count from 1. */
struct flowsig_recent {
	struct flowsig_recent_packet *ring;
	u64 *buckets;
	u64 size;
	u64 newest;
};

/* Returns 0 or -ENOMEM. */
int flowsig_recent_add(struct flowsig_recent *recent, const struct flowsig_recent_packet *packet);
/* The next older one with this mark; with @after NULL, the newest. */
const struct flowsig_recent_packet *flowsig_recent_find(const struct flowsig_recent *recent,
							u64 mark,
							const struct flowsig_recent_packet *after);
void flowsig_recent_uninit(struct flowsig_recent *recent);

#endif
