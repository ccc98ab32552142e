// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <sodium.h>
#include <stdlib.h>

#include "library/job.h"
#include "proto/identity/evolution.h"
#include "proto/session/effs_keygen.h"

/* Deeper than any task goes. */
#define STACK_WIPE (128 << 10)

void flowsig_signer_session_free(struct flowsig_signer_session *session)
{
	if (!session)
		return;
	if (session->entry.core.key)
		session->entry.core.key->ops->free(session->entry.core.key);
	if (session->secret)
		flowsig_key_free(session->secret, FLOWSIG_SERVICE_SECRET_LEN);
	flowsig_chains_uninit(&session->publisher.chains);
	free((u8 *)session->batch.messages);
	free(session);
}

void flowsig_signer_session_prepare(struct flowsig_signer_session *session, u64 time)
{
	struct flowsig_session_entry *entry = &session->entry;

	while (entry->timed->schedule(entry->core.key, time))
		entry->timed->prepare(entry->core.key);
	entry->prepared |= entry->timed->is_ready(entry->core.key, time);
}

static void key_discard(struct flowsig_job *job)
{
	flowsig_key_source_free(&job->key);
	flowsig_chains_uninit(&job->chains);
	job->has_key = false;
}

void flowsig_job_discard(struct flowsig_job *job)
{
	key_discard(job);
	flowsig_signer_session_free(job->session);
	job->session = NULL;
}

static int key_make(struct flowsig_job *job)
{
	const struct flowsig_session_config *config = &job->options->section->session_config;
	int err;

	if (config->signature->timed)
		err = flowsig_chains_init(&job->chains, &config->hors);
	else
		err = flowsig_effs_keygen(&job->key, config->modulus, config->levels);
	job->has_key = !err;
	return err ? flowsig_error_set(&job->error, err,
				       "cannot make a session key: out of memory") :
		     0;
}

static int session_fill(struct flowsig_job *job, struct flowsig_signer_session *session,
			const struct flowsig_identity *identity)
{
	const struct flowsig_session_config *config = &job->options->section->session_config;
	struct flowsig_session_params *params = &session->entry.params;
	const struct flowsig_flow *flow = job->options->flow;
	u64 lifetime = config->lifetime_us * NSEC_PER_USEC;
	struct flowsig_key_source source = job->key;
	u8 public_key[FLOWSIG_HORS_PUBLIC_LEN];
	struct flowsig_key *key;
	const char *cause;
	int len, err;

	*params = flowsig_section_params(job->options->section);
	params->not_before = job->start.wall;
	params->not_after = params->not_before + lifetime;
	flowsig_params_cover(params, flow->groups, flow->group_count);
	session->boot_end = job->start.monotonic + job->start.suspended + lifetime;
	session->entry.raw_origin = job->start.raw;
	if (config->signature->timed) {
		job->chains.params.origin = params->not_before;
		source = flowsig_chains_source(&job->chains, public_key);
	}

	flowsig_service_key_make(&session->service_key, session->secret);
	memcpy(job->contact.key, session->service_key.key, sizeof(job->contact.key));
	len = flowsig_announcement_build(session->announcement, params, &job->contact,
					 source.public_key, source.public_len, identity);
	err = len < 0 ? len : config->signature->import(&key, &source, &cause);
	if (err)
		return err;
	memcpy(session->service_key.hash, params->hash, FLOWSIG_HASH_LEN);
	flowsig_session_set_key(&session->entry, key);
	flowsig_session_set_announcement(&session->entry, session->announcement, len);
	if (config->signature->timed) {
		swap(session->publisher.chains, job->chains);
		flowsig_chains_drop_anchors(&session->publisher.chains);
		flowsig_signer_session_prepare(session, params->not_before);
	}
	return 0;
}

static int session_open(struct flowsig_job *job, const struct flowsig_identity *identity)
{
	struct flowsig_signer_session *session = calloc(1, sizeof(*session));
	int err = -ENOMEM;

	if (session)
		session->secret = flowsig_key_alloc(FLOWSIG_SERVICE_SECRET_LEN);
	if (session && session->secret)
		err = session_fill(job, session, identity);
	if (err) {
		flowsig_signer_session_free(session);
		return flowsig_error_set(&job->error, err, "cannot open a session: %s",
					 strerror(-err));
	}
	job->session = session;
	key_discard(job);
	return 0;
}

/* The file follows only a time that has held. While the clock is further ahead, a copy signs. */
static int identity_use(struct flowsig_job *job, struct flowsig_identity *identity)
{
	const struct flowsig_pubkey *key = flowsig_identity_pubkey(identity);
	struct flowsig_moment now = flowsig_moment_at(job->start.wall);
	const char *path = flowsig_identity_path(identity);
	struct flowsig_evolution evolution = {
		.stored = flowsig_pubkey_period_at(key, job->held_time),
		.signing = job->task == FLOWSIG_EVOLVE ? 0 :
							 flowsig_pubkey_period_at(key, now.wall),
	};
	int err;

	if (!flowsig_pubkey_equal(key, &job->identity))
		return flowsig_error_set(&job->error, -ENOENT, "%s now holds another identity",
					 path);
	now.boot = job->start.monotonic + job->start.suspended;
	/* The last check is for another process, which may have gone further meanwhile. */
	err = flowsig_moment_judge(&job->believed, &now, key, flowsig_identity_period(identity), path, &job->error) ?:
		      flowsig_evolution_run(&evolution, identity, &job->error) ?:
		      flowsig_moment_check_erased(now.wall, key, flowsig_identity_period(identity),
						  path, &job->error);
	job->period = flowsig_identity_period(identity);
	if (!err && job->task == FLOWSIG_OPEN_SESSION)
		err = session_open(job, evolution.copy ?: identity);
	flowsig_identity_close(evolution.copy);
	return err;
}

void flowsig_job_run(struct flowsig_job *job)
{
	struct flowsig_identity *identity = NULL;

	if (job->err != -EAGAIN)
		return;
	if (job->task == FLOWSIG_MAKE_KEY)
		job->err = key_make(job);
	else
		job->err = flowsig_identity_open(&identity, job->options->section->identity_path,
						 &job->error) ?: identity_use(job, identity);
	flowsig_identity_close(identity);
	sodium_stackzero(STACK_WIPE);
}

void flowsig_job_free(struct flowsig_job *job)
{
	if (!job)
		return;
	flowsig_job_discard(job);
	flowsig_options_free(job->options);
	free(job);
}
