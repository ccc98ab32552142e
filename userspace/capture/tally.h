/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What became of a capture's packets. Whether a stream was meant to be signed
 * is known only at the end, so each keeps its own first failures until then.
 */
#ifndef FLOWSIG_CAPTURE_TALLY_H
#define FLOWSIG_CAPTURE_TALLY_H

#include "capture/order.h"
#include "capture/result.h"
#include "capture/tunnel.h"

#define FLOWSIG_MAX_FAILURES	100	/* that are named; the rest are counted */
#define FLOWSIG_MAX_SIGNERS	8	/* that are named for one stream */
#define FLOWSIG_MAX_REQUIRED	1024

struct flowsig_failure {
	u64 packet;
	u64 time;
	const char *reason;
	enum flowsig_counter verdict;
	const struct flowsig_account *stream;
};

/* The packets from one address to one group and port. */
struct flowsig_account {
	struct flowsig_account_key {
		u8 group[16];
		u8 source[16];
		u16 port;
	} key;
	u64 packets;
	u64 counters[FLOWSIG_PORT_GUARD];	/* the verdicts */
	u64 captured_twice;			/* of those replayed */
	u64 snapped;
	u64 failed;
	struct flowsig_sequence_faults faults;
	u64 first_signed;	/* these two if any has verified */
	u64 last_signed;
	bool is_signed;		/* otherwise it is unrelated traffic, and fails nothing */
	/* A session for each identity, and each manner of signing, that verified. */
	const struct flowsig_announced *signers[FLOWSIG_MAX_SIGNERS];
	size_t signer_count;
	bool more_signers;
	struct flowsig_failure *failures;
	size_t failure_count;
};

struct flowsig_tally {
	/* The user's. */
	struct flowsig_required {
		struct flowsig_range range;
		bool present;	/* a packet to it has verified */
	} required[FLOWSIG_MAX_REQUIRED];
	size_t required_count;
	bool strict;

	u64 counters[FLOWSIG_COUNTER_COUNT];
	u64 packets;		/* records in the capture */
	u64 other;		/* of those, not multicast UDP */
	u64 hidden[FLOWSIG_HIDDEN_COUNT];
	u64 incomplete;		/* datagrams that lack a fragment */
	u64 captured_twice;
	u64 snapped;		/* packets that are, or may be, multicast */
	u64 control_received;
	u64 control_unknown;	/* of those, ignored for their kind or version */
	struct flowsig_map streams;
	struct flowsig_account overflow;	/* streams that found the table full */
	struct flowsig_account control;		/* the control packets that were refused */
	struct flowsig_map claims;
	struct flowsig_order order;
	struct flowsig_account *last;

	/* Set by flowsig_tally_close(). */
	u64 failed;
	struct flowsig_sequence_faults faults;
	size_t absent;		/* of those required */
	bool spoilt_by_snap;
	struct flowsig_failure failures[FLOWSIG_MAX_FAILURES];	/* in capture order */
	size_t failure_count;
};

/* @tally is zeroed. */
void flowsig_tally_init(struct flowsig_tally *tally);
void flowsig_tally_uninit(struct flowsig_tally *tally);

void flowsig_tally_data(struct flowsig_tally *tally, const struct flowsig_udp *udp,
			const struct flowsig_capture_result *result);
void flowsig_tally_refuse_control(struct flowsig_tally *tally, const struct flowsig_udp *udp,
				  enum flowsig_counter verdict, const char *reason);
/* Notes that all which this source sends to this group should be signed. */
void flowsig_tally_claim_sender(struct flowsig_tally *tally, const struct flowsig_endpoints *ends);
void flowsig_tally_close(struct flowsig_tally *tally, const struct flowsig_session_table *sessions);

static inline bool flowsig_tally_faults_fail(const struct flowsig_tally *tally,
					     const struct flowsig_sequence_faults *faults)
{
	return tally->strict && (faults->missing || faults->reordered);
}

/* Whoever asks for either wants all to be seen, and these are of tunnels that are in use. */
static inline bool flowsig_tally_hidden_fails(const struct flowsig_tally *tally)
{
	return (tally->strict || tally->required_count) &&
	       (tally->hidden[FLOWSIG_HIDDEN_DEEP] || tally->hidden[FLOWSIG_HIDDEN_CUT] ||
		tally->hidden[FLOWSIG_HIDDEN_FRAGMENT]);
}

static inline bool flowsig_tally_is_good(const struct flowsig_tally *tally)
{
	return tally->counters[FLOWSIG_VERIFIED] && !tally->failed && !tally->absent &&
	       !flowsig_tally_faults_fail(tally, &tally->faults) &&
	       !flowsig_tally_hidden_fails(tally);
}

#endif
