/* SPDX-License-Identifier: GPL-2.0 */
/* What a verifying session needs of the daemon once it is loaded: checkpoints and a bound. */
#ifndef FLOWSIG_DAEMON_PEER_H
#define FLOWSIG_DAEMON_PEER_H

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "daemon/vrf.h"
#include "proto/control/pieces.h"
#include "proto/control/time_client.h"

struct flowsig_daemon;

/* Where an announcement came from, which anyone can fake. */
struct flowsig_origin {
	u8 source[16];
	u32 ifindex;
	bool loaded;	/* the kernel had its session already */
};

struct flowsig_peer {
	TAILQ_ENTRY(flowsig_peer) link;
	struct flowsig_daemon *daemon;
	struct flowsig_service_key service_key;
	u8 identity[FLOWSIG_HASH_LEN];
	u64 heard_at;				/* monotonic */
	bool live;				/* its announcement is no old recording */
	struct flowsig_collector collector;	/* of length 0 if there are no checkpoints */

	/* time_client.c; used only under clock = sync. */
	sd_event_source *timer;
	struct flowsig_time_client client;
	u32 generation;				/* in which its nonces were sent */
	u32 vrfs;				/* a bit for each that it was heard in */
	enum flowsig_sync sync;
};

/* All zero is an empty table. */
struct flowsig_peers {
	TAILQ_HEAD(flowsig_peer_list, flowsig_peer) list;	/* least recently heard first */
	size_t count[2];	/* by @live */
	sd_event_source *replies[FLOWSIG_MAX_VRFS];
};

void flowsig_peers_uninit(struct flowsig_peers *peers);
/* The announcement is verified, and its session loaded. NULL if that needs no peer. */
struct flowsig_peer *flowsig_peer_heard(struct flowsig_daemon *daemon,
					const struct flowsig_announcement *announcement, bool sync,
					const struct flowsig_origin *origin);
void flowsig_peer_piece(struct flowsig_daemon *daemon, const u8 *message, size_t len);
/* The peer that a control message names, or NULL. */
struct flowsig_peer *flowsig_peer_find(struct flowsig_peers *peers, const u8 *message, size_t len);
/* Its time service has answered. Another peer may be freed. */
void flowsig_peer_set_live(struct flowsig_peer *peer);
void flowsig_peer_free(struct flowsig_peer *peer);

/* time_client.c. Starts asking, or asks again if the peer had fallen silent. */
void flowsig_peer_ask(struct flowsig_peer *peer, const struct flowsig_announcement *announcement,
		      const struct flowsig_origin *origin);

#endif
