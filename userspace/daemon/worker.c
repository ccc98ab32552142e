// SPDX-License-Identifier: GPL-2.0
/*
 * The C library keeps an ended thread's stack for the next thread, with all
 * that the job left on it. So the stack is ours, in memory for keys.
 */
#include <sys/eventfd.h>
#include <unistd.h>

#include "core/base/platform.h"
#include "daemon/worker.h"

/* Several times what a job takes. A guard page lies below it. */
#define STACK_LEN (256 << 10)

int flowsig_worker_init(struct flowsig_worker *worker)
{
	*worker = (struct flowsig_worker){ .fd = eventfd(0, EFD_CLOEXEC) };
	return worker->fd < 0 ? -errno : 0;
}

void flowsig_worker_uninit(struct flowsig_worker *worker)
{
	if (!worker->stack)
		close(worker->fd);
}

static void *worker_run(void *context)
{
	struct flowsig_worker *worker = context;

	worker->job(worker->context);
	eventfd_write(worker->fd, 1);
	return NULL;
}

static void stack_free(struct flowsig_worker *worker)
{
	flowsig_key_free(worker->stack, STACK_LEN);
	worker->stack = NULL;
}

int flowsig_worker_start(struct flowsig_worker *worker, void (*job)(void *context), void *context)
{
	pthread_attr_t attributes;
	int err;

	worker->job = job;
	worker->context = context;
	worker->stack = flowsig_key_alloc(STACK_LEN);
	if (!worker->stack)
		return -ENOMEM;
	err = pthread_attr_init(&attributes);
	if (!err) {
		err = pthread_attr_setstack(&attributes, worker->stack, STACK_LEN) ?:
		      pthread_create(&worker->thread, &attributes, worker_run, worker);
		pthread_attr_destroy(&attributes);
	}
	if (err)
		stack_free(worker);
	return -err;
}

void flowsig_worker_finish(struct flowsig_worker *worker)
{
	eventfd_t count;

	eventfd_read(worker->fd, &count);
	pthread_join(worker->thread, NULL);
	stack_free(worker);
}
