// SPDX-License-Identifier: GPL-2.0
#include <sodium.h>
#include <stdlib.h>

#include "capture/file.h"
#include "capture/tunnel.h"
#include "host/udp.h"
#include "core/scheme/graph.h"
#include "plan/numbering.h"
#include "plan/survey.h"

#define RTP_HEAD_LEN	12
/* After the header, the count and the salt. */
#define TREE_INDEX_AT	(FLOWSIG_HEADER_LEN + 2 + FLOWSIG_SALT_LEN)
/* A payload that comes more often than this is the sender's own repeat, and no tap's copy. */
#define MAX_TAPS	4
#define MAX_LAG		(200 * NSEC_PER_MSEC)

enum { PROOFS, RTP, NUMBERINGS };

struct seen {
	u64 content;	/* a hash */
	u64 time;
	u32 frame;
	u16 stream;
	bool is_copy;
	bool has[NUMBERINGS];
	struct flowsig_numbered numbers[NUMBERINGS];
};

struct stream {
	struct flowsig_endpoints ends;
	bool ipv6;
	u64 packets;
	size_t size;
	u64 rare;	/* packets whose payloads are not such repeats */
	u64 copies;	/* among those */
};

struct notes {
	struct stream streams[FLOWSIG_SURVEY_MAX_STREAMS];
	size_t count;
	size_t room;	/* in these two */
	struct seen *seen;
	struct flowsig_numbered *numbers;
};

static int make_room(struct notes *notes, struct flowsig_error *error)
{
	size_t room = 2 * notes->room ?: 64;
	struct seen *seen;

	if (notes->count < notes->room)
		return 0;
	seen = reallocarray(notes->seen, room, sizeof(*seen));
	if (!seen)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	notes->seen = seen;
	free(notes->numbers);
	notes->numbers = calloc(room, sizeof(*notes->numbers));
	notes->room = room;
	return notes->numbers ? 0 : flowsig_error_set(error, -ENOMEM, "out of memory");
}

static void note_proof(struct seen *seen, const u8 *proof, size_t len)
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
	seen->has[PROOFS] = true;
	seen->numbers[PROOFS] = (struct flowsig_numbered){ header.stream, header.block + index, 0 };
}

/* Of a first fragment or a snapped frame, only @have bytes follow the UDP header. */
static void stream_note(struct stream *stream, struct seen *seen, const u8 *payload, size_t len,
			size_t have)
{
	static const u8 key[crypto_shorthash_KEYBYTES];
	const u8 *proof;
	int proof_len = 0;

	crypto_shorthash((u8 *)&seen->content, payload, have, key);
	if (have > len) {
		proof_len = flowsig_surplus_read(&proof, payload + len, have - len, len);
	} else if (have == len) {
		proof_len = flowsig_footer_read(&proof, payload, len);
		len -= proof_len ? proof_len + FLOWSIG_FOOTER_LEN : 0;
	}
	if (proof_len > 0)
		note_proof(seen, proof, proof_len);
	seen->has[RTP] = min_t(size_t, have, len) >= RTP_HEAD_LEN && payload[0] >> 6 == 2;
	if (seen->has[RTP])
		seen->numbers[RTP] = (struct flowsig_numbered){
			get_unaligned_be32(payload + 8), get_unaligned_be16(payload + 2), 0,
		};
	stream->size = max_t(size_t, stream->size, len);
	stream->packets++;
}

/* Takes the frame's innermost multicast. Returns false if the table is full. */
static bool take(struct notes *notes, struct flowsig_survey *survey,
		 const struct flowsig_frame *frame)
{
	struct flowsig_tunnels tunnels = { .frame = *frame };
	struct stream *stream = notes->streams;
	struct flowsig_udp udp = {}, inner;
	const u8 *payload;
	struct seen *seen;
	size_t end, len;

	while (flowsig_tunnels_next(&tunnels, &inner) != FLOWSIG_UDP_OTHER)
		udp = inner;
	survey->hidden[tunnels.hidden]++;
	if (!udp.frame.data || udp.offset || udp.damage == FLOWSIG_BAD_LENGTH)
		return true;
	frame = &udp.frame;
	end = min_t(size_t, udp.ip_end, frame->len);
	if (end < udp.body_at + FLOWSIG_UDP_HEAD_LEN)
		return true;
	len = get_unaligned_be16(frame->data + udp.body_at + 4);
	payload = frame->data + udp.body_at + FLOWSIG_UDP_HEAD_LEN;
	if (len < FLOWSIG_UDP_HEAD_LEN ||
	    flowsig_control_kind(payload, frame->data + end - payload))
		return true;

	while (stream->packets && memcmp(&stream->ends, &udp.datagram.ends, sizeof(stream->ends)))
		if (++stream == notes->streams + FLOWSIG_SURVEY_MAX_STREAMS)
			return false;
	stream->ends = udp.datagram.ends;
	stream->ipv6 = udp.ipv6;
	seen = &notes->seen[notes->count++];
	*seen = (struct seen){ .time = frame->time,
			       .frame = frame->number,
			       .stream = stream - notes->streams };
	stream_note(stream, seen, payload, len - FLOWSIG_UDP_HEAD_LEN, frame->data + end - payload);
	return true;
}

