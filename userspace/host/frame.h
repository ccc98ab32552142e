/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The bytes of one packet, such as a record of a capture, and somewhere to put them. */
#ifndef FLOWSIG_HOST_FRAME_H
#define FLOWSIG_HOST_FRAME_H

#include "core/base/platform.h"

/* libpcap reads no longer record. */
#define FLOWSIG_MAX_FRAME 262144

struct flowsig_frame {
	u64 number;		/* from 1, as tcpdump -# and Wireshark count */
	u64 time;		/* nanoseconds since 1970 */
	const u8 *data;
	size_t len;
	size_t wire_len;	/* more than @len if the snap length cut it */
	int link_type;		/* these two in a capture */
	u32 interface;
};

/* It copies what it keeps, and remembers its own errors. */
struct flowsig_writer {
	void (*put)(struct flowsig_writer *writer, const struct flowsig_frame *frame);
};

/* Whether the snap length may have left too little to tell what it is. */
static inline bool flowsig_frame_is_stub(const struct flowsig_frame *frame)
{
	const size_t cooked_and_ipv6 = 20 + 40;

	return frame->len < frame->wire_len && frame->len < cooked_and_ipv6;
}

/* Captures that were merged, or taken while the clock was set, also run backwards. */
static inline u64 flowsig_time_apart(u64 a, u64 b)
{
	return a > b ? a - b : b - a;
}

#endif
