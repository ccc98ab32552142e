// SPDX-License-Identifier: GPL-2.0
/*
 * Doubt closes. A destination is guarded wherever it may have been meant as a group, while a
 * setting that opens something counts only if it reads cleanly and nothing contradicts it.
 */
#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text_guess.h"
#include "config/keys.h"
#include "config/salvage.h"

#define LETTERS		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define QUOTES		"\"'"
#define AROUND_GROUP	" ,;#=@|<>(){}" QUOTES
#define AROUND_NAME	" []<>(){}:" QUOTES
#define MAX_KEY		32
#define MAX_TYPOS	2

struct section {
	struct flowsig_flow flow;
	bool says_sign, says_verify;	/* in its header */
	bool has_identity, has_trust;
	bool monitor, not_monitor;
	bool unguarded, not_unguarded;
	struct flowsig_interface entries[FLOWSIG_MAX_INTERFACES];	/* of forward_from */
	struct flowsig_interface links[FLOWSIG_MAX_INTERFACES];		/* of interface */
	size_t entry_count, link_count;
	bool forwards, any_entry;
	bool has_links, any_link;
	u32 marks[8];			/* all but one are mistakes */
	size_t mark_count;
};

struct salvage {
	struct flowsig_flows *flows;
	struct section section;
	size_t groups;		/* in the sections before this one */
	int err;
};

static void range_append(struct salvage *salvage, struct flowsig_range **ranges, size_t *count,
			 const struct flowsig_range *range)
{
	/* Doubles at each power of two. */
	if (!(*count & (*count - 1))) {
		void *grown = reallocarray(*ranges, 2 * *count ?: 1, sizeof(*range));

		if (!grown) {
			salvage->err = -ENOMEM;
			return;
		}
		*ranges = grown;
	}
	(*ranges)[(*count)++] = *range;
}

static void flow_keep(struct salvage *salvage, const struct flowsig_flow *flow)
{
	if (salvage->flows->count == FLOWSIG_SALVAGE_MAX_FLOWS)
		salvage->err = -E2BIG;
	else if (flowsig_flows_add(salvage->flows, flow))
		salvage->err = -ENOMEM;
	else
		salvage->groups += flow->group_count;
}

/* A name that cannot be read stands for every interface. With both keys, both count. */
static void flow_keep_where_meant(struct salvage *salvage, struct flowsig_flow flow)
{
	struct section *section = &salvage->section;

	if (section->forwards) {
		flow.interfaces = (struct flowsig_interfaces){
			true, section->entries, section->any_entry ? 0 : section->entry_count,
		};
		flow_keep(salvage, &flow);
	}
	if (section->has_links || section->any_link || !section->forwards) {
		flow.interfaces = (struct flowsig_interfaces){
			false, section->links, section->any_link ? 0 : section->link_count,
		};
		flow_keep(salvage, &flow);
	}
}

static bool section_signs(const struct section *section)
{
	if (section->has_trust)
		return false;
	return section->says_sign || (!section->says_verify && section->has_identity);
}

static void section_end(struct salvage *salvage)
{
	struct section *section = &salvage->section;
	struct flowsig_flow *flow = &section->flow;

	flow->direction = FLOWSIG_VERIFY;
	flow->mode = section->monitor && !section->not_monitor ? FLOWSIG_MONITOR : FLOWSIG_ENFORCE;
	flow->port_guard = flow->group_count && (!section->unguarded || section->not_unguarded);
	flow->mark = section->marks[0];
	/* A name alone still gives its mode to the earlier flow of that name. */
	if (!section_signs(section) && (flow->group_count || flow->mark || *flow->name)) {
		struct flowsig_flow other = { .direction = FLOWSIG_VERIFY, .mode = flow->mode };

		flow_keep_where_meant(salvage, *flow);
		for (size_t i = 1; i < section->mark_count; i++) {
			other.mark = section->marks[i];
			flow_keep_where_meant(salvage, other);
		}
	}
	flowsig_flow_uninit(flow);
	*section = (struct section){};
}

