// SPDX-License-Identifier: GPL-2.0 OR MIT
/* A verifier's table of sessions: announcements and checkpoints in, ended sessions out. */
#include "library/verifier.h"

#define MAX_TIMED_BYTES	((size_t)FLOWSIG_MAX_TIMED_MIB << 20)
#define MAX_WATERMARKS	(4 * FLOWSIG_MAX_SESSIONS)

/* The latest time in a session's evicted windows. It outlasts the session, which may come back. */
struct watermark {
	u8 key[FLOWSIG_SESSION_ID_LEN];
	u64 time;
};

static bool is_idle(const struct flowsig_verifier *verifier,
		    const struct flowsig_verifier_session *session)
{
	return verifier->host.env.now.monotonic >
	       session->used + FLOWSIG_SESSION_IDLE_S * NSEC_PER_SEC;
}

static bool session_end(void *item, void *context)
{
	struct flowsig_verifier_session *session = item;
	struct flowsig_key *key = session->entry.core.key;
	struct flowsig_verifier *verifier = context;

	flowsig_verifier_time_stop(session);
	flowsig_collector_uninit(&session->collector);
	verifier->timed_bytes -= key->size;
	session->entry.subject->timed_bytes -= key->size;
	session->entry.subject->sessions--;
	key->ops->free(key);
	return true;
}

static bool has_room(const struct flowsig_verifier *verifier, size_t bytes)
{
	return verifier->sessions.count < FLOWSIG_MAX_SESSIONS &&
	       verifier->timed_bytes + bytes <= MAX_TIMED_BYTES;
}

/* Ends the session at this place, if it may. */
static bool give_way(struct flowsig_verifier *verifier, size_t at)
{
	struct flowsig_verifier_session *session = verifier->sessions.items[at];

	if (!flowsig_session_may_give_way(&session->entry, session->has_verified,
					  is_idle(verifier, session)))
		return false;
	session_end(session, verifier);
	flowsig_map_remove(&verifier->sessions, at);
	return true;
}

static bool make_room(struct flowsig_verifier *verifier, size_t bytes)
{
	struct flowsig_map *sessions = &verifier->sessions;

	for (size_t i = 0; i < sessions->count && !has_room(verifier, bytes); i++) {
		const struct flowsig_verifier_session *session = sessions->items[i];

		if (sessions->count == FLOWSIG_MAX_SESSIONS || session->entry.timed)
			i -= give_way(verifier, i);
	}
	return has_room(verifier, bytes);
}

/* Replays of a sender's announcements could fill its quota too, so its own sessions give way. */
static bool make_quota_room(struct flowsig_verifier *verifier,
			    const struct flowsig_subject *subject, size_t bytes)
{
	struct flowsig_map *sessions = &verifier->sessions;

	for (size_t i = 0; i < sessions->count && !flowsig_subject_has_room(subject, bytes); i++)
		if (((struct flowsig_verifier_session *)sessions->items[i])->entry.subject ==
		    subject)
			i -= give_way(verifier, i);
	return flowsig_subject_has_room(subject, bytes);
}

static struct flowsig_verifier_session *load(struct flowsig_verifier *verifier,
					     const struct flowsig_announcement *announcement,
					     struct flowsig_clock_choice clock)
{
	const struct flowsig_key_source source = {
		.public_key = announcement->key, .public_len = announcement->key_len,
	};
	const struct flowsig_session_params *params = &announcement->params;
	const struct watermark *mark = flowsig_map_find(&verifier->watermarks, params->hash);
	struct flowsig_verifier_session *session = NULL;
	struct flowsig_known_subject *known;
	struct flowsig_hors_params hors;
	struct flowsig_key *key;
	const char *cause;

