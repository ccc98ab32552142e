// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "cli/settings.h"
#include "config/keys.h"

#define MAX_NAME 32

/* Keys that mean something only to a running daemon. */
static const char *const live_keys[] = {
	"group", "mark", "mode", "port_guard", "allow_unsigned", "clock", "time_service",
	"trust_clock", "release", "interface", "forward_from", "source", "unsigned_from", "strip",
};

static const char *const hors_keys[] = { "rate", "slack" };

static bool is_among(const char *name, const char *const *names, size_t count)
{
	while (count--)
		if (!strcmp(name, names[count]))
			return true;
	return false;
}

static int key_set(struct flowsig_draft *draft, const char *option, const char *value,
		   struct flowsig_error *error)
{
	char *name = strdupa(option);

	for (char *dash = name; (dash = strchr(dash, '-'));)
		*dash = '_';
	if (is_among(name, live_keys, ARRAY_SIZE(live_keys)))
		return flowsig_error_set(error, -EINVAL, "--%s does not apply to captures", option);
	if (is_among(name, hors_keys, ARRAY_SIZE(hors_keys)) ||
	    (!strcmp(name, "signature") && !strcmp(value, flowsig_hors.name)))
		return flowsig_error_set(error, -EINVAL,
					 "TV-HORS holds only while a packet is in flight: a capture of it is no evidence");
	/* As with most programs, an option that is given again replaces the first. */
	memset(draft->set_at, 0, sizeof(draft->set_at));
	if (!strcmp(name, "identity")) {
		free(draft->section.identity_path);
		draft->section.identity_path = NULL;
	}
	if (!flowsig_draft_set(draft, name, value, error))
		return 0;
	if (!strncmp(error->text, "unknown key", strlen("unknown key")))
		return flowsig_error_set(error, -EINVAL, "unknown option --%s; see --help", option);
	return -EINVAL;
}

/* Takes --name VALUE or --name=VALUE, and moves @word to the last that it used. */
static int option_read(struct flowsig_settings *settings, const struct flowsig_syntax *syntax,
		       struct flowsig_draft *draft, char ***word, struct flowsig_error *error)
{
	const char *option = **word, *end = strchrnul(option, '='), *value;
	const struct flowsig_own_option *own = NULL;
	char name[MAX_NAME];

	if (option[1] != '-' || end - option > MAX_NAME)
		return flowsig_error_set(error, -EINVAL, "unknown option %s; see --help", option);
	snprintf(name, sizeof(name), "%.*s", (int)(end - option) - 2, option + 2);
	for (size_t i = 0; i < ARRAY_SIZE(syntax->own) && syntax->own[i].name; i++)
		own = strcmp(name, syntax->own[i].name) ? own : &syntax->own[i];
	if (own && own->is_flag && *end)
		return flowsig_error_set(error, -EINVAL, "--%s takes no value; see --help", name);
	value = own && own->is_flag ? "" : *end ? end + 1 : *++*word;
	if (!value)
		return flowsig_error_set(error, -EINVAL, "%s needs a value; see --help", option);
	if (!own)
		return key_set(draft, name, value, error);
	settings->own[own - syntax->own] = value;
	return own->take ? own->take(settings, value, error) : 0;
}

/* Returns 0, 1 if help is wanted, or an error. */
static int words_read(struct flowsig_settings *settings, const struct flowsig_syntax *syntax,
		      struct flowsig_draft *draft, char **word, struct flowsig_error *error)
{
	char **paths = word + 1;
	bool options = true;

	/* As with getopt(), the paths move to the front. */
	settings->paths = (const char *const *)paths;
	while (*++word) {
		if (!options || **word != '-' || !(*word)[1])
			paths[settings->path_count++] = *word;
		else if (!strcmp(*word, "--"))
			options = false;
		else if (!strcmp(*word, "-h") || !strcmp(*word, "--help"))
			return 1;
		else if (option_read(settings, syntax, draft, &word, error))
			return -EINVAL;
	}
	if (!settings->path_count ||
	    (syntax->path_count && settings->path_count != syntax->path_count) ||
	    !(draft->section.identity_path || draft->flow.trust_count ||
	      draft->section.trust_files.count || draft->section.authority_files.count))
		return flowsig_error_set(error, -EINVAL, "usage: %s", syntax->usage);
	return 0;
}

static int draft_end(struct flowsig_config *config, struct flowsig_draft *draft,
		     struct flowsig_error *error)
{
	/* A section must select its packets, and a mark does so without naming any. */
	return flowsig_draft_set(draft, "mark", "1", error)	?:
		       flowsig_draft_end(draft, error)		?:
		       flowsig_config_add(config, draft, error) ?:
		       flowsig_config_load_files(config, 0, error);
}

int flowsig_settings_read(struct flowsig_settings *settings, const struct flowsig_syntax *syntax,
			  const struct flowsig_call *call)
{
	struct flowsig_draft draft = {
		.flow = { .name = "options", .direction = syntax->direction },
		.path = "",
		.line = 1,
	};
	struct flowsig_config *config = &settings->config;
	struct flowsig_error error;
	int err;

	*settings = (struct flowsig_settings){};
	err = flowsig_draft_begin(&draft, &error) ?:
	      words_read(settings, syntax, &draft, call->argv, &error) ?:
	      draft_end(config, &draft, &error);
	flowsig_draft_uninit(&draft);
	if (!err)
		return -1;

	flowsig_config_uninit(config);
	if (err < 0)
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", error.text);
	printf("Usage: %s\n\n%s", syntax->usage, syntax->help);
	return 0;
}
