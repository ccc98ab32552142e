// SPDX-License-Identifier: GPL-2.0
/*
 * The way of an inbound packet: find its proof, in a trailer or in a manifest,
 * then its session; ask whether the flow trusts that; and have the core check it
 * against its stream. Packets that cannot be decided yet, and those behind them,
 * go through backlog.c.
 */
#include "backlog.h"
#include "core/base/range.h"
#include "core/scheme/manifest.h"
#include "drop.h"
#include "hooks.h"
#include "receive.h"
#include "receive_stream.h"
#include "selector.h"

/* That an untouched packet is tried against. Only unbound ones share a path for long. */
#define MAX_STREAMS_ON_PATH 128

void flowsig_hearing_init(struct flowsig_hearing *hearing, struct flowsig_net *fn,
			  const struct flowsig_policy *policy, struct flowsig_packet *packet)
{
	*hearing = (struct flowsig_hearing){
		.fn = fn,
		.policy = policy,
		.packet = packet,
		.ifindex = flowsig_packet_interface(packet),
		.epoch = flowsig_sessions_epoch(fn),
	};
}

/*
 * A control packet belongs to no flow and gets the widest terms; its packets meet their
 * flow's. Returns false if nothing is known of the sender's clock.
 */
static bool terms_now(struct flowsig_terms *terms, const struct flowsig_hearing *hearing,
		      const struct flowsig_net_session *session)
{
	const struct flowsig_policy *policy = hearing->policy;
	struct flowsig_moment moment = flowsig_moment_for(session);
	s64 tolerance, since = 0;
	u64 now;

	if (!flowsig_clock_sender(session, &moment, &now))
		return false;
	terms->now = now;
	/* A timed signature had to be in time when it came, not when its wait is over. */
	if (flowsig_session_timed(session) &&
	    !flowsig_clock_bound(session, hearing->arrival ?: &moment, &terms->now))
		return false;

	terms->level = policy ? policy->level : FLOWSIG_ALL_LEVELS;
	if (policy) {
		tolerance = flowsig_policy_tolerance(policy);
		/* Converted afresh, so that correcting a wrong clock does not strand it. */
		since = ktime_to_ns(ktime_mono_to_real(policy->since)) + (now - moment.wall);
	} else {
		tolerance = flowsig_selector_tolerance(hearing->fn);
	}
	terms->earliest = max3((s64)now - tolerance, since, (s64)READ_ONCE(session->forgotten) + 1);
	terms->latest = now + tolerance;
	return true;
}

static struct flowsig_net_session *visible_session(const struct flowsig_hearing *hearing,
						   const u8 *id)
{
	struct flowsig_net_session *session = flowsig_session_find(hearing->fn, id);

	if (!session || READ_ONCE(session->news) > hearing->epoch || flowsig_clock_is_void(session))
		return NULL;
	return session;
}

static bool wants_sync(const struct flowsig_policy *policy,
		       const struct flowsig_net_session *session)
{
	return policy->clock == FLOWSIG_CLOCK_SYNC ||
	       (policy->clock == FLOWSIG_CLOCK_AUTO && flowsig_session_timed(session));
}

/* Whether the flow takes a packet with these @ends from this session, should its proof hold. */
static enum flowsig_counter admit(const struct flowsig_policy *policy,
				  const struct flowsig_endpoints *ends,
				  const struct flowsig_net_session *session)
{
	u64 wall = ktime_get_real_ns();

	if (!flowsig_policy_trusts(policy, session->identity, session->horizon, wall, ends->source))
		return FLOWSIG_UNKNOWN_SESSION;
	/* Any other session is judged by this clock anyway, and far more strictly. */
	if (session->synced && !policy->clock_untrusted &&
	    flowsig_horizon_is_long_past(session->horizon, wall))
		return FLOWSIG_UNKNOWN_SESSION;
	if (!flowsig_minimum_allows(&policy->minimum, session->core.key->ops->id, session->modulus))
		return FLOWSIG_UNKNOWN_SESSION;
	if (session->core.unbound && !policy->unbound)
		return FLOWSIG_UNKNOWN_SESSION;
	if (!session->core.unbound && session->group_count &&
	    !flowsig_ranges_cover(session->groups, session->group_count, ends->group,
				  get_unaligned_be16(ends->port)))
		return FLOWSIG_FORGED;
	if (wants_sync(policy, session) && !session->synced)
		return FLOWSIG_UNVERIFIABLE;
	return FLOWSIG_VERIFIED;
}

