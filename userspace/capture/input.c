// SPDX-License-Identifier: GPL-2.0
#include <inttypes.h>
#include <pcap/pcap.h>
#include <stdio_ext.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/text.h"
#include "capture/file.h"
#include "capture/link.h"

#define BUFFER_LEN	(128 << 10)
#define RECORD_HEAD_LEN	16
#define PROGRESS_GAP	(200 * NSEC_PER_MSEC)
#define PROGRESS_FRAMES	256

/* libpcap does not tell a file's own precision. glibc takes back any number of bytes. */
static int peek_precision(struct flowsig_input *input, FILE *file, struct flowsig_error *error)
{
	u8 magic[4] = {};
	size_t len = fread(magic, 1, sizeof(magic), file);

	if (ferror(file))
		return flowsig_error_set(error, -EIO, "%s: %m", input->name);
	if (!len)
		return flowsig_error_set(error, -EINVAL, "%s is empty, not a capture", input->name);
	if (magic[0] == 0x1f && magic[1] == 0x8b)
		return flowsig_error_set(error, -EINVAL, "%s is compressed; pipe it through zcat",
					 input->name);
	input->microseconds = get_unaligned_be32(magic) == 0xa1b2c3d4 ||
			      get_unaligned_be32(magic) == 0xd4c3b2a1;
	while (len)
		ungetc(magic[--len], file);
	return 0;
}

int flowsig_input_adopt(struct flowsig_input *input, FILE *file, const char *name,
			struct flowsig_error *error)
{
	char cause[PCAP_ERRBUF_SIZE];
	int err;

	*input = (struct flowsig_input){ .name = name, .buffer = malloc(BUFFER_LEN) };
	setvbuf(file, input->buffer, _IOFBF, BUFFER_LEN);
	__fsetlocking(file, FSETLOCKING_BYCALLER);
	err = peek_precision(input, file, error);
	if (err)
		goto err_file;
	input->pcap = pcap_fopen_offline_with_tstamp_precision(file, PCAP_TSTAMP_PRECISION_NANO,
							       cause);
	if (!input->pcap) {
		err = flowsig_error_set(error, -EINVAL, "%s is %s (%s)", name,
					feof(file) ? "cut off in its header" :
						     "not a pcap or pcapng capture", cause);
		goto err_file;
	}
	input->link_type = pcap_datalink(input->pcap);
	if (flowsig_link_is_known(input->link_type))
		return 0;
	err = flowsig_error_set(error, -EINVAL, "%s has link type %d (%s); flowsig reads %s", name,
				input->link_type,
				pcap_datalink_val_to_name(input->link_type) ?: "unknown",
				"Ethernet, Linux cooked, loopback and raw IP");
	goto err_input;

err_file:
	fclose(file);
err_input:
	flowsig_input_close(input);
	return err;
}

int flowsig_input_open(struct flowsig_input *input, const char *path, struct flowsig_error *error)
{
	bool standard = !strcmp(path, "-");
	const char *name = standard ? "standard input" : path;
	FILE *file;
	int err;

	if (standard && isatty(STDIN_FILENO))
		return flowsig_error_set(error, -EINVAL,
					 "standard input is a terminal, not a capture");
	file = standard ? fdopen(dup(STDIN_FILENO), "r") : fopen(path, "re");
	if (!file)
		return flowsig_error_set(error, -errno, "%s: %m", name);
	err = flowsig_input_adopt(input, file, name, error);
	if (err)
		return err;
	fstat(fileno(pcap_file(input->pcap)), &input->stat);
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
			100.0 * ftello(pcap_file(input->pcap)) / input->stat.st_size);
}

static void progress_clear(struct flowsig_input *input)
{
	if (input->progress_shown)
		fputs("\r\033[K", stderr);
	input->progress_shown = false;
}

int flowsig_input_next(struct flowsig_input *input, struct flowsig_frame *frame,
		       struct flowsig_error *error)
{
	struct pcap_pkthdr *head;
	int got = pcap_next_ex(input->pcap, &head, &frame->data);

	if (got != 1) {
		progress_clear(input);
		if (got == PCAP_ERROR_BREAK)
			return 0;
		return flowsig_error_set(error, -EINVAL, "%s %s after packet %" PRIu64 " (%s)",
					 input->name,
					 feof(pcap_file(input->pcap)) ? "is cut off" :
									"cannot be read",
					 input->count, pcap_geterr(input->pcap));
	}
	frame->number = ++input->count;
	/* The file's seconds are unsigned, and libpcap takes those after 2038 as negative. */
	frame->time = (u32)head->ts.tv_sec * NSEC_PER_SEC + (u32)head->ts.tv_usec;
	frame->len = head->caplen;
	frame->wire_len = max_t(u32, head->len, head->caplen);
	input->bytes += RECORD_HEAD_LEN + head->caplen;
	if (input->progress_at && !(input->count % PROGRESS_FRAMES))
		progress_show(input);
	return 1;
}

void flowsig_input_close(struct flowsig_input *input)
{
	progress_clear(input);
	if (input->pcap)
		pcap_close(input->pcap);
	free(input->buffer);
	input->pcap = NULL;
	input->buffer = NULL;
}
