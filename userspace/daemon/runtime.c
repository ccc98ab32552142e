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

int flowsig_runtime_init(struct flowsig_runtime *runtime, const char *path,
			 struct flowsig_error *error)
{
	*runtime = (struct flowsig_runtime){};
	return flowsig_config_load(&runtime->config, path, error);
}

int flowsig_runtime_gather(struct flowsig_runtime *runtime, struct flowsig_error *error)
{
	const struct flowsig_flows *flows = &runtime->config.flows;
	int err;

	runtime->signers = calloc(flows->count + 1, sizeof(*runtime->signers));
	runtime->identity_states = calloc(flows->count + 1, sizeof(*runtime->identity_states));
	if (!runtime->signers || !runtime->identity_states ||
	    flowsig_trust_store_init(&runtime->trust, flows))
		return flowsig_error_set(error, -ENOMEM, "out of memory");

	for (size_t i = 0; i < flows->count; i++) {
		const struct flowsig_signer *signer = &runtime->signers[runtime->signer_count];

		if (flows->at[i].direction != FLOWSIG_SIGN)
			continue;
		err = signer_add(runtime, i, error) ?:
		      flowsig_config_check_certified(&runtime->config, i,
						     flowsig_identity_pubkey(signer->identity_state->identity),
						     error);
		if (err)
			return err;
	}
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
	flowsig_trust_store_uninit(&runtime->trust);
	flowsig_config_uninit(&runtime->config);
	*runtime = (struct flowsig_runtime){};
}
