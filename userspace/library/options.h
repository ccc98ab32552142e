/* SPDX-License-Identifier: GPL-2.0 OR MIT */
#ifndef FLOWSIG_LIBRARY_OPTIONS_H
#define FLOWSIG_LIBRARY_OPTIONS_H

#include <flowsig.h>

#include "config/config.h"

struct flowsig_options {
	atomic64_t users;
	struct flowsig_config config;
	const struct flowsig_flow *flow;	/* the two that were chosen */
	const struct flowsig_section *section;
	char *printed;				/* its lines, each ended by a NUL */
	size_t printed_len;
};

/* Checks the direction. The reference is put with flowsig_options_free(). */
int flowsig_options_hold(struct flowsig_options *options, enum flowsig_direction direction,
			 struct flowsig_error *error);
/* Whether the flow has this destination; with a @port of -1, whether it has the group. */
bool flowsig_options_cover(const struct flowsig_options *options, const u8 group[16], int port);

/* Gives the caller the cause if @err is not 0, and returns that. */
int flowsig_error_give(char *to, int err, const struct flowsig_error *error);

#endif
