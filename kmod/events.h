/* SPDX-License-Identifier: GPL-2.0 */
/* Control messages for the daemon. */
#ifndef FLOWSIG_EVENTS_H
#define FLOWSIG_EVENTS_H

#include "net.h"
#include "packet.h"

enum { FLOWSIG_GROUP_EVENTS, FLOWSIG_GROUP_LISTED };

/* netlink.c sets it, before any command or hook can run. */
extern const struct genl_family *flowsig_family;

/* Passes on a packet whose payload is mapped, if @action allows, and counts it. */
void flowsig_event_send(struct flowsig_net *fn, const struct flowsig_packet *packet,
			enum flowsig_intake_action action, bool loaded);

#endif
