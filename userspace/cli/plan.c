// SPDX-License-Identifier: GPL-2.0
/* flowsig plan */
#include <getopt.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "capture/file.h"
#include "capture/signer.h"
#include "cli/plan.h"

#define DEFAULT_DELAY_US	100000
#define DEFAULT_SHARE		99
#define MAX_RATE		10000000
#define MAX_LOSS		90
#define MAX_BURST		1000

#define USAGE "flowsig [-j] plan [OPTION...] (--size BYTES --rate PACKETS | CAPTURE...)"

static const char help[] =
	"Runs each scheme through simulated loss, and prints the config that meets the goals\n"
	"with the fewest added bytes. A capture gives what the options leave out.\n\n"
	"  --size BYTES      of the longest UDP payload\n"
	"  --rate PACKETS    a second\n"
	"  --mtu BYTES       (1500, or 1280 for IPv6)\n"
	"  --ipv6, --ipv4    (IPv4)\n"
	"  --loss PERCENT    of all packets, as in 5% (0%)\n"
	"  --burst PACKETS   lost in a row, on average (1: each is lost on its own)\n"
	"  --delay DURATION  goal: the most that is added to 99 packets in 100 (100ms)\n"
	"  --share PERCENT   goal: the least that is verified, of those that arrive (99%)\n\n"
	"These keys of a [sign] section apply to every scheme:\n"
	"  --modulus --levels --node-size --trailer --announce-interval --release\n"
	"With --scheme, only that config is tried, for longer, and it may also have:\n"
	"  --block-size --block-period --copies --oversize --degree --saida-m\n"
	"  --emss-hashes --emss-signed-hashes --augchain-a --augchain-p\n"
	"  --piggyback-classes --piggyback-burst --piggyback-bursts\n"
	"  --signature-packet --signature-pieces --signature-distance\n";

/* The config keys follow these. */
enum { SIZE, RATE, MTU, LOSS, BURST, DELAY, SHARE, IPV4, IPV6, HELP, OWN_COUNT };

static const char *const own_names[OWN_COUNT] = {
	"size", "rate", "mtu", "loss", "burst", "delay", "share", "ipv4", "ipv6", "help",
};

#define OPTION_COUNT (OWN_COUNT + FLOWSIG_SETUP_KEYS)

struct plan_job {
	char names[OPTION_COUNT][24];
	const char *given[OPTION_COUNT];
	const char *const *captures;
	size_t capture_count;
	bool exact;
	struct flowsig_advice advice;
	struct flowsig_error error;
};

static int words_read(struct plan_job *job, const struct flowsig_call *call)
{
	struct option options[OPTION_COUNT + 1] = {};
	int option;

	for (int i = 0; i < OPTION_COUNT; i++) {
		snprintf(job->names[i], sizeof(job->names[i]), "%s",
			 i < OWN_COUNT ? own_names[i] : flowsig_setup_keys[i - OWN_COUNT]);
		for (char *bar = job->names[i]; (bar = strchr(bar, '_'));)
			*bar = '-';
		options[i].name = job->names[i];
		options[i].has_arg = i < IPV4 || i > HELP;
		options[i].val = U8_MAX + i;
	}
	while ((option = getopt_long(call->argc, call->argv, "h", options, NULL)) != -1) {
		if (option == '?')
			return flowsig_error_set(&job->error, -EINVAL, "see 'flowsig plan --help'");
		job->given[option == 'h' ? HELP : option - U8_MAX] = optarg ?: "";
	}
	job->captures = (const char *const *)call->argv + optind;
	while (job->captures[job->capture_count])
		job->capture_count++;
	if (!job->given[HELP] && !job->capture_count && (!job->given[SIZE] || !job->given[RATE]))
		return flowsig_error_set(&job->error, -EINVAL, "usage: " USAGE);
	if (job->given[IPV4] && job->given[IPV6])
		return flowsig_error_set(&job->error, -EINVAL, "give --ipv4 or --ipv6, not both");
	return 0;
}

static int keys_read(struct plan_job *job)
{
	struct flowsig_setup *setup = &job->advice.question.setup;
	const char *const *given = job->given + OWN_COUNT;

	job->exact = given[FLOWSIG_SETUP_COMMON_KEYS];
	for (int i = 0; i < FLOWSIG_SETUP_KEYS; i++) {
		if (!given[i])
			continue;
		if (i >= FLOWSIG_SETUP_COMMON_KEYS && !job->exact)
			return flowsig_error_set(&job->error, -EINVAL, "--%s needs --scheme",
						 job->names[OWN_COUNT + i]);
		if (!flowsig_setup_set(setup, flowsig_setup_keys[i], "%s", given[i]))
			return flowsig_error_set(&job->error, -EINVAL,
						 "--%s: '%s' is empty or too long",
						 job->names[OWN_COUNT + i], given[i]);
	}
	return flowsig_setup_finish(setup, &job->error);
}

static int whole_read(struct plan_job *job, int option, unsigned int *value, u64 min, u64 max)
{
	u64 number;

	if (!job->given[option])
		return 0;
	if (flowsig_number_parse(&number, job->given[option], min, max, &job->error))
		return flowsig_error_wrap(&job->error, -EINVAL, "--%s", own_names[option]);
	*value = number;
	return 0;
}

/* The % is required, since 0.5 could mean either. */
static int real_read(struct plan_job *job, int option, double *value, int min, int max,
		     const char *unit)
{
	const char *text = job->given[option];
	double number;
	char *end;

	if (!text)
		return 0;
	number = strtod(text, &end);
	if (end == text || end != text + strspn(text, "0123456789.") ||
	    (strcmp(end, unit) && (*end || number)) || number < min || number > max)
		return flowsig_error_set(&job->error, -EINVAL,
					 "--%s: '%s' is not from %d%s to %d%s", own_names[option],
					 text, min, unit, max, unit);
	*value = *unit ? number / 100 : number;
	return 0;
}

