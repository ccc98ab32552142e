/* SPDX-License-Identifier: GPL-2.0 */
/* The lines of a config or a trust file. */
#ifndef FLOWSIG_LIB_LINES_H
#define FLOWSIG_LIB_LINES_H

#include <stdio.h>

#include "lib/log.h"

/* Without comment and indent; inih's buffer has 200 bytes. */
#define FLOWSIG_MAX_LINE 196

struct flowsig_lines {
	FILE *file;
	size_t bytes;
};

/* Reads a line without its comment and outer spaces. Returns 1, 0 at the end, or an error. */
int flowsig_line_read(struct flowsig_lines *lines, char line[FLOWSIG_MAX_LINE + 1],
		      struct flowsig_why *why);

#endif
