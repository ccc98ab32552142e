// SPDX-License-Identifier: GPL-2.0
/* Every key of the config. To add one, give it a row in keys[]. */
#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

#include "lib/announcement.h"
#include "lib/config_keys.h"

#define HORS_LIFETIME_US (600 * USEC_PER_SEC)

struct key;

struct key_type {
	int (*parse)(struct flowsig_draft *draft, const struct key *key, const char *value,
		     struct flowsig_why *why);
	void (*print)(const struct flowsig_draft *draft, const struct key *key, FILE *out);
	bool repeats;
};

struct key {
	const char *name;
	unsigned int directions;
	const struct key_type *type;
	const char *fallback;		/* NULL: the field stays zero */
	size_t offset, size;		/* of a scalar, in the draft */
	u64 min, max;
	const struct word *words;
	const struct flowsig_signature *only_with;
	const struct flowsig_scheme *only_for;
	bool only_for_graphs;
};

struct word {
	const char *text;
	u64 value;
};

static void scalar_store(struct flowsig_draft *draft, const struct key *key, u64 value)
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

static u64 scalar_load(const struct flowsig_draft *draft, const struct key *key)
{
	const void *field = (const u8 *)draft + key->offset;

	if (key->size == sizeof(u8))
		return *(const u8 *)field;
	if (key->size == sizeof(u16))
		return *(const u16 *)field;
	return key->size == sizeof(u32) ? *(const u32 *)field : *(const u64 *)field;
}

static void print_setting(FILE *out, const struct key *key, const char *value)
{
	fprintf(out, "%s = %s\n", key->name, value);
}

static int number_parse(struct flowsig_draft *draft, const struct key *key, const char *value,
			struct flowsig_why *why)
{
	u64 number;
	int err = flowsig_number_parse(&number, value, key->min, key->max, why);

	if (!err)
		scalar_store(draft, key, number);
	return err;
}

static void number_print(const struct flowsig_draft *draft, const struct key *key, FILE *out)
{
	if (scalar_load(draft, key))
		fprintf(out, "%s = %" PRIu64 "\n", key->name, scalar_load(draft, key));
}

static void mark_print(const struct flowsig_draft *draft, const struct key *key, FILE *out)
{
	if (draft->flow.mark)
		fprintf(out, "%s = 0x%08x\n", key->name, draft->flow.mark);
}

static void degree_print(const struct flowsig_draft *draft, const struct key *key, FILE *out)
{
	const struct flowsig_scheme *scheme = draft->section.recipe.scheme;

	if (scheme->min_degree != scheme->max_degree)
		number_print(draft, key, out);
}

static int duration_parse(struct flowsig_draft *draft, const struct key *key, const char *value,
			  struct flowsig_why *why)
{
	u64 us;
	int err = flowsig_duration_parse(&us, value, key->min, key->max, why);

	if (!err)
		scalar_store(draft, key, us);
	return err;
}

static void duration_print(const struct flowsig_draft *draft, const struct key *key, FILE *out)
{
	if (scalar_load(draft, key) || key->fallback)
		print_setting(out, key, flowsig_duration_text(scalar_load(draft, key)).s);
}

static void list_append(struct flowsig_text *list, const char *item)
{
	size_t len = strlen(list->s);

	snprintf(list->s + len, sizeof(list->s) - len, "%s%s", len ? ", " : "", item);
}

static int refuse_choice(const char *value, const struct flowsig_text *choices,
			 struct flowsig_why *why)
{
	return flowsig_why_set(why, -EINVAL, "'%s' is not one of: %s", value, choices->s);
}

static int word_parse(struct flowsig_draft *draft, const struct key *key, const char *value,
		      struct flowsig_why *why)
{
	struct flowsig_text choices = {};

	for (const struct word *word = key->words; word->text; word++) {
		if (!strcmp(value, word->text)) {
			scalar_store(draft, key, word->value);
			return 0;
		}
		list_append(&choices, word->text);
	}
	return refuse_choice(value, &choices, why);
}

static void word_print(const struct flowsig_draft *draft, const struct key *key, FILE *out)
{
	for (const struct word *word = key->words; word->text; word++)
		if (word->value == scalar_load(draft, key))
			print_setting(out, key, word->text);
}

