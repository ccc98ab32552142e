// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "capture/file.h"
#include "capture/link.h"
#include "host/udp.h"
#include "core/scheme/graph.h"
#include "plan/survey.h"

#define RTP_HEAD_LEN	12
/* After the header, the count and the salt. */
#define TREE_INDEX_AT	(FLOWSIG_HEADER_LEN + 2 + FLOWSIG_SALT_LEN)
/* A longer step is a restart, as in RFC 3550. A packet may be up to WINDOW late. */
#define MAX_STEP	3000
#define WINDOW		64

/* What one kind of sequence number shows. */
struct sequence {
	u64 source;
	u64 newest;
	u64 window;		/* bit i: newest - i has come */
	unsigned int span;	/* of the bits that count; 0 before the first packet */
	u64 advances;
	u64 came;
	u64 lost;
	u64 bursts;
	bool losing;
};

struct stream {
	struct flowsig_endpoints ends;
	bool ipv6;
	u64 packets;
	size_t size;
	u64 earliest;
	u64 latest;
	struct sequence rtp;
	struct sequence proofs;
};

static void retire_oldest(struct sequence *sequence)
{
	bool lost = !(sequence->window >> --sequence->span & 1);

	sequence->came += !lost;
	sequence->lost += lost;
	sequence->bursts += lost && !sequence->losing;
	sequence->losing = lost;
}

static void retire_all(struct sequence *sequence)
{
	while (sequence->span)
		retire_oldest(sequence);
}

static void sequence_note(struct sequence *sequence, u64 source, u64 number, u64 mask)
{
	u64 ahead = (number - sequence->newest) & mask, behind = (sequence->newest - number) & mask;

	if (sequence->span && source == sequence->source && behind < WINDOW) {
		sequence->window |= 1ULL << behind;
		return;
	}
	if (!sequence->span || source != sequence->source || ahead > MAX_STEP) {
		retire_all(sequence);
		ahead = 1;
	} else {
		sequence->advances++;
	}
	/* All of a long gap but its end is one burst, and needs no walking. */
	for (u64 left = min_t(u64, ahead, 2 * WINDOW); left; left--) {
		if (sequence->span == WINDOW)
			retire_oldest(sequence);
		sequence->window <<= 1;
		sequence->span++;
	}
	sequence->lost += ahead - min_t(u64, ahead, 2 * WINDOW);
	sequence->window |= 1;
	sequence->source = source;
	sequence->newest = number;
}

static void note_proof(struct stream *stream, const u8 *proof, size_t len)
{
	struct flowsig_header header;
	unsigned int index;

	if (!flowsig_header_read(&header, proof, len) || !flowsig_scheme_by_kind(header.kind) ||
	    len <= FLOWSIG_GRAPH_INDEX_AT)
		return;
	if (header.kind == FLOWSIG_KIND_EACH)
		index = 0;
	else if (!flowsig_scheme_by_kind(header.kind)->prompt)
		index = proof[FLOWSIG_GRAPH_INDEX_AT];
	else if (len >= TREE_INDEX_AT + 2)
		index = get_unaligned_be16(proof + TREE_INDEX_AT);
	else
		return;
	sequence_note(&stream->proofs, header.stream, header.block + index, U64_MAX);
}

/* Of a first fragment or a snapped frame, only @have bytes follow the UDP header. */
static void stream_note(struct stream *stream, u64 time, const u8 *payload, size_t len, size_t have)
{
	const u8 *proof;
	int proof_len = 0;

	if (have > len) {
		proof_len = flowsig_surplus_read(&proof, payload + len, have - len, len);
	} else if (have == len) {
		proof_len = flowsig_footer_read(&proof, payload, len);
		len -= proof_len ? proof_len + FLOWSIG_FOOTER_LEN : 0;
	}
	if (proof_len > 0)
		note_proof(stream, proof, proof_len);
	if (min_t(size_t, have, len) >= RTP_HEAD_LEN && payload[0] >> 6 == 2)
		sequence_note(&stream->rtp, get_unaligned_be32(payload + 8),
			      get_unaligned_be16(payload + 2), U16_MAX);
	stream->size = max_t(size_t, stream->size, len);
	stream->earliest = stream->packets++ ? min_t(u64, stream->earliest, time) : time;
	stream->latest = max_t(u64, stream->latest, time);
}

