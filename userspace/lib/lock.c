// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/platform.h"
#include "lib/lock.h"

static int lock_take(const char *name, int flags)
{
	struct stat namespace;
	char path[64];
	int fd, err;

	if (stat("/proc/self/ns/net", &namespace) ||
	    (mkdir(FLOWSIG_LOCK_DIRECTORY, 0700) && errno != EEXIST))
		return -errno;
	snprintf(path, sizeof(path), FLOWSIG_LOCK_DIRECTORY "/%s.%ju", name,
		 (uintmax_t)namespace.st_ino);
	fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
	if (fd < 0)
		return -errno;
	if (!flock(fd, LOCK_EX | flags))
		return fd;
	err = -errno;
	close(fd);
	return err;
}

int flowsig_lock_daemon(void)
{
	return lock_take("daemon", LOCK_NB);
}

int flowsig_lock_changes(void)
{
	return lock_take("changes", 0);
}

void flowsig_unlock(int lock)
{
	if (lock >= 0)
		close(lock);
}
