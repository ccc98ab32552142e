// SPDX-License-Identifier: GPL-2.0 OR MIT
/*
 * The way of an inbound packet: find its proof, in a trailer or in a manifest, then
 * its session; ask whether the flow trusts that; and have its scheme check it
 * against its stream.
 */
#include "../base/range.h"
#include "../scheme/manifest.h"
#include "verify.h"

/* That an untouched packet is tried against. Only unbound ones share a path for long. */
#define MAX_STREAMS_ON_PATH	128
/* Covers a packet that read the clock just before the host's sweep did. */
#define EVICTION_MARGIN		NSEC_PER_SEC

static enum flowsig_counter refuse(struct flowsig_result *result, enum flowsig_refusal refusal)
{
	result->refusal = refusal;
	return flowsig_refusal_verdict(refusal);
}

static struct flowsig_session_entry *visible_session(struct flowsig_rx_env *env, const u8 *id)
{
	struct flowsig_session_entry *session = flowsig_host_session(env, id);

	return session && READ_ONCE(session->generation) <= env->generation ? session : NULL;
}

/*
 * The times that a packet may be dated, as of its arrival. A control message belongs
 * to no flow and gets the widest; its packets meet their flow's. Returns
 * FLOWSIG_PENDING if nothing is known of the sender's clock.
 */
static enum flowsig_counter set_terms(struct flowsig_terms *terms, const struct flowsig_rx_env *env,
				      const struct flowsig_rx_policy *policy,
				      struct flowsig_rx_packet *packet,
				      const struct flowsig_session_entry *session)
{
	u64 tolerance = policy ? policy->tolerance : env->flows->tolerance;
	u64 now, age = tolerance;

	*terms = (struct flowsig_terms){
		.latest = U64_MAX,
		.level = policy ? policy->level : FLOWSIG_ALL_LEVELS,
	};
	if (session->params.offline)
		return FLOWSIG_VERIFIED;
	if (!flowsig_session_sender_time(session, &packet->arrival, &now))
		return FLOWSIG_PENDING;
	if (!flowsig_params_are_timely(&session->params, now, tolerance))
		return refuse(&packet->result, FLOWSIG_REFUSED_UNTIMELY);
	terms->now = now;
	if (session->timed && !flowsig_session_upper_bound(session, &packet->arrival, &terms->now))
		return FLOWSIG_PENDING;

	/* Counted back from now, so that correcting a wrong clock does not strand the flow. */
	if (policy && !policy->capture)
		age = min_t(u64, age, max_t(s64, packet->arrival.monotonic - policy->since, 0));
	terms->earliest = max_t(s64, now - age, READ_ONCE(session->forgotten) + 1);
	terms->latest = now + tolerance;
	return FLOWSIG_VERIFIED;
}

/* A live packet that has waited must not outlast its key. A captured one has only its own time. */
static u64 trust_time(const struct flowsig_rx_env *env, const struct flowsig_rx_policy *policy,
		      const struct flowsig_rx_packet *packet)
{
	return policy->capture ? packet->arrival.wall : env->now.wall;
}

/* Returns as set_terms() does, if the session may sign this packet at all. */
static enum flowsig_counter admit(struct flowsig_terms *terms, const struct flowsig_rx_env *env,
				  struct flowsig_rx_packet *packet,
				  const struct flowsig_session_entry *session)
{
	enum flowsig_refusal refusal = session->refusal;
	enum flowsig_counter verdict;

	if (!refusal && packet->policy)
		refusal = flowsig_trust_admit(packet->policy, session, &packet->datagram.ends,
					      trust_time(env, packet->policy, packet));
	memcpy(packet->result.signer, session->params.identity, sizeof(packet->result.signer));
	if (refusal && refusal != FLOWSIG_REFUSED_DESTINATION)
		return refuse(&packet->result, refusal);
	/* A session that is not valid says nothing of destinations, since it may be unloaded. */
	verdict = set_terms(terms, env, packet->policy, packet, session);
	return refusal && verdict != FLOWSIG_UNKNOWN_SESSION ? refuse(&packet->result, refusal) :
							       verdict;
}

/*
 * Whether some flow could take the packets of a manifest or seal. Their mark, or
 * their port behind a relay, is not known yet, and then they alone can tell.
 */