static int scheme_parse(struct flowsig_draft *draft, const struct key *key, const char *value,
			struct flowsig_why *why)
{
	struct flowsig_text choices = {};

	draft->section.recipe.scheme = flowsig_scheme_by_name(value);
	if (draft->section.recipe.scheme)
		return 0;
	for (unsigned int kind = 0; kind <= UINT8_MAX; kind++)
		if (flowsig_scheme_by_kind(kind))
			list_append(&choices, flowsig_scheme_by_kind(kind)->name);
	return refuse_choice(value, &choices, why);
}

static void scheme_print(const struct flowsig_draft *draft, const struct key *key, FILE *out)
{
	print_setting(out, key, draft->section.recipe.scheme->name);
}

static int signature_parse(struct flowsig_draft *draft, const struct key *key, const char *value,
			   struct flowsig_why *why)
{
	struct flowsig_text choices = {};

	draft->section.recipe.signature = flowsig_signature_by_name(value);
	if (draft->section.recipe.signature)
		return 0;
	for (unsigned int id = 0; id <= UINT8_MAX; id++)
		if (flowsig_signature_by_id(id))
			list_append(&choices, flowsig_signature_by_id(id)->name);
	return refuse_choice(value, &choices, why);
}

static void signature_print(const struct flowsig_draft *draft, const struct key *key, FILE *out)
{
	print_setting(out, key, draft->section.recipe.signature->name);
}

/* A relative path starts at the config's directory, wherever the program was started. */
static int path_parse(char **path, const struct flowsig_draft *draft, const struct key *key,
		      const char *value, struct flowsig_why *why)
{
	const size_t longest = FLOWSIG_MAX_LINE - strlen(key->name) - strlen(" = ");
	const char *slash = strrchr(draft->path, '/');
	int directory = *value != '/' && slash ? slash + 1 - draft->path : 0;
	char *whole;

	/* Neither would read back once it is printed with spaces around the '='. */
	if (strlen(value) > longest)
		return flowsig_why_set(why, -EINVAL, "a path takes at most %zu bytes", longest);
	if (*value == '#' || *value == ';')
		return flowsig_why_set(why, -EINVAL,
				       "a path cannot start with '%c'; put ./ before it", *value);
	if (asprintf(&whole, "%.*s%s", directory, draft->path, value) < 0)
		return flowsig_why_set(why, -ENOMEM, "out of memory");
	*path = whole;
	return 0;
}

static int identity_parse(struct flowsig_draft *draft, const struct key *key, const char *value,
			  struct flowsig_why *why)
{
	draft->section.identity_line = draft->line;
	return path_parse(&draft->section.identity_path, draft, key, value, why);
}

static void identity_print(const struct flowsig_draft *draft, const struct key *key, FILE *out)
{
	print_setting(out, key, draft->section.identity_path);
}

static int service_parse(struct flowsig_draft *draft, const struct key *key, const char *value,
			 struct flowsig_why *why)
{
	struct flowsig_prefix *address = &draft->section.time_address;

	draft->section.no_time_service = !strcmp(value, "off");
	if (draft->section.no_time_service || !strcmp(value, "auto"))
		return 0;
	if (flowsig_prefix_parse(address, value, why) || address->len != 128 ||
	    flowsig_addr_is_multicast(address->addr))
		return flowsig_why_set(why, -EINVAL, "'%s' is not auto, off or a unicast address",
				       value);
	return 0;
}

static void service_print(const struct flowsig_draft *draft, const struct key *key, FILE *out)
{
	const struct flowsig_section *section = &draft->section;

	if (section->time_address.len)
		print_setting(out, key, flowsig_prefix_text(&section->time_address).s);
	else
		print_setting(out, key, section->no_time_service ? "off" : "auto");
}

/* Stores @item after the @count in the array that @array points to. */
static int array_put(void *array, size_t count, const void *item, size_t size,
		     const struct key *key, struct flowsig_why *why)
{
	u8 *items;

	if (count == key->max)
		return flowsig_why_set(why, -E2BIG, "a flow takes at most %" PRIu64, key->max);
	items = reallocarray(*(void **)array, count + 1, size);
	if (!items)
		return flowsig_why_set(why, -ENOMEM, "out of memory");
	memcpy(items + count * size, item, size);
	*(void **)array = items;
	return 0;
}

