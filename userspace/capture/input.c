// SPDX-License-Identifier: GPL-2.0
#include <fcntl.h>
#include <inttypes.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/text.h"
#include "capture/file.h"
#include "capture/link.h"

#define RECORD_HEAD_LEN	16
#define PROGRESS_GAP	(200 * NSEC_PER_MSEC)
#define PROGRESS_FRAMES	256
#define MAX_MEMORY	(512 << 20)
/* A card's queues can put one capture's packets out of order by less. */
#define OVERLAP		(10 * NSEC_PER_MSEC)

void flowsig_input_limit_memory(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_DATA, &limit))
		return;
	limit.rlim_cur = min_t(rlim_t, limit.rlim_cur, MAX_MEMORY);
	setrlimit(RLIMIT_DATA, &limit);
}

static void file_close(struct flowsig_input *input)
{
	flowsig_source_close(&input->records.source);
	if (input->fd > 0)
		close(input->fd);
	input->fd = 0;
}

static int header_fault(const struct flowsig_input *input, int err, struct flowsig_error *error)
{
	const struct flowsig_records *records = &input->records;

	if (err == -EINVAL)
		return flowsig_error_set(error, err, "%s is not a pcap or pcapng capture (%s)",
					 input->name, records->fault);
	if (err != -ENODATA)
		return flowsig_error_set(error, err, "%s: %s", input->name,
					 flowsig_source_error(&records->source));
	return flowsig_error_set(error, -EINVAL, "%s is %s", input->name,
				 flowsig_records_are_cut(records) ? "cut off in its header" :
								    "empty, not a capture");
}

/* An interface of another kind is no fault, so long as there is one to read. */
static int check_links(const struct flowsig_input *input, struct flowsig_error *error)
{
	const struct flowsig_records *records = &input->records;
	int type = records->taps->link_type;

	for (unsigned int i = 0; i < records->tap_count; i++)
		if (flowsig_link_is_known(records->taps[i].link_type))
			return 0;
	if (!records->tap_count)
		return 0;
	return flowsig_error_set(error, -EINVAL, "%s has link type %d (%s); flowsig reads %s",
				 input->name, type, pcap_datalink_val_to_name(type) ?: "unknown",
				 "Ethernet, Linux cooked, loopback and raw IP");
}

static int file_open(struct flowsig_input *input, struct flowsig_error *error)
{
	const char *path = input->files[input->opened++].path;
	bool standard = !strcmp(path, "-");
	int fd, err;

	file_close(input);
	input->name = standard ? "standard input" : path;
	if (standard && isatty(STDIN_FILENO))
		return flowsig_error_set(error, -EINVAL,
					 "standard input is a terminal, not a capture");
	fd = standard ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fstat(fd, &input->stat))
		return flowsig_error_set(error, -errno, "%s: %m", input->name);
	input->fd = fd;
	err = flowsig_source_open(&input->records.source, fd) ?:
		      flowsig_records_begin(&input->records);
	return err ? header_fault(input, err, error) : check_links(input, error);
}

static int by_start(const void *first, const void *second)
{
	const struct flowsig_input_file *a = first, *b = second;

	return a->start != b->start ? (a->start < b->start ? -1 : 1) : a->given < b->given ? -1 : 1;
}

/* A shell puts tv.pcap10 before tv.pcap2, and tcpdump -W reuses its names. */
static int files_sort(struct flowsig_input *input, struct flowsig_error *error)
{
	struct flowsig_frame frame;
	size_t kept = 0;
	bool piped = false;

	for (size_t i = 0; i < input->file_count; i++) {
		const char *path = input->files[i].path;
		bool exists = !stat(path, &input->stat);

		piped |= !strcmp(path, "-") || (exists && !S_ISREG(input->stat.st_mode));
		/* A tcpdump that is still running, or was killed, leaves one such. */
		if (exists && S_ISREG(input->stat.st_mode) && !input->stat.st_size &&
		    (kept || i + 1 < input->file_count))
			flowsig_warn("%s is empty", path);
		else
			input->files[kept++] = input->files[i];
	}
	input->file_count = kept;
	if (piped)
		return 0;
	while (input->opened < input->file_count) {
		struct flowsig_input_file *file = &input->files[input->opened];
		int err = file_open(input, error);

		if (err)
			return err;
		file->start = flowsig_records_next(&input->records, &frame) ? U64_MAX : frame.time;
	}
	input->opened = 0;
	qsort(input->files, input->file_count, sizeof(*input->files), by_start);
	return 0;
}

