// SPDX-License-Identifier: GPL-2.0
#include "backlog.h"
#include "control.h"
#include "drop.h"
#include "netlink.h"
#include "session.h"

/*
 * For announcements and for pieces, each of which costs the daemon up to one
 * signature check. The burst lets every flow start at once.
 */
#define EVENTS_PER_SECOND	2000
#define EVENT_BURST		FLOWSIG_MAX_FLOWS

bool flowsig_control_is_ours(const struct flowsig_packet *packet)
{
	u8 magic[FLOWSIG_MAGIC_LEN];

	return packet->datagram.len >= sizeof(magic) &&
	       !skb_copy_bits(packet->skb, flowsig_packet_payload_offset(packet), magic,
			      sizeof(magic)) &&
	       !memcmp(magic, FLOWSIG_MAGIC, sizeof(magic));
}

static bool is_within_rate(struct flowsig_net *fn, u64 *clock)
{
	const s64 cost = NSEC_PER_SEC / EVENTS_PER_SECOND;
	s64 now = ktime_get_ns();
	bool within;

	spin_lock(&fn->event_lock);
	*clock = max_t(s64, *clock, now);
	within = *clock - now < cost * EVENT_BURST;
	if (within)
		*clock += cost;
	spin_unlock(&fn->event_lock);
	return within;
}

static void count_event(struct flowsig_net *fn, bool passed)
{
	flowsig_net_count(fn, passed ? FLOWSIG_NET_ANNOUNCEMENTS : FLOWSIG_NET_ANNOUNCEMENTS_MISSED);
}

/* A daemon that has been restarted must learn again which sessions it has to tend. */
static bool needs_tending(const struct flowsig_loaded *session)
{
	return session->synced || flowsig_session_timed(session);
}

static bool is_due_again(struct flowsig_loaded *session, const struct flowsig_datagram *message)
{
	const u8 domain = FLOWSIG_DOMAIN_ANNOUNCEMENT;
	u8 hash[FLOWSIG_HASH_LEN];

	if (time_is_after_jiffies(READ_ONCE(session->reported) + HZ))
		return false;
	flowsig_hash(hash, NULL, &domain, 1, message->payload + FLOWSIG_BODY_AT,
		     message->len - FLOWSIG_BODY_AT);
	if (memcmp(hash, session->core.hash, sizeof(hash)))
		return false;
	WRITE_ONCE(session->reported, jiffies);
	return true;
}

static struct flowsig_loaded *session_named(struct flowsig_net *fn,
					    const struct flowsig_datagram *message)
{
	struct flowsig_loaded *session;

	session = flowsig_session_find(fn, flowsig_control_session(message->payload));
	return session && !flowsig_clock_is_void(session) ? session : NULL;
}

/* A part cannot be matched with a loaded session's hash, so it always counts against the rate. */
static void take_announcement(struct flowsig_net *fn, const struct flowsig_packet *packet,
			      bool whole)
{
	struct flowsig_loaded *session = session_named(fn, &packet->datagram);

	if (session && !needs_tending(session))
		return;
	if (!session || !whole)
		count_event(fn, is_within_rate(fn, &fn->announcement_clock) &&
			    flowsig_netlink_announce(fn, packet, session));
	else if (is_due_again(session, &packet->datagram))
		count_event(fn, flowsig_netlink_announce(fn, packet, true));
}

static bool take_beacon(struct flowsig_net *fn, const struct flowsig_datagram *message)
{
	struct flowsig_loaded *session = session_named(fn, message);
	struct flowsig_moment moment = flowsig_moment_now();
	bool genuine;
	u64 now;

	if (!session || !flowsig_session_timed(session) ||
	    !flowsig_clock_bound(session, &moment, &now))
		return false;
	flowsig_session_lock(session);
	genuine = flowsig_session_timed(session)->hear(session->core.key,
						       message->payload + FLOWSIG_BODY_AT,
						       message->len - FLOWSIG_BODY_AT, now,
						       &flowsig_workspace()->scratch.signature);
	flowsig_session_unlock(session);
	return genuine;
}

/* Returns whether the packet is being held. */
static bool take(struct flowsig_net *fn, struct flowsig_packet *packet,
		 const struct nf_hook_state *state)
{
	const struct flowsig_datagram *message = &packet->datagram;
	u8 kind;

	flowsig_net_count(fn, FLOWSIG_NET_CONTROL_RECEIVED);
	flowsig_packet_map(packet, flowsig_workspace()->packet);
	kind = message->payload ? flowsig_control_kind(message->payload, message->len) : 0;

	if (flowsig_kind_is_of_block(kind)) {
		struct flowsig_hearing hearing;

		flowsig_hearing_init(&hearing, fn, NULL, packet);
		return flowsig_backlog_receive(&hearing, state) == NF_STOLEN;
	}
	if (message->len > FLOWSIG_MAX_CONTROL)
		kind = 0;
	if (kind == FLOWSIG_KIND_ANNOUNCEMENT || kind == FLOWSIG_KIND_PART)
		take_announcement(fn, packet, kind == FLOWSIG_KIND_ANNOUNCEMENT);
	else if (kind == FLOWSIG_KIND_PIECE)
		count_event(fn, is_within_rate(fn, &fn->piece_clock) &&
			    flowsig_netlink_piece(fn, packet));
	else if (kind != FLOWSIG_KIND_BEACON || !take_beacon(fn, message))
		flowsig_drop_note_stray(fn, &message->ends, FLOWSIG_NET_CONTROL_REFUSED, false);
	return false;
}

unsigned int flowsig_control_receive(struct flowsig_net *fn, struct flowsig_packet *packet,
				     const struct nf_hook_state *state)
{
	struct sk_buff *skb = packet->skb, *next;

	if (flowsig_skb_is_merged(skb)) {
		skb = flowsig_skb_segment(skb, true);
		if (!skb) {
			flowsig_drop_note_stray(fn, &packet->datagram.ends,
						FLOWSIG_NET_CONTROL_REFUSED, false);
			return NF_DROP;
		}
	}
	skb_list_walk_safe(skb, skb, next) {
		skb_mark_not_on_list(skb);
		if (flowsig_packet_parse(packet, skb, state->pf) != FLOWSIG_PARSE_UDP ||
		    !flowsig_control_is_ours(packet) || !take(fn, packet, state))
			consume_skb(skb);
	}
	return NF_STOLEN;
}
