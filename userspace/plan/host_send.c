// SPDX-License-Identifier: GPL-2.0
/* The simulated sender, and the link. Every packet and fragment takes one step of the chain. */
#include <stdlib.h>

#include "plan/host.h"

#define START		(3600 * NSEC_PER_SEC)
#define UDP_HEAD_LEN	8

static u64 written_at(const struct flowsig_sim_run *run, u64 serial)
{
	return START + serial * NSEC_PER_SEC / run->traffic->rate;
}

static size_t ip_head_len(const struct flowsig_traffic *traffic, bool fragment)
{
	return traffic->ipv6 ? 40 + 8 * fragment : 20;
}

static unsigned int count_fragments(const struct flowsig_traffic *traffic, size_t len)
{
	if (len <= flowsig_traffic_room(traffic))
		return 1;
	return DIV_ROUND_UP(UDP_HEAD_LEN + len, (traffic->mtu - ip_head_len(traffic, true)) & ~7);
}

static size_t wire_len(const struct flowsig_traffic *traffic, size_t len)
{
	unsigned int count = count_fragments(traffic, len);

	return count * ip_head_len(traffic, count > 1) + UDP_HEAD_LEN + len;
}

static double chance(struct flowsig_sim_sender *sender)
{
	return (flowsig_sim_roll(&sender->dice) >> 11) * 0x1p-53;
}

/* Returns whether all of @count packets get through. */
static bool cross(struct flowsig_sim_run *run, unsigned int count)
{
	struct flowsig_chain chain = flowsig_traffic_chain(run->traffic);
	struct flowsig_sim_sender *sender = &run->sender;
	bool whole = true;

	while (count--) {
		sender->losing = chance(sender) < (sender->losing ? 1 - chain.r : chain.p);
		whole &= !sender->losing;
	}
	return whole;
}

/* @len is all that follows its UDP header. */
static void transmit(struct flowsig_sim_run *run, struct flowsig_sim_packet *packet, size_t len)
{
	struct flowsig_sim_sender *sender = &run->sender;

	/* Announcements only take their turn in the chain: the session is known. */
	for (; sender->announce_at <= sender->clock;
	     sender->announce_at += run->setup->flow.announce_interval_us * NSEC_PER_USEC) {
		cross(run, 1);
		run->outcome.work += FLOWSIG_WORK_TRY;
	}
	run->outcome.work += FLOWSIG_WORK_PACKET + FLOWSIG_WORK_BYTE * packet->len +
			     4 * count_fragments(run->traffic, len);
	packet->left = sender->clock;
	if (cross(run, count_fragments(run->traffic, len)))
		TAILQ_INSERT_TAIL(&run->wire, packet, link);
	else
		free(packet);
}

static struct flowsig_sim_packet *packet_new(struct flowsig_sim_run *run, const u8 *proof,
					     size_t len)
{
	struct flowsig_sim_packet *packet = malloc(sizeof(*packet) + len);

	if (!packet) {
		run->err = -ENOMEM;
		return NULL;
	}
	*packet = (struct flowsig_sim_packet){ .len = len };
	if (len)
		memcpy(packet->proof, proof, len);
	return packet;
}

static void put_control(struct flowsig_sink *sink, const u8 *message, size_t len, u64 delay)
{
	struct flowsig_sim_run *run = container_of(sink, struct flowsig_sim_run, sender.sink);
	struct flowsig_sim_packet *packet = packet_new(run, message, len), *before;
	struct flowsig_sim_packets *later = &run->sender.later;

	if (!packet)
		return;
	packet->control = true;
	run->outcome.control_packets++;
	run->outcome.control_bytes += wire_len(run->traffic, len);
	run->outcome.fragments |= count_fragments(run->traffic, len) > 1;
	if (!delay) {
		transmit(run, packet, len);
		return;
	}
	packet->left = run->sender.clock + delay;
	TAILQ_FOREACH_REVERSE(before, later, flowsig_sim_packets, link) {
		if (before->left <= packet->left)
			break;
		run->outcome.work += FLOWSIG_WORK_STEP;
	}
	if (before)
		TAILQ_INSERT_AFTER(later, before, packet, link);
	else
		TAILQ_INSERT_HEAD(later, packet, link);
}

static size_t trailer_len(const struct flowsig_sim_run *run, size_t proof_len)
{
	if (!proof_len)
		return 0;
	return run->setup->flow.trailer == FLOWSIG_TRAILER_PAYLOAD ?
	       proof_len + FLOWSIG_FOOTER_LEN : flowsig_surplus_len(run->traffic->size, proof_len);
}

static void put_packet(struct flowsig_sink *sink, struct flowsig_outgoing *outgoing,
		       const u8 *proof, size_t len)
{
	struct flowsig_sim_run *run = container_of(sink, struct flowsig_sim_run, sender.sink);
	struct flowsig_sim_packet *packet = packet_new(run, proof, len);
	const struct flowsig_traffic *traffic = run->traffic;
	size_t size = traffic->size, trailer = trailer_len(run, len);
	struct flowsig_outcome *outcome = &run->outcome;

	if (!packet)
		return;
	if (size + trailer > FLOWSIG_MAX_PAYLOAD)
		run->err = -EMSGSIZE;
	packet->serial = outcome->sent - run->sender.count + (outgoing - run->sender.open);
	packet->written = written_at(run, packet->serial);
	outcome->sender_delay += run->sender.clock - packet->written;
	outcome->added_bytes += wire_len(traffic, size + trailer) - wire_len(traffic, size);
	outcome->longest_trailer = max_t(size_t, outcome->longest_trailer, trailer);
	if (count_fragments(traffic, size + trailer) > count_fragments(traffic, size))
		outcome->fragments = true;
	transmit(run, packet, size + trailer);
}

