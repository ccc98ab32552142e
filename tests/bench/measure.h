/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Contenders take turns on one CPU, a few hundred microseconds each, so that a
 * change in the machine's speed falls on all alike.
 */
#ifndef FLOWSIG_TESTS_BENCH_MEASURE_H
#define FLOWSIG_TESTS_BENCH_MEASURE_H

#include <err.h>
#include <jansson.h>

#include "core/crypto/arch/tuned.h"

#define MAX_ROUNDS	301
#define MAX_CONTENDERS	64

/* Ends the run, since a figure for code that gives wrong answers is worthless. */
#define need(ok) ((ok) ? (void)0 : errx(2, "%s:%d: failed: %s", __FILE__, __LINE__, #ok))

enum side { SIGN, VERIFY, SIDES };

/* The start of each contender's own struct. */
struct contender {
	void (*run[SIDES])(struct contender *contender);
	void (*prepare)(struct contender *contender);	/* untimed and optional */
	void (*uninit)(struct contender *contender);	/* optional */
	unsigned int count;	/* packets or signatures in a round */
	unsigned int warm_rounds;
	double added_bytes;	/* per packet */
	double session_bytes;	/* the same in announcements and checkpoints */

	unsigned int tuned;	/* the paths that were on when it was made */
	unsigned int rounds;
	double ns[SIDES][MAX_ROUNDS];
};

/* Contenders, each with the start of its row in a table. */
struct contest {
	struct contender *contenders[MAX_CONTENDERS];
	json_t *rows[MAX_CONTENDERS];
	size_t count;
};

/* CPU time since the last call, divided by @count. Other processes' turns are left out. */
double lap(unsigned int count);
double median(const double *values, unsigned int count);

/* Returns @size bytes that start with a copy of @model, and are otherwise zero. */
void *contender_new(size_t size, const struct contender *model);
void contest_run(struct contender **contenders, size_t count, unsigned int rounds);
void contest_free(struct contender **contenders, size_t count);
/* Takes over @contender and @row. */
void contest_enter(struct contest *contest, struct contender *contender, json_t *row);
/* Runs and frees the contenders, and appends their finished rows to @rows. */
void contest_finish(struct contest *contest, unsigned int rounds, json_t *rows);

double contender_ns(const struct contender *contender, enum side side);
/* The median of each round's own ratio of times. */
double contender_ratio(const struct contender *over, const struct contender *under, enum side side);

/* Prints a line, and returns @met. */
bool report_target(const char *name, double value, const char *target, double bound, bool met);
/* Both take over @value. */
void report_set(json_t *object, const char *key, json_t *value);
void report_append(json_t *array, json_t *value);
/* Adds a contender's times and size to @row, and returns it. */
json_t *report_times(json_t *row, const struct contender *contender);
/* Prints @rows, an array of flat objects with the same keys, and puts it in @report. */
void report_table(json_t *report, const char *key, json_t *rows);

#endif
