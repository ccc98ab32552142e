// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Keeps a signer in session: which job is due, and what becomes of its result. */
#include <stdlib.h>

#include "library/signer.h"
#include "proto/session/schedule.h"

#define RETRY		NSEC_PER_SEC
#define TICK		NSEC_PER_SEC
/* Each computes the rows that its time has used up, so short ones delay packets least. */
#define TIMED_TICK	(20 * NSEC_PER_MSEC)

static const struct flowsig_session_config *config_of(const struct flowsig_signer *signer)
{
	return &signer->options->section->session_config;
}

static struct flowsig_moment moment_of(const struct flowsig_signer *signer)
{
	const struct flowsig_time *now = &signer->host.env.now;

	return (struct flowsig_moment){ .wall = now->wall,
					.boot = now->monotonic + signer->suspended };
}

static void replace(struct flowsig_signer *signer, struct flowsig_signer_session **place,
		    struct flowsig_signer_session *session)
{
	flowsig_signer_session_free(*place);
	*place = session;
	signer->host.env.current_session = signer->session ? &signer->session->entry : NULL;
	signer->host.env.successor = signer->successor ? &signer->successor->entry : NULL;
}

/* Retires the session once its successor signs and, unless that is @at_once, has for a while. */
static void promote(struct flowsig_signer *signer, bool at_once)
{
	struct flowsig_signer_session *successor = signer->successor;
	const struct flowsig_tx_env *env = &signer->host.env;

	if (!successor)
		return;
	if (signer->session &&
	    (flowsig_session_pick(env->current_session, env->successor, &env->now) !=
		     env->successor ||
	     (!at_once && env->now.monotonic < successor->entry.starts + FLOWSIG_SEALING_TIME)))
		return;
	signer->successor = NULL;
	replace(signer, &signer->session, successor);
}

static void renew(struct flowsig_signer *signer)
{
	const struct flowsig_session_config *config = config_of(signer);

	signer->key_due = 0;
	signer->lead_us =
		min_t(u32, signer->lead_us,
		      flowsig_early_lead_us(config->lifetime_us, config->signature->timed));
}

static void publish(struct flowsig_signer *signer, struct flowsig_signer_session *session, u64 time)
{
	struct flowsig_control_batch *batch = &session->batch;
	struct flowsig_pieces pieces;

	if (flowsig_publisher_make(&session->publisher, &pieces, &session->service_key,
				   session->secret, time) <= 0)
		return;
	free((u8 *)batch->messages);
	batch->serial = ++signer->serial;
	batch->gap = pieces.gap_us * NSEC_PER_USEC;
	batch->count = pieces.count;
	batch->len = pieces.len;
	batch->messages = pieces.messages;
	flowsig_control_batch_hash(batch);
	session->entry.batch = batch;
	flowsig_publisher_sent(&session->publisher, &pieces, time);
}

static void tend(struct flowsig_signer *signer, struct flowsig_signer_session **place)
{
	const struct flowsig_time *now = &signer->host.env.now;
	struct flowsig_signer_session *session = *place;
	u64 time;
	s64 left;

	if (!session)
		return;
	time = flowsig_session_signing_time(&session->entry, now);
	left = min_t(s64, session->entry.params.not_after - time,
		     session->boot_end - moment_of(signer).boot);
	if (left <= 0) {
		replace(signer, place, NULL);
		return;
	}
	signer->tend_at =
		min_t(u64, signer->tend_at,
		      now->monotonic + min_t(u64, left, session->entry.timed ? TIMED_TICK : TICK));
	if (!session->entry.timed)
		return;
	flowsig_signer_session_prepare(session, time);
	publish(signer, session, time);
	if (!session->has_drifted && session == (signer->successor ?: signer->session) &&
	    flowsig_publisher_has_drifted(&session->publisher, now->wall,
					  flowsig_session_raw_time(&session->entry, now))) {
		session->has_drifted = true;
		renew(signer);
	}
}

/* Whoever resumes from the same memory has the same hash chains, so those are spent. */
static void watch_clocks(struct flowsig_signer *signer, const struct flowsig_clocks *now)
{
	bool suspended = flowsig_clocks_jumped(&signer->suspended, now->suspended);

	if (!flowsig_clocks_jumped(&signer->offset, now->wall - now->monotonic) && !suspended)
		return;
	signer->was_stepped = true;
	signer->tend_at = 0;
	renew(signer);
	if (!suspended || !config_of(signer)->signature->timed)
		return;
	signer->was_suspended = true;
	replace(signer, &signer->session, NULL);
	replace(signer, &signer->successor, NULL);
	if (signer->job)
		flowsig_job_discard(signer->job);
}

void flowsig_signer_advance(struct flowsig_signer *signer, const struct flowsig_clocks *now)
{
	struct flowsig_tx_env *env = &signer->host.env;
	struct flowsig_moment moment;

	env->now = flowsig_clocks_time(now, env->now.monotonic);
	watch_clocks(signer, now);
	if (env->now.monotonic < signer->tend_at)
		return;
	signer->tend_at = env->now.monotonic + TICK;
	moment = moment_of(signer);
	flowsig_trial_observe(&signer->trial, &moment);
	tend(signer, &signer->session);
	tend(signer, &signer->successor);
	promote(signer, false);
}

