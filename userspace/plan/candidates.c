// SPDX-License-Identifier: GPL-2.0
/* The settings that the planner tries. Those that the config's reader refuses drop out. */
#include <math.h>

#include "core/scheme/manifest.h"
#include "plan/search.h"

/* A block should fill even if its packets come a little late. */
#define SLACK		1.1
#define MAX_STAR_BLOCK	8
#define SEAL_PIECES	2

struct builder {
	struct flowsig_candidates *list;
	const struct flowsig_question *question;
	struct flowsig_setup setup;
};

static void set(struct builder *maker, const char *key, unsigned int value)
{
	flowsig_setup_set(&maker->setup, key, "%u", value);
}

static void add(struct builder *maker)
{
	struct flowsig_candidates *list = maker->list;
	struct flowsig_error error;

	if (list->count == FLOWSIG_MAX_CANDIDATES || flowsig_setup_finish(&maker->setup, &error))
		return;
	for (size_t i = 0; i < list->count; i++)
		if (!memcmp(list->at[i].setup.values, maker->setup.values,
			    sizeof(maker->setup.values)))
			return;
	list->at[list->count++].setup = maker->setup;
}

/* To two digits. */
static u64 round_down(u64 us)
{
	return us < 100 ? us : 10 * round_down(us / 10);
}

/* Sets the largest block, of at most @most, that fills in this @part of the delay budget. */
static unsigned int set_block(struct builder *maker, double part, unsigned int most)
{
	const struct flowsig_question *question = maker->question;
	double gap = (double)USEC_PER_SEC / question->traffic.rate;
	double us = fmin(part * question->goals.delay / NSEC_PER_USEC, FLOWSIG_MAX_BLOCK_PERIOD_US);
	unsigned int size = fmin(most, 1 + us / SLACK / gap);

	us = fmax(fmin(us, 1.25 * size * gap), FLOWSIG_MIN_BLOCK_PERIOD_US);
	set(maker, "block_size", size);
	flowsig_setup_set(&maker->setup, "block_period", "%s",
			  flowsig_duration_text(round_down(us)).s);
	return size;
}

/*
 * A smaller block always adds fewer bytes, and ends as `each`. So these get the
 * usual size, and a smaller one only if that has no room or a larger if it must.
 */
static void list_trees(struct builder *maker, const struct flowsig_scheme *scheme)
{
	const struct flowsig_question *question = maker->question;
	unsigned int most = scheme == &flowsig_star ? MAX_STAR_BLOCK : FLOWSIG_DEFAULT_BLOCK_SIZE;
	struct flowsig_traffic lossless = question->traffic;
	struct flowsig_run_length one_block = {};
	struct flowsig_outcome outcome;

	lossless.loss = 0;
	most = max_t(unsigned int, most, DIV_ROUND_UP(lossless.rate, FLOWSIG_PLAN_MAX_SIGNATURES));
	for (most = min_t(unsigned int, most, scheme->max_block); most; most /= 2) {
		most = set_block(maker, 1, most);
		add(maker);
		if (most <= 2 ||
		    flowsig_simulate(&outcome, question->simulator, &maker->setup, &lossless,
				     &one_block) ||
		    !outcome.falls_back)
			break;
	}
}

/* A block that needs a second manifest saves nothing, and waits longer. */
static void list_manifests(struct builder *maker)
{
	static const double parts[] = { 1, 0.8, 0.5 };
	const struct flowsig_question *question = maker->question;
	struct flowsig_session session = {
		.key = flowsig_simulator_key(question->simulator),
		.wide = question->setup.session_config.wide,
	};
	unsigned int most = flowsig_manifest_capacity(&session,
						      flowsig_traffic_room(&question->traffic));

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		for (unsigned int copies = 1; copies <= FLOWSIG_MAX_COPIES; copies++) {
			set_block(maker, parts[i], most);
			set(maker, "copies", copies);
			add(maker);
		}
	}
}

static void list_saida(struct builder *maker)
{
	for (unsigned int most = FLOWSIG_MAX_DEFERRED_BLOCK, i = 0; most && i < 3; i++) {
		unsigned int n = set_block(maker, 1, most);

		for (unsigned int twentieths = 5; twentieths <= 20; twentieths++) {
			set(maker, "saida_m",
			    min_t(unsigned int, DIV_ROUND_UP(n * twentieths, 20), U8_MAX));
			add(maker);
		}
		/* The next smaller power of two has a shorter path. */
		most = n > 1 ? 1U << (31 - __builtin_clz(n - 1)) : 0;
	}
}

