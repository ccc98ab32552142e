/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The records of pcap and pcapng. libpcap refuses a pcapng whose interfaces differ, and does
 * not tell which one a packet came by; Wireshark's reader has no stable interface.
 */
#ifndef FLOWSIG_CAPTURE_RECORDS_H
#define FLOWSIG_CAPTURE_RECORDS_H

#include "capture/source.h"

#define FLOWSIG_MAX_TAPS 1024	/* interfaces of one pcapng section */

struct flowsig_records {
	struct flowsig_source source;
	bool pcapng;
	bool big_endian;
	size_t head_len;	/* of a pcap record */
	u32 block_len;		/* of the last block, until its end has been read */
	u32 unread;		/* of that, before its end */
	const char *fault;	/* after -EINVAL */
	u64 time;		/* of the last packet, for one that has none */
	unsigned int tap_count;
	struct flowsig_tap {
		int link_type;
		u32 snap_len;
		u64 ticks;	/* in a second */
		u64 offset;	/* seconds */
	} taps[FLOWSIG_MAX_TAPS];
};

/* Both return as flowsig_source_need() does, or -EINVAL. The first reads up to the first packet. */
int flowsig_records_begin(struct flowsig_records *records);
/* Sets all of @frame but its number. */
int flowsig_records_next(struct flowsig_records *records, struct flowsig_frame *frame);

/* After -ENODATA: whether the file has stopped in the middle of something. */
static inline bool flowsig_records_are_cut(const struct flowsig_records *records)
{
	return records->source.len || records->block_len;
}

#endif
