// SPDX-License-Identifier: GPL-2.0
/* The ratios that have targets: our time over that of what people would use instead. */
#include <stdio.h>

#include "contenders.h"
#include "parts.h"

#define ROUNDS		151
#define PAYLOAD_LEN	1024
#define KERNEL_TARGET	1.0
#define BYTES_TARGET	428
#define HORS_BYTES_TARGET 220

/* Three contests, so that no unrelated work empties the caches between two turns. */
enum { TREE, HMAC, HMAC_OTHER, EFFS, ED25519_DIGEST, HORS, ED25519_SMALL, CONTENDERS };

static const struct target {
	const char *key;
	int ours, theirs;
	enum side side;
	double bound;
} targets[] = {
	{ "sign_vs_hmac", TREE, HMAC, SIGN, 1.00 },
	{ "verify_vs_hmac", TREE, HMAC, VERIFY, 1.15 },
	{ "effs_sign_vs_ed25519", EFFS, ED25519_DIGEST, SIGN, 0.50 },
	{ "effs_verify_vs_ed25519", EFFS, ED25519_DIGEST, VERIFY, 0.05 },
	{ "hors_verify_vs_ed25519", HORS, ED25519_SMALL, VERIFY, 0.20 },
};

#define for_each_target(target) \
	for (const struct target *target = targets; target < targets + ARRAY_SIZE(targets); target++)

static void run(struct contender *all[CONTENDERS])
{
	struct contender *slower;

	all[TREE] = stream_new(&(struct stream_settings){ .payload_len = PAYLOAD_LEN });
	all[HMAC] = hmac_ctx_new(PAYLOAD_LEN);
	all[HMAC_OTHER] = hmac_evp_new(PAYLOAD_LEN);
	all[EFFS] = signature_new(effs_key(2048, 1));
	all[ED25519_DIGEST] = ed25519_new(FLOWSIG_HASH_LEN);
	all[HORS] = hors_new();
	all[ED25519_SMALL] = ed25519_new(HORS_PAYLOAD_LEN);
	contest_run(all + TREE, EFFS - TREE, ROUNDS);
	contest_run(all + EFFS, HORS - EFFS, ROUNDS);
	contest_run(all + HORS, CONTENDERS - HORS, ROUNDS);
	if (contender_faster(all[HMAC], all[HMAC_OTHER]) != all[HMAC]) {
		slower = all[HMAC];
		all[HMAC] = all[HMAC_OTHER];
		all[HMAC_OTHER] = slower;
	}
}

static double ratio_of(struct contender **all, const struct target *target)
{
	return contender_ratio(all[target->ours], all[target->theirs], target->side);
}

static json_t *ratios_of(struct contender **all)
{
	json_t *ratios = json_object();

	for_each_target(target)
		report_set(ratios, target->key, json_real(ratio_of(all, target)));
	return ratios;
}

static json_t *rows_of(struct contender **all)
{
	json_t *rows = json_array();

	for_each_target(target) {
		double ours = contender_ns(all[target->ours], target->side);
		double theirs = contender_ns(all[target->theirs], target->side);
		double ratio = ratio_of(all, target);

		report_append(rows, json_pack("{s:s, s:f, s:f, s:f, s:f, s:b}", "key", target->key,
					      "ours_us", ours / NSEC_PER_USEC,
					      "theirs_us", theirs / NSEC_PER_USEC, "ratio", ratio,
					      "at_most", target->bound, "met", ratio <= target->bound));
	}
	return rows;
}

static json_t *report_tree(const struct contender *tree)
{
	struct stream_counts counts = stream_counts(tree);
	double per_packet = (double)counts.allocations / counts.packets;
	double per_block = (double)counts.signature_checks / counts.blocks;
	bool met = true;

	met &= report_target("bytes in a trailer", tree->added_bytes, "at most", BYTES_TARGET,
			     tree->added_bytes <= BYTES_TARGET);
	met &= report_target("allocations per verified packet", per_packet, "at most", 0,
			     !counts.allocations);
	met &= report_target("signature checks per block", per_block, "at most", 1, per_block <= 1);
	return report_times(json_pack("{s:f, s:f, s:b}", "allocations_per_verified_packet",
				      per_packet, "signature_checks_per_block", per_block,
				      "targets_met", met), tree);
}

static json_t *report_hors(const struct contender *hors, const struct contender *ed25519)
{
	double prepare_us = hors_prepare_ns(hors) / NSEC_PER_USEC;
	double sign = contender_ratio(hors, ed25519, SIGN);
	bool met = report_target("TV-HORS, bytes in a trailer", hors->added_bytes, "at most",
				 HORS_BYTES_TARGET, hors->added_bytes <= HORS_BYTES_TARGET);

	met &= report_target("TV-HORS signs, times as fast", 1 / sign, "above", 30,
			     1 / sign > 30);
	printf("%-34s %8.1f\n", "preparing, us per packet", prepare_us);
	printf("%-34s %8.2f\n", "chains for ten minutes, seconds", hors_generation_seconds());
	return report_times(json_pack("{s:f, s:f, s:f, s:b}", "sign_vs_ed25519", sign,
				      "prepare_us", prepare_us,
				      "chain_generation_seconds", hors_generation_seconds(),
				      "targets_met", met), hors);
}

void part_ratios(json_t *report)
{
	struct contender *all[CONTENDERS];
	json_t *ratios;

	run(all);
	ratios = ratios_of(all);
	fastest_measure(ratios, report);
	report_set(ratios, "kernel_vs_esp", json_null());
	report_set(report, "ratios", ratios);
	report_set(report, "note", json_string("kernel_vs_esp is null because no guest was run"));
	report_table(report, "targets", rows_of(all));
	putchar('\n');
	report_set(report, "tree", report_tree(all[TREE]));
	report_set(report, "hors", report_hors(all[HORS], all[ED25519_SMALL]));
	contest_free(all, CONTENDERS);
}

static void report_without(json_t *report, const char *key, unsigned int features)
{
	struct contender *all[CONTENDERS];

	flowsig_tuned = flowsig_tuned_usable(features);
	run(all);
	printf("\n%s\n", key);
	for_each_target(target)
		printf("%-34s %8.4g %8.3f us\n", target->key, ratio_of(all, target),
		       contender_ns(all[target->ours], target->side) / NSEC_PER_USEC);
	report_set(report, key, ratios_of(all));
	if (flowsig_tuned)
		fastest_measure(json_object_get(report, key), NULL);
	contest_free(all, CONTENDERS);
	flowsig_tuned = flowsig_tuned_usable(0);
}

void part_paths(json_t *report)
{
	report_without(report, "ratios_without_avx512", AVX512_FEATURES);
	report_without(report, "ratios_portable", ~0U);
}

void ratios_merge_guest(json_t *report, const char *path)
{
	json_t *ratios = json_object_get(report, "ratios"), *guest, *per_packet;
	json_error_t error;
	double ratio;

	if (!ratios)
		errx(2, "--guest needs the part 'ratios'");
	guest = json_load_file(path, 0, &error);
	if (!guest || json_unpack_ex(guest, &error, 0, "{s:{s:F}, s:O}", "ratios", "kernel_vs_esp",
				     &ratio, "per_packet", &per_packet))
		errx(2, "%s: %s", path, error.text);
	putchar('\n');
	report_target("kernel_vs_esp", ratio, "at most", KERNEL_TARGET, ratio <= KERNEL_TARGET);
	report_set(ratios, "kernel_vs_esp", json_real(ratio));
	report_set(report, "per_packet", per_packet);
	json_object_del(report, "note");
	json_decref(guest);
}
