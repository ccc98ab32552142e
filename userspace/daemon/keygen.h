/* SPDX-License-Identifier: GPL-2.0 */
/* Makes session keys, one at a time, in a thread beside the event loop. */
#ifndef FLOWSIG_DAEMON_KEYGEN_H
#define FLOWSIG_DAEMON_KEYGEN_H

#include <pthread.h>

#include "lib/config.h"

/* From start to finish, the fields after @busy belong to the thread. */
struct flowsig_keygen {
	int fd;		/* readable when the key is made */
	pthread_t thread;
	bool busy;

	struct flowsig_recipe recipe;
	struct flowsig_key_source key;
	u64 took;	/* nanoseconds */
	int err;
};

int flowsig_keygen_init(struct flowsig_keygen *keygen);
/* A thread that is still busy is left to end with the process. */
void flowsig_keygen_uninit(struct flowsig_keygen *keygen);
int flowsig_keygen_start(struct flowsig_keygen *keygen, const struct flowsig_recipe *recipe);
/* Call when @fd is readable. On success, the caller frees @key. */
int flowsig_keygen_finish(struct flowsig_keygen *keygen);

#endif
