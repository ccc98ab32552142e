// SPDX-License-Identifier: GPL-2.0
#include <linux/rtnetlink.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "kernel/links.h"
#include "kernel/module/netlink.h"

#define BUFFER_SIZE (32 << 10)

/* A dump fails if its subject changes under it. */
static bool ask(u16 type, bool dump, const void *header, size_t size, mnl_cb_t read, void *context)
{
	struct mnl_socket *socket = mnl_socket_open2(NETLINK_ROUTE, SOCK_CLOEXEC);
	u32 buffer[BUFFER_SIZE / sizeof(u32)];
	struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
	ssize_t result;

	if (!socket)
		return false;
	memcpy(mnl_nlmsg_put_extra_header(request, size), header, size);
	request->nlmsg_type = type;
	request->nlmsg_flags = NLM_F_REQUEST | (dump ? NLM_F_DUMP : NLM_F_ACK);
	result = mnl_socket_sendto(socket, request, request->nlmsg_len);
	while (result > 0 && (result = mnl_socket_recvfrom(socket, buffer, sizeof(buffer))) > 0)
		result = mnl_cb_run(buffer, result, 0, 0, read, context);
	mnl_socket_close(socket);
	return !result;
}

static int read_link(const struct nlmsghdr *message, void *context)
{
	const struct nlattr *attrs[IFLA_LINK_NETNSID + 1], *info[IFLA_INFO_KIND + 1] = {};
	const struct ifinfomsg *header = mnl_nlmsg_get_payload(message);
	struct flowsig_links *links = context;
	struct flowsig_link *link = reallocarray(links->at, links->count + 1, sizeof(*link));

	if (!link)
		return MNL_CB_ERROR;
	links->at = link;
	link += links->count++;
	flowsig_netlink_index(attrs, ARRAY_SIZE(attrs), header + 1,
			      mnl_nlmsg_get_payload_len(message) - sizeof(*header));
	if (attrs[IFLA_LINKINFO])
		flowsig_netlink_index(info, ARRAY_SIZE(info),
				      mnl_attr_get_payload(attrs[IFLA_LINKINFO]),
				      mnl_attr_get_payload_len(attrs[IFLA_LINKINFO]));
	*link = (struct flowsig_link){
		.ifindex = header->ifi_index,
		.master = flowsig_attr_number(attrs[IFLA_MASTER]),
		.parent = attrs[IFLA_LINK_NETNSID] ? 0 : flowsig_attr_number(attrs[IFLA_LINK]),
		.is_bridge = !strcmp(flowsig_attr_string(info[IFLA_INFO_KIND]), "bridge"),
		.is_vrf = !strcmp(flowsig_attr_string(info[IFLA_INFO_KIND]), "vrf"),
	};
	flowsig_attr_copy(link->interface.name, sizeof(link->interface.name) - 1,
			  attrs[IFLA_IFNAME]);
	return MNL_CB_OK;
}

bool flowsig_links_read(struct flowsig_links *links, int ifindex)
{
	const struct ifinfomsg header = { .ifi_index = ifindex };

	*links = (struct flowsig_links){};
	if (ask(RTM_GETLINK, !ifindex, &header, sizeof(header), read_link, links))
		return true;
	free(links->at);
	*links = (struct flowsig_links){};
	return false;
}

static int read_mroute(const struct nlmsghdr *message, void *context)
{
	const struct rtmsg *header = mnl_nlmsg_get_payload(message);
	const struct nlattr *attrs[RTA_MULTIPATH + 1];
	struct flowsig_mroutes *mroutes = context;
	struct flowsig_mroute *mroute;
	size_t len = header->rtm_family == RTNL_FAMILY_IPMR ? 4 : 16;

	flowsig_netlink_index(attrs, ARRAY_SIZE(attrs), header + 1,
			      mnl_nlmsg_get_payload_len(message) - sizeof(*header));
	/* A kernel that cannot route multicast answers with its other routes. */
	if ((header->rtm_family != RTNL_FAMILY_IPMR && header->rtm_family != RTNL_FAMILY_IP6MR) ||
	    !attrs[RTA_MULTIPATH] || !mnl_attr_get_payload_len(attrs[RTA_MULTIPATH]))
		return MNL_CB_OK;
	mroute = reallocarray(mroutes->at, mroutes->count + 1, sizeof(*mroute));
	if (!mroute)
		return MNL_CB_ERROR;
	mroutes->at = mroute;
	mroute += mroutes->count++;
	*mroute = (struct flowsig_mroute){
		.group = { [10] = 0xff, [11] = 0xff },
		.ifindex = flowsig_attr_number(attrs[RTA_IIF]),
	};
	flowsig_attr_copy(mroute->group + sizeof(mroute->group) - len, len, attrs[RTA_DST]);
	return MNL_CB_OK;
}

bool flowsig_mroutes_read(struct flowsig_mroutes *mroutes)
{
	const struct rtmsg ipv4 = { .rtm_family = RTNL_FAMILY_IPMR };
	const struct rtmsg ipv6 = { .rtm_family = RTNL_FAMILY_IP6MR };

	*mroutes = (struct flowsig_mroutes){};
	if (ask(RTM_GETROUTE, true, &ipv4, sizeof(ipv4), read_mroute, mroutes) &&
	    ask(RTM_GETROUTE, true, &ipv6, sizeof(ipv6), read_mroute, mroutes))
		return true;
	free(mroutes->at);
	*mroutes = (struct flowsig_mroutes){};
	return false;
}

const struct flowsig_link *flowsig_link_by_index(const struct flowsig_links *links, int ifindex)
{
	for (size_t i = 0; i < links->count; i++)
		if (links->at[i].ifindex == ifindex)
			return &links->at[i];
	return NULL;
}

const struct flowsig_link *flowsig_link_by_name(const struct flowsig_links *links,
						const struct flowsig_interface *interface)
{
	for (size_t i = 0; i < links->count; i++)
		if (flowsig_interface_equal(&links->at[i].interface, interface))
			return &links->at[i];
	return NULL;
}
