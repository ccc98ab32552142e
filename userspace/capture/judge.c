// SPDX-License-Identifier: GPL-2.0
#include <sys/queue.h>

#include "capture/judge.h"

#define CACHE_BYTES		(64 << 20)
#define MAX_STREAMS_ON_PATH	128
/* A manifest as far as its port. */
#define MANIFEST_FIELDS_LEN	(FLOWSIG_HEADER_LEN + 2 + FLOWSIG_SALT_LEN + 2)

/* A stream within a session. A capture is one interface, so it has one window. */
struct stream {
	struct stream_key {
		u8 session[FLOWSIG_SESSION_ID_LEN];
		u8 group[16];
		u32 stream;
	} key;
	const struct flowsig_announced *session;

	LIST_ENTRY(stream) link;	/* on its path */
	bool on_path;
	u64 first_block;	/* that was accepted */
	struct flowsig_receiver receiver;
};

/* Where untouched packets look for their manifests. Unbound ones have only a group. */
struct path {
	struct path_key {
		u8 group[16];
		u8 source[16];
		u16 port;
		u16 unbound;
	} key;
	LIST_HEAD(streams, stream) streams;	/* the one with the latest manifest first */
	/* In refused_paths: what became of the last manifest that no session could check. */
	enum flowsig_counter verdict;
	const char *reason;
};

void flowsig_judge_init(struct flowsig_judge *judge, const struct flowsig_session_table *sessions,
			u64 *counters)
{
	judge->sessions = sessions;
	judge->counters = counters;
	judge->streams = FLOWSIG_MAP(struct stream, FLOWSIG_MAX_STREAMS);
	judge->paths = FLOWSIG_MAP(struct path, FLOWSIG_MAX_STREAMS);
	judge->refused_paths = FLOWSIG_MAP(struct path, FLOWSIG_MAX_STREAMS);
	flowsig_pending_init(&judge->pending);
	judge->claim.pending = &judge->pending;
	judge->budget.limit = CACHE_BYTES;
	judge->budget.reserve = CACHE_BYTES / 2;
}

void flowsig_judge_uninit(struct flowsig_judge *judge)
{
	for (size_t i = 0; i < judge->streams.count; i++)
		flowsig_receiver_uninit(&((struct stream *)judge->streams.items[i])->receiver);
	flowsig_map_uninit(&judge->streams);
	flowsig_map_uninit(&judge->paths);
	flowsig_map_uninit(&judge->refused_paths);
}

static struct flowsig_terms terms_for(const struct flowsig_judge *judge,
				      const struct flowsig_announced *session, u64 now)
{
	const struct flowsig_flow *flow = judge->sessions->flow;
	u64 tolerance = flowsig_flow_tolerance(flow);
	struct flowsig_terms terms = { .now = now, .latest = U64_MAX, .level = flow->verify_level };

	if (!session->params.offline) {
		terms.earliest = now - min_t(u64, now, tolerance);
		terms.latest = now + tolerance;
	}
	return terms;
}

/* Whether a packet with these @ends is taken from this session, should its proof hold. */
static bool admit(const struct flowsig_judge *judge, const struct flowsig_announced *session,
		  const struct flowsig_endpoints *ends, struct flowsig_result *result)
{
	const struct flowsig_session_params *params = &session->params;

	if (!flowsig_session_table_trusts_source(judge->sessions, session, ends->source))
		return find_for(result, FLOWSIG_UNKNOWN_SESSION,
				"is from a source that its key is not trusted for");
	if (!params->unbound && params->group_count &&
	    !flowsig_ranges_cover(params->groups, params->group_count, ends->group,
				  get_unaligned_be16(ends->port)))
		return find_for(result, FLOWSIG_FORGED,
				"goes to a destination that its session does not sign");
	return true;
}

static struct path_key path_of(const struct flowsig_endpoints *ends, u16 port, bool unbound)
{
	struct path_key key = { .unbound = unbound };

