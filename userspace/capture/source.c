// SPDX-License-Identifier: GPL-2.0
#include <archive.h>
#include <stdlib.h>

#include "capture/source.h"

/* Small enough that what is read is still in the CPU's cache when it is hashed. */
#define READ_LEN (128 << 10)

int flowsig_source_open(struct flowsig_source *source, int fd)
{
	struct archive *archive = archive_read_new();
	struct archive_entry *entry;
	int status;

	*source = (struct flowsig_source){ .archive = archive,
					   .buffer = malloc(FLOWSIG_SOURCE_ROOM) };
	source->at = source->buffer;
	if (!archive || !source->buffer)
		return -ENOMEM;
	/* Not all of its filters: some would run other programs. */
	archive_read_support_filter_gzip(archive);
	archive_read_support_filter_xz(archive);
	archive_read_support_filter_zstd(archive);
	archive_read_support_filter_bzip2(archive);
	archive_read_support_filter_lz4(archive);
	archive_read_support_format_empty(archive);
	archive_read_support_format_raw(archive);
	status = archive_read_open_fd(archive, fd, READ_LEN) ?:
			 archive_read_next_header(archive, &entry);
	return status == ARCHIVE_EOF ? -ENODATA : status ? -EIO : 0;
}

void flowsig_source_close(struct flowsig_source *source)
{
	archive_read_free(source->archive);
	free(source->buffer);
	*source = (struct flowsig_source){};
}

const char *flowsig_source_error(const struct flowsig_source *source)
{
	const char *text = source->archive ? archive_error_string(source->archive) : NULL;
	int cause = text ? archive_errno(source->archive) : 0;

	return cause > 0 && cause != EILSEQ ? strerror(cause) : text ?: "out of memory";
}

u64 flowsig_source_position(const struct flowsig_source *source)
{
	return archive_filter_bytes(source->archive, -1);
}

int flowsig_source_fill(struct flowsig_source *source, size_t len)
{
	while (source->len < len) {
		size_t taken = min_t(size_t, source->block_len, len - source->len);
		la_int64_t offset;
		int status;

		if (!source->len && source->block_len) {
			source->at = source->block;
			swap(source->len, source->block_len);
			continue;
		}
		if (source->pinned)
			return -EAGAIN;
		source->at = memmove(source->buffer, source->at, source->len);
		if (taken) {
			memcpy(source->buffer + source->len, source->block, taken);
			source->len += taken;
			source->block += taken;
			source->block_len -= taken;
			continue;
		}
		status = archive_read_data_block(source->archive, (const void **)&source->block,
						 &source->block_len, &offset);
		if (status) {
			source->block_len = 0;
			return status == ARCHIVE_EOF ? -ENODATA : -EIO;
		}
	}
	return 0;
}
