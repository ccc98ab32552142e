// SPDX-License-Identifier: GPL-2.0
#include "capture/roster.h"

void flowsig_roster_init(struct flowsig_roster *roster, const struct flowsig_flow *flow)
{
	roster->flow = flow;
	roster->trusted = FLOWSIG_MAP(struct flowsig_announced, FLOWSIG_MAX_SESSIONS);
	roster->strangers = FLOWSIG_MAP(struct flowsig_announced, FLOWSIG_MAX_STRANGERS);
}

void flowsig_roster_uninit(struct flowsig_roster *roster)
{
	for (size_t i = 0; i < roster->trusted.count; i++) {
		const struct flowsig_announced *session = roster->trusted.items[i];

		if (session->core.key)
			session->core.key->ops->free(session->core.key);
	}
	flowsig_map_uninit(&roster->trusted);
	flowsig_map_uninit(&roster->strangers);
}

const struct flowsig_announced *flowsig_roster_find(const struct flowsig_roster *roster,
						    const u8 *id)
{
	return flowsig_map_find(&roster->trusted, id) ?: flowsig_map_find(&roster->strangers, id);
}

static bool is_for(const struct flowsig_trust *trust, const struct flowsig_announced *session)
{
	return !memcmp(trust->identity, session->charter.identity, sizeof(trust->identity));
}

bool flowsig_roster_trusts_source(const struct flowsig_roster *roster,
				  const struct flowsig_announced *session, const u8 source[16])
{
	for (size_t i = 0; !session->from_anywhere && i < roster->flow->trust_count; i++) {
		const struct flowsig_trust *trust = &roster->flow->trust[i];

		if (is_for(trust, session) && session->horizon <= trust->until &&
		    flowsig_prefix_covers(&trust->from, source))
			return true;
	}
	return session->from_anywhere;
}

bool flowsig_roster_covers(const struct flowsig_roster *roster, const u8 group[16], u16 port)
{
	for (size_t i = 0; i < roster->trusted.count; i++) {
		const struct flowsig_announced *session = roster->trusted.items[i];

		if (flowsig_ranges_cover(session->charter.groups, session->charter.group_count,
					 group, port))
			return true;
	}
	return false;
}

static void weigh_trust(const struct flowsig_flow *flow, struct flowsig_announced *session)
{
	session->verdict = FLOWSIG_UNKNOWN_SESSION;
	session->refusal = "is signed in the name of a key that is not trusted";
	for (size_t i = 0; i < flow->trust_count; i++) {
		const struct flowsig_trust *trust = &flow->trust[i];

		if (!is_for(trust, session))
			continue;
		session->refusal = "is from a session that ends after its key's 'until'";
		if (session->horizon > trust->until)
			continue;
		session->trusted = true;
		session->from_anywhere |= !(trust->flags & FLOWSIG_TRUST_FROM);
	}
}

/* Returns NULL, or why the session cannot be used. */
static const char *load(const struct flowsig_flow *flow, struct flowsig_announced *session,
			const struct flowsig_announcement *announcement)
{
	const struct flowsig_signature *ops = flowsig_signature_by_id(session->charter.signature);
	const struct flowsig_key_source source = {
		.public_key = announcement->key,
		.public_len = announcement->key_len,
	};
	struct flowsig_key *key;
	const char *cause;

	if (session->charter.unbound && !flow->unbound)
		return "is from a session that binds no addresses; see --bind-addresses off";
	if (!flowsig_minimum_allows(&flow->minimum, ops->id, session->charter.modulus))
		return "is from a session whose key is below --signatures or --min-modulus";
	session->verdict = FLOWSIG_UNVERIFIABLE;
	if (ops->timed)
		return "is signed with TV-HORS, which anyone can forge afterwards: a capture of it is no evidence";
	if (ops->import(&key, &source, &cause))
		return "is from a session whose key cannot be used";
	flowsig_charter_session(&session->core, &session->charter, key);
	session->partly_checked = ops->checked_len(key, flow->verify_level) < key->signature_len;
	return NULL;
}

const char *flowsig_roster_hear(struct flowsig_roster *roster, const u8 *message, size_t len,
				const struct flowsig_announced **session, bool *is_new)
{
	struct flowsig_announcement announcement;
	struct flowsig_announced heard = {}, *kept;

	*session = NULL;
	*is_new = false;
	if (!flowsig_announcement_parse(&announcement, message, len))
		return "is an announcement that is altered, misdated or from a newer flowsig";
	memcpy(heard.key, announcement.charter.hash, sizeof(heard.key));
	heard.charter = announcement.charter;
	heard.identity = announcement.identity;
	heard.period = announcement.period;
	heard.horizon = announcement.horizon;
	weigh_trust(roster->flow, &heard);

	kept = flowsig_map_find(heard.trusted ? &roster->trusted : &roster->strangers, heard.key);
	if (kept && memcmp(kept->charter.hash, heard.charter.hash, FLOWSIG_HASH_LEN))
		return "is an announcement with the id of another session";
	if (kept) {
		*session = kept;
		return NULL;
	}

	if (heard.trusted && !flowsig_announcement_verify(&announcement))
		return "is an announcement that its trusted key did not sign";
	kept = flowsig_map_get(heard.trusted ? &roster->trusted : &roster->strangers, heard.key);
	if (!kept)
		return heard.trusted ? "announces more sessions than one run can hold" : NULL;
	*kept = heard;
	if (kept->trusted)
		kept->refusal = load(roster->flow, kept, &announcement);
	*session = kept;
	*is_new = true;
	return NULL;
}
