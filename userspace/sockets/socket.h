/* SPDX-License-Identifier: GPL-2.0 */
/* Datagrams to and from sockets, many in each system call. */
#ifndef FLOWSIG_SOCKETS_SOCKET_H
#define FLOWSIG_SOCKETS_SOCKET_H

#include <flowsig.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <time.h>

union flowsig_sockaddr {
	struct sockaddr any;
	struct sockaddr_in v4;
	struct sockaddr_in6 v6;
};

int flowsig_address_family(const struct flowsig_address *address);
bool flowsig_address_is_multicast(const struct flowsig_address *address);
bool flowsig_address_is_loopback(const struct flowsig_address *address);
/* For a socket of @family. Returns the length. */
socklen_t flowsig_sockaddr_set(union flowsig_sockaddr *to, int family,
			       const struct flowsig_address *address, unsigned int ifindex);
struct flowsig_address flowsig_sockaddr_address(const union flowsig_sockaddr *from);

/* Those that return an int give a negative one on failure, with errno set. */
int flowsig_socket_set(int fd, int level, int name, int value);
/* Of @type SOCK_DGRAM or SOCK_RAW, with large buffers. */
int flowsig_socket_open(int family, int type);
/* Keeps out the groups and sources that only other sockets have joined. */
void flowsig_socket_only_joined(int fd);
/* Fills in a port that was 0. */
int flowsig_socket_bind(int fd, struct flowsig_address *address, unsigned int ifindex);

#define FLOWSIG_INBOX_SIZE	64
#define FLOWSIG_HEADROOM	40

/* The datagrams of one read, which last until the next. The user sets the first three. */
struct flowsig_inbox {
	int fd;
	bool raw;
	struct flowsig_address destination;

	uint64_t serial;	/* rises with each read of any inbox */
	size_t count;
	size_t next;	/* the user's place; a read sets it to 0 */
	struct flowsig_message messages[FLOWSIG_INBOX_SIZE];
	uint64_t arrived[FLOWSIG_INBOX_SIZE];	/* if the socket has SO_TIMESTAMPNS */
	uint8_t buffers[FLOWSIG_INBOX_SIZE][FLOWSIG_HEADROOM + UINT16_MAX + 1];
};

/* Never waits. A raw socket gives IP packets. */
void flowsig_inbox_read(struct flowsig_inbox *inbox);

/* The user sets the first five. */
struct flowsig_outbox {
	int fd;
	int family;
	bool raw;
	bool quiet;				/* strangers choose where it sends */
	const struct flowsig_address *to;	/* NULL for each message's destination */

	bool no_segments;	/* the way out has refused them */
	uint64_t failed;
	int last_errno;
};

/* Sends each message that has @flag, and is or is not for @time. Says why a first one fails. */
void flowsig_outbox_send(struct flowsig_outbox *outbox, const struct flowsig_message *messages,
			 size_t count, uint32_t flag, bool time);

#endif
