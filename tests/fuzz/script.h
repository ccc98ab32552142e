/* SPDX-License-Identifier: GPL-2.0 */
/* An input as a run of packets, genuine and not, to a host that has a real key and a pool. */
#ifndef FLOWSIG_TESTS_FUZZ_SCRIPT_H
#define FLOWSIG_TESTS_FUZZ_SCRIPT_H

#include "target.h"
#include "unit/host.h"

/* Has sent @count packets and sealed them. */
struct host *script_host(const struct setup *setup, unsigned int count, bool wide, bool unbound);
/* Seeds one script for each packet that @host sent, after a first byte of @number. */
void script_seed(const struct host *host, u8 number);
/* Plays the script and then all that was sent, which must then have been delivered once. */
void script_run(struct host *host, const u8 *script, size_t len);

#endif
