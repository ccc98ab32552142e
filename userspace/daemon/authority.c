// SPDX-License-Identifier: GPL-2.0
/* Certificates and revocation lists: out with the sign flows, and in to the module and the disk. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "daemon/daemon.h"

/* Another daemon that shares the directory holds it only while it writes. */
#define LOCK_PATIENCE_MS	1000
#define PRUNE_DELAY_US		100000

int flowsig_credentials_publish(struct flowsig_daemon *daemon, const struct flowsig_config *config)
{
	for (size_t i = 0; i < config->flows.count; i++) {
		const struct flowsig_flow *flow = &config->flows.at[i];
		int err;

		if (flow->direction != FLOWSIG_SIGN)
			continue;
		err = flowsig_module_publish_credentials(&daemon->module, flow->name,
							 &config->sections[i].credentials);
		/* "flowsig flush" may have removed the flow. */
		if (err && err != -ENOENT)
			return flowsig_fail(err,
					    "[sign %s] cannot send its certificates and lists: %s",
					    flow->name,
					    err == -EOPNOTSUPP ?
						    "the module is too old" :
						    flowsig_module_error(&daemon->module));
	}
	return 0;
}

static int stored_load(struct flowsig_daemon *daemon, const char *path,
		       struct flowsig_credential *stored, struct flowsig_error *error)
{
	int err = flowsig_credential_load(stored, path, FLOWSIG_WANT_LIST, error);

	if (!err && flowsig_cert_store_add_list(&daemon->certificates, stored->list) < 0)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	return err == -ENOENT ? 0 : err;
}

static int stored_replace(const char *path, const struct flowsig_list *list,
			  struct flowsig_error *error)
{
	char *text = flowsig_list_text(list);
	int err = text ? flowsig_file_publish(path, text, strlen(text), true) : -ENOMEM;

	free(text);
	return err ? flowsig_error_set(error, err, "cannot write %s: %s", path, strerror(-err)) : 0;
}

/* Leaves the newer of the stored list and the one in memory in both places. */
static int list_sync(struct flowsig_daemon *daemon, const struct flowsig_issuer *issuer,
		     struct flowsig_error *error)
{
	const char *state = daemon->evolver.state;
	struct flowsig_credential stored;
	char path[PATH_MAX];
	int lock, err;

	snprintf(path, sizeof(path), "%s/%s.revoked", state,
		 flowsig_hex_text(issuer->authority.fingerprint, FLOWSIG_HASH_LEN).s);
	mkdir(state, 0700);
	lock = open(state, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	flowsig_file_lock(lock, LOCK_EX, LOCK_PATIENCE_MS);
	err = stored_load(daemon, path, &stored, error);
	if (issuer->list &&
	    (!stored.list || stored.list->terms.serial < issuer->list->terms.serial ||
	     !flowsig_authority_equal(&stored.list->authority, &issuer->authority))) {
		if (err)
			flowsig_warn("%s; replacing it", error->text);
		err = stored_replace(path, issuer->list, error);
	}
	flowsig_credential_uninit(&stored);
	if (lock >= 0)
		close(lock);
	return err;
}

void flowsig_lists_store(struct flowsig_daemon *daemon)
{
	struct flowsig_error *error = &daemon->status.store_error, cause;
	bool known = *error->text;

	error->text[0] = '\0';
	for (size_t i = 0; i < daemon->certificates.issuer_count; i++) {
		if (!list_sync(daemon, &daemon->certificates.issuers[i], &cause))
			continue;
		*error = cause;
		if (!known)
			flowsig_error("%s; revocations do not outlast a restart", error->text);
	}
	daemon->status.stale = true;
	daemon->status.stored = flowsig_clock_ns(CLOCK_MONOTONIC);
}

/* An earlier daemon has checked these, and their sessions must go on meanwhile. */
static void grants_inherit(struct flowsig_daemon *daemon)
{
	struct flowsig_map held;

	flowsig_module_get_subjects(&daemon->module, &held);
	for (size_t i = 0; i < held.count; i++) {
		const struct flowsig_known_subject *old = held.items[i];
		struct flowsig_known_subject *known;

		known = flowsig_cert_store_subject(&daemon->certificates, old->subject.key);
		for (size_t j = 0; known && j < old->grants.count; j++)
			flowsig_subject_add_grant(known, &old->at[j], 0);
	}
	flowsig_subjects_uninit(&held);
}

static void file_list_add(struct flowsig_daemon *daemon, const struct flowsig_file *file)
{
	const struct flowsig_list *list = file->credential.list;
	const struct flowsig_list *held;

	if (flowsig_cert_store_add_list(&daemon->certificates, list) < 0)
		flowsig_error("%s: out of memory", file->path);
	held = flowsig_cert_store_issuer(&daemon->certificates, &list->authority)->list;
	if (held && held->terms.serial > list->terms.serial)
		flowsig_info("%s is older than the list that this host has, which stays in force",
			     file->path);
}

void flowsig_authorities_update(struct flowsig_daemon *daemon)
{
	const struct flowsig_config *config = &daemon->runtime.config;

	if (!daemon->started)
		grants_inherit(daemon);
	flowsig_cert_store_configure(&daemon->certificates, &config->flows);
	flowsig_lists_store(daemon);
	for (size_t i = 0; i < config->flows.count; i++)
		for (size_t j = 0; config->flows.at[i].direction == FLOWSIG_VERIFY &&
		     j < config->sections[i].lists.count; j++)
			file_list_add(daemon, &config->sections[i].lists.at[j]);
	flowsig_lists_store(daemon);
}

void flowsig_credential_take(struct flowsig_daemon *daemon, const u8 *message, size_t len)
{
	static const char *const faults[] = {
		[FLOWSIG_NEWS_MALFORMED] = "is malformed, or from a newer flowsig",
		[FLOWSIG_NEWS_FORGED] = "has a bad signature",
		[FLOWSIG_NEWS_STRANGER] = "is signed by an authority that no flow here names; if it is from one of your senders, check that one's files with 'flowsig inspect'",
	};
	u64 wall = flowsig_clock_ns(CLOCK_REALTIME), due;
	struct flowsig_news news =
		flowsig_cert_store_take(&daemon->certificates, message, len, wall);
	const u8 kind[FLOWSIG_HASH_LEN] = { news.kind };

	if (news.kind == FLOWSIG_NEWS_LIST) {
		flowsig_sessions_prune(daemon);
		flowsig_lists_store(daemon);
		flowsig_info("revocation list %" PRIu64 " of %s is in force, with %zu keys",
			     news.issuer->list->terms.serial,
			     flowsig_authority_text(&news.issuer->authority).s,
			     news.issuer->list->terms.count);
	} else if (news.kind == FLOWSIG_NEWS_CERTIFICATE) {
		/* Another flow may now take its sessions, and want them on another clock. */
		if (!flowsig_module_set_subject(&daemon->module, news.subject->subject.key,
						&news.subject->grants) &&
		    sd_event_source_get_time(daemon->prune_timer, &due) >= 0)
			sd_event_source_set_time(daemon->prune_timer,
						 min_t(u64, due,
						       wall / NSEC_PER_USEC + PRUNE_DELAY_US));
	} else if (news.kind &&
		   flowsig_notice_is_due(&daemon->notices, FLOWSIG_NOTICE_CREDENTIAL, kind)) {
		flowsig_warn("a certificate or revocation list %s", faults[news.kind]);
	}
}
