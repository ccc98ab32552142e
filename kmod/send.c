// SPDX-License-Identifier: GPL-2.0
/*
 * The way of an outgoing packet: into its stream's open block, which is signed
 * when it is full or its period ends, then through the ready list back to the
 * stack. Announcements join that list ahead of the data that needs them.
 */
#include <net/dst.h>

#include "conntrack.h"
#include "core/scheme/manifest.h"
#include "drop.h"
#include "hooks.h"
#include "send.h"

/* Past the first limit of each pair a block closes early; past the second packets drop. */
#define STREAM_SOFT_BYTES	(4 << 20)
#define STREAM_MAX_BYTES	(16 << 20)
#define NET_SOFT_BYTES		(64 << 20)
#define NET_MAX_BYTES		(128 << 20)
#define NET_BYTES_BATCH		(256 << 10)

/* The longest that a packet waits for a key that rations its signatures. */
#define MAX_RATION_WAIT		NSEC_PER_SEC
/* After this many refills of the ready list by other CPUs, the timer takes over. */
#define MAX_TRANSMIT_ROUNDS	8

static void account(struct flowsig_net *fn, struct flowsig_send_stream *stream, long bytes)
{
	stream->bytes += bytes;
	percpu_counter_add_batch(&fn->senders->bytes, bytes, NET_BYTES_BATCH);
}

static bool is_over(const struct flowsig_visit *v, size_t stream_limit, s64 net_limit)
{
	return v->stream->bytes > stream_limit ||
	       percpu_counter_read(&v->fn->senders->bytes) > net_limit;
}

static void discard(struct flowsig_visit *v, struct flowsig_held *held)
{
	if (!held->control)
		flowsig_drop_note(v->flow, &held->packet.datagram.ends, FLOWSIG_DROPPED, 1, false);
	list_del(&held->link);
	account(v->fn, v->stream, -(long)held->size);
	flowsig_held_drop(v->fn, held);
}

static void queue_control(struct flowsig_sink *sink, const u8 *message, size_t len, u64 delay)
{
	struct flowsig_visit *v = container_of(sink, struct flowsig_visit, sink);
	struct flowsig_send_stream *stream = v->stream;
	struct flowsig_held *model = flowsig_send_model(stream);
	struct flowsig_held *held, *before;

	if (!model || is_over(v, STREAM_MAX_BYTES, NET_MAX_BYTES))
		return;
	held = flowsig_held_control(v->fn, model, v->policy->control_port, message, len, !delay);
	if (!held)
		return;
	account(v->fn, stream, held->size);
	if (!delay) {
		list_add_tail(&held->link, &stream->ready);
		return;
	}
	held->due = v->monotonic + delay;
	list_for_each_entry_reverse(before, &stream->later, link)
		if (before->due <= held->due)
			break;
	list_add(&held->link, &before->link);
}

static void make_ready(struct flowsig_visit *v, struct flowsig_held *held, enum flowsig_counter verdict)
{
	held->verdict = verdict;
	flowsig_held_charge(held);
	list_move_tail(&held->link, &v->stream->ready);
}

static void queue_signed(struct flowsig_sink *sink, struct flowsig_outgoing *outgoing,
			 const u8 *proof, size_t len)
{
	struct flowsig_held *held = container_of(outgoing, struct flowsig_held, outgoing);
	struct flowsig_visit *v = container_of(sink, struct flowsig_visit, sink);

	v->stream->open_count--;
	if (len && flowsig_packet_append(&held->packet, v->fn->net, v->policy->trailer, proof, len)) {
		discard(v, held);
		return;
	}
	if (held->packet.skb->len > flowsig_packet_mtu(&held->packet))
		flowsig_flow_count(v->flow, FLOWSIG_FRAGMENTED);
	make_ready(v, held, FLOWSIG_SIGNED);
}

static void visit_init(struct flowsig_visit *v, struct flowsig_net_flow *flow)
{
	v->fn = flow->fn;
	v->flow = flow;
	v->policy = flowsig_flow_policy(flow);
	v->monotonic = ktime_get_ns();
	v->now = ktime_to_ns(ktime_mono_to_real(ns_to_ktime(v->monotonic)));
	v->session = flowsig_session_pick(flow, v->monotonic, v->now);
	if (v->session)
		v->now = flowsig_clock_signing(v->session, v->now);
	v->sink.packet = queue_signed;
	v->sink.control = queue_control;
}

static struct flowsig_batch batch_init(struct flowsig_visit *v)
{
	struct flowsig_send_stream *stream = v->stream;
	const struct flowsig_held *model = flowsig_send_model(stream);

