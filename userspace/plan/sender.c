// SPDX-License-Identifier: GPL-2.0
/* The simulated sender, and the link. Every packet and fragment takes one step of the chain. */
#include "core/scheme/manifest.h"
#include "plan/run.h"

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
	unsigned int fragments = count_fragments(run->traffic, len);

	run->outcome.work += FLOWSIG_WORK_PACKET + FLOWSIG_WORK_BYTE * packet->len + 4 * fragments;
	packet->left = run->sender.host.env.now.monotonic;
	if (cross(run, fragments))
		list_add_tail(&packet->link, &run->wire);
	else
		flowsig_sim_packet_free(packet);
}

static struct flowsig_sim_run *run_of(struct flowsig_tx_host *host)
{
	return container_of(host, struct flowsig_sim_run, sender.host);
}

static void *allocate(struct flowsig_sim_run *run, size_t size)
{
	void *memory = calloc(1, size ?: 1);

	if (!memory)
		run->err = -ENOMEM;
	return memory;
}

static struct flowsig_tx_packet *make_control(struct flowsig_tx_host *host,
					      const struct flowsig_tx_packet *like,
					      const u8 *message, size_t len)
{
	struct flowsig_sim_run *run = run_of(host);
	struct flowsig_sim_packet *packet = allocate(run, sizeof(*packet));
	u8 *bytes = packet ? allocate(run, len) : NULL;

	if (!bytes) {
		free(packet);
		return NULL;
	}
	packet->control = true;
	packet->bytes = memcpy(bytes, message, len);
	packet->len = len;
	packet->tx.size = FLOWSIG_SIM_OVERHEAD + len;
	run->outcome.work += FLOWSIG_WORK_STEP * run->sender.copies++ / 4;
	return &packet->tx;
}

static int append(struct flowsig_tx_host *host, struct flowsig_tx_packet *tx, const u8 *proof,
		  size_t len)
{
	struct flowsig_sim_packet *packet = container_of(tx, struct flowsig_sim_packet, tx);
	const struct flowsig_datagram *datagram = &tx->outgoing.datagram;

	packet->bytes = allocate(run_of(host), datagram->len + FLOWSIG_FOOTER_LEN +
				 flowsig_surplus_len(datagram->len, len));
	if (!packet->bytes)
		return -ENOMEM;
	memcpy(packet->bytes, datagram->payload, datagram->len);
	packet->len = flowsig_tx_host_write_trailer(host, packet->bytes, datagram->len, proof, len);
	return 0;
}

static void send_control(struct flowsig_sim_run *run, struct flowsig_sim_packet *packet)
{
	run->sender.copies--;
	if (flowsig_kind_is_of_block(flowsig_control_kind(packet->bytes, packet->len))) {
		run->outcome.control_packets++;
		run->outcome.control_bytes += wire_len(run->traffic, packet->len);
		run->outcome.fragments |= count_fragments(run->traffic, packet->len) > 1;
		transmit(run, packet, packet->len);
		return;
	}
	/* Announcements only take their turn in the chain: the session is known. */
	if (packet->tx.verdict != FLOWSIG_DROPPED)
		cross(run, 1);
	run->outcome.work += FLOWSIG_WORK_PACKET;
	flowsig_sim_packet_free(packet);
}

static void send_data(struct flowsig_sim_run *run, struct flowsig_sim_packet *packet)
{
	const struct flowsig_traffic *traffic = run->traffic;
	struct flowsig_outcome *outcome = &run->outcome;
	size_t size = traffic->size, trailer = packet->len;

	/* It had no room at the sender, and so fails like one that arrived with no proof. */
	if (packet->tx.verdict == FLOWSIG_DROPPED) {
		outcome->arrived++;
		flowsig_sim_packet_free(packet);
		return;
	}
	outcome->sender_delay += run->sender.host.env.now.monotonic - packet->written;
	outcome->added_bytes += wire_len(traffic, size + trailer) - wire_len(traffic, size);
	outcome->longest_trailer = max_t(size_t, outcome->longest_trailer, trailer);
	outcome->fragments |= count_fragments(traffic, size + trailer) > count_fragments(traffic,
											 size);
	transmit(run, packet, size + trailer);
}

