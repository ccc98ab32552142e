// SPDX-License-Identifier: GPL-2.0
#include <stdlib.h>

#include "daemon/plan.h"

static int signer_add(struct flowsig_plan *plan, size_t index, struct flowsig_why *why)
{
	struct flowsig_signer *signer = &plan->signers[plan->signer_count++];

	signer->flow = &plan->config.flows.at[index];
	signer->section = &plan->config.sections[index];
	for (const struct flowsig_signer *other = plan->signers; other < signer; other++) {
		if (!strcmp(other->section->identity_path, signer->section->identity_path)) {
			signer->upkeep = other->upkeep;
			return 0;
		}
	}
	signer->upkeep = &plan->upkeeps[plan->upkeep_count++];
	return flowsig_config_open_identity(&plan->config, index, &signer->upkeep->identity, why);
}

/* A struct flowsig_trusted starts with its identity. */
static int identity_compare(const void *a, const void *b)
{
	return memcmp(a, b, FLOWSIG_HASH_LEN);
}

static void trusted_add(struct flowsig_plan *plan, const struct flowsig_flow *flow)
{
	for (size_t i = 0; i < flow->trust_count; i++) {
		struct flowsig_trusted *trusted = &plan->trusted[plan->trusted_count++];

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
static void trusted_merge(struct flowsig_plan *plan)
{
	struct flowsig_trusted *last = plan->trusted, *shrunk;

	if (!plan->trusted_count)
		return;
	qsort(plan->trusted, plan->trusted_count, sizeof(*last), identity_compare);
	for (size_t i = 1; i < plan->trusted_count; i++) {
		const struct flowsig_trusted *next = &plan->trusted[i];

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
	plan->trusted_count = last + 1 - plan->trusted;
	shrunk = reallocarray(plan->trusted, plan->trusted_count, sizeof(*last));
	if (shrunk)
		plan->trusted = shrunk;
}

int flowsig_plan_init(struct flowsig_plan *plan, const char *path, struct flowsig_why *why)
{
	*plan = (struct flowsig_plan){};
	return flowsig_config_load(&plan->config, path, why);
}

int flowsig_plan_gather(struct flowsig_plan *plan, struct flowsig_why *why)
{
	const struct flowsig_flows *flows = &plan->config.flows;
	size_t trust_count = 0;
	int err;

	for (size_t i = 0; i < flows->count; i++)
		trust_count += flows->at[i].trust_count;
	plan->signers = calloc(flows->count + 1, sizeof(*plan->signers));
	plan->upkeeps = calloc(flows->count + 1, sizeof(*plan->upkeeps));
	plan->trusted = calloc(trust_count + 1, sizeof(*plan->trusted));
	if (!plan->signers || !plan->upkeeps || !plan->trusted)
		return flowsig_why_set(why, -ENOMEM, "out of memory");

	for (size_t i = 0; i < flows->count; i++) {
		if (flows->at[i].direction == FLOWSIG_VERIFY) {
			trusted_add(plan, &flows->at[i]);
			continue;
		}
		err = signer_add(plan, i, why);
		if (err)
			return err;
	}
	trusted_merge(plan);
	return 0;
}

void flowsig_plan_uninit(struct flowsig_plan *plan)
{
	for (size_t i = 0; i < plan->upkeep_count; i++) {
		flowsig_identity_close(plan->upkeeps[i].identity);
		flowsig_identity_close(plan->upkeeps[i].copy);
	}
	free(plan->upkeeps);
	free(plan->signers);
	free(plan->trusted);
	flowsig_config_uninit(&plan->config);
	*plan = (struct flowsig_plan){};
}

const struct flowsig_trusted *flowsig_plan_trusts(const struct flowsig_plan *plan,
						  const u8 identity[FLOWSIG_HASH_LEN])
{
	return bsearch(identity, plan->trusted, plan->trusted_count, sizeof(*plan->trusted),
		       identity_compare);
}

struct flowsig_clock_choice flowsig_plan_clock(const struct flowsig_plan *plan,
					       const struct flowsig_charter *charter, u64 horizon)
{
	const struct flowsig_signature *signature = flowsig_signature_by_id(charter->signature);
	bool timed = signature && signature->timed, unstated = false;
	struct flowsig_clock_choice choice = {};

	for (size_t i = 0; i < plan->config.flows.count; i++) {
		const struct flowsig_flow *flow = &plan->config.flows.at[i];

		if ((!timed && flow->clock != FLOWSIG_CLOCK_SYNC) ||
		    !flowsig_charter_suits(charter, horizon, flow))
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
