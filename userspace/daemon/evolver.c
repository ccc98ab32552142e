// SPDX-License-Identifier: GPL-2.0
/*
 * An identity evolves at the end of each period, whether or not a session is
 * due: until then a thief could still sign for that period. The loop decides,
 * and a thread does the arithmetic and waits for the disk.
 *
 * The file follows only a time that has held. While the clock is further ahead,
 * a copy in memory signs, and is dropped if the clock comes back.
 */
#include <stdlib.h>

#include "daemon/daemon.h"

#define RETRY		NSEC_PER_SEC
#define REMINDER	(FLOWSIG_DAY_S * NSEC_PER_SEC)
#define ACCURACY_US	1000

static int job_evolve(struct flowsig_evolver_job *job, struct flowsig_identity *identity)
{
	if (!flowsig_pubkey_equal(flowsig_identity_pubkey(identity), &job->key))
		return flowsig_error_set(&job->error, -ENOENT,
					 "%s now holds another identity; reload to use it",
					 job->path);
	return flowsig_evolution_run(&job->evolution, identity, &job->error);
}

static void job_run(void *context)
{
	struct flowsig_evolver_job *job = context;
	struct flowsig_identity *identity = NULL;

	job->err = flowsig_identity_open(&identity, job->path, &job->error) ?:
		   job_evolve(job, identity);
	if (job->err)
		flowsig_identity_close(identity);
	else
		job->evolved = identity;
}

static void job_failed(struct flowsig_identity_state *state, int err,
		       const struct flowsig_error *error)
{
	state->job_err = err;
	state->job_error = *error;
	state->retry_at = flowsig_clock_ns(CLOCK_BOOTTIME) + RETRY;
}

static void job_start(struct flowsig_evolver *evolver,
		      struct flowsig_identity_state *state, u32 stored, u32 signing)
{
	struct flowsig_evolver_job *job = &evolver->job;
	int err;

	*job = (struct flowsig_evolver_job){
		.path = strdup(flowsig_identity_path(state->identity)),
		.key = *flowsig_identity_pubkey(state->identity),
		.evolution = { .state = evolver->state, .stored = stored, .signing = signing },
	};
	err = job->path ? flowsig_worker_start(&evolver->worker, job_run, job) : -ENOMEM;
	evolver->busy = !err;
	if (!err)
		return;
	free(job->path);
	flowsig_error_set(&job->error, err, "cannot evolve %s: %s",
			  flowsig_identity_path(state->identity), strerror(-err));
	job_failed(state, err, &job->error);
}

static struct flowsig_identity_state *state_find(const struct flowsig_runtime *runtime,
						 const char *path,
						 const struct flowsig_pubkey *key)
{
	for (size_t i = 0; i < runtime->identity_state_count; i++) {
		const struct flowsig_identity *identity = runtime->identity_states[i].identity;

		if (!strcmp(flowsig_identity_path(identity), path) &&
		    flowsig_pubkey_equal(flowsig_identity_pubkey(identity), key))
			return &runtime->identity_states[i];
	}
	return NULL;
}

static void job_take(struct flowsig_identity_state *state, struct flowsig_evolver_job *job)
{
	struct flowsig_identity *former = state->identity;

	flowsig_evolution_warn(&job->evolution, job->path, state->record_failing);
	state->record_failing = job->evolution.record_err;
	flowsig_identity_close(state->copy);
	state->copy = job->evolution.copy;
	job->evolution.copy = NULL;
	state->job_err = 0;
	state->checked = true;
	state->checked_period = flowsig_identity_period(job->evolved);
	if (state->checked_period >= flowsig_identity_period(former)) {
		state->identity = job->evolved;
		job->evolved = former;
	}
}

static int on_job(sd_event_source *source, int fd, u32 events, void *context)
{
	struct flowsig_daemon *daemon = context;
	struct flowsig_evolver *evolver = &daemon->evolver;
	struct flowsig_evolver_job *job = &evolver->job;
	struct flowsig_identity_state *state;

	flowsig_worker_finish(&evolver->worker);
	evolver->busy = false;

	/* Found only now, since a reload may have replaced the config meanwhile. */
	state = state_find(&daemon->runtime, job->path, &job->key);
	if (state && job->err)
		job_failed(state, job->err, &job->error);
	else if (state)
		job_take(state, job);
	flowsig_identity_close(job->evolution.copy);
	flowsig_identity_close(job->evolved);
	free(job->path);
	evolver->run(daemon);
	return 0;
}

