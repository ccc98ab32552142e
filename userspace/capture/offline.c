// SPDX-License-Identifier: GPL-2.0
#include "capture/signer.h"
#include "proto/identity/evolution.h"
#include "proto/session/effs_keygen.h"

static int announce(struct flowsig_offline *session, const struct flowsig_section *section,
		    const struct flowsig_key_source *pair, const struct flowsig_identity *identity,
		    u64 now, struct flowsig_error *error)
{
	const struct flowsig_session_config *session_config = &section->session_config;
	struct flowsig_contact contact = {};
	int len;

	session->entry.params = flowsig_section_params(section);
	session->entry.params.not_before = now;
	session->entry.params.not_after = now + session_config->lifetime_us * NSEC_PER_USEC;
	session->entry.params.offline = true;
	/* Nothing is ever signed under this key, which only makes the session's id random. */
	flowsig_random(contact.key, sizeof(contact.key));
	len = flowsig_announcement_build(session->announcement, &session->entry.params, &contact,
					 pair->public_key, pair->public_len, identity);
	if (len < 0)
		return flowsig_error_set(error, len, "cannot make an announcement: %s",
					 strerror(-len));
	flowsig_session_set_announcement(&session->entry, session->announcement, len);
	session->entry.serial = 1;
	return 0;
}

static int announce_now(struct flowsig_offline *session, const struct flowsig_section *section,
			const struct flowsig_key_source *pair, struct flowsig_identity *identity,
			const char *state, struct flowsig_error *error)
{
	struct flowsig_evolution evolution = { .state = state };
	u64 now = flowsig_clock_ns(CLOCK_REALTIME);
	int err = flowsig_evolution_reach(&evolution, identity, now, error) ?:
		  announce(session, section, pair, evolution.copy ?: identity, now, error);

	flowsig_evolution_warn(&evolution, flowsig_identity_path(identity), false);
	flowsig_identity_close(evolution.copy);
	return err;
}

int flowsig_offline_open(struct flowsig_offline *session, const struct flowsig_section *section,
			 struct flowsig_identity *identity, const char *state,
			 struct flowsig_error *error)
{
	const char *cause = "out of memory";
	struct flowsig_key_source pair = {};
	struct flowsig_key *key;
	int err;

	session->entry = (struct flowsig_session_entry){};
	session->credentials = section->credentials.len ? &section->credentials : NULL;
	if (section->session_config.signature != &flowsig_effs)
		return flowsig_error_set(error, -EINVAL, "only eFFS signs captures");
	err = flowsig_effs_keygen(&pair, section->session_config.modulus,
				  section->session_config.levels) ?:
	      flowsig_effs.import(&key, &pair, &cause);
	if (err) {
		flowsig_error_set(error, err, "cannot make a session key: %s", cause);
	} else {
		err = announce_now(session, section, &pair, identity, state, error);
		if (err)
			key->ops->free(key);
		else
			flowsig_session_set_key(&session->entry, key);
	}
	flowsig_key_source_free(&pair);
	return err;
}

void flowsig_offline_close(struct flowsig_offline *session)
{
	if (session->entry.core.key)
		session->entry.core.key->ops->free(session->entry.core.key);
	session->entry.core.key = NULL;
}