	if (flowsig_signature_by_id(params->signature)->import(&key, &source, &cause))
		return NULL;
	known = flowsig_cert_store_subject(&verifier->certificates, params->identity);
	if (known && make_quota_room(verifier, &known->subject, key->size) &&
	    make_room(verifier, key->size))
		session = flowsig_map_get(&verifier->sessions, params->hash);
	if (!session) {
		key->ops->free(key);
		return NULL;
	}
	verifier->timed_bytes += key->size;
	known->subject.timed_bytes += key->size;
	known->subject.sessions++;
	session->entry.subject = &known->subject;
	session->used = verifier->host.env.now.monotonic;
	session->entry.params = *params;
	session->entry.synced = clock.sync;
	session->entry.clock_error_us = clock.error_us;
	session->entry.reported = session->used;
	session->entry.forgotten = mark ? mark->time : 0;
	flowsig_session_set_key(&session->entry, key);
	memcpy(session->service_key.hash, params->hash, FLOWSIG_HASH_LEN);
	memcpy(session->service_key.key, announcement->contact.key, FLOWSIG_SERVICE_KEY_LEN);
	if (flowsig_announcement_hors(announcement, &hors)) {
		session->collector.len = flowsig_hors_checkpoint_len(&hors);
		session->slack = flowsig_hors_slack(&hors);
	}
	flowsig_rx_host_session_ready(&verifier->host, &session->entry);
	return session;
}

static void note_heard(struct flowsig_verifier *verifier,
		       const struct flowsig_announcement *announcement, const u8 source[16],
		       enum flowsig_refusal refusal)
{
	const struct flowsig_grants *grants = flowsig_subjects_grants(&verifier->certificates.subjects,
								      announcement->params.identity);
	struct flowsig_verifier_watch *watch = &verifier->watch;
	struct flowsig_heard *heard = watch->heard;

	for (; heard < watch->heard + watch->heard_count; heard++)
		if (flowsig_pubkey_equal(&heard->identity, &announcement->identity))
			break;
	if (heard < watch->heard + watch->heard_count) {
		heard->refusal = refusal;
		return;
	}
	if (watch->heard_count == ARRAY_SIZE(watch->heard) ||
	    !flowsig_rate_take(&verifier->heard_clock, verifier->host.env.now.monotonic,
			       NSEC_PER_SEC / FLOWSIG_MAX_PROBLEMS, NSEC_PER_SEC) ||
	    !flowsig_announcement_verify(announcement))
		return;
	*heard = (struct flowsig_heard){
		.params = announcement->params, .identity = announcement->identity,
		.source.len = 128, .refusal = refusal,
	};
	if (grants && grants->count)
		memcpy(heard->name, grants->at[grants->count - 1].name, sizeof(heard->name));
	memcpy(heard->source.addr, source, sizeof(heard->source.addr));
	watch->heard_count++;
}

static void take_announcement(struct flowsig_verifier *verifier, const u8 *message, size_t len,
			      const u8 source[16], u32 interface)
{
	struct flowsig_verifier_session *session;
	struct flowsig_announcement announcement;
	struct flowsig_clock_choice clock;
	enum flowsig_refusal refusal = FLOWSIG_NOT_REFUSED;
	struct flowsig_trusted terms;
	bool afresh;

	if (!flowsig_announcement_parse(&announcement, message, len))
		return;
	session = flowsig_map_find(&verifier->sessions, announcement.params.hash);
	afresh = !session;
	/* The hash covers the signature too, so one that is loaded needs no second check. */
	if (session &&
	    memcmp(session->entry.params.hash, announcement.params.hash, FLOWSIG_HASH_LEN))
		return;
	if (!session) {
		refusal = flowsig_trust_store_admit(&verifier->trust, &announcement,
						    flowsig_cert_store_grants(&verifier->certificates,
									      announcement.params.identity),
						    verifier->host.env.now.wall, &terms, &clock);
		if (refusal == FLOWSIG_REFUSED_BAD_SIGNATURE)
			return;
		session = refusal ? NULL : load(verifier, &announcement, clock);
	}
	if (!session) {
		note_heard(verifier, &announcement, source, refusal);
	} else if (session->entry.synced) {
		session->interface = interface;
		flowsig_verifier_time_heard(verifier, session, &announcement, source, afresh);
	}
}