/* Returns false if the table is full. */
static bool take(struct stream *streams, int link_type, const struct flowsig_frame *frame)
{
	struct stream *stream = streams;
	struct flowsig_udp udp;
	const u8 *payload;
	size_t end, len;

	if (flowsig_link_parse(&udp, link_type, frame) == FLOWSIG_UDP_OTHER || udp.offset ||
	    udp.damage == FLOWSIG_BAD_LENGTH)
		return true;
	end = min_t(size_t, udp.ip_end, frame->len);
	if (end < udp.body_at + FLOWSIG_UDP_HEAD_LEN)
		return true;
	len = get_unaligned_be16(frame->data + udp.body_at + 4);
	payload = frame->data + udp.body_at + FLOWSIG_UDP_HEAD_LEN;
	if (len < FLOWSIG_UDP_HEAD_LEN ||
	    flowsig_control_kind(payload, frame->data + end - payload))
		return true;

	while (stream->packets && memcmp(&stream->ends, &udp.datagram.ends, sizeof(stream->ends)))
		if (++stream == streams + FLOWSIG_SURVEY_MAX_STREAMS)
			return false;
	stream->ends = udp.datagram.ends;
	stream->ipv6 = udp.ipv6;
	stream_note(stream, frame->time, payload, len - FLOWSIG_UDP_HEAD_LEN,
		    frame->data + end - payload);
	return true;
}

/* Other bytes can look like a number now and then, but do not keep counting. */
static bool is_believable(struct sequence *sequence, const struct stream *stream)
{
	retire_all(sequence);
	return sequence->advances && 2 * sequence->advances >= sequence->came &&
	       10 * sequence->came >= 9 * stream->packets;
}

static void sum_up(struct flowsig_survey *survey, struct stream *stream)
{
	const struct sequence *sequence = NULL;
	u64 sent = stream->packets;

	survey->ends = stream->ends;
	survey->ipv6 = stream->ipv6;
	survey->packets = stream->packets;
	survey->size = stream->size;
	survey->burst = 1;
	if (is_believable(&stream->proofs, stream)) {
		sequence = &stream->proofs;
		survey->numbering = "flowsig";
	} else if (is_believable(&stream->rtp, stream)) {
		sequence = &stream->rtp;
		survey->numbering = "rtp";
	}
	if (sequence && sequence->lost) {
		sent += sequence->lost;
		survey->loss = (double)sequence->lost / (sequence->lost + sequence->came);
		survey->burst = (double)sequence->lost / sequence->bursts;
	}
	if (stream->latest > stream->earliest)
		survey->rate = (sent - 1.0) * NSEC_PER_SEC / (stream->latest - stream->earliest);
}

int flowsig_survey_read(struct flowsig_survey *survey, const char *path, struct flowsig_error *error)
{
	struct stream *streams = calloc(FLOWSIG_SURVEY_MAX_STREAMS, sizeof(*streams));
	struct stream *busiest = streams;
	struct flowsig_input input = {};
	struct flowsig_frame frame;
	int err, got = 0;

	*survey = (struct flowsig_survey){};
	if (!streams)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	err = flowsig_input_open(&input, path, error);
	while (!err && (got = flowsig_input_next(&input, &frame, error)) > 0 &&
	       frame.number <= FLOWSIG_SURVEY_MAX_FRAMES)
		survey->cut_short |= !take(streams, input.link_type, &frame);
	survey->cut_short |= got > 0;
	err = err ?: min_t(int, got, 0);
	for (size_t i = 0; i < FLOWSIG_SURVEY_MAX_STREAMS; i++)
		if (streams[i].packets > busiest->packets)
			busiest = &streams[i];
	if (!err && !busiest->packets)
		err = flowsig_error_set(error, -EINVAL, "%s has no multicast UDP", input.name);
	if (!err)
		sum_up(survey, busiest);
	flowsig_input_close(&input);
	free(streams);
	return err;
}