static int clock_judge(struct flowsig_identity_state *state,
		       const struct flowsig_moment *now, struct flowsig_error *error)
{
	const struct flowsig_identity *identity = state->identity;

	state->reached = max_t(u32, state->reached,
			       flowsig_identity_period(identity));
	return flowsig_moment_judge(&state->believed, now,
				    flowsig_identity_pubkey(identity),
				    state->reached, flowsig_identity_path(identity), error);
}

/* Says each new trouble once, and again each day. */
static void report(struct flowsig_identity_state *state, const struct flowsig_moment *now,
		   int err, const struct flowsig_error *error)
{
	const struct flowsig_pubkey *key = flowsig_identity_pubkey(state->identity);
	const char *path = flowsig_identity_path(state->identity);
	bool remind = now->boot >= state->remind_at;

	if (err && (err != state->trouble || remind)) {
		flowsig_error("%s; it opens no session meanwhile", error->text);
		state->remind_at = now->boot + REMINDER;
	} else if (!err && state->trouble) {
		flowsig_info("%s can sign again", path);
		state->remind_at = 0;
	} else if (remind && now->wall >= flowsig_pubkey_warning_time(key)) {
		flowsig_pubkey_warn_of_end(key, path, now->wall);
		state->remind_at = now->boot + REMINDER;
	}
	state->trouble = err;
}

/* The last period that the file may go on to. */
static u32 held_period(const struct flowsig_evolver *evolver,
		       const struct flowsig_identity_state *state,
		       const struct flowsig_moment *now)
{
	u64 held = flowsig_trial_held_time(&evolver->trial, state->known, now);
	u32 period = flowsig_pubkey_period_at(flowsig_identity_pubkey(state->identity),
					      held);

	return max_t(u32, state->reached, period);
}

/* The file's period had begun when it was first seen, so that much time needs no trial. */
static void known_update(struct flowsig_identity_state *state,
			 const struct flowsig_moment *now)
{
	const struct flowsig_identity *identity = state->identity;
	u64 start, end;

	if (!state->believed.boot &&
	    flowsig_pubkey_period(flowsig_identity_pubkey(identity),
				  flowsig_identity_period(identity), &start, &end))
		state->known = start - now->boot;
	state->known = min_t(s64, state->known, flowsig_moment_offset(now));
}

const struct flowsig_identity *flowsig_evolver_identity(const struct flowsig_identity_state *state)
{
	if (state->copy &&
	    flowsig_identity_period(state->copy) > flowsig_identity_period(state->identity))
		return state->copy;
	return state->identity;
}

/* Returns when to look again, on the wall clock. */
static u64 state_run(struct flowsig_evolver *evolver,
		     struct flowsig_identity_state *state,
		     const struct flowsig_moment *now)
{
	const struct flowsig_pubkey *key = flowsig_identity_pubkey(state->identity);
	struct flowsig_error error;
	u32 period, stored;
	u64 start, end;
	int err;

	if (!key->period_s)
		return FLOWSIG_NEVER;
	known_update(state, now);
	err = clock_judge(state, now, &error);
	if ((err == -ERANGE || state->copy) && !evolver->busy) {
		/* The operator may have run "flowsig evolve" since. */
		flowsig_identity_refresh(state->identity, &error);
		err = clock_judge(state, now, &error);
	}
	period = err ? state->reached : flowsig_pubkey_period_at(key, now->wall);
	stored = err ? state->reached : held_period(evolver, state, now);
	if (state->copy &&
	    (flowsig_evolver_identity(state) != state->copy ||
				     flowsig_identity_period(state->copy) != period)) {
		flowsig_identity_close(state->copy);
		state->copy = NULL;
	}

	state->behind = !state->checked ||
				 state->checked_period < stored ||
			 (stored < period && !state->copy);
	if (state->behind && !evolver->busy && now->boot >= state->retry_at)
		job_start(evolver, state, stored, period);

	/* Until the first job has read the record, the clock's verdict is premature. */
	if (state->behind && state->job_err)
		report(state, now, state->job_err, &state->job_error);
	else if (!state->behind)
		report(state, now, err, &error);

	if (err || state->behind || !flowsig_pubkey_period(key, period, &start, &end))
		return now->wall + RETRY;
	return min_t(u64, end, now->wall + (state->copy ? RETRY : REMINDER / 24));
}

