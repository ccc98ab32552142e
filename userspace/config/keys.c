// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Every key of the config, and how they depend on one another. A new one is a row in keys[]. */
#include <assert.h>
#include <ctype.h>
#include <stdlib.h>

#include "base/text_guess.h"
#include "config/values.h"

#define HORS_LIFETIME_US (600 * USEC_PER_SEC)

#define SWITCH(on) { \
	{ "on", on }, { "off", !(on) }, { "yes", on }, { "no", !(on) }, \
	{ "true", on }, { "false", !(on) }, {} \
}

static const struct flowsig_word on_off[] = SWITCH(true);
static const struct flowsig_word off_on[] = SWITCH(false);
static const struct flowsig_word moduli[] = {
	{ "2048", 2048 }, { "3072", 3072 }, { "4096", 4096 }, {}
};
static const struct flowsig_word least_moduli[] = {
	{ "2048", 0 }, { "3072", 3072 }, { "4096", 4096 }, {}
};
static const struct flowsig_word signature_sets[] = {
	{ "all", 0 }, { "effs", BIT(FLOWSIG_SIGNATURE_EFFS) }, { "hors", BIT(FLOWSIG_SIGNATURE_HORS) },
	{}
};
static const struct flowsig_word node_sizes[] = { { "16", false }, { "32", true }, {} };
static const struct flowsig_word hashes[] = { { "sha256", false }, { "blake3", true }, {} };
static const struct flowsig_word levels[] = {
	{ "all", FLOWSIG_ALL_LEVELS }, { "1", 1 }, { "2", 2 }, {}
};
static const struct flowsig_word modes[] = {
	{ "enforce", FLOWSIG_ENFORCE }, { "monitor", FLOWSIG_MONITOR }, {}
};
static const struct flowsig_word trailers[] = {
	{ "option", FLOWSIG_TRAILER_OPTION }, { "payload", FLOWSIG_TRAILER_PAYLOAD }, {}
};
static const struct flowsig_word oversizes[] = {
	{ "manifest", FLOWSIG_OVERSIZE_MANIFEST }, { "fragment", FLOWSIG_OVERSIZE_FRAGMENT }, {}
};
static const struct flowsig_word releases[] = {
	{ "paced", FLOWSIG_RELEASE_PACED }, { "burst", FLOWSIG_RELEASE_BURST },
	{ "immediate", FLOWSIG_RELEASE_IMMEDIATE }, {}
};
static const struct flowsig_word codings[] = { { "repeat", false }, { "erasure", true }, {} };
static const struct flowsig_word clocks[] = {
	{ "auto", FLOWSIG_CLOCK_AUTO }, { "system", FLOWSIG_CLOCK_SYSTEM },
	{ "sync", FLOWSIG_CLOCK_SYNC }, {}
};

#define FIELD(member)	.offset = offsetof(struct flowsig_draft, member), \
			.size = sizeof(((struct flowsig_draft *)0)->member)

#define TUNING(member)	FIELD(section.session_config.tuning.member)

