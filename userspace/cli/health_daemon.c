// SPDX-License-Identifier: GPL-2.0
/* The checks of health that go by what the daemon has loaded, and by the files. */
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/health.h"
#include "config/expiry.h"
#include "kernel/status.h"

#define RELOAD "reload flowsigd to put that in force"

static char *status_text(const struct flowsig_health *health, const char *key)
{
	return flowsig_json_get_bytes(json_object_get(health->state->status, key), NULL);
}

static void check_identity_end(struct flowsig_health *health, const struct flowsig_flow *flow,
			       const char *key, u64 warning, u64 end)
{
	u64 wall = health->state->info.wall_time;

	if (wall >= warning)
		flowsig_alarm(health, FLOWSIG_CAUSE_IDENTITY_ENDING, flow,
			      "the identity %s %s at %s; replace it", key, wall < end ? "ends" : "ended",
			      flowsig_time_text(end).s);
}

static void check_ends(struct flowsig_health *health, const struct flowsig_flow *flow, json_t *ends)
{
	u64 wall = health->state->info.wall_time;
	const char *kind, *name;
	json_int_t warning, end;
	json_t *entry;
	size_t i;

	json_array_foreach(ends, i, entry) {
		struct flowsig_expiry expiry;

		if (json_unpack(entry, "{s:s, s:s, s:I, s:I}", "kind", &kind, "name", &name,
				"warning", &warning, "end", &end))
			continue;
		expiry = (struct flowsig_expiry){ .is_list = !strcmp(kind, "list"), .end = end };
		snprintf(expiry.name, sizeof(expiry.name), "%s", name);
		if (!strcmp(kind, "identity"))
			check_identity_end(health, flow, name, warning, end);
		else if (wall >= (u64)warning)
			flowsig_alarm(health, expiry.is_list ? FLOWSIG_CAUSE_LIST_ENDING :
							       FLOWSIG_CAUSE_CERTIFICATE_ENDING,
				      flow, "%s", flowsig_expiry_text(&expiry, wall).text);
	}
}

static void check_loaded(struct flowsig_health *health, json_t *entry)
{
	const char *name, *direction, *mode;
	const struct flowsig_flow *running;
	struct flowsig_flow flow = {};

	if (json_unpack(entry, "{s:s, s:s, s:s}", "name", &name, "direction", &direction, "mode",
			&mode))
		return;
	snprintf(flow.name, sizeof(flow.name), "%s", name);
	flow.direction = strcmp(direction, "sign") ? FLOWSIG_VERIFY : FLOWSIG_SIGN;
	running = flowsig_flows_find(&health->state->flows, flow.name, flow.direction);
	if (!running)
		flowsig_alarm(health, FLOWSIG_CAUSE_FLOW_MISSING, &flow,
			      "it is in the config, but not in the module, as after 'flowsig flush'; " RELOAD);
	else if (strcmp(mode, flowsig_mode_name(running->mode)))
		flowsig_alarm(health, FLOWSIG_CAUSE_MODE_DIFFERS, &flow,
			      "its mode is %s, but the config says %s, and a reload would go back to that",
			      flowsig_mode_name(running->mode), mode);
	check_ends(health, &flow, json_object_get(entry, "ends"));
}

/* A key that nobody signs with any more may end as it likes. An "until" stops sessions early. */
static void check_trusted(struct flowsig_health *health, const struct flowsig_flow *flow,
			  const struct flowsig_pubkey *keys)
{
	for (size_t i = 0; i < flow->trust_count; i++) {
		u64 until = flow->trust[i].until, end = flowsig_pubkey_expiry(&keys[i]);
		u64 warning = keys[i].period_s ? flowsig_pubkey_warning_time(&keys[i]) : U64_MAX;

		if (until != U64_MAX)
			warning = min_t(u64, warning,
					flowsig_until_first_refusal(&keys[i], until,
								    FLOWSIG_MAX_VALIDITY));
		if (health->state->info.wall_time >= warning &&
		    flowsig_age_is_recent(flowsig_signer_age(health->state, flow, keys[i].fingerprint)))
			check_identity_end(health, flow, flowsig_pubkey_text(&keys[i]).s, warning,
					   min_t(u64, end, until));
	}
}

