// SPDX-License-Identifier: GPL-2.0
/* A whole capture file, as the planner measures it. It is refused with a cause, or makes sense. */
#include <math.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "plan/survey.h"
#include "target.h"

static char path[32];
static int file;

void target_run(const u8 *input, size_t len)
{
	struct flowsig_survey survey;
	struct flowsig_error error = {};

	require(!ftruncate(file, 0) && pwrite(file, input, len, 0) == (ssize_t)len);
	if (flowsig_survey_read(&survey, &(const char *){ path }, 1, &error)) {
		require(*error.text);
		return;
	}
	require(survey.packets && survey.packets < len && survey.size <= U16_MAX);
	require(isfinite(survey.rate) && survey.rate >= 0);
	require(survey.loss >= 0 && survey.loss < 1 && (survey.numbering || !survey.loss));
	require(isfinite(survey.burst) && survey.burst >= 1);
}

static void seed_fixture(const char *name)
{
	static u8 bytes[20000];
	char fixture[64];
	FILE *in;

	snprintf(fixture, sizeof(fixture), "tests/fixtures/v1/captures/effs-%s.pcap", name);
	in = fopen(fixture, "re");
	require(in);
	target_seed(bytes, fread(bytes, 1, sizeof(bytes), in));
	fclose(in);
}

/* Big-endian pcap of raw IPv4, with gaps in the RTP numbers. */
static void seed_rtp(void)
{
	u8 bytes[24 + 8 * 56] = { 0xa1, 0xb2, 0xc3, 0xd4, 0, 2, 0, 4, [17] = 1, [23] = 101 };

	for (u8 i = 0; i < 8; i++) {
		const u8 record[56] = {
			[3] = i, [11] = 40, [15] = 40, 0x45, [19] = 40, [25] = 17, [28] = 10,
			[32] = 239, [38] = 0x13, [41] = 20, [44] = 0x80, [47] = i + i / 3,
		};

		memcpy(bytes + 24 + i * sizeof(record), record, sizeof(record));
	}
	target_seed(bytes, sizeof(bytes));
}

void target_init(void)
{
	file = memfd_create("capture", 0);
	require(file >= 0);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", file);
	seed_fixture("tree");
	seed_fixture("tree-payload-unbound");
	seed_fixture("emss");
	seed_rtp();
}
