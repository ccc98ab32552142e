// SPDX-License-Identifier: GPL-2.0
/* Keeps every sign flow in session. */
#include <sodium.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "daemon/daemon.h"
#include "proto/session/schedule.h"

#define RETRY		NSEC_PER_SEC
#define ACCURACY_US	1000
/* Deeper than opening a session goes. */
#define STACK_WIPE	(128 << 10)

#define for_each_signer(signer, runtime) \
	for (size_t i_ = 0; i_ < (runtime)->signer_count && \
	     ((signer) = &(runtime)->signers[i_]); i_++)

static u64 lifetime(const struct flowsig_signer *signer)
{
	return signer->section->session_config.lifetime_us * NSEC_PER_USEC;
}

static u32 start_lead_us(const struct flowsig_signer *signer)
{
	const struct flowsig_session_config *config = &signer->section->session_config;

	return flowsig_early_lead_us(config->lifetime_us, config->signature->timed);
}

/*
 * Sessions that share a key must end together. Otherwise whoever stole it from
 * the longer one could sign into the shorter one after its end.
 */
static bool same_key_kind(const struct flowsig_session_config *a,
			  const struct flowsig_session_config *b)
{
	return a->signature == b->signature && a->modulus == b->modulus && a->levels == b->levels &&
	       a->rate == b->rate && a->slack_us == b->slack_us &&
	       a->hors.epochs == b->hors.epochs && a->lifetime_us == b->lifetime_us;
}

static bool same_identity(const struct flowsig_signer *a, const struct flowsig_signer *b)
{
	return flowsig_pubkey_equal(flowsig_identity_pubkey(a->identity_state->identity),
				    flowsig_identity_pubkey(b->identity_state->identity));
}

static bool same_sessions(const struct flowsig_signer *a, const struct flowsig_signer *b)
{
	const struct flowsig_session_config *x = &a->section->session_config;
	const struct flowsig_session_config *y = &b->section->session_config;

	return same_identity(a, b) && same_key_kind(x, y) && x->scheme == y->scheme &&
	       x->degree == y->degree && x->wide == y->wide && x->blake3 == y->blake3 &&
	       !memcmp(&x->pattern, &y->pattern, sizeof(x->pattern)) &&
	       a->section->unbound == b->section->unbound &&
	       a->flow->control_port == b->flow->control_port &&
	       a->section->no_time_service == b->section->no_time_service &&
	       !memcmp(&a->section->time_address, &b->section->time_address,
		       sizeof(a->section->time_address));
}

/*
 * The signer that is due first, among those that take keys like @kind if that is
 * given. One whose identity cannot sign stays due, and waits.
 */
static struct flowsig_signer *first_due(const struct flowsig_runtime *runtime,
					const struct flowsig_session_config *kind)
{
	struct flowsig_signer *signer, *first = NULL;

	for_each_signer(signer, runtime)
		if (signer->schedule.due < (first ? first->schedule.due : FLOWSIG_NEVER) &&
		    !signer->identity_state->trouble &&
		    (!kind || same_key_kind(kind, &signer->section->session_config)))
			first = signer;
	return first;
}

static void signer_fail(struct flowsig_daemon *daemon, struct flowsig_signer *signer,
			const char *cause)
{
	if (!signer->schedule.failing)
		flowsig_error("[sign %s] cannot open a session: %s", signer->flow->name, cause);
	signer->schedule.failing = true;
	signer->schedule.due = flowsig_clock_ns(CLOCK_REALTIME) + RETRY;
	if (!daemon->started)
		sd_event_exit(daemon->loop, FLOWSIG_EXIT_USAGE);
}

/* Announces the key that has just been made, and gives it to the kernel. */
static int session_load(struct flowsig_daemon *daemon, const struct flowsig_signer *signer,
			struct flowsig_service *service, const struct flowsig_contact *contact)
{
	struct flowsig_key_source key = daemon->keygen.key;
	struct flowsig_module_session session = {
		.params = flowsig_section_params(signer->section),
		.lead_us = signer->schedule.lead_us,
		.timed = service->timed,
		.raw_origin = service->raw_origin,
		.generation = service->generation,
	};
	u8 message[FLOWSIG_MAX_ANNOUNCEMENT], params[FLOWSIG_HORS_PUBLIC_LEN];
	int len;

