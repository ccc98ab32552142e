/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* What a row of the config's table of keys is made of. */
#ifndef FLOWSIG_CONFIG_VALUES_H
#define FLOWSIG_CONFIG_VALUES_H

#include "config/keys.h"

struct flowsig_config_key;

struct flowsig_value_type {
	int (*parse)(struct flowsig_draft *draft, const struct flowsig_config_key *key,
		     const char *value, struct flowsig_error *error);
	void (*print)(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
		      FILE *out);
	bool repeats;
	bool keeps_case;
};

/* A later word with the same value is another way to write the first. */
struct flowsig_word {
	const char *text;
	u64 value;
};

struct flowsig_config_key {
	const char *name;
	unsigned int directions;
	const struct flowsig_value_type *type;
	const char *fallback;		/* NULL: the field stays zero */
	size_t offset, size;		/* of a scalar, in the draft */
	u64 min, max;
	const struct flowsig_word *words;
	const struct flowsig_signature *only_with;
	const struct flowsig_scheme *only_for;
	bool only_for_graphs;
	bool only_forwarding;
};

extern const struct flowsig_value_type flowsig_a_number, flowsig_a_mark, flowsig_a_degree,
	flowsig_a_duration, flowsig_a_word, flowsig_a_scheme, flowsig_a_signature,
	flowsig_an_identity, flowsig_a_service, flowsig_a_group, flowsig_an_exemption,
	flowsig_an_interface, flowsig_a_source, flowsig_a_trust, flowsig_a_file;

#endif
