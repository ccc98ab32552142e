/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/* The lines of a config or a trust file, as editors save them. */
#ifndef FLOWSIG_CONFIG_LINES_H
#define FLOWSIG_CONFIG_LINES_H

#include <stdio.h>

#include "base/log.h"

#define FLOWSIG_MAX_FILE	(128 << 20)
/* Without comment and indent. */
#define FLOWSIG_MAX_LINE	4096
/* What stands between a key and its value. */
#define FLOWSIG_SEPARATORS	"=:"

struct flowsig_lines {
	FILE *file;
	size_t bytes;
};

/* Reads a line without its comment and outer spaces. Returns 1, 0 at the end, or an error. */
int flowsig_line_read(struct flowsig_lines *lines, char line[FLOWSIG_MAX_LINE + 1],
		      struct flowsig_error *error);
/* Gives @take each line of a file that is not empty. A failure is "path:line: cause". */
int flowsig_lines_load(const char *path,
		       int (*take)(void *context, const char *line, struct flowsig_error *error),
		       void *context, struct flowsig_error *error);
/* Whether a comment after a value, from its '#' or ';' on, reads like more of that value. */
bool flowsig_line_hides_value(const char *comment);
/* For a line that was refused: adds to the cause what is easy to overlook in it. Returns @err. */
int flowsig_line_blame(const char *line, int err, struct flowsig_error *error);

/* In place: drops outer spaces, and then a pair of quotes around all that is left. */
char *flowsig_line_unwrap(char *text);
/* The quote that @value needs around it to be read back the same, or "". */
const char *flowsig_line_quote_for(const char *value);

#endif
