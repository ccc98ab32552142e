// SPDX-License-Identifier: GPL-2.0
#include "capture/session_table.h"

const char *flowsig_refusal_reason(enum flowsig_refusal refusal)
{
	static const char *const reasons[FLOWSIG_REFUSAL_COUNT] = {
		[FLOWSIG_REFUSED_UNTRUSTED] = "is signed in the name of a key that is not trusted",
		[FLOWSIG_REFUSED_RETIRED] = "is from a session that ends after its key's 'until'",
		[FLOWSIG_REFUSED_CERT_DATES] = "is dated outside its sender's certificate",
		[FLOWSIG_REFUSED_CERT_UNBOUND] =
			"is from a session that binds no addresses, which its certificate does not allow",
		[FLOWSIG_REFUSED_CERT_GROUP] =
			"goes to a group that its sender's certificate does not allow",
		[FLOWSIG_REFUSED_REVOKED] = "is from a session that ends after its key was revoked",
		[FLOWSIG_REFUSED_SOURCE] = "is from a source that its key is not trusted for",
		[FLOWSIG_REFUSED_WEAK] =
			"is from a session whose key is below --signatures or --min-modulus",
		[FLOWSIG_REFUSED_UNBOUND] =
			"is from a session that binds no addresses; see --bind-addresses off",
		[FLOWSIG_REFUSED_UNTIMELY] =
			"is from a session that was not valid within --max-age of its capture time",
		[FLOWSIG_REFUSED_DESTINATION] =
			"goes to a destination that its session does not sign",
		[FLOWSIG_REFUSED_NO_EVIDENCE] =
			"is signed with TV-HORS, which anyone can forge afterwards: a capture of it is no evidence",
		[FLOWSIG_REFUSED_BAD_KEY] = "is from a session whose key cannot be used",
	};

	return reasons[refusal];
}

void flowsig_session_table_init(struct flowsig_session_table *sessions,
				const struct flowsig_flow *flow,
				const struct flowsig_rx_policy *policy)
{
	flowsig_cert_store_init(&sessions->certificates);
	flowsig_cert_store_configure(&sessions->certificates,
				     &(struct flowsig_flows){ (struct flowsig_flow *)flow, 1 });
	sessions->policy = policy;
	sessions->until = U64_MAX;
	sessions->trusted = FLOWSIG_MAP(struct flowsig_announced, FLOWSIG_MAX_SESSIONS);
	sessions->strangers = FLOWSIG_MAP(struct flowsig_announced, FLOWSIG_MAX_STRANGERS);
}

void flowsig_session_table_uninit(struct flowsig_session_table *sessions)
{
	for (size_t i = 0; i < sessions->trusted.count; i++) {
		const struct flowsig_announced *session = sessions->trusted.items[i];

		if (session->entry.core.key)
			session->entry.core.key->ops->free(session->entry.core.key);
	}
	flowsig_map_uninit(&sessions->trusted);
	flowsig_map_uninit(&sessions->strangers);
	flowsig_cert_store_uninit(&sessions->certificates);
}

struct flowsig_announced *flowsig_session_table_find(const struct flowsig_session_table *sessions,
						     const u8 *id)
{
	return flowsig_map_find(&sessions->trusted, id) ?:
	       flowsig_map_find(&sessions->strangers, id);
}

bool flowsig_session_table_covers(const struct flowsig_session_table *sessions, const u8 group[16],
				  u16 port)
{
	for (size_t i = 0; i < sessions->trusted.count; i++) {
		const struct flowsig_announced *session = sessions->trusted.items[i];
		const struct flowsig_session_params *params = &session->entry.params;

		if (flowsig_ranges_cover(params->groups, params->group_count, group, port))
			return true;
	}
	return false;
}

static enum flowsig_refusal load_key(struct flowsig_announced *session,
				     const struct flowsig_announcement *announcement, u8 level)
{
	const struct flowsig_signature *ops =
		flowsig_signature_by_id(announcement->params.signature);
	const struct flowsig_key_source source = {
		.public_key = announcement->key,
		.public_len = announcement->key_len,
	};
	struct flowsig_key *key;
	const char *cause;

	if (ops->import(&key, &source, &cause))
		return FLOWSIG_REFUSED_BAD_KEY;
	flowsig_session_set_key(&session->entry, key);
	session->partly_checked = ops->checked_len(key, level) < key->signature_len;
	return FLOWSIG_NOT_REFUSED;
}

/* A later certificate may mend these, so such a session stays a stranger until then. */
static bool is_of_certificate(enum flowsig_refusal refusal)
{
	return refusal >= FLOWSIG_REFUSED_CERT_DATES && refusal <= FLOWSIG_REFUSED_CERT_GROUP;
}

static bool subject_attach(struct flowsig_session_table *sessions,
			   struct flowsig_announced *session)
{
	const struct flowsig_rx_policy *policy = sessions->policy;
	const struct flowsig_grant *grant;
	struct flowsig_known_subject *known;

	known = flowsig_cert_store_subject(&sessions->certificates, session->entry.params.identity);
	if (!known)
		return false;
	known->subject.sessions++;
	session->entry.subject = &known->subject;
	grant = flowsig_grants_last(&known->grants, policy->authorities, policy->authority_count);
	if (grant)
		memcpy(session->name, grant->name, sizeof(session->name));
	return true;
}

const char *flowsig_session_table_add(struct flowsig_session_table *sessions, const u8 *message,
				      size_t len, struct flowsig_announced **session)
{
	struct flowsig_announcement announcement;
	const struct flowsig_session_params *params = &announcement.params;
	struct flowsig_announced *kept;
	enum flowsig_refusal refusal;
	struct flowsig_map *table;
	bool trusted;

	*session = NULL;
	if (!flowsig_announcement_parse(&announcement, message, len))
		return "is an announcement that is altered, misdated or from a newer flowsig";
	refusal = flowsig_trust_session(sessions->policy, params,
					flowsig_cert_store_grants(&sessions->certificates, params->identity),
					0);
	if (refusal != FLOWSIG_REFUSED_UNTRUSTED && params->horizon > sessions->until)
		refusal = FLOWSIG_REFUSED_RETIRED;
	trusted = refusal != FLOWSIG_REFUSED_UNTRUSTED && refusal != FLOWSIG_REFUSED_RETIRED &&
		  refusal != FLOWSIG_REFUSED_REVOKED && !is_of_certificate(refusal);
	table = trusted ? &sessions->trusted : &sessions->strangers;

	kept = flowsig_map_find(table, params->hash);
	if (kept && memcmp(kept->entry.params.hash, params->hash, FLOWSIG_HASH_LEN))
		return "is an announcement with the id of another session";
	if (kept) {
		kept->times_announced++;
		*session = kept;
		return NULL;
	}

	if (trusted && !flowsig_announcement_verify(&announcement))
		return "is an announcement that its trusted key did not sign";
	kept = flowsig_map_get(table, params->hash);
	if (!kept)
		return trusted ? "announces more sessions than one run can hold" : NULL;
	kept->entry.params = *params;
	kept->identity = announcement.identity;
	kept->period = announcement.period;
	kept->trusted = trusted;
	kept->entry.refusal = refusal ?: load_key(kept, &announcement, sessions->policy->level);
	if (trusted && !subject_attach(sessions, kept))
		kept->entry.refusal = FLOWSIG_REFUSED_BAD_KEY;
	*session = kept;
	return NULL;
}