static void check_section(struct flowsig_health *health, const struct flowsig_config *config,
			  size_t index)
{
	const struct flowsig_flow *flow = &config->flows.at[index];
	const json_t *loaded = flowsig_state_flow_status(health->state, flow);
	struct flowsig_identity *identity = NULL;
	struct flowsig_error error;
	struct flowsig_text digest;

	if (flow->direction == FLOWSIG_SIGN &&
	    flowsig_config_open_identity(config, index, &identity, &error)) {
		flowsig_alarm(health, FLOWSIG_CAUSE_FILES_DIFFER, flow, "a reload would fail: %s",
			      error.text);
		return;
	}
	digest = flowsig_section_digest(config, index,
					identity ? flowsig_identity_pubkey(identity) : NULL);
	flowsig_identity_close(identity);
	if (!loaded)
		flowsig_alarm(health, FLOWSIG_CAUSE_FILES_DIFFER, flow,
			      "it has been added to %s; " RELOAD, config->path);
	else if (strcmp(digest.s, json_string_value(json_object_get(loaded, "digest")) ?: ""))
		flowsig_alarm(health, FLOWSIG_CAUSE_FILES_DIFFER, flow,
			      "its section of %s, or a file that it names, has changed; " RELOAD,
			      config->path);
	else
		check_trusted(health, flow, config->sections[index].trusted);
}

static void check_config(struct flowsig_health *health, const char *path)
{
	const struct flowsig_flows *running = &health->state->flows;
	struct flowsig_config config;
	struct flowsig_error error;
	int err = flowsig_config_load(&config, path, &error);

	if (err == -EACCES && geteuid())
		health->doubt = error;
	else if (err)
		flowsig_alarm(health, FLOWSIG_CAUSE_FILES_DIFFER, NULL, "a reload would fail: %s",
			      error.text);
	if (err)
		return;
	for (size_t i = 0; i < config.flows.count; i++)
		check_section(health, &config, i);
	for (size_t i = 0; i < running->count; i++)
		if (!flowsig_flows_find(&config.flows, running->at[i].name,
					running->at[i].direction))
			flowsig_alarm(health, FLOWSIG_CAUSE_FILES_DIFFER, &running->at[i],
				      "it is not in %s, so a reload would remove it", path);
	flowsig_config_uninit(&config);
}

/* From the daemon's own directory, so that relative paths mean the same. */
static void check_files(struct flowsig_health *health)
{
	char *path = status_text(health, "config"), *directory = status_text(health, "directory");
	int here = open(".", O_PATH | O_CLOEXEC);

	if (!path || !directory || (*path != '/' && chdir(directory)))
		flowsig_error_set(&health->doubt, 0, "cannot find the daemon's config");
	else
		check_config(health, path);
	if (here >= 0 && !fchdir(here))
		close(here);
	free(path);
	free(directory);
}

void flowsig_health_check_daemon(struct flowsig_health *health)
{
	const struct flowsig_state *state = health->state;
	json_t *flows = json_object_get(state->status, "flows");
	char *reload, *store;

	if (!state->daemon)
		flowsig_alarm(health, FLOWSIG_CAUSE_DAEMON_GONE, NULL,
			      "flowsigd is not running, so no new session will be made or accepted; start it");
	else if (state->daemon < 0)
		flowsig_error_set(&health->doubt, 0, "cannot look for flowsigd: %s",
				  strerror(-state->daemon));
	else if (!state->status)
		flowsig_error_set(&health->doubt, 0,
				  "flowsigd is still starting, or is of another release");
	if (!state->status)
		return;
	reload = status_text(health, "reload_error");
	store = status_text(health, "store_error");
	if (reload)
		flowsig_alarm(health, FLOWSIG_CAUSE_RELOAD_FAILED, NULL,
			      "the last reload failed, so the earlier config is in force: %s", reload);
	if (store)
		flowsig_alarm(health, FLOWSIG_CAUSE_LIST_NOT_STORED, NULL,
			      "revocations would not outlast a restart: %s", store);
	free(reload);
	free(store);
	check_files(health);
	for (size_t i = 0; i < json_array_size(flows); i++)
		check_loaded(health, json_array_get(flows, i));
}
