/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The config file; docs/configuration.md describes it. */
#ifndef FLOWSIG_CONFIG_CONFIG_H
#define FLOWSIG_CONFIG_CONFIG_H

#include <stdio.h>

#include "config/trust.h"
#include "proto/authority/file.h"
#include "proto/control/announcement.h"
#include "proto/identity.h"
#include "proto/session/hors_params.h"
#include "proto/session/tuning.h"

#define FLOWSIG_DEFAULT_CONFIG	"/etc/flowsig/flowsig.conf"
#define FLOWSIG_MAX_TRUST_FILES	16
#define FLOWSIG_MAX_LISTS	4	/* per flow */

/* How a sign flow's sessions are made. */
struct flowsig_session_config {
	const struct flowsig_scheme *scheme;
	const struct flowsig_signature *signature;
	u64 lifetime_us;
	u32 degree;
	bool wide;
	bool blake3;
	struct flowsig_tuning tuning;
	struct flowsig_pattern pattern;		/* follows from that */
	u32 modulus;
	u32 levels;
	u32 rate;
	u64 slack_us;
	struct flowsig_hors_params hors;	/* follows from those two */
};

/* Those that a key of a section names. */
struct flowsig_files {
	struct flowsig_file {
		char *path;
		unsigned int line;
		struct flowsig_credential credential;	/* once loaded, if it is one */
	} *at;
	size_t count;
};

/* What a section holds that the kernel is not told. */
struct flowsig_section {
	struct flowsig_session_config session_config;
	char *identity_path;
	struct flowsig_pubkey *trusted;	/* beside the flow's trust */
	size_t own_trust_count;		/* the entries after these come from files */
	struct flowsig_files trust_files, authority_files, certificates, lists;
	struct flowsig_credentials credentials;	/* a sign flow's last two; it owns the bytes */
	bool unbound;
	bool no_time_service;
	struct flowsig_prefix time_address;	/* of length 0 if not given */

	unsigned int line;
	unsigned int identity_line;
	unsigned int mark_line;
	unsigned int *group_lines;	/* beside the flow's groups */
};

struct flowsig_config {
	const char *path;		/* the caller's; NULL if it was not read from text */
	struct flowsig_flows flows;
	struct flowsig_section *sections;	/* beside the flows */
};

/*
 * Both leave @config empty on failure, and give "path:line: cause". The first opens
 * no file that the config names, and the second all but its identities.
 */
int flowsig_config_read(struct flowsig_config *config, FILE *file, const char *path,
			struct flowsig_error *error);
int flowsig_config_load(struct flowsig_config *config, const char *path,
			struct flowsig_error *error);
void flowsig_config_uninit(struct flowsig_config *config);

int flowsig_config_check_marks(const struct flowsig_config *config, u32 mask,
			       struct flowsig_error *error);
int flowsig_config_open_identity(const struct flowsig_config *config, size_t index,
				 struct flowsig_identity **identity, struct flowsig_error *error);
/* Whether the certificates of a sign flow, if it has any, are for this @key. */
int flowsig_config_check_certified(const struct flowsig_config *config, size_t index,
				   const struct flowsig_pubkey *key, struct flowsig_error *error);
/* The terms of a session of this sign section, but for its times and destinations. */
struct flowsig_session_params flowsig_section_params(const struct flowsig_section *section);
/* Writes one section with its defaults filled in, in a form that reads back the same. */
void flowsig_config_print(const struct flowsig_config *config, size_t index, FILE *out);
/* Logs the guarded ports that this host may give to clients, and how to reserve them. */
void flowsig_config_warn_of_ports(const struct flowsig_config *config);

#endif