static enum flowsig_refusal admit_message(struct flowsig_rx_env *env,
					  const struct flowsig_rx_packet *packet,
					  const struct flowsig_session_entry *session)
{
	const struct flowsig_claim *claim = &env->work->claim;
	struct flowsig_endpoints ends = claim->datagram->ends;
	const struct flowsig_rx_policy *policy;

	if (session->params.unbound)
		return env->flows->has_unbound ? FLOWSIG_NOT_REFUSED : FLOWSIG_REFUSED_UNBOUND;
	put_unaligned_be16(claim->port, ends.port);
	policy = flowsig_host_policy(env, ends.group, claim->port);
	if (policy)
		return flowsig_trust_admit(policy, session, &ends, trust_time(env, policy, packet));
	return env->flows->has_marks ? FLOWSIG_NOT_REFUSED : FLOWSIG_REFUSED_UNTRUSTED;
}

struct flowsig_stream_key flowsig_stream_key_of(const struct flowsig_rx_packet *packet,
						const struct flowsig_header *header)
{
	struct flowsig_stream_key key = { .stream = header->stream, .ifindex = packet->ifindex };

	memcpy(key.session, header->session, sizeof(key.session));
	memcpy(key.group, packet->datagram.ends.group, sizeof(key.group));
	return key;
}

struct flowsig_path flowsig_path_at(const struct flowsig_endpoints *ends, int ifindex, u16 port,
				    bool unbound)
{
	struct flowsig_path path = { .ifindex = ifindex };

	memcpy(path.group, ends->group, sizeof(path.group));
	if (!unbound) {
		memcpy(path.source, ends->source, sizeof(path.source));
		path.port = port;
	}
	return path;
}

/* What another session of the same id verified proves nothing about this one. */
static struct flowsig_receiver *receiver_of(struct flowsig_rx_stream *stream,
					    const struct flowsig_session_entry *session)
{
	if (stream->session_serial != session->serial) {
		flowsig_cache_clear(&stream->receiver.cache);
		stream->session_serial = session->serial;
	}
	return &stream->receiver;
}

static enum flowsig_counter check(struct flowsig_claim *claim,
				  struct flowsig_session_entry *session,
				  struct flowsig_receiver *receiver, bool message)
{
	enum flowsig_counter verdict;

	flowsig_key_get(session);
	verdict = message ? flowsig_message_check(claim, receiver) :
			    flowsig_claim_check(claim, receiver);
	if (verdict == FLOWSIG_PENDING && session->timed)
		session->wanted = true;
	flowsig_key_put(session);
	return verdict;
}

/* A scheme drops a repeat unread. A report must say whether it was the same. */
static enum flowsig_counter check_repeat(struct flowsig_claim *claim, struct flowsig_result *result,
					 struct flowsig_session_entry *session, bool message)
{
	enum flowsig_counter verdict = check(claim, session, NULL, message);

	result->unproven = claim->has_wait_key;
	flowsig_claim_reset(claim);
	return verdict == FLOWSIG_VERIFIED ||
	       verdict == FLOWSIG_PENDING ? FLOWSIG_REPLAYED : verdict;
}

/* Another CPU may make one at the same time, so a quota can be passed by that many. */
static struct flowsig_rx_stream *stream_make(struct flowsig_rx_env *env,
					     const struct flowsig_session_entry *session,
					     const struct flowsig_stream_key *key)
{
	struct flowsig_quota *quota = flowsig_subject_is_certified(session->subject) ?
				      &session->subject->quota : NULL;
	struct flowsig_rx_stream *stream;

	if (quota && atomic64_read(&quota->streams) >= FLOWSIG_QUOTA_STREAMS)
		return NULL;
	stream = flowsig_host_stream_get(env, key, true);
	if (stream && quota && !stream->receiver.cache.quota) {
		flowsig_cache_clear(&stream->receiver.cache);
		stream->receiver.cache.quota = quota;
		atomic64_add_return(1, &quota->streams);
	}
	return stream;
}