static const struct flowsig_config_key keys[] = {
	{ "group", FLOWSIG_ON_BOTH, &flowsig_a_group, .max = FLOWSIG_MAX_GROUPS },
	{ "mark", FLOWSIG_ON_BOTH, &flowsig_a_mark, FIELD(flow.mark), .min = 1, .max = U32_MAX },
	{ "interface", FLOWSIG_ON_BOTH, &flowsig_an_interface, .max = FLOWSIG_MAX_INTERFACES },
	{ "forward_from", FLOWSIG_ON_BOTH, &flowsig_an_interface, .max = FLOWSIG_MAX_INTERFACES,
	  .only_forwarding = true },
	{ "control_port", FLOWSIG_ON_BOTH, &flowsig_a_number, "4780", FIELD(flow.control_port),
	  .min = 1, .max = U16_MAX },
	{ "bind_addresses", FLOWSIG_ON_BOTH, &flowsig_a_word, "on", FIELD(section.unbound),
	  .words = off_on },
	{ "release", FLOWSIG_ON_BOTH, &flowsig_a_word, "paced", FIELD(flow.release),
	  .words = releases },

	{ "source", FLOWSIG_ON_SIGN, &flowsig_a_source, .max = FLOWSIG_MAX_SOURCES,
	  .only_forwarding = true },
	{ "identity", FLOWSIG_ON_SIGN, &flowsig_an_identity, .fallback = NULL },
	{ "certificate", FLOWSIG_ON_SIGN, &flowsig_a_file, FIELD(section.certificates),
	  .max = FLOWSIG_MAX_CERTIFICATES },
	{ "scheme", FLOWSIG_ON_SIGN, &flowsig_a_scheme, .fallback = "tree" },
	{ "degree", FLOWSIG_ON_SIGN, &flowsig_a_degree, FIELD(section.session_config.degree),
	  .min = 2, .max = FLOWSIG_MAX_BLOCK_SIZE },
	{ "node_size", FLOWSIG_ON_SIGN, &flowsig_a_word, "16", FIELD(section.session_config.wide),
	  .words = node_sizes },
	{ "hash", FLOWSIG_ON_SIGN, &flowsig_a_word, "sha256", FIELD(section.session_config.blake3),
	  .words = hashes },
	{ "saida_m", FLOWSIG_ON_SIGN, &flowsig_a_number, TUNING(saida_m), .min = 1, .max = U8_MAX,
	  .only_for = &flowsig_saida },
	{ "emss_hashes", FLOWSIG_ON_SIGN, &flowsig_a_number, "3", TUNING(emss_hashes),
	  .min = 1, .max = FLOWSIG_MAX_EMSS_HASHES, .only_for = &flowsig_emss },
	{ "emss_signed_hashes", FLOWSIG_ON_SIGN, &flowsig_a_number, "55",
	  TUNING(emss_signed_hashes), .min = 1, .max = FLOWSIG_MAX_LINKS,
	  .only_for = &flowsig_emss },
	{ "augchain_a", FLOWSIG_ON_SIGN, &flowsig_a_number, "8", TUNING(augchain_a),
	  .min = 2, .max = FLOWSIG_MAX_LINKS - 2, .only_for = &flowsig_augchain },
	{ "augchain_p", FLOWSIG_ON_SIGN, &flowsig_a_number, "8", TUNING(augchain_p),
	  .min = 1, .max = U8_MAX, .only_for = &flowsig_augchain },
	{ "piggyback_classes", FLOWSIG_ON_SIGN, &flowsig_a_number, "8", TUNING(piggyback_classes),
	  .min = 1, .max = FLOWSIG_MAX_LINKS / 2, .only_for = &flowsig_piggyback },
	{ "piggyback_burst", FLOWSIG_ON_SIGN, &flowsig_a_number, "8", TUNING(piggyback_burst),
	  .min = 1, .max = FLOWSIG_MAX_LINKS, .only_for = &flowsig_piggyback },
	{ "piggyback_bursts", FLOWSIG_ON_SIGN, &flowsig_a_number, "2", TUNING(piggyback_bursts),
	  .min = 1, .max = FLOWSIG_MAX_LINKS, .only_for = &flowsig_piggyback },
	{ "signature_packet", FLOWSIG_ON_SIGN, &flowsig_a_word, "repeat", TUNING(erasure),
	  .words = codings, .only_for_graphs = true },
	{ "signature_pieces", FLOWSIG_ON_SIGN, &flowsig_a_number, "2", TUNING(signature_pieces),
	  .min = 2, .max = FLOWSIG_MAX_SEAL_PIECES, .only_for_graphs = true },
	{ "signature_distance", FLOWSIG_ON_SIGN, &flowsig_a_number, "16",
	  TUNING(signature_distance), .min = 1, .max = U8_MAX, .only_for_graphs = true },
	{ "signature", FLOWSIG_ON_SIGN, &flowsig_a_signature, .fallback = "effs" },
	{ "modulus", FLOWSIG_ON_SIGN, &flowsig_a_word, "2048", FIELD(section.session_config.modulus),
	  .words = moduli, .only_with = &flowsig_effs },
	{ "levels", FLOWSIG_ON_SIGN, &flowsig_a_number, "1", FIELD(section.session_config.levels),
	  .min = 1, .max = 2, .only_with = &flowsig_effs },
	{ "rate", FLOWSIG_ON_SIGN, &flowsig_a_number, FIELD(section.session_config.rate),
	  .min = 1, .max = U32_MAX, .only_with = &flowsig_hors },
	{ "slack", FLOWSIG_ON_SIGN, &flowsig_a_duration, "100ms", FIELD(section.session_config.slack_us),
	  .min = 1000, .max = 30 * USEC_PER_SEC, .only_with = &flowsig_hors },
	{ "time_service", FLOWSIG_ON_SIGN, &flowsig_a_service, .fallback = "auto" },
	{ "block_period", FLOWSIG_ON_SIGN, &flowsig_a_duration, FIELD(flow.block_period_us),
	  .min = FLOWSIG_MIN_BLOCK_PERIOD_US, .max = FLOWSIG_MAX_BLOCK_PERIOD_US },
	{ "block_size", FLOWSIG_ON_SIGN, &flowsig_a_number, FIELD(flow.block_size),
	  .min = 1, .max = FLOWSIG_MAX_BLOCK_SIZE },
	{ "trailer", FLOWSIG_ON_SIGN, &flowsig_a_word, "option", FIELD(flow.trailer),
	  .words = trailers },
	{ "oversize", FLOWSIG_ON_SIGN, &flowsig_a_word, "manifest", FIELD(flow.oversize),
	  .words = oversizes },
	{ "mtu", FLOWSIG_ON_SIGN, &flowsig_a_number, FIELD(flow.mtu),
	  .min = FLOWSIG_MIN_PATH_MTU, .max = FLOWSIG_MAX_PATH_MTU },
	{ "copies", FLOWSIG_ON_SIGN, &flowsig_a_number, "3", FIELD(flow.copies),
	  .min = 1, .max = FLOWSIG_MAX_COPIES },
	{ "session_lifetime", FLOWSIG_ON_SIGN, &flowsig_a_duration, "1h",
	  FIELD(section.session_config.lifetime_us),
	  .min = 2 * USEC_PER_SEC, .max = FLOWSIG_MAX_VALIDITY / NSEC_PER_USEC },
	{ "announce_interval", FLOWSIG_ON_SIGN, &flowsig_a_duration, "250ms",
	  FIELD(flow.announce_interval_us),
	  .min = FLOWSIG_MIN_ANNOUNCE_US, .max = FLOWSIG_MAX_ANNOUNCE_US },

	{ "trust", FLOWSIG_ON_VERIFY, &flowsig_a_trust, .fallback = NULL },
	{ "trust_file", FLOWSIG_ON_VERIFY, &flowsig_a_file, FIELD(section.trust_files),
	  .max = FLOWSIG_MAX_TRUST_FILES },
	{ "authority", FLOWSIG_ON_VERIFY, &flowsig_a_file, FIELD(section.authority_files),
	  .max = FLOWSIG_MAX_AUTHORITIES },
	{ "revocations", FLOWSIG_ON_BOTH, &flowsig_a_file, FIELD(section.lists),
	  .max = FLOWSIG_MAX_LISTS },
	{ "mode", FLOWSIG_ON_VERIFY, &flowsig_a_word, "enforce", FIELD(flow.mode), .words = modes },
	{ "port_guard", FLOWSIG_ON_VERIFY, &flowsig_a_word, "on", FIELD(flow.port_guard),
	  .words = on_off },
	{ "allow_unsigned", FLOWSIG_ON_VERIFY, &flowsig_an_exemption, .max = FLOWSIG_MAX_ALLOW },
	{ "unsigned_from", FLOWSIG_ON_VERIFY, &flowsig_a_source, .max = FLOWSIG_MAX_SOURCES },
	{ "strip", FLOWSIG_ON_VERIFY, &flowsig_a_word, "on", FIELD(flow.keeps_proofs),
	  .words = off_on, .only_forwarding = true },
	{ "max_age", FLOWSIG_ON_VERIFY, &flowsig_a_duration, "5s", FIELD(flow.max_age_us),
	  .min = FLOWSIG_MIN_AGE_US, .max = FLOWSIG_MAX_AGE_US },
	{ "clock", FLOWSIG_ON_VERIFY, &flowsig_a_word, "auto", FIELD(flow.clock), .words = clocks },
	{ "clock_error", FLOWSIG_ON_VERIFY, &flowsig_a_duration, "0", FIELD(flow.clock_error_us),
	  .max = FLOWSIG_MAX_AGE_US },
	{ "trust_clock", FLOWSIG_ON_VERIFY, &flowsig_a_word, "on", FIELD(flow.clock_untrusted),
	  .words = off_on },
	{ "signatures", FLOWSIG_ON_VERIFY, &flowsig_a_word, "all", FIELD(flow.minimum.signatures),
	  .words = signature_sets },
	{ "min_modulus", FLOWSIG_ON_VERIFY, &flowsig_a_word, "2048", FIELD(flow.minimum.modulus),
	  .words = least_moduli },
	{ "verify_level", FLOWSIG_ON_VERIFY, &flowsig_a_word, "all", FIELD(flow.verify_level),
	  .words = levels },
};