	if (service->timed)
		key = flowsig_chains_source(&service->publisher.chains, params);
	session.params.not_before = service->not_before;
	session.params.not_after = service->not_after;
	memcpy(session.name, signer->flow->name, sizeof(session.name));
	flowsig_handover_cover(daemon, signer->flow, &session.params);
	len = flowsig_announcement_build(message, &session.params, contact, key.public_key,
					 key.public_len,
					 flowsig_evolver_identity(signer->identity_state));
	if (len < 0)
		return flowsig_error_set(&daemon->module.netlink.error, len,
					 "cannot sign its announcement: %s", strerror(-len));
	memcpy(service->service_key.hash, session.params.hash, FLOWSIG_HASH_LEN);
	return flowsig_module_add_signing(&daemon->module, &session, &key, message, len);
}

static bool is_in_period(const struct flowsig_identity *identity, u64 time)
{
	u64 start, end;

	return flowsig_pubkey_period(flowsig_identity_pubkey(identity),
				     flowsig_identity_period(identity), &start, &end) &&
	       time >= start && time < end;
}

static int session_open(struct flowsig_daemon *daemon, const struct flowsig_signer *signer,
			struct flowsig_moment *start)
{
	struct flowsig_service *service;
	struct flowsig_contact contact;
	int err;

	/* Whatever its cause, it must not pass for the module's own -ENOENT. */
	if (flowsig_identity_refresh(signer->identity_state->identity,
				     &daemon->module.netlink.error))
		return -EIO;
	err = flowsig_service_new(&service, &contact, daemon, signer, start);
	if (err)
		return err;
	flowsig_time_server_offer(daemon, signer, &contact);
	service->tells_time = contact.port;
	if (is_in_period(flowsig_evolver_identity(signer->identity_state), service->not_before))
		err = session_load(daemon, signer, service, &contact);
	else
		err = -ESTALE;
	if (err)
		flowsig_service_free(service);
	else
		flowsig_service_start(daemon, service);
	return err;
}

/* How long the key thread may be busy with other flows' hash chains. */
static u64 longest_queue(const struct flowsig_daemon *daemon, const struct flowsig_signer *own)
{
	const struct flowsig_signer *signer;
	u64 wait = 0;

	for_each_signer(signer, &daemon->runtime)
		if (signer != own && signer->section->session_config.signature->timed)
			wait += daemon->keygen.slowest_chains;
	return wait;
}

static void signer_open(struct flowsig_daemon *daemon, struct flowsig_signer *signer, u64 now,
			struct flowsig_moment *start)
{
	u64 lifetime_us = signer->section->session_config.lifetime_us;
	int err = session_open(daemon, signer, start);

	/*
	 * A clone of this machine may have the same chains, or a period has ended this
	 * very instant. It is still due, so gets a new key.
	 */
	if (err == -ESTALE)
		return;
	if (err == -ENOENT || err == -ENOPKG) {
		/* Flushed or unloaded. A reload, or the module's return, starts it again. */
		signer->schedule = (struct flowsig_schedule){ .due = FLOWSIG_NEVER };
		return;
	}
	if (err) {
		signer_fail(daemon, signer, flowsig_module_error(&daemon->module));
		return;
	}
	if (signer->schedule.failing)
		flowsig_info("[sign %s] has a session again", signer->flow->name);
	if (daemon->handover_at && signer->schedule.awaited)
		daemon->handover_at = max_t(u64, daemon->handover_at,
					    flowsig_clock_ns(CLOCK_MONOTONIC) +
					    signer->schedule.lead_us * NSEC_PER_USEC);

	signer->schedule = (struct flowsig_schedule){
		.due = now + flowsig_successor_delay(lifetime_us, daemon->keygen.took,
						     longest_queue(daemon, signer)),
		.lead_us = flowsig_successor_lead_us(lifetime_us),
	};
}

