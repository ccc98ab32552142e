/* SPDX-License-Identifier: GPL-2.0 */
/* The revocation lists of "flowsig receive", which it keeps in a directory. */
#ifndef FLOWSIG_SOCKETS_LISTS_H
#define FLOWSIG_SOCKETS_LISTS_H

#include <flowsig.h>
#include <limits.h>
#include <stdbool.h>

struct flowsig_lists {
	char directory[PATH_MAX];
	uint64_t serials;	/* their sum, as of the last call */
	bool failed;		/* that call did */
};

/* A @directory of NULL is the user's own, by XDG's rule. */
void flowsig_lists_init(struct flowsig_lists *lists, const char *directory);
/* Gives the verifier and the directory each other's newer lists. Returns 0 or an exit status. */
int flowsig_lists_sync(struct flowsig_lists *lists, struct flowsig_verifier *verifier);
/* The same, if the verifier has heard a new one, or if it is time to @retry after a failure. */
void flowsig_lists_keep(struct flowsig_lists *lists, struct flowsig_verifier *verifier, bool retry);

#endif
