/* SPDX-License-Identifier: GPL-2.0 */
/* Each part prints its figures, and adds them to the report under keys of its own. */
#ifndef FLOWSIG_TESTS_BENCH_PARTS_H
#define FLOWSIG_TESTS_BENCH_PARTS_H

#include <jansson.h>

void part_ratios(json_t *report);
void part_paths(json_t *report);
void part_sizes(json_t *report);
void part_blocks(json_t *report);
void part_schemes(json_t *report);
void part_effs(json_t *report);
void part_workloads(json_t *report);
void part_captures(json_t *report);
void part_identities(json_t *report);

void part_rates(json_t *report);
void part_speedups(json_t *report);
void part_levels(json_t *report);
void part_signatures(json_t *report);

/* Adds the ratios to the fastest HMAC, and their tables to @report unless that is NULL. */
void fastest_measure(json_t *ratios, json_t *report);
/* Adds the kernel's ratio from the file that scripts/bench-guest wrote. */
void ratios_merge_guest(json_t *report, const char *path);

#endif
