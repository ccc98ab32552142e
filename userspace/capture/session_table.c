// SPDX-License-Identifier: GPL-2.0
#include "capture/session_table.h"

void flowsig_session_table_init(struct flowsig_session_table *sessions,
				const struct flowsig_flow *flow)
{
	sessions->flow = flow;
	sessions->trusted = FLOWSIG_MAP(struct flowsig_announced, FLOWSIG_MAX_SESSIONS);
	sessions->strangers = FLOWSIG_MAP(struct flowsig_announced, FLOWSIG_MAX_STRANGERS);
}

void flowsig_session_table_uninit(struct flowsig_session_table *sessions)
{
	for (size_t i = 0; i < sessions->trusted.count; i++) {
		const struct flowsig_announced *session = sessions->trusted.items[i];

		if (session->core.key)
			session->core.key->ops->free(session->core.key);
	}
	flowsig_map_uninit(&sessions->trusted);
	flowsig_map_uninit(&sessions->strangers);
}

const struct flowsig_announced *flowsig_session_table_find(const struct flowsig_session_table *sessions,
							   const u8 *id)
{
	return flowsig_map_find(&sessions->trusted, id) ?:
	       flowsig_map_find(&sessions->strangers, id);
}

static bool is_for(const struct flowsig_trust *trust, const struct flowsig_announced *session)
{
	return !memcmp(trust->identity, session->params.identity, sizeof(trust->identity));
}

bool flowsig_session_table_trusts_source(const struct flowsig_session_table *sessions,
					 const struct flowsig_announced *session,
					 const u8 source[16])
{
	for (size_t i = 0; !session->from_anywhere && i < sessions->flow->trust_count; i++) {
		const struct flowsig_trust *trust = &sessions->flow->trust[i];

		if (is_for(trust, session) && session->horizon <= trust->until &&
		    flowsig_prefix_covers(&trust->from, source))
			return true;
	}
	return session->from_anywhere;
}

bool flowsig_session_table_covers(const struct flowsig_session_table *sessions, const u8 group[16],
				  u16 port)
{
	for (size_t i = 0; i < sessions->trusted.count; i++) {
		const struct flowsig_announced *session = sessions->trusted.items[i];

		if (flowsig_ranges_cover(session->params.groups, session->params.group_count,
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
	const struct flowsig_signature *ops = flowsig_signature_by_id(session->params.signature);
	const struct flowsig_key_source source = {
		.public_key = announcement->key,
		.public_len = announcement->key_len,
	};
	struct flowsig_key *key;
	const char *cause;

	if (session->params.unbound && !flow->unbound)
		return "is from a session that binds no addresses; see --bind-addresses off";
	if (!flowsig_minimum_allows(&flow->minimum, ops->id, session->params.modulus))
		return "is from a session whose key is below --signatures or --min-modulus";
	session->verdict = FLOWSIG_UNVERIFIABLE;
	if (ops->timed)
		return "is signed with TV-HORS, which anyone can forge afterwards: a capture of it is no evidence";
	if (ops->import(&key, &source, &cause))
		return "is from a session whose key cannot be used";
	flowsig_params_session(&session->core, &session->params, key);
	session->partly_checked = ops->checked_len(key, flow->verify_level) < key->signature_len;
	return NULL;
}

const char *flowsig_session_table_hear(struct flowsig_session_table *sessions, const u8 *message,
				       size_t len,
				       const struct flowsig_announced **session, bool *is_new)
{
	struct flowsig_announcement announcement;
	struct flowsig_announced heard = {}, *kept;

	*session = NULL;
	*is_new = false;
	if (!flowsig_announcement_parse(&announcement, message, len))
		return "is an announcement that is altered, misdated or from a newer flowsig";
	memcpy(heard.key, announcement.params.hash, sizeof(heard.key));
	heard.params = announcement.params;
	heard.identity = announcement.identity;
	heard.period = announcement.period;
	heard.horizon = announcement.horizon;
	weigh_trust(sessions->flow, &heard);

	kept = flowsig_map_find(heard.trusted ? &sessions->trusted : &sessions->strangers,
				heard.key);
	if (kept && memcmp(kept->params.hash, heard.params.hash, FLOWSIG_HASH_LEN))
		return "is an announcement with the id of another session";
	if (kept) {
		*session = kept;
		return NULL;
	}

	if (heard.trusted && !flowsig_announcement_verify(&announcement))
		return "is an announcement that its trusted key did not sign";
	kept = flowsig_map_get(heard.trusted ? &sessions->trusted : &sessions->strangers, heard.key);
	if (!kept)
		return heard.trusted ? "announces more sessions than one run can hold" : NULL;
	*kept = heard;
	if (kept->trusted)
		kept->refusal = load(sessions->flow, kept, &announcement);
	*session = kept;
	*is_new = true;
	return NULL;
}
