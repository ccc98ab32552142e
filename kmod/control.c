// SPDX-License-Identifier: GPL-2.0
#include "backlog.h"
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

static void take_announcement(struct flowsig_net *fn, const u8 *message, size_t len)
{
	if (flowsig_session_find(fn, message + FLOWSIG_MAGIC_LEN + 2))
		return;
	if (announcement_is_within_rate(fn) && flowsig_netlink_announce(fn, message, len))
		flowsig_net_count(fn, FLOWSIG_NET_ANNOUNCEMENTS);
	else
		flowsig_net_count(fn, FLOWSIG_NET_ANNOUNCEMENTS_MISSED);
}

/* Returns 0 for a message that is too short or of another version. */
static u8 kind_of(const struct flowsig_datagram *message)
{
	if (!message->payload || message->len < FLOWSIG_MAGIC_LEN + FLOWSIG_LEAD_LEN ||
	    message->payload[FLOWSIG_MAGIC_LEN] != FLOWSIG_WIRE_VERSION)
		return 0;
	return message->payload[FLOWSIG_MAGIC_LEN + 1];
}

/* Returns whether the packet is being held. */
static bool take(struct flowsig_net *fn, struct flowsig_packet *packet,
		 const struct nf_hook_state *state)
{
	const struct flowsig_datagram *message = &packet->datagram;
	u8 kind;

	flowsig_net_count(fn, FLOWSIG_NET_CONTROL_RECEIVED);
	flowsig_packet_map(packet, flowsig_workspace()->packet);
	kind = kind_of(message);

	if (kind == FLOWSIG_KIND_MANIFEST) {
		struct flowsig_hearing hearing;

		flowsig_hearing_init(&hearing, fn, NULL, packet);
		return flowsig_backlog_receive(&hearing, state) == NF_STOLEN;
	}
	if (kind == FLOWSIG_KIND_ANNOUNCEMENT && message->len <= FLOWSIG_MAX_ANNOUNCEMENT)
		take_announcement(fn, message->payload, message->len);
	else
		flowsig_net_count(fn, FLOWSIG_NET_CONTROL_REFUSED);
	return false;
}

unsigned int flowsig_control_receive(struct flowsig_net *fn, struct flowsig_packet *packet,
				     const struct nf_hook_state *state)
{
	struct sk_buff *skb = packet->skb, *next;

	if (flowsig_skb_is_merged(skb)) {
		skb = flowsig_skb_segment(skb, true);
		if (!skb)
			return NF_DROP;
	}
	skb_list_walk_safe(skb, skb, next) {
		skb_mark_not_on_list(skb);
		if (flowsig_packet_parse(packet, skb, state->pf) != FLOWSIG_PARSE_UDP ||
		    !flowsig_control_is_ours(packet) || !take(fn, packet, state))
			consume_skb(skb);
	}
	return NF_STOLEN;
}