/* From the fewest copies of a seal that could meet the goal, were each lost on its own. */
static void add_with_seals(struct builder *maker)
{
	const struct flowsig_question *question = maker->question;
	double loss = question->traffic.loss;
	unsigned int least = 1;

	while (least < FLOWSIG_MAX_COPIES - 1 && pow(loss, least) > 1 - question->goals.share)
		least++;
	for (unsigned int copies = least; copies <= least + (loss ? 2 : 0); copies++) {
		set(maker, "copies", copies);
		add(maker);
	}
	if (!loss)
		return;
	/*
	 * Pieces survive as much loss in fewer copies' worth of bytes, though each has its
	 * headers.
	 */
	flowsig_setup_set(&maker->setup, "signature_packet", "erasure");
	set(maker, "signature_pieces", SEAL_PIECES);
	set(maker, "copies", max_t(unsigned int, least, 2));
	add(maker);
	flowsig_setup_set(&maker->setup, "signature_packet", "%s", "");
	flowsig_setup_set(&maker->setup, "signature_pieces", "%s", "");
}

static void list_emss(struct builder *maker, unsigned int size, unsigned int burst)
{
	static const u8 hashes[] = { 1, 2, 3, 4, 6, 8 };

	for (size_t i = 0; i < ARRAY_SIZE(hashes); i++) {
		for (unsigned int bursts = 2; bursts <= 6; bursts += 4) {
			unsigned int range = max_t(unsigned int, bursts * burst,
						   bursts * hashes[i] / 2);

			set(maker, "emss_hashes", hashes[i]);
			set(maker, "emss_signed_hashes",
			    fmin(fmin(range, size), FLOWSIG_MAX_LINKS));
			add_with_seals(maker);
		}
	}
}

static void list_augchain(struct builder *maker, unsigned int size)
{
	for (unsigned int p = 1; p <= 16 && p <= size; p *= 2) {
		for (unsigned int a = 2; a <= 32 && (a == 2 || a * p <= size); a *= 4) {
			set(maker, "augchain_a", a);
			set(maker, "augchain_p", p);
			add_with_seals(maker);
		}
	}
}

static void list_piggyback(struct builder *maker, unsigned int burst)
{
	for (unsigned int classes = 2; classes <= 16; classes *= 2) {
		for (unsigned int bursts = 1; bursts <= 8; bursts += 1 + bursts / 4) {
			set(maker, "piggyback_classes", classes);
			set(maker, "piggyback_burst",
			    min_t(unsigned int, fmax(burst, classes), 32));
			set(maker, "piggyback_bursts", bursts);
			add_with_seals(maker);
		}
	}
}

/* A lost seal is made good within another period, so the whole budget is seldom there to use. */
static void list_graphs(struct builder *maker, const struct flowsig_scheme *scheme)
{
	const struct flowsig_traffic *traffic = &maker->question->traffic;
	unsigned int burst = fmin(ceil(traffic->burst), U8_MAX);
	double parts[] = { traffic->loss ? 0.8 : 1, 0.55 };

	set(maker, "signature_distance", burst > 1 ? min_t(unsigned int, 2 * burst, U8_MAX) : 1);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++) {
		unsigned int size = set_block(maker, parts[i], FLOWSIG_MAX_DEFERRED_BLOCK);

		if (scheme == &flowsig_emss)
			list_emss(maker, size, burst);
		else if (scheme == &flowsig_augchain)
			list_augchain(maker, size);
		else
			list_piggyback(maker, burst);
	}
}

void flowsig_candidates_list(struct flowsig_candidates *list,
			     const struct flowsig_question *question,
			     const struct flowsig_scheme *scheme)
{
	struct builder maker = { .list = list, .question = question, .setup = question->setup };

	list->count = 0;
	flowsig_setup_set(&maker.setup, "scheme", "%s", scheme->name);
	if (scheme->graph)
		list_graphs(&maker, scheme);
	else if (scheme == &flowsig_saida)
		list_saida(&maker);
	else if (scheme == &flowsig_manifest)
		list_manifests(&maker);
	else
		list_trees(&maker, scheme);
}
