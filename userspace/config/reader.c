// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Reads the config's lines and sections, and checks its flows against one another. */
#include <stdlib.h>

#include "base/text_guess.h"
#include "config/keys.h"

/* During a roll-over the kernel holds two keys where it otherwise holds one. */
#define MAX_KEYS	(FLOWSIG_MAX_SECRET_KEYS / 2)
#define NOT_NESTED	"; to override it, one must lie wholly inside the other"
#define NOT_ALIKE	"; a flow with 'forward_from' covers this host's listeners too"

struct reader {
	struct flowsig_config *config;
	struct flowsig_error *error;
	struct flowsig_lines lines;
	unsigned int line;	/* being read or, after a failure, to blame */
	bool in_section;
	struct flowsig_draft draft;
	size_t groups[2];	/* by direction */
	size_t keys;
	struct flowsig_interface interfaces[FLOWSIG_MAX_GUARDED_INTERFACES];
	size_t interface_count;
};

static void section_uninit(struct flowsig_section *section)
{
	free(section->identity_path);
	free(section->trusted);
	flowsig_section_files_uninit(section);
	free(section->group_lines);
}

void flowsig_config_uninit(struct flowsig_config *config)
{
	for (size_t i = 0; i < config->flows.count; i++)
		section_uninit(&config->sections[i]);
	free(config->sections);
	config->sections = NULL;
	flowsig_flows_uninit(&config->flows);
}

void flowsig_draft_uninit(struct flowsig_draft *draft)
{
	flowsig_flow_uninit(&draft->flow);
	section_uninit(&draft->section);
}

int flowsig_config_add(struct flowsig_config *config, struct flowsig_draft *draft,
		       struct flowsig_error *error)
{
	struct flowsig_section *sections;

	sections = reallocarray(config->sections, config->flows.count + 1, sizeof(*sections));
	if (sections)
		config->sections = sections;
	if (!sections || flowsig_flows_add(&config->flows, &draft->flow))
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	sections[config->flows.count - 1] = draft->section;
	flowsig_flow_uninit(&draft->flow);
	memset(draft, 0, sizeof(*draft));
	return 0;
}

/* Checks group @at of the newest flow against every group before it in its direction. */
static int check_group(struct reader *reader, size_t at)
{
	const struct flowsig_config *config = reader->config;
	const struct flowsig_flow *flow = &config->flows.at[config->flows.count - 1];
	const struct flowsig_range *group = &flow->groups[at];

	if (++reader->groups[flow->direction] > FLOWSIG_MAX_NET_GROUPS)
		return flowsig_error_set(reader->error, -E2BIG,
					 "the %s flows take at most %d groups in all",
					 flowsig_direction_name(flow->direction),
					 FLOWSIG_MAX_NET_GROUPS);

	for (size_t i = 0; i < config->flows.count; i++) {
		const struct flowsig_flow *other = &config->flows.at[i];
		bool alike = other->interfaces.forward == flow->interfaces.forward;

		if (other->direction != flow->direction ||
		    !flowsig_interfaces_meet(&flow->interfaces, &other->interfaces,
					     flow->direction))
			continue;
		for (size_t j = 0; j < (other == flow ? at : other->group_count); j++)
			if (flowsig_groups_clash(group, &other->groups[j], alike && other != flow))
				return flowsig_error_set(reader->error, -EINVAL,
							 "group %s overlaps %s on line %u%s",
							 flowsig_range_text(group).s,
							 flowsig_range_text(&other->groups[j]).s,
							 config->sections[i].group_lines[j],
							 other == flow ? "" :
							 alike	       ? NOT_NESTED :
									 NOT_ALIKE);
	}
	return 0;
}

/* Each has rules of its own in the nft table. */
static int count_interfaces(struct reader *reader, const struct flowsig_flow *flow)
{
	struct flowsig_interfaces seen = { .at = reader->interfaces,
					   .count = reader->interface_count };

	for (size_t i = 0; flow->direction == FLOWSIG_VERIFY && i < flow->interfaces.count; i++) {
		if (flowsig_interfaces_have(&seen, &flow->interfaces.at[i]))
			continue;
		if (seen.count == FLOWSIG_MAX_GUARDED_INTERFACES)
			return flowsig_error_set(reader->error, -E2BIG,
						 "the verify flows name at most %d interfaces in all",
						 FLOWSIG_MAX_GUARDED_INTERFACES);
		seen.at[seen.count++] = flow->interfaces.at[i];
	}
	reader->interface_count = seen.count;
	return 0;
}

