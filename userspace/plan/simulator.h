/* SPDX-License-Identifier: GPL-2.0 */
/* The real schemes and a real key, between a simulated clock and a simulated lossy link. */
#ifndef FLOWSIG_PLAN_SIMULATOR_H
#define FLOWSIG_PLAN_SIMULATOR_H

#include "plan/setup.h"

#define FLOWSIG_MAX_PAYLOAD 65507

/* Packets of one size at even intervals, and the link that they cross. */
struct flowsig_traffic {
	unsigned int size;	/* of a payload */
	unsigned int rate;	/* packets a second */
	unsigned int mtu;
	bool ipv6;
	double loss;		/* from 0 to below 1 */
	double burst;		/* mean length; 1 stands for independent loss */
};

/* The chances that a packet is lost after one that arrived, and arrives after one that was lost. */
struct flowsig_chain {
	double p;
	double r;
};

static inline struct flowsig_chain flowsig_traffic_chain(const struct flowsig_traffic *traffic)
{
	double r = traffic->burst > 1 ? 1 / traffic->burst : 1 - traffic->loss;

	return (struct flowsig_chain){ .p = r * traffic->loss / (1 - traffic->loss), .r = r };
}

/* For the payload of a UDP packet that does not fragment. */
static inline size_t flowsig_traffic_room(const struct flowsig_traffic *traffic)
{
	return min_t(size_t, traffic->mtu - (traffic->ipv6 ? 48 : 28), FLOWSIG_MAX_PAYLOAD);
}

/* A run stops with the first block that reaches either limit. */
struct flowsig_run_length {
	u64 packets;
	u64 work;		/* a count, of units that take about a nanosecond */
	u64 seed;
	bool timed;		/* hash whole payloads; otherwise 16 bytes stand in for each */
};

/* All but the two CPU times follow from the seed. Times are in nanoseconds. */
struct flowsig_outcome {
	u64 work;
	u64 sent;
	u64 arrived;
	u64 verified;
	u64 control_packets;	/* about blocks */
	u64 signatures;
	u64 messages_verified;	/* signatures that held, as of manifests and seals */

	double share;		/* verified, of those that arrived */
	double share_error;	/* one standard error */
	/* For each packet sent. */
	double added_bytes;
	double control_bytes;	/* the part of that in control packets, with their headers */
	double announcement_bytes;	/* and the part of that in announcements */
	size_t longest_trailer;
	bool falls_back;	/* to manifests, for want of room */
	bool fragments;		/* into more pieces than it would unsigned */

	double sender_delay;	/* mean */
	double receiver_delay;	/* mean, of those verified */
	u64 delay;		/* the 99th percentile of their sum */
	u64 longest_delay;
	u64 delay_variation;	/* how far that percentile is above the shortest delay */

	double sign_cpu;	/* for each packet sent; 0 unless timed */
	double verify_cpu;	/* for each that arrived */
};

struct flowsig_simulator;

/*
 * Makes a key as @setup asks, which serves all later runs. Until the simulator is
 * freed, this process's flowsig_random() is predictable. NULL if memory is short.
 */
struct flowsig_simulator *flowsig_simulator_new(const struct flowsig_setup *setup);
void flowsig_simulator_free(struct flowsig_simulator *simulator);
struct flowsig_key *flowsig_simulator_key(const struct flowsig_simulator *simulator);

/* Returns 0 or -ENOMEM. */
int flowsig_simulate(struct flowsig_outcome *outcome, struct flowsig_simulator *simulator,
		     const struct flowsig_setup *setup, const struct flowsig_traffic *traffic,
		     const struct flowsig_run_length *length);

#endif
