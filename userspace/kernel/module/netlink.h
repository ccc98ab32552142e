/* SPDX-License-Identifier: GPL-2.0 */
/* Generic netlink: requests with their replies and extended acks, and events. */
#ifndef FLOWSIG_KERNEL_MODULE_NETLINK_H
#define FLOWSIG_KERNEL_MODULE_NETLINK_H

#include <libmnl/libmnl.h>

#include "base/log.h"

struct flowsig_netlink {
	struct mnl_socket *socket;
	u32 sequence;
	struct nlmsghdr *request;	/* in locked memory, since it carries keys */
	void *reply;
	struct flowsig_error error;		/* of the last failure */
};

/* Takes one message. Returns 0 or a negative errno. */
typedef int (*flowsig_netlink_reader)(const struct nlmsghdr *message, void *context);

int flowsig_netlink_init(struct flowsig_netlink *netlink);
void flowsig_netlink_uninit(struct flowsig_netlink *netlink);

/* Starts a request, which has room for FLOWSIG_MAX_MESSAGE bytes. */
struct nlmsghdr *flowsig_netlink_begin(struct flowsig_netlink *netlink, u16 family, u8 command,
				       u16 flags);
/*
 * Sends the request, wipes it, and passes each reply to @reader (if not NULL).
 * Returns -EAGAIN for a dump whose subject changed under it.
 */
int flowsig_netlink_send(struct flowsig_netlink *netlink, flowsig_netlink_reader reader,
			 void *context);

int flowsig_netlink_join(struct flowsig_netlink *netlink, u32 group);
/*
 * Passes on the kernel's next event. Returns -EAGAIN if none waits, and
 * -ENOBUFS if some were lost.
 */
int flowsig_netlink_read_event(struct flowsig_netlink *netlink, flowsig_netlink_reader reader,
			       void *context);

u8 flowsig_netlink_command(const struct nlmsghdr *message);
/* Files attributes under their types, and skips those from @count up. */
void flowsig_netlink_index(const struct nlattr **attrs, size_t count, const void *from, size_t len);
void flowsig_netlink_parse(const struct nlattr **attrs, size_t count,
			   const struct nlmsghdr *message);
/* An integer of any width; 0 if @attr is NULL. */
u64 flowsig_attr_number(const struct nlattr *attr);
/* Copies at most @size bytes, and returns how many. */
size_t flowsig_attr_copy(void *to, size_t size, const struct nlattr *attr);
/* An empty string if @attr is NULL or holds none. */
const char *flowsig_attr_string(const struct nlattr *attr);

#endif
