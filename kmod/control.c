// SPDX-License-Identifier: GPL-2.0
#include "backlog.h"
#include "control.h"
#include "drop.h"
#include "netlink.h"
#include "session.h"

/*
 * For announcements, for pieces, and for those of either that were listed. Each
 * costs the daemon up to one signature check. The burst lets every flow start at once.
 */
#define EVENTS_PER_SECOND	2000
#define EVENT_BURST		FLOWSIG_MAX_FLOWS
/* No checkpoint is cut finer than this. */
#define MIN_PIECE		1024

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

static bool was_listed(struct flowsig_net *fn, const struct flowsig_datagram *message)
{
	u64 digest = flowsig_control_digest(message->payload, message->len);
	bool listed;

	spin_lock(&fn->event_lock);
	listed = flowsig_expected_take(fn->expected, digest);
	spin_unlock(&fn->event_lock);
	return listed;
}

static void pass_on(struct flowsig_net *fn, struct flowsig_event *event, u64 *clock)
{
	event->listed = was_listed(fn, &event->packet->datagram) &&
			is_within_rate(fn, &fn->listed_clock);
	count_event(fn, (event->listed || is_within_rate(fn, clock)) &&
		    flowsig_netlink_event(fn, event));
}

/* A daemon that has been restarted must learn again which sessions it has to tend. */
static bool needs_tending(const struct flowsig_net_session *session)
{
	return session->synced || flowsig_session_timed(session);
}

static bool is_due_again(struct flowsig_net_session *session, const struct flowsig_datagram *message)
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

static struct flowsig_net_session *session_named(struct flowsig_net *fn,
						 const struct flowsig_datagram *message)
{
	struct flowsig_net_session *session;

	session = flowsig_session_find(fn, flowsig_control_session(message->payload));
	return session && !flowsig_clock_is_void(session) ? session : NULL;
}

/* A part cannot be matched with a loaded session's hash, so it always counts against the rate. */
static void take_announcement(struct flowsig_net *fn, const struct flowsig_packet *packet,
			      bool whole)
{
	struct flowsig_net_session *session = session_named(fn, &packet->datagram);
	struct flowsig_event event = {
		.cmd = FLOWSIG_CMD_ANNOUNCEMENT, .packet = packet, .loaded = session,
	};

	if (session && !needs_tending(session))
		return;
	if (!session || !whole)
		pass_on(fn, &event, &fn->announcement_clock);
	else if (is_due_again(session, &packet->datagram))
		count_event(fn, flowsig_netlink_event(fn, &event));
}

static bool take_piece(struct flowsig_net *fn, const struct flowsig_packet *packet)
{
	struct flowsig_event event = { .cmd = FLOWSIG_CMD_PIECE, .packet = packet };

	if (packet->datagram.len < MIN_PIECE)
		return false;
	pass_on(fn, &event, &fn->piece_clock);
	return true;
}

/* The timed session that @message names, if there is a bound on its clock. */
static struct flowsig_net_session *timed_session_named(struct flowsig_net *fn,
						       const struct flowsig_datagram *message,
						       u64 *now)
{
	struct flowsig_net_session *session = session_named(fn, message);
	struct flowsig_moment moment = flowsig_moment_now();

	if (!session || !flowsig_session_timed(session) ||
	    !flowsig_clock_bound(session, &moment, now))
		return NULL;
	return session;
}

static bool take_beacon(struct flowsig_net *fn, const struct flowsig_datagram *message)
{
	struct flowsig_net_session *session;
	bool listed, genuine;
	u64 now;

	session = timed_session_named(fn, message, &now);
	if (!session)
		return false;
	listed = was_listed(fn, message);
	flowsig_session_lock(session);
	genuine = flowsig_session_timed(session)->hear(session->core.key,
						       message->payload + FLOWSIG_BODY_AT,
						       message->len - FLOWSIG_BODY_AT, listed, now,
						       &flowsig_workspace()->scratch.signature);
	flowsig_session_unlock(session);
	return genuine;
}

static bool take_digests(struct flowsig_net *fn, const struct flowsig_datagram *message)
{
	struct flowsig_net_session *session;
	enum flowsig_counter verdict;
	u64 now;

	session = timed_session_named(fn, message, &now);
	if (!session)
		return false;
	flowsig_session_lock(session);
	verdict = flowsig_digests_verify(message->payload, message->len, &session->core,
					 &session->newest_list, now,
					 &flowsig_workspace()->scratch.signature);
	flowsig_session_unlock(session);
	if (verdict != FLOWSIG_VERIFIED)
		return verdict == FLOWSIG_REPLAYED;
	spin_lock(&fn->event_lock);
	flowsig_expected_add(fn->expected, message->payload, message->len);
	spin_unlock(&fn->event_lock);
	return true;
}

/* Takes a message that is about no block. Returns false if it is refused. */
static bool take(struct flowsig_net *fn, const struct flowsig_packet *packet, u8 kind)
{
	switch (kind) {
	case FLOWSIG_KIND_ANNOUNCEMENT:
	case FLOWSIG_KIND_PART:
		take_announcement(fn, packet, kind == FLOWSIG_KIND_ANNOUNCEMENT);
		return true;
	case FLOWSIG_KIND_PIECE:
		return take_piece(fn, packet);
	case FLOWSIG_KIND_BEACON:
		return take_beacon(fn, &packet->datagram);
	case FLOWSIG_KIND_DIGESTS:
		return take_digests(fn, &packet->datagram);
	}
	return false;
}

unsigned int flowsig_control_receive(struct flowsig_net *fn, struct flowsig_packet *packet,
				     const struct nf_hook_state *state)
{
	const struct flowsig_datagram *message = &packet->datagram;
	u8 kind;

	if (!flowsig_control_is_ours(packet))
		return NF_ACCEPT;
	flowsig_net_count(fn, FLOWSIG_NET_CONTROL_RECEIVED);
	flowsig_packet_map(packet, flowsig_workspace()->packet);
	kind = message->payload ? flowsig_control_kind(message->payload, message->len) : 0;

	if (flowsig_kind_is_of_block(kind)) {
		struct flowsig_hearing hearing;

		flowsig_hearing_init(&hearing, fn, NULL, packet);
		if (flowsig_backlog_receive(&hearing, state) == NF_STOLEN)
			return NF_STOLEN;
	} else if (message->len > FLOWSIG_MAX_CONTROL || !take(fn, packet, kind)) {
		flowsig_drop_note_stray(fn, &message->ends, FLOWSIG_NET_CONTROL_REFUSED, 1, false);
	}
	consume_skb(packet->skb);
	return NF_STOLEN;
}
