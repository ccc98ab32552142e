// SPDX-License-Identifier: GPL-2.0
/*
 * The experiment of Cucinotta, Cecchetti and Ferraro, "Adopting redundancy techniques
 * for multicast stream authentication", in the planner's simulator. plot.py draws it.
 */
#include <jansson.h>
#include <sodium.h>

#include "plan/simulator.h"

#define GROUP		128
#define BURST		8
#define GRID_GROUPS	0	/* as many as the loss calls for */
#define GROUPS_A_POINT	7	/* of loss, in percent */
#define FRONT_GROUPS	800	/* for those that looked best, with another seed */
#define NEAR		0.001
#define TIMED_GROUPS	32
#define SEAL_BLOCK	32	/* where only the seal's fate matters */
#define SEALS		1500

#define EACH(value, ...)							\
	for (const unsigned int *at_ = (const unsigned int[]){ __VA_ARGS__, 0 };	\
	     ((value) = *at_); at_++)

/* The paper gives no rate. At this one every group fills, and the period paces nothing. */
static const struct flowsig_traffic setting = { .size = 1000, .rate = 1000, .mtu = 1500 };
static const unsigned int losses[] = { 5, 10, 20 };

static struct flowsig_simulator *simulator;
static struct flowsig_setup setup;
static json_t *results;

static void set(const char *key, unsigned int value)
{
	flowsig_setup_set(&setup, key, "%u", value);
}

static void begin(const char *scheme)
{
	setup = (struct flowsig_setup){};
	flowsig_setup_set(&setup, "scheme", "%s", scheme);
	flowsig_setup_set(&setup, "block_period", "1s");
	/* The paper has no MTU either, so its points must not turn into manifests. */
	flowsig_setup_set(&setup, "oversize", "fragment");
	/* Its senders let a group go as soon as it is signed. */
	flowsig_setup_set(&setup, "release", "burst");
	set("block_size", GROUP);
}

static void set_seal(unsigned int pieces, unsigned int copies, unsigned int distance)
{
	flowsig_setup_set(&setup, "signature_packet", pieces > 1 ? "erasure" : "repeat");
	if (pieces > 1)
		set("signature_pieces", pieces);
	set("copies", copies);
	set("signature_distance", distance);
}

static json_t *config_json(void)
{
	json_t *config = json_object();

	for (size_t i = 0; i < FLOWSIG_SETUP_KEYS; i++)
		if (*setup.values[i])
			json_object_set_new(config, flowsig_setup_keys[i],
					    json_string(setup.values[i]));
	return config;
}

static void record(const char *part, json_t *point)
{
	if (json_array_append_new(json_object_get(results, part), point))
		exit(flowsig_fail(1, "out of memory"));
}

static bool is_accepted(void)
{
	struct flowsig_error error;

	if (!flowsig_setup_finish(&setup, &error))
		return true;
	record("refused", json_pack("{s:o, s:s}", "config", config_json(), "why", error.text));
	return false;
}

static struct flowsig_outcome simulate(const struct flowsig_traffic *traffic, u64 blocks,
				       bool timed)
{
	struct flowsig_run_length length = {
		.packets = blocks * setup.flow.block_size,
		.work = U64_MAX,
		.seed = blocks,
		.timed = timed,
	};
	struct flowsig_outcome outcome;
	int err = flowsig_simulate(&outcome, simulator, &setup, traffic, &length);

	if (err)
		exit(flowsig_fail(1, "a run failed: %s", strerror(-err)));
	return outcome;
}

static void measure_at(const char *part, unsigned int percent, unsigned int burst, u64 blocks)
{
	struct flowsig_traffic traffic = setting;
	struct flowsig_outcome got, timed = {};

	traffic.loss = percent / 100.0;
	traffic.burst = burst;
	got = simulate(&traffic, blocks, false);
	if (!strcmp(part, "front"))
		timed = simulate(&traffic, TIMED_GROUPS, true);
	record(part, json_pack("{s:o, s:i, s:i, s:f, s:f, s:f, s:f, s:f, s:b, s:f, s:f, s:f}",
			       "config", config_json(), "loss", percent, "burst", burst,
			       "share", got.share, "share_error", got.share_error,
			       "added_bytes", got.added_bytes,
			       "seal_bytes", (got.control_bytes - got.announcement_bytes) *
					     setup.flow.block_size,
			       "seals_delivered", (double)got.messages_verified / got.signatures,
			       "fragments", got.fragments, "delay_ms", got.delay / 1e6,
			       "encode_us", timed.sign_cpu * GROUP / 1e3,
			       "decode_us", timed.verify_cpu * GROUP / 1e3));
}

static void measure(const char *part, unsigned int burst, u64 blocks)
{
	if (!is_accepted())
		return;
	for (size_t i = 0; i < ARRAY_SIZE(losses); i++)
		measure_at(part, losses[i], burst, blocks ?: GROUPS_A_POINT * losses[i]);
}

/* The paper's 0 to 4 repetitions, at two mean bursts apart. */
static void measure_repeated(void)
{
	unsigned int copies;

	EACH(copies, 1, 2, 3, 4, 5) {
		set_seal(1, copies, 2 * BURST);
		measure("grid", BURST, GRID_GROUPS);
	}
}