static int group_parse(struct flowsig_draft *draft, const struct key *key, const char *value,
		       struct flowsig_why *why)
{
	struct flowsig_flow *flow = &draft->flow;
	struct flowsig_range group;
	int err;

	if (flowsig_range_parse(&group, value, true, why))
		return -EINVAL;
	if (!flowsig_prefix_is_multicast(&group.prefix))
		return flowsig_why_set(why, -EINVAL,
				       "%s is not multicast (224.0.0.0/4 or ff00::/8)",
				       flowsig_prefix_text(&group.prefix).s);
	err = array_put(&flow->groups, flow->group_count, &group, sizeof(group), key, why) ?:
	      array_put(&draft->section.group_lines, flow->group_count, &draft->line,
			sizeof(draft->line), key, why);
	flow->group_count += !err;
	return err;
}

static void group_print(const struct flowsig_draft *draft, const struct key *key, FILE *out)
{
	for (size_t i = 0; i < draft->flow.group_count; i++)
		print_setting(out, key, flowsig_range_text(&draft->flow.groups[i]).s);
}

static int allow_parse(struct flowsig_draft *draft, const struct key *key, const char *value,
		       struct flowsig_why *why)
{
	struct flowsig_flow *flow = &draft->flow;
	struct flowsig_range range;
	int err;

	err = flowsig_range_parse(&range, value, false, why) ?:
	      array_put(&flow->allow, flow->allow_count, &range, sizeof(range), key, why);
	flow->allow_count += !err;
	return err;
}

static void allow_print(const struct flowsig_draft *draft, const struct key *key, FILE *out)
{
	for (size_t i = 0; i < draft->flow.allow_count; i++)
		print_setting(out, key, flowsig_range_text(&draft->flow.allow[i]).s);
}

int flowsig_section_trust(struct flowsig_section *section, struct flowsig_flow *flow,
			  flowsig_trust_change *change, const char *text,
			  struct flowsig_why *why)
{
	struct flowsig_trust_list list = { flow->trust, section->trusted, flow->trust_count };
	int err = change(&list, text, why);

	flow->trust = list.at;
	flow->trust_count = list.count;
	section->trusted = list.keys;
	return err;
}

static int trust_parse(struct flowsig_draft *draft, const struct key *key, const char *value,
		       struct flowsig_why *why)
{
	return flowsig_section_trust(&draft->section, &draft->flow, flowsig_trust_add, value, why);
}

static void trust_print(const struct flowsig_draft *draft, const struct key *key, FILE *out)
{
	for (size_t i = 0; i < draft->section.own_trust_count; i++)
		flowsig_trust_print("trust = ", &draft->flow.trust[i], &draft->section.trusted[i],
				    out);
}

static int trust_file_parse(struct flowsig_draft *draft, const struct key *key, const char *value,
			    struct flowsig_why *why)
{
	struct flowsig_section *section = &draft->section;
	struct flowsig_trust_file file = { .line = draft->line };
	int err;

	err = path_parse(&file.path, draft, key, value, why) ?:
	      array_put(&section->trust_files, section->trust_file_count, &file, sizeof(file), key,
			why);
	if (err)
		free(file.path);
	section->trust_file_count += !err;
	return err;
}

static void trust_file_print(const struct flowsig_draft *draft, const struct key *key, FILE *out)
{
	for (size_t i = 0; i < draft->section.trust_file_count; i++)
		print_setting(out, key, draft->section.trust_files[i].path);
}

static const struct key_type a_number = { number_parse, number_print, false };
static const struct key_type a_mark = { number_parse, mark_print, false };
static const struct key_type a_degree = { number_parse, degree_print, false };
static const struct key_type a_duration = { duration_parse, duration_print, false };
static const struct key_type a_word = { word_parse, word_print, false };
static const struct key_type a_scheme = { scheme_parse, scheme_print, false };
static const struct key_type a_signature = { signature_parse, signature_print, false };
static const struct key_type an_identity = { identity_parse, identity_print, false };
static const struct key_type a_service = { service_parse, service_print, false };
static const struct key_type a_group = { group_parse, group_print, true };
static const struct key_type an_exemption = { allow_parse, allow_print, true };
static const struct key_type a_trust = { trust_parse, trust_print, true };
static const struct key_type a_trust_file = { trust_file_parse, trust_file_print, true };

