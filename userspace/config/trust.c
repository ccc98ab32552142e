// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <ctype.h>
#include <stdlib.h>

#include "base/text_guess.h"
#include "config/lines.h"
#include "config/trust.h"

#define DEFAULT_LIFETIME (3600 * NSEC_PER_SEC)

static char *word_next(char **rest)
{
	char *word = strtok_r(*rest, " \t", rest);

	return word ? flowsig_line_unwrap(word) : NULL;
}

static int refuse_word(const char *word, struct flowsig_error *error)
{
	struct flowsig_guess guess = { .word = word };

	flowsig_guess_offer(&guess, "from");
	flowsig_guess_offer(&guess, "until");
	return flowsig_error_set(error, -EINVAL,
				 "at " FLOWSIG_QUOTED ": the form is KEY [from PREFIX] [until TIME]%s",
				 word, guess.distance ? flowsig_guess_text(&guess).s : "");
}

static int limits_parse(struct flowsig_trust *trust, char **rest, struct flowsig_error *error)
{
	u64 until = U64_MAX;
	const char *word;
	int err = 0;

	while (!err && (word = word_next(rest))) {
		char *argument = word_next(rest);

		if (argument && !strcasecmp(word, "from") && !(trust->flags & FLOWSIG_TRUST_FROM)) {
			trust->flags |= FLOWSIG_TRUST_FROM;
			err = flowsig_prefix_parse(&trust->from, argument, error);
		} else if (argument && !strcasecmp(word, "until") && until == U64_MAX) {
			for (char *c = argument; *c; c++)
				*c = *c == 't' || *c == 'z' ? toupper(*c) : *c;
			err = flowsig_time_parse(&until, argument, error);
		} else {
			err = refuse_word(word, error);
		}
	}
	trust->until = until;
	if (!err && flowsig_prefix_is_multicast(&trust->from))
		return flowsig_error_set(error, -EINVAL,
					 "'from' takes a source address, not a group");
	return err;
}

static int list_append(struct flowsig_trust_list *list, const struct flowsig_trust *trust,
		       const struct flowsig_pubkey *key, struct flowsig_error *error)
{
	struct flowsig_pubkey *keys;
	struct flowsig_trust *at;

	if (list->count == FLOWSIG_MAX_TRUST)
		return flowsig_error_set(error, -E2BIG, "a flow takes at most %d trusted keys",
					 FLOWSIG_MAX_TRUST);
	at = reallocarray(list->at, list->count + 1, sizeof(*at));
	if (at)
		list->at = at;
	keys = reallocarray(list->keys, list->count + 1, sizeof(*keys));
	if (keys)
		list->keys = keys;
	if (!at || !keys)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	at[list->count] = *trust;
	keys[list->count++] = *key;
	return 0;
}

int flowsig_trust_add(struct flowsig_trust_list *list, const char *line,
		      struct flowsig_error *error)
{
	struct flowsig_trust trust = {};
	struct flowsig_pubkey key;
	char *copy = strdupa(line), *rest = flowsig_line_unwrap(copy);
	/* Cut where no key reaches, so that a message that quotes it keeps its cause. */
	const char *text = strndupa(word_next(&rest) ?: "", sizeof(struct flowsig_text));
	bool repeats = false;

	if (flowsig_pubkey_parse(&key, text, error) || limits_parse(&trust, &rest, error))
		return -EINVAL;
	memcpy(trust.identity, key.fingerprint, sizeof(trust.identity));

	/* Otherwise a forgotten line would keep a stolen key alive. */
	for (size_t i = 0; i < list->count; i++) {
		struct flowsig_trust *other = &list->at[i];

		if (memcmp(other->identity, trust.identity, sizeof(trust.identity)))
			continue;
		trust.until = min_t(u64, trust.until, other->until);
		other->until = trust.until;
		repeats |= other->flags == trust.flags &&
			   !memcmp(&other->from, &trust.from, sizeof(trust.from));
	}
	return repeats ? 0 : list_append(list, &trust, &key, error);
}

static int line_add(void *list, const char *line, struct flowsig_error *error)
{
	return flowsig_trust_add(list, line, error);
}

int flowsig_trust_load(struct flowsig_trust_list *list, const char *path,
		       struct flowsig_error *error)
{
	return flowsig_lines_load(path, line_add, list, error);
}

u64 flowsig_until_first_refusal(const struct flowsig_pubkey *key, u64 until, u64 lifetime)
{
	u64 first = until - min_t(u64, until, lifetime), start, end;

	if (key->period_s &&
	    flowsig_pubkey_period(key, flowsig_pubkey_period_at(key, until), &start, &end))
		return min_t(u64, first, start);
	return first;
}

bool flowsig_until_explain(struct flowsig_error *text, const struct flowsig_pubkey *key, u64 until,
			   u64 now)
{
	u64 first = flowsig_until_first_refusal(key, until, DEFAULT_LIFETIME);

	flowsig_error_set(text, 0,
			  "'until %s' can stop its key's streams %s %s, or earlier if their session_lifetime is over 1h: it refuses each session that ends later, or that starts in the same period of the key",
			  flowsig_time_text(until).s, first <= now ? "at once, as from" : "from",
			  flowsig_time_text(first).s);
	return first <= now;
}

void flowsig_trust_print(const char *prefix, const struct flowsig_trust *trust,
			 const struct flowsig_pubkey *key, FILE *out)
{
	fprintf(out, "%s%s", prefix, flowsig_pubkey_text(key).s);
	if (trust->flags & FLOWSIG_TRUST_FROM)
		fprintf(out, " from %s", flowsig_prefix_text(&trust->from).s);
	if (trust->until != U64_MAX)
		fprintf(out, " until %s", flowsig_time_text(trust->until).s);
	fputc('\n', out);
}