/* For a claim that has checked. Makes its stream if that is NULL, and puts it back. */
static enum flowsig_counter accept_claim(struct flowsig_rx_env *env,
					 const struct flowsig_rx_packet *packet,
					 struct flowsig_session_entry *session,
					 struct flowsig_rx_stream *stream,
					 const struct flowsig_stream_key *key, bool message)
{
	struct flowsig_claim *claim = &env->work->claim;
	enum flowsig_counter verdict;

	stream = stream ?: stream_make(env, session, key);
	if (!stream)
		return FLOWSIG_UNVERIFIABLE;
	if (!stream->receiver.covered)
		stream->first_block = claim->header.block;
	/* An earlier window may have been evicted since the terms were set. */
	if (claim->header.time <= READ_ONCE(session->forgotten))
		verdict = FLOWSIG_STALE;
	else if (message)
		verdict = flowsig_message_accept(claim, receiver_of(stream, session));
	else
		verdict = flowsig_claim_accept(claim, receiver_of(stream, session));
	if (verdict == FLOWSIG_VERIFIED)
		WRITE_ONCE(stream->used, env->now.monotonic);
	flowsig_host_stream_put(stream);
	if (verdict != FLOWSIG_VERIFIED)
		return verdict;

	if (claim->signature_checked)
		flowsig_host_session_used(env, session, packet->datagram.ends.source);
	if (claim->header.kind == FLOWSIG_KIND_MANIFEST) {
		struct flowsig_path path = flowsig_path_of(packet, claim->port,
							   session->params.unbound);

		flowsig_host_stream_set_path(env, stream, &path);
	}
	return verdict;
}

/* Nothing is allocated or changed unless the claim holds. */
static enum flowsig_counter verify_claim(struct flowsig_rx_env *env,
					 struct flowsig_rx_packet *packet,
					 struct flowsig_session_entry *session, bool message)
{
	struct flowsig_claim *claim = &env->work->claim;
	struct flowsig_stream_key key = flowsig_stream_key_of(packet, &claim->header);
	enum flowsig_refusal refusal = FLOWSIG_NOT_REFUSED;
	struct flowsig_rx_stream *stream;
	enum flowsig_counter verdict;

	stream = flowsig_host_stream_get(env, &key, false);
	verdict = check(claim, session, stream ? receiver_of(stream, session) : NULL, message);
	if (verdict == FLOWSIG_REPLAYED && env->limits->second_look)
		verdict = check_repeat(claim, &packet->result, session, message);
	if (verdict == FLOWSIG_VERIFIED && message)
		refusal = admit_message(env, packet, session);
	if (verdict == FLOWSIG_VERIFIED && !refusal)
		return accept_claim(env, packet, session, stream, &key, message);
	if (stream)
		flowsig_host_stream_put(stream);
	return refusal ? refuse(&packet->result, refusal) : verdict;
}

/* Returns FLOWSIG_PENDING. */
static enum flowsig_counter wait_for(bool *what, struct flowsig_rx_packet *packet,
				     enum flowsig_counter otherwise)
{
	*what = true;
	packet->result.verdict = otherwise;
	return FLOWSIG_PENDING;
}

static void note_claim(const struct flowsig_rx_env *env, struct flowsig_result *result,
		       enum flowsig_counter verdict)
{
	const struct flowsig_claim *claim = &env->work->claim;
	/* The signature of a manifest or seal counts with the first of its packets. */
	bool first = claim->signature_checked || claim->first_of_block;

	result->signature_checks += first;
	result->first_of_block = first && verdict == FLOWSIG_VERIFIED;
	result->lost = claim->lost;
	result->overtakes = claim->overtakes;
	if (env->limits->second_look) {
		result->sequence = claim->sequence;
		memcpy(result->digest, claim->digest, sizeof(result->digest));
	}
}

