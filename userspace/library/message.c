// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <stdlib.h>

#include "library/message.h"

#define MAX_PAYLOAD (U16_MAX - FLOWSIG_UDP_HEAD_LEN)

struct flowsig_buffer {
	struct flowsig_buffer *next;
	max_align_t bytes[];
};

static const struct {
	const char *name;
	enum flowsig_counter counter;
} verdicts[] = {
	[FLOWSIG_IS_SIGNED] = { "signed", FLOWSIG_SIGNED },
	[FLOWSIG_IS_DROPPED] = { "dropped", FLOWSIG_DROPPED },
	[FLOWSIG_IS_VERIFIED] = { "verified", FLOWSIG_VERIFIED },
	[FLOWSIG_IS_UNSIGNED] = { "unsigned", FLOWSIG_UNSIGNED },
	[FLOWSIG_IS_MALFORMED] = { "malformed", FLOWSIG_MALFORMED },
	[FLOWSIG_IS_FORGED] = { "forged", FLOWSIG_FORGED },
	[FLOWSIG_IS_REPLAYED] = { "replayed", FLOWSIG_REPLAYED },
	[FLOWSIG_IS_STALE] = { "stale", FLOWSIG_STALE },
	[FLOWSIG_IS_UNKNOWN_SESSION] = { "unknown_session", FLOWSIG_UNKNOWN_SESSION },
	[FLOWSIG_IS_UNVERIFIABLE] = { "unverifiable", FLOWSIG_UNVERIFIABLE },
	[FLOWSIG_IS_UNSIGNED_FROM] = { "unsigned_from", FLOWSIG_UNSIGNED_FROM },
	[FLOWSIG_IS_PENDING] = { "pending", FLOWSIG_PENDING },
	[FLOWSIG_IS_OTHER] = { .name = "other" },
	[FLOWSIG_IS_CONTROL] = { .name = "control" },
	[FLOWSIG_IS_TIME] = { .name = "time" },
};

const char *flowsig_verdict_name(uint32_t verdict)
{
	return verdict && verdict < ARRAY_SIZE(verdicts) ? verdicts[verdict].name : "unknown";
}

u16 flowsig_verdict_of(enum flowsig_counter counter)
{
	u16 verdict = FLOWSIG_IS_SIGNED;

	while (verdict < FLOWSIG_IS_PENDING && verdicts[verdict].counter != counter)
		verdict++;
	return verdict;
}

int flowsig_messages_check(const struct flowsig_message *in, size_t count)
{
	const u32 known = FLOWSIG_SEND | FLOWSIG_DELIVER | FLOWSIG_WRAP | FLOWSIG_WHOLE;
	static const u8 zeros[sizeof(in->reserved)];

	if (count > FLOWSIG_MAX_BATCH)
		return -E2BIG;
	for (size_t i = 0; i < count; i++)
		if ((in[i].flags & ~known) || memcmp(in[i].reserved, zeros, sizeof(zeros)))
			return -EINVAL;
	return 0;
}

static enum flowsig_udp_kind packet_parse(struct flowsig_udp *udp, const struct flowsig_message *in)
{
	const struct flowsig_frame frame = {
		.data = in->packet, .len = in->packet_len, .wire_len = in->packet_len,
	};
	enum flowsig_udp_kind kind = flowsig_udp_parse(udp, &frame, 0);

	/* An IPv6 packet must not pass for one of IPv4. */
	if (kind == FLOWSIG_UDP_OTHER ||
	    (udp->ipv6 && flowsig_addr_is_ipv4(udp->datagram.ends.group)))
		return FLOWSIG_UDP_OTHER;
	/* What follows is the link's padding. A damaged packet is never copied. */
	if (!udp->damage)
		udp->frame.len = udp->ip_end;
	return udp->offset || udp->more ? FLOWSIG_UDP_FRAGMENT : kind;
}

enum flowsig_udp_kind flowsig_message_parse(struct flowsig_udp *udp,
					    const struct flowsig_message *in)
{
	struct flowsig_endpoints *ends = &udp->datagram.ends;

	if (in->packet)
		return packet_parse(udp, in);
	*udp = (struct flowsig_udp){ .ipv6 = !flowsig_addr_is_ipv4(in->destination.ip) };
	memcpy(ends->source, in->source.ip, sizeof(ends->source));
	memcpy(ends->group, in->destination.ip, sizeof(ends->group));
	put_unaligned_be16(in->source.port, ends->source_port);
	put_unaligned_be16(in->destination.port, ends->port);
	if (in->payload_len > MAX_PAYLOAD || (in->payload_len && !in->payload)) {
		udp->damage = FLOWSIG_BAD_LENGTH;
		return FLOWSIG_UDP_DATAGRAM;
	}
	udp->frame.data = in->payload ?: (const u8 *)"";
	udp->frame.len = in->payload_len;
	udp->datagram.payload = udp->frame.data;
	udp->datagram.len = udp->frame.len;
	return FLOWSIG_UDP_DATAGRAM;
}

