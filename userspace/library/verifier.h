/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A verifier is the module's receiving half and the daemon's, for one flow and one thread. */
#ifndef FLOWSIG_LIBRARY_VERIFIER_H
#define FLOWSIG_LIBRARY_VERIFIER_H

#include "host/receiver.h"
#include "library/clocks.h"
#include "library/message.h"
#include "library/options.h"
#include "proto/authority/store.h"
#include "proto/control/assembly.h"
#include "proto/control/pieces.h"
#include "proto/control/time_client.h"
#include "proto/diagnosis.h"
#include "proto/trust_store.h"

struct flowsig_verifier_session {
	u8 key[FLOWSIG_SESSION_ID_LEN];
	struct flowsig_session_entry entry;
	u64 used;			/* monotonic */
	bool has_verified;
	struct flowsig_service_key service_key;
	struct flowsig_collector collector;	/* of length 0 if there are no checkpoints */
	u64 slack;			/* of a timed key */

	/* Only if it is synced. */
	struct flowsig_time_client client;
	struct flowsig_timer timer;	/* for the next request; due at 0 if there is none */
	struct flowsig_bound bound;
	enum flowsig_sync sync;
	u32 interface;			/* where it was last announced */
};

/* What flowsig_verifier_explain() has to go by, since its last call. */
struct flowsig_verifier_watch {
	struct flowsig_counters before;
	struct flowsig_heard heard[FLOWSIG_MAX_PROBLEMS];
	size_t heard_count;
	s64 offset;			/* as in struct flowsig_exam */
	bool saw_packets;		/* and not only datagrams */
};

struct flowsig_verifier {
	struct flowsig_options *options;
	struct flowsig_trust_store trust;
	struct flowsig_cert_store certificates;
	struct flowsig_rx_policy policy;
	struct flowsig_counters counters;
	struct flowsig_output output;
	u64 suspended;
	u64 sweep_at;

	struct flowsig_map sessions;
	struct flowsig_map watermarks;
	size_t timed_bytes;
	struct flowsig_timers requests;
	struct flowsig_intake intake;

	/* The packet being pushed. */
	const struct flowsig_message *in;
	const struct flowsig_udp *udp;
	const struct flowsig_prehash *prehash;
	bool decided;

	struct flowsig_verifier_watch watch;
	u64 heard_clock;	/* limits the signatures that are checked only for that */
	char explanation[FLOWSIG_MAX_PROBLEMS * 640];

	/* What verifier_authority.c last returned. */
	struct flowsig_error line;
	char *list_text;

	struct flowsig_rx_host host;
	struct flowsig_assemblies assemblies;
	struct flowsig_workspace work;
	struct flowsig_udp udps[FLOWSIG_RX_BATCH];
	struct flowsig_prehashes prehashes;
};

static inline struct flowsig_verifier *flowsig_verifier_of(struct flowsig_rx_host *host)
{
	return container_of(host, struct flowsig_verifier, host);
}

/* verifier_sessions.c */
void flowsig_verifier_sessions_init(struct flowsig_verifier *verifier);
void flowsig_verifier_sessions_uninit(struct flowsig_verifier *verifier);
/* For what flowsig_intake_take() passes on. */
void flowsig_verifier_take_control(struct flowsig_verifier *verifier,
				   const struct flowsig_datagram *message, u32 interface);
/* Frees idle streams, and the sessions that are over or have lost their trust. */
void flowsig_verifier_sweep(struct flowsig_verifier *verifier);

/* verifier_authority.c. Follows the authorities and lists of @options, or changes nothing. */
int flowsig_verifier_authorities_use(struct flowsig_verifier *verifier,
				     const struct flowsig_options *options);

/* verifier_time.c */
void flowsig_verifier_time_heard(struct flowsig_verifier *verifier,
				 struct flowsig_verifier_session *session,
				 const struct flowsig_announcement *announcement,
				 const u8 source[16], bool afresh);
void flowsig_verifier_time_stop(struct flowsig_verifier_session *session);
/* Sends the requests that are due. */
void flowsig_verifier_time_ask(struct flowsig_verifier *verifier);
void flowsig_verifier_time_reply(struct flowsig_verifier *verifier,
				 const struct flowsig_datagram *reply, u32 interface);
/* The raw clock has stood still, so no bound or nonce holds any longer. */
void flowsig_verifier_time_forget(struct flowsig_verifier *verifier);

#endif
