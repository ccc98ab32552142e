/* SPDX-License-Identifier: GPL-2.0 */
/* Finds each scheme's settings that meet some goals with the fewest added bytes. */
#ifndef FLOWSIG_PLAN_SEARCH_H
#define FLOWSIG_PLAN_SEARCH_H

#include "plan/simulator.h"

/* A second. A count stands in for CPU time, so that the choice is the same on every machine. */
#define FLOWSIG_PLAN_MAX_SIGNATURES 10000

struct flowsig_goals {
	u64 delay;	/* nanoseconds */
	double share;
};

/* What a forecast misses. A higher bit is worse. */
enum flowsig_miss {
	FLOWSIG_MISS_SHARE = 1,
	FLOWSIG_MISS_DELAY = 2,
	FLOWSIG_MISS_CPU = 4,
	FLOWSIG_MISS_MTU = 8,
};

struct flowsig_forecast {
	struct flowsig_setup setup;
	struct flowsig_outcome outcome;
	unsigned int misses;
};

struct flowsig_question {
	struct flowsig_simulator *simulator;
	struct flowsig_traffic traffic;
	struct flowsig_goals goals;
	struct flowsig_setup setup;	/* finished; what every candidate starts from */
};

/* Both return as flowsig_simulate() does. The first takes the question's setup as it is. */
int flowsig_forecast_exact(struct flowsig_forecast *forecast,
			   const struct flowsig_question *question);
int flowsig_forecast_best(struct flowsig_forecast *forecast,
			  const struct flowsig_question *question,
			  const struct flowsig_scheme *scheme);
bool flowsig_forecast_beats(const struct flowsig_forecast *a, const struct flowsig_forecast *b);

/* For search.c. */

#define FLOWSIG_MAX_CANDIDATES 384

struct flowsig_candidates {
	size_t count;
	struct flowsig_forecast at[FLOWSIG_MAX_CANDIDATES];
};

/* Fills in the setups that are worth trying: at least one. */
void flowsig_candidates_list(struct flowsig_candidates *list,
			     const struct flowsig_question *question,
			     const struct flowsig_scheme *scheme);

#endif
