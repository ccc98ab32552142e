// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "daemon/daemon.h"

/* That are live, and as many again that may be replays. Neither kind pushes out the other. */
#define MAX_PEERS	FLOWSIG_MAX_FLOWS
#define MAX_OWN_PEERS	(MAX_PEERS / FLOWSIG_QUOTA_PARTS)
/* Longer than two of the longest announcement intervals. */
#define SILENCE		(150 * NSEC_PER_SEC)

struct flowsig_peer *flowsig_peer_find(struct flowsig_peers *peers, const u8 *message, size_t len)
{
	struct flowsig_peer *peer;

	if (!flowsig_control_kind(message, len))
		return NULL;
	TAILQ_FOREACH(peer, &peers->list, link)
		if (!memcmp(peer->service_key.hash, flowsig_control_session(message),
			    FLOWSIG_SESSION_ID_LEN))
			return peer;
	return NULL;
}

void flowsig_peer_free(struct flowsig_peer *peer)
{
	struct flowsig_peers *peers = &peer->daemon->peers;

	TAILQ_REMOVE(&peers->list, peer, link);
	peers->count[peer->live]--;
	sd_event_source_disable_unref(peer->timer);
	flowsig_collector_uninit(&peer->collector);
	free(peer);
}

static bool peers_are_none(const struct flowsig_peers *peers)
{
	return !peers->count[false] && !peers->count[true];
}

static void peers_expire(struct flowsig_peers *peers, u64 now)
{
	while (!peers_are_none(peers) && TAILQ_FIRST(&peers->list)->heard_at + SILENCE < now)
		flowsig_peer_free(TAILQ_FIRST(&peers->list));
	if (peers_are_none(peers))
		TAILQ_INIT(&peers->list);
}

/* An @identity that has more than its part of a full table gives up one of its own. */
static void peers_make_room(struct flowsig_peers *peers, bool live, const u8 *identity)
{
	struct flowsig_peer *peer, *oldest = NULL, *oldest_own = NULL;
	size_t own = 0;

	if (peers->count[live] < MAX_PEERS)
		return;
	TAILQ_FOREACH(peer, &peers->list, link) {
		if (peer->live != live)
			continue;
		oldest = oldest ?: peer;
		if (!memcmp(peer->identity, identity, sizeof(peer->identity)) && !own++)
			oldest_own = peer;
	}
	flowsig_peer_free(own >= MAX_OWN_PEERS ? oldest_own : oldest);
}

void flowsig_peer_set_live(struct flowsig_peer *peer)
{
	struct flowsig_peers *peers = &peer->daemon->peers;

	if (peer->live)
		return;
	peers_make_room(peers, true, peer->identity);
	peers->count[false]--;
	peers->count[true]++;
	peer->live = true;
}

/* Returns the peer, taken off the list, or NULL. */
static struct flowsig_peer *peer_take(struct flowsig_daemon *daemon,
				      const struct flowsig_announcement *announcement, u64 now)
{
	struct flowsig_peers *peers = &daemon->peers;
	struct flowsig_peer *peer;

	TAILQ_FOREACH(peer, &peers->list, link) {
		if (!memcmp(peer->service_key.hash, announcement->params.hash, FLOWSIG_HASH_LEN)) {
			TAILQ_REMOVE(&peers->list, peer, link);
			return peer;
		}
	}
	peers_expire(peers, now);
	peers_make_room(peers, false, announcement->params.identity);
	peer = calloc(1, sizeof(*peer));
	if (!peer)
		return NULL;
	peer->daemon = daemon;
	memcpy(peer->service_key.hash, announcement->params.hash, FLOWSIG_HASH_LEN);
	memcpy(peer->service_key.key, announcement->contact.key, sizeof(peer->service_key.key));
	memcpy(peer->identity, announcement->params.identity, sizeof(peer->identity));
	peers->count[false]++;
	return peer;
}

struct flowsig_peer *flowsig_peer_heard(struct flowsig_daemon *daemon,
					const struct flowsig_announcement *announcement, bool sync,
					const struct flowsig_origin *origin)
{
	u64 now = flowsig_clock_ns(CLOCK_MONOTONIC);
	struct flowsig_hors_params params;
	struct flowsig_peer *peer;
	bool timed = flowsig_announcement_hors(announcement, &params);

	peer = timed || sync ? peer_take(daemon, announcement, now) : NULL;
	if (!peer)
		return NULL;
	TAILQ_INSERT_TAIL(&daemon->peers.list, peer, link);
	peer->heard_at = now;
	peer->collector.len = timed ? flowsig_hors_checkpoint_len(&params) : 0;
	/* A session that has been loaded afresh has lost the checkpoint that it had. */
	if (!origin->loaded)
		peer->collector.finished = false;

	if (!sync) {
		peer->timer = sd_event_source_disable_unref(peer->timer);
		/* It is valid by this host's clock. */
		flowsig_peer_set_live(peer);
	}
	return peer;
}

void flowsig_peer_piece(struct flowsig_daemon *daemon, const u8 *message, size_t len)
{
	struct flowsig_peer *peer = flowsig_peer_find(&daemon->peers, message, len);
	struct flowsig_collector *collector;

	if (!peer || !peer->collector.len)
		return;
	collector = &peer->collector;
	if (flowsig_collector_add(collector, &peer->service_key, message, len) != 1)
		return;
	if (flowsig_module_checkpoint(&daemon->module, peer->service_key.hash, collector->shares,
				      collector->len))
		collector->finished = false;
	flowsig_collector_uninit(collector);
}

void flowsig_peers_uninit(struct flowsig_peers *peers)
{
	peers_expire(peers, U64_MAX);
	for (size_t i = 0; i < FLOWSIG_MAX_VRFS; i++)
		sd_event_source_unref(peers->replies[i]);
}