static int by_frame(const void *a, const void *b)
{
	return (int)((const struct seen *)a)->frame - (int)((const struct seen *)b)->frame;
}

static int by_content(const void *first, const void *second)
{
	const struct seen *a = first, *b = second;

	if (a->stream != b->stream)
		return a->stream - b->stream;
	return a->content == b->content ? by_frame(a, b) : a->content < b->content ? -1 : 1;
}

/* Of the @count packets that have one payload. The rare ones show how many taps there are. */
static void mark_alike(struct stream *stream, struct seen *seen, size_t count)
{
	u64 originals = stream->rare - stream->copies;
	u64 taps = originals ? (stream->rare + originals / 2) / originals : 1;

	for (size_t i = 1, original = 0; i < count; i++) {
		if (count > MAX_TAPS)
			seen[i].is_copy = i % taps;
		else
			seen[i].is_copy = flowsig_time_apart(seen[i].time, seen[original].time) <=
					  MAX_LAG;
		original = seen[i].is_copy ? original : i;
		stream->packets -= seen[i].is_copy;
		stream->copies += count <= MAX_TAPS && seen[i].is_copy;
	}
	stream->rare += count <= MAX_TAPS ? count : 0;
}

static void mark_copies(struct notes *notes)
{
	struct seen *seen = notes->seen;

	qsort(seen, notes->count, sizeof(*seen), by_content);
	for (int frequent = 0; frequent < 2; frequent++) {
		for (size_t first = 0, end = 0; first < notes->count; first = end) {
			while (end < notes->count && seen[end].stream == seen[first].stream &&
			       seen[end].content == seen[first].content)
				end++;
			if ((end - first > MAX_TAPS) == frequent)
				mark_alike(&notes->streams[seen[first].stream], seen + first,
					   end - first);
		}
	}
	qsort(seen, notes->count, sizeof(*seen), by_frame);
}

/* Other bytes can look like a number now and then, but do not keep counting. */
static bool believe(struct flowsig_numbering *numbering, struct notes *notes, size_t count,
		    int kind)
{
	size_t numbered = 0;

	for (size_t i = 0; i < count; i++)
		if (notes->seen[i].has[kind])
			notes->numbers[numbered++] = notes->seen[i].numbers[kind];
	*numbering =
		flowsig_numbering_of(notes->numbers, numbered, kind == RTP ? U16_MAX : U64_MAX);
	return numbering->advances && 2 * numbering->advances >= numbering->came &&
	       10 * numbered >= 9 * count && numbering->repeats <= 2 * MAX_TAPS * numbering->came;
}

static void sum_up(struct flowsig_survey *survey, struct notes *notes, const struct stream *stream)
{
	struct flowsig_numbering numbering;
	u64 earliest = U64_MAX, latest = 0;
	size_t count = 0;

	for (const struct seen *seen = notes->seen; seen < notes->seen + notes->count; seen++) {
		if (seen->is_copy || &notes->streams[seen->stream] != stream)
			continue;
		earliest = min_t(u64, earliest, seen->time);
		latest = max_t(u64, latest, seen->time);
		notes->seen[count++] = *seen;
	}
	if (believe(&numbering, notes, count, PROOFS))
		survey->numbering = "flowsig";
	else if (believe(&numbering, notes, count, RTP))
		survey->numbering = "rtp";
	else
		numbering = (struct flowsig_numbering){ .came = count };
	survey->ends = stream->ends;
	survey->ipv6 = stream->ipv6;
	survey->packets = numbering.came;
	survey->size = stream->size;
	survey->loss = (double)numbering.lost / (numbering.lost + numbering.came);
	survey->burst = numbering.lost ? (double)numbering.lost / numbering.bursts : 1;
	if (latest > earliest)
		survey->rate = (numbering.came + numbering.lost - 1.0) * NSEC_PER_SEC /
			       (latest - earliest);
}

int flowsig_survey_read(struct flowsig_survey *survey, const char *const *paths, size_t count,
			struct flowsig_error *error)
{
	struct notes *notes = calloc(1, sizeof(*notes));
	struct flowsig_input input = {};
	struct flowsig_frame frame;
	struct stream *busiest;
	int err, got = 0;

	*survey = (struct flowsig_survey){};
	if (!notes)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	err = flowsig_input_open(&input, paths, count, error) ?: make_room(notes, error);
	while (!err && (got = flowsig_input_read(&input, &frame, 1, error)) > 0 &&
	       frame.number <= FLOWSIG_SURVEY_MAX_FRAMES) {
		survey->cut_short |= !take(notes, survey, &frame);
		err = make_room(notes, error);
	}
	survey->cut_short |= got > 0;
	err = err ?: min_t(int, got, 0);
	if (!err)
		mark_copies(notes);
	busiest = notes->streams;
	for (size_t i = 0; i < FLOWSIG_SURVEY_MAX_STREAMS; i++)
		if (notes->streams[i].packets > busiest->packets)
			busiest = &notes->streams[i];
	if (!err && !busiest->packets)
		err = flowsig_error_set(error, -EINVAL, "%s has no multicast UDP", input.name);
	if (!err)
		sum_up(survey, notes, busiest);
	flowsig_input_close(&input);
	free(notes->numbers);
	free(notes->seen);
	free(notes);
	return err;
}