	memcpy(key.group, ends->group, sizeof(key.group));
	if (!unbound) {
		memcpy(key.source, ends->source, sizeof(key.source));
		key.port = port;
	}
	return key;
}

static enum flowsig_counter check(struct flowsig_judge *judge, bool message,
				  struct flowsig_receiver *receiver)
{
	struct flowsig_claim *claim = &judge->claim;
	enum flowsig_counter verdict = message ? flowsig_message_check(claim, receiver) :
						 flowsig_claim_check(claim, receiver);

	judge->counters[FLOWSIG_SIGNATURE_CHECKS] += claim->signature_checked;
	return verdict;
}

static void join_path(struct flowsig_judge *judge, struct stream *stream)
{
	const struct flowsig_claim *claim = &judge->claim;
	struct path_key key = path_of(&claim->datagram->ends, claim->port,
				      claim->session->unbound);
	struct path *path = flowsig_map_get(&judge->paths, &key);

	if (!path)
		return;
	if (stream->on_path)
		LIST_REMOVE(stream, link);
	LIST_INSERT_HEAD(&path->streams, stream, link);
	stream->on_path = true;
}

static enum flowsig_counter accept_claim(struct flowsig_judge *judge, struct stream *stream,
					 bool message)
{
	struct flowsig_claim *claim = &judge->claim;
	enum flowsig_counter verdict;

	verdict = message ? flowsig_message_accept(claim, &stream->receiver) :
			    flowsig_claim_accept(claim, &stream->receiver);
	if (verdict != FLOWSIG_VERIFIED)
		return verdict;
	if (claim->header.kind == FLOWSIG_KIND_MANIFEST)
		join_path(judge, stream);
	else if (!message)
		judge->counters[FLOWSIG_BLOCKS] += claim->signature_checked || claim->first_of_block;
	judge->counters[FLOWSIG_LOST] += claim->lost;
	return verdict;
}

/* Nothing shows such a packet to be genuine or altered. This says what else is known. */
static const char *why_pending(const struct flowsig_judge *judge, const struct stream *stream)
{
	const struct flowsig_claim *claim = &judge->claim;

	if (claim->block)
		return "is in a signed block, but each packet with its digest is missing or unverified";
	if (judge->ended && (!stream || stream->receiver.covered <= claim->header.block))
		return "has no signature by the end of the capture, which may have been cut in mid-block";
	if (stream && claim->header.block < stream->first_block)
		return "precedes every signed block; the capture may have begun in mid-block";
	return claim->session->scheme->graph ? "is in a block whose seal is missing or altered" :
					       "is in a block with too many shares missing or altered";
}

static void check_claim(struct flowsig_judge *judge, u64 time, struct flowsig_result *result)
{
	struct flowsig_claim *claim = &judge->claim;
	struct stream_key key = { .stream = claim->header.stream };
	bool message = result->is_message, repeats;
	enum flowsig_counter verdict;
	struct stream *stream;
	u64 mark;

	memcpy(key.session, claim->header.session, sizeof(key.session));
	memcpy(key.group, claim->datagram->ends.group, sizeof(key.group));
	stream = flowsig_map_find(&judge->streams, &key);
	result->is_deferred = !claim->session->scheme->prompt;
	verdict = check(judge, message, stream ? &stream->receiver : NULL);

	repeats = verdict == FLOWSIG_REPLAYED;
	if (repeats) {
		/* The core drops a repeat unread. A report must say if it was the same. */
		verdict = check(judge, message, NULL);
		if (verdict == FLOWSIG_VERIFIED || claim->has_wait_key)
			verdict = FLOWSIG_REPLAYED;
	} else if (verdict == FLOWSIG_VERIFIED) {
		stream = stream ?: flowsig_map_get(&judge->streams, &key);
		if (stream && !stream->session) {
			stream->session = result->session;
			stream->first_block = claim->header.block;
			flowsig_receiver_init(&stream->receiver, &judge->budget);
		}
		verdict = stream ? accept_claim(judge, stream, message) : FLOWSIG_UNVERIFIABLE;
	}
	result->awaits_proof = verdict == FLOWSIG_PENDING && claim->has_wait_key;
	result->awaits_session = verdict == FLOWSIG_PENDING && !claim->has_wait_key;
	if (message) {
		find_for(result, verdict, NULL);
		return;
	}
	mark = (uintptr_t)stream * 0x9e3779b97f4a7c15 / 16 + claim->sequence;
	if (repeats && claim->has_wait_key) {
		flowsig_recent_judge(judge->recent, mark, time, claim->digest, result);
		return;
	}
	find_for(result, verdict, result->awaits_proof ? why_pending(judge, stream) : NULL);
	flowsig_recent_note(judge->recent, mark, time, result->is_deferred ? claim->digest : NULL,
			    result);
}

