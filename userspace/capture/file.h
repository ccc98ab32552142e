/* SPDX-License-Identifier: GPL-2.0 */
/* Capture files, through libpcap. The path "-" is standard input or output. */
#ifndef FLOWSIG_CAPTURE_FILE_H
#define FLOWSIG_CAPTURE_FILE_H

#include <stdio.h>
#include <sys/stat.h>

#include "base/log.h"
#include "host/frame.h"

struct flowsig_input {
	const char *name;
	struct pcap *pcap;
	char *buffer;
	struct stat stat;
	int link_type;
	bool microseconds;
	u64 count;
	u64 bytes;
	u64 progress_at;	/* 0: standard error is no terminal */
	bool progress_shown;
};

int flowsig_input_open(struct flowsig_input *input, const char *path, struct flowsig_error *error);
/* Takes over @file, even if it fails. */
int flowsig_input_adopt(struct flowsig_input *input, FILE *file, const char *name,
			struct flowsig_error *error);
/* Returns 1 with a @frame that lasts until the next call, 0 at the end, or an error. */
int flowsig_input_next(struct flowsig_input *input, struct flowsig_frame *frame,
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
	bool microseconds;
	int err;		/* of the first write that failed */
};

int flowsig_output_open(struct flowsig_output *output, const char *path,
			const struct flowsig_input *input, struct flowsig_error *error);
/* Puts the file in place, durably. Until then a signal or a close leaves nothing behind. */
int flowsig_output_commit(struct flowsig_output *output, struct flowsig_error *error);
void flowsig_output_close(struct flowsig_output *output);

#endif
