// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/file.h"

#define LOCK_POLL_MS 2

static int sync_directory_of(const char *path)
{
	int fd = open(dirname(strdupa(path)), O_RDONLY | O_DIRECTORY | O_CLOEXEC), err;

	if (fd < 0)
		return -errno;
	/* EINVAL: this file system has no such operation. */
	err = fsync(fd) && errno != EINVAL ? -errno : 0;
	close(fd);
	return err;
}

int flowsig_file_write(int fd, const void *bytes, size_t len, off_t at)
{
	for (size_t done = 0; done < len;) {
		ssize_t more = pwrite(fd, (const u8 *)bytes + done, len - done, at + done);

		if (more <= 0)
			return more ? -errno : -EIO;
		done += more;
	}
	return fsync(fd) ? -errno : 0;
}

/* The file gets its name only once it is whole. */
int flowsig_file_publish(const char *path, const void *bytes, size_t len, bool replace)
{
	char temp[PATH_MAX];
	int fd, err;

	if (snprintf(temp, sizeof(temp), "%s.XXXXXX", path) >= (int)sizeof(temp))
		return -ENAMETOOLONG;
	fd = mkostemp(temp, O_CLOEXEC);
	if (fd < 0)
		return -errno;
	err = fchmod(fd, 0600) ? -errno : flowsig_file_write(fd, bytes, len, 0);
	close(fd);
	if (err)
		goto out_unlink;

	if (!renameat2(AT_FDCWD, temp, AT_FDCWD, path, replace ? 0 : RENAME_NOREPLACE))
		return sync_directory_of(path);
	if ((errno != EINVAL && errno != ENOSYS) || link(temp, path))
		err = -errno;
out_unlink:
	unlink(temp);
	return err ?: sync_directory_of(path);
}

int flowsig_file_lock(int fd, int kind, unsigned int patience_ms)
{
	for (unsigned int waited = 0; flock(fd, kind | LOCK_NB); waited += LOCK_POLL_MS) {
		if (errno != EWOULDBLOCK || waited >= patience_ms)
			return -errno;
		usleep(LOCK_POLL_MS * 1000);
	}
	return 0;
}
