// SPDX-License-Identifier: GPL-2.0
/* The simulator's key, its runs and their statistics. */
#include <math.h>
#include <sodium.h>
#include <stdlib.h>

#include "plan/run.h"
#include "proto/session/effs_keygen.h"

#define STAND_IN_LEN	16
/* The two ends take turns of this many packets, so that reading the clock costs little. */
#define TURN		128

struct flowsig_simulator {
	struct flowsig_key *key;
	size_t key_len;
	struct flowsig_workspace work;
	struct flowsig_sim_run run;
	u8 noise[FLOWSIG_SIM_WINDOWS + FLOWSIG_MAX_PAYLOAD];
};

/* EMSS draws its distances, so a run repeats only if the core's randomness does. */
static u64 core_dice;

static void seeded_bytes(void *const out, const size_t len)
{
	for (size_t at = 0; at < len; at += sizeof(u64)) {
		u64 word = flowsig_sim_roll(&core_dice);

		memcpy((u8 *)out + at, &word, min_t(size_t, len - at, sizeof(word)));
	}
}

static u32 seeded_word(void)
{
	return flowsig_sim_roll(&core_dice);
}

static const char *seeded_name(void)
{
	return "seeded";
}

static randombytes_implementation seeded = {
	.implementation_name = seeded_name,
	.random = seeded_word,
	.buf = seeded_bytes,
};

struct flowsig_simulator *flowsig_simulator_new(const struct flowsig_setup *setup)
{
	struct flowsig_simulator *simulator = calloc(1, sizeof(*simulator));
	struct flowsig_key_source pair;
	const char *error;
	int err;

	if (!simulator)
		return NULL;
	core_dice = 0;
	randombytes_set_implementation(&seeded);
	flowsig_random(simulator->noise, sizeof(simulator->noise));
	err = flowsig_effs_keygen(&pair, setup->session_config.modulus,
				  setup->session_config.levels) ?:
	      flowsig_effs.import(&simulator->key, &pair, &error);
	simulator->key_len = pair.public_len;
	flowsig_key_source_free(&pair);
	if (!err)
		return simulator;
	flowsig_simulator_free(simulator);
	return NULL;
}

void flowsig_simulator_free(struct flowsig_simulator *simulator)
{
	randombytes_set_implementation(&randombytes_sysrandom_implementation);
	if (simulator && simulator->key)
		flowsig_effs.free(simulator->key);
	free(simulator);
}

struct flowsig_key *flowsig_simulator_key(const struct flowsig_simulator *simulator)
{
	return simulator->key;
}

static u64 delay_percentile(const struct flowsig_sim_run *run)
{
	u64 seen = 0;

	for (unsigned int bin = 0; bin < FLOWSIG_SIM_DELAY_BINS; bin++) {
		seen += run->delays[bin].count;
		if (100 * seen >= 99 * run->outcome.verified)
			return run->delays[bin].longest;
	}
	return 0;
}

static double share_error(const struct flowsig_sim_run *run)
{
	unsigned int count = 0;
	double sum = 0;

	for (unsigned int i = 0; i < FLOWSIG_SIM_GROUPS; i++) {
		double off = run->groups[i].verified - run->outcome.share * run->groups[i].arrived;

		sum += off * off;
		count += run->groups[i].arrived > 0;
	}
	return count > 1 ? sqrt(sum * count / (count - 1)) / run->outcome.arrived : 0;
}

static void take_means(struct flowsig_sim_run *run)
{
	struct flowsig_outcome *outcome = &run->outcome;

	outcome->share = (double)outcome->verified / (outcome->arrived ?: 1);
	outcome->share_error = share_error(run);
	/* A short run would show only the first few, which come closer together. */
	outcome->announcement_bytes =
		flowsig_announcement_share(run->key_len, run->setup->flow.announce_interval_us,
					   run->traffic->rate, run->traffic->ipv6);
	outcome->control_bytes = outcome->control_bytes / outcome->sent +
				 outcome->announcement_bytes;
	outcome->added_bytes = outcome->added_bytes / outcome->sent + outcome->control_bytes;
	outcome->sender_delay /= outcome->sent;
	outcome->receiver_delay /= outcome->verified ?: 1;
	outcome->delay = delay_percentile(run);
	outcome->delay_variation = outcome->delay - min_t(u64, outcome->delay, run->shortest_delay);
	outcome->sign_cpu /= outcome->sent;
	outcome->verify_cpu /= outcome->arrived ?: 1;
}

