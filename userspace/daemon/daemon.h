/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The daemon's state. All of it belongs to the event loop's thread. Functions
 * that fail have logged why.
 */
#ifndef FLOWSIG_DAEMON_DAEMON_H
#define FLOWSIG_DAEMON_DAEMON_H

#include <systemd/sd-event.h>

#include "daemon/evolver.h"
#include "daemon/keygen.h"
#include "daemon/notice.h"
#include "daemon/peer.h"
#include "daemon/runtime.h"
#include "daemon/service.h"
#include "daemon/status.h"
#include "daemon/vrf.h"
#include "kernel/module.h"
#include "kernel/nft.h"
#include "proto/authority/store.h"

struct flowsig_daemon {
	sd_event *loop;
	const char *config_path;
	struct flowsig_runtime runtime;
	struct flowsig_module module;
	bool started;
	const char *pending;	/* what to log once every sign flow has its session */

	/*
	 * The flows as last seen in the kernel, which "flowsig mode" and "flowsig
	 * flush" make differ from the config. While @installed is false the kernel
	 * has lost them, and this is the only copy.
	 */
	struct flowsig_flows known;
	u32 mark_mask;
	bool installed;
	/* Not 0 while sign flows wait for their groups: the earliest monotonic time for that. */
	u64 handover_at;

	struct flowsig_netlink families;	/* tells when the module comes and goes */
	struct flowsig_nft_watch *watch;
	sd_event_source *repair_timer;

	struct flowsig_evolver evolver;
	struct flowsig_keygen keygen;
	sd_event_source *key_source;
	sd_event_source *session_timer;
	sd_event_source *handover_timer;
	int clock_fd;
	struct flowsig_services services;
	struct flowsig_vrfs vrfs;

	struct flowsig_netlink announcements;
	struct flowsig_netlink listed;		/* the same events, but no junk */
	sd_event_source *prune_timer;
	struct flowsig_notices notices;
	struct flowsig_peers peers;
	struct flowsig_cert_store certificates;
	struct flowsig_status status;
};

/* notice.c. Tells the log and systemd that every sign flow has its session. */
void flowsig_daemon_settled(struct flowsig_daemon *daemon);

/* handover.c: moving groups between sign flows. */
/* If the kernel cannot say, the last copy stands. */
void flowsig_known_refresh(struct flowsig_daemon *daemon);
/* The flows to run until the sessions of those @wanted are loaded; none if they need not wait. */
int flowsig_handover_plan(struct flowsig_flows *interim, const struct flowsig_flows *now,
			  const struct flowsig_flows *wanted);
/* Sets the destinations of a session for @flow, which serves before and after the change. */
void flowsig_handover_cover(const struct flowsig_daemon *daemon, const struct flowsig_flow *flow,
			    struct flowsig_session_params *params);
/* Takes the lock on changes, so it is for the event loop to call. */
void flowsig_handover_finish(struct flowsig_daemon *daemon);

/* install.c: flows and the nft table. */
int flowsig_install_init(struct flowsig_daemon *daemon);
void flowsig_install_uninit(struct flowsig_daemon *daemon);
/* Makes the kernel follow @runtime and, on success, swaps it with the daemon's. */
int flowsig_install_runtime(struct flowsig_daemon *daemon, struct flowsig_runtime *runtime);

/* guard.c: the nft table, also of a daemon that cannot start. */
int flowsig_guard_write(const struct flowsig_flows *flows, u32 mark_mask);
/* Stores what the daemon's config guards, for a later start that fails. */
void flowsig_guard_remember(const struct flowsig_daemon *daemon);
/*
 * Closes what the config and the stored copy would enforce, unless flows are in force.
 * @parsed is NULL if the config did not load. Takes the daemon's lock itself.
 */
void flowsig_guard_close(const struct flowsig_daemon *daemon, const struct flowsig_flows *parsed);

/* sender.c: signing sessions. */
int flowsig_signers_init(struct flowsig_daemon *daemon);
void flowsig_signers_uninit(struct flowsig_daemon *daemon);
/* Keeps those sessions of @old that still fit. @before is what the kernel held. */
void flowsig_signers_update(struct flowsig_daemon *daemon, const struct flowsig_runtime *old,
			    const struct flowsig_flows *before);
/* Does whatever is due, for identities and for sessions. */
void flowsig_signers_run(struct flowsig_daemon *daemon);
/* Brings forward the next session of the flow @name, or of all if that is NULL. */
void flowsig_signers_renew(struct flowsig_daemon *daemon, const char *name);

/* authority.c: certificates and revocation lists. */
/* Gives the module those that the sign flows of @config are to send. */
int flowsig_credentials_publish(struct flowsig_daemon *daemon, const struct flowsig_config *config);
/* Follows the config's authorities, and reads their lists. Sessions are to be pruned next. */
void flowsig_authorities_update(struct flowsig_daemon *daemon);
void flowsig_lists_store(struct flowsig_daemon *daemon);
void flowsig_credential_take(struct flowsig_daemon *daemon, const u8 *message, size_t len);

/* receiver.c: verifying sessions. */
int flowsig_announcements_init(struct flowsig_daemon *daemon);
void flowsig_announcements_uninit(struct flowsig_daemon *daemon);
/* Once the module has been found. */
int flowsig_announcements_join(struct flowsig_daemon *daemon);
/* Logs when each "until" that lies ahead can first stop a stream. */
void flowsig_untils_explain(struct flowsig_daemon *daemon);
/*
 * Brings the module's grants up to date, and removes the sessions that no flow trusts, or
 * that are to follow another clock. Does so again when an "until" passes.
 */
void flowsig_sessions_prune(struct flowsig_daemon *daemon);

#endif
