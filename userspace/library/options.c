// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <sodium.h>
#include <stdlib.h>

#include "config/keys.h"
#include "library/options.h"
#include "version.h"

const char *flowsig_version(void)
{
	return FLOWSIG_VERSION;
}

int flowsig_error_give(char *to, int err, const struct flowsig_error *error)
{
	if (err && to) {
		snprintf(to, FLOWSIG_ERROR_SIZE, "%s", error->text);
		flowsig_line_disarm(to);
	}
	return err;
}

static int options_new(struct flowsig_options **options, struct flowsig_error *error)
{
	*options = NULL;
	if (sodium_init() < 0)
		return flowsig_error_set(error, -EIO, "cannot start libsodium");
	*options = calloc(1, sizeof(**options));
	if (!*options)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	(*options)->users.counter = 1;
	return 0;
}

static int options_print(struct flowsig_options *options, size_t index)
{
	FILE *out = open_memstream(&options->printed, &options->printed_len);
	bool failed;

	if (!out)
		return -ENOMEM;
	flowsig_config_print(&options->config, index, out);
	failed = ferror(out);
	if (fclose(out) || failed || !options->printed)
		return -ENOMEM;
	for (char *end = options->printed; (end = strchr(end, '\n'));)
		*end++ = '\0';
	return 0;
}

static int options_choose(struct flowsig_options *options, size_t index,
			  struct flowsig_error *error)
{
	struct flowsig_flow *flow = &options->config.flows.at[index];
	int err = flowsig_config_load_files(&options->config, index, error);

	if (err)
		return err;
	if (options_print(options, index))
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	/* From here on, the section's keys are no longer beside the flow's trust. */
	qsort(flow->trust, flow->trust_count, sizeof(*flow->trust), flowsig_trust_compare);
	options->flow = flow;
	options->section = &options->config.sections[index];
	return 0;
}

static int options_end(struct flowsig_options **options, int err, const struct flowsig_error *cause,
		       char *error)
{
	if (err) {
		flowsig_options_free(*options);
		*options = NULL;
	}
	return flowsig_error_give(error, err, cause);
}

static int text_read(struct flowsig_options *options, const char *text, const char *section,
		     struct flowsig_error *error)
{
	const struct flowsig_flows *flows = &options->config.flows;
	FILE *file = fmemopen((char *)text, strlen(text), "r");
	int err;

	if (!file)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	err = flowsig_config_read(&options->config, file, "config", error);
	fclose(file);
	if (err)
		return err;
	for (size_t i = 0; i < flows->count; i++) {
		char title[sizeof("verify ") + FLOWSIG_MAX_NAME];

		snprintf(title, sizeof(title), "%s %s",
			 flowsig_direction_name(flows->at[i].direction), flows->at[i].name);
		if (section ? !strcmp(section, title) : flows->count == 1)
			return options_choose(options, i, error);
	}
	if (section)
		return flowsig_error_set(error, -ENOENT, "the config has no section [%.128s]",
					 section);
	return flowsig_error_set(error, -EINVAL, "the config has %zu sections; %s", flows->count,
				 flows->count ? "name one" :
						"it needs [sign NAME] or [verify NAME]");
}

int flowsig_options_parse(struct flowsig_options **options, const char *text, const char *section,
			  char *error)
{
	struct flowsig_error cause;
	int err = options_new(options, &cause) ?: text_read(*options, text, section, &cause);

	return options_end(options, err, &cause, error);
}

static int pair_read(struct flowsig_draft *draft, const char *key, const char *value,
		     struct flowsig_error *error)
{
	if (!value)
		return flowsig_error_set(error, -EINVAL, FLOWSIG_QUOTED " has no value", key);
	if (strlen(key) + strlen(value) > FLOWSIG_MAX_LINE)
		return flowsig_error_set(error, -E2BIG, FLOWSIG_QUOTED " takes at most %d bytes",
					 key, FLOWSIG_MAX_LINE);
	return flowsig_draft_set_again(draft, key, value, error);
}

static int pairs_read(struct flowsig_options *options, const char *kind, const char *const *pair,
		      struct flowsig_error *error)
{
	struct flowsig_draft draft = {
		.flow = {
			.name = "options",
			.direction = strcmp(kind, "sign") ? FLOWSIG_VERIFY : FLOWSIG_SIGN,
		},
		.path = "",
		.line = 1,
	};
	int err;

	if (strcmp(kind, flowsig_direction_name(draft.flow.direction)))
		return flowsig_error_set(error, -EINVAL,
					 FLOWSIG_QUOTED " is not 'sign' or 'verify'", kind);
	for (err = flowsig_draft_begin(&draft, error); !err && *pair; pair += 2)
		err = pair_read(&draft, pair[0], pair[1], error);
	err = err ?: flowsig_draft_end(&draft, error) ?:
	      flowsig_config_add(&options->config, &draft, error);
	flowsig_draft_uninit(&draft);
	return err ?: flowsig_config_check_ports(&options->config, error) ?:
		      options_choose(options, 0, error);
}

int flowsig_options_build(struct flowsig_options **options, const char *kind,
			  const char *const *keys_and_values, char *error)
{
	struct flowsig_error cause;
	int err = options_new(options, &cause) ?:
						 pairs_read(*options, kind, keys_and_values, &cause);

	return options_end(options, err, &cause, error);
}

const char *flowsig_options_get(const struct flowsig_options *options, const char *key,
				size_t index)
{
	const char *end = options->printed + options->printed_len;
	size_t len = strlen(key);

	for (const char *line = options->printed; line < end; line += strlen(line) + 1)
		if (!strncmp(line, key, len) && !strncmp(line + len, " = ", 3) && !index--)
			return line + len + 3;
	return NULL;
}

int flowsig_options_hold(struct flowsig_options *options, enum flowsig_direction direction,
			 struct flowsig_error *error)
{
	if (options->flow->direction != direction)
		return flowsig_error_set(error, -EINVAL, "[%s %s] is not a %s section",
					 flowsig_direction_name(options->flow->direction),
					 options->flow->name, flowsig_direction_name(direction));
	atomic64_add_return(1, &options->users);
	return 0;
}

void flowsig_options_free(struct flowsig_options *options)
{
	if (!options || atomic64_add_return(-1, &options->users))
		return;
	flowsig_config_uninit(&options->config);
	free(options->printed);
	free(options);
}

bool flowsig_options_cover(const struct flowsig_options *options, const u8 group[16], int port)
{
	const struct flowsig_flow *flow = options->flow;

	/* The caller has chosen the packets, as a rule that sets the mark would. */
	if (flow->mark || port < 0)
		return flowsig_flow_has_group(flow, group);
	return flowsig_ranges_cover(flow->groups, flow->group_count, group, port);
}
