// SPDX-License-Identifier: GPL-2.0
/* A file is written beside its target under another name, and renamed once it is whole. */
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <pcap/pcap.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "capture/file.h"
#include "capture/link.h"
#include "proto/identity/file.h"

#define BUFFER_LEN (128 << 10)

static const int fatal_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGPIPE };
static char temporary[PATH_MAX];	/* empty unless that file is ours */

static void on_signal(int number)
{
	unlink(temporary);
	signal(number, SIG_DFL);
	raise(number);
}

static bool file_stat(const char *path, int standard, struct stat *file)
{
	return !(strcmp(path, "-") ? stat(path, file) : fstat(standard, file)) &&
	       S_ISREG(file->st_mode);
}

static bool is_an_input(const char *path, const struct flowsig_input *input)
{
	struct stat ours, its;

	for (size_t i = 0; i < input->file_count && file_stat(path, STDOUT_FILENO, &ours); i++)
		if (file_stat(input->files[i].path, STDIN_FILENO, &its) &&
		    its.st_dev == ours.st_dev && its.st_ino == ours.st_ino)
			return true;
	return false;
}

static int temporary_open(const char *target, mode_t mode)
{
	sigset_t all, before;
	int fd = -1;

	/* No signal may find a file without a handler, or a name without a file. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, &before);
	for (size_t i = 0; i < ARRAY_SIZE(fatal_signals); i++)
		if (signal(fatal_signals[i], on_signal) == SIG_IGN)
			signal(fatal_signals[i], SIG_IGN);
	errno = ENAMETOOLONG;
	if (snprintf(temporary, sizeof(temporary), "%s/.flowsig-XXXXXX",
		     dirname(strdupa(target))) < (int)sizeof(temporary))
		fd = mkostemp(temporary, O_CLOEXEC);
	if (fd < 0)
		*temporary = '\0';
	else
		fchmod(fd, mode);
	sigprocmask(SIG_SETMASK, &before, NULL);
	return fd;
}

/* Returns a descriptor, or -1 with errno. */
static int destination_open(struct flowsig_output *output, const char *path)
{
	mode_t mask = umask(0);
	struct stat old;
	bool exists;

	umask(mask);
	if (!strcmp(path, "-"))
		return dup(STDOUT_FILENO);
	exists = !stat(path, &old);
	if (exists && !S_ISREG(old.st_mode))
		return open(path, O_WRONLY | O_CLOEXEC);
	if (exists && access(path, W_OK))
		return -1;
	output->target = exists ? realpath(path, NULL) : strdup(path);
	if (!output->target)
		return -1;
	return temporary_open(output->target, exists ? old.st_mode & 0777 : 0666 & ~mask);
}

static void output_put(struct flowsig_writer *writer, const struct flowsig_frame *given)
{
	struct flowsig_output *output = container_of(writer, struct flowsig_output, writer);
	struct flowsig_frame frame = *given;
	struct pcap_pkthdr head;

	if (!output->err && frame.link_type != output->link_type &&
	    !flowsig_link_convert(&frame, output->link_type, output->converted)) {
		output->unfit = frame.number;
		output->err = -EINVAL;
	}
	if (output->err)
		return;
	head = (struct pcap_pkthdr){
		.ts.tv_sec = frame.time / NSEC_PER_SEC,
		.ts.tv_usec = frame.time % NSEC_PER_SEC / (output->microseconds ? 1000 : 1),
		.caplen = frame.len,
		.len = frame.wire_len,
	};
	pcap_dump((u8 *)output->dumper, &head, frame.data);
	if (ferror(pcap_dump_file(output->dumper)))
		output->err = -(errno ?: EIO);
}

static int output_fail(const struct flowsig_output *output, int err, struct flowsig_error *error)
{
	if (output->unfit)
		return flowsig_error_set(error, err,
					 "cannot write %s: a pcap has one link type, and packet %" PRIu64
					 " does not fit it", output->name, output->unfit);
	return flowsig_error_set(error, err, "cannot write %s: %s", output->name, strerror(-err));
}

int flowsig_output_open(struct flowsig_output *output, const char *path,
			const struct flowsig_input *input, struct flowsig_error *error)
{
	int precision = input->microseconds ? PCAP_TSTAMP_PRECISION_MICRO :
					      PCAP_TSTAMP_PRECISION_NANO;
	bool standard = !strcmp(path, "-");
	FILE *file;
	int fd, err;

	*output = (struct flowsig_output){
		.writer.put = output_put,
		.name = standard ? "standard output" : path,
		.link_type = input->link_type,
		.microseconds = input->microseconds,
	};
	if (is_an_input(path, input))
		return flowsig_error_set(error, -EINVAL, "%s is also the input; name another file",
					 output->name);
	if (!standard && flowsig_keyfile_is_at(path))
		return flowsig_error_set(error, -EINVAL, "%s is an identity; name another file",
					 output->name);
	if (standard && isatty(STDOUT_FILENO))
		return flowsig_error_set(error, -EINVAL, "will not write a capture to a terminal");

	/* A file size limit is then an error like a full disk. */
	signal(SIGXFSZ, SIG_IGN);
	output->pcap = pcap_open_dead_with_tstamp_precision(input->link_type, FLOWSIG_MAX_FRAME,
							    precision);
	output->converted = malloc(FLOWSIG_BUILD_ROOM);
	fd = output->pcap && output->converted ? destination_open(output, path) : -1;
	file = fd < 0 ? NULL : fdopen(fd, "w");
	if (file) {
		output->buffer = malloc(BUFFER_LEN);
		setvbuf(file, output->buffer, _IOFBF, BUFFER_LEN);
		output->dumper = pcap_dump_fopen(output->pcap, file);
		if (output->dumper)
			return 0;
	}
	err = output_fail(output, -(errno ?: EIO), error);
	if (fd >= 0 && !file)
		close(fd);
	flowsig_output_close(output);
	return err;
}

int flowsig_output_commit(struct flowsig_output *output, struct flowsig_error *error)
{
	FILE *file = pcap_dump_file(output->dumper);

	if (output->err)
		return output_fail(output, output->err, error);
	if (fflush(file) ||
	    (output->target && (fsync(fileno(file)) || rename(temporary, output->target))))
		return output_fail(output, -errno, error);
	*temporary = '\0';
	return 0;
}

void flowsig_output_close(struct flowsig_output *output)
{
	if (output->dumper)
		pcap_dump_close(output->dumper);
	if (output->pcap)
		pcap_close(output->pcap);
	if (*temporary)
		unlink(temporary);
	*temporary = '\0';
	free(output->target);
	free(output->buffer);
	free(output->converted);
	*output = (struct flowsig_output){};
}