static void run_grid(void)
{
	unsigned int x, y, z;

	begin("tree");
	measure("grid", BURST, GRID_GROUPS);
	begin("manifest");
	EACH(x, 1, 2, 3, 4, 5) {
		set("copies", x);
		measure("grid", BURST, GRID_GROUPS);
	}
	begin("saida");
	EACH(x, 32, 40, 64, 70, 80, 90, 100) {
		set("saida_m", x);
		measure("grid", BURST, GRID_GROUPS);
	}
	begin("emss");
	EACH(x, 30, 55, 70, 90) {
		EACH(y, 2, 4, 6) {
			set("emss_signed_hashes", x);
			set("emss_hashes", y);
			measure_repeated();
		}
	}
	begin("augchain");
	EACH(x, 4, 8, 16) {
		EACH(y, 2, 4, 6) {
			set("augchain_p", x);
			set("augchain_a", y);
			measure_repeated();
		}
	}
	/* The paper does not say how often these were repeated. */
	begin("piggyback");
	set_seal(1, 3, 2 * BURST);
	EACH(x, 8, 12, 15, 16) {
		EACH(y, 2, 4, 6, 8, 12, 15) {
			EACH(z, 1, 2, 4, 6, 8) {
				set("piggyback_burst", x);
				set("piggyback_classes", y);
				set("piggyback_bursts", z);
				measure("grid", BURST, GRID_GROUPS);
			}
		}
	}
}

/* The grid has a point for each loss rate in a row. This is their mean, from the one at @first. */
static double mean_of(size_t first, const char *name)
{
	const json_t *grid = json_object_get(results, "grid");
	double sum = 0;

	for (size_t i = first; i < first + ARRAY_SIZE(losses); i++)
		sum += json_number_value(json_object_get(json_array_get(grid, i), name));
	return sum / ARRAY_SIZE(losses);
}

static json_t *config_at(size_t index)
{
	return json_object_get(json_array_get(json_object_get(results, "grid"), index), "config");
}

/* Whether its scheme has a config with no more bytes and a greater share, or fewer and near it. */
static bool is_beaten(size_t one, size_t count)
{
	for (size_t other = 0; other < count; other += ARRAY_SIZE(losses)) {
		double saved = mean_of(one, "added_bytes") - mean_of(other, "added_bytes");

		if (json_equal(json_object_get(config_at(other), "scheme"),
			       json_object_get(config_at(one), "scheme")) &&
		    saved >= 0 &&
		    mean_of(other, "share") + (saved ? NEAR : 0) > mean_of(one, "share"))
			return true;
	}
	return false;
}

/* The best of many short runs owe something to luck, so they are run afresh. */
static void run_front(void)
{
	size_t count = json_array_size(json_object_get(results, "grid"));

	for (size_t i = 0; i < count; i += ARRAY_SIZE(losses)) {
		if (mean_of(i, "share") < 0.9 || is_beaten(i, count))
			continue;
		setup = (struct flowsig_setup){};
		for (size_t j = 0; j < FLOWSIG_SETUP_KEYS; j++) {
			const char *key = flowsig_setup_keys[j];
			const json_t *value = json_object_get(config_at(i), key);

			if (value)
				flowsig_setup_set(&setup, key, "%s", json_string_value(value));
		}
		measure("front", BURST, FRONT_GROUPS);
	}
}

/* The paper's figures 1 and 2, under the independent loss that its formulas assume. */
static void run_formulas(void)
{
	unsigned int pieces, copies;

	EACH(pieces, 1, 2, 4) {
		EACH(copies, 1, 2, 3, 4) {
			begin("emss");
			set("emss_hashes", 1);
			set("emss_signed_hashes", SEAL_BLOCK);
			set("block_size", SEAL_BLOCK);
			set_seal(pieces, copies, 1);
			measure("formulas", 1, 2 * SEALS);
		}
	}
}

/* The same question in the paper's own bursts, from which the defaults come. */
static void run_seals(void)
{
	unsigned int pieces, copies, distance;

	EACH(pieces, 1, 2, 4) {
		EACH(copies, 2, 3, 4) {
			EACH(distance, 8, 16, 32) {
				begin("emss");
				set("emss_hashes", 1);
				set("emss_signed_hashes", SEAL_BLOCK);
				set_seal(pieces, copies, distance);
				if (is_accepted())
					measure_at("seals", 20, BURST, SEALS);
			}
		}
	}
}

static void run_defaults(void)
{
	static const char *const schemes[] = {
		"tree", "manifest", "saida", "emss", "augchain", "piggyback",
	};

	for (size_t i = 0; i < ARRAY_SIZE(schemes); i++) {
		begin(schemes[i]);
		measure("defaults", BURST, FRONT_GROUPS);
	}
}

int main(int argc, char **argv)
{
	if (argc != 2)
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "usage: experiment OUT.json");
	results = json_pack("{s:[], s:[], s:[], s:[], s:[], s:[]}", "grid", "front", "formulas",
			    "seals", "defaults", "refused");
	begin("tree");
	if (results && sodium_init() >= 0 && is_accepted())
		simulator = flowsig_simulator_new(&setup);
	if (!simulator)
		return flowsig_fail(1, "cannot start the simulator");

	run_grid();
	run_front();
	run_formulas();
	run_seals();
	run_defaults();
	flowsig_simulator_free(simulator);
	if (json_dump_file(results, argv[1], JSON_REAL_PRECISION(6)))
		return flowsig_fail(1, "cannot write %s: %m", argv[1]);
	json_decref(results);
	return 0;
}