	return (struct flowsig_batch){
		.session = v->session ? &v->session->core : NULL,
		.copies = v->policy->copies,
		.now = v->now,
		.clock = v->monotonic,
		.block_size = stream->block_size,
		.period = stream->period,
		.deadline = stream->closes_at,
		.room = model ? flowsig_packet_payload_room(&model->packet) : U16_MAX,
		.sink = &v->sink,
		.scratch = &flowsig_workspace()->scratch,
	};
}

/* A graph's open block is signed by the session that its packets named, or not at all. */
static void close_former_block(struct flowsig_visit *v)
{
	const u8 *owed = flowsig_sender_owes(&v->stream->sender);
	struct flowsig_net_session *former = rcu_dereference(v->flow->session);
	struct flowsig_batch batch;

	if (!owed || (v->session && !memcmp(owed, v->session->core.hash, FLOWSIG_HASH_LEN)))
		return;
	batch = batch_init(v);
	batch.session = former ? &former->core : NULL;
	flowsig_sender_close(&v->stream->sender, &batch);
}

static bool block_has_room(struct flowsig_visit *v, unsigned int count, size_t proof_len)
{
	struct flowsig_held *held;

	list_for_each_entry(held, &v->stream->open, link) {
		if (!count--)
			break;
		if (!flowsig_packet_has_room(&held->packet, v->policy->trailer, proof_len))
			return false;
	}
	return true;
}

/* The scheme for the next @count packets, of which it may take fewer. */
static const struct flowsig_scheme *choose_scheme(struct flowsig_visit *v, unsigned int *count)
{
	const struct flowsig_packet *first = &first_held(&v->stream->open)->packet;
	const struct flowsig_session *session = &v->session->core;

	*count = flowsig_session_hold(session, *count);
	if (session->scheme != &flowsig_manifest &&
	    (v->policy->oversize == FLOWSIG_OVERSIZE_FRAGMENT ||
	     block_has_room(v, *count, session->scheme->proof_len(session, *count))))
		return session->scheme;
	*count = min(*count, flowsig_manifest_capacity(session, flowsig_packet_payload_room(first)));
	return &flowsig_manifest;
}

static bool can_carry(const struct flowsig_visit *v, const struct flowsig_held *held, size_t proof_len)
{
	if (held->verdict == FLOWSIG_UNSIGNED)
		return false;
	return !proof_len || flowsig_packet_can_carry(&held->packet, v->policy->trailer, proof_len);
}

static u64 key_delay(const struct flowsig_visit *v)
{
	const struct flowsig_timed *timed = flowsig_session_timed(v->session);

	return timed ? timed->delay(v->session->core.key, v->now) : 0;
}

/* Signs packets from the front of the open block, as many as one signature can cover. */
static int batch_seal(struct flowsig_visit *v, struct flowsig_batch *batch)
{
	unsigned int limit = min(v->stream->open_count, v->stream->block_size);
	const struct flowsig_scheme *scheme = choose_scheme(v, &limit);
	size_t proof_len = scheme->proof_len(batch->session, limit);
	struct flowsig_held *held = first_held(&v->stream->open);
	struct flowsig_outgoing **tail = &batch->first;
	int err;

	/* Alone in a block, it may yet have room. */
	if (!can_carry(v, held, proof_len)) {
		limit = 1;
		proof_len = scheme->proof_len(batch->session, limit);
	}
	list_for_each_entry(held, &v->stream->open, link) {
		if (batch->count == limit || !can_carry(v, held, proof_len))
			break;
		held->outgoing.datagram = held->packet.datagram;
		*tail = &held->outgoing;
		tail = &held->outgoing.next;
		batch->count++;
	}
	*tail = NULL;

	if (!batch->count)
		return -EMSGSIZE;
	lockdep_assert_irqs_enabled();
	flowsig_session_lock(v->session);
	err = key_delay(v) ? -EAGAIN : scheme->sign(&v->stream->sender, batch);
	flowsig_session_unlock(v->session);
	if (!err)
		v->stream->beacon_at = v->monotonic + FLOWSIG_BEACON_INTERVAL;
	if (!err && scheme == &flowsig_manifest)
		flowsig_flow_count(v->flow, FLOWSIG_MANIFESTS);
	return err;
}

static void release_unsigned(struct flowsig_visit *v, unsigned int count)
{
	for (v->stream->open_count -= count; count; count--)
		make_ready(v, first_held(&v->stream->open), FLOWSIG_UNSIGNED);
}

static void wait_for_key(struct flowsig_visit *v)
{
	struct flowsig_send_stream *stream = v->stream;
	struct flowsig_held *held;

	stream->rationed = true;
	flowsig_session_lock(v->session);
	stream->closes_at = v->monotonic + key_delay(v);
	flowsig_session_unlock(v->session);
	while ((held = first_held(&stream->open)) &&
	       (stream->closed || held->due + MAX_RATION_WAIT < stream->closes_at)) {
		stream->open_count--;
		flowsig_net_count(v->fn, FLOWSIG_NET_QUEUE_LIMIT);
		discard(v, held);
	}
}

