// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>

#include "lib/lines.h"

#define MAX_FILE (128 << 20)

int flowsig_line_read(struct flowsig_lines *lines, char line[FLOWSIG_MAX_LINE + 1],
		      struct flowsig_why *why)
{
	size_t start = lines->bytes, len = 0;
	bool comment = false, after_space = true;
	int c;

	while ((c = getc(lines->file)) != EOF) {
		if (++lines->bytes > MAX_FILE)
			return flowsig_why_set(why, -EFBIG, "a config takes at most %d MiB",
					       MAX_FILE >> 20);
		if (c == '\n')
			break;
		if (iscntrl(c) && !isspace(c))
			return flowsig_why_set(why, -EINVAL, "byte 0x%02x is not text", c);
		comment |= after_space && (c == '#' || c == ';');
		after_space = isspace(c);
		if (comment || (after_space && (!len || len == FLOWSIG_MAX_LINE)))
			continue;
		if (len == FLOWSIG_MAX_LINE)
			return flowsig_why_set(why, -EINVAL, "the line is longer than %d bytes",
					       FLOWSIG_MAX_LINE);
		line[len++] = c;
		if (lines->bytes == 3 && len == 3 && !memcmp(line, "\xef\xbb\xbf", 3)) {
			len = 0;	/* a byte order mark */
			after_space = true;
		}
	}
	if (ferror(lines->file))
		return flowsig_why_set(why, -EIO, "cannot read: %m");
	while (len && isspace((u8)line[len - 1]))
		len--;
	line[len] = '\0';
	return lines->bytes > start;
}
