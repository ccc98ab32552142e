// SPDX-License-Identifier: GPL-2.0
#include "capture/result.h"
#include "core/scheme/manifest.h"

/* Of the recent packets with one payload, as many as are compared with a packet. */
#define MAX_REPEATS 256

static const char *const verdict_reasons[FLOWSIG_COUNTER_COUNT] = {
	[FLOWSIG_UNSIGNED] = "has no proof, and no manifest in the capture lists it",
	[FLOWSIG_MALFORMED] = "has a proof that is damaged or does not parse",
	[FLOWSIG_FORGED] = "does not match its proof",
	[FLOWSIG_REPLAYED] = "is genuine, but was seen before or is far out of order",
	[FLOWSIG_STALE] = "is dated outside its session, or more than --max-age from its capture time",
	[FLOWSIG_UNKNOWN_SESSION] = "is from a session that the capture does not announce in time",
	[FLOWSIG_UNVERIFIABLE] = "found no room among the capture's streams",
};

/* A stream's packets have marks in a row, so they do not push each other out early. */
static u64 mark_of(const struct flowsig_rx_packet *packet)
{
	const struct flowsig_result *result = &packet->result;
	u64 stream = get_unaligned_be64(result->header.session) + result->header.stream;

	if (result->listed)
		return get_unaligned_be64(result->digest);
	for (size_t i = 0; i < sizeof(packet->datagram.ends.group); i += 8)
		stream = (stream ^ get_unaligned_be64(packet->datagram.ends.group + i)) *
			 0x9e3779b97f4a7c15;
	return (stream >> 16) + result->sequence;
}

static void add_recent(struct flowsig_reasons *reasons, const struct flowsig_rx_packet *packet)
{
	struct flowsig_recent_packet recent = {
		.mark = mark_of(packet),
		.time = packet->arrival.wall,
		.sequence = packet->result.sequence,
		.ifindex = packet->ifindex,
	};

	memcpy(recent.digest, packet->result.digest, sizeof(recent.digest));
	reasons->err = reasons->err ?: flowsig_recent_add(&reasons->recent, &recent);
}

/*
 * Whether a genuine packet with this @mark came at about the same time. A @digest must be
 * its too. One that has itself verified is a copy only of its number on another interface.
 */
static bool has_original(const struct flowsig_reasons *reasons,
			 const struct flowsig_rx_packet *packet, u64 mark, const u8 *digest)
{
	const struct flowsig_recent_packet *recent = NULL;

	for (int i = 0;
	     i < MAX_REPEATS && (recent = flowsig_recent_find(&reasons->recent, mark, recent)); i++)
		if (flowsig_time_apart(recent->time, packet->arrival.wall) <=
			    FLOWSIG_TWICE_WITHIN &&
		    (!digest || !memcmp(recent->digest, digest, sizeof(recent->digest))) &&
		    (packet->result.verdict != FLOWSIG_VERIFIED ||
		     (recent->ifindex != packet->ifindex &&
		      recent->sequence == packet->result.sequence)))
			return true;
	return false;
}

bool flowsig_result_is_copy(const struct flowsig_reasons *reasons,
			    const struct flowsig_rx_packet *packet)
{
	const struct flowsig_result *result = &packet->result;
	const struct flowsig_wait *wait = &packet->wait;

	if (result->verdict == FLOWSIG_REPLAYED && result->twin_arrived)
		return flowsig_time_apart(result->twin_arrived, packet->arrival.monotonic) <=
		       FLOWSIG_TWICE_WITHIN;
	if (result->verdict == FLOWSIG_REPLAYED ||
	    (result->verdict == FLOWSIG_VERIFIED && reasons->several_interfaces))
		return has_original(reasons, packet, mark_of(packet), NULL);
	/* The manifest of its original may have left the cache. */
	for (unsigned int form = 0; result->verdict == FLOWSIG_UNSIGNED && form < FLOWSIG_FORMS;
	     form++)
		if ((wait->hashed & BIT(form)) &&
		    has_original(reasons, packet, get_unaligned_be64(wait->digest[form]),
				 wait->digest[form]))
			return true;
	return false;
}

/* Nothing shows such a packet to be genuine or altered. This says what else is known. */
static const char *why_unproven(const struct flowsig_reasons *reasons,
				const struct flowsig_rx_packet *packet)
{
	const struct flowsig_header *header = &packet->result.header;
	struct flowsig_stream_key key = flowsig_stream_key_of(packet, header);
	const struct flowsig_rx_stream *stream;

	stream = flowsig_host_stream_get(&reasons->host->env, &key, false);
	if (stream && flowsig_cache_find(&stream->receiver.cache, header->block))
		return "is in a signed block, but each packet with its digest is missing or unverified";
	if (reasons->ended && (!stream || stream->receiver.covered <= header->block))
		return "has no signature by the end of the capture, which may have been cut in mid-block";
	if (stream && header->block < stream->first_block)
		return "precedes every signed block; the capture may have begun in mid-block";
	return header->kind == FLOWSIG_KIND_SAIDA ?
	       "is in a block with too many shares missing or altered" :
	       "is in a block whose seal is missing or altered";
}

