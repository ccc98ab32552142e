// SPDX-License-Identifier: GPL-2.0
/* flowsig metrics: the state in Prometheus's text format. */
#include <getopt.h>
#include <inttypes.h>
#include <unistd.h>

#include "cli/health.h"
#include "config/config.h"

#define USAGE "usage: flowsig metrics [-c FILE]"

/* "lost" falls when a gap is filled, which Prometheus would take for a counter's restart. */
#define COUNTER_ROW(id, name, directions, help) \
	[FLOWSIG_##id] = { name, help, FLOWSIG_##id == FLOWSIG_LOST, directions },
#define NET_COUNTER_ROW(id, name, gauge, help) \
	[FLOWSIG_NET_##id] = { name, help, gauge, 0 },

struct metric {
	const char *name;
	const char *help;
	bool gauge;
	unsigned int directions;	/* of the flows that have it */
};

static const struct metric flow_metrics[] = { FLOWSIG_COUNTERS(COUNTER_ROW) };
static const struct metric net_metrics[] = { FLOWSIG_NET_COUNTERS(NET_COUNTER_ROW) };

static bool applies(enum flowsig_counter counter, const struct flowsig_flow *flow)
{
	return flow_metrics[counter].directions &
	       (flow->direction == FLOWSIG_SIGN ? FLOWSIG_ON_SIGN : FLOWSIG_ON_VERIFY);
}

/* Prints the heading, and returns the name that the samples take. */
static struct flowsig_text begin(const struct metric *metric)
{
	struct flowsig_text name;

	snprintf(name.s, sizeof(name.s), "flowsig_%s%s", metric->name,
		 metric->gauge ? "" : "_total");
	printf("# HELP %s %s\n# TYPE %s %s\n", name.s, metric->help, name.s,
	       metric->gauge ? "gauge" : "counter");
	return name;
}

/* The caller adds any labels of its own, the closing brace and the value. */
static void open_sample(const struct flowsig_text *name, const struct flowsig_flow *flow)
{
	printf("%s{flow=\"%s\",direction=\"%s\"", name->s, flowsig_name_text(flow->name).s,
	       flowsig_direction_name(flow->direction));
}

static void print_packets(const struct flowsig_flows *flows)
{
	static const struct metric metric = {
		"packets", "data packets, by what became of them", false, FLOWSIG_ON_BOTH
	};
	struct flowsig_text name = begin(&metric);

	for (size_t i = 0; i < flows->count; i++) {
		for (int counter = 0; counter < FLOWSIG_COUNTER_COUNT; counter++) {
			if (!flowsig_counter_is_outcome(counter) ||
			    !applies(counter, &flows->at[i]))
				continue;
			open_sample(&name, &flows->at[i]);
			printf(",outcome=\"%s\"} %" PRIu64 "\n", flow_metrics[counter].name,
			       flows->at[i].counters[counter]);
		}
	}
}

static void print_counters(const struct flowsig_state *state)
{
	for (int counter = 0; counter < FLOWSIG_COUNTER_COUNT; counter++) {
		struct flowsig_text name;

		if (flowsig_counter_is_outcome(counter))
			continue;
		name = begin(&flow_metrics[counter]);
		for (size_t i = 0; i < state->flows.count; i++) {
			if (!applies(counter, &state->flows.at[i]))
				continue;
			open_sample(&name, &state->flows.at[i]);
			printf("} %" PRIu64 "\n", state->flows.at[i].counters[counter]);
		}
	}
	for (int counter = 0; counter < FLOWSIG_NET_COUNTER_COUNT; counter++)
		printf("%s %" PRIu64 "\n", begin(&net_metrics[counter]).s,
		       state->info.counters[counter]);
}

static void print_costs(const struct flowsig_flows *flows)
{
	static const struct metric bytes = {
		"added_bytes", "in trailers, and in control packets sent", false, FLOWSIG_ON_BOTH
	};
	static const struct metric delay = {
		"delay_seconds", "for which signed or verified packets were held", false, FLOWSIG_ON_BOTH
	};
	struct flowsig_text name = begin(&bytes);

	for (size_t i = 0; i < flows->count; i++) {
		open_sample(&name, &flows->at[i]);
		printf("} %" PRIu64 "\n", flows->at[i].added_bytes);
	}
	name = begin(&delay);
	for (size_t i = 0; i < flows->count; i++) {
		open_sample(&name, &flows->at[i]);
		printf("} %.6f\n", flows->at[i].delay_us / 1e6);
	}
}

static u64 seconds_left(u64 now, u64 end)
{
	return end > now ? (end - now) / NSEC_PER_SEC : 0;
}

static void print_sessions(const struct flowsig_state *state)
{
	static const struct metric metric = {
		"session_remaining_seconds", "time until a session ends", true, FLOWSIG_ON_BOTH
	};
	struct flowsig_text name = begin(&metric);

	for (size_t i = 0; i < state->flows.count; i++) {
		for (size_t j = 0; j < state->sessions.count; j++) {
			const struct flowsig_module_session *session = &state->sessions.at[j];
			const struct flowsig_session_params *params = &session->params;

			if (!flowsig_flow_uses(state, &state->flows.at[i], session))
				continue;
			open_sample(&name, &state->flows.at[i]);
			printf(",identity=\"%s\",session=\"%s\"} %" PRIu64 "\n",
			       flowsig_fingerprint_text(params->identity).s,
			       flowsig_hex_text(params->hash, FLOWSIG_SESSION_ID_LEN).s,
			       flowsig_session_is_early(state, session) ?
				       0 :
				       seconds_left(flowsig_session_now(state, session),
						    params->not_after));
		}
	}
}

static void print_aheads(const struct flowsig_state *state)
{
	static const struct metric metric = {
		"identity_ahead_seconds", "time until a key that is ahead of the clock signs again", true,
		FLOWSIG_ON_SIGN
	};
	struct flowsig_text name = begin(&metric);

	for (size_t i = 0; i < state->flows.count; i++) {
		const struct flowsig_flow *flow = &state->flows.at[i];
		u64 ahead = flowsig_flow_ahead(state, flow);

		if (flow->direction != FLOWSIG_SIGN)
			continue;
		open_sample(&name, flow);
		printf("} %" PRIu64 "\n", (u64)DIV_ROUND_UP(ahead, NSEC_PER_SEC));
	}
}

static void print_health(const struct flowsig_watch *watch)
{
	static const struct metric problems = { "problems", "lines of 'flowsig health', by cause",
						true, 0 };
	static const struct metric mode = { "mode", "1 for the mode that a flow is in", true,
					    FLOWSIG_ON_VERIFY };
	const struct flowsig_health *health = flowsig_health_examine(watch);
	const struct flowsig_flows *flows = &watch->now.flows;
	struct flowsig_text name = begin(&problems);

	for (int cause = 0; cause < FLOWSIG_CAUSE_COUNT; cause++)
		printf("%s{cause=\"%s\"} %zu\n", name.s, flowsig_cause_name(cause),
		       health->counts[cause]);
	printf("%s{cause=\"cannot_tell\"} %d\n", name.s, !!*health->doubt.text);
	name = begin(&mode);
	for (size_t i = 0; i < flows->count; i++) {
		for (int value = FLOWSIG_ENFORCE;
		     flows->at[i].direction == FLOWSIG_VERIFY && value <= FLOWSIG_MONITOR;
		     value++) {
			open_sample(&name, &flows->at[i]);
			printf(",mode=\"%s\"} %d\n", flowsig_mode_name(value),
			       (int)flows->at[i].mode == value);
		}
	}
}

/* Only those that have passed, since anyone can make up others. */
static void print_streams(const struct flowsig_state *state)
{
	static const struct metric metric = {
		"stream_packets", "data packets of one stream, by what became of them", false, FLOWSIG_ON_BOTH
	};
	struct flowsig_text name = begin(&metric);

	for (size_t i = 0; i < state->streams.count; i++) {
		const struct flowsig_module_stream *stream = &state->streams.at[i];
		const struct flowsig_flow *flow = flowsig_flows_find(&state->flows, stream->flow,
								     stream->direction);

		for (int counter = 0; flow && counter < FLOWSIG_COUNTER_COUNT; counter++) {
			if (!stream->counters[counter] || !(stream->counters[FLOWSIG_SIGNED] ||
							    stream->counters[FLOWSIG_VERIFIED]))
				continue;
			open_sample(&name, flow);
			printf(",source=\"%s\",group=\"%s\",port=\"%u\",interface=\"%s\",outcome=\"%s\"} %" PRIu64
			       "\n",
			       flowsig_address_text(stream->info.source).s,
			       flowsig_address_text(stream->info.group).s, stream->info.port,
			       flowsig_ifindex_text(stream->info.ifindex).s,
			       flow_metrics[counter].name, stream->counters[counter]);
		}
	}
}

/* Those of this @kind that the daemon has loaded. Their names need no escaping. */
static void print_ends(const struct flowsig_state *state, const struct flowsig_text *name,
		       const struct flowsig_flow *flow, const char *wanted)
{
	json_t *ends = json_object_get(flowsig_state_flow_status(state, flow), "ends"), *entry;
	const char *kind, *label, *id;
	json_int_t end;
	size_t i;

	json_array_foreach(ends, i, entry) {
		if (json_unpack(entry, "{s:s, s:s, s:s, s:I}", "kind", &kind, "name", &label,
				"authority", &id, "end", &end) ||
		    strcmp(kind, wanted))
			continue;
		open_sample(name, flow);
		if (strcmp(kind, "list"))
			printf(",name=\"%s\"", label);
		printf(",authority=\"%s\"} %" PRIu64 "\n", id,
		       seconds_left(state->info.wall_time, end));
	}
}

static void print_credentials(const struct flowsig_state *state)
{
	static const struct metric certificates = {
		"certificate_remaining_seconds", "time until a sender's certificate ends", true, FLOWSIG_ON_BOTH
	};
	static const struct metric lists = {
		"revocations_remaining_seconds", "time until a revocation list is due to be replaced", true,
		FLOWSIG_ON_BOTH
	};
	struct flowsig_text name = begin(&certificates);

	for (size_t i = 0; i < state->flows.count; i++) {
		const struct flowsig_flow *flow = &state->flows.at[i];

		print_ends(state, &name, flow, "certificate");
		for (size_t j = 0; flow->authority_count && j < state->subjects.count; j++) {
			const u8 *identity = state->subjects.items[j];
			const struct flowsig_grant *grant =
				flowsig_state_grant(state, flow, identity);

			if (!grant ||
			    !flowsig_age_is_recent(flowsig_signer_age(state, flow, identity)))
				continue;
			open_sample(&name, flow);
			printf(",name=\"%s\",authority=\"%s\",identity=\"%s\"} %" PRIu64 "\n",
			       flowsig_name_text(grant->name).s,
			       flowsig_authority_text(&grant->authority).s,
			       flowsig_fingerprint_text(identity).s,
			       seconds_left(state->info.wall_time, grant->not_after));
		}
	}
	name = begin(&lists);
	for (size_t i = 0; i < state->flows.count; i++)
		print_ends(state, &name, &state->flows.at[i], "list");
}

static void print_identity(const struct flowsig_state *state, const struct flowsig_text *name,
			   const struct flowsig_flow *flow, const struct flowsig_pubkey *key,
			   u64 until)
{
	u64 end = min_t(u64, flowsig_pubkey_expiry(key), until);

	open_sample(name, flow);
	printf(",identity=\"%s\"} ", flowsig_fingerprint_text(key->fingerprint).s);
	if (end == U64_MAX)
		puts("+Inf");
	else
		printf("%" PRIu64 "\n", seconds_left(state->info.wall_time, end));
}

/* A key may have several entries, one for each of its sources. They share their "until". */
static bool is_repeat(const struct flowsig_pubkey *keys, size_t index)
{
	for (size_t i = 0; i < index; i++)
		if (flowsig_pubkey_equal(&keys[i], &keys[index]))
			return true;
	return false;
}

/* The module knows only fingerprints, so these come from the config. */
static int print_identities(const struct flowsig_state *state, const struct flowsig_config *config)
{
	static const struct metric metric = {
		"identity_remaining_seconds", "time until a key runs out or is retired", true, FLOWSIG_ON_BOTH
	};
	struct flowsig_text name = begin(&metric);
	int status = 0;

	for (size_t i = 0; i < config->flows.count; i++) {
		const struct flowsig_pubkey *trusted = config->sections[i].trusted;
		const struct flowsig_flow *flow = &config->flows.at[i];
		struct flowsig_identity *identity;
		struct flowsig_error error;

		for (size_t j = 0; j < flow->trust_count; j++)
			if (!is_repeat(trusted, j))
				print_identity(state, &name, flow, &trusted[j],
					       flow->trust[j].until);
		if (flow->direction != FLOWSIG_SIGN)
			continue;
		if (flowsig_config_open_identity(config, i, &identity, &error)) {
			status = flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", error.text);
			continue;
		}
		print_identity(state, &name, flow, flowsig_identity_pubkey(identity), U64_MAX);
		flowsig_identity_close(identity);
	}
	return status;
}

/* A config that is being edited must not cost the counters, so they come first. */
static int print_all(const struct flowsig_watch *watch, const char *path)
{
	const struct flowsig_state *state = &watch->now;
	struct flowsig_config config;
	struct flowsig_error error;
	int status;

	print_packets(&state->flows);
	print_counters(state);
	print_costs(&state->flows);
	print_sessions(state);
	print_aheads(state);
	print_streams(state);
	print_credentials(state);
	print_health(watch);
	if (!path && access(FLOWSIG_DEFAULT_CONFIG, F_OK) && errno == ENOENT)
		return 0;
	if (flowsig_config_load(&config, path ?: FLOWSIG_DEFAULT_CONFIG, &error))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", error.text);
	status = print_identities(state, &config);
	flowsig_config_uninit(&config);
	return status;
}

int flowsig_cli_metrics(const struct flowsig_call *call)
{
	static const struct option options[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "help", no_argument, NULL, 'h' },
		{}
	};
	struct flowsig_watch watch;
	const char *path = NULL;
	int option, status;

	while ((option = getopt_long(call->argc, call->argv, "c:h", options, NULL)) != -1) {
		if (option == 'h') {
			puts("Usage: flowsig metrics [-c FILE]\n\n"
			     "Prints counters, and the time left on sessions and identities, for Prometheus.\n\n"
			     "  -c, --config FILE   where the identities are named (" FLOWSIG_DEFAULT_CONFIG ")");
			return 0;
		}
		if (option != 'c')
			return flowsig_fail(FLOWSIG_EXIT_USAGE, USAGE);
		path = optarg;
	}
	if (optind != call->argc)
		return flowsig_fail(FLOWSIG_EXIT_USAGE, USAGE);
	status = flowsig_watch_init(&watch);
	if (status)
		return status;
	status = print_all(&watch, path);
	flowsig_watch_uninit(&watch);
	return status;
}
