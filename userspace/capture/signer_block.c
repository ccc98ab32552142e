// SPDX-License-Identifier: GPL-2.0
/* Gives a capture's datagrams to the engine's senders, and finds a place for what they send. */
#include <inttypes.h>
#include <stdlib.h>

#include "capture/signer_block.h"

/* By then every stream has sent all that it owes, so a longer gap need not be measured. */
#define LONGEST_STEP	(2 * FLOWSIG_PROOF_WAIT)
/* Where capture time stands still they would pile up. */
#define MAX_COPIES	256

static struct flowsig_slot *slot_of(const struct flowsig_tx_packet *packet)
{
	return container_of(packet, struct flowsig_slot, tx);
}

/* Finishes the frame in the build buffer, which has the headers of @like. */
static struct flowsig_udp built(struct flowsig_capture_signer *signer,
				const struct flowsig_udp *like, size_t len, size_t surplus)
{
	struct flowsig_udp udp = *like;

	udp.ip_end = flowsig_udp_finish(signer->build, like, len, surplus);
	udp.frame = flowsig_udp_pad(signer->build, udp.ip_end, like);
	return udp;
}

static struct flowsig_tx_packet *make_control(struct flowsig_tx_host *host,
					      const struct flowsig_tx_packet *like,
					      const u8 *message, size_t len)
{
	struct flowsig_capture_signer *signer = container_of(host, struct flowsig_capture_signer,
							     host);
	struct flowsig_udp udp = slot_of(like)->udp;
	struct flowsig_slot *slot;

	if (!flowsig_udp_can_hold(&udp, len)) {
		fail(signer, -EMSGSIZE, "packet %" PRIu64 " has too many headers to be signed",
		     udp.frame.number);
		return NULL;
	}
	udp.ip_end = udp.body_at + FLOWSIG_UDP_HEAD_LEN;
	udp.frame.len = udp.ip_end;
	udp.reassembled = false;
	memcpy(mempcpy(signer->build, udp.frame.data, udp.frame.len), message, len);
	put_unaligned_be16(signer->flow->control_port, signer->build + udp.body_at + 2);
	udp = built(signer, &udp, len, 0);
	slot = flowsig_slot_new(&udp, FLOWSIG_SLOT_BUILT);
	need(signer, slot);
	signer->copies += slot && len;
	return slot ? &slot->tx : NULL;
}

/* Also finishes the checksums of a packet that gains nothing. */
static int append(struct flowsig_tx_host *host, struct flowsig_tx_packet *packet, const u8 *proof,
		  size_t proof_len)
{
	struct flowsig_capture_signer *signer = container_of(host, struct flowsig_capture_signer,
							     host);
	bool footer = signer->policy.trailer == FLOWSIG_TRAILER_PAYLOAD;
	struct flowsig_slot *slot = slot_of(packet);
	size_t len = slot->udp.datagram.len, added = 0;
	u8 *end = mempcpy(signer->build, slot->udp.frame.data, slot->udp.ip_end);
	struct flowsig_udp udp;

	if (proof_len)
		added = flowsig_tx_host_write_trailer(host, end - len, len, proof, proof_len);
	udp = built(signer, &slot->udp, footer ? len + added : len, footer ? 0 : added);
	need(signer, !flowsig_output_queue_replace(&signer->queue, slot, &udp));
	return 0;
}

static void take_signed(struct flowsig_capture_signer *signer, struct flowsig_slot *slot)
{
	if (slot->tx.verdict != FLOWSIG_SIGNED)
		fail(signer, -EIO, "cannot sign the block of packet %" PRIu64,
		     slot->udp.frame.number);
	if (!slot->tx.added)
		append(&signer->host, &slot->tx, NULL, 0);
	/* What came whole and gains nothing stays whole, whatever the MTU. */
	slot->state = slot->tx.added ||
		      slot->udp.reassembled ? FLOWSIG_SLOT_BUILT : FLOWSIG_SLOT_PASS;
	signer->totals.counters[FLOWSIG_SIGNED]++;
}

/*
 * Data keeps its place and time. A control packet goes beside the data that the engine
 * sent with it or, if there is none, ahead of @place.
 */
static void take_output(struct flowsig_capture_signer *signer, struct flowsig_signed_stream *stream,
			struct flowsig_slot *place)
{
	struct flowsig_tx_packet *packet;
	u64 time;

	list_for_each_entry(packet, &signer->host.env.out, link) {
		if (!packet->control) {
			place = slot_of(packet);
			break;
		}
	}
	time = place ? place->udp.frame.time : signer->clock;
	while ((packet = flowsig_tx_host_next(&signer->host, &stream->tx))) {
		struct flowsig_slot *slot = slot_of(packet);

		if (!packet->control) {
			take_signed(signer, slot);
			place = TAILQ_NEXT(slot, link);
			time = slot->udp.frame.time;
		} else if (packet->verdict == FLOWSIG_DROPPED) {
			flowsig_slot_free(slot);
		} else {
			slot->udp.frame.time = time;
			flowsig_output_queue_insert(&signer->queue, place, slot);
			signer->copies--;
		}
	}

