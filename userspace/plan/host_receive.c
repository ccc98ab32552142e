// SPDX-License-Identifier: GPL-2.0
/* The simulated receiver, with the module's limits on waiting and its default max_age. */
#include <stdlib.h>

#include "plan/host.h"

#define MANIFEST_WAIT	(250 * NSEC_PER_MSEC)
#define MAX_AGE		(5 * NSEC_PER_SEC)
#define MAX_HELD_BYTES	(8 << 20)
#define HELD_OVERHEAD	1024	/* about what the kernel keeps beside a payload */

static struct flowsig_terms terms_now(const struct flowsig_sim_receiver *receiver)
{
	return (struct flowsig_terms){
		.now = receiver->clock,
		.earliest = receiver->clock - MAX_AGE,
		.latest = receiver->clock + MAX_AGE,
	};
}

static void stop_waiting(struct flowsig_sim_receiver *receiver, struct flowsig_sim_packet *packet)
{
	struct flowsig_sim_packets *list = packet->len ? &receiver->pooled : &receiver->unlisted;

	TAILQ_REMOVE(list, packet, link);
	receiver->waiting--;
}

static void conclude(struct flowsig_sim_run *run, struct flowsig_sim_packet *packet, bool verified)
{
	if (verified && !packet->control)
		flowsig_sim_count_verified(run, packet);
	flowsig_waiter_free(packet->waiter);
	free(packet);
}

static bool search(struct flowsig_sim_run *run, const struct flowsig_sim_packet *packet,
		   const u64 *block)
{
	struct flowsig_receiver *core = &run->receiver.core;
	struct flowsig_search search = {
		.session = &run->session,
		.terms = terms_now(&run->receiver),
		.digest = packet->digest,
		.block = block,
		.tries = FLOWSIG_MANIFEST_TRIES,
	};
	bool found = flowsig_manifest_guess(&search, core) ||
		     flowsig_manifest_search(&search, core) == FLOWSIG_VERIFIED;

	run->outcome.work += FLOWSIG_WORK_TRY * (FLOWSIG_MANIFEST_TRIES - search.tries);
	return found;
}

/* For the packets that overtook the manifest in the claim. */
static void retry_listed(struct flowsig_sim_run *run)
{
	struct flowsig_sim_receiver *receiver = &run->receiver;
	struct flowsig_sim_packet *packet = TAILQ_LAST(&receiver->unlisted, flowsig_sim_packets);

	while (packet && packet->tries++ < FLOWSIG_MANIFEST_TRIES) {
		struct flowsig_sim_packet *previous = TAILQ_PREV(packet, flowsig_sim_packets, link);

		run->outcome.work += FLOWSIG_WORK_TRY;
		if (flowsig_manifest_lists(&receiver->claim, packet->digest)) {
			stop_waiting(receiver, packet);
			conclude(run, packet, search(run, packet, &receiver->claim.header.block));
		}
		packet = previous;
	}
}

static enum flowsig_counter judge_message(struct flowsig_sim_run *run)
{
	struct flowsig_sim_receiver *receiver = &run->receiver;
	enum flowsig_counter verdict = flowsig_message_check(&receiver->claim, &receiver->core);

	if (verdict == FLOWSIG_VERIFIED)
		verdict = flowsig_message_accept(&receiver->claim, &receiver->core);
	if (verdict != FLOWSIG_VERIFIED)
		return verdict;
	run->outcome.messages_verified++;
	if (receiver->claim.header.kind == FLOWSIG_KIND_MANIFEST)
		retry_listed(run);
	return verdict;
}

static enum flowsig_counter judge(struct flowsig_sim_run *run,
				  const struct flowsig_sim_packet *packet,
				  const struct flowsig_datagram *datagram)
{
	size_t skip = packet->control ? FLOWSIG_MAGIC_LEN : 0;
	struct flowsig_sim_receiver *receiver = &run->receiver;
	struct flowsig_claim *claim = &receiver->claim;
	enum flowsig_counter verdict;

	claim->datagram = datagram;
	claim->proof = packet->proof + skip;
	claim->proof_len = packet->len - skip;
	claim->terms = terms_now(receiver);
	claim->waiter = packet->waiter;
	if (!flowsig_header_read(&claim->header, claim->proof, claim->proof_len))
		return FLOWSIG_MALFORMED;
	if (packet->control)
		return judge_message(run);
	verdict = flowsig_claim_check(claim, &receiver->core);
	return verdict == FLOWSIG_VERIFIED ? flowsig_claim_accept(claim, &receiver->core) : verdict;
}