/* Verifies a proof of @datagram, or the control message that @datagram holds. */
static enum flowsig_counter verify_proof(struct flowsig_rx_env *env,
					 struct flowsig_rx_packet *packet,
					 const struct flowsig_datagram *datagram, const u8 *proof,
					 size_t len)
{
	struct flowsig_claim *claim = &env->work->claim;
	struct flowsig_wait *wait = &packet->wait;
	struct flowsig_session_entry *session;
	enum flowsig_counter verdict;

	if (!flowsig_header_read(&claim->header, proof, len))
		return FLOWSIG_MALFORMED;
	packet->result.has_proof = true;
	packet->result.header = claim->header;
	session = visible_session(env, claim->header.session);
	if (!session)
		return wait_for(&wait->for_session, packet, FLOWSIG_UNKNOWN_SESSION);
	verdict = admit(&claim->terms, env, packet, session);
	if (verdict == FLOWSIG_PENDING)
		return wait_for(&wait->for_session, packet, FLOWSIG_UNVERIFIABLE);
	if (verdict != FLOWSIG_VERIFIED)
		return verdict;
	/* Even one that verifies at once may be what others in the queue are waiting for. */
	if (!session->core.scheme->prompt && !claim->pending)
		return wait_for(&wait->for_queue, packet, FLOWSIG_UNVERIFIABLE);

	claim->session = &session->core;
	claim->datagram = datagram;
	claim->proof = proof;
	claim->proof_len = len;
	claim->scratch = &env->work->scratch;
	claim->prehash = packet->prehash;
	claim->waiter = wait->waiter;
	claim->ifindex = packet->ifindex;
	verdict = verify_claim(env, packet, session, !packet->policy);
	if (verdict == FLOWSIG_PENDING)
		return wait_for(claim->has_wait_key ? &wait->for_proof : &wait->for_session, packet,
				FLOWSIG_UNVERIFIABLE);
	note_claim(env, &packet->result, verdict);
	return verdict;
}

enum flowsig_counter flowsig_verify_shares(struct flowsig_rx_env *env,
					   struct flowsig_rx_packet *packet)
{
	struct flowsig_claim *claim = &env->work->claim;
	enum flowsig_counter verdict;

	if (!flowsig_pending_gather(claim->pending, claim))
		return FLOWSIG_PENDING;
	claim->datagram = &packet->datagram;
	verdict = verify_claim(env, packet,
			       container_of(claim->session, struct flowsig_session_entry, core),
			       true);
	packet->result.signature_checks += claim->signature_checked && verdict != FLOWSIG_VERIFIED;
	return verdict;
}

/* A flow takes sessions that bind addresses, and perhaps also those that do not. */
static int bindings(const struct flowsig_rx_policy *policy)
{
	return policy->unbound ? 2 : 1;
}

static const u8 *digest_of(struct flowsig_rx_packet *packet, unsigned int form)
{
	const struct flowsig_prehash *prehash = packet->prehash;
	u8 *digest = packet->wait.digest[form];

	if (packet->wait.hashed & BIT(form))
		return digest;
	packet->wait.hashed |= BIT(form);
	if (flowsig_prehash_is_of(prehash, &packet->datagram, NULL) && prehash->form == form)
		return memcpy(digest, prehash->hashes[0], FLOWSIG_HASH_LEN);
	flowsig_datagram_digest(digest, &packet->datagram, form);
	return digest;
}

/* Returns FLOWSIG_UNSIGNED if the stream says nothing about the packet. */
static enum flowsig_counter search_stream(struct flowsig_rx_env *env,
					  struct flowsig_rx_packet *packet,
					  struct flowsig_rx_stream *stream,
					  struct flowsig_search *search, bool guess)
{
	const struct flowsig_session_entry *session = visible_session(env, stream->key.session);
	struct flowsig_result *result = &packet->result;
	struct flowsig_receiver *receiver;
	enum flowsig_counter verdict;

	result->has_proof = true;
	result->refusal = FLOWSIG_NOT_REFUSED;
	if (!session)
		return refuse(result, FLOWSIG_REFUSED_UNTIMELY);
	verdict = admit(&search->terms, env, packet, session);
	if (verdict != FLOWSIG_VERIFIED)
		return verdict == FLOWSIG_PENDING ? FLOWSIG_UNVERIFIABLE : verdict;
	search->streams--;
	search->session = &session->core;
	search->digest = digest_of(packet, flowsig_form_of(&session->core));
	receiver = receiver_of(stream, session);
	if (guess)
		verdict = flowsig_manifest_guess(search,
						 receiver) ? FLOWSIG_VERIFIED : FLOWSIG_UNSIGNED;
	else
		verdict = flowsig_manifest_search(search, receiver);
	/* A failed footer's result stands, unless the payload was never one. */
	if (verdict == FLOWSIG_VERIFIED || (verdict != FLOWSIG_UNSIGNED && !result->footer_len)) {
		result->listed = true;
		memcpy(result->header.session, stream->key.session, FLOWSIG_SESSION_ID_LEN);
		memcpy(result->digest, search->digest, sizeof(result->digest));
	}
	if (verdict == FLOWSIG_VERIFIED) {
		result->header.stream = stream->key.stream;
		result->header.time = search->time;
		result->sequence = search->sequence;
	}
	return verdict;
}

