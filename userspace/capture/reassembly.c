// SPDX-License-Identifier: GPL-2.0
/*
 * Fragments may repeat or overlap, as they do when one packet is captured at two
 * interfaces, so long as they agree. One that disagrees starts a new datagram,
 * which takes the blame if the old one never showed its port.
 */
#include <netinet/ip.h>
#include <stdlib.h>

#include "capture/link.h"
#include "capture/reassembly.h"

#define UNIT 8

void flowsig_reassembly_init(struct flowsig_reassembly *reassembly)
{
	TAILQ_INIT(&reassembly->partials);
	reassembly->count = 0;
}

static void partial_free(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial)
{
	TAILQ_REMOVE(&reassembly->partials, partial, link);
	reassembly->count--;
	free((void *)partial->first.frame.data);
	free(partial);
}

void flowsig_reassembly_give_up(struct flowsig_reassembly *reassembly,
				struct flowsig_partial *partial)
{
	reassembly->given_up(reassembly, partial);
	partial_free(reassembly, partial);
}

void flowsig_reassembly_flush(struct flowsig_reassembly *reassembly)
{
	while (reassembly->count)
		flowsig_reassembly_give_up(reassembly, TAILQ_FIRST(&reassembly->partials));
}

static size_t end_of(const struct flowsig_udp *fragment)
{
	return fragment->offset + fragment->ip_end - fragment->body_at;
}

static bool has_unit(const struct flowsig_partial *partial, size_t at)
{
	return partial->has[at / UNIT / 8] & BIT(at / UNIT % 8);
}

static bool is_well_formed(const struct flowsig_udp *fragment)
{
	size_t end = end_of(fragment);

	return end > fragment->offset && end <= U16_MAX && !(fragment->more && end % UNIT);
}

static bool agrees(const struct flowsig_partial *partial, const struct flowsig_udp *fragment)
{
	const u8 *data = fragment->frame.data + fragment->body_at;
	size_t end = end_of(fragment);

	if (!is_well_formed(fragment) || (partial->total && end > partial->total) ||
	    (!fragment->more && end < partial->reach))
		return false;
	for (size_t at = fragment->offset; at < end; at += UNIT, data += UNIT)
		if (has_unit(partial, at) &&
		    memcmp(partial->data + at, data, min_t(size_t, UNIT, end - at)))
			return false;
	return true;
}

/* The datagram with the fragment's id, if any. Its source's others are one fragment older. */
static struct flowsig_partial *namesake(struct flowsig_reassembly *reassembly,
					const struct flowsig_udp *fragment)
{
	const struct flowsig_endpoints *ends = &fragment->datagram.ends;
	struct flowsig_partial *partial, *found = NULL;

	TAILQ_FOREACH(partial, &reassembly->partials, link) {
		if (memcmp(partial->addresses, ends->source, sizeof(ends->source)))
			continue;
		if (partial->id == fragment->id &&
		    !memcmp(partial->addresses, ends, sizeof(partial->addresses)))
			found = partial;
		else if (!fragment->ipv6 && partial->distance <= FLOWSIG_REASSEMBLY_DISTANCE)
			partial->distance++;
	}
	return found;
}

struct flowsig_partial *flowsig_reassembly_find(struct flowsig_reassembly *reassembly,
						const struct flowsig_udp *fragment)
{
	const struct flowsig_endpoints *ends = &fragment->datagram.ends;
	struct flowsig_partial *partial = namesake(reassembly, fragment);
	bool blamed = false;

	if (partial && partial->distance <= FLOWSIG_REASSEMBLY_DISTANCE &&
	    flowsig_time_apart(fragment->frame.time, partial->since) <= FLOWSIG_REASSEMBLY_TIME) {
		partial->distance = 0;
		if (agrees(partial, fragment))
			return partial;
		partial->conflicts = true;
		blamed = !partial->first.frame.data;
	}
	if (partial)
		flowsig_reassembly_give_up(reassembly, partial);
	if (reassembly->count == FLOWSIG_MAX_REASSEMBLIES)
		flowsig_reassembly_give_up(reassembly, TAILQ_FIRST(&reassembly->partials));

	partial = malloc(sizeof(*partial));
	if (!partial)
		return NULL;
	memset(partial, 0, offsetof(struct flowsig_partial, data));
	memcpy(partial->addresses, ends, sizeof(partial->addresses));
	partial->id = fragment->id;
	partial->conflicts = blamed;
	partial->since = fragment->frame.time;
	TAILQ_INSERT_TAIL(&reassembly->partials, partial, link);
	reassembly->count++;
	return partial;
}

/* The whole datagram has the first fragment's headers, and the number and time of @last. */
static bool join(struct flowsig_reassembly *reassembly, const struct flowsig_partial *partial,
		 const struct flowsig_frame *last, struct flowsig_udp *whole)
{
	const struct flowsig_udp *first = &partial->first;
	u8 *bytes = reassembly->whole, *ip = bytes + first->ip_at;
	size_t len = first->headers_end + partial->total;
	struct flowsig_frame frame = {
		last->number, last->time, bytes, len, len, first->frame.link_type, last->interface,
	};

	if (len - first->ip_at - (first->ipv6 ? FLOWSIG_IPV6_HEAD_LEN : 0) > U16_MAX ||
	    len > FLOWSIG_MAX_FRAME)
		return false;
	memcpy(mempcpy(bytes, first->frame.data, first->headers_end), partial->data,
	       partial->total);
	if (first->ipv6)
		bytes[first->protocol_at] = first->frame.data[first->headers_end];
	else
		put_unaligned_be16(get_unaligned_be16(ip + 6) & IP_DF, ip + 6);
	flowsig_ip_finish(ip, len - first->ip_at);
	if (flowsig_link_parse(whole, &frame) != FLOWSIG_UDP_DATAGRAM)
		return false;
	whole->reassembled = true;
	whole->id = partial->id;
	return true;
}

int flowsig_reassembly_add(struct flowsig_reassembly *reassembly, struct flowsig_partial *partial,
			   const struct flowsig_udp *fragment)
{
	size_t end = end_of(fragment);
	struct flowsig_udp whole;

	if (!fragment->offset && !partial->first.frame.data) {
		u8 *bytes = malloc(fragment->frame.len);

		if (!bytes)
			return -ENOMEM;
		flowsig_udp_copy(&partial->first, bytes, fragment);
	}
	if (!is_well_formed(fragment)) {
		partial->conflicts = true;
		flowsig_reassembly_give_up(reassembly, partial);
		return 0;
	}

	memcpy(partial->data + fragment->offset, fragment->frame.data + fragment->body_at,
	       end - fragment->offset);
	for (size_t at = fragment->offset; at < end; at += UNIT) {
		partial->units += !has_unit(partial, at);
		partial->has[at / UNIT / 8] |= BIT(at / UNIT % 8);
	}
	partial->reach = max_t(size_t, partial->reach, end);
	if (!fragment->more)
		partial->total = end;
	if (!partial->total || partial->units != DIV_ROUND_UP(partial->total, UNIT))
		return 0;

	if (!partial->conflicts && join(reassembly, partial, &fragment->frame, &whole))
		reassembly->completed(reassembly, partial, &whole);
	else
		reassembly->given_up(reassembly, partial);
	partial_free(reassembly, partial);
	return 0;
}