/* A job to evolve the identity is found within a tick. */
u64 flowsig_signer_sessions_deadline(const struct flowsig_signer *signer)
{
	if (!signer->job)
		return signer->tend_at;
	return min_t(u64, signer->tend_at, max_t(u64, signer->key_due, signer->retry_at));
}

struct flowsig_job *flowsig_signer_take_job(struct flowsig_signer *signer)
{
	const struct flowsig_time *now = &signer->host.env.now;
	const struct flowsig_moment moment = moment_of(signer);
	struct flowsig_job *job = signer->job;

	if (!job || now->monotonic < signer->retry_at)
		return NULL;
	job->held_time = flowsig_trial_held_time(&signer->trial, INT64_MIN, &moment);
	if (now->monotonic >= signer->key_due)
		job->task = job->has_key ? FLOWSIG_OPEN_SESSION : FLOWSIG_MAKE_KEY;
	else if (flowsig_pubkey_period_at(&job->identity, job->held_time) > job->period)
		job->task = FLOWSIG_EVOLVE;
	else
		return NULL;
	job->start =
		(struct flowsig_clocks){ now->monotonic, now->wall, now->raw, signer->suspended };
	job->err = flowsig_error_set(&job->error, -EAGAIN, "the job was not run");
	signer->job = NULL;
	signer->was_suspended = false;
	signer->was_stepped = false;
	return job;
}

static void session_start(struct flowsig_signer *signer, struct flowsig_job *job)
{
	u64 lifetime_us = config_of(signer)->lifetime_us, now = signer->host.env.now.monotonic;
	struct flowsig_signer_session *session = job->session;

	job->session = NULL;
	session->entry.serial = ++signer->serial;
	session->entry.starts = now + signer->lead_us * NSEC_PER_USEC;
	session->publisher.lead = session->entry.starts - job->start.monotonic;
	promote(signer, true);
	replace(signer, &signer->successor, session);
	signer->key_due = job->start.monotonic +
			  flowsig_successor_delay(lifetime_us, signer->key_took, 0);
	signer->lead_us = flowsig_successor_lead_us(lifetime_us);
	signer->tend_at = 0;
}

int flowsig_signer_finish_job(struct flowsig_signer *signer, struct flowsig_job *job,
			      const struct flowsig_clocks *now, char *error)
{
	static const struct flowsig_error stray = { "this signer has not lent that job" };

	if (signer->job || job->signer != signer)
		return flowsig_error_give(error, -EINVAL, &stray);
	flowsig_signer_advance(signer, now);
	signer->job = job;
	if (job->task == FLOWSIG_MAKE_KEY)
		signer->key_took = signer->host.env.now.monotonic - job->start.monotonic;
	if (job->err)
		signer->retry_at = signer->host.env.now.monotonic + RETRY;
	if (signer->was_suspended || (signer->was_stepped && job->session)) {
		flowsig_job_discard(job);
	} else if (job->session) {
		session_start(signer, job);
		flowsig_signer_advance(signer, now);
	}
	return flowsig_error_give(error, job->err, &job->error);
}

static void contact_init(struct flowsig_contact *contact, const struct flowsig_section *section,
			 const struct flowsig_address *service)
{
	if (!service || section->no_time_service)
		return;
	contact->port = service->port;
	if (contact->port)
		memcpy(contact->address,
		       section->time_address.len ? section->time_address.addr : service->ip,
		       sizeof(service->ip));
}

/* A start is on trial like a step, unless the kernel vouches for the caller's time. */
static void trial_init(struct flowsig_signer *signer)
{
	const struct flowsig_moment own = flowsig_moment_at(flowsig_clock_ns(CLOCK_REALTIME));
	const struct flowsig_moment now = moment_of(signer);
	bool vouched = own.synchronised && flowsig_time_apart(own.wall, now.wall) < NSEC_PER_SEC;

	signer->trial = (struct flowsig_trial){
		.held = vouched ? flowsig_moment_offset(&now) : INT64_MIN,
		.offset = flowsig_moment_offset(&now),
		.since = vouched ? 0 : now.boot,
	};
}

int flowsig_signer_sessions_init(struct flowsig_signer *signer,
				 const struct flowsig_address *time_service,
				 const struct flowsig_clocks *now, struct flowsig_error *error)
{
	struct flowsig_job *job = calloc(1, sizeof(*job));
	struct flowsig_identity *identity;
	int err;

	if (!job)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	flowsig_options_hold(signer->options, FLOWSIG_SIGN, error);
	job->signer = signer;
	job->options = signer->options;
	signer->job = job;
	contact_init(&job->contact, job->options->section, time_service);
	if (flowsig_addr_is_multicast(job->contact.address))
		return flowsig_error_set(error, -EINVAL, "a time service needs a unicast address");
	signer->tells_time = job->contact.port;

	signer->host.env.now = flowsig_clocks_time(now, 0);
	signer->suspended = now->suspended;
	signer->offset = now->wall - now->monotonic;
	trial_init(signer);

	err = flowsig_identity_open(&identity, job->options->section->identity_path, error);
	if (err)
		return err;
	job->identity = *flowsig_identity_pubkey(identity);
	signer->identity = job->identity;
	job->period = flowsig_identity_period(identity);
	flowsig_identity_close(identity);
	return 0;
}

void flowsig_signer_sessions_uninit(struct flowsig_signer *signer)
{
	replace(signer, &signer->session, NULL);
	replace(signer, &signer->successor, NULL);
	flowsig_job_free(signer->job);
}
