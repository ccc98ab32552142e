// SPDX-License-Identifier: GPL-2.0
/* Our time over that of the fastest HMAC, with all else that bears on it in the same contest. */
#include <stdio.h>

#include "contenders.h"
#include "parts.h"

#define ROUNDS 151

enum { MB_HMAC, BARE_HMAC, MB_GCM, SHA_ALONE, BLAKE3_ALONE, SHA, BLAKE3, ONE_BY_ONE, CONTENDERS };

static const char *const names[CONTENDERS] = {
	"HMAC-SHA256, multi-buffer", "HMAC-SHA256, one at a time", "AES-128-GCM", "SHA-256 alone",
	"BLAKE3 alone", "flowsig", "flowsig with BLAKE3", "flowsig, batches of one",
};

static const struct setting {
	const char *name;	/* of its table, and the start of its keys */
	const char *scheme;
	size_t len;
	bool cold;
} settings[] = {
	{ "", "tree", 1024, false },
	{ "manifest_", "manifest", 1316, false },
	{ "cold_", "tree", 1024, true },
};

static void ratios_add(json_t *ratios, struct contender **all, const struct setting *setting)
{
	for (int ours = SHA; ours <= BLAKE3; ours++) {
		for (int side = 0; side < SIDES; side++) {
			char key[64];

			snprintf(key, sizeof(key), "%s%s%s_vs_mb_hmac", setting->name,
				 ours == BLAKE3 ? "blake3_" : "", side == SIGN ? "sign" : "verify");
			report_set(ratios, key,
				   json_real(contender_ratio(all[ours], all[MB_HMAC], side)));
		}
	}
}

static json_t *rows_of(struct contender **all)
{
	json_t *rows = json_array();

	for (int i = 0; i < CONTENDERS; i++)
		report_append(rows, json_pack("{s:s, s:f, s:f, s:f, s:f}", "method", names[i],
					      "sign_us", contender_ns(all[i], SIGN) / NSEC_PER_USEC,
					      "verify_us", contender_ns(all[i], VERIFY) / NSEC_PER_USEC,
					      "sign_vs_mb_hmac", contender_ratio(all[i], all[MB_HMAC], SIGN),
					      "verify_vs_mb_hmac",
					      contender_ratio(all[i], all[MB_HMAC], VERIFY)));
	return rows;
}

void fastest_measure(json_t *ratios, json_t *report)
{
	for (const struct setting *at = settings; at < settings + ARRAY_SIZE(settings); at++) {
		struct stream_settings stream = { .payload_len = at->len, .scheme = at->scheme };
		struct contender *all[CONTENDERS] = {
			mb_hmac_new(at->len), hmac_bare_new(at->len), mb_gcm_new(at->len),
			payload_hash_new(at->len, false), payload_hash_new(at->len, true),
			stream_new(&stream),
		};
		char key[32];

		stream.blake3 = true;
		all[BLAKE3] = stream_new(&stream);
		stream.blake3 = false;
		stream.batch = 1;
		all[ONE_BY_ONE] = stream_new(&stream);
		packets_set_cold(at->cold ? at->len : 0);
		contest_run(all, CONTENDERS, ROUNDS);
		packets_set_cold(0);
		ratios_add(ratios, all, at);
		snprintf(key, sizeof(key), "%sfastest", at->name);
		if (report)
			report_table(report, key, rows_of(all));
		contest_free(all, CONTENDERS);
	}
}
