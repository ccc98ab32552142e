// SPDX-License-Identifier: GPL-2.0
/*
 * One block without loss shows a candidate's bytes and whether it fits. Then, from
 * the cheapest up, each gets longer and longer runs until it plainly misses a goal
 * or earns a final run. The first to meet the goals there is taken.
 */
#include <stdlib.h>

#include "plan/search.h"

/* Of work, which is about nanoseconds. */
#define MILLION		1000000ULL
#define FIRST_RUN	(3 * MILLION / 2)
#define GROWTH		4
#define LAST_AUDITION	(24 * MILLION)
#define SEARCH		(140 * MILLION)		/* for all the auditions of one scheme */
#define FINAL_RUN	(96 * MILLION)
#define MAX_FINALS	3
#define TIMED_RUN	(10 * MILLION)
#define EXACT_RUN	(1200 * MILLION)

static unsigned int misses_of(const struct flowsig_outcome *outcome,
			      const struct flowsig_question *question)
{
	unsigned int misses = 0;

	if (outcome->falls_back || outcome->fragments)
		misses |= FLOWSIG_MISS_MTU;
	if (outcome->signatures * question->traffic.rate >
	    FLOWSIG_PLAN_MAX_SIGNATURES * outcome->sent)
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
	struct flowsig_run_length length = { .packets = U64_MAX, .work = work, .seed = work };
	int err = flowsig_simulate(&forecast->outcome, question->simulator, &forecast->setup,
				   &question->traffic, &length);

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
	struct flowsig_run_length length = { .packets = U64_MAX, .work = TIMED_RUN, .timed = true };
	struct flowsig_outcome timed;
	int err = flowsig_simulate(&timed, question->simulator, &forecast->setup,
				   &question->traffic, &length);

	forecast->outcome.sign_cpu = timed.sign_cpu;
	forecast->outcome.verify_cpu = timed.verify_cpu;
	return err;
}

/* Whether a longer run could show nothing new. */
static bool is_settled(const struct flowsig_forecast *forecast,
		       const struct flowsig_question *question)
{
	return !question->traffic.loss ||
	       (forecast->outcome.arrived && !forecast->outcome.control_packets &&
		forecast->setup.session_config.scheme->prompt);
}

int flowsig_forecast_exact(struct flowsig_forecast *forecast,
			   const struct flowsig_question *question)
{
	int err;

	forecast->setup = question->setup;
	err = run(forecast, question, TIMED_RUN);
	if (!err && !is_settled(forecast, question))
		err = run(forecast, question, EXACT_RUN);
	return err ?: add_cpu(forecast, question);
}

/* Returns 1 if it seems to miss no more under loss than the @known, 0 if not, or an error. */
static int audition(struct flowsig_forecast *forecast, const struct flowsig_question *question,
		    unsigned int known, u64 *spent)
{
	const struct flowsig_outcome *outcome = &forecast->outcome;

	for (u64 work = FIRST_RUN; work <= LAST_AUDITION; work *= GROWTH) {
		int err = run(forecast, question, work);

		if (err)
			return err;
		*spent += outcome->work;
		if (outcome->share + outcome->share_error < question->goals.share)
			return 0;
		/* A percentile means little in a run that had only a few bursts. */
		if (forecast->misses & ~known & FLOWSIG_MISS_DELAY && work > FIRST_RUN)
			return 0;
		if (is_settled(forecast, question))
			break;
	}
	return forecast->misses == known;
}

static int run_final(struct flowsig_forecast *forecast, const struct flowsig_question *question)
{
	return is_settled(forecast, question) ? 0 : run(forecast, question, FINAL_RUN);
}

static int by_promise(const void *one, const void *other)
{
	const struct flowsig_forecast *a = *(void *const *)one, *b = *(void *const *)other;

	if (flowsig_forecast_beats(a, b))
		return -1;
	return flowsig_forecast_beats(b, a) ? 1 : (a > b) - (a < b);
}

static int choose(struct flowsig_forecast *best, const struct flowsig_question *question,
		  struct flowsig_forecast **order, size_t count)
{
	const struct flowsig_forecast *nearest = order[0];
	unsigned int known = order[0]->misses, finals = 0;
	u64 spent = 0;

	/* What has no room is not worth tuning. */
	if (known & FLOWSIG_MISS_MTU) {
		*best = *nearest;
		return run(best, question, LAST_AUDITION);
	}
	for (size_t i = 0; finals < MAX_FINALS;) {
		int passed = audition(order[i], question, known, &spent);

		if (passed) {
			int err = passed < 0 ? passed : run_final(order[i], question);

			*best = *order[i];
			if (err || best->misses == known)
				return err;
			finals++;
		}
		if (flowsig_forecast_beats(order[i], nearest))
			nearest = order[i];
		if (i == count - 1)
			break;
		/* Strides lengthen to keep pace with the work, and end on the sturdiest. */
		i = min_t(size_t, max_t(size_t, i + 1 + finals, count * spent / SEARCH), count - 1);
	}
	*best = *nearest;
	return best->outcome.work >= FINAL_RUN ? 0 : run_final(best, question);
}

int flowsig_forecast_best(struct flowsig_forecast *forecast,
			  const struct flowsig_question *question,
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
