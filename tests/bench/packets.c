// SPDX-License-Identifier: GPL-2.0
#include "contenders.h"

struct packet packets[PACKETS];
struct flowsig_scratch scratch;

void packets_fill(unsigned int count, size_t len)
{
	static u8 noise[MAX_PAYLOAD];
	static u64 serial;

	need(count <= PACKETS && len >= sizeof(serial) && len <= MAX_PAYLOAD);
	if (!serial)
		flowsig_random(noise, sizeof(noise));
	for (struct packet *packet = packets; packet < packets + count; packet++) {
		memcpy(packet->bytes, noise, len);
		put_unaligned_be64(++serial, packet->bytes);
		packet->out.datagram.payload = packet->bytes;
		packet->out.datagram.len = len;
	}
}

void packet_append_trailer(struct packet *packet, const u8 *proof, size_t len)
{
	size_t payload_len = packet->out.datagram.len;

	packet->surplus_len = flowsig_surplus_len(payload_len, len);
	need(packet->surplus_len <= MAX_SURPLUS);
	flowsig_surplus_write(packet->bytes + payload_len, payload_len, proof, len);
}