#define for_each_key(key) \
	for (const struct flowsig_config_key *key = keys; key < keys + ARRAY_SIZE(keys); key++)

static_assert(ARRAY_SIZE(keys) <= FLOWSIG_MAX_CONFIG_KEYS, "too many keys");

static bool key_applies(const struct flowsig_config_key *key, const struct flowsig_flow *flow)
{
	return key->directions &
	       (flow->direction == FLOWSIG_SIGN ? FLOWSIG_ON_SIGN : FLOWSIG_ON_VERIFY);
}

static const struct flowsig_config_key *key_find(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		if (!strcmp(keys[i].name, name))
			return &keys[i];
	return NULL;
}

int flowsig_draft_begin(struct flowsig_draft *draft, struct flowsig_error *error)
{
	int err = 0;

	for_each_key(key)
		if (!err && key->fallback && key_applies(key, &draft->flow))
			err = key->type->parse(draft, key, key->fallback, error);
	return err;
}

static int refuse_key(const struct flowsig_draft *draft, const char *name,
		      struct flowsig_error *error)
{
	struct flowsig_guess guess = { .word = name };

	for_each_key(key)
		if (key_applies(key, &draft->flow))
			flowsig_guess_offer(&guess, key->name);
	return flowsig_error_set(error, -EINVAL, "unknown key " FLOWSIG_QUOTED "%s", name,
				 flowsig_guess_text(&guess).s);
}