/* One round over the streams on a path. @result is the verdict so far. */
static enum flowsig_counter search_path(struct flowsig_rx_env *env,
					struct flowsig_rx_packet *packet,
					struct flowsig_search *search, bool unbound, bool guess,
					enum flowsig_counter result)
{
	u16 port = get_unaligned_be16(packet->datagram.ends.port);
	struct flowsig_path path = flowsig_path_of(packet, port, unbound);
	struct flowsig_rx_stream *stream = NULL;

	search->streams = MAX_STREAMS_ON_PATH;
	while (search->streams && search->tries && result != FLOWSIG_VERIFIED &&
	       (stream = flowsig_host_stream_next(env, &path, stream))) {
		enum flowsig_refusal before = packet->result.refusal;
		enum flowsig_counter verdict = search_stream(env, packet, stream, search, guess);

		flowsig_host_stream_put(stream);
		/*
		 * An ended session's stream lingers beside its successor's, and explains nothing.
		 */
		if (packet->result.refusal == FLOWSIG_REFUSED_UNTIMELY)
			verdict = FLOWSIG_UNSIGNED;
		if (verdict == FLOWSIG_UNSIGNED)
			packet->result.refusal = before;
		if (verdict != FLOWSIG_UNSIGNED || result == FLOWSIG_PENDING)
			result = verdict;
	}
	return result;
}

/*
 * Looks for the packet in the manifests on its path. Returns FLOWSIG_PENDING if
 * the path has none, and otherwise as flowsig_manifest_search() does.
 */
static enum flowsig_counter search_manifests(struct flowsig_rx_env *env,
					     struct flowsig_rx_packet *packet)
{
	struct flowsig_search search = {
		.block = packet->wait.listed ? &packet->wait.block : NULL,
		.tries = FLOWSIG_MANIFEST_TRIES,
	};
	enum flowsig_counter result = FLOWSIG_PENDING;

	for (int unbound = 0; unbound < bindings(packet->policy); unbound++)
		result = search_path(env, packet, &search, unbound, true, result);
	for (int unbound = 0; result != FLOWSIG_PENDING &&
	     unbound < bindings(packet->policy); unbound++)
		result = search_path(env, packet, &search, unbound, false, result);
	if (result == FLOWSIG_VERIFIED) {
		packet->result.signature_checks += search.first_of_block;
		packet->result.first_of_block = search.first_of_block;
		packet->result.lost = search.lost;
	}
	return result;
}

/* A packet with no surplus: its payload ends in a proof, or a manifest lists it whole. */
static enum flowsig_counter verify_payload(struct flowsig_rx_env *env,
					   struct flowsig_rx_packet *packet)
{
	enum flowsig_counter verdict = FLOWSIG_UNSIGNED, listed;
	struct flowsig_datagram inner = packet->datagram;
	struct flowsig_result *result = &packet->result;
	enum flowsig_refusal refusal;
	const u8 *proof;
	size_t len = flowsig_footer_read(&proof, inner.payload, inner.len);

	if (len) {
		inner.len -= len + FLOWSIG_FOOTER_LEN;
		verdict = verify_proof(env, packet, &inner, proof, len);
		if (verdict != FLOWSIG_MALFORMED)
			result->footer_len = len + FLOWSIG_FOOTER_LEN;
		if (verdict == FLOWSIG_VERIFIED || packet->wait.for_queue)
			return verdict;
	}

