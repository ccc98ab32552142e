// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <stdio.h>

#include "base/text.h"
#include "proto/session/hors_params.h"

#define MAX_RATE	2000
/* With the time that its pieces take, a checkpoint then completes every 10 seconds. */
#define INTERVAL	(9 * NSEC_PER_SEC)

/* The round number nearest to 1 / (1.3 rate): bursts and jitter need epochs to spare. */
static u32 epoch_for(u32 rate)
{
	static const u32 steps[] = { 100, 125, 160, 200, 250, 315, 400, 500, 630, 800, 1000 };
	u64 ideal = NSEC_PER_SEC * 10 / 13 / rate, unit = 1;
	size_t i = 0;

	while (ideal >= 1000 * unit)
		unit *= 10;
	while (ideal * ideal > unit * unit * steps[i] * steps[i + 1] && i + 2 < ARRAY_SIZE(steps))
		i++;
	if (ideal * ideal > unit * unit * steps[i] * steps[i + 1])
		i++;
	return steps[i] * unit;
}

/* Two packets may come together at any rate, and more where epochs are short. */
static u8 burst_for(u32 epoch_ns)
{
	u8 burst = 2;

	for (u64 span = 2ULL * epoch_ns; span <= 8 * NSEC_PER_MSEC; span *= 2)
		burst++;
	return burst;
}

static u64 most_slack_us(u32 rate)
{
	u32 epoch_ns = epoch_for(rate);

	return (u64)(FLOWSIG_HORS_MAX_LANES - 1 - burst_for(epoch_ns)) * epoch_ns / NSEC_PER_USEC;
}

/* A prime count spreads periodic traffic over all the lanes. */
static u8 prime_from(unsigned int least)
{
	while (least % 2 == 0 ||
	       (least > 7 && (least % 3 == 0 || least % 5 == 0 || least % 7 == 0)))
		least++;
	return least;
}

u32 flowsig_hors_checkpoint_interval(const struct flowsig_hors_params *params)
{
	u32 reach = min_t(u32, flowsig_hors_history(params), FLOWSIG_HORS_MAX_WALK * params->lanes);
	u32 interval = INTERVAL / params->epoch_ns;

	/* A verifier's walks must span a checkpoint that it missed. */
	return reach < params->epochs ? min_t(u32, interval, reach * 5 / 12) : interval;
}

u32 flowsig_hors_checkpoint_count(const struct flowsig_hors_params *params)
{
	return (params->epochs - params->lanes) / flowsig_hors_checkpoint_interval(params) + 1;
}

u32 flowsig_hors_checkpoint_epoch(const struct flowsig_hors_params *params, u32 index)
{
	return params->lanes - 1 + index * flowsig_hors_checkpoint_interval(params);
}

/* The first holds only epochs that never sign. */
u64 flowsig_hors_checkpoint_time(const struct flowsig_hors_params *params, u32 index)
{
	u32 closed = flowsig_hors_checkpoint_epoch(params, index) + params->lanes;

	return index ? flowsig_hors_epoch_start(params, closed) + FLOWSIG_CHECKPOINT_LAG : 0;
}

static bool set_lifetime(struct flowsig_hors_params *params, u64 lifetime_us)
{
	u64 epochs = params->lanes + lifetime_us * NSEC_PER_USEC / params->epoch_ns + 1;

	if (epochs > FLOWSIG_HORS_MAX_EPOCHS)
		return false;
	params->epochs = epochs;
	/* The kernel holds the first, and the daemon the second. */
	return flowsig_hors_layout(params).signer_bytes <= FLOWSIG_MAX_STAGED &&
	       flowsig_hors_checkpoint_count(params) * flowsig_hors_checkpoint_len(params) <=
	       FLOWSIG_MAX_STAGED;
}

/* The lifetime asked for if it fits, or else the most whole minutes that do. */
static u64 fit(struct flowsig_hors_params *params, u32 rate, u64 slack_us, u64 lifetime_us)
{
	u64 minutes = lifetime_us / (60 * USEC_PER_SEC);

	*params = (struct flowsig_hors_params){ .epoch_ns = epoch_for(rate) };
	params->burst = burst_for(params->epoch_ns);
	params->lanes = prime_from(1 + params->burst +
				   DIV_ROUND_UP(slack_us * NSEC_PER_USEC, params->epoch_ns));
	if (set_lifetime(params, lifetime_us))
		return lifetime_us;
	while (minutes > 1 && !set_lifetime(params, minutes * 60 * USEC_PER_SEC))
		minutes--;
	return minutes * 60 * USEC_PER_SEC;
}

/* What else must change for @rate and @slack_us to be accepted. Usually nothing. */
static struct flowsig_text proviso(u32 rate, u64 slack_us, u64 lifetime_us)
{
	struct flowsig_hors_params params;
	u64 most = fit(&params, rate, slack_us, lifetime_us);
	struct flowsig_text text = {};

	if (most != lifetime_us)
		snprintf(text.s, sizeof(text.s), " with session_lifetime = %.20s",
			 flowsig_duration_text(most).s);
	return text;
}

static int refuse_slack(u32 rate, u64 slack_us, u64 lifetime_us, struct flowsig_error *error)
{
	struct flowsig_text slack = flowsig_duration_text(slack_us);
	u32 slower = min_t(u32, rate, MAX_RATE);
	u64 less = most_slack_us(slower);

	while (slower > 1 && most_slack_us(slower) < slack_us)
		slower--;
	if (rate > MAX_RATE)
		return flowsig_error_set(error, -EINVAL,
					 "rate %u is too high; with slack %s the most is rate = %u%s. %s",
					 rate, slack.s, slower,
					 proviso(slower, slack_us, lifetime_us).s,
					 "With 'scheme = tree', rate counts blocks, not packets");
	return flowsig_error_set(error, -EINVAL,
				 "rate %u with slack %s needs too large a key; the nearest are slack = %s%s, or rate = %u%s",
				 rate, slack.s, flowsig_duration_text(less).s,
				 proviso(rate, less, lifetime_us).s, slower,
				 proviso(slower, slack_us, lifetime_us).s);
}

int flowsig_hors_derive(struct flowsig_hors_params *params, u32 rate, u64 slack_us, u64 lifetime_us,
			struct flowsig_error *error)
{
	u64 most;

	if (rate > MAX_RATE || slack_us > most_slack_us(rate))
		return refuse_slack(rate, slack_us, lifetime_us, error);
	most = fit(params, rate, slack_us, lifetime_us);
	if (most == lifetime_us)
		return 0;
	return flowsig_error_set(error, -EINVAL,
				 "the chains for so long a session need too much memory; the most is session_lifetime = %s",
				 flowsig_duration_text(most).s);
}
