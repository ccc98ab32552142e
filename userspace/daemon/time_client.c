// SPDX-License-Identifier: GPL-2.0
/* Asks senders for their time, and hands each bound to the module. */
#include <netinet/in.h>
#include <unistd.h>

#include "daemon/daemon.h"

#define BATCH		64
#define SOCKET_BUFFER	(1 << 20)

static void ask_after(struct flowsig_peer *peer, u64 delay)
{
	sd_event_source_set_time_relative(peer->timer, delay / NSEC_PER_USEC);
	sd_event_source_set_enabled(peer->timer, SD_EVENT_ONESHOT);
}

/* Returns false if a bound was refused, or if the session is gone and the peer freed. */
static bool report(struct flowsig_peer *peer, enum flowsig_sync sync,
		   const struct flowsig_bound *bound)
{
	int err;

	if (!bound && sync == peer->sync)
		return true;
	peer->sync = sync;
	err = flowsig_module_set_bound(&peer->daemon->module, peer->service_key.hash, sync, bound,
				       peer->generation);
	if (err == -ENOENT || err == -ENOPKG) {
		flowsig_peer_free(peer);
		return false;
	}
	return !err || !bound;
}

static void hear_reply(struct flowsig_daemon *daemon, const u8 *reply, size_t len,
		       const struct sockaddr_in6 *from)
{
	struct flowsig_peer *peer = flowsig_peer_find(&daemon->peers, reply, len);
	struct flowsig_bound bound;
	struct flowsig_info info;
	int err;

	if (!peer || !peer->timer || flowsig_module_get_info(&daemon->module, &info))
		return;
	err = flowsig_asker_take_reply(&peer->client.asker, &bound, &peer->service_key, reply, len,
				       info.raw_time);
	if (err == -EBADMSG && peer->client.unanswered)
		report(peer, FLOWSIG_SYNC_BAD_REPLY, NULL);
	if (err || !report(peer, FLOWSIG_SYNC_ANSWERED, &bound))
		return;

	flowsig_peer_set_live(peer);
	ask_after(peer, flowsig_time_client_answered(&peer->client, &bound, from->sin6_addr.s6_addr,
						     ntohs(from->sin6_port), from->sin6_scope_id));
}

static int on_replies(sd_event_source *source, int fd, u32 events, void *context)
{
	for (int i = 0; i < BATCH; i++) {
		u8 reply[FLOWSIG_TIME_REQUEST_LEN];
		struct sockaddr_in6 from;
		socklen_t from_len = sizeof(from);
		ssize_t len = recvfrom(fd, reply, sizeof(reply), MSG_DONTWAIT,
				       (struct sockaddr *)&from, &from_len);

		if (len < 0)
			break;
		hear_reply(context, reply, len, &from);
	}
	return 0;
}

/* Opened when first needed. Returns a negative number on failure. */
static int client_socket(struct flowsig_daemon *daemon, unsigned int place)
{
	sd_event_source **replies = &daemon->peers.replies[place];
	int fd, size = SOCKET_BUFFER;

	if (*replies)
		return sd_event_source_get_io_fd(*replies);
	fd = flowsig_vrf_socket(&daemon->vrfs, place);
	if (fd < 0)
		return fd;
	setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size));
	if (sd_event_add_io(daemon->loop, replies, fd, EPOLLIN, on_replies, daemon) < 0) {
		close(fd);
		return -1;
	}
	sd_event_source_set_io_fd_own(*replies, true);
	return fd;
}

/* Returns whether it left for any address. */
static bool request_send_in(struct flowsig_peer *peer, const u8 *request, unsigned int place)
{
	int fd = client_socket(peer->daemon, place);
	bool sent = false;

	for (size_t i = 0; fd >= 0 && i < FLOWSIG_TIME_ADDRESSES; i++) {
		const struct flowsig_time_address *at = &peer->client.addresses[i];
		struct sockaddr_in6 to = {
			.sin6_family = AF_INET6,
			.sin6_port = htons(at->port),
			.sin6_scope_id = at->ifindex,
		};

		memcpy(&to.sin6_addr, at->address, sizeof(to.sin6_addr));
		if (flowsig_time_client_asks_at(&peer->client, i, sent))
			sent |= sendto(fd, request, FLOWSIG_TIME_REQUEST_LEN, MSG_DONTWAIT,
				       (struct sockaddr *)&to, sizeof(to)) > 0;
	}
	return sent;
}

/* The default VRF too: the sender's time service may be on another network than its stream. */
static bool request_send(struct flowsig_peer *peer, const u8 *request)
{
	bool sent = request_send_in(peer, request, 0);

	for (unsigned int place = 1; place < FLOWSIG_MAX_VRFS; place++)
		if (peer->vrfs & BIT(place) && peer->daemon->vrfs.ifindex[place])
			sent |= request_send_in(peer, request, place);
	return sent;
}

static int on_due(sd_event_source *source, u64 time, void *context)
{
	struct flowsig_peer *peer = context;
	u8 request[FLOWSIG_TIME_REQUEST_LEN];
	struct flowsig_info info;
	u64 delay;

	if (flowsig_module_get_info(&peer->daemon->module, &info)) {
		flowsig_peer_free(peer);
		return 0;
	}
	/* The raw clock stands still in a suspend, so a nonce from before one proves nothing. */
	if (info.generation != peer->generation)
		peer->client.asker = (struct flowsig_asker){};
	peer->generation = info.generation;

	delay = flowsig_time_client_ask(&peer->client, request, &peer->service_key, info.raw_time);
	if (!delay) {
		if (peer->sync == FLOWSIG_SYNC_ASKING || peer->sync == FLOWSIG_SYNC_ANSWERED)
			report(peer, FLOWSIG_SYNC_NO_REPLY, NULL);
		return 0;
	}
	if (!request_send(peer, request)) {
		if (!report(peer, FLOWSIG_SYNC_NO_ROUTE, NULL))
			return 0;
	} else if (peer->sync == FLOWSIG_SYNC_NO_ROUTE &&
		   !report(peer, FLOWSIG_SYNC_ASKING, NULL)) {
		return 0;
	}
	ask_after(peer, delay);
	return 0;
}

static void address_inherit(struct flowsig_peer *peer, u16 port)
{
	const struct flowsig_peer *other;

	TAILQ_FOREACH_REVERSE(other, &peer->daemon->peers.list, flowsig_peer_list, link)
		if (!memcmp(other->identity, peer->identity, sizeof(peer->identity)) &&
		    flowsig_time_client_inherit(&peer->client, &other->client, port))
			return;
}

void flowsig_peer_ask(struct flowsig_peer *peer, const struct flowsig_announcement *announcement,
		      const struct flowsig_origin *origin)
{
	bool afresh = !origin->loaded || !peer->timer;

	if (afresh)
		peer->sync = FLOWSIG_SYNC_ASKING;
	if (!announcement->contact.port) {
		report(peer, FLOWSIG_SYNC_NO_SERVICE, NULL);
		return;
	}
	peer->vrfs |= BIT(flowsig_vrf_of(&peer->daemon->vrfs, origin->ifindex));
	if (!peer->timer)
		address_inherit(peer, announcement->contact.port);

	if (!peer->timer && sd_event_add_time(peer->daemon->loop, &peer->timer, CLOCK_MONOTONIC,
					      U64_MAX, 1000, on_due, peer) < 0)
		return;
	if (flowsig_time_client_heard(&peer->client, announcement, origin->source, origin->ifindex,
				      afresh))
		ask_after(peer, 0);
}
