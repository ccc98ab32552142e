// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Reads the files that a section names: trusted keys, authorities, certificates and lists. */
#include <stdlib.h>

#include "config/keys.h"

#define for_each_file(file, files) \
	for (struct flowsig_file *file = (files)->at; \
	     file && file < (files)->at + (files)->count; file++)

static void files_uninit(struct flowsig_files *files)
{
	for (size_t i = 0; i < files->count; i++) {
		free(files->at[i].path);
		flowsig_credential_uninit(&files->at[i].credential);
	}
	free(files->at);
}

void flowsig_section_files_uninit(struct flowsig_section *section)
{
	files_uninit(&section->trust_files);
	files_uninit(&section->authority_files);
	files_uninit(&section->certificates);
	files_uninit(&section->lists);
	free((u8 *)section->credentials.bytes);
}

static int blame(const struct flowsig_config *config, const struct flowsig_file *file,
		 const char *key, int err, struct flowsig_error *error)
{
	return config->path ?
		       flowsig_error_wrap(error, err, "%s:%u: %s", config->path, file->line, key) :
		       err;
}

struct reading {
	struct flowsig_flow *flow;
	size_t keys;		/* in this file */
};

static int authority_add(void *context, const char *line, struct flowsig_error *error)
{
	struct reading *reading = context;
	struct flowsig_flow *flow = reading->flow;
	struct flowsig_authority authority, *at;

	reading->keys++;
	if (flowsig_authority_parse(&authority, line, error))
		return -EINVAL;
	if (flowsig_flow_has_authority(flow, &authority))
		return 0;
	if (flow->authority_count == FLOWSIG_MAX_AUTHORITIES)
		return flowsig_error_set(error, -E2BIG, "a flow takes at most %d authorities",
					 FLOWSIG_MAX_AUTHORITIES);
	at = reallocarray(flow->authorities, flow->authority_count + 1, sizeof(*at));
	if (!at)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	at[flow->authority_count++] = authority;
	flow->authorities = at;
	return 0;
}

static bool has_too_many_authorities(const struct flowsig_flows *flows)
{
	struct flowsig_authority all[FLOWSIG_MAX_AUTHORITIES];
	struct flowsig_flow seen = { .authorities = all };

	for (size_t i = 0; i < flows->count; i++) {
		for (size_t j = 0; j < flows->at[i].authority_count; j++) {
			if (flowsig_flow_has_authority(&seen, &flows->at[i].authorities[j]))
				continue;
			if (seen.authority_count == ARRAY_SIZE(all))
				return true;
			all[seen.authority_count++] = flows->at[i].authorities[j];
		}
	}
	return false;
}

static int authorities_load(struct flowsig_config *config, size_t index, const char *path,
			    struct flowsig_error *error)
{
	struct reading reading = { .flow = &config->flows.at[index] };
	int err = flowsig_lines_load(path, authority_add, &reading, error);

	if (!err && !reading.keys)
		return flowsig_error_set(error, -EINVAL, "%s holds no key", path);
	if (!err && has_too_many_authorities(&config->flows))
		return flowsig_error_set(error, -E2BIG,
					 "a config takes at most %d authorities in all",
					 FLOWSIG_MAX_AUTHORITIES);
	return err;
}

static int list_load(struct flowsig_file *file, const struct flowsig_flow *flow,
		     struct flowsig_error *error)
{
	int err = flowsig_credential_load(&file->credential, file->path, FLOWSIG_WANT_LIST, error);
	const struct flowsig_list *list = file->credential.list;

	if (err || flow->direction == FLOWSIG_SIGN ||
	    flowsig_flow_has_authority(flow, &list->authority))
		return err;
	return flowsig_error_set(error, -EINVAL, "%s is signed by %s, which is no 'authority' here",
				 file->path, flowsig_authority_text(&list->authority).s);
}

/* Appends their messages at @to, unless that is NULL. Returns the new length. */
static size_t messages_put(u8 *to, size_t len, const struct flowsig_files *files)
{
	for (size_t i = 0; i < files->count; len += files->at[i++].credential.len)
		if (to)
			memcpy(to + len, files->at[i].credential.bytes,
			       files->at[i].credential.len);
	return len;
}

static int credentials_join(struct flowsig_section *section, struct flowsig_error *error)
{
	size_t len =
		messages_put(NULL, messages_put(NULL, 0, &section->certificates), &section->lists);
	u8 *bytes = len ? malloc(len) : NULL;

	if (!bytes)
		return len ? flowsig_error_set(error, -ENOMEM, "out of memory") : 0;
	messages_put(bytes, messages_put(bytes, 0, &section->certificates), &section->lists);
	if (!flowsig_credentials_init(&section->credentials, bytes, len))
		return flowsig_error_set(error, -E2BIG, "a flow's lists take at most %d KiB",
					 FLOWSIG_MAX_CREDENTIALS >> 10);
	return 0;
}

int flowsig_config_load_files(struct flowsig_config *config, size_t index,
			      struct flowsig_error *error)
{
	struct flowsig_section *section = &config->sections[index];
	struct flowsig_flow *flow = &config->flows.at[index];
	int err;

	for_each_file(file, &section->trust_files) {
		err = flowsig_section_trust(section, flow, flowsig_trust_load, file->path, error);
		if (err)
			return blame(config, file, "trust_file", err, error);
	}
	for_each_file(file, &section->authority_files) {
		err = authorities_load(config, index, file->path, error);
		if (err)
			return blame(config, file, "authority", err, error);
	}
	for_each_file(file, &section->certificates) {
		err = flowsig_credential_load(&file->credential, file->path,
					      FLOWSIG_WANT_CERTIFICATE, error);
		if (err)
			return blame(config, file, "certificate", err, error);
	}
	for_each_file(file, &section->lists) {
		err = list_load(file, flow, error);
		if (err)
			return blame(config, file, "revocations", err, error);
	}
	return flow->direction == FLOWSIG_SIGN ? credentials_join(section, error) : 0;
}

int flowsig_config_check_certified(const struct flowsig_config *config, size_t index,
				   const struct flowsig_pubkey *key, struct flowsig_error *error)
{
	const struct flowsig_section *section = &config->sections[index];

	for_each_file(file, &section->certificates) {
		if (!memcmp(file->credential.certificate.identity, key->fingerprint,
			    FLOWSIG_HASH_LEN))
			continue;
		flowsig_error_set(error, 0, "%s is for another key than the one in %s", file->path,
				  section->identity_path);
		return blame(config, file, "certificate", -EINVAL, error);
	}
	return 0;
}
