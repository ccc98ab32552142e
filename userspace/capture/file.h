/* SPDX-License-Identifier: GPL-2.0 */
/* Capture files. The path "-" is standard input or output. */
#ifndef FLOWSIG_CAPTURE_FILE_H
#define FLOWSIG_CAPTURE_FILE_H

#include <stdio.h>
#include <sys/stat.h>

#include "base/log.h"
#include "capture/records.h"

/* One file, or several that follow each other. */
struct flowsig_input {
	struct flowsig_input_file {
		const char *path;
		u64 start;	/* the time of its first packet */
		size_t given;	/* its place among the arguments */
	} *files;
	size_t file_count;
	size_t opened;		/* of those */
	const char *name;	/* these three of the present one */
	int fd;
	struct stat stat;
	int link_type;		/* these two for an output */
	bool microseconds;
	u64 count;
	u64 bytes;
	u64 progress_at;	/* 0: standard error is no terminal */
	bool progress_shown;
	struct flowsig_records records;
};

/*
 * Unless one is a pipe, they are read in the order of their first packets. They must outlast it.
 * A zeroed input may be closed too.
 */
int flowsig_input_open(struct flowsig_input *input, const char *const *paths, size_t count,
		       struct flowsig_error *error);
/* For the whole process. A compressed file chooses how much memory its decompressor takes. */
void flowsig_input_limit_memory(void);
/*
 * Returns how many @frames it has read, which last until the next call; 0 at the end; or an
 * error.
 */
int flowsig_input_read(struct flowsig_input *input, struct flowsig_frame *frames, unsigned int most,
		       struct flowsig_error *error);
void flowsig_input_close(struct flowsig_input *input);

/* A pcap file with the link type and precision of an input. A process has one at a time. */
struct flowsig_output {
	struct flowsig_writer writer;
	const char *name;
	char *target;		/* NULL for a pipe or a device, which is written directly */
	char *buffer;
	struct pcap *pcap;
	struct pcap_dumper *dumper;
	int link_type;
	bool microseconds;
	u64 unfit;		/* the number of a frame that this link type cannot carry */
	u8 *converted;
	int err;		/* of the first write that failed */
};

int flowsig_output_open(struct flowsig_output *output, const char *path,
			const struct flowsig_input *input, struct flowsig_error *error);
/* Puts the file in place, durably. Until then a signal or a close leaves nothing behind. */
int flowsig_output_commit(struct flowsig_output *output, struct flowsig_error *error);
void flowsig_output_close(struct flowsig_output *output);

#endif
