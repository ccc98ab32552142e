/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* A signer is the module's sending half and the daemon's, for one flow and one thread. */
#ifndef FLOWSIG_LIBRARY_SIGNER_H
#define FLOWSIG_LIBRARY_SIGNER_H

#include "base/map.h"
#include "host/sender.h"
#include "library/clocks.h"
#include "library/job.h"
#include "library/message.h"
#include "proto/identity/trial.h"

/* Times are monotonic. */
struct flowsig_signer {
	struct flowsig_options *options;
	struct flowsig_options *certified;	/* those whose credentials it sends */
	struct flowsig_pubkey identity;
	struct flowsig_error expiry;
	struct flowsig_tx_policy policy;
	struct flowsig_counters counters;
	struct flowsig_output output;
	struct flowsig_tx_host host;
	struct flowsig_map streams;
	struct flowsig_timers timers;
	u32 next_stream;
	u64 sweep_at;

	/* signer_sessions.c */
	struct flowsig_signer_session *session, *successor;
	u64 serial;
	u64 tend_at;
	u64 key_due;
	u32 lead_us;		/* of the next session */
	u64 suspended;		/* these two as of their last jump */
	u64 offset;		/* the wall clock less the monotonic one */
	struct flowsig_trial trial;

	struct flowsig_job *job;	/* NULL while it is lent */
	u64 retry_at;
	u64 key_took;
	bool was_suspended;	/* since the job was lent, as is the next */
	bool was_stepped;

	/* signer_time.c */
	bool tells_time;
	u64 reply_clock;
	u64 batch_clock;

	struct flowsig_workspace work;
};

/* signer_packet.c: the memory of packets. */
/* Returns a copy for the engine, or NULL. */
struct flowsig_tx_packet *flowsig_signer_packet_new(struct flowsig_signer *signer,
						    const struct flowsig_message *in,
						    const struct flowsig_udp *udp);
/* Puts out a packet that the engine is done with. */
void flowsig_signer_packet_put(struct flowsig_signer *signer, struct flowsig_tx_packet *tx);
void flowsig_signer_packets_init(struct flowsig_tx_host *host);

/* signer_sessions.c */
int flowsig_signer_sessions_init(struct flowsig_signer *signer,
				 const struct flowsig_address *time_service,
				 const struct flowsig_clocks *now, struct flowsig_error *error);
void flowsig_signer_sessions_uninit(struct flowsig_signer *signer);
/* Sets the engine's time and sessions, and does what is due for those. */
void flowsig_signer_advance(struct flowsig_signer *signer, const struct flowsig_clocks *now);
u64 flowsig_signer_sessions_deadline(const struct flowsig_signer *signer);

/* signer_time.c. For a valid request. */
void flowsig_signer_time_request(struct flowsig_signer *signer,
				 const struct flowsig_datagram *request, u32 interface);
/* Answers those that were taken, unless they are to gather until the deadline. */
void flowsig_signer_time_answer(struct flowsig_signer *signer);
u64 flowsig_signer_time_deadline(const struct flowsig_signer *signer);

#endif
