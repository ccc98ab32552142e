/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Inbound packets that cannot be decided yet, and those that must not overtake them.
 * A host spreads groups over a fixed number of these queues, so that an unverified
 * packet creates no state.
 *
 * After a push or a tick, the host pops until it gets NULL, frees what is on
 * env->given_up, and sets its timer for the deadline. Between two pops it may let
 * other calls in, which then leave the popping to it.
 */
#ifndef FLOWSIG_CORE_ENGINE_RXQ_H
#define FLOWSIG_CORE_ENGINE_RXQ_H

#include "rx_pacers.h"

#define FLOWSIG_RX_SHARDS	256
#define FLOWSIG_REFUSED_PATHS	8

extern const struct flowsig_rx_limits flowsig_live_limits;

/* Times are monotonic. */
struct flowsig_rxq {
	struct list_head waiting;
	struct list_head queue;
	struct flowsig_rx_pacers pacers;
	struct flowsig_pending_index pending;
	size_t bytes;
	atomic64_t *all_bytes;		/* in all the host's queues */
	u64 generation;			/* of the sessions that @waiting has been tried against */
	const struct flowsig_rx_env *popper;	/* the call that is working through @queue */
	unsigned int attempts;			/* that it has left */
	unsigned int pops;			/* that it has made */
	bool in_run;				/* it began with a whole run's */
	u64 next_run;
	u64 next_expiry;
	u64 paused_until;		/* 0 if @queue is moving */

	/* The last manifests that could not be used, which explain their packets. */
	struct flowsig_refused_path {
		struct flowsig_path path;
		u64 due;
		bool waits;	/* for its session, so it may yet verify */
		enum flowsig_counter verdict;
		enum flowsig_refusal refusal;
	} refused[FLOWSIG_REFUSED_PATHS];
};

void flowsig_rxq_init(struct flowsig_rxq *q, atomic64_t *all_bytes);

/* Whether a packet has nothing ahead of it, so that flowsig_verify() alone may decide it. */
static inline bool flowsig_rxq_is_idle(const struct flowsig_rxq *q)
{
	return !q->bytes && !q->popper && !q->paused_until;
}

/* Whether a tick is due once the session table has a new generation. */
static inline bool flowsig_rxq_has_waiting(const struct flowsig_rxq *q)
{
	return !list_empty(&q->waiting);
}

/* Returns true if it holds a copy. Otherwise the packet is decided, and goes ahead of all pops. */
bool flowsig_rxq_push(struct flowsig_rxq *q, struct flowsig_rx_env *env,
		      struct flowsig_rx_packet *packet);
void flowsig_rxq_tick(struct flowsig_rxq *q, struct flowsig_rx_env *env);
/* Gives back the next held packet that is decided, just reopened, or returns NULL. */
struct flowsig_rx_packet *flowsig_rxq_pop(struct flowsig_rxq *q, struct flowsig_rx_env *env);
/* U64_MAX for none. */
u64 flowsig_rxq_deadline(const struct flowsig_rxq *q);

/* Ends the wait of one packet that is not verified yet; or of all, and frees all else. */
void flowsig_rxq_give_up(struct flowsig_rxq *q, struct flowsig_rx_env *env,
			 struct flowsig_rx_packet *packet);
void flowsig_rxq_flush(struct flowsig_rxq *q, struct flowsig_rx_env *env);

#endif