/* Judges a proof of @datagram, or the message that @datagram holds. */
static void judge_proof(struct flowsig_judge *judge, const struct flowsig_datagram *datagram,
			u64 time, const u8 *proof, size_t len, struct flowsig_result *result)
{
	struct flowsig_claim *claim = &judge->claim;
	const struct flowsig_announced *session;

	claim->datagram = datagram;
	claim->proof = proof;
	claim->proof_len = len;
	if (!flowsig_header_read(&claim->header, proof, len)) {
		find_for(result, FLOWSIG_MALFORMED, NULL);
		return;
	}
	result->claims_proof = true;
	result->header = claim->header;
	session = flowsig_session_table_find(judge->sessions, claim->header.session);
	result->session = session;
	if (!session) {
		result->awaits_session = true;
		find_for(result, FLOWSIG_UNKNOWN_SESSION, NULL);
	} else if (session->refusal) {
		find_for(result, session->verdict, session->refusal);
	} else if (result->is_message || admit(judge, session, &datagram->ends, result)) {
		claim->session = &session->core;
		claim->terms = terms_for(judge, session, time);
		claim->scratch = &judge->scratch;
		claim->waiter = result->waiter;
		check_claim(judge, time, result);
	}
}

static void judge_message(struct flowsig_judge *judge, const struct flowsig_udp *udp,
			   struct flowsig_result *result)
{
	const struct flowsig_datagram *message = &udp->datagram;
	size_t len = message->len - FLOWSIG_MAGIC_LEN;
	struct path_key key;
	struct path *path;

	judge_proof(judge, message, udp->frame.time, message->payload + FLOWSIG_MAGIC_LEN, len,
		    result);
	if (flowsig_control_kind(message->payload, message->len) != FLOWSIG_KIND_MANIFEST)
		return;
	if (len < MANIFEST_FIELDS_LEN) {
		result->awaits_session = false;
		find_for(result, FLOWSIG_MALFORMED, NULL);
		return;
	}
	if (result->verdict == FLOWSIG_VERIFIED || result->verdict == FLOWSIG_REPLAYED ||
	    result->verdict == FLOWSIG_FORGED || result->verdict == FLOWSIG_MALFORMED)
		return;
	/* Its packets would otherwise pass for traffic that nobody meant to sign. */
	key = path_of(&message->ends,
		      get_unaligned_be16(judge->claim.proof + MANIFEST_FIELDS_LEN - 2), false);
	path = flowsig_map_get(&judge->refused_paths, &key);
	if (path) {
		path->verdict = result->verdict;
		path->reason = result->reason;
	}
}

void flowsig_judge_note_unknown(struct flowsig_judge *judge, const struct flowsig_udp *udp)
{
	const struct flowsig_datagram *message = &udp->datagram;
	const size_t fields_end = FLOWSIG_MAGIC_LEN + MANIFEST_FIELDS_LEN;
	struct path_key key;
	struct path *path;
	size_t count;

	if (message->len < fields_end)
		return;
	count = get_unaligned_be16(message->payload + FLOWSIG_MAGIC_LEN + FLOWSIG_HEADER_LEN);
	if (!count || message->len < fields_end + count * FLOWSIG_NODE_LEN)
		return;
	key = path_of(&message->ends, get_unaligned_be16(message->payload + fields_end - 2), false);
	if (flowsig_map_find(&judge->refused_paths, &key))
		return;
	path = flowsig_map_get(&judge->refused_paths, &key);
	if (path) {
		path->verdict = FLOWSIG_UNSIGNED;
		path->reason = "has no proof, and what may be its manifest is of an unknown kind or version";
	}
}

