// SPDX-License-Identifier: GPL-2.0
#include <systemd/sd-daemon.h>

#include "base/text.h"
#include "daemon/daemon.h"

bool flowsig_notice_is_due(struct flowsig_notices *notices, enum flowsig_notice kind,
			   const u8 identity[FLOWSIG_HASH_LEN])
{
	struct flowsig_notice_slot *vacant = NULL;
	u64 now = flowsig_clock_ns(CLOCK_MONOTONIC);

	for (size_t i = 0; i < FLOWSIG_NOTICE_BURST; i++) {
		struct flowsig_notice_slot *slot = &notices->slots[kind][i];

		if (slot->expires <= now)
			vacant = slot;
		else if (!memcmp(slot->identity, identity, sizeof(slot->identity)))
			return false;
	}
	if (!vacant)
		return false;
	memcpy(vacant->identity, identity, sizeof(vacant->identity));
	vacant->expires = now + FLOWSIG_NOTICE_PERIOD;
	return true;
}

void flowsig_daemon_settled(struct flowsig_daemon *daemon)
{
	size_t signing = daemon->runtime.signer_count;

	if (!daemon->pending)
		return;
	flowsig_info("%zu sign and %zu verify flows: %s", signing,
		     daemon->runtime.config.flows.count - signing, daemon->pending);
	sd_notify(0, "READY=1\nSTATUS=");
	daemon->pending = NULL;
	daemon->started = true;
}
