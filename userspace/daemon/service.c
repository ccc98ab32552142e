// SPDX-License-Identifier: GPL-2.0
#include <sodium.h>
#include <stdlib.h>

#include "daemon/daemon.h"

#define MAX_SERVICES		(4 * FLOWSIG_MAX_FLOWS)
/* A new service has its key before the oldest makes way for it. */
#define SLOTS			(MAX_SERVICES + 1)
#define IDLE_TICK_US		(10 * USEC_PER_SEC)
/* Timers fire late, and a secret must be gone by its session's end. */
#define END_MARGIN		(10 * NSEC_PER_MSEC)

/* One locked array holds them all, since an allocation for each would take four pages. */
struct flowsig_service_slot {
	u8 secret[FLOWSIG_SERVICE_SECRET_LEN];
	bool taken;
};

const u8 *flowsig_service_secret(const struct flowsig_service *service)
{
	return service->slot->secret;
}

static void key_make(struct flowsig_services *services, struct flowsig_service *service)
{
	for (service->slot = services->slots; service->slot->taken;)
		service->slot++;
	service->slot->taken = true;
	flowsig_service_key_make(&service->service_key, service->slot->secret);
}

int flowsig_service_new(struct flowsig_service **out, struct flowsig_contact *contact,
			struct flowsig_daemon *daemon, const struct flowsig_signer *signer,
			struct flowsig_moment *start)
{
	const struct flowsig_session_config *session_config = &signer->section->session_config;
	struct flowsig_service *service;
	struct flowsig_info info;
	int err = flowsig_module_get_info(&daemon->module, &info);

	if (err)
		return err;
	service = calloc(1, sizeof(*service));
	if (!service)
		return flowsig_error_set(&daemon->module.netlink.error, -ENOMEM, "out of memory");
	if (!start->boot)
		*start = flowsig_moment_at(info.wall_time);
	service->not_before = start->wall;
	service->not_after = service->not_before + session_config->lifetime_us * NSEC_PER_USEC;
	service->boot_end = start->boot + session_config->lifetime_us * NSEC_PER_USEC;
	memcpy(service->name, signer->flow->name, sizeof(service->name));
	key_make(&daemon->services, service);

	if (session_config->signature->timed) {
		service->timed = true;
		service->raw_origin = info.raw_time;
		service->generation = daemon->keygen.generation;
		service->publisher.lead = signer->schedule.lead_us * NSEC_PER_USEC;
		service->publisher.chains = daemon->keygen.chains;
		service->publisher.chains.params.origin = service->not_before;
		daemon->keygen.chains = (struct flowsig_chains){};
	}

	*contact = (struct flowsig_contact){};
	memcpy(contact->key, service->service_key.key, sizeof(contact->key));
	*out = service;
	return 0;
}

void flowsig_service_free(struct flowsig_service *service)
{
	sodium_memzero(service->slot, sizeof(*service->slot));
	flowsig_chains_uninit(&service->publisher.chains);
	free(service);
}

static void service_end(struct flowsig_services *services, struct flowsig_service *service)
{
	TAILQ_REMOVE(&services->list, service, link);
	services->count--;
	flowsig_service_free(service);
}

const struct flowsig_service *flowsig_service_find(const struct flowsig_services *services,
						   const u8 id[FLOWSIG_SESSION_ID_LEN])
{
	const struct flowsig_service *service;

	TAILQ_FOREACH(service, &services->list, link)
		if (!memcmp(service->service_key.hash, id, FLOWSIG_SESSION_ID_LEN))
			return service;
	return NULL;
}

/* The kernel signs by the earlier of this clock and the wall clock, so either bounds it. */
bool flowsig_service_time(const struct flowsig_service *service, const struct flowsig_info *info,
			  u64 *time)
{
	if (!service->timed) {
		*time = info->wall_time;
		return *time >= service->not_before && *time <= service->not_after;
	}
	*time = service->not_before + (info->raw_time - service->raw_origin);
	return info->generation == service->generation && *time <= service->not_after;
}

static int publish_if_due(struct flowsig_daemon *daemon, struct flowsig_service *service, u64 now)
{
	struct flowsig_pieces pieces;
	int err = flowsig_publisher_make(&service->publisher, &pieces, &service->service_key,
					 flowsig_service_secret(service), now);

	if (err <= 0)
		return err;
	err = flowsig_module_publish(&daemon->module, service->service_key.hash, pieces.messages,
				     pieces.count, pieces.len, pieces.gap_us);
	free(pieces.messages);
	if (!err)
		flowsig_publisher_sent(&service->publisher, &pieces, now);
	return err;
}

