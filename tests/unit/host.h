/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A link with what the deferred schemes need of a host: a clock at the sender, and
 * the engine at the receiver. It asserts of every packet that it delivers that it was
 * sent, and has not been delivered before.
 */
#ifndef FLOWSIG_TESTS_HOST_H
#define FLOWSIG_TESTS_HOST_H

#include "host/receiver.h"
#include "link.h"

#define HOST_MAX_PACKETS	600
#define HOST_MAX_FRAMES		2000
#define HOST_PAYLOAD_LEN	12	/* starts with the packet's number */
#define HOST_PERIOD		(100 * NSEC_PER_MSEC)

/* Offsets in a proof, from docs/protocol.md. */
enum {
	STREAM_AT = 10,
	LEAF_AT = 30, LAST_AT, NEEDED_AT, FIRST_AT, CARRIED_AT,
	RANDOMIZER_AT = 31, LINKS_AT = 47,
	SEAL_SIGNATURE_AT = 34, SEAL_LINKS_AT = SEAL_SIGNATURE_AT + 2 * MOCK_LEVEL_LEN,
};

/* The seal is in @k pieces. */
#define SEALED(k)		.pieces = k, .distance = 16
#define SAIDA(m, n)		{ &flowsig_saida, { .saida = { (m) - 1, (n) - 1 } } }
#define EMSS(hashes, range, k)	{ &flowsig_emss, { .emss = { hashes, range }, SEALED(k) } }
#define AUGCHAIN(a, p, k)	{ &flowsig_augchain, { .augchain = { a, p }, SEALED(k) } }
#define PIGGYBACK(r, b, x, k)	{ &flowsig_piggyback, { .piggyback = { r, b, x }, SEALED(k) } }

struct setup {
	const struct flowsig_scheme *scheme;
	struct flowsig_pattern pattern;
};

/* A packet on the wire. A control packet's proof is what follows the magic. */
struct frame {
	struct flowsig_endpoints ends;
	u8 payload[HOST_PAYLOAD_LEN];
	bool control;
	bool elsewhere;		/* it comes on a second interface */
	u8 *proof;
	size_t len;
	u64 clock;
};

struct host {
	struct link *link;
	struct flowsig_sink sink;
	struct flowsig_batch batch;	/* a test may change its settings */
	struct flowsig_outgoing outgoing[FLOWSIG_MAX_DEFERRED_BLOCK];
	struct frame frames[HOST_MAX_FRAMES];	/* all that were sent, in order */
	unsigned int frame_count;
	struct frame *packets[HOST_MAX_PACKETS];	/* and of those, the data */
	unsigned int sent;
	struct frame *controls[HOST_MAX_FRAMES];	/* and the rest */
	unsigned int control_count;

	struct flowsig_rx_host rx;
	struct flowsig_rx_policy policy;
	struct flowsig_rx_limits limits;
	struct flowsig_session_entry session;	/* follows the link's */
	struct held *arriving;			/* NULL once it is decided */
	enum flowsig_counter verdict;		/* on that */
	unsigned int waiting;
	bool delivered[2][HOST_MAX_PACKETS];	/* by interface */
	/* These three are of the first interface. */
	unsigned int deliveries;
	unsigned int latest;
	bool disordered;
};

extern struct flowsig_workspace host_work;

struct host *host_new(const struct setup *setup, unsigned int block_size);
/* Also asserts that the core has freed all that it allocated. */
void host_free(struct host *host);

/* Gives one batch to @scheme. */
int host_try_batch(struct host *host, const struct flowsig_scheme *scheme, unsigned int count);
/* In batches as large as the session asks for. */
void host_send(struct host *host, unsigned int count);
/* Wakes the sender whenever it asks, until it no longer does. */
void host_idle(struct host *host);
/* Forgets what was sent and received. */
void host_restart(struct host *host);
/* Signs a seal as it now stands. */
void host_sign_seal(struct host *host, struct frame *seal);

/* Gives the host a receiver that has seen nothing. */
void host_forget(struct host *host);
/*
 * Returns the frame's verdict, that on the message which it completes, or
 * FLOWSIG_PENDING if it waits for later packets. Also asserts that a frame which
 * proves nothing changes no stream.
 */
enum flowsig_counter host_receive(struct host *host, const struct frame *frame);
/* Receives all that was sent, in order, but for the data packets that are @lost (or NULL). */
void host_receive_all(struct host *host, const bool *lost);

#define assert_heard(host, frame, verdict) \
	assert_int_equal(host_receive(host, frame), FLOWSIG_##verdict)

#endif
