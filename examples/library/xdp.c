// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Verifies a stream that it takes from one queue of an interface with AF_XDP, past the kernel's
 * stack, and prints its payloads. A packet that verifies on arrival is read where the driver put
 *it.
 *
 *	cc xdp.c $(pkg-config --cflags --libs flowsig libxdp libbpf) -o xdp
 *	./xdp eth1 0 fsig1... 239.1.1.1:5004
 *
 * It takes ALL traffic of that queue, so give it a link of its own, or steer the group's two ports
 * there with ethtool -N. Something else must join the group. It sends nothing, so TV-HORS needs
 * 'clock = system'. libxdp's default program attaches until the socket is closed.
 */
#include <err.h>
#include <flowsig.h>
#include <linux/if_ether.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <xdp/xsk.h>

#define FRAMES		XSK_RING_PROD__DEFAULT_NUM_DESCS
#define FRAME_SIZE	XSK_UMEM__DEFAULT_FRAME_SIZE
#define BATCH		64

static struct xsk_ring_cons rx, completed;
static volatile sig_atomic_t stopping;
static struct xsk_ring_prod fill;
static struct xsk_umem *umem;
static void *frames;

static void on_signal(int number)
{
	stopping = number;
}

/* The ring has a place for every frame, so there is always room. */
static void frame_give(uint64_t address)
{
	uint32_t at;

	if (!xsk_ring_prod__reserve(&fill, 1, &at))
		errx(1, "the fill ring is full");
	*xsk_ring_prod__fill_addr(&fill, at) = address - address % FRAME_SIZE;
	xsk_ring_prod__submit(&fill, 1);
}

static struct xsk_socket *socket_open(const char *interface, int queue)
{
	const size_t size = (size_t)FRAMES * FRAME_SIZE;
	struct xsk_socket *xsk;

	frames = aligned_alloc(getpagesize(), size);
	if (!frames || xsk_umem__create(&umem, frames, size, &fill, &completed, NULL) ||
	    xsk_socket__create(&xsk, interface, queue, umem, &rx, NULL, NULL))
		errx(2, "cannot open an AF_XDP socket");
	for (size_t at = 0; at < size; at += FRAME_SIZE)
		frame_give(at);
	return xsk;
}

static void verify_batch(struct flowsig_verifier *verifier)
{
	struct flowsig_message in[BATCH] = {};
	const struct flowsig_message *out;
	struct flowsig_clocks now;
	uint32_t first, taken;
	int count = 0;

	taken = xsk_ring_cons__peek(&rx, BATCH, &first);
	for (uint32_t i = 0; i < taken; i++) {
		const struct xdp_desc *frame = xsk_ring_cons__rx_desc(&rx, first + i);
		const uint8_t *bytes = (const uint8_t *)xsk_umem__get_data(frames, frame->addr);
		int type = frame->len > ETH_HLEN ? bytes[12] << 8 | bytes[13] : 0;

		if (type != ETH_P_IP && type != ETH_P_IPV6)
			continue;
		in[count].packet = bytes + ETH_HLEN;
		in[count++].packet_len = frame->len - ETH_HLEN;
	}

	flowsig_clocks_read(&now);
	for (count = flowsig_verifier_run(verifier, in, count, &now, &out); count > 0;
	     count--, out++)
		if (out->flags & FLOWSIG_DELIVER)
			fwrite(out->payload, 1, out->payload_len, stdout);
	fflush(stdout);

	/* The library has copied whatever it still holds. */
	for (uint32_t i = 0; i < taken; i++)
		frame_give(xsk_ring_cons__rx_desc(&rx, first + i)->addr);
	xsk_ring_cons__release(&rx, taken);
}

int main(int argc, char **argv)
{
	struct flowsig_verifier *verifier;
	struct flowsig_options *options;
	char error[FLOWSIG_ERROR_SIZE];
	struct flowsig_clocks now;
	struct pollfd ready = {};
	struct xsk_socket *xsk;
	const char *name;
	uint64_t value;

	if (argc != 5)
		errx(2, "usage: xdp INTERFACE QUEUE KEY GROUP:PORT");

	const char *const keys[] = { "trust", argv[3], "group", argv[4], NULL };

	flowsig_clocks_read(&now);
	if (flowsig_options_build(&options, "verify", keys, error) ||
	    flowsig_verifier_new(&verifier, options, &now, error))
		errx(2, "%s", error);
	flowsig_options_free(options);

	signal(SIGINT, on_signal);
	signal(SIGTERM, on_signal);
	xsk = socket_open(argv[1], atoi(argv[2]));
	ready.fd = xsk_socket__fd(xsk);
	ready.events = POLLIN;
	/* Running every millisecond meets the verifier's deadlines closely enough. */
	while (!stopping) {
		poll(&ready, 1, 1);
		verify_batch(verifier);
	}

	for (size_t i = 0; (name = flowsig_verifier_counter(verifier, i, &value)); i++)
		fprintf(stderr, "%s %llu\n", name, (unsigned long long)value);
	xsk_socket__delete(xsk);
	xsk_umem__delete(umem);
	flowsig_verifier_free(verifier);
	return 0;
}