static bool share_a_key(const struct flowsig_section *a, const struct flowsig_section *b)
{
	if (a->session_config.signature->timed)
		return false;
	return b->identity_path && !strcmp(a->identity_path, b->identity_path) &&
	       a->session_config.modulus == b->session_config.modulus &&
	       a->session_config.levels == b->session_config.levels &&
	       a->session_config.lifetime_us == b->session_config.lifetime_us;
}

static int check_newest_flow(struct reader *reader)
{
	const struct flowsig_config *config = reader->config;
	const size_t last = config->flows.count - 1;
	const struct flowsig_section *section = &config->sections[last];
	const struct flowsig_flow *flow = &config->flows.at[last];
	bool new_key = flow->direction == FLOWSIG_SIGN;

	for (size_t i = 0; i < flow->group_count; i++) {
		int err = check_group(reader, i);

		if (err) {
			reader->line = section->group_lines[i];
			return err;
		}
	}
	for (size_t i = 0; i < last; i++) {
		if (flow->mark && flow->mark == config->flows.at[i].mark &&
		    flow->direction == config->flows.at[i].direction) {
			reader->line = section->mark_line;
			return flowsig_error_set(reader->error, -EINVAL,
						 "mark 0x%08x is already used on line %u",
						 flow->mark, config->sections[i].mark_line);
		}
		new_key = new_key && !share_a_key(section, &config->sections[i]);
	}
	if (count_interfaces(reader, flow)) {
		reader->line = section->line;
		return -E2BIG;
	}
	reader->keys += new_key;
	if (reader->keys <= MAX_KEYS)
		return 0;
	reader->line = section->line;
	return flowsig_error_set(reader->error, -E2BIG,
				 "at most %d sign flows may differ in identity, key size or lifetime, or use hors",
				 MAX_KEYS);
}

static int section_end(struct reader *reader)
{
	struct flowsig_draft *draft = &reader->draft;
	int err;

	if (!reader->in_section)
		return 0;
	err = flowsig_draft_end(draft, reader->error);
	if (err) {
		reader->line = draft->line;
		return err;
	}

	err = flowsig_config_add(reader->config, draft, reader->error);
	if (err)
		return err;
	reader->in_section = false;
	return check_newest_flow(reader);
}

static int direction_parse(struct flowsig_flow *flow, const char *kind, struct flowsig_error *error)
{
	struct flowsig_guess guess = { .word = kind };

	for (int direction = FLOWSIG_SIGN; direction <= FLOWSIG_VERIFY; direction++) {
		if (!strcasecmp(kind, flowsig_direction_name(direction))) {
			flow->direction = direction;
			return 0;
		}
		flowsig_guess_offer(&guess, flowsig_direction_name(direction));
	}
	return flowsig_error_set(error, -EINVAL, "unknown section " FLOWSIG_QUOTED "%s", kind,
				 guess.best ? flowsig_guess_text(&guess).s :
					      "; use [sign NAME] or [verify NAME]");
}

static int section_begin(struct reader *reader, char *header)
{
	const struct flowsig_config *config = reader->config;
	struct flowsig_draft *draft = &reader->draft;
	struct flowsig_error *error = reader->error;
	const struct flowsig_flow *twin;
	char *end = strchr(header, ']');
	const char *kind, *name;

	if (!end || end[1])
		return flowsig_error_set(error, -EINVAL, "a section's line must end with its ']'");
	*end = '\0';
	kind = strtok_r(header + 1, " \t", &end) ?: "";
	name = flowsig_line_unwrap(end);
	if (direction_parse(&draft->flow, kind, error))
		return -EINVAL;
	if (!flowsig_name_is_valid(name))
		return flowsig_error_set(error, -EINVAL, "a flow needs a name: " FLOWSIG_NAME_RULE);

	twin = flowsig_flows_find(&config->flows, name, draft->flow.direction);
	if (twin)
		return flowsig_error_set(error, -EINVAL, "[%s %s] is already on line %u", kind,
					 name, config->sections[twin - config->flows.at].line);
	if (config->flows.count == FLOWSIG_MAX_FLOWS)
		return flowsig_error_set(error, -E2BIG, "a config takes at most %d flows",
					 FLOWSIG_MAX_FLOWS);

	memcpy(draft->flow.name, name, strlen(name) + 1);
	draft->section.line = reader->line;
	draft->path = config->path;
	reader->in_section = true;
	return flowsig_draft_begin(draft, error);
}