static struct flowsig_batch batch_init(struct flowsig_sim_run *run)
{
	const struct flowsig_flow *flow = &run->setup->flow;

	return (struct flowsig_batch){
		.session = &run->session,
		.copies = flow->copies,
		.now = run->sender.clock,
		.clock = run->sender.clock,
		.block_size = flow->block_size,
		.period = flow->block_period_us * NSEC_PER_USEC,
		.deadline = run->sender.closes_at,
		.room = flowsig_traffic_room(run->traffic),
		.sink = &run->sender.sink,
		.scratch = run->scratch,
	};
}

/* The scheme for the next @count packets, of which it may take fewer. */
static const struct flowsig_scheme *choose_scheme(struct flowsig_sim_run *run, unsigned int *count)
{
	const struct flowsig_session *session = &run->session;
	size_t room = flowsig_traffic_room(run->traffic);

	if (session->scheme != &flowsig_manifest) {
		if (run->setup->flow.oversize == FLOWSIG_OVERSIZE_FRAGMENT ||
		    run->traffic->size +
		    trailer_len(run, session->scheme->proof_len(session, *count)) <= room)
			return session->scheme;
		run->outcome.falls_back = true;
	}
	*count = min_t(unsigned int, *count, flowsig_manifest_capacity(session, room));
	return &flowsig_manifest;
}

/* Even a block of one has a signature's worth of shares. */
static u64 coding_work(u64 count)
{
	return FLOWSIG_WORK_SHARE * (count + 32) * (count + 32);
}

static void seal(struct flowsig_sim_run *run)
{
	struct flowsig_sim_sender *sender = &run->sender;

	for (unsigned int done = 0; done < sender->count && !run->err;) {
		struct flowsig_batch batch = batch_init(run);
		const struct flowsig_scheme *scheme;
		int err;

		batch.count = sender->count - done;
		scheme = choose_scheme(run, &batch.count);
		batch.first = &sender->open[done];
		for (unsigned int i = 1; i <= batch.count; i++, done++)
			sender->open[done].next = i < batch.count ? &sender->open[done + 1] : NULL;
		if (scheme == &flowsig_saida)
			run->outcome.work += coding_work(batch.count);
		err = scheme->sign(&sender->core, &batch);
		run->err = run->err ?: err;
	}
	sender->count = 0;
}

static u64 next_timer(const struct flowsig_sim_sender *sender)
{
	u64 next = sender->core.wake_at ?: U64_MAX;

	if (sender->count)
		next = min_t(u64, next, sender->closes_at);
	if (!TAILQ_EMPTY(&sender->later))
		next = min_t(u64, next, TAILQ_FIRST(&sender->later)->left);
	return next;
}

static void run_timers(struct flowsig_sim_run *run, u64 until)
{
	struct flowsig_sim_sender *sender = &run->sender;
	struct flowsig_sim_packet *packet;

	for (u64 next; (next = next_timer(sender)) <= until;) {
		sender->clock = max_t(u64, sender->clock, next);
		if (sender->count && sender->clock >= sender->closes_at)
			seal(run);
		if (sender->core.wake_at && sender->clock >= sender->core.wake_at) {
			struct flowsig_batch batch = batch_init(run);

			flowsig_sender_wake(&sender->core, &batch);
		}
		while ((packet = TAILQ_FIRST(&sender->later)) && packet->left <= sender->clock) {
			TAILQ_REMOVE(&sender->later, packet, link);
			transmit(run, packet, packet->len);
		}
	}
}

void flowsig_sim_sender_init(struct flowsig_sim_run *run, u64 seed)
{
	struct flowsig_sim_sender *sender = &run->sender;

	sender->sink = (struct flowsig_sink){ .packet = put_packet, .control = put_control };
	sender->announce_at = START;
	sender->dice = seed;
	sender->losing = chance(sender) < run->traffic->loss;
	TAILQ_INIT(&sender->later);
}

bool flowsig_sim_send(struct flowsig_sim_run *run)
{
	const struct flowsig_flow *flow = &run->setup->flow;
	struct flowsig_sim_sender *sender = &run->sender;

	sender->clock = written_at(run, run->outcome.sent);
	if (!sender->count)
		sender->closes_at = sender->clock + flow->block_period_us * NSEC_PER_USEC;
	sender->open[sender->count++].datagram = flowsig_sim_datagram(run, run->outcome.sent++);
	if (sender->count >= flowsig_session_hold(&run->session, flow->block_size))
		seal(run);
	run_timers(run, written_at(run, run->outcome.sent));
	return !sender->count && !flowsig_sender_owes(&sender->core);
}

void flowsig_sim_sender_finish(struct flowsig_sim_run *run)
{
	run_timers(run, U64_MAX - 1);
}
