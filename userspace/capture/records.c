// SPDX-License-Identifier: GPL-2.0
#include <pcap/dlt.h>

#include "capture/records.h"

#define PCAP_HEAD_LEN		24
#define MAGIC_MICRO		0xa1b2c3d4
#define MAGIC_NANO		0xa1b23c4d
#define MAGIC_LONG_RECORDS	0xa1b2cd34
#define MAGIC_ORDER		0x1a2b3c4d
#define LINKTYPE_RAW		101
#define MIN_BLOCK_LEN		12

enum { INTERFACE = 1, OLD_PACKET = 2, SIMPLE_PACKET = 3, PACKET = 6, SECTION = 0x0a0d0d0a };
enum { OPTION_RESOLUTION = 9, OPTION_OFFSET = 14 };

static u16 get16(const struct flowsig_records *records, size_t at)
{
	const u8 *from = records->source.at + at;

	return records->big_endian ? get_unaligned_be16(from) : get_unaligned_le16(from);
}

static u32 get32(const struct flowsig_records *records, size_t at)
{
	const u8 *from = records->source.at + at;

	return records->big_endian ? get_unaligned_be32(from) : get_unaligned_le32(from);
}

static int refuse(struct flowsig_records *records, const char *fault)
{
	records->fault = fault;
	return -EINVAL;
}

static struct flowsig_tap *tap_add(struct flowsig_records *records, u16 link_type, u32 snap_len)
{
	struct flowsig_tap *tap = &records->taps[records->tap_count++];

	*tap = (struct flowsig_tap){
		.link_type = link_type == LINKTYPE_RAW ? DLT_RAW : link_type,
		.snap_len = snap_len,
		.ticks = 1000000,
	};
	return tap;
}

/* The packet's bytes start @at, and its two lengths are set. */
static int frame_finish(struct flowsig_records *records, struct flowsig_frame *frame, u32 tap,
			size_t at)
{
	int err;

	if (frame->len > FLOWSIG_MAX_FRAME)
		return refuse(records, "a packet is longer than 262144 bytes");
	err = flowsig_source_need(&records->source, at + frame->len);
	if (err)
		return err;
	frame->data = records->source.at + at;
	frame->wire_len = max_t(size_t, frame->wire_len, frame->len);
	frame->link_type = records->taps[tap].link_type;
	frame->interface = tap;
	/* This header names the interface itself. */
	if (frame->link_type == DLT_LINUX_SLL2 && frame->len >= 8)
		frame->interface += FLOWSIG_MAX_TAPS * get_unaligned_be32(frame->data + 4);
	records->time = frame->time;
	return 0;
}

static int classic_next(struct flowsig_records *records, struct flowsig_frame *frame)
{
	int err = flowsig_source_need(&records->source, records->head_len);

	if (err)
		return err;
	frame->time =
		get32(records, 0) * NSEC_PER_SEC +
		get32(records, 4) * (records->taps->ticks == NSEC_PER_SEC ? 1 : NSEC_PER_USEC);
	frame->len = get32(records, 8);
	frame->wire_len = get32(records, 12);
	err = frame_finish(records, frame, 0, records->head_len);
	if (!err)
		flowsig_source_take(&records->source, records->head_len + frame->len);
	return err;
}

static int interface_read(struct flowsig_records *records, size_t len)
{
	struct flowsig_tap *tap;
	int err;

	if (len < 20 || len > FLOWSIG_MAX_FRAME)
		return refuse(records, "an interface's block has a wrong length");
	if (records->tap_count == FLOWSIG_MAX_TAPS)
		return refuse(records, "it has more than 1024 interfaces");
	err = flowsig_source_need(&records->source, len);
	if (err)
		return err;
	tap = tap_add(records, get16(records, 8), get32(records, 12));
	for (size_t at = 16, size; at + 8 <= len; at += 4 + DIV_ROUND_UP(size, 4) * 4) {
		u16 code = get16(records, at);
		u8 exponent = records->source.at[at + 4];

		size = get16(records, at + 2);
		if (!code || at + 8 + size > len)
			break;
		if (code == OPTION_OFFSET && size == 8)
			tap->offset = (u64)get32(records, at + (records->big_endian ? 4 : 8))
					      << 32 |
				      get32(records, at + (records->big_endian ? 8 : 4));
		if (code != OPTION_RESOLUTION || size != 1)
			continue;
		if ((exponent & 0x7f) > (exponent & 0x80 ? 63 : 19))
			return refuse(records, "an interface's times are too fine");
		tap->ticks = 1;
		for (int i = 0; i < (exponent & 0x7f); i++)
			tap->ticks *= exponent & 0x80 ? 2 : 10;
	}
	return 0;
}

