/* SPDX-License-Identifier: GPL-2.0 */
/* The bytes of one capture file, decompressed if need be, through a buffer of fixed size. */
#ifndef FLOWSIG_CAPTURE_SOURCE_H
#define FLOWSIG_CAPTURE_SOURCE_H

#include "host/frame.h"

#define FLOWSIG_SOURCE_ROOM (FLOWSIG_MAX_FRAME + 64)

struct flowsig_source {
	struct archive *archive;
	const u8 *block;	/* what is left of the library's last */
	size_t block_len;
	u8 *buffer;		/* for what spans two blocks */
	const u8 *at;
	size_t len;		/* from @at on */
	bool pinned;		/* what has been taken is still in use, so nothing may be read */
};

/*
 * The caller keeps @fd open. Both this and a failed read leave the cause to
 * flowsig_source_error().
 */
int flowsig_source_open(struct flowsig_source *source, int fd);
void flowsig_source_close(struct flowsig_source *source);
const char *flowsig_source_error(const struct flowsig_source *source);
/* How much of the file itself has been read. */
u64 flowsig_source_position(const struct flowsig_source *source);

int flowsig_source_fill(struct flowsig_source *source, size_t len);

/* Has @len bytes lie at @at. Returns 0, -EAGAIN if it is pinned, -ENODATA at the end, or -EIO. */
static inline int flowsig_source_need(struct flowsig_source *source, size_t len)
{
	return source->len >= len ? 0 : flowsig_source_fill(source, len);
}

static inline void flowsig_source_take(struct flowsig_source *source, size_t len)
{
	source->at += len;
	source->len -= len;
}

#endif
