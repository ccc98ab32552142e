/* SPDX-License-Identifier: GPL-2.0 */
/* What a verifier has found, in its two printed forms. @error, if not NULL, ended the run. */
#ifndef FLOWSIG_CLI_VERDICT_H
#define FLOWSIG_CLI_VERDICT_H

#include "capture/verifier.h"
#include "cli/state.h"

void flowsig_verdict_print(const struct flowsig_capture_verifier *verifier, const char *error,
			   FILE *out);
/* As JSON. Returns 0 or -1. */
int flowsig_verdict_dump(const struct flowsig_capture_verifier *verifier, const char *error,
			 FILE *out);

const char *flowsig_failure_verdict(enum flowsig_counter counter);
/* "verified", "failed" or, of unrelated traffic, "unsigned". */
const char *flowsig_account_verdict(const struct flowsig_tally *tally,
				    const struct flowsig_account *account);

#endif
