// SPDX-License-Identifier: GPL-2.0
#include <limits.h>
#include <unistd.h>

#include "config/expiry.h"
#include "daemon/daemon.h"
#include "kernel/status.h"
#include "proto/diagnosis.h"

#define TICK_US		500000
/* For the times in it, of refusals that go on. */
#define REWRITE_AFTER	(10 * NSEC_PER_SEC)

#define for_each_refused(refused, status) \
	for (struct flowsig_refused *refused = (status)->refused; \
	     refused < (status)->refused + FLOWSIG_MAX_REFUSED; refused++)

static json_t *text_json(const char *text)
{
	return *text ? flowsig_json_bytes(text, strlen(text)) : NULL;
}

static void end_add(json_t *ends, const char *kind, const char *name, const char *authority,
		    u64 warning, u64 end)
{
	json_array_append_new(ends, json_pack("{s:s, s:s, s:s*, s:I, s:I}", "kind", kind, "name", name,
					      "authority", authority, "warning", (json_int_t)warning,
					      "end", (json_int_t)end));
}

static void expiry_add(json_t *ends, struct flowsig_expiry expiry)
{
	end_add(ends, expiry.is_list ? "list" : "certificate", expiry.name,
		flowsig_authority_text(&expiry.authority).s, expiry.warning, expiry.end);
}

static const struct flowsig_pubkey *identity_of(const struct flowsig_runtime *runtime,
						const struct flowsig_flow *flow)
{
	for (size_t i = 0; i < runtime->signer_count; i++)
		if (runtime->signers[i].flow == flow)
			return flowsig_identity_pubkey(runtime->signers[i].identity_state->identity);
	return NULL;
}

static json_t *flow_json(struct flowsig_daemon *daemon, size_t index)
{
	const struct flowsig_config *config = &daemon->runtime.config;
	const struct flowsig_flow *flow = &config->flows.at[index];
	const struct flowsig_pubkey *key = identity_of(&daemon->runtime, flow);
	struct flowsig_expiry expiry;
	json_t *ends = json_array();

	for (size_t i = 0; key && flowsig_section_expiry(&expiry, &config->sections[index], i); i++)
		expiry_add(ends, expiry);
	if (key && key->period_s)
		end_add(ends, "identity", flowsig_pubkey_text(key).s, NULL,
			flowsig_pubkey_warning_time(key), flowsig_pubkey_expiry(key));
	for (size_t i = 0; i < flow->authority_count; i++) {
		const struct flowsig_issuer *issuer =
			flowsig_cert_store_issuer(&daemon->certificates, &flow->authorities[i]);

		if (issuer && issuer->list)
			expiry_add(ends, flowsig_list_expiry(issuer->list));
	}
	return json_pack("{s:s, s:s, s:s, s:O, s:o}", "name", flow->name,
			 "direction", flowsig_direction_name(flow->direction),
			 "mode", flowsig_mode_name(flow->mode),
			 "digest", json_array_get(daemon->status.digests, index), "ends", ends);
}

static void publish(struct flowsig_daemon *daemon)
{
	json_t *flows = json_array(), *refusals = json_array();
	struct flowsig_status *status = &daemon->status;
	char directory[PATH_MAX];
	int err;

	for (size_t i = 0; i < daemon->runtime.config.flows.count; i++)
		json_array_append_new(flows, flow_json(daemon, i));
	for_each_refused(refused, status)
		if (!json_object_set_new(refused->entry, "heard", json_integer(refused->heard)))
			json_array_append(refusals, refused->entry);
	err = flowsig_status_publish(json_pack(
		"{s:o, s:o, s:I, s:o*, s:o*, s:o, s:o}", "config", text_json(daemon->config_path),
		"directory", text_json(getcwd(directory, sizeof(directory)) ?: "/"),
		"loaded", (json_int_t)status->loaded,
		"reload_error", text_json(status->reload_error.text),
		"store_error", text_json(status->store_error.text), "flows", flows,
		"refused", refusals));
	/* An old one would tell of things that are no longer so. */
	if (err)
		flowsig_status_withdraw();
	if (err && !status->failing)
		flowsig_warn("cannot leave the status for 'flowsig health': %s", strerror(-err));
	status->failing = err;
	status->stale = err;
	status->written = flowsig_clock_ns(CLOCK_MONOTONIC);
}

static void refused_forget(struct flowsig_status *status, struct flowsig_refused *refused)
{
	status->stale |= !!refused->entry;
	json_decref(refused->entry);
	refused->entry = NULL;
}

/* Once as its last third begins, and once more at its end. @told is the last such time. */
static void warn_if_due(struct flowsig_expiry expiry, u64 *told, u64 wall)
{
	u64 due = wall >= expiry.end ? expiry.end : expiry.warning;

	if (wall < due || *told == due)
		return;
	*told = due;
	flowsig_warn("%s", flowsig_expiry_text(&expiry, wall).text);
}

static void warn_of_own(struct flowsig_daemon *daemon, u64 wall)
{
	const struct flowsig_runtime *runtime = &daemon->runtime;
	u64 checked = daemon->status.checked;
	struct flowsig_expiry expiry, last = {};

	for (size_t i = 0; i < runtime->signer_count; i++) {
		for (size_t j = 0; flowsig_section_expiry(&expiry, runtime->signers[i].section, j);
		     j++) {
			u64 told = checked >= expiry.end ? expiry.end :
				   checked >= expiry.warning ? expiry.warning : 0;

			/* Flows mostly share their certificate. */
			if (expiry.end != last.end || strcmp(expiry.name, last.name))
				warn_if_due(expiry, &told, wall);
			last = j ? last : expiry;
		}
	}
	daemon->status.checked = wall;
}

