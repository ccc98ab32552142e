// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * Signs whatever each read of standard input gives, and sends it to an IPv4 group from an ordinary
 *socket.
 *
 *	cc signer.c $(pkg-config --cflags --libs flowsig) -o signer
 *	./signer studio.key 10.0.0.1 239.1.1.1 5004
 */
#include <arpa/inet.h>
#include <err.h>
#include <flowsig.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char error[FLOWSIG_ERROR_SIZE];

static struct sockaddr_in sockaddr_of(const struct flowsig_address *address)
{
	struct sockaddr_in in = {};

	in.sin_family = AF_INET;
	in.sin_port = htons(address->port);
	memcpy(&in.sin_addr, address->ip + 12, 4);
	return in;
}

static struct flowsig_address address_of(const char *ip, int port)
{
	struct flowsig_address address = {};

	memset(address.ip + 10, 0xff, 2);
	if (inet_pton(AF_INET, ip, address.ip + 12) != 1)
		errx(2, "an address must be numeric IPv4");
	address.port = port;
	return address;
}

/* A job can take a second. A program that must not pause runs it in another thread. */
static void do_jobs(struct flowsig_signer *signer)
{
	struct flowsig_clocks now;
	struct flowsig_job *job;

	while ((job = flowsig_signer_take_job(signer))) {
		flowsig_job_run(job);
		flowsig_clocks_read(&now);
		if (flowsig_signer_finish_job(signer, job, &now, error))
			errx(1, "%s", error);
	}
}

/* Data goes to the group's port, and announcements and manifests to its control port. */
static void send_all(int fd, const struct flowsig_message *out, int count)
{
	for (; count > 0; count--, out++) {
		const struct sockaddr_in to = sockaddr_of(&out->destination);

		if ((out->flags & FLOWSIG_SEND) &&
		    sendto(fd, out->payload, out->payload_len, 0, (const struct sockaddr *)&to,
			   sizeof(to)) < 0)
			warn("sendto");
	}
}

int main(int argc, char **argv)
{
	struct flowsig_message in = {};
	const struct flowsig_message *out;
	struct flowsig_options *options;
	struct flowsig_signer *signer;
	struct pollfd input = { STDIN_FILENO, POLLIN, 0 };
	uint8_t payload[1000];
	char group[64];
	struct flowsig_clocks now;
	struct sockaddr_in own;
	socklen_t len = sizeof(own);
	int fd;

	if (argc != 5)
		errx(2, "usage: signer IDENTITY SOURCE GROUP PORT");
	in.source = address_of(argv[2], 0);
	in.destination = address_of(argv[3], atoi(argv[4]));
	snprintf(group, sizeof(group), "%s:%s", argv[3], argv[4]);

	/* Proofs cover both addresses and ports, so the signer must be told the true ones. */
	own = sockaddr_of(&in.source);
	fd = socket(AF_INET, SOCK_DGRAM, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&own, len) ||
	    getsockname(fd, (struct sockaddr *)&own, &len))
		err(2, "cannot bind to the source");
	in.source.port = ntohs(own.sin_port);

	const char *const keys[] = {
		"group", group, "identity", argv[1], "trailer", "payload", NULL
	};

	flowsig_clocks_read(&now);
	if (flowsig_options_build(&options, "sign", keys, error) ||
	    flowsig_signer_new(&signer, options, NULL, &now, error))
		errx(2, "%s", error);
	flowsig_options_free(options);

	for (;;) {
		uint64_t due;
		ssize_t got = 0;
		int count;

		do_jobs(signer);
		due = flowsig_signer_deadline(signer);
		if (poll(&input, 1, due > now.monotonic ? (due - now.monotonic) / 1000000 + 1 : 0) >
		    0) {
			got = read(STDIN_FILENO, payload, sizeof(payload));
			if (got <= 0)
				break;
		}
		in.payload = payload;
		in.payload_len = got;
		flowsig_clocks_read(&now);
		count = flowsig_signer_run(signer, &in, got > 0, &now, &out);
		send_all(fd, out, count);
	}

	flowsig_clocks_read(&now);
	const int last = flowsig_signer_flush(signer, &now, &out);

	send_all(fd, out, last);
	flowsig_signer_free(signer);
	return 0;
}
