// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <ctype.h>

#include "base/file.h"
#include "config/lines.h"

#define REMARK_SIZE	48
#define BYTE_ORDER_MARK	"\xef\xbb\xbf"
#define CR_ALONE	"lines must end in LF or CRLF, not in CR alone"

/* A quote hides a comment only if it opens the value, so that bob's.key needs no care. */
struct quoting {
	enum { IN_KEY, BEFORE_VALUE, IN_QUOTES, IN_VALUE } place;
	char quote;
};

static bool is_quote(int c)
{
	return c == '"' || c == '\'';
}

static bool starts_comment(int c)
{
	return c == '#' || c == ';';
}

static void quoting_step(struct quoting *quoting, char c)
{
	if (quoting->place == IN_KEY && strchr(FLOWSIG_SEPARATORS, c))
		quoting->place = BEFORE_VALUE;
	else if (quoting->place == BEFORE_VALUE && !isspace((u8)c))
		*quoting = (struct quoting){ is_quote(c) ? IN_QUOTES : IN_VALUE, c };
	else if (quoting->place == IN_QUOTES && c == quoting->quote)
		quoting->place = IN_VALUE;
}

static int refuse_byte(const struct flowsig_lines *lines, int c, struct flowsig_error *error)
{
	/* Any ASCII character has a zero byte there, and a byte-order mark takes two. */
	if (!c && lines->bytes <= 4)
		return flowsig_error_set(error, -EINVAL,
					 "byte 0x00 is not text; if the file is UTF-16, save it as UTF-8");
	return flowsig_error_set(error, -EINVAL, "byte 0x%02x is not text", c);
}

static bool starts_address(const char *text)
{
	size_t len;
	char next;

	text += strspn(text, " \t[");
	len = strspn(text, "0123456789abcdefABCDEF:");
	return memmem(text, len, "::", 2) ||
	       sscanf(text, "%*[0-9].%*[0-9].%*[0-9].%c", &next) == 1 ||
	       sscanf(text, "%*[^: ]:%*[^: ]:%*[^: ]:%*[^: ]:%*[^: ]:%*[^: ]:%c", &next) == 1;
}

/*
 * Many formats put ';' between items. Lost in a comment, these would leave something unprotected.
 */
static bool continues_value(const char *comment)
{
	const char *word = comment + strspn(comment, " \t");

	if (!strncasecmp(word, "until", 5))
		return strspn(word + 5 + strspn(word + 5, " \t\"'"), "@0123456789");
	if (!strncasecmp(word, "from", 4))
		return starts_address(word + 4);
	return !strncmp(word, "fsig1", 5) || starts_address(word);
}

bool flowsig_line_hides_value(const char *comment)
{
	char remark[REMARK_SIZE] = "";

	memcpy(remark, comment, strnlen(comment, sizeof(remark) - 1));
	return *remark == ';' && continues_value(remark + 1);
}

int flowsig_line_read(struct flowsig_lines *lines, char line[FLOWSIG_MAX_LINE + 1],
		      struct flowsig_error *error)
{
	size_t start = lines->bytes, len = 0;
	bool comment = false, after_space = true, after_cr = false;
	struct quoting quoting = {};
	char remark[REMARK_SIZE] = "";
	size_t remark_len = 0;
	int c;

