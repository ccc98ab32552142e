/* SPDX-License-Identifier: GPL-2.0 */
/* What is wrong with this host, or soon will be. It needs no sample of the traffic. */
#ifndef FLOWSIG_CLI_HEALTH_H
#define FLOWSIG_CLI_HEALTH_H

#include "cli/watch.h"

/* Their names are in JSON and in metrics, so they stay. */
#define FLOWSIG_CAUSES(X)			\
	X(DAEMON_GONE, "daemon_gone")		\
	X(RELOAD_FAILED, "reload_failed")	\
	X(FILES_DIFFER, "files_differ")		\
	X(MODE_DIFFERS, "mode_differs")		\
	X(FLOW_MISSING, "flow_missing")		\
	X(UNANNOUNCED, "announcements_stopped")	\
	X(SESSION_ENDING, "session_ending")	\
	X(CERTIFICATE_ENDING, "certificate_ending") \
	X(LIST_ENDING, "list_ending")		\
	X(IDENTITY_ENDING, "identity_ending")	\
	X(LIST_NOT_STORED, "list_not_stored")	\
	X(INTERFACE_SILENT, "interface_silent")	\
	X(NOTHING_PASSES, "nothing_passes")

#define FLOWSIG_CAUSE_ID(id, ...) FLOWSIG_CAUSE_##id,
enum flowsig_cause {
	FLOWSIG_CAUSES(FLOWSIG_CAUSE_ID)
	FLOWSIG_CAUSE_COUNT
};

/* Of one cause. The rest are only counted. */
#define FLOWSIG_MAX_ALARMS 20

struct flowsig_health {
	const struct flowsig_watch *watch;
	const struct flowsig_state *state;	/* its present one */
	struct flowsig_error doubt;		/* why it cannot tell; empty if it can */
	size_t counts[FLOWSIG_CAUSE_COUNT];
	size_t count;
	struct flowsig_alarm {
		enum flowsig_cause cause;
		const char *direction;		/* NULL if it is of no flow */
		struct flowsig_text flow;
		struct flowsig_error text;
	} at[FLOWSIG_CAUSE_COUNT * FLOWSIG_MAX_ALARMS];
};

/* The result lasts until the next call. */
const struct flowsig_health *flowsig_health_examine(const struct flowsig_watch *watch);
const char *flowsig_cause_name(enum flowsig_cause cause);
/* A line for each alarm, after the @indent. */
void flowsig_health_print(const struct flowsig_health *health, const char *indent);
/* The alarms; NULL if memory runs out. */
json_t *flowsig_health_json(const struct flowsig_health *health);

/* For the checks. @flow may be NULL. */
FLOWSIG_PRINTF(4, 5)
void flowsig_alarm(struct flowsig_health *health, enum flowsig_cause cause,
		   const struct flowsig_flow *flow, const char *format, ...);
/* health_daemon.c */
void flowsig_health_check_daemon(struct flowsig_health *health);
/* health_streams.c */
void flowsig_health_check_flow(struct flowsig_health *health, const struct flowsig_flow *flow);
/* Milliseconds since the flow last verified a packet of this identity; U64_MAX if it never has. */
u64 flowsig_signer_age(const struct flowsig_state *state, const struct flowsig_flow *flow,
		       const u8 *identity);

#endif