static const struct word on_off[] = { { "on", true }, { "off", false }, {} };
static const struct word off_on[] = { { "on", false }, { "off", true }, {} };
static const struct word moduli[] = { { "2048", 2048 }, { "3072", 3072 }, { "4096", 4096 }, {} };
static const struct word node_sizes[] = { { "16", false }, { "32", true }, {} };
static const struct word levels[] = { { "all", FLOWSIG_ALL_LEVELS }, { "1", 1 }, { "2", 2 }, {} };
static const struct word modes[] = {
	{ "enforce", FLOWSIG_ENFORCE }, { "monitor", FLOWSIG_MONITOR }, {}
};
static const struct word trailers[] = {
	{ "option", FLOWSIG_TRAILER_OPTION }, { "payload", FLOWSIG_TRAILER_PAYLOAD }, {}
};
static const struct word oversizes[] = {
	{ "manifest", FLOWSIG_OVERSIZE_MANIFEST }, { "fragment", FLOWSIG_OVERSIZE_FRAGMENT }, {}
};
static const struct word codings[] = { { "repeat", false }, { "erasure", true }, {} };
static const struct word clocks[] = {
	{ "auto", FLOWSIG_CLOCK_AUTO }, { "system", FLOWSIG_CLOCK_SYSTEM },
	{ "sync", FLOWSIG_CLOCK_SYNC }, {}
};

#define FIELD(member)	.offset = offsetof(struct flowsig_draft, member), \
			.size = sizeof(((struct flowsig_draft *)0)->member)

#define TUNING(member)	FIELD(section.recipe.tuning.member)

