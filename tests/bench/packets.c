// SPDX-License-Identifier: GPL-2.0
#include "contenders.h"

/* Over 300 MB, of which the payloads are a quarter. */
#define COLD_SETS 256

static struct packet sets[COLD_SETS][PACKETS];
static bool cold;

struct packet *packets = sets[0];
struct flowsig_scratch scratch;

static void fill(unsigned int count, size_t len)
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

/* A set that is cold was filled a whole turn through the others ago. */
void packets_fill(unsigned int count, size_t len)
{
	if (!cold) {
		fill(count, len);
		return;
	}
	fill(PACKETS, len);
	packets = packets == sets[COLD_SETS - 1] ? sets[0] : packets + PACKETS;
	need(packets->out.datagram.len == len);
}

void packets_set_cold(size_t len)
{
	cold = len;
	for (size_t i = 0; cold && i < COLD_SETS; i++) {
		packets = sets[i];
		fill(PACKETS, len);
	}
	packets = sets[0];
}

void packet_append_trailer(struct packet *packet, const u8 *proof, size_t len)
{
	size_t payload_len = packet->out.datagram.len;

	packet->surplus_len = flowsig_surplus_len(payload_len, len);
	need(packet->surplus_len <= MAX_SURPLUS);
	flowsig_surplus_write(packet->bytes + payload_len, payload_len, proof, len);
}
