// SPDX-License-Identifier: GPL-2.0
/* A capture file. Every frame that is read lies whole in memory, and can be looked inside. */
#include <pcap/dlt.h>
#include <sys/mman.h>
#include <unistd.h>

#include "capture/file.h"
#include "capture/tunnel.h"
#include "target.h"

#define MAX_READS 100

static void frame_check(const struct flowsig_frame *frame)
{
	static u8 converted[FLOWSIG_BUILD_ROOM];
	struct flowsig_tunnels tunnels = { .frame = *frame };
	u8 *bytes = exact_copy(frame->data, frame->len);
	struct flowsig_udp udp;

	require(frame->len <= frame->wire_len && frame->len <= FLOWSIG_MAX_FRAME);
	tunnels.frame.data = bytes;
	while (flowsig_tunnels_next(&tunnels, &udp) != FLOWSIG_UDP_OTHER) {
		struct flowsig_frame other = udp.frame;
		struct flowsig_udp same;

		require(tunnels.depth <= FLOWSIG_MAX_TUNNELS);
		require(flowsig_link_convert(&other, DLT_EN10MB, converted));
		require(flowsig_link_parse(&same, &other) != FLOWSIG_UDP_OTHER);
		require(!memcmp(&same.datagram.ends, &udp.datagram.ends,
				sizeof(udp.datagram.ends)));
	}
	free(bytes);
}

void target_run(const u8 *bytes, size_t len)
{
	int fd = memfd_create("capture", 0), got;
	static struct flowsig_input input;
	struct flowsig_frame frames[4];
	struct flowsig_error error;
	char path[32];

	require(write(fd, bytes, len) == (ssize_t)len);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	got = !flowsig_input_open(&input, &(const char *){ path }, 1, &error);
	for (int reads = 0; got > 0 && reads < MAX_READS; reads++) {
		got = flowsig_input_read(&input, frames, ARRAY_SIZE(frames), &error);
		for (int i = 0; i < got; i++)
			frame_check(&frames[i]);
	}
	flowsig_input_close(&input);
	close(fd);
}

void target_init(void)
{
	/* In the host's byte order, each with one IPv4 packet to a group. */
	const u32 ip[] = { htobe32(0x4500001c), 0, htobe32(17 << 16), 0,
			   htobe32(0xef010101), 1, htobe32(8 << 16) };
	u32 pcap[17] = { 0xa1b2c3d4, 0x40002, 0, 0, 65535, 101, 1, 2, 28, 28 };
	u32 pcapng[33] = {
		0x0a0d0d0a, 28, 0x1a2b3c4d, 1, ~0U, ~0U, 28,
		1, 44, 101, 0, 0x10009, 9, 0x8000e, 5, 0, 0, 44,
		6, 60, 0, 0, 7, 28, 28, [32] = 60,
	};

	memcpy(pcap + 10, ip, sizeof(ip));
	memcpy(pcapng + 25, ip, sizeof(ip));
	target_seed((u8 *)pcap, sizeof(pcap));
	target_seed((u8 *)pcapng, sizeof(pcapng));
}
