// SPDX-License-Identifier: GPL-2.0
#include <linux/genetlink.h>
#include <stdlib.h>

#include "kernel/module/netlink.h"
#include "uapi/flowsig.h"

int flowsig_netlink_init(struct flowsig_netlink *netlink)
{
	int on = 1, err;

	*netlink = (struct flowsig_netlink){};
	netlink->request = flowsig_key_alloc(FLOWSIG_MAX_MESSAGE);
	netlink->reply = malloc(FLOWSIG_MAX_MESSAGE);
	if (!netlink->request || !netlink->reply)
		goto err_uninit;
	netlink->socket = mnl_socket_open2(NETLINK_GENERIC, SOCK_CLOEXEC);
	/* Without NETLINK_CAP_ACK, a refusal would carry the request and its key back. */
	if (!netlink->socket || mnl_socket_bind(netlink->socket, 0, MNL_SOCKET_AUTOPID) ||
	    mnl_socket_setsockopt(netlink->socket, NETLINK_CAP_ACK, &on, sizeof(on)) ||
	    mnl_socket_setsockopt(netlink->socket, NETLINK_EXT_ACK, &on, sizeof(on)))
		goto err_uninit;
	return 0;

err_uninit:
	err = flowsig_error_set(&netlink->error, -errno, "cannot open a netlink socket: %m");
	flowsig_netlink_uninit(netlink);
	return err;
}

void flowsig_netlink_uninit(struct flowsig_netlink *netlink)
{
	if (netlink->socket)
		mnl_socket_close(netlink->socket);
	if (netlink->request)
		flowsig_key_free(netlink->request, FLOWSIG_MAX_MESSAGE);
	free(netlink->reply);
	netlink->socket = NULL;
	netlink->request = NULL;
	netlink->reply = NULL;
}

struct nlmsghdr *flowsig_netlink_begin(struct flowsig_netlink *netlink, u16 family, u8 command,
				       u16 flags)
{
	struct nlmsghdr *request = mnl_nlmsg_put_header(netlink->request);
	struct genlmsghdr *header = mnl_nlmsg_put_extra_header(request, sizeof(*header));

	request->nlmsg_type = family;
	/* A dump ends with NLMSG_DONE, and anything else with its ack. */
	request->nlmsg_flags = NLM_F_REQUEST | (flags & NLM_F_DUMP ? flags : flags | NLM_F_ACK);
	request->nlmsg_seq = ++netlink->sequence;
	header->cmd = command;
	header->version = FLOWSIG_GENL_VERSION;
	return request;
}

/* Returns the length of the next datagram, or 0 if the kernel did not send it. */
static int receive(struct flowsig_netlink *netlink, int flags)
{
	struct sockaddr_nl from = {};
	socklen_t from_len = sizeof(from);
	ssize_t len;

	do {
		len = recvfrom(mnl_socket_get_fd(netlink->socket), netlink->reply,
			       FLOWSIG_MAX_MESSAGE, flags | MSG_TRUNC, (struct sockaddr *)&from,
			       &from_len);
	} while (len < 0 && errno == EINTR);
	if (len < 0)
		return -errno;
	if (len > FLOWSIG_MAX_MESSAGE)
		return -EMSGSIZE;
	return from.nl_pid ? 0 : len;
}

static int explain(struct flowsig_netlink *netlink, int err)
{
	return err ? flowsig_error_set(&netlink->error, err, "%s", strerror(-err)) : 0;
}

/* Reads NLMSG_ERROR or NLMSG_DONE. Both start with the result. */
static int conclude(struct flowsig_netlink *netlink, const struct nlmsghdr *message)
{
	size_t skip = message->nlmsg_type == NLMSG_ERROR ? sizeof(struct nlmsgerr) : sizeof(int);
	size_t len = mnl_nlmsg_get_payload_len(message);
	const u8 *payload = mnl_nlmsg_get_payload(message);
	const struct nlattr *attrs[NLMSGERR_ATTR_MSG + 1];
	const char *text;
	int err;

	if (len < skip)
		return explain(netlink, -EPROTO);
	memcpy(&err, payload, sizeof(err));
	if (err >= 0)
		return 0;
	flowsig_netlink_index(attrs, ARRAY_SIZE(attrs), payload + skip, len - skip);
	text = flowsig_attr_string(attrs[NLMSGERR_ATTR_MSG]);
	return *text ? flowsig_error_set(&netlink->error, err, "%s", text) : explain(netlink, err);
}

