/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A network between the two halves of the stage, and a model of the daemons at its ends.
 * Beside all that the stage asserts, it asserts of each packet that is delivered that it was
 * signed, is unchanged, and has not been delivered before; and that none waits too long.
 */
#ifndef FLOWSIG_TESTS_NETWORK_H
#define FLOWSIG_TESTS_NETWORK_H

#include "stage.h"

/* This many consecutive seeds have every scheme, trailer, binding and signature. */
#define NETWORK_KINDS 64

enum network_weather {
	NETWORK_CLEAN,	/* asserts that all that is signed is delivered, in order */
	NETWORK_NOISY,	/* likewise in any order, for a run with junk and repeats */
	NETWORK_FOUL,	/* it loses, delays and repeats by itself, and memory may be short */
};

/* Any three bytes are good arguments of any action. */
enum network_action {
	NETWORK_SEND,		/* stream, size, how many */
	NETWORK_WAIT,		/* a time, and its scale */
	NETWORK_REPEAT,		/* a recent packet, counted back from the newest */
	NETWORK_ALTER,		/* a recent packet, where, and how */
	NETWORK_MOVE,		/* a recent packet, and which of its ends changes */
	NETWORK_JUNK,		/* how like a genuine packet, its size, and how many */
	NETWORK_ROLL,		/* the next step of a change of session */
	NETWORK_LOSE,		/* how many of the next packets */
	NETWORK_DELAY,		/* the next packet, by how much */
	NETWORK_STALL,		/* the sender's timer, for how long */
	NETWORK_STEP_CLOCK,	/* which end's wall clock, and how far from the truth */
	NETWORK_FAIL,		/* which kind of allocation, and when or how often */
	NETWORK_EVICT,		/* idle replay windows */
	NETWORK_RELOAD,		/* a session at the receiver */
	NETWORK_ACTIONS
};

struct network_step {
	u8 action;
	u8 a;
	u8 b;
	u8 c;
};

/* What all runs so far have come to. */
struct network_totals {
	u64 written;
	u64 arrived;
	u64 tx[FLOWSIG_COUNTER_COUNT];
	u64 rx[FLOWSIG_COUNTER_COUNT];
	u64 overflows;
	u64 timed_deliveries;
	u64 successor_deliveries;
	u64 evictions;
};

extern struct network_totals network_totals;

/* @seed fixes the sessions, the flows, and all that is random until network_finish(). */
void network_start(u64 seed, enum network_weather weather);
bool network_is_timed(void);
u32 network_random(u32 limit);
void network_do(struct network_step step);
/* Any bytes arrive, on the path of the first stream. */
void network_inject(const u8 *bytes, size_t len, size_t surplus, bool control);
void network_finish(void);

#endif