static void take_output(struct flowsig_sim_run *run)
{
	const struct flowsig_scheme *scheme = run->session.core.scheme;
	struct flowsig_sim_sender *sender = &run->sender;
	struct flowsig_tx_packet *tx;
	u64 count = sender->tx.sender.sequence - sender->numbered;

	sender->numbered += count;
	while ((tx = flowsig_tx_host_next(&sender->host, &sender->tx)))
		(tx->control ? send_control : send_data)(run,
			container_of(tx, struct flowsig_sim_packet, tx));
	/* Even a block of one has a signature's worth of shares. */
	if (count && scheme == &flowsig_saida)
		run->outcome.work += FLOWSIG_WORK_SHARE * (count + 32) * (count + 32);
	run->outcome.falls_back = sender->counters[FLOWSIG_MANIFESTS] &&
				  scheme != &flowsig_manifest;
}

static struct flowsig_tx_env *env_at(struct flowsig_sim_sender *sender, u64 time)
{
	struct flowsig_time *now = &sender->host.env.now;

	now->monotonic = max_t(u64, now->monotonic, time);
	now->wall = now->monotonic;
	return &sender->host.env;
}

static void run_timers(struct flowsig_sim_run *run, u64 until)
{
	struct flowsig_sim_sender *sender = &run->sender;

	while (sender->tx.deadline <= until) {
		flowsig_tx_tick(&sender->tx, env_at(sender, sender->tx.deadline));
		take_output(run);
	}
}

void flowsig_sim_sender_init(struct flowsig_sim_run *run, u64 seed)
{
	const struct flowsig_flow *flow = &run->setup->flow;
	struct flowsig_sim_sender *sender = &run->sender;

	sender->policy = flowsig_flow_tx_policy(flow);
	sender->host = (struct flowsig_tx_host){
		.env = {
			.policy = &sender->policy,
			.block_period = flow->block_period_us * NSEC_PER_USEC,
			.block_size = flow->block_size,
			.current_session = &run->session,
			.work = run->work,
			.counters = sender->counters,
		},
		.append = append,
		.control = make_control,
	};
	flowsig_tx_init(&sender->tx, 0, START);
	sender->dice = seed;
	sender->losing = chance(sender) < run->traffic->loss;
}

bool flowsig_sim_send(struct flowsig_sim_run *run)
{
	struct flowsig_sim_packet *packet = allocate(run, sizeof(*packet));
	const struct flowsig_traffic *traffic = run->traffic;
	struct flowsig_sim_sender *sender = &run->sender;

	if (!packet)
		return true;
	packet->serial = run->outcome.sent++;
	packet->written = written_at(run, packet->serial);
	packet->tx.outgoing.datagram = flowsig_sim_datagram(run, packet->serial);
	packet->tx.size = FLOWSIG_SIM_OVERHEAD + traffic->size;
	packet->tx.room = flowsig_traffic_room(traffic);
	packet->tx.spare = packet->tx.room - traffic->size;
	packet->tx.most = FLOWSIG_MAX_PAYLOAD - traffic->size;
	flowsig_tx_push(&sender->tx, env_at(sender, packet->written), &packet->tx);
	take_output(run);
	run_timers(run, written_at(run, run->outcome.sent));
	return !sender->tx.open_count && !flowsig_sender_owes(&sender->tx.sender);
}

void flowsig_sim_sender_finish(struct flowsig_sim_run *run)
{
	run_timers(run, U64_MAX - 1);
	flowsig_tx_flush(&run->sender.tx, &run->sender.host.env);
	take_output(run);
}
