// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Shapes to and from the names and compositions that people write. */
#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "shape.h"

/* For making a key or for its slowest update, by the bases' own estimates. */
#define MAX_SECONDS	60

static const char *const names[FLOWSIG_FSS_KINDS] = {
	[FLOWSIG_FSS_BASE] = "base",
	[FLOWSIG_FSS_SUM] = "sum",
	[FLOWSIG_FSS_PRODUCT] = "product",
	[FLOWSIG_FSS_ITERATED_SUM] = "iterated-sum",
	[FLOWSIG_FSS_BELLARE_MINER] = "bellare-miner",
	[FLOWSIG_FSS_MMM] = "mmm",
};

struct draft {
	u8 shape[FLOWSIG_FSS_MAX_SHAPE];
	size_t len;
	unsigned int base;
	unsigned int constructions;
	const char *text;	/* what is still to be read */
};

static void put(struct draft *draft, enum flowsig_fss_kind kind, unsigned int number)
{
	draft->shape[draft->len++] = kind << FLOWSIG_FSS_NUMBER_BITS | number;
}

static void put_tree(struct draft *draft, enum flowsig_fss_kind kind, unsigned int number)
{
	if (number)
		put(draft, kind, number);
	put(draft, FLOWSIG_FSS_BASE, draft->base);
}

static void put_smallest(struct draft *draft, enum flowsig_fss_kind kind, u32 periods)
{
	unsigned int levels = flowsig_fss_levels(periods);

	switch (kind) {
	case FLOWSIG_FSS_SUM:
		put(draft, kind, 0);
		put_tree(draft, FLOWSIG_FSS_ITERATED_SUM, levels - 1);
		put_tree(draft, FLOWSIG_FSS_ITERATED_SUM,
			 flowsig_fss_levels(periods - BIT(levels - 1)));
		break;
	case FLOWSIG_FSS_PRODUCT:
		put(draft, kind, 0);
		put_tree(draft, FLOWSIG_FSS_ITERATED_SUM, levels - levels / 2);
		put_tree(draft, FLOWSIG_FSS_ITERATED_SUM, levels / 2);
		break;
	case FLOWSIG_FSS_MMM:
		put_tree(draft, kind, flowsig_fss_levels(periods + 1));
		break;
	default:
		put_tree(draft, kind, levels);
	}
}

static bool take(struct draft *draft, const char *word)
{
	draft->text += strspn(draft->text, " ");
	if (strncmp(draft->text, word, strlen(word)))
		return false;
	draft->text += strlen(word);
	draft->text += strspn(draft->text, " ");
	return true;
}

static bool read_composition(struct draft *draft)
{
	unsigned int kind = 0;
	unsigned long number;
	char *end;

	while (kind < FLOWSIG_FSS_KINDS && !take(draft, names[kind]))
		kind++;
	if (kind == FLOWSIG_FSS_BASE) {
		put(draft, kind, draft->base);
		return true;
	}
	if (kind == FLOWSIG_FSS_KINDS || !take(draft, "(") ||
	    ++draft->constructions > FLOWSIG_FSS_MAX_CONSTRUCTIONS)
		return false;
	if (kind < FLOWSIG_FSS_ITERATED_SUM) {
		put(draft, kind, 0);
		return read_composition(draft) && take(draft, ",") && read_composition(draft) &&
		       take(draft, ")");
	}
	number = strtoul(draft->text, &end, 10);
	if (!isdigit((u8)*draft->text) || !number || number > FLOWSIG_FSS_MAX_NUMBER)
		return false;
	draft->text = end;
	put(draft, kind, number);
	if (!take(draft, ","))
		put(draft, FLOWSIG_FSS_BASE, draft->base);
	else if (!read_composition(draft))
		return false;
	return take(draft, ")");
}

