// SPDX-License-Identifier: GPL-2.0 OR MIT
/* How each type of value in the config is read and printed. */
#include <inttypes.h>
#include <stdlib.h>

#include "base/text_guess.h"
#include "config/values.h"

/* A message that names the path must still have room for its cause. */
#define MAX_PATH 768

static void scalar_store(struct flowsig_draft *draft, const struct flowsig_config_key *key,
			 u64 value)
{
	void *field = (u8 *)draft + key->offset;

	if (key->size == sizeof(u8))
		*(u8 *)field = value;
	else if (key->size == sizeof(u16))
		*(u16 *)field = value;
	else if (key->size == sizeof(u32))
		*(u32 *)field = value;
	else
		*(u64 *)field = value;
}

static u64 scalar_load(const struct flowsig_draft *draft, const struct flowsig_config_key *key)
{
	const void *field = (const u8 *)draft + key->offset;

	if (key->size == sizeof(u8))
		return *(const u8 *)field;
	if (key->size == sizeof(u16))
		return *(const u16 *)field;
	return key->size == sizeof(u32) ? *(const u32 *)field : *(const u64 *)field;
}

static void print_setting(FILE *out, const struct flowsig_config_key *key, const char *value)
{
	const char *quote = flowsig_line_quote_for(value);

	fprintf(out, "%s = %s%s%s\n", key->name, quote, value, quote);
}

static int number_parse(struct flowsig_draft *draft, const struct flowsig_config_key *key,
			const char *value, struct flowsig_error *error)
{
	u64 number;
	int err = flowsig_number_parse(&number, value, key->min, key->max, error);

	if (!err)
		scalar_store(draft, key, number);
	return err;
}

static void number_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
			 FILE *out)
{
	if (scalar_load(draft, key))
		fprintf(out, "%s = %" PRIu64 "\n", key->name, scalar_load(draft, key));
}

static void mark_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
		       FILE *out)
{
	if (draft->flow.mark)
		fprintf(out, "%s = 0x%08x\n", key->name, draft->flow.mark);
}

static void degree_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
			 FILE *out)
{
	const struct flowsig_scheme *scheme = draft->section.session_config.scheme;

	if (scheme->min_degree != scheme->max_degree)
		number_print(draft, key, out);
}

static int duration_parse(struct flowsig_draft *draft, const struct flowsig_config_key *key,
			  const char *value, struct flowsig_error *error)
{
	u64 us;
	int err = flowsig_duration_parse(&us, value, key->min, key->max, error);

	if (!err)
		scalar_store(draft, key, us);
	return err;
}

static void duration_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
			   FILE *out)
{
	if (scalar_load(draft, key) || key->fallback)
		print_setting(out, key, flowsig_duration_text(scalar_load(draft, key)).s);
}

/* The keywords that a value was not. */
struct choices {
	struct flowsig_guess guess;
	struct flowsig_text list;
};

static void choices_add(struct choices *choices, const char *name)
{
	struct flowsig_text *list = &choices->list;
	size_t len = strlen(list->s);

	snprintf(list->s + len, sizeof(list->s) - len, "%s%s", len ? ", " : "", name);
	flowsig_guess_offer(&choices->guess, name);
}

static int choices_refuse(const struct choices *choices, struct flowsig_error *error)
{
	return flowsig_error_set(error, -EINVAL, FLOWSIG_QUOTED " is not one of: %s%s",
				 choices->guess.word, choices->list.s,
				 flowsig_guess_text(&choices->guess).s);
}

static const struct flowsig_word *word_for(const struct flowsig_config_key *key, u64 value)
{
	const struct flowsig_word *word = key->words;

	while (word->text && word->value != value)
		word++;
	return word;
}

static int word_parse(struct flowsig_draft *draft, const struct flowsig_config_key *key,
		      const char *value, struct flowsig_error *error)
{
	struct choices choices = { .guess.word = value };

	for (const struct flowsig_word *word = key->words; word->text; word++) {
		if (!strcmp(value, word->text)) {
			scalar_store(draft, key, word->value);
			return 0;
		}
		if (word == word_for(key, word->value))
			choices_add(&choices, word->text);
	}
	return choices_refuse(&choices, error);
}