/*
 * Whether some flow could take the packets of a manifest or seal. Their mark, or
 * their port behind a relay, is not known yet, and then they alone can tell.
 */
static enum flowsig_counter admit_message(const struct flowsig_hearing *hearing,
					  const struct flowsig_net_session *session,
					  const struct flowsig_claim *claim)
{
	const struct flowsig_selector *selector = flowsig_selector(hearing->fn, FLOWSIG_VERIFY);
	struct flowsig_endpoints ends = claim->datagram->ends;
	const struct flowsig_policy *policy;

	if (!selector)
		return FLOWSIG_UNVERIFIABLE;
	if (session->core.unbound)
		return selector->has_unbound ? FLOWSIG_VERIFIED : FLOWSIG_UNKNOWN_SESSION;
	put_unaligned_be16(claim->port, ends.port);
	policy = flowsig_selector_cover(selector, ends.group, claim->port);
	if (policy)
		return admit(policy, &ends, session);
	return selector->has_marks ? FLOWSIG_VERIFIED : FLOWSIG_UNKNOWN_SESSION;
}

static struct flowsig_path path_of(const struct flowsig_endpoints *ends, u16 port, int ifindex,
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

static struct flowsig_path manifest_path(const struct flowsig_hearing *hearing,
					 const struct flowsig_claim *claim)
{
	return path_of(&hearing->packet->datagram.ends, claim->port, hearing->ifindex,
		       claim->session->unbound);
}

static enum flowsig_counter check_claim(struct flowsig_hearing *hearing,
					struct flowsig_net_session *session,
					struct flowsig_claim *claim)
{
	struct flowsig_receive_key key = {
		.stream = claim->header.stream,
		.ifindex = hearing->ifindex,
	};
	struct flowsig_receive_stream *stream;
	struct flowsig_receiver *receiver;
	bool message = !hearing->policy;
	enum flowsig_counter verdict;

	memcpy(key.session, claim->header.session, sizeof(key.session));
	memcpy(key.group, claim->datagram->ends.group, sizeof(key.group));

	stream = flowsig_receive_stream_lock(hearing->fn, &key, session, false);
	receiver = stream ? &stream->receiver : NULL;
	flowsig_session_lock(session);
	verdict = message ? flowsig_message_check(claim, receiver) :
			    flowsig_claim_check(claim, receiver);
	if (verdict == FLOWSIG_PENDING && flowsig_session_timed(session))
		session->wanted = true;
	flowsig_session_unlock(session);
	if (message && verdict == FLOWSIG_VERIFIED)
		verdict = admit_message(hearing, session, claim);
	if (verdict == FLOWSIG_VERIFIED) {
		stream = stream ?: flowsig_receive_stream_lock(hearing->fn, &key, session, true);
		if (!stream)
			return FLOWSIG_UNVERIFIABLE;
		/* Its window may have been evicted since the terms were read. */
		if (!receiver && claim->header.time <= READ_ONCE(session->forgotten))
			verdict = FLOWSIG_STALE;
		else if (message)
			verdict = flowsig_message_accept(claim, &stream->receiver);
		else
			verdict = flowsig_claim_accept(claim, &stream->receiver);
		if (verdict == FLOWSIG_VERIFIED)
			WRITE_ONCE(stream->used, jiffies);
	}
	if (stream)
		flowsig_receive_stream_unlock(stream);

	if (verdict != FLOWSIG_VERIFIED)
		return verdict;
	if (claim->signature_checked)
		flowsig_session_heard(session, claim->datagram->ends.source);
	if (claim->header.kind == FLOWSIG_KIND_MANIFEST) {
		struct flowsig_path path = manifest_path(hearing, claim);

		flowsig_receive_stream_set_path(hearing->fn, stream, &path);
		hearing->is_manifest = true;
	}
	return verdict;
}

static void count_claim(struct flowsig_net_flow *flow, const struct flowsig_claim *claim,
			enum flowsig_counter verdict)
{
	if (claim->signature_checked || claim->first_of_block) {
		flowsig_flow_count(flow, FLOWSIG_SIGNATURE_CHECKS);
		if (verdict == FLOWSIG_VERIFIED)
			flowsig_flow_count(flow, FLOWSIG_BLOCKS);
	}
	if (claim->lost)
		flowsig_flow_add(flow, FLOWSIG_LOST, claim->lost);
}

static enum flowsig_counter wait_for_session(struct flowsig_hearing *hearing, const u8 *id,
					     enum flowsig_counter otherwise)
{
	memcpy(hearing->wait.session, id, FLOWSIG_SESSION_ID_LEN);
	hearing->wait.for_session = true;
	hearing->otherwise = otherwise;
	return FLOWSIG_PENDING;
}

/* Judges a proof of @datagram, or the control message that @datagram holds. */
static enum flowsig_counter judge_proof(struct flowsig_hearing *hearing,
					const struct flowsig_datagram *datagram, const u8 *proof,
					size_t len)
{
	struct flowsig_workspace *workspace = flowsig_workspace();
	struct flowsig_claim *claim = &workspace->claim;
	struct flowsig_net_session *session;
	enum flowsig_counter verdict;

	if (!flowsig_header_read(&claim->header, proof, len))
		return FLOWSIG_MALFORMED;
	session = visible_session(hearing, claim->header.session);
	if (!session)
		return wait_for_session(hearing, claim->header.session, FLOWSIG_UNKNOWN_SESSION);
	verdict = hearing->policy ? admit(hearing->policy, &datagram->ends, session) :
				    FLOWSIG_VERIFIED;
	if (verdict != FLOWSIG_VERIFIED)
		return verdict;
	if (!terms_now(&claim->terms, hearing, session))
		return wait_for_session(hearing, session->core.hash, FLOWSIG_UNVERIFIABLE);
	/* Even one that verifies at once may be what others in the pool are waiting for. */
	hearing->needs_pool = !session->core.scheme->prompt && !hearing->pending;
	if (hearing->needs_pool)
		return FLOWSIG_PENDING;

	claim->session = &session->core;
	claim->datagram = datagram;
	claim->proof = proof;
	claim->proof_len = len;
	claim->scratch = &workspace->scratch;
	claim->pending = hearing->pending;
	claim->waiter = hearing->waiter;
	claim->ifindex = hearing->ifindex;
	verdict = check_claim(hearing, session, claim);
	hearing->has_wait_key = claim->has_wait_key;
	if (claim->has_wait_key) {
		hearing->otherwise = FLOWSIG_UNVERIFIABLE;
		return FLOWSIG_PENDING;
	}
	if (verdict == FLOWSIG_PENDING)
		return wait_for_session(hearing, session->core.hash, FLOWSIG_UNVERIFIABLE);

	hearing->overtakes = claim->overtakes;
	if (hearing->policy)
		count_claim(hearing->policy->flow, claim, verdict);
	return verdict;
}

enum flowsig_counter flowsig_receive_gather(const struct flowsig_hearing *hearing,
					    struct flowsig_hearing *message)
{
	struct flowsig_claim *claim = &flowsig_workspace()->claim;
	enum flowsig_counter verdict;

	if (!flowsig_pending_gather(hearing->pending, claim))
		return FLOWSIG_PENDING;
	flowsig_hearing_init(message, hearing->fn, NULL, hearing->packet);
	message->ifindex = hearing->ifindex;
	claim->datagram = &hearing->packet->datagram;
	verdict = check_claim(message,
			      container_of(claim->session, struct flowsig_net_session, core),
			      claim);
	if (hearing->policy && claim->signature_checked && verdict != FLOWSIG_VERIFIED)
		flowsig_flow_count(hearing->policy->flow, FLOWSIG_SIGNATURE_CHECKS);
	return verdict;
}

/* A flow takes sessions that bind addresses, and perhaps also those that do not. */
static int bindings(const struct flowsig_policy *policy)
{
	return policy->unbound ? 2 : 1;
}

static const u8 *digest_of(struct flowsig_hearing *hearing, bool unbound)
{
	struct flowsig_wait *wait = &hearing->wait;

	if (!wait->hashed[unbound])
		flowsig_datagram_digest(wait->digest[unbound], &hearing->packet->datagram, unbound);
	wait->hashed[unbound] = true;
	return wait->digest[unbound];
}

/* Readies @search for a stream and locks it, or says why the packet cannot be of that stream. */
static enum flowsig_counter search_enter(struct flowsig_hearing *hearing,
					 struct flowsig_receive_stream *stream,
					 struct flowsig_search *search)
{
	const struct flowsig_net_session *session = visible_session(hearing, stream->key.session);
	enum flowsig_counter verdict;

	if (!session)
		return FLOWSIG_UNKNOWN_SESSION;
	verdict = admit(hearing->policy, &hearing->packet->datagram.ends, session);
	if (verdict != FLOWSIG_VERIFIED)
		return verdict;
	if (!terms_now(&search->terms, hearing, session))
		return FLOWSIG_UNVERIFIABLE;
	search->session = &session->core;
	search->digest = digest_of(hearing, session->core.unbound);
	return flowsig_receive_stream_enter(stream, session) ? FLOWSIG_VERIFIED : FLOWSIG_UNSIGNED;
}

/* One round over the streams on a path. @result is the verdict so far. */
static enum flowsig_counter search_path(struct flowsig_hearing *hearing,
					struct flowsig_search *search, bool unbound, bool guess,
					enum flowsig_counter result)
{
	const struct flowsig_packet *packet = hearing->packet;
	struct flowsig_path path = path_of(&packet->datagram.ends, flowsig_packet_port(packet),
					   hearing->ifindex, unbound);
	struct flowsig_receive_stream *stream = NULL;
	unsigned int left = MAX_STREAMS_ON_PATH;

	while (left && search->tries && result != FLOWSIG_VERIFIED &&
	       (stream = flowsig_receive_stream_next(hearing->fn, &path, stream))) {
		enum flowsig_counter verdict = search_enter(hearing, stream, search);

		if (verdict == FLOWSIG_VERIFIED) {
			left--;
			if (!guess)
				verdict = flowsig_manifest_search(search, &stream->receiver);
			else if (!flowsig_manifest_guess(search, &stream->receiver))
				verdict = FLOWSIG_UNSIGNED;
			flowsig_receive_stream_unlock(stream);
		}
		if (verdict != FLOWSIG_UNSIGNED || result == FLOWSIG_PENDING)
			result = verdict;
	}
	return result;
}

static void count_search(struct flowsig_net_flow *flow, const struct flowsig_search *search)
{
	if (search->first_of_block) {
		flowsig_flow_count(flow, FLOWSIG_SIGNATURE_CHECKS);
		flowsig_flow_count(flow, FLOWSIG_BLOCKS);
		flowsig_flow_count(flow, FLOWSIG_MANIFESTS);
	}
	if (search->lost)
		flowsig_flow_add(flow, FLOWSIG_LOST, search->lost);
}

/*
 * Looks for the packet in the manifests on its path. Returns FLOWSIG_PENDING if
 * the path has none, and otherwise as flowsig_manifest_search() does.
 */
static enum flowsig_counter search_manifests(struct flowsig_hearing *hearing)
{
	struct flowsig_search search = {
		.block = hearing->wait.listed ? &hearing->wait.block : NULL,
		.tries = FLOWSIG_MANIFEST_TRIES,
	};
	enum flowsig_counter result = FLOWSIG_PENDING;

	for (int unbound = 0; unbound < bindings(hearing->policy); unbound++)
		result = search_path(hearing, &search, unbound, true, result);
	for (int unbound = 0; result != FLOWSIG_PENDING && unbound < bindings(hearing->policy);
	     unbound++)
		result = search_path(hearing, &search, unbound, false, result);
	if (result == FLOWSIG_VERIFIED)
		count_search(hearing->policy->flow, &search);
	return result;
}

/* A packet with no surplus: its payload ends in a proof, or a manifest lists it whole. */
static enum flowsig_counter judge_payload(struct flowsig_hearing *hearing)
{
	struct flowsig_datagram inner = hearing->packet->datagram;
	enum flowsig_counter verdict = FLOWSIG_UNSIGNED, listed;
	const u8 *proof;
	size_t len = flowsig_footer_read(&proof, inner.payload, inner.len);

	if (len) {
		inner.len -= len + FLOWSIG_FOOTER_LEN;
		verdict = judge_proof(hearing, &inner, proof, len);
		if (verdict != FLOWSIG_MALFORMED)
			hearing->packet->footer_len = len + FLOWSIG_FOOTER_LEN;
		if (verdict == FLOWSIG_VERIFIED || hearing->needs_pool)
			return verdict;
	}

	listed = search_manifests(hearing);
	if (listed == FLOWSIG_VERIFIED) {
		hearing->packet->footer_len = 0;
		return listed;
	}
	/* Any other failure may be an untouched packet that overtook its path's first manifest. */
	if (verdict == FLOWSIG_REPLAYED && listed == FLOWSIG_PENDING)
		return verdict;

	if (verdict != FLOWSIG_PENDING)
		hearing->otherwise = len || listed == FLOWSIG_PENDING ? verdict : listed;
	hearing->wait.for_manifest = true;
	for (int unbound = 0; unbound < bindings(hearing->policy); unbound++)
		digest_of(hearing, unbound);
	return FLOWSIG_PENDING;
}

enum flowsig_counter flowsig_receive_judge(struct flowsig_hearing *hearing)
{
	struct flowsig_packet *packet = hearing->packet;
	const struct flowsig_datagram *datagram = &packet->datagram;
	const u8 *proof;
	int len;

	hearing->wait.for_session = false;
	hearing->needs_pool = false;
	packet->footer_len = 0;
	if (packet->bad_length)
		return FLOWSIG_MALFORMED;
	flowsig_packet_map(packet, flowsig_workspace()->packet);
	if (!datagram->payload)
		return FLOWSIG_UNVERIFIABLE;
	if (!hearing->policy)
		return judge_proof(hearing, datagram, datagram->payload + FLOWSIG_MAGIC_LEN,
				   datagram->len - FLOWSIG_MAGIC_LEN);

	len = flowsig_surplus_read(&proof, datagram->payload + datagram->len,
				   flowsig_packet_surplus(packet), datagram->len);
	if (len < 0)
		return FLOWSIG_MALFORMED;
	return len ? judge_proof(hearing, datagram, proof, len) : judge_payload(hearing);
}

bool flowsig_receive_may_list(const struct flowsig_hearing *manifest,
			      const struct flowsig_packet *packet, const struct flowsig_wait *wait)
{
	const struct flowsig_claim *claim = &flowsig_workspace()->claim;
	bool unbound = claim->session->unbound;
	struct flowsig_path its, ours;

	if (!wait->for_manifest || !wait->hashed[unbound])
		return false;
	its = path_of(&packet->datagram.ends, flowsig_packet_port(packet),
		      flowsig_packet_interface(packet), unbound);
	ours = manifest_path(manifest, claim);
	return !memcmp(&its, &ours, sizeof(its));
}

bool flowsig_receive_lists(const struct flowsig_hearing *manifest, struct flowsig_wait *wait)
{
	const struct flowsig_claim *claim = &flowsig_workspace()->claim;

	wait->listed = flowsig_manifest_lists(claim, wait->digest[claim->session->unbound]);
	wait->block = claim->header.block;
	return wait->listed;
}

void flowsig_receive_count(struct flowsig_hearing *hearing, enum flowsig_counter verdict, bool passed)
{
	const struct flowsig_endpoints *ends = &hearing->packet->datagram.ends;

	if (hearing->policy && verdict == FLOWSIG_VERIFIED)
		flowsig_flow_count(hearing->policy->flow, verdict);
	else if (hearing->policy)
		flowsig_drop_note(hearing->policy->flow, ends, verdict, 1, passed);
	else if (verdict != FLOWSIG_VERIFIED && verdict != FLOWSIG_REPLAYED)
		flowsig_drop_note_stray(hearing->fn, ends, FLOWSIG_NET_CONTROL_REFUSED, 1, false);
}

static void count_cost(const struct flowsig_hearing *hearing, unsigned int trailer_len)
{
	struct flowsig_net_flow *flow = hearing->policy->flow;

	if (flowsig_packet_was_fragmented(hearing->packet))
		flowsig_flow_count(flow, FLOWSIG_FRAGMENTED);
	flowsig_flow_add_bytes(flow, trailer_len);
	if (hearing->held_since)
		flowsig_flow_add_delay(flow, ktime_get_ns() - hearing->held_since);
}

/* The nft guard drops what is still marked. */
static void unmark(const struct flowsig_hearing *hearing)
{
	hearing->packet->skb->mark &= ~READ_ONCE(hearing->fn->mark_mask);
}

static void pass_unverified(const struct flowsig_hearing *hearing)
{
	struct flowsig_packet *packet = hearing->packet;

	/* Stripping waives the checksum, which here no proof stands in for. */
	if (packet->footer_len && flowsig_packet_checksum_holds(packet))
		flowsig_packet_strip_footer(packet);
	unmark(hearing);
}

bool flowsig_receive_conclude(struct flowsig_hearing *hearing, enum flowsig_counter verdict)
{
	const struct flowsig_policy *policy = hearing->policy;
	struct flowsig_packet *packet = hearing->packet;
	bool monitor = policy && READ_ONCE(policy->monitor);

	if (policy && verdict == FLOWSIG_VERIFIED) {
		unsigned int trailer_len = packet->footer_len + flowsig_packet_surplus(packet);

		if (!hearing->shadow && flowsig_packet_vouch(packet))
			verdict = FLOWSIG_UNVERIFIABLE;
		else
			count_cost(hearing, trailer_len);
	}
	flowsig_receive_count(hearing, verdict, monitor || hearing->shadow);
	if (!policy || hearing->shadow)
		return false;
	if (verdict == FLOWSIG_VERIFIED)
		unmark(hearing);
	else if (monitor)
		pass_unverified(hearing);
	else
		return false;
	return true;
}

/* Monitor mode holds no packet, so a copy waits to be counted in its place. */
static void count_by_shadow(const struct flowsig_hearing *hearing, const struct nf_hook_state *state)
{
	struct flowsig_packet copy = *hearing->packet;
	struct flowsig_hearing shadow;

	copy.skb = skb_copy(copy.skb, GFP_ATOMIC | __GFP_NOWARN);
	if (!copy.skb) {
		flowsig_drop_note(hearing->policy->flow, &copy.datagram.ends, FLOWSIG_UNVERIFIABLE, 1,
				  true);
		return;
	}
	flowsig_hearing_init(&shadow, hearing->fn, hearing->policy, &copy);
	shadow.shadow = true;
	if (flowsig_backlog_receive(&shadow, state) != NF_STOLEN)
		consume_skb(copy.skb);
}

unsigned int flowsig_receive(struct flowsig_net *fn, const struct flowsig_policy *policy,
			     struct flowsig_packet *packet, const struct nf_hook_state *state)
{
	bool monitor = READ_ONCE(policy->monitor);
	struct flowsig_hearing hearing;
	enum flowsig_counter verdict;

	flowsig_hearing_init(&hearing, fn, policy, packet);
	if (!monitor && !flowsig_backlog_is_idle(&hearing))
		return flowsig_backlog_receive(&hearing, state);
	verdict = flowsig_receive_judge(&hearing);
	if (verdict == FLOWSIG_PENDING) {
		/* It is judged again under the lane's lock, in case its wait has just ended. */
		if (!monitor)
			return flowsig_backlog_receive(&hearing, state);
		if (hearing.needs_pool) {
			count_by_shadow(&hearing, state);
			pass_unverified(&hearing);
			return NF_ACCEPT;
		}
		verdict = hearing.otherwise;
	}
	return flowsig_receive_conclude(&hearing, verdict) ? NF_ACCEPT : NF_DROP;
}
