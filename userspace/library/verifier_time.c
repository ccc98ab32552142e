// SPDX-License-Identifier: GPL-2.0 OR MIT
/* Asks senders for their time, and keeps each session's bound. */
#include "library/verifier.h"

void flowsig_verifier_time_stop(struct flowsig_verifier_session *session)
{
	if (session->timer.due)
		list_del(&session->timer.link);
	session->timer.due = 0;
}

static void ask_after(struct flowsig_verifier *verifier, struct flowsig_verifier_session *session,
		      u64 delay)
{
	flowsig_verifier_time_stop(session);
	flowsig_timers_add(&verifier->requests, &session->timer,
			   verifier->host.env.now.monotonic + delay);
}

static void address_inherit(const struct flowsig_verifier *verifier,
			    struct flowsig_verifier_session *session, u16 port)
{
	for (size_t i = verifier->sessions.count; i--;) {
		const struct flowsig_verifier_session *other = verifier->sessions.items[i];

		if (!memcmp(other->entry.params.identity, session->entry.params.identity,
			    FLOWSIG_HASH_LEN) &&
		    flowsig_time_client_inherit(&session->client, &other->client, port))
			return;
	}
}

void flowsig_verifier_time_heard(struct flowsig_verifier *verifier,
				 struct flowsig_verifier_session *session,
				 const struct flowsig_announcement *announcement,
				 const u8 source[16], bool afresh)
{
	if (!announcement->contact.port) {
		session->sync = FLOWSIG_SYNC_NO_SERVICE;
		return;
	}
	if (afresh)
		address_inherit(verifier, session, announcement->contact.port);
	if (flowsig_time_client_heard(&session->client, announcement, source, session->interface,
				      afresh))
		ask_after(verifier, session, 0);
}

static void ask(struct flowsig_verifier *verifier, struct flowsig_verifier_session *session)
{
	struct flowsig_time_client *client = &session->client;
	u8 request[FLOWSIG_TIME_REQUEST_LEN];
	struct flowsig_datagram datagram = { .payload = request, .len = sizeof(request) };
	u64 delay = flowsig_time_client_ask(client, request, &session->service_key,
					    verifier->host.env.now.raw);
	bool sent = false;

	if (!delay) {
		if (session->sync != FLOWSIG_SYNC_BAD_REPLY)
			session->sync = FLOWSIG_SYNC_NO_REPLY;
		return;
	}
	for (size_t i = 0; i < FLOWSIG_TIME_ADDRESSES; i++) {
		if (!flowsig_time_client_asks_at(client, i, sent))
			continue;
		memcpy(datagram.ends.group, client->addresses[i].address,
		       sizeof(datagram.ends.group));
		put_unaligned_be16(client->addresses[i].port, datagram.ends.port);
		sent |= flowsig_output_time(&verifier->output, &datagram,
					    client->addresses[i].ifindex ?: session->interface);
	}
	ask_after(verifier, session, delay);
}

void flowsig_verifier_time_ask(struct flowsig_verifier *verifier)
{
	struct flowsig_timer *timer;

	while ((timer = flowsig_timers_pop(&verifier->requests,
					   verifier->host.env.now.monotonic))) {
		timer->due = 0;
		ask(verifier, container_of(timer, struct flowsig_verifier_session, timer));
	}
}

void flowsig_verifier_time_reply(struct flowsig_verifier *verifier,
				 const struct flowsig_datagram *reply, u32 interface)
{
	u64 raw = verifier->host.env.now.raw;
	struct flowsig_verifier_session *session;
	struct flowsig_bound bound;
	int err;

	session = flowsig_map_find(&verifier->sessions, flowsig_control_session(reply->payload));
	if (!session)
		return;
	err = flowsig_asker_take_reply(&session->client.asker, &bound, &session->service_key,
				       reply->payload, reply->len, raw);
	if (err == -EBADMSG && session->client.unanswered)
		session->sync = FLOWSIG_SYNC_BAD_REPLY;
	if (err || !flowsig_bound_is_valid(&bound, raw))
		return;
	session->sync = FLOWSIG_SYNC_ANSWERED;
	ask_after(verifier, session,
		  flowsig_time_client_answered(&session->client, &bound, reply->ends.source,
					       get_unaligned_be16(reply->ends.source_port),
					       interface));
	if (!flowsig_bound_replaces(&bound, session->entry.bound, raw))
		return;
	session->bound = bound;
	if (!session->entry.bound) {
		session->entry.bound = &session->bound;
		flowsig_rx_host_session_ready(&verifier->host, &session->entry);
	}
}

void flowsig_verifier_time_forget(struct flowsig_verifier *verifier)
{
	for (size_t i = 0; i < verifier->sessions.count; i++) {
		struct flowsig_verifier_session *session = verifier->sessions.items[i];

		session->entry.bound = NULL;
		session->client.asker = (struct flowsig_asker){};
		if (session->timer.due) {
			session->client.unanswered = 0;
			ask_after(verifier, session, 0);
		}
	}
}