static int capture_read(struct plan_job *job)
{
	struct flowsig_traffic *traffic = &job->advice.question.traffic;
	struct flowsig_survey *survey = &job->advice.survey;
	int err;

	flowsig_input_limit_memory();
	err = flowsig_survey_read(survey, job->captures, job->capture_count, &job->error);
	for (int kind = FLOWSIG_NOT_HIDDEN + 1; kind < FLOWSIG_HIDDEN_COUNT; kind++)
		if (survey->hidden[kind])
			flowsig_warn("%s: %" PRIu64 " packets, not looked inside",
				     flowsig_hidden_name(kind), survey->hidden[kind]);
	if (err)
		return err;
	if (!survey->rate && !job->given[RATE])
		return flowsig_error_set(&job->error, -EINVAL,
					 "%s: its busiest stream spans no time; give --rate",
					 *job->captures);
	if (survey->cut_short)
		flowsig_warn("measured only the first %d frames and %d streams",
			     FLOWSIG_SURVEY_MAX_FRAMES, FLOWSIG_SURVEY_MAX_STREAMS);
	traffic->size = min_t(size_t, survey->size, FLOWSIG_MAX_PAYLOAD);
	traffic->rate = fmin(fmax(round(survey->rate), 1), MAX_RATE);
	traffic->ipv6 = survey->ipv6;
	traffic->loss = fmin(survey->loss, MAX_LOSS / 100.0);
	traffic->burst = fmin(survey->burst, MAX_BURST);
	return 0;
}

static int question_read(struct plan_job *job)
{
	struct flowsig_question *question = &job->advice.question;
	struct flowsig_traffic *traffic = &question->traffic;
	u64 delay_us = DEFAULT_DELAY_US;
	int err;

	*traffic = (struct flowsig_traffic){ .burst = 1 };
	question->goals.share = DEFAULT_SHARE / 100.0;
	err = keys_read(job) ?: (job->capture_count ? capture_read(job) : 0) ?:
	      whole_read(job, SIZE, &traffic->size, 0, FLOWSIG_MAX_PAYLOAD) ?:
	      whole_read(job, RATE, &traffic->rate, 1, MAX_RATE) ?:
	      whole_read(job, MTU, &traffic->mtu, FLOWSIG_MIN_MTU, U16_MAX + 1) ?:
	      real_read(job, LOSS, &traffic->loss, 0, MAX_LOSS, "%") ?:
	      real_read(job, BURST, &traffic->burst, 1, MAX_BURST, "") ?:
	      real_read(job, SHARE, &question->goals.share, 0, 100, "%");
	if (err)
		return err;
	if (job->given[DELAY] &&
	    flowsig_duration_parse(&delay_us, job->given[DELAY], 0, 60 * USEC_PER_SEC, &job->error))
		return flowsig_error_wrap(&job->error, -EINVAL, "--delay");
	question->goals.delay = delay_us * NSEC_PER_USEC;
	traffic->ipv6 = job->given[IPV6] || (traffic->ipv6 && !job->given[IPV4]);
	if (!traffic->mtu)
		traffic->mtu = traffic->ipv6 ? FLOWSIG_DEFAULT_IPV6_MTU : FLOWSIG_DEFAULT_IPV4_MTU;
	if (flowsig_traffic_chain(traffic).p > 1 + 1e-9)
		return flowsig_error_set(&job->error, -EINVAL,
					 "a loss of %g%% cannot come in bursts of %g; give a --burst of 1 or at least %.3g",
					 100 * traffic->loss, traffic->burst,
					 traffic->loss / (1 - traffic->loss));
	return 0;
}

static int forecast_all(struct flowsig_advice *advice, bool exact)
{
	bool immediate = advice->question.setup.flow.release == FLOWSIG_RELEASE_IMMEDIATE;
	int err = 0;

	if (exact)
		return flowsig_forecast_exact(&advice->forecasts[advice->count++],
					      &advice->question);
	for (unsigned int kind = 0; !err && kind < FLOWSIG_MAX_FORECASTS; kind++)
		if (flowsig_scheme_by_kind(kind) && (!immediate || kind == FLOWSIG_KIND_MANIFEST))
			err = flowsig_forecast_best(&advice->forecasts[advice->count++],
						    &advice->question,
						    flowsig_scheme_by_kind(kind));
	return err;
}

static int answer(struct plan_job *job)
{
	struct flowsig_advice *advice = &job->advice;
	int err;

	advice->question.simulator = flowsig_simulator_new(&advice->question.setup);
	err = advice->question.simulator ? forecast_all(advice, job->exact) : -ENOMEM;
	flowsig_simulator_free(advice->question.simulator);
	if (err)
		return flowsig_error_set(&job->error, err, "cannot simulate: %s", strerror(-err));
	advice->best = advice->forecasts;
	for (size_t i = 1; i < advice->count; i++)
		if (flowsig_forecast_beats(&advice->forecasts[i], advice->best))
			advice->best = &advice->forecasts[i];
	return 0;
}

int flowsig_cli_plan(const struct flowsig_call *call)
{
	struct plan_job job = {};
	int err = words_read(&job, call);

	if (!err && job.given[HELP]) {
		printf("Usage: %s\n\n%s", USAGE, help);
		return 0;
	}
	if (err || question_read(&job) || answer(&job))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", job.error.text);
	if (call->json)
		return flowsig_json_print(flowsig_advice_json(&job.advice));
	flowsig_advice_print(&job.advice);
	return 0;
}