static const struct key keys[] = {
	{ "group", FLOWSIG_ON_BOTH, &a_group, .max = FLOWSIG_MAX_GROUPS },
	{ "mark", FLOWSIG_ON_BOTH, &a_mark, FIELD(flow.mark), .min = 1, .max = U32_MAX },
	{ "control_port", FLOWSIG_ON_BOTH, &a_number, "4780", FIELD(flow.control_port),
	  .min = 1, .max = U16_MAX },
	{ "bind_addresses", FLOWSIG_ON_BOTH, &a_word, "on", FIELD(section.unbound),
	  .words = off_on },

	{ "identity", FLOWSIG_ON_SIGN, &an_identity, .fallback = NULL },
	{ "scheme", FLOWSIG_ON_SIGN, &a_scheme, .fallback = "tree" },
	{ "degree", FLOWSIG_ON_SIGN, &a_degree, FIELD(section.recipe.degree),
	  .min = 2, .max = FLOWSIG_MAX_BLOCK_SIZE },
	{ "node_size", FLOWSIG_ON_SIGN, &a_word, "16", FIELD(section.recipe.wide),
	  .words = node_sizes },
	{ "saida_m", FLOWSIG_ON_SIGN, &a_number, TUNING(saida_m), .min = 1, .max = U8_MAX,
	  .only_for = &flowsig_saida },
	{ "emss_hashes", FLOWSIG_ON_SIGN, &a_number, "3", TUNING(emss_hashes),
	  .min = 1, .max = FLOWSIG_MAX_EMSS_HASHES, .only_for = &flowsig_emss },
	{ "emss_signed_hashes", FLOWSIG_ON_SIGN, &a_number, "55", TUNING(emss_signed_hashes),
	  .min = 1, .max = FLOWSIG_MAX_LINKS, .only_for = &flowsig_emss },
	{ "augchain_a", FLOWSIG_ON_SIGN, &a_number, "8", TUNING(augchain_a),
	  .min = 2, .max = FLOWSIG_MAX_LINKS - 2, .only_for = &flowsig_augchain },
	{ "augchain_p", FLOWSIG_ON_SIGN, &a_number, "8", TUNING(augchain_p),
	  .min = 1, .max = U8_MAX, .only_for = &flowsig_augchain },
	{ "piggyback_classes", FLOWSIG_ON_SIGN, &a_number, "8", TUNING(piggyback_classes),
	  .min = 1, .max = FLOWSIG_MAX_LINKS / 2, .only_for = &flowsig_piggyback },
	{ "piggyback_burst", FLOWSIG_ON_SIGN, &a_number, "8", TUNING(piggyback_burst),
	  .min = 1, .max = FLOWSIG_MAX_LINKS, .only_for = &flowsig_piggyback },
	{ "piggyback_bursts", FLOWSIG_ON_SIGN, &a_number, "2", TUNING(piggyback_bursts),
	  .min = 1, .max = FLOWSIG_MAX_LINKS, .only_for = &flowsig_piggyback },
	{ "signature_packet", FLOWSIG_ON_SIGN, &a_word, "repeat", TUNING(erasure),
	  .words = codings, .only_for_graphs = true },
	{ "signature_pieces", FLOWSIG_ON_SIGN, &a_number, "2", TUNING(signature_pieces),
	  .min = 2, .max = FLOWSIG_MAX_SEAL_PIECES, .only_for_graphs = true },
	{ "signature_distance", FLOWSIG_ON_SIGN, &a_number, "16", TUNING(signature_distance),
	  .min = 1, .max = U8_MAX, .only_for_graphs = true },
	{ "signature", FLOWSIG_ON_SIGN, &a_signature, .fallback = "effs" },
	{ "modulus", FLOWSIG_ON_SIGN, &a_word, "2048", FIELD(section.recipe.modulus),
	  .words = moduli, .only_with = &flowsig_effs },
	{ "levels", FLOWSIG_ON_SIGN, &a_number, "1", FIELD(section.recipe.levels),
	  .min = 1, .max = 2, .only_with = &flowsig_effs },
	{ "rate", FLOWSIG_ON_SIGN, &a_number, FIELD(section.recipe.rate),
	  .min = 1, .max = U32_MAX, .only_with = &flowsig_hors },
	{ "slack", FLOWSIG_ON_SIGN, &a_duration, "100ms", FIELD(section.recipe.slack_us),
	  .min = 1000, .max = 30 * USEC_PER_SEC, .only_with = &flowsig_hors },
	{ "time_service", FLOWSIG_ON_SIGN, &a_service, .fallback = "auto" },
	{ "block_period", FLOWSIG_ON_SIGN, &a_duration, FIELD(flow.block_period_us),
	  .min = FLOWSIG_MIN_BLOCK_PERIOD_US, .max = FLOWSIG_MAX_BLOCK_PERIOD_US },
	{ "block_size", FLOWSIG_ON_SIGN, &a_number, FIELD(flow.block_size),
	  .min = 1, .max = FLOWSIG_MAX_BLOCK_SIZE },
	{ "trailer", FLOWSIG_ON_SIGN, &a_word, "option", FIELD(flow.trailer), .words = trailers },
	{ "oversize", FLOWSIG_ON_SIGN, &a_word, "manifest", FIELD(flow.oversize),
	  .words = oversizes },
	{ "copies", FLOWSIG_ON_SIGN, &a_number, "3", FIELD(flow.copies),
	  .min = 1, .max = FLOWSIG_MAX_COPIES },
	{ "session_lifetime", FLOWSIG_ON_SIGN, &a_duration, "1h", FIELD(section.recipe.lifetime_us),
	  .min = 2 * USEC_PER_SEC, .max = FLOWSIG_MAX_VALIDITY / NSEC_PER_USEC },
	{ "announce_interval", FLOWSIG_ON_SIGN, &a_duration, "250ms",
	  FIELD(flow.announce_interval_us),
	  .min = FLOWSIG_MIN_ANNOUNCE_US, .max = FLOWSIG_MAX_ANNOUNCE_US },

	{ "trust", FLOWSIG_ON_VERIFY, &a_trust, .fallback = NULL },
	{ "trust_file", FLOWSIG_ON_VERIFY, &a_trust_file, .max = FLOWSIG_MAX_TRUST_FILES },
	{ "mode", FLOWSIG_ON_VERIFY, &a_word, "enforce", FIELD(flow.mode), .words = modes },
	{ "port_guard", FLOWSIG_ON_VERIFY, &a_word, "on", FIELD(flow.port_guard), .words = on_off },
	{ "allow_unsigned", FLOWSIG_ON_VERIFY, &an_exemption, .max = FLOWSIG_MAX_ALLOW },
	{ "max_age", FLOWSIG_ON_VERIFY, &a_duration, "5s", FIELD(flow.max_age_us),
	  .min = FLOWSIG_MIN_AGE_US, .max = FLOWSIG_MAX_AGE_US },
	{ "clock", FLOWSIG_ON_VERIFY, &a_word, "auto", FIELD(flow.clock), .words = clocks },
	{ "clock_error", FLOWSIG_ON_VERIFY, &a_duration, "0", FIELD(flow.clock_error_us),
	  .max = FLOWSIG_MAX_AGE_US },
	{ "verify_level", FLOWSIG_ON_VERIFY, &a_word, "all", FIELD(flow.verify_level),
	  .words = levels },
};