static void groups_find(struct salvage *salvage, char *text)
{
	struct flowsig_flow *flow = &salvage->section.flow;
	char *word;

	for (char *c = text; *c; c++)
		*c = tolower((u8)*c);
	while ((word = strsep(&text, AROUND_GROUP))) {
		const char *scheme_end = strstr(word, "://");
		struct flowsig_range group;
		struct flowsig_error error;

		if (!strchr(word, ':') ||
		    flowsig_range_parse(&group, scheme_end ? scheme_end + 3 : word, true, &error) ||
		    !flowsig_prefix_is_multicast(&group.prefix))
			continue;
		if (salvage->groups + flow->group_count < FLOWSIG_SALVAGE_MAX_GROUPS)
			range_append(salvage, &flow->groups, &flow->group_count, &group);
		else
			salvage->err = -E2BIG;
	}
}

static bool is_header(const char *line)
{
	const char *start = line + strcspn(line, LETTERS);
	char word[MAX_KEY] = "";
	struct flowsig_guess guess = { .word = word };

	/* An IPv6 group may have a line to itself. */
	if (*line == '[')
		return line[1 + strspn(line + 1, "0123456789abcdefABCDEF")] != ':';
	if (strchr(line, '='))
		return false;
	if (strpbrk(line, "[]") && !strchr(line, ':'))
		return true;
	memcpy(word, start, min_t(size_t, strspn(start, LETTERS "_-"), sizeof(word) - 1));
	flowsig_guess_offer(&guess, flowsig_direction_name(FLOWSIG_SIGN));
	flowsig_guess_offer(&guess, flowsig_direction_name(FLOWSIG_VERIFY));
	return guess.best && guess.distance <= MAX_TYPOS;
}

static bool word_is(const char *word, size_t len, enum flowsig_direction direction)
{
	const char *name = flowsig_direction_name(direction);

	return len == strlen(name) && !strncasecmp(word, name, len);
}

static void header_read(struct salvage *salvage, char *line)
{
	struct section *section = &salvage->section;
	const char *word = line + strspn(line, AROUND_NAME);
	size_t len = strcspn(word, AROUND_NAME);

	section_end(salvage);
	section->says_sign = word_is(word, len, FLOWSIG_SIGN);
	section->says_verify = word_is(word, len, FLOWSIG_VERIFY);
	word += len + strspn(word + len, AROUND_NAME);
	len = strcspn(word, AROUND_NAME);
	if (len <= FLOWSIG_MAX_NAME)
		memcpy(section->flow.name, word, len);
	groups_find(salvage, line);
}

/* Each value gets a draft of its own, in which no key is a repeat and no list is full. */
static bool value_read(struct flowsig_draft *draft, char *key, char *rest)
{
	struct flowsig_error error;

	*draft = (struct flowsig_draft){ .flow.direction = FLOWSIG_VERIFY };
	return *rest && strchr(FLOWSIG_SEPARATORS, *rest) &&
	       !flowsig_draft_set_typed(draft, key, flowsig_line_unwrap(rest + 1), &error);
}

static bool resembles(const char *key, const char *name)
{
	struct flowsig_guess guess = { .word = key };

	flowsig_guess_offer(&guess, name);
	return guess.best;
}

/* Returns false if the name does not read cleanly, or is one too many. */
static bool interface_read(struct flowsig_interface names[FLOWSIG_MAX_INTERFACES], size_t *count,
			   char *rest)
{
	const struct flowsig_interfaces known = { .at = names, .count = *count };
	struct flowsig_interface name;
	struct flowsig_error error;

	if (!*rest || !strchr(FLOWSIG_SEPARATORS, *rest) ||
	    flowsig_interface_parse(&name, flowsig_line_unwrap(rest + 1), &error))
		return false;
	if (flowsig_interfaces_have(&known, &name))
		return true;
	if (*count == FLOWSIG_MAX_INTERFACES)
		return false;
	names[(*count)++] = name;
	return true;
}