int flowsig_input_open(struct flowsig_input *input, const char *const *paths, size_t count,
		       struct flowsig_error *error)
{
	const struct flowsig_records *records = &input->records;
	int err;

	*input = (struct flowsig_input){ .files = calloc(count, sizeof(*input->files)),
					 .file_count = count };
	if (!input->files)
		return flowsig_error_set(error, -ENOMEM, "out of memory");
	for (size_t i = 0; i < count; i++)
		input->files[i] = (struct flowsig_input_file){ .path = paths[i], .given = i };
	err = (count > 1 ? files_sort(input, error) : 0) ?: file_open(input, error);
	if (err)
		return err;
	input->microseconds = count == 1 && !records->pcapng &&
			      records->taps->ticks != NSEC_PER_SEC;
	input->link_type = records->tap_count ? records->taps->link_type : DLT_EN10MB;
	for (unsigned int i = 0; i < records->tap_count; i++)
		if (records->taps[i].link_type != input->link_type)
			input->link_type = DLT_EN10MB;
	if (isatty(STDERR_FILENO))
		input->progress_at = flowsig_clock_ns(CLOCK_MONOTONIC) + PROGRESS_GAP;
	return 0;
}

static void progress_show(struct flowsig_input *input)
{
	u64 now = flowsig_clock_ns(CLOCK_MONOTONIC);

	if (now < input->progress_at)
		return;
	input->progress_at = now + PROGRESS_GAP;
	input->progress_shown = true;
	fprintf(stderr, "\r%" PRIu64 " packets, %" PRIu64 " MB", input->count,
		input->bytes / 1000000);
	if (S_ISREG(input->stat.st_mode) && input->stat.st_size)
		fprintf(stderr, ", %.0f%%",
			100.0 * flowsig_source_position(&input->records.source) /
				input->stat.st_size);
}

static void progress_clear(struct flowsig_input *input)
{
	if (input->progress_shown)
		fputs("\r\033[K", stderr);
	input->progress_shown = false;
}

static int read_fault(const struct flowsig_input *input, int err, struct flowsig_error *error)
{
	const struct flowsig_records *records = &input->records;

	if (err == -ENODATA)
		return flowsig_error_set(error, -EINVAL, "%s is cut off after packet %" PRIu64,
					 input->name, input->count);
	return flowsig_error_set(error, -EINVAL, "%s cannot be read after packet %" PRIu64 " (%s)",
				 input->name, input->count,
				 err == -EINVAL ? records->fault :
						  flowsig_source_error(&records->source));
}

/* Only the first frame may wait for the file. Whatever stops a later one is met again next time. */
int flowsig_input_read(struct flowsig_input *input, struct flowsig_frame *frames, unsigned int most,
		       struct flowsig_error *error)
{
	struct flowsig_records *records = &input->records;
	unsigned int count = 0;

	while (count < most) {
		int err;

		records->source.pinned = count;
		err = flowsig_records_next(records, &frames[count]);
		if (!err) {
			input->bytes += RECORD_HEAD_LEN + frames[count].len;
			frames[count++].number = ++input->count;
			if (input->progress_at && !(input->count % PROGRESS_FRAMES))
				progress_show(input);
			continue;
		}
		if (count)
			break;
		progress_clear(input);
		if (err != -ENODATA || flowsig_records_are_cut(records))
			return read_fault(input, err, error);
		if (input->opened == input->file_count)
			break;
		if (input->files[input->opened].start &&
		    input->files[input->opened].start <
			    records->time - min_t(u64, records->time, OVERLAP))
			flowsig_warn("%s begins before %s ends; if they are two taps of one stream, join them with mergecap",
				     input->files[input->opened].path, input->name);
		err = file_open(input, error);
		if (err)
			return err;
	}
	return count;
}

void flowsig_input_close(struct flowsig_input *input)
{
	progress_clear(input);
	file_close(input);
	free(input->files);
	input->files = NULL;
}
