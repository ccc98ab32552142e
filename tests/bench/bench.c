// SPDX-License-Identifier: GPL-2.0
/* Runs the parts that are named, or those of `make bench`, and writes their figures as JSON. */
#include <openssl/crypto.h>
#include <sched.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>

#include "measure.h"
#include "parts.h"

static const struct part {
	const char *name;
	const char *set;
	void (*run)(json_t *report);
} parts[] = {
	{ "ratios", "host", part_ratios },
	{ "paths", "host", part_paths },
	{ "sizes", "host", part_sizes },
	{ "blocks", "host", part_blocks },
	{ "schemes", "host", part_schemes },
	{ "effs", "host", part_effs },
	{ "workloads", "host", part_workloads },
	{ "captures", "host", part_captures },
	{ "identities", "host", part_identities },
	{ "rates", "tables", part_rates },
	{ "speedups", "tables", part_speedups },
	{ "levels", "tables", part_levels },
	{ "signatures", "tables", part_signatures },
};

static void list_parts_and_exit(void)
{
	fputs("usage: bench [--guest GUEST.json] OUTPUT.json [PART | SET]...\n", stderr);
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		fprintf(stderr, "  %-12s in the set '%s'\n", parts[i].name, parts[i].set);
	exit(2);
}

/* Returns a bit for each part. */
static unsigned int choose(const char *name)
{
	unsigned int chosen = 0;

	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (!strcmp(name, parts[i].name) || !strcmp(name, parts[i].set))
			chosen |= BIT(i);
	if (!chosen)
		list_parts_and_exit();
	return chosen;
}

static void pin_to_this_cpu(void)
{
	cpu_set_t cpus;

	CPU_ZERO(&cpus);
	CPU_SET(sched_getcpu(), &cpus);
	if (sched_setaffinity(0, sizeof(cpus), &cpus))
		err(2, "cannot pin to one CPU");
}

static json_t *cpu_name(void)
{
	FILE *file = fopen("/proc/cpuinfo", "r");
	char line[256], name[128] = "unknown";

	while (file && fgets(line, sizeof(line), file) &&
	       sscanf(line, "model name : %127[^\n]", name) != 1)
		;
	if (file)
		fclose(file);
	return json_string(name);
}

static json_t *describe_machine(void)
{
	json_t *paths = json_array();

	for (unsigned int path = 0; path < FLOWSIG_TUNED_COUNT; path++)
		if (flowsig_tuned_is_on(path))
			report_append(paths, json_string(flowsig_tuned_name(path)));
	return json_pack("{s:o, s:o, s:s, s:s, s:s}", "cpu", cpu_name(), "paths", paths,
			 "compiler", __VERSION__, "openssl", OpenSSL_version(OPENSSL_VERSION_STRING),
			 "libsodium", sodium_version_string());
}

int main(int argc, char **argv)
{
	const char *guest = NULL;
	unsigned int chosen = 0;
	json_t *report;

	if (argc > 2 && !strcmp(argv[1], "--guest")) {
		guest = argv[2];
		argc -= 2;
		argv += 2;
	}
	if (argc < 2 || argv[1][0] == '-')
		list_parts_and_exit();
	for (int i = 2; i < argc; i++)
		chosen |= choose(argv[i]);
	chosen = chosen ?: choose("host");
	if (sodium_init() < 0)
		errx(2, "libsodium did not start");
	pin_to_this_cpu();
	setlinebuf(stdout);

	report = json_pack("{s:o}", "machine", describe_machine());
	for (size_t i = 0; i < ARRAY_SIZE(parts); i++)
		if (chosen & BIT(i))
			parts[i].run(report);
	if (guest)
		ratios_merge_guest(report, guest);
	if (json_dump_file(report, argv[1], JSON_INDENT(2) | JSON_REAL_PRECISION(7)))
		err(2, "cannot write %s", argv[1]);
	json_decref(report);
	return 0;
}
