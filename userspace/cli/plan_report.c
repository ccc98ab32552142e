// SPDX-License-Identifier: GPL-2.0
/* The planner's answer, for people and for programs. */
#include <inttypes.h>
#include <math.h>

#include "cli/plan.h"

/* What Linux gives a socket, and about what it charges for a packet beside the payload. */
#define DEFAULT_SOCKET_BUFFER	212992
#define PACKET_OVERHEAD		1280

/* By bit of enum flowsig_miss. */
static const char *const miss_names[] = { "share", "delay", "cpu", "mtu" };

static struct flowsig_text group_text(const struct flowsig_survey *survey)
{
	struct flowsig_prefix group = { .len = 128 };

	memcpy(group.addr, survey->ends.group, sizeof(group.addr));
	return flowsig_prefix_text(&group);
}

static void print_question(const struct flowsig_advice *advice)
{
	const struct flowsig_traffic *traffic = &advice->question.traffic;
	const struct flowsig_goals *goals = &advice->question.goals;
	const struct flowsig_survey *survey = &advice->survey;

	if (survey->packets) {
		printf("Capture: %" PRIu64 " packets to %s port %u. ", survey->packets,
		       group_text(survey).s, get_unaligned_be16(survey->ends.port));
		if (survey->numbering)
			printf("Their %s sequence numbers show %.3g%% loss.\n",
			       strcmp(survey->numbering, "rtp") ? "flowsig" : "RTP",
			       100 * survey->loss);
		else
			puts("Loss cannot be measured: they have no RTP or flowsig sequence numbers.");
	}
	printf("Stream:  %u bytes, %u packets a second, IPv%d, MTU %u, ", traffic->size,
	       traffic->rate, traffic->ipv6 ? 6 : 4, traffic->mtu);
	if (!traffic->loss)
		puts("no loss");
	else if (traffic->burst > 1)
		printf("%.3g%% loss in bursts of %.4g\n", 100 * traffic->loss, traffic->burst);
	else
		printf("%.3g%% independent loss\n", 100 * traffic->loss);
	printf("Goals:   %g%% verified, delay within %s\n\n", 100 * goals->share,
	       flowsig_duration_text(goals->delay / NSEC_PER_USEC).s);
}

static void print_forecast(const struct flowsig_forecast *forecast)
{
	const struct flowsig_outcome *outcome = &forecast->outcome;
	const char *gap = "  ";

	printf("%-9s %5u %6.1f %7.1f %8.1f %7.1f %9.1f %7.2f%% %6.2f %6.2f",
	       forecast->setup.session_config.scheme->name,
	       forecast->setup.flow.block_size, outcome->added_bytes, outcome->sender_delay / 1e6,
	       outcome->receiver_delay / 1e6, outcome->delay / 1e6,
	       outcome->delay_variation / 1e6, floor(1e4 * outcome->share) / 100,
	       outcome->sign_cpu / 1e3, outcome->verify_cpu / 1e3);
	for (int bit = ARRAY_SIZE(miss_names) - 1; bit >= 0; bit--) {
		if (forecast->misses & BIT(bit)) {
			printf("%s%s", gap, miss_names[bit]);
			gap = ", ";
		}
	}
	putchar('\n');
}

static void print_notes(const struct flowsig_advice *advice)
{
	bool falls_back = false, fragments = false;
	unsigned int misses = 0;

	for (size_t i = 0; i < advice->count; i++) {
		falls_back |= advice->forecasts[i].outcome.falls_back;
		fragments |= advice->forecasts[i].outcome.fragments;
		misses |= advice->forecasts[i].misses;
	}
	puts("\nBytes and CPU are for each packet. Bytes include every control packet.\n"
	     "Variation is how far the 99% delay is above the shortest.");
	if (falls_back)
		puts("mtu: packets would fragment, so they fall back to manifests, which the row shows.");
	if (fragments)
		puts("mtu: packets or control packets travel in fragments.");
	if (misses & FLOWSIG_MISS_CPU)
		printf("cpu: more than %d signatures a second.\n", FLOWSIG_PLAN_MAX_SIGNATURES);
}

/* The scheme comes first, and the keys that suit any scheme last. */
static size_t key_in_turn(size_t turn)
{
	return (turn + FLOWSIG_SETUP_COMMON_KEYS) % FLOWSIG_SETUP_KEYS;
}

static void warn_of_bursts(const struct flowsig_advice *advice)
{
	const struct flowsig_setup *best = &advice->best->setup;
	const struct flowsig_session session = {
		.scheme = best->session_config.scheme, .pattern = best->session_config.pattern,
	};
	size_t burst = flowsig_session_hold(&session, best->flow.block_size);
	size_t bytes = burst * (advice->question.traffic.size + PACKET_OVERHEAD);

	if (best->flow.release == FLOWSIG_RELEASE_BURST && bytes > DEFAULT_SOCKET_BUFFER)
		printf("# %zu packets leave at once. Receivers need a socket buffer of %zu KiB.\n",
		       burst, DIV_ROUND_UP(bytes, 1024));
}

