/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the fuzz targets share. Keys and genuine messages come from the unit
 * tests' seeded generator, so a saved input fails again in a new process.
 */
#ifndef FLOWSIG_TESTS_FUZZ_TARGET_H
#define FLOWSIG_TESTS_FUZZ_TARGET_H

#include <stdio.h>

#include "core/crypto/signature.h"
#include "unit/support.h"

/* Unlike assert(), it may hold a call that has to be made. */
#define require(condition) require_at(condition, #condition, __FILE__, __LINE__)

static inline void require_at(bool holds, const char *text, const char *file, int line)
{
	if (holds)
		return;
	fprintf(stderr, "%s:%d: not so: %s\n", file, line, text);
	abort();
}

/* What libFuzzer calls. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const u8 *input, size_t len);

/* Each target defines these two. The first passes its genuine inputs to target_seed(). */
void target_init(void);
void target_run(const u8 *input, size_t len);

/* Runs the input, and saves it in the folder that FLOWSIG_FUZZ_SEEDS names, if any. */
void target_seed(const void *input, size_t len);
/* An eFFS key pair of 2048 bits and one level. */
const struct flowsig_key_source *target_key_pair(void);
struct flowsig_identity *target_identity(void);

#endif
