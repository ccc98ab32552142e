// SPDX-License-Identifier: GPL-2.0
/* Asks senders for their time, and hands each bound to the module. */
#include <sodium.h>
#include <unistd.h>

#include "daemon/daemon.h"

#define FIRST_RETRY_US	50000
/* Then a peer waits for its next announcement, so a replayed one causes few requests. */
#define MAX_TRIES	FLOWSIG_TIME_NONCES
#define MIN_REFRESH_US	(2 * USEC_PER_SEC)
#define MAX_REFRESH_US	(64 * USEC_PER_SEC)
#define BATCH		64
#define SOCKET_BUFFER	(1 << 20)

enum {
	ANSWERED,	/* last */
	SIGNED,		/* in the announcement */
	SIGHTED,	/* the announcement's source, which a flood of copies can replace */
	INHERITED,	/* answered for another session of the identity */
};

static void ask_after(struct flowsig_peer *peer, u64 delay_us)
{
	/* Receivers that started together drift apart. */
	sd_event_source_set_time_relative(peer->timer,
					  delay_us - randombytes_uniform(delay_us / 4 + 1));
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
	u64 fresh_for;
	int err;

	if (!peer || !peer->timer || flowsig_module_get_info(&daemon->module, &info))
		return;
	err = flowsig_asker_take_reply(&peer->asker, &bound, &peer->service_key, reply, len,
				       info.raw_time);
	if (err == -EBADMSG && peer->unanswered)
		report(peer, FLOWSIG_SYNC_BAD_REPLY, NULL);
	if (err || !report(peer, FLOWSIG_SYNC_ANSWERED, &bound))
		return;

	flowsig_peer_set_live(peer);
	peer->unanswered = 0;
	peer->addresses[ANSWERED] = *from;
	fresh_for = peer->allowance > bound.round_trip ? peer->allowance - bound.round_trip : 0;
	fresh_for = fresh_for * FLOWSIG_DRIFT_PARTS / 2 / NSEC_PER_USEC;
	ask_after(peer, min_t(u64, max_t(u64, fresh_for, MIN_REFRESH_US), MAX_REFRESH_US));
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

static bool is_repeat(const struct flowsig_peer *peer, size_t at)
{
	for (size_t i = 0; i < at; i++)
		if (!memcmp(&peer->addresses[i], &peer->addresses[at], sizeof(*peer->addresses)))
			return true;
	return false;
}

/* Returns whether it left for any address. */
static bool request_send_in(struct flowsig_peer *peer, const u8 *request, unsigned int place)
{
	int fd = client_socket(peer->daemon, place);
	bool sent = false;

	for (size_t i = 0; fd >= 0 && i < ARRAY_SIZE(peer->addresses); i++) {
		if (!peer->addresses[i].sin6_port || is_repeat(peer, i))
			continue;
		sent |= sendto(fd, request, FLOWSIG_TIME_REQUEST_LEN, MSG_DONTWAIT,
			       (struct sockaddr *)&peer->addresses[i], sizeof(*peer->addresses)) > 0;
		if (sent && i == ANSWERED && !peer->unanswered)
			break;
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
	u64 delay_us = FIRST_RETRY_US;
	struct flowsig_info info;

	if (peer->unanswered == MAX_TRIES) {
		peer->unanswered++;
		if (peer->sync == FLOWSIG_SYNC_ASKING || peer->sync == FLOWSIG_SYNC_ANSWERED)
			report(peer, FLOWSIG_SYNC_NO_REPLY, NULL);
		return 0;
	}
	if (flowsig_module_get_info(&peer->daemon->module, &info)) {
		flowsig_peer_free(peer);
		return 0;
	}
	/* The raw clock stands still in a suspend, so a nonce from before one proves nothing. */
	if (info.generation != peer->generation)
		peer->asker = (struct flowsig_asker){};
	peer->generation = info.generation;

	flowsig_asker_ask(&peer->asker, request, &peer->service_key, info.raw_time);
	if (!request_send(peer, request)) {
		if (!report(peer, FLOWSIG_SYNC_NO_ROUTE, NULL))
			return 0;
	} else if (peer->sync == FLOWSIG_SYNC_NO_ROUTE && !report(peer, FLOWSIG_SYNC_ASKING, NULL)) {
		return 0;
	}
	for (unsigned int i = 0; i < peer->unanswered; i++)
		delay_us += delay_us / 2;
	peer->unanswered++;
	ask_after(peer, delay_us);
	return 0;
}

static void address_set(struct sockaddr_in6 *to, const u8 address[16], u16 port, u32 ifindex)
{
	*to = (struct sockaddr_in6){ .sin6_family = AF_INET6 };
	memcpy(&to->sin6_addr, address, sizeof(to->sin6_addr));
	if (IN6_IS_ADDR_LINKLOCAL(&to->sin6_addr))
		to->sin6_scope_id = ifindex;
	if (!IN6_IS_ADDR_UNSPECIFIED(&to->sin6_addr) && !flowsig_addr_is_multicast(address))
		to->sin6_port = htons(port);
}

static void address_inherit(struct flowsig_peer *peer, u16 port)
{
	const struct flowsig_peer *other;

	TAILQ_FOREACH_REVERSE(other, &peer->daemon->peers.list, flowsig_peer_list, link) {
		if (other->addresses[ANSWERED].sin6_port == htons(port) &&
		    !memcmp(other->identity, peer->identity, sizeof(peer->identity))) {
			peer->addresses[INHERITED] = other->addresses[ANSWERED];
			return;
		}
	}
}

void flowsig_time_client_heard(struct flowsig_peer *peer, const struct flowsig_contact *contact,
			       const struct flowsig_origin *origin)
{
	bool afresh = !origin->loaded || !peer->timer;

	if (afresh)
		peer->sync = FLOWSIG_SYNC_ASKING;
	if (!contact->port) {
		report(peer, FLOWSIG_SYNC_NO_SERVICE, NULL);
		return;
	}
	address_set(&peer->addresses[SIGNED], contact->address, contact->port, origin->ifindex);
	address_set(&peer->addresses[SIGHTED], origin->source, contact->port, origin->ifindex);
	peer->vrfs |= BIT(flowsig_vrf_of(&peer->daemon->vrfs, origin->ifindex));
	if (!peer->timer)
		address_inherit(peer, contact->port);

	if (!peer->timer && sd_event_add_time(peer->daemon->loop, &peer->timer, CLOCK_MONOTONIC,
					      U64_MAX, 1000, on_due, peer) < 0)
		return;
	if ((afresh && !peer->unanswered) || peer->unanswered > MAX_TRIES) {
		peer->unanswered = 0;
		ask_after(peer, 0);
	}
}
