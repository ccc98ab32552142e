// SPDX-License-Identifier: GPL-2.0
/* Times the forward-secure constructions, and weighs them by Cronin and others' metrics. */
#include <stdio.h>

#include "dsa.h"
#include "measure.h"
#include "parts.h"
#include "proto/fss/shape.h"

#define TEN_YEARS	87660	/* of hours */
#define MAX_STEPS	1024
#define CALLS		16	/* of signing and verifying, spread over the steps */
#define PRINTED_RATIO	10

#define KEYGEN_TARGET	1000	/* ms */
#define BYTES_TARGET	736

static const char *const constructions[] = {
	"product", "sum", "iterated-sum", "bellare-miner", "mmm",
};

/* In microseconds. All but the first two are means. */
struct costs {
	double keygen, leap, update, sign, verify;
	double offline;		/* the paper's C_u: key generation and updates, per period */
};

struct trial {
	struct flowsig_fss_tree tree;
	u8 key[FLOWSIG_FSS_LEN];
	u8 *secret;
	struct costs costs;
};

static double lap_us(void)
{
	return lap(1) / NSEC_PER_USEC;
}

static void time_signature(struct trial *trial, u32 period, double weight)
{
	const struct flowsig_fss_node *root = trial->tree.root;
	static u8 signature[FLOWSIG_FSS_MAX_SIGNATURE];
	struct flowsig_fss_statement statement;
	struct flowsig_fss_message message;
	u8 key[FLOWSIG_FSS_LEN];

	message = flowsig_fss_state(&statement, FLOWSIG_DOMAIN_FSS_MESSAGE, period, trial->key);
	lap_us();
	need(!root->ops->sign(root, trial->secret, period, message, signature));
	trial->costs.sign += weight * lap_us();
	need(root->ops->recover(root, key, period, message, signature));
	trial->costs.verify += weight * lap_us();
	need(!memcmp(key, trial->key, sizeof(key)));
}

/* Steps through the first periods, and leaps to the last if any are left. */
static void time_life(struct trial *trial, u32 periods)
{
	const struct flowsig_fss_node *root = trial->tree.root;
	u32 steps = min_t(u32, periods, MAX_STEPS), calls = 0;
	struct costs *costs = &trial->costs;
	u8 seed[FLOWSIG_FSS_LEN];
	double updates = 0;

	/* Fixed, since the time of a prime search depends on it. */
	memset(seed, 0x5a, sizeof(seed));

	lap_us();
	need(!root->ops->make(root, trial->secret, trial->key, seed, 0));
	costs->keygen = lap_us();
	for (u32 period = 0; period < steps; period++) {
		if (period) {
			lap_us();
			need(!root->ops->update(root, trial->secret, period - 1, period));
			updates += lap_us();
		}
		for (; calls * steps < CALLS * (period + 1); calls++)
			time_signature(trial, period, 1.0 / CALLS);
	}
	costs->update = steps > 1 ? updates / (steps - 1) : 0;
	costs->offline = (costs->keygen + updates) / steps;
	if (periods > steps) {
		lap_us();
		need(!root->ops->update(root, trial->secret, steps - 1, periods - 1));
		costs->leap = lap_us();
		time_signature(trial, periods - 1, 0);
	}
}

/* @r1 is verifications per signature, and @r2 signatures per update. */
static double m1(const struct costs *costs, double r1)
{
	return costs->verify + costs->sign / r1;
}

static double m2(const struct costs *costs, double r2)
{
	return costs->sign + costs->offline / r2;
}

static double m3(const struct costs *costs, double r1, double r2)
{
	return costs->verify + m2(costs, r2) / r1;
}

static json_t *metrics(const struct costs *costs)
{
	json_t *grid = json_array();

	for (int r1 = 1; r1 <= 100; r1 *= 10)
		for (int r2 = 1; r2 <= 100; r2 *= 10)
			json_array_append_new(grid, json_pack("{s:i, s:i, s:f, s:f, s:f}",
							      "r1", r1, "r2", r2,
							      "m1_us", m1(costs, r1),
							      "m2_us", m2(costs, r2),
							      "m3_us", m3(costs, r1, r2)));
	return grid;
}

