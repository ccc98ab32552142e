// SPDX-License-Identifier: GPL-2.0
#include <ctype.h>
#include <stdio.h>

#include "trace.h"

#define NO_NUMBER U32_MAX

struct trace trace;

/* What does not fit is cut off, and so matches nothing that a test expects. */
static void append(struct transcript *transcript, const char *word)
{
	size_t len = strlen(word);

	if (transcript->len + len < sizeof(transcript->text)) {
		memcpy(transcript->text + transcript->len, word, len + 1);
		transcript->len += len;
	}
}

static void note(struct transcript *transcript, u64 time, char letter, u32 number)
{
	char word[48];

	if (strchr(transcript->hidden, letter))
		return;
	if (time != transcript->time) {
		snprintf(word, sizeof(word), " @%.10g",
			 (double)(time - STAGE_START) / NSEC_PER_MSEC);
		append(transcript, word);
		transcript->time = time;
		transcript->letter = 0;
	}
	if (letter == transcript->letter && islower(letter) && number == transcript->last + 1) {
		transcript->len = transcript->word_at;
		snprintf(word, sizeof(word), " %c%u-%u", letter, transcript->first, number);
	} else {
		transcript->word_at = transcript->len;
		transcript->first = number;
		snprintf(word, sizeof(word), " %c%u", letter, number);
		if (number == NO_NUMBER)
			word[2] = 0;
	}
	transcript->letter = letter;
	transcript->last = number;
	append(transcript, word);
}

const char *transcript_take(struct transcript *transcript)
{
	const char *text = transcript->len ? transcript->text + 1 : "";

	transcript->len = 0;
	transcript->letter = 0;
	return text;
}

static char letter_of(const struct parcel *parcel)
{
	static const char letters[256] = {
		[FLOWSIG_KIND_ANNOUNCEMENT] = 'A', [FLOWSIG_KIND_PART] = 'P',
		[FLOWSIG_KIND_MANIFEST] = 'M', [FLOWSIG_KIND_SEAL] = 'S',
		[FLOWSIG_KIND_SHARES] = 'C', [FLOWSIG_KIND_PIECE] = 'K',
		[FLOWSIG_KIND_BEACON] = 'B', [FLOWSIG_KIND_DIGESTS] = 'D',
	};

	return letters[flowsig_control_kind(parcel->bytes, parcel->len)];
}

static void on_sent(struct parcel *parcel, const struct flowsig_tx_packet *packet)
{
	u32 number = parcel->number;
	char letter;

	list_add_tail(&parcel->link, packet->verdict == FLOWSIG_DROPPED ? &trace.copies :
									  &trace.parcels);
	if (parcel->control) {
		const u8 *id = flowsig_control_session(parcel->bytes);

		letter = letter_of(parcel);
		assert_true(letter);
		number = stage_session_find(id)->signer.serial - 1;
	} else if (packet->verdict == FLOWSIG_SIGNED) {
		letter = packet->added ? 'p' : 'l';
	} else {
		letter = packet->verdict == FLOWSIG_UNSIGNED ? 'u' : 'x';
	}
	note(&trace.sent, stage.clock, letter, number);
}

static void on_decided(const struct parcel *parcel, const struct flowsig_rx_packet *packet)
{
	enum flowsig_counter verdict = packet->result.verdict;
	char letter = verdict == FLOWSIG_UNSIGNED_FROM ? 'e' :
							 "vumfrskx"[verdict - FLOWSIG_VERIFIED];

	trace.last = *packet;
	trace.last.datagram.payload = NULL;
	note(&trace.decided, stage.rx.env.now.monotonic, parcel->control ? toupper(letter) : letter,
	     parcel->control ? NO_NUMBER : parcel->number);
}

static void free_all(struct list_head *parcels)
{
	struct parcel *parcel, *next;

	list_for_each_entry_safe(parcel, next, parcels, link)
		free(parcel);
}

int trace_end(void **state)
{
	if (!stage.ops || !trace.session)
		return 0;
	/* Should the stage fail here, the next test does not try again. */
	trace.session = NULL;
	stage_uninit();
	free_all(&trace.parcels);
	free_all(&trace.copies);
	return 0;
}

void trace_start_with(const struct session_setup *setup)
{
	static const struct stage_ops ops = { on_sent, on_decided };

	trace_end(NULL);
	stage_init(&ops, setup);
	trace = (struct trace){
		.sent = { .hidden = "A", .time = STAGE_START },
		.decided = { .hidden = "", .time = STAGE_START },
		.session = stage.sessions[0],
	};
	INIT_LIST_HEAD(&trace.parcels);
	INIT_LIST_HEAD(&trace.copies);
}

void trace_load(struct stage_session *session)
{
	stage_load(session);
	if (session->verifier.timed) {
		stage_bound(session);
		stage_checkpoint(session);
	}
}

void write_on(unsigned int stream, unsigned int count, size_t len)
{
	while (count--)
		stage_push(stream, stage_packet(stream, len));
}

struct parcel *data(u32 number)
{
	struct parcel *parcel;

	list_for_each_entry(parcel, &trace.parcels, link)
		if (!parcel->control && parcel->number == number)
			return parcel;
	fail_msg("packet %u was not sent", number);
	abort();
}

struct parcel *message(char letter, unsigned int skip)
{
	struct parcel *parcel;

	list_for_each_entry(parcel, &trace.parcels, link)
		if (parcel->control && letter_of(parcel) == letter && !skip--)
			return parcel;
	fail_msg("too few of %c were sent", letter);
	abort();
}

struct parcel *resized(const struct parcel *parcel, size_t len, size_t surplus)
{
	struct parcel *copy = parcel_resize(parcel, len, surplus);

	list_add_tail(&copy->link, &trace.copies);
	return copy;
}

struct parcel *copied(const struct parcel *parcel)
{
	return resized(parcel, parcel->len, parcel->surplus);
}

struct parcel *flipped(const struct parcel *parcel, size_t at)
{
	struct parcel *copy = copied(parcel);

	parcel_alter(copy, at, 1);
	return copy;
}

struct parcel *forged(const struct parcel *parcel)
{
	return flipped(parcel, parcel->control ? parcel->len - 1 : TRACE_LEN - 1);
}

struct parcel *bare(u32 number)
{
	return resized(data(number), TRACE_LEN, 0);
}

struct flowsig_rxq *busy_queue(void)
{
	for (unsigned int i = 0; i < FLOWSIG_RX_SHARDS; i++)
		if (!flowsig_rxq_is_idle(&stage.rx.shards[i]))
			return &stage.rx.shards[i];
	fail_msg("every queue is idle");
	abort();
}

void hear_data(u32 first, u32 last)
{
	while (first <= last)
		stage_hear(data(first++));
}

void hear_all(void)
{
	struct parcel *parcel;

	list_for_each_entry(parcel, &trace.parcels, link)
		stage_hear(parcel);
}

enum flowsig_counter verdict_of(const struct parcel *parcel)
{
	u64 decided = stage.decided;

	stage_hear(parcel);
	flowsig_rx_host_give_up(&stage.rx, NULL);
	assert_true(stage.decided > decided);
	return trace.last.result.verdict;
}
