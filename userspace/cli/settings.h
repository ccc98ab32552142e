/* SPDX-License-Identifier: GPL-2.0 */
/* A command line as one section of a config: --block-size 8 is block_size = 8. */
#ifndef FLOWSIG_CLI_SETTINGS_H
#define FLOWSIG_CLI_SETTINGS_H

#include "cli/commands.h"
#include "config/config.h"

struct flowsig_syntax {
	enum flowsig_direction direction;
	const char *usage;
	const char *help;
	const char *own[2];	/* options that are no config keys; NULL if unused */
	size_t path_count;
};

struct flowsig_settings {
	struct flowsig_config config;	/* of one flow, with its trust files read */
	const char *own[2];		/* the values, or NULL */
	const char *paths[2];
};

/* Returns an exit status, having said why; or -1 to go on, and then the config needs its uninit. */
int flowsig_settings_read(struct flowsig_settings *settings, const struct flowsig_syntax *syntax,
			  const struct flowsig_call *call);

#endif