static const u8 *digest_of(const struct flowsig_udp *udp, bool unbound,
			   struct flowsig_result *result)
{
	if (!result->hashed[unbound])
		flowsig_datagram_digest(result->digest[unbound], &udp->datagram, unbound);
	result->hashed[unbound] = true;
	return result->digest[unbound];
}

/* One round over the streams on a path. Anything that it learns goes into @result. */
static bool search_path(struct flowsig_judge *judge, const struct flowsig_udp *udp,
			const struct path *path, struct flowsig_search *search, bool guess,
			struct flowsig_result *result)
{
	struct stream *stream = path ? LIST_FIRST(&path->streams) : NULL;

	for (int left = MAX_STREAMS_ON_PATH; stream && left && search->tries;
	     left--, stream = LIST_NEXT(stream, link)) {
		enum flowsig_counter verdict = FLOWSIG_UNSIGNED;

		result->claims_proof = true;
		if (!admit(judge, stream->session, &udp->datagram.ends, result))
			continue;
		search->session = &stream->session->core;
		search->terms = terms_for(judge, stream->session, udp->frame.time);
		search->digest = digest_of(udp, path->key.unbound, result);
		if (!guess)
			verdict = flowsig_manifest_search(search, &stream->receiver);
		else if (flowsig_manifest_guess(search, &stream->receiver))
			verdict = FLOWSIG_VERIFIED;
		if (verdict == FLOWSIG_UNSIGNED)
			continue;
		result->session = stream->session;
		find_for(result, verdict, NULL);
		flowsig_recent_note(judge->recent, get_unaligned_be64(search->digest),
				    udp->frame.time, NULL, result);
		if (verdict == FLOWSIG_VERIFIED)
			return true;
	}
	return false;
}

static bool search_manifests(struct flowsig_judge *judge, const struct flowsig_udp *udp,
			     const u64 *block, struct flowsig_result *result)
{
	struct flowsig_search search = { .block = block, .tries = FLOWSIG_MANIFEST_TRIES };
	const struct flowsig_endpoints *ends = &udp->datagram.ends;
	struct path_key key = path_of(ends, get_unaligned_be16(ends->port), false);
	struct path_key loose = path_of(ends, 0, true);
	const struct path *bound = flowsig_map_find(&judge->paths, &key);
	const struct path *unbound = flowsig_map_find(&judge->paths, &loose);
	const struct path *refused;

	for (int round = 0; round < 4; round++) {
		if (!search_path(judge, udp, round % 2 ? unbound : bound, &search, round < 2,
				 result))
			continue;
		judge->counters[FLOWSIG_BLOCKS] += search.first_of_block;
		judge->counters[FLOWSIG_MANIFESTS] += search.first_of_block;
		judge->counters[FLOWSIG_LOST] += search.lost;
		return true;
	}
	refused = flowsig_map_find(&judge->refused_paths, &key);
	if (refused && result->verdict == FLOWSIG_UNSIGNED) {
		result->claims_proof = true;
		find_for(result, refused->verdict, refused->reason);
	}
	return false;
}

