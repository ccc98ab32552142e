/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Both halves of the real engine on a simulated clock, with nothing between them. Every
 * policy and env of the engine's tests is made in stage.c, and a test changes what it is about.
 *
 * After each call into the engine, the stage asserts what must always hold: every loan is
 * back, memory is accounted for and within its caps, and each packet has one verdict.
 */
#ifndef FLOWSIG_TESTS_STAGE_H
#define FLOWSIG_TESTS_STAGE_H

#include "host.h"
#include "host/sender.h"
#include "loans.h"
#include "rig.h"

#define MS(count)		((u64)((count) * NSEC_PER_MSEC))
#define SECONDS(count)		((count) * NSEC_PER_SEC)

/* The three clocks are far apart, so that none can stand in for another. */
#define STAGE_START		SECONDS(1000)
#define STAGE_WALL		SECONDS(1800000000)
#define STAGE_RAW		SECONDS(50000)

#define STAGE_SESSIONS		16
#define STAGE_STREAMS		3
#define STAGE_PORT		5004
#define STAGE_ROOM		1452
#define STAGE_OVERHEAD		256	/* of a packet's memory, beside its bytes */
#define STAGE_PIECES		3
#define STAGE_PIECE_LEN		1024

/* A UDP datagram and its surplus. It ends where its bytes do, so that ASan sees any overrun. */
struct parcel {
	struct list_head link;	/* these two are its owner's */
	u64 due;
	struct flowsig_endpoints ends;
	int ifindex;
	bool control;
	u32 number;		/* of a data packet, counted over all streams */
	size_t len;
	size_t surplus;
	u8 bytes[];
};

struct session_setup {
	struct setup setup;
	bool unbound;
	bool wide;
	bool blake3;
	unsigned int hors_seconds;	/* how long its TV-HORS key lasts; 0 for the mock */
	size_t announcement_len;	/* 0 for a short one */
};

/* Its announcement and pieces have only a true lead, since the engine reads no further. */
struct stage_session {
	struct flowsig_session_entry signer;
	struct flowsig_session_entry verifier;
	bool loaded;		/* at the receiver */
	struct flowsig_key mock;
	int sign_error;		/* what the mock returns */
	struct rig rig;
	struct flowsig_bound bound;
	struct flowsig_control_batch batch;
	u8 announcement[4096];
	u8 pieces[FLOWSIG_MAX_PIECES][STAGE_PIECE_LEN];
};

struct stage_stream {
	struct flowsig_tx tx;
	struct flowsig_endpoints ends;
	size_t bytes;		/* in the packets that the engine has */
};

struct stage_ops {
	/* Gets each packet that the sender is done with, but for templates, and takes it over. */
	void (*sent)(struct parcel *parcel, const struct flowsig_tx_packet *packet);
	void (*decided)(const struct parcel *parcel, const struct flowsig_rx_packet *packet);
};

/* Each of these that is not 0 is how many from now fail. */
struct stage_failures {
	unsigned int append;
	unsigned int control;
	unsigned int hold;
};

struct stage {
	const struct stage_ops *ops;	/* NULL outside stage_init() and stage_uninit() */
	u64 clock;
	s64 tx_skew;		/* of each end's wall clock */
	s64 rx_skew;
	struct stage_session *sessions[STAGE_SESSIONS];
	unsigned int session_count;
	unsigned int signature_checks;	/* by the mock */
	struct stage_failures failures;

	struct flowsig_tx_host tx;
	struct flowsig_tx_policy tx_policy;
	struct stage_stream streams[STAGE_STREAMS];	/* the first two share a group */
	unsigned int room;
	u32 written;
	u32 unroutable_below;	/* nothing with the headers of an earlier packet can leave */
	u64 tx_counters[FLOWSIG_COUNTER_COUNT];
	unsigned int tx_overflows;

	struct flowsig_rx_policy rx_policy;
	struct flowsig_trust trust;
	struct flowsig_rx_limits limits;
	u64 rx_counters[FLOWSIG_COUNTER_COUNT];
	u64 arrived;		/* data, and messages about blocks */
	u64 decided;
	size_t held;
	size_t held_bytes;
	size_t most_held_bytes;
	struct flowsig_intake intake;
	struct flowsig_rx_host rx;
};

extern struct stage stage;

/* With one session, which signs and is not loaded yet. */
void stage_init(const struct stage_ops *ops, const struct session_setup *setup);
/* Flushes both ends, and asserts that every packet has been counted and all memory is back. */
void stage_uninit(void);

struct flowsig_time stage_time(s64 skew);
/* Lets time pass until @until, or the sender's next deadline if that is sooner. */
void stage_step(u64 until);
void stage_wait(u64 duration);

/* One that is valid from now, and that nothing uses yet. */
struct stage_session *stage_session_new(const struct session_setup *setup);
/* Which takes over after @lead. */
struct stage_session *stage_successor_new(const struct session_setup *setup, u64 lead);
struct stage_session *stage_session_find(const u8 *id);
/* Gives the session's streams a new batch of @count pieces, 2 ms apart. */
void stage_post_pieces(struct stage_session *session, unsigned int count);
/* These three are at the receiver. A timed session needs them all. */
void stage_load(struct stage_session *session);
void stage_bound(struct stage_session *session);
void stage_checkpoint(struct stage_session *session);

/* With room for @len and @surplus, and as many of the bytes of @like as fit. The rest are zero. */
struct parcel *parcel_resize(const struct parcel *like, size_t len, size_t surplus);
/* Flips the @bits of a byte. If that is in a proof, mends the checksum that would give it away. */
void parcel_alter(struct parcel *parcel, size_t at, u8 bits);
/* The payload of packet @number, which starts with that and has at least 4 bytes. */
void payload_write(u8 *to, u32 number, size_t len);

/* The next packet of a stream, for a test to change and push. */
struct flowsig_tx_packet *stage_packet(unsigned int stream, size_t len);
void stage_push(unsigned int stream, struct flowsig_tx_packet *packet);
void stage_tick(unsigned int stream);
void stage_hand_over(unsigned int stream);
void stage_flush(unsigned int stream);

/* A datagram arrives. Returns what the intake did with it, or -1 if it went another way. */
int stage_hear(const struct parcel *parcel);
/* Data packets arrive together. Returns how many hashes were made ahead for them. */
unsigned int stage_hear_batch(struct parcel *const *parcels, unsigned int count);
/* A copy as the receiver's flow would see it now, for a test that calls the engine itself. */
struct flowsig_rx_packet *stage_inbound(const struct parcel *parcel);
/* Counts and frees one. */
void stage_decide(struct flowsig_rx_packet *packet, bool held);
/* Empties each replay window that the engine calls idle. Returns how many. */
unsigned int stage_evict(void);

/* For stage.c. */
extern const struct flowsig_rx_ops stage_rx_ops;
void stage_sender_init(void);
void stage_receiver_advance(void);
void stage_assert_no_loans(void);

static inline bool stage_fails(unsigned int *left)
{
	return *left && (*left)--;
}

#endif
