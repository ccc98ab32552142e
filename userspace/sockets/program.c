// SPDX-License-Identifier: GPL-2.0
#include <arpa/inet.h>
#include <net/if.h>
#include <search.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "sockets/program.h"

/* They would promise what only the module does. */
static const char *const module_keys[] = {
	"group", "mark", "forward_from", "strip", "port_guard", "allow_unsigned",
};

static volatile sig_atomic_t stopping, reloading;

/* No message quotes what was typed, which could steer a terminal. The library's may. */
int flowsig_read_number(unsigned int *number, const char *option, const char *text,
			unsigned int most)
{
	unsigned long value = strtoul(text, NULL, 10);

	if (text[strspn(text, "0123456789")] || !value || value > most)
		return flowsig_refusal("%s takes a number from 1 to %u", option, most);
	*number = value;
	return 0;
}

static bool ip_parse(struct flowsig_address *address, const char *text, size_t len)
{
	bool bracketed = len >= 2 && text[0] == '[' && text[len - 1] == ']';
	char ip[INET6_ADDRSTRLEN + 1];

	snprintf(ip, sizeof(ip), "%.*s", (int)len - 2 * bracketed, text + bracketed);
	memset(address->ip + 10, 0xff, 2);
	return (!bracketed && inet_pton(AF_INET, ip, address->ip + 12) == 1) ||
	       ((bracketed || !text[len]) && inet_pton(AF_INET6, ip, address->ip) == 1);
}

int flowsig_read_address(struct flowsig_address *address, const char *option, const char *text,
			 bool with_port)
{
	const char *end = with_port ? strrchr(text, ':') : strchr(text, '\0');
	unsigned int port = 0;

	*address = (struct flowsig_address){};
	if (!end || !ip_parse(address, text, end - text))
		return flowsig_refusal("%s takes one numeric address%s", option,
				       with_port ? " and one port, as 239.1.1.1:5004 or [ff3e::1]:5004" : "");
	if (with_port && flowsig_read_number(&port, "a port", end + 1, UINT16_MAX))
		return FLOWSIG_STATUS_USAGE;
	address->port = port;
	return 0;
}

int flowsig_read_interface(unsigned int *ifindex, const char *text)
{
	*ifindex = if_nametoindex(text);
	return *ifindex ? 0 :
			  flowsig_refusal("--interface: there is no such interface; see 'ip link'");
}

const char *flowsig_command_line_find(const struct flowsig_command_line *line, const char *key)
{
	for (size_t i = line->count; i; i -= 2)
		if (!strcmp(line->pairs[i - 2], key))
			return line->pairs[i - 1];
	return NULL;
}

void flowsig_command_line_add(struct flowsig_command_line *line, const char *key, const char *value)
{
	line->pairs[line->count++] = key;
	line->pairs[line->count++] = value;
}

/* Takes --name VALUE or --name=VALUE, and moves @word to the last that it used. */
static int option_read(struct flowsig_command_line *line, char ***word)
{
	char *key = **word + 2, *value = strchr(key, '=');

	if (value)
		*value++ = '\0';
	else
		value = *++*word;
	if (!value)
		return flowsig_refusal("the last option has no value; see --help");
	for (char *dash = key; (dash = strchr(dash, '-'));)
		*dash = '_';
	for (size_t i = 0; i < FLOWSIG_MAX_OWN && line->own_names[i]; i++) {
		if (strcmp(key, line->own_names[i]))
			continue;
		if (line->own[i])
			return flowsig_refusal("--%s is given twice", key);
		line->own[i] = value;
		return 0;
	}
	for (size_t i = 0; i < sizeof(module_keys) / sizeof(*module_keys); i++)
		if (!strcmp(key, module_keys[i]))
			return flowsig_refusal("'%s' is only for a config of the module", key);
	if (line->count == 2 * FLOWSIG_MAX_PAIRS)
		return flowsig_refusal("there are more than %d options", FLOWSIG_MAX_PAIRS);
	flowsig_command_line_add(line, key, value);
	return 0;
}

int flowsig_command_line_read(struct flowsig_command_line *line, char **word)
{
	const char *group = NULL;

	while (*++word) {
		if (!strcmp(*word, "-h") || !strcmp(*word, "--help")) {
			printf("Usage: %s\n\n%s", line->usage, line->help);
			return 0;
		}
		if (!strcmp(*word, "--"))
			continue;
		if (!strncmp(*word, "--", 2)) {
			if (option_read(line, &word))
				return FLOWSIG_STATUS_USAGE;
			continue;
		}
		if (group || **word == '-')
			return flowsig_refusal("usage: %s", line->usage);
		group = *word;
	}
	if (!group)
		return flowsig_refusal("usage: %s", line->usage);
	if (flowsig_read_address(&line->group, "GROUP:PORT", group, true))
		return FLOWSIG_STATUS_USAGE;
	flowsig_command_line_add(line, "group", group);
	return -1;
}

static void on_signal(int number)
{
	stopping = true;
}

void flowsig_catch_signals(void)
{
	const struct sigaction action = { .sa_handler = on_signal };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	signal(SIGPIPE, SIG_IGN);
}

static void on_hangup(int number)
{
	reloading = true;
}

void flowsig_catch_reloads(const struct flowsig_command_line *line)
{
	if (flowsig_command_line_find(line, "certificate") ||
	    flowsig_command_line_find(line, "authority") ||
	    flowsig_command_line_find(line, "revocations"))
		sigaction(SIGHUP,
			  &(struct sigaction){ .sa_handler = on_hangup, .sa_flags = SA_RESTART },
			  NULL);
}

bool flowsig_wants_reload(void)
{
	return reloading && __atomic_exchange_n(&reloading, false, __ATOMIC_RELAXED);
}

static int text_compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

/* The text differs between the two times, and only an authority can make a new one. */
void flowsig_warn_once(const char *text, uint64_t warning, uint64_t wall)
{
	static void *shown;
	char *copy;

	if (wall < warning || tfind(text, &shown, text_compare))
		return;
	warnx("%s", text);
	copy = strdup(text);
	if (copy)
		tsearch(copy, &shown, text_compare);
}

/* A signal that comes just ahead of the wait is seen within a second. */
bool flowsig_wait(struct pollfd *fds, size_t count, uint64_t deadline)
{
	struct timespec timeout = {};
	struct flowsig_clocks now;

	flowsig_clocks_read(&now);
	if (deadline >= now.monotonic + FLOWSIG_SECOND)
		timeout.tv_sec = 1;
	else if (deadline > now.monotonic)
		timeout.tv_nsec = deadline - now.monotonic;
	for (size_t i = 0; i < count; i++) {
		fds[i].events = POLLIN;
		fds[i].revents = 0;
	}
	if (!stopping)
		ppoll(fds, count, &timeout, NULL);
	return !stopping;
}

bool flowsig_module_is_loaded(void)
{
	return !access("/proc/sys/net/flowsig", F_OK);
}
