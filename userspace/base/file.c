// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

#define LOCK_POLL_MS 2

int flowsig_file_open(FILE **file, const char *path, struct flowsig_error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
	struct stat st;
	bool regular;

	if (fd < 0)
		return flowsig_error_set(error, -errno, "cannot open %s: %m", path);
	regular = !fstat(fd, &st) && S_ISREG(st.st_mode);
	*file = regular ? fdopen(fd, "r") : NULL;
	if (*file)
		return 0;
	close(fd);
	return regular ? flowsig_error_set(error, -ENOMEM, "out of memory") :
			 flowsig_error_set(error, -EINVAL, "%s is not a regular file", path);
}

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

/* The umask may have taken bits from the mode. */
static int fill(int fd, const void *bytes, size_t len)
{
	return fchmod(fd, 0600) ? -errno : flowsig_file_write(fd, bytes, len, 0);
}

/* The file has no name until it is whole. Gives -EOPNOTSUPP, with nothing written, if it cannot. */
static int create_unnamed(const char *path, const void *bytes, size_t len)
{
	int fd = open(dirname(strdupa(path)), O_TMPFILE | O_RDWR | O_CLOEXEC, 0600), err;
	char handle[32];

	/* EISDIR: the kernel does not know the flag. */
	if (fd < 0)
		return errno == EISDIR || errno == EINVAL ? -EOPNOTSUPP : -errno;
	/* Linking the descriptor itself takes a privilege, and a chroot may have no /proc. */
	snprintf(handle, sizeof(handle), "/proc/self/fd/%d", fd);
	err = access(handle, F_OK) ? -EOPNOTSUPP : fill(fd, bytes, len);
	/* The second fsync is for the count of links, which the directory does not hold. */
	if (!err && (linkat(AT_FDCWD, handle, AT_FDCWD, path, AT_SYMLINK_FOLLOW) || fsync(fd)))
		err = errno == EOPNOTSUPP ? -EPERM : -errno;
	close(fd);
	return err;
}

/* A crash may leave part of the file, but under the name that its owner knows of. */
static int create_in_place(const char *path, const void *bytes, size_t len)
{
	int fd = open(path, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600), err;

	if (fd < 0)
		return -errno;
	err = fill(fd, bytes, len);
	close(fd);
	if (err)
		unlink(path);
	return err;
}

/* A copy of a key under another name would never evolve, and so would undo forward security. */
static int create(const char *path, const void *bytes, size_t len)
{
	int err = create_unnamed(path, bytes, len);

	return err == -EOPNOTSUPP ? create_in_place(path, bytes, len) : err;
}

static int rename_over(const char *path, const void *bytes, size_t len)
{
	char temp[PATH_MAX];
	int fd, err;

	if (snprintf(temp, sizeof(temp), "%s.XXXXXX", path) >= (int)sizeof(temp))
		return -ENAMETOOLONG;
	fd = mkostemp(temp, O_CLOEXEC);
	if (fd < 0)
		return -errno;
	err = fill(fd, bytes, len);
	close(fd);
	if (!err && rename(temp, path))
		err = -errno;
	if (err)
		unlink(temp);
	return err;
}

int flowsig_file_publish(const char *path, const void *bytes, size_t len, bool replace)
{
	int err = replace ? rename_over(path, bytes, len) : create(path, bytes, len);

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
