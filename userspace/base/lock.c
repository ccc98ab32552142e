// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/lock.h"
#include "core/base/platform.h"

int flowsig_run_path(char path[FLOWSIG_RUN_PATH_LEN], const char *name)
{
	struct stat namespace;

	if (stat("/proc/self/ns/net", &namespace))
		return -errno;
	snprintf(path, FLOWSIG_RUN_PATH_LEN, FLOWSIG_LOCK_DIRECTORY "/%s.%ju", name,
		 (uintmax_t)namespace.st_ino);
	return 0;
}

static int lock_take(const char *name, int flags)
{
	char path[FLOWSIG_RUN_PATH_LEN];
	int fd, err = flowsig_run_path(path, name);

	if (err)
		return err;
	if (mkdir(FLOWSIG_LOCK_DIRECTORY, 0700) && errno != EEXIST)
		return -errno;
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
	int fd = lock_take("daemon", LOCK_NB);

	/* Unlike flock()'s, this kind of lock can be tested without taking it. */
	if (fd >= 0)
		fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK });
	return fd;
}

int flowsig_daemon_is_running(void)
{
	struct flock lock = { .l_type = F_WRLCK };
	char path[FLOWSIG_RUN_PATH_LEN];
	int fd, err = flowsig_run_path(path, "daemon");

	if (err)
		return err;
	fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
	if (fd < 0)
		return errno == ENOENT ? 0 : -errno;
	err = fcntl(fd, F_OFD_GETLK, &lock) ? -errno : 0;
	close(fd);
	return err ?: lock.l_type != F_UNLCK;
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
