// SPDX-License-Identifier: GPL-2.0
#include "control.h"
#include "netlink.h"
#include "session.h"

/* Each costs the daemon up to one signature check. The burst lets every flow start at once. */
#define ANNOUNCEMENTS_PER_SECOND	2000
#define ANNOUNCEMENT_BURST		FLOWSIG_MAX_FLOWS

bool flowsig_control_is_ours(const struct flowsig_packet *packet)
{
	u8 magic[FLOWSIG_MAGIC_LEN];

	return packet->datagram.len >= sizeof(magic) &&
	       !skb_copy_bits(packet->skb, flowsig_packet_payload_offset(packet), magic,
			      sizeof(magic)) &&
	       !memcmp(magic, FLOWSIG_MAGIC, sizeof(magic));
}

static bool announcement_is_within_rate(struct flowsig_net *fn)
{
	const s64 cost = NSEC_PER_SEC / ANNOUNCEMENTS_PER_SECOND;
	s64 now = ktime_get_ns();
	bool within;

	spin_lock(&fn->announce_lock);
	fn->announce_clock = max_t(s64, fn->announce_clock, now);
	within = fn->announce_clock - now < cost * ANNOUNCEMENT_BURST;
	if (within)
		fn->announce_clock += cost;
	spin_unlock(&fn->announce_lock);
	return within;
}

/* Returns whether the message was well formed. */
static bool take_message(struct flowsig_net *fn, const u8 *message, size_t len)
{
	const u8 *lead = message + FLOWSIG_MAGIC_LEN;

	if (len < FLOWSIG_MAGIC_LEN + FLOWSIG_LEAD_LEN || lead[0] != FLOWSIG_WIRE_VERSION ||
	    lead[1] != FLOWSIG_KIND_ANNOUNCEMENT || len > FLOWSIG_MAX_ANNOUNCEMENT)
		return false;
	if (flowsig_session_find(fn, lead + 2))
		return true;
	if (announcement_is_within_rate(fn) && flowsig_netlink_announce(fn, message, len))
		flowsig_net_count(fn, FLOWSIG_NET_ANNOUNCEMENTS);
	else
		flowsig_net_count(fn, FLOWSIG_NET_ANNOUNCEMENTS_MISSED);
	return true;
}

static void take(struct flowsig_net *fn, struct flowsig_packet *packet)
{
	flowsig_net_count(fn, FLOWSIG_NET_CONTROL_RECEIVED);
	flowsig_packet_map(packet, flowsig_workspace()->packet);
	if (!packet->datagram.payload ||
	    !take_message(fn, packet->datagram.payload, packet->datagram.len))
		flowsig_net_count(fn, FLOWSIG_NET_CONTROL_REFUSED);
}

unsigned int flowsig_control_receive(struct flowsig_net *fn, struct flowsig_packet *packet,
				     const struct nf_hook_state *state)
{
	struct sk_buff *skb = packet->skb, *next;

	if (skb_is_gso(skb)) {
		skb = flowsig_skb_segment(skb, true);
		if (!skb)
			return NF_DROP;
	}
	skb_list_walk_safe(skb, skb, next) {
		skb_mark_not_on_list(skb);
		if (flowsig_packet_parse(packet, skb, state->pf) == FLOWSIG_PARSE_UDP &&
		    flowsig_control_is_ours(packet))
			take(fn, packet);
		consume_skb(skb);
	}
	return NF_STOLEN;
}
