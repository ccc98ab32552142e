// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "daemon/runtime.h"

static int signer_add(struct flowsig_runtime *runtime, size_t index, struct flowsig_error *error)
{
	struct flowsig_signer *signer = &runtime->signers[runtime->signer_count++];

	signer->flow = &runtime->config.flows.at[index];
	signer->section = &runtime->config.sections[index];
	for (const struct flowsig_signer *other = runtime->signers; other < signer; other++) {
		if (!strcmp(other->section->identity_path, signer->section->identity_path)) {
			signer->identity_state = other->identity_state;
			return 0;
		}
	}
	signer->identity_state = &runtime->identity_states[runtime->identity_state_count++];
	return flowsig_config_open_identity(&runtime->config, index,
					    &signer->identity_state->identity, error);
}

/* A struct flowsig_trusted starts with its identity. */
static int identity_compare(const void *a, const void *b)
{
	return memcmp(a, b, FLOWSIG_HASH_LEN);
}

static void trusted_add(struct flowsig_runtime *runtime, const struct flowsig_flow *flow)
{
	for (size_t i = 0; i < flow->trust_count; i++) {
		struct flowsig_trusted *trusted = &runtime->trusted[runtime->trusted_count++];

		memcpy(trusted->identity, flow->trust[i].identity, sizeof(trusted->identity));
		trusted->until = flow->trust[i].until;
		trusted->tolerance = flowsig_flow_tolerance(flow);
		trusted->minimum.signatures = flow->minimum.signatures ?: U32_MAX;
		trusted->minimum.modulus = flowsig_minimum_takes(&flow->minimum, FLOWSIG_SIGNATURE_EFFS) ?
					   flow->minimum.modulus : U16_MAX;
		trusted->clock_untrusted = flow->clock_untrusted;
		trusted->unbound = flow->unbound;
		trusted->sync = flow->clock == FLOWSIG_CLOCK_SYNC;
	}
}

/* Leaves one entry for each identity. */
static void trusted_merge(struct flowsig_runtime *runtime)
{
	struct flowsig_trusted *last = runtime->trusted, *shrunk;

	if (!runtime->trusted_count)
		return;
	qsort(runtime->trusted, runtime->trusted_count, sizeof(*last), identity_compare);
	for (size_t i = 1; i < runtime->trusted_count; i++) {
		const struct flowsig_trusted *next = &runtime->trusted[i];

		if (identity_compare(last, next))
			*++last = *next;
		last->until = max_t(u64, last->until, next->until);
		last->tolerance = max_t(u64, last->tolerance, next->tolerance);
		last->minimum.signatures |= next->minimum.signatures;
		last->minimum.modulus = min_t(u16, last->minimum.modulus, next->minimum.modulus);
		last->clock_untrusted |= next->clock_untrusted;
		last->unbound |= next->unbound;
		last->sync |= next->sync;
	}
	runtime->trusted_count = last + 1 - runtime->trusted;
	shrunk = reallocarray(runtime->trusted, runtime->trusted_count, sizeof(*last));
	if (shrunk)
		runtime->trusted = shrunk;
}

int flowsig_runtime_init(struct flowsig_runtime *runtime, const char *path,
			 struct flowsig_error *error)
{
	*runtime = (struct flowsig_runtime){};
	return flowsig_config_load(&runtime->config, path, error);
}

int flowsig_runtime_gather(struct flowsig_runtime *runtime, struct flowsig_error *error)
{
	const struct flowsig_flows *flows = &runtime->config.flows;
	size_t trust_count = 0;
	int err;

	for (size_t i = 0; i < flows->count; i++)
		trust_count += flows->at[i].trust_count;
	runtime->signers = calloc(flows->count + 1, sizeof(*runtime->signers));
	runtime->identity_states = calloc(flows->count + 1, sizeof(*runtime->identity_states));
	runtime->trusted = calloc(trust_count + 1, sizeof(*runtime->trusted));
	if (!runtime->signers || !runtime->identity_states || !runtime->trusted)
		return flowsig_error_set(error, -ENOMEM, "out of memory");

	for (size_t i = 0; i < flows->count; i++) {
		if (flows->at[i].direction == FLOWSIG_VERIFY) {
			trusted_add(runtime, &flows->at[i]);
			continue;
		}
		err = signer_add(runtime, i, error);
		if (err)
			return err;
	}
	trusted_merge(runtime);
	return 0;
}

void flowsig_runtime_uninit(struct flowsig_runtime *runtime)
{
	for (size_t i = 0; i < runtime->identity_state_count; i++) {
		flowsig_identity_close(runtime->identity_states[i].identity);
		flowsig_identity_close(runtime->identity_states[i].copy);
	}
	free(runtime->identity_states);
	free(runtime->signers);
	free(runtime->trusted);
	flowsig_config_uninit(&runtime->config);
	*runtime = (struct flowsig_runtime){};
}

const struct flowsig_trusted *flowsig_runtime_trusts(const struct flowsig_runtime *runtime,
						     const u8 identity[FLOWSIG_HASH_LEN])
{
	return bsearch(identity, runtime->trusted, runtime->trusted_count, sizeof(*runtime->trusted),
		       identity_compare);
}

struct flowsig_clock_choice flowsig_runtime_clock(const struct flowsig_runtime *runtime,
						  const struct flowsig_session_params *params,
						  u64 horizon)
{
	const struct flowsig_signature *signature = flowsig_signature_by_id(params->signature);
	bool timed = signature && signature->timed, unstated = false;
	struct flowsig_clock_choice choice = {};

	for (size_t i = 0; i < runtime->config.flows.count; i++) {
		const struct flowsig_flow *flow = &runtime->config.flows.at[i];

		if ((!timed && flow->clock != FLOWSIG_CLOCK_SYNC) ||
		    !flowsig_params_suits(params, horizon, flow))
			continue;
		if (flow->clock != FLOWSIG_CLOCK_SYSTEM)
			return (struct flowsig_clock_choice){ .sync = true };
		choice.error_us = max_t(u32, choice.error_us, flow->clock_error_us);
		unstated |= !flow->clock_error_us;
	}
	if (unstated)
		choice.error_us = 0;
	return choice;
}