/*
 * A manifest takes the route of its first packet. If that is gone, and the link
 * has come back since, the later packets would leave with nothing to prove them.
 */
static void discard_unroutable(struct flowsig_visit *v)
{
	struct flowsig_held *held, *next;

	list_for_each_entry_safe(held, next, &v->stream->open, link) {
		if (flowsig_held_has_route(v->fn, held))
			continue;
		v->stream->open_count--;
		discard(v, held);
	}
}

/* What cannot be signed leaves unsigned, in its turn, so that plain receivers stay on air. */
static void seal(struct flowsig_visit *v)
{
	struct flowsig_send_stream *stream = v->stream;

	stream->rationed = false;
	close_former_block(v);
	discard_unroutable(v);
	if (!v->session)
		release_unsigned(v, stream->open_count);
	while (stream->open_count) {
		struct flowsig_batch batch = batch_init(v);
		int err = batch_seal(v, &batch);

		if (err == -EAGAIN) {
			wait_for_key(v);
			break;
		}
		if (err)
			release_unsigned(v, batch.count ?: 1);
	}
}

/* The timer is only ever brought forward, and looks again at what is due when it fires. */
static void arm(struct flowsig_visit *v)
{
	struct flowsig_send_stream *stream = v->stream;
	u64 next = U64_MAX;

	if (stream->closed)
		return;
	if (stream->open_count)
		next = stream->closes_at;
	if (!list_empty(&stream->later))
		next = min(next, first_held(&stream->later)->due);
	next = min(next, flowsig_send_control_due(v));
	if (stream->sender.wake_at)
		next = min(next, stream->sender.wake_at);
	if (!list_empty(&stream->ready) && !stream->transmitting)
		next = v->monotonic;
	if (next < stream->armed_for) {
		stream->armed_for = next;
		hrtimer_start(&stream->timer, ns_to_ktime(next), HRTIMER_MODE_ABS_SOFT);
	}
}

/* The bytes that a packet on the ready list puts on the wire, beyond what the application sent. */
static unsigned int bytes_added(const struct flowsig_held *held)
{
	const struct flowsig_packet *packet = &held->packet;

	if (held->control)
		return packet->skb->len;
	if (held->verdict != FLOWSIG_SIGNED)
		return 0;
	return packet->skb->len - flowsig_packet_payload_offset(packet) - held->outgoing.datagram.len;
}

/* Returns the memory that the packets took. */
static long resume_all(struct flowsig_visit *v, struct list_head *packets)
{
	struct flowsig_conntrack_memo memo = { };
	u64 now = ktime_get_ns(), delay = 0;
	struct flowsig_held *held, *next;
	long bytes = 0;

	list_for_each_entry_safe(held, next, packets, link) {
		struct flowsig_endpoints ends = held->packet.datagram.ends;
		enum flowsig_counter verdict = held->verdict;
		unsigned int added = bytes_added(held);
		bool control = held->control;
		u64 gathered = held->due;

		bytes += held->size;
		flowsig_conntrack_share(&memo, held->packet.skb);
		if (!flowsig_held_resume(v->fn, held)) {
			if (!control)
				flowsig_drop_note(v->flow, &ends, FLOWSIG_DROPPED, 1, false);
			continue;
		}
		flowsig_flow_add_bytes(v->flow, added);
		if (control) {
			flowsig_net_count(v->fn, FLOWSIG_NET_CONTROL_SENT);
			continue;
		}
		flowsig_flow_count(v->flow, verdict);
		if (verdict == FLOWSIG_SIGNED)
			delay += now - gathered;
	}
	flowsig_flow_add_delay(v->flow, delay);
	flowsig_conntrack_memo_uninit(&memo);
	return bytes;
}

/*
 * The stack is entered without the lock, since a tunnel can lead back here. One
 * CPU at a time empties the ready list, which keeps the packets in order.
 */
static void transmit_and_unlock(struct flowsig_visit *v) __releases(&v->stream->lock)
{
	struct flowsig_send_stream *stream = v->stream;

	if (stream->sender.blocks)
		flowsig_flow_add(v->flow, FLOWSIG_BLOCKS, stream->sender.blocks);
	stream->sender.blocks = 0;
	for (int round = 0; round < MAX_TRANSMIT_ROUNDS; round++) {
		LIST_HEAD(packets);
		long bytes;

		if (stream->transmitting || list_empty(&stream->ready))
			break;
		list_splice_init(&stream->ready, &packets);
		stream->transmitting = true;
		spin_unlock(&stream->lock);
		bytes = resume_all(v, &packets);
		spin_lock(&stream->lock);
		stream->transmitting = false;
		account(v->fn, stream, -bytes);
	}
	arm(v);
	spin_unlock(&stream->lock);
}

