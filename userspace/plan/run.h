/* SPDX-License-Identifier: GPL-2.0 */
/* Between the simulator's parts: the engine at each end, and a link. */
#ifndef FLOWSIG_PLAN_RUN_H
#define FLOWSIG_PLAN_RUN_H

#include <stdlib.h>

#include "host/receiver.h"
#include "host/sender.h"
#include "plan/simulator.h"

/* Payloads are windows on one stretch of noise, so they differ and need no copying. */
#define FLOWSIG_SIM_WINDOWS	(1 << 18)
/* Stretches of the stream are dealt to this many groups, whose spread gives the error. */
#define FLOWSIG_SIM_GROUPS	32
#define FLOWSIG_SIM_DELAY_BITS	7	/* kept of each delay */
#define FLOWSIG_SIM_DELAY_BINS	(64 << FLOWSIG_SIM_DELAY_BITS)

/* What a run costs, in the units of struct flowsig_run_length. */
#define FLOWSIG_WORK_PACKET	500
#define FLOWSIG_WORK_BYTE	2	/* of a proof */
#define FLOWSIG_WORK_SHARE	25	/* for each pair of packets in a block of SAIDA */
#define FLOWSIG_WORK_SIGNATURE	15000	/* to make and check one of 2048 bits */
#define FLOWSIG_WORK_TRY	80	/* of a packet against a manifest */
#define FLOWSIG_WORK_STEP	30	/* along the list of delayed copies */

/* About what the kernel keeps beside a payload. */
#define FLOWSIG_SIM_OVERHEAD	1024

struct flowsig_sim_packet {
	union {
		struct flowsig_tx_packet tx;
		struct flowsig_rx_packet rx;
	};
	struct list_head link;	/* on the wire */
	bool control;
	u64 serial;
	u64 written;	/* by the application */
	u64 left;	/* the sender, and reached the receiver */
	u8 *bytes;	/* payload and trailer, or a control message; NULL if it is untouched */
	size_t len;	/* of the trailer or message */
};

struct flowsig_sim_sender {
	struct flowsig_tx_host host;
	struct flowsig_tx_policy policy;
	struct flowsig_tx tx;
	u64 counters[FLOWSIG_COUNTER_COUNT];
	unsigned int copies;	/* that the engine holds for later */
	u64 numbered;		/* packets whose signing has been counted as work */
	u64 dice;
	bool losing;
};

struct flowsig_sim_receiver {
	struct flowsig_rx_policy policy;
	unsigned int waiting;
	struct flowsig_rx_host host;
};

struct flowsig_sim_run {
	const struct flowsig_setup *setup;
	const struct flowsig_traffic *traffic;
	struct flowsig_session_entry session;
	struct flowsig_workspace *work;
	const u8 *noise;
	size_t hashed_len;
	size_t key_len;
	int err;

	struct flowsig_sim_sender sender;
	struct list_head wire;	/* has arrived, and is still to be verified */
	struct flowsig_sim_receiver receiver;

	/* Its means are sums until the run ends. */
	struct flowsig_outcome outcome;
	u64 stretch;
	u64 shortest_delay;
	struct {
		u64 arrived;
		u64 verified;
	} groups[FLOWSIG_SIM_GROUPS];
	struct {
		u32 count;
		u64 longest;
	} delays[FLOWSIG_SIM_DELAY_BINS];
};

/* SplitMix64. */
static inline u64 flowsig_sim_roll(u64 *state)
{
	u64 z = *state += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return z ^ z >> 31;
}

static inline struct flowsig_datagram flowsig_sim_datagram(const struct flowsig_sim_run *run,
							   u64 serial)
{
	return (struct flowsig_datagram){
		.payload = run->noise + serial % FLOWSIG_SIM_WINDOWS,
		.len = run->hashed_len,
	};
}

static inline void flowsig_sim_packet_free(struct flowsig_sim_packet *packet)
{
	free(packet->bytes);
	free(packet);
}

void flowsig_sim_sender_init(struct flowsig_sim_run *run, u64 seed);
/* Sends a packet, and lets the time until the next go by. Returns whether no block is open. */
bool flowsig_sim_send(struct flowsig_sim_run *run);
/* Lets the timers run out. */
void flowsig_sim_sender_finish(struct flowsig_sim_run *run);

void flowsig_sim_receiver_init(struct flowsig_sim_run *run);
/* Empties the wire. */
void flowsig_sim_receive(struct flowsig_sim_run *run);
void flowsig_sim_receiver_finish(struct flowsig_sim_run *run);

#endif