static void word_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
		       FILE *out)
{
	print_setting(out, key, word_for(key, scalar_load(draft, key))->text);
}

static int scheme_parse(struct flowsig_draft *draft, const struct flowsig_config_key *key,
			const char *value, struct flowsig_error *error)
{
	struct choices choices = { .guess.word = value };

	draft->section.session_config.scheme = flowsig_scheme_by_name(value);
	if (draft->section.session_config.scheme)
		return 0;
	for (unsigned int kind = 0; kind <= UINT8_MAX; kind++)
		if (flowsig_scheme_by_kind(kind))
			choices_add(&choices, flowsig_scheme_by_kind(kind)->name);
	return choices_refuse(&choices, error);
}

static void scheme_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
			 FILE *out)
{
	print_setting(out, key, draft->section.session_config.scheme->name);
}

static int signature_parse(struct flowsig_draft *draft, const struct flowsig_config_key *key,
			   const char *value, struct flowsig_error *error)
{
	struct choices choices = { .guess.word = value };

	draft->section.session_config.signature = flowsig_signature_by_name(value);
	if (draft->section.session_config.signature)
		return 0;
	for (unsigned int id = 0; id <= UINT8_MAX; id++)
		if (flowsig_signature_by_id(id))
			choices_add(&choices, flowsig_signature_by_id(id)->name);
	return choices_refuse(&choices, error);
}

static void signature_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
			    FILE *out)
{
	print_setting(out, key, draft->section.session_config.signature->name);
}

/* A relative path starts at the config's directory, wherever the program was started. */
static int path_parse(char **path, const struct flowsig_draft *draft, const char *value,
		      struct flowsig_error *error)
{
	const char *slash = strrchr(draft->path, '/');
	int directory = *value != '/' && slash ? slash + 1 - draft->path : 0;
	char *whole;

	if (strlen(value) > MAX_PATH)
		return flowsig_error_set(error, -EINVAL, "a path takes at most %d bytes", MAX_PATH);
	/* "flowsig check" prints it back, and must not steer a terminal. */
	for (const char *c = value; *c; c++)
		if (*c != '\t' && flowsig_control_char_len(c))
			return flowsig_error_set(error, -EINVAL,
						 "a path cannot hold a control character");
	/* It may as well be a comment, with the value left out. */
	if (*value == '#' || *value == ';')
		return flowsig_error_set(error, -EINVAL,
					 "a path cannot start with '%c'; put ./ before it", *value);
	if (asprintf(&whole, "%.*s%s", directory, draft->path, value) < 0)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	*path = whole;
	return 0;
}

static int identity_parse(struct flowsig_draft *draft, const struct flowsig_config_key *key,
			  const char *value, struct flowsig_error *error)
{
	draft->section.identity_line = draft->line;
	return path_parse(&draft->section.identity_path, draft, value, error);
}

static void identity_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
			   FILE *out)
{
	print_setting(out, key, draft->section.identity_path);
}

static int service_parse(struct flowsig_draft *draft, const struct flowsig_config_key *key,
			 const char *value, struct flowsig_error *error)
{
	struct flowsig_prefix *address = &draft->section.time_address;
	struct flowsig_guess guess = { .word = value };

	draft->section.no_time_service = !strcmp(value, "off");
	if (draft->section.no_time_service || !strcmp(value, "auto"))
		return 0;
	if (strpbrk(value, ".:")) {
		if (flowsig_prefix_parse(address, value, error))
			return -EINVAL;
		if (address->len == 128 && !flowsig_addr_is_multicast(address->addr))
			return 0;
	}
	flowsig_guess_offer(&guess, "auto");
	flowsig_guess_offer(&guess, "off");
	return flowsig_error_set(error, -EINVAL,
				 FLOWSIG_QUOTED " is not auto, off or a unicast address%s", value,
				 flowsig_guess_text(&guess).s);
}

