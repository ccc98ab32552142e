/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Moves an identity and its record on together, for the daemon and for "flowsig sign". */
#ifndef FLOWSIG_PROTO_IDENTITY_EVOLUTION_H
#define FLOWSIG_PROTO_IDENTITY_EVOLUTION_H

#include "proto/identity.h"

struct flowsig_evolution {
	const char *state;	/* the directory of records; NULL for none */
	u32 stored;		/* the file goes this far, or to its record if that is further */
	u32 signing;		/* the period that is to sign */

	struct flowsig_identity *copy;	/* in @signing, if the file is not; the caller closes it */
	bool was_restored;
	int record_err;		/* which fails nothing */
	struct flowsig_error record_error;
};

int flowsig_evolution_run(struct flowsig_evolution *evolution, struct flowsig_identity *identity,
			  struct flowsig_error *error);
/*
 * For a program that signs once: chooses the periods for @now, if that can be
 * believed, and runs. It erases nothing new while a daemon has the clock on trial.
 */
int flowsig_evolution_reach(struct flowsig_evolution *evolution, struct flowsig_identity *identity,
			    u64 now, struct flowsig_error *error);
/* Of a restored file and, unless that was @said_before, of a record that cannot be kept. */
void flowsig_evolution_warn(const struct flowsig_evolution *evolution, const char *path,
			    bool said_before);

#endif