static u64 time_of(const struct flowsig_tap *tap, u64 ticks)
{
	u64 part = ticks % tap->ticks;

	if (NSEC_PER_SEC % tap->ticks)
		part = (double)part / tap->ticks * NSEC_PER_SEC;
	else
		part *= NSEC_PER_SEC / tap->ticks;
	return (ticks / tap->ticks + tap->offset) * NSEC_PER_SEC + part;
}

static int packet_read(struct flowsig_records *records, struct flowsig_frame *frame, u32 type,
		       size_t len)
{
	size_t at = type == SIMPLE_PACKET ? 12 : 28;
	int err = len < at + 4 ? refuse(records, "a packet's block is too short") :
				 flowsig_source_need(&records->source, at);
	u32 tap;

	if (err)
		return err;
	tap = type == PACKET ? get32(records, 8) : type == OLD_PACKET ? get16(records, 8) : 0;
	if (tap >= records->tap_count)
		return refuse(records, "a packet is from an interface that it has not described");
	frame->wire_len = get32(records, at - 4);
	if (type == SIMPLE_PACKET) {
		frame->time = records->time;
		frame->len = min_t(size_t, frame->wire_len, records->taps->snap_len ?: U32_MAX);
	} else {
		frame->time = time_of(&records->taps[tap],
				      (u64)get32(records, 12) << 32 | get32(records, 16));
		frame->len = get32(records, 20);
	}
	if (frame->len > len - at - 4)
		return refuse(records, "a packet is longer than its block");
	return frame_finish(records, frame, tap, at);
}

/* Blocks of any length are passed over, a buffer at a time. */
static int block_finish(struct flowsig_records *records)
{
	int err;

	while (records->unread) {
		size_t len;

		err = flowsig_source_need(&records->source, 1);
		if (err)
			return err;
		len = min_t(size_t, records->unread, records->source.len);
		flowsig_source_take(&records->source, len);
		records->unread -= len;
	}
	if (!records->block_len)
		return 0;
	err = flowsig_source_need(&records->source, 4);
	if (err)
		return err;
	if (get32(records, 0) != records->block_len)
		return refuse(records, "a block's two lengths differ");
	flowsig_source_take(&records->source, 4);
	records->block_len = 0;
	return 0;
}

/* With no @frame, it stops before a packet. */
static int pcapng_next(struct flowsig_records *records, struct flowsig_frame *frame)
{
	for (;;) {
		int err = block_finish(records) ?:
				  flowsig_source_need(&records->source, MIN_BLOCK_LEN);
		bool is_packet;
		u32 type, len;

		if (err)
			return err;
		type = get32(records, 0);
		if (type == SECTION) {
			records->big_endian = get_unaligned_be32(records->source.at + 8) ==
					      MAGIC_ORDER;
			records->tap_count = 0;
		}
		len = get32(records, 4);
		if (len < MIN_BLOCK_LEN || len % 4 ||
		    (type == SECTION && get32(records, 8) != MAGIC_ORDER))
			return refuse(records, "a block is damaged");
		is_packet = type == PACKET || type == OLD_PACKET || type == SIMPLE_PACKET;
		if (is_packet && !frame)
			return 0;
		if (is_packet)
			err = packet_read(records, frame, type, len);
		else if (type == INTERFACE)
			err = interface_read(records, len);
		if (err)
			return err;
		records->block_len = len;
		records->unread = len - 4;
		if (is_packet)
			return 0;
	}
}

int flowsig_records_begin(struct flowsig_records *records)
{
	int err = flowsig_source_need(&records->source, 4);
	u32 magic;

	records->tap_count = 0;
	records->block_len = 0;
	records->unread = 0;
	if (err)
		return err;
	records->big_endian = records->source.at[0] == MAGIC_MICRO >> 24;
	magic = get32(records, 0);
	records->pcapng = magic == SECTION;
	if (records->pcapng) {
		err = pcapng_next(records, NULL);
		return err == -ENODATA && !flowsig_records_are_cut(records) ? 0 : err;
	}
	if (magic != MAGIC_MICRO && magic != MAGIC_NANO && magic != MAGIC_LONG_RECORDS)
		return refuse(records, "its first bytes are those of neither");
	err = flowsig_source_need(&records->source, PCAP_HEAD_LEN);
	if (err)
		return err;
	records->head_len = magic == MAGIC_LONG_RECORDS ? 24 : 16;
	tap_add(records, get32(records, 20), 0)->ticks = magic == MAGIC_NANO ? NSEC_PER_SEC :
									       1000000;
	flowsig_source_take(&records->source, PCAP_HEAD_LEN);
	return 0;
}

int flowsig_records_next(struct flowsig_records *records, struct flowsig_frame *frame)
{
	return records->pcapng ? pcapng_next(records, frame) : classic_next(records, frame);
}