static void service_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
			  FILE *out)
{
	const struct flowsig_section *section = &draft->section;

	if (section->time_address.len)
		print_setting(out, key, flowsig_prefix_text(&section->time_address).s);
	else
		print_setting(out, key, section->no_time_service ? "off" : "auto");
}

/* Stores @item after the @count in the array that @array points to. */
static int array_put(void *array, size_t count, const void *item, size_t size,
		     const struct flowsig_config_key *key, struct flowsig_error *error)
{
	u8 *items;

	if (count == key->max)
		return flowsig_error_set(error, -E2BIG, "a flow takes at most %" PRIu64, key->max);
	items = reallocarray(*(void **)array, count + 1, size);
	if (!items)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	memcpy(items + count * size, item, size);
	*(void **)array = items;
	return 0;
}

static int group_parse(struct flowsig_draft *draft, const struct flowsig_config_key *key,
		       const char *value, struct flowsig_error *error)
{
	struct flowsig_flow *flow = &draft->flow;
	struct flowsig_range group;
	int err;

	if (flowsig_range_parse(&group, value, true, error))
		return -EINVAL;
	if (!flowsig_prefix_is_multicast(&group.prefix))
		return flowsig_error_set(error, -EINVAL,
					 "%s is not multicast (224.0.0.0/4 or ff00::/8)",
					 flowsig_prefix_text(&group.prefix).s);
	err = array_put(&flow->groups, flow->group_count, &group, sizeof(group), key, error) ?:
	      array_put(&draft->section.group_lines, flow->group_count, &draft->line,
			sizeof(draft->line), key, error);
	flow->group_count += !err;
	return err;
}

static void group_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
			FILE *out)
{
	for (size_t i = 0; i < draft->flow.group_count; i++)
		print_setting(out, key, flowsig_range_text(&draft->flow.groups[i]).s);
}

static int allow_parse(struct flowsig_draft *draft, const struct flowsig_config_key *key,
		       const char *value, struct flowsig_error *error)
{
	struct flowsig_flow *flow = &draft->flow;
	struct flowsig_range range;
	int err;

	err = flowsig_range_parse(&range, value, false, error) ?:
	      array_put(&flow->allow, flow->allow_count, &range, sizeof(range), key, error);
	flow->allow_count += !err;
	return err;
}

static void allow_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
			FILE *out)
{
	for (size_t i = 0; i < draft->flow.allow_count; i++)
		print_setting(out, key, flowsig_range_text(&draft->flow.allow[i]).s);
}

static int interface_parse(struct flowsig_draft *draft, const struct flowsig_config_key *key,
			   const char *value, struct flowsig_error *error)
{
	struct flowsig_interfaces *interfaces = &draft->flow.interfaces;
	struct flowsig_interface interface;
	int err = flowsig_interface_parse(&interface, value, error);

	interfaces->forward = key->only_forwarding;
	if (err || flowsig_interfaces_have(interfaces, &interface))
		return err;
	err = array_put(&interfaces->at, interfaces->count, &interface, sizeof(interface), key,
			error);
	interfaces->count += !err;
	return err;
}

static void interface_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
			    FILE *out)
{
	const struct flowsig_interfaces *interfaces = &draft->flow.interfaces;

	for (size_t i = 0; interfaces->forward == key->only_forwarding && i < interfaces->count;
	     i++)
		print_setting(out, key, interfaces->at[i].name);
}

static int source_parse(struct flowsig_draft *draft, const struct flowsig_config_key *key,
			const char *value, struct flowsig_error *error)
{
	struct flowsig_flow *flow = &draft->flow;
	struct flowsig_prefix source;
	int err;

	if (flowsig_prefix_parse(&source, value, error))
		return -EINVAL;
	if (flowsig_prefix_is_multicast(&source))
		return flowsig_error_set(error, -EINVAL,
					 "%s is a group; give the sender's own address",
					 flowsig_prefix_text(&source).s);
	err = array_put(&flow->sources, flow->source_count, &source, sizeof(source), key, error);
	flow->source_count += !err;
	return err;
}