static json_t *report_row(const char *construction, const struct flowsig_fss_base *base,
			  u32 periods)
{
	const struct flowsig_fss_node *root;
	struct trial trial = {};
	struct costs *costs = &trial.costs;
	struct flowsig_error error;
	struct flowsig_fss fss;

	if (flowsig_fss_choose(&fss, construction, NULL, periods, &error))
		errx(2, "%s", error.text);
	need(!flowsig_fss_build(&trial.tree, fss.shape, fss.shape_len, base));
	root = trial.tree.root;
	trial.secret = flowsig_key_alloc(root->secret_len);
	need(trial.secret);
	time_life(&trial, periods);
	flowsig_key_free(trial.secret, root->secret_len);

	printf("%-10s %-13s %7u %9.2f %8.1f %7.0f %5.0f %6.0f %5zu %6zu %5.0f %6.0f %5.0f\n",
	       base->name, construction, periods, costs->keygen / 1000, costs->leap / 1000,
	       costs->update, costs->sign, costs->verify, root->signature_len, root->secret_len,
	       m1(costs, PRINTED_RATIO), m2(costs, PRINTED_RATIO),
	       m3(costs, PRINTED_RATIO, PRINTED_RATIO));
	return json_pack("{s:s, s:s, s:s, s:i, s:f, s:f, s:f, s:f, s:f, s:f, s:i, s:i, s:o}",
			 "base", base->name, "construction", construction,
			 "composition", flowsig_fss_text(&fss).s, "periods", periods,
			 "keygen_us", costs->keygen, "leap_us", costs->leap,
			 "update_us", costs->update, "offline_us", costs->offline,
			 "sign_us", costs->sign, "verify_us", costs->verify,
			 "signature_bytes", (int)root->signature_len,
			 "secret_bytes", (int)root->secret_len, "metrics", metrics(costs));
}

static void report_base(json_t *rows, const struct flowsig_fss_base *base, u32 periods)
{
	json_array_append_new(rows, report_row("base", base, 1));
	for (size_t i = 0; i < ARRAY_SIZE(constructions); i++)
		json_array_append_new(rows, report_row(constructions[i], base, periods));
}

void part_identities(json_t *report)
{
	json_t *rows = json_array(), *chosen;
	double ms, bytes;
	bool met = true;

	printf("\nIdentities. Slower bases get fewer periods. The metrics are at R1 = R2* = %d\n\n",
	       PRINTED_RATIO);
	printf("%-10s %-13s %7s %9s %8s %7s %5s %6s %5s %6s %5s %6s %5s\n", "base", "construction",
	       "periods", "keygen", "leap", "update", "sign", "verify", "sig", "secret", "M1",
	       "M2*", "M3*");
	printf("%42s %8s %7s %5s %6s %5s %6s %5s %6s %5s\n", "ms", "ms", "us", "us", "us", "bytes",
	       "bytes", "us", "us", "us");
	for (size_t i = 0; i < ARRAY_SIZE(constructions); i++)
		json_array_append_new(rows, report_row(constructions[i], &flowsig_fss_ed25519,
						       TEN_YEARS));
	json_array_append_new(rows, report_row("product", &flowsig_fss_ecdsa_p256, TEN_YEARS));
	report_base(rows, &flowsig_fss_ed25519, 255);
	report_base(rows, &flowsig_fss_ecdsa_p256, 255);
	report_base(rows, &dsa_2048, 255);
	report_base(rows, &flowsig_fss_rsa_2048, 7);
	report_base(rows, &flowsig_fss_rsa_3072, 2);

	chosen = json_array_get(rows, 0);
	ms = json_number_value(json_object_get(chosen, "keygen_us")) / 1000;
	bytes = json_number_value(json_object_get(chosen, "signature_bytes"));
	putchar('\n');
	met &= report_target("ms to make the default identity", ms, "under", KEYGEN_TARGET,
			     ms < KEYGEN_TARGET);
	met &= report_target("bytes in its signature", bytes, "at most", BYTES_TARGET,
			     bytes <= BYTES_TARGET);
	report_set(report, "identities", json_pack("{s:o, s:b}", "rows", rows, "targets_met", met));
}