/* Starts on the next key if one is due, and otherwise sets the timer. */
void flowsig_signers_run(struct flowsig_daemon *daemon)
{
	struct flowsig_signer *signer;
	struct flowsig_info info;
	bool awaited = false;

	flowsig_evolver_run(daemon);
	sd_event_source_set_enabled(daemon->key_source, SD_EVENT_ON);
	sd_event_source_set_enabled(daemon->session_timer, SD_EVENT_OFF);
	while (!daemon->keygen.busy && (signer = first_due(&daemon->runtime, NULL))) {
		int err;

		if (signer->schedule.due > flowsig_clock_ns(CLOCK_REALTIME)) {
			sd_event_source_set_time(daemon->session_timer,
						 DIV_ROUND_UP(signer->schedule.due, NSEC_PER_USEC));
			sd_event_source_set_enabled(daemon->session_timer, SD_EVENT_ONESHOT);
			break;
		}
		/* Without the module this fails, and so will loading the key. */
		flowsig_module_get_info(&daemon->module, &info);
		err = flowsig_keygen_start(&daemon->keygen, &signer->section->session_config,
					   info.generation);
		if (err)
			signer_fail(daemon, signer, strerror(-err));
	}

	for_each_signer(signer, &daemon->runtime)
		awaited |= signer->schedule.awaited && !signer->identity_state->trouble &&
			   !(daemon->handover_at && signer->schedule.failing);
	if (!daemon->handover_at) {
		sd_event_source_set_enabled(daemon->handover_timer, SD_EVENT_OFF);
		if (!awaited)
			flowsig_daemon_settled(daemon);
		return;
	}
	sd_event_source_set_time(daemon->handover_timer, daemon->handover_at / NSEC_PER_USEC + 1);
	sd_event_source_set_enabled(daemon->handover_timer, awaited || !daemon->installed ?
								    SD_EVENT_OFF :
								    SD_EVENT_ONESHOT);
}

/* A little early will do, which draws flows of one identity into step. */
static bool is_nearly_due(const struct flowsig_signer *signer, u64 now)
{
	return signer->schedule.due <= now + lifetime(signer) / 12;
}

static int on_key(sd_event_source *source, int fd, u32 events, void *context)
{
	struct flowsig_daemon *daemon = context;
	const struct flowsig_session_config *kind = &daemon->keygen.session_config;
	struct flowsig_moment start = {};
	const struct flowsig_signer *first;
	struct flowsig_signer *signer;
	int err;
	u64 now;

	flowsig_evolver_run(daemon);
	/* Chosen only now, since a reload may have replaced the config meanwhile. */
	first = first_due(&daemon->runtime, kind);
	if (first && first->identity_state->behind) {
		/* The key keeps until the identity has evolved. */
		sd_event_source_set_enabled(source, SD_EVENT_OFF);
		return 0;
	}
	err = flowsig_keygen_finish(&daemon->keygen);
	now = flowsig_clock_ns(CLOCK_REALTIME);

	for_each_signer(signer, &daemon->runtime) {
		if (!first || !same_identity(signer, first) || !is_nearly_due(signer, now) ||
		    signer->identity_state->behind || signer->identity_state->trouble ||
		    !same_key_kind(kind, &signer->section->session_config))
			continue;
		/* Hash chains serve one session only. */
		if (kind->signature->timed && signer != first)
			continue;
		if (err)
			signer_fail(daemon, signer, strerror(-err));
		else
			signer_open(daemon, signer, now, &start);
	}
	flowsig_keygen_discard(&daemon->keygen);
	sodium_stackzero(STACK_WIPE);
	flowsig_signers_run(daemon);
	return 0;
}

static int on_due(sd_event_source *source, u64 time, void *context)
{
	flowsig_signers_run(context);
	return 0;
}

static int on_handover(sd_event_source *source, u64 time, void *context)
{
	flowsig_handover_finish(context);
	flowsig_signers_run(context);
	return 0;
}

/* The timer never expires; the kernel cancels it when the clock is set, or on resume. */
static int clock_watch(int fd)
{
	const struct itimerspec never = {
		.it_value.tv_sec = sizeof(time_t) > 4 ? (time_t)INT64_MAX : INT32_MAX,
	};

	if (timerfd_settime(fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL) &&
	    errno != ECANCELED)
		return -errno;
	return 0;
}