static void source_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
			 FILE *out)
{
	for (size_t i = 0; i < draft->flow.source_count; i++)
		print_setting(out, key, flowsig_prefix_text(&draft->flow.sources[i]).s);
}

int flowsig_section_trust(struct flowsig_section *section, struct flowsig_flow *flow,
			  flowsig_trust_change *change, const char *text,
			  struct flowsig_error *error)
{
	struct flowsig_trust_list list = { flow->trust, section->trusted, flow->trust_count };
	int err = change(&list, text, error);

	flow->trust = list.at;
	flow->trust_count = list.count;
	section->trusted = list.keys;
	return err;
}

static int trust_parse(struct flowsig_draft *draft, const struct flowsig_config_key *key,
		       const char *value, struct flowsig_error *error)
{
	return flowsig_section_trust(&draft->section, &draft->flow, flowsig_trust_add, value,
				     error);
}

static void trust_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
			FILE *out)
{
	for (size_t i = 0; i < draft->section.own_trust_count; i++)
		flowsig_trust_print("trust = ", &draft->flow.trust[i], &draft->section.trusted[i],
				    out);
}

static int file_parse(struct flowsig_draft *draft, const struct flowsig_config_key *key,
		      const char *value, struct flowsig_error *error)
{
	struct flowsig_files *files = (void *)((u8 *)draft + key->offset);
	struct flowsig_file file = { .line = draft->line };
	int err;

	err = path_parse(&file.path, draft, value, error) ?:
	      array_put(&files->at, files->count, &file, sizeof(file), key, error);
	if (err)
		free(file.path);
	files->count += !err;
	return err;
}

static void file_print(const struct flowsig_draft *draft, const struct flowsig_config_key *key,
		       FILE *out)
{
	const struct flowsig_files *files = (const void *)((const u8 *)draft + key->offset);

	for (size_t i = 0; i < files->count; i++)
		print_setting(out, key, files->at[i].path);
}

const struct flowsig_value_type flowsig_a_number = {
	.parse = number_parse, .print = number_print,
};

const struct flowsig_value_type flowsig_a_mark = {
	.parse = number_parse, .print = mark_print,
};

const struct flowsig_value_type flowsig_a_degree = {
	.parse = number_parse, .print = degree_print,
};

const struct flowsig_value_type flowsig_a_duration = {
	.parse = duration_parse, .print = duration_print,
};

const struct flowsig_value_type flowsig_a_word = {
	.parse = word_parse, .print = word_print,
};

const struct flowsig_value_type flowsig_a_scheme = {
	.parse = scheme_parse, .print = scheme_print,
};

const struct flowsig_value_type flowsig_a_signature = {
	.parse = signature_parse, .print = signature_print,
};

const struct flowsig_value_type flowsig_an_identity = {
	.parse = identity_parse, .print = identity_print, .keeps_case = true,
};

const struct flowsig_value_type flowsig_a_service = {
	.parse = service_parse, .print = service_print,
};

const struct flowsig_value_type flowsig_a_group = {
	.parse = group_parse, .print = group_print, .repeats = true,
};

const struct flowsig_value_type flowsig_an_exemption = {
	.parse = allow_parse, .print = allow_print, .repeats = true,
};

const struct flowsig_value_type flowsig_an_interface = {
	.parse = interface_parse, .print = interface_print, .repeats = true, .keeps_case = true,
};

const struct flowsig_value_type flowsig_a_source = {
	.parse = source_parse, .print = source_print, .repeats = true,
};

const struct flowsig_value_type flowsig_a_trust = {
	.parse = trust_parse, .print = trust_print, .repeats = true, .keeps_case = true,
};

const struct flowsig_value_type flowsig_a_file = {
	.parse = file_parse, .print = file_print, .repeats = true, .keeps_case = true,
};
