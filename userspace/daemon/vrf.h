/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The host's VRFs. A socket hears only the one that it is bound to, so time sync needs one in
 * each.
 */
#ifndef FLOWSIG_DAEMON_VRF_H
#define FLOWSIG_DAEMON_VRF_H

#include <systemd/sd-event.h>

#include "kernel/module/netlink.h"

/* The default one included. */
#define FLOWSIG_MAX_VRFS 32

struct flowsig_daemon;

struct flowsig_vrfs {
	/* Of each one's device. The first is the default VRF, and a later 0 is a free place. */
	int ifindex[FLOWSIG_MAX_VRFS];
	struct mnl_socket *events;
	sd_event_source *source;
	void (*changed)(struct flowsig_daemon *daemon, unsigned int place);
};

/* @changed is called for each place whose VRF has come or gone. */
int flowsig_vrfs_init(struct flowsig_daemon *daemon,
		      void (*changed)(struct flowsig_daemon *daemon, unsigned int place));
void flowsig_vrfs_uninit(struct flowsig_vrfs *vrfs);
/* The place of the VRF that an interface belongs to. */
unsigned int flowsig_vrf_of(const struct flowsig_vrfs *vrfs, int ifindex);
/* A UDP socket for both IP versions in that VRF, or a negative errno. */
int flowsig_vrf_socket(const struct flowsig_vrfs *vrfs, unsigned int place);

#endif
