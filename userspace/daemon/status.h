/* SPDX-License-Identifier: GPL-2.0 */
/* What the daemon keeps for kernel/status.h, and its warnings of what is about to end. */
#ifndef FLOWSIG_DAEMON_STATUS_H
#define FLOWSIG_DAEMON_STATUS_H

#include <jansson.h>
#include <systemd/sd-event.h>

#include "proto/control/announcement.h"

#define FLOWSIG_MAX_REFUSED 32

struct flowsig_daemon;

struct flowsig_status {
	sd_event_source *timer;
	bool stale;		/* the file is */
	bool failing;
	u64 loaded;		/* monotonic, as are the rest */
	u64 written;
	u64 stored;		/* the last try with the revocation lists */
	u64 checked;		/* the wall time up to which ends have been warned of */
	struct flowsig_error reload_error;	/* these two are empty if there is none */
	struct flowsig_error store_error;
	json_t *digests;
	struct flowsig_refused {
		u8 identity[FLOWSIG_HASH_LEN];
		u8 hash[FLOWSIG_HASH_LEN];
		enum flowsig_refusal refusal;
		u64 heard;
		json_t *entry;	/* NULL in a free place */
	} refused[FLOWSIG_MAX_REFUSED];
};

int flowsig_status_init(struct flowsig_daemon *daemon);
void flowsig_status_uninit(struct flowsig_daemon *daemon);
/* After a config has been put in force; or has not, for this @cause. */
void flowsig_status_loaded(struct flowsig_daemon *daemon);
void flowsig_status_not_loaded(struct flowsig_daemon *daemon, const char *cause);
/* Remembers an announcement that is not loaded. Its sender's @name may be empty. */
void flowsig_status_refused(struct flowsig_daemon *daemon,
			    const struct flowsig_announcement *announcement,
			    enum flowsig_refusal refusal, const char *name, const u8 source[16]);
void flowsig_status_accepted(struct flowsig_daemon *daemon, const u8 identity[FLOWSIG_HASH_LEN]);

#endif
