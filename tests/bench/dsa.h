/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FLOWSIG_TESTS_BENCH_DSA_H
#define FLOWSIG_TESTS_BENCH_DSA_H

#include "proto/fss/node.h"

extern const struct flowsig_fss_base dsa_2048;

#endif
