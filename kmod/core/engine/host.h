/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * All that the engine asks of its host, beside the platform: its tables, and the
 * memory of packets. The engine does no I/O, reads no clock and has no lock. The
 * host serialises calls on one sender or queue, and lends what those share.
 *
 * These are bound at link time, since indirect calls are dear in a kernel. None
 * may call back into a sender or a queue.
 */
#ifndef FLOWSIG_CORE_ENGINE_HOST_H
#define FLOWSIG_CORE_ENGINE_HOST_H

#include "../scheme/digests.h"
#include "../scheme/receiver.h"
#include "trust.h"

struct flowsig_intake;
struct flowsig_path;
struct flowsig_rx_env;
struct flowsig_rx_packet;
struct flowsig_rx_stream;
struct flowsig_stream_key;
struct flowsig_tx_env;
struct flowsig_tx_packet;

/* Working memory, which is the engine's for one call. */
struct flowsig_workspace {
	struct flowsig_scratch scratch;
	struct flowsig_claim claim;
	struct flowsig_digests digests;
	u8 packet[U16_MAX];	/* a part being written, or the host's copy of an inbound payload */
};

/* Lends a timed key, which changes with use. */
void flowsig_host_key_get(struct flowsig_session_entry *session);
void flowsig_host_key_put(struct flowsig_session_entry *session);

static inline void flowsig_key_get(struct flowsig_session_entry *session)
{
	if (session->timed)
		flowsig_host_key_get(session);
}

static inline void flowsig_key_put(struct flowsig_session_entry *session)
{
	if (session->timed)
		flowsig_host_key_put(session);
}

/* Sending. */

/* Gives a packet its proof, in the policy's kind of trailer. Returns 0 or an error. */
int flowsig_host_append(struct flowsig_tx_env *env, struct flowsig_tx_packet *packet,
			const u8 *proof, size_t len);
/*
 * Makes a control packet with the headers of @like, or returns NULL. One that is
 * @alongside it leaves with it; any other leaves later, or is only a header template.
 */
struct flowsig_tx_packet *flowsig_host_control(struct flowsig_tx_env *env,
					       const struct flowsig_tx_packet *like,
					       const u8 *message, size_t len, bool alongside);
/* Whether the packet's way out is still there. */
bool flowsig_host_can_leave(struct flowsig_tx_env *env, const struct flowsig_tx_packet *packet);

/* Receiving. */

/* The verifying session with this id, or NULL. */
struct flowsig_session_entry *flowsig_host_session(struct flowsig_rx_env *env, const u8 *id);
/* One of its signatures has held. */
void flowsig_host_session_used(struct flowsig_rx_env *env, struct flowsig_session_entry *session,
			       const u8 source[16]);
/* The flow that covers this destination, or NULL. */
const struct flowsig_rx_policy *flowsig_host_policy(struct flowsig_rx_env *env, const u8 group[16],
						    u16 port);

/* Lends a stream, or returns NULL. One that it is to @create has an empty receiver. */
struct flowsig_rx_stream *flowsig_host_stream_get(struct flowsig_rx_env *env,
						  const struct flowsig_stream_key *key,
						  bool create);
void flowsig_host_stream_put(struct flowsig_rx_stream *stream);
/* For a stream that has been put back. The host may keep its first path. */
void flowsig_host_stream_set_path(struct flowsig_rx_env *env, struct flowsig_rx_stream *stream,
				  const struct flowsig_path *path);
/*
 * Lends the stream on @path after @after (NULL: the first), or returns NULL. New ones come first.
 */
struct flowsig_rx_stream *flowsig_host_stream_next(struct flowsig_rx_env *env,
						   const struct flowsig_path *path,
						   struct flowsig_rx_stream *after);

/* Copies a packet that has just arrived to memory of its own, and sets the copy's size. */
struct flowsig_rx_packet *flowsig_host_hold(struct flowsig_rx_env *env,
					    const struct flowsig_rx_packet *packet);
/* Sets the policy and payload of a held packet afresh. Returns false if its flow is gone. */
bool flowsig_host_reopen(struct flowsig_rx_env *env, struct flowsig_rx_packet *packet);

struct flowsig_intake *flowsig_host_intake_get(struct flowsig_rx_env *env);
void flowsig_host_intake_put(struct flowsig_rx_env *env);

#endif