static_assert(ARRAY_SIZE(keys) <= FLOWSIG_MAX_CONFIG_KEYS, "too many keys");

static bool key_applies(const struct key *key, const struct flowsig_flow *flow)
{
	return key->directions &
	       (flow->direction == FLOWSIG_SIGN ? FLOWSIG_ON_SIGN : FLOWSIG_ON_VERIFY);
}

static const struct key *key_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!strcmp(keys[i].name, name))
			return &keys[i];
	return NULL;
}

int flowsig_draft_begin(struct flowsig_draft *draft, struct flowsig_why *why)
{
	int err = 0;

	for (const struct key *key = keys; !err && key < keys + ARRAY_SIZE(keys); key++)
		if (key->fallback && key_applies(key, &draft->flow))
			err = key->type->parse(draft, key, key->fallback, why);
	return err;
}

int flowsig_draft_set(struct flowsig_draft *draft, const char *name, const char *value,
		      struct flowsig_why *why)
{
	const struct key *key = key_find(name);
	int err;

	if (!key)
		return flowsig_why_set(why, -EINVAL, "unknown key '%s'", name);
	if (!key_applies(key, &draft->flow))
		return flowsig_why_set(why, -EINVAL, "'%s' does not belong in a %s section", name,
				       flowsig_direction_name(draft->flow.direction));
	if (draft->set_at[key - keys] && !key->type->repeats)
		return flowsig_why_set(why, -EINVAL, "'%s' is already set on line %u", name,
				       draft->set_at[key - keys]);
	if (!*value)
		return flowsig_why_set(why, -EINVAL, "'%s' has no value", name);

	draft->set_at[key - keys] = draft->line;
	err = key->type->parse(draft, key, value, why);
	return err ? flowsig_why_wrap(why, err, "%s", name) : 0;
}

static unsigned int line_of(const struct flowsig_draft *draft, const char *name)
{
	return draft->set_at[key_find(name) - keys];
}

/* Blames the line of the key @name or, if that is absent, the section's. */
static int refuse(struct flowsig_draft *draft, const char *name, const char *cause,
		  struct flowsig_why *why)
{
	draft->line = line_of(draft, name) ?: draft->section.line;
	return flowsig_why_set(why, -EINVAL, "[%s %s] %s",
			       flowsig_direction_name(draft->flow.direction), draft->flow.name,
			       cause);
}

/* The setting that a key lacks to have any effect; empty if it has none to lack. */
static struct flowsig_text key_lacks(const struct key *key, const struct flowsig_draft *draft)
{
	const struct flowsig_recipe *recipe = &draft->section.recipe;
	struct flowsig_text text = {};

	if (key->only_with && key->only_with != recipe->signature)
		snprintf(text.s, sizeof(text.s), "'signature = %s'", key->only_with->name);
	else if (key->only_for && key->only_for != recipe->scheme)
		snprintf(text.s, sizeof(text.s), "'scheme = %s'", key->only_for->name);
	else if (key->only_for_graphs && !recipe->scheme->graph)
		text = (struct flowsig_text){ "'scheme = emss', 'augchain' or 'piggyback'" };
	else if (key == key_find("signature_pieces") && !recipe->tuning.erasure)
		text = (struct flowsig_text){ "'signature_packet = erasure'" };
	return text;
}

static bool key_suits(const struct key *key, const struct flowsig_draft *draft)
{
	return !key_lacks(key, draft).s[0];
}