static int setting_read(struct reader *reader, char *line)
{
	char *value = strpbrk(line, FLOWSIG_SEPARATORS), *name;

	/* In "group 239.1.1.1:5004", the colon is the port's. */
	if (value && *value == ':' && memchr(line, '.', value - line))
		value = NULL;
	if (!value)
		return flowsig_error_set(reader->error, -EINVAL,
					 "expected 'key = value' or a [section]");
	*value++ = '\0';
	name = flowsig_line_unwrap(line);
	if (!reader->in_section)
		return flowsig_error_set(reader->error, -EINVAL,
					 FLOWSIG_QUOTED
					 " comes before any [sign NAME] or [verify NAME]",
					 name);
	reader->draft.line = reader->line;
	return flowsig_draft_set_typed(&reader->draft, name, flowsig_line_unwrap(value),
				       reader->error);
}

static int lines_read(struct reader *reader)
{
	char line[FLOWSIG_MAX_LINE + 1], copy[sizeof(line)];

	for (reader->line = 1;; reader->line++) {
		int err = flowsig_line_read(&reader->lines, line, reader->error);

		if (err <= 0)
			return err ?: section_end(reader);
		if (!*line)
			continue;
		err = *line == '[' ? section_end(reader) : 0;
		if (err)
			return err;
		memcpy(copy, line, strlen(line) + 1);
		err = *line == '[' ? section_begin(reader, copy) : setting_read(reader, copy);
		if (err)
			return flowsig_line_blame(line, err, reader->error);
	}
}

/* The module takes datagrams to a control port for itself. */
static int check_control_ports(struct reader *reader, size_t index)
{
	const struct flowsig_flows *flows = &reader->config->flows;
	const struct flowsig_flow *flow = &flows->at[index];

	for (size_t i = 0; i < flow->group_count; i++) {
		const struct flowsig_range *group = &flow->groups[i];

		for (size_t j = 0; j < flows->count; j++) {
			const struct flowsig_flow *other = &flows->at[j];

			if (other->control_port < group->port_min ||
			    other->control_port > group->port_max)
				continue;
			reader->line = reader->config->sections[index].group_lines[i];
			return flowsig_error_set(reader->error, -EINVAL,
						 "port %d is the control_port of [%s %s]; move either",
						 other->control_port,
						 flowsig_direction_name(other->direction),
						 other->name);
		}
	}
	return 0;
}

int flowsig_config_check_ports(struct flowsig_config *config, struct flowsig_error *error)
{
	return check_control_ports(&(struct reader){ .config = config, .error = error }, 0);
}

int flowsig_config_read(struct flowsig_config *config, FILE *file, const char *path,
			struct flowsig_error *error)
{
	struct reader reader = { .config = config, .error = error, .lines.file = file };
	int err;

	*config = (struct flowsig_config){ .path = path };
	err = lines_read(&reader);
	for (size_t i = 0; !err && i < config->flows.count; i++)
		err = check_control_ports(&reader, i);
	if (!err)
		return 0;

	flowsig_draft_uninit(&reader.draft);
	flowsig_config_uninit(config);
	return flowsig_error_wrap(error, err, "%s:%u", path, reader.line);
}

int flowsig_config_load(struct flowsig_config *config, const char *path,
			struct flowsig_error *error)
{
	FILE *file = fopen(path, "re");
	int err;

	*config = (struct flowsig_config){ .path = path };
	if (!file)
		return flowsig_error_set(error, -errno, "%s: %m", path);
	err = flowsig_config_read(config, file, path, error);
	fclose(file);
	for (size_t i = 0; !err && i < config->flows.count; i++)
		err = flowsig_config_load_files(config, i, error);
	if (err)
		flowsig_config_uninit(config);
	return err;
}

int flowsig_config_check_marks(const struct flowsig_config *config, u32 mask,
			       struct flowsig_error *error)
{
	for (size_t i = 0; i < config->flows.count; i++)
		if (config->flows.at[i].mark & ~mask)
			return flowsig_error_set(error, -EINVAL,
						 "%s:%u: mark has bits outside %s (0x%08x)",
						 config->path, config->sections[i].mark_line,
						 "net.flowsig.mark_mask", mask);
	return 0;
}

int flowsig_config_open_identity(const struct flowsig_config *config, size_t index,
				 struct flowsig_identity **identity, struct flowsig_error *error)
{
	const struct flowsig_section *section = &config->sections[index];
	int err = flowsig_identity_open(identity, section->identity_path, error);

	return err ? flowsig_error_wrap(error, err, "%s:%u", config->path,
					section->identity_line) : 0;
}

struct flowsig_session_params flowsig_section_params(const struct flowsig_section *section)
{
	const struct flowsig_session_config *session_config = &section->session_config;

	return (struct flowsig_session_params){
		.unbound = section->unbound,
		.wide = session_config->wide,
		.blake3 = session_config->blake3,
		.scheme = session_config->scheme->kind,
		.degree = session_config->degree,
		.pattern = session_config->pattern,
		.signature = session_config->signature->id,
	};
}
