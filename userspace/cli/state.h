/* SPDX-License-Identifier: GPL-2.0 */
/* All that the module holds for this namespace. */
#ifndef FLOWSIG_CLI_STATE_H
#define FLOWSIG_CLI_STATE_H

#include "cli/commands.h"
#include "kernel/ahead.h"
#include "kernel/forwarding.h"
#include "proto/diagnosis.h"

struct flowsig_state {
	struct flowsig_info info;
	struct flowsig_flows flows;
	struct flowsig_module_sessions sessions;
	struct flowsig_map subjects;
	struct flowsig_module_streams streams;
	struct flowsig_aheads aheads;	/* from the daemon, as is the next */
	json_t *status;			/* see kernel/status.h; NULL if it has left none */
	int daemon;			/* as flowsig_daemon_is_running() */
	struct flowsig_forwarding forwarding;
};

/* Flows come in order of direction and name, and sessions oldest first. Empty on failure. */
int flowsig_state_read(struct flowsig_state *state, struct flowsig_module *module);
void flowsig_state_uninit(struct flowsig_state *state);

/* Whether @flow signs with @session, or would accept packets of it. */
bool flowsig_flow_uses(const struct flowsig_state *state, const struct flowsig_flow *flow,
		       const struct flowsig_module_session *session);
/* The last to end of the certificates that the flow would take for an identity; or NULL. */
const struct flowsig_grant *flowsig_state_grant(const struct flowsig_state *state,
						const struct flowsig_flow *flow,
						const u8 *identity);
/* The daemon's entry for the flow, or NULL. */
json_t *flowsig_state_flow_status(const struct flowsig_state *state,
				  const struct flowsig_flow *flow);

static inline bool flowsig_flow_has_stream(const struct flowsig_flow *flow,
					   const struct flowsig_module_stream *stream)
{
	return flow->direction == stream->direction && !strcmp(flow->name, stream->flow);
}

static inline bool flowsig_age_is_recent(u64 ms)
{
	return ms < FLOWSIG_RECENT / NSEC_PER_MSEC;
}

/* Its addresses, port and interface. */
struct flowsig_error flowsig_stream_text(const struct flowsig_module_stream *stream);
struct flowsig_text flowsig_address_text(const u8 address[16]);
/* Its number, if it is gone. */
struct flowsig_text flowsig_ifindex_text(unsigned int ifindex);

bool flowsig_sessions_have(const struct flowsig_module_sessions *sessions,
			   const struct flowsig_session_params *params,
			   enum flowsig_direction direction);

/* The time by which the module judges @session: under time sync, the sender's. */
u64 flowsig_session_now(const struct flowsig_state *state,
			const struct flowsig_module_session *session);

/* A signing session that is dated in the future, and so signs nothing. */
bool flowsig_session_is_early(const struct flowsig_state *state,
			      const struct flowsig_module_session *session);
/* Nanoseconds by which a sign flow's identity is ahead of the clock; 0 if it is not. */
u64 flowsig_flow_ahead(const struct flowsig_state *state, const struct flowsig_flow *flow);

/* How a verifying session stands with its sender's clock. In nanoseconds. */
struct flowsig_timing {
	bool bounded;
	u64 age;
	u64 width;
	const char *problem;	/* NULL if there is none */
};

/* Returns false for a session that needs no bound. */
bool flowsig_session_timing(struct flowsig_timing *timing, const struct flowsig_state *state,
			    const struct flowsig_module_session *session);
/* Its start, which is enough for people. */
struct flowsig_text flowsig_fingerprint_text(const u8 fingerprint[FLOWSIG_HASH_LEN]);
/* The value of the flow's "signatures". */
const char *flowsig_minimum_signatures(const struct flowsig_minimum *minimum);
const char *flowsig_params_scheme(const struct flowsig_session_params *params);
const char *flowsig_params_signature(const struct flowsig_session_params *params);

/* Of the flows with the name @only, or of all. NULL if memory runs out. */
json_t *flowsig_state_json(const struct flowsig_state *state, const char *only);

#endif