static int end_hors(struct flowsig_draft *draft, struct flowsig_why *why)
{
	struct flowsig_recipe *recipe = &draft->section.recipe;
	struct flowsig_why cause;

	if (!recipe->rate)
		return refuse(draft, "signature", "needs 'rate': the signatures it makes a second",
			      why);
	if (!line_of(draft, "session_lifetime"))
		recipe->lifetime_us = HORS_LIFETIME_US;
	if (flowsig_hors_derive(&recipe->hors, recipe->rate, recipe->slack_us, recipe->lifetime_us,
				&cause))
		return refuse(draft, "rate", cause.text, why);
	return 0;
}

static int end_sign(struct flowsig_draft *draft, struct flowsig_why *why)
{
	struct flowsig_recipe *recipe = &draft->section.recipe;
	struct flowsig_why cause;
	const char *blamed;

	if (!draft->section.identity_path)
		return refuse(draft, "identity", "needs 'identity'", why);
	if (!recipe->degree)
		recipe->degree = recipe->scheme->min_degree;
	if (!flowsig_scheme_takes_degree(recipe->scheme, recipe->degree))
		return refuse(draft, "degree", "has a scheme that does not take this 'degree'",
			      why);
	if (!flowsig_scheme_takes_signature(recipe->scheme, recipe->signature))
		return refuse(draft, "scheme",
			      "has a scheme that verifies too late for this 'signature'", why);
	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++) {
		if (!line_of(draft, key->name) || key_suits(key, draft))
			continue;
		flowsig_why_set(&cause, 0, "takes '%s' only with %s", key->name,
				key_lacks(key, draft).s);
		return refuse(draft, key->name, cause.text, why);
	}
	if (flowsig_tuning_pattern(&recipe->pattern, &recipe->tuning, recipe->scheme,
				   draft->flow.block_size, &blamed, &cause))
		return refuse(draft, blamed, cause.text, why);
	return recipe->signature == &flowsig_hors ? end_hors(draft, why) : 0;
}

static int end_verify(struct flowsig_draft *draft, struct flowsig_why *why)
{
	struct flowsig_flow *flow = &draft->flow;

	flow->unbound = draft->section.unbound;
	draft->section.own_trust_count = flow->trust_count;
	/* An empty file must do, or its last key could not be withdrawn. */
	if (!flow->trust_count && !draft->section.trust_file_count && flow->mode == FLOWSIG_ENFORCE)
		return refuse(draft, "trust",
			      "needs 'trust' or 'trust_file', or it would drop everything", why);
	if (!flow->mark)
		return 0;
	if (flow->port_guard && line_of(draft, "port_guard"))
		return refuse(draft, "port_guard", "has no 'group', so no 'port_guard'", why);
	if (flow->allow_count)
		return refuse(draft, "allow_unsigned",
			      "has no 'group', so no port guard for 'allow_unsigned' to relax", why);
	flow->port_guard = false;
	return 0;
}

int flowsig_draft_end(struct flowsig_draft *draft, struct flowsig_why *why)
{
	const struct flowsig_flow *flow = &draft->flow;
	unsigned int given = 0;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		given |= draft->set_at[i];
	if (!given)
		return refuse(draft, "group", "is empty", why);
	if (!flow->group_count && !flow->mark)
		return refuse(draft, "group", "needs 'group' or 'mark'", why);
	if (flow->group_count && flow->mark)
		return refuse(draft, "mark", "takes 'group' or 'mark', not both", why);
	draft->section.mark_line = line_of(draft, "mark");
	return flow->direction == FLOWSIG_SIGN ? end_sign(draft, why) : end_verify(draft, why);
}

void flowsig_config_print(const struct flowsig_config *config, size_t index, FILE *out)
{
	const struct flowsig_draft draft = {
		.flow = config->flows.at[index],
		.section = config->sections[index],
	};

	fprintf(out, "[%s %s]\n", flowsig_direction_name(draft.flow.direction), draft.flow.name);
	for (const struct key *key = keys; key < keys + ARRAY_SIZE(keys); key++)
		if (key_applies(key, &draft.flow) && key_suits(key, &draft))
			key->type->print(&draft, key, out);
}