	while ((c = getc(lines->file)) != EOF) {
		if (++lines->bytes > FLOWSIG_MAX_FILE)
			return flowsig_error_set(error, -EFBIG, "a config takes at most %d MiB",
						 FLOWSIG_MAX_FILE >> 20);
		/* Big-endian UTF-16 has failed by now, and little-endian has its zero to come. */
		if (c == '\n' && lines->bytes == 3 && len == 2 && !memcmp(line, "\xff\xfe", 2))
			continue;
		if (c == '\n')
			break;
		if (iscntrl(c) && !isspace(c))
			return refuse_byte(lines, c, error);
		/* Or a first comment would swallow the whole file, and leave nothing protected. */
		if (comment && after_cr && !isspace(c))
			return flowsig_error_set(error, -EINVAL, CR_ALONE);
		after_cr = c == '\r' || (after_cr && isspace(c));
		comment |= after_space && starts_comment(c) && quoting.place != IN_QUOTES;
		after_space = isspace(c);
		if (comment && remark_len < sizeof(remark) - 1)
			remark[remark_len++] = c;
		if (comment || (after_space && (!len || len == FLOWSIG_MAX_LINE)))
			continue;
		if (len == FLOWSIG_MAX_LINE)
			return flowsig_error_set(error, -EINVAL, "the line is longer than %d bytes",
						 FLOWSIG_MAX_LINE);
		line[len++] = c;
		quoting_step(&quoting, c);
		/* On any line, since files get joined. */
		if (len == strlen(BYTE_ORDER_MARK) && !memcmp(line, BYTE_ORDER_MARK, len)) {
			len = 0;
			after_space = true;
		}
	}
	if (ferror(lines->file))
		return flowsig_error_set(error, -EIO, "cannot read: %m");
	if (quoting.place == IN_QUOTES)
		return flowsig_error_set(error, -EINVAL, "the value lacks its closing %c",
					 quoting.quote);
	if (len && flowsig_line_hides_value(remark))
		return flowsig_error_set(error, -EINVAL, "%s; %s",
					 "';' starts a comment, but what follows reads like a value",
					 "remove the ';', give each item its own line, or use '#'");
	while (len && isspace((u8)line[len - 1]))
		len--;
	line[len] = '\0';
	return lines->bytes > start;
}

int flowsig_line_blame(const char *line, int err, struct flowsig_error *error)
{
	static const struct {
		const char *bytes, *remark;
	} suspects[] = {
		{ "\r", CR_ALONE },
		{ "\u00a0", "the line has a no-break space, U+00A0" },
		{ "\u202f", "the line has a no-break space, U+202F" },
		{ "\u200b", "the line has a zero-width space, U+200B" },
		{ BYTE_ORDER_MARK, "the line has a byte-order mark inside it" },
		{ "\u201c", "the line has curly quotes; use straight ones" },
		{ "\u2018", "the line has curly quotes; use straight ones" },
		{ "\u2013", "the line has a dash, U+2013, where '-' may be meant" },
		{ "#", "a comment needs a space before its '#'" },
		{ ";", "a comment needs a space before its ';'" },
	};
	const struct flowsig_error cause = *error;

	for (size_t i = 0; i < ARRAY_SIZE(suspects); i++)
		if (strstr(line, suspects[i].bytes))
			return flowsig_error_set(error, err, "%s (%s)", cause.text,
						 suspects[i].remark);
	return err;
}

int flowsig_lines_load(const char *path,
		       int (*take)(void *context, const char *line, struct flowsig_error *error),
		       void *context, struct flowsig_error *error)
{
	struct flowsig_lines lines = {};
	char line[FLOWSIG_MAX_LINE + 1];
	unsigned int number = 0;
	int got = flowsig_file_open(&lines.file, path, error);

	if (got)
		return got;
	do {
		number++;
		got = flowsig_line_read(&lines, line, error);
		if (got > 0 && *line) {
			got = take(context, line, error);
			got = got ? flowsig_line_blame(line, got, error) : 1;
		}
	} while (got > 0);
	fclose(lines.file);
	return got ? flowsig_error_wrap(error, got, "%s:%u", path, number) : 0;
}

char *flowsig_line_unwrap(char *text)
{
	char *end = text + strlen(text);

	while (isspace((u8)*text))
		text++;
	while (end > text && isspace((u8)end[-1]))
		*--end = '\0';
	if (!is_quote(*text) || strchr(text + 1, *text) != end - 1)
		return text;
	end[-1] = '\0';
	return text + 1;
}

const char *flowsig_line_quote_for(const char *value)
{
	bool needed = is_quote(*value) || isspace((u8)*value);

	for (const char *c = value; *c; c++)
		needed |= isspace((u8)*c) && (!c[1] || starts_comment(c[1]));
	if (needed && !strchr(value, '"'))
		return "\"";
	/* A value with both kinds was not written in quotes. */
	return needed && !strchr(value, '\'') ? "'" : "";
}
