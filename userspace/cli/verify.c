// SPDX-License-Identifier: GPL-2.0
/* flowsig verify */
#include <inttypes.h>

#include "capture/file.h"
#include "cli/settings.h"
#include "cli/verdict.h"
#include "core/base/range.h"

enum { OWN_UNTIL, OWN_WRITE, OWN_GROUP, OWN_STRICT };

struct verify_job {
	struct flowsig_settings settings;
	struct flowsig_range groups[FLOWSIG_MAX_REQUIRED];
	size_t group_count;
	struct flowsig_input input;
	struct flowsig_output output;
	struct flowsig_capture_verifier *verifier;
	u64 until;
	struct flowsig_error error;
};

static int group_take(struct flowsig_settings *settings, const char *text,
		      struct flowsig_error *error)
{
	struct verify_job *job = container_of(settings, struct verify_job, settings);
	struct flowsig_range *range = &job->groups[job->group_count];

	if (job->group_count++ == FLOWSIG_MAX_REQUIRED)
		return flowsig_error_set(error, -EINVAL, "more than %d of --group",
					 FLOWSIG_MAX_REQUIRED);
	if (flowsig_range_parse(range, text, false, error))
		return flowsig_error_wrap(error, -EINVAL, "group");
	if (!flowsig_prefix_is_multicast(&range->prefix))
		return flowsig_error_set(error, -EINVAL, "group: %s is not multicast", text);
	return 0;
}

static const struct flowsig_syntax syntax = {
	.direction = FLOWSIG_VERIFY,
	.usage = "flowsig [-j] verify --trust KEY [--until TIME] [--write OUT] [OPTION...] IN...",
	.help = "Checks the multicast UDP in a capture, or in its several files. IN and OUT may be -\n"
		"for standard input and output; with OUT as -, the report goes to standard error.\n\n"
		"  --trust KEY         repeatable; also 'KEY [from PREFIX] [until TIME]'\n"
		"  --trust-file FILE   such keys, one a line\n"
		"  --authority FILE    instead or as well: an OpenSSH key that certifies senders\n"
		"  --revocations FILE  that authority's revocation list\n"
		"  --until TIME        refuse, for every key, sessions that end after TIME\n"
		"  --group GROUP:PORT  repeatable; it must be there, and all of it must verify\n"
		"  --strict            gaps and reordering fail too\n"
		"  --write OUT         write the verified packets as they were sent\n\n"
		"The other options are the keys of a [verify] section, with the same defaults:\n"
		"  --verify-level --max-age --clock-error --control-port --bind-addresses\n"
		"  --signatures --min-modulus\n\n"
		"Exit status: 0 if something verified and nothing failed, otherwise 1; 2 for bad\n"
		"usage or input.\n",
	.own = {
		[OWN_UNTIL].name = "until",
		[OWN_WRITE].name = "write",
		[OWN_GROUP] = { .name = "group", .take = group_take },
		[OWN_STRICT] = { .name = "strict", .is_flag = true },
	},
};

static int limit_trust(struct verify_job *job)
{
	const char *text = job->settings.own[OWN_UNTIL];
	struct flowsig_flow *flow = job->settings.config.flows.at;
	u64 until = U64_MAX;

	if (text && flowsig_time_parse(&until, text, &job->error))
		return flowsig_error_wrap(&job->error, -EINVAL, "until");
	job->until = until;
	for (size_t i = 0; i < flow->trust_count; i++) {
		const struct flowsig_pubkey *key = &job->settings.config.sections->trusted[i];

		flow->trust[i].until = min_t(u64, flow->trust[i].until, until);
		if (flow->trust[i].until != U64_MAX && !key->period_s)
			flowsig_warn("%s is a plain key: a thief can backdate, whatever its 'until'",
				     flowsig_pubkey_text(key).s);
	}
	return 0;
}

static int job_open(struct verify_job *job)
{
	const struct flowsig_files *lists = &job->settings.config.sections->lists;
	const char *out = job->settings.own[OWN_WRITE];
	int err = limit_trust(job) ?:
				     flowsig_input_open(&job->input, job->settings.paths,
							job->settings.path_count, &job->error);

	if (!err && out)
		err = flowsig_output_open(&job->output, out, &job->input, &job->error);
	if (err)
		return err;
	job->verifier = flowsig_capture_verifier_new(job->settings.config.flows.at,
						     out ? &job->output.writer : NULL);
	if (!job->verifier)
		return flowsig_error_set(&job->error, -ENOMEM, "out of memory");
	job->verifier->sessions.until = job->until;
	job->verifier->tally.strict = job->settings.own[OWN_STRICT];
	job->verifier->tally.required_count = job->group_count;
	for (size_t i = 0; i < job->group_count; i++)
		job->verifier->tally.required[i].range = job->groups[i];
	for (size_t i = 0; err >= 0 && i < lists->count; i++)
		err = flowsig_cert_store_add_list(&job->verifier->sessions.certificates,
						  lists->at[i].credential.list);
	return err < 0 ? flowsig_error_set(&job->error, -ENOMEM, "out of memory") : 0;
}

static int verify_all(struct verify_job *job)
{
	const struct flowsig_tally *tally = &job->verifier->tally;
	struct flowsig_frame frames[FLOWSIG_RX_BATCH];
	int got = 0, err = 0;

	while (!err && !job->output.err &&
	       (got = flowsig_input_read(&job->input, frames, ARRAY_SIZE(frames), &job->error)) >
		       0) {
		job->verifier->tap_count = job->input.records.tap_count;
		err = flowsig_capture_verifier_take(job->verifier, frames, got);
	}
	if (flowsig_capture_verifier_finish(job->verifier))
		return flowsig_error_set(&job->error, -ENOMEM, "out of memory");
	if (got < 0)
		return got;
	if (tally->spoilt_by_snap)
		return flowsig_error_set(&job->error, -EINVAL,
					 "the snap length cut packets short (%" PRIu64
					 "); capture with tcpdump -s 0", tally->snapped);
	return job->output.dumper ? flowsig_output_commit(&job->output, &job->error) : 0;
}

/* A capture that breaks off still gets its report, as far as it went. */
static int report(const struct verify_job *job, bool json, const char *error)
{
	const char *out = job->settings.own[OWN_WRITE];
	FILE *to = out && !strcmp(out, "-") ? stderr : stdout;

	if (!json)
		flowsig_verdict_print(job->verifier, error, to);
	else if (flowsig_verdict_dump(job->verifier, error, to))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "cannot write the output: %m");
	if (fflush(to))
		return flowsig_fail(FLOWSIG_EXIT_USAGE, "cannot write the output: %m");
	return flowsig_tally_is_good(&job->verifier->tally) ? 0 : FLOWSIG_EXIT_FAILED;
}

int flowsig_cli_verify(const struct flowsig_call *call)
{
	struct verify_job job = {};
	int status = flowsig_settings_read(&job.settings, &syntax, call), err;

	if (status >= 0)
		return status;
	flowsig_input_limit_memory();
	err = job_open(&job) ?: verify_all(&job);
	flowsig_output_close(&job.output);
	flowsig_input_close(&job.input);
	if (job.verifier)
		status = report(&job, call->json, err ? job.error.text : NULL);
	if (err)
		status = flowsig_fail(FLOWSIG_EXIT_USAGE, "%s", job.error.text);
	flowsig_capture_verifier_free(job.verifier);
	flowsig_config_uninit(&job.settings.config);
	return status;
}
