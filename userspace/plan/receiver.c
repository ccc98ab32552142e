// SPDX-License-Identifier: GPL-2.0
/*
 * The simulated receiver, with the module's limits and max_age. It paces unless the sender
 * bursts.
 */
#include "core/scheme/manifest.h"
#include "plan/run.h"

#define MAX_AGE (5 * NSEC_PER_SEC)

static struct flowsig_sim_run *run_of(struct flowsig_rx_host *host)
{
	return container_of(host, struct flowsig_sim_run, receiver.host);
}

static unsigned int group_of(const struct flowsig_sim_run *run, u64 serial)
{
	return serial / run->stretch % FLOWSIG_SIM_GROUPS;
}

static void count_verified(struct flowsig_sim_run *run, const struct flowsig_sim_packet *packet)
{
	u64 now = run->receiver.host.env.now.monotonic, delay = now - packet->written;
	unsigned int shift = 63 - __builtin_clzll(delay >> FLOWSIG_SIM_DELAY_BITS | 1);
	unsigned int bin = (shift << FLOWSIG_SIM_DELAY_BITS) + (delay >> shift);

	run->outcome.verified++;
	run->groups[group_of(run, packet->serial)].verified++;
	run->outcome.receiver_delay += now - packet->left;
	run->outcome.longest_delay = max_t(u64, run->outcome.longest_delay, delay);
	run->shortest_delay = min_t(u64, run->shortest_delay, delay);
	run->delays[bin].count++;
	run->delays[bin].longest = max_t(u64, run->delays[bin].longest, delay);
}

static struct flowsig_session_entry *find_session(struct flowsig_rx_host *host, const u8 *id)
{
	return &run_of(host)->session;
}

static struct flowsig_rx_packet *hold(struct flowsig_rx_host *host,
				      const struct flowsig_rx_packet *rx)
{
	struct flowsig_sim_run *run = run_of(host);

	if (rx->wait.for_proof)
		run->outcome.work += run->receiver.waiting / 16;
	else if (rx->wait.for_manifest)
		run->outcome.work += FLOWSIG_WORK_TRY * FLOWSIG_MANIFEST_TRIES;
	run->receiver.waiting++;
	return (struct flowsig_rx_packet *)rx;
}

static void on_decided(struct flowsig_rx_host *host, struct flowsig_rx_packet *rx, bool held)
{
	struct flowsig_sim_packet *packet = container_of(rx, struct flowsig_sim_packet, rx);
	struct flowsig_sim_run *run = run_of(host);

	run->receiver.waiting -= held;
	run->outcome.work += FLOWSIG_WORK_TRY * rx->wait.tries;
	if (!packet->control && rx->result.verdict == FLOWSIG_VERIFIED)
		count_verified(run, packet);
	flowsig_sim_packet_free(packet);
}

void flowsig_sim_receiver_init(struct flowsig_sim_run *run)
{
	static const struct flowsig_rx_ops ops = {
		.session = find_session, .hold = hold, .decided = on_decided,
	};
	static const struct flowsig_trust anyone = { .until = U64_MAX };
	struct flowsig_sim_receiver *receiver = &run->receiver;

	receiver->policy = (struct flowsig_rx_policy){
		.trust = &anyone, .trust_count = 1, .tolerance = MAX_AGE,
		.paced = run->setup->flow.release != FLOWSIG_RELEASE_BURST,
	};
	flowsig_rx_host_init(&receiver->host, &ops, &receiver->policy, &flowsig_live_limits,
			     run->work);
}

static void take(struct flowsig_sim_run *run, struct flowsig_sim_packet *packet)
{
	struct flowsig_rx_packet *rx = &packet->rx;

	*rx = (struct flowsig_rx_packet){
		.datagram = flowsig_sim_datagram(run, packet->serial),
		.size = FLOWSIG_SIM_OVERHEAD + packet->len,
	};
	rx->datagram.payload = packet->bytes ?: rx->datagram.payload;
	if (packet->control) {
		rx->datagram.len = packet->len;
	} else {
		rx->size += run->traffic->size;
		if (run->setup->flow.trailer == FLOWSIG_TRAILER_PAYLOAD)
			rx->datagram.len += packet->len;
		else
			rx->surplus = packet->len;
		run->outcome.arrived++;
		run->groups[group_of(run, packet->serial)].arrived++;
	}
	flowsig_rx_host_advance(&run->receiver.host,
				&(struct flowsig_time){ .monotonic = packet->left,
				.wall = packet->left });
	flowsig_rx_host_push(&run->receiver.host, rx, packet->control);
}

void flowsig_sim_receive(struct flowsig_sim_run *run)
{
	struct flowsig_sim_packet *packet, *next;

	list_for_each_entry_safe(packet, next, &run->wire, link)
		take(run, packet);
	INIT_LIST_HEAD(&run->wire);
}

void flowsig_sim_receiver_finish(struct flowsig_sim_run *run)
{
	u64 end = run->receiver.host.env.now.monotonic + MAX_AGE;

	flowsig_rx_host_advance(&run->receiver.host,
				&(struct flowsig_time){ .monotonic = end, .wall = end });
	run->outcome.messages_verified = run->receiver.host.signatures;
	flowsig_rx_host_uninit(&run->receiver.host);
}