static void setting_read(struct salvage *salvage, char *line)
{
	struct section *section = &salvage->section;
	struct flowsig_flow *flow = &section->flow;
	struct flowsig_draft draft;
	char key[MAX_KEY] = "";
	size_t len;

	line += strspn(line, QUOTES);
	len = strspn(line, LETTERS "_-");
	for (size_t i = 0; i < len && i < sizeof(key) - 1; i++)
		key[i] = line[i] == '-' ? '_' : tolower((u8)line[i]);
	line += len + strspn(line + len, " " QUOTES);

	if (!strcmp(key, "identity")) {
		section->has_identity = true;
	} else if (!strcmp(key, "trust_file") || !strcmp(key, "authority")) {
		section->has_trust = true;
	} else if (!strcmp(key, "mode")) {
		if (value_read(&draft, key, line) && draft.flow.mode == FLOWSIG_MONITOR)
			section->monitor = true;
		else
			section->not_monitor = true;
	} else if (!strcmp(key, "port_guard")) {
		if (value_read(&draft, key, line) && !draft.flow.port_guard)
			section->unguarded = true;
		else
			section->not_unguarded = true;
	} else if (!strcmp(key, "mark")) {
		if (value_read(&draft, key, line) &&
		    section->mark_count < ARRAY_SIZE(section->marks))
			section->marks[section->mark_count++] = draft.flow.mark;
	} else if (!strcmp(key, "allow_unsigned")) {
		if (value_read(&draft, key, line) && flow->allow_count < FLOWSIG_MAX_ALLOW)
			range_append(salvage, &flow->allow, &flow->allow_count, draft.flow.allow);
		flowsig_flow_uninit(&draft.flow);
	} else if (resembles(key, "forward_from") || !strncmp(key, "forward", strlen("forward"))) {
		section->forwards = true;
		/* A mistyped key may as well be meant for a host. */
		section->any_link |= strcmp(key, "forward_from") != 0;
		section->any_entry |=
			!interface_read(section->entries, &section->entry_count, line);
	} else if (!strcmp(key, "interface")) {
		section->has_links = true;
		section->any_link |= !interface_read(section->links, &section->link_count, line);
	} else if (!resembles(key, "allow_unsigned")) {
		section->has_trust |= !strcmp(key, "trust");
		groups_find(salvage, line + (*line == ':'));
	}
}

/* Drops the comment. A byte outside ASCII is a space: no setting that matters here has one. */
static void line_clean(char *line)
{
	bool after_space = true, empty = true;

	for (char *c = line; *c; c++) {
		if (after_space &&
		    (*c == '#' || (*c == ';' && (empty || !flowsig_line_hides_value(c))))) {
			*c = '\0';
			return;
		}
		after_space = !isascii(*c) || isspace((u8)*c);
		empty &= after_space;
		if (after_space)
			*c = ' ';
	}
}

/* Joining two files puts a header after a last line that has no end. */
static char *next_header(char *line)
{
	for (char *c = line + 1; (c = strchr(c, '[')); c++)
		if (!strncasecmp(c, "[sign ", 6) || !strncasecmp(c, "[verify ", 8))
			return c;
	return NULL;
}

static void line_read(struct salvage *salvage, char *line)
{
	line_clean(line);
	line += strspn(line, " ");
	while (*line) {
		char *next = next_header(line);

		if (next)
			*next = '\0';
		if (is_header(line))
			header_read(salvage, line);
		else
			setting_read(salvage, line);
		if (!next)
			return;
		line = next;
		*line = '[';
	}
}

