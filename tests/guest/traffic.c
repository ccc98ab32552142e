// SPDX-License-Identifier: GPL-2.0
/*
 * A steady stream of numbered datagrams, on the UDP socket given as standard input.
 *
 *	traffic send RATE SIZE COUNT	COUNT 0 runs until SIGTERM; prints how many it sent
 *	traffic receive			checks each datagram and writes a struct arrival
 *	traffic pump FD SIZE BURST ROUNDS
 *					sends a burst and reads it from FD, in turn; prints the time
 *	traffic flood RATE FILE		sends FILE's datagrams round and round, and reads it again
 *on SIGHUP; prints how many it sent. Each follows its length (2)
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

#define NSEC_PER_SEC	1000000000ULL
#define MAX_WORDS	8188	/* the largest IPv4 payload */

struct arrival {
	uint64_t number;
	uint64_t sent;
	uint64_t arrived;
	uint64_t delivered;
};

/* A datagram is its number, its time of sending, and words that follow from those. */
static uint64_t words[MAX_WORDS];
static volatile sig_atomic_t stopping, rereading;

static uint64_t filler(size_t index)
{
	return (words[0] + index) * 0x9e3779b97f4a7c15ULL ^ words[1];
}

static uint64_t nanoseconds(const struct timespec *time)
{
	return time->tv_sec * NSEC_PER_SEC + time->tv_nsec;
}

static uint64_t now(clockid_t clock)
{
	struct timespec time;

	clock_gettime(clock, &time);
	return nanoseconds(&time);
}

static uint64_t parse_number(const char *text, uint64_t min, uint64_t max)
{
	char *end;
	uint64_t value = strtoull(text, &end, 10);

	if (end == text || *end || value < min || value > max)
		errx(2, "%s is not a number from %ju to %ju", text, (uintmax_t)min, (uintmax_t)max);
	return value;
}

static void stop(int signal)
{
	stopping = 1;
}

static void reread(int signal)
{
	rereading = 1;
}

static void sleep_until(uint64_t due)
{
	struct timespec wake = { due / NSEC_PER_SEC, due % NSEC_PER_SEC };

	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &wake, NULL);
}

static void send_stream(uint64_t rate, size_t size, uint64_t count)
{
	uint64_t number, due = now(CLOCK_MONOTONIC);

	if (size % sizeof(*words))
		errx(2, "the size must be a multiple of %zu", sizeof(*words));
	signal(SIGTERM, stop);
	for (number = 0; !stopping && (!count || number < count); number++) {
		sleep_until(due);
		due += NSEC_PER_SEC / rate;
		words[0] = number;
		words[1] = now(CLOCK_REALTIME);
		for (size_t i = 2; i < size / sizeof(*words); i++)
			words[i] = filler(i);
		if (send(STDIN_FILENO, words, size, 0) < 0)
			err(1, "send");
	}
	printf("%ju\n", (uintmax_t)number);
}

static size_t read_words(const char *path)
{
	int fd = open(path, O_RDONLY);
	ssize_t size = fd < 0 ? -1 : read(fd, words, sizeof(words));

	if (size <= 0 || size == sizeof(words))
		errx(1, "%s is missing, empty or too long", path);
	close(fd);
	return size;
}

static void flood(uint64_t rate, const char *path)
{
	uint64_t sent, start = now(CLOCK_MONOTONIC);
	const uint8_t *bytes = (const uint8_t *)words;
	size_t size = 0, at = 0, len;

	signal(SIGTERM, stop);
	signal(SIGHUP, reread);
	for (sent = 0; !stopping; sent++) {
		if (sent % 16 == 0)
			sleep_until(start + sent * NSEC_PER_SEC / rate);
		if (!size || rereading) {
			rereading = 0;
			size = read_words(path);
			at = 0;
		}
		len = bytes[at] << 8 | bytes[at + 1];
		if (send(STDIN_FILENO, bytes + at + 2, len, 0) < 0)
			err(1, "send");
		at = (at + 2 + len) % size;
	}
	printf("%ju\n", (uintmax_t)sent);
}

static void receive_datagram(void)
{
	union {
		char bytes[CMSG_SPACE(sizeof(struct timespec))];
		struct cmsghdr header;
	} control;
	struct iovec data = { words, sizeof(words) };
	struct msghdr message = {
		.msg_iov = &data,
		.msg_iovlen = 1,
		.msg_control = &control,
		.msg_controllen = sizeof(control),
	};
	ssize_t size = recvmsg(STDIN_FILENO, &message, 0);
	struct arrival arrival = {
		.number = words[0], .sent = words[1], .delivered = now(CLOCK_REALTIME),
	};
	struct timespec stamp;

	if (size < 0)
		err(1, "recvmsg");
	if (size < 16 || size % sizeof(*words) || !CMSG_FIRSTHDR(&message))
		errx(1, "a datagram of %zd bytes is cut short or has no timestamp", size);
	for (size_t i = 2; i < size / sizeof(*words); i++)
		if (words[i] != filler(i))
			errx(1, "datagram %ju is corrupt", (uintmax_t)arrival.number);

	memcpy(&stamp, CMSG_DATA(&control.header), sizeof(stamp));
	arrival.arrived = nanoseconds(&stamp);
	if (write(STDOUT_FILENO, &arrival, sizeof(arrival)) != sizeof(arrival))
		err(1, "write");
}

static void receive_stream(void)
{
	if (fcntl(STDIN_FILENO, F_SETFL, 0))
		err(1, "standard input");
	for (;;)
		receive_datagram();
}

static void pump(int from, size_t size, uint64_t burst, uint64_t rounds)
{
	uint64_t start = now(CLOCK_MONOTONIC);

	if (fcntl(from, F_SETFL, 0))
		err(1, "the socket to read");
	while (rounds--) {
		for (uint64_t i = 0; i < burst; i++)
			if (send(STDIN_FILENO, words, size, 0) < 0)
				err(1, "send");
		for (uint64_t i = 0; i < burst; i++)
			if (recv(from, words, sizeof(words), 0) != (ssize_t)size)
				errx(1, "a datagram did not come back whole");
	}
	printf("%ju\n", (uintmax_t)(now(CLOCK_MONOTONIC) - start));
}

int main(int argc, char **argv)
{
	if (argc == 5 && !strcmp(argv[1], "send"))
		send_stream(parse_number(argv[2], 1, NSEC_PER_SEC),
			    parse_number(argv[3], 16, sizeof(words)),
			    parse_number(argv[4], 0, UINT64_MAX));
	else if (argc == 2 && !strcmp(argv[1], "receive"))
		receive_stream();
	else if (argc == 6 && !strcmp(argv[1], "pump"))
		pump(parse_number(argv[2], 3, 1023), parse_number(argv[3], 1, sizeof(words)),
		     parse_number(argv[4], 1, 1024), parse_number(argv[5], 1, UINT64_MAX));
	else if (argc == 4 && !strcmp(argv[1], "flood"))
		flood(parse_number(argv[2], 1, NSEC_PER_SEC), argv[3]);
	else
		errx(2, "usage: traffic send RATE SIZE COUNT | receive | %s",
		     "pump FD SIZE BURST ROUNDS | flood RATE FILE");
	return 0;
}
