/* SPDX-License-Identifier: GPL-2.0 */
/* cmocka, and control over the core's platform, whose functions the linker wraps. */
#ifndef FLOWSIG_TESTS_SUPPORT_H
#define FLOWSIG_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "core/base/platform.h"

struct platform_control {
	u64 random_state;	/* flowsig_random() is a function of this alone */
	bool random_stuck;	/* it gives zeros */
	unsigned int fail_in;	/* if not 0, which allocation from now fails */
	size_t allocations;	/* by flowsig_alloc() */
	size_t frees;
	size_t short_hashes;	/* steps along TV-HORS chains */
};

extern struct platform_control platform;

/* Starts each test from the same seed: 1, or FLOWSIG_TEST_SEED. */
int platform_reset(void **state);
#define unit_test_case(test) cmocka_unit_test_setup(test, platform_reset)

u32 random_below(u32 limit);
void shuffle(unsigned int *items, size_t count);
bool all_zero(const void *bytes, size_t len);
/* A copy with nothing readable after it, so that ASan sees any overrun. The caller frees it. */
u8 *exact_copy(const void *bytes, size_t len);

#endif
