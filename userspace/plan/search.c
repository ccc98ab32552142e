// SPDX-License-Identifier: GPL-2.0
/*
 * One block without loss shows a candidate's bytes and whether it fits. Then, from
 * the cheapest up, each gets longer and longer runs until it plainly misses a goal
 * or has lasted through the longest.
 */
#include <stdlib.h>

#include "plan/search.h"

/* Of work, which is about nanoseconds. */
#define MILLION		1000000ULL
#define FIRST_RUN	(2 * MILLION)
#define LAST_RUN	(128 * MILLION)
#define GROWTH		4
#define SEARCH		(200 * MILLION)		/* for one scheme's candidates that fail */
#define TIMED_RUN	(10 * MILLION)
#define EXACT_RUN	(1500 * MILLION)

static unsigned int misses_of(const struct flowsig_outcome *outcome,
			      const struct flowsig_question *question)
{
	unsigned int misses = 0;

	if (outcome->falls_back || outcome->fragments)
		misses |= FLOWSIG_MISS_MTU;
	if (outcome->signatures * question->traffic.rate > FLOWSIG_PLAN_MAX_SIGNATURES * outcome->sent)
		misses |= FLOWSIG_MISS_CPU;
	if (outcome->delay > question->goals.delay)
		misses |= FLOWSIG_MISS_DELAY;
	if (outcome->share < question->goals.share)
		misses |= FLOWSIG_MISS_SHARE;
	return misses;
}

bool flowsig_forecast_beats(const struct flowsig_forecast *a, const struct flowsig_forecast *b)
{
	if (a->misses != b->misses)
		return a->misses < b->misses;
	if (a->misses & FLOWSIG_MISS_SHARE && a->outcome.share != b->outcome.share)
		return a->outcome.share > b->outcome.share;
	if (a->misses & FLOWSIG_MISS_DELAY && a->outcome.delay != b->outcome.delay)
		return a->outcome.delay < b->outcome.delay;
	return a->outcome.added_bytes < b->outcome.added_bytes;
}

/* Each length of run has its own seed, so luck in a short one is not carried into the next. */
static int run(struct flowsig_forecast *forecast, const struct flowsig_question *question, u64 work)
{
	struct flowsig_trial trial = { .packets = U64_MAX, .work = work, .seed = work };
	int err = flowsig_simulate(&forecast->outcome, question->simulator, &forecast->setup,
				   &question->traffic, &trial);

	forecast->misses = misses_of(&forecast->outcome, question);
	return err;
}

static int screen(struct flowsig_forecast *forecast, const struct flowsig_question *question)
{
	struct flowsig_question lossless = *question;

	lossless.traffic.loss = 0;
	return run(forecast, &lossless, 0);
}

static int add_cpu(struct flowsig_forecast *forecast, const struct flowsig_question *question)
{
	struct flowsig_trial trial = { .packets = U64_MAX, .work = TIMED_RUN, .timed = true };
	struct flowsig_outcome timed;
	int err = flowsig_simulate(&timed, question->simulator, &forecast->setup, &question->traffic,
				   &trial);

	forecast->outcome.sign_cpu = timed.sign_cpu;
	forecast->outcome.verify_cpu = timed.verify_cpu;
	return err;
}

/* Whether a longer run could show nothing new. */
static bool is_settled(const struct flowsig_forecast *forecast, const struct flowsig_question *question)
{
	return !question->traffic.loss ||
	       (forecast->outcome.arrived && !forecast->outcome.control_packets &&
		forecast->setup.recipe.scheme->prompt);
}

int flowsig_forecast_exact(struct flowsig_forecast *forecast, const struct flowsig_question *question)
{
	int err;

	forecast->setup = question->setup;
	err = run(forecast, question, TIMED_RUN);
	if (!err && !is_settled(forecast, question))
		err = run(forecast, question, EXACT_RUN);
	return err ?: add_cpu(forecast, question);
}

/* Returns 1 if the candidate misses no more under loss than it did without, 0, or an error. */
static int prove(struct flowsig_forecast *forecast, const struct flowsig_question *question,
		 u64 *spent)
{
	const struct flowsig_outcome *outcome = &forecast->outcome;
	unsigned int known = forecast->misses;
	double goal = question->goals.share;

	for (u64 work = FIRST_RUN;; work *= GROWTH) {
		int err = run(forecast, question, work);

		if (err)
			return err;
		*spent += outcome->work;
		if (outcome->share + outcome->share_error < goal)
			return 0;
		/* A percentile means little in a run that had only a few bursts. */
		if (forecast->misses & ~known & FLOWSIG_MISS_DELAY && work > FIRST_RUN)
			return 0;
		/* The first that passes is taken, so it must pass by more than luck. */
		if (work >= LAST_RUN || is_settled(forecast, question))
			return forecast->misses == known && outcome->share - outcome->share_error >= goal;
	}
}

static int by_promise(const void *one, const void *other)
{
	const struct flowsig_forecast *a = *(void *const *)one, *b = *(void *const *)other;

	if (flowsig_forecast_beats(a, b))
		return -1;
	return flowsig_forecast_beats(b, a) ? 1 : (a > b) - (a < b);
}

/* Of two that were not proved, the one with the better chance in a long run. */
static bool is_nearer(const struct flowsig_forecast *a, const struct flowsig_forecast *b)
{
	return a->misses || b->misses ? flowsig_forecast_beats(a, b) :
					a->outcome.share > b->outcome.share;
}

static int choose(struct flowsig_forecast *best, const struct flowsig_question *question,
		  struct flowsig_forecast **order, size_t count)
{
	const struct flowsig_forecast *nearest = order[0];
	u64 spent = 0;

	for (size_t i = 0; i < count;) {
		int proved = prove(order[i], question, &spent);

		if (proved) {
			*best = *order[i];
			return min_t(int, proved, 0);
		}
		if (is_nearer(order[i], nearest))
			nearest = order[i];
		if (i == count - 1 || spent > 2 * SEARCH)
			break;
		/* Strides lengthen to keep pace with the work, and end on the sturdiest. */
		i = min_t(size_t, max_t(size_t, i + 1, count * spent / SEARCH), count - 1);
	}
	*best = *nearest;
	return best->outcome.work >= LAST_RUN ? 0 : run(best, question, LAST_RUN);
}

int flowsig_forecast_best(struct flowsig_forecast *forecast, const struct flowsig_question *question,
			  const struct flowsig_scheme *scheme)
{
	struct flowsig_forecast *order[FLOWSIG_MAX_CANDIDATES];
	struct flowsig_candidates *list = malloc(sizeof(*list));
	size_t count = 0;
	int err = 0;

	if (!list)
		return -ENOMEM;
	flowsig_candidates_list(list, question, scheme);
	for (size_t i = 0; !err && i < list->count; i++) {
		order[i] = &list->at[i];
		err = screen(order[i], question);
	}
	if (!err) {
		qsort(order, list->count, sizeof(*order), by_promise);
		while (count < list->count && order[count]->misses == order[0]->misses)
			count++;
		err = choose(forecast, question, order, count) ?: add_cpu(forecast, question);
	}
	free(list);
	return err;
}
