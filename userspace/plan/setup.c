// SPDX-License-Identifier: GPL-2.0
#include <math.h>
#include <stdarg.h>
#include <stdlib.h>

#include "config/keys.h"
#include "plan/setup.h"

/* All of an announcement but its session's key. */
#define ANNOUNCEMENT_LEN 884

const char *const flowsig_setup_keys[FLOWSIG_SETUP_KEYS] = {
	"modulus", "levels", "node_size", "trailer", "announce_interval", "release",

	"scheme", "degree", "saida_m", "emss_hashes", "emss_signed_hashes", "augchain_a",
	"augchain_p", "piggyback_classes", "piggyback_burst", "piggyback_bursts",
	"signature_packet", "signature_pieces", "signature_distance", "copies", "oversize",
	"block_size", "block_period",
};

static char *value_of(struct flowsig_setup *setup, const char *key)
{
	for (size_t i = 0; i < FLOWSIG_SETUP_KEYS; i++)
		if (!strcmp(key, flowsig_setup_keys[i]))
			return setup->values[i];
	abort();
}

bool flowsig_setup_set(struct flowsig_setup *setup, const char *key, const char *format, ...)
{
	va_list args;
	int len;

	memset(value_of(setup, key), 0, sizeof(setup->values[0]));
	va_start(args, format);
	len = vsnprintf(value_of(setup, key), sizeof(setup->values[0]), format, args);
	va_end(args);
	return len > 0 && (size_t)len < sizeof(setup->values[0]);
}

int flowsig_setup_finish(struct flowsig_setup *setup, struct flowsig_error *error)
{
	/* A section must select its packets and name an identity, which is never opened. */
	struct flowsig_draft draft = {
		.flow = { .name = "options", .direction = FLOWSIG_SIGN },
		.section.identity_path = "",
		.line = 1,
	};
	int err = flowsig_draft_begin(&draft, error) ?:
						       flowsig_draft_set(&draft, "mark", "1", error);

	/* No other scheme can, so it need not be named. */
	if (!strcmp(value_of(setup, "release"), "immediate") && !*value_of(setup, "scheme"))
		flowsig_setup_set(setup, "scheme", "%s", flowsig_manifest.name);
	if (!*value_of(setup, "block_size"))
		flowsig_setup_set(setup, "block_size", "%u", FLOWSIG_DEFAULT_BLOCK_SIZE);
	if (!*value_of(setup, "block_period"))
		flowsig_setup_set(setup, "block_period", "%s",
				  flowsig_duration_text(FLOWSIG_DEFAULT_BLOCK_PERIOD_US).s);
	for (size_t i = 0; !err && i < FLOWSIG_SETUP_KEYS; i++)
		if (*setup->values[i])
			err = flowsig_draft_set(&draft, flowsig_setup_keys[i], setup->values[i],
						error);
	err = err ?: flowsig_draft_end(&draft, error);
	setup->session_config = draft.section.session_config;
	setup->flow = draft.flow;
	return err;
}

double flowsig_announcement_share(size_t key_len, u32 interval_us, double rate, bool ipv6)
{
	return flowsig_announcement_wire_len(ANNOUNCEMENT_LEN + key_len, ipv6 ? 48 : 28) *
	       fmin(1, USEC_PER_SEC / (interval_us * rate));
}
