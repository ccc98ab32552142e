// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Joins an IPv4 group with ordinary sockets, and prints the payloads that a key has signed.
 * It reads manifests and "trailer = payload", under eFFS.
 *
 *	cc verifier.c $(pkg-config --cflags --libs flowsig) -o verifier
 *	./verifier fsig1... 239.1.1.1 5004
 */
#include <arpa/inet.h>
#include <err.h>
#include <flowsig.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct flowsig_address address_of(const struct sockaddr_in *in)
{
	struct flowsig_address address = {};

	memset(address.ip + 10, 0xff, 2);
	memcpy(address.ip + 12, &in->sin_addr, 4);
	address.port = ntohs(in->sin_port);
	return address;
}

static int socket_open(struct flowsig_address *joined, const char *group, const char *port)
{
	int fd = socket(AF_INET, SOCK_DGRAM, 0), on = 1;
	struct sockaddr_in in = {};
	struct ip_mreq request = {};

	in.sin_family = AF_INET;
	in.sin_port = htons(atoi(port));
	inet_pton(AF_INET, group, &in.sin_addr);
	request.imr_multiaddr = in.sin_addr;
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) ||
	    bind(fd, (struct sockaddr *)&in, sizeof(in)) ||
	    setsockopt(fd, IPPROTO_IP, IP_ADD_MEMBERSHIP, &request, sizeof(request)))
		err(2, "cannot join the group");
	*joined = address_of(&in);
	return fd;
}

static int milliseconds_until(uint64_t deadline)
{
	struct flowsig_clocks now;

	flowsig_clocks_read(&now);
	if (deadline == UINT64_MAX)
		return -1;
	return deadline > now.monotonic ? (deadline - now.monotonic) / 1000000 + 1 : 0;
}

int main(int argc, char **argv)
{
	static uint8_t buffers[2][65536];
	char error[FLOWSIG_ERROR_SIZE], group[64];
	struct flowsig_verifier *verifier;
	struct flowsig_address joined[2];
	struct flowsig_options *options;
	struct pollfd fds[2] = {};
	struct flowsig_clocks now;

	if (argc != 4)
		errx(2, "usage: verifier KEY GROUP PORT");
	snprintf(group, sizeof(group), "%s:%s", argv[2], argv[3]);

	const char *const keys[] = { "group", group, "trust", argv[1], NULL };

	flowsig_clocks_read(&now);
	if (flowsig_options_build(&options, "verify", keys, error) ||
	    flowsig_verifier_new(&verifier, options, &now, error))
		errx(2, "%s", error);
	fds[0].fd =
		socket_open(&joined[0], argv[2], flowsig_options_get(options, "control_port", 0));
	fds[1].fd = socket_open(&joined[1], argv[2], argv[3]);
	fds[0].events = POLLIN;
	fds[1].events = POLLIN;
	flowsig_options_free(options);

	while (poll(fds, 2, milliseconds_until(flowsig_verifier_deadline(verifier))) >= 0) {
		struct flowsig_message in[2] = {};
		const struct flowsig_message *out;
		int count = 0;

		for (int i = 0; i < 2; i++) {
			struct sockaddr_in from;
			socklen_t from_len = sizeof(from);
			ssize_t len = recvfrom(fds[i].fd, buffers[i], sizeof(buffers[i]),
					       MSG_DONTWAIT, (struct sockaddr *)&from, &from_len);

			if (len < 0)
				continue;
			in[count].payload = buffers[i];
			in[count].payload_len = len;
			in[count].source = address_of(&from);
			in[count++].destination = joined[i];
		}

		flowsig_clocks_read(&now);
		for (count = flowsig_verifier_run(verifier, in, count, &now, &out); count > 0;
		     count--, out++) {
			if (out->flags & FLOWSIG_DELIVER)
				fwrite(out->payload, 1, out->payload_len, stdout);
			else
				warnx("dropped: %s", flowsig_verdict_name(out->verdict));
		}
		fflush(stdout);
	}
	flowsig_verifier_free(verifier);
	return 1;
}
