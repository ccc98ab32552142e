/* SPDX-License-Identifier: GPL-2.0 */
/* What a signing session needs of the daemon while it lasts: checkpoints and time replies. */
#ifndef FLOWSIG_DAEMON_SERVICE_H
#define FLOWSIG_DAEMON_SERVICE_H

#include <sys/queue.h>
#include <systemd/sd-event.h>

#include "daemon/runtime.h"
#include "daemon/vrf.h"
#include "proto/control/publisher.h"

#define FLOWSIG_MAX_TIME_PORTS 16

struct flowsig_daemon;

struct flowsig_service {
	TAILQ_ENTRY(flowsig_service) link;
	struct flowsig_service_key service_key;
	struct flowsig_service_slot *slot;	/* holds the secret of the service key */
	char name[FLOWSIG_MAX_NAME + 1];
	bool tells_time;
	bool superseded;	/* its flow has a newer session, or is making one */
	u64 not_before;
	u64 not_after;
	u64 boot_end;		/* @not_after on CLOCK_BOOTTIME, which nobody can set back */

	bool timed;
	u64 raw_origin;
	u32 generation;
	struct flowsig_publisher publisher;
};

struct flowsig_services {
	TAILQ_HEAD(flowsig_service_list, flowsig_service) list;	/* oldest first */
	size_t count;
	struct flowsig_service_slot *slots;
	sd_event_source *timer;
	void (*renew)(struct flowsig_daemon *daemon, const char *name);

	/* time_server.c */
	struct flowsig_time_port {
		u16 wanted;
		u16 bound;
		sd_event_source *sources[FLOWSIG_MAX_VRFS];
	} ports[FLOWSIG_MAX_TIME_PORTS];
	size_t port_count;
	u64 reply_clock;
};

/* @renew is called with the name of a flow that needs a new session. */
int flowsig_services_init(struct flowsig_daemon *daemon,
			  void (*renew)(struct flowsig_daemon *daemon, const char *name));
void flowsig_services_uninit(struct flowsig_services *services);
/* Has the loop look at every service next, since the clock was set. */
void flowsig_services_wake(struct flowsig_services *services);

/*
 * Dates a session from @start, which becomes the present if it is zero, so that
 * the sessions of one key can share it. Takes over the chains of the daemon's
 * key generator if it has any. On failure the cause is the module's.
 */
int flowsig_service_new(struct flowsig_service **service, struct flowsig_contact *contact,
			struct flowsig_daemon *daemon, const struct flowsig_signer *signer,
			struct flowsig_moment *start);
/* Once the kernel has the session, and the service key its hash. */
void flowsig_service_start(struct flowsig_daemon *daemon, struct flowsig_service *service);
void flowsig_service_free(struct flowsig_service *service);

const struct flowsig_service *flowsig_service_find(const struct flowsig_services *services,
						   const u8 id[FLOWSIG_SESSION_ID_LEN]);
const u8 *flowsig_service_secret(const struct flowsig_service *service);
/* The clock that time replies give. Returns false if the session is over. */
bool flowsig_service_time(const struct flowsig_service *service, const struct flowsig_info *info,
			  u64 *time);

/* time_server.c. Fills in where the flow's receivers are to ask, if anywhere. */
void flowsig_time_server_offer(struct flowsig_daemon *daemon, const struct flowsig_signer *signer,
			       struct flowsig_contact *contact);
/* Closes the sockets at this place among the VRFs, and opens new ones if it has a VRF. */
void flowsig_time_server_reopen(struct flowsig_daemon *daemon, unsigned int place);

#endif
