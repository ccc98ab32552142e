/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* Messages for the operator: one line each on standard error, after the program's name. */
#ifndef FLOWSIG_BASE_LOG_H
#define FLOWSIG_BASE_LOG_H

#include <syslog.h>

#include "core/base/platform.h"

#define FLOWSIG_EXIT_FAILED	1	/* verification failed */
#define FLOWSIG_EXIT_USAGE	2	/* bad usage or input, or a host that is not set up */

/* From now on, marks each line with its priority if standard error is the journal. */
void flowsig_log_detect_journal(void);

#define FLOWSIG_PRINTF(string, first) __attribute__((format(printf, string, first)))

/* The bytes of the control character that @text starts with, C0 or C1 in UTF-8; 0 for none. */
static inline size_t flowsig_control_char_len(const char *text)
{
	const u8 *c = (const u8 *)text;

	if (c[0] == 0xc2 && c[1] >= 0x80 && c[1] < 0xa0)
		return 2;
	return (*c && *c < ' ') || *c == 0x7f;
}

/* Messages quote input, which must not forge a line or steer a terminal. */
static inline void flowsig_line_disarm(char *line)
{
	for (; *line; line++)
		memset(line, '?', flowsig_control_char_len(line));
}

/* Takes no newline, and keeps errno. */
FLOWSIG_PRINTF(2, 3) void flowsig_log(int priority, const char *format, ...);

#define flowsig_error(...)	flowsig_log(LOG_ERR, __VA_ARGS__)
#define flowsig_warn(...)	flowsig_log(LOG_WARNING, __VA_ARGS__)
#define flowsig_info(...)	flowsig_log(LOG_INFO, __VA_ARGS__)

/* Logs an error, and has the value @err. */
#define flowsig_fail(err, ...) ({ int err_ = (err); flowsig_error(__VA_ARGS__); err_; })

/* The cause of a failure, from code that leaves the reporting to its caller. */
struct flowsig_error {
	char text[1024];
};

/* Both return @err. The second puts its text and a colon ahead of the cause. */
FLOWSIG_PRINTF(3, 4)
int flowsig_error_set(struct flowsig_error *error, int err, const char *format, ...);
FLOWSIG_PRINTF(3, 4)
int flowsig_error_wrap(struct flowsig_error *error, int err, const char *format, ...);

#endif