int flowsig_draft_set(struct flowsig_draft *draft, const char *name, const char *value,
		      struct flowsig_error *error)
{
	const struct flowsig_config_key *key = key_find(name);
	int err;

	if (!key)
		return refuse_key(draft, name, error);
	if (!key_applies(key, &draft->flow))
		return flowsig_error_set(error, -EINVAL, "'%s' does not belong in a %s section",
					 name, flowsig_direction_name(draft->flow.direction));
	if (draft->set_at[key - keys] && !key->type->repeats)
		return flowsig_error_set(error, -EINVAL, "'%s' is already set on line %u", name,
					 draft->set_at[key - keys]);
	if (!*value)
		return flowsig_error_set(error, -EINVAL, "'%s' has no value", name);

	draft->set_at[key - keys] = draft->line;
	err = key->type->parse(draft, key, value, error);
	return err ? flowsig_error_wrap(error, err, "%s", name) : 0;
}

int flowsig_draft_set_again(struct flowsig_draft *draft, const char *name, const char *value,
			    struct flowsig_error *error)
{
	const struct flowsig_config_key *key = key_find(name);

	if (key)
		draft->set_at[key - keys] = 0;
	if (key && key->type == &flowsig_an_identity) {
		free(draft->section.identity_path);
		draft->section.identity_path = NULL;
	}
	return flowsig_draft_set(draft, name, value, error);
}

int flowsig_draft_set_typed(struct flowsig_draft *draft, char *name, char *value,
			    struct flowsig_error *error)
{
	const struct flowsig_config_key *key;

	for (char *c = name; *c; c++)
		*c = *c == '-' ? '_' : tolower((u8)*c);
	key = key_find(name);
	for (char *c = value; *c && key && !key->type->keeps_case; c++)
		*c = tolower((u8)*c);
	return flowsig_draft_set(draft, name, value, error);
}

static unsigned int line_of(const struct flowsig_draft *draft, const char *name)
{
	return draft->set_at[key_find(name) - keys];
}

