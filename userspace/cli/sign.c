// SPDX-License-Identifier: GPL-2.0
/* flowsig sign */
#include <inttypes.h>
#include <unistd.h>

#include "capture/file.h"
#include "capture/signer.h"
#include "cli/settings.h"
#include "cli/state.h"
#include "proto/identity/record.h"

enum { OWN_MTU, OWN_STATE };

static const struct flowsig_syntax syntax = {
	.direction = FLOWSIG_SIGN,
	.usage = "flowsig sign --identity FILE [--scheme NAME] [OPTION...] IN OUT",
	.help = "Signs the multicast UDP in a capture, in a session that is dated now. Other packets\n"
		"pass unchanged. IN and OUT may be - for standard input and output.\n\n"
		"  --mtu BYTES   the longest IP packet to build (1500)\n"
		"  --state DIR   records of the periods used (" FLOWSIG_DEFAULT_STATE ")\n\n"
		"The other options are the keys of a [sign] section, with the same defaults:\n"
		"  --scheme --degree --hash --node-size --levels --modulus --block-size --block-period\n"
		"  --trailer --oversize --copies --announce-interval --session-lifetime\n"
		"  --control-port --bind-addresses --certificate --revocations\n"
		"and, for the schemes that take them:\n"
		"  --saida-m --emss-hashes --emss-signed-hashes --augchain-a --augchain-p\n"
		"  --piggyback-classes --piggyback-burst --piggyback-bursts\n"
		"  --signature-packet --signature-pieces --signature-distance\n",
	.own = { [OWN_MTU].name = "mtu", [OWN_STATE].name = "state" },
	.path_count = 2,
};

struct sign_job {
	struct flowsig_settings settings;
	u64 mtu;
	struct flowsig_input input;
	struct flowsig_output output;
	struct flowsig_offline session;
	struct flowsig_signed_totals totals;
	struct flowsig_error error;
};

/* The default is the daemon's, which may not be installed, and is closed to other users. */
static const char *state_directory(const struct sign_job *job)
{
	if (job->settings.own[OWN_STATE])
		return job->settings.own[OWN_STATE];
	return access(FLOWSIG_DEFAULT_STATE, R_OK | X_OK) ? NULL : FLOWSIG_DEFAULT_STATE;
}

static int session_open(struct sign_job *job)
{
	const struct flowsig_section *section = job->settings.config.sections;
	struct flowsig_identity *identity;
	int err = flowsig_identity_open(&identity, section->identity_path, &job->error);

	if (err)
		return err;
	err = flowsig_config_check_certified(&job->settings.config, 0,
					     flowsig_identity_pubkey(identity), &job->error) ?:
	      flowsig_offline_open(&job->session, section, identity, state_directory(job),
				   &job->error);
	flowsig_identity_close(identity);
	return err;
}

static int files_open(struct sign_job *job)
{
	const char *const *paths = job->settings.paths;

	flowsig_input_limit_memory();
	return flowsig_input_open(&job->input, paths, 1, &job->error) ?:
	       flowsig_output_open(&job->output, paths[1], &job->input, &job->error);
}

static int sign_all(struct sign_job *job)
{
	struct flowsig_capture_signer *signer;
	struct flowsig_frame frame;
	int got = 0, err = 0;

	signer = flowsig_capture_signer_new(&job->session, job->settings.config.flows.at, job->mtu,
					    &job->output.writer);
	if (!signer)
		return flowsig_error_set(&job->error, -ENOMEM, "out of memory");
	while (!err && !job->output.err &&
	       (got = flowsig_input_read(&job->input, &frame, 1, &job->error)) > 0)
		err = flowsig_capture_signer_take(signer, &frame, &job->error);
	err = err ?: min_t(int, got, 0) ?:
	      flowsig_capture_signer_finish(signer, &job->totals, &job->error);
	flowsig_capture_signer_free(signer);
	if (err || job->output.err || job->totals.counters[FLOWSIG_SIGNED])
		return err;
	return flowsig_error_set(&job->error, -EINVAL, "%s has no %s, so nothing was signed",
				 job->input.name,
				 job->totals.counters[FLOWSIG_UNSIGNED] ?
					 "multicast UDP that is whole and free of UDP options" :
					 "multicast UDP outside tunnels");
}

static json_t *signed_json(const struct sign_job *job)
{
	json_t *counters = json_object();

	for (unsigned int i = 0; i < FLOWSIG_COUNTER_COUNT; i++) {
		const char *name = flowsig_counter_name(job->settings.config.flows.at, i);

		if (name)
			json_object_set_new(counters, name, json_integer(job->totals.counters[i]));
	}
	return json_pack("{s:o, s:I, s:I}", "counters", counters, "streams",
			 (json_int_t)job->totals.streams, "other", (json_int_t)job->totals.other);
}

static int report(const struct sign_job *job, bool json)
{
	const u64 *counters = job->totals.counters;

	if (counters[FLOWSIG_UNSIGNED])
		flowsig_warn("multicast datagrams left unsigned: %" PRIu64
			     " (missing or mixed fragments, bad lengths or UDP options of their own)",
			     counters[FLOWSIG_UNSIGNED]);
	return json ? flowsig_json_print(signed_json(job)) : 0;
}

int flowsig_cli_sign(const struct flowsig_call *call)
{
	struct sign_job job = { .mtu = FLOWSIG_DEFAULT_MTU };
	int status = flowsig_settings_read(&job.settings, &syntax, call), err = 0;
	const char *mtu = job.settings.own[OWN_MTU];

	if (status >= 0)
		return status;
	if (mtu && flowsig_number_parse(&job.mtu, mtu, FLOWSIG_MIN_MTU, U16_MAX + 1, &job.error))
		err = flowsig_error_wrap(&job.error, -EINVAL, "mtu");
	else if (call->json && !strcmp(job.settings.paths[1], "-"))
		err = flowsig_error_set(&job.error, -EINVAL,
					"-j and the capture both need standard output");
	err = err ?: files_open(&job) ?: session_open(&job) ?: sign_all(&job) ?:
	      flowsig_output_commit(&job.output, &job.error);

	flowsig_offline_close(&job.session);
	flowsig_output_close(&job.output);
	flowsig_input_close(&job.input);
	status = err ? flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", job.error.text) :
		       report(&job, call->json);
	flowsig_config_uninit(&job.settings.config);
	return status;
}
