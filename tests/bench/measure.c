// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "measure.h"

#define MIN_WARM_ROUNDS 2

double lap(unsigned int count)
{
	static u64 last;
	struct timespec now;
	u64 before = last;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	last = now.tv_sec * NSEC_PER_SEC + now.tv_nsec;
	return (double)(last - before) / count;
}

static int compare(const void *a, const void *b)
{
	const double *x = a, *y = b;

	return (*x > *y) - (*x < *y);
}

double median(const double *values, unsigned int count)
{
	double sorted[MAX_ROUNDS];

	need(count && count <= MAX_ROUNDS);
	memcpy(sorted, values, count * sizeof(*values));
	qsort(sorted, count, sizeof(*sorted), compare);
	return sorted[count / 2];
}

void *contender_new(size_t size, const struct contender *model)
{
	struct contender *contender = calloc(1, size);

	need(contender);
	*contender = *model;
	contender->tuned = flowsig_tuned;
	return contender;
}

static void take_turn(struct contender *contender, unsigned int round)
{
	unsigned int before = flowsig_tuned;

	flowsig_tuned = contender->tuned;
	if (contender->prepare)
		contender->prepare(contender);
	lap(1);
	for (int side = 0; side < SIDES; side++) {
		contender->run[side](contender);
		contender->ns[side][round] = lap(contender->count);
	}
	contender->rounds = round + 1;
	flowsig_tuned = before;
}

void contest_run(struct contender **contenders, size_t count, unsigned int rounds)
{
	need(rounds <= MAX_ROUNDS);
	for (size_t i = 0; i < count; i++)
		for (unsigned int round = 0; round < MIN_WARM_ROUNDS + contenders[i]->warm_rounds;
		     round++)
			take_turn(contenders[i], 0);
	for (unsigned int round = 0; round < rounds; round++)
		for (size_t i = 0; i < count; i++)
			take_turn(contenders[i], round);
}

void contest_free(struct contender **contenders, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (contenders[i]->uninit)
			contenders[i]->uninit(contenders[i]);
		free(contenders[i]);
	}
}

void contest_enter(struct contest *contest, struct contender *contender, json_t *row)
{
	need(row && contest->count < MAX_CONTENDERS);
	contest->contenders[contest->count] = contender;
	contest->rows[contest->count++] = row;
}

void contest_finish(struct contest *contest, unsigned int rounds, json_t *rows)
{
	contest_run(contest->contenders, contest->count, rounds);
	for (size_t i = 0; i < contest->count; i++)
		report_append(rows, report_times(contest->rows[i], contest->contenders[i]));
	contest_free(contest->contenders, contest->count);
}

double contender_ns(const struct contender *contender, enum side side)
{
	return median(contender->ns[side], contender->rounds);
}

double contender_ratio(const struct contender *over, const struct contender *under, enum side side)
{
	double ratios[MAX_ROUNDS];

	for (unsigned int round = 0; round < over->rounds; round++)
		ratios[round] = over->ns[side][round] / under->ns[side][round];
	return median(ratios, over->rounds);
}

bool report_target(const char *name, double value, const char *target, double bound, bool met)
{
	printf("%-34s %8.4g   %s %g%s\n", name, value, target, bound, met ? "" : "   MISSED");
	return met;
}

void report_set(json_t *object, const char *key, json_t *value)
{
	need(!json_object_set_new(object, key, value));
}

void report_append(json_t *array, json_t *value)
{
	need(!json_array_append_new(array, value));
}

json_t *report_times(json_t *row, const struct contender *contender)
{
	report_set(row, "sign_us", json_real(contender_ns(contender, SIGN) / NSEC_PER_USEC));
	report_set(row, "verify_us", json_real(contender_ns(contender, VERIFY) / NSEC_PER_USEC));
	report_set(row, "added_bytes",
		   json_real(contender->added_bytes + contender->session_bytes));
	return row;
}

static int column_width(json_t *rows, const char *key)
{
	size_t width = max_t(size_t, strlen(key), 7), i;
	json_t *row;

	json_array_foreach(rows, i, row)
		width = max_t(size_t, width, json_string_length(json_object_get(row, key)));
	return width;
}

static void print_cell(int width, const json_t *cell)
{
	double number = json_number_value(cell);

	if (json_is_string(cell))
		printf("%-*s  ", width, json_string_value(cell));
	else if (json_is_number(cell))
		printf(number < 1000 ? "%*.4g  " : "%*.0f  ", width, number);
	else
		printf("%-*s  ", width, json_is_true(cell) ? "yes" : "no");
}

void report_table(json_t *report, const char *key, json_t *rows)
{
	json_t *row, *cell;
	const char *name;
	size_t i;

	printf("\n%s\n", key);
	json_object_foreach(json_array_get(rows, 0), name, cell)
		printf(json_is_number(cell) ? "%*s  " : "%-*s  ", column_width(rows, name), name);
	putchar('\n');
	json_array_foreach(rows, i, row) {
		json_object_foreach(row, name, cell)
			print_cell(column_width(rows, name), cell);
		putchar('\n');
	}
	report_set(report, key, rows);
}
