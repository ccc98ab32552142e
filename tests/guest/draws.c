// SPDX-License-Identifier: GPL-2.0
/*
 * For LD_PRELOAD: appends each random draw to the file $DRAWS, after its length
 * (4 bytes, in host order). It keeps no copy, which a search of memory would find.
 */
#include <fcntl.h>
#include <sodium.h>
#include <stdlib.h>
#include <sys/random.h>
#include <sys/uio.h>
#include <unistd.h>

void randombytes_buf(void * const out, const size_t size)
{
	uint32_t len = size;
	const struct iovec entry[] = { { &len, sizeof(len) }, { out, size } };
	int fd = open(getenv("DRAWS") ?: "", O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0 || getrandom(out, size, 0) != (ssize_t)size ||
	    writev(fd, entry, 2) != (ssize_t)(sizeof(len) + size))
		abort();
	close(fd);
}