void flowsig_message_set_datagram(struct flowsig_message *message,
				  const struct flowsig_datagram *datagram)
{
	const struct flowsig_endpoints *ends = &datagram->ends;

	message->payload = datagram->payload;
	message->payload_len = datagram->len;
	memcpy(message->source.ip, ends->source, sizeof(ends->source));
	memcpy(message->destination.ip, ends->group, sizeof(ends->group));
	message->source.port = get_unaligned_be16(ends->source_port);
	message->destination.port = get_unaligned_be16(ends->port);
}

static int output_grow(struct flowsig_output *output)
{
	size_t room = 2 * (output->room ?: FLOWSIG_MAX_BATCH);
	struct flowsig_message *at = reallocarray(output->at, room, sizeof(*at));

	if (!at)
		return -ENOMEM;
	output->at = at;
	output->room = room;
	return 0;
}

int flowsig_output_init(struct flowsig_output *output)
{
	return output_grow(output);
}

void flowsig_output_uninit(struct flowsig_output *output)
{
	flowsig_output_clear(output);
	free(output->at);
}

void flowsig_output_clear(struct flowsig_output *output)
{
	while (output->lent) {
		struct flowsig_buffer *buffer = output->lent;

		output->lent = buffer->next;
		output->buffers--;
		free(buffer);
	}
	output->count = 0;
}

void *flowsig_output_alloc(struct flowsig_output *output, size_t size)
{
	struct flowsig_buffer *buffer;

	if (FLOWSIG_MAX_BATCH + output->buffers == output->room && output_grow(output))
		return NULL;
	buffer = malloc(sizeof(*buffer) + size);
	if (!buffer)
		return NULL;
	output->buffers++;
	/* cppcheck-suppress memleak */
	return buffer->bytes;
}

void flowsig_output_lend(struct flowsig_output *output, void *bytes)
{
	struct flowsig_buffer *buffer = container_of(bytes, struct flowsig_buffer, bytes);

	buffer->next = output->lent;
	output->lent = buffer;
}

struct flowsig_message *flowsig_output_echo(struct flowsig_output *output,
					    const struct flowsig_message *in,
					    const struct flowsig_udp *udp, u16 verdict, u32 flags)
{
	struct flowsig_message *message = flowsig_output_add(output, verdict, flags);

	message->packet = in->packet;
	message->packet_len = in->packet_len;
	message->interface = in->interface;
	message->tag = in->tag;
	if (udp)
		flowsig_message_set_datagram(message, &udp->datagram);
	return message;
}

bool flowsig_output_time(struct flowsig_output *output, const struct flowsig_datagram *datagram,
			 u32 interface)
{
	u8 *copy = flowsig_output_alloc(output, datagram->len);
	struct flowsig_message *message;

	if (!copy)
		return false;
	flowsig_output_lend(output, copy);
	message = flowsig_output_add(output, FLOWSIG_IS_TIME, FLOWSIG_SEND);
	flowsig_message_set_datagram(message, datagram);
	message->payload = memcpy(copy, datagram->payload, datagram->len);
	message->interface = interface;
	return true;
}

const char *flowsig_counters_get(const struct flowsig_counters *counters,
				 const struct flowsig_flow *flow, size_t index, u64 *value)
{
	/* Only the module sees what these count. */
	const u32 absent = BIT(FLOWSIG_PORT_GUARD) | BIT(FLOWSIG_FRAGMENTED) |
			   BIT(FLOWSIG_UNPROTECTED);
	u32 net = BIT(FLOWSIG_NET_STREAM_LIMIT) | BIT(FLOWSIG_NET_QUEUE_LIMIT);

	if (flow->direction == FLOWSIG_SIGN)
		net |= BIT(FLOWSIG_NET_CONTROL_SENT);
	else
		net |= BIT(FLOWSIG_NET_CONTROL_RECEIVED) | BIT(FLOWSIG_NET_CONTROL_REFUSED) |
		       BIT(FLOWSIG_NET_ANNOUNCEMENTS) | BIT(FLOWSIG_NET_ANNOUNCEMENTS_MISSED) |
		       BIT(FLOWSIG_NET_FRAGMENTS_REFUSED);
	for (int i = 0; i < FLOWSIG_COUNTER_COUNT; i++) {
		if (flowsig_counter_name(flow, i) && !(absent & BIT(i)) && !index--) {
			*value = counters->flow[i];
			return flowsig_counter_name(flow, i);
		}
	}
	for (int i = 0; i < FLOWSIG_NET_COUNTER_COUNT; i++) {
		if ((net & BIT(i)) && !index--) {
			*value = counters->net[i];
			return flowsig_net_counter_name(i);
		}
	}
	return NULL;
}
