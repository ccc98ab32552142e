/* SPDX-License-Identifier: GPL-2.0 */
/* A command line as one section of a config: --block-size 8 is block_size = 8. */
#ifndef FLOWSIG_CLI_SETTINGS_H
#define FLOWSIG_CLI_SETTINGS_H

#include "cli/commands.h"
#include "config/config.h"

#define FLOWSIG_OWN_OPTIONS 4

struct flowsig_settings;

struct flowsig_syntax {
	enum flowsig_direction direction;
	const char *usage;
	const char *help;
	struct flowsig_own_option {
		const char *name;	/* NULL if unused */
		bool is_flag;
		/* Optional, for one that can be repeated. */
		int (*take)(struct flowsig_settings *settings, const char *value,
			    struct flowsig_error *error);
	} own[FLOWSIG_OWN_OPTIONS];	/* those that are no config keys */
	size_t path_count;	/* 0 for one or more */
};

struct flowsig_settings {
	struct flowsig_config config;		/* of one flow, with its trust files read */
	const char *own[FLOWSIG_OWN_OPTIONS];	/* the values, or NULL */
	const char *const *paths;		/* within the call's arguments */
	size_t path_count;
};

/* Returns an exit status, having said why; or -1 to go on, and then the config needs its uninit. */
int flowsig_settings_read(struct flowsig_settings *settings, const struct flowsig_syntax *syntax,
			  const struct flowsig_call *call);

#endif
