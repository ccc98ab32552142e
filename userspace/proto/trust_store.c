// SPDX-License-Identifier: GPL-2.0 OR MIT
#include <stdlib.h>

#include "proto/trust_store.h"

/* A struct flowsig_trusted starts with its identity. */
static int identity_compare(const void *a, const void *b)
{
	return memcmp(a, b, FLOWSIG_HASH_LEN);
}

static void trusted_add(struct flowsig_trust_store *store, const struct flowsig_flow *flow)
{
	for (size_t i = 0; i < flow->trust_count; i++) {
		struct flowsig_trusted *trusted = &store->at[store->count++];

		memcpy(trusted->identity, flow->trust[i].identity, sizeof(trusted->identity));
		trusted->until = flow->trust[i].until;
		trusted->tolerance = flowsig_flow_tolerance(flow);
		trusted->minimum.signatures = flow->minimum.signatures ?: U32_MAX;
		trusted->minimum.modulus =
			flowsig_minimum_takes(&flow->minimum, FLOWSIG_SIGNATURE_EFFS) ?
				flow->minimum.modulus :
				U16_MAX;
		trusted->clock_untrusted = flow->clock_untrusted;
		trusted->unbound = flow->unbound;
		trusted->sync = flow->clock == FLOWSIG_CLOCK_SYNC;
	}
}

