// SPDX-License-Identifier: GPL-2.0
#include "events.h"

/* For the attributes of an event beside its message. */
#define EVENT_ROOM 64

const struct genl_family *flowsig_family __ro_after_init;

/* By which the daemon can reach the sender. A bridge's port has no addresses. */
static int ifindex_of(const struct flowsig_packet *packet)
{
	const struct net_device *bridge = packet->attach == FLOWSIG_AT_BRIDGE ?
					  netdev_master_upper_dev_get_rcu(packet->skb->dev) : NULL;

	return bridge ? bridge->ifindex : packet->ifindex;
}

static enum flowsig_cmd command_for(const struct flowsig_datagram *message)
{
	u8 kind = flowsig_control_kind(message->payload, message->len);

	if (flowsig_kind_is_credential(kind))
		return FLOWSIG_CMD_CREDENTIAL;
	return kind == FLOWSIG_KIND_PIECE ? FLOWSIG_CMD_PIECE : FLOWSIG_CMD_ANNOUNCEMENT;
}

/* Returns whether a daemon got it. */
static bool multicast(struct flowsig_net *fn, const struct flowsig_packet *packet, bool listed,
		      bool loaded)
{
	const struct flowsig_datagram *message = &packet->datagram;
	enum flowsig_cmd command = command_for(message);
	unsigned int group = FLOWSIG_GROUP_EVENTS;
	struct sk_buff *skb;
	void *header;

	if (listed && genl_has_listeners(flowsig_family, fn->net, FLOWSIG_GROUP_LISTED))
		group = FLOWSIG_GROUP_LISTED;
	else if (!genl_has_listeners(flowsig_family, fn->net, group))
		return false;
	skb = genlmsg_new(nla_total_size(message->len) + EVENT_ROOM, GFP_ATOMIC | __GFP_NOWARN);
	if (!skb)
		return false;
	header = genlmsg_put(skb, 0, 0, flowsig_family, 0, command);
	if (!header ||
	    nla_put(skb,
		    command == FLOWSIG_CMD_ANNOUNCEMENT ? FLOWSIG_A_ANNOUNCEMENT : FLOWSIG_A_DATA,
		    message->len, message->payload) ||
	    nla_put(skb, FLOWSIG_A_SOURCE, sizeof(message->ends.source), message->ends.source) ||
	    nla_put_u32(skb, FLOWSIG_A_IFINDEX, ifindex_of(packet)) ||
	    (loaded && nla_put_flag(skb, FLOWSIG_A_LOADED))) {
		nlmsg_free(skb);
		return false;
	}
	genlmsg_end(skb, header);
	return !genlmsg_multicast_netns(flowsig_family, fn->net, skb, 0, group, GFP_ATOMIC);
}

void flowsig_event_send(struct flowsig_net *fn, const struct flowsig_packet *packet,
			enum flowsig_intake_action action, bool loaded)
{
	bool passed = action != FLOWSIG_INTAKE_MISS &&
		      multicast(fn, packet, action == FLOWSIG_INTAKE_PASS_LISTED, loaded);

	flowsig_net_count(fn,
			  passed ? FLOWSIG_NET_ANNOUNCEMENTS : FLOWSIG_NET_ANNOUNCEMENTS_MISSED);
}

/* Sparse cannot follow a lock that is lent. */
struct flowsig_intake *flowsig_host_intake_get(struct flowsig_rx_env *env)
{
	struct flowsig_net *fn = flowsig_rx_net(env);

	spin_lock(&fn->intake_lock);
	__release(&fn->intake_lock);
	return fn->intake;
}

void flowsig_host_intake_put(struct flowsig_rx_env *env)
{
	struct flowsig_net *fn = flowsig_rx_net(env);

	__acquire(&fn->intake_lock);
	spin_unlock(&fn->intake_lock);
}
