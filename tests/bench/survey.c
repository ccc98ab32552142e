// SPDX-License-Identifier: GPL-2.0
/* The figures that stand beside the targets: other sizes, blocks, schemes, keys and workloads. */
#include "base/text.h"
#include "contenders.h"
#include "core/crypto/effs.h"
#include "parts.h"

#define ROUNDS		101
#define PAYLOAD_LEN	1024

static void enter_named(struct contest *contest, const char *name, size_t len,
			struct contender *contender)
{
	contest_enter(contest, contender,
		      json_pack("{s:s, s:i}", "name", name, "payload", (int)len));
}

static void enter_hmacs(struct contest *contest, size_t len)
{
	enter_named(contest, "HMAC-SHA256, HMAC_CTX", len, hmac_ctx_new(len));
	enter_named(contest, "HMAC-SHA256, EVP_MAC", len, hmac_evp_new(len));
}

/* The contest's first two entries came from enter_hmacs(). */
static void finish_against_hmac(struct contest *contest, bool show_hmacs, json_t *rows)
{
	const struct contender *hmac;

	contest_run(contest->contenders, contest->count, ROUNDS);
	hmac = contender_faster(contest->contenders[0], contest->contenders[1]);
	for (size_t i = 0; i < contest->count; i++) {
		const struct contender *contender = contest->contenders[i];
		json_t *row = report_times(contest->rows[i], contender);

		report_set(row, "sign_vs_hmac", json_real(contender_ratio(contender, hmac, SIGN)));
		report_set(row, "verify_vs_hmac",
			   json_real(contender_ratio(contender, hmac, VERIFY)));
		if (i >= 2 || show_hmacs)
			report_append(rows, row);
		else
			json_decref(row);
	}
	contest_free(contest->contenders, contest->count);
}

void part_sizes(json_t *report)
{
	static const size_t sizes[] = { 64, PAYLOAD_LEN, 1328 };
	json_t *rows = json_array();

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		struct contest contest = {};
		size_t len = sizes[i];

		enter_hmacs(&contest, len);
		enter_named(&contest, "HMAC-SHA256, bare", len, hmac_bare_new(len));
		enter_named(&contest, "AES-128-GCM", len, gcm_new(len));
		enter_named(&contest, "Ed25519", len, ed25519_new(len));
		enter_named(&contest, "tree", len,
			    stream_new(&(struct stream_settings){ .payload_len = len }));
		enter_named(&contest, "manifest", len,
			    stream_new(&(struct stream_settings){ len, .scheme = "manifest" }));
		finish_against_hmac(&contest, true, rows);
	}
	report_table(report, "sizes", rows);
}

void part_blocks(json_t *report)
{
	json_t *rows = json_array();
	struct contest contest = {};

	enter_hmacs(&contest, PAYLOAD_LEN);
	for (unsigned int block = 2; block <= FLOWSIG_DEFAULT_BLOCK_SIZE; block *= 2)
		contest_enter(&contest,
			      stream_new(&(struct stream_settings){ PAYLOAD_LEN, .block_size = block }),
			      json_pack("{s:i}", "block", block));
	finish_against_hmac(&contest, false, rows);
	report_table(report, "blocks", rows);
}

void part_schemes(json_t *report)
{
	json_t *rows = json_array();
	struct contest contest = {};

	enter_hmacs(&contest, PAYLOAD_LEN);
	for (unsigned int kind = 0; kind < FLOWSIG_KIND_ANNOUNCEMENT; kind++) {
		const struct flowsig_scheme *scheme = flowsig_scheme_by_kind(kind);

		if (scheme)
			enter_named(&contest, scheme->name, PAYLOAD_LEN,
				    stream_new(&(struct stream_settings){
					    PAYLOAD_LEN, .scheme = scheme->name,
				    }));
	}
	finish_against_hmac(&contest, false, rows);
	report_table(report, "schemes", rows);
}

static void time_effs(json_t *rows, unsigned int bits, unsigned int levels)
{
	static const struct {
		const char *name;
		unsigned int without;
	} sets[] = { { "all", 0 }, { "without AVX-512", AVX512_FEATURES }, { "portable", ~0U } };
	struct contest contest = {};

	for (size_t i = 0; i < ARRAY_SIZE(sets); i++) {
		flowsig_tuned = flowsig_tuned_usable(sets[i].without);
		contest_enter(&contest, signature_new(effs_key(bits, levels)),
			      json_pack("{s:i, s:i, s:s}", "bits", bits, "levels", levels,
					"paths", sets[i].name));
	}
	flowsig_tuned = flowsig_tuned_usable(0);
	contest_finish(&contest, ROUNDS / 2, rows);
}

void part_effs(json_t *report)
{
	json_t *rows = json_array();

	for (unsigned int bits = 2048; bits <= FLOWSIG_EFFS_MAX_BITS; bits += 1024)
		for (unsigned int levels = 1; levels <= FLOWSIG_EFFS_MAX_LEVELS; levels++)
			time_effs(rows, bits, levels);
	report_table(report, "effs", rows);
}

/* Each is a steady stream under the default settings, which decide its blocks and its scheme. */
void part_workloads(json_t *report)
{
	static const struct workload {
		const char *name;
		unsigned int payload_len, rate;
	} workloads[] = {
		{ "IPTV channel", 1316, 400 }, { "IPTV channel", 1328, 1900 },
		{ "Studio audio", 1200, 1000 }, { "Studio audio", 30, 8000 },
		{ "Studio audio", 1200, 8000 },
		{ "Studio video", 1200, 13000 }, { "Studio video", 1450, 216000 },
		{ "Market data", 34, 100000 }, { "Market data", 1472, 100000 },
		{ "Synchrophasors", 48, 30 }, { "Synchrophasors", 48, 120 },
	};
	json_t *rows = json_array();
	struct contest contest = {};

	for (const struct workload *load = workloads; load < workloads + ARRAY_SIZE(workloads);
	     load++) {
		u64 gathered = DIV_ROUND_UP((u64)load->rate * FLOWSIG_DEFAULT_BLOCK_PERIOD_US,
					    USEC_PER_SEC);
		unsigned int block = min_t(u64, gathered, FLOWSIG_DEFAULT_BLOCK_SIZE);
		struct contender *stream = stream_new(&(struct stream_settings){
			load->payload_len, .block_size = block, .rate = load->rate,
			.within_mtu = true,
		});

		contest_enter(&contest, stream,
			      json_pack("{s:s, s:i, s:i, s:i, s:s}", "name", load->name,
					"payload", load->payload_len, "rate", load->rate,
					"block", block, "scheme", stream_scheme(stream)->name));
	}
	contest_finish(&contest, ROUNDS, rows);
	report_table(report, "workloads", rows);
}