/* Leaves one entry for each identity. */
static void trusted_merge(struct flowsig_trust_store *store)
{
	struct flowsig_trusted *last = store->at, *shrunk;

	if (!store->count)
		return;
	qsort(store->at, store->count, sizeof(*last), identity_compare);
	for (size_t i = 1; i < store->count; i++) {
		const struct flowsig_trusted *next = &store->at[i];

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
	store->count = last + 1 - store->at;
	shrunk = reallocarray(store->at, store->count, sizeof(*last));
	if (shrunk)
		store->at = shrunk;
}

int flowsig_trust_store_init(struct flowsig_trust_store *store, const struct flowsig_flows *flows)
{
	size_t count = 0;

	for (size_t i = 0; i < flows->count; i++)
		count += flows->at[i].trust_count;
	*store = (struct flowsig_trust_store){
		.flows = *flows,
		.at = calloc(count + 1, sizeof(*store->at)),
	};
	if (!store->at)
		return -ENOMEM;
	for (size_t i = 0; i < flows->count; i++)
		trusted_add(store, &flows->at[i]);
	trusted_merge(store);
	return 0;
}

void flowsig_trust_store_uninit(struct flowsig_trust_store *store)
{
	free(store->at);
	*store = (struct flowsig_trust_store){};
}

static const struct flowsig_trusted *trusted_find(const struct flowsig_trust_store *store,
						  const u8 identity[FLOWSIG_HASH_LEN])
{
	if (!store->count)
		return NULL;
	return bsearch(identity, store->at, store->count, sizeof(*store->at), identity_compare);
}

bool flowsig_flow_is_reached(const struct flowsig_flow *flow,
			     const struct flowsig_session_params *params)
{
	for (size_t i = 0; i < params->group_count; i++)
		for (size_t j = 0; j < flow->group_count; j++)
			if (flowsig_range_overlaps(&params->groups[i], &flow->groups[j]))
				return true;
	return params->unbound || !params->group_count || flow->mark;
}

enum flowsig_refusal flowsig_flow_refusal(const struct flowsig_flow *flow,
					  const struct flowsig_session_params *params,
					  const struct flowsig_grants *grants, u64 wall)
{
	const struct flowsig_rx_policy policy = flowsig_flow_rx_policy(flow);

	return flowsig_trust_session(&policy, params, grants, wall);
}

/* An unbound session is loaded in any case, so that its packets show what is wrong. */
static enum flowsig_refusal refusal_of(const struct flowsig_trusted *trusted,
				       const struct flowsig_session_params *params, u64 wall)
{
	struct flowsig_trust trust = {};
	struct flowsig_rx_policy policy = { .trust = &trust, .trust_count = 1, .unbound = true };

	if (!trusted)
		return FLOWSIG_REFUSED_UNTRUSTED;
	memcpy(trust.identity, trusted->identity, sizeof(trust.identity));
	trust.until = trusted->until;
	policy.minimum = trusted->minimum;
	policy.clock_untrusted = trusted->clock_untrusted;
	return flowsig_trust_session(&policy, params, NULL, wall);
}

/* Each flow has authorities of its own, so each is asked. The nearest to taking it speaks. */
static enum flowsig_refusal ask_flows(const struct flowsig_flows *flows,
				      const struct flowsig_session_params *params,
				      const struct flowsig_grants *grants, u64 wall,
				      struct flowsig_trusted *terms)
{
	enum flowsig_refusal nearest = FLOWSIG_REFUSED_UNTRUSTED;
	bool taken = false;

	for (const struct flowsig_flow *flow = flows->at; flow < flows->at + flows->count; flow++) {
		enum flowsig_refusal refusal = flowsig_flow_refusal(flow, params, grants, wall);

		nearest = max_t(enum flowsig_refusal, nearest, refusal);
		if (refusal && refusal != FLOWSIG_REFUSED_UNBOUND)
			continue;
		taken = true;
		terms->tolerance = max_t(u64, terms->tolerance, flowsig_flow_tolerance(flow));
		terms->unbound |= flow->unbound;
		terms->sync |= flow->clock == FLOWSIG_CLOCK_SYNC;
	}
	return taken ? FLOWSIG_NOT_REFUSED : nearest;
}

static enum flowsig_refusal judge(const struct flowsig_trust_store *store,
				  const struct flowsig_session_params *params,
				  const struct flowsig_grants *grants, u64 wall,
				  struct flowsig_trusted *terms)
{
	const struct flowsig_trusted *listed = trusted_find(store, params->identity);

	*terms = listed ? *listed : (struct flowsig_trusted){ .until = U64_MAX };
	if (grants && (grants->count || grants->revocation_count))
		return ask_flows(&store->flows, params, grants, wall, terms);
	return refusal_of(listed, params, wall);
}

static bool is_timed(const struct flowsig_session_params *params)
{
	const struct flowsig_signature *signature = flowsig_signature_by_id(params->signature);

	return signature && signature->timed;
}

/* The safest clock that any flow which takes the session asks for. */
static struct flowsig_clock_choice choose_clock(const struct flowsig_trust_store *store,
						const struct flowsig_session_params *params,
						const struct flowsig_grants *grants, u64 wall)
{
	struct flowsig_clock_choice choice = {};
	bool unstated = false;

	for (size_t i = 0; i < store->flows.count; i++) {
		const struct flowsig_flow *flow = &store->flows.at[i];

		if ((!is_timed(params) && flow->clock != FLOWSIG_CLOCK_SYNC) ||
		    !flowsig_flow_is_reached(flow, params) ||
		    flowsig_flow_refusal(flow, params, grants, wall))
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

/* Anyone can send these, so the checks go from the cheapest to the dearest. */
enum flowsig_refusal flowsig_trust_store_admit(const struct flowsig_trust_store *store,
					       const struct flowsig_announcement *announcement,
					       const struct flowsig_grants *grants, u64 wall,
					       struct flowsig_trusted *terms,
					       struct flowsig_clock_choice *clock)
{
	const struct flowsig_session_params *params = &announcement->params;
	enum flowsig_refusal refusal = judge(store, params, grants, wall, terms);
	bool timely;

	if (refusal)
		return refusal;
	timely = flowsig_params_are_timely(params, wall, terms->tolerance);
	if (!timely && !terms->sync && !is_timed(params))
		return FLOWSIG_REFUSED_UNTIMELY;
	if (!flowsig_announcement_verify(announcement))
		return FLOWSIG_REFUSED_BAD_SIGNATURE;
	*clock = choose_clock(store, params, grants, wall);
	return timely || clock->sync ? FLOWSIG_NOT_REFUSED : FLOWSIG_REFUSED_UNTIMELY;
}

bool flowsig_trust_store_keeps(const struct flowsig_trust_store *store,
			       const struct flowsig_session_params *params,
			       const struct flowsig_grants *grants, u64 wall,
			       struct flowsig_clock_choice clock)
{
	struct flowsig_clock_choice wanted;
	struct flowsig_trusted terms;

	if (judge(store, params, grants, wall, &terms))
		return false;
	wanted = choose_clock(store, params, grants, wall);
	return wanted.sync == clock.sync && wanted.error_us == clock.error_us;
}
