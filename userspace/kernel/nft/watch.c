// SPDX-License-Identifier: GPL-2.0
/* Whether our table is there, and whether somebody else has changed it. */
#include <stdlib.h>
#include <sys/socket.h>

#include <libmnl/libmnl.h>
#include <libnftnl/common.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "kernel/nft.h"
#include "kernel/nft/batch.h"

/*
 * A cap, not an allocation. It must hold the events of our own largest
 * transaction, or each repair would lose events and call for another.
 */
#define QUEUE_BYTES	(128 << 20)
#define DATAGRAM_BYTES	(64 * 1024)

struct flowsig_nft_watch {
	struct mnl_socket *socket;
	bool touched;	/* by the transaction whose end has not been read yet */
	bool damaged;	/* by one that has ended, since our own last one */
	struct nlmsghdr buffer[DATAGRAM_BYTES / sizeof(struct nlmsghdr)];
};

bool flowsig_nft_table_exists(u8 family)
{
	struct mnl_socket *socket = mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC);
	struct nlmsghdr message[4096 / sizeof(struct nlmsghdr)] = {};
	bool exists;

	if (!socket)
		return false;
	nftnl_nlmsg_build_hdr((char *)message, NFT_MSG_GETTABLE, family, 0, FLOWSIG_NFT_SEQ);
	mnl_attr_put_strz(message, NFTA_TABLE_NAME, FLOWSIG_NFT_TABLE);
	exists = mnl_socket_sendto(socket, message, message->nlmsg_len) > 0 &&
		 mnl_socket_recvfrom(socket, message, sizeof(message)) > 0 &&
		 message->nlmsg_type != NLMSG_ERROR;
	mnl_socket_close(socket);
	return exists;
}

bool flowsig_nft_exists(void)
{
	return flowsig_nft_table_exists(NFPROTO_INET);
}

struct flowsig_nft_watch *flowsig_nft_watch_open(void)
{
	struct flowsig_nft_watch *watch = calloc(1, sizeof(*watch));
	int bytes = QUEUE_BYTES, err, fd;

	if (!watch)
		return NULL;
	watch->socket = mnl_socket_open2(NETLINK_NETFILTER, SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (!watch->socket)
		goto fail;
	fd = mnl_socket_get_fd(watch->socket);
	if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof(bytes)) &&
	    setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof(bytes)))
		goto fail;
	if (mnl_socket_bind(watch->socket, 1U << (NFNLGRP_NFTABLES - 1), MNL_SOCKET_AUTOPID))
		goto fail;
	return watch;

fail:
	err = errno;
	flowsig_nft_watch_close(watch);
	errno = err;
	return NULL;
}

int flowsig_nft_watch_fd(const struct flowsig_nft_watch *watch)
{
	return mnl_socket_get_fd(watch->socket);
}

/* Every kind of object names its table in the attribute that a table has for its name. */
static bool event_names_table(const struct nlmsghdr *event)
{
	const struct nfgenmsg *header = mnl_nlmsg_get_payload(event);
	const struct nlattr *attr;

	if (mnl_nlmsg_get_payload_len(event) < sizeof(*header) ||
	    (header->nfgen_family != NFPROTO_INET && header->nfgen_family != NFPROTO_BRIDGE))
		return false;
	mnl_attr_for_each(attr, event, sizeof(*header))
		if (mnl_attr_get_type(attr) == NFTA_TABLE_NAME)
			return !mnl_attr_validate(attr, MNL_TYPE_NUL_STRING) &&
			       !strcmp(mnl_attr_get_str(attr), FLOWSIG_NFT_TABLE);
	return false;
}

static void watch_event(struct flowsig_nft_watch *watch, const struct nlmsghdr *event)
{
	if (NFNL_MSG_TYPE(event->nlmsg_type) != NFT_MSG_NEWGEN) {
		watch->touched |= event_names_table(event);
		return;
	}
	if (watch->touched)
		watch->damaged = event->nlmsg_seq != FLOWSIG_NFT_SEQ;
	watch->touched = false;
}

bool flowsig_nft_watch_read(struct flowsig_nft_watch *watch)
{
	bool lost = false;

	watch->damaged = false;
	for (;;) {
		int len = mnl_socket_recvfrom(watch->socket, watch->buffer, sizeof(watch->buffer));

		if (len < 0) {
			if (errno == EAGAIN)
				return lost || watch->damaged;
			/* Anything but an overrun or a cut datagram would fail again. */
			if (errno != ENOBUFS && errno != ENOSPC)
				return true;
			lost = true;
			continue;
		}
		for (const struct nlmsghdr *event = watch->buffer; mnl_nlmsg_ok(event, len);
		     event = mnl_nlmsg_next(event, &len))
			watch_event(watch, event);
	}
}

void flowsig_nft_watch_close(struct flowsig_nft_watch *watch)
{
	if (watch && watch->socket)
		mnl_socket_close(watch->socket);
	free(watch);
}
