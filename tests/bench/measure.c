// SPDX-License-Identifier: GPL-2.0
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "measure.h"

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

double median(const double values[ROUNDS])
{
	double sorted[ROUNDS];

	memcpy(sorted, values, sizeof(sorted));
	qsort(sorted, ROUNDS, sizeof(*sorted), compare);
	return sorted[ROUNDS / 2];
}

double median_ratio(const double over[ROUNDS], const double under[ROUNDS])
{
	double ratios[ROUNDS];

	for (int round = 0; round < ROUNDS; round++)
		ratios[round] = over[round] / under[round];
	return median(ratios);
}

bool report_target(const char *name, double value, const char *target, int bound, bool met)
{
	printf("%-34s %8.4g   %s %d%s\n", name, value, target, bound, met ? "" : "   MISSED");
	return met;
}
