// SPDX-License-Identifier: GPL-2.0 OR MIT
#include "../base/range.h"
#include "trust.h"

/* Fingerprints are hashes, so their first word all but always tells them apart. */
static u64 rank_of(const u8 *identity)
{
	return get_unaligned_be64(identity);
}

int flowsig_trust_compare(const void *a, const void *b)
{
	u64 x = rank_of(((const struct flowsig_trust *)a)->identity);
	u64 y = rank_of(((const struct flowsig_trust *)b)->identity);

	return (x > y) - (x < y);
}

static unsigned int first_candidate(const struct flowsig_rx_policy *policy, u64 rank)
{
	unsigned int low = 0, high = policy->sorted ? policy->trust_count : 0;

	while (low < high) {
		unsigned int middle = (low + high) / 2;

		if (rank_of(policy->trust[middle].identity) < rank)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Of several entries for the identity, the one that comes nearest to taking it speaks. */
static enum flowsig_refusal check_identity(const struct flowsig_rx_policy *policy,
					   const struct flowsig_session_params *params,
					   const u8 *source, u64 wall)
{
	enum flowsig_refusal refusal = FLOWSIG_REFUSED_UNTRUSTED;
	u64 rank = rank_of(params->identity);

	for (unsigned int i = first_candidate(policy, rank); i < policy->trust_count; i++) {
		const struct flowsig_trust *trust = &policy->trust[i];

		if (policy->sorted && rank_of(trust->identity) != rank)
			break;
		if (memcmp(trust->identity, params->identity, sizeof(trust->identity)))
			continue;
		if (params->horizon > trust->until || wall > trust->until)
			refusal = max_t(enum flowsig_refusal, refusal, FLOWSIG_REFUSED_RETIRED);
		else if (source && (trust->flags & FLOWSIG_TRUST_FROM) &&
			 !flowsig_prefix_covers(&trust->from, source))
			refusal = FLOWSIG_REFUSED_SOURCE;
		else
			return FLOWSIG_NOT_REFUSED;
	}
	return refusal;
}

bool flowsig_policy_has_authority(const struct flowsig_rx_policy *policy,
				  const struct flowsig_authority *authority)
{
	for (unsigned int i = 0; i < policy->authority_count; i++)
		if (flowsig_authority_equal(&policy->authorities[i], authority))
			return true;
	return false;
}

/* Live, a listed key is dead whatever the clock says. */
static bool is_revoked(const struct flowsig_rx_policy *policy,
		       const struct flowsig_session_params *params,
		       const struct flowsig_grants *grants)
{
	for (unsigned int i = 0; i < grants->revocation_count; i++)
		if (flowsig_policy_has_authority(policy, &grants->revocations[i].authority) &&
		    (!policy->capture || params->horizon > grants->revocations[i].since))
			return true;
	return false;
}

static bool is_in_date(const struct flowsig_rx_policy *policy, const struct flowsig_grant *grant,
		       const struct flowsig_session_params *params, u64 wall)
{
	if (policy->capture && params->offline)
		wall = params->not_before;
	if (policy->capture && !wall)
		return true;
	return wall <= grant->not_after && (wall >= grant->not_before || policy->clock_untrusted);
}

/* A session's own destinations may be "any", so each packet's @ends are compared. */
static enum flowsig_refusal check_grant(const struct flowsig_rx_policy *policy,
					const struct flowsig_grant *grant,
					const struct flowsig_session_params *params,
					const struct flowsig_endpoints *ends, u64 wall)
{
	if (!flowsig_policy_has_authority(policy, &grant->authority))
		return FLOWSIG_REFUSED_UNTRUSTED;
	if (!is_in_date(policy, grant, params, wall))
		return FLOWSIG_REFUSED_CERT_DATES;
	if (params->unbound && !(grant->flags & FLOWSIG_GRANT_UNBOUND))
		return FLOWSIG_REFUSED_CERT_UNBOUND;
	if (!ends)
		return params->unbound || !params->group_count ||
		       flowsig_ranges_overlap(grant->groups, grant->group_count, params->groups,
					      params->group_count) ? FLOWSIG_NOT_REFUSED :
								     FLOWSIG_REFUSED_CERT_GROUP;
	if (!flowsig_ranges_cover(grant->groups, grant->group_count, ends->group,
				  get_unaligned_be16(ends->port)))
		return FLOWSIG_REFUSED_CERT_GROUP;
	if (grant->source_count &&
	    !flowsig_sources_cover(grant->sources, grant->source_count, ends))
		return FLOWSIG_REFUSED_SOURCE;
	return FLOWSIG_NOT_REFUSED;
}

/* A certificate adds to a flow's own list, but does not undo an "until" there. */
static enum flowsig_refusal check_subject(const struct flowsig_rx_policy *policy,
					  const struct flowsig_session_params *params,
					  const struct flowsig_grants *grants,
					  const struct flowsig_endpoints *ends, u64 wall)
{
	enum flowsig_refusal refusal = check_identity(policy, params, ends ? ends->source : NULL,
						      policy->capture ? 0 : wall);

	if (!grants || refusal == FLOWSIG_REFUSED_RETIRED)
		return refusal;
	if (is_revoked(policy, params, grants))
		return FLOWSIG_REFUSED_REVOKED;
	for (unsigned int i = 0; refusal && i < grants->count; i++) {
		enum flowsig_refusal own = check_grant(policy, &grants->at[i], params, ends, wall);

		refusal = own ? max_t(enum flowsig_refusal, refusal, own) : own;
	}
	return refusal;
}

static bool is_strong_enough(const struct flowsig_minimum *minimum,
			     const struct flowsig_session_params *params)
{
	return flowsig_minimum_takes(minimum, params->signature) &&
	       (params->signature != FLOWSIG_SIGNATURE_EFFS || params->modulus >= minimum->modulus);
}

static enum flowsig_refusal check_session(const struct flowsig_rx_policy *policy,
					  const struct flowsig_session_params *params,
					  const struct flowsig_grants *grants,
					  const struct flowsig_endpoints *ends, u64 wall)
{
	enum flowsig_refusal refusal = check_subject(policy, params, grants, ends, wall);

	if (refusal)
		return refusal;
	if (params->offline && !policy->capture)
		return FLOWSIG_REFUSED_OFFLINE;
	if (!is_strong_enough(&policy->minimum, params))
		return FLOWSIG_REFUSED_WEAK;
	if (!policy->clock_untrusted && !policy->capture &&
	    wall - min_t(u64, wall, params->horizon) > FLOWSIG_HORIZON_GRACE)
		return FLOWSIG_REFUSED_LONG_PAST;
	if (params->unbound && !policy->unbound)
		return FLOWSIG_REFUSED_UNBOUND;
	if (policy->capture && flowsig_signature_by_id(params->signature)->timed)
		return FLOWSIG_REFUSED_NO_EVIDENCE;
	return FLOWSIG_NOT_REFUSED;
}

enum flowsig_refusal flowsig_trust_session(const struct flowsig_rx_policy *policy,
					   const struct flowsig_session_params *params,
					   const struct flowsig_grants *grants, u64 wall)
{
	return check_session(policy, params, grants, NULL, wall);
}

enum flowsig_refusal flowsig_trust_admit(const struct flowsig_rx_policy *policy,
					 const struct flowsig_session_entry *session,
					 const struct flowsig_endpoints *ends, u64 wall)
{
	const struct flowsig_session_params *params = &session->params;
	enum flowsig_refusal refusal =
		check_session(policy, params, flowsig_grants_of(session->subject), ends, wall);

	if (refusal)
		return refusal;
	if (!params->unbound && params->group_count &&
	    !flowsig_ranges_cover(params->groups, params->group_count, ends->group,
				  get_unaligned_be16(ends->port)))
		return FLOWSIG_REFUSED_DESTINATION;
	if (flowsig_policy_wants_sync(policy, session->timed) && !session->synced)
		return FLOWSIG_REFUSED_UNSYNCED;
	return FLOWSIG_NOT_REFUSED;
}

enum flowsig_counter flowsig_refusal_verdict(enum flowsig_refusal refusal)
{
	switch (refusal) {
	case FLOWSIG_REFUSED_DESTINATION:
		return FLOWSIG_FORGED;
	case FLOWSIG_REFUSED_UNSYNCED:
	case FLOWSIG_REFUSED_NO_EVIDENCE:
	case FLOWSIG_REFUSED_BAD_KEY:
		return FLOWSIG_UNVERIFIABLE;
	default:
		return FLOWSIG_UNKNOWN_SESSION;
	}
}