/* Blames the line of the key @name or, if that is absent, the section's. */
static int refuse(struct flowsig_draft *draft, const char *name, const char *cause,
		  struct flowsig_error *error)
{
	draft->line = line_of(draft, name) ?: draft->section.line;
	return flowsig_error_set(error, -EINVAL, "[%s %s] %s",
				 flowsig_direction_name(draft->flow.direction), draft->flow.name,
				 cause);
}

/* The setting that a key lacks to have any effect; empty if it has none to lack. */
static struct flowsig_text key_lacks(const struct flowsig_config_key *key,
				     const struct flowsig_draft *draft)
{
	const struct flowsig_session_config *session_config = &draft->section.session_config;
	struct flowsig_text text = {};

	if (key->only_with && key->only_with != session_config->signature)
		snprintf(text.s, sizeof(text.s), "'signature = %s'", key->only_with->name);
	else if (key->only_for && key->only_for != session_config->scheme)
		snprintf(text.s, sizeof(text.s), "'scheme = %s'", key->only_for->name);
	else if (key->only_for_graphs && !session_config->scheme->graph)
		text = (struct flowsig_text){ "'scheme = emss', 'augchain' or 'piggyback'" };
	else if (key->only_forwarding && !draft->flow.interfaces.forward)
		text = (struct flowsig_text){ "'forward_from'" };
	else if (key == key_find("signature_pieces") && !session_config->tuning.erasure)
		text = (struct flowsig_text){ "'signature_packet = erasure'" };
	return text;
}

static bool key_suits(const struct flowsig_config_key *key, const struct flowsig_draft *draft)
{
	return !key_lacks(key, draft).s[0];
}

static int check_keys_suit(struct flowsig_draft *draft, struct flowsig_error *error)
{
	struct flowsig_error cause;

	for_each_key(key) {
		if (!line_of(draft, key->name) || key_suits(key, draft))
			continue;
		flowsig_error_set(&cause, 0, "takes '%s' only with %s", key->name,
				  key_lacks(key, draft).s);
		return refuse(draft, key->name, cause.text, error);
	}
	return 0;
}

static int end_sources(struct flowsig_draft *draft, struct flowsig_error *error)
{
	const struct flowsig_flow *flow = &draft->flow;

	if (!flow->source_count)
		return refuse(draft, "forward_from",
			      "needs 'source' with 'forward_from': the address of the device to sign for",
			      error);
	for (size_t i = 0; i < flow->group_count; i++)
		for (size_t j = 0; j < flow->source_count; j++)
			if (flowsig_addr_is_ipv4(flow->groups[i].prefix.addr) ==
			    flowsig_addr_is_ipv4(flow->sources[j].addr))
				return 0;
	return flow->mark ? 0 : refuse(draft, "source",
				       "has no 'source' of the IP version of its groups", error);
}

static int end_hors(struct flowsig_draft *draft, struct flowsig_error *error)
{
	struct flowsig_session_config *session_config = &draft->section.session_config;
	struct flowsig_error cause;

	if (!session_config->rate)
		return refuse(draft, "signature", "needs 'rate': the signatures it makes a second",
			      error);
	if (!line_of(draft, "session_lifetime"))
		session_config->lifetime_us = HORS_LIFETIME_US;
	if (flowsig_hors_derive(&session_config->hors, session_config->rate,
				session_config->slack_us, session_config->lifetime_us, &cause))
		return refuse(draft, "rate", cause.text, error);
	return 0;
}

static int end_immediate(struct flowsig_draft *draft, struct flowsig_error *error)
{
	u64 most_us = flowsig_immediate_period(draft->flow.copies) / NSEC_PER_USEC;
	struct flowsig_error cause;

	if (draft->section.session_config.scheme != &flowsig_manifest)
		return refuse(draft, "release",
			      "takes 'release = immediate' only with 'scheme = manifest'", error);
	if (draft->flow.block_period_us <= most_us)
		return 0;
	flowsig_error_set(&cause, 0,
			  "takes a 'block_period' of at most %s with 'release = immediate': %s",
			  flowsig_duration_text(most_us).s,
			  "receivers wait 200ms for a manifest and its copies");
	return refuse(draft, "block_period", cause.text, error);
}

