/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Between the config's reader and its table of keys. */
#ifndef FLOWSIG_CONFIG_KEYS_H
#define FLOWSIG_CONFIG_KEYS_H

#include "config/config.h"
#include "config/lines.h"

#define FLOWSIG_MAX_CONFIG_KEYS	64

/* A section being read. */
struct flowsig_draft {
	struct flowsig_flow flow;
	struct flowsig_section section;
	const char *path;
	unsigned int line;	/* being read or, after a failure, to blame */
	unsigned int set_at[FLOWSIG_MAX_CONFIG_KEYS];	/* by key; 0 if not given */
};

/* Gives each key of the draft's direction its default. */
int flowsig_draft_begin(struct flowsig_draft *draft, struct flowsig_error *error);
int flowsig_draft_set(struct flowsig_draft *draft, const char *name, const char *value,
		      struct flowsig_error *error);
/* The same from a list of options, where a key that takes one value may replace it. */
int flowsig_draft_set_again(struct flowsig_draft *draft, const char *name, const char *value,
			    struct flowsig_error *error);
/* The same from a file, where case matters only in paths and public keys. Changes both strings. */
int flowsig_draft_set_typed(struct flowsig_draft *draft, char *name, char *value,
			    struct flowsig_error *error);
/* Checks the keys against one another. */
int flowsig_draft_end(struct flowsig_draft *draft, struct flowsig_error *error);
/* Frees all that it holds. */
void flowsig_draft_uninit(struct flowsig_draft *draft);
/* Makes an ended draft the last flow of @config, and leaves it zero. */
int flowsig_config_add(struct flowsig_config *config, struct flowsig_draft *draft,
		       struct flowsig_error *error);
/* For a config of one flow that was not read from text. */
int flowsig_config_check_ports(struct flowsig_config *config, struct flowsig_error *error);
/* Reads the files that one of its flows names, but for the identity. */
int flowsig_config_load_files(struct flowsig_config *config, size_t index,
			      struct flowsig_error *error);

void flowsig_section_files_uninit(struct flowsig_section *section);

typedef int flowsig_trust_change(struct flowsig_trust_list *list, const char *text,
				 struct flowsig_error *error);

/* Gives the flow's trust to flowsig_trust_add() or flowsig_trust_load(), as @change. */
int flowsig_section_trust(struct flowsig_section *section, struct flowsig_flow *flow,
			  flowsig_trust_change *change, const char *text,
			  struct flowsig_error *error);

#endif