/* Tells the CLI which flows wait for the clock to reach their identity's period. */
static void aheads_update(struct flowsig_evolver *evolver, const struct flowsig_runtime *runtime)
{
	struct flowsig_aheads *published = &evolver->published;
	struct flowsig_aheads now = {};
	u64 end;
	int err;

	for (size_t i = 0; i < runtime->signer_count; i++) {
		const struct flowsig_identity_state *state = runtime->signers[i].identity_state;

		if (state->trouble != -ETIME)
			continue;
		now.at = now.at ?: calloc(runtime->signer_count, sizeof(*now.at));
		if (!now.at)
			return;
		memcpy(now.at[now.count].flow, runtime->signers[i].flow->name,
		       sizeof(now.at->flow));
		flowsig_pubkey_period(flowsig_identity_pubkey(state->identity),
				      state->reached, &now.at[now.count++].until, &end);
	}
	if (now.count != published->count ||
	    (now.count && memcmp(now.at, published->at, now.count * sizeof(*now.at)))) {
		err = flowsig_aheads_publish(&now);
		if (err)
			flowsig_warn("cannot tell 'flowsig show' which keys are ahead of the clock: %s",
				     strerror(-err));
	}
	free(published->at);
	*published = now;
}

void flowsig_evolver_run(struct flowsig_daemon *daemon)
{
	const struct flowsig_moment now = flowsig_moment_at(flowsig_clock_ns(CLOCK_REALTIME));
	struct flowsig_evolver *evolver = &daemon->evolver;
	const size_t count = daemon->runtime.identity_state_count;
	u64 next = FLOWSIG_NEVER;

	flowsig_trial_observe(&evolver->trial, &now);
	/* In turn, so that one which is always behind cannot keep the thread from the others. */
	for (size_t i = 0, first = evolver->turn; i < count; i++) {
		bool was_busy = evolver->busy;
		size_t at = (first + i) % count;

		next = min_t(u64, next,
			     state_run(evolver, &daemon->runtime.identity_states[at],
				       &now));
		if (evolver->busy && !was_busy)
			evolver->turn = at + 1;
	}
	aheads_update(evolver, &daemon->runtime);
	/* With no identity that evolves, a trial is of no consequence. */
	if (next != FLOWSIG_NEVER) {
		u64 since = evolver->trial.since;

		flowsig_trial_save(&evolver->saved_trial, &evolver->trial, evolver->state);
		if (since)
			next = min_t(u64, next, now.wall + (since + FLOWSIG_TRIAL_NS - now.boot));
	}
	sd_event_source_set_time(evolver->timer, next / NSEC_PER_USEC + 1);
	sd_event_source_set_enabled(evolver->timer,
				    next == FLOWSIG_NEVER ? SD_EVENT_OFF : SD_EVENT_ONESHOT);
}

static int on_timer(sd_event_source *source, u64 time, void *context)
{
	struct flowsig_daemon *daemon = context;

	daemon->evolver.run(daemon);
	return 0;
}

/* A reload must not pass for a start, at which any gap counts as time switched off. */
void flowsig_evolver_inherit(struct flowsig_runtime *runtime, const struct flowsig_runtime *old)
{
	for (size_t i = 0; i < runtime->identity_state_count; i++) {
		struct flowsig_identity_state *state = &runtime->identity_states[i];
		const struct flowsig_identity_state *past;

		past = state_find(old, flowsig_identity_path(state->identity),
				  flowsig_identity_pubkey(state->identity));
		if (!past)
			continue;
		state->believed = past->believed;
		state->known = past->known;
		state->reached = past->reached;
	}
}

int flowsig_evolver_init(struct flowsig_daemon *daemon, void (*run)(struct flowsig_daemon *daemon))
{
	const struct flowsig_moment now = flowsig_moment_at(flowsig_clock_ns(CLOCK_REALTIME));
	struct flowsig_evolver *evolver = &daemon->evolver;
	int err = flowsig_worker_init(&evolver->worker);

	if (err)
		goto err_log;
	evolver->run = run;
	flowsig_trial_init(&evolver->trial, evolver->state, &now);
	/* A daemon that was killed may have left a list. */
	flowsig_aheads_publish(&(struct flowsig_aheads){});
	err = sd_event_add_io(daemon->loop, NULL, evolver->worker.fd, EPOLLIN, on_job, daemon);
	if (err >= 0)
		err = sd_event_add_time(daemon->loop, &evolver->timer, CLOCK_REALTIME, U64_MAX,
					ACCURACY_US, on_timer, daemon);
	if (err >= 0)
		return 0;
	flowsig_worker_uninit(&evolver->worker);
err_log:
	return flowsig_fail(err, "cannot set up the evolution of keys: %s", strerror(-err));
}

void flowsig_evolver_uninit(struct flowsig_evolver *evolver)
{
	flowsig_aheads_publish(&(struct flowsig_aheads){});
	free(evolver->published.at);
	sd_event_source_unref(evolver->timer);
	flowsig_worker_uninit(&evolver->worker);
}