/* For a packet of SAIDA or a graph whose number is used, and whose block has left the cache. */
static void explain_repeat(struct flowsig_capture_result *out,
			   const struct flowsig_reasons *reasons,
			   const struct flowsig_rx_packet *packet)
{
	const struct flowsig_recent_packet *recent =
		flowsig_recent_find(&reasons->recent, mark_of(packet), NULL);

	if (!recent && packet->wait.looks) {
		out->verdict = FLOWSIG_UNVERIFIABLE;
		out->reason = why_unproven(reasons, packet);
	} else if (!recent) {
		out->reason = "has a number that is used or long past, and may be genuine or altered";
	} else if (memcmp(recent->digest, packet->result.digest, sizeof(recent->digest))) {
		out->verdict = FLOWSIG_FORGED;
		out->reason = "differs from the genuine packet with its number";
		out->captured_twice = false;
	}
}

struct flowsig_capture_result flowsig_result_explain(struct flowsig_reasons *reasons,
						     const struct flowsig_rx_packet *packet)
{
	const struct flowsig_result *result = &packet->result;
	struct flowsig_capture_result out = {
		.verdict = result->verdict,
		.reason = flowsig_refusal_reason(result->refusal) ?:
			  verdict_reasons[result->verdict],
		.claims_proof = result->has_proof,
		.captured_twice = flowsig_result_is_copy(reasons, packet),
		.packet = packet,
	};
	struct flowsig_path path;

	if (out.verdict == FLOWSIG_VERIFIED) {
		const struct flowsig_recent_packet *recent = NULL;

		for (int i = 0; result->listed && !out.repeats && i < MAX_REPEATS &&
		     (recent = flowsig_recent_find(&reasons->recent, mark_of(packet), recent)); i++)
			out.repeats = recent->ifindex == packet->ifindex;
		add_recent(reasons, packet);
	}
	if (out.captured_twice && out.verdict != FLOWSIG_REPLAYED) {
		out.verdict = FLOWSIG_REPLAYED;
	} else if (out.verdict == FLOWSIG_VERIFIED) {
		out.session = flowsig_session_table_find(reasons->sessions, result->header.session);
	} else if (out.verdict == FLOWSIG_UNSIGNED) {
		path = flowsig_path_of(packet, get_unaligned_be16(packet->datagram.ends.port),
				       false);
		if (flowsig_map_find(&reasons->unknown_paths, &path)) {
			out.claims_proof = true;
			out.reason = "has no proof, and what may be its manifest is of an unknown kind or version";
		}
	} else if (result->bad_shares) {
		if (!result->refusal &&
		    (out.verdict == FLOWSIG_FORGED || out.verdict == FLOWSIG_MALFORMED))
			out.reason = "carries shares that decode to nothing that its session signed";
	} else if (result->twin_arrived) {
		out.reason = "is a copy of a packet that was waiting for its proof";
	} else if (packet->wait.for_proof) {
		out.reason = why_unproven(reasons, packet);
	} else if (out.verdict == FLOWSIG_REPLAYED && result->unproven) {
		explain_repeat(&out, reasons, packet);
	}
	return out;
}

struct flowsig_capture_result flowsig_result_of_unsigned(void)
{
	return (struct flowsig_capture_result){
		.verdict = FLOWSIG_UNSIGNED, .reason = verdict_reasons[FLOWSIG_UNSIGNED],
	};
}

struct flowsig_capture_result flowsig_result_of_damage(enum flowsig_damage damage)
{
	struct flowsig_capture_result out = { .verdict = FLOWSIG_MALFORMED };

	if (damage == FLOWSIG_SNAPPED) {
		out.verdict = FLOWSIG_UNVERIFIABLE;
		out.reason = "was cut short by the capture's snap length";
	} else {
		out.reason = damage == FLOWSIG_BAD_FRAGMENTS ?
			     "starts fragments that contradict each other" :
			     "has IP and UDP lengths that do not agree";
	}
	return out;
}

void flowsig_reasons_note_unknown(struct flowsig_reasons *reasons,
				  const struct flowsig_rx_packet *packet)
{
	const struct flowsig_datagram *message = &packet->datagram;
	struct flowsig_path path;
	size_t count;
	u16 port;

	if (!flowsig_manifest_port(&port, message->payload, message->len))
		return;
	count = get_unaligned_be16(message->payload + FLOWSIG_MAGIC_LEN + FLOWSIG_HEADER_LEN);
	if (!count ||
	    count * FLOWSIG_NODE_LEN > message->len - FLOWSIG_MAGIC_LEN - FLOWSIG_HEADER_LEN)
		return;
	path = flowsig_path_of(packet, port, false);
	flowsig_map_get(&reasons->unknown_paths, &path);
}