int flowsig_netlink_send(struct flowsig_netlink *netlink, flowsig_netlink_reader reader,
			 void *context)
{
	struct nlmsghdr *request = netlink->request;
	int err = mnl_socket_sendto(netlink->socket, request, request->nlmsg_len) < 0 ? -errno : 0;

	explicit_bzero(request, request->nlmsg_len);
	if (err)
		return explain(netlink, err);

	/* Reads to the end even after a failure: a socket runs one dump at a time. */
	for (;;) {
		const struct nlmsghdr *message = netlink->reply;
		int len = receive(netlink, 0);

		if (len < 0)
			return explain(netlink, len);
		for (; mnl_nlmsg_ok(message, len); message = mnl_nlmsg_next(message, &len)) {
			if (message->nlmsg_seq != netlink->sequence)
				continue;
			if (message->nlmsg_flags & NLM_F_DUMP_INTR)
				err = -EAGAIN;
			if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE)
				return conclude(netlink, message) ?: explain(netlink, err);
			if (!err && reader && message->nlmsg_type >= NLMSG_MIN_TYPE)
				err = reader(message, context);
		}
	}
}

int flowsig_netlink_join(struct flowsig_netlink *netlink, u32 group)
{
	if (mnl_socket_setsockopt(netlink->socket, NETLINK_ADD_MEMBERSHIP, &group, sizeof(group)))
		return flowsig_error_set(&netlink->error, -errno,
					 "cannot listen to netlink events: %m");
	return 0;
}

int flowsig_netlink_read_event(struct flowsig_netlink *netlink, flowsig_netlink_reader reader,
			       void *context)
{
	const struct nlmsghdr *message = netlink->reply;
	int len = receive(netlink, MSG_DONTWAIT), err = 0;

	if (len < 0)
		return len;
	for (; !err && mnl_nlmsg_ok(message, len); message = mnl_nlmsg_next(message, &len))
		err = reader(message, context);
	return err;
}

u8 flowsig_netlink_command(const struct nlmsghdr *message)
{
	const struct genlmsghdr *header = mnl_nlmsg_get_payload(message);

	return mnl_nlmsg_get_payload_len(message) < GENL_HDRLEN ? 0 : header->cmd;
}

void flowsig_netlink_index(const struct nlattr **attrs, size_t count, const void *from, size_t len)
{
	const struct nlattr *attr;

	for (size_t i = 0; i < count; i++)
		attrs[i] = NULL;
	for (attr = from; mnl_attr_ok(attr, (const u8 *)from + len - (const u8 *)attr);
	     attr = mnl_attr_next(attr))
		if (mnl_attr_get_type(attr) < count)
			attrs[mnl_attr_get_type(attr)] = attr;
}

void flowsig_netlink_parse(const struct nlattr **attrs, size_t count,
			   const struct nlmsghdr *message)
{
	size_t len = max_t(size_t, mnl_nlmsg_get_payload_len(message), GENL_HDRLEN);

	flowsig_netlink_index(attrs, count, mnl_nlmsg_get_payload_offset(message, GENL_HDRLEN),
			      len - GENL_HDRLEN);
}

u64 flowsig_attr_number(const struct nlattr *attr)
{
	switch (attr ? mnl_attr_get_payload_len(attr) : 0) {
	case sizeof(u8):
		return mnl_attr_get_u8(attr);
	case sizeof(u16):
		return mnl_attr_get_u16(attr);
	case sizeof(u32):
		return mnl_attr_get_u32(attr);
	case sizeof(u64):
		return mnl_attr_get_u64(attr);
	default:
		return 0;
	}
}

size_t flowsig_attr_copy(void *to, size_t size, const struct nlattr *attr)
{
	if (!attr)
		return 0;
	size = min_t(size_t, size, mnl_attr_get_payload_len(attr));
	memcpy(to, mnl_attr_get_payload(attr), size);
	return size;
}

const char *flowsig_attr_string(const struct nlattr *attr)
{
	return attr && !mnl_attr_validate(attr, MNL_TYPE_NUL_STRING) ? mnl_attr_get_str(attr) : "";
}
