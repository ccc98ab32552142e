// SPDX-License-Identifier: GPL-2.0
#include "capture/sealer.h"
#include "proto/identity/evolution.h"
#include "proto/session/effs_keygen.h"

static int announce(struct flowsig_offline *session, const struct flowsig_section *section,
		    const struct flowsig_key_source *pair, const struct flowsig_identity *identity,
		    u64 now, struct flowsig_why *why)
{
	const struct flowsig_recipe *recipe = &section->recipe;
	struct flowsig_contact contact = {};
	int len;

	session->charter = flowsig_section_charter(section);
	session->charter.not_before = now;
	session->charter.not_after = now + recipe->lifetime_us * NSEC_PER_USEC;
	session->charter.offline = true;
	/* Nothing is ever signed under this key, which only makes the session's id random. */
	flowsig_random(contact.key, sizeof(contact.key));
	len = flowsig_announcement_build(session->announcement, &session->charter, &contact,
					 pair->public_key, pair->public_len, identity);
	if (len < 0)
		return flowsig_why_set(why, len, "cannot make an announcement: %s", strerror(-len));
	session->announcement_len = len;
	return 0;
}

static int announce_now(struct flowsig_offline *session, const struct flowsig_section *section,
			const struct flowsig_key_source *pair, struct flowsig_identity *identity,
			const char *state, struct flowsig_why *why)
{
	struct flowsig_evolution evolution = { .state = state };
	u64 now = flowsig_clock_ns(CLOCK_REALTIME);
	int err = flowsig_evolution_reach(&evolution, identity, now, why) ?:
		  announce(session, section, pair, evolution.copy ?: identity, now, why);

	flowsig_evolution_warn(&evolution, flowsig_identity_path(identity), false);
	flowsig_identity_close(evolution.copy);
	return err;
}

int flowsig_offline_open(struct flowsig_offline *session, const struct flowsig_section *section,
			 struct flowsig_identity *identity, const char *state,
			 struct flowsig_why *why)
{
	const char *cause = "out of memory";
	struct flowsig_key_source pair = {};
	struct flowsig_key *key;
	int err;

	session->core.key = NULL;
	if (section->recipe.signature != &flowsig_effs)
		return flowsig_why_set(why, -EINVAL, "only eFFS signs captures");
	err = flowsig_effs_keygen(&pair, section->recipe.modulus, section->recipe.levels) ?:
	      flowsig_effs.import(&key, &pair, &cause);
	if (err) {
		flowsig_why_set(why, err, "cannot make a session key: %s", cause);
	} else {
		err = announce_now(session, section, &pair, identity, state, why);
		if (err)
			key->ops->free(key);
		else
			flowsig_charter_session(&session->core, &session->charter, key);
	}
	flowsig_key_source_free(&pair);
	return err;
}

void flowsig_offline_close(struct flowsig_offline *session)
{
	if (session->core.key)
		session->core.key->ops->free(session->core.key);
	session->core.key = NULL;
}