	refusal = result->refusal;
	listed = search_manifests(env, packet);
	if (len)
		result->refusal = refusal;
	if (listed == FLOWSIG_VERIFIED) {
		result->footer_len = 0;
		return listed;
	}
	if (!result->footer_len &&
	    flowsig_sources_cover(packet->policy->unsigned_from,
				  packet->policy->unsigned_from_count, &inner.ends))
		return FLOWSIG_UNSIGNED_FROM;
	/* Any other failure may be an untouched packet that overtook its path's first manifest. */
	if (verdict == FLOWSIG_REPLAYED && listed == FLOWSIG_PENDING)
		return verdict;

	for (int unbound = 0; unbound < bindings(packet->policy); unbound++)
		if (!flowsig_wait_is_hashed(&packet->wait, unbound))
			digest_of(packet, unbound ? FLOWSIG_FORM_UNBOUND : 0);
	if (verdict == FLOWSIG_PENDING)
		verdict = result->verdict;
	return wait_for(&packet->wait.for_manifest, packet,
			len || listed == FLOWSIG_PENDING ? verdict : listed);
}

static enum flowsig_counter verify_message(struct flowsig_rx_env *env,
					   struct flowsig_rx_packet *packet)
{
	const struct flowsig_datagram *message = &packet->datagram;
	u16 port;

	/* Whatever its session, so that one which waits or is refused always has a path. */
	if (flowsig_control_kind(message->payload, message->len) == FLOWSIG_KIND_MANIFEST &&
	    !flowsig_manifest_port(&port, message->payload, message->len))
		return FLOWSIG_MALFORMED;
	return verify_proof(env, packet, message, message->payload + FLOWSIG_MAGIC_LEN,
			    message->len - FLOWSIG_MAGIC_LEN);
}

static enum flowsig_counter verify_packet(struct flowsig_rx_env *env,
					  struct flowsig_rx_packet *packet)
{
	const struct flowsig_datagram *datagram = &packet->datagram;
	const u8 *proof;
	int len;

	if (packet->bad_length)
		return FLOWSIG_MALFORMED;
	if (!datagram->payload)
		return FLOWSIG_UNVERIFIABLE;
	if (!packet->policy)
		return verify_message(env, packet);

	len = flowsig_surplus_read(&proof, datagram->payload + datagram->len, packet->surplus,
				   datagram->len);
	if (!len)
		return verify_payload(env, packet);
	packet->result.has_proof = true;
	return len < 0 ? FLOWSIG_MALFORMED : verify_proof(env, packet, datagram, proof, len);
}

enum flowsig_counter flowsig_verify(struct flowsig_rx_env *env, struct flowsig_rx_packet *packet,
				    struct flowsig_pending_index *pending)
{
	struct flowsig_result *result = &packet->result;
	struct flowsig_wait *wait = &packet->wait;
	enum flowsig_counter verdict;

	result->refusal = FLOWSIG_NOT_REFUSED;
	result->footer_len = 0;
	result->listed = false;
	wait->for_session = false;
	wait->for_manifest = false;
	wait->for_proof = false;
	wait->for_queue = false;
	env->work->claim.pending = pending;
	verdict = verify_packet(env, packet);
	if (verdict != FLOWSIG_PENDING)
		result->verdict = verdict;
	return verdict;
}

void flowsig_result_count(u64 *counters, const struct flowsig_result *result)
{
	counters[FLOWSIG_SIGNATURE_CHECKS] += result->signature_checks;
	counters[FLOWSIG_BLOCKS] += result->first_of_block;
	counters[FLOWSIG_MANIFESTS] += result->first_of_block && result->listed;
	counters[FLOWSIG_LOST] += result->lost;
}

/*
 * The last packet was dated at most one tolerance ahead, so after two it is stale,
 * whichever clock its session is judged by.
 */
bool flowsig_rx_stream_is_idle(const struct flowsig_rx_stream *stream, u64 now, u64 tolerance)
{
	return now >= READ_ONCE(stream->used) + 2 * tolerance + EVICTION_MARGIN;
}

/* Should the clock be set back, or a packet have waited, the session still refuses those times. */
void flowsig_rx_stream_forget(const struct flowsig_rx_stream *stream,
			      struct flowsig_session_entry *session)
{
	if (stream->receiver.newest > session->forgotten)
		WRITE_ONCE(session->forgotten, stream->receiver.newest);
}