static void judge_released(struct flowsig_sim_run *run)
{
	struct flowsig_sim_packet *packet;

	while ((packet = flowsig_pending_next(&run->receiver.pending))) {
		struct flowsig_datagram datagram = flowsig_sim_datagram(run, packet->serial);

		stop_waiting(&run->receiver, packet);
		conclude(run, packet, judge(run, packet, &datagram) == FLOWSIG_VERIFIED);
	}
}

static void take_proof(struct flowsig_sim_run *run, struct flowsig_sim_packet *packet)
{
	struct flowsig_datagram datagram = flowsig_sim_datagram(run, packet->serial);
	struct flowsig_sim_receiver *receiver = &run->receiver;
	enum flowsig_counter verdict = judge(run, packet, &datagram);

	if (verdict != FLOWSIG_PENDING ||
	    flowsig_claim_enter(&receiver->claim, packet, &packet->waiter)) {
		conclude(run, packet, verdict == FLOWSIG_VERIFIED);
	} else {
		TAILQ_INSERT_TAIL(&receiver->pooled, packet, link);
		receiver->waiting++;
		run->outcome.work += receiver->waiting / 8;
		if (flowsig_pending_gather(&receiver->pending, &receiver->claim))
			judge_message(run);
	}
	judge_released(run);
}

static void take_untouched(struct flowsig_sim_run *run, struct flowsig_sim_packet *packet)
{
	struct flowsig_datagram datagram = flowsig_sim_datagram(run, packet->serial);

	flowsig_datagram_digest(packet->digest, &datagram, false);
	if (search(run, packet, NULL)) {
		conclude(run, packet, true);
		return;
	}
	TAILQ_INSERT_TAIL(&run->receiver.unlisted, packet, link);
	run->receiver.waiting++;
}

static void expire(struct flowsig_sim_run *run, struct flowsig_sim_packets *list, u64 wait)
{
	unsigned int most = MAX_HELD_BYTES / (run->traffic->size + HELD_OVERHEAD);
	struct flowsig_sim_receiver *receiver = &run->receiver;
	struct flowsig_sim_packet *packet;

	while ((packet = TAILQ_FIRST(list)) &&
	       (packet->left + wait <= receiver->clock || receiver->waiting > most)) {
		stop_waiting(receiver, packet);
		conclude(run, packet, false);
	}
}

void flowsig_sim_receiver_init(struct flowsig_sim_run *run)
{
	struct flowsig_sim_receiver *receiver = &run->receiver;

	receiver->budget.limit = 2 * FLOWSIG_CACHE_MAX_BYTES;
	flowsig_receiver_init(&receiver->core, &receiver->budget);
	flowsig_pending_init(&receiver->pending);
	receiver->claim.session = &run->session;
	receiver->claim.scratch = run->scratch;
	receiver->claim.pending = &receiver->pending;
	TAILQ_INIT(&receiver->pooled);
	TAILQ_INIT(&receiver->unlisted);
}

void flowsig_sim_receive(struct flowsig_sim_run *run)
{
	struct flowsig_sim_receiver *receiver = &run->receiver;
	struct flowsig_sim_packet *packet;

	while ((packet = TAILQ_FIRST(&run->wire))) {
		TAILQ_REMOVE(&run->wire, packet, link);
		receiver->clock = packet->left;
		expire(run, &receiver->pooled, FLOWSIG_PROOF_WAIT);
		expire(run, &receiver->unlisted, MANIFEST_WAIT);
		if (!packet->control)
			flowsig_sim_count_arrived(run, packet);
		if (packet->len)
			take_proof(run, packet);
		else
			take_untouched(run, packet);
	}
}

void flowsig_sim_receiver_finish(struct flowsig_sim_run *run)
{
	expire(run, &run->receiver.pooled, 0);
	expire(run, &run->receiver.unlisted, 0);
	flowsig_receiver_uninit(&run->receiver.core);
}