static void take_piece(struct flowsig_verifier *verifier, const u8 *message, size_t len)
{
	struct flowsig_verifier_session *session;
	struct flowsig_collector *collector;
	struct flowsig_session_entry *entry;

	session = flowsig_map_find(&verifier->sessions, flowsig_control_session(message));
	if (!session || !session->collector.len)
		return;
	collector = &session->collector;
	entry = &session->entry;
	if (flowsig_collector_add(collector, &session->service_key, message, len) != 1)
		return;
	if (entry->timed->checkpoint(entry->core.key, collector->shares, collector->len))
		collector->finished = false;
	flowsig_collector_uninit(collector);
	if (entry->wanted) {
		entry->wanted = false;
		flowsig_rx_host_session_ready(&verifier->host, entry);
	}
}

void flowsig_verifier_take_control(struct flowsig_verifier *verifier,
				   const struct flowsig_datagram *message, u32 interface)
{
	u8 kind = flowsig_control_kind(message->payload, message->len);
	const u8 *bytes = message->payload;
	int len = message->len;

	if (kind == FLOWSIG_KIND_PART)
		len = flowsig_assemblies_add(&verifier->assemblies, bytes, len, &bytes);
	if (flowsig_kind_is_credential(kind))
		flowsig_cert_store_take(&verifier->certificates, bytes, len,
					verifier->host.env.now.wall);
	else if (kind == FLOWSIG_KIND_PIECE)
		take_piece(verifier, bytes, len);
	else if (len > 0)
		take_announcement(verifier, bytes, len, message->ends.source, interface);
}

static bool stream_forget(struct flowsig_rx_host *host, const struct flowsig_rx_stream *stream)
{
	struct flowsig_verifier *verifier = flowsig_verifier_of(host);
	struct flowsig_verifier_session *session;
	struct watermark *mark;

	session = flowsig_map_find(&verifier->sessions, stream->key.session);
	if (session)
		flowsig_rx_stream_forget(stream, &session->entry);
	mark = flowsig_map_get(&verifier->watermarks, stream->key.session);
	if (!mark)
		return false;
	mark->time = max_t(u64, mark->time, stream->receiver.newest);
	if (verifier->watermarks.count > MAX_WATERMARKS)
		flowsig_map_remove(&verifier->watermarks, 0);
	return true;
}

static bool session_ends(void *item, void *context)
{
	const struct flowsig_verifier_session *session = item;
	const struct flowsig_session_entry *entry = &session->entry;
	const struct flowsig_clock_choice clock = { entry->synced, entry->clock_error_us };
	const struct flowsig_verifier *verifier = context;
	const struct flowsig_time *now = &verifier->host.env.now;

	if (!flowsig_session_is_over(entry, now, is_idle(verifier, session),
				     verifier->policy.tolerance) &&
	    flowsig_trust_store_keeps(&verifier->trust, &entry->params,
				      flowsig_grants_of(entry->subject), now->wall, clock))
		return false;
	return session_end(item, context);
}

void flowsig_verifier_sweep(struct flowsig_verifier *verifier)
{
	flowsig_rx_host_sweep(&verifier->host, stream_forget);
	flowsig_map_sweep(&verifier->sessions, session_ends, verifier);
}

void flowsig_verifier_sessions_init(struct flowsig_verifier *verifier)
{
	verifier->sessions = FLOWSIG_MAP(struct flowsig_verifier_session, FLOWSIG_MAX_SESSIONS);
	verifier->watermarks = FLOWSIG_MAP(struct watermark, MAX_WATERMARKS + 1);
	flowsig_timers_init(&verifier->requests);
}

void flowsig_verifier_sessions_uninit(struct flowsig_verifier *verifier)
{
	flowsig_map_sweep(&verifier->sessions, session_end, verifier);
	flowsig_map_uninit(&verifier->sessions);
	flowsig_map_uninit(&verifier->watermarks);
}
