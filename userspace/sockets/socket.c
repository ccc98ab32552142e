// SPDX-License-Identifier: GPL-2.0
#include <netinet/ip6.h>
#include <string.h>

#include "sockets/socket.h"

#define BUFFER (16 << 20)

static struct in6_addr in6_of(const struct flowsig_address *address)
{
	struct in6_addr in6;

	memcpy(&in6, address->ip, sizeof(in6));
	return in6;
}

int flowsig_address_family(const struct flowsig_address *address)
{
	const struct in6_addr in6 = in6_of(address);

	return IN6_IS_ADDR_V4MAPPED(&in6) ? AF_INET : AF_INET6;
}

bool flowsig_address_is_multicast(const struct flowsig_address *address)
{
	return flowsig_address_family(address) == AF_INET ? address->ip[12] >> 4 == 0xe :
							    address->ip[0] == 0xff;
}

bool flowsig_address_is_loopback(const struct flowsig_address *address)
{
	const struct in6_addr in6 = in6_of(address);

	return IN6_IS_ADDR_V4MAPPED(&in6) ? address->ip[12] == IN_LOOPBACKNET :
					    IN6_IS_ADDR_LOOPBACK(&in6);
}

socklen_t flowsig_sockaddr_set(union flowsig_sockaddr *to, int family,
			       const struct flowsig_address *address, unsigned int ifindex)
{
	if (family == AF_INET && flowsig_address_family(address) == AF_INET) {
		to->v4 = (struct sockaddr_in){ .sin_family = AF_INET,
					       .sin_port = htons(address->port) };
		memcpy(&to->v4.sin_addr, address->ip + 12, sizeof(to->v4.sin_addr));
		return sizeof(to->v4);
	}
	to->v6 = (struct sockaddr_in6){
		.sin6_family = AF_INET6,
		.sin6_port = htons(address->port),
		.sin6_addr = in6_of(address),
		.sin6_scope_id = ifindex,
	};
	return sizeof(to->v6);
}

struct flowsig_address flowsig_sockaddr_address(const union flowsig_sockaddr *from)
{
	struct flowsig_address address = { .ip = { [10] = 0xff, 0xff }, ntohs(from->v4.sin_port) };

	if (from->any.sa_family == AF_INET)
		memcpy(address.ip + 12, &from->v4.sin_addr, sizeof(from->v4.sin_addr));
	else
		memcpy(address.ip, &from->v6.sin6_addr, sizeof(address.ip));
	return address;
}

int flowsig_socket_set(int fd, int level, int name, int value)
{
	return setsockopt(fd, level, name, &value, sizeof(value));
}

/* Without privilege, net.core.rmem_max caps the buffer. */
int flowsig_socket_open(int family, int type)
{
	int fd = socket(family, type | SOCK_CLOEXEC, IPPROTO_UDP);

	if (fd >= 0 && flowsig_socket_set(fd, SOL_SOCKET, SO_RCVBUFFORCE, BUFFER))
		flowsig_socket_set(fd, SOL_SOCKET, SO_RCVBUF, BUFFER);
	return fd;
}

/* An IPv6 socket can take both versions. */
void flowsig_socket_only_joined(int fd)
{
	flowsig_socket_set(fd, IPPROTO_IP, IP_MULTICAST_ALL, 0);
	flowsig_socket_set(fd, IPPROTO_IPV6, IPV6_MULTICAST_ALL, 0);
}

int flowsig_socket_bind(int fd, struct flowsig_address *address, unsigned int ifindex)
{
	union flowsig_sockaddr own;
	socklen_t len = flowsig_sockaddr_set(&own, AF_INET, address, ifindex);

	if (bind(fd, &own.any, len) || getsockname(fd, &own.any, &len))
		return -1;
	address->port = ntohs(own.v4.sin_port);
	return 0;
}

/* A raw IPv6 socket leaves out the IP headers, so one is made of what it does tell. */
static void packet_set(struct flowsig_message *message)
{
	const struct ip6_hdr head = {
		.ip6_flow = htonl(6 << 28),
		.ip6_plen = htons(message->payload_len),
		.ip6_nxt = IPPROTO_UDP,
		.ip6_src = in6_of(&message->source),
		.ip6_dst = in6_of(&message->destination),
	};
	size_t added = flowsig_address_family(&message->destination) == AF_INET ? 0 : sizeof(head);

	message->packet = memcpy((uint8_t *)message->payload - added, &head, added);
	message->packet_len = added + message->payload_len;
}

void flowsig_inbox_read(struct flowsig_inbox *inbox)
{
	struct {
		union flowsig_sockaddr from;
		struct iovec vector;
		size_t control[CMSG_SPACE(sizeof(struct timespec)) / sizeof(size_t)];
	} slots[FLOWSIG_INBOX_SIZE];
	struct mmsghdr headers[FLOWSIG_INBOX_SIZE];
	static uint64_t reads;
	int count;

	for (size_t i = 0; i < FLOWSIG_INBOX_SIZE; i++) {
		slots[i].vector =
			(struct iovec){ inbox->buffers[i] + FLOWSIG_HEADROOM, UINT16_MAX };
		headers[i].msg_hdr = (struct msghdr){
			.msg_name = &slots[i].from, .msg_namelen = sizeof(slots[i].from),
			.msg_iov = &slots[i].vector, .msg_iovlen = 1,
			.msg_control = slots[i].control, .msg_controllen = sizeof(slots[i].control),
		};
	}
	count = recvmmsg(inbox->fd, headers, FLOWSIG_INBOX_SIZE, MSG_DONTWAIT, NULL);
	inbox->count = count < 0 ? 0 : count;
	inbox->next = 0;
	inbox->serial = ++reads;
	for (size_t i = 0; i < inbox->count; i++) {
		const struct cmsghdr *control = CMSG_FIRSTHDR(&headers[i].msg_hdr);
		struct flowsig_message *message = &inbox->messages[i];
		struct timespec stamp = {};

		*message = (struct flowsig_message){
			.payload = slots[i].vector.iov_base,
			.payload_len = headers[i].msg_len,
			.source = flowsig_sockaddr_address(&slots[i].from),
			.destination = inbox->destination,
		};
		if (inbox->raw)
			packet_set(message);
		if (control)
			memcpy(&stamp, CMSG_DATA(control), sizeof(stamp));
		inbox->arrived[i] = stamp.tv_sec * 1000000000ULL + stamp.tv_nsec;
	}
}