static void renew(struct flowsig_daemon *daemon, struct flowsig_service *service, const char *cause)
{
	if (service->superseded)
		return;
	service->superseded = true;
	flowsig_info("[sign %s] %s; opening a new session", service->name, cause);
	daemon->services.renew(daemon, service->name);
}

/* Returns whether the session goes on. */
static bool tend(struct flowsig_daemon *daemon, struct flowsig_service *service,
		 const struct flowsig_info *info)
{
	u64 wall = info->wall_time, raw;
	int err;

	if (service->timed && info->generation != service->generation)
		renew(daemon, service, "the machine was suspended or cloned");
	if (!flowsig_service_time(service, info, &raw))
		return false;
	if (!service->timed)
		return true;

	if (flowsig_publisher_has_drifted(&service->publisher, wall, raw))
		renew(daemon, service, "the system clock has drifted from the hardware's");
	err = publish_if_due(daemon, service, min_t(u64, wall, raw));
	return err != -ENOENT && err != -ENOPKG;
}

/* Nanoseconds until the service is to end, by whichever clock gets there first. */
static s64 time_left(const struct flowsig_service *service, u64 wall, u64 boot)
{
	return min_t(s64, service->not_after - wall, service->boot_end - boot) - (s64)END_MARGIN;
}

static void tick_at(struct flowsig_services *services, u64 boot)
{
	sd_event_source_set_time(services->timer, boot / NSEC_PER_USEC);
	sd_event_source_set_enabled(services->timer, SD_EVENT_ONESHOT);
}

void flowsig_services_wake(struct flowsig_services *services)
{
	tick_at(services, 0);
}

static int on_tick(sd_event_source *source, u64 time, void *context)
{
	u64 boot = flowsig_clock_ns(CLOCK_BOOTTIME), wall = flowsig_clock_ns(CLOCK_REALTIME);
	struct flowsig_daemon *daemon = context;
	struct flowsig_service *service, *next;
	struct flowsig_info info;
	int err = flowsig_module_get_info(&daemon->module, &info);
	u64 wait = IDLE_TICK_US * NSEC_PER_USEC;

	for (service = TAILQ_FIRST(&daemon->services.list); service; service = next) {
		s64 left = time_left(service, wall, boot);

		next = TAILQ_NEXT(service, link);
		if (left <= 0 || err == -ENOPKG || (!err && !tend(daemon, service, &info))) {
			service_end(&daemon->services, service);
			continue;
		}
		wait = min_t(u64, wait, left);
		if (service->timed)
			wait = min_t(u64, wait, FLOWSIG_PUBLISHER_TICK);
	}
	if (daemon->services.count)
		tick_at(&daemon->services, boot + wait);
	return 0;
}

void flowsig_service_start(struct flowsig_daemon *daemon, struct flowsig_service *service)
{
	struct flowsig_services *services = &daemon->services;
	struct flowsig_service *other;

	TAILQ_FOREACH(other, &services->list, link)
		other->superseded |= other->timed && !strcmp(other->name, service->name);
	if (services->count == MAX_SERVICES)
		service_end(services, TAILQ_FIRST(&services->list));
	TAILQ_INSERT_TAIL(&services->list, service, link);
	services->count++;

	if (service->timed) {
		flowsig_chains_drop_anchors(&service->publisher.chains);
		publish_if_due(daemon, service, service->not_before);
	}
	flowsig_services_wake(services);
}

int flowsig_services_init(struct flowsig_daemon *daemon,
			  void (*renew)(struct flowsig_daemon *daemon, const char *name))
{
	struct flowsig_services *services = &daemon->services;
	int err;

	TAILQ_INIT(&services->list);
	services->renew = renew;
	services->slots = flowsig_key_alloc(SLOTS * sizeof(*services->slots));
	if (!services->slots)
		return flowsig_fail(-ENOMEM, "out of memory");

	err = sd_event_add_time(daemon->loop, &services->timer, CLOCK_BOOTTIME, U64_MAX, 1000,
				on_tick, daemon);
	if (err >= 0)
		return 0;
	flowsig_services_uninit(services);
	return flowsig_fail(err, "cannot set up a timer: %s", strerror(-err));
}

void flowsig_services_uninit(struct flowsig_services *services)
{
	while (services->count)
		service_end(services, TAILQ_FIRST(&services->list));
	for (; services->port_count; services->port_count--)
		for (size_t i = 0; i < FLOWSIG_MAX_VRFS; i++)
			sd_event_source_unref(services->ports[services->port_count - 1].sources[i]);
	sd_event_source_unref(services->timer);
	flowsig_key_free(services->slots, SLOTS * sizeof(*services->slots));
}