void flowsig_signers_renew(struct flowsig_daemon *daemon, const char *name)
{
	struct flowsig_signer *signer;

	for_each_signer(signer, &daemon->runtime) {
		struct flowsig_schedule *schedule = &signer->schedule;

		if (schedule->due == FLOWSIG_NEVER || (name && strcmp(name, signer->flow->name)))
			continue;
		schedule->due = 0;
		schedule->lead_us = min_t(u32, schedule->lead_us, start_lead_us(signer));
	}
	flowsig_signers_run(daemon);
}

static int on_clock_step(sd_event_source *source, int fd, u32 events, void *context)
{
	struct flowsig_daemon *daemon = context;
	u64 expirations;

	if (read(fd, &expirations, sizeof(expirations)) >= 0 || errno != ECANCELED)
		return 0;
	clock_watch(fd);
	flowsig_services_wake(&daemon->services);
	flowsig_evolver_run(daemon);
	if (first_due(&daemon->runtime, NULL))
		flowsig_info("the clock was set; opening new sessions");
	flowsig_signers_renew(daemon, NULL);
	return 0;
}

static const struct flowsig_signer *signer_find(const struct flowsig_runtime *runtime,
						const char *name)
{
	const struct flowsig_signer *signer;

	for_each_signer(signer, runtime)
		if (!strcmp(signer->flow->name, name))
			return signer;
	return NULL;
}

void flowsig_signers_update(struct flowsig_daemon *daemon, const struct flowsig_runtime *old,
			    const struct flowsig_flows *before)
{
	struct flowsig_signer *signer;

	if (old)
		flowsig_evolver_inherit(&daemon->runtime, old);
	for_each_signer(signer, &daemon->runtime) {
		const char *name = signer->flow->name;
		const struct flowsig_flow *running = flowsig_flows_find(before, name, FLOWSIG_SIGN);
		const struct flowsig_signer *past = old ? signer_find(old, name) : NULL;
		bool serves = running && flowsig_flow_selects_same(running, signer->flow);
		/*
		 * New groups wait for the new session, which then has a lead only if it needs
		 * one.
		 */
		bool leads = serves || (running && daemon->handover_at &&
					signer->section->session_config.signature->timed);

		if (serves && past && past->schedule.due != FLOWSIG_NEVER &&
		    same_sessions(signer, past))
			signer->schedule = past->schedule;
		else
			signer->schedule = (struct flowsig_schedule){
				.lead_us = leads ? start_lead_us(signer) : 0,
				.awaited = true,
			};
	}
	flowsig_signers_run(daemon);
}

int flowsig_signers_init(struct flowsig_daemon *daemon)
{
	sd_event *loop = daemon->loop;
	int err = flowsig_keygen_init(&daemon->keygen);

	if (err)
		goto err_log;
	daemon->clock_fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK);
	if (daemon->clock_fd < 0) {
		err = -errno;
		goto err_keygen;
	}
	err = clock_watch(daemon->clock_fd);
	if (err >= 0)
		err = sd_event_add_io(loop, NULL, daemon->clock_fd, EPOLLIN, on_clock_step, daemon);
	if (err >= 0)
		err = sd_event_add_io(loop, &daemon->key_source, daemon->keygen.worker.fd, EPOLLIN,
				      on_key, daemon);
	if (err >= 0)
		err = sd_event_add_time(loop, &daemon->session_timer, CLOCK_REALTIME, U64_MAX,
					ACCURACY_US, on_due, daemon);
	if (err >= 0)
		err = sd_event_add_time(loop, &daemon->handover_timer, CLOCK_MONOTONIC, U64_MAX,
					ACCURACY_US, on_handover, daemon);
	if (err >= 0)
		return 0;

	sd_event_source_unref(daemon->session_timer);
	sd_event_source_unref(daemon->key_source);
	close(daemon->clock_fd);
err_keygen:
	flowsig_keygen_uninit(&daemon->keygen);
err_log:
	return flowsig_fail(err, "cannot set up the session timers: %s", strerror(-err));
}

void flowsig_signers_uninit(struct flowsig_daemon *daemon)
{
	sd_event_source_unref(daemon->handover_timer);
	sd_event_source_unref(daemon->session_timer);
	sd_event_source_unref(daemon->key_source);
	close(daemon->clock_fd);
	flowsig_keygen_uninit(&daemon->keygen);
}
