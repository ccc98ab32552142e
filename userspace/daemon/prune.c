// SPDX-License-Identifier: GPL-2.0
/* Removes from the module the verifying sessions that are no longer trusted. */
#include <stdlib.h>

#include "daemon/daemon.h"

/* For sessions that their own time service keeps alive, long past their horizon. */
#define PRUNE_INTERVAL	(3600 * NSEC_PER_SEC)

static void prune_schedule(struct flowsig_daemon *daemon)
{
	const struct flowsig_flows *flows = &daemon->runtime.config.flows;
	u64 now = flowsig_clock_ns(CLOCK_REALTIME), next = now + PRUNE_INTERVAL;

	for (size_t i = 0; i < flows->count; i++)
		for (size_t j = 0; j < flows->at[i].trust_count; j++)
			if (flows->at[i].trust[j].until >= now)
				next = min_t(u64, next, flows->at[i].trust[j].until);
	sd_event_source_set_time(daemon->prune_timer, next / NSEC_PER_USEC + 1);
	sd_event_source_set_enabled(daemon->prune_timer, SD_EVENT_ONESHOT);
}

static int prune(struct flowsig_daemon *daemon, const struct flowsig_module_session *session,
		 const struct flowsig_map *held)
{
	const u8 *identity = session->params.identity;
	const struct flowsig_grants *grants =
		flowsig_cert_store_grants(&daemon->certificates, identity);
	int err = 0;

	if (!flowsig_grants_equal(grants, flowsig_subjects_grants(held, identity)))
		err = flowsig_module_set_subject(&daemon->module, identity, grants);
	/* A revocation that the module has not taken must end the session for every flow. */
	if (!err && flowsig_trust_store_keeps(&daemon->runtime.trust, &session->params, grants,
					      flowsig_clock_ns(CLOCK_REALTIME), session->clock))
		return 0;
	return flowsig_module_del_session(&daemon->module, session->params.hash);
}

/*
 * The flows' own trust has already shut out the packets of untrusted ones, but not
 * their digest lists. The others come back with their next announcement.
 */
void flowsig_sessions_prune(struct flowsig_daemon *daemon)
{
	struct flowsig_module_sessions sessions = {};
	struct flowsig_map held;
	int err;

	prune_schedule(daemon);
	err = flowsig_module_get_subjects(&daemon->module, &held) ?:
	      flowsig_module_get_sessions(&daemon->module, &sessions);
	for (size_t i = 0; !err && i < sessions.count; i++) {
		if (sessions.at[i].direction == FLOWSIG_VERIFY)
			err = prune(daemon, &sessions.at[i], &held);
		if (err == -ENOENT)
			err = 0;	/* it has just expired */
	}
	free(sessions.at);
	flowsig_subjects_uninit(&held);
	if (err && err != -ENOPKG)
		flowsig_warn("cannot remove untrusted sessions: %s",
			     flowsig_module_error(&daemon->module));
}
