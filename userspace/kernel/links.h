/* SPDX-License-Identifier: GPL-2.0 */
/* This namespace's interfaces and multicast routes, which anyone may read. */
#ifndef FLOWSIG_KERNEL_LINKS_H
#define FLOWSIG_KERNEL_LINKS_H

#include "core/base/interfaces.h"

struct flowsig_link {
	struct flowsig_interface interface;
	int ifindex;
	int master;	/* these two are 0 for none */
	int parent;	/* that a VLAN or the like lies on */
	bool is_bridge;
	bool is_vrf;
};

/* The caller frees @at in both. */
struct flowsig_links {
	struct flowsig_link *at;
	size_t count;
};

/* Those that have somewhere to send a packet. */
struct flowsig_mroutes {
	struct flowsig_mroute {
		u8 group[16];
		int ifindex;	/* of the interface that it takes packets from */
	} *at;
	size_t count;
};

/* Each returns whether it could, and is otherwise empty. Reads the link @ifindex, or all for 0. */
bool flowsig_links_read(struct flowsig_links *links, int ifindex);
bool flowsig_mroutes_read(struct flowsig_mroutes *mroutes);

/* NULL if there is none. */
const struct flowsig_link *flowsig_link_by_index(const struct flowsig_links *links, int ifindex);
const struct flowsig_link *flowsig_link_by_name(const struct flowsig_links *links,
						const struct flowsig_interface *interface);

#endif
