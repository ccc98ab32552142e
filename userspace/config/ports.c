// SPDX-License-Identifier: GPL-2.0
/*
 * The kernel may give a guarded port to a client, such as a resolver, whose replies are then
 * lost.
 */
#include <stdlib.h>

#include "config/config.h"

#define SYSCTL(name) "/proc/sys/net/ipv4/ip_local_" name

/* An empty string if it cannot be read. The caller frees it. */
static char *line_of(const char *path)
{
	FILE *file = fopen(path, "re");
	char *line = NULL;

	if (file && fscanf(file, "%m[^\n]", &line) != 1)
		line = NULL;
	if (file)
		fclose(file);
	return line ?: strdup("");
}

/* For the kernel's own list, as in "4000,5000-5010". */
static void ports_remove(bool ports[U16_MAX + 2], char *list)
{
	while (*list) {
		unsigned long first = strtoul(list, &list, 10);
		unsigned long last = *list == '-' ? strtoul(list + 1, &list, 10) : first;

		for (; first <= last && first <= U16_MAX; first++)
			ports[first] = false;
		list += *list != '\0';
	}
}

static void warn(const bool ports[U16_MAX + 2], const char *reserved)
{
	char *list = NULL;
	size_t len = 0;
	FILE *text = open_memstream(&list, &len);

	for (unsigned int port = 1; text && port <= U16_MAX; port++) {
		if (ports[port] && !ports[port - 1])
			fprintf(text, ",%u", port);
		else if (ports[port] && !ports[port + 1])
			fprintf(text, "-%u", port);
	}
	if (text && !fclose(text) && len)
		flowsig_warn("%s (%s), and a program that gets one loses its replies; %s=%s%s",
			     "guarded ports are among those that the kernel gives to clients", list + 1,
			     "reserve them with: sysctl -w net.ipv4.ip_local_reserved_ports", reserved,
			     list + !*reserved);
	free(list);
}

void flowsig_config_warn_of_ports(const struct flowsig_config *config)
{
	char *range = line_of(SYSCTL("port_range")), *reserved = line_of(SYSCTL("reserved_ports"));
	bool ports[U16_MAX + 2] = {};
	unsigned int low, high;

	if (range && reserved && sscanf(range, "%u %u", &low, &high) == 2) {
		for (size_t i = 0; i < config->flows.count; i++) {
			const struct flowsig_flow *flow = &config->flows.at[i];

			for (size_t j = 0; flow->port_guard && j < flow->group_count; j++)
				for (u32 port = max_t(u32, low, flow->groups[j].port_min);
				     port <= min_t(u32, high, flow->groups[j].port_max); port++)
					ports[port] = true;
		}
		ports_remove(ports, reserved);
		warn(ports, reserved);
	}
	free(range);
	free(reserved);
}
