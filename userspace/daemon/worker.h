/* SPDX-License-Identifier: GPL-2.0 */
/* Runs one slow job at a time beside the event loop, on a stack that is wiped afterwards. */
#ifndef FLOWSIG_DAEMON_WORKER_H
#define FLOWSIG_DAEMON_WORKER_H

#include <pthread.h>

struct flowsig_worker {
	int fd;		/* readable when the job is done */
	pthread_t thread;
	void *stack;	/* NULL between jobs */
	void (*job)(void *context);
	void *context;
};

/* Those that can fail return a negative errno. */
int flowsig_worker_init(struct flowsig_worker *worker);
/* A job that is still running is left to end with the process. */
void flowsig_worker_uninit(struct flowsig_worker *worker);
int flowsig_worker_start(struct flowsig_worker *worker, void (*job)(void *context), void *context);
/* Call when @fd is readable. */
void flowsig_worker_finish(struct flowsig_worker *worker);

#endif