	if (stream->timer.due == stream->tx.deadline)
		return;
	if (stream->timer.due)
		list_del(&stream->timer.link);
	stream->timer.due = 0;
	if (stream->tx.deadline != U64_MAX)
		flowsig_timers_add(&signer->timers, &stream->timer, stream->tx.deadline);
}

static struct flowsig_tx_env *env_now(struct flowsig_capture_signer *signer)
{
	struct flowsig_tx_env *env = &signer->host.env;
	const struct flowsig_session_params *params = &env->current_session->params;

	env->now.wall = max_t(u64, flowsig_clock_ns(CLOCK_REALTIME), params->not_before);
	if (env->now.wall > params->not_after)
		fail(signer, -ETIME, "signing has outlasted its session; raise --session-lifetime");
	return env;
}

static void run_timers(struct flowsig_capture_signer *signer, u64 until, bool clock_runs)
{
	u64 *now = &signer->host.env.now.monotonic;
	struct flowsig_timer *timer;

	while (!signer->err && (timer = flowsig_timers_pop(&signer->timers, until))) {
		struct flowsig_signed_stream *stream =
			container_of(timer, struct flowsig_signed_stream, timer);
		u64 step = max_t(u64, timer->due, *now) - *now;

		*now += step;
		signer->clock += clock_runs ? step : 0;
		timer->due = 0;
		flowsig_tx_tick(&stream->tx, env_now(signer));
		take_output(signer, stream, NULL);
	}
	*now = max_t(u64, *now, until);
}

void flowsig_blocks_advance(struct flowsig_capture_signer *signer, u64 time)
{
	u64 step = min_t(u64, flowsig_time_apart(time, signer->clock), LONGEST_STEP);

	run_timers(signer, signer->host.env.now.monotonic + step, time > signer->clock);
	signer->clock = time;
}

void flowsig_blocks_hurry(struct flowsig_capture_signer *signer)
{
	run_timers(signer, flowsig_timers_deadline(&signer->timers), false);
}

void flowsig_blocks_finish(struct flowsig_capture_signer *signer)
{
	run_timers(signer, signer->host.env.now.monotonic + LONGEST_STEP, true);
	for (size_t i = 0; i < signer->streams.count; i++) {
		struct flowsig_signed_stream *stream = signer->streams.items[i];

		flowsig_tx_flush(&stream->tx, &signer->host.env);
		take_output(signer, stream, NULL);
	}
}

void flowsig_block_gather(struct flowsig_capture_signer *signer,
			  struct flowsig_signed_stream *stream, const struct flowsig_udp *udp)
{
	struct flowsig_slot *slot = flowsig_output_queue_add(&signer->queue, udp,
							     FLOWSIG_SLOT_UNSIGNED);
	int headers = flowsig_udp_ip_len(udp, 0), mtu = signer->queue.mtu, len = udp->datagram.len;

	if (!stream->tx.sender.stream)
		flowsig_tx_init(&stream->tx, signer->streams.count, signer->host.env.now.monotonic);
	need(signer, slot);
	if (!slot)
		return;
	slot->tx.outgoing.datagram = slot->udp.datagram;
	slot->tx.room = max_t(int, mtu - headers, 0);
	slot->tx.spare = mtu - headers - len;
	slot->tx.most = U16_MAX + (udp->ipv6 ? FLOWSIG_IPV6_HEAD_LEN : 0) - headers - len;
	flowsig_tx_push(&stream->tx, env_now(signer), &slot->tx);
	take_output(signer, stream, slot);
	while (!signer->err && signer->copies > MAX_COPIES)
		flowsig_blocks_hurry(signer);
}

void flowsig_blocks_init(struct flowsig_capture_signer *signer, struct flowsig_offline *session)
{
	const struct flowsig_flow *flow = signer->flow;

	signer->policy = flowsig_flow_tx_policy(flow);
	/* Data keeps its place and time in any case. */
	signer->policy.release = FLOWSIG_RELEASE_BURST;
	signer->host = (struct flowsig_tx_host){
		.env = {
			.now.monotonic = 1,
			.policy = &signer->policy,
			.block_period = (flow->block_period_us ?: FLOWSIG_DEFAULT_BLOCK_PERIOD_US) *
					NSEC_PER_USEC,
			.block_size = flow->block_size ?: FLOWSIG_DEFAULT_BLOCK_SIZE,
			.current_session = &session->entry,
			.credentials = session->credentials,
			.work = &signer->work,
			.counters = signer->totals.counters,
		},
		.append = append,
		.control = make_control,
	};
	flowsig_timers_init(&signer->timers);
	signer->streams = FLOWSIG_MAP(struct flowsig_signed_stream, FLOWSIG_MAX_STREAMS);
}
