// SPDX-License-Identifier: GPL-2.0
/* The stage's receiving host. As in the module, what the engine holds is a copy. */
#include "stage.h"

/* By which a queue may pass its cap: the packet that does so, and one that waits its turn. */
#define OVERSHOOT (2 * (STAGE_OVERHEAD + 4096))

struct inbound {
	struct flowsig_rx_packet rx;
	struct parcel *parcel;
};

static struct inbound *inbound_of(const struct flowsig_rx_packet *packet)
{
	return container_of(packet, struct inbound, rx);
}

static struct flowsig_rx_packet *inbound_new(const struct flowsig_rx_packet *rx,
					     const struct parcel *parcel)
{
	struct inbound *packet = malloc(sizeof(*packet));

	assert_non_null(packet);
	packet->rx = *rx;
	packet->parcel = parcel_resize(parcel, parcel->len, parcel->surplus);
	packet->rx.datagram.payload = packet->parcel->bytes;
	return &packet->rx;
}

static void inbound_free(struct flowsig_rx_packet *packet)
{
	free(inbound_of(packet)->parcel);
	free(inbound_of(packet));
}

static struct flowsig_session_entry *find_session(struct flowsig_rx_host *host, const u8 *id)
{
	struct stage_session *session = stage_session_find(id);

	return session && session->loaded ? &session->verifier : NULL;
}

static struct flowsig_rx_packet *hold(struct flowsig_rx_host *host,
				      const struct flowsig_rx_packet *packet)
{
	const struct parcel *parcel = inbound_of(packet)->parcel;
	struct flowsig_rx_packet *held;

	if (stage_fails(&stage.failures.hold))
		return NULL;
	held = inbound_new(packet, parcel);
	held->size = STAGE_OVERHEAD + parcel->len + parcel->surplus;
	stage.held++;
	stage.held_bytes += held->size;
	return held;
}

static void on_decided(struct flowsig_rx_host *host, struct flowsig_rx_packet *packet, bool held)
{
	enum flowsig_counter verdict = packet->result.verdict;

	if (verdict != FLOWSIG_UNSIGNED_FROM)
		assert_in_range(verdict, FLOWSIG_VERIFIED, FLOWSIG_UNVERIFIABLE);
	stage.decided++;
	if (packet->policy) {
		stage.rx_counters[verdict]++;
		flowsig_result_count(stage.rx_counters, &packet->result);
	}
	stage.ops->decided(inbound_of(packet)->parcel, packet);
	if (!held)
		return;
	stage.held--;
	stage.held_bytes -= packet->size;
	inbound_free(packet);
}

const struct flowsig_rx_ops stage_rx_ops = {
	.session = find_session, .hold = hold, .decided = on_decided,
};

static void check_receiver(void)
{
	const struct flowsig_rx_limits *limits = &stage.limits;
	size_t bytes = atomic64_read(&stage.rx.held_bytes);

	stage_assert_no_loans();
	assert_int_equal(stage.decided + stage.held, stage.arrived);
	/* The engine also counts its index, whose entries are smaller than their packets. */
	assert_in_range(bytes, stage.held_bytes, 2 * stage.held_bytes);
	assert_true(bytes <= 2 * limits->shared_bytes +
		    STAGE_STREAMS * (2 * limits->own_bytes + OVERSHOOT));
	assert_true(bytes <= STAGE_STREAMS * (2 * limits->max_bytes + OVERSHOOT));
	assert_in_range(atomic64_read(&stage.rx.budget.used), 0, stage.rx.budget.limit);
	stage.most_held_bytes = max_t(size_t, stage.most_held_bytes, bytes);
}

void stage_receiver_advance(void)
{
	struct flowsig_time now = stage_time(stage.rx_skew);

	flowsig_rx_host_advance(&stage.rx, &now);
	check_receiver();
}

struct flowsig_rx_packet *stage_inbound(const struct parcel *parcel)
{
	const struct flowsig_rx_packet packet = {
		.policy = parcel->control ? NULL : &stage.rx_policy,
		.datagram = { .ends = parcel->ends, .len = parcel->len },
		.surplus = parcel->surplus,
		.ifindex = parcel->ifindex,
		.arrival = stage_time(stage.rx_skew),
	};

	stage.arrived++;
	return inbound_new(&packet, parcel);
}

void stage_decide(struct flowsig_rx_packet *packet, bool held)
{
	on_decided(&stage.rx, packet, held);
	if (!held)
		inbound_free(packet);
}

static int hear_control(const struct flowsig_datagram *message)
{
	enum flowsig_intake_action action;
	bool loaded;

	action = flowsig_intake_take(&stage.rx.env, message, &loaded);
	stage_assert_no_loans();
	return action;
}

int stage_hear(const struct parcel *parcel)
{
	const struct flowsig_datagram message = { parcel->ends, parcel->bytes, parcel->len };
	struct flowsig_rx_packet *packet;

	stage_receiver_advance();
	if (parcel->control) {
		enum flowsig_control_class class;

		if (parcel->len < FLOWSIG_MAGIC_LEN ||
		    memcmp(parcel->bytes, FLOWSIG_MAGIC, FLOWSIG_MAGIC_LEN))
			return -1;
		class = flowsig_control_classify(&message);
		if (class == FLOWSIG_CONTROL_MALFORMED || class == FLOWSIG_CONTROL_UNKNOWN)
			return -1;
		if (class != FLOWSIG_CONTROL_OF_BLOCK)
			return hear_control(&message);
	}
	packet = stage_inbound(parcel);
	flowsig_rx_host_push(&stage.rx, packet, parcel->control);
	inbound_free(packet);
	check_receiver();
	return -1;
}

unsigned int stage_hear_batch(struct parcel *const *parcels, unsigned int count)
{
	struct flowsig_rx_packet *packets[FLOWSIG_RX_BATCH];
	static struct flowsig_prehashes all;
	unsigned int hashes = 0;

	stage_receiver_advance();
	all.count = 0;
	for (unsigned int i = 0; i < count; i++) {
		packets[i] = stage_inbound(parcels[i]);
		packets[i]->prehash = flowsig_rx_prehash(&stage.rx.env, &all, &packets[i]->datagram,
							 packets[i]->surplus, packets[i]->ifindex);
	}
	flowsig_prehash_run(&all, &stage.rx.env.work->scratch);
	for (unsigned int i = 0; i < count; i++) {
		hashes += packets[i]->prehash ? packets[i]->prehash->count : 0;
		flowsig_rx_host_push(&stage.rx, packets[i], false);
		inbound_free(packets[i]);
	}
	check_receiver();
	return hashes;
}

unsigned int stage_evict(void)
{
	unsigned int count = 0;

	for (size_t i = 0; i < stage.rx.streams.count; i++) {
		struct flowsig_rx_stream *stream = stage.rx.streams.items[i];

		if (!stream->receiver.covered ||
		    !flowsig_rx_stream_is_idle(stream, stage.clock, stage.rx.flows.tolerance))
			continue;
		flowsig_rx_stream_forget(stream,
					 &stage_session_find(stream->key.session)->verifier);
		flowsig_receiver_uninit(&stream->receiver);
		flowsig_receiver_init(&stream->receiver, &stage.rx.budget);
		count++;
	}
	return count;
}