/* A sender that has been switched off needs no renewal. */
static void warn_of_heard(struct flowsig_cert_store *store, u64 wall)
{
	struct flowsig_authority authorities[FLOWSIG_MAX_AUTHORITIES];

	for (size_t i = 0; i < store->issuer_count; i++) {
		struct flowsig_issuer *issuer = &store->issuers[i];

		authorities[i] = issuer->authority;
		if (issuer->list)
			warn_if_due(flowsig_list_expiry(issuer->list), &issuer->warned_of, wall);
	}
	for (size_t i = 0; i < store->subjects.count; i++) {
		struct flowsig_known_subject *known = store->subjects.items[i];
		const struct flowsig_grant *grant;

		if (known->heard + FLOWSIG_RECENT < wall || known->grants.revocation_count)
			continue;
		grant = flowsig_grants_last(&known->grants, authorities, store->issuer_count);
		if (grant)
			warn_if_due(flowsig_grant_expiry(grant), &known->warned_of, wall);
	}
}

static int on_tick(sd_event_source *source, u64 time, void *context)
{
	u64 now = flowsig_clock_ns(CLOCK_MONOTONIC), wall = flowsig_clock_ns(CLOCK_REALTIME);
	struct flowsig_daemon *daemon = context;
	struct flowsig_status *status = &daemon->status;

	warn_of_own(daemon, wall);
	warn_of_heard(&daemon->certificates, wall);
	for_each_refused(refused, status) {
		if (now > refused->heard + FLOWSIG_RECENT)
			refused_forget(status, refused);
		status->stale |= refused->entry && refused->heard > status->written + REWRITE_AFTER;
	}
	if (*status->store_error.text && now > status->stored + REWRITE_AFTER)
		flowsig_lists_store(daemon);
	if (status->stale)
		publish(daemon);
	sd_event_source_set_time_relative(source, TICK_US);
	return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

void flowsig_status_loaded(struct flowsig_daemon *daemon)
{
	const struct flowsig_config *config = &daemon->runtime.config;
	struct flowsig_status *status = &daemon->status;

	for_each_refused(refused, status)
		refused_forget(status, refused);
	json_decref(status->digests);
	status->digests = json_array();
	for (size_t i = 0; i < config->flows.count; i++) {
		const struct flowsig_pubkey *key =
			identity_of(&daemon->runtime, &config->flows.at[i]);

		json_array_append_new(status->digests,
				      json_string(flowsig_section_digest(config, i, key).s));
		flowsig_section_warn_of_certificates(&config->sections[i], &config->flows.at[i]);
	}
	status->loaded = flowsig_clock_ns(CLOCK_MONOTONIC);
	status->checked = 0;
	status->reload_error.text[0] = '\0';
	publish(daemon);
}

void flowsig_status_not_loaded(struct flowsig_daemon *daemon, const char *cause)
{
	flowsig_error_set(&daemon->status.reload_error, 0, "%s", cause);
	publish(daemon);
}

/*
 * Whoever reads it checks its signature. Anyone can fill the table, but then nothing is pushed
 * out.
 */
void flowsig_status_refused(struct flowsig_daemon *daemon,
			    const struct flowsig_announcement *announcement,
			    enum flowsig_refusal refusal, const char *name, const u8 source[16])
{
	const struct flowsig_session_params *params = &announcement->params;
	const u8 *message = announcement->body - FLOWSIG_BODY_AT;
	u64 now = flowsig_clock_ns(CLOCK_MONOTONIC);
	struct flowsig_status *status = &daemon->status;
	struct flowsig_refused *place = NULL;

	for_each_refused(refused, status) {
		if (refused->entry && !memcmp(refused->hash, params->hash, FLOWSIG_HASH_LEN)) {
			place = refused;
			break;
		}
		place = place ?: refused->entry ? NULL : refused;
	}
	if (!place)
		return;
	place->heard = now;
	/* The name comes with the certificate, which may follow the announcement. */
	if (place->entry && place->refusal == refusal &&
	    !strcmp(json_string_value(json_object_get(place->entry, "name")), name))
		return;
	refused_forget(status, place);
	memcpy(place->identity, params->identity, FLOWSIG_HASH_LEN);
	memcpy(place->hash, params->hash, FLOWSIG_HASH_LEN);
	place->refusal = refusal;
	place->entry = json_pack("{s:o, s:o, s:i, s:s}", "announcement",
				 flowsig_json_bytes(message, announcement->signature +
						    announcement->signature_len - message),
				 "source", flowsig_json_bytes(source, 16), "refusal", refusal,
				 "name", name);
	status->stale = true;
}

void flowsig_status_accepted(struct flowsig_daemon *daemon, const u8 identity[FLOWSIG_HASH_LEN])
{
	for_each_refused(refused, &daemon->status)
		if (!memcmp(refused->identity, identity, FLOWSIG_HASH_LEN))
			refused_forget(&daemon->status, refused);
}

int flowsig_status_init(struct flowsig_daemon *daemon)
{
	flowsig_status_withdraw();
	if (sd_event_add_time_relative(daemon->loop, &daemon->status.timer, CLOCK_MONOTONIC,
				       TICK_US, 0, on_tick, daemon) < 0)
		return flowsig_fail(-ENOMEM, "cannot make a timer");
	return 0;
}

void flowsig_status_uninit(struct flowsig_daemon *daemon)
{
	for_each_refused(refused, &daemon->status)
		refused_forget(&daemon->status, refused);
	json_decref(daemon->status.digests);
	sd_event_source_unref(daemon->status.timer);
}
