/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Small files that must survive a crash. Each function returns 0 or a negative errno. */
#ifndef FLOWSIG_BASE_FILE_H
#define FLOWSIG_BASE_FILE_H

#include <stdio.h>
#include <sys/types.h>

#include "base/log.h"

/* For reading. It must be a regular file, since a FIFO would hang the caller. */
int flowsig_file_open(FILE **file, const char *path, struct flowsig_error *error);
/*
 * Gives @path all of @bytes or nothing, with mode 0600.
 *
 * Without @replace it may give -EEXIST, and the bytes never have another name. The
 * price, where there is no O_TMPFILE, is that a crash may leave part of them at @path.
 * With @replace a crash may leave a copy beside @path, so that is not for secrets.
 */
int flowsig_file_publish(const char *path, const void *bytes, size_t len, bool replace);
/* Returns once the bytes are on the disk. */
int flowsig_file_write(int fd, const void *bytes, size_t len, off_t at);
/* flock(), which gives up with -EWOULDBLOCK after @patience_ms. */
int flowsig_file_lock(int fd, int kind, unsigned int patience_ms);

#endif
