// SPDX-License-Identifier: GPL-2.0
/* A part of an announcement, between genuine ones. They must still make the genuine whole. */
#include "proto/control/assembly.h"
#include "target.h"

static struct flowsig_assemblies table;
static u8 message[2500], genuine[3][FLOWSIG_MAX_PIECE];
static size_t lens[ARRAY_SIZE(genuine)];

void target_run(const u8 *input, size_t len)
{
	const u8 *whole;
	int last;

	require(!flowsig_assemblies_add(&table, genuine[0], lens[0], &whole));
	require(!flowsig_assemblies_add(&table, genuine[1], lens[1], &whole));
	last = flowsig_assemblies_add(&table, input, len, &whole);
	require(last <= FLOWSIG_MAX_ANNOUNCEMENT);
	if (len != lens[2] || memcmp(input, genuine[2], len))
		last = flowsig_assemblies_add(&table, genuine[2], lens[2], &whole);
	require(last == sizeof(message) && !memcmp(whole, message, sizeof(message)));
}

void target_init(void)
{
	struct flowsig_parts parts;

	flowsig_random(message, sizeof(message));
	flowsig_control_write(message, FLOWSIG_KIND_ANNOUNCEMENT, (const u8 *)"a session");
	flowsig_parts_init(&parts, message, sizeof(message));
	for (size_t i = 0; i < ARRAY_SIZE(genuine); i++)
		lens[i] = flowsig_part_write(genuine[i], &parts, message, i);
	for (size_t i = 0; i < ARRAY_SIZE(genuine); i++)
		target_seed(genuine[i], lens[i]);
}
