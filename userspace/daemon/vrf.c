// SPDX-License-Identifier: GPL-2.0
#include <linux/rtnetlink.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <unistd.h>

#include "daemon/daemon.h"
#include "kernel/links.h"

/* Each change to any link costs a dump of the VRFs, so their rate is capped. */
#define WATCH_INTERVAL_US	100000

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
	bool added = false, left_out = false;
	struct flowsig_links links;

	/* If the links changed under the dump, another event follows. */
	if (!flowsig_links_read(&links, 0))
		return;
	for (unsigned int place = 1; place < FLOWSIG_MAX_VRFS; place++) {
		if (vrfs->ifindex[place] && !flowsig_link_by_index(&links, vrfs->ifindex[place])) {
			vrfs->ifindex[place] = 0;
			vrfs->changed(daemon, place);
		}
	}
	for (const struct flowsig_link *link = links.at; link < links.at + links.count; link++) {
		unsigned int place = place_in(vrfs->ifindex, 0);

		if (!link->is_vrf || place_in(vrfs->ifindex, link->ifindex))
			continue;
		left_out |= !place;
		if (place) {
			vrfs->ifindex[place] = link->ifindex;
			vrfs->changed(daemon, place);
			added = true;
		}
	}
	if (added && left_out)
		flowsig_warn("time sync works in only the first %d VRFs", FLOWSIG_MAX_VRFS - 1);
	free(links.at);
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
	struct flowsig_links links;
	unsigned int place = 0;

	if (!ifindex || !memcmp(vrfs->ifindex, none, sizeof(none)) ||
	    !flowsig_links_read(&links, ifindex))
		return 0;
	if (links.count)
		place = place_in(vrfs->ifindex, links.at->master ?: ifindex);
	free(links.at);
	return place;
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