static void gather(struct flowsig_visit *v, struct flowsig_held *held)
{
	struct flowsig_send_stream *stream = v->stream;

	if (!stream->open_count) {
		u32 period = v->policy->block_period_us ?: READ_ONCE(v->fn->block_period_us);

		stream->period = (u64)period * NSEC_PER_USEC;
		stream->closes_at = v->monotonic + stream->period;
		stream->block_size = v->policy->block_size ?: READ_ONCE(v->fn->block_size);
		stream->rationed = false;
	}
	held->due = v->monotonic;
	list_add_tail(&held->link, &stream->open);
	stream->open_count++;
	stream->last_packet = v->monotonic;
	account(v->fn, stream, held->size);
}

static bool block_is_complete(const struct flowsig_visit *v)
{
	const struct flowsig_send_stream *stream = v->stream;

	if (!v->session || v->monotonic >= stream->closes_at)
		return true;
	return !stream->rationed &&
	       (stream->open_count >= flowsig_session_hold(&v->session->core, stream->block_size) ||
		is_over(v, STREAM_SOFT_BYTES, NET_SOFT_BYTES));
}

unsigned int flowsig_send(struct flowsig_net *fn, const struct flowsig_policy *policy,
			  struct flowsig_packet *packet, const struct nf_hook_state *state)
{
	const struct flowsig_endpoints *ends = &packet->datagram.ends;
	struct flowsig_send_key key = {
		.flow = policy->flow,
		.ifindex = skb_dst(packet->skb)->dev->ifindex,
		.port = flowsig_packet_port(packet),
	};
	struct flowsig_held *held;
	struct flowsig_visit v;

	memcpy(key.source, ends->source, sizeof(key.source));
	memcpy(key.group, ends->group, sizeof(key.group));
	v.stream = flowsig_send_stream_lock(fn, &key);
	if (!v.stream) {
		flowsig_flow_count(policy->flow, FLOWSIG_UNSIGNED);
		return NF_ACCEPT;
	}
	__acquire(&v.stream->lock);
	visit_init(&v, policy->flow);

	if (is_over(&v, STREAM_MAX_BYTES, NET_MAX_BYTES)) {
		flowsig_net_count(fn, FLOWSIG_NET_QUEUE_LIMIT);
		goto drop;
	}
	if (flowsig_packet_normalise(packet))
		goto drop;
	held = flowsig_held_take(fn, packet, state);
	if (!held)
		goto drop;
	/* Only a raw socket sends these, and there is no place in them for a trailer. */
	if (packet->bad_length || flowsig_packet_surplus(packet))
		held->verdict = FLOWSIG_UNSIGNED;

	gather(&v, held);
	flowsig_send_control(&v, true);
	if (block_is_complete(&v))
		seal(&v);
	transmit_and_unlock(&v);
	return NF_STOLEN;

drop:
	spin_unlock(&v.stream->lock);
	flowsig_drop_note(policy->flow, ends, FLOWSIG_DROPPED, 1, false);
	return NF_DROP;
}

static void wake_scheme(struct flowsig_visit *v, bool finishing)
{
	struct flowsig_batch batch = batch_init(v);

	close_former_block(v);
	if (finishing)
		flowsig_sender_finish(&v->stream->sender, &batch);
	else
		flowsig_sender_wake(&v->stream->sender, &batch);
}

/* Does what is due; for a closed stream, that is everything. */
static void run(struct flowsig_send_stream *stream, bool finishing)
{
	struct flowsig_held *held;
	struct flowsig_visit v = { .stream = stream };

	rcu_read_lock();
	spin_lock(&stream->lock);
	visit_init(&v, stream->key.flow);
	stream->armed_for = U64_MAX;

	if (stream->open_count || !finishing)
		flowsig_send_control(&v, false);
	if (stream->open_count && (finishing || v.monotonic >= stream->closes_at))
		seal(&v);
	if (stream->sender.wake_at && (finishing || v.monotonic >= stream->sender.wake_at))
		wake_scheme(&v, finishing);
	while ((held = first_held(&stream->later)) && (finishing || held->due <= v.monotonic))
		list_move_tail(&held->link, &stream->ready);
	if (finishing)
		flowsig_send_control_stop(&v);

	transmit_and_unlock(&v);
	rcu_read_unlock();
}

enum hrtimer_restart flowsig_send_timer(struct hrtimer *timer)
{
	run(container_of(timer, struct flowsig_send_stream, timer), false);
	return HRTIMER_NORESTART;
}

void flowsig_send_finish(struct flowsig_send_stream *stream)
{
	local_bh_disable();
	run(stream, true);
	local_bh_enable();
}
