// SPDX-License-Identifier: GPL-2.0
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <unistd.h>

#include "daemon/daemon.h"

/* Each change to any link costs a dump of the VRFs, so their rate is capped. */
#define WATCH_INTERVAL_US	100000
#define BUFFER_SIZE		(32 << 10)

struct links {
	int master;			/* of the last that was read */
	int vrfs[FLOWSIG_MAX_VRFS];
	unsigned int count;		/* may be more than were kept */
};

static int read_link(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attrs[IFLA_LINKINFO + 1], *info[IFLA_INFO_KIND + 1] = {};
	const struct ifinfomsg *link = mnl_nlmsg_get_payload(message);
	struct links *links = context;

	flowsig_netlink_index(attrs, ARRAY_SIZE(attrs), link + 1,
			      mnl_nlmsg_get_payload_len(message) - sizeof(*link));
	if (attrs[IFLA_LINKINFO])
		flowsig_netlink_index(info, ARRAY_SIZE(info),
				      mnl_attr_get_payload(attrs[IFLA_LINKINFO]),
				      mnl_attr_get_payload_len(attrs[IFLA_LINKINFO]));
	links->master = flowsig_attr_number(attrs[IFLA_MASTER]);
	if (!strcmp(flowsig_attr_string(info[IFLA_INFO_KIND]), "vrf") &&
	    ++links->count < FLOWSIG_MAX_VRFS)
		links->vrfs[links->count] = link->ifi_index;
	return MNL_CB_OK;
}

/* Reads the link @ifindex, or all if that is 0. Returns whether it could. */
static bool links_read(struct links *links, int ifindex)
{
	struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	u32 buffer[BUFFER_SIZE / sizeof(u32)];
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	struct ifinfomsg *link = mnl_nlmsg_put_extra_header(request, sizeof(*link));
	ssize_t result;

	if (!socket)
		return false;
	request->nlmsg_type = RTM_GETLINK;
	request->nlmsg_flags = NLM_F_REQUEST | (ifindex ? NLM_F_ACK : NLM_F_DUMP);
	link->ifi_index = ifindex;
	result = mnl_socket_sendto(socket, request, request->nlmsg_len);
	while (result > 0 && (result = mnl_socket_recvfrom(socket, buffer, sizeof(buffer))) > 0)
		result = mnl_cb_run(buffer, result, 0, 0, read_link, links);
	mnl_socket_close(socket);
	return !result;
}

/* 0 if it is not there. */
static unsigned int place_in(const int ifindexes[FLOWSIG_MAX_VRFS], int ifindex)
{
	for (unsigned int place = 1; place < FLOWSIG_MAX_VRFS; place++)
		if (ifindexes[place] == ifindex)
			return place;
	return 0;
}

static void refresh(struct flowsig_daemon *daemon)
{
	struct flowsig_vrfs *vrfs = &daemon->vrfs;
	struct links links = {};
	bool added = false;

	/* A dump fails if the links change under it, and then another event follows. */
	if (!links_read(&links, 0))
		return;
	for (unsigned int place = 1; place < FLOWSIG_MAX_VRFS; place++) {
		if (vrfs->ifindex[place] && !place_in(links.vrfs, vrfs->ifindex[place])) {
			vrfs->ifindex[place] = 0;
			vrfs->changed(daemon, place);
		}
	}
	for (unsigned int i = 1; i < FLOWSIG_MAX_VRFS && links.vrfs[i]; i++) {
		unsigned int place = place_in(vrfs->ifindex, 0);

		if (!place_in(vrfs->ifindex, links.vrfs[i])) {
			vrfs->ifindex[place] = links.vrfs[i];
			vrfs->changed(daemon, place);
			added = true;
		}
	}
	if (added && links.count >= FLOWSIG_MAX_VRFS)
		flowsig_warn("time sync works in only the first %d VRFs", FLOWSIG_MAX_VRFS - 1);
}

static int on_links(sd_event_source *source, int fd, u32 events, void *context)
{
	u8 start;

	while (recv(fd, &start, sizeof(start), MSG_DONTWAIT) >= 0 || errno == ENOBUFS)
		continue;
	refresh(context);
	return 0;
}

int flowsig_vrfs_init(struct flowsig_daemon *daemon,
		      void (*changed)(struct flowsig_daemon *daemon, unsigned int place))
{
	struct flowsig_vrfs *vrfs = &daemon->vrfs;
	int err;

	vrfs->changed = changed;
	vrfs->events = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	if (!vrfs->events || mnl_socket_bind(vrfs->events, RTMGRP_LINK, MNL_SOCKET_AUTOPID))
		err = -errno;
	else
		err = sd_event_add_io(daemon->loop, &vrfs->source, mnl_socket_get_fd(vrfs->events),
				      EPOLLIN, on_links, daemon);
	if (err < 0) {
		flowsig_vrfs_uninit(vrfs);
		return flowsig_fail(err, "cannot watch the interfaces: %s", strerror(-err));
	}
	sd_event_source_set_ratelimit(vrfs->source, WATCH_INTERVAL_US, 1);
	refresh(daemon);
	return 0;
}

void flowsig_vrfs_uninit(struct flowsig_vrfs *vrfs)
{
	sd_event_source_unref(vrfs->source);
	if (vrfs->events)
		mnl_socket_close(vrfs->events);
	*vrfs = (struct flowsig_vrfs){};
}

unsigned int flowsig_vrf_of(const struct flowsig_vrfs *vrfs, int ifindex)
{
	static const int none[FLOWSIG_MAX_VRFS];
	struct links links = {};

	if (!ifindex || !memcmp(vrfs->ifindex, none, sizeof(none)) || !links_read(&links, ifindex))
		return 0;
	return place_in(vrfs->ifindex, links.master ?: ifindex);
}

int flowsig_vrf_socket(const struct flowsig_vrfs *vrfs, unsigned int place)
{
	int fd = socket(AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0), off = 0, err;

	if (fd < 0)
		return -errno;
	if (!setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof(off)) &&
	    !setsockopt(fd, SOL_SOCKET, SO_BINDTOIFINDEX, &vrfs->ifindex[place], sizeof(int)))
		return fd;
	err = -errno;
	close(fd);
	return err;
}