static int read_construction(struct draft *draft, const char *text, u32 periods,
			     struct flowsig_error *error)
{
	for (unsigned int kind = FLOWSIG_FSS_SUM; kind < FLOWSIG_FSS_KINDS; kind++) {
		if (!strcmp(text, names[kind])) {
			put_smallest(draft, kind, max_t(u32, periods, 2));
			return 0;
		}
	}
	draft->text = text;
	if (read_composition(draft) && !*draft->text)
		return 0;
	if (draft->constructions > FLOWSIG_FSS_MAX_CONSTRUCTIONS)
		return flowsig_error_set(error, -EINVAL,
					 "a composition has at most %d constructions",
					 FLOWSIG_FSS_MAX_CONSTRUCTIONS);
	return flowsig_error_set(error, -EINVAL, "'%.60s' is not a construction: use %s, or %s",
				 text, "product, sum, iterated-sum, bellare-miner, mmm",
				 "a composition like product(bellare-miner(4),iterated-sum(8))");
}

static int read_base(struct draft *draft, const char *name, struct flowsig_error *error)
{
	struct flowsig_text list;
	char *end = list.s;

	for (draft->base = 1; flowsig_fss_base_of(draft->base); draft->base++) {
		const char *known = flowsig_fss_base_of(draft->base)->name;

		if (!strcmp(name, known))
			return 0;
		end = stpcpy(stpcpy(end, end == list.s ? "" : ", "), known);
	}
	return flowsig_error_set(error, -EINVAL, "'%.60s' is not a base: use one of %s", name,
				 list.s);
}

int flowsig_fss_choose(struct flowsig_fss *fss, const char *construction, const char *base,
		       u32 periods, struct flowsig_error *error)
{
	struct flowsig_fss_tree tree;
	struct draft draft = {};
	u64 seconds;
	int err;

	construction = construction ?: names[FLOWSIG_FSS_PRODUCT];
	base = base ?: flowsig_fss_ed25519.name;
	if (periods > FLOWSIG_FSS_MAX_PERIODS)
		goto too_many;
	err = read_base(&draft, base, error) ?:
	      read_construction(&draft, construction, periods, error);
	if (err)
		return err;

	err = flowsig_fss_build(&tree, draft.shape, draft.len, NULL);
	if (err == -EMSGSIZE)
		return flowsig_error_set(error, -EINVAL,
					 "%s over %s signs in more than %d bytes: %s",
					 construction, base, FLOWSIG_FSS_MAX_SIGNATURE,
					 "use fewer periods, or the base ed25519");
	if (err)
		goto too_many;
	if (tree.root->periods < periods)
		return flowsig_error_set(error, -EINVAL, "%s has %u periods, and %u are needed: %s",
					 construction, (u32)tree.root->periods, periods,
					 "add levels, or use a shorter lifetime or a longer period");
	seconds = tree.root->make_cost * tree.suite.base->make_us / USEC_PER_SEC;
	if (seconds > MAX_SECONDS)
		return flowsig_error_set(error, -EINVAL,
					 "%s over %s could take %" PRIu64 " minutes to %s: %s",
					 construction, base, DIV_ROUND_UP(seconds, 60),
					 "make or update",
					 "use fewer periods, or the construction bellare-miner");
	return flowsig_fss_import(fss, draft.shape, draft.len) ? 0 : -EINVAL;

too_many:
	return flowsig_error_set(error, -EINVAL, "a key has at most %u periods: %s",
				 FLOWSIG_FSS_MAX_PERIODS, "use fewer and longer ones");
}

/* Returns the end of the text, and leaves @shape after the part. */
static char *write_composition(char *to, const u8 **shape)
{
	unsigned int kind = **shape >> FLOWSIG_FSS_NUMBER_BITS;
	unsigned int number = *(*shape)++ & FLOWSIG_FSS_MAX_NUMBER;

	to = stpcpy(to, names[kind]);
	if (kind == FLOWSIG_FSS_BASE)
		return to;
	if (kind < FLOWSIG_FSS_ITERATED_SUM)
		to = write_composition(stpcpy(to, "("), shape);
	else
		to += sprintf(to, "(%u", number);
	if (kind >= FLOWSIG_FSS_ITERATED_SUM && **shape <= FLOWSIG_FSS_MAX_NUMBER)
		(*shape)++;
	else
		to = write_composition(stpcpy(to, ","), shape);
	return stpcpy(to, ")");
}

struct flowsig_text flowsig_fss_text(const struct flowsig_fss *fss)
{
	const u8 *shape = fss->shape;
	struct flowsig_text text = {};

	write_composition(text.s, &shape);
	return text;
}