int flowsig_salvage_read(struct flowsig_flows *flows, char *text, size_t len)
{
	struct salvage salvage = { .flows = flows };
	char *end = text, *line;

	for (size_t i = 0; i < len; i++)
		if (!iscntrl((u8)text[i]) || isspace((u8)text[i]))
			*end++ = text[i];
	*end = '\0';
	while ((line = strsep(&text, "\r\n")))
		line_read(&salvage, line);
	section_end(&salvage);
	return salvage.err;
}

int flowsig_salvage_load(struct flowsig_flows *flows, const char *path)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK), err = -EINVAL;
	size_t size, len = 0;
	struct stat status;
	ssize_t more = 0;
	char *text;

	if (fd < 0)
		return -errno;
	if (fstat(fd, &status) || !S_ISREG(status.st_mode))
		goto out_close;
	size = min_t(u64, status.st_size, FLOWSIG_MAX_FILE);
	text = malloc(size + 1);
	err = -ENOMEM;
	if (!text)
		goto out_close;
	while (len < size && (more = read(fd, text + len, size - len)) > 0)
		len += more;
	err = flowsig_salvage_read(flows, text, len) ?: more < 0 ? -EIO : 0;
	free(text);
out_close:
	close(fd);
	return err;
}

void flowsig_salvage_print(const struct flowsig_flows *flows, FILE *out)
{
	for (size_t i = 0; i < flows->count; i++) {
		const struct flowsig_flow *flow = &flows->at[i];

		if (flow->direction != FLOWSIG_VERIFY)
			continue;
		fprintf(out, "[verify %s]\nmode = %s\n", flow->name, flowsig_mode_name(flow->mode));
		if (flow->mark)
			fprintf(out, "mark = 0x%08x\n", flow->mark);
		else
			fprintf(out, "port_guard = %s\n", flow->port_guard ? "on" : "off");
		for (size_t j = 0; j < flow->interfaces.count; j++)
			fprintf(out, "%s = %s\n", flowsig_flow_interface_key(flow),
				flow->interfaces.at[j].name);
		for (size_t j = 0; j < flow->group_count; j++)
			fprintf(out, "group = %s\n", flowsig_range_text(&flow->groups[j]).s);
		for (size_t j = 0; j < flow->allow_count; j++)
			fprintf(out, "allow_unsigned = %s\n",
				flowsig_range_text(&flow->allow[j]).s);
	}
}

static int merge_flow(struct flowsig_flows *all, struct flowsig_flow flow)
{
	return flow.group_count || flow.mark ? flowsig_flows_add(all, &flow) : 0;
}

/* An earlier flow follows the sections that have its name now, and they must agree to open it. */
static enum flowsig_mode mode_now(const struct flowsig_flow *flow, const struct flowsig_flows *now)
{
	enum flowsig_mode mode = flow->mode;

	for (size_t i = 0; i < now->count; i++) {
		if (now->at[i].direction != FLOWSIG_VERIFY || strcmp(now->at[i].name, flow->name))
			continue;
		mode = now->at[i].mode;
		if (mode == FLOWSIG_ENFORCE)
			break;
	}
	return mode;
}

int flowsig_salvage_merge(struct flowsig_flows *all, const struct flowsig_flows *now, bool whole,
			  const struct flowsig_flows *earlier)
{
	int err = 0;

	for (size_t i = 0; i < now->count && !err; i++)
		if (now->at[i].direction == FLOWSIG_VERIFY)
			err = merge_flow(all, now->at[i]);
	for (size_t i = 0; i < earlier->count && !err; i++) {
		struct flowsig_flow flow = earlier->at[i];

		/* If a header has been lost, "mode = monitor" may belong to the next flow. */
		if (whole || flow.mode != FLOWSIG_ENFORCE)
			flow.mode = mode_now(&flow, now);
		/* A monitor flow that is known to be gone must not leave a hole in a port guard. */
		if (!whole ||
		    (flowsig_flow_enforces(&earlier->at[i]) && flowsig_flow_enforces(&flow)))
			err = merge_flow(all, flow);
	}
	return err;
}
