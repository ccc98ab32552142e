// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "proto/identity/evolution.h"
#include "proto/identity/record.h"
#include "proto/identity/trial.h"

int flowsig_evolution_run(struct flowsig_evolution *evolution, struct flowsig_identity *identity,
			  struct flowsig_error *error)
{
	const struct flowsig_pubkey *key = flowsig_identity_pubkey(identity);
	struct flowsig_error *record_error = &evolution->record_error;
	const char *state = evolution->state;
	int err, record_err = 0;
	u32 recorded = 0;

	if (state)
		record_err = flowsig_record_read(&recorded, state, key, record_error);
	evolution->was_restored |= recorded > flowsig_identity_period(identity);
	err = flowsig_identity_evolve(identity, max_t(u32, evolution->stored, recorded), error);
	if (err)
		return err;
	if (state)
		err = flowsig_record_raise(flowsig_identity_period(identity), state, key,
					   record_error);
	if (err || record_err)
		evolution->record_err = err ?: record_err;
	return flowsig_identity_copy(&evolution->copy, identity, evolution->signing, error);
}

int flowsig_evolution_reach(struct flowsig_evolution *evolution, struct flowsig_identity *identity,
			    u64 now, struct flowsig_error *error)
{
	const struct flowsig_pubkey *key = flowsig_identity_pubkey(identity);
	const struct flowsig_moment moment = flowsig_moment_at(now);
	const char *path = flowsig_identity_path(identity);
	struct flowsig_moment believed = {};
	int err;

	if (!evolution->state || !key->period_s)
		return flowsig_identity_advance(identity, now, error);
	/* The clock is judged against the record, so the file goes that far first. */
	err = flowsig_evolution_run(evolution, identity, error) ?:
	      flowsig_moment_judge(&believed, &moment, key, flowsig_identity_period(identity), path,
				   error);
	if (err)
		return err;
	evolution->signing = flowsig_pubkey_period_at(key, now);
	if (!flowsig_trial_is_running(evolution->state, &moment))
		evolution->stored = evolution->signing;
	/* The last check is for another process, which may have gone further meanwhile. */
	return flowsig_evolution_run(evolution, identity, error) ?:
		       flowsig_moment_check_erased(now, key, flowsig_identity_period(identity),
						   path, error);
}

void flowsig_evolution_warn(const struct flowsig_evolution *evolution, const char *path,
			    bool said_before)
{
	if (evolution->was_restored)
		flowsig_warn("%s was older than its record in %s, like a backup; %s", path,
			     evolution->state, "the periods that it brought back are erased again");
	if (evolution->record_err && !said_before)
		flowsig_warn("%s; a restored backup of %s could reuse a period",
			     evolution->record_error.text, path);
}