void flowsig_advice_print(const struct flowsig_advice *advice)
{
	const struct flowsig_setup *best = &advice->best->setup;

	print_question(advice);
	puts("                 added             delay, ms                         CPU, us\n"
	     "scheme    block  bytes  sender receiver     99% variation verified   sign verify  misses");
	for (size_t i = 0; i < advice->count; i++)
		print_forecast(&advice->forecasts[i]);
	print_notes(advice);

	if (advice->count == 1)
		printf("\n# This %s the goals.\n", advice->best->misses ? "misses" : "meets");
	else if (advice->best->misses)
		printf("\n# Nothing meets the goals. The nearest is %s:\n",
		       best->session_config.scheme->name);
	else
		puts("\n# This meets the goals with the fewest bytes. For the [sign] section:");
	for (size_t i = 0; i < FLOWSIG_SETUP_KEYS; i++)
		if (*best->values[key_in_turn(i)])
			printf("%s = %s\n", flowsig_setup_keys[key_in_turn(i)],
			       best->values[key_in_turn(i)]);
	warn_of_bursts(advice);
}

/* Each returns NULL if an allocation has failed, here or in what it is given. */

static json_t *config_json(const struct flowsig_setup *setup)
{
	json_t *object = json_object();

	for (size_t i = 0; i < FLOWSIG_SETUP_KEYS; i++) {
		const char *key = flowsig_setup_keys[key_in_turn(i)];
		const char *value = setup->values[key_in_turn(i)];

		if (*value && json_object_set_new(object, key, json_string(value))) {
			json_decref(object);
			return NULL;
		}
	}
	return object;
}

static json_t *forecast_json(const struct flowsig_forecast *forecast)
{
	const struct flowsig_outcome *outcome = &forecast->outcome;
	json_t *misses = json_array();

	for (int bit = ARRAY_SIZE(miss_names) - 1; bit >= 0; bit--)
		if (forecast->misses & BIT(bit))
			misses = flowsig_json_append(misses, json_string(miss_names[bit]));
	return json_pack("{s:s, s:o, s:o, s:b, s:b, s:f, s:f, s:f, s:I, s:f, s:f, s:I, s:f, s:f, s:f, s:f, s:f, s:f, s:f}",
			 "scheme", forecast->setup.session_config.scheme->name,
			 "config", config_json(&forecast->setup),
			 "misses", misses,
			 "falls_back", outcome->falls_back,
			 "fragments", outcome->fragments,
			 "added_bytes", outcome->added_bytes,
			 "control_bytes", outcome->control_bytes,
			 "announcement_bytes", outcome->announcement_bytes,
			 "longest_trailer", (json_int_t)outcome->longest_trailer,
			 "share", outcome->share,
			 "share_error", outcome->share_error,
			 "packets", (json_int_t)outcome->sent,
			 "sender_delay_ms", outcome->sender_delay / 1e6,
			 "receiver_delay_ms", outcome->receiver_delay / 1e6,
			 "delay_ms", outcome->delay / 1e6,
			 "longest_delay_ms", outcome->longest_delay / 1e6,
			 "delay_variation_ms", outcome->delay_variation / 1e6,
			 "sign_us", outcome->sign_cpu / 1e3,
			 "verify_us", outcome->verify_cpu / 1e3);
}

static json_t *survey_json(const struct flowsig_survey *survey)
{
	if (!survey->packets)
		return json_null();
	return json_pack("{s:s, s:i, s:I, s:s?}", "group", group_text(survey).s,
			 "port", get_unaligned_be16(survey->ends.port),
			 "packets", (json_int_t)survey->packets, "numbering", survey->numbering);
}

json_t *flowsig_advice_json(const struct flowsig_advice *advice)
{
	const struct flowsig_traffic *traffic = &advice->question.traffic;
	const struct flowsig_goals *goals = &advice->question.goals;
	struct flowsig_chain chain = flowsig_traffic_chain(traffic);
	json_t *schemes = json_array();

	for (size_t i = 0; i < advice->count; i++)
		schemes = flowsig_json_append(schemes, forecast_json(&advice->forecasts[i]));
	return json_pack("{s:o, s:{s:i, s:i, s:i, s:b, s:f, s:f, s:f, s:f}, s:{s:f, s:f}, s:o, s:o}",
			 "capture", survey_json(&advice->survey),
			 "stream", "size", traffic->size, "rate", traffic->rate,
			 "mtu", traffic->mtu, "ipv6", traffic->ipv6,
			 "loss", traffic->loss, "burst", traffic->burst,
			 "p", chain.p, "r", chain.r,
			 "goals", "share", goals->share, "delay_ms", goals->delay / 1e6,
			 "schemes", schemes, "best", forecast_json(advice->best));
}
