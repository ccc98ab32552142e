/* SPDX-License-Identifier: GPL-2.0 */
/* Some keys of a [sign] section, as text and as the config's reader understands that text. */
#ifndef FLOWSIG_PLAN_SETUP_H
#define FLOWSIG_PLAN_SETUP_H

#include "config/config.h"

#define FLOWSIG_SETUP_KEYS		23
/* The first few suit every scheme, and the planner does not choose them. */
#define FLOWSIG_SETUP_COMMON_KEYS	6

extern const char *const flowsig_setup_keys[FLOWSIG_SETUP_KEYS];

/* All zero has no key set. It owns nothing, and may be copied. */
struct flowsig_setup {
	char values[FLOWSIG_SETUP_KEYS][24];	/* empty if not given */

	/* From flowsig_setup_finish(). */
	struct flowsig_session_config session_config;
	struct flowsig_flow flow;
};

/* @key is one of the list. Returns false if the value is empty or too long. */
FLOWSIG_PRINTF(3, 4)
bool flowsig_setup_set(struct flowsig_setup *setup, const char *key, const char *format, ...);
/* Reads the keys, having given the two that follow a sysctl its default. Returns 0 or -EINVAL. */
int flowsig_setup_finish(struct flowsig_setup *setup, struct flowsig_error *error);

/*
 * The most that announcements add to each packet, once a stream has @rate packets a second
 * for long. They are those of the default identity, for one group and a key of @key_len.
 */
double flowsig_announcement_share(size_t key_len, u32 interval_us, double rate, bool ipv6);

#endif
