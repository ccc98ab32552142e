// SPDX-License-Identifier: GPL-2.0
/*
 * The way of an inbound packet: find its proof, then its session, ask whether
 * the flow trusts that, and have the core check it against its stream. Packets
 * that cannot be decided yet, and those behind them, go through backlog.c.
 */
#include "backlog.h"
#include "core/range.h"
#include "hooks.h"
#include "receive.h"
#include "receive_stream.h"

static struct flowsig_terms terms_now(const struct flowsig_policy *policy,
				      const struct flowsig_loaded *session)
{
	u64 now = ktime_get_real_ns(), tolerance = flowsig_policy_tolerance(policy);
	/* Converted afresh, so that correcting a wrong clock does not strand it. */
	s64 since = ktime_to_ns(ktime_mono_to_real(policy->since));

	return (struct flowsig_terms){
		.now = now,
		.earliest = max3((s64)(now - tolerance), since,
				 (s64)READ_ONCE(session->forgotten) + 1),
		.latest = now + tolerance,
		.level = policy->level,
	};
}

/* Whether the flow takes this packet from this session, should its proof hold. */
static enum flowsig_counter admit(const struct flowsig_hearing *hearing,
				  const struct flowsig_loaded *session)
{
	const struct flowsig_endpoints *ends = &hearing->packet->datagram.ends;

	if (!flowsig_policy_trusts(hearing->policy, session->identity, session->horizon,
				   ends->source))
		return FLOWSIG_UNKNOWN_SESSION;
	if (session->core.unbound)
		return hearing->policy->unbound ? FLOWSIG_VERIFIED : FLOWSIG_UNKNOWN_SESSION;
	if (session->group_count &&
	    !flowsig_ranges_cover(session->groups, session->group_count, ends->group,
				  flowsig_packet_port(hearing->packet)))
		return FLOWSIG_FORGED;
	return FLOWSIG_VERIFIED;
}

static enum flowsig_counter check_claim(struct flowsig_hearing *hearing,
					struct flowsig_loaded *session, struct flowsig_claim *claim)
{
	struct flowsig_receive_key key = {
		.stream = claim->header.stream,
		.ifindex = hearing->ifindex,
	};
	struct flowsig_receive_stream *stream;
	enum flowsig_counter verdict;

	memcpy(key.session, claim->header.session, sizeof(key.session));
	memcpy(key.group, claim->datagram->ends.group, sizeof(key.group));

	stream = flowsig_receive_stream_lock(hearing->fn, &key, session, false);
	verdict = flowsig_claim_check(claim, stream ? &stream->receiver : NULL);
	if (verdict == FLOWSIG_VERIFIED) {
		stream = stream ?: flowsig_receive_stream_lock(hearing->fn, &key, session, true);
		if (!stream)
			return FLOWSIG_UNVERIFIABLE;
		verdict = flowsig_claim_accept(claim, &stream->receiver);
	}
	if (stream)
		spin_unlock(&stream->lock);
	return verdict;
}

static enum flowsig_counter judge_proof(struct flowsig_hearing *hearing, const u8 *proof,
					size_t len)
{
	struct flowsig_flow *flow = hearing->policy->flow;
	struct flowsig_loaded *session;
	enum flowsig_counter verdict;
	struct flowsig_claim claim;

	if (!flowsig_header_read(&claim.header, proof, len))
		return FLOWSIG_MALFORMED;
	memcpy(hearing->session, claim.header.session, sizeof(hearing->session));
	session = flowsig_session_find(hearing->fn, claim.header.session);
	if (!session || session->serial > hearing->epoch) {
		hearing->otherwise = FLOWSIG_UNKNOWN_SESSION;
		return FLOWSIG_PENDING;
	}
	verdict = admit(hearing, session);
	if (verdict != FLOWSIG_VERIFIED)
		return verdict;

	claim.session = &session->core;
	claim.datagram = &hearing->packet->datagram;
	claim.proof = proof;
	claim.proof_len = len;
	claim.terms = terms_now(hearing->policy, session);
	claim.scratch = &flowsig_workspace()->scratch;
	verdict = check_claim(hearing, session, &claim);

	hearing->otherwise = FLOWSIG_UNVERIFIABLE;
	hearing->unblocks = claim.unblocks;
	if (claim.signature_checked) {
		flowsig_flow_count(flow, FLOWSIG_SIGNATURE_CHECKS);
		if (verdict == FLOWSIG_VERIFIED) {
			flowsig_flow_count(flow, FLOWSIG_BLOCKS);
			WRITE_ONCE(session->used, jiffies);
		}
	}
	if (claim.lost)
		flowsig_flow_add(flow, FLOWSIG_LOST, claim.lost);
	return verdict;
}

enum flowsig_counter flowsig_receive_judge(struct flowsig_hearing *hearing)
{
	struct flowsig_packet *packet = hearing->packet;
	const struct flowsig_datagram *datagram = &packet->datagram;
	const u8 *proof;
	int len;

	if (packet->bad_length)
		return FLOWSIG_MALFORMED;
	if (flowsig_packet_prepare_vouch(packet))
		return FLOWSIG_UNVERIFIABLE;
	flowsig_packet_map(packet, flowsig_workspace()->packet);
	if (!datagram->payload)
		return FLOWSIG_UNVERIFIABLE;

	len = flowsig_surplus_read(&proof, datagram->payload + datagram->len,
				   flowsig_packet_surplus(packet), datagram->len);
	if (len < 0)
		return FLOWSIG_MALFORMED;
	return len ? judge_proof(hearing, proof, len) : FLOWSIG_UNSIGNED;
}

bool flowsig_receive_conclude(struct flowsig_hearing *hearing, enum flowsig_counter verdict)
{
	struct flowsig_packet *packet = hearing->packet;
	struct flowsig_flow *flow = hearing->policy->flow;

	flowsig_flow_count(flow, verdict);
	if (verdict == FLOWSIG_VERIFIED) {
		if (flowsig_packet_was_fragmented(packet))
			flowsig_flow_count(flow, FLOWSIG_FRAGMENTED);
		flowsig_packet_vouch(packet);
	} else if (!READ_ONCE(hearing->policy->monitor)) {
		return false;
	}
	/* The nft guard drops what is still marked. */
	packet->skb->mark &= ~READ_ONCE(hearing->fn->mark_mask);
	return true;
}

unsigned int flowsig_receive(struct flowsig_net *fn, const struct flowsig_policy *policy,
			     struct flowsig_packet *packet, const struct nf_hook_state *state)
{
	struct flowsig_hearing hearing = {
		.fn = fn,
		.policy = policy,
		.packet = packet,
		.ifindex = packet->skb->dev->ifindex,
		.epoch = flowsig_sessions_epoch(fn),
	};
	bool monitor = READ_ONCE(policy->monitor);
	enum flowsig_counter verdict;

	if (!monitor && !flowsig_backlog_is_idle(&hearing))
		return flowsig_backlog_receive(&hearing, state);
	verdict = flowsig_receive_judge(&hearing);
	if (verdict == FLOWSIG_PENDING) {
		if (!monitor)
			return flowsig_backlog_receive(&hearing, state);
		verdict = hearing.otherwise;
	}
	return flowsig_receive_conclude(&hearing, verdict) ? NF_ACCEPT : NF_DROP;
}