/* A packet with no surplus: its payload ends in a proof, or a manifest lists it whole. */
static void judge_payload(struct flowsig_judge *judge, const struct flowsig_udp *udp,
			  const u64 *block, struct flowsig_result *result)
{
	struct flowsig_datagram inner = udp->datagram;
	const u8 *proof;
	size_t len = flowsig_footer_read(&proof, inner.payload, inner.len);

	find_for(result, FLOWSIG_UNSIGNED, NULL);
	if (len) {
		result->footer_len = len + FLOWSIG_FOOTER_LEN;
		inner.len -= result->footer_len;
		judge_proof(judge, &inner, udp->frame.time, proof, len, result);
		if (result->verdict == FLOWSIG_VERIFIED)
			return;
	}
	if (search_manifests(judge, udp, block, result)) {
		result->footer_len = 0;
		result->awaits_session = false;
		result->awaits_proof = false;
		return;
	}
	/* By the end of such a wait, the block that showed it to be forged could be gone. */
	result->awaits_manifest = !result->captured_twice && !result->is_deferred;
}

static void judge_damage(enum flowsig_damage damage, struct flowsig_result *result)
{
	if (damage == FLOWSIG_SNAPPED)
		find_for(result, FLOWSIG_UNVERIFIABLE, "was cut short by the capture's snap length");
	else if (damage == FLOWSIG_BAD_FRAGMENTS)
		find_for(result, FLOWSIG_MALFORMED, "starts fragments that contradict each other");
	else
		find_for(result, FLOWSIG_MALFORMED, "has IP and UDP lengths that do not agree");
}

void flowsig_judge_hear(struct flowsig_judge *judge, const struct flowsig_udp *udp,
			struct flowsig_result *result, const u64 *block)
{
	const struct flowsig_datagram *datagram = &udp->datagram;
	const u8 *proof;
	int len;

	result->awaits_session = false;
	result->awaits_manifest = false;
	result->awaits_proof = false;
	if (udp->damage) {
		judge_damage(udp->damage, result);
		return;
	}
	if (result->is_message) {
		judge_message(judge, udp, result);
		return;
	}
	len = flowsig_surplus_read(&proof, datagram->payload + datagram->len, udp->surplus,
				   datagram->len);
	result->claims_proof = len;
	if (len < 0)
		find_for(result, FLOWSIG_MALFORMED, NULL);
	else if (len)
		judge_proof(judge, datagram, udp->frame.time, proof, len, result);
	else
		judge_payload(judge, udp, block, result);
}

bool flowsig_judge_gather(struct flowsig_judge *judge, const struct flowsig_udp *udp,
			  const struct flowsig_result *result, struct flowsig_result *message)
{
	if (!flowsig_pending_gather(&judge->pending, &judge->claim))
		return false;
	*message = (struct flowsig_result){ .is_message = true, .session = result->session };
	judge->claim.datagram = &udp->datagram;
	check_claim(judge, udp->frame.time, message);
	if (message->verdict == FLOWSIG_FORGED || message->verdict == FLOWSIG_MALFORMED)
		message->reason = "carries shares that decode to nothing that its session signed";
	return true;
}

void flowsig_judge_listing(const struct flowsig_judge *judge, struct flowsig_listing *listing)
{
	listing->claim = judge->claim;
	listing->lists = judge->claim.header.kind == FLOWSIG_KIND_MANIFEST &&
			 judge->claim.proof != judge->scratch.proof;
}

bool flowsig_listing_has(const struct flowsig_listing *listing, const struct flowsig_udp *udp,
			 struct flowsig_result *result)
{
	const struct flowsig_endpoints *ends = &udp->datagram.ends;
	bool unbound = listing->claim.session->unbound;
	struct path_key ours = path_of(&listing->claim.datagram->ends, listing->claim.port, unbound);
	struct path_key its = path_of(ends, get_unaligned_be16(ends->port), unbound);

	/*
	 * The pool releases only what is genuine. The rest is shown up while its block
	 * is cached: now, and when the next block comes and all its links are known.
	 */
	if (result->awaits_proof)
		return &result->session->core == listing->claim.session &&
		       result->header.stream == listing->claim.header.stream &&
		       result->header.block <= listing->claim.header.block && result->looks < 2 &&
		       ++result->looks;
	return listing->lists && result->awaits_manifest && !memcmp(&ours, &its, sizeof(its)) &&
	       flowsig_manifest_lists(&listing->claim, digest_of(udp, unbound, result));
}