static int end_sign(struct flowsig_draft *draft, struct flowsig_error *error)
{
	struct flowsig_session_config *session_config = &draft->section.session_config;
	struct flowsig_error cause;
	const char *blamed;

	if (!draft->section.identity_path)
		return refuse(draft, "identity", "needs 'identity'", error);
	if (!session_config->degree)
		session_config->degree = session_config->scheme->min_degree;
	if (!flowsig_scheme_takes_degree(session_config->scheme, session_config->degree))
		return refuse(draft, "degree", "has a scheme that does not take this 'degree'",
			      error);
	if (!flowsig_scheme_takes_signature(session_config->scheme, session_config->signature))
		return refuse(draft, "scheme",
			      "has a scheme that verifies too late for this 'signature'", error);
	if (check_keys_suit(draft, error) || (draft->flow.interfaces.forward && end_sources(draft, error)))
		return -EINVAL;
	if (flowsig_tuning_pattern(&session_config->pattern, &session_config->tuning,
				   session_config->scheme, draft->flow.block_size, &blamed, &cause))
		return refuse(draft, blamed, cause.text, error);
	if (draft->flow.release == FLOWSIG_RELEASE_IMMEDIATE && end_immediate(draft, error))
		return -EINVAL;
	return session_config->signature == &flowsig_hors ? end_hors(draft, error) : 0;
}

static int end_verify(struct flowsig_draft *draft, struct flowsig_error *error)
{
	struct flowsig_flow *flow = &draft->flow;

	if (flow->release == FLOWSIG_RELEASE_IMMEDIATE)
		return refuse(draft, "release",
			      "takes 'release = paced' or 'burst'; 'immediate' is for the sender",
			      error);
	if (check_keys_suit(draft, error))
		return -EINVAL;
	flow->unbound = draft->section.unbound;
	draft->section.own_trust_count = flow->trust_count;
	/* TV-HORS is weaker than any modulus, so it would undo a higher minimum unasked. */
	if (flow->minimum.modulus && !line_of(draft, "signatures"))
		flow->minimum.signatures = BIT(FLOWSIG_SIGNATURE_EFFS);
	/* An empty file must do, or its last key could not be withdrawn. */
	if (!flow->trust_count && !draft->section.trust_files.count &&
	    !draft->section.authority_files.count && flow->mode == FLOWSIG_ENFORCE)
		return refuse(draft, "trust",
			      "needs 'trust' or 'trust_file', or 'authority', or it would drop everything",
			      error);
	if (draft->section.lists.count && !draft->section.authority_files.count)
		return refuse(draft, "revocations", "takes 'revocations' only with 'authority'", error);
	if (!flow->mark)
		return 0;
	if (flow->port_guard && line_of(draft, "port_guard"))
		return refuse(draft, "port_guard", "takes 'port_guard' only with 'group'", error);
	if (flow->allow_count)
		return refuse(draft, "allow_unsigned",
			      "takes 'allow_unsigned' only with 'group'",
			      error);
	flow->port_guard = false;
	return 0;
}

int flowsig_draft_end(struct flowsig_draft *draft, struct flowsig_error *error)
{
	const struct flowsig_flow *flow = &draft->flow;
	unsigned int given = 0;

	for (size_t i = 0; i < ARRAY_SIZE(keys); i++)
		given |= draft->set_at[i];
	if (!given)
		return refuse(draft, "group", "is empty", error);
	if (!flow->group_count && !flow->mark)
		return refuse(draft, "group", "needs 'group' or 'mark'", error);
	if (flow->group_count && flow->mark)
		return refuse(draft, "mark", "takes 'group' or 'mark', not both", error);
	if (line_of(draft, "interface") && line_of(draft, "forward_from"))
		return refuse(draft, "interface",
			      "takes 'interface' for this host's own traffic or 'forward_from' for a gateway, not both",
			      error);
	draft->section.mark_line = line_of(draft, "mark");
	return flow->direction == FLOWSIG_SIGN ? end_sign(draft, error) : end_verify(draft, error);
}

void flowsig_config_print(const struct flowsig_config *config, size_t index, FILE *out)
{
	const struct flowsig_draft draft = {
		.flow = config->flows.at[index],
		.section = config->sections[index],
	};

	fprintf(out, "[%s %s]\n", flowsig_direction_name(draft.flow.direction), draft.flow.name);
	for_each_key(key)
		if (key_applies(key, &draft.flow) && key_suits(key, &draft))
			key->type->print(&draft, key, out);
}
