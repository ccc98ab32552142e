/* SPDX-License-Identifier: GPL-2.0 */
/* What the two commands share: their command line, their messages and their wait. */
#ifndef FLOWSIG_SOCKETS_PROGRAM_H
#define FLOWSIG_SOCKETS_PROGRAM_H

#include <err.h>
#include <errno.h>
#include <flowsig.h>
#include <poll.h>
#include <stdbool.h>

#define FLOWSIG_STATUS_FAILED	1
#define FLOWSIG_STATUS_USAGE	2
#define FLOWSIG_SECOND		1000000000ULL
#define FLOWSIG_MAX_OWN		4
#define FLOWSIG_MAX_PAIRS	1024

/* Each says why, and has the exit status for its value. The first adds errno's text. */
#define flowsig_failure(...)	(warn(__VA_ARGS__), FLOWSIG_STATUS_USAGE)
#define flowsig_refusal(...)	(warnx(__VA_ARGS__), FLOWSIG_STATUS_USAGE)

struct flowsig_command_line {
	/* Set by the command. */
	const char *usage;
	const char *help;
	const char *own_names[FLOWSIG_MAX_OWN];	/* options that are no config keys */

	const char *own[FLOWSIG_MAX_OWN];	/* their values, or NULL */
	struct flowsig_address group;
	/* For flowsig_options_build(), with room for the command to add two keys. */
	const char *pairs[2 * (FLOWSIG_MAX_PAIRS + 2) + 1];
	size_t count;
};

/* Returns an exit status, having said why, or -1 to go on. Changes the words. */
int flowsig_command_line_read(struct flowsig_command_line *line, char **words);
const char *flowsig_command_line_find(const struct flowsig_command_line *line, const char *key);
void flowsig_command_line_add(struct flowsig_command_line *line, const char *key,
			      const char *value);

/* These parse the value of an @option, and return 0 or an exit status. */
int flowsig_read_number(unsigned int *number, const char *option, const char *text,
			unsigned int most);
int flowsig_read_address(struct flowsig_address *address, const char *option, const char *text,
			 bool with_port);
int flowsig_read_interface(unsigned int *ifindex, const char *text);

/* From now on SIGINT and SIGTERM only end flowsig_wait(), and a closed pipe is an error. */
void flowsig_catch_signals(void);
/* Waits for input until the monotonic @deadline. Returns false once a signal has come. */
bool flowsig_wait(struct pollfd *fds, size_t count, uint64_t deadline);

/* From now on SIGHUP asks for a reload, if the command line names certificates or authorities. */
void flowsig_catch_reloads(const struct flowsig_command_line *line);
/* Whether it has come since the last call. */
bool flowsig_wants_reload(void);

/* Shows the @text of an _expiry call once as it falls due, and once more at its end. */
void flowsig_warn_once(const char *text, uint64_t warning, uint64_t wall);

bool flowsig_module_is_loaded(void);

#endif
