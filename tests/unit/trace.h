/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The stage for tests that move each packet themselves. What each end does is written down
 * as words, and "@12.5" says that the next ones came that many ms after the start.
 *
 * Sent data is a letter and its number, or a range of them: p with a proof, l listed in a
 * manifest, u unsigned, x dropped. A control message is a capital and its session's number:
 * Announcement, Part, Manifest, Seal, Carrier, K for a piece, Beacon, Digest list.
 *
 * Decided data is verified, unsigned, malformed, forged, replayed, stale, k for an unknown
 * session, x for unverifiable or e for excused by unsigned_from. A message about a block is
 * the same letter as a capital.
 */
#ifndef FLOWSIG_TESTS_TRACE_H
#define FLOWSIG_TESTS_TRACE_H

#include "stage.h"

#define TRACE_LEN	20	/* of a payload */
#define BARE_SIZE	(STAGE_OVERHEAD + TRACE_LEN)	/* of one with no trailer, when held */

struct transcript {
	const char *hidden;	/* letters that are left out */
	char text[2048];
	size_t len;
	u64 time;
	/* The last word, if a packet may extend it. */
	char letter;
	size_t word_at;
	u32 first;
	u32 last;
};

struct trace {
	struct transcript sent;
	struct transcript decided;
	struct stage_session *session;	/* the first */
	struct flowsig_rx_packet last;	/* that was decided, without its payload */
	struct list_head parcels;	/* that were sent */
	struct list_head copies;
};

extern struct trace trace;

/* Ends the run before it, if any. Announcements are hidden. */
void trace_start_with(const struct session_setup *setup);
#define trace_start(...) trace_start_with(&(struct session_setup){ __VA_ARGS__ })
/* The same, with the session loaded, bounded and checkpointed, as far as it needs to be. */
void trace_load(struct stage_session *session);
#define trace_start_loaded(...) (trace_start(__VA_ARGS__), trace_load(trace.session))
int trace_end(void **state);
#define traced_test(test) cmocka_unit_test_setup_teardown(test, platform_reset, trace_end)

#define SCHEME(name) { .scheme = &flowsig_##name }

/* Each compares all since it was last used. */
#define assert_sent(words)	assert_string_equal(transcript_take(&trace.sent), words)
#define assert_decided(words)	assert_string_equal(transcript_take(&trace.decided), words)
const char *transcript_take(struct transcript *transcript);

void write_on(unsigned int stream, unsigned int count, size_t len);
#define write_packets(count) write_on(0, count, TRACE_LEN)

/* What was sent: a data packet, and the control message with this letter after @skip others. */
struct parcel *data(u32 number);
struct parcel *message(char letter, unsigned int skip);
/* These copies last until the run ends. A flipped bit leaves a trailer's checksum right. */
struct parcel *resized(const struct parcel *parcel, size_t len, size_t surplus);
struct parcel *copied(const struct parcel *parcel);
struct parcel *flipped(const struct parcel *parcel, size_t at);
/* The last byte of a message or of a payload of TRACE_LEN is flipped. */
struct parcel *forged(const struct parcel *parcel);
/* That packet without its trailer. */
struct parcel *bare(u32 number);

/* The receiver's one queue that is not idle. */
struct flowsig_rxq *busy_queue(void);
void hear_data(u32 first, u32 last);
/* All that has been sent. */
void hear_all(void);
/* Gives up whatever waits, this packet included. */
enum flowsig_counter verdict_of(const struct parcel *parcel);
#define assert_judged(parcel, verdict) assert_int_equal(verdict_of(parcel), FLOWSIG_##verdict)

#endif