static void run_init(struct flowsig_simulator *simulator, const struct flowsig_setup *setup,
		     const struct flowsig_traffic *traffic, const struct flowsig_run_length *length)
{
	const struct flowsig_session_config *session_config = &setup->session_config;
	struct flowsig_sim_run *run = memset(&simulator->run, 0, sizeof(*run));
	static const u8 announcement[FLOWSIG_BODY_AT + 1];
	u64 in_period = 1 + (u64)traffic->rate * setup->flow.block_period_us / USEC_PER_SEC;

	run->setup = setup;
	run->traffic = traffic;
	run->session.params = (struct flowsig_session_params){
		.not_after = U64_MAX,
		.horizon = U64_MAX,
		.scheme = session_config->scheme->kind,
		.degree = session_config->degree,
		.pattern = session_config->pattern,
		.wide = session_config->wide,
	};
	run->session.serial = 1;
	flowsig_session_set_key(&run->session, simulator->key);
	flowsig_session_set_announcement(&run->session, announcement, sizeof(announcement));
	run->key_len = simulator->key_len;
	run->shortest_delay = U64_MAX;
	run->work = &simulator->work;
	run->noise = simulator->noise;
	/* A surplus is padded by the parity of its payload's length. */
	run->hashed_len = length->timed ? traffic->size : STAND_IN_LEN + traffic->size % 2;
	/* Long enough that one stretch's fate says little about the next's. */
	run->stretch = max_t(u64, 2 * min_t(u64, setup->flow.block_size, in_period),
			     4 * traffic->burst);
	core_dice = ~length->seed;
	INIT_LIST_HEAD(&run->wire);
	flowsig_sim_sender_init(run, length->seed);
	flowsig_sim_receiver_init(run);
}

static void count_signatures(struct flowsig_sim_run *run)
{
	const struct flowsig_session_config *session_config = &run->setup->session_config;
	u64 made = run->sender.counters[FLOWSIG_BLOCKS] - run->outcome.signatures;

	run->outcome.signatures += made;
	run->outcome.work += made * FLOWSIG_WORK_SIGNATURE * session_config->levels *
			     (session_config->modulus / 1024) * (session_config->modulus / 1024) /
			     4;
}

/* Returns whether the run is over. */
static bool send_turn(struct flowsig_sim_run *run, const struct flowsig_run_length *length)
{
	for (unsigned int i = 0; i < TURN; i++) {
		bool closed = flowsig_sim_send(run);

		count_signatures(run);
		run->outcome.work += run->hashed_len;
		if (run->err ||
		    (closed &&
		     (run->outcome.sent >= length->packets || run->outcome.work >= length->work))) {
			flowsig_sim_sender_finish(run);
			return true;
		}
	}
	return false;
}

/* The CPU time since @last. */
static u64 lap(const struct flowsig_run_length *length, u64 *last)
{
	u64 before = *last;

	if (length->timed)
		*last = flowsig_clock_ns(CLOCK_THREAD_CPUTIME_ID);
	return *last - before;
}

int flowsig_simulate(struct flowsig_outcome *outcome, struct flowsig_simulator *simulator,
		     const struct flowsig_setup *setup, const struct flowsig_traffic *traffic,
		     const struct flowsig_run_length *length)
{
	struct flowsig_sim_run *run = &simulator->run;
	u64 last = 0;
	bool over;

	run_init(simulator, setup, traffic, length);
	lap(length, &last);
	do {
		over = send_turn(run, length);
		run->outcome.sign_cpu += lap(length, &last);
		flowsig_sim_receive(run);
		run->outcome.verify_cpu += lap(length, &last);
	} while (!over);
	flowsig_sim_receiver_finish(run);
	take_means(run);
	*outcome = run->outcome;
	return run->err;
}
