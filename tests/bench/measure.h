/* SPDX-License-Identifier: GPL-2.0 */
/* What the benchmark's parts share. */
#ifndef FLOWSIG_TESTS_BENCH_MEASURE_H
#define FLOWSIG_TESTS_BENCH_MEASURE_H

#include <jansson.h>

#include "core/platform.h"

#define ROUNDS 301

/* Nanoseconds per packet or call, in each round. */
struct series {
	double sign[ROUNDS];
	double verify[ROUNDS];
};

/* CPU time since the last call, divided by @count. Other processes' turns are left out. */
double lap(unsigned int count);
double median(const double values[ROUNDS]);
double median_ratio(const double over[ROUNDS], const double under[ROUNDS]);
/* Prints a line, and returns @met. */
bool report_target(const char *name, double value, const char *target, int bound, bool met);

json_t *report_hors(void);
json_t *report_captures(void);
json_t *report_identities(void);

#endif
